/* The passes over runs of weights, with the widest vectors that the CPU has. Every width gives the same bits. */
#ifndef PL_LOOPS_H
#define PL_LOOPS_H

#include "model/weights/formulas.h"

#include <stdbool.h>
#include <stddef.h>

void pl_add_floats(float *sum, const float *more, size_t count);
/* Not finite only if a value is not. */
double pl_sum_of_squares(const float *values, size_t count);

typedef struct {
    const float *g;
    float *w, *m, *v; /* a moment that the formula lacks is not read */
    size_t count;
} pl_weight_run;

/* Returns whether the new weights and moments are all finite. */
bool pl_update_run(pl_formula formula, const pl_step_constants *constants, const pl_weight_run *run);

#endif
