/* The optimisers' formulas for one weight, in the C that both a CPU and a GPU compiler take. */
#ifndef PL_FORMULAS_H
#define PL_FORMULAS_H

/* What a formula reads as `k`. The complements are worked out in double precision, where they keep their digits. */
typedef struct {
    float scale, limit; /* from the summed gradient to the clipped mean */
    float rate, decay, momentum, epsilon;
    float rho, rho_rest, beta1, beta1_rest, beta2, beta2_rest;
    float unbias1, unbias2; /* 1 / (1 - beta1^t) and 1 / sqrt(1 - beta2^t) */
} pl_step_constants;

/* clang-format off */
#define PL_MEAN_GRADIENT g *= k.scale; g = g > k.limit ? k.limit : g; g = g < -k.limit ? -k.limit : g

#define PL_L2 g += k.decay * w
#define PL_MEAN_SQUARE m = k.rho * m + k.rho_rest * g * g
#define PL_ADAM m = k.beta1 * m + k.beta1_rest * g; v = k.beta2 * v + k.beta2_rest * g * g; \
                w -= k.rate * k.unbias1 * m / (sqrtf(v) * k.unbias2 + k.epsilon)

/*    name       moments  from the gradient g, new values of the weight w and its moments m and v */
#define PL_FORMULAS(X)                                                                                   \
    X(SGD,              0, PL_L2; w -= k.rate * g)                                                       \
    X(MOMENTUM,         1, PL_L2; m = k.momentum * m + g; w -= k.rate * m)                               \
    X(ADAGRAD,          1, PL_L2; m += g * g; w -= k.rate * g / (sqrtf(m) + k.epsilon))                  \
    X(RMSPROP,          1, PL_L2; PL_MEAN_SQUARE; w -= k.rate * g / (sqrtf(m) + k.epsilon))              \
    X(RMSPROP_MOMENTUM, 2, PL_L2; PL_MEAN_SQUARE; v = k.momentum * v + g / (sqrtf(m) + k.epsilon);       \
                           w -= k.rate * v)                                                              \
    X(ADADELTA,         2, PL_L2; PL_MEAN_SQUARE; g *= sqrtf((v + k.epsilon) / (m + k.epsilon));         \
                           v = k.rho * v + k.rho_rest * g * g; w -= k.rate * g)                          \
    X(ADAM,             2, PL_L2; PL_ADAM)                                                               \
    X(ADAMW,            2, w -= k.rate * k.decay * w; PL_ADAM)
/* clang-format on */

#define PL_AS_FORMULA(name, moments, code) PL_FORMULA_##name,
typedef enum { PL_FORMULAS(PL_AS_FORMULA) } pl_formula;

static inline int pl_formula_moments(pl_formula formula)
{
#define PL_AS_MOMENTS(name, moments, code) moments,
    const int counts[] = {PL_FORMULAS(PL_AS_MOMENTS)};
    return counts[formula];
}

#endif
