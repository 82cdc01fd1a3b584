/* Loops over one run of adjacent floats. */
#ifndef PL_RUNS_H
#define PL_RUNS_H

#include "engine/cpu/isa/functions.h"

/* GCC unrolls no loop of its own accord, even one of a known length. */
#define EACH_VECTOR_UNROLLED(size, body)                                                         \
    do {                                                                                         \
        if (!__builtin_constant_p(size) || (size) % LANES)                                       \
            EACH_VECTOR(size, body);                                                             \
        else                                                                                     \
            _Pragma("GCC unroll 8") for (int64_t i = 0, n = LANES; i < (size); i += LANES) body; \
    } while (0)

INLINE void copy(float *to, const float *from, int64_t size)
{
    EACH_VECTOR_UNROLLED(size, store_part(to + i, load_part(from + i, n), n));
}

INLINE void fill(float *to, float number, int64_t size)
{
    EACH_VECTOR(size, store_part(to + i, m_all(number), n));
}

INLINE void add(float *to, const float *from, int64_t size)
{
    EACH_VECTOR_UNROLLED(size, store_part(to + i, load_part(to + i, n) + load_part(from + i, n), n));
}

/* A running sum of more terms than this may drift by over 1e-5 of itself, so longer ones go by halves or in blocks. */
enum { LONGEST_RUNNING_SUM = 128, WAYS = 4 };

float ISA(pl_long_total)(const float *x, int64_t size);

/* Several running sums hide the adder's latency. */
INLINE float total(const float *x, int64_t size)
{
    if (size > LONGEST_RUNNING_SUM * WAYS * LANES)
        return ISA(pl_long_total)(x, size);
    vec sums[WAYS] = {0};
    int64_t done = 0;
    for (; done + WAYS * LANES <= size; done += WAYS * LANES)
#pragma GCC unroll 4
        for (int64_t way = 0; way < WAYS; way++)
            sums[way] += load(x + done + way * LANES);
    vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    EACH_VECTOR(size - done, sum += load_part(x + done + i, n));
    return lane_total(sum)[0];
}

/* Zeros of either sign may come back as either. */
static inline float largest(const float *x, int64_t size)
{
    vec best[2] = {m_all(-INFINITY), m_all(-INFINITY)};
    ivec nan = {0};
    int64_t done = 0;
    for (; done + 2 * LANES <= size; done += 2 * LANES) {
        vec first = load(x + done), second = load(x + done + LANES);
        best[0] = at_least(best[0], first);
        best[1] = at_least(best[1], second);
        nan |= either_nan(first, second);
    }
    EACH_VECTOR(size - done, ({
                    vec part = m_if(lane_numbers() < n, load_part(x + done + i, n), m_all(-INFINITY));
                    best[0] = at_least(best[0], part);
                    nan |= m_nan(part);
                }));
    return any_lane(nan) ? NAN : greatest(at_least(best[0], best[1]))[0];
}

static inline float place_of_largest(const float *x, int64_t size)
{
    float best = largest(x, size);
    int64_t place = 0;
    while (x[place] != best && !isnan(x[place]))
        place++;
    return (float)place;
}

/* Folding a vector's lanes takes longer than going through a few numbers. */
INLINE float reduce_few(const pl_reduction how, const float *x, int64_t length)
{
    float sum = 0;
    float best = -INFINITY;
    int64_t place = 0;
    for (int64_t i = length; i--;) {
        sum += x[i];
        place = x[i] >= best ? i : place;
        best = x[i] > best ? x[i] : best;
    }
    if (how != PL_SUM && isnan(sum))
        return how == PL_MAXIMUM ? largest(x, length) : place_of_largest(x, length);
    return how == PL_SUM ? sum : how == PL_MAXIMUM ? best : (float)place;
}

/* For a length of at least 1. */
INLINE float reduce_run(const pl_reduction how, const float *x, int64_t length)
{
    enum { FEW = 8 };
    return length <= FEW       ? reduce_few(how, x, length)
           : how == PL_SUM     ? total(x, length)
           : how == PL_MAXIMUM ? largest(x, length)
                               : place_of_largest(x, length);
}

#endif
