/* Adds up the parameters' gradients. As on the CPU, they wait until the backward pass ends, when all the rows that used
 * a weight make one product. */
#include "engine/cuda/state.h"

enum { MOST_PACKED_FLOATS = 32 << 20 }; /* more factors than this are multiplied in parts */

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
    sink.keys = keyed ? (param->size - sink.offset) / PL_MAX(sink.size, 1) : 1;
    return sink;
}

/* Lists the frames of the sink's launches in `frames`, and gives the number of their rows. */
static int64_t list_frames(pl_cuda *cuda, const pl_cuda_sink *sink)
{
    int64_t rows = 0;
    cuda->frames.count = 0;
    pl_each(waiting, &sink->stage->waiting) {
        int64_t own = pl_cuda_rows(cuda, waiting->launch, &waiting->frame, sink->rows);
        if (!own || !(waiting->frame.wanted & sink->arguments.serves))
            continue;
        pl_push(&cuda->frames, waiting->frame);
        pl_last(&cuda->frames).before = (uint32_t)rows;
        rows += own;
    }
    return rows;
}

static void find_sinks(pl_cuda *cuda, const pl_cuda_stage *prepared)
{
    const pl_stage *stage = prepared->stage;
    pl_each(ref, &stage->sinks) {
        pl_cuda_sink sink = {.arguments = describe_sink(cuda, stage, *ref), .stage = prepared};
        pl_gpu_sink *s = &sink.arguments;
        sink.rows = stage->program.ops.at[s->x].rows;
        s->rows = pl_cuda_count_of(stage, sink.rows);
        int64_t count = list_frames(cuda, &sink) * s->matrix.runs;
        if (count > INT32_MAX) /* their entries alone would take 32 GiB */
            pl_out_of_memory(SIZE_MAX);
        s->count = (int32_t)count;
        s->frames = (int32_t)cuda->frames.count;
        s->groups = (int32_t)PL_MIN(s->keys, count);
        if (s->size && count)
            pl_push(&cuda->sinks, sink);
    }
}

static void list_entries(pl_cuda *cuda)
{
    int64_t words = 0;
    pl_each(sink, &cuda->sinks) /* an entry takes two, and so does a key that is sorted */
        words += (int64_t)sink->arguments.count * (sink->arguments.key == PL_NO_REF ? 2 : 4);
    pl_gpu_address next = pl_cuda_scratch(cuda, PL_BUFFER_ENTRIES, uint64_t, words);
    int64_t first_wave = cuda->queue.end_wave;
    pl_each(sink, &cuda->sinks) {
        pl_gpu_sink *s = &sink->arguments;
        uint64_t bytes = (uint64_t)s->count * sizeof(pl_gpu_entry);
        s->entries = next;
        s->order = s->key == PL_NO_REF ? 0 : next + bytes;
        next += s->order ? 2 * bytes : bytes;
        cuda->queue.wave = first_wave;
        list_frames(cuda, sink);
        pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_list_entries], pl_blocks_for(s->count, PL_GPU_THREADS),
                     cuda->frames.at, cuda->frames.count * sizeof(pl_gpu_frame))
            ->sink = *s;
        cuda->queue.wave++;
        if (s->order)
            s->order = pl_cuda_sort(cuda, s->order, s->count);
        sink->next_wave = cuda->queue.wave;
    }
}

/* The floats of a parameter that a sink may write: `lines` runs of `length`, `stride` apart. */
typedef struct {
    int64_t first, lines, length, stride;
} region;

static region region_of(const pl_gpu_sink *s)
{
    const pl_gpu_matrix *m = &s->matrix;
    if (s->order || s->d == PL_NO_REF)
        return (region){s->offset, 1, s->keys * s->size, 0};
    return m->input_stride == 1 ? (region){s->offset, m->outputs, m->inputs, m->output_stride}
                                : (region){s->offset, m->inputs, m->outputs, m->input_stride};
}

/* Whether they might write the same float. The layers of a stacked parameter do not, nor the parts of a split weight.
 */
static bool may_collide(const pl_gpu_sink *one, const pl_gpu_sink *other)
{
    if (one->gradient != other->gradient)
        return false;
    region a = region_of(one->offset < other->offset ? one : other);
    region b = region_of(one->offset < other->offset ? other : one);
    int64_t gap = b.first - a.first;
    bool side_by_side = a.stride == b.stride && gap >= a.length && gap + b.length <= a.stride;
    return !side_by_side && gap < (a.lines - 1) * a.stride + a.length;
}

/* Goes to the first wave from `wave` on in which the sink may write. */
static void take_turn(pl_cuda *cuda, pl_cuda_sink *sink, int64_t wave)
{
    for (const pl_cuda_sink *earlier = cuda->sinks.at; earlier < sink; earlier++)
        if (earlier->next_wave > wave && may_collide(&earlier->arguments, &sink->arguments))
            wave = earlier->next_wave;
    cuda->queue.wave = wave;
    sink->next_wave = wave + 1;
}

static void add_columns(pl_cuda *cuda, pl_cuda_sink *sink)
{
    enum { TERMS_FOR_A_THREAD = 8 };
    pl_gpu_sink *s = &sink->arguments;
    for (s->columns = PL_GPU_LEAST_COLUMNS; s->columns < PL_MIN(s->size, PL_GPU_THREADS); s->columns *= 2)
        if (s->count / s->groups > TERMS_FOR_A_THREAD * PL_GPU_THREADS / (2 * s->columns))
            break;
    take_turn(cuda, sink, sink->next_wave);
    pl_cuda_add(cuda, PL_GPU_sink_columns, s->groups * pl_blocks_for(s->size, s->columns))->sink = *s;
}

static int64_t packed_stride(const pl_gpu_sink *s)
{
    return PL_ROUND_UP(s->matrix.inputs, PL_BLAS_ALIGNMENT) + PL_ROUND_UP(s->matrix.outputs, PL_BLAS_ALIGNMENT);
}

static int64_t packed_at_once(const pl_gpu_sink *s)
{
    return s->d == PL_NO_REF ? 0 : PL_MIN(s->count, PL_MAX(MOST_PACKED_FLOATS / packed_stride(s), 1));
}

/* The part of PACKED that is in use, since a wave that waited for all its earlier users. */
typedef struct {
    int64_t used, size, first_wave;
} packing;

/* cuBLAS goes last, so that it does not cut a persistent launch in two. */
static void finish_packed(pl_cuda *cuda, packing *p)
{
    pl_each(gemm, &cuda->gemms)
        pl_cuda_add_gemm(cuda, *gemm);
    cuda->gemms.count = 0;
    pl_queue_fence(&cuda->queue);
    *p = (packing){0, p->size, cuda->queue.wave};
}

static void add_outer(pl_cuda *cuda, pl_cuda_sink *sink, packing *p)
{
    pl_gpu_sink s = sink->arguments;
    s.packed_d = PL_ROUND_UP(s.matrix.inputs, PL_BLAS_ALIGNMENT);
    s.packed_stride = packed_stride(&s);
    for (; s.end_packed < s.count; s.first_packed = s.end_packed) {
        int32_t lines = (int32_t)PL_MIN(packed_at_once(&s), s.count - s.first_packed);
        if (p->used + lines * s.packed_stride > p->size)
            finish_packed(cuda, p);
        s.packed = pl_cuda_at(cuda, PL_BUFFER_PACKED, float, p->used);
        s.end_packed += lines;
        p->used += lines * s.packed_stride;
        cuda->queue.wave = PL_MAX(sink->next_wave, p->first_wave);
        pl_cuda_add(cuda, PL_GPU_pack_entries, pl_blocks_for(lines, PL_GPU_THREADS / PL_WARP))->sink = s;
        take_turn(cuda, sink, cuda->queue.wave + 1);
        pl_cuda_add_outer(cuda, &s);
    }
}

static void drain_found(pl_cuda *cuda)
{
    packing p = {0};
    pl_each(sink, &cuda->sinks) {
        int64_t floats = packed_at_once(&sink->arguments) * packed_stride(&sink->arguments);
        p.size = PL_MAX(PL_MIN(p.size + floats, MOST_PACKED_FLOATS), PL_MAX(p.size, floats));
    }
    pl_cuda_scratch(cuda, PL_BUFFER_PACKED, float, p.size);
    list_entries(cuda);
    pl_each(sink, &cuda->sinks)
        if (sink->arguments.d == PL_NO_REF)
            add_columns(cuda, sink);
        else
            add_outer(cuda, sink, &p);
    finish_packed(cuda, &p);
}

/* Rows that another branch took add nothing, and are not counted. */
static double count_flops(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    pl_gpu_entry *entries = pl_new(pl_gpu_entry, (size_t)sink->count);
    double flops = 0;
    pl_cuda_read(cuda, entries, sink->entries, (size_t)sink->count * sizeof *entries);
    for (int64_t i = 0; i < sink->count; i++)
        flops += entries[i].x ? 2 * (double)sink->size : 0;
    free(entries);
    return flops;
}

void pl_cuda_drain_sinks(pl_cuda *cuda)
{
    cuda->sinks.count = 0;
    pl_each(prepared, &cuda->waiting) {
        pl_meter *meter = (*prepared)->waiting.at->launch->meter;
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
