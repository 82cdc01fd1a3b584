/* Turns gradients into new weights. */
#ifndef PL_OPTIMIZER_H
#define PL_OPTIMIZER_H

#include "base/pool.h"
#include "weights/gradients.h"

enum { PL_MAX_MOMENTS = 2 };

/* The method and its settings. A checkpoint stores them, so that a run goes on as it was without repeating them. */
typedef struct {
    struct pl_optimizer_settings *settings; /* NULL until one is set */
} pl_optimizer;

struct pl_checkpoint;

/* Sets one thing by the name of its command-line option, without the dashes: "optimizer", "lr", "freeze".
 * Another method than the stored one starts from its own defaults and zero moments, so set "optimizer" first. */
bool pl_optimizer_set(struct pl_checkpoint *checkpoint, const char *name, const char *value, pl_error *err);
/* The rate of the next step. */
double pl_optimizer_rate(const struct pl_checkpoint *checkpoint);
/* Whether the parameter is left as it is, so that its gradient need not be computed. */
bool pl_optimizer_frozen(const struct pl_checkpoint *checkpoint, int32_t param);

/* One step on gradients / examples. Rows that a sparse gradient does not hold keep their values and their state.
 * If a gradient is not finite, it fails, naming the step and the parameter, and changes nothing. The bits do not depend
 * on the number of threads. */
bool pl_optimizer_step(struct pl_checkpoint *checkpoint, const pl_gradients *gradients, int64_t examples, pl_pool *pool,
                       pl_error *err);

#endif
