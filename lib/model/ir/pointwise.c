#include "model/ir/pointwise.h"

#include <math.h>
#include <string.h>

#define AS_INFO(name, inputs, value, ...) {#name, inputs, {__VA_ARGS__}},
const pl_fn_info pl_fns[PL_FN_COUNT] = {PL_POINTWISE(AS_INFO)};

pl_fn pl_formula_next(const char **formula)
{
    const char *word = *formula;
    size_t length = strcspn(word, " ");
    *formula += length + (word[length] == ' ');
    for (int fn = 0; length > 1 && fn < PL_FN_COUNT; fn++)
        if (*pl_fns[fn].name == *word && !strncmp(pl_fns[fn].name, word, length) && !pl_fns[fn].name[length])
            return (pl_fn)fn;
    return PL_FN_COUNT;
}

#define m_if(condition, yes, no) ((condition) ? (yes) : (no))
#define m_all(number) ((double)(number))
#define m_nan(x) (isnan(x) != 0)
#define m_fma fma
#define m_exp exp
#define m_tanh tanh
#define m_log log
#define m_log1p log1p
#define m_sqrt sqrt
#define m_abs fabs
#define m_pow pow
#define m_sin sin
#define m_cos cos
#define m_floor floor
#define m_floor_divide(x, y) floor((x) / (y))
#define m_fmod fmod
#define m_expm1 expm1
#define m_erf erf
#define m_normal_cdf(x) (0.5 * erfc(-M_SQRT1_2 * (x)))

#define AS_CASE(name, inputs, value, ...) \
    case PL_FN_##name:                    \
        return value;

double pl_fn_value(pl_fn fn, double a, double b, double c)
{
    switch (fn) {
        PL_POINTWISE(AS_CASE)
    default:
        return NAN;
    }
}
