/* The parameters' gradients. As on the CPU, they wait until the backward pass ends, when all the rows that used a
 * weight make one product. Marks on the card say which rows of a table they hold. */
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

static void cut_chunks(pl_cuda *cuda, int32_t number)
{
    const pl_cuda_param *param = &cuda->params.at[number];
    for (int64_t first = 0; first < param->size; first += PL_GPU_CHUNK) {
        /* No chunk can tell a row from the last part of it, which is short enough to count in 32 bits. */
        int64_t width = PL_MIN(param->width, PL_GPU_CHUNK), left = param->width - first % param->width;
        pl_push(&cuda->chunks, (pl_gpu_chunk){.offset = param->offset + first,
                                              .whole = param->first_mark,
                                              .row = param->first_mark + 1 + first / param->width,
                                              .into = (uint32_t)(width - PL_MIN(left, width)),
                                              .width = (uint32_t)width,
                                              .size = (int32_t)PL_MIN(param->size - first, PL_GPU_CHUNK),
                                              .param = number});
    }
}

static void lay_out_gradients(pl_cuda *cuda)
{
    const pl_model *model = cuda->model;
    int64_t marks = 0;
    cuda->params.count = cuda->chunks.count = 0;
    pl_each(param, &model->params) {
        pl_shape row = pl_row_shape(&param->shape);
        pl_push(&cuda->params,
                (pl_cuda_param){param->offset, pl_shape_size(&param->shape), pl_shape_size(&row), marks});
        marks += 1 + pl_row_count(&param->shape);
        cut_chunks(cuda, (int32_t)(param - model->params.at));
    }
    pl_fill(&cuda->marks, PL_ROUND_UP((size_t)marks, sizeof(uint32_t)), 0);
    pl_cuda_reserve(cuda, PL_BUFFER_MARKS, cuda->marks.count);
    pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_CHUNKS], &cuda->chunks);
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

/* A table stays sparse for as long as it is only used row by row. */
static pl_gpu_sink describe_sink(const pl_cuda *cuda, const pl_stage *stage, pl_ref ref)
{
    const pl_program *program = &stage->program;
    const pl_op *op = &program->ops.at[ref];
    const pl_cuda_param *param = &cuda->params.at[pl_sink_param(op)];
    bool outer = op->code == PL_OP_SINK_OUTER;
    bool keyed = op->input_count > 1 + outer;
    bool table = keyed || (!outer && cuda->model->params.at[op->index].axis_vocab[0] >= 0);
    pl_gpu_sink sink = {.gradient = pl_cuda_at(cuda, PL_BUFFER_GRADIENTS, float, param->offset),
                        .marks = pl_cuda_at(cuda, PL_BUFFER_MARKS, uint8_t, param->first_mark),
                        .serves = stage->serves.at[ref],
                        .offset = op->offset,
                        .size = op->size,
                        .width = table ? param->width : 0,
                        .matrix.runs = 1,
                        .block = op->block,
                        .x = pl_input(program, op, 0),
                        .d = outer ? pl_input(program, op, 1) : PL_NO_REF,
                        .key = keyed ? pl_input(program, op, 1 + outer) : PL_NO_REF};
    if (outer) {
        sink.offset = op->weight.offset;
        sink.size = op->weight.inputs * op->weight.outputs;
        sink.matrix = pl_cuda_matrix(cuda, &op->weight, program->ops.at[sink.x].size / PL_MAX(op->weight.inputs, 1));
    }
    sink.keys = (param->size - sink.offset) / PL_MAX(sink.size, 1);
    return sink;
}

static void find_sinks(pl_cuda *cuda, const pl_cuda_stage *prepared)
{
    const pl_stage *stage = prepared->stage;
    int64_t rows = (int64_t)pl_last(&prepared->waiting).rows_before + pl_last(&prepared->waiting).count;
    uint64_t wanted = 0;
    pl_each(frame, &prepared->waiting)
        wanted |= frame->wanted;
    pl_each(ref, &stage->sinks) {
        pl_cuda_sink sink = {describe_sink(cuda, stage, *ref), prepared, pl_sink_param(&stage->program.ops.at[*ref])};
        sink.arguments.count = rows * sink.arguments.matrix.runs;
        if (sink.arguments.serves & wanted && sink.arguments.size && sink.arguments.count)
            pl_push(&cuda->sinks, sink);
    }
}

static void list_entries(pl_cuda *cuda)
{
    int64_t total = 0;
    pl_each(sink, &cuda->sinks)
        total += sink->arguments.count;
    pl_gpu_address entries = pl_cuda_scratch(cuda, PL_BUFFER_ENTRIES, pl_gpu_entry, total);
    pl_queue_fence(&cuda->queue);
    pl_each(sink, &cuda->sinks) {
        size_t frames = sink->stage->waiting.count;
        sink->arguments.entries = entries;
        entries += (uint64_t)sink->arguments.count * sizeof(pl_gpu_entry);
        pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_list_entries], (int64_t)frames, sink->stage->waiting.at,
                     frames * sizeof(pl_gpu_frame))
            ->sink = sink->arguments;
    }
}

static bool goes_to_blas(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    return sink->key == PL_NO_REF && sink->d != PL_NO_REF && pl_cuda_outer_suits_blas(cuda, sink);
}

static void drain(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    if (sink->key != PL_NO_REF)
        pl_cuda_add(cuda, PL_GPU_sink_keyed, sink->count * pl_blocks_for(sink->size, PL_GPU_CHUNK))->sink = *sink;
    else if (sink->d == PL_NO_REF)
        pl_cuda_add(cuda, PL_GPU_sink_columns, pl_blocks_for(sink->size, PL_GPU_COLUMNS))->sink = *sink;
    else
        pl_cuda_add_outer(cuda, sink);
}

/* Sinks run at once, but those of one parameter take turns. */
static void drain_found(pl_cuda *cuda)
{
    list_entries(cuda);
    int64_t first_wave = cuda->queue.end_wave;
    pl_fill(&cuda->turns, cuda->params.count, 0);
    pl_each(sink, &cuda->sinks)
        if (!goes_to_blas(cuda, &sink->arguments)) {
            cuda->queue.wave = first_wave + cuda->turns.at[sink->param]++;
            drain(cuda, &sink->arguments);
        }
    pl_each(sink, &cuda->sinks)
        if (goes_to_blas(cuda, &sink->arguments))
            pl_cuda_add_outer_by_blas(cuda, &sink->arguments);
    pl_queue_fence(&cuda->queue);
}

/* Rows that another branch took add nothing, and are not counted. */
static double count_flops(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    pl_gpu_entry *entries = pl_new(pl_gpu_entry, (size_t)sink->count);
    double flops = 0;
    pl_cuda_read(cuda, entries, sink->entries, (size_t)sink->count * sizeof *entries);
    for (int64_t i = 0; i < sink->count; i++)
        flops += entries[i].key < 0 ? 0 : 2 * (double)sink->size;
    free(entries);
    return flops;
}

void pl_cuda_drain_sinks(pl_cuda *cuda)
{
    cuda->sinks.count = 0;
    pl_each(prepared, &cuda->waiting) {
        pl_meter *meter = (*prepared)->meter;
        find_sinks(cuda, *prepared);
        if (!meter)
            continue;
        double start = pl_cuda_clock(cuda, meter);
        drain_found(cuda);
        meter->seconds[PL_BACKWARD] += pl_cuda_clock(cuda, meter) - start;
        pl_each(sink, &cuda->sinks)
            meter->flops[PL_BACKWARD] += sink->arguments.d == PL_NO_REF ? 0 : count_flops(cuda, &sink->arguments);
        cuda->sinks.count = 0;
    }
    drain_found(cuda);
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
