/* A tape is a plan of what really ran, with its results and what is needed to run it again exactly: the mode, the seed
 * and a hash of the weights. It holds no activations, as replaying is cheaper than piping them. */
#ifndef PL_RUN_TAPE_H
#define PL_RUN_TAPE_H

#include "run/session.h"

/* Sets the notes "kind" and "model". */
void pl_header_describe(pl_header *header, const char *kind, const pl_model *model);

void pl_tape_describe(pl_header *header, const pl_session *session);
/* Adds the session's history to the table of the same batch's results. */
void pl_tape_add_calls(pl_table *results, const pl_session *session, int64_t batch_number);

/* If the batches are a tape: checks that it was made with this checkpoint, and takes its mode and seed. Those in
 * `options` must agree where they were `given`. */
bool pl_tape_restore(const pl_batches *batches, const pl_checkpoint *checkpoint, pl_session_options *options,
                     bool mode_given, bool seed_given, pl_error *err);
/* If the batch is part of a tape: fails unless the session has just repeated its losses. */
bool pl_tape_verify(const pl_session *session, const pl_table *batch, pl_error *err);

#endif
