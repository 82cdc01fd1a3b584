/* Draws the logs of `train`. */
#ifndef INSPECT_CURVES_H
#define INSPECT_CURVES_H

#include "cli/cli.h"

/* Writes one page, with a plot for the loss, each metric and the rate, and in each plot a colour for each log. */
bool inspect_curves(const cli_list *logs, const char *output, pl_error *err);

#endif
