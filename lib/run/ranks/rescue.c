#include "run/ranks/rescue.h"

#include "io/store/container.h"

#include <errno.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The ranks get a short while to stop together, which is better: that finishes the step. */
enum { NAP_NANOSECONDS = 10000000, NAPS_OF_GRACE = 4 };

struct pl_rescue {
    bool (*save)(void *context, pl_error *err);
    void *context;
    const atomic_int *stop;
    void (*end_copy)(int status);
    pthread_t thread;
    pthread_mutex_t turn; /* the caller holds it while saving is not allowed */
    bool allowed;
    atomic_bool ended;
};

/* The job is failing already, and a save that fails harms no earlier one, so nobody is told. */
static pid_t save_in_copy(const pl_rescue *rescue)
{
    PL_HOLD(pl_hdf5_mutex()); /* the copy has no other thread that could let go of it */
    pid_t copy = fork();
    if (!copy)
        setsid();
    if (copy <= 0) /* without a copy, this process must try */
        pl_guard(rescue->save, rescue->context, &(pl_error){0});
    if (!copy)
        rescue->end_copy(0);
    return copy;
}

static void *watch(void *context)
{
    pl_rescue *rescue = context;
    for (int naps = 0; naps < NAPS_OF_GRACE && !rescue->ended; naps += *rescue->stop != 0)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    pthread_mutex_lock(&rescue->turn);
    pid_t copy = rescue->ended ? -1 : save_in_copy(rescue);
    pthread_mutex_unlock(&rescue->turn);
    while (copy > 0 && waitpid(copy, NULL, 0) < 0 && errno == EINTR)
        continue;
    return NULL;
}

static void discard(pl_rescue *rescue)
{
    pthread_mutex_destroy(&rescue->turn);
    free(rescue);
}

pl_rescue *pl_rescue_start(bool (*save)(void *context, pl_error *err), void *context, const atomic_int *stop,
                           void (*end_copy)(int status), pl_error *err)
{
    pl_rescue *rescue = pl_new(pl_rescue, 1);
    *rescue = (pl_rescue){
        .save = save, .context = context, .stop = stop, .end_copy = end_copy, .turn = PTHREAD_MUTEX_INITIALIZER};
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
