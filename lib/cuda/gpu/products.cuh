/* Products with a weight, and the weight's gradient. Each result is summed by one thread, in order, so it does not
 * depend on the other rows. */

enum { TILE = PL_GPU_TILE, PATCH = 4, SIDE = TILE / PATCH }; /* a thread makes PATCH by PATCH results */
static_assert(SIDE * SIDE == PL_GPU_TILE_THREADS, "the patches must cover the tile");

/* Neighbouring threads fetch floats that are neighbours in memory. */
template <class Source> DEVICE void fetch(float to[TILE][TILE + 1], Source source, int64_t first, int depth, bool along)
{
    for (int i = threadIdx.x; i < TILE * TILE; i += PL_GPU_TILE_THREADS) {
        int k = along ? i % TILE : i / TILE, line = along ? i / TILE : i % TILE;
        if (k < depth)
            to[k][line] = source(line, first + k);
    }
}

/* Calls done(i, j, the sum of left(i, k) * right(j, k) over k < depth) for every i and j below TILE. An operand is
 * `along` if its floats for successive k are adjacent. */
template <class Left, class Right, class Done>
DEVICE void multiply_tile(Left left, bool left_along, Right right, bool right_along, int64_t depth, Done done)
{
    __shared__ float lefts[TILE][TILE + 1], rights[TILE][TILE + 1];
    int first_i = threadIdx.x / SIDE, first_j = threadIdx.x % SIDE;
    float sums[PATCH][PATCH] = {};
    for (int64_t first = 0; first < depth; first += TILE) {
        int count = depth - first < TILE ? (int)(depth - first) : (int)TILE;
        fetch(lefts, left, first, count, left_along);
        fetch(rights, right, first, count, right_along);
        __syncthreads();
        for (int k = 0; k < count; k++)
#pragma unroll
            for (int n = 0; n < PATCH * PATCH; n++) {
                int i = n / PATCH, j = n % PATCH;
                sums[i][j] = fmaf(lefts[k][first_i + i * SIDE], rights[k][first_j + j * SIDE], sums[i][j]);
            }
        __syncthreads();
    }
#pragma unroll
    for (int n = 0; n < PATCH * PATCH; n++)
        done(first_i + n / PATCH * SIDE, first_j + n % PATCH * SIDE, sums[n / PATCH][n % PATCH]);
}

DEVICE int tiles_of(int count)
{
    return (count + TILE - 1) / TILE;
}

/* A block for each tile of rows and outputs. Those past the end of a branch's list of rows leave at once. */
KERNEL product(pl_gpu_product p)
{
    __shared__ float *x[TILE], *addend[TILE], *y[TILE];
    int64_t first = (int64_t)(blockIdx.x / tiles_of(p.outputs)) * TILE;
    int64_t lines = (int64_t)(p.list ? p.list[0] : p.frame.count) * p.runs - first;
    int column = blockIdx.x % tiles_of(p.outputs) * TILE;
    if (lines <= 0)
        return;
    EACH(i, lines < TILE ? lines : (int64_t)TILE) {
        int position = (int)((first + i) / p.runs), run = (int)((first + i) % p.runs);
        int row = p.list ? p.list[1 + position] : active_row(p.frame, position);
        x[i] = locate(p.frame, p.x, row) + run * p.inputs;
        y[i] = locate(p.frame, p.y, row) + run * p.outputs + column;
        if (p.addend >= 0)
            addend[i] = locate(p.frame, p.addend, row) + run * p.outputs + column;
    }
    __syncthreads();
    const float *weight = p.weight + column * p.output_stride;
    int columns = p.outputs - column;
    auto left = [&](int i, int64_t k) { return i < lines ? x[i][k] : 0; };
    auto right = [&](int j, int64_t k) { return j < columns ? weight[k * p.input_stride + j * p.output_stride] : 0; };
    multiply_tile(left, true, right, p.input_stride == 1, p.inputs, [&](int i, int j, float sum) {
        if (i < lines && j < columns)
            y[i][j] = p.addend >= 0 ? addend[i][j] + sum : sum;
    });
}

/* A block for each tile of the weight, which goes through all the entries. */
KERNEL sink_outer(pl_gpu_sink s)
{
    int input = blockIdx.x % tiles_of(s.inputs) * TILE, output = blockIdx.x / tiles_of(s.inputs) * TILE;
    int inputs = s.inputs - input, outputs = s.outputs - output;
    auto left = [&](int i, int64_t k) { return i < outputs && s.entries[k].key >= 0 ? s.entries[k].d[output + i] : 0; };
    auto right = [&](int j, int64_t k) { return j < inputs && s.entries[k].key >= 0 ? s.entries[k].x[input + j] : 0; };
    multiply_tile(left, false, right, false, s.count, [&](int i, int j, float sum) {
        if (i < outputs && j < inputs)
            s.gradient[s.offset + (input + j) * s.input_stride + (output + i) * s.output_stride] += sum;
    });
}
