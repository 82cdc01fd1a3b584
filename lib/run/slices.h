/* Cuts a batch into *slices*: runs of its examples that go forward and backward together.
 *
 * Where a batch has more rows than its steps need to be efficient, and more values than the caches hold, a slice stays
 * in cache from its loading to its backward pass. It can also have threads to itself. The cuts depend on the batch, the
 * model and the machine's caches, and gradients are summed in the slices' order, so the threads change no bit. */
#ifndef PL_SLICES_H
#define PL_SLICES_H

#include "run/worker.h"

/* All zeros is ready for use. */
typedef struct {
    pl_longs starts;      /* slices + 1 places among the batch's examples */
    bool truncate;        /* they may, so that each keeps a worker to itself. Set it before cutting */
    bool one_at_a_time;   /* memory has run out */
    size_t most_examples; /* in an average slice, once it has run out again; else 0 */

    /* From the sample: the largest example, planned up to its first pause. */
    pl_demand demand;
    double size, steps;
    bool pauses;
    int uses_left;
} pl_slices;

static inline size_t pl_slice_count(const pl_slices *slices)
{
    return slices->starts.count - 1;
}

/* It has the worker plan a sample. With no worker, the batch is one slice. */
void pl_slices_cut(pl_slices *slices, const pl_table *batch, pl_worker *worker);

/* The floats that fit in a core's second-level cache, or in the third that all share. */
double pl_cache_floats(int level);

#endif
