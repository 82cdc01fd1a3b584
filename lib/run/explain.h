/* Finds where a number that is not finite arose, by running examples again, one at a time, on an engine that refuses
 * such numbers. On a GPU, whose weights the CPU may not have, these leave the message as it is. */
#ifndef PL_EXPLAIN_H
#define PL_EXPLAIN_H

#include "run/session.h"

/* Adds the cell and the line to the message, which is about the loss of this example of the stretch just run. */
void pl_explain_loss(const pl_session *session, size_t example, pl_error *err);
/* If an example of that stretch has a gradient that is not finite, adds the first one, with the cell and the line. */
void pl_explain_gradient(const pl_session *session, pl_error *err);

#endif
