/* Reductions along an axis, of a whole tensor, and across a list. */
#include "model/cell/builtins.h"

static pl_term reduce_axis(pl_compiler *c, pl_reduction how, pl_term x, int axis)
{
    pl_axes axes = x->axes;
    axes.shape.dim[axis] = 1;
    axes.vocab[axis] = -1;
    int along = pl_is_free(x) ? axis : pl_rank(x) - 1; /* runs within a row fuse with their neighbours */
    pl_ir_tensor runs = pl_lowered(pl_move_axis(c, x, axis, along));
    struct pl_term *result = pl_term_tensor(c, pl_tensor_reduce(c->program, how, runs, along).ref, &axes);
    if (how == PL_MAXIMUM && c->model->bound && !pl_is_free(x))
        pl_spend(c, pl_size(result)); /* its derivative has code for each result */
    result->wholeness = how == PL_ARGMAXIMUM ? PL_WHOLE : x->wholeness;
    result->integral = x->integral;
    result->from_start = how == PL_ARGMAXIMUM;
    if (how == PL_ARGMAXIMUM)
        result->vocab = x->axes.vocab[axis];
    return result;
}

/* Free axes go one at a time, from the last, so that scores of n x n need never be stored. */
static pl_term reduce_all(pl_compiler *c, pl_reduction how, pl_term x)
{
    if (!pl_is_free(x) || pl_rank(x) == 1)
        return reduce_axis(c, how, pl_as_vector(c, x), 0);
    if (how == PL_ARGMAXIMUM)
        pl_reject(c, "name the axis of %s to search along", pl_show(c, x));
    for (int axis = pl_rank(x); axis--;)
        x = reduce_axis(c, how, x, axis);
    return x;
}

static pl_term reduce_by(pl_compiler *c, pl_reduction how, pl_term x, int axis, bool keep_axes)
{
    pl_axes axes = {0};
    for (int i = 0; i < pl_rank(x); i++) {
        bool reduced = axis == PL_ALL_AXES || axis == i;
        if (!reduced || keep_axes)
            pl_axes_insert(c, &axes, (int)axes.shape.rank, reduced ? 1 : pl_length(x, i),
                           reduced ? -1 : x->axes.vocab[i]);
    }
    return pl_reshaped(c, axis == PL_ALL_AXES ? reduce_all(c, how, x) : reduce_axis(c, how, x, axis), &axes);
}

/* How many numbers each result of a reduction comes from. */
static pl_term count_of(pl_compiler *c, pl_term x, int axis)
{
    pl_term count = pl_term_number(c, 1);
    for (int i = 0; i < pl_rank(x); i++)
        if (axis == PL_ALL_AXES || axis == i)
            count = pl_binary(c, PL_FN_multiply, count, pl_term_size(c, pl_length(x, i)));
    return pl_do_float(c, &count, 0);
}

/* The mean of nothing is 0. */
static pl_term average(pl_compiler *c, pl_term x, int axis, bool keep_axes, pl_term count)
{
    return pl_binary(c, PL_FN_divide, reduce_by(c, PL_SUM, x, axis, keep_axes),
                     pl_binary(c, PL_FN_maximum, count, pl_term_number(c, 1)));
}

pl_term pl_reduce(pl_compiler *c, int reduction, pl_term x, int axis, bool keep_axes)
{
    switch (reduction) {
    case PL_REDUCE_SUM:
        return pl_exact(c, reduce_by(c, PL_SUM, x, axis, keep_axes));
    case PL_REDUCE_MEAN:
        return average(c, x, axis, keep_axes, count_of(c, x, axis));
    case PL_REDUCE_MAX:
        return reduce_by(c, PL_MAXIMUM, x, axis, keep_axes);
    case PL_REDUCE_MIN:
        return pl_unary(c, PL_FN_negate, reduce_by(c, PL_MAXIMUM, pl_unary(c, PL_FN_negate, x), axis, keep_axes));
    case PL_REDUCE_ARGMAX:
        return reduce_by(c, PL_ARGMAXIMUM, x, axis, keep_axes);
    default:
        return reduce_by(c, PL_ARGMAXIMUM, pl_unary(c, PL_FN_negate, x), axis, keep_axes);
    }
}

/* As in a def, a list's items are combined elementwise, and an empty list gives zero. */
static pl_term reduce_items(pl_compiler *c, int reduction, pl_term items)
{
    pl_fn fn = reduction == PL_REDUCE_MAX ? PL_FN_maximum : reduction == PL_REDUCE_MIN ? PL_FN_minimum : PL_FN_add;
    if (!items->count)
        return pl_term_number(c, 0);
    pl_spend(c, items->count);
    pl_term total = items->item[0];
    for (int i = 1; i < items->count; i++)
        total = pl_binary(c, fn, total, items->item[i]);
    return reduction == PL_REDUCE_MEAN ? pl_binary(c, PL_FN_divide, total, pl_term_number(c, items->count)) : total;
}

int pl_axis_or(pl_compiler *c, pl_term axis, pl_term argument, pl_term tensor, int usual)
{
    return axis ? pl_as_axis(c, axis, pl_rank(tensor)) : pl_is_sequence(argument) ? 0 : usual;
}

bool pl_keeps_axes(pl_compiler *c, pl_term keepdims)
{
    return keepdims && pl_as_whole(c, keepdims, "keepdims");
}

static pl_term reduce_axes(pl_compiler *c, int reduction, pl_term x, pl_term axes, bool keep_axes)
{
    unsigned chosen = 0;
    for (int i = 0; i < axes->count; i++)
        chosen |= 1U << pl_as_axis(c, axes->item[i], pl_rank(x));
    if (__builtin_popcount(chosen) != axes->count)
        pl_reject(c, "an axis is named twice");
    for (int axis = pl_rank(x); axis--;)
        x = chosen >> axis & 1 ? pl_reduce(c, reduction, x, axis, keep_axes) : x;
    return x;
}

pl_term pl_do_reduce(pl_compiler *c, const pl_term *in, int variant)
{
    if (pl_is_sequence(in[0]) && !in[1] && !in[2] && variant < PL_REDUCE_ARGMAX)
        return reduce_items(c, variant, in[0]);
    pl_term x = pl_as_tensor(c, in[0]);
    if (in[1] && x->open && !pl_rank(x) && variant < PL_REDUCE_ARGMAX)
        return x;
    if (x->pieces &&
        variant == PL_REDUCE_MEAN) /* a later use could still widen it, and this result would then be wrong */
        pl_reject(
            c, "part of this vector comes from an empty list, so its length is not known; add zeros(n) to that part");
    if (in[1] && pl_is_sequence(in[1]) && variant < PL_REDUCE_ARGMAX)
        return reduce_axes(c, variant, x, in[1], pl_keeps_axes(c, in[2]));
    return pl_reduce(c, variant, x, pl_axis_or(c, in[1], in[0], x, PL_ALL_AXES), pl_keeps_axes(c, in[2]));
}

static bool are_axes(pl_term list, int rank)
{
    bool axes = pl_is_sequence(list) && list->count > (list->kind == PL_TERM_LIST);
    for (int i = 0; axes && i < list->count; i++) {
        pl_term item = list->item[i];
        axes = pl_is_number(item) && item->wholeness != PL_REAL && item->number >= -rank && item->number < rank;
    }
    return axes && list->count <= rank;
}

/* max(x) and max(x, axis [, keepdims]) are NumPy's, and max(a, b, ...) is Python's. */
pl_term pl_do_extreme(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term given = in[0];
    if (!given->count)
        pl_reject(c, "there is nothing to compare");
    pl_term x = given->item[0];
    if (given->count == 1)
        return pl_do_reduce(c, (pl_term[]){x, in[1], in[2]}, variant);
    if (given->count == 2 && !in[1] && are_axes(given->item[1], pl_rank(x)))
        return pl_do_reduce(c, (pl_term[]){x, given->item[1], in[2]}, variant);
    for (int i = 1; i < given->count && (pl_is_sequence(x) || pl_rank(x)); i++)
        pl_need_if_const(c, given->item[i]);
    bool keeps = given->count == 3 && !in[2] && pl_is_number(given->item[2]) &&
                 (given->item[2]->number == 0 || given->item[2]->number == 1);
    if ((given->count == 2 || keeps) && !in[1] && pl_is_number(given->item[1]) && (pl_is_sequence(x) || pl_rank(x))) {
        double axis = given->item[1]->number;
        x = pl_as_tensor(c, x);
        if (given->item[1]->wholeness == PL_REAL || axis < -pl_rank(x) || axis >= pl_rank(x))
            pl_reject(c, "%s has no axis %g; %s compares each element with a number", pl_show(c, x), axis,
                      variant == PL_REDUCE_MAX ? "maximum" : "minimum");
        return pl_do_reduce(c, (pl_term[]){x, given->item[1], keeps ? given->item[2] : in[2]}, variant);
    }
    return pl_do_reduce(c, (pl_term[]){given, in[1], in[2]}, variant);
}

/* What depends on a vector's length cannot wait for a later use to widen its ZEROs, so each counts as one number. */
pl_term pl_with_length_fixed(pl_compiler *c, pl_term x)
{
    return x->pieces ? pl_term_derive(c, x, x->ref, &x->axes) : x;
}

pl_term pl_as_scores(pl_compiler *c, pl_term term)
{
    pl_term x = pl_with_length_fixed(c, pl_as_tensor(c, term));
    if (x->open)
        pl_reject(c, "these scores come from an empty list, so their number is not known");
    if (!pl_rank(x))
        pl_reject(c, "expected a vector of scores, not %s", pl_show(c, x));
    return x;
}

/* `variant` is true for the standard deviation. Where that is 0, so is its gradient. */
pl_term pl_do_variance(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_scores(c, in[0]);
    int axis = pl_axis_or(c, in[1], in[0], x, PL_ALL_AXES);
    pl_term count = count_of(c, x, axis);
    pl_term centred = pl_binary(c, PL_FN_subtract, x, average(c, x, axis, true, count));
    if (in[3])
        count = pl_binary(c, PL_FN_subtract, count, pl_term_number(c, (double)pl_as_whole(c, in[3], "ddof")));
    pl_term squares = pl_binary(c, PL_FN_multiply, centred, centred);
    pl_term variance = in[3] ? pl_binary(c, PL_FN_divide, reduce_by(c, PL_SUM, squares, axis, pl_keeps_axes(c, in[2])),
                                         pl_binary(c, PL_FN_maximum, count, pl_term_number(c, 0)))
                             : average(c, squares, axis, pl_keeps_axes(c, in[2]), count);
    return variant ? pl_map(c, PL_FN_where, variance, pl_unary(c, PL_FN_sqrt, variance), variance) : variance;
}
