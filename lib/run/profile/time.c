#include "base/clock.h"
#include "engine/cpu/cpu.h"
#include "run/profile/passes.h"
#include "run/profile/runner.h"
#include "run/profile/sweep.h"
#include "run/profile/tally.h"

#include <sys/resource.h>

typedef struct {
    int64_t calls;
    double seconds;
} forward_work;

typedef struct {
    pl_profile *profile;
    pl_batches *batches;
    const pl_profile_options *options;
    pl_runner runner;
    pl_plan plan;
    pl_tally tally;
    pl_table batch, sample;
    PL_VEC(forward_work) before;        /* each cell's, before the latest batch */
    double parts[PL_PART_COUNT];        /* as pl_runner_parts last gave them */
    double thread_seconds, run_seconds; /* the sum of those, and the wall time that they took */
} timer;

static void add_branch(pl_meter *sum, const pl_branch_meter *branch)
{
    pl_each(known, &sum->branches) {
        if (!memcmp(&known->at, &branch->at, sizeof branch->at)) {
            known->rows += branch->rows;
            known->taken += branch->taken;
            return;
        }
    }
    pl_push(&sum->branches, *branch);
}

static void add_meter(pl_meter *sum, const pl_meter *meter, double overlap)
{
    for (int direction = PL_FORWARD; direction <= PL_BACKWARD; direction++) {
        sum->seconds[direction] += meter->seconds[direction] / overlap;
        sum->flops[direction] += meter->flops[direction];
    }
    sum->calls += meter->calls;
    sum->rows += meter->rows;
    pl_each(branch, &meter->branches)
        add_branch(sum, branch);
}

static void read_meters(timer *t)
{
    t->before.count = 0;
    pl_each(cell, &t->profile->cells) {
        pl_push(&t->before, (forward_work){cell->meter.calls, cell->meter.seconds[PL_FORWARD]});
        cell->meter = (pl_meter){.branches = cell->meter.branches};
        cell->meter.branches.count = 0;
    }
    pl_each(worker, &t->runner.session->workers) {
        const pl_registry *registry = (*worker)->registry;
        for (int32_t recipe = 0; recipe < (int32_t)registry->recipes.count; recipe++) {
            const pl_meter *meter = pl_engine_meter((*worker)->engine, recipe);
            int32_t cell =
                meter ? pl_names_find(&t->profile->names, pl_str_of(registry->recipes.at[recipe]->name)) : -1;
            if (cell >= 0)
                add_meter(&t->profile->cells.at[cell].meter, meter,
                          PL_MAX(1, pl_ratio(t->thread_seconds, t->run_seconds)));
        }
    }
}

/* The engine times cells and not steps, as it moves work from one step to another. */
static void time_marks(timer *t, size_t first_mark, const pl_batch_times *times)
{
    pl_profile *p = t->profile;
    double start = times->start;
    for (int part = 0; part < PL_PART_FORWARD; part++)
        start += times->seconds[part];
    read_meters(t);
    for (pl_step_mark *mark = p->marks.at + first_mark; mark < p->marks.at + p->marks.count; mark++) {
        const pl_meter *now = &p->cells.at[mark->cell].meter;
        forward_work before = t->before.at[mark->cell];
        mark->start = start;
        mark->seconds = mark->calls * pl_ratio(PL_MAX(0, now->seconds[PL_FORWARD] - before.seconds),
                                               (double)(now->calls - before.calls));
        start += mark->seconds;
    }
}

static bool count_what_ran(timer *t, pl_error *err)
{
    const pl_session *session = t->runner.session;
    for (size_t slice = 0; slice < pl_slice_count(&session->slices); slice++, t->profile->slices++) {
        const pl_history *history = &session->histories.at[slice];
        if (!pl_plan_from_steps(&t->plan, &history->graph, history->steps.at, history->steps.count, err))
            return false;
        pl_tally_slice(&t->tally, t->profile, &history->graph, session->infos.at + session->slices.starts.at[slice],
                       &t->plan);
    }
    pl_tally_end_batch(&t->tally, t->profile);
    return pl_sample_add(&t->sample, &t->batch, err);
}

/* Slices that run side by side take less of the wall time than their threads measure, and share what they do take. */
static void add_parts(timer *t, double run_seconds)
{
    double parts[PL_PART_COUNT] = {0}, sum = 0;
    pl_runner_parts(&t->runner, parts);
    run_seconds -= t->runner.updating - t->profile->seconds[PL_PART_UPDATING];
    t->profile->seconds[PL_PART_UPDATING] = t->runner.updating;
    for (int part = 0; part < PL_PART_COUNT; part++)
        sum += parts[part] - t->parts[part];
    run_seconds = PL_MIN(run_seconds, sum);
    for (int part = 0; part < PL_PART_COUNT; part++)
        t->profile->seconds[part] += (parts[part] - t->parts[part]) * pl_ratio(run_seconds, sum);
    memcpy(t->parts, parts, sizeof parts);
    t->thread_seconds += sum;
    t->run_seconds += run_seconds;
}

/* The batch was asked for at `asked`, and timing began at `began`. */
static bool time_batch(timer *t, double began, double asked, pl_error *err)
{
    pl_profile *p = t->profile;
    pl_batch_times times = {.start = asked - began};
    for (int part = 0; part < PL_PART_COUNT; part++)
        times.seconds[part] = -p->seconds[part];
    double given = pl_seconds();
    p->seconds[PL_PART_WAITING] += given - asked;
    if (!pl_session_run(t->runner.session, t->batches, &t->batch, err))
        return false;

    double ran = pl_seconds();
    size_t first_mark = p->marks.count;
    if (!count_what_ran(t, err))
        return false;
    add_parts(t, ran - given);
    double counted = pl_seconds();
    p->seconds[PL_PART_COUNTING] += counted - ran;
    for (int part = 0; part < PL_PART_COUNT; part++)
        times.seconds[part] += p->seconds[part];
    if (first_mark < p->marks.count) {
        times.batch = p->batches - 1;
        pl_push(&p->times, times);
        time_marks(t, first_mark, &times);
        p->seconds[PL_PART_COUNTING] += pl_seconds() - counted;
    }
    return true;
}

static void take_readings(timer *t)
{
    pl_profile *p = t->profile;
    const pl_engine_options *engine = &t->options->session.engine;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    p->peak_bytes = (int64_t)usage.ru_maxrss * 1024;
    p->trained = t->runner.updates;
    p->rounds = pl_session_totals(t->runner.session).rounds;
    p->threads = pl_pool_threads(engine->pool);
    if (pl_engine_on_cpu(engine))
        p->ceiling = 1e9 * pl_cpu_ceiling(engine->pool);
    read_meters(t);
    pl_each(cell, &p->cells)
        cell->counts.merged = cell->meter.calls - cell->meter.rows;
    pl_tally_totals(p);
}

static bool time_batches(timer *t, pl_error *err)
{
    pl_session_options options = t->options->session;
    options.engine.metered = true;
    if (!pl_runner_open(&t->runner, t->options->checkpoint, t->batches, &options, err))
        return false;
    t->runner.session->keeps_history = true;
    double began = pl_seconds();
    double asked = began;
    int status;
    for (; (status = pl_batches_next(t->batches, &t->batch, err)) > 0; asked = pl_seconds())
        if (!time_batch(t, began, asked, err))
            return false;
    t->profile->seconds[PL_PART_WAITING] += pl_seconds() - asked;
    t->profile->wall_seconds = pl_seconds() - began;
    take_readings(t);
    pl_runner_close(&t->runner);
    return status == 0;
}

/* Each policy gets a session of its own, as that decides whether the engine may merge and hoist. */
static bool run_sample(void *context, const pl_table *batch, pl_policy policy, pl_effort *effort, pl_error *err)
{
    timer *t = context;
    if (!t->runner.session || t->runner.session->options.policy != policy) {
        pl_session_options options = t->options->session;
        options.policy = policy;
        options.replan = true;
        pl_runner_close(&t->runner);
        if (!pl_runner_open(&t->runner, t->options->checkpoint, t->batches, &options, err))
            return false;
    }
    pl_session *session = t->runner.session;
    pl_totals before = pl_session_totals(session);
    double start = pl_seconds();
    bool ok = pl_session_run(session, t->batches, batch, err);
    pl_totals after = pl_session_totals(session);
    *effort = (pl_effort){after.calls - before.calls, after.steps - before.steps, pl_seconds() - start};
    return ok;
}

bool pl_profile_time(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err)
{
    timer t = {.profile = profile, .batches = batches, .options = options};
    profile->timed = true;
    bool ok = time_batches(&t, err) && pl_sweep(profile, &t.sample, options->sweep, run_sample, &t, err);
    pl_runner_close(&t.runner);
    pl_plan_free(&t.plan);
    pl_tally_free(&t.tally);
    pl_table_free(&t.batch);
    pl_table_free(&t.sample);
    pl_release(&t.before);
    return ok;
}
