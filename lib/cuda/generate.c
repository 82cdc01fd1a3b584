#include "cuda/generate.h"

#include "ir/print.h"

#include <inttypes.h>

_Static_assert(PL_AREA_ARGUMENT == 0 && (int)PL_AREA_COUNT == (int)PL_GPU_AREAS, "the kernels must know the areas");

typedef struct {
    pl_bytes *out;
    const pl_stage *stage;
    const pl_program *program;
    const pl_model *model;
} writer;

pl_gpu_place pl_cuda_place(const pl_stage *stage, const pl_model *model, pl_ref ref)
{
    const pl_place *place = &stage->places.at[ref];
    bool weight = place->area == PL_AREA_PARAM || place->area == PL_AREA_LOOKUP;
    return (pl_gpu_place){.start = place->area == PL_AREA_ARGUMENT ? place->index : place->start,
                          .stride = place->stride,
                          .offset = place->offset + (weight ? model->params.at[place->index].offset : 0),
                          .area = (int32_t)place->area,
                          .key = place->area == PL_AREA_LOOKUP ? place->key : PL_NO_REF,
                          .runs = place->runs};
}

static int64_t input_size(const writer *w, const pl_op *op, int which)
{
    return w->program->ops.at[pl_input(w->program, op, which)].size;
}

/* A pointer to the row's value. */
static void put_place(const writer *w, pl_ref ref)
{
    pl_gpu_place place = pl_cuda_place(w->stage, w->model, ref);
    if (place.area == PL_AREA_LOOKUP) {
        pl_printf(w->out, "(f.areas[%d] + %" PRId64 " + %" PRId64 " * run_named(*", place.area, place.offset,
                  place.stride);
        put_place(w, place.key);
        pl_printf(w->out, ", %d))", place.runs);
    } else if (place.area == PL_AREA_TILE && pl_cuda_tile_is_shared(w->stage)) {
        pl_printf(w->out, "(tile + %" PRId64 ")", place.start + place.offset);
    } else {
        pl_printf(w->out, "stored(f, row, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ")", place.area, place.start,
                  place.stride, place.offset);
    }
}

static void put_pointer(const writer *w, char name, pl_ref ref)
{
    pl_printf(w->out, "        float *%c = ", name);
    put_place(w, ref);
    pl_printf(w->out, ";\n");
}

static void put_map(const writer *w, const pl_op *op)
{
    pl_printf(w->out, "EACH(i, %" PRId64 ") y[i] = fn_%s(", op->size, pl_fns[op->index].name);
    for (int i = 0; i < op->input_count; i++)
        pl_printf(w->out, "%s%c[%s]", i ? ", " : "", 'a' + i, input_size(w, op, i) == 1 ? "0" : "i");
    pl_printf(w->out, ");");
}

/* A part that was computed in its place needs no copy. */
static void put_concat(const writer *w, const pl_op *op, const pl_place *whole)
{
    int64_t offset = 0;
    for (int part = 0; part < op->input_count; offset += input_size(w, op, part++)) {
        pl_ref ref = pl_input(w->program, op, part);
        const pl_place *place = &w->stage->places.at[ref];
        if (place->area == whole->area && place->start == whole->start && place->offset == whole->offset + offset)
            continue;
        pl_printf(w->out, "copy(y + %" PRId64 ", ", offset);
        put_place(w, ref);
        pl_printf(w->out, ", %" PRId64 "); ", input_size(w, op, part));
    }
}

static void put_merge(const writer *w, const pl_op *op)
{
    pl_printf(w->out, "copy(y, *");
    put_place(w, pl_input(w->program, op, 0));
    pl_printf(w->out, " != 0 ? ");
    put_place(w, pl_input(w->program, op, 1));
    pl_printf(w->out, " : ");
    put_place(w, pl_input(w->program, op, 2));
    pl_printf(w->out, ", %" PRId64 ");", op->size);
}

/* The number of indices along these axes, which have a bit each. */
static int64_t count_along(const pl_shape *shape, unsigned axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= axes >> axis & 1 ? shape->dim[axis] : 1;
    return count;
}

/* Adds the terms by which `counter`, counting through these axes, moves an address with these strides. */
static void put_terms(const writer *w, const pl_shape *shape, unsigned axes, char counter, const int64_t *strides)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1 && strides[axis])
            pl_printf(w->out, " + %c / %" PRId64 " %% %" PRId64 " * %" PRId64, counter,
                      count_along(shape, axes >> (axis + 1) << (axis + 1)), shape->dim[axis], strides[axis]);
}

static void put_remap(const writer *w, const pl_op *op)
{
    pl_printf(w->out, "EACH(i, %" PRId64 ") y[i] = a[%" PRId64, op->size, op->layout.offset);
    put_terms(w, &op->layout.shape, ~0U, 'i', op->layout.stride);
    pl_printf(w->out, "];");
}

/* The axes that threads can share without two of them meeting at one float: all but broadcasts, unless some overlap. */
static unsigned separate_axes(const pl_layout *layout)
{
    unsigned axes = 0;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t step = llabs(layout->stride[axis]);
        int64_t reach = 0; /* of the axes with steps that are no longer */
        if (!step || layout->shape.dim[axis] == 1)
            continue;
        for (int other = 0; other < layout->shape.rank; other++)
            if (other != axis && llabs(layout->stride[other]) <= step)
                reach += llabs(layout->stride[other]) * (layout->shape.dim[other] - 1);
        if (reach >= step)
            return 0;
        axes |= 1U << axis;
    }
    return axes;
}

static void put_unmap(const writer *w, const pl_op *op)
{
    const pl_shape *shape = &op->layout.shape;
    pl_printf(w->out, "EACH(i, %" PRId64 ") y[i] = 0;", op->size);
    if (!pl_shape_size(shape))
        return;
    unsigned shared = separate_axes(&op->layout);
    int64_t flat[PL_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        flat[axis] = count_along(shape, ~0U << (axis + 1));
    pl_printf(w->out,
              "\n        __syncthreads();\n        EACH(i, %" PRId64 ") for (int j = 0; j < %" PRId64
              "; j++) y[%" PRId64,
              count_along(shape, shared), count_along(shape, ~shared), op->layout.offset);
    put_terms(w, shape, shared, 'i', op->layout.stride);
    put_terms(w, shape, ~shared, 'j', op->layout.stride);
    pl_printf(w->out, "] += a[0");
    put_terms(w, shape, shared, 'i', flat);
    put_terms(w, shape, ~shared, 'j', flat);
    pl_printf(w->out, "];");
}

int64_t pl_cuda_runs(const pl_program *program, const pl_op *op)
{
    int64_t size = op->code == PL_OP_PUT ? program->ops.at[pl_input(program, op, 2)].size : op->size;
    return program->ops.at[pl_input(program, op, 0)].size / PL_MAX(size, 1);
}

static void put_pick_or_put(const writer *w, const pl_op *op, pl_ref ref)
{
    pl_printf(w->out, "int64_t run = checked_run(f, row, %d, *b, %" PRId64 "); ", ref, pl_cuda_runs(w->program, op));
    if (op->code == PL_OP_PUT)
        pl_printf(w->out, "put(y, a, %" PRId64 ", run, c, %" PRId64 ");", op->size, PL_MAX(input_size(w, op, 2), 1));
    else if (w->stage->places.at[ref].area != PL_AREA_LOOKUP)
        pl_printf(w->out, "copy(y, a + run * %" PRId64 ", %" PRId64 ");", op->size, op->size);
}

static void put_reduction(const writer *w, const pl_op *op)
{
    int64_t length = input_size(w, op, 0) / op->size;
    if (op->code == PL_OP_SUM)
        pl_printf(w->out, "sum_runs(y, a, %" PRId64 ", %" PRId64 ");", op->size, length);
    else
        pl_printf(w->out, "largest_of_runs(y, a, %" PRId64 ", %" PRId64 ", %d);", op->size, length,
                  op->code == PL_OP_ARGMAX);
}

/* The result is y, and the inputs are a, b and c. */
static void put_work(const writer *w, const pl_op *op, pl_ref ref)
{
    switch (op->code) {
    case PL_OP_EPOCH:
        pl_printf(w->out, "EACH(i, 1) y[i] = f.epoch;");
        break;
    case PL_OP_RANDOM:
        pl_printf(w->out, "draw(y, %" PRId64 ", f.keys[%d * f.rows + row], %" PRIu64 "ULL);", op->size, op->index,
                  (uint64_t)op->offset);
        break;
    case PL_OP_MAP:
        put_map(w, op);
        break;
    case PL_OP_CONCAT:
        put_concat(w, op, &w->stage->places.at[ref]);
        break;
    case PL_OP_MERGE:
        put_merge(w, op);
        break;
    case PL_OP_REMAP:
        put_remap(w, op);
        break;
    case PL_OP_UNMAP:
        put_unmap(w, op);
        break;
    case PL_OP_SUM:
    case PL_OP_MAX:
    case PL_OP_ARGMAX:
        put_reduction(w, op);
        break;
    case PL_OP_PICK:
    case PL_OP_PUT:
        put_pick_or_put(w, op, ref);
        break;
    case PL_OP_MATMUL:
        pl_printf(w->out, "matmul(y, a, b, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %d);", op->matmul.m, op->matmul.k,
                  op->matmul.n, op->matmul.flip_a, op->matmul.flip_b);
        break;
    default:
        pl_printf(w->out, "static_assert(false, \"%s has no CUDA form\");", pl_op_name(op));
    }
}

static void put_op(const writer *w, pl_ref ref)
{
    const pl_op *op = &w->program->ops.at[ref];
    if (!op->size && op->code != PL_OP_PICK && op->code != PL_OP_PUT)
        return;
    pl_printf(w->out, "    ");
    if (ref >= w->stage->first_backward)
        pl_printf(w->out, "if (f.wanted & %#" PRIx64 "ULL) ", w->stage->serves.at[ref]);
    pl_printf(w->out, "{ /* %%%d = %s */\n", ref, pl_op_name(op));
    put_pointer(w, 'y', ref);
    for (int i = 0; op->code != PL_OP_CONCAT && op->code != PL_OP_MERGE && i < op->input_count; i++)
        put_pointer(w, (char)('a' + i), pl_input(w->program, op, i));
    pl_printf(w->out, "        ");
    put_work(w, op, ref);
    pl_printf(w->out, "\n        __syncthreads();\n    }\n");
}

static void put_phase(const writer *w, const pl_ref *ops, const pl_phase *phase)
{
    if (!w->out->count)
        pl_printf(w->out, "#include \"cuda/gpu/row.cuh\"\n");
    pl_printf(w->out, "\nKERNEL " PL_CUDA_PHASE_NAME "(pl_gpu_frame f)\n{\n", *ops);
    if (pl_cuda_tile_is_shared(w->stage))
        pl_printf(w->out, "    __shared__ float tile[%" PRId64 "];\n", PL_MAX(w->stage->width[PL_AREA_TILE], 1));
    pl_printf(w->out, "    int row = active_row(f, blockIdx.x);\n");
    if (phase->block)
        pl_printf(w->out, "    if (!in_block(f, %d, row))\n        return;\n", phase->block);
    for (int32_t i = 0; i < phase->count; i++)
        put_op(w, ops[i]);
    pl_printf(w->out, "}\n");
}

void pl_cuda_generate(pl_bytes *source, const pl_stage *stage, const pl_model *model)
{
    writer w = {source, stage, &stage->program, model};
    const pl_pass *passes[] = {&stage->forward, &stage->backward};
    source->count = 0;
    for (size_t i = 0; i < PL_COUNT(passes); i++)
        pl_each(phase, &passes[i]->phases)
            if (!phase->wide)
                put_phase(&w, passes[i]->ops.at + phase->first, phase);
}
