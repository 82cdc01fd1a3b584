/* A worker runs rounds over a range of a batch's examples. */
#ifndef PL_WORKER_H
#define PL_WORKER_H

#include "run/session.h"

typedef pl_session pl_worker;
#define pl_worker_losses_finite pl_session_losses_finite

#endif
