#include "profile/profile.h"

#include "profile/advice.h"
#include "profile/sweep.h"
#include "profile/tally.h"
#include "schedule/planner.h"

const char *const pl_part_names[PL_PART_COUNT] = {
    [PL_PART_WAITING] = "waiting",   [PL_PART_TRACING] = "tracing",   [PL_PART_SCHEDULING] = "scheduling",
    [PL_PART_LAYOUT] = "layout",     [PL_PART_FORWARD] = "forward",   [PL_PART_BACKWARD] = "backward",
    [PL_PART_UPDATING] = "updating", [PL_PART_COUNTING] = "counting", [PL_PART_OTHER] = "other",
};

typedef struct {
    pl_profile *profile;
    pl_planner planner;
    pl_tally tally;
    pl_table batch, sample;
    PL_VEC(pl_trace_info) infos;
} profiler;

static bool count_batch(profiler *p, const int32_t *steps, size_t step_count, pl_error *err)
{
    pl_planner *planner = &p->planner;
    if (steps) /* without their steps, a tape's calls would be planned as if nothing had paused */
        pl_trace_loader_keep_ran(planner->loader);
    pl_reserve(&p->infos, p->batch.examples);
    if (!pl_planner_load(planner, &p->batch, p->infos.at, err))
        return false;
    for (size_t i = 0; i < p->batch.examples; i++) {
        p->profile->packed += p->infos.at[i].packed.length > 0;
        p->profile->unknown += p->infos.at[i].packed.length && !planner->graph.examples.at[i].calls;
    }
    if (!steps)
        pl_schedule(&planner->plan, &planner->graph, 0, p->profile->policy);
    else if (!pl_plan_from_steps(&planner->plan, &planner->graph, steps, step_count, err))
        return false;
    pl_tally_graph(&p->tally, p->profile, &planner->graph, &planner->plan);
    return true;
}

static bool plan_only(void *context, const pl_table *batch, pl_policy policy, pl_effort *effort, pl_error *err)
{
    pl_planner *planner = context;
    if (!pl_planner_load(planner, batch, NULL, err))
        return false;
    pl_schedule(&planner->plan, &planner->graph, 0, policy);
    *effort = (pl_effort){(int64_t)planner->graph.calls.count, (int64_t)pl_plan_steps(&planner->plan), 0};
    return true;
}

static bool take_batches(profiler *p, pl_batches *batches, bool replan, pl_error *err)
{
    pl_profile *profile = p->profile;
    int status;
    for (; (status = pl_batches_next(batches, &p->batch, err)) > 0; profile->batches++) {
        size_t count = 0;
        const int32_t *steps = replan ? NULL : pl_batches_steps(batches, &p->batch, &count);
        if (!count_batch(p, steps, count, err) || !pl_sample_add(&p->sample, &p->batch, err))
            return false;
        int64_t examples = (int64_t)p->batch.examples;
        profile->examples += examples;
        profile->largest_batch = PL_MAX(profile->largest_batch, examples);
        if (!profile->batches)
            profile->first_batch_examples = examples;
    }
    return status == 0;
}

static void add_up(pl_profile *profile)
{
    pl_counts *total = &profile->total;
    pl_each(cell, &profile->cells) {
        total->calls += cell->counts.calls;
        total->steps += cell->counts.steps;
        total->bound += cell->counts.bound;
        total->narrow_steps += cell->counts.narrow_steps;
        total->merged += cell->counts.merged;
        total->padded += cell->counts.padded;
        total->critical += cell->counts.critical;
    }
}

static bool make(profiler *p, pl_batches *batches, const pl_profile_options *options, pl_error *err)
{
    pl_profile *profile = p->profile;
    const char *planned_by = pl_header_get(pl_batches_header(batches), "policy");
    profile->policy = options->policy;
    if (planned_by && !options->replan && !pl_policy_parse(planned_by, &profile->policy, err))
        return pl_fail_in(err, "%s", pl_batches_name(batches));
    if (!pl_planner_open(&p->planner, pl_batches_source(batches), err))
        return false;
    profile->model = pl_copy_text(pl_batches_source(batches)->files.at[0].name);
    if (!take_batches(p, batches, options->replan, err))
        return false;
    add_up(profile);
    if (profile->total.calls && !profile->packed &&
        !pl_sweep(profile, &p->sample, options->sweep, plan_only, &p->planner, err))
        return false;
    pl_advise(profile);
    return true;
}

bool pl_profile_make(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err)
{
    profiler p = {.profile = profile};
    bool ok = make(&p, batches, options, err);
    pl_planner_close(&p.planner);
    pl_tally_free(&p.tally);
    pl_table_free(&p.batch);
    pl_table_free(&p.sample);
    pl_release(&p.infos);
    return ok;
}

void pl_profile_free(pl_profile *profile)
{
    free(profile->model);
    pl_names_free(&profile->names);
    pl_each(cell, &profile->cells)
        pl_release(&cell->meter.branches);
    pl_release(&profile->cells);
    pl_release(&profile->marks);
    pl_release(&profile->first_batch_rows);
    pl_release(&profile->times);
    pl_release(&profile->trials);
    pl_each(advice, &profile->advice)
        free(*advice);
    pl_release(&profile->advice);
}

const pl_trial *pl_profile_trial(const pl_profile *profile, pl_policy policy, int64_t batch, bool by_length)
{
    pl_each(trial, &profile->trials)
        if (trial->policy == policy && trial->batch == PL_MIN(batch, profile->sampled) && trial->by_length == by_length)
            return trial;
    return NULL;
}

double pl_profile_speed_up(const pl_profile *profile)
{
    const pl_trial *now = pl_profile_trial(profile, profile->policy, profile->largest_batch, false);
    const pl_trial *singly = pl_profile_trial(profile, PL_POLICY_NONE, 1, false);
    return now && singly ? pl_ratio(now->examples_a_second, singly->examples_a_second) : 0;
}
