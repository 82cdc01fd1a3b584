/* Compares the engine's gradients with finite differences in double precision. */
#ifndef PL_CHECK_H
#define PL_CHECK_H

#include "run/worker.h"

/* Totals over the stretches checked. All zeros is a fresh one. */
typedef struct {
    int64_t examples;
    double cost;
    PL_VEC(double) errors; /* the worst relative one for each parameter, and then for the inputs */
} pl_gradient_check;

/* Checks the worker's stretch and seeds, unless earlier ones have used up the budget of some seconds' work. A failure
 * names the parameters that disagree, and the grad clauses or plug-ins that are the cause. */
bool pl_check_gradients(pl_gradient_check *check, const pl_worker *worker, pl_error *err);
void pl_gradient_check_free(pl_gradient_check *check);

#endif
