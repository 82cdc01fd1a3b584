/* The parameters' gradients on the card. Marks say which rows of a table they hold. */
#include "engine/cuda/state.h"
#include "model/weights/tensors.h"

pl_gpu_step pl_cuda_step_argument(const pl_cuda *cuda)
{
    const pl_gpu_buffer *buffers = cuda->buffers;
    return (pl_gpu_step){.chunks = buffers[PL_BUFFER_CHUNKS].at,
                         .marks = buffers[PL_BUFFER_MARKS].at,
                         .gradients = buffers[PL_BUFFER_GRADIENTS].at,
                         .weights = buffers[PL_BUFFER_WEIGHTS].at};
}

static void add_chunks(pl_cuda *cuda, const pl_cuda_param *param, int64_t first, int64_t end, int32_t part)
{
    for (; first < end; first += PL_GPU_CHUNK) {
        /* A row that is longer than a chunk counts as its last PL_GPU_CHUNK floats, so that places fit in 32 bits. */
        int64_t width = PL_MIN(param->width, PL_GPU_CHUNK), left = param->width - first % param->width;
        pl_push(&cuda->chunks, (pl_gpu_chunk){.offset = param->offset + first,
                                              .whole = param->first_mark,
                                              .row = param->first_mark + 1 + first / param->width,
                                              .into = (uint32_t)(width - PL_MIN(left, width)),
                                              .width = (uint32_t)width,
                                              .size = (int32_t)PL_MIN(end - first, PL_GPU_CHUNK),
                                              .part = part});
    }
}

void pl_cuda_cut_chunks(pl_cuda *cuda)
{
    size_t next = 0;
    cuda->chunks.count = 0;
    pl_each(param, &cuda->params) {
        int64_t done = 0;
        for (; next < cuda->parts.count && cuda->parts.at[next].param == param - cuda->params.at; next++) {
            const struct pl_step_part *part = &cuda->parts.at[next];
            add_chunks(cuda, param, done, part->first, -1);
            done = part->first + part->count;
            add_chunks(cuda, param, part->first, done, (int32_t)next);
        }
        add_chunks(cuda, param, done, param->size, -1);
    }
    pl_queue_flush(&cuda->queue); /* what is recorded is for the old ones */
    pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_CHUNKS], &cuda->chunks);
}

static void lay_out_gradients(pl_cuda *cuda)
{
    const pl_model *model = cuda->model;
    int64_t marks = 0;
    cuda->params.count = 0;
    pl_each(param, &model->params) {
        pl_shape row = pl_row_shape(&param->shape);
        pl_push(&cuda->params,
                (pl_cuda_param){param->offset, pl_shape_size(&param->shape), pl_shape_size(&row), marks});
        marks += 1 + pl_row_count(&param->shape);
    }
    pl_fill(&cuda->marks, PL_ROUND_UP((size_t)marks, sizeof(uint32_t)), 0);
    pl_cuda_reserve(cuda, PL_BUFFER_MARKS, cuda->marks.count);
    pl_cuda_cut_chunks(cuda);
    size_t bytes = (size_t)model->weight_count * sizeof(float);
    pl_cuda_fill(cuda, pl_cuda_reserve(cuda, PL_BUFFER_GRADIENTS, bytes), 0, bytes);
    cuda->has_gradients = cuda->gradients_zero = true;
}

void pl_cuda_clear_gradients(pl_cuda *cuda)
{
    if (!cuda->has_gradients)
        lay_out_gradients(cuda);
    if (!cuda->gradients_zero) {
        pl_cuda_add(cuda, PL_GPU_clear_gradients, (int64_t)cuda->chunks.count)->step = pl_cuda_step_argument(cuda);
        pl_queue_fence(&cuda->queue);
    }
    pl_cuda_fill(cuda, cuda->buffers[PL_BUFFER_MARKS].at, 0, cuda->marks.count);
    cuda->gradients_zero = false;
}

/* Lists the rows that are held, parameter after parameter. */
static void list_held(pl_cuda *cuda)
{
    int64_t total = 0;
    cuda->runs.count = 0;
    pl_each(param, &cuda->params) {
        const uint8_t *marks = cuda->marks.at + param->first_mark;
        for (int64_t row = 0; row * param->width < param->size; row++)
            if (marks[0] || marks[1 + row]) {
                pl_push(&cuda->runs, (pl_gpu_run){param->offset + row * param->width, total, param->width});
                total += param->width;
            }
    }
    pl_reserve(&cuda->floats, (size_t)total);
}

bool pl_cuda_add_gradients(pl_cuda *cuda, pl_gradients *gradients, pl_fault *fault, pl_error *err)
{
    pl_cuda_read(cuda, cuda->marks.at, cuda->buffers[PL_BUFFER_MARKS].at, cuda->marks.count);
    list_held(cuda);
    if (!pl_cuda_gather(cuda, cuda->buffers[PL_BUFFER_GRADIENTS].at, cuda->floats.at, fault, err))
        return false;
    int32_t number = 0;
    pl_each(run, &cuda->runs) {
        while (run->from >= cuda->params.at[number].offset + cuda->params.at[number].size)
            number++;
        const pl_cuda_param *param = &cuda->params.at[number];
        if (cuda->marks.at[param->first_mark])
            pl_gradient_densify(gradients, number, true);
        int64_t place = pl_gradient_row(gradients, number, (int32_t)((run->from - param->offset) / param->width));
        for (int64_t i = 0; i < run->size; i++)
            gradients->of[number].values.at[place + i] += cuda->floats.at[run->to + i];
    }
    return true;
}
