/* What a device measures, when asked, about the calls of one recipe. */
#ifndef PL_METER_H
#define PL_METER_H

#include "base/memory.h"
#include "base/span.h"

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

#endif
