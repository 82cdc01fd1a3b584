/* A report as a line of the log. */
#include "run/train/train.h"

#include <inttypes.h>

double pl_unknown_share(const pl_summary *summary)
{
    return (double)summary->unknown / (double)summary->lookups;
}

static void put_summary_json(pl_bytes *line, const pl_summary *summary, const pl_model *model)
{
    pl_summary_put_json(line, summary, model);
    if (summary->unknown)
        pl_put_json_number(line, "unknown_rate", pl_unknown_share(summary));
    if (summary->skipped)
        pl_put_json_number(line, "skipped", (double)summary->skipped);
}

void pl_train_report_put_json(pl_bytes *line, const pl_train_report *report, const pl_checkpoint *checkpoint)
{
    pl_printf(line, "{\"epoch\":%" PRId64 ",\"steps\":%" PRId64, report->epoch, checkpoint->steps);
    if (!report->ends_epoch)
        pl_put_json_number(line, "progress", (double)report->done / (double)report->total);
    pl_put_json_key(line, "lr");
    pl_put_float(line, (float)report->rate);
    pl_printf(line, ",\"seconds\":%.4f,", report->seconds);
    put_summary_json(line, report->train, checkpoint->model);
    if (report->ends_epoch) {
        pl_printf(line, ",\"examples_by_rank\":[");
        pl_each(count, report->examples_by_rank)
            pl_printf(line, "%s%" PRId64, count == report->examples_by_rank->at ? "" : ",", *count);
        pl_printf(line, "],\"bytes_per_step\":%" PRId64, report->bytes_per_step);
    }
    if (report->valid) {
        pl_printf(line, ",\"valid\":{");
        put_summary_json(line, report->valid, checkpoint->model);
        pl_printf(line, "}");
    }
    pl_printf(line, "%s}\n", report->best ? ",\"best\":true" : "");
}
