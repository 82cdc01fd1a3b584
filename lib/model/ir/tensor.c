#include "model/ir/tensor.h"

#include "model/ir/axes.h"
#include "model/ir/passes.h"

static pl_count count_of(pl_program *program, const pl_shape *shape, int64_t first, int64_t end)
{
    return pl_count_of(&program->counts, shape->dim + first, end - first);
}

/* For axes that are all fixed. */
static int64_t floats_from(const pl_shape *shape, int64_t first)
{
    int64_t floats = 1;
    for (int64_t axis = first; axis < shape->rank; axis++)
        floats *= shape->dim[axis];
    return floats;
}

static pl_ref with_row_axes(pl_program *program, pl_ref ref, const pl_shape *shape, int axes)
{
    return pl_ir_reshape(program, ref, count_of(program, shape, 0, axes), floats_from(shape, axes));
}

static pl_ir_tensor tensor(pl_program *program, pl_ref ref, pl_shape shape)
{
    return (pl_ir_tensor){with_row_axes(program, ref, &shape, pl_shape_row_axes(&shape)), shape};
}

/* An operation with no inputs and this shape. */
static pl_op leaf(pl_program *program, pl_opcode code, const pl_shape *shape)
{
    int axes = pl_shape_row_axes(shape);
    pl_count rows = count_of(program, shape, 0, axes);
    bool free = pl_count_is_free(&program->counts, rows);
    return (pl_op){.code = code, .rows = free ? rows : PL_ONE, .size = free || !axes ? floats_from(shape, axes) : 0};
}

static bool is_empty(const pl_shape *shape)
{
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (!shape->dim[axis])
            return true;
    return false;
}

static bool is_in_rows(const pl_shape *shape, int axis)
{
    return axis >= pl_shape_row_axes(shape);
}

static pl_shape with_length(pl_shape shape, int axis, pl_dim length)
{
    shape.dim[axis] = length;
    return shape;
}

static pl_shape with_rank(pl_shape shape, int64_t rank)
{
    pl_shape padded = {rank, {1, 1, 1, 1}};
    memcpy(padded.dim + rank - shape.rank, shape.dim, (size_t)shape.rank * sizeof *shape.dim);
    return padded;
}

/* The lengths before an axis, of it, and after it. */
static pl_axis_lengths around(pl_program *program, const pl_shape *shape, int axis)
{
    return (pl_axis_lengths){.a = count_of(program, shape, 0, axis),
                             .b = count_of(program, shape, axis, axis + 1),
                             .c = count_of(program, shape, axis + 1, shape->rank)};
}

/* The layout of one row, which has the axes from `first` on; the earlier ones get length 1. */
static pl_layout row_layout(const pl_shape *shape, int first)
{
    pl_layout layout = {.shape = {shape->rank, {1, 1, 1, 1}}};
    for (int axis = first; axis < shape->rank; axis++) {
        layout.shape.dim[axis] = shape->dim[axis];
        layout.stride[axis] = floats_from(shape, axis + 1);
    }
    return layout;
}

pl_ir_tensor pl_tensor_argument(pl_program *program, pl_shape shape, bool listed)
{
    pl_ref argument = pl_ir_argument_like(program, leaf(program, PL_OP_ARGUMENT, &shape));
    return tensor(program, listed ? pl_ir_stack(program, argument, count_of(program, &shape, 0, 1)) : argument, shape);
}

void pl_tensor_list_result(pl_program *program, pl_ir_tensor x)
{
    pl_push(&program->results, x.ref);
    program->lists_result = true;
    program->items = count_of(program, &x.shape, 0, 1);
}

pl_ir_tensor pl_tensor_full(pl_program *program, double number, pl_shape shape)
{
    pl_op like = leaf(program, PL_OP_CONSTANT, &shape);
    return (pl_ir_tensor){pl_ir_with_rows(program, pl_ir_constant(program, number, like.size), like.rows), shape};
}

pl_ir_tensor pl_tensor_random(pl_program *program, pl_shape shape, uint64_t stream, bool shared)
{
    pl_op like = leaf(program, PL_OP_RANDOM, &shape);
    pl_ref draws = pl_ir_random(program, like.size, stream, shared);
    program->ops.at[draws].rows = like.rows;
    return (pl_ir_tensor){draws, shape};
}

pl_ir_tensor pl_tensor_seed(pl_program *program, pl_shape shape)
{
    return (pl_ir_tensor){pl_ir_emit(program, leaf(program, PL_OP_SEED, &shape), NULL, 0), shape};
}

pl_ir_tensor pl_tensor_size(pl_program *program, pl_dim size)
{
    if (!pl_dim_is_free(size))
        return pl_tensor_full(program, (double)size, (pl_shape){0});
    return (pl_ir_tensor){pl_ir_axis_op(program, PL_OP_SIZE, 0, (pl_axis_lengths){.start = size}, NULL, 0), {0}};
}

pl_ir_tensor pl_tensor_arange(pl_program *program, pl_dim length)
{
    pl_shape shape = {1, {length}};
    pl_axis_lengths axes = {.a = count_of(program, &shape, 0, 1)};
    return tensor(program, pl_ir_axis_op(program, PL_OP_ARANGE, 0, axes, NULL, 0), shape);
}

pl_ir_tensor pl_tensor_reshape(pl_program *program, pl_ir_tensor x, pl_shape shape)
{
    return tensor(program, x.ref, shape);
}

/* Broadcasts the axes in [first, end). Neighbours go together. */
static pl_ir_tensor spread_axes(pl_program *program, pl_ir_tensor x, const pl_shape *to, int first, int end)
{
    for (int axis = first, stop = first; axis < end; axis = PL_MAX(stop, axis + 1)) {
        for (stop = axis; stop < end && x.shape.dim[stop] == 1; stop++)
            x.shape.dim[stop] = to->dim[stop];
        if (stop > axis)
            x.ref =
                pl_ir_spread(program, x.ref, count_of(program, &x.shape, 0, axis),
                             count_of(program, &x.shape, axis, stop), count_of(program, &x.shape, stop, x.shape.rank));
    }
    return x;
}

/* Makes x an input for a row-wise operation whose rows are the first `axes` of `to`. If it is `lenient`, x may be left
 * with no rows, or with one float a row. */
static pl_ref fit_rows(pl_program *program, pl_ir_tensor x, const pl_shape *to, int axes, bool lenient)
{
    x.shape = with_rank(x.shape, to->rank);
    pl_layout layout = row_layout(&x.shape, axes);
    for (int axis = axes; axis < to->rank && !(lenient && floats_from(&x.shape, axes) == 1); axis++) {
        layout.stride[axis] *= x.shape.dim[axis] != 1;
        layout.shape.dim[axis] = to->dim[axis];
    }
    if (count_of(program, &x.shape, 0, axes) == PL_ONE) {
        pl_ref row = pl_ir_remap(program, x.ref, layout);
        return lenient ? row : pl_ir_with_rows(program, row, count_of(program, to, 0, axes));
    }
    x = spread_axes(program, x, to, 0, axes);
    return pl_ir_remap(program, with_row_axes(program, x.ref, &x.shape, axes), layout);
}

pl_ir_tensor pl_tensor_broadcast(pl_program *program, pl_ir_tensor x, pl_shape shape)
{
    if (is_empty(&shape))
        return pl_tensor_full(program, 0, shape);
    return (pl_ir_tensor){fit_rows(program, x, &shape, pl_shape_row_axes(&shape), false), shape};
}

/* [e, 4, 1] * [e, 4, 16] is best taken as 4 e rows of 16, where the first has one float a row and is not repeated. */
static int row_axes_for_map(const pl_ir_tensor *inputs, int count, const pl_shape *shape)
{
    enum { NARROWEST = 8 };
    int axes = pl_shape_row_axes(shape), last = (int)shape->rank - 1;
    bool gains = false;
    for (int i = 0; axes && axes < last && i < count; i++) {
        pl_shape own = with_rank(inputs[i].shape, shape->rank);
        bool fills = !memcmp(own.dim, shape->dim, (size_t)last * sizeof *own.dim);
        if (!fills && (pl_shape_row_axes(&own) || floats_from(&own, 0) != own.dim[last]))
            return axes;
        gains |= fills && own.dim[last] == 1;
    }
    return gains && shape->dim[last] >= NARROWEST ? last : axes;
}

pl_ir_tensor pl_tensor_map(pl_program *program, pl_fn fn, const pl_ir_tensor *inputs, pl_shape shape)
{
    if (is_empty(&shape))
        return pl_tensor_full(program, 0, shape);
    int axes = row_axes_for_map(inputs, pl_fns[fn].inputs, &shape);
    pl_ref in[3] = {PL_NO_REF, PL_NO_REF, PL_NO_REF};
    for (int i = 0; i < pl_fns[fn].inputs; i++)
        in[i] = fit_rows(program, inputs[i], &shape, axes, true);
    return tensor(program, pl_ir_map(program, fn, in[0], in[1], in[2]), shape);
}

pl_ir_tensor pl_tensor_transpose(pl_program *program, pl_ir_tensor x, const int *order)
{
    int rank = (int)PL_MIN(x.shape.rank, PL_MAX_RANK), axes = pl_shape_row_axes(&x.shape), settled = 0;
    pl_shape shape = {rank, {0}};
    pl_layout row = row_layout(&x.shape, axes), layout = row;
    for (int axis = 0; axis < rank; axis++) {
        shape.dim[axis] = x.shape.dim[order[axis]];
        layout.shape.dim[axis] = row.shape.dim[order[axis]];
        layout.stride[axis] = row.stride[order[axis]];
        settled += settled == axis && order[axis] == axis;
    }
    if (is_empty(&shape))
        return pl_tensor_full(program, 0, shape);
    if (settled >= axes)
        return (pl_ir_tensor){pl_ir_remap(program, x.ref, layout), shape};

    /* Each swap brings the next run of axes to its place. */
    int now[PL_MAX_RANK] = {0, 1, 2, 3};
    for (int place = settled; place < rank; place++) {
        int from = place, end;
        while (from + 1 < rank && now[from] != order[place])
            from++;
        for (end = from + 1; end < rank && now[end] == order[place + end - from];)
            end++;
        pl_shape lengths = {rank, {0}};
        for (int axis = 0; axis < rank; axis++)
            lengths.dim[axis] = x.shape.dim[now[axis]];
        x.ref =
            pl_ir_swap(program, x.ref, count_of(program, &lengths, 0, place), count_of(program, &lengths, place, from),
                       count_of(program, &lengths, from, end), count_of(program, &lengths, end, rank));
        memmove(now + place + end - from, now + place, (size_t)(from - place) * sizeof *now);
        memcpy(now + place, order + place, (size_t)(end - from) * sizeof *now);
    }
    return tensor(program, x.ref, shape);
}

static bool is_table(const pl_program *program, pl_ir_tensor x)
{
    return program->ops.at[x.ref].code == PL_OP_PARAM && !is_empty(&x.shape);
}

static pl_ref move_slice(pl_program *program, pl_opcode cut_or_paste, pl_ref x, const pl_shape *whole, int axis,
                         pl_dim start, pl_dim length, int64_t step)
{
    pl_axis_lengths axes = around(program, whole, axis);
    axes.d = pl_count_of(&program->counts, &length, 1);
    axes.start = start;
    axes.step = step;
    return pl_ir_axis_op(program, cut_or_paste, 0, axes, &x, 1);
}

pl_ir_tensor pl_tensor_slice(pl_program *program, pl_ir_tensor x, int axis, pl_dim start, pl_dim length, int64_t step)
{
    pl_shape shape = with_length(x.shape, axis, length);
    if (is_empty(&shape))
        return pl_tensor_full(program, 0, shape);
    if (!start && step == 1 && length == x.shape.dim[axis])
        return x;
    if (is_in_rows(&x.shape, axis) && !pl_dim_is_free(start) && !pl_dim_is_free(length)) {
        pl_layout layout = row_layout(&x.shape, pl_shape_row_axes(&x.shape));
        layout.offset = start * layout.stride[axis];
        layout.shape.dim[axis] = length;
        layout.stride[axis] *= step;
        return (pl_ir_tensor){pl_ir_remap(program, x.ref, layout), shape};
    }
    if (!axis && is_table(program, x)) { /* looked up, so that no call has a gradient as large as the table */
        pl_ir_tensor in[] = {pl_tensor_arange(program, length), pl_tensor_size(program, step)};
        in[0] = pl_tensor_map(program, PL_FN_multiply, in, in[0].shape);
        in[1] = pl_tensor_size(program, start);
        return pl_tensor_take(program, x, pl_tensor_map(program, PL_FN_add, in, in[0].shape), 0);
    }
    return tensor(program, move_slice(program, PL_OP_CUT, x.ref, &x.shape, axis, start, length, step), shape);
}

static pl_ref concat_in_rows(pl_program *program, const pl_ir_tensor *parts, int count, int axis, const pl_shape *shape)
{
    int axes = pl_shape_row_axes(shape);
    int64_t runs = floats_from(shape, axes) / floats_from(shape, axis);
    pl_ints pieces = {0};
    for (int64_t run = 0; run < (axes ? 1 : runs); run++)
        for (int i = 0; i < count; i++) {
            int64_t size = floats_from(&parts[i].shape, axis);
            if (size)
                pl_push(&pieces, axes ? with_row_axes(program, parts[i].ref, &parts[i].shape, axis)
                                      : pl_ir_slice(program, parts[i].ref, run * size, size));
        }
    pl_ref whole = pl_ir_concat(program, pieces.at, (int)pieces.count);
    pl_release(&pieces);
    return whole;
}

static bool is_zeros(const pl_program *program, pl_ref ref)
{
    const pl_op *op = &program->ops.at[ref];
    while (op->code == PL_OP_RESHAPE || op->code == PL_OP_SPREAD)
        op = &program->ops.at[pl_input(program, op, 0)];
    return op->code == PL_OP_CONSTANT && op->number == 0;
}

pl_ir_tensor pl_tensor_concat(pl_program *program, const pl_ir_tensor *parts, int count, int axis)
{
    pl_shape shape = parts[0].shape;
    bool in_rows = is_in_rows(&shape, axis);
    for (int i = 1; i < count; i++) {
        pl_dim_add(shape.dim[axis], 1, parts[i].shape.dim[axis], &shape.dim[axis]);
        in_rows &= is_in_rows(&parts[i].shape, axis);
    }
    if (is_empty(&shape))
        return pl_tensor_full(program, 0, shape);
    if (in_rows)
        return tensor(program, concat_in_rows(program, parts, count, axis, &shape), shape);
    pl_ref sum = PL_NO_REF;
    pl_dim start = 0;
    for (int i = 0; i < count; i++) {
        pl_dim length = parts[i].shape.dim[axis];
        if (length && !is_zeros(program, parts[i].ref)) {
            pl_ref part = move_slice(program, PL_OP_PASTE, parts[i].ref, &shape, axis, start, length, 1);
            part = tensor(program, part, shape).ref;
            sum = sum == PL_NO_REF ? part : pl_ir_map(program, PL_FN_add, sum, part, PL_NO_REF);
        }
        pl_dim_add(start, 1, length, &start);
    }
    return sum == PL_NO_REF ? pl_tensor_full(program, 0, shape) : (pl_ir_tensor){sum, shape};
}

pl_ir_tensor pl_tensor_reduce(pl_program *program, pl_reduction how, pl_ir_tensor x, int axis)
{
    static const pl_opcode in_rows[] = {[PL_SUM] = PL_OP_SUM, [PL_MAXIMUM] = PL_OP_MAX, [PL_ARGMAXIMUM] = PL_OP_ARGMAX};
    pl_shape shape = with_length(x.shape, axis, 1);
    int axes = pl_shape_row_axes(&x.shape);
    if (is_empty(&x.shape))
        return pl_tensor_full(program, 0, shape);
    if (axis < axes || floats_from(&x.shape, axis + 1) > 1)
        return tensor(program, pl_ir_axis_op(program, PL_OP_REDUCE, how, around(program, &x.shape, axis), &x.ref, 1),
                      shape);
    return (pl_ir_tensor){pl_ir_reduce(program, in_rows[how], x.ref, floats_from(&shape, axes)), shape};
}

pl_ir_tensor pl_tensor_cumsum(pl_program *program, pl_ir_tensor x, int axis)
{
    return tensor(program, pl_ir_axis_op(program, PL_OP_SCAN, 0, around(program, &x.shape, axis), &x.ref, 1), x.shape);
}

pl_ir_tensor pl_tensor_top(pl_program *program, pl_ir_tensor x, pl_dim count)
{
    int last = (int)x.shape.rank - 1;
    pl_axis_lengths axes = around(program, &x.shape, last);
    axes.d = pl_count_of(&program->counts, &count, 1);
    return tensor(program, pl_ir_axis_op(program, PL_OP_TOP, 0, axes, &x.ref, 1), with_length(x.shape, last, count));
}

pl_ir_tensor pl_tensor_take(pl_program *program, pl_ir_tensor x, pl_ir_tensor index, int axis)
{
    return pl_tensor_take_flat(program, x, index, axis, 1);
}

pl_ir_tensor pl_tensor_take_flat(pl_program *program, pl_ir_tensor x, pl_ir_tensor index, int axis, int count)
{
    pl_shape shape = {axis, {0}};
    memcpy(shape.dim, x.shape.dim, (size_t)axis * sizeof *shape.dim);
    for (int64_t i = 0; i < index.shape.rank; i++)
        shape.dim[shape.rank++] = index.shape.dim[i];
    for (int64_t i = axis + count; i < x.shape.rank; i++)
        shape.dim[shape.rank++] = x.shape.dim[i];
    if (is_empty(&shape))
        return pl_tensor_full(program, 0, shape);
    pl_axis_lengths axes = around(program, &x.shape, axis);
    axes.b = count_of(program, &x.shape, axis, axis + count);
    axes.c = count_of(program, &x.shape, axis + count, x.shape.rank);
    axes.d = count_of(program, &index.shape, 0, index.shape.rank);
    bool one_place = axes.d == PL_ONE && !pl_shape_row_axes(&x.shape) && !is_empty(&x.shape);
    if (axes.a == PL_ONE && (one_place || (is_table(program, x) && pl_count_is_free(&program->counts, axes.d)))) {
        pl_ref keys = pl_ir_reshape(program, index.ref, axes.d, 1);
        return tensor(program, pl_ir_pick(program, x.ref, keys, floats_from(&x.shape, axis + 1)), shape);
    }
    pl_ref in[] = {x.ref, pl_ir_spread(program, index.ref, PL_ONE, axes.a, axes.d)};
    return tensor(program, pl_ir_axis_op(program, PL_OP_GATHER, 0, axes, in, 2), shape);
}

pl_ir_tensor pl_tensor_take_along(pl_program *program, pl_ir_tensor x, pl_ir_tensor index)
{
    int last = (int)x.shape.rank - 1;
    pl_axis_lengths axes = around(program, &x.shape, last);
    axes.d = count_of(program, &index.shape, last, last + 1);
    if (axes.a == PL_ONE && axes.d == PL_ONE)
        return tensor(program, pl_tensor_take(program, x, (pl_ir_tensor){index.ref, {0}}, last).ref, index.shape);
    return tensor(program, pl_ir_axis_op(program, PL_OP_GATHER, 0, axes, (pl_ref[]){x.ref, index.ref}, 2), index.shape);
}

/* Whether x is what pl_tensor_concat makes along the first axis, in [d, c]. */
static bool is_joined(const pl_program *program, pl_ref x, pl_axis_lengths axes)
{
    const pl_op *op = &program->ops.at[pl_behind_reshapes(program, x)];
    if (op->code == PL_OP_MAP && op->index == PL_FN_add)
        return is_joined(program, pl_input(program, op, 0), axes) && is_joined(program, pl_input(program, op, 1), axes);
    return op->code == PL_OP_PASTE && op->axes.a == PL_ONE && op->axes.b == axes.d && op->axes.c == axes.c;
}

/* Sums each part by its own groups, so that the parts are never joined. */
static pl_ref sum_parts(pl_program *program, pl_ref x, pl_ref groups, pl_axis_lengths axes)
{
    pl_op op = program->ops.at[pl_behind_reshapes(program, x)];
    if (op.code == PL_OP_MAP) {
        pl_ref first = sum_parts(program, pl_input(program, &op, 0), groups, axes);
        return pl_ir_map(program, PL_FN_add, first, sum_parts(program, pl_input(program, &op, 1), groups, axes),
                         PL_NO_REF);
    }
    op.axes.c = PL_ONE;
    pl_ref in[] = {pl_input(program, &op, 0), pl_ir_axis_op(program, PL_OP_CUT, 0, op.axes, &groups, 1)};
    axes.d = op.axes.d;
    return pl_ir_axis_op(program, PL_OP_SCATTER, PL_SUM, axes, in, 2);
}

pl_ir_tensor pl_tensor_segment(pl_program *program, pl_reduction how, pl_ir_tensor x, pl_ir_tensor groups, pl_dim count)
{
    pl_shape shape = with_length(x.shape, 0, count);
    pl_axis_lengths axes = around(program, &shape, 0);
    axes.d = count_of(program, &x.shape, 0, 1);
    if (how == PL_SUM && is_joined(program, x.ref, axes))
        return tensor(program, sum_parts(program, x.ref, groups.ref, axes), shape);
    return tensor(program, pl_ir_axis_op(program, PL_OP_SCATTER, how, axes, (pl_ref[]){x.ref, groups.ref}, 2), shape);
}

static pl_ir_tensor transposed(pl_program *program, pl_ir_tensor x)
{
    int order[PL_MAX_RANK];
    for (int axis = 0; axis < PL_MAX_RANK; axis++)
        order[axis] = axis + (axis == x.shape.rank - 2) - (axis == x.shape.rank - 1);
    return pl_tensor_transpose(program, x, order);
}

/* Whether x is one matrix inside a parameter, with more than one column or, if it is on the left, row. */
static bool is_weight(const pl_program *program, pl_ir_tensor x, bool on_the_left)
{
    const pl_dim *last = x.shape.dim + x.shape.rank - 2;
    pl_factor factor;
    return !pl_shape_row_axes(&x.shape) && floats_from(&x.shape, 0) == last[0] * last[1] &&
           pl_as_factor(program, x.ref, last[on_the_left], last[!on_the_left], on_the_left, &factor);
}

/* Whether a MATMUL of two computed matrices, or its gradient, would be too long a running sum. */
static bool could_drift(const pl_program *program, pl_ir_tensor a, pl_ir_tensor b, pl_matmul sizes)
{
    return PL_MAX(sizes.m, PL_MAX(sizes.k, sizes.n)) > PL_LONGEST_DOT && !is_weight(program, a, true) &&
           !is_weight(program, b, false) && !pl_is_lookup(program, &program->ops.at[a.ref]) &&
           !pl_is_lookup(program, &program->ops.at[b.ref]);
}

/* A product with one column is a row of dot products. */
static pl_ir_tensor matrix_times_vector(pl_program *program, pl_ir_tensor a, pl_ir_tensor b)
{
    pl_ir_tensor in[] = {a, transposed(program, b)};
    return pl_tensor_reduce(program, PL_SUM, pl_tensor_map(program, PL_FN_multiply, in, a.shape),
                            (int)a.shape.rank - 1);
}

pl_ir_tensor pl_tensor_matmul(pl_program *program, pl_ir_tensor a, pl_ir_tensor b)
{
    int rank = (int)PL_MAX(a.shape.rank, b.shape.rank), batch = rank - 2;
    a.shape = with_rank(a.shape, rank);
    b.shape = with_rank(b.shape, rank);
    pl_dim k = a.shape.dim[batch + 1], n = b.shape.dim[batch + 1];
    pl_shape shape = with_length(a.shape, batch + 1, n);
    for (int axis = 0; axis < batch; axis++)
        shape.dim[axis] = a.shape.dim[axis] == 1 ? b.shape.dim[axis] : a.shape.dim[axis];
    if (is_empty(&shape) || !k)
        return pl_tensor_full(program, 0, shape);

    bool one_right = count_of(program, &b.shape, 0, batch) == PL_ONE;
    if (one_right && !pl_shape_row_axes(&a.shape) && !pl_shape_row_axes(&b.shape)) {
        pl_matmul sizes = {.m = floats_from(&a.shape, 0) / k, .k = k, .n = n};
        if (!could_drift(program, a, b, sizes))
            return (pl_ir_tensor){pl_ir_matmul(program, a.ref, b.ref, sizes), shape};
    }
    if (is_weight(program, b, false)) {
        pl_ref rows = with_row_axes(program, a.ref, &a.shape, batch + 1);
        return tensor(program, pl_ir_matmul(program, rows, b.ref, (pl_matmul){.m = 1, .k = k, .n = n}), shape);
    }
    if (is_weight(program, a, true) && is_weight(program, transposed(program, a), false))
        return transposed(program, pl_tensor_matmul(program, transposed(program, b), transposed(program, a)));

    if (batch == 2 && n != 1 && b.shape.dim[0] == 1 && b.shape.dim[1] != 1 && a.shape.dim[0] != 1) {
        static const int swapped[] = {1, 0, 2, 3}; /* so that the rows which meet one matrix lie together */
        a = pl_tensor_transpose(program, a, swapped);
        return pl_tensor_transpose(program, pl_tensor_matmul(program, a, pl_tensor_transpose(program, b, swapped)),
                                   swapped);
    }

    a = spread_axes(program, a, &shape, 0, batch);
    a = tensor(program, a.ref, a.shape);
    if (n == 1)
        return matrix_times_vector(program, a, b);
    if (batch == 1 && pl_shape_row_axes(&a.shape) == 1 && pl_shape_row_axes(&b.shape) == 1 &&
        pl_is_lookup(program, &program->ops.at[b.ref])) /* each row reads its matrix where it lies */
        return tensor(program, pl_ir_matmul(program, a.ref, b.ref, (pl_matmul){.m = a.shape.dim[1], .k = k, .n = n}),
                      shape);
    int stacked = batch; /* further axes only give more rows */
    while (stacked && b.shape.dim[stacked - 1] == 1)
        stacked--;
    pl_axis_lengths axes = {.a = count_of(program, &shape, 0, stacked),
                            .b = count_of(program, &shape, stacked, batch + 1),
                            .c = pl_count_of(&program->counts, &k, 1),
                            .d = pl_count_of(&program->counts, &n, 1)};
    return tensor(program, pl_ir_axis_op(program, PL_OP_CONTRACT, 0, axes, (pl_ref[]){a.ref, b.ref}, 2), shape);
}
