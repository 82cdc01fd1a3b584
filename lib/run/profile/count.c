#include "batch/schedule/planner.h"
#include "run/profile/passes.h"
#include "run/profile/sweep.h"
#include "run/profile/tally.h"

typedef struct {
    pl_profile *profile;
    pl_planner planner;
    pl_tally tally;
    pl_table batch, sample;
    PL_VEC(pl_trace_info) infos;
} counter;

static bool count_batch(counter *c, const pl_column *steps, pl_error *err)
{
    pl_planner *planner = &c->planner;
    if (steps) /* without their steps, a tape's calls would be planned as if nothing had paused */
        pl_trace_loader_keep_ran(planner->loader);
    pl_reserve(&c->infos, c->batch.examples);
    if (!pl_planner_load(planner, &c->batch, c->infos.at, err))
        return false;
    if (!steps)
        pl_schedule(&planner->plan, &planner->graph, 0, c->profile->policy);
    else if (!pl_plan_from_steps(&planner->plan, &planner->graph, (const void *)steps->data.at, steps->rows, err))
        return false;
    pl_tally_slice(&c->tally, c->profile, &planner->graph, c->infos.at, &planner->plan);
    pl_tally_end_batch(&c->tally, c->profile);
    return pl_sample_add(&c->sample, &c->batch, err);
}

static bool count_batches(counter *c, pl_batches *batches, bool replan, pl_error *err)
{
    int status;
    while ((status = pl_batches_next(batches, &c->batch, err)) > 0)
        if (!count_batch(c, replan ? NULL : pl_batches_steps(batches, &c->batch), err))
            return false;
    pl_tally_totals(c->profile);
    return status == 0;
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

bool pl_profile_count(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err)
{
    counter c = {.profile = profile};
    bool ok = pl_planner_open(&c.planner, pl_batches_source(batches), err) &&
              count_batches(&c, batches, options->session.replan, err) &&
              (profile->packed || pl_sweep(profile, &c.sample, options->sweep, plan_only, &c.planner, err));
    pl_planner_close(&c.planner);
    pl_tally_free(&c.tally);
    pl_table_free(&c.batch);
    pl_table_free(&c.sample);
    pl_release(&c.infos);
    return ok;
}
