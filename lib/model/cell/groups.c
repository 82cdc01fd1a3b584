/* Reductions of the rows of a tensor by groups: segment_sum and its kin. */
#include "model/cell/builtins.h"

typedef struct {
    pl_term groups; /* [e] */
    pl_axes count;  /* [n] */
} grouping;

static grouping grouping_of(pl_compiler *c, pl_term x, pl_term groups, pl_term count)
{
    grouping by = {.count = pl_as_axes(c, pl_term_group(c, PL_TERM_LIST, &count, 1), NULL)};
    if (!by.count.shape.dim[0] && pl_size(x))
        pl_reject(c, "there must be at least one group");
    by.groups = pl_as_tensor(c, pl_as_labels(c, groups, &by.count, 0));
    if (!pl_rank(x) || pl_rank(by.groups) != 1 || !pl_same_length(c, pl_length(x, 0), pl_length(by.groups, 0)))
        pl_reject(c, "expected a group for each row of %s, not %s", pl_show(c, x), pl_show(c, by.groups));
    return by;
}

static pl_term combine(pl_compiler *c, pl_reduction how, pl_term x, const grouping *by)
{
    pl_axes axes = pl_axes_without(&x->axes, 0);
    pl_axes_insert(c, &axes, 0, by->count.shape.dim[0], by->count.vocab[0]);
    if (!pl_size(x))
        return pl_term_filled(c, 0, &axes);
    pl_ref ref = PL_BUILD(c, &axes,
                          pl_tensor_segment(c->program, how, pl_lowered(x), pl_lowered(by->groups), axes.shape.dim[0]));
    struct pl_term *result = pl_term_tensor(c, ref, &axes);
    result->wholeness = x->wholeness;
    return result;
}

static pl_term mean_of(pl_compiler *c, pl_term x, const grouping *by)
{
    pl_term members = combine(c, PL_SUM, pl_term_filled(c, 1, &by->groups->axes), by);
    members = pl_binary(c, PL_FN_maximum, members, pl_term_number(c, 1));
    while (pl_rank(members) < pl_rank(x))
        members = pl_add_axis(c, members, 1);
    return pl_binary(c, PL_FN_divide, combine(c, PL_SUM, x, by), members);
}

pl_term pl_do_segment_reduce(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_tensor(c, in[0]);
    grouping by = grouping_of(c, x, in[1], in[2]);
    switch (variant) {
    case PL_REDUCE_SUM:
        return pl_exact(c, combine(c, PL_SUM, x, &by));
    case PL_REDUCE_MEAN:
        return mean_of(c, x, &by);
    case PL_REDUCE_MAX:
        return combine(c, PL_MAXIMUM, x, &by);
    default:
        return pl_unary(c, PL_FN_negate, combine(c, PL_MAXIMUM, pl_unary(c, PL_FN_negate, x), &by));
    }
}

pl_term pl_do_segment_softmax(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = pl_as_tensor(c, in[0]);
    grouping by = grouping_of(c, x, in[1], in[2]);
    pl_term largest = combine(c, PL_MAXIMUM, x, &by);
    pl_term weights =
        pl_binary(c, PL_FN_exp_less, x, pl_take_places(c, pl_do_stop(c, &largest, variant), 0, by.groups));
    return pl_binary(c, PL_FN_divide, weights, pl_take_places(c, combine(c, PL_SUM, weights, &by), 0, by.groups));
}
