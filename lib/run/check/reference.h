/* Evaluates a graph in double precision, one call at a time, from the IR as the compiler first gives it. It shares no
 * kernel, pass or derivative with the engine.
 *
 * The first evaluation takes every decision: branches, comparisons, argmax, samples, the side of a kink, and the value
 * behind a stop_gradient. Later ones hold them, so the result is a smooth function of the weights. */
#ifndef PL_REFERENCE_H
#define PL_REFERENCE_H

#include "engine/engine.h"

typedef struct pl_reference pl_reference;

/* Borrows the graph. */
pl_reference *pl_reference_new(const pl_graph *graph, bool training, pl_rng_state rng, pl_error *err);
void pl_reference_free(pl_reference *reference);

/* `weights` is laid out as a checkpoint's, and `numbers` as the graph's. */
bool pl_reference_evaluate(pl_reference *reference, const double *weights, const double *numbers, pl_error *err);
const double *pl_reference_value(const pl_reference *reference, int32_t slot);
/* The program of a recipe that the graph calls, or NULL. */
const pl_program *pl_reference_program(const pl_reference *reference, int32_t recipe);
/* Roughly the arithmetic operations of the last evaluation. */
double pl_reference_cost(const pl_reference *reference);

#endif
