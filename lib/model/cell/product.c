/* Products of vectors, matrices and stacks of matrices. */
#include "model/cell/builtins.h"

/* Both have two axes or more, and `a` is as wide as `b` is high. */
static pl_term multiply(pl_compiler *c, pl_term a, pl_term b)
{
    pl_axes axes = a->axes;
    pl_axes stacked = b->axes;
    axes.shape.rank -= 2;
    stacked.shape.rank -= 2;
    if (!pl_widen(c, &axes, &stacked))
        pl_reject(c, "cannot multiply %s by %s: they hold different numbers of matrices", pl_show(c, a), pl_show(c, b));
    pl_axes_insert(c, &axes, (int)axes.shape.rank, pl_length(a, pl_rank(a) - 2), a->axes.vocab[pl_rank(a) - 2]);
    pl_axes_insert(c, &axes, (int)axes.shape.rank, pl_length(b, pl_rank(b) - 1), b->axes.vocab[pl_rank(b) - 1]);
    struct pl_term *result =
        pl_term_tensor(c, PL_BUILD(c, &axes, pl_tensor_matmul(c->program, pl_lowered(a), pl_lowered(b))), &axes);
    result->integral = pl_all_integral((pl_term[]){a, b}, 2);
    return result;
}

/* Sums over the last axis of `a` and the first of `b`, in one product. */
static pl_term contract(pl_compiler *c, pl_term a, pl_term b)
{
    if (pl_rank(a) == 1 && pl_rank(b) == 1)
        return pl_reduce(c, PL_REDUCE_SUM, pl_do_float(c, (pl_term[]){pl_binary(c, PL_FN_multiply, a, b)}, 0), 0,
                         false);
    pl_axes axes = pl_axes_without(&a->axes, pl_rank(a) - 1);
    for (int i = 1; i < pl_rank(b); i++)
        pl_axes_insert(c, &axes, (int)axes.shape.rank, pl_length(b, i), b->axes.vocab[i]);
    if (pl_rank(b) == 1)
        b = pl_add_axis(c, b, 1);
    if (pl_rank(b) > 2) {
        pl_term sizes = pl_term_group(c, PL_TERM_LIST, (pl_term[]){pl_term_length(c, b, 0), pl_term_number(c, -1)}, 2);
        b = pl_do_reshape(c, (pl_term[]){b, sizes}, 0);
    }
    return pl_reshaped(c, multiply(c, pl_rank(a) == 1 ? pl_add_axis(c, a, 0) : a, b), &axes);
}

/* `dot` takes scalars too, and never pairs stacked matrices. */
static pl_term product(pl_compiler *c, pl_term a, pl_term b, bool is_dot)
{
    int a_axis = PL_MAX(pl_rank(a) - 1, 0);
    int b_axis = PL_MAX(pl_rank(b) - 2, 0);
    if (pl_rank(a) && !a->open)
        b = pl_fit_axis(c, b, b_axis, pl_length(a, a_axis));
    if (pl_rank(b) && !b->open)
        a = pl_fit_axis(c, a, a_axis, pl_length(b, b_axis));
    if (!pl_rank(a) || !pl_rank(b)) {
        if (!is_dot && !(a->open && b->open))
            pl_reject(c, "@ takes vectors and matrices, not %s and %s; * scales", pl_show(c, a), pl_show(c, b));
        return pl_binary(c, PL_FN_multiply, a, b);
    }
    if (!pl_same_length(c, pl_length(a, a_axis), pl_length(b, b_axis)))
        pl_reject(c, "cannot multiply %s by %s: the left side's last size must be the right side's %s", pl_show(c, a),
                  pl_show(c, b), b_axis ? "last but one" : "first");
    if (b_axis && a_axis && !is_dot)
        return multiply(c, a, b);
    if (b_axis && !a_axis && pl_is_free(b))
        return pl_drop_axis(c, multiply(c, pl_add_axis(c, a, 0), b), b_axis);
    return contract(c, a, pl_move_axis(c, b, b_axis, 0));
}

/* `variant` is true for `dot`. A product of whole numbers is a float, but `%` and `//` check that it is exact. */
pl_term pl_do_matmul(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term factors[] = {pl_as_tensor(c, in[0]), pl_as_tensor(c, in[1])};
    struct pl_term *result = pl_term_copy(c, product(c, factors[0], factors[1], variant));
    if (result->wholeness == PL_REAL && pl_wholeness_of(c, factors, 2) != PL_REAL)
        result->wholeness = PL_PLAIN;
    return result;
}

pl_term pl_do_outer(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term column = pl_add_axis(c, pl_as_vector(c, pl_as_tensor(c, in[0])), 1);
    return multiply(c, column, pl_add_axis(c, pl_as_vector(c, pl_as_tensor(c, in[1])), 0));
}
