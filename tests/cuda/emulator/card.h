/* A stand-in for libcuda and libcublas, whose GPU is the thread that waits for it. It stands in for compute-sanitizer
 * too, so it is stricter than a card:
 *
 * - Work is put off until something waits for it. Only then are pinned sources read and pinned results written.
 * - The host cannot touch device memory. New memory, shared memory too, holds NaNs, and ends at an unmapped page.
 * - Blocks, warps and lanes take their turns in an order that EMULATOR_SEED shuffles.
 * - A race, a barrier that only some threads reach, a call without a current context, and a leak are fatal.
 *
 * It knows nothing of caches, of timing, or of NVIDIA's compiler. These variables set it up:
 *
 *   EMULATOR_BYTES            the size of its memory
 *   EMULATOR_GPUS, EMULATOR_MULTIPROCESSORS
 *   EMULATOR_ARCHITECTURE     90 for sm_90
 *   EMULATOR_CROWDED          cooperative launches are refused, and cuBLAS cannot start
 *   EMULATOR_IDLE             nothing is compiled or run, and what is read is all but zero: only the host takes time
 *   EMULATOR_TRAFFIC          a file to which a process adds a line of JSON with what it asked for */
#ifndef EMULATOR_CARD_H
#define EMULATOR_CARD_H

#include "emulator.h"
#include "engine/cuda/calls.h"
#include "engine/cuda/gpu/arguments.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AS_DECLARATION(name, parameters) int name parameters;
PL_DRIVER_CALLS(AS_DECLARATION)
PL_BLAS_CALLS(AS_DECLARATION)

enum { INVALID_VALUE = 1, INVALID_IMAGE = 200, NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500 };
enum { MOST_RESIDENT_BLOCKS = 64 };

/* driver.c */
typedef struct {
    size_t bytes_up, bytes_down, uploads, downloads, waits, launches, persistent_launches, gemms;
    size_t most_modules; /* that were loaded at once */
    size_t waves;        /* launches, products of cuBLAS, and the waves of each persistent launch */
    double seconds;      /* from the first wait for an event to the last */
} traffic_counts;
extern traffic_counts traffic;
extern bool idle;
_Noreturn void misuse(const char *what);
long setting(const char *variable, long otherwise);
/* Holds the emulator's one lock to the end of the block. The thread must have a context. */
#define ENTER __attribute__((cleanup(leave), unused)) int entered_ = enter()
int enter(void);
void leave(const int *entered);

/* memory.c */
void *map_guarded(size_t bytes);                       /* gives the end of that many, where an unmapped page starts */
void *on_device(pl_gpu_address address, size_t bytes); /* they must lie in one allocation */
void check_pinned(const void *at, size_t bytes);
void open_device_memory(bool open);
bool memory_is_free(void);

/* stream.c */
typedef struct work work;
struct work {
    void (*run)(const work *w);
    union {
        struct {
            void *to;
            const void *from;
            size_t bytes;
        } copy;
        struct {
            void (*kernel)(pl_gpu_list);
            pl_gpu_list argument;
            unsigned blocks, shared_bytes;
            bool cooperative;
        } grid;
        struct {
            pl_gpu_gemm gemm;
            int dropped_bits;
        };
    };
};
void enqueue(work w);
bool stream_is_empty(void);
const void *source_of(pl_gpu_address address); /* it must be in the last upload */

/* races.c */
typedef struct {
    unsigned wave; /* counted through all launches, from 1 */
    unsigned block, barriers;
    unsigned short thread, meetings; /* of its warp */
} timestamp;
void check_access(const void *at, size_t bytes, bool writes, bool shared, timestamp now);

/* threads.c */
extern emulator_state running;
void run_grid(const work *w);

#endif
