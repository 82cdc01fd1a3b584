/* Keeps one file of a command line from harming another. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "cli/cli.h"

/* Fails if two outputs are one file, or an output would destroy an input, however the paths are spelled. The options
 * have their values, and end with {0}. */
bool cli_check_files(const char *tool, const cli_option *options, const cli_list *operands, pl_error *err);

#endif
