#include "inspect/curves.h"

#include "base/json.h"
#include "base/output.h"
#include "cli/html.h"
#include "io/read/lines.h"

#include <math.h>
#include <stdio.h>

enum { MOST_POINTS = 500, MOST_DOTS = 60, HEIGHT = 220, TICKS = 6 };
static const double WIDEST_LINEAR_RATIO = 100; /* values further apart get a logarithmic axis */

/* Where a log has both, the training curve follows the reports within epochs, which show more. */
typedef enum { BY_EPOCH, BY_STEP, VALIDATION, SOURCES } source;

typedef struct {
    double step, value;
    bool best;
} point;
typedef PL_VEC(point) curve;

typedef struct {
    const cli_list *logs;
    pl_names plots;
    PL_VEC(curve) curves; /* by plot, then by log, then by source */
    pl_bytes page;
} figure;

typedef struct {
    double last_step, least, most;
    bool logarithmic;
} axes;

static curve *curves_of(figure *f, size_t plot, size_t log)
{
    return f->curves.at + (plot * f->logs->count + log) * SOURCES;
}

static void add_point(figure *f, pl_str name, size_t log, source from, point at, const pl_value *value)
{
    if (!value || value->kind != PL_NUMBER || !(fabs(value->number) < 1e100))
        return;
    size_t plot = (size_t)pl_names_add(&f->plots, name);
    while (f->curves.count < (plot + 1) * f->logs->count * SOURCES)
        pl_push(&f->curves, (curve){0});
    at.value = value->number;
    pl_push(&curves_of(f, plot, log)[from], at);
}

static void add_summary(figure *f, size_t log, source from, point at, const pl_value *summary)
{
    const pl_value *metrics = pl_json_member(summary, "metrics", PL_RECORD);
    add_point(f, pl_str_of("loss"), log, from, at, pl_json_member(summary, "loss", PL_NUMBER));
    for (uint32_t i = 0; metrics && i < metrics->length; i++)
        add_point(f, metrics->record->keys[i], log, from, at, &metrics->record->fields[i]);
}

static bool add_line(figure *f, size_t log, const pl_value *line)
{
    const pl_value *steps = pl_json_member(line, "steps", PL_NUMBER);
    const pl_value *valid = pl_json_member(line, "valid", PL_RECORD);
    const pl_value *marked = pl_json_member(line, "best", PL_BOOL);
    if (!steps || !(steps->number >= 0 && steps->number <= 0x1p63))
        return false;
    bool best = marked && marked->number;
    source from = pl_json_member(line, "progress", PL_NUMBER) ? BY_STEP : BY_EPOCH;
    add_summary(f, log, from, (point){.step = steps->number, .best = best && !valid}, line);
    add_summary(f, log, VALIDATION, (point){.step = steps->number, .best = best}, valid);
    add_point(f, pl_str_of("learning rate"), log, BY_STEP, (point){.step = steps->number},
              pl_json_member(line, "lr", PL_NUMBER));
    return true;
}

static bool read_log(figure *f, size_t log, pl_error *err)
{
    pl_lines lines = {0};
    pl_arena arena = {0};
    pl_value line;
    pl_read_status status = PL_READ_FAILED;
    int64_t reports = 0;
    bool ok = pl_lines_open(&lines, f->logs->at[log], (pl_idle_hook){0}, err);
    for (; ok && (status = pl_lines_next_filled(&lines, err)) == PL_READ_EXAMPLE; reports++) {
        pl_arena_reset(&arena);
        ok = pl_json_parse_in(lines.name, lines.number, lines.line, &arena, &line, err) &&
             (add_line(f, log, &line) ||
              pl_fail_on(err, &lines, lines.number, "this has no \"steps\", so it is not a line of `train --log`"));
    }
    ok = ok && status == PL_READ_END && (reports || pl_fail(err, "%s: the log is empty", lines.name));
    pl_lines_close(&lines);
    pl_arena_free(&arena);
    return ok;
}

/* Keeps the last best point in `*best`, and then replaces runs of points by their means until there are few enough. */
static void thin(curve *points, point *best)
{
    size_t run = (points->count + MOST_POINTS - 1) / MOST_POINTS;
    size_t kept = 0;
    for (size_t first = 0; first < points->count; first += run) {
        size_t count = PL_MIN(run, points->count - first);
        point mean = {0};
        for (const point *at = points->at + first; at < points->at + first + count; at++) {
            mean.step += at->step / (double)count;
            mean.value += at->value / (double)count;
            *best = at->best ? *at : *best;
        }
        points->at[kept++] = mean;
    }
    points->count = kept;
}

static curve *shown_curve(figure *f, size_t plot, size_t log, bool validation)
{
    curve *curves = curves_of(f, plot, log);
    return &curves[validation ? VALIDATION : curves[BY_STEP].count > curves[BY_EPOCH].count ? BY_STEP : BY_EPOCH];
}

static axes fit_axes(figure *f, size_t plot)
{
    axes a = {1, INFINITY, -INFINITY, false};
    for (size_t i = 0; i < 2 * f->logs->count; i++) {
        pl_each(at, shown_curve(f, plot, i / 2, i % 2)) {
            a.last_step = fmax(a.last_step, at->step);
            a.least = fmin(a.least, at->value);
            a.most = fmax(a.most, at->value);
        }
    }
    a.logarithmic = a.least > 0 && a.most > WIDEST_LINEAR_RATIO * a.least;
    if (a.logarithmic) {
        a.least = log10(a.least);
        a.most = log10(a.most);
    }
    double margin = fmax(fmax((a.most - a.least) / 20, fabs(a.most) * 1e-4), 1e-30);
    a.least -= margin;
    a.most += margin;
    return a;
}

static void put_ticks(html_plot p, axes a)
{
    double stride = html_round_stride(fmax(a.last_step, TICKS), TICKS);
    for (int i = 0; i * stride <= a.last_step; i++)
        html_tick_across(p, i * stride / a.last_step, i * stride);
    stride = html_round_stride(fmax(a.most - a.least, a.logarithmic ? TICKS : 0), TICKS);
    double first = floor(a.least / stride) + 1;
    for (int i = 0; (first + i) * stride <= a.most; i++) {
        double value = (first + i) * stride;
        html_tick_up(p, (value - a.least) / (a.most - a.least), a.logarithmic ? pow(10, value) : value);
    }
}

static double x_of(html_plot p, axes a, point at)
{
    return at.step / a.last_step * p.width;
}

static double y_of(html_plot p, axes a, point at)
{
    return (a.most - (a.logarithmic ? log10(at.value) : at.value)) / (a.most - a.least) * p.height;
}

static void put_dot(html_plot p, axes a, point at)
{
    pl_printf(p.out, "<circle cx=%.1f cy=%.1f %s><title>%sstep %.0f: %.5g</title></circle>\n", x_of(p, a, at),
              y_of(p, a, at), at.best ? "r=6 fill=none stroke=currentColor" : "r=2.5", at.best ? "best, " : "", at.step,
              at.value);
}

static void put_curve(html_plot p, axes a, curve *points, size_t log, bool validation)
{
    point best = {0};
    if (!points->count)
        return;
    thin(points, &best);
    pl_printf(p.out, "<g class='%s c%zu'><polyline%s points='", validation ? "valid" : "train", log % HTML_COLOURS,
              validation ? " stroke-dasharray='5 3'" : "");
    pl_each(at, points)
        pl_printf(p.out, "%.1f,%.1f ", x_of(p, a, *at), y_of(p, a, *at));
    pl_printf(p.out, "'/>\n");
    for (size_t i = 0; points->count <= MOST_DOTS && i < points->count; i++)
        put_dot(p, a, points->at[i]);
    if (best.best)
        put_dot(p, a, best);
    pl_printf(p.out, "</g>\n");
}

static void put_plot(figure *f, size_t plot)
{
    const char *name = f->plots.names.at[plot].at;
    char id[32];
    snprintf(id, sizeof id, "plot%zu", plot);
    pl_printf(&f->page, "<section><h2>");
    html_put_escaped(&f->page, name);
    pl_printf(&f->page, "</h2>\n");
    axes a = fit_axes(f, plot);
    html_plot p = html_open_plot(&f->page, id, HTML_NARROW, HEIGHT, "step", name);
    put_ticks(p, a);
    for (size_t i = 0; i < 2 * f->logs->count; i++)
        put_curve(p, a, shown_curve(f, plot, i / 2, i % 2), i / 2, i % 2);
    pl_printf(&f->page, "</svg></section>\n");
}

static void put_page(figure *f)
{
    html_put_head(&f->page, "Training curves", "");
    pl_printf(&f->page, "<p class=legend>");
    for (size_t log = 0; log < f->logs->count; log++)
        html_put_key(&f->page, log, f->logs->at[log]);
    pl_printf(&f->page, "</p>\n<p>Training is solid, validation is dashed, and a ring marks the best.</p>\n"
                        "<div class=columns>\n");
    for (size_t plot = 0; plot < f->plots.names.count; plot++)
        put_plot(f, plot);
    pl_printf(&f->page, "%s</div>\n", f->plots.names.count % 2 ? "<div></div>" : "");
}

bool inspect_curves(const cli_list *logs, const char *output, pl_error *err)
{
    figure f = {.logs = logs};
    bool ok = true;
    for (size_t log = 0; ok && log < logs->count; log++)
        ok = read_log(&f, log, err);
    if (ok)
        put_page(&f);
    ok = ok && pl_output_text(output, (pl_str){f.page.at, f.page.count}, err);
    pl_each(points, &f.curves)
        pl_release(points);
    pl_release(&f.curves);
    pl_release(&f.page);
    pl_names_free(&f.plots);
    return ok;
}
