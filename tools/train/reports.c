#include "reports.h"

#include <errno.h>
#include <inttypes.h>

bool train_reports_open(train_reports *reports, pl_error *err)
{
    if (!reports->log_path)
        return true;
    reports->log =
        strcmp(reports->log_path, "-") ? fopen(reports->log_path, reports->checkpoint->steps ? "ae" : "we") : stdout;
    return reports->log || pl_fail(err, "%s: %s", reports->log_path, strerror(errno));
}

void train_report_step(void *context, const pl_train_report *report)
{
    train_reports *reports = context;
    const pl_summary *so_far = report->train;
    char label[48], detail[48];
    if (reports->quiet)
        return;
    snprintf(label, sizeof label, "epoch %" PRId64 " ", report->epoch);
    snprintf(detail, sizeof detail, "  loss %.4g",
             so_far->examples ? so_far->loss / (double)so_far->examples : report->loss);
    reports->bar.total = report->total;
    cli_progress_show(&reports->bar, report->done, label, detail);
}

static void put_summary(pl_bytes *line, const pl_summary *summary, const pl_model *model)
{
    if (summary->examples)
        pl_printf(line, " loss %.5g", summary->loss / (double)summary->examples);
    double value;
    pl_each(score, &model->scores)
        if (pl_summary_score(summary, model, score, &value))
            pl_printf(line, ", %s %.4g", score->name, value);
}

static void show_epoch(const pl_train_report *report, const pl_model *model)
{
    pl_bytes line = {0};
    pl_printf(&line, "epoch %" PRId64 " (%.1f s):", report->epoch, report->seconds);
    put_summary(&line, report->train, model);
    if (report->valid) {
        pl_printf(&line, "; valid");
        put_summary(&line, report->valid, model);
    }
    fprintf(stderr, "%s%s\n", line.at, report->best ? " (best)" : "");
    pl_release(&line);
}

static bool log_epoch(const train_reports *reports, const pl_train_report *report, pl_error *err)
{
    const pl_model *model = reports->checkpoint->model;
    pl_bytes line = {0};
    pl_printf(&line, "{\"epoch\":%" PRId64 ",\"steps\":%" PRId64 ",\"lr\":", report->epoch, reports->checkpoint->steps);
    pl_put_float(&line, (float)report->rate);
    pl_printf(&line, ",\"seconds\":%.4f,", report->seconds);
    pl_summary_put_json(&line, report->train, model);
    pl_printf(&line, ",\"examples_by_rank\":");
    pl_each(count, report->examples_by_rank)
        pl_printf(&line, "%c%" PRId64, count == report->examples_by_rank->at ? '[' : ',', *count);
    pl_printf(&line, "],\"bytes_per_step\":%" PRId64, report->bytes_per_step);
    if (report->valid) {
        pl_printf(&line, ",\"valid\":{");
        pl_summary_put_json(&line, report->valid, model);
        pl_printf(&line, "}");
    }
    bool ok =
        fprintf(reports->log, "%s%s}\n", line.at, report->best ? ",\"best\":true" : "") >= 0 && !fflush(reports->log);
    pl_release(&line);
    return ok || pl_fail(err, "%s: %s", reports->log_path, strerror(errno));
}

bool train_report_epoch(void *context, const pl_train_report *report, pl_error *err)
{
    train_reports *reports = context;
    cli_progress_end(&reports->bar);
    if (!reports->quiet)
        show_epoch(report, reports->checkpoint->model);
    return !reports->log || log_epoch(reports, report, err);
}

void train_reports_close(train_reports *reports)
{
    cli_progress_end(&reports->bar);
    if (reports->log && reports->log != stdout)
        fclose(reports->log);
}
