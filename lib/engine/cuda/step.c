/* The weights and the optimiser's state, which stay on the card from one step to the next. */
#include "engine/cuda/state.h"

static size_t weight_bytes(const pl_cuda *cuda)
{
    return (size_t)cuda->model->weight_count * sizeof(float);
}

void pl_cuda_send_weights(pl_cuda *cuda)
{
    if (cuda->has_weights)
        return;
    pl_queue_flush(&cuda->queue); /* what is recorded is for the old ones */
    pl_gpu_upload(&cuda->gpu, &cuda->buffers[PL_BUFFER_WEIGHTS], cuda->weights, weight_bytes(cuda));
    cuda->has_weights = !cuda->gpu.status;
}

/* A chunk must lie within one part, as the rows of a parameter may differ in their rates, or be frozen. */
static void follow_parts(pl_cuda *cuda, pl_checkpoint *checkpoint)
{
    pl_step_cut(checkpoint, NULL);
    const struct pl_step_part *parts = checkpoint->optimizer.parts.at;
    bool same = cuda->parts.count == checkpoint->optimizer.parts.count;
    for (size_t i = 0; same && i < cuda->parts.count; i++)
        same = parts[i].param == cuda->parts.at[i].param && parts[i].first == cuda->parts.at[i].first &&
               parts[i].count == cuda->parts.at[i].count;
    if (same)
        return;
    cuda->parts.count = 0;
    pl_append(&cuda->parts, parts, checkpoint->optimizer.parts.count);
    pl_cuda_cut_chunks(cuda);
}

/* The card measures the gradients, and the host goes on to the next batch. Only the update needs the answer. */
bool pl_cuda_start_step(pl_device *device, pl_checkpoint *checkpoint, int64_t examples, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    follow_parts(cuda, checkpoint);
    pl_gpu_step argument = pl_cuda_step_argument(cuda);
    argument.squares = pl_cuda_scratch(cuda, PL_BUFFER_FLAT, double, cuda->chunks.count);
    pl_cuda_add(cuda, PL_GPU_measure, (int64_t)cuda->chunks.count)->step = argument;
    pl_queue_fence(&cuda->queue);
    pl_queue_flush(&cuda->queue);
    pl_gpu_request(&cuda->gpu, argument.squares, cuda->chunks.count * sizeof(double));
    if (!pl_cuda_ok(cuda, err))
        return false;
    cuda->stepping = checkpoint;
    cuda->step_examples = examples;
    cuda->before_step = (pl_cuda_progress){checkpoint->steps++, checkpoint->epochs, checkpoint->batches_into_epoch};
    return true;
}

static bool measure(pl_step *step, pl_error *err)
{
    pl_cuda *cuda = step->context;
    pl_gpu_wait(&cuda->gpu);
    if (!pl_cuda_ok(cuda, err))
        return false;
    const double *squares = (const double *)(const void *)cuda->gpu.incoming.at;
    struct pl_step_part *parts = step->checkpoint->optimizer.parts.at;
    for (size_t i = 0; i < cuda->chunks.count; i++)
        if (cuda->chunks.at[i].part >= 0)
            parts[cuda->chunks.at[i].part].squares += squares[i];
    return true;
}

static void add_update(pl_cuda *cuda, const pl_optimizer *optimizer, pl_gpu_step argument)
{
    cuda->floats.count = 0;
    pl_each(part, &optimizer->parts)
        pl_append(&cuda->floats, ((float[]){part->rate, part->decay}), 2);
    pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_update], (int64_t)cuda->chunks.count, cuda->floats.at,
                 cuda->floats.count * sizeof(float))
        ->step = argument;
    pl_queue_fence(&cuda->queue);
}

static void try_update(pl_cuda *cuda, pl_optimizer *optimizer, pl_gpu_step argument)
{
    size_t bytes = optimizer->parts.count * sizeof(int32_t);
    int32_t *overflowed = pl_new(int32_t, optimizer->parts.count);
    argument.overflowed = pl_cuda_reserve(cuda, PL_BUFFER_FLAT, bytes);
    pl_cuda_fill(cuda, argument.overflowed, 0, bytes);
    pl_queue_fence(&cuda->queue);
    add_update(cuda, optimizer, argument);
    pl_cuda_read(cuda, overflowed, argument.overflowed, bytes);
    pl_each(part, &optimizer->parts)
        part->overflowed = overflowed[part - optimizer->parts.at];
    free(overflowed);
}

static bool update(pl_step *step, pl_error *err)
{
    pl_cuda *cuda = step->context;
    pl_gpu_step argument = pl_cuda_step_argument(cuda);
    argument.constants = step->constants;
    argument.formula = (int32_t)step->formula;
    int moments = pl_formula_moments(step->formula);
    for (int i = 0; i < moments; i++) {
        pl_gpu_buffer *buffer = &cuda->buffers[PL_BUFFER_MOMENTS + i];
        if (i >= cuda->moment_count)
            pl_gpu_upload(&cuda->gpu, buffer, step->checkpoint->moments[i].at, weight_bytes(cuda));
        argument.moments[i] = buffer->at;
    }
    if (step->trial)
        try_update(cuda, &step->checkpoint->optimizer, argument);
    else
        add_update(cuda, &step->checkpoint->optimizer, argument);
    pl_queue_flush(&cuda->queue); /* so that the card works while the host records the next pass */
    if (!pl_cuda_ok(cuda, err))
        return false;
    cuda->moment_count = moments;
    cuda->stepped |= !step->trial;
    cuda->gradients_zero = !step->trial;
    return true;
}

static void swap_progress(pl_checkpoint *checkpoint, pl_cuda_progress *other)
{
    pl_cuda_progress own = {checkpoint->steps, checkpoint->epochs, checkpoint->batches_into_epoch};
    checkpoint->steps = other->steps;
    checkpoint->epochs = other->epochs;
    checkpoint->batches_into_epoch = other->batches_into_epoch;
    *other = own;
}

bool pl_cuda_finish_step(pl_device *device, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_step step = {.checkpoint = cuda->stepping, .measure = measure, .update = update, .context = cuda};
    if (!cuda->stepping)
        return true;
    cuda->stepping = NULL;
    swap_progress(step.checkpoint, &cuda->before_step);
    if (!pl_step_take(&step, cuda->step_examples, err))
        return false;
    swap_progress(step.checkpoint, &cuda->before_step);
    return true;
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
    return pl_cuda_ok(cuda, err);
}
