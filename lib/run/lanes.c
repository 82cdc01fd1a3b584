#include "run/lanes.h"

enum {
    TRIAL_BATCHES = 2,  /* an input of fewer does not repay more workers */
    MOST_GPU_LANES = 8, /* they only keep the card busy, and each has its own weights there */
    MOST_TRAINING_LANES = 4,
    SMALL_GPU_FLOATS = 64 << 20,
};
static const double SMALL_CACHES = 1.5; /* a larger batch has steps long enough to share, and memory not to multiply */

typedef struct {
    pl_session *session;
    pl_table batch;
    pl_bytes text;
    pl_skipped_list skipped;
    pl_rng_state rng; /* that its next batch of training will probably have */
    bool idle;
} lane;

typedef struct {
    pl_batches *batches;
    const pl_lane_work *work;
    lane *lanes;
    int count;
    int64_t limit; /* of the batches in the loop at hand */
    bool ended;
} pass;

static int take_batch(void *context, const pl_item *item, pl_error *err)
{
    pass *p = context;
    lane *l = &p->lanes[item->thread];
    if (item->number == p->limit)
        return 0;
    /* A live input may be waiting for the answers, or the failure, that other lanes still hold. */
    if (pl_batches_idle(p->batches) && !pl_await_turn(item, err))
        return -1;
    int status = pl_batches_next(p->batches, &l->batch, err);
    p->ended = !status;
    pl_skipped_drop(&l->skipped, l->skipped.count);
    pl_batches_take_skipped(p->batches, &l->skipped);
    l->idle = status > 0 && pl_batches_idle(p->batches);
    return status;
}

static bool run_batch(void *context, const pl_item *item, pl_error *err)
{
    const pass *p = context;
    lane *l = &p->lanes[item->thread];
    l->text.count = 0;
    if (p->work->run && p->count > 1)
        pl_session_prepare(l->session, p->batches, &l->batch, l->rng);
    if (p->work->run)
        return true;
    return pl_session_run(l->session, p->batches, &l->batch, err) &&
           (!p->work->digest || p->work->digest(p->work->context, l->session, &l->text, err));
}

static bool deliver_batch(void *context, const pl_item *item, pl_error *err)
{
    const pass *p = context;
    const pl_lane_work *work = p->work;
    lane *l = &p->lanes[item->thread];
    if (work->run && !work->run(work->context, l->session, &l->batch, err))
        return false;
    l->rng.step = l->session->checkpoint->steps + p->count - 1;
    if (l->session->in_lane && !work->run)
        pl_session_report_skipped(l->session);
    if (work->note_skipped)
        work->note_skipped(work->context, &l->skipped);
    return !work->deliver ||
           work->deliver(work->context, l->session, (pl_str){l->text.at, l->text.count}, l->idle, err);
}

/* By what the trial batches took. A plug-in need not be safe in threads. */
static int count_lanes(const pl_session *session, const pl_lane_work *work)
{
    const pl_engine_options *engine = &session->options.engine;
    int threads = pl_pool_threads(engine->pool);
    double floats = (double)pl_engine_footprint(session->engine);
    if (work->one_thread || pl_plugin_count() || session->slices.one_at_a_time)
        return 1;
    if (work->run) /* on the CPU, slices or steps keep the threads busy */
        return pl_engine_on_cpu(engine) ? 1 : PL_MIN(threads, MOST_TRAINING_LANES);
    if (pl_engine_on_cpu(engine))
        return floats <= SMALL_CACHES * pl_cache_floats(3) ? threads : 1;
    floats += (double)session->checkpoint->model->weight_count;
    return floats <= SMALL_GPU_FLOATS ? PL_MIN(threads, MOST_GPU_LANES) : 1;
}

bool pl_run_lanes(pl_session *session, pl_batches *batches, const pl_lane_work *work, pl_error *err)
{
    pl_pool *pool = session->options.engine.pool;
    pass p = {batches, work, pl_new(lane, (size_t)pl_pool_threads(pool)), 1, TRIAL_BATCHES, false};
    pl_ordered_loop loop = {take_batch, run_batch, deliver_batch,
                            &p,         1,         .round_robin = !pl_engine_on_cpu(&session->options.engine)};
    p.lanes[0].session = session;
    bool ok = pl_pool_run_in_order(pool, &loop, err);
    if (ok && !p.ended) {
        p.limit = -1;
        loop.threads = p.count = count_lanes(session, work);
        for (int i = 1; ok && i < loop.threads; i++)
            ok = (p.lanes[i].session = pl_session_lane(session, (size_t)i, err));
        for (int i = 0; i < loop.threads; i++)
            p.lanes[i].rng =
                (pl_rng_state){session->options.seed, session->checkpoint->steps + i, session->checkpoint->epochs};
        session->in_lane = loop.threads > 1;
        ok = ok && pl_pool_run_in_order(pool, &loop, err);
        session->in_lane = false;
    }
    for (int i = 0; i < loop.threads; i++) {
        pl_session_free(i ? p.lanes[i].session : NULL);
        pl_table_free(&p.lanes[i].batch);
        pl_release(&p.lanes[i].text);
        pl_skipped_free(&p.lanes[i].skipped);
    }
    free(p.lanes);
    return ok;
}
