/* Runs batches forward and backward, and writes the summed gradients. */
#ifndef PL_BACKWARD_H
#define PL_BACKWARD_H

#include "run/forward.h"

typedef struct {
    const char *upstream; /* a file of gradients by output, or NULL */
    bool without_loss;    /* the model's own loss sends no gradient */
    bool discard;         /* write nothing */
    /* Sees each stretch of a whole batch, and its seeds, before the backward pass, and may fail. NULL for none. */
    bool (*inspect)(const pl_worker *worker, void *context, pl_error *err);
    void (*warn)(const char *message); /* of the first loss or gradient that is not finite */
    pl_progress *progress;
    void *context;
} pl_backward_options;

bool pl_run_backward(pl_session *session, pl_batches *batches, const pl_backward_options *options, const char *path,
                     pl_error *err);

#endif
