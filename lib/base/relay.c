#include "base/relay.h"

int64_t pl_relay_ticket(pl_relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    int64_t ticket = relay->tickets++;
    pthread_mutex_unlock(&relay->lock);
    return ticket;
}

bool pl_relay_enter(pl_relay *relay, pl_gate gate, int64_t ticket, pl_error *err)
{
    pthread_mutex_lock(&relay->lock);
    while (!relay->failed && relay->serving[gate] < ticket)
        pthread_cond_wait(&relay->moved, &relay->lock);
    bool ok = !relay->failed;
    if (!ok)
        *err = relay->failure;
    pthread_mutex_unlock(&relay->lock);
    return ok;
}

void pl_relay_leave(pl_relay *relay, pl_gate gate)
{
    pthread_mutex_lock(&relay->lock);
    relay->serving[gate]++;
    pthread_mutex_unlock(&relay->lock);
    pthread_cond_broadcast(&relay->moved);
}

void pl_relay_fail(pl_relay *relay, int64_t ticket, const pl_error *cause)
{
    pl_error earlier;
    if (!pl_relay_enter(relay, PL_GATE_WRITE, ticket, &earlier))
        return;
    pthread_mutex_lock(&relay->lock);
    relay->failed = true;
    relay->failure = *cause;
    pthread_mutex_unlock(&relay->lock);
    pthread_cond_broadcast(&relay->moved);
}
