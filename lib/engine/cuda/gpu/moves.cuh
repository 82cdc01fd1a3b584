/* The commands that only move floats, or list rows. */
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

FUNCTION(gather, const pl_gpu_gather &g)
{
    team t = team_of(g.team, block);
    if (t.item >= g.count)
        return;
    pl_gpu_run run = ((const pl_gpu_run *)payload)[t.item];
    copy(t, g.to + run.to, g.from + run.from, (int)run.size);
}

/* One block lists the rows that take a branch. */
FUNCTION(list_rows, const pl_gpu_listing &l)
{
    team t = team_of(PL_GPU_THREADS, block);
    unsigned *count = scratch<unsigned>();
    if (!t.lane)
        *count = 0;
    t.meet();
    EACH(position, l.frame.count) {
        int row = active_row(l.frame, position);
        if (in_block(l.frame, l.block.parent, row) &&
            (l.block.condition < 0 || (*locate(l.frame, l.block.condition, row) != 0) == (l.block.when != 0)))
            l.list[1 + atomicAdd(count, 1U)] = row;
    }
    t.meet();
    if (!t.lane)
        l.list[0] = (int32_t)*count;
}

/* A block for each row. */
FUNCTION(exchange, const pl_gpu_exchange &e)
{
    int row = e.list ? e.list[1 + block] : active_row(e.frame, block);
    float *value = locate(e.frame, e.value, row), *line = e.matrix + (e.list ? block : row) * e.stride;
    copy(team_of(PL_GPU_THREADS, block), e.inward ? value : line, e.inward ? line : value, e.size);
}
