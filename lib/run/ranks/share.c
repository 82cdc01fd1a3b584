/* Dividing a batch among the ranks, and adding up what its shares gave. */
#include "batch/loader/order.h"
#include "run/ranks/ranks.h"

enum { SUMMARY_TOPIC = 1 };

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

static bool cut_share(pl_ranks *ranks, const pl_table *batch, pl_error *err)
{
    deal(ranks, batch);
    ranks->order.count = 0;
    for (size_t example = 0; example < batch->examples; example++)
        if (ranks->owners.at[example] == ranks->rank)
            pl_push(&ranks->order, (int64_t)example);
    return pl_table_gather(&ranks->share, batch, ranks->order.at, ranks->order.count, err);
}

bool pl_ranks_run_share(pl_ranks *ranks, pl_session *session, const pl_batches *batches, const pl_table *batch,
                        pl_summary *summary, pl_error *err)
{
    if (ranks->count > 1 && !cut_share(ranks, batch, err))
        return false;
    const pl_table *share = ranks->count > 1 ? &ranks->share : batch;
    if (!share->examples)
        return true;
    pl_rescue_allow(ranks->rescue, true);
    bool ok = pl_session_run(session, batches, share, err);
    pl_rescue_allow(ranks->rescue, false);
    if (ok)
        pl_summary_add(summary, &session->results);
    return ok;
}

bool pl_ranks_sum_summary(pl_ranks *ranks, pl_summary *summary, const pl_model *model, pl_longs *examples,
                          pl_error *err)
{
    if (!pl_ranks_meet(ranks, &(pl_vote){.topic = SUMMARY_TOPIC}, err))
        return false;
    pl_doubles packed = {0};
    pl_summary_pack(&packed, summary);
    pl_summary_free(summary);
    size_t longest = 0;
    size_t *counts = pl_new(size_t, ranks->count);
    memcpy(counts, pl_ranks_gather(ranks, &packed.count, sizeof packed.count), (size_t)ranks->count * sizeof *counts);
    for (int rank = 0; rank < ranks->count; rank++)
        longest = PL_MAX(longest, counts[rank]);
    while (packed.count < longest)
        pl_push(&packed, 0);
    const double *parts = pl_ranks_gather(ranks, packed.at, longest * sizeof *parts);
    for (int rank = 0; rank < ranks->count; rank++) {
        int64_t before = summary->examples;
        pl_summary_add_packed(summary, model, parts + (size_t)rank * longest, counts[rank]);
        if (examples)
            pl_push(examples, summary->examples - before);
    }
    free(counts);
    pl_release(&packed);
    return true;
}
