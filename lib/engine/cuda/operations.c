/* Writes the CUDA statement for each operation that is not pointwise. */
#include "engine/cuda/writer.h"
#include "model/ir/passes.h"
#include "model/ir/print.h"

#include <inttypes.h>

_Static_assert(PL_SUM == 0 && PL_MAXIMUM == 1 && PL_ARGMAXIMUM == 2, "the kernels must know the reductions");

/* A part that was computed in its place needs no copy. */
static void put_concat(const pl_cuda_writer *w, const pl_op *op, const pl_place *whole)
{
    int64_t offset = 0;
    for (int part = 0; part < op->input_count; offset += pl_input_size(w->program, op, part++)) {
        pl_ref ref = pl_input(w->program, op, part);
        const pl_place *place = &w->stage->places.at[ref];
        if (!op->rows && place->area == whole->area && place->start == whole->start &&
            place->offset == whole->offset + offset)
            continue;
        pl_printf(w->out, "copy(t, y + %" PRId64 ", ", offset);
        pl_write_place(w, ref);
        pl_printf(w->out, ", %" PRId64 "); ", pl_input_size(w->program, op, part));
    }
}

static void put_merge(const pl_cuda_writer *w, const pl_op *op)
{
    pl_printf(w->out, "copy(t, y, *");
    pl_write_place(w, pl_input(w->program, op, 0));
    pl_printf(w->out, " != 0 ? ");
    pl_write_place(w, pl_input(w->program, op, 1));
    pl_printf(w->out, " : ");
    pl_write_place(w, pl_input(w->program, op, 2));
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
static void put_terms(const pl_cuda_writer *w, const pl_shape *shape, unsigned axes, char counter,
                      const int64_t *strides)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1 && strides[axis])
            pl_printf(w->out, " + %c / %" PRId64 " %% %" PRId64 " * %" PRId64, counter,
                      count_along(shape, axes >> (axis + 1) << (axis + 1)), shape->dim[axis], strides[axis]);
}

static void put_remap(const pl_cuda_writer *w, const pl_op *op)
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

static void put_unmap(const pl_cuda_writer *w, const pl_op *op)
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
              "\n        t.sync();\n        EACH(i, %" PRId64 ") for (int j = 0; j < %" PRId64 "; j++) y[%" PRId64,
              count_along(shape, shared), count_along(shape, ~shared), op->layout.offset);
    put_terms(w, shape, shared, 'i', op->layout.stride);
    put_terms(w, shape, ~shared, 'j', op->layout.stride);
    pl_printf(w->out, "] += a[0");
    put_terms(w, shape, shared, 'i', flat);
    put_terms(w, shape, ~shared, 'j', flat);
    pl_printf(w->out, "];");
}

static void put_pick_or_put(const pl_cuda_writer *w, const pl_op *op, pl_ref ref)
{
    int64_t size = op->code == PL_OP_PUT ? pl_input_size(w->program, op, 2) : op->size;
    pl_printf(w->out, "int64_t run = check.run(*b, %" PRId64 "); ", pl_input_size(w->program, op, 0) / PL_MAX(size, 1));
    if (op->code == PL_OP_PUT)
        pl_printf(w->out, "put(t, y, a, %" PRId64 ", run, c, %" PRId64 ");", op->size, PL_MAX(size, 1));
    else if (w->stage->places.at[ref].area != PL_AREA_LOOKUP)
        pl_printf(w->out, "copy(t, y, a + run * %" PRId64 ", %" PRId64 ");", op->size, op->size);
}

/* The inputs' rows are a, b and c. */
static void put_row_op(const pl_cuda_writer *w, const pl_op *op, pl_ref ref)
{
    for (int i = 0; op->code != PL_OP_CONCAT && op->code != PL_OP_MERGE && i < op->input_count; i++) {
        pl_printf(w->out, "const float *%c = ", 'a' + i);
        pl_write_place(w, pl_input(w->program, op, i));
        pl_printf(w->out, ";\n        ");
    }
    switch (op->code) {
    case PL_OP_EPOCH:
        pl_printf(w->out, "EACH(i, 1) y[i] = f.epoch;");
        break;
    case PL_OP_RANDOM:
        pl_printf(w->out, "draw(t, y, row * %" PRId64 ", %" PRId64 ", f.keys[%d * f.calls + call], %" PRIu64 "ULL);",
                  op->size, op->size, op->index, (uint64_t)op->offset);
        break;
    case PL_OP_CONCAT:
        put_concat(w, op, &w->stage->places.at[ref]);
        break;
    case PL_OP_MERGE:
        put_merge(w, op);
        break;
    case PL_OP_REQUIRE:
        pl_printf(w->out, "require(t, check, b, %" PRId64 "); copy(t, y, a, %" PRId64 ");",
                  pl_input_size(w->program, op, 1), op->size);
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
        pl_printf(w->out, "reduce({t, y, 0, %" PRId64 "}, %s, dense_lines{a, 1}, %" PRId64 ", 1);", op->size,
                  op->code == PL_OP_SUM   ? "SUM"
                  : op->code == PL_OP_MAX ? "MAXIMUM"
                                          : "ARGMAXIMUM",
                  pl_input_size(w->program, op, 0) / op->size);
        break;
    case PL_OP_PICK:
    case PL_OP_PUT:
        put_pick_or_put(w, op, ref);
        break;
    case PL_OP_MATMUL:
        pl_printf(w->out, "matmul(t, y, a, b, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %d);", op->matmul.m,
                  op->matmul.k, op->matmul.n, op->matmul.flip_a, op->matmul.flip_b);
        break;
    default:
        pl_printf(w->out, "static_assert(false, \"%s has no CUDA form\");", pl_op_name(op));
    }
}

/* A fixed length comes to a constant, which spares the divisions by it. */
static void put_lengths(const pl_cuda_writer *w, const pl_axis_lengths *axes)
{
    const pl_count lengths[] = {axes->b, axes->c, axes->d};
    for (int i = 0; i < 3; i++) {
        pl_gpu_count count = pl_cuda_count_of(w->stage, lengths[i]);
        pl_printf(w->out, "const int %c = length_in(f, {%d, %d}, call);\n        ", 'b' + i, count.part,
                  count.constant);
    }
    pl_printf(w->out, "const int64_t step = %" PRId64 ", start = %" PRId64, axes->step, pl_dim_constant(axes->start));
    for (int size = 0; size < PL_MAX_FREE_SIZES; size++)
        if (pl_dim_coefficient(axes->start, size))
            pl_printf(w->out, " + %" PRId64 " * f.sizes[(int64_t)call * f.size_count + %d]",
                      pl_dim_coefficient(axes->start, size), size);
    pl_printf(w->out, ";\n        ");
}

static void put_axis_inputs(const pl_cuda_writer *w, const pl_op *op)
{
    for (int i = 0; i < op->input_count; i++) {
        const pl_op *input = &w->program->ops.at[pl_input(w->program, op, i)];
        pl_printf(w->out, "const auto %s = ", i ? "places" : "x");
        if (pl_is_listed(input))
            pl_printf(w->out, "listed_lines{f.areas[0], f.index + argument_entry(f, call, %d)}", input->index);
        else
            pl_write_first_row(w, pl_input(w->program, op, i));
        pl_printf(w->out, ";\n        ");
    }
    size_t prelude = pl_cuda_prelude_of(w->cut, w->program, op);
    if (prelude == w->cut->preludes.count)
        return;
    const pl_op *input = &w->program->ops.at[pl_cuda_prelude_input(w->program, op)];
    pl_gpu_count rows = pl_cuda_count_of(w->stage, input->rows);
    pl_printf(w->out,
              "const auto prepared = ((%s *const *)payload)[%zu] + total_before(f, {%d, %d}, call) * %" PRId64
              ";\n        ",
              op->code == PL_OP_SCAN ? "float" : "uint64_t", prelude, rows.part, rows.constant, input->size);
}

static const char *axis_statement(const pl_op *op)
{
    switch (op->code) {
    case PL_OP_SIZE:
        return "r.fill([&](unsigned) { return (float)start; });";
    case PL_OP_ARANGE:
        return "r.fill([](unsigned n) { return (float)n; });";
    case PL_OP_STACK:
        return "stack(r, x, c);";
    case PL_OP_SPREAD:
        return op->input_count > 1 ? "spread(r, x, places, b, c);" : "spread(r, x, b, c);";
    case PL_OP_REDUCE:
        return "reduce(r, how, lines_of(x, c), b, c);";
    case PL_OP_SWAP:
        return "swap(r, x, b, c, d);";
    case PL_OP_CUT:
        return "cut(r, check, x, b, c, d, start, step);";
    case PL_OP_PASTE:
        return "paste(r, x, b, c, d, start, step);";
    case PL_OP_GATHER:
        return "gather(r, check, x, places, b, c, d);";
    case PL_OP_SCATTER:
        return "scatter(r, how, x, prepared, b, c, d);";
    case PL_OP_SCAN:
        return "r.fill([&](unsigned n) { return prepared[n]; });";
    case PL_OP_TOP:
        return "top(r, prepared, b, d);";
    default:
        return "static_assert(false, \"an axis operation has no CUDA form\");";
    }
}

void pl_write_work(const pl_cuda_writer *w, int32_t position)
{
    pl_ref ref = w->pass->ops.at[position];
    const pl_op *op = &w->program->ops.at[ref];
    if (pl_cuda_op_checks(op))
        pl_printf(w->out, "const checker check = {f, call, %d};\n        ", position);
    if (!pl_is_axis_op(op)) {
        put_row_op(w, op, ref);
        return;
    }
    if (op->code == PL_OP_REDUCE || op->code == PL_OP_SCATTER)
        pl_printf(w->out, "const reduction how = (reduction)%d;\n        ", op->index);
    put_lengths(w, &op->axes);
    put_axis_inputs(w, op);
    pl_printf(w->out, "const result_row r = {t, y, row * %" PRId64 "U, %" PRId64 "};\n        %s", op->size, op->size,
              axis_statement(op));
}
