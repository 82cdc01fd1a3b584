/* Runs a batch of a small model a few examples at a time.
 *
 * Such a batch has more rows than its steps need to be efficient, and more values than the caches hold. Its *slices*
 * stay in cache from the forward pass to the backward one, and can go to a thread each, bookkeeping and all. The cuts
 * depend on the batch alone and gradients are summed in the slices' order, so the threads change no bit. */
#ifndef PL_SLICES_H
#define PL_SLICES_H

#include "run/session.h"

/* Cuts the session's graph, which must be as pl_trace_load left it, and planned. Sets the number of slices. */
bool pl_slices_cut(pl_session *session, int *count, pl_error *err);
/* Runs them forward, and backward if the session `reverses`, and gathers their results. */
bool pl_slices_run(pl_session *session, pl_error *err);
/* Gives back the threads' memory. The session can go on. */
void pl_slices_free(pl_session *session);

#endif
