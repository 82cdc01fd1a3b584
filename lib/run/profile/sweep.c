#include "run/profile/sweep.h"

#include "batch/loader/order.h"
#include "run/profile/advice.h"

enum { SAMPLE_EXAMPLES = 1024, SAMPLE_BYTES = 8 << 20 };
#define TRIAL_SECONDS 0.1

typedef struct {
    pl_profile *profile;
    const pl_table *sample;
    pl_attempt *attempt;
    void *context;
    pl_longs order, scratch;
    pl_table batch;
} sweeper;

bool pl_sample_add(pl_table *sample, const pl_table *batch, pl_error *err)
{
    return sample->examples >= SAMPLE_EXAMPLES || pl_table_bytes(sample) >= SAMPLE_BYTES ||
           pl_table_copy_examples(sample, batch, 0, batch->examples, err);
}

static void order_sample(sweeper *s, const pl_trial *trial)
{
    size_t count = s->sample->examples;
    size_t together = (size_t)trial->batch * PL_BATCHES_SORTED_TOGETHER;
    pl_permutation(&s->order, count, false, 0);
    for (size_t start = 0; trial->by_length && start < count; start += together)
        pl_sort_by_size(s->sample, s->order.at + start, PL_MIN(together, count - start), &s->scratch);
}

static bool attempt_batch(sweeper *s, const pl_trial *trial, size_t number, pl_effort *effort, pl_error *err)
{
    size_t start = number * (size_t)trial->batch;
    size_t count = PL_MIN((size_t)trial->batch, s->order.count - start);
    return pl_table_gather(&s->batch, s->sample, s->order.at + start, count, err) &&
           s->attempt(s->context, &s->batch, trial->policy, effort, err);
}

/* A timed trial may stop early, so it takes its batches in a random order. Trials then see different examples, and are
 * compared by the call, at the data's mean number of calls an example. */
static bool run_trial(sweeper *s, pl_trial *trial, pl_error *err)
{
    const pl_profile *p = s->profile;
    order_sample(s, trial);
    pl_permutation(&s->scratch, (s->order.count + (size_t)trial->batch - 1) / (size_t)trial->batch, p->timed, 0);
    pl_effort sum = {0};
    pl_effort one;
    if (p->timed && !attempt_batch(s, trial, 0, &one, err)) /* to warm the memory */
        return false;
    for (size_t i = 0; i < s->scratch.count && sum.seconds < TRIAL_SECONDS; i++) {
        if (!attempt_batch(s, trial, (size_t)s->scratch.at[i], &one, err))
            return false;
        sum = (pl_effort){sum.calls + one.calls, sum.steps + one.steps, sum.seconds + one.seconds};
    }
    double examples = pl_ratio((double)sum.calls * (double)p->examples, (double)p->total.calls);
    trial->rows = pl_ratio((double)sum.calls, (double)sum.steps) * ((double)p->total.rows / (double)p->total.calls);
    trial->steps = pl_ratio((double)sum.steps, p->timed ? examples : (double)s->order.count);
    trial->examples_a_second = pl_ratio(examples, sum.seconds);
    return true;
}

static void want(pl_profile *p, pl_policy policy, int64_t batch, bool by_length)
{
    batch = PL_MIN(batch, p->sampled);
    if (!pl_profile_trial(p, policy, batch, by_length))
        pl_push(&p->trials, (pl_trial){.policy = policy, .batch = batch, .by_length = by_length});
}

static int compare_trials(const void *first, const void *second)
{
    const pl_trial *a = first;
    const pl_trial *b = second;
    if (a->policy != b->policy)
        return (int)a->policy - (int)b->policy;
    return a->batch != b->batch ? (a->batch > b->batch) - (a->batch < b->batch) : a->by_length - b->by_length;
}

static void choose_trials(pl_profile *p, bool wide)
{
    want(p, p->policy, p->largest_batch, false);
    want(p, p->policy, pl_larger_batch(p), false);
    want(p, PL_POLICY_DEFAULT, p->largest_batch, false);
    if (p->largest_batch > 1 && p->largest_batch < p->sampled)
        want(p, p->policy, p->largest_batch, true);
    if (p->timed || wide)
        want(p, PL_POLICY_NONE, 1, false);
    for (int policy = 0; wide && policy < PL_POLICY_COUNT; policy++) {
        if (policy == PL_POLICY_NONE)
            continue;
        want(p, (pl_policy)policy, p->largest_batch, false);
        for (int64_t batch = 1; batch <= SAMPLE_EXAMPLES; batch *= PL_BATCH_GROWTH)
            want(p, (pl_policy)policy, batch, false);
    }
    qsort(p->trials.at, p->trials.count, sizeof *p->trials.at, compare_trials);
}

bool pl_sweep(pl_profile *profile, const pl_table *sample, bool wide, pl_attempt *attempt, void *context, pl_error *err)
{
    sweeper s = {.profile = profile, .sample = sample, .attempt = attempt, .context = context};
    if (!profile->total.calls)
        return true;
    profile->sampled = (int64_t)sample->examples;
    choose_trials(profile, wide);
    bool ok = true;
    pl_each(trial, &profile->trials)
        ok = ok && run_trial(&s, trial, err);
    pl_release(&s.order);
    pl_release(&s.scratch);
    pl_table_free(&s.batch);
    return ok;
}
