/* The operations that generated functions are made of. A team has one row, and a barrier after each operation. */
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

/* Copies x, or zeros if it is null. Several loads start before the first store, which might change what they read. */
DEVICE void copy_line(team t, float *to, const float *x, int size)
{
    enum { AT_ONCE = 16 };
#pragma unroll 1
    for (int first = t.lane; first < size; first += AT_ONCE * t.size) {
        float floats[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++)
            floats[n] = x && first + n * t.size < size ? x[first + n * t.size] : 0;
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++)
            if (first + n * t.size < size)
                to[first + n * t.size] = floats[n];
    }
}

enum { TERMS_AT_ONCE = 8 };

/* Adds the floats that `place` points to, for n from `first` to below `end`, in steps. A null pointer adds nothing.
 * Several pointers are fetched at once, and then their floats. Those few are added in single precision, and the rest is
 * done in double, so that a long sum does not drift. */
template <class Place> DEVICE float add_terms(int first, int end, int step, Place place)
{
    double total = 0;
#pragma unroll 1
    for (; first < end; first += TERMS_AT_ONCE * step) {
        const float *terms[TERMS_AT_ONCE];
        float sum = 0;
#pragma unroll
        for (int n = 0; n < TERMS_AT_ONCE; n++)
            terms[n] = place(first + n * step < end ? first + n * step : first);
#pragma unroll
        for (int n = 0; n < TERMS_AT_ONCE; n++)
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
        memory[sum.to + sum.offset + i] = add_up(memory, index + sum.first, sum.count, sum.offset + i);
}

DEVICE void make_own_sum(team t, const pl_gpu_frame &f, const void *payload, int call, int result, int size)
{
    pl_gpu_terms terms = ((const pl_gpu_terms *)payload)[result * f.active_count + t.item];
    if (terms.count)
        make_sum(t, f.areas[0], f.seeds, {f.seeds[result * f.calls + call], terms.first, 0, size, terms.count});
}

/* The row's floats are those of the call's value from `first` on. */
DEVICE void draw(team t, float *y, int first, int size, int64_t owner_key, uint64_t stream)
{
    uint64_t key = pl_random((uint64_t)owner_key, stream);
    EACH(i, size) {
        uint32_t bits = first + i;
        PL_DRAW(bits, key);
        y[i] = PL_DRAW_UNIT((float)bits);
    }
}

/* Where an operation's checks are blamed. */
struct checker {
    const pl_gpu_frame &f;
    int call, position;

    METHOD bool allows(float index, int limit) const
    {
        bool fits = names_a_run(index, limit);
        if (!fits)
            report_fault(f, call, position, index, limit);
        return fits;
    }
    METHOD int64_t run(float index, int limit) const
    {
        return allows(index, limit) ? (int64_t)index : 0;
    }
};

DEVICE void require(team t, checker check, const float *condition, int size)
{
    EACH(i, size)
        if (condition[i] == 0)
            check.allows(0, 0);
}

DEVICE void put(team t, float *y, const float *x, int size, int64_t run, const float *more, int more_size)
{
    EACH(i, size)
        y[i] = i / more_size == run ? x[i] + more[i % more_size] : x[i];
}

/* Each result is made by `lanes` threads of the team: a whole warp, or one. */
#define EACH_RESULT(i, count, lanes) \
    _Pragma("unroll 1") for (int i = t.lane / (lanes); i < (count); i += t.size / (lanes))

/* Whichever waits fewer times for memory, with `terms` to read for each result. */
DEVICE int lanes_for(team t, int results, int terms)
{
    auto turns = [&](int lanes) {
        return (int64_t)rounds(results, t.size / lanes) * rounds(terms, TERMS_AT_ONCE * lanes);
    };
    return t.size >= PL_WARP && turns(PL_WARP) < turns(1) ? PL_WARP : 1;
}

template <class T> DEVICE T sum_over_lanes(T share, int lanes)
{
    for (int distance = lanes / 2; distance; distance /= 2)
        share += __shfl_xor_sync(~0U, share, distance);
    return share;
}

/* Whether `later` takes the lead: the first NaN has it, or else the first of the largest. */
DEVICE bool overtakes(float later, float earlier)
{
    return !(earlier >= later || m_nan(earlier));
}

enum reduction { SUM, MAXIMUM, ARGMAXIMUM };

/* Of the `count` floats that `place` points to, for each of the lanes. Of nothing it is 0. */
template <class Place> DEVICE float combine(reduction how, int lanes, int lane, int count, Place place)
{
    if (how == SUM)
        return sum_over_lanes(add_terms(lane, count, lanes, place), lanes);
    float best = lane < count ? *place(lane) : -__uint_as_float(0x7f800000);
    int leader = lane < count ? lane : count;
#pragma unroll 8
    for (int n = lane + lanes; n < count; n += lanes) {
        float next = *place(n);
        if (overtakes(next, best))
            best = next, leader = n;
    }
    for (int distance = lanes / 2; distance; distance /= 2) {
        int other_leader = __shfl_xor_sync(~0U, leader, distance);
        float other = __shfl_xor_sync(~0U, best, distance);
        if (other_leader > leader ? overtakes(other, best) : !overtakes(best, other))
            best = other, leader = other_leader;
    }
    return !count ? 0 : how == ARGMAXIMUM ? (float)leader : best;
}

DEVICE void matmul(team t, float *y, const float *a, const float *b, int m, int k, int n, bool flip_a, bool flip_b)
{
    enum { STRETCH = 256 }; /* of a lane's terms that are added in single precision */
    int lanes = (flip_b || n == 1) && k >= PL_WARP && t.size >= PL_WARP ? PL_WARP : 1, lane = t.lane % lanes;
    EACH_RESULT(out, m * n, lanes)
    {
        int i = out / n, j = out % n;
        double total = 0;
        for (int first = 0; first < k; first += STRETCH * lanes) {
            float sum = 0;
            for (int l = first + lane; l < least(k, first + STRETCH * lanes); l += lanes)
                sum = fmaf(a[flip_a ? l * m + i : i * k + l], b[flip_b ? j * k + l : l * n + j], sum);
            total += sum;
        }
        float sum = sum_over_lanes((float)total, lanes);
        if (!lane)
            y[out] = sum;
    }
}
