/* Counts: products of lengths, such as 4 n n. A program numbers those that it uses. */
#ifndef PL_IR_COUNT_H
#define PL_IR_COUNT_H

#include "base/dim.h"
#include "base/text.h"

enum { PL_MOST_FREE_FACTORS = 2 * PL_MAX_RANK };

typedef struct {
    int64_t constant;
    int64_t degree;                    /* how many free lengths multiply it */
    pl_dim free[PL_MOST_FREE_FACTORS]; /* ascending, and then zeros */
} pl_product_of_lengths;

typedef int32_t pl_count;
enum { PL_ONE }; /* in every table */
typedef PL_VEC(pl_product_of_lengths) pl_count_table;

pl_count pl_count_of(pl_count_table *counts, const pl_dim *lengths, int64_t how_many);
pl_count pl_count_times(pl_count_table *counts, pl_count a, pl_count b);
pl_count pl_count_scaled(pl_count_table *counts, pl_count a, int64_t factor);
pl_count pl_count_gcd(pl_count_table *counts, pl_count a, pl_count b);
pl_count pl_count_over(pl_count_table *counts, pl_count a, pl_count divisor); /* which divides it */
/* It saturates at 2^48, which no memory holds. */
int64_t pl_count_evaluate(const pl_product_of_lengths *count, const int64_t *sizes);
/* Free sizes are written n0, n1 and so on. */
void pl_count_print(pl_bytes *out, const pl_product_of_lengths *count);

static inline bool pl_count_is_free(const pl_count_table *counts, pl_count count)
{
    return counts->at[count].degree;
}

#endif
