/* Sorts rows by key, so that one thread can add those of a key in their order, with no atomics. A word has the key in
 * its upper half and the row's number in its lower. */
#pragma once
#include "engine/cuda/gpu/frame.cuh"

enum : uint32_t { NO_KEY = ~0U };

DEVICE uint64_t sort_word(uint32_t key, uint32_t number)
{
    return (uint64_t)key << 32 | number;
}

/* The places, among the sorted words, of those with one key. */
struct key_range {
    int first, end;
};

DEVICE key_range range_of_key(const uint64_t *words, int count, uint32_t key)
{
    return {count_before(count, [&](int n) { return words[n] >> 32 < key; }),
            count_before(count, [&](int n) { return words[n] >> 32 <= key; })};
}

/* A thread for each word, whose new place is the number of lesser ones in the runs that merge. It searches all of those
 * in step, so that their loads are waited for together. */
FUNCTION(merge_runs, const pl_gpu_sort &sort)
{
    const pl_gpu_sort s = sort;
    int64_t own = (int64_t)block * PL_GPU_THREADS + threadIdx.x;
    if (own >= s.count)
        return;
    int64_t merged = s.run == 1 ? PL_GPU_FIRST_RUN : (int64_t)s.run * PL_GPU_MERGED_RUNS, first = own / merged * merged;
    const uint64_t word = s.from[own], *words = s.from + first;
    int count = (int)least(merged, s.count - first), place = 0;
    if (s.run == 1) {
#pragma unroll 16
        for (int n = 0; n < count; n++)
            place += words[n] < word;
    } else {
        int lesser[PL_GPU_MERGED_RUNS] = {};
        for (int step = s.run; step; step /= 2)
#pragma unroll
            for (int run = 0; run < PL_GPU_MERGED_RUNS; run++) {
                int64_t last = (int64_t)run * s.run + lesser[run] + step - 1;
                bool inside = (lesser[run] < s.run) & (last < count);
                lesser[run] += inside & (words[inside ? last : 0] < word) ? step : 0;
            }
#pragma unroll
        for (int run = 0; run < PL_GPU_MERGED_RUNS; run++)
            place += lesser[run];
    }
    s.to[first + place] = word;
}
