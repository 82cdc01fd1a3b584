/* The operations that generated functions are made of. A team has one row, and meets after each operation. */
#pragma once
#include "engine/cuda/gpu/frame.cuh"

#include "base/hash.h"
#include "model/ir/draw.h"
#include "model/ir/pointwise.h"

#define m_abs fabsf
#define m_all(x) ((float)(x))
#define m_cos cosf
#define m_erf erff
#define m_exp expf
#define m_expm1 expm1f
#define m_floor floorf
#define m_floor_divide(x, y) ((float)floor((double)(x) / (y)))
#define m_fma fmaf
#define m_fmod fmodf
#define m_if(condition, a, b) ((condition) ? (a) : (b))
#define m_log logf
#define m_log1p log1pf
#define m_nan(x) ((x) != (x))
#define m_normal_cdf(x) (0.5f * erfcf(-0.70710678f * (x)))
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

DEVICE void copy(team t, float *y, const float *x, int size)
{
    EACH(i, size)
        y[i] = x[i];
}

/* Adds the floats that `place` points to, for n from `first` to below `end`, in steps. A null pointer adds nothing.
 * Several pointers are fetched at once, and then their floats. Those few are added in single precision, and the rest is
 * done in double, so that a long sum does not drift. */
template <class Place> DEVICE float add_terms(int first, int end, int step, Place place)
{
    enum { AT_ONCE = 8 };
    double total = 0;
#pragma unroll 1
    for (; first < end; first += AT_ONCE * step) {
        const float *terms[AT_ONCE];
        float sum = 0;
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++)
            terms[n] = place(first + n * step < end ? first + n * step : first);
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++)
            sum += first + n * step < end && terms[n] ? *terms[n] : 0;
        total += sum;
    }
    return (float)total;
}

DEVICE float add_up(const float *memory, const int64_t *addresses, int count, int i)
{
    return add_terms(0, count, 1, [&](int n) { return memory + addresses[n] + i; });
}

DEVICE void make_sum(team t, float *memory, const int64_t *index, pl_gpu_sum sum)
{
    EACH(i, sum.size)
        memory[sum.to + i] = add_up(memory, index + sum.first, (int)sum.count, i);
}

DEVICE void make_own_sum(team t, const pl_gpu_frame &f, const void *payload, int row, int result, int size)
{
    pl_gpu_terms terms = ((const pl_gpu_terms *)payload)[result * f.count + t.item];
    if (terms.count)
        make_sum(t, f.areas[0], f.seeds, {f.seeds[result * f.rows + row], size, terms.first, terms.count});
}

DEVICE void draw(team t, float *y, int size, int64_t owner_key, uint64_t stream)
{
    uint64_t key = pl_random((uint64_t)owner_key, stream);
    EACH(i, size) {
        uint32_t bits = i;
        PL_DRAW(bits, key);
        y[i] = PL_DRAW_UNIT((float)bits);
    }
}

/* Keeps the first fault of the first row that has one. */
DEVICE int64_t checked_run(team t, const pl_gpu_frame &f, int row, int op, float number, int64_t runs)
{
    unsigned long long place = (unsigned long long)(f.rows_before + row) << 32;
    if (!t.lane && !names_a_run(number, runs) && ~atomicMax(&f.fault->op, ~(place | op)) >> 32 > place >> 32)
        atomicMax(&f.fault->index, ~(place | __float_as_uint(number)));
    return run_named(number, runs);
}

DEVICE void put(team t, float *y, const float *x, int size, int64_t run, const float *more, int more_size)
{
    EACH(i, size)
        y[i] = i / more_size == run ? x[i] + more[i % more_size] : x[i];
}

/* A crew works on each result: a warp of the team if there is enough to read, and else one thread. */
#define EACH_CREW(i, count, crew) _Pragma("unroll 1") for (int i = t.lane / (crew); i < (count); i += t.size / (crew))

DEVICE int crew_for(int length)
{
    return length >= PL_WARP ? PL_WARP : 1;
}

template <class T> DEVICE T crew_sum(T share, int crew)
{
    for (int distance = crew / 2; distance; distance /= 2)
        share += __shfl_xor_sync(~0U, share, distance);
    return share;
}

DEVICE void sum_runs(team t, float *y, const float *x, int runs, int length)
{
    int crew = crew_for(length), lane = t.lane % crew;
    EACH_CREW(run, runs, crew)
    {
        float sum = crew_sum(add_terms(lane, length, crew, [&](int i) { return x + run * length + i; }), crew);
        if (!lane)
            y[run] = sum;
    }
}

/* Whether `later` takes the lead: the first NaN has it, or else the first of the largest. */
DEVICE bool overtakes(float later, float earlier)
{
    return !(earlier >= later || m_nan(earlier));
}

DEVICE void largest_of_runs(team t, float *y, const float *x, int runs, int length, bool gives_place)
{
    int crew = crew_for(length), lane = t.lane % crew;
    EACH_CREW(run, runs, crew)
    {
        const float *own = x + run * length;
        int place = lane;
        float best = own[lane];
#pragma unroll 8
        for (int i = lane + crew; i < length; i += crew)
            if (overtakes(own[i], best))
                best = own[place = i];
        for (int distance = crew / 2; distance; distance /= 2) {
            int other_place = __shfl_xor_sync(~0U, place, distance);
            float other = __shfl_xor_sync(~0U, best, distance);
            if (other_place > place ? overtakes(other, best) : !overtakes(best, other))
                best = other, place = other_place;
        }
        if (!lane)
            y[run] = gives_place ? (float)place : best;
    }
}

DEVICE void matmul(team t, float *y, const float *a, const float *b, int m, int k, int n, bool flip_a, bool flip_b)
{
    int crew = flip_b || n == 1 ? crew_for(k) : 1, lane = t.lane % crew;
    EACH_CREW(out, m * n, crew)
    {
        int i = out / n, j = out % n;
        float sum = 0;
        for (int l = lane; l < k; l += crew)
            sum = fmaf(a[flip_a ? l * m + i : i * k + l], b[flip_b ? j * k + l : l * n + j], sum);
        sum = crew_sum(sum, crew);
        if (!lane)
            y[out] = sum;
    }
}
