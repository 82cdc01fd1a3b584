/* The gradients of a loss computed elsewhere, by the model's outputs. */
#ifndef PL_UPSTREAM_H
#define PL_UPSTREAM_H

#include "run/worker.h"

typedef struct pl_upstream pl_upstream;

/* Reads a file in the layout of results: outputs/NAME/values and offsets for any of the outputs, and optionally ids.
 * Without ids, its examples are matched in the order in which they run. */
pl_upstream *pl_upstream_read(const char *path, const pl_model *model, pl_error *err);
void pl_upstream_free(pl_upstream *upstream);

/* Before each batch. */
void pl_upstream_begin(pl_upstream *upstream, size_t examples);
/* Adds seeds for the worker's stretch. When that is the last, every row for its examples must have been used.
 * The workers of one batch may call it at the same time. */
bool pl_upstream_seed(pl_upstream *upstream, pl_worker *worker, pl_error *err);
/* Fails if the file has no ids, and more examples than have run. */
bool pl_upstream_finish(const pl_upstream *upstream, pl_error *err);

#endif
