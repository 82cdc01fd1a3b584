/* Finds the launches that can run at once, from the addresses that they read and write. */
#ifndef PL_CUDA_OVERLAP_H
#define PL_CUDA_OVERLAP_H

#include "engine/device/device.h"

enum { PL_MOST_AT_ONCE = 4 };

typedef struct {
    int64_t start, end;
} pl_extent;

/* Where the launch's sums go. */
pl_extent pl_sums_extent(const pl_work *work, const pl_launch *launch);

/* A run of launches, none of which touches what another writes. All zeros is an empty one. */
typedef struct {
    int count;
    const pl_launch *launches[PL_MOST_AT_ONCE];
} pl_overlap;

/* Whether a launch is small enough to be worth the search, and has no free sizes. */
bool pl_overlap_suits(const pl_launch *launch);
/* Adds the launch to the run, or returns false and starts the next run with it. */
bool pl_overlap_add(pl_overlap *run, const pl_work *work, const pl_launch *launch, bool backward);

#endif
