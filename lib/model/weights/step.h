/* An optimiser step for a device that keeps the gradients, weights and moments in its own memory. It supplies the two
 * passes over them; rates, clipping, the checks and their messages are those of pl_optimizer_step. */
#ifndef PL_STEP_H
#define PL_STEP_H

#include "model/weights/checkpoint.h"

/* A run of a gradient's values. The cuts depend on the gradients alone, so sums do not depend on the threads. */
struct pl_step_part {
    int32_t param;
    float rate;
    int64_t first, count; /* whole rows, if the gradient is sparse */
    double squares;
    bool overflowed;
};

typedef struct pl_step pl_step;
struct pl_step {
    pl_checkpoint *checkpoint;
    const pl_gradients *gradients; /* if NULL, the optimiser's `parts` has one for each parameter that is not frozen */
    bool (*measure)(pl_step *step, pl_error *err); /* sets each part's `squares` */
    bool (*update)(pl_step *step, pl_error *err);  /* in a trial at least, sets each part's `overflowed` */
    void *context;

    /* For `update`. */
    pl_formula formula;
    pl_step_constants constants;
    bool trial; /* only find out whether the step overflows */
};

bool pl_step_take(pl_step *step, int64_t examples, pl_error *err);

#endif
