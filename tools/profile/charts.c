#include "profile/charts.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_STEPS = 300, MOST_EXAMPLES = 64, MOST_LEGEND_ENTRIES = 30, MOST_TICKS = 10 };
void put_cell_legend(pl_bytes *out, const pl_profile *profile)
{
    pl_printf(out, "<p class=legend>");
    for (size_t cell = 0; cell < PL_MIN(profile->cells.count, MOST_LEGEND_ENTRIES); cell++)
        html_put_key(out, cell, profile->cells.at[cell].name);
    pl_printf(out, "</p>\n");
}

static size_t steps_shown(const pl_profile *profile)
{
    size_t steps = 0;
    while (steps < PL_MIN(profile->marks.count, MOST_STEPS) && !profile->marks.at[steps].batch)
        steps++;
    return steps;
}

static html_plot open_step_plot(pl_bytes *out, const char *id, double height, const char *up, size_t steps)
{
    html_plot p = html_open_plot(out, id, HTML_WIDE, height,
                                 steps == MOST_STEPS ? "step (only the first are shown)" : "step", up);
    size_t stride = (size_t)html_round_stride((double)PL_MAX(steps, MOST_TICKS), MOST_TICKS);
    for (size_t step = 0; step < steps; step += stride)
        html_tick_across(p, ((double)step + 0.5) / (double)steps, (double)step);
    return p;
}

static void open_step(pl_bytes *out, const pl_profile *profile, size_t step)
{
    const pl_step_mark *mark = &profile->marks.at[step];
    pl_printf(out, "<g class='step c%d'><title>step %zu: ", mark->cell % HTML_COLOURS, step);
    html_put_escaped(out, profile->cells.at[mark->cell].name);
    pl_printf(out, ", %lld rows</title><path d='", (long long)mark->rows);
}

static void put_box(html_plot p, size_t step, size_t steps, double top, double height)
{
    double pitch = p.width / (double)steps;
    pl_printf(p.out, "M%.1f %.1fh%.1fv%.1fh%.1fz", ((double)step + 0.05) * pitch, top, 0.9 * pitch, height,
              -0.9 * pitch);
}

void put_timeline(pl_bytes *out, const pl_profile *profile)
{
    size_t steps = steps_shown(profile);
    int64_t most = 1;
    for (size_t step = 0; step < steps; step++)
        most = PL_MAX(most, profile->marks.at[step].rows);
    double foot = 0.3; /* so that one row has some height */
    double range = foot + log10((double)most);
    html_plot p = open_step_plot(out, "timeline", 120, "rows", steps);
    for (int power = 0; power <= log10(most); power++)
        html_tick_up(p, (foot + power) / range, pow(10, power));
    for (size_t step = 0; step < steps; step++) {
        double height = (foot + log10((double)profile->marks.at[step].rows)) / range * p.height;
        open_step(out, profile, step);
        put_box(p, step, steps, p.height - height, height);
        pl_printf(out, "'/></g>\n");
    }
    pl_printf(out, "</svg>\n");
}

void put_sharing(pl_bytes *out, const pl_profile *profile)
{
    size_t steps = steps_shown(profile);
    int shown = (int)PL_MIN(profile->first_batch_examples, MOST_EXAMPLES);
    double pitch = fmin(16, 192.0 / shown);
    html_plot p = open_step_plot(out, "sharing", PL_MAX(shown * pitch, 64), "example", steps);
    const int32_t *example = profile->first_batch_rows.at;
    for (size_t step = 0; step < steps; step++) {
        bool present[MOST_EXAMPLES] = {0};
        for (int32_t row = 0; row < profile->marks.at[step].calls; row++, example++)
            if (*example < shown)
                present[*example] = true;
        open_step(out, profile, step);
        for (int i = 0; i < shown; i++)
            if (present[i])
                put_box(p, step, steps, i * pitch, 0.8 * pitch);
        pl_printf(out, "'/></g>\n");
    }
    for (int i = 0; i < shown; i += (int)ceil(24 / pitch))
        pl_printf(out, "<text x=-6 y=%.1f text-anchor=end>%d</text>\n", (i + 0.4) * pitch + 4, i);
    pl_printf(out, "</svg>\n");
}

static double merit(const pl_profile *profile, const pl_trial *trial)
{
    return profile->timed ? trial->examples_a_second : trial->rows;
}

static void put_curve(html_plot p, const pl_profile *profile, pl_policy policy, double octaves, double top)
{
    pl_bytes line = {0};
    pl_printf(p.out, "<g class='curve c%d'>", (int)policy);
    pl_each(trial, &profile->trials) {
        if (trial->policy != policy || trial->by_length)
            continue;
        double x = log2((double)trial->batch) / octaves * p.width;
        double y = (1 - merit(profile, trial) / top) * p.height;
        pl_printf(&line, "%.1f,%.1f ", x, y);
        pl_printf(p.out, "<circle cx=%.1f cy=%.1f r=3.5><title>%s, batch %" PRId64 ": %.1f</title></circle>\n", x, y,
                  pl_policy_name(policy), trial->batch, merit(profile, trial));
    }
    pl_printf(p.out, "<polyline points='%s'/></g>\n", line.count ? line.at : "");
    pl_release(&line);
}

void put_sweep_curves(pl_bytes *out, const pl_profile *profile)
{
    double octaves = 1;
    double top = 1;
    pl_each(trial, &profile->trials) {
        octaves = fmax(octaves, log2((double)trial->batch));
        top = fmax(top, merit(profile, trial));
    }
    pl_printf(out, "<p class=legend>");
    for (size_t policy = 0; policy < PL_POLICY_COUNT; policy++)
        html_put_key(out, policy, pl_policy_name((pl_policy)policy));
    pl_printf(out, "</p>\n");
    html_plot p =
        html_open_plot(out, "sweep", HTML_NARROW, 170, "batch", profile->timed ? "examples a second" : "rows a step");
    for (int octave = 0; octave <= octaves; octave += 2)
        html_tick_across(p, octave / octaves, exp2(octave));
    double stride = html_round_stride(top, 5);
    for (int i = 0; i * stride <= top; i++)
        html_tick_up(p, i * stride / top, i * stride);
    for (int policy = PL_POLICY_COUNT; policy--;)
        put_curve(p, profile, (pl_policy)policy, octaves, top);
    pl_printf(out, "</svg>\n");
}
