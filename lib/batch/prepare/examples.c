/* The loop over examples. Each thread in turn reads, filters and selects some, makes their product while the others
 * read, and hands it to the destination in the order of the input. */
#include "base/pool.h"
#include "batch/prepare/maker.h"

enum { SHARE_BYTES = 128 << 10, SHARE_EXAMPLES = 256 }; /* the most that a thread reads in one turn */

typedef struct {
    pl_example example;
    int64_t id;
} chosen_example;

typedef struct {
    struct example_job *job;
    const pl_item *item;
    pl_maker maker;
    pl_arena arena;
    PL_VEC(chosen_example) share;
    size_t made;
} thread_state;

typedef struct example_job {
    const pl_prepare_options *options;
    thread_state *threads;
    bool one_by_one;

    /* These belong to the thread that reads. */
    pl_reader *reader;
    thread_state *reading;
    pl_selection selection;
    int64_t read;
    bool ended;
    pl_error fault;    /* of the example being read */
    pl_error *earlier; /* gets the fault of an earlier one, found while the reader waits */
    bool failed_earlier;

    /* And these to the one that writes. */
    pl_destination destination;
    int64_t skipped;
} example_job;

static bool hand_over(thread_state *t, pl_error *err)
{
    return pl_await_turn(t->item, err) && pl_maker_hand_over(&t->maker, err);
}

/* `err` describes a bad example, and all those before it have been made. */
static bool skip_bad(thread_state *t, int64_t id, bool chosen, pl_error *err)
{
    example_job *job = t->job;
    pl_error cause = *err;
    if (!job->options->report_skipped || !hand_over(t, err))
        return false;
    job->options->report_skipped(cause.text);
    job->skipped++;
    /* One that could not be read belongs to no shard, so the first answers for it. */
    bool answered = !job->options->renumber && (chosen || !job->options->selection.shard.index);
    return !answered || pl_destination_skip(&job->destination, id, cause.text, err);
}

static bool make_share(thread_state *t, pl_error *err)
{
    while (t->made < t->share.count) {
        const chosen_example *next = &t->share.at[t->made++];
        if (!pl_maker_add(&t->maker, next->example, next->id, err)) {
            if (t->job->one_by_one)
                t->job->selection.taken--;
            if (!skip_bad(t, next->id, true, err))
                return false;
        }
        if (pl_maker_is_full(&t->maker) && !hand_over(t, err))
            return false;
    }
    return true;
}

/* The reader would put its file's name before the message, so that is kept from it. */
static bool answer_before_waiting(void *context, pl_error *err)
{
    example_job *job = context;
    thread_state *t = job->reading;
    job->failed_earlier = !make_share(t, job->earlier) || !hand_over(t, job->earlier);
    return job->failed_earlier ? pl_fail(err, "stopped") : pl_destination_flush(&job->destination, err);
}

/* False if the example is bad. */
static bool choose(thread_state *t, const pl_example *example, pl_error *err)
{
    example_job *job = t->job;
    bool wanted;
    if (!pl_maker_filter(&t->maker, example, &wanted, err))
        return false;
    if (wanted && pl_selection_offer(&job->selection)) {
        pl_push(&t->share, (chosen_example){*example, job->options->renumber ? job->selection.taken : job->read});
        job->selection.taken++;
    }
    return true;
}

static bool read_one(thread_state *t, pl_error *err)
{
    example_job *job = t->job;
    pl_example example;
    pl_error *fault = &job->fault;
    pl_read_status status =
        pl_selection_full(&job->selection) ? PL_READ_END : pl_reader_next(job->reader, &t->arena, &example, fault);
    job->ended = status == PL_READ_END;
    bool sound = job->ended || (status == PL_READ_EXAMPLE && choose(t, &example, fault));
    job->read += !job->ended;
    if (sound)
        return true;
    if (job->failed_earlier || !make_share(t, err)) /* whose faults come first */
        return false;
    *err = *fault;
    return status != PL_READ_FAILED && skip_bad(t, job->read - 1, false, err);
}

static int read_share(void *context, const pl_item *item, pl_error *err)
{
    example_job *job = context;
    thread_state *t = &job->threads[item->thread];
    if (job->ended)
        return 0;
    t->job = job;
    t->item = item;
    if (!t->maker.options && !pl_maker_open(&t->maker, job->options, &job->destination, err))
        return -1;
    pl_arena_reset(&t->arena);
    t->share.count = t->made = 0;
    job->reading = t;
    job->earlier = err;
    size_t most = job->one_by_one ? 1 : SHARE_EXAMPLES;
    while (!job->ended && t->share.count < most && t->arena.held < SHARE_BYTES)
        if (!read_one(t, err))
            return -1;
    return 1;
}

static bool work_on_share(void *context, const pl_item *item, pl_error *err)
{
    return make_share(&((example_job *)context)->threads[item->thread], err);
}

static bool deliver_share(void *context, const pl_item *item, pl_error *err)
{
    return hand_over(&((example_job *)context)->threads[item->thread], err);
}

/* Where threads cannot start, one does all the work. */
static bool run_threads(example_job *job, int threads, pl_error *err)
{
    pl_pool *pool = pl_pool_new(threads, err) ?: pl_pool_new(1, err);
    pl_ordered_loop loop = {read_share, work_on_share, deliver_share, job, .threads = pl_pool_threads(pool)};
    bool ok = pl_pool_run_in_order(pool, &loop, err);
    pl_pool_free(pool);
    return ok;
}

bool pl_prepare_examples(const pl_prepare_options *options, pl_prepare_counts *counts, pl_error *err)
{
    const pl_selection *selection = &options->selection;
    example_job job = {.options = options, .selection = *selection};
    /* Whether an example is bad may decide the fate of the next. */
    job.one_by_one = options->report_skipped && (options->renumber || selection->take >= 0);
    bool counts_only = options->product == PL_PREPARE_STATS || options->product == PL_PREPARE_STATS_JSON;
    /* A plug-in need not be safe in threads. */
    int threads = job.one_by_one || counts_only || pl_plugin_count() ? 1 : PL_MAX(options->threads, 1);
    job.threads = pl_new(thread_state, (size_t)threads);

    pl_reader_options input = options->input;
    input.on_idle = (pl_idle_hook){answer_before_waiting, &job};
    input.defer_parsing = !options->filter && !selection->fold.count && !selection->shard.count && !selection->skip;
    bool ok = pl_maker_open(&job.threads->maker, options, &job.destination, err) &&
              (job.reader = pl_reader_open(&input, err)) &&
              pl_destination_open(&job.destination, options, options->model, err) && run_threads(&job, threads, err) &&
              pl_destination_finish(&job.destination, err);
    *counts = (pl_prepare_counts){job.read, job.skipped};
    pl_destination_free(&job.destination);
    pl_reader_free(job.reader);
    for (thread_state *t = job.threads; t < job.threads + threads; t++) {
        pl_maker_free(&t->maker);
        pl_arena_free(&t->arena);
        pl_release(&t->share);
    }
    free(job.threads);
    return ok;
}
