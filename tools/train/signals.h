/* Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop. */
#ifndef TRAIN_SIGNALS_H
#define TRAIN_SIGNALS_H

#include <stdatomic.h>

/* What it returns becomes the number of the first such signal. */
const atomic_int *train_catch_signals(void);
/* Ends the process by that signal, so that a script that was interrupted stops too. */
void train_end_by(int number);

#endif
