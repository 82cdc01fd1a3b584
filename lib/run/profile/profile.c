#include "run/profile/profile.h"

#include "run/profile/advice.h"
#include "run/profile/passes.h"

const char *const pl_part_names[PL_PART_COUNT] = {
    [PL_PART_WAITING] = "waiting",   [PL_PART_TRACING] = "tracing",   [PL_PART_SCHEDULING] = "scheduling",
    [PL_PART_LAYOUT] = "layout",     [PL_PART_FORWARD] = "forward",   [PL_PART_BACKWARD] = "backward",
    [PL_PART_UPDATING] = "updating", [PL_PART_COUNTING] = "counting", [PL_PART_GATHERING] = "gathering",
};

bool pl_profile_make(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err)
{
    const char *planned_by = options->session.replan ? NULL : pl_header_get(pl_batches_header(batches), "policy");
    profile->policy = options->session.policy;
    if (planned_by && !pl_policy_parse(planned_by, &profile->policy, err))
        return pl_fail_in(err, "%s", pl_batches_name(batches));
    if (!(options->checkpoint ? pl_profile_time : pl_profile_count)(profile, batches, options, err))
        return false;
    profile->model = pl_copy_text(pl_batches_source(batches)->files.at[0].name);
    pl_advise(profile);
    return true;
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

double pl_profile_rate(const pl_profile *profile)
{
    return pl_ratio((double)profile->examples, profile->wall_seconds - profile->seconds[PL_PART_COUNTING]);
}

double pl_profile_speed_up(const pl_profile *profile)
{
    const pl_trial *now = pl_profile_trial(profile, profile->policy, profile->largest_batch, false);
    const pl_trial *singly = pl_profile_trial(profile, PL_POLICY_NONE, 1, false);
    return now && singly ? pl_ratio(now->examples_a_second, singly->examples_a_second) : 0;
}
