#include "model/weights/loops.h"

#include "base/vector_for.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Loops of a fixed length are the ones that every compiler vectorises at -O2. */
enum { LANES = 16, SHORT_LANES = 4, SUMS = 4 };

#define INLINE static inline __attribute__((always_inline))

/* Defines `name`, which calls `name##_loop` as compiled for the best instruction set at hand. */
#ifdef __x86_64__
#define FOR_EACH_ISA(type, name, parameters, arguments)                     \
    __attribute__((target("avx512f"))) static type name##_avx512 parameters \
    {                                                                       \
        return name##_loop arguments;                                       \
    }                                                                       \
    __attribute__((target("avx2"))) static type name##_avx2 parameters      \
    {                                                                       \
        return name##_loop arguments;                                       \
    }                                                                       \
    __attribute__((noinline)) static type name##_base parameters            \
    {                                                                       \
        return name##_loop arguments;                                       \
    }                                                                       \
    static type name parameters                                             \
    {                                                                       \
        if (__builtin_cpu_supports("avx512f"))                              \
            return name##_avx512 arguments;                                 \
        if (__builtin_cpu_supports("avx2"))                                 \
            return name##_avx2 arguments;                                   \
        return name##_base arguments;                                       \
    }
#else
#define FOR_EACH_ISA(type, name, parameters, arguments)   \
    __attribute__((noinline)) static type name parameters \
    {                                                     \
        return name##_loop arguments;                     \
    }
#endif

INLINE double squares_loop(const float *values, size_t count)
{
    float sums[SUMS * LANES] = {0};
    size_t i = 0;
    for (; i + sizeof sums / sizeof *sums <= count; i += sizeof sums / sizeof *sums)
        for (int lane = 0; lane < SUMS * LANES; lane++)
            sums[lane] += values[i + lane] * values[i + lane];
    double total = 0;
    for (int lane = 0; lane < SUMS * LANES; lane++)
        total += sums[lane];
    for (; i < count; i++)
        total += (double)values[i] * values[i];
    return total;
}
FOR_EACH_ISA(double, squares, (const float *values, size_t count), (values, count))

double pl_sum_of_squares(const float *values, size_t count)
{
    double total = squares(values, count);
    if (isfinite(total))
        return total;
    total = 0; /* the squares of large floats need a double */
    for (size_t i = 0; i < count; i++)
        total += (double)values[i] * values[i];
    return total;
}

INLINE bool add_loop(float *restrict sum, const float *restrict more, size_t count)
{
    PL_VECTOR_FOR(i, count, sum[i] += more[i]);
    return true;
}
FOR_EACH_ISA(bool, add, (float *restrict sum, const float *restrict more, size_t count), (sum, more, count))

void pl_add_floats(float *sum, const float *more, size_t count)
{
    add(sum, more, count);
}

/* Sets the top bit if the exponent's bits are all ones. */
INLINE uint32_t overflow_bit(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return (bits & 0x7f800000U) + 0x00800000U;
}

#define UPDATE_BLOCKS(lanes, moments, code)                                         \
    for (; i + (lanes) <= count; i += (lanes))                                      \
        _Pragma("GCC unroll 1") for (size_t lane = 0; lane < (lanes); lane++)       \
        {                                                                           \
            float g = gs[i + lane];                                                 \
            float w = ws[i + lane];                                                 \
            float m = (moments) > 0 ? ms[i + lane] : 0;                             \
            float v = (moments) > 1 ? vs[i + lane] : 0;                             \
            PL_MEAN_GRADIENT;                                                       \
            code;                                                                   \
            ws[i + lane] = w;                                                       \
            if ((moments) > 0)                                                      \
                ms[i + lane] = m;                                                   \
            if ((moments) > 1)                                                      \
                vs[i + lane] = v;                                                   \
            overflows[lane] |= overflow_bit(w) | overflow_bit(m) | overflow_bit(v); \
        }

#define AS_CASE(name, moments, code)              \
    case PL_FORMULA_##name:                       \
        UPDATE_BLOCKS(LANES, moments, code)       \
        UPDATE_BLOCKS(SHORT_LANES, moments, code) \
        UPDATE_BLOCKS(1, moments, code)           \
        break;

#define UPDATE_PARAMETERS                                                                                  \
    (pl_formula formula, const pl_step_constants *constants, const float *restrict gs, float *restrict ws, \
     float *restrict ms, float *restrict vs, size_t count)

INLINE bool update_loop UPDATE_PARAMETERS
{
    const pl_step_constants k = *constants;
    uint32_t overflows[LANES] = {0};
    size_t i = 0;
    switch (formula) {
        PL_FORMULAS(AS_CASE)
    }
    uint32_t any = 0;
    for (int lane = 0; lane < LANES; lane++)
        any |= overflows[lane];
    return !(any >> 31);
}
FOR_EACH_ISA(bool, update, UPDATE_PARAMETERS, (formula, constants, gs, ws, ms, vs, count))

bool pl_update_run(pl_formula formula, const pl_step_constants *constants, const pl_weight_run *run)
{
    return update(formula, constants, run->g, run->w, run->m, run->v, run->count);
}
