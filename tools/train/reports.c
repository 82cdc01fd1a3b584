#include "reports.h"

#include "base/descriptor.h"
#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static bool log_fails(const train_reports *reports, pl_error *err)
{
    return pl_fail(err, "%s: %s", reports->log_path, strerror(errno));
}

bool train_reports_open(train_reports *reports, pl_error *err)
{
    reports->resumes = pl_train_unfinished(reports->checkpoint);
    reports->first_step = reports->checkpoint->steps;
    reports->first_epoch = reports->checkpoint->epochs;
    if (!reports->log_path)
        return true;
    reports->log = strcmp(reports->log_path, "-") ? fopen(reports->log_path, "ae") : stdout;
    return reports->log || log_fails(reports, err);
}

/* Whether the line was written after the checkpoint that this run resumes was saved. */
static bool will_come_again(const train_reports *reports, pl_str line, pl_arena *arena)
{
    pl_value root;
    pl_arena_reset(arena);
    if (!pl_json_parse(line, arena, &root, &(pl_error){0}))
        return false;
    const pl_value *steps = pl_json_member(&root, "steps", PL_NUMBER);
    const pl_value *epoch = pl_json_member(&root, "epoch", PL_NUMBER);
    return steps && epoch &&
           (steps->number > (double)reports->first_step ||
            (epoch->number > (double)reports->first_epoch && !pl_json_member(&root, "progress", PL_NUMBER)));
}

/* The length of the log without such lines at its end; -1 if it cannot be read. */
static off_t length_to_keep(const train_reports *reports)
{
    FILE *log = fopen(reports->log_path, "re");
    if (!log)
        return -1;
    pl_arena arena = {0};
    char *line = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    for (ssize_t length; (length = getline(&line, &capacity, log)) > 0;)
        if (!will_come_again(reports, (pl_str){line, (size_t)length}, &arena))
            kept = ftello(log);
    free(line);
    pl_arena_free(&arena);
    return fclose(log) ? -1 : kept;
}

/* It waits for the first step, so that a run that fails to start leaves the log as it was. */
static bool start_log(train_reports *reports)
{
    bool cuts = !reports->log_started && pl_is_regular_file(reports->log_path);
    off_t length = !cuts ? -1 : !reports->first_step ? 0 : reports->resumes ? length_to_keep(reports) : -1;
    reports->log_started = length < 0 || !ftruncate(fileno(reports->log), length);
    return reports->log_started;
}

void train_show_progress(void *context, const pl_train_report *report)
{
    train_reports *reports = context;
    char label[48], detail[48];
    start_log(reports); /* a failure is told with the first line */
    if (reports->quiet)
        return;
    snprintf(label, sizeof label, "epoch %" PRId64 " ", report->epoch);
    snprintf(detail, sizeof detail, "  loss %.4g",
             report->train->loss_terms ? pl_summary_loss(report->train) : report->loss);
    reports->bar.total = report->total;
    cli_progress_show(&reports->bar, report->done, label, detail);
}

static void put_summary(pl_bytes *line, const pl_summary *summary, const pl_model *model)
{
    double value;
    if (summary->loss_terms)
        pl_printf(line, " loss %.5g", pl_summary_loss(summary));
    else
        pl_printf(line, " no loss");
    pl_each(score, &model->scores)
        if (pl_summary_score(summary, model, score, &value))
            pl_printf(line, ", %s %.4g", score->name, value);
    if (summary->unknown)
        pl_printf(line, ", %.3g%% unknown", 100 * pl_unknown_share(summary));
    if (summary->skipped)
        pl_printf(line, ", %" PRId64 " skipped", summary->skipped);
}

static void show_line(const pl_train_report *report, const pl_checkpoint *checkpoint)
{
    pl_bytes line = {0};
    pl_printf(&line, "epoch %" PRId64, report->epoch);
    if (!report->ends_epoch)
        pl_printf(&line, ", step %" PRId64, checkpoint->steps);
    pl_printf(&line, " (%.1f s, lr %.3g):", report->seconds, report->rate);
    put_summary(&line, report->train, checkpoint->model);
    if (report->valid) {
        pl_printf(&line, "; valid");
        put_summary(&line, report->valid, checkpoint->model);
    }
    fprintf(stderr, "%s%s\n", line.at, report->best ? " (best)" : "");
    pl_release(&line);
}

bool train_report(void *context, const pl_train_report *report, pl_error *err)
{
    train_reports *reports = context;
    cli_progress_end(&reports->bar);
    if (!reports->quiet)
        show_line(report, reports->checkpoint);
    if (!reports->log)
        return true;
    pl_bytes line = {0};
    pl_train_report_put_json(&line, report, reports->checkpoint);
    bool ok = start_log(reports) && fputs(line.at, reports->log) >= 0 && !fflush(reports->log);
    pl_release(&line);
    return ok || log_fails(reports, err);
}

void train_reports_close(train_reports *reports)
{
    cli_progress_end(&reports->bar);
    if (reports->log && reports->log != stdout)
        fclose(reports->log);
}
