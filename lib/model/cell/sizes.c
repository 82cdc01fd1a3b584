/* Free sizes.
 *
 * Each free axis of an operand starts with a size of its own. When a def's expression, or the declaration of the cell
 * that it calls, needs two lengths to be equal, one size is solved for and the compiler starts again with the answer.
 * Inside a cell nothing is solved: there, sizes are as declared. */
#include "model/cell/compiler.h"

#include <math.h>

pl_dim pl_next_free_axis(pl_compiler *c)
{
    pl_free_axes *known = c->free_axes;
    if (c->free_axes_met == known->lengths.count) {
        if (known->size_count == PL_MAX_FREE_SIZES)
            pl_reject(c, "a call has at most %d free sizes", PL_MAX_FREE_SIZES);
        pl_push(&known->lengths, pl_free_size(known->size_count++));
    }
    return known->lengths.at[c->free_axes_met++];
}

pl_dim pl_add_lengths(pl_compiler *c, pl_dim a, int64_t times, pl_dim b)
{
    pl_dim sum;
    if (!pl_dim_add(a, times, b, &sum))
        pl_reject(c, "this length is too large: it may hold a free size at most 7 times, and add less than 2^29 to it");
    return sum;
}

int pl_sole_size(pl_dim length)
{
    int size = PL_MAX_FREE_SIZES - 1;
    while (size >= 0 && length != pl_free_size(size))
        size--;
    return size;
}

/* Puts `value` in place of a size, and gives each later size the number before its own. */
static pl_dim substitute(pl_compiler *c, pl_dim length, int size, pl_dim value)
{
    length =
        pl_add_lengths(c, length, pl_dim_coefficient(length, size), pl_add_lengths(c, value, -1, pl_free_size(size)));
    pl_dim renumbered = pl_dim_constant(length);
    for (int other = 0; other < PL_MAX_FREE_SIZES; other++)
        renumbered =
            pl_add_lengths(c, renumbered, pl_dim_coefficient(length, other), pl_free_size(other - (other > size)));
    return renumbered;
}

/* A size that stands alone is preferred: m = n - 1 holds when n is 0, as lengths stop at 0, but n = m + 1 does not. */
static int size_to_solve(pl_dim a, pl_dim b, pl_dim difference)
{
    int size = PL_MAX(pl_sole_size(a), pl_sole_size(b));
    for (int next = PL_MAX_FREE_SIZES; size < 0 || llabs(pl_dim_coefficient(difference, size)) != 1; size = next)
        if (--next < 0)
            return -1;
    return size;
}

bool pl_same_length(pl_compiler *c, pl_dim a, pl_dim b)
{
    if (a == b || c->frame || !(pl_dim_is_free(a) || pl_dim_is_free(b)))
        return a == b;
    pl_dim difference = pl_add_lengths(c, a, -1, b);
    int size = size_to_solve(a, b, difference);
    if (size < 0)
        return false;
    pl_dim value = pl_add_lengths(c, pl_free_size(size), -pl_dim_coefficient(difference, size), difference);
    if (value < 0)
        return false;
    pl_each(length, &c->free_axes->lengths)
        *length = substitute(c, *length, size, value);
    c->free_axes->size_count--;
    longjmp(c->stop, PL_START_AGAIN);
}

bool pl_same_shape(pl_compiler *c, const pl_shape *a, const pl_shape *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = pl_same_length(c, a->dim[axis], b->dim[axis]);
    return same;
}

static bool never_negative(pl_dim length)
{
    bool never = pl_dim_constant(length) >= 0;
    for (int size = 0; size < PL_MAX_FREE_SIZES; size++)
        never &= pl_dim_coefficient(length, size) >= 0;
    return never;
}

void pl_demand(pl_compiler *c, pl_dim when, pl_dim low, pl_dim high, const char *complaint)
{
    pl_size_bound bound = {when, pl_add_lengths(c, high, -1, low), complaint, c->program->at};
    if (!pl_dim_is_free(bound.when) && !pl_dim_is_free(bound.margin) && bound.when > 0 && bound.margin < 0)
        pl_reject(c, "%s", complaint);
    bool needless = c->program->block || never_negative(bound.margin) || bound.margin == bound.when;
    pl_each(old, &c->bounds)
        needless |= old->when == bound.when && old->margin == bound.margin;
    if (!needless)
        pl_push(&c->bounds, bound);
}

pl_term pl_term_size(pl_compiler *c, pl_dim size)
{
    if (!pl_dim_is_free(size))
        return pl_term_number(c, (double)size);
    struct pl_term *term = pl_term_tensor(c, pl_tensor_size(c->program, size).ref, NULL);
    if (!never_negative(size))
        term = pl_term_copy(c, pl_binary(c, PL_FN_maximum, term, pl_term_number(c, 0)));
    term->wholeness = PL_WHOLE;
    term->as_size = size;
    return term;
}

static bool is_length(pl_term term)
{
    return term->as_size || (pl_is_number(term) && term->wholeness != PL_REAL && fabs(term->number) < 0x1p53);
}

static pl_dim length_of(pl_term term)
{
    return term->as_size ? term->as_size : (pl_dim)term->number;
}

bool pl_size_arithmetic(pl_fn fn, pl_term x, pl_term y, pl_dim *result)
{
    if (!is_length(x) || (y && !is_length(y)))
        return false;
    if (fn == PL_FN_negate)
        return pl_dim_add(0, -1, length_of(x), result);
    if (y && (fn == PL_FN_add || fn == PL_FN_subtract))
        return pl_dim_add(length_of(x), fn == PL_FN_add ? 1 : -1, length_of(y), result);
    if (!y || fn != PL_FN_multiply || (x->as_size && y->as_size))
        return false;
    return pl_dim_add(0, length_of(x->as_size ? y : x), length_of(x->as_size ? x : y), result);
}

pl_dim pl_as_length(pl_compiler *c, pl_term term, const char *what)
{
    if (term->kind == PL_TERM_TENSOR && !term->as_size && c->free_axes->size_count)
        pl_reject(c, "%s must be a constant, or a sum of free sizes and constants, not a computed value", what);
    return term->as_size ? term->as_size : pl_as_whole(c, term, what);
}

const char *pl_length_phrase(pl_compiler *c, pl_dim length)
{
    c->text.count = 0;
    pl_model_put_size(&c->text, c->model, length, c->size_names);
    return pl_phrase(c, "%s", c->text.at);
}
