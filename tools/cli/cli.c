#include "cli.h"

#include "batch/vm/tracer.h"
#include "cli/files.h"
#include "engine/cpu/cpu.h"
#include "engine/cuda/cuda.h"
#include "model/cell/recipe.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum { MAX_OPTIONS = 64, FIRST_LONG_CODE = 256, HELP_COLUMN = 30 };

static char tool_name[256] = "pleat";
static cli_list plugins, operands;
static bool wants_help, wants_version;

static const cli_option common_options[] = {
    {"plugin", 0, CLI_LIST, &plugins, "FILE", "load operations from a shared object; may be repeated"},
    {"help", 'h', CLI_FLAG, &wants_help, NULL, "show this help"},
    {"version", 0, CLI_FLAG, &wants_version, NULL, "show the version, and the kernels in use"},
    {0},
};

static void report(const char *format, va_list args)
{
    char text[sizeof(pl_error)];
    vsnprintf(text, sizeof text, format, args);
    pl_error escaped;
    pl_error_set(&escaped, "%s", text);
    fprintf(stderr, "%s: %s\n", tool_name, escaped.text); /* one write, as a pipeline's stages share standard error */
}

void cli_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(format, args);
    va_end(args);
}

void cli_report_skipped(const char *cause)
{
    cli_note("skipped %s", cause);
}

void cli_usage_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(format, args);
    va_end(args);
    fprintf(stderr, "Try '%s --help'.\n", tool_name);
    exit(2);
}

static void show_help(const cli_tool *tool, const cli_option *options, int count)
{
    printf("Usage: %s %s\n%s\n\n", tool_name, tool->usage, tool->summary);
    for (const cli_option *option = options; option < options + count; option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s\n", PL_MAX(1, HELP_COLUMN - width), "", option->help);
    }
    printf("\nExamples:\n%s\n", tool->examples);
}

static void show_version(void)
{
    pl_bytes cuda = {0};
    pl_cuda_describe(&cuda);
    printf("%s (Pleat) %s\nCPU kernels: %s\nBLAS: none; Pleat's own kernels do all products\nCUDA: %s\n", tool_name,
           PLEAT_VERSION, pl_cpu_kernel_name(), cuda.at);
    pl_release(&cuda);
}

/* A tool may be installed with a prefix to its name. */
static void take_name(const char *name)
{
    const char *called = program_invocation_short_name;
    size_t program = strcspn(name, " ");
    size_t prefix = strlen(called) - PL_MIN(program, strlen(called));
    bool prefixed = !strncmp(called + prefix, name, program);
    snprintf(tool_name, sizeof tool_name, "%.*s%s", prefixed ? (int)prefix : 0, called, name);
}

typedef struct {
    cli_list *list;
    const char *text;
} addition;

static bool push(void *context, pl_error *err)
{
    (void)err;
    addition *added = context;
    pl_push(added->list, added->text);
    return true;
}

/* Options are read before the tool's own guard is open. */
static void guard_or_exit(bool (*body)(void *context, pl_error *err), void *context)
{
    pl_error err;
    if (pl_guard(body, context, &err))
        return;
    cli_note("%s", err.text);
    exit(1);
}

static void add_to(cli_list *list, const char *text)
{
    guard_or_exit(push, &(addition){list, text});
}

static void take_value(const cli_option *option, const char *value)
{
    char *end;
    errno = 0;
    switch (option->type) {
    case CLI_FLAG:
        *(bool *)option->target = true;
        break;
    case CLI_TEXT:
    case CLI_WRITTEN:
        *(const char **)option->target = value;
        break;
    case CLI_PAIRS:
    case CLI_LIST:
        if (option->type == CLI_PAIRS)
            add_to(option->target, option->name);
        add_to(option->target, value);
        break;
    case CLI_COUNT:
    case CLI_WHOLE: {
        int least = option->type == CLI_COUNT;
        long long number = strtoll(value, &end, 10);
        if (end == value || *end || errno || number < least)
            cli_usage_error("--%s takes a whole number from %d, not '%s'", option->name, least, value);
        *(int64_t *)option->target = number;
        break;
    }
    case CLI_NUMBER: {
        double number = pl_parse_number(value);
        if (!isfinite(number) || number < 0)
            cli_usage_error("--%s takes a number from 0, not '%s'", option->name, value);
        *(double *)option->target = number;
        break;
    }
    }
}

static int add_options(cli_option *all, int count, const cli_option *more)
{
    for (; more->name && count < MAX_OPTIONS; more++)
        all[count++] = *more;
    return count;
}

static bool check_files(void *context, pl_error *err)
{
    const cli_tool *tool = context;
    if (!cli_check_files(tool->name, tool->options, &operands, err))
        cli_usage_error("%s", err->text);
    return true;
}

cli_list cli_parse(const cli_tool *tool, int argc, char **argv)
{
    take_name(tool->name);
    cli_option options[MAX_OPTIONS + 1] = {0};
    int count = add_options(options, add_options(options, 0, tool->options), common_options);

    struct option longs[MAX_OPTIONS + 1] = {0};
    char letters[2 * MAX_OPTIONS + 3] = "-:"; /* operands come in order, whatever POSIXLY_CORRECT says */
    for (int i = 0, used = 2; i < count; i++) {
        bool has_value = options[i].type != CLI_FLAG;
        int code = options[i].letter ? options[i].letter : FIRST_LONG_CODE + i;
        longs[i] = (struct option){options[i].name, has_value ? required_argument : no_argument, NULL, code};
        if (options[i].letter)
            letters[used++] = options[i].letter;
        if (options[i].letter && has_value)
            letters[used++] = ':';
    }

    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        if (code == 1)
            add_to(&operands, optarg);
        if (code == ':')
            cli_usage_error("%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt && optopt < FIRST_LONG_CODE)
            cli_usage_error("wrong option '-%c'", optopt);
        if (code == '?')
            cli_usage_error("wrong option '%s'", argv[optind - 1]);
        for (int i = 0; i < count; i++)
            if (longs[i].val == code)
                take_value(&options[i], optarg);
    }
    if (wants_help)
        show_help(tool, options, count);
    else if (wants_version)
        show_version();
    if (wants_help || wants_version)
        exit(fflush(stdout) ? 1 : 0);

    while (optind < argc)
        add_to(&operands, argv[optind++]);
    if (!operands.count)
        add_to(&operands, "-");
    guard_or_exit(check_files, &(cli_tool){.name = tool->name, .options = options});
    return operands;
}

static bool load_plugins(void *context, pl_error *err)
{
    (void)context;
    pl_each(path, &plugins)
        if (!pl_plugin_load(*path, err))
            return false;
    return true;
}

static void print_lines(pl_str lines)
{
    fwrite(lines.at, 1, lines.length, stderr);
}

int cli_run(bool (*body)(void *context, pl_error *err), void *context)
{
    /* Failed writes are then errors like any other, and unfinished files are cleared away. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    pl_set_printer(print_lines);
    pl_start_heap();
    pl_error err = {0};
    if (pl_guard(load_plugins, NULL, &err) && pl_guard(body, context, &err))
        return 0;
    if (!err.quiet)
        cli_note("%s", err.text);
    return 1;
}
