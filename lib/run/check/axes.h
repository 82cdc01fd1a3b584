/* The axis operations in double precision, one element at a time. */
#ifndef PL_CHECK_AXES_H
#define PL_CHECK_AXES_H

#include "model/ir/program.h"

/* The choices that the first evaluation made, which later ones repeat so that a small step crosses no kink. */
typedef struct {
    PL_VEC(double) made;
    size_t next;
} pl_decisions;

/* What `value` was in the first evaluation. */
static inline double pl_decide(pl_decisions *decisions, double value)
{
    if (decisions->next == decisions->made.count)
        pl_push(&decisions->made, value);
    return decisions->made.at[decisions->next++];
}

/* Of `count` > 0 numbers that lie `stride` apart. */
int64_t pl_decide_largest(pl_decisions *decisions, const double *x, int64_t count, int64_t stride);

/* `out` starts as zeros. */
bool pl_reference_axis_op(const pl_program *program, const pl_op *op, const int64_t *sizes, const double *x,
                          const double *y, double *out, pl_decisions *decisions, pl_error *err);

#endif
