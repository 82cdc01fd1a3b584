/* Matrix products from one microkernel. Each output sums the inputs in order, in blocks that their number fixes, so its
 * bits do not depend on the number of rows or on how the work is cut.
 *
 * This file is compiled once more for bfloat16, where the 32 bits that the microkernel takes for a float hold a pair of
 * factors. Sums are float32 either way. */
#include "engine/cpu/isa/vector.h"

enum { DEPTH = 512 }; /* inputs in one block, so that a panel stays in cache */

#if defined(PL_PAIRED)
enum { PACKING = 2 };
#define multiply_add(x, y, sum) ((vec)_mm512_dpbf16_ps(sum, (__m512bh)(x), (__m512bh)(y)))

INLINE vec pair(vec a, vec b)
{
    ivec low = lane_numbers() | (lane_numbers() + LANES) << 16;
    return (vec)_mm512_permutexvar_epi16((__m512i)low, (__m512i)_mm512_cvtne2ps_pbh(b, a));
}
#else
enum { PACKING = 1 };
#define multiply_add m_fma
#define pair(a, b) (a)
#endif

/* The floats at `a`, paired with the first `partners` of those at `b`. */
INLINE vec load_factors(const float *a, int64_t n, const float *b, int64_t partners)
{
    (void)b;
    (void)partners;
    return pair(load_part(a, n), partners > 0 ? load_part(b, PL_MIN(partners, LANES)) : m_all(0));
}

/* The microkernel's depth for this many inputs. An input's partner is LANES after it. */
static int64_t depth_of(int64_t inputs)
{
    return inputs / (PACKING * LANES) * LANES + PL_MIN(inputs % (PACKING * LANES), LANES);
}

/* c[m][column...] = start[m][column...] + the sum over k of a[m][at + k] * b[k][...], or if `across`, of
 * band[k * PL_OUTER_BAND + m] * b[k][...] */
typedef struct {
    const float *const *a;
    const float *band;
    const float *const *start; /* or NULL, for zero */
    float *const *c;
    const float *b;
    const float *ahead; /* unless going across, a line of this is fetched for each k */
    int64_t at, depth, column;
    int last_lanes;
} block;

INLINE void multiply_block(const block *job, const int rows, const int vectors, const bool across)
{
    vec sums[TALLEST_BLOCK][KERNEL_VECTORS];
    const float *a[TALLEST_BLOCK];
    const int64_t column = job->column;
    const int last_lanes = job->last_lanes;
#define LANES_OF(v) ((v) == vectors - 1 ? last_lanes : LANES)
#pragma GCC unroll 8
    for (int m = 0; m < rows; m++) {
        a[m] = across ? NULL : job->a[m] + job->at;
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            sums[m][v] = m_all(0);
    }
    const float *b = job->b;
    const float *ahead = job->ahead, *row = job->band;
    for (int64_t k = 0, depth = job->depth; k < depth;
         k++, b += (int64_t)vectors * LANES, ahead += across ? 0 : LINE, row += across ? PL_OUTER_BAND : 0) {
        vec weights[KERNEL_VECTORS];
        if (!across)
            __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            weights[v] = load(b + v * LANES);
#pragma GCC unroll 8
        for (int m = 0; m < rows; m++) {
            vec x = m_all(across ? row[m] : a[m][k]);
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[m][v] = multiply_add(x, weights[v], sums[m][v]);
        }
    }
    /* What came before is added last, so that a long sum drifts by its blocks and not by its terms. */
    const float *const *start = job->start;
#pragma GCC unroll 8
    for (int m = 0; start && m < rows; m++)
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            sums[m][v] += load_part(start[m] + column + v * LANES, LANES_OF(v));
#pragma GCC unroll 8
    for (int m = 0; m < rows; m++) {
        float *c = job->c[m] + column;
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            store_part(c + v * LANES, sums[m][v], LANES_OF(v));
    }
}

/* A function for each shape, so that its sums are registers. Shapes past this instruction set's are never called. */
#define SHAPE(name, across, rows, vectors)                                  \
    static void name##_##rows##_by_##vectors(const block *job)              \
    {                                                                       \
        if ((rows) <= BLOCK_HEIGHT(vectors) && (vectors) <= KERNEL_VECTORS) \
            multiply_block(job, rows, vectors, across);                     \
    }
#define BOTH_WAYS(rows, vectors) SHAPE(multiply, false, rows, vectors) SHAPE(across, true, rows, vectors)
#define NAMES(rows, vectors) {multiply_##rows##_by_##vectors, across_##rows##_by_##vectors},
EACH_BLOCK_SHAPE(BOTH_WAYS)

static void (*const shapes[][2])(const block *) = {EACH_BLOCK_SHAPE(NAMES)};

static int64_t vectors_in(int64_t columns)
{
    return (columns + LANES - 1) / LANES;
}

INLINE void run_block(block *job, int rows, int64_t columns, bool across)
{
    int64_t vectors = vectors_in(columns);
    job->last_lanes = (int)(columns - (vectors - 1) * LANES);
    if (rows > 0 && vectors > 0)
        shapes[(rows - 1) * 4 + vectors - 1][across](job);
}

/* Runs one panel over `rows` rows, in blocks of nearly equal height. On the way it fetches the `next` panel, and each
 * block's outputs while the one before is computed. */
static void multiply_panel(block job, int rows, int64_t columns, const float *next)
{
    int most = columns == PANEL ? KERNEL_ROWS : (int)BLOCK_HEIGHT(vectors_in(columns));
    for (int done = 0; rows > 0; done++) {
        int height = next_height(rows, most);
        job.ahead = (int64_t)done * LINE < PANEL ? next + (int64_t)done * job.depth * LINE : job.b;
        for (int m = done ? height : 0; m < PL_MIN(rows, height + most); m++)
            fetch(job.c[m] + job.column, PANEL);
        run_block(&job, height, columns, false);
        job.a += height;
        job.c += height;
        job.start = job.start ? job.start + height : NULL;
        rows -= height;
    }
}

static void multiply_panels(const pl_product *p, block job, int64_t k, bool deeper)
{
    int64_t panels = (p->end - p->first + PANEL - 1) / PANEL;
    int64_t onward = p->from_the_end ? -PANEL : PANEL;
    int64_t start = p->first + (p->from_the_end ? (panels - 1) * PANEL : 0);
    for (job.column = start; panels--; job.column += onward) {
        int64_t columns = PL_MIN(PANEL, p->end - job.column);
        job.b = p->packed + job.column * p->inputs + k * vectors_in(columns) * LANES;
        const float *next = panels   ? p->packed + (job.column + onward) * p->inputs + k * PANEL
                            : deeper ? p->packed + start * p->inputs + (k + job.depth) * PANEL
                                     : job.b;
        multiply_panel(job, p->rows, columns, next);
    }
}

void ISA(pl_multiply)(const pl_product *p)
{
    float pairs[PACKING > 1 ? PL_MOST_PRODUCT_ROWS : 1][DEPTH / PACKING + LINE];
    const float *paired_rows[PL_COUNT(pairs)];
    int64_t blocks = (p->inputs + DEPTH - 1) / DEPTH;
    int64_t span = PL_ROUND_UP((p->inputs + blocks - 1) / blocks, PACKING * LINE);
    for (int64_t k = 0; k < p->inputs; k += span) {
        int64_t inputs = PL_MIN(span, p->inputs - k);
        for (int r = 0; PACKING > 1 && r < p->rows; r++) {
            paired_rows[r] = pairs[r];
            for (int64_t i = 0; i < inputs; i += PACKING * LANES) {
                const float *x = p->x[r] + k + i;
                store(pairs[r] + i / PACKING,
                      load_factors(x, PL_MIN(inputs - i, LANES), x + LANES, inputs - i - LANES));
            }
        }
        block job = {.a = PACKING > 1 ? paired_rows : p->x,
                     .start = k ? (const float *const *)p->y : p->addend,
                     .c = p->y,
                     .at = PACKING > 1 ? 0 : k,
                     .depth = depth_of(inputs)};
        multiply_panels(p, job, k / PACKING, k + inputs < p->inputs);
    }
}

/* Transposes up to LANES runs of `length` floats, `stride` apart, into vectors `width` apart. */
INLINE void transpose(float *to, int64_t width, const float *from, int64_t stride, int64_t runs, int64_t length)
{
    vec rows[LANES];
#pragma GCC unroll 16
    for (int64_t i = 0; i < LANES; i++)
        rows[i] =
            i < runs ? load_factors(from + i * stride, PL_MIN(length, LANES), from + i * stride + LANES, length - LANES)
                     : m_all(0);
    transpose_lanes(rows);
#pragma GCC unroll 16
    for (int64_t i = 0; i < LANES; i++)
        if (i < length)
            store(to + i * width, rows[i]);
}

/* Writes whole vectors, padded with zeros. `partner` is a row to pair with, or NULL. */
INLINE void copy_padded(float *to, const float *row, const float *partner, int64_t first, int64_t size)
{
    EACH_VECTOR(
        size, store(to + i, load_factors(row + first + i, n, (partner ? partner : row) + first + i, partner ? n : 0)));
}

/* Deals columns [first, end) of one row out to row k of each panel of `depth` rows. */
INLINE void pack_row(float *panels, int64_t depth, int64_t k, const float *row, const float *partner, int64_t first,
                     int64_t end)
{
    for (; first + PANEL <= end; first += PANEL, panels += PANEL * depth)
        copy_padded(panels + k * PANEL, row, partner, first, PANEL);
    copy_padded(panels + k * vectors_in(end - first) * LANES, row, partner, first, end - first);
}

void ISA(pl_pack)(float *packed, const float *param, const pl_weight *w, int64_t first, int64_t end)
{
    const float *from = param + w->offset;
    if (w->output_stride == 1) {
        for (int64_t k = 0; k < depth_of(w->inputs); k++) {
            int64_t input = k / LANES * LANES * PACKING + k % LANES;
            const float *row = from + input * w->input_stride;
            pack_row(packed + first * w->inputs, w->inputs, k, row,
                     input + LANES < w->inputs ? row + LANES * w->input_stride : NULL, first, end);
        }
        return;
    }
    for (int64_t column = first; column < end; column += LANES) {
        int64_t panel = column / PANEL * PANEL;
        int64_t width = vectors_in(PL_MIN(PANEL, end - panel)) * LANES;
        float *to = packed + panel * w->inputs + (column - panel);
        const float *runs = from + column * w->output_stride;
        int64_t k = 0;
        for (; column + LANES <= end && k + PACKING * LANES <= w->inputs; k += PACKING * LANES)
            transpose(to + k / PACKING * width, width, runs + k, w->output_stride, LANES, PACKING * LANES);
        for (; k < w->inputs; k += PACKING * LANES)
            transpose(to + k / PACKING * width, width, runs + k, w->output_stride, end - column,
                      PL_MIN(PACKING * LANES, w->inputs - k));
    }
}

/* For the sum over rows, a row's partner is the next one. */
INLINE const float *partner_of(const float *const *rows, int64_t k, int64_t depth)
{
    return k + 1 < depth ? rows[k + 1] : NULL;
}

/* The same microkernel, with the rows of the batch as its depth. A band of the left factor is copied together, as rows
 * that lie far apart would evict each other from the cache. */
static void add_band(const pl_outer *o, int64_t first_row, int64_t depth, int64_t first_i, float *band,
                     const float *panels)
{
    int64_t width = PL_MIN(PL_OUTER_BAND, o->end_i - first_i);
    const float *const *left = o->left + first_row;
    for (int64_t k = 0; k < depth; k += PACKING) {
        float *to = band + k / PACKING * PL_OUTER_BAND;
        if (width == PL_OUTER_BAND)
            copy_padded(to, left[k], partner_of(left, k, depth), first_i, PL_OUTER_BAND);
        else
            copy_padded(to, left[k], partner_of(left, k, depth), first_i, width);
        for (int64_t next = k; next < PL_MIN(k + PACKING, depth) && first_i + width < o->end_i; next++)
            fetch(left[next] + first_i + width, PL_OUTER_BAND);
    }
    float *rows[PL_OUTER_BAND];
    for (int64_t i = 0; i < width; i++)
        rows[i] = o->sum + (first_i + i) * o->stride;
    block job = {.depth = (depth + PACKING - 1) / PACKING};
    for (job.column = o->first_j; job.column < o->end_j; job.column += PANEL) {
        int64_t columns = PL_MIN(PANEL, o->end_j - job.column);
        int most = columns == PANEL ? KERNEL_ROWS : (int)BLOCK_HEIGHT(vectors_in(columns));
        job.b = panels + (job.column - o->first_j) * job.depth;
        for (int64_t i = 0; i < width; i += most) {
            int height = (int)PL_MIN(most, width - i);
            job.band = band + i;
            job.c = rows + i;
            job.start = o->fresh && !first_row ? NULL : (const float **)job.c;
            for (int m = 0; m < height; m++)
                fetch(job.c[m] + job.column + PANEL, PANEL);
            run_block(&job, height, columns, true);
        }
    }
}

void ISA(pl_add_outer)(const pl_outer *o, float *scratch)
{
    float *panels = scratch + (ptrdiff_t)PL_OUTER_DEPTH * PL_OUTER_BAND;
    for (int64_t row = 0, left = (o->rows + PL_OUTER_DEPTH - 1) / PL_OUTER_DEPTH; left; left--) {
        int64_t depth = (o->rows - row + left - 1) / left;
        for (int64_t k = 0; k < depth; k += PACKING)
            pack_row(panels, (depth + PACKING - 1) / PACKING, k / PACKING, o->right[row + k],
                     partner_of(o->right + row, k, depth), o->first_j, o->end_j);
        for (int64_t i = o->first_i; i < o->end_i; i += PL_OUTER_BAND)
            add_band(o, row, depth, i, scratch, panels);
        row += depth;
    }
}

double ISA(pl_burn)(int64_t rounds)
{
    enum { SUMS = KERNEL_ROWS * KERNEL_VECTORS };
    volatile float opaque = 1;
    vec factor = m_all(opaque);
    vec sums[SUMS];
    for (int i = 0; i < SUMS; i++)
        sums[i] = m_all(opaque);
    for (int64_t round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = multiply_add(factor, factor, sums[i]);
    for (int i = 0; i < SUMS; i++)
        opaque = sums[i][0];
    return (double)rounds * SUMS * LANES * PACKING;
}
