/* The profile for programs: as one JSON object, and in Chrome's trace event format. */
#include "profile/report.h"

#include <jansson.h>
#include <math.h>

static int append(const char *text, size_t length, void *out)
{
    pl_put(out, (pl_str){text, length});
    return 0;
}

static void put_and_drop(pl_bytes *out, json_t *value)
{
    json_dump_callback(value, append, out, JSON_REAL_PRECISION(15));
    json_decref(value);
}

static void set_count(json_t *object, const char *key, int64_t count)
{
    json_object_set_new(object, key, json_integer(count));
}

static void set_number(json_t *object, const char *key, double number)
{
    json_object_set_new(object, key, json_real(number));
}

static json_t *add_list(json_t *object, const char *key)
{
    json_t *list = json_array();
    json_object_set_new(object, key, list);
    return list;
}

static void set_counts(json_t *object, const pl_counts *counts)
{
    set_count(object, "calls", counts->calls);
    set_count(object, "steps", counts->steps);
    set_count(object, "steps_lower_bound", counts->bound);
    set_number(object, "rows_per_step", pl_ratio((double)counts->calls, (double)counts->steps));
    set_count(object, "narrow_steps", counts->narrow_steps);
    set_count(object, "critical_path", counts->critical);
    set_count(object, "merged_calls", counts->merged);
    set_count(object, "padded_calls", counts->padded);
}

static json_t *of_direction(const pl_profile *p, const pl_meter *meter, int direction)
{
    double seconds = meter->seconds[direction];
    return json_pack("{sf sf sf sf}", "seconds", seconds, "share", pl_ratio(seconds, p->wall_seconds), "flops",
                     meter->flops[direction], "gflops_per_second", pl_ratio(meter->flops[direction], seconds) / 1e9);
}

static json_t *of_cell(const pl_profile *p, const pl_cell_profile *cell)
{
    json_t *object = json_pack("{ss}", "name", cell->name);
    set_counts(object, &cell->counts);
    if (!p->timed)
        return object;
    json_object_set_new(object, "forward", of_direction(p, &cell->meter, PL_FORWARD));
    json_object_set_new(object, "backward", of_direction(p, &cell->meter, PL_BACKWARD));
    json_t *branches = add_list(object, "branches");
    pl_each(branch, &cell->meter.branches)
        json_array_append_new(branches, json_pack("{si sI sI}", "line", branch->at.line, "rows",
                                                  (json_int_t)branch->rows, "taken", (json_int_t)branch->taken));
    return object;
}

static json_t *of_trial(const pl_profile *p, const pl_trial *trial)
{
    json_t *object =
        json_pack("{ss sI sb sf sf}", "policy", pl_policy_name(trial->policy), "batch", (json_int_t)trial->batch,
                  "by_length", trial->by_length, "steps_per_example", trial->steps, "rows_per_step", trial->rows);
    if (p->timed)
        set_number(object, "examples_per_second", trial->examples_a_second);
    return object;
}

static void set_times(json_t *object, const pl_profile *p)
{
    json_t *parts = json_object();
    for (int part = 0; part < PL_PART_COUNT; part++)
        set_number(parts, pl_part_names[part], p->seconds[part]);
    set_count(object, "threads", p->threads);
    set_number(object, "wall_seconds", p->wall_seconds);
    json_object_set_new(object, "seconds", parts);
    set_number(object, "examples_per_second", pl_profile_rate(p));
    set_number(object, "speed_up", pl_profile_speed_up(p));
    set_number(object, "ceiling_gflops_per_second", p->ceiling / 1e9);
    set_count(object, "peak_bytes", p->peak_bytes);
    set_count(object, "rounds", p->rounds);
}

void report_put_json(pl_bytes *out, const pl_profile *profile, bool with_sweep)
{
    json_t *object = json_pack("{ss ss}", "model", profile->model, "policy", pl_policy_name(profile->policy));
    set_count(object, "examples", profile->examples);
    set_count(object, "examples_not_counted", profile->unknown);
    set_count(object, "batches", profile->batches);
    set_count(object, "largest_batch", profile->largest_batch);
    set_counts(object, &profile->total);
    if (profile->total.calls)
        json_object_set_new(object, "longest_path",
                            json_pack("{sI sI}", "calls", (json_int_t)profile->longest_path.calls, "id",
                                      (json_int_t)profile->longest_path.id));
    if (profile->timed)
        set_times(object, profile);
    json_t *list = add_list(object, "cells");
    pl_each(cell, &profile->cells)
        json_array_append_new(list, of_cell(profile, cell));
    if (with_sweep) {
        set_count(object, "sweep_examples", profile->sampled);
        list = add_list(object, "sweep");
        pl_each(trial, &profile->trials)
            json_array_append_new(list, of_trial(profile, trial));
    }
    list = add_list(object, "advice");
    pl_each(advice, &profile->advice)
        json_array_append_new(list, json_string(*advice));
    put_and_drop(out, object);
    pl_put(out, pl_str_of("\n"));
}

typedef struct {
    int number;
    double end; /* of its last event */
} track;

static track put_track(pl_bytes *out, int number, const char *name)
{
    put_and_drop(out, json_pack("{ss ss si si s{ss}}", "name", "thread_name", "ph", "M", "pid", 1, "tid", number,
                                "args", "name", name));
    return (track){number, 0};
}

/* Perfetto rounds starts and lengths to nanoseconds, and drops an event that then overlaps another. Eighths of a
 * microsecond are exact both there and in binary. */
static const double tick = 0.125;

static double on_a_tick(double microseconds)
{
    return tick * round(microseconds / tick);
}

/* Times are in microseconds. */
static void put_event(pl_bytes *out, track *on, const char *name, double start, double length, json_t *details)
{
    double from = fmax(on_a_tick(start), on->end);
    on->end = fmax(on_a_tick(start + length), from + tick);
    pl_put(out, pl_str_of(",\n"));
    put_and_drop(out, json_pack("{ss ss si si sf sf so}", "name", name, "ph", "X", "pid", 1, "tid", on->number, "ts",
                                from, "dur", on->end - from, "args", details));
}

static void put_parts(pl_bytes *out, const pl_profile *p)
{
    pl_put(out, pl_str_of(",\n"));
    track parts = put_track(out, 2, "parts of each batch");
    pl_each(times, &p->times) {
        double start = times->start;
        for (int part = 0; part < PL_PART_COUNT; start += times->seconds[part++])
            if (times->seconds[part] > 0)
                put_event(out, &parts, pl_part_names[part], 1e6 * start, 1e6 * times->seconds[part],
                          json_pack("{sI}", "batch", (json_int_t)times->batch));
    }
}

void report_put_chrome_trace(pl_bytes *out, const pl_profile *profile)
{
    pl_put(out, pl_str_of("{\"traceEvents\": [\n"));
    track steps = put_track(out, 1, profile->timed ? "forward steps" : "steps, at a microsecond a call");
    double calls = 0;
    pl_each(mark, &profile->marks) {
        put_event(out, &steps, profile->cells.at[mark->cell].name, profile->timed ? 1e6 * mark->start : calls,
                  profile->timed ? 1e6 * mark->seconds : mark->rows,
                  json_pack("{sI si}", "batch", (json_int_t)mark->batch, "rows", mark->rows));
        calls += mark->rows;
    }
    if (profile->timed)
        put_parts(out, profile);
    pl_put(out, pl_str_of("\n]}\n"));
}
