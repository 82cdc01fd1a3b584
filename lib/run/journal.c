#include "run/journal.h"

/* Of a truncation's tensors, an example can only look at the scalars. */
static bool is_read(const pl_awaited *awaited, int64_t size)
{
    return !awaited->stretch_ends || size == 1;
}

void pl_journal_note(pl_journal *journal, const pl_awaited *awaited)
{
    const float *floats = awaited->floats;
    for (size_t i = 0; i < awaited->count; i++) {
        int64_t size = pl_slot_type(awaited->graph, awaited->slots[i])->size;
        if (is_read(awaited, size))
            pl_append(&journal->reads, floats, (size_t)size);
        floats += size;
    }
    if (awaited->stretch_ends) {
        journal->carried.count = 0;
        pl_append(&journal->carried, awaited->floats, awaited->float_count);
        journal->stretches_replayed = ++journal->stretches;
    }
}

static bool differs(pl_error *err)
{
    return pl_fail(err, "the checkpoint was saved in the middle of a batch, and these are not that batch's examples");
}

bool pl_journal_replay(pl_journal *journal, const pl_awaited *awaited, pl_error *err)
{
    float *floats = awaited->floats;
    for (size_t i = 0; i < awaited->count; i++) {
        int64_t size = pl_slot_type(awaited->graph, awaited->slots[i])->size;
        bool read = is_read(awaited, size);
        if (read && (size_t)size > journal->reads.count - journal->reads_replayed)
            return differs(err);
        while (size--)
            *floats++ = read ? journal->reads.at[journal->reads_replayed++] : 0;
    }
    journal->stretches_replayed += awaited->stretch_ends;
    if (pl_journal_replaying(journal))
        return true;
    if (journal->carried.count != awaited->float_count || journal->reads_replayed != journal->reads.count)
        return differs(err);
    for (size_t i = 0; i < awaited->float_count; i++)
        awaited->floats[i] = journal->carried.at[i];
    return true;
}

void pl_journal_clear(pl_journal *journal)
{
    journal->reads.count = journal->carried.count = journal->reads_replayed = 0;
    journal->stretches = journal->stretches_replayed = 0;
}

void pl_journal_free(pl_journal *journal)
{
    pl_release(&journal->reads);
    pl_release(&journal->carried);
}
