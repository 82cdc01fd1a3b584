/* As much of CUDA C++ as Pleat's kernels use, for the host's compiler. One block runs at a time. */
#include "emulator.h"

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __shared__ static
#define threadIdx (emulator->thread)
#define blockIdx (emulator->block)
#define blockDim (emulator->threads)
#define __syncthreads() emulator->barrier(0)
#define __syncthreads_or(vote) emulator->barrier(vote)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define isfinite __builtin_isfinite

typedef __SIZE_TYPE__ size_t;
static emulator_state *emulator;

extern "C" {
float fabsf(float), cosf(float), expf(float), floorf(float), logf(float), log1pf(float), sinf(float), sqrtf(float);
float tanhf(float), powf(float, float), fmaf(float, float, float);
void *memcpy(void *, const void *, size_t);
}

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int distance)
{
    if (~mask)
        __builtin_trap();
    return __builtin_bit_cast(T, emulator->shuffle(__builtin_bit_cast(unsigned, value), distance));
}

/* Threads take turns only at barriers and shuffles, so nothing comes between the read and the write. */
static inline int atomicAdd(int *at, int more)
{
    return (*at += more) - more;
}

static inline unsigned long long atomicMin(unsigned long long *at, unsigned long long other)
{
    unsigned long long old = *at;
    *at = other < old ? other : old;
    return old;
}

#define EMULATE(name, type)                                               \
    extern "C" void emulate_##name(emulator_state *state, void *argument) \
    {                                                                     \
        emulator = state;                                                 \
        name(*(type *)argument);                                          \
    }
