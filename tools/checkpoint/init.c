#include "batch/vocab/census.h"
#include "checkpoint/commands.h"

typedef struct {
    cli_list traces;
    const char *output;
    int64_t seed;
    pl_model *model;
    pl_census *census;
} init;

/* The first file gives the model, and the others must agree with it. */
static bool take_model(init *job, const pl_table_reader *reader, pl_error *err)
{
    if (job->model)
        return checkpoint_require_model(reader, job->model, job->traces.at[0], err);
    job->model = pl_header_model(pl_table_reader_header(reader), err);
    job->census = job->model ? pl_census_new(job->model, err) : NULL;
    return job->census || pl_fail_in(err, "%s", pl_table_reader_name(reader));
}

static bool count_file(init *job, const char *path, pl_error *err)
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

static bool run(void *context, pl_error *err)
{
    init *job = context;
    bool ok = true;
    pl_each(path, &job->traces)
        ok = ok && count_file(job, *path, err);
    pl_names *vocabs = ok ? pl_new(pl_names, job->model->vocabs.count) : NULL;
    for (size_t i = 0; ok && i < job->model->vocabs.count; i++)
        pl_census_vocab(job->census, (int32_t)i, &vocabs[i]);
    pl_census_free(job->census);
    if (!ok) {
        pl_model_free(job->model);
        return false;
    }
    pl_checkpoint *checkpoint = pl_checkpoint_new(job->model, vocabs, (uint64_t)job->seed, err);
    ok = checkpoint && pl_checkpoint_save(checkpoint, job->output, err);
    pl_checkpoint_free(checkpoint);
    return ok;
}

int checkpoint_init(int argc, char **argv)
{
    init job = {0};
    const cli_option options[] = {
        {"seed", 0, CLI_WHOLE, &job.seed, "N", "for the weights (default 0)"},
        CLI_OUTPUT(&job.output),
        {0},
    };
    const cli_tool tool = {"checkpoint init", "[OPTION]... [TRACES]...",
                           "Builds the vocabularies of the model in TRACES, and draws its first weights.",
                           "  checkpoint init --seed 1 train.h5 -o start.h5", options};
    job.traces = cli_parse(&tool, argc, argv);
    return cli_run(run, &job);
}
