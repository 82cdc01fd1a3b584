/* What depends on the order along an axis: running sums, sorting, and the k largest. */
#include "model/cell/builtins.h"

#include <math.h>

pl_term pl_do_cumsum(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_scores(c, in[0]);
    int axis = pl_axis_or(c, in[1], in[0], x, PL_ALL_AXES);
    if (axis == PL_ALL_AXES)
        x = pl_as_vector(c, x);
    struct pl_term *sums = pl_term_tensor(
        c, PL_BUILD(c, &x->axes, pl_tensor_cumsum(c->program, pl_lowered(x), PL_MAX(axis, 0))), &x->axes);
    sums->wholeness = x->wholeness;
    return pl_exact(c, sums);
}

pl_term pl_top_places(pl_compiler *c, pl_term x, pl_dim count)
{
    int last = pl_rank(x) - 1;
    pl_axes axes = pl_axes_without(&x->axes, last);
    pl_axes_insert(c, &axes, last, count, -1);
    struct pl_term *places =
        pl_term_tensor(c, PL_BUILD(c, &axes, pl_tensor_top(c->program, pl_lowered(x), count)), &axes);
    places->wholeness = PL_WHOLE;
    places->vocab = x->axes.vocab[last];
    places->from_start = true;
    return places;
}

pl_term pl_do_topk(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_scores(c, in[0]);
    int last = pl_rank(x) - 1;
    int axis = pl_axis_or(c, in[2], in[0], x, last);
    pl_dim k = pl_as_length(c, in[1], "topk's count");
    if (k < 1)
        pl_reject(c, "topk's count must be at least 1, not %lld", (long long)k);
    pl_demand(c, 1, k, pl_length(x, axis), pl_phrase(c, "%s has no %s largest", pl_show(c, x), pl_length_phrase(c, k)));
    x = pl_move_axis(c, x, axis, last);
    pl_term places = pl_top_places(c, x, k);
    pl_term *both = pl_take(&c->arena, pl_term, 2);
    both[0] = pl_move_axis(c, pl_take_along(c, x, places), last, axis);
    both[1] = pl_move_axis(c, places, last, axis);
    return pl_term_group(c, PL_TERM_TUPLE, both, 2);
}

/* `variant` is true for the values, and false for their places. NaNs count as the largest. */
pl_term pl_do_sort(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_scores(c, in[0]);
    int last = pl_rank(x) - 1;
    int axis = pl_axis_or(c, in[1], in[0], x, last);
    x = pl_move_axis(c, x, axis, last);
    pl_term key = x;
    if (!in[2] || !pl_as_whole(c, in[2], "descending"))
        key = pl_map(c, PL_FN_where, pl_binary(c, PL_FN_equal, x, x), pl_unary(c, PL_FN_negate, x),
                     pl_term_number(c, -INFINITY));
    pl_term places = pl_top_places(c, key, pl_length(x, last));
    return pl_move_axis(c, variant ? pl_take_along(c, x, places) : places, last, axis);
}
