/* Commands on their way to the card. The host records them, and a flush uploads them with their payloads in one copy.
 * Runs of small ones then go to the persistent kernel, and each of the rest is launched.
 *
 * They must be recorded in an order in which they could run one by one. Those of one wave may run at once. */
#ifndef PL_CUDA_QUEUE_H
#define PL_CUDA_QUEUE_H

#include "engine/cuda/driver.h"

/* A command's function, as the host knows it. */
typedef struct {
    void *kernel;
    int shared_bytes;
    int32_t number; /* in the persistent kernel, or -1 if that lacks it */
} pl_gpu_callee;

typedef struct {
    const pl_gpu_callee *callee; /* NULL for cuBLAS */
    size_t payload;              /* 1 + its place in the packet, or 0 */
    pl_gpu_command command;
} pl_gpu_queued;

typedef struct {
    pl_gpu *gpu;
    int arithmetic;   /* cuBLAS's */
    void *persistent; /* the persistent kernel, or NULL */
    int persistent_blocks;
    int64_t plain_launches; /* launches of functions that it lacks; the owner may reset this */

    int64_t wave;     /* of the next command. The caller advances it, and may go back to where it has been */
    int64_t end_wave; /* past all that are recorded */
    PL_VEC(pl_gpu_queued) queued;
    pl_gpu_buffer packet;
} pl_gpu_queue;

/* Gives the command, for the caller to fill in its arguments at once. */
pl_gpu_command *pl_queue_add(pl_gpu_queue *queue, const pl_gpu_callee *callee, int64_t blocks, const void *payload,
                             size_t bytes);
void pl_queue_flush(pl_gpu_queue *queue); /* after a failure it only forgets them */
void pl_queue_free(pl_gpu_queue *queue);

/* The next command waits for all those before it. */
static inline void pl_queue_fence(pl_gpu_queue *queue)
{
    queue->wave = queue->end_wave;
}

#endif
