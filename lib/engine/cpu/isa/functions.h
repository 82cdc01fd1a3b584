/* The primitives of model/ir/pointwise.h on vectors, each within a few units in the last place. */
#ifndef PL_FUNCTIONS_H
#define PL_FUNCTIONS_H

#include "engine/cpu/isa/vector.h"

#include <math.h>

INLINE ivec m_nan(vec x)
{
    return ((ivec)x & INT32_MAX) > (ivec)m_all(INFINITY);
}

INLINE vec m_abs(vec x)
{
    return (vec)((ivec)x & INT32_MAX);
}

#define ROUNDER 0x1.8p23F /* adding it leaves the nearest whole number in the low bits */

INLINE vec power_of_two(ivec exponent)
{
    return (vec)(((uvec)exponent + 127) << 23);
}

/* For whole exponents from -252 to 254. */
INLINE vec times_power_of_two(vec x, vec exponent)
{
#if defined(__AVX512F__)
    return _mm512_scalef_ps(x, exponent);
#else
    ivec whole = __builtin_convertvector(exponent, ivec);
    return x * power_of_two(whole >> 1) * power_of_two(whole - (whole >> 1)); /* one factor could overflow */
#endif
}

/* Splits x into whole * ln 2 + r, and returns exp(r) - 1 by its series. */
INLINE vec reduced_expm1(vec x, vec *whole)
{
    vec n = *whole = m_fma(x, m_all((float)M_LOG2E), m_all(ROUNDER)) - ROUNDER;
    vec r = m_fma(n, m_all(2.12194440e-4F), m_fma(n, m_all(-0.693359375F), x));
    vec series = m_fma(r, m_all(1.0F / 5040), m_all(1.0F / 720));
    series = m_fma(r, series, m_all(1.0F / 120));
    series = m_fma(r, series, m_all(1.0F / 24));
    series = m_fma(r, series, m_all(1.0F / 6));
    series = m_fma(r, series, m_all(0.5F));
    return m_fma(r * r, series, r);
}

INLINE vec m_exp(vec x)
{
    vec whole, fraction = reduced_expm1(at_most(at_least(x, m_all(-104)), m_all(89)), &whole) + 1;
    return times_power_of_two(fraction, whole);
}

/* Only for x up to 20: it stays level from there. */
INLINE vec m_expm1(vec x)
{
    vec whole, fraction = reduced_expm1(at_most(at_least(x, m_all(-20)), m_all(20)), &whole);
    vec scale = power_of_two(__builtin_convertvector(whole, ivec));
    return m_fma(fraction, scale, scale - 1);
}

/* Through exp(2x) - 1, which keeps its precision near zero. */
INLINE vec m_tanh(vec x)
{
    vec less_one = m_expm1(x + x);
    return less_one / (less_one + 2);
}

/* The polynomials are minimax fits: to the tail's logarithm to base 2, and to 2^r near zero. The error is absolute, and
 * below 3e-7. */
INLINE vec m_normal_cdf(vec x)
{
    vec t = at_most(m_abs(x), m_all(16));
    vec series = m_fma(t, m_all(-1.79060538e-7F), m_all(2.7552104e-5F));
    series = m_fma(t, series, m_all(-7.08619064e-4F));
    series = m_fma(t, series, m_all(7.86478911e-3F));
    series = m_fma(t, series, m_all(-5.30672979e-2F));
    series = m_fma(t, series, m_all(-0.459025713F));
    series = m_fma(t, series, m_all(-1.15112375F));
    vec logarithm = m_fma(t, series, m_all(-1));
    vec whole = (logarithm + ROUNDER) - ROUNDER, r = logarithm - whole;
    series = m_fma(r, m_all(1.32647274e-3F), m_all(9.67151288e-3F));
    series = m_fma(r, series, m_all(5.55073375e-2F));
    series = m_fma(r, series, m_all(0.240222421F));
    series = m_fma(r, series, m_all(0.693146978F));
    vec tail = times_power_of_two(m_fma(r, series, m_all(1)), whole);
    return m_if(x < 0, tail, 1 - tail);
}

/* With x = 2^e m and m near 1, log m is twice the inverse tanh of (m - 1) / (m + 1). */
INLINE vec m_log(vec x)
{
    ivec exponent = (ivec)((uvec)x - (uvec)m_all((float)M_SQRT1_2)) >> 23;
    vec m = (vec)((uvec)x - ((uvec)exponent << 23));
    vec s = (m - 1) / (m + 1);
    vec square = s * s;
    vec series = m_fma(square, m_all(2.0F / 9), m_all(2.0F / 7));
    series = m_fma(square, series, m_all(2.0F / 5));
    series = m_fma(square, series, m_all(2.0F / 3));
    vec usual = m_fma(__builtin_convertvector(exponent, vec), m_all((float)M_LN2), m_fma(square * s, series, s + s));
    vec special = m_if(x == 0, m_all(-INFINITY), m_if(x < 0, m_all(NAN), x));
    return m_if((x > 0) & (x < INFINITY), usual, special);
}

/* The last factor undoes the rounding of 1 + x. */
INLINE vec m_log1p(vec x)
{
    vec sum = 1 + x;
    return m_if(sum == 1, x, m_log(sum) * (x / (sum - 1)));
}

INLINE vec m_floor(vec x)
{
    ivec small = m_abs(x) < 0x1p23F;
    vec cut = __builtin_convertvector(__builtin_convertvector(m_if(small, x, m_all(0)), ivec), vec);
    return m_if(small, m_if(cut > x, cut - 1, cut), x);
}

/* These are rare in cells, so the C library does them lane by lane. */
#define BY_LANE(expression)                      \
    ({                                           \
        vec lanes_ = {0};                        \
        for (int lane = 0; lane < LANES; lane++) \
            lanes_[lane] = expression;           \
        lanes_;                                  \
    })
#define m_sin(x) BY_LANE(sinf((x)[lane]))
#define m_cos(x) BY_LANE(cosf((x)[lane]))
#define m_pow(x, y) BY_LANE(powf((x)[lane], (y)[lane]))
#define m_erf(x) BY_LANE(erff((x)[lane]))
#define m_fmod(x, y) BY_LANE(fmodf((x)[lane], (y)[lane]))
/* In float32 a quotient just below a whole number could round up to it. */
#define m_floor_divide(x, y) BY_LANE((float)floor((double)(x)[lane] / (y)[lane]))

INLINE vec larger(vec a, vec b)
{
    return m_if((a >= b) | m_nan(a), a, b);
}

#endif
