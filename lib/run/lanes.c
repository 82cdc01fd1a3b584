#include "run/lanes.h"

#include "run/slices.h"

#include <pthread.h>

enum {
    TRIAL_BATCHES = 2,       /* an input of fewer does not repay opening more sessions */
    SMALL_FLOATS = 12 << 20, /* a larger batch has steps long enough to share, and memory not to be multiplied */
    MOST_GPU_LANES = 8,      /* they only keep the card busy, and each has its own weights there */
    SMALL_GPU_FLOATS = 64 << 20,
};

typedef struct {
    pl_batches *batches;
    const pl_lane_work *work;
    pthread_mutex_t lock;
    pthread_cond_t turn;
    int64_t taken, delivered;
    int rota; /* if not 0, this many lanes take batches in a fixed order */
    bool ended, failed;
    pl_error *err;
} road;

typedef struct {
    road *road;
    pl_pool *pool;
    pl_session *session;
    pl_history history;
    pl_table batch;
    pl_bytes text;
    bool has_batch, started;
    int place; /* in the rota */
    pthread_t thread;
} lane;

static bool take(void *context, pl_error *err)
{
    lane *l = context;
    road *r = l->road;
    /* A live input may be waiting for the answers that other lanes still hold. */
    while (!r->ended &&
           ((r->rota && r->taken % r->rota != l->place) || (r->delivered < r->taken && pl_batches_idle(r->batches))))
        pthread_cond_wait(&r->turn, &r->lock);
    int status = r->ended ? 0 : pl_batches_next(r->batches, &l->batch, err);
    l->has_batch = status > 0;
    return status >= 0;
}

static bool compute(void *context, pl_error *err)
{
    lane *l = context;
    const pl_lane_work *work = l->road->work;
    l->text.count = 0;
    l->session->history = work->with_history ? &l->history : NULL;
    return pl_session_run(l->session, l->road->batches, &l->batch, err) &&
           work->digest(work->context, l->session, &l->text, err);
}

static bool deliver(void *context, pl_error *err)
{
    lane *l = context;
    return l->road->work->deliver(l->road->work->context, l->session, (pl_str){l->text.at, l->text.count}, err);
}

/* Takes, runs and delivers one batch. A failure waits for its turn too, so the first in the input is the one told.
 * Each part has its own guard, so that running out of memory cannot leave the lock held. */
static bool drive(lane *l)
{
    road *r = l->road;
    pl_error err;
    pthread_mutex_lock(&r->lock);
    l->has_batch = false;
    bool ok = pl_guard(take, l, &err);
    int64_t ticket = r->taken++;
    r->ended |= !l->has_batch;
    if (r->rota)
        pthread_cond_broadcast(&r->turn);
    pthread_mutex_unlock(&r->lock);

    ok = ok && (!l->has_batch || pl_guard(compute, l, &err));

    pthread_mutex_lock(&r->lock);
    while (r->delivered < ticket)
        pthread_cond_wait(&r->turn, &r->lock);
    if (!r->failed && !(ok && (!l->has_batch || pl_guard(deliver, l, &err)))) {
        r->failed = r->ended = true;
        *r->err = err;
    }
    r->delivered++;
    bool more = !r->ended;
    pthread_cond_broadcast(&r->turn);
    pthread_mutex_unlock(&r->lock);
    return more;
}

static void *drive_to_the_end(void *context)
{
    while (drive(context))
        continue;
    return NULL;
}

static void release_lane(lane *l)
{
    pl_history_free(&l->history);
    pl_table_free(&l->batch);
    pl_release(&l->text);
}

/* The first lane goes on with its own session, whose memory is warm. */
static void run_in_lanes(lane *first, int count)
{
    road *r = first->road;
    lane *others = pl_new(lane, (size_t)count - 1), *end = others + count - 1;
    pl_session_options options = first->session->options;
    pl_pool *shared = options.engine.pool;
    pl_slices_free(first->session);
    for (lane *l = others; l < end && !r->failed; l++) {
        l->road = r;
        options.engine.pool = l->pool = pl_pool_new(1, r->err);
        r->failed = !(l->session = pl_session_open(first->session->checkpoint, r->batches, &options, r->err));
    }
    if (!r->failed) {
        int running = 1;
        pthread_mutex_lock(&r->lock);
        for (lane *l = others; l < end; l++) { /* the others do the work of one that cannot start */
            l->place = running;
            running += l->started = !pthread_create(&l->thread, NULL, drive_to_the_end, l);
        }
        r->rota = pl_engine_on_cpu(&options.engine) ? 0 : running;
        pthread_mutex_unlock(&r->lock);
        pl_pool_rest(shared, true);
        drive_to_the_end(first);
        pl_pool_rest(shared, false);
    }
    for (lane *l = others; l < end; l++) {
        if (l->started)
            pthread_join(l->thread, NULL);
        pl_session_free(l->session);
        pl_pool_free(l->pool);
        release_lane(l);
    }
    free(others);
}

bool pl_run_lanes(pl_session *session, pl_batches *batches, const pl_lane_work *work, pl_error *err)
{
    road r = {.batches = batches,
              .work = work,
              .lock = PTHREAD_MUTEX_INITIALIZER,
              .turn = PTHREAD_COND_INITIALIZER,
              .err = err};
    lane alone = {.road = &r, .session = session};
    const pl_engine_options *engine = &session->options.engine;
    bool on_cpu = pl_engine_on_cpu(engine);
    int threads = PL_MIN(pl_pool_threads(engine->pool), on_cpu ? INT32_MAX : MOST_GPU_LANES);
    /* A plug-in need not be safe in threads. */
    bool may_split = threads > 1 && !pl_plugin_count();
    int64_t most_floats = on_cpu ? SMALL_FLOATS : SMALL_GPU_FLOATS - session->checkpoint->model->weight_count;
    bool split = false;
    while (!split && drive(&alone))
        split = may_split && r.taken == TRIAL_BATCHES && pl_engine_footprint(session->engine) <= most_floats;
    if (split)
        run_in_lanes(&alone, threads);
    session->history = NULL;
    release_lane(&alone);
    return !r.failed;
}
