#include "model/exchange/remodel.h"
#include "checkpoint/commands.h"

typedef struct {
    const char *input, *output, *model;
    cli_list defines, traces;
    int64_t seed;
} remodel_job;

static bool give_pieces(const void *old, pl_model *model, pl_error *err)
{
    (void)err;
    pl_remodel_give_pieces(old, model);
    return true;
}

static pl_model *new_model(const remodel_job *job, const pl_checkpoint *old, pl_names **counted, pl_error *err)
{
    if (job->traces.count)
        return checkpoint_count(&job->traces, give_pieces, old, counted, err);
    pl_source source = {0};
    pl_model *model =
        checkpoint_source(job->model, &job->defines, &source, err) ? pl_remodel_model(old, &source, err) : NULL;
    pl_source_free(&source);
    return model;
}

static bool run(void *context, pl_error *err)
{
    const remodel_job *job = context;
    pl_names *counted = NULL;
    pl_bytes report = {0};
    pl_checkpoint *old = pl_checkpoint_load(job->input, true, err);
    pl_model *model = old ? new_model(job, old, &counted, err) : NULL;
    pl_checkpoint *checkpoint = model ? pl_remodel(old, model, counted, (uint64_t)job->seed, &report, err) : NULL;
    bool ok = checkpoint && pl_checkpoint_save(checkpoint, job->output, err);
    checkpoint_tell(&report, ok);
    pl_checkpoint_free(checkpoint);
    pl_checkpoint_free(old);
    return ok;
}

int checkpoint_remodel(int argc, char **argv)
{
    remodel_job job = {0};
    const cli_option options[] = {
        CHECKPOINT_OPTION(&job.input, "the checkpoint to start from"),
        {"model", 'm', CLI_TEXT, &job.model, "MODEL", "a .pleat file, or a bundled model's name"},
        {"define", 'D', CLI_LIST, &job.defines, "NAME=VALUE", "override a constant of the model"},
        {"seed", 0, CLI_WHOLE, &job.seed, "N", "for the weights that are drawn anew (default 0)"},
        CLI_OUTPUT(&job.output),
        {0},
    };
    const cli_tool tool = {
        "checkpoint remodel", "-c CKPT [OPTION]... [TRACES]...",
        "Moves a checkpoint to an edited model, or to other constants. It keeps the vocabularies, weights and\n"
        "optimiser's state wherever names and shapes agree. TRACES bring their own model, and fill new vocabularies.",
        "  checkpoint remodel -c old.h5 -m edited.pleat -o new.h5\n"
        "  checkpoint remodel -c model.h5 -D BEAM=8 -o wide.h5",
        options};
    job.traces = checkpoint_given(cli_parse(&tool, argc, argv), argc, argv);
    if (!job.input)
        cli_usage_error("give the checkpoint with -c");
    if (job.traces.count ? job.model || job.defines.count : !job.model && !job.defines.count)
        cli_usage_error("name the new model either with -m or -D, or by its traces");
    int status = cli_run(run, &job);
    pl_release(&job.defines);
    return status;
}
