/* What the examples of a batch have been told, so that training can stop between two stretches and go on exactly.
 *
 * An example's state is not stored. It is walked again from the start, without computing: its course depends only on
 * the scalars that it read, and its tensors only on what the last `truncate` carried over. */
#ifndef PL_JOURNAL_H
#define PL_JOURNAL_H

#include "batch/graph/graph.h"

/* All zeros is empty. */
typedef struct {
    PL_VEC(float) reads, carried;
    int64_t stretches;
    size_t reads_replayed; /* these two trail the counts above while it is replayed */
    int64_t stretches_replayed;
} pl_journal;

typedef struct {
    const pl_graph *graph;
    const int32_t *slots;
    size_t count;
    float *floats; /* their values, end to end */
    size_t float_count;
    bool stretch_ends;
} pl_awaited;

static inline bool pl_journal_replaying(const pl_journal *journal)
{
    return journal->stretches_replayed < journal->stretches;
}

void pl_journal_note(pl_journal *journal, const pl_awaited *awaited);
/* Fills the floats. Fails if the examples are not the ones that were noted. */
bool pl_journal_replay(pl_journal *journal, const pl_awaited *awaited, pl_error *err);
void pl_journal_clear(pl_journal *journal);
void pl_journal_free(pl_journal *journal);

#endif
