/* Reductions, what is built on them, and random draws. */
#include "base/hash.h"
#include "model/cell/builtins.h"

#include <float.h>

enum { ALL_AXES = -1 };
static const double layer_norm_epsilon = 1e-5;

static pl_term unary(pl_compiler *c, pl_fn fn, pl_term x)
{
    return pl_map(c, fn, x, NULL, NULL);
}

static pl_term binary(pl_compiler *c, pl_fn fn, pl_term x, pl_term y)
{
    return pl_map(c, fn, x, y, NULL);
}

static pl_term reduce_by(pl_compiler *c, pl_opcode code, pl_term x, int axis, bool keep_axes)
{
    pl_axes axes = {0};
    for (int i = 0; i < pl_rank(x); i++) {
        bool reduced = axis == ALL_AXES || axis == i;
        if (!reduced || keep_axes)
            pl_axes_insert(c, &axes, (int)axes.shape.rank, reduced ? 1 : pl_length(x, i),
                           reduced ? -1 : x->axes.vocab[i]);
    }
    if (code == PL_OP_MAX && c->model->bound)
        pl_spend(c, pl_shape_size(&axes.shape)); /* its derivative has code for each result */
    pl_term runs = axis == ALL_AXES ? x : pl_move_axis(c, x, axis, pl_rank(x) - 1);
    struct pl_term *result =
        pl_term_tensor(c, pl_ir_reduce(c->program, code, runs->ref, pl_shape_size(&axes.shape)), &axes);
    result->wholeness = code == PL_OP_ARGMAX ? PL_WHOLE : x->wholeness;
    if (code == PL_OP_ARGMAX && (axis != ALL_AXES || pl_rank(x) == 1))
        result->vocab = x->axes.vocab[PL_MAX(axis, 0)];
    return result;
}

static pl_term reduce(pl_compiler *c, int reduction, pl_term x, int axis, bool keep_axes)
{
    switch (reduction) {
    case PL_REDUCE_SUM:
        return reduce_by(c, PL_OP_SUM, x, axis, keep_axes);
    case PL_REDUCE_MEAN:
        return binary(c, PL_FN_divide, reduce_by(c, PL_OP_SUM, x, axis, keep_axes),
                      pl_term_number(c, (double)(axis == ALL_AXES ? pl_size(x) : pl_length(x, axis))));
    case PL_REDUCE_MAX:
        return reduce_by(c, PL_OP_MAX, x, axis, keep_axes);
    case PL_REDUCE_MIN:
        return unary(c, PL_FN_negate, reduce_by(c, PL_OP_MAX, unary(c, PL_FN_negate, x), axis, keep_axes));
    case PL_REDUCE_ARGMAX:
        return reduce_by(c, PL_OP_ARGMAX, x, axis, keep_axes);
    default:
        return reduce_by(c, PL_OP_ARGMAX, unary(c, PL_FN_negate, x), axis, keep_axes);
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
        total = binary(c, fn, total, items->item[i]);
    return reduction == PL_REDUCE_MEAN ? binary(c, PL_FN_divide, total, pl_term_number(c, items->count)) : total;
}

pl_term pl_do_reduce(pl_compiler *c, const pl_term *in, int variant)
{
    if (pl_is_sequence(in[0]) && !in[1] && !in[2] && variant < PL_REDUCE_ARGMAX)
        return reduce_items(c, variant, in[0]);
    if (variant == PL_REDUCE_SUM && !in[1] && in[0]->kind == PL_TERM_TENSOR && !pl_size(in[0]))
        return pl_term_number(c, 0);
    pl_term x = pl_as_tensor(c, in[0]);
    if (in[1] && x->open && !pl_rank(x) && variant < PL_REDUCE_ARGMAX)
        return x;
    if (x->pieces &&
        variant == PL_REDUCE_MEAN) /* a later use could still widen it, and this result would then be wrong */
        pl_reject(
            c, "part of this vector comes from an empty list, so its length is not known; add zeros(n) to that part");
    int axis = in[1] ? pl_as_axis(c, in[1], pl_rank(x)) : ALL_AXES;
    return reduce(c, variant, x, axis, in[2] && pl_as_whole(c, in[2], "keepdims"));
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

static pl_term as_scores(pl_compiler *c, pl_term term)
{
    pl_term x = with_length_fixed(c, pl_as_tensor(c, term));
    if (x->open)
        pl_reject(c, "these scores come from an empty list, so their number is not known");
    if (!pl_rank(x))
        pl_reject(c, "expected a vector of scores, not %s", pl_show(c, x));
    return x;
}

/* Softmax does not change when its scores are shifted, so the shift needs no gradient. */
typedef struct {
    pl_term shift, weights, total;
} exponentials;

static exponentials exponentiate(pl_compiler *c, pl_term x, int axis)
{
    pl_term largest = reduce(c, PL_REDUCE_MAX, x, axis, pl_rank(x) > 1);
    exponentials e = {.shift = pl_do_stop(c, &largest, 0)};
    e.weights = binary(c, PL_FN_exp_less, x, e.shift);
    e.total = reduce(c, PL_REDUCE_SUM, e.weights, axis, pl_rank(x) > 1);
    return e;
}

/* `variant` is true for the logarithm. */
pl_term pl_do_softmax(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = as_scores(c, in[0]);
    int axis = in[1] ? pl_as_axis(c, in[1], pl_rank(x)) : pl_is_sequence(in[0]) ? 0 : pl_rank(x) - 1;
    exponentials e = exponentiate(c, x, axis);
    if (!variant)
        return binary(c, PL_FN_divide, e.weights, e.total);
    pl_term shifted = binary(c, PL_FN_subtract, x, e.shift);
    return binary(c, PL_FN_subtract, shifted, unary(c, PL_FN_log, e.total));
}

/* The shift is kept finite, so that scores that are all -inf give -inf. */
pl_term pl_do_logsumexp(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = as_scores(c, in[0]);
    int axis = in[1] ? pl_as_axis(c, in[1], pl_rank(x)) : ALL_AXES;
    bool keep_axes = in[2] && pl_as_whole(c, in[2], "keepdims");
    pl_term largest = binary(c, PL_FN_maximum, reduce(c, PL_REDUCE_MAX, x, axis, true), pl_term_number(c, -FLT_MAX));
    pl_term shift = pl_do_stop(c, &largest, variant);
    pl_term total = reduce(c, PL_REDUCE_SUM, binary(c, PL_FN_exp_less, x, shift), axis, keep_axes);
    return binary(c, PL_FN_add, unary(c, PL_FN_log, total), pl_term_derive(c, shift, shift->ref, &total->axes));
}

pl_term pl_do_cross_entropy(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = as_scores(c, in[0]);
    if (pl_rank(x) != 1)
        pl_reject(c, "cross_entropy takes a vector of scores, not %s", pl_show(c, x));
    exponentials e = exponentiate(c, x, 0);
    pl_term chosen = binary(c, PL_FN_subtract, pl_take_one(c, x, 0, in[1]), e.shift);
    return binary(c, PL_FN_subtract, unary(c, PL_FN_log, e.total), chosen);
}

pl_term pl_do_layer_norm(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    if (in[1] && pl_rank(in[1]))
        x = pl_fit(c, x, &pl_as_tensor(c, in[1])->axes);
    x = with_length_fixed(c, x);
    int axis = pl_rank(x) - 1;
    pl_term centred = binary(c, PL_FN_subtract, x, reduce(c, PL_REDUCE_MEAN, x, axis, axis > 0));
    pl_term variance = reduce(c, PL_REDUCE_MEAN, binary(c, PL_FN_multiply, centred, centred), axis, axis > 0);
    pl_term padded = binary(c, PL_FN_add, variance, in[3] ? in[3] : pl_term_number(c, layer_norm_epsilon));
    pl_term y = binary(c, PL_FN_divide, centred, unary(c, PL_FN_sqrt, padded));
    if (in[1])
        y = binary(c, PL_FN_multiply, y, in[1]);
    return in[2] ? binary(c, PL_FN_add, y, in[2]) : y;
}

static uint64_t mask_stream(pl_compiler *c, pl_term name)
{
    if (name->kind == PL_TERM_TEXT)
        return pl_hash_bytes(name->text.at, name->text.length);
    if (!pl_is_number(name))
        pl_reject(c, "a mask's name must be a string or a constant number, not %s", pl_show(c, name));
    return pl_hash_bytes(&name->number, sizeof name->number);
}

/* Uniform noise in the shape of `like`, which a whole example shares if it has a name. */
static pl_term draw(pl_compiler *c, pl_term like, pl_term name)
{
    uint64_t stream = name ? mask_stream(c, name) : (uint64_t)c->draws;
    c->draws++;
    struct pl_term *noise = pl_term_tensor(c, pl_ir_random(c->program, pl_size(like), stream, name), &like->axes);
    noise->open = like->open;
    noise->pieces = like->pieces;
    return noise;
}

pl_term pl_do_noise(pl_compiler *c, const pl_term *in, int variant)
{
    return draw(c, pl_as_tensor(c, pl_do_fill(c, in, variant)), NULL);
}

/* The largest of the scores plus Gumbel noise is distributed as their softmax. */
pl_term pl_do_sample(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = as_scores(c, in[0]);
    pl_term exponential = unary(c, PL_FN_negate, unary(c, PL_FN_log, draw(c, x, NULL)));
    pl_term perturbed = binary(c, PL_FN_subtract, x, unary(c, PL_FN_log, exponential));
    return reduce(c, PL_REDUCE_ARGMAX, perturbed, pl_rank(x) - 1, false);
}

pl_term pl_do_dropout(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_tensor(c, pl_do_float(c, in, variant));
    pl_term rate = in[1];
    if (pl_is_number(rate) ? !(rate->number >= 0 && rate->number <= 1) : pl_rank(pl_as_tensor(c, rate)))
        pl_reject(c, "a dropout rate is a number from 0 to 1, not %s", pl_show(c, rate));
    if (!c->training || (pl_is_number(rate) && rate->number == 0))
        return x;
    return binary(c, PL_FN_multiply, x, binary(c, PL_FN_keep, draw(c, x, in[2]), rate));
}
