/* Tries a sample of examples in batches of other sizes, and under other policies. */
#ifndef PL_SWEEP_H
#define PL_SWEEP_H

#include "run/profile/profile.h"

typedef struct {
    int64_t calls, steps;
    double seconds; /* 0 if nothing ran */
} pl_effort;

/* Plans one batch, or runs it too. */
typedef bool pl_attempt(void *context, const pl_table *batch, pl_policy policy, pl_effort *effort, pl_error *err);

/* Adds the batch to the sample, unless that has enough. */
bool pl_sample_add(pl_table *sample, const pl_table *batch, pl_error *err);
/* Fills `profile->trials` with those that advice needs, or if `wide` with a whole grid. They are in order of policy and
 * then of batch size. */
bool pl_sweep(pl_profile *profile, const pl_table *sample, bool wide, pl_attempt *attempt, void *context,
              pl_error *err);

#endif
