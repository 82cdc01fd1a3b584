/* What all commands share: how threads divide work, and where each value of each row lies. */
#pragma once
#include "engine/cuda/gpu/arguments.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(PL_GPU_THREADS, PL_GPU_RESIDENT_BLOCKS)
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

DEVICE int rounds(int count, int each)
{
    return count / each + (count % each != 0);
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

    /* For a team that is one thread, a warp or a whole block. */
    METHOD void sync() const
    {
        if (size == PL_WARP)
            __syncwarp();
        else if (size > 1)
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

DEVICE int active_call(const pl_gpu_frame &f, int64_t position)
{
    return (int)(f.active ? f.active[position] : position);
}

/* The sum of a count over the calls before this one, which may be `f.calls`. */
DEVICE int64_t total_before(const pl_gpu_frame &f, pl_gpu_count count, int call)
{
    return count.constant * (count.part < 0 ? call : f.totals[count.part * (f.calls + 1LL) + call]);
}

DEVICE int length_in(const pl_gpu_frame &f, pl_gpu_count count, int call)
{
    return count.part < 0 ? count.constant : (int)(total_before(f, count, call + 1) - total_before(f, count, call));
}

/* A row of a call. A value without free sizes has only row 0. */
struct row_id {
    int call, row;
};

/* How many a command goes through: the active calls or, if `rows` is free, the rows of all the calls. */
DEVICE int count_rows(const pl_gpu_frame &f, pl_gpu_count rows)
{
    return rows.part < 0 ? f.active_count : (int)total_before(f, rows, f.calls);
}

/* Its call is -1 if that is not active, or if there are not so many rows. */
DEVICE row_id find_row(const pl_gpu_frame &f, pl_gpu_count rows, int64_t number)
{
    if (number >= count_rows(f, rows))
        return {-1, 0};
    if (rows.part < 0)
        return {active_call(f, number), 0};
    int call = count_before(f.calls - 1, [&](int n) { return total_before(f, rows, n + 1) <= number; });
    if (f.active && f.active[count_before(f.active_count - 1, [&](int n) { return f.active[n] < call; })] != call)
        return {-1, 0};
    return {call, (int)(number - total_before(f, rows, call))};
}

/* An address or, for a listed argument, a place in the index. */
DEVICE int64_t argument_entry(const pl_gpu_frame &f, int call, int64_t number)
{
    return (number < f.feeds ? f.arguments + number * f.calls : f.seeds + (number - f.feeds) * f.calls)[call];
}

DEVICE float *argument(const pl_gpu_frame &f, int call, int64_t number)
{
    return f.areas[0] + argument_entry(f, call, number);
}

DEVICE float *stored(const pl_gpu_frame &f, int call, int area, int64_t start, int64_t stride, int64_t offset)
{
    return f.areas[area] + start * f.calls + call * stride + offset;
}

DEVICE float *buffered(const pl_gpu_frame &f, int call, int area, int64_t buffer, pl_gpu_count floats)
{
    return f.areas[area] + f.buffers[buffer] + total_before(f, floats, call);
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

/* Of several bad numbers in one operation of one call, it keeps the same one in every run. */
static __device__ __noinline__ void report_fault(const pl_gpu_frame &f, int call, int position, float index, int limit)
{
    unsigned long long upper = (unsigned long long)(f.before + call) << 32;
    if (atomicMax(&f.fault->position, ~(upper | position)) > ~(upper | position))
        return;
    atomicMax(&f.fault->index, ~(upper | __float_as_uint(index)));
    atomicMax(&f.fault->limit, ~(upper | limit));
}

/* `key` is where a lookup's key lies. */
DEVICE float *resolve(const pl_gpu_frame &f, const pl_gpu_place &place, const float *key, row_id at)
{
    if (place.key >= 0)
        return f.areas[place.area] + place.offset + run_named(*key, place.runs) * place.stride;
    if (place.area && place.floats.part < 0)
        return stored(f, at.call, place.area, place.start, place.stride, place.offset);
    float *first =
        place.area ? buffered(f, at.call, place.area, place.start, place.floats) : argument(f, at.call, place.start);
    return first + at.row * place.stride + place.offset;
}

/* A lookup's key may itself be looked up, so this starts from the innermost one. */
static __device__ __noinline__ float *locate(const pl_gpu_frame &f, int value, row_id at)
{
    float *found_at = 0;
    for (int found = -1; found != value;) {
        int next = value;
        while (f.places[next].key != found)
            next = f.places[next].key;
        found_at = resolve(f, f.places[next], found_at, at);
        found = next;
    }
    return found_at;
}

DEVICE float *locate(const pl_gpu_frame &f, const pl_gpu_place &place, row_id at)
{
    return resolve(f, place, place.key < 0 ? 0 : locate(f, place.key, at), at);
}

DEVICE bool holds(const pl_gpu_frame &f, pl_gpu_block block, int call)
{
    return (*locate(f, block.condition, {call, 0}) != 0) == (block.when != 0);
}

/* From the outermost block inwards, as a condition exists only for the calls of its parent. */
DEVICE bool in_block(const pl_gpu_frame &f, int block, int call)
{
    for (int entered = 0; entered != block;) {
        int next = block;
        while (f.blocks[next].parent != entered)
            next = f.blocks[next].parent;
        if (!holds(f, f.blocks[next], call))
            return false;
        entered = next;
    }
    return true;
}
