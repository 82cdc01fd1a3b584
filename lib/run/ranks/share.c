/* Divides a batch among the ranks. */
#include "batch/loader/order.h"
#include "batch/trace/trace.h"
#include "run/ranks/ranks.h"

/* From the largest example down, each goes to the rank that has the least work so far. Every rank finds the same. */
static void deal(pl_ranks *ranks, const pl_table *batch)
{
    pl_trace_sizes sizes = pl_trace_sizes_of(batch);
    pl_permutation(&ranks->order, batch->examples, false, 0);
    pl_sort_by_size(batch, ranks->order.at, batch->examples, &ranks->scratch);
    pl_fill(&ranks->loads, (size_t)ranks->count, 0);
    pl_fill(&ranks->owners, batch->examples, 0);
    for (size_t i = batch->examples; i--;) {
        size_t example = (size_t)ranks->order.at[i];
        int idlest = 0;
        for (int rank = 1; rank < ranks->count; rank++)
            if (ranks->loads.at[rank] < ranks->loads.at[idlest])
                idlest = rank;
        ranks->loads.at[idlest] += 1 + pl_trace_size(sizes, example);
        ranks->owners.at[example] = idlest;
    }
}

const pl_table *pl_ranks_share(pl_ranks *ranks, const pl_table *batch, pl_error *err)
{
    if (ranks->count == 1)
        return batch;
    deal(ranks, batch);
    ranks->order.count = 0;
    for (size_t example = 0; example < batch->examples; example++)
        if (ranks->owners.at[example] == ranks->rank)
            pl_push(&ranks->order, (int64_t)example);
    return pl_table_gather(&ranks->share, batch, ranks->order.at, ranks->order.count, err) ? &ranks->share : NULL;
}
