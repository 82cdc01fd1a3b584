/* What all commands share: how threads divide work, and where each value of each row lies. */
#pragma once
#include "engine/cuda/gpu/arguments.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(PL_GPU_THREADS, PL_GPU_WALKERS)
#define DEVICE static __device__ __forceinline__
#define METHOD __device__ __forceinline__

/* One block's share of a command. It may use the scratch, and all of the block's threads must come to its barriers. */
#define FUNCTION(name, parameter) static __device__ __noinline__ void name(parameter, const void *payload, int block)

/* A kernel for one command. */
#define LAUNCHABLE(name, arguments)                                         \
    KERNEL launch_##name(pl_gpu_list list)                                  \
    {                                                                       \
        name(list.commands->arguments, list.commands->payload, blockIdx.x); \
    }

extern __shared__ float4 shared_memory[];

template <class T> DEVICE T *scratch()
{
    return (T *)shared_memory;
}

template <class T> DEVICE T least(T a, T b)
{
    return a < b ? a : b;
}

template <class T> DEVICE T most(T a, T b)
{
    return a < b ? b : a;
}

/* Binary search: `is_before` holds for the numbers from 0 to below the result, and for no others below `count`. */
template <class Test> DEVICE int count_before(int count, Test is_before)
{
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (is_before(middle))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The threads that share one item of a command, such as a row. */
struct team {
    int size, lane;
    int number; /* in its block */
    int64_t item;

    /* Only a warp or a whole block can meet. */
    METHOD void meet() const
    {
        if (size == PL_WARP)
            __syncwarp();
        else
            __syncthreads();
    }
};

DEVICE team team_of(int size, int block)
{
    int number = size == PL_GPU_THREADS ? 0 : threadIdx.x / size;
    return {size, (int)threadIdx.x - number * size, number, (int64_t)block * (PL_GPU_THREADS / size) + number};
}

/* The threads of the team `t` share the numbers below `count`. No load could pass the store before it, so unrolling
 * would only slow the compiler. */
#define EACH(i, count) _Pragma("unroll 1") for (int i = t.lane; i < (count); i += t.size)

DEVICE int active_row(const pl_gpu_frame &f, int64_t position)
{
    return (int)(f.active ? f.active[position] : position);
}

DEVICE float *argument(const pl_gpu_frame &f, int row, int64_t number)
{
    const int64_t *addresses = number < f.feeds ? f.arguments + number * f.rows : f.seeds + (number - f.feeds) * f.rows;
    return f.areas[0] + addresses[row];
}

DEVICE float *stored(const pl_gpu_frame &f, int row, int area, int64_t start, int64_t stride, int64_t offset)
{
    return (area ? f.areas[area] + start * f.rows + row * stride : argument(f, row, start)) + offset;
}

DEVICE bool names_a_run(float number, int64_t runs)
{
    return number >= 0 && number < (float)runs && number == floorf(number);
}

/* A bad index is reported where it is first used. Work goes on with run 0 until the host sees that. */
DEVICE int64_t run_named(float number, int64_t runs)
{
    return names_a_run(number, runs) ? (int64_t)number : 0;
}

/* `key` is where a lookup's key lies. */
DEVICE float *resolve(const pl_gpu_frame &f, const pl_gpu_place &place, const float *key, int row)
{
    if (place.key < 0)
        return stored(f, row, place.area, place.start, place.stride, place.offset);
    return f.areas[place.area] + place.offset + run_named(*key, place.runs) * place.stride;
}

/* A lookup's key may itself be looked up, so this starts from the innermost one. */
static __device__ __noinline__ float *locate(const pl_gpu_frame &f, int value, int row)
{
    float *at = 0;
    for (int found = -1; found != value;) {
        int next = value;
        while (f.places[next].key != found)
            next = f.places[next].key;
        at = resolve(f, f.places[next], at, row);
        found = next;
    }
    return at;
}

DEVICE float *locate(const pl_gpu_frame &f, const pl_gpu_place &place, int row)
{
    return resolve(f, place, place.key < 0 ? 0 : locate(f, place.key, row), row);
}

/* From the outermost block inwards, as a condition exists only for the rows of its parent. */
DEVICE bool in_block(const pl_gpu_frame &f, int block, int row)
{
    for (int entered = 0; entered != block;) {
        int next = block;
        while (f.blocks[next].parent != entered)
            next = f.blocks[next].parent;
        if ((*locate(f, f.blocks[next].condition, row) != 0) != (f.blocks[next].when != 0))
            return false;
        entered = next;
    }
    return true;
}
