/* What the emulated driver and the kernels that it has loaded say to each other. */
#ifndef EMULATOR_H
#define EMULATOR_H

typedef struct {
    unsigned x;
} emulator_dim;

typedef struct {
    emulator_dim thread, block, threads;
    /* Waits for the block's other threads, and says whether any of them voted yes. */
    int (*barrier)(int vote);
    /* Waits for the warp's other threads, and gives the word that the thread `lane ^ distance` brought. */
    unsigned (*shuffle)(unsigned word, int distance);
} emulator_state;

/* Each kernel NAME has a function emulate_NAME, which runs the current thread. */
typedef void emulator_entry(emulator_state *state, void *argument);

#endif
