/* Picks examples from a stream, knowing nothing of its length: a fold, a shard of that, and a range of that. */
#ifndef PL_SELECTION_H
#define PL_SELECTION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t index, count; /* the index is from 0; a count of 0 means the whole */
} pl_share;

typedef struct {
    pl_share fold;
    bool except_fold;
    uint64_t seed;
    pl_share shard;
    int64_t skip;
    int64_t take; /* -1 for all */

    int64_t offered, in_fold, in_shard, taken; /* so far; the caller counts those that it has taken */
} pl_selection;

/* Whether the next example is wanted. */
bool pl_selection_offer(pl_selection *selection);

static inline bool pl_selection_full(const pl_selection *selection)
{
    return selection->taken == selection->take;
}

#endif
