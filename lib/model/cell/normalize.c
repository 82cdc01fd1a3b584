/* Softmax, layer normalisation, and the losses. */
#include "model/cell/builtins.h"

#include <float.h>

static const double layer_norm_epsilon = 1e-5;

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

/* `variant` is true for the logarithm. The IR recognises these steps of a softmax, and fuses them. */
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
    pl_term total = pl_reduce(c, PL_REDUCE_SUM, pl_binary(c, PL_FN_exp_less, x, shift), axis, pl_keeps_axes(c, in[2]));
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

/* Tensors with free sizes are large, and the derivative of each step would pass over them twice as often as the closed
 * form: with r = 1 / deviation, it is r (d - mean(d) - y mean(d y)). */
static pl_term free_layer_norm(pl_compiler *c, pl_term x, pl_term centred, pl_term deviation)
{
    int axis = pl_rank(x) - 1;
    pl_term r = pl_binary(c, PL_FN_divide, pl_term_number(c, 1), deviation);
    pl_term y = pl_binary(c, PL_FN_multiply, centred, r);
    pl_term d = pl_term_tensor(c, pl_tensor_seed(c->program, y->axes.shape).ref, &y->axes);
    pl_term minus_r = pl_unary(c, PL_FN_negate, r);
    pl_term shift = pl_binary(c, PL_FN_multiply, pl_reduce(c, PL_REDUCE_MEAN, d, axis, true), minus_r);
    pl_term slope = pl_reduce(c, PL_REDUCE_MEAN, pl_binary(c, PL_FN_multiply, d, y), axis, true);
    pl_term correction = pl_map(c, PL_FN_multiply_add, y, pl_binary(c, PL_FN_multiply, slope, minus_r), shift);
    pl_term gradient = pl_map(c, PL_FN_multiply_add, d, r, correction);
    pl_ref rule = pl_ir_rule(c->program, -1, &x->ref, &gradient->ref, 1);
    return pl_term_tensor(c, pl_ir_ruled(c->program, y->ref, rule, d->ref), &y->axes);
}

pl_term pl_do_layer_norm(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    if (in[1] && pl_rank(in[1]))
        x = pl_fit(c, x, &pl_as_tensor(c, in[1])->axes);
    x = pl_with_length_fixed(c, x);
    int axis = pl_rank(x) - 1;
    pl_term centred = pl_binary(c, PL_FN_subtract, x, pl_reduce(c, PL_REDUCE_MEAN, x, axis, axis > 0));
    pl_term variance = pl_reduce(c, PL_REDUCE_MEAN, pl_binary(c, PL_FN_multiply, centred, centred), axis, axis > 0);
    pl_term padded = pl_binary(c, PL_FN_add, variance, in[3] ? in[3] : pl_term_number(c, layer_norm_epsilon));
    pl_term deviation = pl_unary(c, PL_FN_sqrt, padded);
    bool closed_form = pl_size(x) < 0 && (!in[3] || pl_is_number(in[3]));
    pl_term y =
        closed_form ? free_layer_norm(c, x, centred, deviation) : pl_binary(c, PL_FN_divide, centred, deviation);
    if (in[1])
        y = pl_binary(c, PL_FN_multiply, y, in[1]);
    return in[2] ? pl_binary(c, PL_FN_add, y, in[2]) : y;
}
