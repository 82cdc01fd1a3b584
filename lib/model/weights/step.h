/* An optimiser step for a device that keeps the gradients, weights and moments in its own memory. It supplies the two
 * passes over them; rates, clipping, the checks and their messages are those of pl_optimizer_step. */
#ifndef PL_STEP_H
#define PL_STEP_H

#include "model/weights/checkpoint.h"

/* A run of a gradient's values. The cuts depend on the gradients alone, so sums do not depend on the threads. */
struct pl_step_part {
    int32_t param;
    float rate, decay;    /* in place of those of the step's constants */
    int64_t first, count; /* whole rows, if the gradient is sparse */
    double squares;
    bool overflowed;
};

typedef struct pl_step pl_step;
struct pl_step {
    pl_checkpoint *checkpoint;
    const pl_gradients *gradients;                 /* NULL if the device has them */
    bool (*measure)(pl_step *step, pl_error *err); /* sets each part's `squares` */
    bool (*update)(pl_step *step, pl_error *err);  /* in a trial at least, sets each part's `overflowed` */
    void *context;

    /* For `update`. */
    pl_formula formula;
    pl_step_constants constants;
    bool trial; /* only find out whether the step overflows */
};

/* Fills the optimiser's `parts`, which leave out what is frozen. Without `gradients` there is one for each rule, in
 * order, with its place in the parameter; most parameters have one rule. */
void pl_step_cut(pl_checkpoint *checkpoint, const pl_gradients *gradients);
bool pl_step_take(pl_step *step, int64_t examples, pl_error *err);

#endif
