#include "run/slices.h"

#include "base/clock.h"
#include "engine/cpu/cpu.h"

#include <stdatomic.h>

enum {
    CACHED_FLOATS = 96 << 10, /* a slice of twice as many fits the second-level cache */
    FLOATS_A_WEIGHT = 5,      /* a smaller slice does not repay its own pass over the weights */
    FEW_WEIGHTS = 64 << 10,
    AMPLE_ROWS = 10, /* in an average step */
    FEWEST_ROWS = 5, /* which is still worth it to stay out of main memory */
    FAR_FLOATS = 3 << 20,
};

/* Where a slice starts in the graph. */
typedef struct {
    int32_t call, slot, emit;
} cut;

typedef struct {
    pl_engine *engine;
    pl_pool *pool;
    pl_graph part; /* a view of the session's graph */
    pl_plan plan;
    pl_seeds seeds;
    pl_gradients gradients;
    int slice;
    double seconds[2]; /* by direction */
    bool ok;
    pl_error err;
    pl_session *session;
} worker;

struct pl_slices {
    PL_VEC(cut) cuts;
    pl_demand demand;
    PL_VEC(worker) workers; /* by seat. The first has the session's engine */
    pl_gradients *total;
    atomic_bool failed;
    pl_error *err;
};

/* Training merges calls only within a slice. The larger the weights, the more that loss outweighs the cache. */
static bool worth_halving(const pl_demand *demand, int count, bool backward)
{
    double floats = demand->floats / (2 * count);
    double rows = demand->cost / demand->cost_of_a_row / (2 * count);
    double least = FLOATS_A_WEIGHT * demand->weights * (backward ? PL_MAX(1, demand->weights / FEW_WEIGHTS) : 1);
    return floats >= PL_MAX(CACHED_FLOATS, least) && rows >= (floats >= FAR_FLOATS ? FEWEST_ROWS : AMPLE_ROWS);
}

/* The place of the first item in [first, end) for which `test` holds; it holds for all the later ones. */
#define FIRST_WHERE(place, first, end, test)           \
    ({                                                 \
        int32_t low_ = (first), high_ = (end);         \
        while (low_ < high_) {                         \
            int32_t place = low_ + (high_ - low_) / 2; \
            if (test)                                  \
                high_ = place;                         \
            else                                       \
                low_ = place + 1;                      \
        }                                              \
        low_;                                          \
    })

/* After the example that makes this call. */
static cut cut_after(const pl_graph *graph, int32_t call)
{
    int32_t example = graph->calls.at[call].example;
    int32_t end = FIRST_WHERE(i, call, (int32_t)graph->calls.count, graph->calls.at[i].example > example);
    const pl_call *last = &graph->calls.at[end - 1];
    int32_t results =
        pl_call_result_count(graph->registry->recipes.at[last->recipe], last->operand_count, graph->registry);
    return (cut){end, last->first_result + results,
                 FIRST_WHERE(i, 0, (int32_t)graph->emits.count, graph->emits.at[i].example > example)};
}

bool pl_slices_cut(pl_session *session, int *count, pl_error *err)
{
    pl_slices *s = session->slices = session->slices ? session->slices : pl_new(pl_slices, 1);
    const pl_graph *graph = &session->graph;
    const pl_engine_options *options = &session->options.engine;
    *count = 1;
    if (graph->examples.count < 2 || !graph->calls.count || !pl_engine_on_cpu(options) || options->literal ||
        (options->backward && !session->reverses))
        return true;
    if (!pl_engine_size_up(session->engine, graph, &session->plan, &s->demand, err))
        return false;
    int wanted = 1; /* a power of two, which threads are likely to share evenly */
    while ((size_t)wanted < graph->examples.count && worth_halving(&s->demand, wanted, options->backward))
        wanted *= 2;
    int64_t calls = (int64_t)graph->calls.count;
    int64_t half_an_example = calls / (int64_t)(2 * graph->examples.count);
    s->cuts.count = 0;
    pl_push(&s->cuts, (cut){0});
    for (int i = 1; i < wanted; i++) {
        cut next = cut_after(graph, (int32_t)PL_MAX(calls * i / wanted - half_an_example, 0));
        if (next.call > pl_last(&s->cuts).call && next.call < calls)
            pl_push(&s->cuts, next);
    }
    *count = (int)s->cuts.count;
    pl_push(&s->cuts, (cut){(int32_t)calls, (int32_t)graph->slots.count, (int32_t)graph->emits.count});
    return true;
}

static void narrow_plan(pl_plan *part, const pl_plan *whole, int32_t first_call, int32_t end_call)
{
    const int32_t *order = whole->order.at;
    part->order.count = part->starts.count = 0;
    pl_push(&part->starts, 0);
    for (const int32_t *start = whole->starts.at; start < whole->starts.at + pl_plan_steps(whole); start++) {
        int32_t first = FIRST_WHERE(i, start[0], start[1], order[i] >= first_call);
        int32_t end = FIRST_WHERE(i, first, start[1], order[i] >= end_call);
        pl_append(&part->order, order + first, (size_t)(end - first));
        pl_push(&part->starts, (int32_t)part->order.count);
    }
}

static bool compute(void *context, pl_error *err)
{
    worker *w = context;
    const pl_session *session = w->session;
    const cut *from = &session->slices->cuts.at[w->slice];
    double start = pl_seconds();
    w->part = session->graph;
    w->part.slots.count = (size_t)from[1].slot;
    w->part.emits.at = from->emit ? w->part.emits.at + from->emit : w->part.emits.at;
    w->part.emits.count = (size_t)(from[1].emit - from->emit);
    narrow_plan(&w->plan, &session->plan, from->call, from[1].call);
    pl_engine_begin(w->engine, &w->part, from->slot, session->rng);
    bool ok = pl_engine_forward(w->engine, &w->plan, true, err);
    w->seconds[PL_FORWARD] = pl_seconds() - start;
    w->seeds.count = 0;
    if (ok && session->reverses)
        pl_seed_losses(&w->seeds, &w->part);
    if (w->seeds.count) {
        pl_gradients_clear(&w->gradients);
        ok = pl_engine_backward(w->engine, w->seeds.at, w->seeds.count,
                                w->slice ? &w->gradients : session->slices->total, err);
    }
    w->seconds[PL_BACKWARD] = pl_seconds() - start - w->seconds[PL_FORWARD];
    return ok;
}

static bool deliver(void *context, pl_error *err)
{
    worker *w = context;
    pl_session *session = w->session;
    double start = pl_seconds();
    if (w->slice && w->seeds.count)
        pl_gradients_absorb(session->slices->total, &w->gradients);
    double summed = pl_seconds();
    bool ok = pl_results_gather(&session->results, &w->part, w->engine, session->options.outputs, err);
    session->totals.forward += w->seconds[PL_FORWARD];
    session->totals.backward += w->seconds[PL_BACKWARD] + summed - start;
    session->totals.gathering += pl_seconds() - summed;
    return ok;
}

static void compute_slice(void *context, int slice, int seat)
{
    pl_slices *s = context;
    worker *w = &s->workers.at[seat];
    w->slice = slice;
    w->ok = !s->failed && pl_guard(compute, w, &w->err);
}

/* In order, so the first failure in the batch is the one told. */
static void deliver_slice(void *context, int slice, int seat)
{
    (void)slice;
    pl_slices *s = context;
    worker *w = &s->workers.at[seat];
    if (s->failed || (w->ok && pl_guard(deliver, w, &w->err)))
        return;
    *s->err = w->err;
    s->failed = true;
}

static bool add_worker(pl_session *session, pl_error *err)
{
    bool first = !session->slices->workers.count;
    worker *w = memset(pl_extend(&session->slices->workers, 1), 0, sizeof *w);
    w->session = session;
    pl_gradients_init(&w->gradients, session->checkpoint->model);
    if (first)
        return (w->engine = session->engine);
    return (w->pool = pl_pool_new(1, err)) && (w->engine = pl_engine_helper(session->engine, w->pool, err));
}

/* Whether a thread for each slice keeps more of them busy than sharing each step would. A meter wants one engine, and a
 * plug-in need not be safe in threads. */
static bool go_side_by_side(const pl_session *session, int count)
{
    const pl_engine_options *options = &session->options.engine;
    double step_cost = session->slices->demand.cost / count / (double)pl_plan_steps(&session->plan);
    int threads = pl_pool_threads(options->pool);
    return threads > 1 && !options->metered && !pl_plugin_count() && count >= pl_cpu_threads_worth(step_cost, threads);
}

bool pl_slices_run(pl_session *session, pl_error *err)
{
    pl_slices *s = session->slices;
    int count = (int)s->cuts.count - 1;
    s->failed = false;
    s->err = err;
    s->total =
        session->gradients || !session->reverses ? session->gradients : pl_engine_kept_gradients(session->engine);
    pl_pool *pool = session->options.engine.pool;
    int seats = go_side_by_side(session, count) ? PL_MIN(count, pl_pool_threads(pool)) : 1;
    while (s->workers.count < (size_t)seats)
        if (!add_worker(session, err))
            return false;
    pl_pool_run_in_order(pool, seats, count, compute_slice, deliver_slice, s);
    return !s->failed;
}

void pl_slices_free(pl_session *session)
{
    pl_slices *slices = session->slices;
    if (!slices)
        return;
    session->slices = NULL;
    pl_engine_free_helpers(session->engine);
    pl_each(w, &slices->workers) {
        pl_pool_free(w->pool);
        pl_plan_free(&w->plan);
        pl_release(&w->seeds);
        pl_gradients_free(&w->gradients);
    }
    pl_release(&slices->workers);
    pl_release(&slices->cuts);
    free(slices);
}
