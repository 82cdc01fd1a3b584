/* Lets threads read one input and write one output in turn, and work side by side in between.
 *
 * A thread takes a ticket, which gives it the same place in the queue at both gates. Nothing is locked while it is
 * inside one, so a failed allocation may unwind from there. */
#ifndef PL_RELAY_H
#define PL_RELAY_H

#include "base/memory.h"

typedef enum { PL_GATE_READ, PL_GATE_WRITE, PL_GATE_COUNT } pl_gate;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    int64_t tickets, serving[PL_GATE_COUNT];
    bool failed;
    pl_error failure; /* the first in the order of the tickets */
} pl_relay;

#define PL_RELAY_INITIALIZER                                                 \
    {                                                                        \
        .lock = PTHREAD_MUTEX_INITIALIZER, .moved = PTHREAD_COND_INITIALIZER \
    }

int64_t pl_relay_ticket(pl_relay *relay);
/* Waits for the ticket's turn, which lasts until it leaves. Fails if an earlier ticket has failed. */
bool pl_relay_enter(pl_relay *relay, pl_gate gate, int64_t ticket, pl_error *err);
void pl_relay_leave(pl_relay *relay, pl_gate gate);
/* Waits for the earlier tickets to write or fail, and then stops the later ones. */
void pl_relay_fail(pl_relay *relay, int64_t ticket, const pl_error *cause);

#endif
