/* The parameters' gradients. As on the CPU, they wait until the backward pass ends, when all the rows that used a
 * weight make one product. Marks on the device say which rows of a table they hold. */
#include "cuda/state.h"
#include "weights/tensors.h"

pl_gpu_step pl_cuda_step_argument(const pl_cuda *cuda)
{
    const pl_gpu_buffer *buffers = cuda->buffers;
    return (pl_gpu_step){.params = buffers[PL_BUFFER_PARAMS].at,
                         .owners = buffers[PL_BUFFER_OWNERS].at,
                         .squares = buffers[PL_BUFFER_SQUARES].at,
                         .verdicts = buffers[PL_BUFFER_VERDICTS].at,
                         .marks = buffers[PL_BUFFER_MARKS].at,
                         .gradients = buffers[PL_BUFFER_GRADIENTS].at,
                         .weights = buffers[PL_BUFFER_WEIGHTS].at};
}

static void lay_out_gradients(pl_cuda *cuda)
{
    const pl_model *model = cuda->model;
    pl_ints owners = {0};
    pl_each(param, &model->params) {
        pl_shape row = pl_row_shape(&param->shape);
        int64_t size = pl_shape_size(&param->shape);
        pl_push(&cuda->params,
                (pl_gpu_param){param->offset, size, pl_shape_size(&row), cuda->mark_count, (int64_t)owners.count});
        cuda->mark_count += 1 + pl_row_count(&param->shape);
        for (int64_t chunk = pl_blocks_for(size, PL_GPU_CHUNK); chunk--;)
            pl_push(&owners, (int32_t)(param - model->params.at));
    }
    cuda->chunk_count = (int64_t)owners.count;
    pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_PARAMS], &cuda->params);
    pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_OWNERS], &owners);
    pl_release(&owners);
    pl_cuda_scratch(cuda, PL_BUFFER_SQUARES, double, cuda->chunk_count);
    pl_cuda_scratch(cuda, PL_BUFFER_VERDICTS, pl_gpu_verdict, cuda->params.count);
    pl_cuda_scratch(cuda, PL_BUFFER_MARKS, uint8_t, cuda->mark_count);
    pl_gpu_fill(&cuda->gpu, pl_cuda_scratch(cuda, PL_BUFFER_GRADIENTS, float, model->weight_count), 0,
                (size_t)model->weight_count * sizeof(float));
}

void pl_cuda_clear_gradients(pl_cuda *cuda)
{
    pl_gpu_step step = pl_cuda_step_argument(cuda);
    if (cuda->params.count)
        pl_cuda_launch(cuda, PL_KERNEL_clear_gradients, cuda->chunk_count, &step);
    else
        lay_out_gradients(cuda);
    pl_gpu_fill(&cuda->gpu, cuda->buffers[PL_BUFFER_MARKS].at, 0, (size_t)cuda->mark_count);
}

/* A table stays sparse for as long as it is only used row by row. */
static pl_gpu_sink describe_sink(const pl_cuda *cuda, const pl_stage *stage, pl_ref ref)
{
    const pl_program *program = &stage->program;
    const pl_op *op = &program->ops.at[ref];
    const pl_gpu_param *param = &cuda->params.at[pl_sink_param(op)];
    bool outer = op->code == PL_OP_SINK_OUTER;
    bool keyed = op->input_count > 1 + outer;
    bool table = keyed || (!outer && cuda->model->params.at[op->index].axis_vocab[0] >= 0);
    pl_gpu_sink sink = {.gradient = pl_cuda_at(cuda, PL_BUFFER_GRADIENTS, float, param->offset),
                        .marks = pl_cuda_at(cuda, PL_BUFFER_MARKS, uint8_t, param->first_mark),
                        .serves = stage->serves.at[ref],
                        .offset = op->offset,
                        .size = op->size,
                        .width = table ? param->width : 0,
                        .runs = 1,
                        .block = op->block,
                        .x = pl_input(program, op, 0),
                        .d = outer ? pl_input(program, op, 1) : PL_NO_REF,
                        .key = keyed ? pl_input(program, op, 1 + outer) : PL_NO_REF};
    if (outer) {
        sink.offset = op->weight.offset;
        sink.size = op->weight.inputs * op->weight.outputs;
        sink.input_stride = op->weight.input_stride;
        sink.output_stride = op->weight.output_stride;
        sink.inputs = (int32_t)op->weight.inputs;
        sink.outputs = (int32_t)op->weight.outputs;
        sink.runs = (int32_t)(program->ops.at[sink.x].size / PL_MAX(sink.inputs, 1));
    }
    sink.keys = (param->size - sink.offset) / PL_MAX(sink.size, 1);
    return sink;
}

static void drain(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    if (sink->key != PL_NO_REF)
        pl_cuda_launch(cuda, PL_KERNEL_sink_keyed, sink->count * pl_blocks_for(sink->size, PL_GPU_CHUNK), sink);
    else if (sink->d == PL_NO_REF)
        pl_cuda_launch(cuda, PL_KERNEL_sink_columns, pl_blocks_for(sink->size, PL_WARP), sink);
    else
        pl_cuda_launch(cuda, PL_KERNEL_sink_outer,
                       pl_blocks_for(sink->inputs, PL_GPU_TILE) * pl_blocks_for(sink->outputs, PL_GPU_TILE), sink);
}

/* Rows that another branch took add nothing, and are not counted. */
static double count_flops(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    pl_gpu_entry *entries = pl_new(pl_gpu_entry, (size_t)sink->count);
    double flops = 0;
    pl_gpu_read(&cuda->gpu, entries, sink->entries, (size_t)sink->count * sizeof *entries);
    for (int64_t i = 0; i < sink->count; i++)
        flops += entries[i].key < 0 ? 0 : 2 * (double)sink->size;
    free(entries);
    return flops;
}

void pl_cuda_drain_sinks(pl_cuda *cuda, const pl_cuda_stage *prepared)
{
    pl_meter *meter = prepared->meter;
    double start = pl_cuda_clock(cuda, meter);
    int64_t rows = (int64_t)pl_last(&prepared->waiting).rows_before + pl_last(&prepared->waiting).count;
    pl_gpu_address frames = pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_FRAMES], &prepared->waiting);
    uint64_t wanted = 0;
    pl_each(frame, &prepared->waiting)
        wanted |= frame->wanted;
    pl_each(ref, &prepared->stage->sinks) {
        pl_gpu_sink sink = describe_sink(cuda, prepared->stage, *ref);
        if (!(sink.serves & wanted) || !sink.size)
            continue;
        sink.frames = frames;
        sink.count = rows * sink.runs;
        sink.entries = pl_cuda_scratch(cuda, PL_BUFFER_ENTRIES, pl_gpu_entry, sink.count);
        pl_cuda_launch(cuda, PL_KERNEL_list_entries, (int64_t)prepared->waiting.count, &sink);
        drain(cuda, &sink);
        if (meter && sink.d != PL_NO_REF)
            meter->flops[PL_BACKWARD] += count_flops(cuda, &sink);
    }
    if (meter)
        meter->seconds[PL_BACKWARD] += pl_cuda_clock(cuda, meter) - start;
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

void pl_cuda_add_gradients(pl_cuda *cuda, pl_gradients *gradients)
{
    pl_fill(&cuda->marks, (size_t)cuda->mark_count, 0);
    pl_gpu_read(&cuda->gpu, cuda->marks.at, cuda->buffers[PL_BUFFER_MARKS].at, cuda->marks.count);
    list_held(cuda);
    pl_cuda_gather(cuda, cuda->buffers[PL_BUFFER_GRADIENTS].at, cuda->floats.at);
    if (cuda->gpu.status)
        return;
    int32_t number = 0;
    pl_each(run, &cuda->runs) {
        while (run->from >= cuda->params.at[number].offset + cuda->params.at[number].size)
            number++;
        const pl_gpu_param *param = &cuda->params.at[number];
        if (cuda->marks.at[param->first_mark])
            pl_gradient_densify(gradients, number, true);
        int64_t place = pl_gradient_row(gradients, number, (int32_t)((run->from - param->offset) / param->width));
        for (int64_t i = 0; i < run->size; i++)
            gradients->of[number].values.at[place + i] += cuda->floats.at[run->to + i];
    }
}
