#include "run/ranks/rescue.h"

#include <pthread.h>
#include <time.h>

/* Open MPI leaves one second between its two signals. A tenth of that is left for stopping in good order. */
enum { NAP_NANOSECONDS = 10000000, NAPS_OF_GRACE = 10 };

struct pl_rescue {
    const pl_checkpoint *checkpoint;
    const char *path;
    const atomic_int *stop;
    pthread_t thread;
    pthread_mutex_t turn; /* the caller holds it while saving is not allowed */
    bool allowed;
    atomic_bool ended;
};

static bool save(void *context, pl_error *err)
{
    const pl_rescue *rescue = context;
    return pl_checkpoint_save(rescue->checkpoint, rescue->path, err);
}

static void *watch(void *context)
{
    pl_rescue *rescue = context;
    for (int naps = 0; naps < NAPS_OF_GRACE && !rescue->ended; naps += *rescue->stop != 0)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    pl_error unheard; /* the job is failing already, and a save that fails harms no earlier one */
    pthread_mutex_lock(&rescue->turn);
    if (!rescue->ended)
        pl_guard(save, rescue, &unheard);
    pthread_mutex_unlock(&rescue->turn);
    return NULL;
}

static void discard(pl_rescue *rescue)
{
    pthread_mutex_destroy(&rescue->turn);
    free(rescue);
}

pl_rescue *pl_rescue_start(const pl_checkpoint *checkpoint, const char *path, const atomic_int *stop, pl_error *err)
{
    pl_rescue *rescue = pl_new(pl_rescue, 1);
    *rescue = (pl_rescue){.checkpoint = checkpoint, .path = path, .stop = stop, .turn = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&rescue->turn);
    int failure = pthread_create(&rescue->thread, NULL, watch, rescue);
    if (!failure)
        return rescue;
    pl_error_set(err, "cannot start a thread: %s", strerror(failure));
    pl_rescue_allow(rescue, true);
    discard(rescue);
    return NULL;
}

void pl_rescue_allow(pl_rescue *rescue, bool allowed)
{
    if (!rescue || rescue->allowed == allowed)
        return;
    rescue->allowed = allowed;
    if (allowed)
        pthread_mutex_unlock(&rescue->turn);
    else
        pthread_mutex_lock(&rescue->turn);
}

void pl_rescue_end(pl_rescue *rescue)
{
    if (!rescue)
        return;
    rescue->ended = true;
    pl_rescue_allow(rescue, true);
    pthread_join(rescue->thread, NULL);
    discard(rescue);
}
