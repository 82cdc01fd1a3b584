#include "base/dim.h"

static bool put_bits(pl_dim *word, int first, int count, int64_t a, int64_t times, int64_t b)
{
    int64_t sum;
    if (__builtin_mul_overflow(times, b, &sum) || __builtin_add_overflow(a, sum, &sum))
        return false;
    *word |= (sum & (((int64_t)1 << count) - 1)) << first;
    return pl_signed_bits(*word, first, count) == sum;
}

bool pl_dim_add(pl_dim a, int64_t times, pl_dim b, pl_dim *sum)
{
    pl_dim word = 0;
    for (int size = 0; size < PL_MAX_FREE_SIZES; size++)
        if (!put_bits(&word, PL_DIM_CONSTANT_BITS + size * PL_DIM_COEFFICIENT_BITS, PL_DIM_COEFFICIENT_BITS,
                      pl_dim_coefficient(a, size), times, pl_dim_coefficient(b, size)))
            return false;
    bool free = word;
    int bits = free ? PL_DIM_CONSTANT_BITS : 62;
    if (!put_bits(&word, 0, bits, pl_dim_constant(a), times, pl_dim_constant(b)))
        return false;
    *sum = free ? word | (int64_t)1 << 62 : pl_signed_bits(word, 0, bits);
    return true;
}

int64_t pl_dim_evaluate(pl_dim dim, const int64_t *sizes)
{
    int64_t value = pl_dim_constant(dim);
    uint32_t coefficients = pl_dim_is_free(dim) ? (uint32_t)(dim >> PL_DIM_CONSTANT_BITS) : 0;
    for (int size = 0; coefficients; size++, coefficients >>= PL_DIM_COEFFICIENT_BITS)
        value += pl_signed_bits(coefficients, 0, PL_DIM_COEFFICIENT_BITS) * sizes[size];
    return value;
}
