#include "cli/files.h"

#include "base/descriptor.h"
#include "base/output.h"
#include "io/store/stream.h"

/* An output may take the place of an input that it is a new version of, or that only leads to it in a pipeline. */
static const struct {
    const char *tool, *kinds;
} updates[] = {
    {"parse-to-trace", "traces"},
    {"schedule", "traces plans tape"},
    {"run-forward", "traces plans tape"},
    {"run-backward", "traces plans tape"},
    {"train", "checkpoint"},
    {"checkpoint init", "traces plans"},
    {"checkpoint apply", "checkpoint gradients"},
    {"checkpoint average", "checkpoint"},
    {"checkpoint import", "checkpoint"},
    {"checkpoint remodel", "checkpoint"},
};

/* These make such a tool write text instead. */
static const char *const text_options[] = {"log", "dump", "stats", "json", "summary"};

typedef struct {
    const char *path;
    const cli_option *option; /* NULL for an operand */
    bool standard;            /* it is standard input or output */
} named_file;

typedef PL_VEC(named_file) file_list;

static void add_file(file_list *files, const char *path, const cli_option *option, const char *standard)
{
    bool is_standard = !strcmp(path, "-");
    pl_push(files, (named_file){is_standard ? standard : path, option, is_standard});
}

static void add_input(file_list *inputs, const cli_option *option, const char *value)
{
    static const char *const names_of_paths[] = {"FILE", "CKPT", "MODEL", "TRACES"};
    const char *colon = strchr(option->value, ':'); /* as in NAME=FORMAT:FILE */
    if (colon && value)
        value = strchr(value, ':') ? strchr(value, ':') + 1 : NULL;
    for (size_t i = 0; value && i < PL_COUNT(names_of_paths); i++)
        if (!strcmp(colon ? colon + 1 : option->value, names_of_paths[i]))
            add_file(inputs, value, option, "/dev/stdin");
}

static void list_files(const cli_option *options, file_list *inputs, file_list *outputs)
{
    for (const cli_option *option = options; option->name; option++) {
        const char *const *text = (const char *const *)option->target;
        if (option->type == CLI_WRITTEN && (*text || option->letter == 'o'))
            add_file(outputs, *text ? *text : "-", option, "/dev/stdout");
        else if (option->type == CLI_TEXT)
            add_input(inputs, option, *text);
        else if (option->type == CLI_LIST)
            pl_each(value, (const cli_list *)option->target)
                add_input(inputs, option, *value);
    }
}

static bool writes_text(const cli_option *options, const cli_option *output)
{
    for (const cli_option *option = options; option->name; option++)
        for (size_t i = 0; i < PL_COUNT(text_options); i++)
            if (!strcmp(option->name, text_options[i]) &&
                (option->type == CLI_FLAG ? *(bool *)option->target : option == output))
                return true;
    return false;
}

static bool is_update(const char *tool, const char *path)
{
    for (size_t i = 0; i < PL_COUNT(updates); i++) {
        if (!strcmp(tool, updates[i].tool)) {
            pl_table_reader *reader = pl_table_reader_open(path, updates[i].kinds, &(pl_error){0});
            pl_table_reader_free(reader);
            return reader;
        }
    }
    return false;
}

static void describe(pl_bytes *out, const named_file *file)
{
    if (file->standard)
        pl_printf(out, "standard %s", file->option && file->option->type == CLI_WRITTEN ? "output" : "input");
    else if (!file->option)
        pl_printf(out, "%s", file->path);
    else if (file->option->letter)
        pl_printf(out, "-%c %s", file->option->letter, file->path);
    else
        pl_printf(out, "--%s %s", file->option->name, file->path);
}

static bool refuse(const named_file *output, const named_file *other, const char *harm, pl_error *err)
{
    pl_bytes names = {0};
    describe(&names, output);
    pl_printf(&names, " and ");
    describe(&names, other);
    pl_error_set(err, "%s are the same file, so %s; give each its own", names.at, harm);
    pl_release(&names);
    return false;
}

static bool check(const char *tool, const cli_option *options, const file_list *inputs, const file_list *outputs,
                  pl_error *err)
{
    pl_each(output, outputs) {
        for (const named_file *other = outputs->at; other < output; other++)
            if (pl_same_output(output->path, other->path))
                return refuse(output, other, "one would spoil the other", err);
        const char *suffix = strrchr(output->path, '.');
        if (suffix && !strcmp(suffix, ".pleat") && pl_is_regular_file(output->path)) /* perhaps it is imported */
            return pl_fail(err, "%s is a model, which would be lost; write elsewhere", output->path);
        pl_each(input, inputs)
            if (pl_is_regular_file(input->path) && pl_same_output(output->path, input->path) &&
                (output->standard || writes_text(options, output->option) || !is_update(tool, input->path)))
                return refuse(output, input, "the input would be lost", err);
    }
    return true;
}

bool cli_check_files(const char *tool, const cli_option *options, const cli_list *operands, pl_error *err)
{
    file_list inputs = {0};
    file_list outputs = {0};
    pl_each(operand, operands)
        add_file(&inputs, *operand, NULL, "/dev/stdin");
    list_files(options, &inputs, &outputs);
    bool ok = check(tool, options, &inputs, &outputs, err);
    pl_release(&inputs);
    pl_release(&outputs);
    return ok;
}
