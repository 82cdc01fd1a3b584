/* The persistent kernel, which runs a list of commands with a barrier between waves in place of a launch for each.
 * Its launch is cooperative, so all its blocks are on the card at once and can wait for each other. */
#include "engine/cuda/gpu/common.cuh"

/* The generated code that follows this file defines it. */
DEVICE void perform_generated(const pl_gpu_command &command, int block);

/* The arrival publishes what the block has written, and the wait keeps it from reading stale values. */
#ifndef EMULATED
DEVICE void arrive_and_wait(unsigned *arrivals, unsigned expected)
{
#if __CUDA_ARCH__ >= 700
    unsigned seen;
    asm volatile("red.release.gpu.add.u32 [%0], 1;" : : "l"(arrivals) : "memory");
    do
        asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
    while (seen < expected);
#else
    __threadfence();
    atomicAdd(arrivals, 1U);
    while (*(volatile unsigned *)arrivals < expected)
        ;
    __threadfence();
#endif
}
#endif

DEVICE void grid_barrier(unsigned *arrivals, unsigned expected)
{
    __syncthreads();
    if (!threadIdx.x)
        arrive_and_wait(arrivals, expected);
    __syncthreads();
}

#define AS_FUNCTION_CASE(name, arguments)                \
    case PL_GPU_##name:                                  \
        name(command.arguments, command.payload, block); \
        break;

DEVICE void perform(const pl_gpu_command &command, int block)
{
    switch (command.function) {
        PL_GPU_FUNCTIONS(AS_FUNCTION_CASE)
    default:
        perform_generated(command, block);
    }
}

/* Commands are read ahead into shared memory, so that none is waited for after a barrier. The blocks of a wave's
 * commands are dealt round the grid. */
KERNEL persistent(pl_gpu_list list)
{
    enum { AHEAD = (PL_GPU_SHARED_BYTES - PL_GPU_SCRATCH_BYTES) / sizeof(pl_gpu_command) };
    enum { WORDS = sizeof(pl_gpu_command) / sizeof(uint64_t) };
    pl_gpu_command *commands = (pl_gpu_command *)(scratch<char>() + PL_GPU_SCRATCH_BYTES);
    int64_t wave = list.commands->wave;
    unsigned arrivals = 0;
    int block = blockIdx.x;
    for (int first = 0; first < list.count; first += AHEAD) {
        int count = least<int>(list.count - first, AHEAD);
        __syncthreads();
        for (int i = threadIdx.x; i < count * WORDS; i += PL_GPU_THREADS)
            ((uint64_t *)commands)[i] = ((const uint64_t *)(list.commands + first))[i];
        __syncthreads();
        for (const pl_gpu_command *command = commands; command < commands + count; command++) {
            if (command->wave != wave) {
                grid_barrier(list.arrivals, arrivals += gridDim.x);
                wave = command->wave;
                block = blockIdx.x;
            }
            for (; block < command->blocks; block += gridDim.x) {
                perform(*command, block);
                __syncthreads(); /* the next one takes over the scratch */
            }
            block -= command->blocks;
        }
    }
}
