#include "profile/charts.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_STEPS = 300, MOST_EXAMPLES = 64, MOST_LEGEND_ENTRIES = 30, MOST_TICKS = 10 };
enum { WIDE = 1080, NARROW = 520, LEFT = 56, RIGHT = 16, TOP = 8, BOTTOM = 34 };

/* The area inside the axes. */
typedef struct {
    pl_bytes *out;
    double width, height;
} plot;

void put_escaped(pl_bytes *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            pl_printf(out, "&#%d;", *text);
        else
            pl_put(out, (pl_str){text, 1});
    }
}

static void put_key(pl_bytes *out, size_t colour, const char *name)
{
    pl_printf(out, "<span><i class=c%zu></i>", colour % CHART_COLOURS);
    put_escaped(out, name);
    pl_printf(out, "</span> ");
}

void put_cell_legend(pl_bytes *out, const pl_profile *profile)
{
    pl_printf(out, "<p class=legend>");
    for (size_t cell = 0; cell < PL_MIN(profile->cells.count, MOST_LEGEND_ENTRIES); cell++)
        put_key(out, cell, profile->cells.at[cell].name);
    pl_printf(out, "</p>\n");
}

static plot open_plot(pl_bytes *out, const char *id, int width, double height, const char *across, const char *up)
{
    plot p = {out, width - LEFT - RIGHT, height};
    pl_printf(out, "<svg id=%s role=img aria-label='%s by %s' viewBox='%d %d %d %.0f'>\n", id, up, across, -LEFT, -TOP,
              width, TOP + height + BOTTOM);
    pl_printf(out, "<text x=%.0f y=%.0f text-anchor=middle>%s</text>\n", p.width / 2, height + BOTTOM - 4, across);
    pl_printf(out, "<text transform='rotate(-90)' x=%.0f y=%d text-anchor=middle>%s</text>\n", -height / 2, 10 - LEFT,
              up);
    return p;
}

/* Places are shares of the plot, from the left and from the bottom. */
static void tick_across(plot p, double place, double value)
{
    pl_printf(p.out, "<text x=%.1f y=%.0f text-anchor=middle>%g</text>\n", place * p.width, p.height + 15, value);
}

static void tick_up(plot p, double place, double value)
{
    double y = (1 - place) * p.height;
    pl_printf(p.out, "<path class=grid d='M0 %.1fH%.0f'/><text x=-6 y=%.1f text-anchor=end>%g</text>\n", y, p.width,
              y + 4, value);
}

/* 1, 2 or 5 times a power of ten that cuts `range` into at most `most` parts. */
static double round_stride(double range, int most)
{
    double power = pow(10, floor(log10(range / most)));
    double wanted = range / most / power;
    return power * (wanted <= 1 ? 1 : wanted <= 2 ? 2 : wanted <= 5 ? 5 : 10);
}

static size_t steps_shown(const pl_profile *profile)
{
    size_t steps = 0;
    while (steps < PL_MIN(profile->marks.count, MOST_STEPS) && !profile->marks.at[steps].batch)
        steps++;
    return steps;
}

static plot open_step_plot(pl_bytes *out, const char *id, double height, const char *up, size_t steps)
{
    plot p = open_plot(out, id, WIDE, height, steps == MOST_STEPS ? "step (only the first are shown)" : "step", up);
    size_t stride = (size_t)round_stride((double)PL_MAX(steps, MOST_TICKS), MOST_TICKS);
    for (size_t step = 0; step < steps; step += stride)
        tick_across(p, ((double)step + 0.5) / (double)steps, (double)step);
    return p;
}

static void open_step(pl_bytes *out, const pl_profile *profile, size_t step)
{
    const pl_step_mark *mark = &profile->marks.at[step];
    pl_printf(out, "<g class='step c%d'><title>step %zu: ", mark->cell % CHART_COLOURS, step);
    put_escaped(out, profile->cells.at[mark->cell].name);
    pl_printf(out, ", %d rows</title><path d='", mark->rows);
}

static void put_box(plot p, size_t step, size_t steps, double top, double height)
{
    double pitch = p.width / (double)steps;
    pl_printf(p.out, "M%.1f %.1fh%.1fv%.1fh%.1fz", ((double)step + 0.05) * pitch, top, 0.9 * pitch, height,
              -0.9 * pitch);
}

void put_timeline(pl_bytes *out, const pl_profile *profile)
{
    size_t steps = steps_shown(profile);
    int32_t most = 1;
    for (size_t step = 0; step < steps; step++)
        most = PL_MAX(most, profile->marks.at[step].rows);
    double foot = 0.3; /* so that one row has some height */
    double range = foot + log10(most);
    plot p = open_step_plot(out, "timeline", 120, "rows", steps);
    for (int power = 0; power <= log10(most); power++)
        tick_up(p, (foot + power) / range, pow(10, power));
    for (size_t step = 0; step < steps; step++) {
        double height = (foot + log10(profile->marks.at[step].rows)) / range * p.height;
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
    plot p = open_step_plot(out, "sharing", PL_MAX(shown * pitch, 64), "example", steps);
    const int32_t *example = profile->first_batch_rows.at;
    for (size_t step = 0; step < steps; step++) {
        bool present[MOST_EXAMPLES] = {0};
        for (int32_t row = 0; row < profile->marks.at[step].rows; row++, example++)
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

static void put_curve(plot p, const pl_profile *profile, pl_policy policy, double octaves, double top)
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
        put_key(out, policy, pl_policy_name((pl_policy)policy));
    pl_printf(out, "</p>\n");
    plot p = open_plot(out, "sweep", NARROW, 170, "batch", profile->timed ? "examples a second" : "rows a step");
    for (int octave = 0; octave <= octaves; octave += 2)
        tick_across(p, octave / octaves, exp2(octave));
    double stride = round_stride(top, 5);
    for (int i = 0; i * stride <= top; i++)
        tick_up(p, i * stride / top, i * stride);
    for (int policy = PL_POLICY_COUNT; policy--;)
        put_curve(p, profile, (pl_policy)policy, octaves, top);
    pl_printf(out, "</svg>\n");
}
