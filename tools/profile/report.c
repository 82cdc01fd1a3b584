#include "profile/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static void start_table(report *r, const char *title, const char *headings)
{
    report_table table = {.title = title, .headed = headings, .columns = headings ? 0 : 2};
    for (const char *at = headings; at && *at; table.columns++) {
        pl_str heading = {at, strcspn(at, "|")};
        pl_push(&table.entries, (report_entry){pl_str_copy(&r->storage, heading).at, -1});
        at += heading.length + (at[heading.length] == '|');
    }
    pl_push(&r->tables, table);
}

static PL_PRINTF(2) void add(report *r, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    pl_push(&pl_last(&r->tables).entries, (report_entry){pl_str_copy(&r->storage, pl_str_of(text)).at, -1});
}

static void add_name(report *r, const char *name)
{
    pl_push(&pl_last(&r->tables).entries, (report_entry){name, -1});
}

static void draw_bar(report *r, double share)
{
    pl_last(&pl_last(&r->tables).entries).bar = PL_MIN(share, 1);
}

static void add_share(report *r, double share)
{
    add(r, "%.1f%%", 100 * share);
    draw_bar(r, share);
}

static double per(int64_t part, int64_t whole)
{
    return pl_ratio((double)part, (double)whole);
}

static bool has_rows(const pl_profile *p)
{
    return p->total.rows != p->total.calls;
}

static void add_timed_facts(report *r, const pl_profile *p)
{
    add_name(r, p->trained ? "training" : "inference");
    add(r, "%.0f examples a second with -j %d; %.0f MB at the peak", pl_profile_rate(p), p->threads,
        (double)p->peak_bytes / 1e6);
    if (pl_profile_speed_up(p) > 0) {
        add_name(r, "speed-up");
        add(r, "%.1f times the speed of one call at a time", pl_profile_speed_up(p));
    }
    if (p->ceiling > 0) {
        add_name(r, "ceiling");
        add(r, "%.0f GFLOP/s, as measured here", p->ceiling / 1e9);
    }
    add_name(r, "slices");
    add(r, "%" PRId64 ", or %.1f a batch", p->slices, per(p->slices, p->batches));
    if (p->packed) {
        add_name(r, "rounds");
        add(r, "%" PRId64 ", or %.1f a slice", p->rounds, per(p->rounds, p->slices));
    }
}

static void add_facts(report *r, const pl_profile *p)
{
    const pl_counts *total = &p->total;
    start_table(r, NULL, NULL);
    add_name(r, "examples");
    add(r, "%" PRId64 " in %" PRId64 " batch%s of up to %" PRId64 ", policy %s", p->examples, p->batches,
        p->batches == 1 ? "" : "es", p->largest_batch, pl_policy_name(p->policy));
    if (p->unknown) {
        add_name(r, "not counted");
        add(r, "%" PRId64 " of them, whose calls are known only when they run", p->unknown);
    }
    if (!total->calls)
        return;
    add_name(r, "steps");
    add(r, "%" PRId64 ", against a lower bound of %" PRId64 "%s; %.0f%% have under %d rows", total->steps, total->bound,
        p->packed ? " without pauses" : "", 100 * per(total->narrow_steps, total->steps), PL_NARROW_STEP);
    add_name(r, "critical path");
    add(r, "%.1f calls a batch; the longest, in example %" PRId64 ", has %" PRId64, per(total->critical, p->batches),
        p->longest_path.id, p->longest_path.calls);
    add_name(r, "merging");
    add(r, "saves %" PRId64 " of %" PRId64 " calls", total->merged, total->calls);
    add_name(r, "padding");
    add(r, "would take %.2f times the %s", per(total->padded_rows, total->rows), has_rows(p) ? "rows" : "calls");
    if (p->timed)
        add_timed_facts(r, p);
}

static void add_counts(report *r, const char *name, const pl_counts *counts)
{
    add_name(r, name);
    add(r, "%" PRId64, counts->calls);
    if (has_rows(r->profile))
        add(r, "%" PRId64, counts->rows);
    add(r, "%" PRId64, counts->steps);
    draw_bar(r, per(counts->steps, r->profile->total.steps));
    add(r, "%" PRId64, counts->bound);
    add(r, "%.1f", per(counts->rows, counts->steps));
    add(r, "%" PRId64, counts->critical);
    add(r, "%.1f%%", 100 * per(counts->merged, counts->calls));
    add(r, "%.2fx", per(counts->padded_rows, counts->rows));
}

static void add_cell_times(report *r, const pl_profile *p)
{
    start_table(r, "Time in cells",
                p->trained ? "cell|share|forward ms|GFLOP/s|backward ms|GFLOP/s|of ceiling"
                           : "cell|share|forward ms|GFLOP/s|of ceiling");
    pl_each(cell, &p->cells) {
        const pl_meter *meter = &cell->meter;
        double seconds = meter->seconds[PL_FORWARD] + meter->seconds[PL_BACKWARD];
        add_name(r, cell->name);
        add_share(r, pl_ratio(seconds, p->wall_seconds));
        for (int direction = PL_FORWARD; direction <= (p->trained ? PL_BACKWARD : PL_FORWARD); direction++) {
            add(r, "%.2f", 1e3 * meter->seconds[direction]);
            add(r, "%.1f", pl_ratio(meter->flops[direction], meter->seconds[direction]) / 1e9);
        }
        if (p->ceiling > 0)
            add(r, "%.0f%%",
                100 * pl_ratio(meter->flops[PL_FORWARD] + meter->flops[PL_BACKWARD], seconds * p->ceiling));
        else
            add_name(r, "-");
    }
}

static void add_parts(report *r, const pl_profile *p)
{
    start_table(r, "Wall time", "part|share|ms");
    for (int part = 0; part < PL_PART_COUNT; part++) {
        add_name(r, pl_part_names[part]);
        add_share(r, pl_ratio(p->seconds[part], p->wall_seconds));
        add(r, "%.2f", 1e3 * p->seconds[part]);
    }
    add_name(r, "all");
    add_name(r, "");
    add(r, "%.2f", 1e3 * p->wall_seconds);
}

static void add_branches(report *r, const pl_profile *p)
{
    size_t tables = r->tables.count;
    pl_each(cell, &p->cells) {
        pl_each(branch, &cell->meter.branches) {
            if (r->tables.count == tables)
                start_table(r, "Branches", "cell|if on line|rows|taken");
            add_name(r, cell->name);
            add(r, "%d", branch->at.line);
            add(r, "%" PRId64, branch->rows);
            add_share(r, per(branch->taken, branch->rows));
        }
    }
}

static void add_sweep(report *r, const pl_profile *p)
{
    double best = 0;
    pl_each(trial, &p->trials)
        best = PL_MAX(best, p->timed ? trial->examples_a_second : trial->rows);
    start_table(r, "Sweep, on the first examples",
                p->timed ? "policy|batch|steps an example|rows a step|examples a second"
                         : "policy|batch|steps an example|rows a step");
    pl_each(trial, &p->trials) {
        add(r, "%s%s", pl_policy_name(trial->policy), trial->by_length ? ", by length" : "");
        add(r, "%" PRId64, trial->batch);
        add(r, "%.3f", trial->steps);
        add(r, "%.1f", trial->rows);
        if (p->timed)
            add(r, "%.0f", trial->examples_a_second);
        draw_bar(r, pl_ratio(p->timed ? trial->examples_a_second : trial->rows, best));
    }
}

void report_make(report *r, const pl_profile *profile, bool with_sweep)
{
    *r = (report){.profile = profile, .title = profile->model};
    add_facts(r, profile);
    if (!profile->total.calls)
        return;
    start_table(r, "Cells",
                has_rows(profile) ? "cell|calls|rows|steps|bound|rows a step|critical|merged|padded"
                                  : "cell|calls|steps|bound|rows a step|critical|merged|padded");
    pl_each(cell, &profile->cells)
        add_counts(r, cell->name, &cell->counts);
    add_counts(r, "all", &profile->total);
    if (profile->timed) {
        add_cell_times(r, profile);
        add_branches(r, profile);
        add_parts(r, profile);
    }
    if (with_sweep && profile->trials.count)
        add_sweep(r, profile);
}

void report_free(report *r)
{
    pl_each(table, &r->tables)
        pl_release(&table->entries);
    pl_release(&r->tables);
    pl_arena_free(&r->storage);
}
