/* The weights and the optimiser's state, which stay on the device from one step to the next. */
#include "weights/step.h"

#include "cuda/state.h"

static size_t weight_bytes(const pl_cuda *cuda)
{
    return (size_t)cuda->model->weight_count * sizeof(float);
}

void pl_cuda_send_weights(pl_cuda *cuda)
{
    if (cuda->has_weights)
        return;
    pl_gpu_upload(&cuda->gpu, &cuda->buffers[PL_BUFFER_WEIGHTS], cuda->weights, weight_bytes(cuda));
    cuda->has_weights = !cuda->gpu.status;
}

static bool read_verdicts(pl_cuda *cuda, pl_error *err)
{
    pl_gpu_read(&cuda->gpu, cuda->verdicts.at, cuda->buffers[PL_BUFFER_VERDICTS].at,
                cuda->verdicts.count * sizeof *cuda->verdicts.at);
    return pl_gpu_ok(&cuda->gpu, err);
}

static bool measure(pl_step *step, pl_error *err)
{
    pl_cuda *cuda = step->context;
    pl_optimizer *optimizer = &step->checkpoint->optimizer;
    cuda->verdicts.count = 0;
    while (cuda->verdicts.count < cuda->params.count)
        pl_push(&cuda->verdicts, (pl_gpu_verdict){.rate = -1});
    pl_each(part, &optimizer->parts)
        cuda->verdicts.at[part->param].rate = part->rate;
    pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_VERDICTS], &cuda->verdicts);
    pl_gpu_step argument = pl_cuda_step_argument(cuda);
    pl_cuda_launch(cuda, PL_KERNEL_measure_chunks, cuda->chunk_count, &argument);
    pl_cuda_launch(cuda, PL_KERNEL_measure_params, (int64_t)cuda->params.count, &argument);
    if (!read_verdicts(cuda, err))
        return false;
    pl_each(part, &optimizer->parts)
        part->squares = cuda->verdicts.at[part->param].squares;
    return true;
}

/* Only a trial is waited for, so the host goes on to the next batch while the device updates the weights. */
static bool update(pl_step *step, pl_error *err)
{
    pl_cuda *cuda = step->context;
    pl_gpu_step argument = pl_cuda_step_argument(cuda);
    argument.constants = step->constants;
    argument.formula = (int32_t)step->formula;
    argument.trial = step->trial;
    int moments = pl_formula_moments(step->formula);
    for (int i = 0; i < moments; i++) {
        pl_gpu_buffer *buffer = &cuda->buffers[PL_BUFFER_MOMENTS + i];
        if (i >= cuda->moment_count)
            pl_gpu_upload(&cuda->gpu, buffer, step->checkpoint->moments[i].at, weight_bytes(cuda));
        argument.moments[i] = buffer->at;
    }
    pl_cuda_launch(cuda, PL_KERNEL_update, cuda->chunk_count, &argument);
    if (!(step->trial ? read_verdicts(cuda, err) : pl_gpu_ok(&cuda->gpu, err)))
        return false;
    cuda->moment_count = moments;
    cuda->stepped |= !step->trial;
    pl_each(part, &step->checkpoint->optimizer.parts)
        part->overflowed = cuda->verdicts.at[part->param].overflowed;
    return true;
}

bool pl_cuda_step(pl_device *device, pl_checkpoint *checkpoint, int64_t examples, pl_error *err)
{
    pl_step step = {.checkpoint = checkpoint, .measure = measure, .update = update, .context = device};
    return pl_step_take(&step, examples, err);
}

bool pl_cuda_fetch(pl_device *device, pl_checkpoint *checkpoint, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    if (!cuda->stepped)
        return true;
    pl_gpu_read(&cuda->gpu, checkpoint->weights.at, cuda->buffers[PL_BUFFER_WEIGHTS].at, weight_bytes(cuda));
    for (int i = 0; i < cuda->moment_count; i++)
        pl_gpu_read(&cuda->gpu, checkpoint->moments[i].at, cuda->buffers[PL_BUFFER_MOMENTS + i].at, weight_bytes(cuda));
    cuda->stepped = cuda->gpu.status;
    return pl_gpu_ok(&cuda->gpu, err);
}
