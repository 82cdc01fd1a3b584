/* The length of an axis: a whole number, or one plus a sum of free sizes, such as n + m - 1.
 *
 * Both kinds fit an int64_t, so a pl_shape holds either, and equal lengths are equal numbers. A free one has bit 62
 * set, four bits for each free size's coefficient, and its constant in the low bits. */
#ifndef PL_DIM_H
#define PL_DIM_H

#include "base/shape.h"

typedef int64_t pl_dim;

enum { PL_MAX_FREE_SIZES = 8, PL_DIM_CONSTANT_BITS = 30, PL_DIM_COEFFICIENT_BITS = 4 };

static inline bool pl_dim_is_free(pl_dim dim)
{
    return dim >> 62 == 1;
}

static inline int64_t pl_signed_bits(int64_t word, int first, int count)
{
    return (int64_t)((uint64_t)word << (64 - first - count)) >> (64 - count);
}

static inline int64_t pl_dim_constant(pl_dim dim)
{
    return pl_dim_is_free(dim) ? pl_signed_bits(dim, 0, PL_DIM_CONSTANT_BITS) : dim;
}

static inline int64_t pl_dim_coefficient(pl_dim dim, int size)
{
    int first = PL_DIM_CONSTANT_BITS + size * PL_DIM_COEFFICIENT_BITS;
    return pl_dim_is_free(dim) ? pl_signed_bits(dim, first, PL_DIM_COEFFICIENT_BITS) : 0;
}

static inline pl_dim pl_free_size(int size)
{
    return (int64_t)1 << 62 | (int64_t)1 << (PL_DIM_CONSTANT_BITS + size * PL_DIM_COEFFICIENT_BITS);
}

/* a + times * b. False if a coefficient would leave -8 to 7, or the constant beside one its 30 bits. */
bool pl_dim_add(pl_dim a, int64_t times, pl_dim b, pl_dim *sum);
/* For the bounds of slices, which may be negative. */
int64_t pl_dim_evaluate(pl_dim dim, const int64_t *sizes);

/* As a length it is never negative: x[1:] of nothing is nothing. */
static inline int64_t pl_dim_length(pl_dim dim, const int64_t *sizes)
{
    int64_t length = pl_dim_evaluate(dim, sizes);
    return length < 0 ? 0 : length;
}

/* The axes up to and with the last free one; 0 if all are fixed. */
static inline int pl_shape_row_axes(const pl_shape *shape)
{
    int axes = (int)shape->rank;
    while (axes && !pl_dim_is_free(shape->dim[axes - 1]))
        axes--;
    return axes;
}

#endif
