#include "run/lanes.h"

#include "base/relay.h"
#include "run/slices.h"

enum {
    TRIAL_BATCHES = 2,       /* an input of fewer does not repay opening more sessions */
    SMALL_FLOATS = 12 << 20, /* a larger batch has steps long enough to share, and memory not to be multiplied */
    MOST_GPU_LANES = 8,      /* they only keep the card busy, and each has its own weights there */
    SMALL_GPU_FLOATS = 64 << 20,
};

typedef struct {
    pl_batches *batches;
    const pl_lane_work *work;
    pl_relay relay;
    int rota;   /* if not 0, this many lanes take batches in a fixed order */
    bool ended; /* it belongs to the lane that reads */
} road;

typedef struct {
    road *road;
    pl_pool *pool;
    pl_session *session;
    pl_history history;
    pl_table batch;
    pl_bytes text;
    int64_t ticket;
    bool done, started;
    pthread_t thread;
} lane;

static bool run_batch(void *context, pl_error *err)
{
    lane *l = context;
    road *r = l->road;
    const pl_lane_work *work = r->work;
    if (!pl_relay_enter(&r->relay, PL_GATE_READ, l->ticket, err))
        return false;
    /* A live input may be waiting for the answers, or the failure, that other lanes still hold. */
    if (!r->ended && pl_batches_idle(r->batches) && !pl_relay_enter(&r->relay, PL_GATE_WRITE, l->ticket, err))
        return false;
    int status = r->ended ? 0 : pl_batches_next(r->batches, &l->batch, err);
    l->done = r->ended = status <= 0;
    bool idle = !l->done && pl_batches_idle(r->batches);
    pl_relay_leave(&r->relay, PL_GATE_READ);
    if (l->done)
        return !status;

    l->text.count = 0;
    l->session->history = work->with_history ? &l->history : NULL;
    if (!pl_session_run(l->session, r->batches, &l->batch, err) ||
        !work->digest(work->context, l->session, &l->text, err) ||
        !pl_relay_enter(&r->relay, PL_GATE_WRITE, l->ticket, err) ||
        !work->deliver(work->context, l->session, (pl_str){l->text.at, l->text.count}, idle, err))
        return false;
    pl_relay_leave(&r->relay, PL_GATE_WRITE);
    return true;
}

/* Takes, runs and delivers one batch, and tells whether there may be more. */
static bool drive(lane *l)
{
    road *r = l->road;
    pl_error err;
    l->ticket = r->rota ? l->ticket + r->rota : pl_relay_ticket(&r->relay);
    if (pl_guard(run_batch, l, &err))
        return !l->done;
    pl_relay_fail(&r->relay, l->ticket, &err);
    return false;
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
static bool run_in_lanes(lane *first, int count, pl_error *err)
{
    road *r = first->road;
    lane *others = pl_new(lane, (size_t)count - 1), *end = others + count - 1;
    pl_session_options options = first->session->options;
    pl_pool *shared = options.engine.pool;
    pl_slices_free(first->session);
    bool ok = true;
    for (lane *l = others; l < end && ok; l++) {
        *l = (lane){.road = r, .pool = pl_pool_new(1, err), .ticket = first->ticket + 2 + (l - others) - count};
        options.engine.pool = l->pool;
        ok = (l->session = pl_session_open(first->session->checkpoint, r->batches, &options, err));
    }
    r->rota = pl_engine_on_cpu(&options.engine) ? 0 : count;
    first->ticket += 1 - count;
    for (lane *l = others; l < end && ok; l++) {
        int failure = pthread_create(&l->thread, NULL, drive_to_the_end, l);
        l->started = !failure;
        if (failure && r->rota) { /* on the CPU the other lanes do its work */
            ok = pl_fail(err, "cannot start %d threads: %s", count, strerror(failure));
            pl_relay_fail(&r->relay, first->ticket + count, err);
        }
    }
    pl_pool_rest(shared, true);
    if (ok)
        drive_to_the_end(first);
    pl_pool_rest(shared, false);
    for (lane *l = others; l < end; l++) {
        if (l->started)
            pthread_join(l->thread, NULL);
        pl_session_free(l->session);
        pl_pool_free(l->pool);
        release_lane(l);
    }
    free(others);
    return ok;
}

bool pl_run_lanes(pl_session *session, pl_batches *batches, const pl_lane_work *work, pl_error *err)
{
    road r = {.batches = batches, .work = work, .relay = PL_RELAY_INITIALIZER};
    lane alone = {.road = &r, .session = session};
    const pl_engine_options *engine = &session->options.engine;
    bool on_cpu = pl_engine_on_cpu(engine);
    int threads = PL_MIN(pl_pool_threads(engine->pool), on_cpu ? INT32_MAX : MOST_GPU_LANES);
    /* A plug-in need not be safe in threads. */
    bool may_split = threads > 1 && !pl_plugin_count();
    int64_t most_floats = on_cpu ? SMALL_FLOATS : SMALL_GPU_FLOATS - session->checkpoint->model->weight_count;
    bool split = false;
    while (!split && drive(&alone))
        split = may_split && alone.ticket + 1 == TRIAL_BATCHES && pl_engine_footprint(session->engine) <= most_floats;
    bool ok = !split || run_in_lanes(&alone, threads, err);
    session->history = NULL;
    release_lane(&alone);
    if (r.relay.failed)
        *err = r.relay.failure;
    return ok && !r.relay.failed;
}
