#include "run/slices.h"

#include <unistd.h>

/* Rows are those of an average step of a slice. */
enum {
    FLOATS_A_WEIGHT = 5,    /* a slice with fewer values does not repay its own pass over the weights */
    FEW_WEIGHTS = 64 << 10, /* with more, merging calls matters more than any cache */
    AMPLE_ROWS = 10,
    FEWEST_ROWS = 5,  /* which is still worth it to stay out of main memory */
    TALL_ROWS = 256,  /* products of this height run at full speed, whatever their weights */
    TINY_SIZE = 4096, /* a few examples of this size in all are not worth a sample */
    USES_OF_A_SAMPLE = 16,
    /* Examples in a slice of a model that pauses, as each slice pays for every round. */
    FEWEST_PAUSING = 16,
    AMPLE_PAUSING = 64,
    /* For each half of a batch that is cut only for the threads' sake. */
    USES_OF_A_WEIGHT = 100,
    COST_OF_A_HALF = 4 << 20,
    NEAR_CACHES_OF_WEIGHTS = 4,
};
static const double SHARE_OF_CACHE = 0.375; /* a slice may be twice as large, and the weights need room too */

double pl_cache_floats(int level)
{
    /* Some systems do not tell, and a virtual machine may report the third level of a whole socket. */
    long bytes = sysconf(level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE);
    long usual = level == 2 ? 1 << 20 : 32 << 20;
    long most = level == 2 ? 2 * usual : usual;
    return (double)(bytes > 0 ? PL_MIN(PL_MAX(bytes, usual / 4), most) : usual) / sizeof(float);
}

/* All but the tables of vocabularies, which are seldom read whole. */
static double dense_weights(const pl_model *model)
{
    double floats = 0;
    pl_each(param, &model->params)
        if (!param->shape.rank || param->axis_vocab[0] < 0)
            floats += (double)pl_shape_size(&param->shape);
    return floats;
}

/* A tape is cut as its traces were, though it also has the calls of their packed examples. */
static int64_t size_of(pl_trace_sizes sizes, size_t example)
{
    if (sizes.packed && sizes.packed->offsets.at[example + 1] > sizes.packed->offsets.at[example])
        sizes.calls = sizes.rows = NULL;
    return 1 + pl_trace_size(sizes, example);
}

/* A sample that fails asks for nothing; running the batch will tell why. */
static void take_sample(pl_slices *s, const pl_table *batch, size_t example, pl_worker *worker)
{
    pl_trace_info info;
    pl_error unwanted;
    worker->journal = NULL;
    worker->quiet = true;
    bool ok = pl_worker_load(worker, batch, example, 1, &info, &unwanted) && pl_worker_plan(worker, NULL, &unwanted) &&
              pl_engine_size_up(worker->engine, &worker->graph, &worker->plan, &s->demand, &unwanted);
    worker->quiet = false;
    s->pauses = ok && worker->running.count;
    if (!ok)
        s->demand = (pl_demand){0};
    if (s->pauses)
        s->demand.weights = PL_MAX(s->demand.weights, dense_weights(worker->checkpoint->model));
    s->size = (double)size_of(pl_trace_sizes_of(batch), example);
    s->steps = (double)PL_MAX(pl_plan_steps(&worker->plan), 1);
    /* Only the bits of gradients depend on the cuts, so inference need not cut a batch alike each time it meets it. */
    s->uses_left = ok && s->demand.cost > 0 && !worker->options.engine.backward ? USES_OF_A_SAMPLE : 0;
}

/* Threads that share a step wait for each other, and pass its values from cache to cache. So two halves train faster
 * on two threads, and hardly slower on one if they lose little merging and can afford a pass over the weights each. */
static bool worth_two_threads(const pl_slices *s, double samples, size_t examples)
{
    const pl_demand *demand = &s->demand;
    double near = pl_cache_floats(2), cost = samples * demand->cost, rows = cost / demand->cost_of_a_row;
    if (s->pauses) /* the sample ends at its first pause, and so tells little */
        return demand->weights <= near && examples >= AMPLE_PAUSING / 2;
    return !s->truncate && 3 * demand->cost_of_words < demand->cost &&
           cost >= PL_MAX(COST_OF_A_HALF, USES_OF_A_WEIGHT * demand->weights) &&
           rows >= (demand->weights <= NEAR_CACHES_OF_WEIGHTS * near ? FEWEST_ROWS : TALL_ROWS);
}

/* Whether slices of this many samples' worth, and this many examples, beat those twice as large. Training merges equal
 * calls only within a slice, and sums each slice's gradients; the larger the weights, the more that costs. */
static bool worth_halving(const pl_slices *s, double samples, size_t examples, size_t count,
                          const pl_engine_options *engine)
{
    bool backward = engine->backward;
    size_t threads = backward ? 2 : (size_t)pl_pool_threads(engine->pool); /* which must not change a gradient's bits */
    double near = pl_cache_floats(2), far = SHARE_OF_CACHE * pl_cache_floats(3), weights = s->demand.weights;
    if (s->pauses && 2 * weights <= near && examples >= (count <= threads ? FEWEST_PAUSING : AMPLE_PAUSING))
        return true; /* its time goes on defs and bookkeeping, which threads can share in no other way */
    if (backward && count == 2 && worth_two_threads(s, samples, examples))
        return true;
    double floats = samples * s->demand.floats;
    if (floats < (s->pauses ? far : SHARE_OF_CACHE * near)) /* later rounds have fewer rows than the sample's */
        return false;
    double rows = samples * s->demand.cost / s->demand.cost_of_a_row;
    double least = FLOATS_A_WEIGHT * weights;
    if (backward ? rows >= 2 * TALL_ROWS && floats >= PL_MAX(far, least) : rows >= TALL_ROWS)
        return true;
    return floats >= least * (backward ? PL_MAX(1, weights / FEW_WEIGHTS) : 1) &&
           rows >= (floats >= far ? FEWEST_ROWS : AMPLE_ROWS);
}

/* A power of two, which threads are likely to share evenly. */
static size_t choose_count(pl_slices *s, const pl_table *batch, int64_t total, size_t largest, pl_worker *worker)
{
    enum { MOST_WORKERS = 8 };
    size_t examples = batch->examples, count = 1;
    while (s->most_examples && count * s->most_examples < examples)
        count *= 2;
    bool lopsided = 4 * size_of(pl_trace_sizes_of(batch), largest) > 3 * total; /* one slice would have it all */
    if (lopsided || (examples < AMPLE_ROWS && total < TINY_SIZE))
        return count;
    if (s->uses_left-- <= 0)
        take_sample(s, batch, largest, worker);
    double samples = s->truncate ? (double)examples : (double)total / s->size;
    for (; count < examples && !(s->truncate && count >= MOST_WORKERS); count *= 2)
        if (!worth_halving(s, samples / (double)(2 * count), examples / (2 * count), 2 * count,
                           &worker->options.engine))
            break;
    return count;
}

void pl_slices_cut(pl_slices *s, const pl_table *batch, pl_worker *worker)
{
    pl_trace_sizes sizes = pl_trace_sizes_of(batch);
    int64_t total = 0, most = 0;
    size_t largest = 0;
    for (size_t example = 0; worker && example < batch->examples; example++) {
        int64_t size = size_of(sizes, example);
        total += size;
        largest = size > most ? example : largest;
        most = PL_MAX(most, size);
    }
    size_t count = total ? choose_count(s, batch, total, largest, worker) : 1;
    s->starts.count = 0;
    pl_push(&s->starts, 0);
    /* An example goes to the slice in which its middle falls. */
    double before = 0;
    for (size_t example = 0, slice = 0; count > 1 && example < batch->examples; example++) {
        double size = (double)size_of(sizes, example);
        size_t own = count >= batch->examples ? example : (size_t)((before + size / 2) / (double)total * (double)count);
        if (example && own > slice)
            pl_push(&s->starts, (int64_t)example);
        slice = own;
        before += size;
    }
    pl_push(&s->starts, (int64_t)batch->examples);
}
