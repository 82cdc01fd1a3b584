/* A progress bar on standard error, if that is a terminal. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "base/text.h"

/* All zeros is a bar that has not started. */
typedef struct {
    int64_t total; /* or -1 if it is not known */
    double start, drawn;
    int64_t first; /* what was done when the clock started */
    bool shown;
} cli_progress;

/* Redraws at most ten times a second. `label` goes before the bar and `detail` after it. */
void cli_progress_show(cli_progress *bar, int64_t done, const char *label, const char *detail);
/* Wipes the bar, which can then start again. */
void cli_progress_end(cli_progress *bar);

#endif
