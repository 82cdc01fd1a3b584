#include "base/output.h"
#include "checkpoint/commands.h"
#include "model/exchange/compare.h"

typedef struct {
    cli_list inputs;
    const char *output;
    double tolerance;
    bool state;
} diff;

static bool run(void *context, pl_error *err)
{
    const diff *job = context;
    pl_checkpoint *a = pl_checkpoint_load(job->inputs.at[0], job->state, err);
    pl_checkpoint *b = a ? pl_checkpoint_load(job->inputs.at[1], job->state, err) : NULL;
    pl_bytes report = {0};
    int differences = b ? pl_checkpoint_diff(&report, a, b, job->tolerance, job->state) : 0;
    bool ok = b && pl_output_text(job->output, (pl_str){report.at, report.count}, err) &&
              (!differences || pl_fail(err, "%s and %s differ", job->inputs.at[0], job->inputs.at[1]));
    pl_release(&report);
    pl_checkpoint_free(a);
    pl_checkpoint_free(b);
    return ok;
}

int checkpoint_diff(int argc, char **argv)
{
    diff job = {0};
    const cli_option options[] = {
        {"tolerance", 0, CLI_NUMBER, &job.tolerance, "X", "the largest difference that counts as none (default 0)"},
        {"state", 0, CLI_FLAG, &job.state, NULL, "also compare the optimisers' settings and state, and the counters"},
        CLI_OUTPUT(&job.output),
        {0},
    };
    const cli_tool tool = {"checkpoint diff", "[OPTION]... CKPT CKPT",
                           "Compares the vocabularies and weights of two checkpoints. Exits with 0 only if they agree.",
                           "  checkpoint diff --tolerance 1e-5 cpu.h5 gpu.h5", options};
    job.inputs = cli_parse(&tool, argc, argv);
    if (job.inputs.count != 2)
        cli_usage_error("give two checkpoints");
    return cli_run(run, &job);
}
