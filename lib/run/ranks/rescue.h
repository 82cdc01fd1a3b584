/* Saves a checkpoint from a thread of its own, when a signal to stop cannot be obeyed in time.
 *
 * When a rank dies, the launcher sends the others SIGTERM, and SIGKILL a moment later. They are by then waiting for the
 * dead rank, or in the middle of a long step, and will not come to a place where they would save. */
#ifndef PL_RESCUE_H
#define PL_RESCUE_H

#include "model/weights/checkpoint.h"

#include <stdatomic.h>

typedef struct pl_rescue pl_rescue;

/* Saves once, shortly after `*stop` is no longer 0, as soon as that is allowed. At first it is not. */
pl_rescue *pl_rescue_start(const pl_checkpoint *checkpoint, const char *path, const atomic_int *stop, pl_error *err);
/* While it is allowed, the caller must neither change the checkpoint nor use the store. Forbidding it waits for a save
 * that has begun. These two do nothing for NULL. */
void pl_rescue_allow(pl_rescue *rescue, bool allowed);
void pl_rescue_end(pl_rescue *rescue);

#endif
