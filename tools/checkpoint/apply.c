#include "checkpoint/commands.h"
#include "cli/compute.h"
#include "cli/optimizer.h"
#include "model/weights/tensors.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    const char *input, *output, *device;
    cli_list files, settings;
    int64_t threads;
    pl_checkpoint *checkpoint;
    pl_gradients sum;
    int64_t examples;
} apply;

static bool count_examples(apply *job, const pl_table *frame, pl_error *err)
{
    if (!frame->examples)
        return true;
    const pl_column *column = pl_table_require(frame, "loss", PL_F32, PL_EACH, 1, err);
    const pl_column *ids = column ? pl_table_require(frame, "ids", PL_I64, PL_EACH, 1, err) : NULL;
    if (!ids)
        return false;
    const float *losses = (const void *)column->data.at;
    for (size_t i = 0; i < frame->examples; i++)
        if (!isfinite(losses[i]))
            return pl_fail(err, "step %" PRId64 ": the loss of example %" PRId64 " is not finite",
                           job->checkpoint->steps + 1, ((const int64_t *)(const void *)ids->data.at)[i]);
    job->examples += (int64_t)frame->examples;
    return true;
}

static bool holds_gradients(const pl_table *frame)
{
    pl_each(column, &frame->columns)
        if ((*column)->rows && pl_name_in_group((*column)->name, "grads"))
            return true;
    return false;
}

static void *skip_input_gradients(const pl_column *column, void *context)
{
    (void)context;
    return pl_name_in_group(column->name, "input_grads") ? PL_SKIP_ROWS : PL_KEEP_ROWS;
}

static bool add_frames(apply *job, pl_table_reader *reader, pl_table *frame, pl_error *err)
{
    bool found = !job->checkpoint->model->params.count;
    int status;
    pl_table_reader_place(reader, skip_input_gradients, NULL);
    while ((status = pl_table_reader_next(reader, frame, err)) > 0) {
        found |= holds_gradients(frame);
        if (!count_examples(job, frame, err) || (holds_gradients(frame) && !pl_gradients_add(&job->sum, frame, err)))
            return pl_fail_in(err, "%s", pl_table_reader_name(reader));
    }
    return status == 0 && (found || pl_fail(err, "%s: /grads is missing", pl_table_reader_name(reader)));
}

static bool add_file(apply *job, const char *path, pl_error *err)
{
    pl_table frame = {0};
    pl_table_reader *reader = pl_table_reader_open(path, "gradients", err);
    bool ok = reader && checkpoint_require_model(reader, job->checkpoint->model, job->input, err) &&
              add_frames(job, reader, &frame, err);
    pl_table_free(&frame);
    pl_table_reader_free(reader);
    return ok;
}

static bool run(void *context, pl_error *err)
{
    apply *job = context;
    job->checkpoint = pl_checkpoint_load(job->input, true, err);
    if (!job->checkpoint)
        return false;
    cli_apply_optimizer(job->checkpoint, &job->settings);
    pl_gradients_init(&job->sum, job->checkpoint->model);
    bool ok = true;
    pl_each(path, &job->files)
        ok = ok && add_file(job, *path, err);
    ok = ok && pl_optimizer_can_learn(job->checkpoint, err);
    pl_pool *pool = ok ? pl_pool_new((int)PL_MIN(job->threads, pl_available_threads()), err) : NULL;
    ok = pool && pl_optimizer_step(job->checkpoint, &job->sum, job->examples, pool, err) &&
         pl_checkpoint_save(job->checkpoint, job->output, err);
    pl_pool_free(pool);
    pl_gradients_free(&job->sum);
    pl_checkpoint_free(job->checkpoint);
    return ok;
}

int checkpoint_apply(int argc, char **argv)
{
    apply job = {.threads = 1};
    const cli_option options[] = {
        CHECKPOINT_OPTION(&job.input, "the weights that the gradients belong to"),
        CLI_OUTPUT(&job.output),
        {"threads", 'j', CLI_COUNT, &job.threads, "N", "use up to N threads (default 1)"},
        {"device", 0, CLI_TEXT, &job.device, "NAME", "as in train, though this one step is always taken on the CPU"},
        CLI_OPTIMIZER_OPTIONS(&job.settings),
        {0},
    };
    const cli_tool tool = {
        "checkpoint apply", "-c CKPT [OPTION]... [GRADIENTS]...",
        "Takes one optimiser step on the mean gradient of all the examples in GRADIENTS.\n"
        "The checkpoint keeps the optimiser's settings and state for the next step.",
        "  run-backward -c start.h5 train.h5 | checkpoint apply -c start.h5 --optimizer sgd --lr 0.1 -o next.h5",
        options};
    job.files = cli_parse(&tool, argc, argv);
    if (!job.input)
        cli_usage_error("give the checkpoint with -c");
    cli_check_device(job.device);
    int status = cli_run(run, &job);
    pl_release(&job.settings);
    return status;
}
