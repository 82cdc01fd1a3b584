/* As much of CUDA C++ as Pleat's kernels use, for the host's compiler. */
#include "emulator.h"

#define EMULATED
#define __CUDACC_RTC__
#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define threadIdx (emulator->thread)
#define blockIdx (emulator->block)
#define gridDim (emulator->blocks)
#define __syncthreads() emulator->barrier(0, __LINE__)
#define __syncthreads_or(vote) emulator->barrier(vote, __LINE__)
#define __syncwarp() emulator->sync_warp(0, __LINE__)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define isfinite __builtin_isfinite

typedef __SIZE_TYPE__ size_t;
struct alignas(16) float4 {
    float x, y, z, w;
};

extern "C" {
emulator_state *emulator; /* the driver sets it */
float fabsf(float), cosf(float), expf(float), floorf(float), logf(float), log1pf(float), sinf(float), sqrtf(float);
float tanhf(float), powf(float, float), fmaf(float, float, float);
float erff(float), erfcf(float), expm1f(float), fmodf(float, float);
double floor(double);
void *memcpy(void *, const void *, size_t);
}

/* What -fsanitize=thread calls. Single bytes are marks, which many threads may set. */
#define UNWATCHED __attribute__((no_sanitize("thread")))
#define WATCH(name, bytes, writes, ...)                              \
    extern "C" UNWATCHED void __tsan_##name(void *at, ##__VA_ARGS__) \
    {                                                                \
        emulator->access(at, bytes, writes);                         \
    }
#define WATCH_BOTH(suffix, bytes, ...) \
    WATCH(read##suffix, bytes, 0, ##__VA_ARGS__) WATCH(write##suffix, bytes, 1, ##__VA_ARGS__)
#define IGNORE(name, ...)                                \
    extern "C" UNWATCHED void __tsan_##name(__VA_ARGS__) \
    {                                                    \
    }
/* clang-format off */
WATCH_BOTH(4, 4) WATCH_BOTH(8, 8) WATCH_BOTH(16, 16) WATCH_BOTH(_range, bytes, size_t bytes)
IGNORE(read1, void *) IGNORE(write1, void *) IGNORE(init) IGNORE(func_entry, void *) IGNORE(func_exit, void *)
/* clang-format on */

/* The kernels' declaration of the array becomes one of this function. */
#define shared_memory (*shared_of_block())
        inline float4 shared_memory[]
{
    return (float4(*)[])emulator->shared;
}

template <class T> UNWATCHED static T __shfl_xor_sync(unsigned mask, T value, int distance)
{
    unsigned long long word = 0;
    if (~mask)
        __builtin_trap();
    __builtin_memcpy(&word, &value, sizeof value);
    word = emulator->sync_warp(word, __LINE__)[threadIdx.x % 32 ^ distance];
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}

/* Threads take turns only where they wait, so nothing comes between the read and the write. */
UNWATCHED static inline unsigned atomicAdd(unsigned *at, unsigned more)
{
    return (*at += more) - more;
}

UNWATCHED static inline void arrive_and_wait(unsigned *arrivals, unsigned expected)
{
    emulator->fence();
    for (++*arrivals; *(volatile unsigned *)arrivals < expected;)
        emulator->spin();
    emulator->fence();
}

UNWATCHED static inline int atomicOr(int *at, int bits)
{
    int old = *at;
    *at |= bits;
    return old;
}

UNWATCHED static inline unsigned long long atomicMax(unsigned long long *at, unsigned long long other)
{
    unsigned long long old = *at;
    *at = other > old ? other : old;
    return old;
}
