/* The loop over examples. Each thread in turn reads, filters and selects some, makes their product while the others
 * read, and hands it to the outlet in the order of the input. */
#include "base/relay.h"
#include "batch/prepare/maker.h"

enum { SHARE_BYTES = 128 << 10, SHARE_EXAMPLES = 256 }; /* the most that a thread reads in one turn */

typedef struct {
    pl_example example;
    int64_t id;
} chosen_example;

typedef struct {
    struct example_job *job;
    pl_maker maker;
    int64_t ticket;
    pl_arena arena;
    PL_VEC(chosen_example) share;
    size_t made;
    pthread_t thread;
    bool started;
} worker;

typedef struct example_job {
    const pl_prepare_options *options;
    pl_relay relay;
    worker *workers;
    int worker_count;
    bool one_by_one;

    /* These belong to the thread that reads. */
    pl_reader *reader;
    worker *reading;
    pl_selection selection;
    int64_t read;
    bool ended;
    pl_error fault; /* of the example being read */

    /* And these to the one that writes. */
    pl_outlet outlet;
    int64_t skipped;
} example_job;

static bool hand_over(worker *w, pl_error *err)
{
    return pl_relay_enter(&w->job->relay, PL_GATE_WRITE, w->ticket, err) && pl_maker_hand_over(&w->maker, err);
}

/* `err` describes a bad example, and all those before it have been made. */
static bool skip_bad(worker *w, pl_error *err)
{
    example_job *job = w->job;
    if (!job->options->report_skipped || !pl_relay_enter(&job->relay, PL_GATE_WRITE, w->ticket, err))
        return false;
    job->options->report_skipped(err->text);
    job->skipped++;
    return true;
}

static bool make_share(worker *w, pl_error *err)
{
    while (w->made < w->share.count) {
        const chosen_example *next = &w->share.at[w->made++];
        if (!pl_maker_add(&w->maker, next->example, next->id, err)) {
            if (w->job->one_by_one)
                w->job->selection.taken--;
            if (!skip_bad(w, err))
                return false;
        }
        if (pl_maker_is_full(&w->maker) && !hand_over(w, err))
            return false;
    }
    return true;
}

/* The reader would put its file's name before an example's message, so the relay is told at once. */
static bool answer_before_waiting(void *context, pl_error *err)
{
    example_job *job = context;
    worker *w = job->reading;
    if (make_share(w, err) && hand_over(w, err))
        return pl_outlet_flush(&job->outlet, err);
    pl_relay_fail(&job->relay, w->ticket, err);
    return false;
}

/* False if the example is bad. */
static bool choose(worker *w, const pl_example *example, pl_error *err)
{
    example_job *job = w->job;
    bool wanted;
    if (!pl_maker_filter(&w->maker, example, &wanted, err))
        return false;
    if (wanted && pl_selection_offer(&job->selection)) {
        pl_push(&w->share, (chosen_example){*example, job->options->renumber ? job->selection.taken : job->read});
        job->selection.taken++;
    }
    return true;
}

static bool read_one(worker *w, pl_error *err)
{
    example_job *job = w->job;
    pl_example example;
    pl_error *fault = &job->fault;
    pl_read_status status =
        pl_selection_full(&job->selection) ? PL_READ_END : pl_reader_next(job->reader, &w->arena, &example, fault);
    job->ended = status == PL_READ_END;
    bool sound = job->ended || (status == PL_READ_EXAMPLE && choose(w, &example, fault));
    job->read += !job->ended;
    if (sound)
        return true;
    if (!make_share(w, err)) /* whose faults come first */
        return false;
    *err = *fault;
    return status != PL_READ_FAILED && skip_bad(w, err);
}

static bool read_share(worker *w, pl_error *err)
{
    example_job *job = w->job;
    pl_arena_reset(&w->arena);
    w->share.count = w->made = 0;
    job->reading = w;
    size_t most = job->one_by_one ? 1 : SHARE_EXAMPLES;
    while (!job->ended && w->share.count < most && w->arena.held < SHARE_BYTES)
        if (!read_one(w, err))
            return false;
    return true;
}

static void *work(void *context);

/* A small input is done before this. The others do the work of a thread that cannot start. */
static void start_threads(example_job *job)
{
    for (worker *w = job->workers + 1; w < job->workers + job->worker_count; w++) {
        w->job = job;
        w->started = !pthread_create(&w->thread, NULL, work, w);
    }
}

static bool take_turns(void *context, pl_error *err)
{
    worker *w = context;
    example_job *job = w->job;
    for (bool ended = false; !ended;) {
        w->ticket = pl_relay_ticket(&job->relay);
        if ((!w->maker.options && !pl_maker_open(&w->maker, job->options, &job->outlet, err)) ||
            !pl_relay_enter(&job->relay, PL_GATE_READ, w->ticket, err) || !read_share(w, err))
            return false;
        ended = job->ended;
        pl_relay_leave(&job->relay, PL_GATE_READ);
        if (!w->ticket && !ended)
            start_threads(job);
        if (!make_share(w, err) || !hand_over(w, err))
            return false;
        pl_relay_leave(&job->relay, PL_GATE_WRITE);
    }
    return true;
}

static void *work(void *context)
{
    worker *w = context;
    pl_error err = {0};
    if (!pl_guard(take_turns, w, &err))
        pl_relay_fail(&w->job->relay, w->ticket, &err);
    return NULL;
}

static bool run_workers(example_job *job, pl_error *err)
{
    work(job->workers);
    for (int i = 1; i < job->worker_count; i++)
        if (job->workers[i].started)
            pthread_join(job->workers[i].thread, NULL);
    if (job->relay.failed)
        *err = job->relay.failure;
    return !job->relay.failed;
}

bool pl_prepare_examples(const pl_prepare_options *options, pl_prepare_counts *counts, pl_error *err)
{
    const pl_selection *selection = &options->selection;
    example_job job = {.options = options, .relay = PL_RELAY_INITIALIZER, .selection = *selection};
    /* Whether an example is bad may decide the fate of the next. */
    job.one_by_one = options->report_skipped && (options->renumber || selection->take >= 0);
    bool counts_only = options->product == PL_PREPARE_STATS || options->product == PL_PREPARE_STATS_JSON;
    /* A plug-in need not be safe in threads. */
    job.worker_count = job.one_by_one || counts_only || pl_plugin_count() ? 1 : PL_MAX(options->threads, 1);
    job.workers = pl_new(worker, (size_t)job.worker_count);
    job.workers->job = &job;

    pl_reader_options input = options->input;
    input.on_idle = (pl_idle_hook){answer_before_waiting, &job};
    input.defer_parsing = !options->filter && !selection->fold.count && !selection->shard.count && !selection->skip;
    bool ok = pl_maker_open(&job.workers->maker, options, &job.outlet, err) &&
              (job.reader = pl_reader_open(&input, err)) && pl_outlet_open(&job.outlet, options, options->model, err) &&
              run_workers(&job, err) && pl_outlet_finish(&job.outlet, err);
    *counts = (pl_prepare_counts){job.read, job.skipped};
    pl_outlet_free(&job.outlet);
    pl_reader_free(job.reader);
    for (worker *w = job.workers; w < job.workers + job.worker_count; w++) {
        pl_maker_free(&w->maker);
        pl_arena_free(&w->arena);
        pl_release(&w->share);
    }
    free(job.workers);
    return ok;
}
