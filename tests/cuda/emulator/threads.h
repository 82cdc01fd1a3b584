/* Runs a grid of blocks on the calling thread. */
#ifndef EMULATOR_THREADS_H
#define EMULATOR_THREADS_H

#include "emulator.h"

enum { MOST_THREADS = 256, WARP = 32 };

void run_grid(emulator_entry *entry, unsigned blocks, unsigned threads, void *argument);
_Noreturn void misuse(const char *what);

#endif
