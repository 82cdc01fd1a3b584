/* What `train` tells as it goes: a progress bar, a line for each epoch, and the log. */
#ifndef TRAIN_REPORTS_H
#define TRAIN_REPORTS_H

#include "cli/progress.h"
#include "run/train/train.h"

#include <stdio.h>

typedef struct {
    const pl_checkpoint *checkpoint;
    const char *log_path;
    FILE *log;
    bool quiet;
    cli_progress bar;
} train_reports;

/* A log goes on where the checkpoint has been trained before, and starts afresh where it has not. */
bool train_reports_open(train_reports *reports, pl_error *err);
void train_report_step(void *context, const pl_train_report *report);
bool train_report_epoch(void *context, const pl_train_report *report, pl_error *err);
void train_reports_close(train_reports *reports);

#endif
