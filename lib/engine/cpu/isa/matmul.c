/* Products with a matrix that a cell has computed or looked up. Nothing is packed, as the matrix may differ from row to
 * row; but rows that meet the same one wait for each other, and read it once. A row's bits are its own either way. */
#include "engine/cpu/isa/vector.h"

#include "base/hash.h"

enum { GROUP = KERNEL_ROWS * KERNEL_VECTORS >= 16 ? 4 : 2, WIDTH = 4, WAITING = 32 };

/* Rows of results, and the rows of left factors that they come from. */
typedef struct {
    const float *b;
    int count;
    float *out[GROUP];
    const float *a[GROUP];
} group;

/* Up to WIDTH dot products for each row. Their sums are folded together, which halves the shuffles. */
INLINE void dot_block(const group *g, const int rows, int64_t column, int64_t count, int64_t size)
{
    const float *y[WIDTH];
    vec sums[GROUP][WIDTH] = {0};
#pragma GCC unroll 4
    for (int64_t c = 0; c < WIDTH; c++)
        y[c] = g->b + (column + (c < count ? c : 0)) * size;
    EACH_VECTOR(size, ({
                    vec part[WIDTH];
                    _Pragma("GCC unroll 4") for (int c = 0; c < WIDTH; c++) part[c] = load_part(y[c] + i, n);
                    _Pragma("GCC unroll 4") for (int r = 0; r < rows; r++)
                    {
                        vec x = load_part(g->a[r] + i, n);
                        _Pragma("GCC unroll 4") for (int c = 0; c < WIDTH; c++) sums[r][c] =
                            m_fma(x, part[c], sums[r][c]);
                    }
                }));
#pragma GCC unroll 4
    for (int r = 0; r < rows; r++)
        store_part(g->out[r] + column, fold_four(sums[r]), PL_MIN(count, WIDTH));
}

/* For each row, the sum of the matrix's rows, each times its weight, in `vectors` of their vectors. */
INLINE void weigh_block(const group *g, const int rows, const pl_matmul *s, int64_t column, const int vectors,
                        int lanes)
{
    vec sums[GROUP][WIDTH] = {0};
    const float *b = g->b + column;
    for (int64_t k = 0, step = s->flip_a ? s->m : 1, end = s->k * step; k < end; k += step, b += s->n) {
        vec part[WIDTH];
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            part[v] = load_part(b + v * LANES, lanes);
#pragma GCC unroll 4
        for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[r][v] = m_fma(m_all(g->a[r][k]), part[v], sums[r][v]);
    }
#pragma GCC unroll 4
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            store_part(g->out[r] + column + v * LANES, sums[r][v], lanes);
}

INLINE void multiply_rows(const group *waiting, const int rows, const pl_matmul *sizes)
{
    const group g = *waiting; /* copies, which no store can change */
    const pl_matmul s = *sizes;
    int64_t done = 0;
    for (; s.flip_b && done < s.n; done = PL_MIN(done + WIDTH, s.n))
        dot_block(&g, rows, done, s.n - done, s.k);
    for (; done + WIDTH * LANES <= s.n; done += WIDTH * LANES)
        weigh_block(&g, rows, &s, done, WIDTH, LANES);
    for (; done + 2 * LANES <= s.n; done += 2 * LANES)
        weigh_block(&g, rows, &s, done, 2, LANES);
    EACH_VECTOR(s.n - done, weigh_block(&g, rows, &s, done + i, 1, n));
}

static void multiply_group(group *g, const pl_matmul *sizes)
{
    if (g->count == 1)
        multiply_rows(g, 1, sizes);
    else if (g->count == GROUP)
        multiply_rows(g, GROUP, sizes);
    else if (g->count == 2)
        multiply_rows(g, 2, sizes);
    else
        multiply_rows(g, GROUP - 1, sizes);
    g->count = 0;
}

void ISA(pl_multiply_each)(const pl_matmul *sizes, const pl_view *views, int rows)
{
    group waiting[WAITING]; /* by a hash of the matrix's address */
    uint32_t used = 0;
    for (int r = 0; r < rows; r++) {
        const float *b = pl_row_of(views[1], r);
        unsigned place = pl_hash_step(0, (uintptr_t)b) % WAITING;
        group *g = &waiting[place];
        if (!(used >> place & 1))
            g->count = 0;
        if (g->count && g->b != b)
            multiply_group(g, sizes);
        g->b = b;
        for (int64_t m = 0; m < sizes->m; m++) {
            g->a[g->count] = pl_row_of(views[0], r) + m * (sizes->flip_a ? 1 : sizes->k);
            g->out[g->count++] = pl_row_of(views[PL_OWN_VALUE], r) + m * sizes->n;
            if (g->count == GROUP || (m && m + 1 == sizes->m))
                multiply_group(g, sizes);
        }
        used = (used & ~(1U << place)) | (uint32_t)(g->count > 0) << place;
    }
    for (; used; used &= used - 1)
        multiply_group(&waiting[__builtin_ctz(used)], sizes);
}
