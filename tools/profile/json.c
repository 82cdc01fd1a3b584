/* The profile for programs: as one JSON object, and in Chrome's trace event format. */
#include "profile/report.h"

#include <math.h>

static void put(pl_bytes *out, const char *text)
{
    pl_put(out, pl_str_of(text));
}

static void put_count(pl_bytes *out, const char *key, int64_t count)
{
    pl_put_json_number(out, key, (double)count);
}

static void put_text(pl_bytes *out, const char *key, const char *text)
{
    pl_put_json_key(out, key);
    pl_put_json_string(out, pl_str_of(text));
}

static void open_member(pl_bytes *out, const char *key, const char *bracket)
{
    pl_put_json_key(out, key);
    put(out, bracket);
}

static void open_item(pl_bytes *out, const char *bracket)
{
    pl_printf(out, "%s%s", pl_last(out) == '[' ? "" : ",", bracket);
}

static void put_counts(pl_bytes *out, const pl_counts *counts)
{
    put_count(out, "calls", counts->calls);
    put_count(out, "rows", counts->rows);
    put_count(out, "steps", counts->steps);
    put_count(out, "steps_lower_bound", counts->bound);
    pl_put_json_number(out, "rows_per_step", pl_ratio((double)counts->rows, (double)counts->steps));
    put_count(out, "narrow_steps", counts->narrow_steps);
    put_count(out, "critical_path", counts->critical);
    put_count(out, "merged_calls", counts->merged);
    put_count(out, "padded_calls", counts->padded);
    put_count(out, "padded_rows", counts->padded_rows);
}

static void put_direction(pl_bytes *out, const pl_profile *p, const pl_meter *meter, int direction)
{
    double seconds = meter->seconds[direction];
    open_member(out, direction == PL_FORWARD ? "forward" : "backward", "{");
    pl_put_json_number(out, "seconds", seconds);
    pl_put_json_number(out, "share", pl_ratio(seconds, p->wall_seconds));
    pl_put_json_number(out, "flops", meter->flops[direction]);
    pl_put_json_number(out, "gflops_per_second", pl_ratio(meter->flops[direction], seconds) / 1e9);
    put(out, "}");
}

static void put_meter(pl_bytes *out, const pl_profile *p, const pl_meter *meter)
{
    put_direction(out, p, meter, PL_FORWARD);
    put_direction(out, p, meter, PL_BACKWARD);
    open_member(out, "branches", "[");
    pl_each(branch, &meter->branches) {
        open_item(out, "{");
        put_count(out, "line", branch->at.line);
        put_count(out, "rows", branch->rows);
        put_count(out, "taken", branch->taken);
        put(out, "}");
    }
    put(out, "]");
}

static void put_cells(pl_bytes *out, const pl_profile *p)
{
    open_member(out, "cells", "[");
    pl_each(cell, &p->cells) {
        open_item(out, "{");
        put_text(out, "name", cell->name);
        put_counts(out, &cell->counts);
        if (p->timed)
            put_meter(out, p, &cell->meter);
        put(out, "}");
    }
    put(out, "]");
}

static void put_sweep(pl_bytes *out, const pl_profile *p)
{
    put_count(out, "sweep_examples", p->sampled);
    open_member(out, "sweep", "[");
    pl_each(trial, &p->trials) {
        open_item(out, "{");
        put_text(out, "policy", pl_policy_name(trial->policy));
        put_count(out, "batch", trial->batch);
        open_member(out, "by_length", trial->by_length ? "true" : "false");
        pl_put_json_number(out, "steps_per_example", trial->steps);
        pl_put_json_number(out, "rows_per_step", trial->rows);
        if (p->timed)
            pl_put_json_number(out, "examples_per_second", trial->examples_a_second);
        put(out, "}");
    }
    put(out, "]");
}

static void put_times(pl_bytes *out, const pl_profile *p)
{
    put_count(out, "threads", p->threads);
    pl_put_json_number(out, "wall_seconds", p->wall_seconds);
    open_member(out, "seconds", "{");
    for (int part = 0; part < PL_PART_COUNT; part++)
        pl_put_json_number(out, pl_part_names[part], p->seconds[part]);
    put(out, "}");
    pl_put_json_number(out, "examples_per_second", pl_profile_rate(p));
    pl_put_json_number(out, "speed_up", pl_profile_speed_up(p));
    pl_put_json_number(out, "ceiling_gflops_per_second", p->ceiling / 1e9);
    put_count(out, "peak_bytes", p->peak_bytes);
    put_count(out, "slices", p->slices);
    put_count(out, "rounds", p->rounds);
}

void report_put_json(pl_bytes *out, const pl_profile *profile, bool with_sweep)
{
    put(out, "{");
    put_text(out, "model", profile->model);
    put_text(out, "policy", pl_policy_name(profile->policy));
    put_count(out, "examples", profile->examples);
    put_count(out, "examples_not_counted", profile->unknown);
    put_count(out, "batches", profile->batches);
    put_count(out, "largest_batch", profile->largest_batch);
    put_counts(out, &profile->total);
    if (profile->total.calls) {
        open_member(out, "longest_path", "{");
        put_count(out, "calls", profile->longest_path.calls);
        put_count(out, "id", profile->longest_path.id);
        put(out, "}");
    }
    if (profile->timed)
        put_times(out, profile);
    put_cells(out, profile);
    if (with_sweep)
        put_sweep(out, profile);
    open_member(out, "advice", "[");
    pl_each(advice, &profile->advice) {
        open_item(out, "");
        pl_put_json_string(out, pl_str_of(*advice));
    }
    put(out, "]}\n");
}

typedef struct {
    int number;
    double end; /* of its last event */
} track;

static track put_track(pl_bytes *out, int number, const char *name)
{
    pl_printf(out, "{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"args\":{\"name\":\"%s\"}}", number,
              name);
    return (track){number, 0};
}

/* Perfetto rounds starts and lengths to nanoseconds, and drops an event that then overlaps another. Eighths of a
 * microsecond are exact both there and in binary. */
static const double tick = 0.125;

static double on_a_tick(double microseconds)
{
    return tick * round(microseconds / tick);
}

/* Times are in microseconds. Only a step has rows. */
static void put_event(pl_bytes *out, track *on, const char *name, double start, double length, int64_t batch,
                      int64_t rows)
{
    double from = fmax(on_a_tick(start), on->end);
    on->end = fmax(on_a_tick(start + length), from + tick);
    put(out, ",\n{\"ph\":\"X\",\"pid\":1");
    put_text(out, "name", name);
    put_count(out, "tid", on->number);
    pl_put_json_number(out, "ts", from);
    pl_put_json_number(out, "dur", on->end - from);
    open_member(out, "args", "{");
    put_count(out, "batch", batch);
    if (rows)
        put_count(out, "rows", rows);
    put(out, "}}");
}

static void put_parts(pl_bytes *out, const pl_profile *p)
{
    put(out, ",\n");
    track parts = put_track(out, 2, "parts of each batch");
    pl_each(times, &p->times) {
        double start = times->start;
        for (int part = 0; part < PL_PART_COUNT; start += times->seconds[part++])
            if (times->seconds[part] > 0)
                put_event(out, &parts, pl_part_names[part], 1e6 * start, 1e6 * times->seconds[part], times->batch, 0);
    }
}

void report_put_chrome_trace(pl_bytes *out, const pl_profile *profile)
{
    put(out, "{\"traceEvents\": [\n");
    track steps = put_track(out, 1, profile->timed ? "forward steps" : "steps, at a microsecond a call");
    double calls = 0;
    pl_each(mark, &profile->marks) {
        put_event(out, &steps, profile->cells.at[mark->cell].name, profile->timed ? 1e6 * mark->start : calls,
                  profile->timed ? 1e6 * mark->seconds : mark->calls, mark->batch, mark->rows);
        calls += mark->calls;
    }
    if (profile->timed)
        put_parts(out, profile);
    put(out, "\n]}\n");
}
