/* The commands that take several blocks for one call's axis operation: CONTRACT, and the preludes. */
#pragma once
#include "engine/cuda/gpu/axes.cuh"
#include "engine/cuda/gpu/products.cuh"

/* Finds the call that a block is for, and makes `block` count from that call's first. False if it is in another branch.
 */
DEVICE bool find_call(const pl_gpu_axes &s, const void *payload, int &block, pl_gpu_lengths &found)
{
    const pl_gpu_lengths *calls = (const pl_gpu_lengths *)payload;
    found = calls[count_before(s.count - 1, [&](int n) { return calls[n + 1].first_block <= block; })];
    block -= found.first_block;
    return in_block(s.frame, s.block, found.call);
}

/* A block for each tile of each of the a products. */
FUNCTION(contract, const pl_gpu_axes &s)
{
    pl_gpu_lengths n;
    if (!find_call(s, payload, block, n))
        return;
    pl_gpu_matrix m = {};
    m.side_bits = s.side_bits;
    int across = tiles_of(n.d, m.side_bits), down = tiles_of(n.b, m.side_bits), i = block / across / down;
    int row = block / across % down << m.side_bits, column = block % across << m.side_bits;
    const float *left = locate(s.frame, s.x, {n.call, 0}) + i * n.b * n.c;
    const float *right = locate(s.frame, s.other, {n.call, 0}) + i * n.c * n.d;
    float *y = locate(s.frame, s.y, {n.call, 0}) + (i * n.b + row) * n.d + column;
    multiply_dense(m, {n.b - row, n.d - column, n.c},
                   s.variant ? factor{left + row, 1, n.b} : factor{left + row * n.c, n.c, 1}, {right + column, 1, n.d},
                   y, n.d, false);
}

/* NaNs come first, and the two zeros are equal. */
DEVICE uint32_t descending_key(float x)
{
    uint32_t bits = x == 0 ? 0 : __float_as_uint(x);
    return x != x ? 0 : bits >> 31 ? bits : 0x7fffffff - bits;
}

/* One pass over each of a lists: TOP's b floats, or SCATTER's d places. A thread for each. */
FUNCTION(sort_axis, const pl_gpu_axes &s)
{
    pl_gpu_lengths n;
    if (!find_call(s, payload, block, n))
        return;
    const bool for_top = s.variant;
    const int length = for_top ? n.b : n.d;
    int64_t item = team_of(1, block).item;
    if (item >= n.a * length)
        return;
    int own = (int)item % length, first = (int)item - own;
    uint64_t *to = (uint64_t *)s.to + n.first_float + first;
    if (s.run > 1)
        return merge_word((const uint64_t *)s.from + n.first_float + first, to, length, own, s.run);
    const float *x = locate(s.frame, s.x, {n.call, 0}) + first;
    auto word_at = [&](int i) {
        return sort_word(for_top ? descending_key(x[i]) : names_a_run(x[i], n.b) ? (uint32_t)x[i] : NO_KEY, i);
    };
    if (!for_top)
        checker{s.frame, n.call, s.position}.allows(x[own], n.b);
    to[place_after_merge(word_at, length, own, 1)] = word_at(own);
}

/* A warp for each of the a times c columns. Its lanes add 32 floats at a time, as the corners of a cube. */
FUNCTION(scan_axis, const pl_gpu_axes &s)
{
    pl_gpu_lengths n;
    if (!find_call(s, payload, block, n))
        return;
    const team t = team_of(PL_WARP, block);
    if (t.item >= n.a * n.c)
        return;
    int column = (int)t.item / n.c * n.b * n.c + (int)t.item % n.c;
    const float *x = locate(s.frame, s.x, {n.call, 0}) + column;
    float *y = (float *)s.to + n.first_float + column;
    double carried = 0;
    for (int j = t.lane; j - t.lane < n.b; j += PL_WARP) {
        int64_t place = (int64_t)(s.variant ? n.b - 1 - j : j) * n.c;
        float running = j < n.b ? x[place] : 0, all = running;
        for (int distance = 1; distance < PL_WARP; distance *= 2) {
            float other = __shfl_xor_sync(~0U, all, distance);
            running += t.lane & distance ? other : 0;
            all += other;
        }
        if (j < n.b)
            y[place] = (float)(carried + running);
        carried += all;
    }
}
