#include "batch/loader/order.h"

#include "base/hash.h"
#include "batch/trace/trace.h"

void pl_permutation(pl_longs *order, size_t count, bool shuffle, uint64_t key)
{
    order->count = 0;
    int64_t *items = pl_extend(order, count);
    for (size_t i = 0; i < count; i++) {
        size_t place = shuffle ? pl_random(key, i) % (i + 1) : i;
        items[i] = (int64_t)i;
        items[i] = items[place];
        items[place] = (int64_t)i;
    }
}

void pl_sort_by_size(const pl_table *traces, int64_t *examples, size_t count, pl_longs *scratch)
{
    pl_trace_sizes sizes = pl_trace_sizes_of(traces);
    scratch->count = 0;
    int64_t *keys = pl_extend(scratch, count);
    for (size_t i = 0; i < count; i++) {
        int64_t size = pl_trace_size(sizes, (size_t)examples[i]);
        keys[i] = PL_MIN(size, INT32_MAX) << 32 | (int64_t)i;
    }
    qsort(keys, count, sizeof *keys, pl_compare_longs);
    for (size_t i = 0; i < count; i++)
        keys[i] = examples[keys[i] & UINT32_MAX];
    memcpy(examples, keys, count * sizeof *keys);
}
