/* Runs all the batches of a pass, and hands them over in order.
 *
 * A small batch is mostly bookkeeping and short steps, which threads share badly. So once batches prove small, each
 * thread becomes a *lane*, whose worker takes whole batches. The results are the same bits.
 *
 * On a GPU, lanes prepare batches while the card runs one. Its bits depend on what a lane has run before, through the
 * memo, so there they take batches in a fixed order. */
#ifndef PL_LANES_H
#define PL_LANES_H

#include "run/session.h"

typedef struct {
    /* Both are optional, and get the session that has just run a batch, and a text of that lane's own. The first may
     * run in several threads at once. The second runs in one at a time, and is told if the next batch must be waited
     * for. */
    bool (*digest)(void *context, pl_session *session, pl_bytes *text, pl_error *err);
    bool (*deliver)(void *context, pl_session *session, pl_str text, bool idle, pl_error *err);
    void *context;
    /* For training, where a batch must wait for the step before it. In place of those two, this gets each batch in
     * turn, with the session to run it on. */
    bool (*run)(void *context, pl_session *session, const pl_table *batch, pl_error *err);
    /* Optional. It comes before `deliver`, with what earlier stages skipped up to the batch's end. */
    void (*note_skipped)(void *context, const pl_skipped_list *skipped);
    bool one_thread; /* all these are called on the caller's */
} pl_lane_work;

bool pl_run_lanes(pl_session *session, pl_batches *batches, const pl_lane_work *work, pl_error *err);

#endif
