/* The operations that generated kernels are made of. One block of threads has one row, and meets after each operation.
 */
#include "cuda/gpu/frame.cuh"

#include "base/hash.h"
#include "ir/draw.h"
#include "ir/pointwise.h"

#define m_abs fabsf
#define m_all(x) ((float)(x))
#define m_cos cosf
#define m_exp expf
#define m_floor floorf
#define m_fma fmaf
#define m_if(condition, a, b) ((condition) ? (a) : (b))
#define m_log logf
#define m_log1p log1pf
#define m_nan(x) ((x) != (x))
#define m_pow powf
#define m_sin sinf
#define m_sqrt sqrtf
#define m_tanh tanhf

#define AS_FUNCTION(name, inputs, value, ...)                 \
    DEVICE float fn_##name(float a, float b = 0, float c = 0) \
    {                                                         \
        return value;                                         \
    }
PL_POINTWISE(AS_FUNCTION)

DEVICE void copy(float *y, const float *x, int size)
{
    EACH(i, size)
        y[i] = x[i];
}

DEVICE void draw(float *y, int size, int64_t owner_key, uint64_t stream)
{
    uint64_t key = pl_random((uint64_t)owner_key, stream);
    EACH(i, size) {
        uint32_t bits = i;
        PL_DRAW(bits, key);
        y[i] = PL_DRAW_UNIT((float)bits);
    }
}

/* Keeps the first fault of the first row that has one. */
DEVICE int64_t checked_run(const pl_gpu_frame &f, int row, int op, float number, int64_t runs)
{
    unsigned long long place = (unsigned long long)(f.rows_before + row) << 32;
    if (!threadIdx.x && !names_a_run(number, runs) && atomicMin(&f.fault->op, place | op) >> 32 > place >> 32)
        atomicMin(&f.fault->index, place | __float_as_uint(number));
    return run_named(number, runs);
}

DEVICE void put(float *y, const float *x, int size, int64_t run, const float *more, int more_size)
{
    EACH(i, size)
        y[i] = i / more_size == run ? x[i] + more[i % more_size] : x[i];
}

/* A team of threads works on each result: a warp if there is enough to read, and else one thread. */
#define EACH_TEAM(i, count, team) for (int i = threadIdx.x / (team); i < (count); i += blockDim.x / (team))

DEVICE int team_for(int length)
{
    return length >= PL_WARP ? PL_WARP : 1;
}

DEVICE float team_sum(float share, int team)
{
    for (int distance = team / 2; distance; distance /= 2)
        share += __shfl_xor_sync(~0U, share, distance);
    return share;
}

DEVICE void sum_runs(float *y, const float *x, int runs, int length)
{
    int team = team_for(length), lane = threadIdx.x % team;
    EACH_TEAM(run, runs, team) {
        float sum = 0;
        for (int i = lane; i < length; i += team)
            sum += x[run * length + i];
        sum = team_sum(sum, team);
        if (!lane)
            y[run] = sum;
    }
}

/* Of two places in x, that of the first NaN, or else of the first of the largest. */
DEVICE int better(const float *x, int one, int other)
{
    int first = one < other ? one : other, second = one + other - first;
    return x[first] >= x[second] || m_nan(x[first]) ? first : second;
}

DEVICE void largest_of_runs(float *y, const float *x, int runs, int length, bool gives_place)
{
    int team = team_for(length), lane = threadIdx.x % team;
    EACH_TEAM(run, runs, team) {
        const float *own = x + run * length;
        int best = lane;
        for (int i = lane + team; i < length; i += team)
            best = better(own, best, i);
        for (int distance = team / 2; distance; distance /= 2)
            best = better(own, best, __shfl_xor_sync(~0U, best, distance));
        if (!lane)
            y[run] = gives_place ? (float)best : own[best];
    }
}

DEVICE void matmul(float *y, const float *a, const float *b, int m, int k, int n, bool flip_a, bool flip_b)
{
    int team = flip_b || n == 1 ? team_for(k) : 1, lane = threadIdx.x % team;
    EACH_TEAM(out, m * n, team) {
        int i = out / n, j = out % n;
        float sum = 0;
        for (int l = lane; l < k; l += team)
            sum = fmaf(a[flip_a ? l * m + i : i * k + l], b[flip_b ? j * k + l : l * n + j], sum);
        sum = team_sum(sum, team);
        if (!lane)
            y[out] = sum;
    }
}
