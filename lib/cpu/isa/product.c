/* Matrix products from one microkernel. Each output is a single running sum over the inputs in order, so its bits do
 * not depend on the number of rows or on how the work is cut. */
#include "cpu/isa/vector.h"

enum { DEPTH = 512, LINE = 16 }; /* inputs in one block, so that a panel stays in cache; floats in a cache line */

/* c[m][column...] = start[m][column...] + the sum over k of a[m][at + k * step] * b[k][...] */
typedef struct {
    const float *const *a;
    const float *const *start; /* or NULL, for zero */
    float *const *c;
    const float *b;
    const float *ahead; /* a line of this is fetched for each k */
    int64_t at, step, depth, column;
    int last_lanes;
} block;

INLINE void multiply_block(const block *job, const int rows, const int vectors)
{
    vec sums[KERNEL_ROWS][KERNEL_VECTORS];
    const float *a[KERNEL_ROWS];
    const int64_t column = job->column;
    const int last_lanes = job->last_lanes;
#define LANES_OF(v) ((v) == vectors - 1 ? last_lanes : LANES)
#pragma GCC unroll 8
    for (int m = 0; m < rows; m++) {
        a[m] = job->a[m] + job->at;
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            sums[m][v] = job->start ? load_part(job->start[m] + column + v * LANES, LANES_OF(v)) : m_all(0);
    }
    const float *b = job->b;
    const float *ahead = job->ahead;
    const int64_t step = job->step;
    for (int64_t k = 0, end = job->depth * step; k < end; k += step, b += (int64_t)vectors * LANES, ahead += LINE) {
        vec weights[KERNEL_VECTORS];
        __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            weights[v] = load(b + v * LANES);
#pragma GCC unroll 8
        for (int m = 0; m < rows; m++) {
            vec x = m_all(a[m][k]);
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[m][v] = m_fma(x, weights[v], sums[m][v]);
        }
    }
#pragma GCC unroll 8
    for (int m = 0; m < rows; m++) {
        float *c = job->c[m] + column;
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            store_part(c + v * LANES, sums[m][v], LANES_OF(v));
    }
}

/* A function for each shape, so that its sums are registers. Shapes past this instruction set's are never called. */
#define SHAPE(rows, vectors)                                      \
    static void multiply_##rows##_by_##vectors(const block *job)  \
    {                                                             \
        if ((rows) <= KERNEL_ROWS && (vectors) <= KERNEL_VECTORS) \
            multiply_block(job, rows, vectors);                   \
    }
#define SHAPE_NAME(rows, vectors) multiply_##rows##_by_##vectors,
#define WIDTHS(X, rows) X(rows, 1) X(rows, 2) X(rows, 3) X(rows, 4)
#define SHAPES(X) WIDTHS(X, 1) WIDTHS(X, 2) WIDTHS(X, 3) WIDTHS(X, 4) WIDTHS(X, 5) WIDTHS(X, 6)
SHAPES(SHAPE)

static void (*const shapes[])(const block *) = {SHAPES(SHAPE_NAME)};

static int64_t vectors_in(int64_t columns)
{
    return (columns + LANES - 1) / LANES;
}

/* Runs of floats that will be wanted soon. A few are fetched before each block, while the multipliers are busy. */
typedef struct {
    const float *const *rows;
    int64_t count, first, length;
    int64_t share; /* rows for each block */
} wishes;

INLINE void fetch(const float *at, int64_t length)
{
    for (const float *line = at; line < at + length; line += LINE)
        __builtin_prefetch(line, 0, 2);
    __builtin_prefetch(at + length - 1, 0, 2);
}

INLINE void fetch_wishes(wishes *w)
{
    for (int64_t i = 0; i < w->share && w->count; i++, w->count--)
        fetch(*w->rows++ + w->first, w->length);
}

/* Runs one panel over `rows` rows, in blocks of nearly equal height, and fetches the `next` panel on the way. */
static void multiply_panel(block job, int rows, int64_t columns, const float *next, wishes *soon)
{
    int64_t vectors = vectors_in(columns);
    job.last_lanes = (int)(columns - (vectors - 1) * LANES);
    for (int done = 0; rows; done++) {
        int height = rows >= 2 * KERNEL_ROWS ? KERNEL_ROWS : rows > KERNEL_ROWS ? (rows + 1) / 2 : rows;
        job.ahead = (int64_t)done * LINE < PANEL ? next + (int64_t)done * job.depth * LINE : job.b;
        for (int m = done ? height : 0; m < PL_MIN(rows, height + KERNEL_ROWS); m++)
            fetch(job.c[m] + job.column, columns);
        fetch_wishes(soon);
        shapes[(height - 1) * 4 + vectors - 1](&job);
        job.a += height;
        job.c += height;
        job.start = job.start ? job.start + height : NULL;
        rows -= height;
    }
}

static int64_t blocks_in(int64_t rows, int64_t columns)
{
    return (rows + KERNEL_ROWS - 1) / KERNEL_ROWS * ((columns + PANEL - 1) / PANEL);
}

void ISA(pl_multiply)(const pl_product *p)
{
    int64_t blocks = (p->inputs + DEPTH - 1) / DEPTH;
    int64_t depth = PL_ROUND_UP((p->inputs + blocks - 1) / blocks, LINE);
    for (int64_t k = 0; k < p->inputs; k += depth) {
        block job = {.a = p->x,
                     .start = k ? (const float *const *)p->y : p->addend,
                     .c = p->y,
                     .at = k,
                     .step = 1,
                     .depth = PL_MIN(depth, p->inputs - k)};
        int64_t later = PL_MIN(depth, p->inputs - k - job.depth);
        wishes soon = {p->x, later ? p->rows : 0, k + job.depth, later, 1};
        for (job.column = p->first; job.column < p->end; job.column += PANEL) {
            int64_t columns = PL_MIN(PANEL, p->end - job.column);
            job.b = p->packed + job.column * p->inputs + k * vectors_in(columns) * LANES;
            const float *next = job.column + PANEL < p->end
                                    ? job.b + PANEL * p->inputs
                                    : p->packed + p->first * p->inputs + (k + job.depth) * PANEL;
            multiply_panel(job, p->rows, columns, next, &soon);
        }
    }
}

/* Transposes up to LANES runs of `length` floats, `stride` apart, into `length` vectors `width` apart. */
INLINE void transpose(float *to, int64_t width, const float *from, int64_t stride, int64_t runs, int64_t length)
{
    vec rows[LANES], zipped[LANES];
#pragma GCC unroll 16
    for (int64_t i = 0; i < LANES; i++)
        rows[i] = i < runs ? load_part(from + i * stride, length) : m_all(0);
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = zip_low(rows[i], rows[i + LANES / 2]);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < LANES; i++)
        if (i < length)
            store(to + i * width, rows[i]);
}

/* Writes whole vectors, padded with zeros. */
INLINE void copy_padded(float *to, const float *from, int64_t size)
{
    EACH_VECTOR(size, store(to + i, load_part(from + i, n)));
}

/* Deals one row of `columns` floats out to row k of each panel of `depth` rows. */
INLINE void pack_row(float *panels, int64_t depth, int64_t k, const float *row, int64_t columns)
{
    int64_t column = 0;
    for (; column + PANEL <= columns; column += PANEL)
        copy_padded(panels + column * depth + k * PANEL, row + column, PANEL);
    copy_padded(panels + column * depth + k * vectors_in(columns - column) * LANES, row + column, columns - column);
}

void ISA(pl_pack)(float *packed, const float *param, const pl_weight *w, int64_t first, int64_t end)
{
    const float *from = param + w->offset;
    if (w->output_stride == 1) {
        for (int64_t k = 0; k < w->inputs; k++)
            pack_row(packed + first * w->inputs, w->inputs, k, from + k * w->input_stride + first, end - first);
        return;
    }
    for (int64_t column = first; column < end; column += LANES) {
        int64_t panel = column / PANEL * PANEL;
        int64_t width = vectors_in(PL_MIN(PANEL, end - panel)) * LANES;
        float *to = packed + panel * w->inputs + (column - panel);
        const float *runs = from + column * w->output_stride;
        int64_t k = 0;
        for (; column + LANES <= end && k + LANES <= w->inputs; k += LANES)
            transpose(to + k * width, width, runs + k, w->output_stride, LANES, LANES);
        for (; k < w->inputs; k += LANES)
            transpose(to + k * width, width, runs + k, w->output_stride, end - column, PL_MIN(LANES, w->inputs - k));
    }
}

/* The same microkernel, with the rows of the batch as its depth. */
static void add_band(const pl_outer *o, int64_t first_row, int64_t depth, int64_t first_i, float *band,
                     const float *panels)
{
    int height = (int)PL_MIN(PL_OUTER_BAND, o->end_i - first_i);
    const float *a[PL_OUTER_BAND];
    float *c[PL_OUTER_BAND];
    for (int64_t k = 0; k < depth; k++)
        copy_padded(band + k * PL_OUTER_BAND, o->left[first_row + k] + first_i, height);
    for (int m = 0; m < height; m++) {
        a[m] = band + m;
        c[m] = o->sum + (first_i + m) * o->stride;
    }
    block job = {.a = a,
                 .start = o->fresh && !first_row ? NULL : (const float **)c,
                 .c = c,
                 .step = PL_OUTER_BAND,
                 .depth = depth};
    wishes soon = {o->left + first_row, depth, first_i + height, PL_MIN(PL_OUTER_BAND, o->end_i - first_i - height), 0};
    if (!soon.length) /* the last band fetches the next rows of the other factor */
        soon = (wishes){o->right + first_row + depth, PL_MIN(depth, o->rows - first_row - depth), o->first_j,
                        o->end_j - o->first_j, 0};
    soon.share = soon.count / blocks_in(height, o->end_j - o->first_j) + 1;
    for (job.column = o->first_j; job.column < o->end_j; job.column += PANEL) {
        job.b = panels + (job.column - o->first_j) * depth;
        multiply_panel(job, height, PL_MIN(PANEL, o->end_j - job.column), job.b, &soon);
    }
}

void ISA(pl_add_outer)(const pl_outer *o, float *scratch)
{
    float *panels = scratch + (ptrdiff_t)PL_OUTER_DEPTH * PL_OUTER_BAND;
    for (int64_t row = 0, left = (o->rows + PL_OUTER_DEPTH - 1) / PL_OUTER_DEPTH; left; left--) {
        int64_t depth = (o->rows - row + left - 1) / left;
        for (int64_t k = 0; k < depth; k++)
            pack_row(panels, depth, k, o->right[row + k] + o->first_j, o->end_j - o->first_j);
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
            sums[i] = m_fma(sums[i], factor, factor);
    for (int i = 0; i < SUMS; i++)
        opaque = sums[i][0];
    return (double)rounds * SUMS * LANES;
}
