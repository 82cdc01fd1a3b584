/* What `train` tells as it goes: a progress bar, a line for each report, and the log. */
#ifndef TRAIN_REPORTS_H
#define TRAIN_REPORTS_H

#include "cli/progress.h"
#include "run/train/train.h"

#include <stdio.h>

typedef struct {
    const pl_checkpoint *checkpoint;
    const char *log_path;
    FILE *log;
    bool log_started; /* what this run replaces has been cut from it */
    bool resumes;     /* an unfinished run, from these counts */
    int64_t first_step, first_epoch;
    bool quiet;
    cli_progress bar;
} train_reports;

/* A log goes on where the checkpoint has been trained before, and starts afresh where it has not. */
bool train_reports_open(train_reports *reports, pl_error *err);
void train_show_progress(void *context, const pl_train_report *report);
bool train_report(void *context, const pl_train_report *report, pl_error *err);
void train_reports_close(train_reports *reports);

#endif
