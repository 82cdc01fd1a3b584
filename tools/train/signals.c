#include "train/signals.h"

#include "base/clock.h"

#include <signal.h>

/* `timeout` signals both the process and its group, which must not pass for a second Ctrl-C. */
static const double ECHO_SECONDS = 0.1;

static atomic_int request;
static _Atomic double requested_at;

void train_end_by(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

/* Both a closing terminal and its shell may send SIGHUP, so that one is never impatience. */
static void on_signal(int number)
{
    if (!request) {
        requested_at = pl_seconds();
        request = number;
    } else if (number != SIGHUP && pl_seconds() - requested_at > ECHO_SECONDS) {
        train_end_by(number);
    }
}

const atomic_int *train_catch_signals(void)
{
    const struct sigaction catching = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    sigaction(SIGINT, &catching, NULL);
    sigaction(SIGTERM, &catching, NULL);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &catching, NULL);
    return &request;
}
