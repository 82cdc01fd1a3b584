#include "engine/cuda/queue.h"

enum {
    MOST_ORDERS = 512,      /* the card starts on these while the host records more */
    MOST_WALKED_BLOCKS = 4, /* for each multiprocessor. A larger command repays a launch, which holds more at once */
    MOST_STAGED_BYTES = 8 << 20, /* so that little memory is pinned */
    PAYLOAD_ALIGNMENT = 16,
};

pl_gpu_command *pl_queue_add(pl_gpu_queue *queue, const pl_gpu_callee *callee, int64_t blocks, const void *payload,
                             size_t bytes)
{
    if (queue->orders.count >= MOST_ORDERS || pl_gpu_staged(queue->gpu) >= MOST_STAGED_BYTES)
        pl_queue_flush(queue);
    pl_gpu_order *order = pl_extend(&queue->orders, 1);
    for (; order > queue->orders.at && order[-1].command.wave > queue->wave; order--)
        *order = order[-1];
    memset(order, 0, sizeof *order);
    order->callee = callee;
    order->payload = bytes ? 1 + pl_gpu_staged(queue->gpu) : 0;
    order->command.blocks = (int32_t)blocks;
    order->command.wave = queue->wave;
    void *room = bytes ? pl_gpu_stage(queue->gpu, PL_ROUND_UP(bytes, PAYLOAD_ALIGNMENT)) : NULL;
    if (room)
        memcpy(room, payload, bytes);
    if (blocks > INT32_MAX / PL_GPU_THREADS * PL_WARP) /* its data alone would pass any card's memory */
        pl_out_of_memory(SIZE_MAX);
    queue->end_wave = PL_MAX(queue->end_wave, queue->wave + 1);
    return &order->command;
}

static bool is_walked(const pl_gpu_queue *queue, const pl_gpu_order *order)
{
    return queue->walker_blocks && order->callee && order->callee->number >= 0 &&
           order->command.blocks <= MOST_WALKED_BLOCKS * queue->gpu->multiprocessors;
}

/* Each block makes a barrier slower. So it takes no more than the widest wave can use, and a second one on each
 * multiprocessor only if the average wave can. */
static bool walk(pl_gpu_queue *queue, const pl_gpu_order *orders, pl_gpu_list list)
{
    int64_t widest = 1, width = 0, total = 0, waves = 0;
    for (int32_t i = 0; i < list.count; i++) {
        bool starts_wave = !i || orders[i].command.wave != orders[i - 1].command.wave;
        width = (starts_wave ? 0 : width) + orders[i].command.blocks;
        widest = PL_MAX(widest, width);
        total += orders[i].command.blocks;
        waves += starts_wave;
    }
    int most = total > waves * queue->gpu->multiprocessors ? queue->walker_blocks : queue->gpu->multiprocessors;
    if (!pl_gpu_launch_together(queue->gpu, queue->walker, (int)PL_MIN(widest, most), list))
        queue->walker_blocks = 0;
    return queue->walker_blocks;
}

static void launch(pl_gpu_queue *queue, const pl_gpu_order *order, pl_gpu_list list)
{
    if (!order->callee) {
        pl_gpu_multiply(queue->gpu, &order->command.gemm, queue->arithmetic);
    } else if (order->command.blocks) {
        pl_gpu_launch(queue->gpu, order->callee->kernel, order->command.blocks, order->callee->shared_bytes, list);
        queue->unwalked += !queue->walker || order->callee->number < 0;
    }
}

/* A packet has the payloads, the commands, and a counter for each command in case a persistent launch starts there. */
static void submit(pl_gpu_queue *queue)
{
    size_t count = queue->orders.count;
    size_t commands = pl_gpu_staged(queue->gpu), counters = commands + count * sizeof(pl_gpu_command);
    size_t bytes = PL_ROUND_UP(counters + count * sizeof(unsigned), PAYLOAD_ALIGNMENT);
    pl_gpu_address packet = pl_gpu_reserve(queue->gpu, &queue->packet, bytes, false);
    pl_gpu_command *staged = pl_gpu_stage(queue->gpu, bytes - commands);
    pl_gpu_order *orders = queue->orders.at;
    for (size_t i = 0; staged && i < count; i++) {
        staged[i] = orders[i].command;
        staged[i].function = orders[i].callee ? orders[i].callee->number : -1;
        staged[i].payload = orders[i].payload ? packet + orders[i].payload - 1 : 0;
    }
    if (staged)
        memset(staged + count, 0, bytes - counters);
    pl_gpu_send(queue->gpu, packet);

    for (size_t first = 0; staged && first < count;) {
        pl_gpu_list list = {packet + commands + first * sizeof(pl_gpu_command),
                            packet + counters + first * sizeof(unsigned), 0};
        while (first + (size_t)list.count < count && is_walked(queue, &orders[first + (size_t)list.count]))
            list.count++;
        if (list.count < 2 || !walk(queue, orders + first, list)) {
            list.count = 1;
            launch(queue, orders + first, list);
        }
        first += (size_t)list.count;
    }
}

void pl_queue_flush(pl_gpu_queue *queue)
{
    if (queue->orders.count)
        submit(queue);
    queue->orders.count = 0;
}

void pl_queue_free(pl_gpu_queue *queue)
{
    pl_release(&queue->orders);
    pl_gpu_release(queue->gpu, &queue->packet);
}
