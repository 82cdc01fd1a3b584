#include "run/profile/advice.h"

#include <inttypes.h>

enum { MOST_ADVICE = 2 };
/* Smaller gains are not worth a change, or are within the noise of a short trial. */
#define LEAST_GAIN 1.2
#define LEAST_NARROW_SHARE 0.1
#define SLOW_SHARE_OF_CEILING 0.25

typedef struct {
    double gain;
    pl_bytes text;
} idea;
typedef PL_VEC(idea) ideas;

static pl_bytes *add_idea(ideas *list, double gain)
{
    pl_push(list, (idea){.gain = gain});
    return &pl_last(list).text;
}

/* Adds an idea for the caller to name, if the trial beats the batches as they are. */
static void suggest(ideas *list, const pl_profile *p, const pl_trial *trial, const char *change)
{
    const pl_trial *now = pl_profile_trial(p, p->policy, p->largest_batch, false);
    if (!now || !trial)
        return;
    if (p->timed) {
        double gain = pl_ratio(trial->examples_a_second, now->examples_a_second);
        pl_printf(add_idea(list, gain), "%s: it ran %.1f times as fast on the first examples.", change, gain);
    } else if (pl_ratio((double)p->total.narrow_steps, (double)p->total.steps) >= LEAST_NARROW_SHARE) {
        pl_printf(add_idea(list, pl_ratio(now->steps, trial->steps)),
                  "%s: on the first examples it takes %.0f%% fewer steps, with %.1f rows a step in place of %.1f.",
                  change, 100 * (1 - pl_ratio(trial->steps, now->steps)), trial->rows, now->rows);
    }
}

static void consider_trials(ideas *list, const pl_profile *p)
{
    pl_bytes larger = {0};
    pl_printf(&larger, "Use a larger batch, -b %" PRId64, pl_larger_batch(p));
    suggest(list, p, pl_profile_trial(p, p->policy, pl_larger_batch(p), false), larger.at);
    suggest(list, p, pl_profile_trial(p, p->policy, p->largest_batch, true), "Batch with --by-length");
    suggest(list, p, pl_profile_trial(p, PL_POLICY_DEFAULT, p->largest_batch, false), "Use --policy default");
    pl_release(&larger);
}

static double gain_without(double share)
{
    return 1 / PL_MAX(1 - share, 0.01);
}

static void consider_parts(ideas *list, const pl_profile *p)
{
    static const char *const remedies[PL_PART_COUNT] = {
        [PL_PART_WAITING] = "Save the traces to a local file once, in place of making them for every run",
        [PL_PART_TRACING] = "Move work from defs into cells, and read fewer computed values",
        [PL_PART_SCHEDULING] = "Join small cells into larger ones, so that there are fewer calls",
        [PL_PART_LAYOUT] = "Do more in each call, by giving a cell the tensor arithmetic around it",
        [PL_PART_UPDATING] = "Update less, with --freeze, --optimizer sgd or a larger batch",
    };
    for (int part = 0; part < PL_PART_COUNT; part++) {
        double share = pl_ratio(p->seconds[part], p->wall_seconds);
        if (remedies[part])
            pl_printf(add_idea(list, gain_without(share)), "%s: %s takes %.0f%% of the time.", remedies[part],
                      pl_part_names[part], 100 * share);
    }
}

static void consider_cell(ideas *list, const pl_profile *p, const pl_cell_profile *cell)
{
    double seconds = cell->meter.seconds[PL_FORWARD] + cell->meter.seconds[PL_BACKWARD];
    double flops = cell->meter.flops[PL_FORWARD] + cell->meter.flops[PL_BACKWARD];
    double share = pl_ratio(seconds, p->wall_seconds);
    double reached = pl_ratio(flops, seconds * p->ceiling);
    if (p->ceiling <= 0 || reached >= SLOW_SHARE_OF_CEILING)
        return;
    double rows = pl_ratio((double)(cell->counts.rows - cell->counts.merged), (double)cell->counts.steps);
    pl_bytes *text = add_idea(list, gain_without(share / 2));
    if (rows < PL_NARROW_STEP)
        pl_printf(text, "Give %s more rows, by a larger batch or a shorter chain of calls", cell->name);
    else
        pl_printf(text, "Do less in %s besides products with weights", cell->name);
    pl_printf(text, ": it takes %.0f%% of the time at %.0f%% of the ceiling, with %.1f rows a step.", 100 * share,
              100 * reached, rows);
}

static const char *last_word(const pl_profile *p)
{
    if (p->unknown)
        return "Give a checkpoint with -c, or a tape without -b or --policy: this model's calls depend on what it "
               "computes.";
    if (!p->total.calls)
        return "There are no calls to improve.";
    if (!p->trials.count)
        return "Give a checkpoint with -c to try other batches and policies: this model's calls depend on what it "
               "computes.";
    return p->timed
               ? "No change of batch or policy that was tried gains much."
               : "No change of batch or policy that was tried saves many small steps; -c shows where the time goes.";
}

void pl_advise(pl_profile *profile)
{
    ideas list = {0};
    consider_trials(&list, profile);
    consider_parts(&list, profile);
    pl_each(cell, &profile->cells)
        consider_cell(&list, profile, cell);
    while (profile->advice.count < MOST_ADVICE) {
        idea *best = list.at;
        pl_each(each, &list)
            best = each->gain > best->gain ? each : best;
        if (!best || best->gain < LEAST_GAIN)
            break;
        pl_push(&profile->advice, pl_copy_text(best->text.at));
        best->gain = 0;
    }
    if (!profile->advice.count)
        pl_push(&profile->advice, pl_copy_text(last_word(profile)));
    pl_each(each, &list)
        pl_release(&each->text);
    pl_release(&list);
}
