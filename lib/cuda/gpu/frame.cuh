/* What all kernels share: where each value of each row lies. */
#include "cuda/gpu/arguments.h"

#define KERNEL extern "C" __global__ void
#define DEVICE static __device__ inline

/* The threads of a block share the numbers below `count`. */
#define EACH(i, count) for (int i = threadIdx.x; i < (count); i += blockDim.x)

DEVICE int active_row(const pl_gpu_frame &f, int position)
{
    return f.active ? (int)f.active[position] : position;
}

DEVICE float *stored(const pl_gpu_frame &f, int row, int area, int64_t start, int64_t stride, int64_t offset)
{
    if (area)
        return f.areas[area] + start * f.rows + row * stride + offset;
    const int64_t *addresses = start < f.feeds ? f.arguments + start * f.rows : f.seeds + (start - f.feeds) * f.rows;
    return f.areas[0] + addresses[row] + offset;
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

/* A lookup's key may itself be looked up, so this starts from the innermost one. */
DEVICE float *locate(const pl_gpu_frame &f, int value, int row)
{
    float *at = 0;
    for (int found = -1; found != value;) {
        int next = value;
        while (f.places[next].key != found)
            next = f.places[next].key;
        pl_gpu_place place = f.places[next];
        if (found < 0)
            at = stored(f, row, place.area, place.start, place.stride, place.offset);
        else
            at = f.areas[place.area] + place.offset + run_named(*at, place.runs) * place.stride;
        found = next;
    }
    return at;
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
