/* The tiled product of two matrices, and products with a weight.
 *
 * A block makes one square tile of results. Each thread makes a patch of 4 by 4, so a tile of 64 on a side takes them
 * all. A smaller tile leaves threads over, and those split its sums among them (split-K): the host chooses it when
 * there would otherwise be too few blocks to fill the card. The splits are added in order, so a run repeats its bits.
 */
#pragma once
#include "engine/cuda/gpu/frame.cuh"

enum {
    PATCH = 4,
    MOST_SIDE = 1 << PL_GPU_MOST_SIDE_BITS,
    PANEL = 1 << PL_GPU_PANEL_BITS,
    SHARE = PANEL / PL_GPU_THREADS, /* of a panel, for one thread */
    PANEL_ROOM = PANEL + PATCH * MOST_SIDE,
};

struct product_scratch {
    float left[PANEL_ROOM], right[PANEL_ROOM];
    float *x[MOST_SIDE], *addend[MOST_SIDE], *y[MOST_SIDE];
};
static_assert(sizeof(product_scratch) <= PL_GPU_SCRATCH_BYTES, "the panels must fit");
static_assert(PATCH * PATCH == SHARE && MOST_SIDE * MOST_SIDE == PANEL, "the threads' sums must fill one panel");

/* To the nearest, and ties to even. */
DEVICE float rounded(float x, int dropped_bits)
{
    unsigned bits = __float_as_uint(x), unit = 1U << dropped_bits;
    return x != x ? x : __uint_as_float((bits + unit / 2 - 1 + (bits >> dropped_bits & 1)) & ~(unit - 1));
}

/* Part of one factor in shared memory: the tile's lines (rows of the left factor, columns of the right), for a stretch
 * of the sum. It keeps the layout that the factor has in the card's memory, so that loads coalesce: [line, term] if
 * ALONG, and else [term, line]. Each thread loads terms of one line, which keeps its addresses cheap. */
template <bool ALONG> struct panel {
    float *at;
    int side_bits;
    float held[SHARE]; /* on their way there, while the threads work on the stretch before */

    METHOD int line_stride() const /* the gap puts the next line in other banks */
    {
        return (PANEL >> side_bits) + PATCH;
    }
    METHOD int sharers() const /* of a line */
    {
        return PL_GPU_THREADS >> side_bits;
    }
    METHOD int own_line() const
    {
        return ALONG ? (threadIdx.x << side_bits) / PL_GPU_THREADS : threadIdx.x & ((1 << side_bits) - 1);
    }
    METHOD int own_term() const
    {
        return ALONG ? threadIdx.x & (sharers() - 1) : threadIdx.x >> side_bits;
    }

    template <class Line> METHOD void fetch(Line line, int first, int end)
    {
        int k = first + own_term();
#pragma unroll
        for (int n = 0; n < SHARE; n++, k += sharers())
            held[n] = k < end ? line(k) : 0;
    }

    METHOD void store(int dropped_bits)
    {
        if (dropped_bits)
#pragma unroll
            for (int n = 0; n < SHARE; n++)
                held[n] = rounded(held[n], dropped_bits);
        float *to = at + (ALONG ? own_line() * line_stride() + own_term() : threadIdx.x);
#pragma unroll
        for (int n = 0; n < SHARE; n++, to += ALONG ? sharers() : PL_GPU_THREADS)
            *to = held[n];
    }

    METHOD int line_of(int patch, int n) const
    {
        return ALONG ? patch + (n << side_bits) / PATCH : PATCH * patch + n;
    }

    /* Gives the patch's lines, each for PATCH terms from the kth on. */
    METHOD void read(float (&to)[PATCH][PATCH], int patch, int k) const
    {
#pragma unroll
        for (int n = 0; n < PATCH; n++) {
            int place = ALONG ? line_of(patch, n) * line_stride() + k : ((k + n) << side_bits) + PATCH * patch;
            float4 four = *(const float4 *)(at + place);
            (ALONG ? to[n][0] : to[0][n]) = four.x;
            (ALONG ? to[n][1] : to[1][n]) = four.y;
            (ALONG ? to[n][2] : to[2][n]) = four.z;
            (ALONG ? to[n][3] : to[3][n]) = four.w;
        }
    }
};

struct tile_extent {
    int rows, columns; /* either may pass the tile's side */
    int depth;
};

/* Calls store(i, j, base(i, j) plus the sum over k of left(i)(k) * right(j)(k)). */
template <bool LEFT_ALONG, bool RIGHT_ALONG, class Left, class Right, class Base, class Store>
DEVICE void multiply_tile(const pl_gpu_matrix &matrix, tile_extent size, Left left, Right right, Base base, Store store)
{
    const int side_bits = matrix.side_bits, dropped_bits = matrix.dropped_bits;
    const int patch_bits = side_bits - 2, splits = PL_GPU_THREADS >> 2 * patch_bits, stretch = PANEL >> side_bits;
    const int split = threadIdx.x >> 2 * patch_bits, last_patch = (1 << patch_bits) - 1;
    const int left_patch = threadIdx.x >> patch_bits & last_patch, right_patch = threadIdx.x & last_patch;
    panel<LEFT_ALONG> lefts = {scratch<product_scratch>()->left, side_bits};
    panel<RIGHT_ALONG> rights = {scratch<product_scratch>()->right, side_bits};
    const bool has_left = lefts.own_line() < size.rows, has_right = rights.own_line() < size.columns;
    const auto left_line = left(has_left ? lefts.own_line() : 0);
    const auto right_line = right(has_right ? rights.own_line() : 0);
    float sums[PATCH][PATCH] = {};
#pragma unroll 1
    for (int first = -stretch; first < size.depth; first += stretch) {
        bool more = first + stretch < size.depth;
        if (more) {
            lefts.fetch(left_line, first + stretch, has_left ? size.depth : 0);
            rights.fetch(right_line, first + stretch, has_right ? size.depth : 0);
        }
        int terms = first < 0 ? 0 : least(stretch, size.depth - first);
#pragma unroll 1
        for (int k = PATCH * split; k < terms; k += PATCH * splits) {
            float a[PATCH][PATCH], b[PATCH][PATCH];
            lefts.read(a, left_patch, k);
            rights.read(b, right_patch, k);
#pragma unroll
            for (int n = 0; n < PATCH * PATCH * PATCH; n++) {
                int term = n / (PATCH * PATCH), i = n / PATCH % PATCH, j = n % PATCH;
                sums[i][j] = fmaf(a[i][term], b[j][term], sums[i][j]);
            }
        }
        __syncthreads();
        if (more) {
            lefts.store(dropped_bits);
            rights.store(dropped_bits);
            __syncthreads();
        }
    }

    float *shares = lefts.at;
    const int area = 1 << 2 * side_bits, j = threadIdx.x & ((1 << side_bits) - 1), step = PL_GPU_THREADS >> side_bits;
    const int rows = j < size.columns ? least(size.rows, 1 << side_bits) : 0;
#pragma unroll
    for (int n = 0; n < SHARE; n++)
        shares[split * area + (lefts.line_of(left_patch, n / PATCH) << side_bits) +
               rights.line_of(right_patch, n % PATCH)] = sums[n / PATCH][n % PATCH];
    __syncthreads();
#pragma unroll 1
    for (int first = threadIdx.x >> side_bits; first < rows; first += PATCH * step) {
        float bases[PATCH], totals[PATCH] = {};
#pragma unroll
        for (int n = 0; n < PATCH; n++)
            bases[n] = first + n * step < rows ? base(first + n * step, j) : 0;
        const float *own = shares + (first << side_bits) + j;
#pragma unroll 4
        for (int other = 0; other < splits; other++, own += area)
#pragma unroll
            for (int n = 0; n < PATCH; n++)
                totals[n] += first + n * step < rows ? own[n * PL_GPU_THREADS] : 0;
#pragma unroll
        for (int n = 0; n < PATCH; n++)
            if (first + n * step < rows)
                store(first + n * step, j, bases[n] + totals[n]);
    }
}

DEVICE int tiles_of(int count, int side_bits)
{
    return ((count - 1) >> side_bits) + 1;
}

struct spaced {
    const float *at;
    int64_t stride;

    METHOD float operator()(int k) const
    {
        return at[k * stride];
    }
};

/* Term k of line i is at[i * line_stride + k * term_stride]. One of the strides is 1. */
struct factor {
    const float *at;
    int64_t line_stride, term_stride;
};

/* One tile, of factors that lie at even strides. The right one has its lines side by side. */
static __device__ __noinline__ void multiply_dense(const pl_gpu_matrix m, tile_extent size, factor left, factor right,
                                                   float *y, int64_t stride, bool adds)
{
    auto along = [&](int i) { return spaced{left.at + i * left.line_stride, 1}; };
    auto crosswise = [&](int i) { return spaced{left.at + i, left.term_stride}; };
    auto columns = [&](int j) { return spaced{right.at + j, right.term_stride}; };
    auto base = [&](int i, int j) { return adds ? y[i * stride + j] : 0; };
    auto store = [&](int i, int j, float sum) { y[i * stride + j] = sum; };
    if (left.term_stride == 1)
        multiply_tile<true, false>(m, size, along, columns, base, store);
    else
        multiply_tile<false, false>(m, size, crosswise, columns, base, store);
}

/* A block for each tile of rows and outputs. One with no row that is wanted leaves at once. */
FUNCTION(product, const pl_gpu_product &p)
{
    const pl_gpu_matrix m = p.matrix;
    product_scratch *s = scratch<product_scratch>();
    int across = tiles_of(m.outputs, m.side_bits), column = block % across << m.side_bits;
    int first = block / across << m.side_bits;
    int lines = least((p.list ? p.list[0] : count_rows(p.frame, p.rows)) * m.runs - first, 1 << m.side_bits);
    bool adds = p.addend.area >= 0, wanted = false;
    int i = threadIdx.x % MOST_SIDE, which = threadIdx.x / MOST_SIDE; /* three warps wait for addresses at once */
    if (i < lines && which < 2 + adds) {
        int position = (first + i) / m.runs, run = (first + i) % m.runs;
        row_id row = p.list ? row_id{p.list[1 + position], 0} : find_row(p.frame, p.rows, position);
        wanted = row.call >= 0 && in_block(p.frame, p.block, row.call);
        float *at = which ? 0 : p.weight; /* for a row that is not wanted, any floats will do as x */
        if (wanted)
            at = locate(p.frame,
                        which == 0   ? p.x
                        : which == 1 ? p.y
                                     : p.addend,
                        row) +
                 (which ? run * m.outputs + column : run * m.inputs);
        (which == 0 ? s->x : which == 1 ? s->y : s->addend)[i] = at;
    }
    if (!__syncthreads_or(wanted))
        return;
    const float *weight = p.weight + column * m.output_stride;
    tile_extent size = {lines, m.outputs - column, m.inputs};
    auto x = [&](int i) { return spaced{s->x[i], 1}; };
    auto base = [&](int i, int j) { return adds && s->addend[i] ? s->addend[i][j] : 0; };
    auto y = [&](int i, int j, float sum) {
        if (s->y[i])
            s->y[i][j] = sum;
    };
    auto along = [&](int j) { return spaced{weight + j * m.output_stride, 1}; };
    auto crosswise = [&](int j) { return spaced{weight + j, m.input_stride}; };
    if (m.input_stride == 1)
        multiply_tile<true, true>(m, size, x, along, base, y);
    else
        multiply_tile<true, false>(m, size, x, crosswise, base, y);
}
