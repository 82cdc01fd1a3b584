#include "engine/cuda/queue.h"

enum {
    MOST_QUEUED = 512, /* the card starts on these while the host records more */
    MOST_PERSISTENT_BLOCKS =
        4, /* for each multiprocessor. A larger command repays a launch, which holds more at once */
    MOST_STAGED_BYTES = 8 << 20, /* so that little memory is pinned */
    PAYLOAD_ALIGNMENT = 16,
};

pl_gpu_command *pl_queue_add(pl_gpu_queue *queue, const pl_gpu_callee *callee, int64_t blocks, const void *payload,
                             size_t bytes)
{
    if (queue->queued.count >= MOST_QUEUED || pl_gpu_staged(queue->gpu) >= MOST_STAGED_BYTES)
        pl_queue_flush(queue);
    pl_gpu_queued *next = pl_extend(&queue->queued, 1);
    for (; next > queue->queued.at && next[-1].command.wave > queue->wave; next--)
        *next = next[-1];
    memset(next, 0, sizeof *next);
    next->callee = callee;
    next->payload = bytes ? 1 + pl_gpu_staged(queue->gpu) : 0;
    next->command.blocks = (int32_t)blocks;
    next->command.wave = queue->wave;
    void *room = bytes ? pl_gpu_stage(queue->gpu, PL_ROUND_UP(bytes, PAYLOAD_ALIGNMENT)) : NULL;
    if (room)
        memcpy(room, payload, bytes);
    if (blocks > INT32_MAX / PL_GPU_THREADS * PL_WARP) /* its data alone would pass any card's memory */
        pl_out_of_memory(SIZE_MAX);
    queue->end_wave = PL_MAX(queue->end_wave, queue->wave + 1);
    return &next->command;
}

static bool suits_persistent(const pl_gpu_queue *queue, const pl_gpu_queued *next)
{
    return queue->persistent_blocks && next->callee && next->callee->number >= 0 &&
           next->command.blocks <= MOST_PERSISTENT_BLOCKS * queue->gpu->multiprocessors;
}

/* Every block slows the grid barrier. So the grid is no wider than the widest wave, and has a second block on each
 * multiprocessor only if the average wave would use it. */
static bool launch_persistent(pl_gpu_queue *queue, const pl_gpu_queued *queued, pl_gpu_list list)
{
    int64_t widest = 1, width = 0, total = 0, waves = 0;
    for (int32_t i = 0; i < list.count; i++) {
        bool starts_wave = !i || queued[i].command.wave != queued[i - 1].command.wave;
        width = (starts_wave ? 0 : width) + queued[i].command.blocks;
        widest = PL_MAX(widest, width);
        total += queued[i].command.blocks;
        waves += starts_wave;
    }
    int most = total > waves * queue->gpu->multiprocessors ? queue->persistent_blocks : queue->gpu->multiprocessors;
    if (!pl_gpu_launch_cooperative(queue->gpu, queue->persistent, (int)PL_MIN(widest, most), list))
        queue->persistent_blocks = 0;
    return queue->persistent_blocks;
}

static void launch(pl_gpu_queue *queue, const pl_gpu_queued *next, pl_gpu_list list)
{
    if (!next->callee) {
        pl_gpu_multiply(queue->gpu, &next->command.gemm, queue->arithmetic);
    } else if (next->command.blocks) {
        pl_gpu_launch(queue->gpu, next->callee->kernel, next->command.blocks, next->callee->shared_bytes, list);
        queue->plain_launches += !queue->persistent || next->callee->number < 0;
    }
}

/* A packet has the payloads, the commands, and a counter for each command in case a persistent launch starts there. */
static void submit(pl_gpu_queue *queue)
{
    size_t count = queue->queued.count;
    size_t commands = pl_gpu_staged(queue->gpu), counters = commands + count * sizeof(pl_gpu_command);
    size_t bytes = PL_ROUND_UP(counters + count * sizeof(unsigned), PAYLOAD_ALIGNMENT);
    pl_gpu_address packet = pl_gpu_reserve(queue->gpu, &queue->packet, bytes, false);
    pl_gpu_command *staged = pl_gpu_stage(queue->gpu, bytes - commands);
    pl_gpu_queued *queued = queue->queued.at;
    for (size_t i = 0; staged && i < count; i++) {
        staged[i] = queued[i].command;
        staged[i].function = queued[i].callee ? queued[i].callee->number : -1;
        staged[i].payload = queued[i].payload ? packet + queued[i].payload - 1 : 0;
    }
    if (staged)
        memset(staged + count, 0, bytes - counters);
    pl_gpu_send(queue->gpu, packet);

    for (size_t first = 0; staged && first < count;) {
        pl_gpu_list list = {packet + commands + first * sizeof(pl_gpu_command),
                            packet + counters + first * sizeof(unsigned), 0};
        while (first + (size_t)list.count < count && suits_persistent(queue, &queued[first + (size_t)list.count]))
            list.count++;
        if (list.count < 2 || !launch_persistent(queue, queued + first, list)) {
            list.count = 1;
            launch(queue, queued + first, list);
        }
        first += (size_t)list.count;
    }
}

void pl_queue_flush(pl_gpu_queue *queue)
{
    if (queue->queued.count)
        submit(queue);
    queue->queued.count = 0;
}

void pl_queue_free(pl_gpu_queue *queue)
{
    pl_release(&queue->queued);
    pl_gpu_release(queue->gpu, &queue->packet);
}
