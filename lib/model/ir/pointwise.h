/* Every elementwise operation, declared once.
 *
 * A formula is an expression in a, b and c. Each back end expands it over its own number type (SIMD vectors, doubles)
 * and supplies the m_ primitives. A derivative is a formula in postfix over this same table: a, b, c are the inputs,
 * y the result and d its gradient; "" means that none flows. Derivatives with a pole give 0 where d is 0, so that a
 * value that nothing uses cannot poison a sum. */
#ifndef PL_POINTWISE_H
#define PL_POINTWISE_H

/* clang-format off */
/*    name          inputs  value                                       derivative by a, by b and by c */
#define PL_POINTWISE(X) \
    X(add,          2, a + b,                                           "d", "d", "") \
    X(subtract,     2, a - b,                                           "d", "d negate", "") \
    X(multiply,     2, a * b,                                           "d b multiply", "d a multiply", "") \
    X(divide,       2, a / b,                                           "d b over", "d b over y times negate", "") \
    X(negate,       1, -a,                                              "d negate", "", "") \
    X(multiply_add, 3, m_fma(a, b, c),                                  "d b multiply", "d a multiply", "d") \
    X(add3,         3, a + b + c,                                       "d", "d", "d") \
    X(sigmoid,      1, 1.0f / (1.0f + m_exp(-a)),                       "d y sigmoid_slope", "", "") \
    X(tanh,         1, m_tanh(a),                                       "d y tanh_slope", "", "") \
    X(relu,         1, m_if(a < 0.0f, m_all(0), a),                     "d y if_positive", "", "") \
    X(softplus,     1, m_if(a < 0.0f, m_all(0), a) + m_log1p(m_exp(-m_abs(a))), "d a sigmoid multiply", "", "") \
    X(leaky_relu,   2, m_if(a > 0.0f, a, a * b),                        "d a b leaky_slope", "a 0 minimum d multiply", "") \
    X(elu,          1, m_if(a > 0.0f, a, m_expm1(a)),                   "d y elu_slope", "", "") \
    X(silu,         1, a / (1.0f + m_exp(-a)),                          "d a a sigmoid silu_slope", "", "") \
    X(gelu,         1, a * m_normal_cdf(a),                             "d a gelu_slope", "", "") \
    X(erf,          1, m_erf(a),                                        "d a erf_slope", "", "") \
    X(exp,          1, m_exp(a),                                        "d y times", "", "") \
    X(exp_less,     2, m_exp(a - b),                                    "d y times", "d y times negate", "") \
    X(log,          1, m_log(a),                                        "d a over", "", "") \
    X(sqrt,         1, m_sqrt(a),                                       "d y y add over", "", "") \
    X(abs,          1, m_abs(a),                                        "d a sign multiply", "", "") \
    X(pow,          2, m_pow(a, b),                                     "d b a b 1 subtract pow times times", "d y a log times times", "") \
    X(sin,          1, m_sin(a),                                        "d a cos multiply", "", "") \
    X(cos,          1, m_cos(a),                                        "d a sin multiply negate", "", "") \
    X(floor,        1, m_floor(a),                                      "", "", "") \
    X(floor_divide, 2, m_floor_divide(a, b),                            "", "", "") \
    X(fmod,         2, m_fmod(a, b),                                    "d", "d y a subtract b over multiply", "") \
    X(sign,         1, m_if(a > 0.0f, m_all(1), m_if(a < 0.0f, m_all(-1), a)), "", "", "") \
    X(minimum,      2, m_if((a <= b) | m_nan(a), a, b),                 "a b less_equal d 0 where", "a b less_equal 0 d where", "") \
    X(maximum,      2, m_if((a >= b) | m_nan(a), a, b),                 "b a less_equal d 0 where", "b a less_equal 0 d where", "") \
    X(where,        3, m_if(a != 0.0f, b, c),                           "", "a d 0 where", "a 0 d where") \
    X(less,         2, m_if(a < b, m_all(1), m_all(0)),                 "", "", "") \
    X(less_equal,   2, m_if(a <= b, m_all(1), m_all(0)),                "", "", "") \
    X(equal,        2, m_if(a == b, m_all(1), m_all(0)),                "", "", "") \
    X(not_equal,    2, m_if(a != b, m_all(1), m_all(0)),                "", "", "") \
    /* a dropout mask, from uniform noise a and the rate b */ \
    X(keep,         2, m_if(a >= b, 1.0f / (1.0f - b), m_all(0)),       "", "d y y multiply multiply", "") \
    /* The rest appear only in derivatives. */ \
    X(sigmoid_slope, 2, a * b * (1.0f - b),                             "", "", "") \
    X(tanh_slope,   2, a * m_fma(-b, b, m_all(1)),                      "", "", "") \
    X(sigmoid_slope3, 3, a * b * c * (1.0f - c),                        "", "", "") \
    X(tanh_slope3,  3, a * b * m_fma(-c, c, m_all(1)),                  "", "", "") \
    X(leaky_slope,  3, m_if(b > 0.0f, a, a * c),                        "", "", "") \
    X(elu_slope,    2, m_if(b > 0.0f, a, m_fma(a, b, a)),               "", "", "") \
    X(silu_slope,   3, a * c * m_fma(b, 1.0f - c, m_all(1)),            "", "", "") \
    X(gelu_slope,   2, a * m_fma(0.39894228f * b, m_exp(-0.5f * b * b), m_normal_cdf(b)), "", "", "") \
    X(erf_slope,    2, a * 1.12837917f * m_exp(-b * b),                 "", "", "") \
    X(less_times,   3, (a - b) * c,                                     "", "", "") \
    X(if_positive,  2, m_if(b > 0.0f, a, m_all(0)),                     "", "", "") \
    X(times,        2, m_if(a == 0.0f, a, a * b),                       "", "", "") \
    X(over,         2, m_if(a == 0.0f, a, a / b),                       "", "", "")
/* clang-format on */

#define PL_AS_POINTWISE_ENUM(name, ...) PL_FN_##name,
typedef enum { PL_POINTWISE(PL_AS_POINTWISE_ENUM) PL_FN_COUNT } pl_fn;

typedef struct {
    const char *name;
    int inputs;
    const char *derivative[3];
} pl_fn_info;

extern const pl_fn_info pl_fns[PL_FN_COUNT];

/* Steps past a derivative's next word, and gives its function, or PL_FN_COUNT for a letter or a digit. */
pl_fn pl_formula_next(const char **formula);
enum { PL_DEEPEST_FORMULA = 12 };

/* In double precision, for folding constants and for checking. */
double pl_fn_value(pl_fn fn, double a, double b, double c);

#endif
