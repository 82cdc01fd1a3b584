/* schedule: cuts traces into batches, and plans each batch's steps. */
#include "batch/schedule/planner.h"
#include "cli/cli.h"

typedef struct {
    cli_list inputs;
    const char *output;
    pl_batch_options batching;
    pl_policy policy;
} request;

static bool schedule(void *context, pl_error *err)
{
    const request *r = context;
    pl_batches *batches = pl_batches_open(r->inputs.at, r->inputs.count, "traces plans", &r->batching, err);
    bool ok = batches && pl_write_plans(batches, r->policy, r->output, err);
    pl_batches_free(batches);
    return ok;
}

int main(int argc, char **argv)
{
    request r = {.batching.passes_skipped = true};
    const char *policy = "default";
    int64_t seed = 0;
    const cli_option options[] = {
        {"batch", 'b', CLI_COUNT, &r.batching.size, "N", "examples in a batch (64; plans keep their batches)"},
        {"max-calls", 0, CLI_COUNT, &r.batching.max_calls, "N", "end a batch before it passes N calls, or rows"},
        {"by-length", 0, CLI_FLAG, &r.batching.by_length, NULL, "put examples of like size together"},
        {"shuffle", 0, CLI_FLAG, &r.batching.shuffle, NULL, "take the examples in a random order"},
        {"seed", 0, CLI_WHOLE, &seed, "N", "choose that order (0)"},
        {"policy", 0, CLI_TEXT, &policy, "NAME", "default, agenda, depth, or none for one call at a time"},
        CLI_OUTPUT(&r.output),
        {0},
    };
    const cli_tool tool = {"schedule", "[OPTION]... [TRACES]...",
                           "Cut traces into batches, and group each batch's calls into steps that run together.",
                           "  schedule -b 256 test.h5 | run-forward -c model.h5 --json\n"
                           "  schedule --shuffle --seed 1 --by-length --max-calls 5000 train.h5 -o plans.h5\n"
                           "  schedule --policy depth train.h5 | profile",
                           options};
    r.inputs = cli_parse(&tool, argc, argv);
    r.batching.seed = (uint64_t)seed;
    pl_error err = {0};
    if (!pl_policy_parse(policy, &r.policy, &err))
        cli_usage_error("%s", err.text);
    return cli_run(schedule, &r);
}
