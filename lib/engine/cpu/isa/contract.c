/* Products of two computed matrices. Neither is packed, as each is used for one call only. */
#include "engine/cpu/isa/runs.h"

enum { WIDTH = KERNEL_ROWS * KERNEL_VECTORS / 6, DEPTH = 256 };

/* out[m][...] (+)= the sum over k of a[m * a_row + k * a_step] * b[k * stride + ...] */
typedef struct {
    const float *a, *b;
    float *out;
    int64_t a_row, a_step, stride, depth;
    int last_lanes;
    bool adds;
} block;

INLINE void multiply_block(const block *job, const int rows, const int vectors, const int last_lanes)
{
    vec sums[TALLEST_BLOCK][WIDTH] = {0};
    const float *a = job->a, *b = job->b;
    const int64_t a_row = job->a_row, a_step = job->a_step, stride = job->stride;
#define LANES_OF(v) ((v) == vectors - 1 ? last_lanes : LANES)
    for (int64_t k = job->depth; k--; a += a_step, b += stride) {
        vec right[WIDTH];
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            right[v] =
                v == vectors - 1 && last_lanes != LANES ? load_masked(b + v * LANES, last_lanes) : load(b + v * LANES);
#pragma GCC unroll 8
        for (int m = 0; m < rows; m++) {
            vec left = m_all(a[m * a_row]);
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[m][v] = m_fma(left, right[v], sums[m][v]);
        }
    }
    float *out = job->out;
    const bool adds = job->adds;
#pragma GCC unroll 8
    for (int m = 0; m < rows; m++, out += stride)
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            store_part(out + v * LANES, adds ? load_part(out + v * LANES, LANES_OF(v)) + sums[m][v] : sums[m][v],
                       LANES_OF(v));
}

/* A function for each shape, so that its sums are registers. Shapes past this instruction set's are never called. */
#define SHAPE(rows, vectors)                                                                   \
    static void multiply_##rows##_by_##vectors(const block *job)                               \
    {                                                                                          \
        if ((rows) <= BLOCK_HEIGHT(vectors) && (vectors) <= WIDTH && job->last_lanes == LANES) \
            multiply_block(job, rows, vectors, LANES);                                         \
        else if ((rows) <= BLOCK_HEIGHT(vectors) && (vectors) <= WIDTH)                        \
            multiply_block(job, rows, vectors, job->last_lanes);                               \
    }
#define NAME(rows, vectors) multiply_##rows##_by_##vectors,
EACH_BLOCK_SHAPE(SHAPE)

static void (*const shapes[])(const block *) = {EACH_BLOCK_SHAPE(NAME)};

static void multiply(block whole, int64_t rows)
{
    for (int64_t k = 0; k < whole.depth; k += DEPTH)
        for (int64_t column = 0; column < whole.stride; column += WIDTH * LANES) {
            int64_t columns = PL_MIN(WIDTH * LANES, whole.stride - column), vectors = (columns + LANES - 1) / LANES;
            block job = whole;
            job.a += k * job.a_step;
            job.b += k * job.stride + column;
            job.out += column;
            job.depth = PL_MIN(DEPTH, whole.depth - k);
            job.last_lanes = (int)(columns - (vectors - 1) * LANES);
            job.adds |= k > 0;
            for (int64_t left = rows, height; left; left -= height) {
                height = next_height(left, (int)BLOCK_HEIGHT(vectors));
                shapes[(height - 1) * 4 + vectors - 1](&job);
                job.a += height * job.a_row;
                job.out += height * job.stride;
            }
        }
}

/* The range counts rows of the left factor as it is stored. */
void ISA(pl_contract)(const pl_axis_job *job, int64_t first, int64_t end)
{
    bool flipped = job->op->index;
    int64_t b = job->b, c = job->c, d = job->d, rows = flipped ? c : b;
    if (!c)
        fill(job->out + first * d, 0, (end - first) * d);
    for (int64_t row = first, stop; c && row < end; row = stop) {
        int64_t a = row / rows;
        stop = PL_MIN(end, (a + 1) * rows);
        if (flipped)
            multiply(
                (block){job->in[0] + row * b, job->in[1] + row * d, job->out + a * b * d, 1, b, d, stop - row, 0, true},
                b);
        else
            multiply((block){job->in[0] + row * c, job->in[1] + a * c * d, job->out + row * d, c, 1, d, c, 0, false},
                     stop - row);
    }
}
