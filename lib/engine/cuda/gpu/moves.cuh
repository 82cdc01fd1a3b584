/* The commands that only move floats, add gradients, or list calls. */
#pragma once
#include "engine/cuda/gpu/row.cuh"

/* A block for each chunk. Its loads all start before the first store, which might otherwise change what they read. */
FUNCTION(copy_words, const pl_gpu_copy &c)
{
    enum { WORDS = PL_GPU_CHUNK / PL_GPU_THREADS };
    const uint32_t *from = c.from ? c.from : (const uint32_t *)payload;
    int64_t first = (int64_t)block * PL_GPU_CHUNK + threadIdx.x, end = c.words;
    uint32_t *to = c.to, words[WORDS];
#pragma unroll
    for (int n = 0; n < WORDS; n++)
        words[n] = from && first + n * PL_GPU_THREADS < end ? from[first + n * PL_GPU_THREADS] : c.filler;
#pragma unroll
    for (int n = 0; n < WORDS; n++)
        if (first + n * PL_GPU_THREADS < end)
            to[first + n * PL_GPU_THREADS] = words[n];
}

FUNCTION(copy_runs, const pl_gpu_gather &g)
{
    team t = team_of(g.team, block);
    if (t.item >= g.count)
        return;
    pl_gpu_run run = ((const pl_gpu_run *)payload)[t.item];
    copy_line(t, g.to + run.to, g.from + run.from, (int)run.size);
}

/* The gradients that are sums of several. */
FUNCTION(sums, const pl_gpu_sums &s)
{
    team t = team_of(s.team, block);
    if (t.item < s.count)
        make_sum(t, s.memory, s.index, ((const pl_gpu_sum *)payload)[t.item]);
}

/* One block lists the calls that take a branch. */
FUNCTION(list_calls, const pl_gpu_listing &l)
{
    team t = team_of(PL_GPU_THREADS, block);
    unsigned *count = scratch<unsigned>();
    if (!t.lane)
        *count = 0;
    t.sync();
    EACH(position, l.frame.active_count) {
        int call = active_call(l.frame, position);
        if (in_block(l.frame, l.block.parent, call) && (l.block.condition < 0 || holds(l.frame, l.block, call)))
            l.list[1 + atomicAdd(count, 1U)] = call;
    }
    t.sync();
    if (!t.lane)
        l.list[0] = (int32_t)*count;
}

/* A warp for each row. */
FUNCTION(exchange, const pl_gpu_exchange &e)
{
    team t = team_of(PL_WARP, block);
    row_id row = !e.list ? find_row(e.frame, e.rows, t.item) : row_id{t.item < e.list[0] ? e.list[1 + t.item] : -1, 0};
    if (row.call < 0)
        return;
    float *value = locate(e.frame, e.value, row);
    float *line = e.matrix + (e.list || e.rows.part >= 0 ? t.item : row.call) * e.stride;
    copy_line(t, e.inward ? value : line, e.inward ? line : value, e.size);
}
