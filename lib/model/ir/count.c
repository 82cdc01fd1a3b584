#include "model/ir/count.h"

#include <inttypes.h>

static const int64_t LARGEST = (int64_t)1 << 48;

static int64_t saturating_times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > LARGEST ? LARGEST : product;
}

static void multiply(pl_product_of_lengths *count, pl_dim length)
{
    if (!pl_dim_is_free(length)) {
        count->constant = saturating_times(count->constant, length);
        return;
    }
    int64_t place = count->degree++;
    for (; place && count->free[place - 1] > length; place--)
        count->free[place] = count->free[place - 1];
    count->free[place] = length;
}

static pl_count intern(pl_count_table *counts, pl_product_of_lengths count)
{
    if (!count.constant)
        count = (pl_product_of_lengths){0};
    pl_each(known, counts)
        if (known->constant == count.constant && !memcmp(known, &count, sizeof count))
            return (pl_count)(known - counts->at);
    pl_push(counts, count);
    return (pl_count)counts->count - 1;
}

pl_count pl_count_of(pl_count_table *counts, const pl_dim *lengths, int64_t how_many)
{
    pl_product_of_lengths count = {.constant = 1};
    for (int64_t i = 0; i < how_many; i++)
        multiply(&count, lengths[i]);
    return intern(counts, count);
}

pl_count pl_count_times(pl_count_table *counts, pl_count a, pl_count b)
{
    pl_product_of_lengths count = counts->at[a];
    multiply(&count, counts->at[b].constant);
    for (int64_t i = 0; i < counts->at[b].degree; i++)
        multiply(&count, counts->at[b].free[i]);
    return intern(counts, count);
}

pl_count pl_count_scaled(pl_count_table *counts, pl_count a, int64_t factor)
{
    pl_product_of_lengths count = counts->at[a];
    multiply(&count, factor);
    return intern(counts, count);
}

/* Multiplies `to` by the free lengths of `a` that `b` has too, or else by those that it lacks. */
static void take_free(pl_product_of_lengths *to, const pl_product_of_lengths *a, const pl_product_of_lengths *b,
                      bool shared)
{
    for (int64_t i = 0, j = 0; i < a->degree; i++) {
        while (j < b->degree && b->free[j] < a->free[i])
            j++;
        bool found = j < b->degree && b->free[j] == a->free[i];
        j += found;
        if (found == shared)
            multiply(to, a->free[i]);
    }
}

pl_count pl_count_gcd(pl_count_table *counts, pl_count a, pl_count b)
{
    pl_product_of_lengths gcd = {.constant = counts->at[a].constant};
    for (int64_t other = counts->at[b].constant; other;) {
        int64_t rest = gcd.constant % other;
        gcd.constant = other;
        other = rest;
    }
    take_free(&gcd, &counts->at[a], &counts->at[b], true);
    return intern(counts, gcd);
}

pl_count pl_count_over(pl_count_table *counts, pl_count a, pl_count divisor)
{
    pl_product_of_lengths quotient = {.constant = counts->at[a].constant / PL_MAX(counts->at[divisor].constant, 1)};
    take_free(&quotient, &counts->at[a], &counts->at[divisor], false);
    return intern(counts, quotient);
}

int64_t pl_count_evaluate(const pl_product_of_lengths *count, const int64_t *sizes)
{
    int64_t value = count->constant;
    for (int64_t i = 0; i < count->degree; i++)
        value = saturating_times(value, pl_dim_length(count->free[i], sizes));
    return value;
}

static void print_length(pl_bytes *out, pl_dim length)
{
    pl_bytes text = {0};
    for (int size = 0; size < PL_MAX_FREE_SIZES; size++) {
        int64_t times = pl_dim_coefficient(length, size);
        if (times == 1)
            pl_printf(&text, "+n%d", size);
        else if (times)
            pl_printf(&text, "%+" PRId64 "*n%d", times, size);
    }
    if (pl_dim_constant(length))
        pl_printf(&text, "%+" PRId64, pl_dim_constant(length));
    const char *sum = text.at + (*text.at == '+');
    pl_printf(out, strpbrk(sum, "+-") ? "(%s)" : "%s", sum);
    pl_release(&text);
}

void pl_count_print(pl_bytes *out, const pl_product_of_lengths *count)
{
    bool constant = count->constant != 1 || !count->degree;
    if (constant)
        pl_printf(out, "%" PRId64, count->constant);
    for (int64_t i = 0; i < count->degree; i++) {
        pl_printf(out, "%s", i || constant ? "*" : "");
        print_length(out, count->free[i]);
    }
}
