/* Compares and averages checkpoints. */
#ifndef PL_COMPARE_H
#define PL_COMPARE_H

#include "model/weights/checkpoint.h"

/* Appends a line for each parameter, and for each other thing that differs. Returns the number of differences: a
 * vocabulary, a name, a shape, or weights further apart than `tolerance`. With `state`, the optimisers count too. */
int pl_checkpoint_diff(pl_bytes *out, const pl_checkpoint *a, const pl_checkpoint *b, double tolerance, bool state);

/* The mean of the weights of checkpoints with one model and the same vocabularies. The rest is the last one's, but for
 * the moments, which are zero. */
pl_checkpoint *pl_checkpoint_average(const char *const *paths, size_t count, pl_error *err);

/* The first row at which two vocabularies differ, or -1. */
int64_t pl_first_difference(const pl_names *a, const pl_names *b);

#endif
