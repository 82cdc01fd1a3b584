/* What the examples of a batch have been told, so that training can stop between two stretches and go on exactly.
 *
 * An example's state is not stored. It is walked again from the start, without computing: its course depends only on
 * the scalars that it read, and its tensors only on what the last `truncate` carried over. Each example has an entry,
 * found by its id and content, so the slices and ranks that replay a batch need not be those that began it. */
#ifndef PL_JOURNAL_H
#define PL_JOURNAL_H

#include "batch/trace/trace.h"

/* A PL_VEC that is read from the start. */
typedef struct {
    float *at;
    size_t count, capacity, replayed;
} pl_journal_floats;

typedef struct pl_journal_entry pl_journal_entry;

/* All zeros is empty. */
typedef struct {
    int64_t stretches; /* that have ended */
    pl_names keys;
    PL_VEC(pl_journal_entry *) entries; /* by number in `keys` */
    /* In place of entries, the first release stored these for the whole batch, round after round. */
    pl_journal_floats reads, carried;
    bool by_round; /* those are what is replayed */
} pl_journal;

/* What one example waits for. */
typedef struct {
    const pl_graph *graph;
    const int32_t *slots;
    size_t count;
    float *floats; /* their values, end to end */
    bool stretch_ends;
} pl_awaited;

/* Before a batch starts, or starts again. Returns whether it may be cut into slices. */
bool pl_journal_rewind(pl_journal *journal);
/* Any thread may call it. NULL if the example is new to a batch that has begun. */
pl_journal_entry *pl_journal_entry_for(pl_journal *journal, const pl_trace_info *example, pl_error *err);
void pl_journal_note(pl_journal_entry *entry, const pl_awaited *awaited);
/* Fills the floats for a pause in this stretch, which has ended before. Fails if the example took another course. */
bool pl_journal_replay(pl_journal *journal, pl_journal_entry *entry, int64_t stretch, const pl_awaited *awaited,
                       pl_error *err);
/* Notes that an example was left out as bad. A replay computes nothing, and so would not find that again. */
void pl_journal_skip(pl_journal *journal, const pl_trace_info *example);
bool pl_journal_has_skipped(pl_journal *journal, const pl_trace_info *example);
/* Once all the examples have ended a stretch. */
void pl_journal_commit(pl_journal *journal);

/* After a commit: appends the entries, to be stored bit for bit. Those of several ranks may be joined. */
void pl_journal_put(const pl_journal *journal, pl_journal_floats *out);
bool pl_journal_take(pl_journal *journal, const float *floats, size_t count); /* false if they are damaged */

void pl_journal_clear(pl_journal *journal);
void pl_journal_free(pl_journal *journal);

#endif
