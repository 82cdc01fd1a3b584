/* Reductions across rows. They read the rows where they lie, and take them in a fixed order. */
#include "engine/cpu/isa/runs.h"

/* Row r starts at first + addresses[r], or if there are no addresses at first + r * stride. */
typedef struct {
    const float *first;
    const int64_t *addresses;
    int64_t stride;
} rows;

INLINE const float *row_at(rows from, int64_t row)
{
    return from.first + (from.addresses ? from.addresses[row] : row * from.stride);
}

float ISA(pl_long_total)(const float *x, int64_t size)
{
    int64_t half = PL_ROUND_UP(size / 2, WAYS * LANES);
    return total(x, half) + total(x + half, size - half);
}

INLINE void add_vectors(float *to, rows from, int64_t count, int64_t column, const int vectors, int lanes)
{
    vec sums[WAYS];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = load_part(row_at(from, 0) + column + v * LANES, lanes);
    for (int64_t row = 1; row < count; row++)
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            sums[v] += load_part(row_at(from, row) + column + v * LANES, lanes);
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++)
        store_part(to + column + v * LANES, sums[v], lanes);
}

INLINE void add_few_rows(float *to, rows from, int64_t count, int64_t size)
{
    int64_t done = 0;
    for (; done + WAYS * LANES <= size; done += WAYS * LANES)
        add_vectors(to, from, count, done, WAYS, LANES);
    EACH_VECTOR(size - done, add_vectors(to, from, count, done + i, 1, n));
}

static void add_many_rows(float *to, rows from, int64_t count, int64_t size)
{
    enum { BAND = 256 };
    if (count <= LONGEST_RUNNING_SUM) {
        add_few_rows(to, from, count, size);
        return;
    }
    int64_t half = count / 2;
    for (int64_t column = 0; column < size; column += BAND, from.first += BAND) {
        float later_sum[BAND];
        int64_t width = PL_MIN(BAND, size - column);
        rows later = {from.addresses ? from.first : from.first + half * from.stride,
                      from.addresses ? from.addresses + half : NULL, from.stride};
        add_many_rows(to + column, from, half, width);
        add_many_rows(later_sum, later, count - half, width);
        add(to + column, later_sum, width);
    }
}

void ISA(pl_add_up)(float *to, const float *memory, const int64_t *addresses, int64_t count, int64_t size)
{
    if (count <= LONGEST_RUNNING_SUM && addresses)
        add_few_rows(to, (rows){memory, addresses, 0}, count, size);
    else
        add_many_rows(to, (rows){memory, addresses, size}, count, size);
}

void ISA(pl_accumulate)(float *const *to, const float *const *from, int64_t count, int64_t first, int64_t end)
{
    for (int64_t r = 0; r < count; r++)
        add(to[r] + first, from[r] + first, end - first);
}

/* The first of equals wins, and so does the first NaN. */
INLINE void find_largest(float *to, rows from, int64_t count, int64_t column, int lanes, const bool places)
{
    vec best = load_part(row_at(from, 0) + column, lanes), place = {0};
    for (int64_t row = 1; row < count; row++) {
        vec x = load_part(row_at(from, row) + column, lanes);
        ivec stays = (best >= x) | m_nan(best);
        best = m_if(stays, best, x);
        place = m_if(stays, place, m_all((float)row));
    }
    store_part(to + column, places ? place : best, lanes);
}

INLINE void reduce_runs(const pl_reduction how, const pl_axis_job *job, int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++)
        job->out[i] = reduce_run(how, job->in[0] + i * job->b, job->b);
}

void ISA(pl_reduce)(const pl_axis_job *job, int64_t first, int64_t end)
{
    pl_reduction how = (pl_reduction)job->op->index;
    int64_t b = job->b, c = job->c;
    if (!b) {
        fill(job->out + first * c, 0, (end - first) * c);
    } else if (job->in[1]) {
        ISA(pl_dots)(job->out + first, job->in[0] + first * b, b, job->in[1] + first * b, b, end - first, b);
    } else if (c == 1 && !job->items) {
        if (how == PL_SUM)
            reduce_runs(PL_SUM, job, first, end);
        else if (how == PL_MAXIMUM)
            reduce_runs(PL_MAXIMUM, job, first, end);
        else
            reduce_runs(PL_ARGMAXIMUM, job, first, end);
    } else {
        for (int64_t a = first; a < end; a++) {
            rows from = {job->in[0] + a * b * c, job->items, c};
            if (how == PL_SUM)
                ISA(pl_add_up)(job->out + a * c, from.first, from.addresses, b, c);
            else
                EACH_VECTOR(c, find_largest(job->out + a * c, from, b, i, n, how == PL_ARGMAXIMUM));
        }
    }
}
