#include "model/ir/axes.h"

#include "model/ir/passes.h"

/* By value, as emitting moves the list. */
static pl_op op_of(const pl_program *program, pl_ref ref)
{
    return program->ops.at[ref];
}

static pl_count times(pl_program *program, pl_count a, pl_count b, pl_count c)
{
    return pl_count_times(&program->counts, pl_count_times(&program->counts, a, b), c);
}

static pl_count fixed(pl_program *program, int64_t number)
{
    return pl_count_of(&program->counts, &number, 1);
}

pl_ref pl_behind_reshapes(const pl_program *program, pl_ref x)
{
    while (program->ops.at[x].code == PL_OP_RESHAPE)
        x = pl_input(program, &program->ops.at[x], 0);
    return x;
}

pl_count pl_ir_floats(pl_program *program, pl_ref x)
{
    return pl_count_scaled(&program->counts, op_of(program, x).rows, op_of(program, x).size);
}

pl_ref pl_ir_argument_like(pl_program *program, pl_op like)
{
    pl_ref argument = pl_ir_argument(program, like.size);
    program->ops.at[argument].rows = like.rows;
    program->ops.at[argument].listed = pl_is_listed(&like);
    return argument;
}

pl_ref pl_ir_stack(pl_program *program, pl_ref argument, pl_count items)
{
    program->ops.at[argument].listed = true;
    pl_axis_lengths axes = {.b = items, .c = pl_count_over(&program->counts, pl_ir_floats(program, argument), items)};
    return pl_ir_like(program, pl_ir_axis_op(program, PL_OP_STACK, 0, axes, &argument, 1), argument);
}

bool pl_is_dense(const pl_program *program, pl_ref x)
{
    const pl_op *op = &program->ops.at[x];
    while (op->code == PL_OP_STOP || op->code == PL_OP_RULED)
        op = &program->ops.at[pl_input(program, op, 0)];
    return !op->rows || (op->code != PL_OP_SLICE && !pl_is_lookup(program, op));
}

pl_ref pl_ir_dense(pl_program *program, pl_ref x)
{
    pl_op copy = {.code = PL_OP_CONCAT, .size = op_of(program, x).size};
    return pl_is_dense(program, x) ? x : pl_ir_emit(program, copy, &x, 1);
}

pl_ref pl_ir_reshape(pl_program *program, pl_ref x, pl_count rows, int64_t size)
{
    if (!pl_count_is_free(&program->counts, rows)) {
        size *= program->counts.at[rows].constant;
        rows = PL_ONE;
    }
    if (op_of(program, x).rows != rows || op_of(program, x).size != size)
        x = pl_behind_reshapes(program, x);
    if (op_of(program, x).rows == rows && op_of(program, x).size == size)
        return x;
    if (!rows || !size) /* nothing, as an axis has length 0 */
        return pl_ir_with_rows(program, pl_ir_constant(program, 0, size), rows);
    x = pl_ir_dense(program, x);
    return pl_ir_emit(program, (pl_op){.code = PL_OP_RESHAPE, .rows = rows, .size = size}, &x, 1);
}

pl_ref pl_ir_like(pl_program *program, pl_ref x, pl_ref other)
{
    return pl_ir_reshape(program, x, op_of(program, other).rows, op_of(program, other).size);
}

pl_ref pl_ir_with_rows(pl_program *program, pl_ref x, pl_count rows)
{
    pl_op op = op_of(program, x);
    if (op.rows || !rows)
        return x;
    pl_op spread = {.code = PL_OP_SPREAD, .rows = rows, .size = op.size};
    spread.axes = (pl_axis_lengths){.b = rows, .c = fixed(program, op.size)};
    return pl_ir_emit(program, spread, &x, 1);
}

pl_ref pl_ir_sum_rows(pl_program *program, pl_ref x)
{
    pl_op op = op_of(program, x);
    pl_axis_lengths axes = {.b = op.rows, .c = fixed(program, op.size)};
    return op.rows ? pl_ir_axis_op(program, PL_OP_REDUCE, PL_SUM, axes, &x, 1) : x;
}

static pl_count floats_made(pl_program *program, pl_opcode code, pl_axis_lengths n)
{
    switch (code) {
    case PL_OP_REDUCE:
        return times(program, n.a, n.c, PL_ONE);
    case PL_OP_SWAP:
        return times(program, times(program, n.a, n.b, n.c), n.d, PL_ONE);
    case PL_OP_CUT:
    case PL_OP_GATHER:
    case PL_OP_TOP:
        return times(program, n.a, n.d, n.c);
    case PL_OP_CONTRACT:
        return times(program, n.a, n.b, n.d);
    default:
        return times(program, n.a, n.b, n.c);
    }
}

pl_ref pl_ir_axis_op(pl_program *program, pl_opcode code, int32_t index, pl_axis_lengths axes, const pl_ref *inputs,
                     int count)
{
    pl_ref dense[2] = {0};
    for (int i = 0; i < count; i++)
        dense[i] = pl_ir_dense(program, pl_behind_reshapes(program, inputs[i]));
    pl_op first = count ? op_of(program, dense[0]) : (pl_op){0};
    if (code == PL_OP_REDUCE && first.code == PL_OP_STACK && axes.a == PL_ONE && axes.b == first.axes.b)
        dense[0] = pl_input(program, &first, 0); /* the items are read where they lie */
    pl_count floats = floats_made(program, code, axes);
    if (!program->counts.at[floats].constant)
        return pl_ir_constant(program, 0, 0);
    pl_count last = code == PL_OP_SWAP || code == PL_OP_TOP || code == PL_OP_CONTRACT ? axes.d : axes.c;
    pl_count row = !pl_count_is_free(&program->counts, floats) ? floats
                   : pl_count_is_free(&program->counts, last)  ? PL_ONE
                                                               : last;
    int64_t size = program->counts.at[row].constant;
    pl_count rows = pl_count_over(&program->counts, floats, row);
    return pl_ir_emit(program, (pl_op){.code = code, .index = index, .rows = rows, .size = size, .axes = axes}, dense,
                      count);
}

static bool is_pointwise(const pl_op *op)
{
    return op->code == PL_OP_MAP || op->code == PL_OP_REQUIRE;
}

/* Whether x is made by pointwise functions of broadcast vectors, as a mask is. */
static bool is_made_of_spreads(const pl_program *program, pl_ref x, int depth)
{
    const pl_op *op = &program->ops.at[pl_behind_reshapes(program, x)];
    bool made = is_pointwise(op) && depth;
    for (int i = 0; made && i < op->input_count; i++)
        made = is_made_of_spreads(program, pl_input(program, op, i), depth - 1);
    return made || !op->rows || (op->code == PL_OP_SPREAD && op->input_count == 1);
}

/* Such a value, `copies` times over, computed again for each copy so that it need not be stored. */
static pl_ref repeat_made_of_spreads(pl_program *program, pl_ref x, pl_count copies)
{
    pl_op whole = op_of(program, x);
    pl_op op = op_of(program, pl_behind_reshapes(program, x));
    if (!whole.rows)
        return x;
    pl_ref in[3] = {PL_NO_REF, PL_NO_REF, PL_NO_REF};
    for (int i = 0; is_pointwise(&op) && i < op.input_count; i++)
        in[i] = repeat_made_of_spreads(program, pl_input(program, &op, i), copies);
    pl_ref repeated = pl_input(program, &op, 0);
    pl_axis_lengths n = op.axes;
    if (op.code == PL_OP_MAP) {
        repeated = pl_ir_map(program, (pl_fn)op.index, in[0], in[1], in[2]);
    } else if (op.code == PL_OP_REQUIRE) {
        repeated = pl_ir_require(program, in[0], in[1], op.message);
    } else if (n.a == PL_ONE) {
        repeated = pl_ir_spread(program, repeated, PL_ONE, times(program, copies, n.b, PL_ONE), n.c);
    } else {
        repeated = pl_ir_spread(program, repeated, PL_ONE, copies, times(program, n.a, n.c, PL_ONE));
        repeated = pl_ir_spread(program, repeated, times(program, copies, n.a, PL_ONE), n.b, n.c);
    }
    return pl_ir_reshape(program, repeated, times(program, copies, whole.rows, PL_ONE), whole.size);
}

pl_ref pl_ir_spread(pl_program *program, pl_ref x, pl_count a, pl_count b, pl_count c)
{
    enum { DEEPEST_MASK = 12 };
    if (b == PL_ONE)
        return x;
    if (a == PL_ONE && program->counts.at[c].degree > 1 && program->counts.at[b].constant &&
        is_made_of_spreads(program, x, DEEPEST_MASK))
        return repeat_made_of_spreads(program, x, b);
    return pl_ir_axis_op(program, PL_OP_SPREAD, 0, (pl_axis_lengths){.a = a, .b = b, .c = c}, &x, 1);
}

/* [b, c, d] to [c, b, d], where b pairs of places have been looked up, as for a bias by relative position. */
static pl_ref swap_table_of_pairs(pl_program *program, pl_op op, pl_count b, pl_count c, pl_count d)
{
    if (op.code == PL_OP_CONCAT && op.input_count == 1)
        op = op_of(program, pl_input(program, &op, 0));
    if (pl_is_lookup(program, &op))
        op.axes = (pl_axis_lengths){.b = fixed(program, pl_input_size(program, &op, 0) / op.size), .d = op.rows};
    else if (op.code != PL_OP_GATHER)
        return PL_NO_REF;
    if (op.axes.a != PL_ONE || op.axes.d != b || program->counts.at[b].degree < 2 || program->counts.at[c].degree)
        return PL_NO_REF;
    pl_ref in[] = {pl_ir_swap(program, pl_input(program, &op, 0), PL_ONE, op.axes.b, c, d), 0};
    in[1] = pl_ir_spread(program, pl_input(program, &op, 1), PL_ONE, c, b);
    return pl_ir_axis_op(program, PL_OP_GATHER, 0, (pl_axis_lengths){.a = c, .b = op.axes.b, .c = d, .d = b}, in, 2);
}

/* The same, where the c places are one list for all of b, as for a graph's messages with the heads first. */
static pl_ref swap_table_of_heads(pl_program *program, pl_op op, pl_count b, pl_count c, pl_count d)
{
    pl_op places = op.code == PL_OP_GATHER ? op_of(program, pl_input(program, &op, 1)) : op;
    if (op.code != PL_OP_GATHER || op.axes.a != b || op.axes.d != c || places.code != PL_OP_SPREAD ||
        places.input_count != 1 || places.axes.a != PL_ONE || places.axes.b != b)
        return PL_NO_REF;
    pl_ref in[] = {pl_ir_swap(program, pl_input(program, &op, 0), PL_ONE, b, op.axes.b, d),
                   pl_input(program, &places, 0)};
    pl_axis_lengths axes = {.b = op.axes.b, .c = times(program, b, d, PL_ONE), .d = c};
    return pl_ir_axis_op(program, PL_OP_GATHER, 0, axes, in, 2);
}

/* Where rows were gathered it swaps their table, which is smaller, so that they need not be stored. */
pl_ref pl_ir_swap(pl_program *program, pl_ref x, pl_count a, pl_count b, pl_count c, pl_count d)
{
    if (b == PL_ONE || c == PL_ONE)
        return x;
    pl_op op = op_of(program, pl_behind_reshapes(program, x));
    if (op.code == PL_OP_SWAP && op.axes.a == a && op.axes.b == c && op.axes.c == b && op.axes.d == d)
        return pl_input(program, &op, 0);
    pl_ref gathered = a == PL_ONE ? swap_table_of_pairs(program, op, b, c, d) : PL_NO_REF;
    if (a == PL_ONE && gathered == PL_NO_REF)
        gathered = swap_table_of_heads(program, op, b, c, d);
    if (gathered != PL_NO_REF)
        return gathered;
    return pl_ir_axis_op(program, PL_OP_SWAP, 0, (pl_axis_lengths){.a = a, .b = b, .c = c, .d = d}, &x, 1);
}

static pl_ref derive_reduce(pl_program *program, pl_op op, pl_ref gradient)
{
    pl_ref in[] = {gradient, pl_input(program, &op, 0)};
    if (op.index == PL_SUM)
        return pl_ir_spread(program, gradient, op.axes.a, op.axes.b, op.axes.c);
    in[1] = pl_ir_axis_op(program, PL_OP_REDUCE, PL_ARGMAXIMUM, op.axes, &in[1], 1);
    return pl_ir_axis_op(program, PL_OP_SPREAD, 0, op.axes, in, 2);
}

static pl_ref gather_like(pl_program *program, pl_op scatter, pl_ref from)
{
    pl_ref in[] = {from, pl_input(program, &scatter, 1)};
    pl_ref rows = pl_ir_axis_op(program, PL_OP_GATHER, 0, scatter.axes, in, 2);
    return pl_ir_like(program, rows, pl_input(program, &scatter, 0));
}

/* The first of a group's rows that reach its maximum takes the gradient. */
static pl_ref derive_scatter_max(pl_program *program, pl_ref y, pl_ref gradient)
{
    pl_op op = op_of(program, y);
    pl_ref x = pl_input(program, &op, 0);
    pl_count rows = times(program, op.axes.a, op.axes.d, PL_ONE);
    pl_ref rank = pl_ir_axis_op(program, PL_OP_ARANGE, 0, (pl_axis_lengths){.a = rows}, NULL, 0);
    rank = pl_ir_map(program, PL_FN_negate, rank, PL_NO_REF, PL_NO_REF);
    rank = pl_ir_like(program, pl_ir_spread(program, rank, rows, op.axes.c, PL_ONE), x);
    pl_ref reached = pl_ir_map(program, PL_FN_equal, x, gather_like(program, op, y), PL_NO_REF);
    pl_ref in[] = {pl_ir_map(program, PL_FN_where, reached, rank, pl_ir_constant(program, -0x1p100, 1)),
                   pl_input(program, &op, 1)};
    pl_ref first = pl_ir_axis_op(program, PL_OP_SCATTER, PL_MAXIMUM, op.axes, in, 2);
    pl_ref won = pl_ir_map(program, PL_FN_equal, rank, gather_like(program, op, first), PL_NO_REF);
    return pl_ir_map(program, PL_FN_where, won, gather_like(program, op, gradient), pl_ir_constant(program, 0, 1));
}

static pl_ref contract(pl_program *program, pl_ref left, bool flipped, pl_ref right, pl_axis_lengths axes)
{
    return pl_ir_axis_op(program, PL_OP_CONTRACT, flipped, axes, (pl_ref[]){left, right}, 2);
}

static pl_ref derive_contract(pl_program *program, pl_op op, int which, pl_ref gradient)
{
    pl_axis_lengths n = op.axes;
    pl_ref left = pl_input(program, &op, 0), right = pl_input(program, &op, 1);
    if (which)
        return contract(program, left, !op.index, gradient, (pl_axis_lengths){.a = n.a, .b = n.c, .c = n.b, .d = n.d});
    if (op.index)
        return contract(program, right, false, pl_ir_swap(program, gradient, n.a, n.b, n.d, PL_ONE),
                        (pl_axis_lengths){.a = n.a, .b = n.c, .c = n.d, .d = n.b});
    return contract(program, gradient, false, pl_ir_swap(program, right, n.a, n.c, n.d, PL_ONE),
                    (pl_axis_lengths){.a = n.a, .b = n.b, .c = n.d, .d = n.c});
}

static pl_ref derive_softmax(pl_program *program, pl_ref y, pl_ref gradient)
{
    pl_axis_lengths n = op_of(program, y).axes;
    pl_ref mean = pl_ir_map(program, PL_FN_multiply, gradient, y, PL_NO_REF);
    mean = pl_ir_spread(program, pl_ir_axis_op(program, PL_OP_REDUCE, PL_SUM, n, &mean, 1), n.a, n.b, n.c);
    return pl_ir_map(program, PL_FN_less_times, gradient, pl_ir_like(program, mean, y), y);
}

static pl_ref derive(pl_program *program, pl_ref y, int which, pl_ref gradient)
{
    pl_op op = op_of(program, y);
    switch (op.code) {
    case PL_OP_SPREAD:
        return pl_ir_axis_op(program, PL_OP_REDUCE, PL_SUM, op.axes, &gradient, 1);
    case PL_OP_REDUCE:
        return derive_reduce(program, op, gradient);
    case PL_OP_SWAP:
        return pl_ir_swap(program, gradient, op.axes.a, op.axes.c, op.axes.b, op.axes.d);
    case PL_OP_CUT:
    case PL_OP_PASTE:
        return pl_ir_axis_op(program, op.code == PL_OP_CUT ? PL_OP_PASTE : PL_OP_CUT, 0, op.axes, &gradient, 1);
    case PL_OP_GATHER:
        return pl_ir_axis_op(program, PL_OP_SCATTER, PL_SUM, op.axes, (pl_ref[]){gradient, pl_input(program, &op, 1)},
                             2);
    case PL_OP_SCATTER:
        return op.index == PL_SUM ? gather_like(program, op, gradient) : derive_scatter_max(program, y, gradient);
    case PL_OP_SCAN:
        return pl_ir_axis_op(program, PL_OP_SCAN, !op.index, op.axes, &gradient, 1);
    case PL_OP_SOFTMAX:
        return derive_softmax(program, y, gradient);
    case PL_OP_CONTRACT:
        return derive_contract(program, op, which, gradient);
    default:
        return gradient;
    }
}

pl_ref pl_derive_axis_op(pl_program *program, pl_ref y, int which, pl_ref gradient)
{
    pl_ref input = pl_input(program, &program->ops.at[y], which);
    return pl_ir_like(program, derive(program, y, which, gradient), input);
}
