#include "checkpoint/commands.h"
#include "model/exchange/compare.h"

typedef struct {
    cli_list inputs;
    const char *output;
} average;

static bool run(void *context, pl_error *err)
{
    const average *job = context;
    pl_checkpoint *mean = pl_checkpoint_average(job->inputs.at, job->inputs.count, err);
    bool ok = mean && pl_checkpoint_save(mean, job->output, err);
    pl_checkpoint_free(mean);
    return ok;
}

int checkpoint_average(int argc, char **argv)
{
    average job = {0};
    const cli_option options[] = {CLI_OUTPUT(&job.output), {0}};
    const cli_tool tool = {"checkpoint average", "[OPTION]... CKPT...",
                           "Takes the mean of the weights of checkpoints that share a model and its vocabularies.",
                           "  checkpoint average epoch8.h5 epoch9.h5 epoch10.h5 -o mean.h5", options};
    job.inputs = cli_parse(&tool, argc, argv);
    return cli_run(run, &job);
}
