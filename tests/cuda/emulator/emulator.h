/* What the emulated driver and the kernels that it has loaded say to each other. */
#ifndef EMULATOR_H
#define EMULATOR_H

typedef struct {
    unsigned x;
} emulator_dim;

typedef struct {
    emulator_dim thread, block, blocks;
    void *shared;
    /* Waits for the block's other threads, which must be at the same line, and says whether any voted yes. */
    int (*barrier)(int vote, int line);
    /* Waits for the warp's other threads, and gives the words that they brought, by lane. */
    const unsigned long long *(*sync_warp)(unsigned long long word, int line);
    /* Lets other blocks run. */
    void (*spin)(void);
    /* A block's fences are taken to stand on each side of a barrier of the whole grid. */
    void (*fence)(void);
    void (*access)(const void *at, __SIZE_TYPE__ bytes, int writes);
} emulator_state;

/* What the stand-in for NVRTC gives is this, and then a shared object for the host. */
typedef struct {
    __SIZE_TYPE__ length;
    int architecture, is_ptx;
} image_header;

#endif
