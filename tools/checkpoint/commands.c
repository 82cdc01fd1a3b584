#include "checkpoint/commands.h"

#include "batch/vocab/census.h"

const char *checkpoint_operand(const char *option, const cli_list *operands)
{
    if (operands->count > 1 || (option && strcmp(operands->at[0], "-") != 0))
        cli_usage_error("give one checkpoint");
    return option ? option : operands->at[0];
}

cli_list checkpoint_given(cli_list operands, int argc, char **argv)
{
    for (int i = 0; i < argc; i++)
        if (argv[i] == operands.at[0])
            return operands;
    return (cli_list){0};
}

bool checkpoint_source(const char *model, const cli_list *defines, pl_source *source, pl_error *err)
{
    pl_each(define, defines)
        if (!pl_source_define(source, *define, err))
            cli_usage_error("%s", err->text);
    return !model || pl_source_read(source, model, err);
}

void checkpoint_tell(pl_bytes *report, bool succeeded)
{
    for (char *rest = report->at; succeeded && rest && *rest;)
        cli_note("%s", strsep(&rest, "\n"));
    pl_release(report);
}

bool checkpoint_require_model(const pl_table_reader *reader, const pl_model *model, const char *owner, pl_error *err)
{
    const char *name = pl_table_reader_name(reader);
    pl_model *theirs = pl_header_model(pl_table_reader_header(reader), err);
    if (!theirs)
        return pl_fail_in(err, "%s", name);
    bool same = pl_model_same(theirs, name, model, owner, err);
    pl_model_free(theirs);
    return same;
}

typedef struct {
    const char *first; /* the file that gives the model, with which the others must agree */
    checkpoint_preparation *prepare;
    const void *context;
    pl_model *model;
    pl_census *census;
} counting;

static bool take_model(counting *job, const pl_table_reader *reader, pl_error *err)
{
    if (job->model)
        return checkpoint_require_model(reader, job->model, job->first, err);
    job->model = pl_header_model(pl_table_reader_header(reader), err);
    job->census = job->model && job->prepare(job->context, job->model, err) ? pl_census_new(job->model, err) : NULL;
    return job->census || pl_fail_in(err, "%s", pl_table_reader_name(reader));
}

static bool count_file(counting *job, const char *path, pl_error *err)
{
    pl_table frame = {0};
    pl_table_reader *reader = pl_table_reader_open(path, "traces plans", err);
    int status = reader && take_model(job, reader, err) ? 1 : -1;
    while (status > 0) {
        status = pl_table_reader_next(reader, &frame, err);
        if (status > 0 && !pl_census_add(job->census, &frame, err))
            status = -1;
    }
    pl_table_free(&frame);
    pl_table_reader_free(reader);
    return status == 0;
}

pl_model *checkpoint_count(const cli_list *traces, checkpoint_preparation *prepare, const void *context,
                           pl_names **counted, pl_error *err)
{
    counting job = {.first = traces->at[0], .prepare = prepare, .context = context};
    bool ok = count_file(&job, job.first, err);
    for (size_t i = 1; ok && i < traces->count; i++)
        ok = count_file(&job, traces->at[i], err);
    *counted = ok ? pl_census_vocabs(job.census) : NULL;
    pl_census_free(job.census);
    if (ok)
        return job.model;
    pl_model_free(job.model);
    return NULL;
}
