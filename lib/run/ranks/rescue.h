/* Saves when a request to stop cannot be obeyed in time.
 *
 * When a rank dies, the launcher sends the others SIGTERM, and SIGKILL as little as a quarter of a second later. They
 * are by then waiting for the dead rank, or in the middle of a long step, and will not come to a place where they would
 * save. Nor would a large model be written by then. So a thread forks a copy of the process, which leaves the process
 * group that is about to be killed, saves, and ends. */
#ifndef PL_RESCUE_H
#define PL_RESCUE_H

#include "base/error.h"

#include <stdatomic.h>

typedef struct pl_rescue pl_rescue;

/* Calls `save` in such a copy once, shortly after `*stop` is no longer 0, as soon as that is allowed. At first it is
 * not. The copy then calls `end_copy`, which must not return. */
pl_rescue *pl_rescue_start(bool (*save)(void *context, pl_error *err), void *context, const atomic_int *stop,
                           void (*end_copy)(int status), pl_error *err);
/* While it is allowed, the caller must not change what `save` reads. These two do nothing for NULL. */
void pl_rescue_allow(pl_rescue *rescue, bool allowed);
/* Waits for a save that has begun. */
void pl_rescue_end(pl_rescue *rescue);

#endif
