/* The sizes of a tensor, in row-major order. */
#ifndef PL_SHAPE_H
#define PL_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

enum { PL_MAX_RANK = 4 };

typedef struct {
    int64_t rank;
    int64_t dim[PL_MAX_RANK];
} pl_shape;

static inline int64_t pl_shape_size(const pl_shape *shape)
{
    int64_t size = 1;
    for (int i = 0; i < shape->rank; i++)
        size *= shape->dim[i];
    return size;
}

static inline bool pl_shape_equal(const pl_shape *a, const pl_shape *b)
{
    bool equal = a->rank == b->rank;
    for (int i = 0; equal && i < a->rank; i++)
        equal = a->dim[i] == b->dim[i];
    return equal;
}

#endif
