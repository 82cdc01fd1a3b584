#include "cli/compute.h"

#include "engine/cuda/cuda.h"

enum { MOST_THREADS = 1024 };

void cli_check_device(const char *device)
{
    int ordinal;
    if (device && strcmp(device, "cpu") != 0 && !pl_cuda_ordinal(device, &ordinal))
        cli_usage_error("--device takes cpu, cuda or cuda:N, not '%s'", device);
}

void cli_compute_parse(cli_compute *compute, const cli_tool *tool, int argc, char **argv)
{
    compute->seed = -1;
    compute->inputs = cli_parse(tool, argc, argv);
    compute->options.seed = (uint64_t)PL_MAX(compute->seed, 0);
    if (!compute->checkpoint_path && !compute->checkpoint_optional)
        cli_usage_error("give the checkpoint with -c");
    if (compute->precision && !pl_precision_parse(compute->precision, &compute->options.engine.precision))
        cli_usage_error("--precision takes float32, tf32, bf16 or int8, not '%s'", compute->precision);
    cli_check_device(compute->options.engine.device);
}

bool cli_compute_load(cli_compute *compute, bool with_moments, pl_error *err)
{
    int cores = compute->cores ? compute->cores : pl_available_threads();
    int64_t threads = compute->threads ? PL_MIN(compute->threads, MOST_THREADS) : PL_MIN(cores, PL_MOST_USUAL_THREADS);
    compute->checkpoint = pl_checkpoint_load(compute->checkpoint_path, with_moments, err);
    compute->options.engine.pool = compute->pool = compute->checkpoint ? pl_pool_new((int)threads, err) : NULL;
    return compute->pool;
}

bool cli_compute_open_inputs(cli_compute *compute, pl_error *err)
{
    if (!cli_compute_load(compute, false, err))
        return false;
    compute->batches =
        pl_batches_open(compute->inputs.at, compute->inputs.count, "traces plans tape", &compute->batching, err);
    compute->bar.total = compute->batches ? pl_batches_examples(compute->batches) : 0;
    return compute->batches;
}

bool cli_compute_open_session(cli_compute *compute, pl_error *err)
{
    compute->session = pl_session_open(compute->checkpoint, compute->batches, &compute->options, err);
    return compute->session;
}

void cli_compute_progress(void *context, int64_t examples)
{
    cli_compute *compute = context;
    if (compute->output) /* standard output may be, or lead to, the same terminal */
        cli_progress_show(&compute->bar, examples, "", "");
}

void cli_compute_close(cli_compute *compute)
{
    cli_progress_end(&compute->bar);
    pl_session_free(compute->session);
    pl_batches_free(compute->batches);
    pl_checkpoint_free(compute->checkpoint);
    pl_pool_free(compute->pool);
}
