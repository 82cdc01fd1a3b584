/* What all the tools share: options, help, and exit statuses. */
#ifndef CLI_H
#define CLI_H

#include "base/text.h"

typedef PL_VEC(const char *) cli_list;

typedef enum {
    CLI_FLAG,    /* bool */
    CLI_TEXT,    /* const char * */
    CLI_WRITTEN, /* const char *: the path of an output */
    CLI_LIST,    /* cli_list: it may be repeated */
    CLI_PAIRS,   /* cli_list: gets the option's name and then its value, so that several options can share one */
    CLI_COUNT,   /* int64_t, from 1 */
    CLI_WHOLE,   /* int64_t, from 0 */
    CLI_NUMBER,  /* double, finite and not negative */
} cli_type;

typedef struct {
    const char *name;
    char letter; /* or 0 */
    cli_type type;
    void *target;
    const char *value; /* the value's name in the help. FILE, CKPT, MODEL and TRACES mark a path */
    const char *help;
} cli_option;

typedef struct {
    const char *name;  /* "checkpoint init" */
    const char *usage; /* what follows the name */
    const char *summary;
    const char *examples;
    const cli_option *options; /* ends with {0}; --help, --version and --plugin are added */
} cli_tool;

/* Fills the targets and returns the operands, or just "-" if there are none. Exits for help and for a wrong call,
 * such as one in which an output would harm another file. */
cli_list cli_parse(const cli_tool *tool, int argc, char **argv);
/* Reports a wrong call of the tool that was parsed, and exits with status 2. */
_Noreturn void cli_usage_error(const char *format, ...) PL_PRINTF(1);
/* A line on standard error, after the tool's name. */
void cli_note(const char *format, ...) PL_PRINTF(1);
void cli_report_skipped(const char *cause);
/* Loads the plug-ins, runs `body`, reports its failure and returns the exit status. */
int cli_run(bool (*body)(void *context, pl_error *err), void *context);

#define CLI_OUTPUT(target)                                                                  \
    {                                                                                       \
        "output", 'o', CLI_WRITTEN, target, "FILE", "write FILE instead of standard output" \
    }

#endif
