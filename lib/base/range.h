/* Python's rules for ranges and slices, which cells and defs share. A step is never 0. */
#ifndef PL_RANGE_H
#define PL_RANGE_H

#include "base/memory.h"

static inline int64_t pl_range_count(int64_t start, int64_t stop, int64_t step)
{
    int64_t span = step < 0 ? start - stop : stop - start;
    return span > 0 ? (span - 1) / llabs(step) + 1 : 0;
}

/* Where a slice of `length` items starts or stops, for a bound that may count from the end or lie outside. */
static inline int64_t pl_slice_place(int64_t bound, int64_t length, int64_t step)
{
    int64_t lowest = step < 0 ? -1 : 0;
    return bound < 0 ? PL_MAX(bound + length, lowest) : PL_MIN(bound, length + lowest);
}

#endif
