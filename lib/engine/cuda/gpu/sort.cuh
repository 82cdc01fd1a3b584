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

/* The place of word `own`, of `count`, after a pass that merges sorted runs of `run`: the number of lesser words in the
 * runs that merge. It searches all of those in step, so that their loads are waited for together. */
template <class Word> DEVICE int place_after_merge(Word word_at, int count, int own, int run)
{
    int64_t merged = run == 1 ? PL_GPU_FIRST_RUN : (int64_t)run * PL_GPU_MERGED_RUNS;
    int first = (int)(own / merged * merged), end = (int)least<int64_t>(first + merged, count), place = first;
    const uint64_t word = word_at(own);
    if (run == 1) {
#pragma unroll 16
        for (int n = first; n < end; n++)
            place += word_at(n) < word;
        return place;
    }
    int lesser[PL_GPU_MERGED_RUNS] = {};
    for (int step = run; step; step /= 2)
#pragma unroll
        for (int n = 0; n < PL_GPU_MERGED_RUNS; n++) {
            int64_t last = first + (int64_t)n * run + lesser[n] + step - 1;
            bool inside = (lesser[n] < run) & (last < end);
            lesser[n] += inside & (word_at(inside ? (int)last : own) < word) ? step : 0;
        }
#pragma unroll
    for (int n = 0; n < PL_GPU_MERGED_RUNS; n++)
        place += lesser[n];
    return place;
}

DEVICE void merge_word(const uint64_t *from, uint64_t *to, int count, int own, int run)
{
    to[place_after_merge([&](int n) { return from[n]; }, count, own, run)] = from[own];
}
