/* Runs batches as training or inference would, for the sake of their times. */
#ifndef PL_RUNNER_H
#define PL_RUNNER_H

#include "run/profile/profile.h"

/* All zeros is closed. It must not move while it is open. */
typedef struct {
    pl_session *session;
    pl_checkpoint *checkpoint;
    int64_t updates;
    double updating; /* seconds */
} pl_runner;

/* If the options keep a backward pass, each loss is followed by one and by the optimiser's step. The checkpoint's rates
 * are set to zero, so that every batch meets the same weights. */
bool pl_runner_open(pl_runner *runner, pl_checkpoint *checkpoint, const pl_batches *batches,
                    const pl_session_options *options, pl_error *err);
/* Sets the parts that the workers measure to their totals so far, summed over the threads. */
void pl_runner_parts(const pl_runner *runner, double seconds[PL_PART_COUNT]);
void pl_runner_close(pl_runner *runner);

#endif
