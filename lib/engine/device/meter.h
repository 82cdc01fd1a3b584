/* What a device measures, when asked, about the calls of one recipe. */
#ifndef PL_METER_H
#define PL_METER_H

#include "model/ir/kernel.h"

enum { PL_FORWARD, PL_BACKWARD };

/* An `if` on a computed value, in a cell. */
typedef struct {
    pl_span at;
    int64_t rows, taken;
} pl_branch_meter;

typedef struct {
    double seconds[2], flops[2]; /* by direction. Backward includes the weights' gradients; flops count products only */
    int64_t calls, rows;         /* rows are the calls that ran, after equal ones were merged */
    PL_VEC(pl_branch_meter) branches;
} pl_meter;

/* For one row. */
double pl_op_flops(const pl_op *op);

/* Goes through a stage's `if`s. It starts as all zeros. */
typedef struct {
    int32_t block; /* that the one at hand stands in */
    pl_ref condition;
    size_t ops, branches; /* passed so far */
} pl_branch_walk;

/* The next one's entry in the meter, or NULL. */
pl_branch_meter *pl_next_branch(pl_branch_walk *walk, const pl_stage *stage, pl_meter *meter);

#endif
