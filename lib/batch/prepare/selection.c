#include "batch/prepare/selection.h"

#include "base/hash.h"

/* Each run of `count` examples is dealt out, one to a fold, starting at a random fold. So the folds' sizes differ by
 * one at most, and data that is sorted by class gives folds with equal shares of each class. */
static int64_t fold_of(uint64_t place, uint64_t count, uint64_t seed)
{
    return (int64_t)((pl_random(seed, place / count) % count + place % count) % count);
}

bool pl_selection_offer(pl_selection *selection)
{
    pl_share fold = selection->fold;
    uint64_t place = (uint64_t)selection->offered++;
    if (fold.count && (fold_of(place, (uint64_t)fold.count, selection->seed) == fold.index) == selection->except_fold)
        return false;
    if (selection->shard.count && selection->in_fold++ % selection->shard.count != selection->shard.index)
        return false;
    return selection->in_shard++ >= selection->skip;
}
