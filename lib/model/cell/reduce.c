/* Reductions, and the normalisations and losses that are built on them. */
#include "model/cell/builtins.h"

#include <float.h>

static const double layer_norm_epsilon = 1e-5;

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

static bool keeps_axes(pl_compiler *c, pl_term keepdims)
{
    return keepdims && pl_as_whole(c, keepdims, "keepdims");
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
    return pl_reduce(c, variant, x, pl_axis_or(c, in[1], in[0], x, PL_ALL_AXES), keeps_axes(c, in[2]));
}

/* max(x) and max(x, axis) are NumPy's, and max(a, b, ...) is Python's. */
pl_term pl_do_extreme(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term given = in[0];
    if (!given->count)
        pl_reject(c, "there is nothing to compare");
    pl_term x = given->item[0];
    if (given->count == 1)
        return pl_do_reduce(c, (pl_term[]){x, in[1], in[2]}, variant);
    if (given->count == 2 && !in[1] && pl_is_number(given->item[1]) && (pl_is_sequence(x) || pl_rank(x))) {
        double axis = given->item[1]->number;
        x = pl_as_tensor(c, x);
        if (given->item[1]->wholeness == PL_REAL || axis < -pl_rank(x) || axis >= pl_rank(x))
            pl_reject(c, "%s has no axis %g; %s compares each element with a number", pl_show(c, x), axis,
                      variant == PL_REDUCE_MAX ? "maximum" : "minimum");
        return pl_do_reduce(c, (pl_term[]){x, given->item[1], in[2]}, variant);
    }
    return pl_do_reduce(c, (pl_term[]){given, in[1], in[2]}, variant);
}

/* What depends on a vector's length cannot wait for a later use to widen its ZEROs, so each counts as one number. */
static pl_term with_length_fixed(pl_compiler *c, pl_term x)
{
    return x->pieces ? pl_term_derive(c, x, x->ref, &x->axes) : x;
}

pl_term pl_as_scores(pl_compiler *c, pl_term term)
{
    pl_term x = with_length_fixed(c, pl_as_tensor(c, term));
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
    pl_term variance = average(c, pl_binary(c, PL_FN_multiply, centred, centred), axis, keeps_axes(c, in[2]), count);
    return variant ? pl_map(c, PL_FN_where, variance, pl_unary(c, PL_FN_sqrt, variance), variance) : variance;
}

/* Softmax does not change when its scores are shifted, so the shift needs no gradient. */
typedef struct {
    pl_term shift, weights, total;
} exponentials;

static exponentials exponentiate(pl_compiler *c, pl_term x, int axis)
{
    pl_term largest = pl_reduce(c, PL_REDUCE_MAX, x, axis, true);
    exponentials e = {.shift = pl_do_stop(c, &largest, 0)};
    e.weights = pl_binary(c, PL_FN_exp_less, x, e.shift);
    e.total = pl_reduce(c, PL_REDUCE_SUM, e.weights, axis, true);
    return e;
}

/* `variant` is true for the logarithm. */
pl_term pl_do_softmax(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_scores(c, in[0]);
    int axis = pl_axis_or(c, in[1], in[0], x, pl_rank(x) - 1);
    exponentials e = exponentiate(c, x, axis);
    if (!variant)
        return pl_binary(c, PL_FN_divide, e.weights, e.total);
    pl_term shifted = pl_binary(c, PL_FN_subtract, x, e.shift);
    return pl_binary(c, PL_FN_subtract, shifted, pl_unary(c, PL_FN_log, e.total));
}

/* The shift is kept finite, so that scores that are all -inf give -inf. */
pl_term pl_do_logsumexp(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_scores(c, in[0]);
    int axis = pl_axis_or(c, in[1], in[0], x, PL_ALL_AXES);
    pl_term largest =
        pl_binary(c, PL_FN_maximum, pl_reduce(c, PL_REDUCE_MAX, x, axis, true), pl_term_number(c, -FLT_MAX));
    pl_term shift = pl_do_stop(c, &largest, variant);
    pl_term total = pl_reduce(c, PL_REDUCE_SUM, pl_binary(c, PL_FN_exp_less, x, shift), axis, keeps_axes(c, in[2]));
    return pl_binary(c, PL_FN_add, pl_unary(c, PL_FN_log, total), pl_reshaped(c, shift, &total->axes));
}

/* A class that is impossible and not wanted adds nothing, although its logarithm is -inf. */
static pl_term soft_cross_entropy(pl_compiler *c, pl_term x, pl_term target)
{
    int last = pl_rank(x) - 1;
    target = pl_fit(c, target, &x->axes);
    if (!pl_same_shape(c, &target->axes.shape, &x->axes.shape))
        pl_reject(c, "the scores are %s, so their probabilities cannot be %s", pl_show(c, x), pl_show(c, target));
    pl_term logs =
        pl_binary(c, PL_FN_maximum, pl_do_softmax(c, (pl_term[]){x, NULL}, true), pl_term_number(c, -FLT_MAX));
    return pl_unary(c, PL_FN_negate,
                    pl_reduce(c, PL_REDUCE_SUM, pl_binary(c, PL_FN_multiply, target, logs), last, false));
}

pl_term pl_do_cross_entropy(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_scores(c, in[0]);
    pl_term target = pl_is_sequence(in[1]) ? pl_as_tensor(c, in[1]) : in[1];
    int last = pl_rank(x) - 1;
    if (pl_rank(target) == pl_rank(x) && target->kind == PL_TERM_TENSOR && target->vocab < 0)
        return soft_cross_entropy(c, x, target);
    pl_axes losses = pl_axes_without(&x->axes, last);
    if (!pl_same_shape(c, &target->axes.shape, &losses.shape))
        pl_reject(c, "the scores %s need %s%s, or probabilities in their own shape, not %s", pl_show(c, x),
                  last ? "the labels " : "one label", last ? pl_shape_phrase(c, &losses.shape) : "",
                  pl_show(c, target));
    exponentials e = exponentiate(c, x, last);
    pl_term chosen = last ? pl_take_each(c, x, last, target) : pl_take_index(c, x, 0, target);
    chosen = pl_binary(c, PL_FN_subtract, chosen, pl_drop_axis(c, e.shift, last));
    return pl_binary(c, PL_FN_subtract, pl_unary(c, PL_FN_log, pl_drop_axis(c, e.total, last)), chosen);
}

/* Each label has its own term, as softplus(x) - x * y would lose a small loss to rounding. */
pl_term pl_do_binary_cross_entropy(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_do_float(c, in, variant);
    pl_term y = pl_do_float(c, in + 1, variant);
    pl_term if_true = pl_binary(c, PL_FN_multiply, y, pl_unary(c, PL_FN_softplus, pl_unary(c, PL_FN_negate, x)));
    pl_term if_false = pl_binary(c, PL_FN_multiply, pl_binary(c, PL_FN_subtract, pl_term_number(c, 1), y),
                                 pl_unary(c, PL_FN_softplus, x));
    if (pl_rank(y) && pl_rank(x) && pl_size(x) != 1 && !pl_shape_equal(&if_true->axes.shape, &x->axes.shape) &&
        !x->loose)
        pl_reject(c, "the scores are %s, so their labels cannot be %s", pl_show(c, x), pl_show(c, y));
    return pl_binary(c, PL_FN_add, if_true, if_false);
}

pl_term pl_do_layer_norm(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    if (in[1] && pl_rank(in[1]))
        x = pl_fit(c, x, &pl_as_tensor(c, in[1])->axes);
    x = with_length_fixed(c, x);
    int axis = pl_rank(x) - 1;
    pl_term centred = pl_binary(c, PL_FN_subtract, x, pl_reduce(c, PL_REDUCE_MEAN, x, axis, axis > 0));
    pl_term variance = pl_reduce(c, PL_REDUCE_MEAN, pl_binary(c, PL_FN_multiply, centred, centred), axis, axis > 0);
    pl_term padded = pl_binary(c, PL_FN_add, variance, in[3] ? in[3] : pl_term_number(c, layer_norm_epsilon));
    pl_term y = pl_binary(c, PL_FN_divide, centred, pl_unary(c, PL_FN_sqrt, padded));
    if (in[1])
        y = pl_binary(c, PL_FN_multiply, y, in[1]);
    return in[2] ? pl_binary(c, PL_FN_add, y, in[2]) : y;
}
