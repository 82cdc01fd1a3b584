/* The parameters' gradients. Every float has one writer, which adds in a fixed order. */
#pragma once
#include "engine/cuda/gpu/row.cuh"

/* A block for each launch of the stage, whose frames are the payload. Threads that set one mark all write the same. */
FUNCTION(list_entries, const pl_gpu_sink &s)
{
    team t = team_of(PL_GPU_THREADS, block);
    const pl_gpu_frame &f = ((const pl_gpu_frame *)payload)[block];
    const pl_gpu_matrix &m = s.matrix;
    EACH(position, f.count) {
        int row = active_row(f, position);
        pl_gpu_entry entry = {0, 0, -1};
        if ((f.wanted & s.serves) && in_block(f, s.block, row)) {
            entry = {locate(f, s.x, row), s.d < 0 ? 0 : locate(f, s.d, row),
                     s.key < 0 ? 0 : run_named(*locate(f, s.key, row), s.keys)};
            int64_t first = s.offset + entry.key * s.size;
            bool in_one_row = s.width && first % s.width + s.size <= s.width;
            s.marks[in_one_row ? 1 + first / s.width : 0] = 1;
        }
        pl_gpu_entry *entries = s.entries + (int64_t)(f.rows_before + position) * m.runs;
        for (int run = 0; run < m.runs; run++)
            entries[run] =
                entry.key < 0 ? entry : pl_gpu_entry{entry.x + run * m.inputs, entry.d + run * m.outputs, entry.key};
    }
}

/* A block for each entry. */
FUNCTION(pack_entries, const pl_gpu_sink &s)
{
    team t = team_of(PL_GPU_THREADS, block);
    pl_gpu_entry entry = s.entries[block];
    float *line = s.packed + block * s.packed_stride;
    EACH(i, s.matrix.inputs)
        line[i] = entry.x ? entry.x[i] : 0;
    EACH(i, s.matrix.outputs)
        line[s.packed_d + i] = entry.d ? entry.d[i] : 0;
}

/* A block for each few columns, whose threads share the entries in slices. */
FUNCTION(sink_columns, const pl_gpu_sink &s)
{
    enum { SLICES = PL_GPU_THREADS / PL_GPU_COLUMNS, AT_ONCE = 8 };
    static_assert(PL_GPU_THREADS * sizeof(float) <= PL_GPU_SMALL_SCRATCH_BYTES, "the shares must fit");
    int slice = threadIdx.x / PL_GPU_COLUMNS;
    int64_t column = (int64_t)block * PL_GPU_COLUMNS + threadIdx.x % PL_GPU_COLUMNS;
    float sum = 0, *shares = scratch<float>() + threadIdx.x;
    for (int64_t first = slice; column < s.size && first < s.count; first += SLICES * AT_ONCE) {
        const float *x[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++)
            x[n] = first + n * SLICES < s.count ? s.entries[first + n * SLICES].x : 0;
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++)
            sum += x[n] ? x[n][column] : 0;
    }
    *shares = sum;
    __syncthreads();
    if (slice || column >= s.size)
        return;
    for (int other = 1; other < SLICES; other++)
        sum += shares[other * PL_GPU_COLUMNS];
    s.gradient[s.offset + column] += sum;
}

/* A block for each entry and chunk of columns. The first entry with a key adds all those that have it, in order. */
FUNCTION(sink_keyed, const pl_gpu_sink &s)
{
    int count = (int)s.count, own = block % count;
    int64_t column = (int64_t)(block / count) * PL_GPU_CHUNK, key = s.entries[own].key;
    if (key < 0)
        return;
    bool follows = false, repeats = false;
#pragma unroll 4
    for (int n = threadIdx.x; n < count; n += PL_GPU_THREADS) {
        bool same = s.entries[n].key == key;
        follows |= same && n < own;
        repeats |= same && n > own;
    }
    if (__syncthreads_or(follows))
        return;
    int end = __syncthreads_or(repeats) ? count : own + 1, lane = threadIdx.x % PL_WARP;
    float *gradient = s.gradient + s.offset + key * s.size;
    for (int64_t first = column; first < least(s.size, column + PL_GPU_CHUNK); first += PL_GPU_THREADS) {
        int64_t i = first + threadIdx.x;
        int input = s.d < 0 ? 0 : (int)(i % s.matrix.inputs), output = s.d < 0 ? 0 : (int)(i / s.matrix.inputs);
        float sum = 0;
        for (int n = own; n < end; n += PL_WARP) {
            unsigned same = __ballot_sync(~0U, n + lane < end && s.entries[n + lane].key == key);
            for (; same && i < s.size; same &= same - 1) {
                const pl_gpu_entry &entry = s.entries[n + __ffs(same) - 1];
                sum += s.d < 0 ? entry.x[i] : entry.d[output] * entry.x[input];
            }
        }
        if (i < s.size)
            gradient[i] += sum;
    }
}
