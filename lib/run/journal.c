#include "run/journal.h"

#include "base/hash.h"

struct pl_journal_entry {
    uint64_t key;
    pl_journal_floats reads, carried;
    size_t committed;           /* of the reads; the rest are of the stretch at hand */
    pl_journal_floats carrying; /* out of the stretch at hand */
    bool in_use, skipped;
};

typedef struct {
    uint64_t key;
    uint32_t reads, carried; /* the floats that follow */
} stored_entry;
enum { HEADER_FLOATS = sizeof(stored_entry) / sizeof(float) };

static pl_journal_entry *find(const pl_journal *journal, uint64_t key)
{
    int32_t number = pl_names_find(&journal->keys, (pl_str){(const char *)&key, sizeof key});
    return number < 0 ? NULL : journal->entries.at[number];
}

/* An example that is in the batch twice takes the next key. */
static pl_journal_entry *add(pl_journal *journal, uint64_t key)
{
    while (find(journal, key))
        key++;
    pl_push(&journal->entries, pl_new(pl_journal_entry, 1));
    pl_names_add(&journal->keys, (pl_str){(const char *)&key, sizeof key});
    pl_last(&journal->entries)->key = key;
    return pl_last(&journal->entries);
}

bool pl_journal_rewind(pl_journal *journal)
{
    journal->by_round |= journal->stretches && !journal->entries.count;
    journal->reads.replayed = journal->carried.replayed = 0;
    pl_each(entry, &journal->entries) {
        pl_journal_entry *e = *entry;
        e->reads.count = e->committed;
        e->carrying.count = e->reads.replayed = e->carried.replayed = 0;
        e->in_use = false;
    }
    return !journal->by_round;
}

static bool differs(pl_error *err)
{
    return pl_fail(err, "the checkpoint was saved in the middle of a batch, and these are not that batch's examples");
}

pl_journal_entry *pl_journal_entry_for(pl_journal *journal, const pl_trace_info *example, pl_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    uint64_t key = pl_hash_step(pl_hash_bytes(example->packed.at, example->packed.length), (uint64_t)example->id);
    PL_HOLD(&lock);
    pl_journal_entry *entry;
    while ((entry = find(journal, key)) && entry->in_use)
        key++;
    if (!entry && journal->stretches && !journal->by_round) {
        differs(err);
        return NULL;
    }
    entry = entry ? entry : add(journal, key);
    entry->in_use = true;
    return entry;
}

static uint64_t key_of_skipped(const pl_trace_info *example)
{
    return pl_hash_step(pl_hash_step(UINT64_MAX, (uint64_t)example->id), (uint64_t)example->line);
}

void pl_journal_skip(pl_journal *journal, const pl_trace_info *example)
{
    if (!pl_journal_has_skipped(journal, example))
        add(journal, key_of_skipped(example))->skipped = true;
}

bool pl_journal_has_skipped(pl_journal *journal, const pl_trace_info *example)
{
    pl_journal_entry *entry = find(journal, key_of_skipped(example));
    return entry && (entry->skipped = true);
}

/* Of a truncation's tensors, an example can only look at the scalars. */
static bool is_read(const pl_awaited *awaited, size_t size)
{
    return !awaited->stretch_ends || size == 1;
}

void pl_journal_note(pl_journal_entry *entry, const pl_awaited *awaited)
{
    const float *floats = awaited->floats;
    for (size_t i = 0; i < awaited->count; i++) {
        size_t size = (size_t)pl_slot_type(awaited->graph, awaited->slots[i])->size;
        if (is_read(awaited, size))
            pl_append(&entry->reads, floats, size);
        floats += size;
    }
    entry->carrying.count = 0;
    if (awaited->stretch_ends)
        pl_append(&entry->carrying, awaited->floats, (size_t)(floats - awaited->floats));
}

static bool copy_next(float *to, size_t count, pl_journal_floats *from)
{
    if (count > from->count - from->replayed)
        return false;
    while (count--)
        *to++ = from->at[from->replayed++];
    return true;
}

bool pl_journal_replay(pl_journal *journal, pl_journal_entry *entry, int64_t stretch, const pl_awaited *awaited,
                       pl_error *err)
{
    pl_journal_floats *reads = journal->by_round ? &journal->reads : &entry->reads;
    pl_journal_floats *carried = journal->by_round ? &journal->carried : &entry->carried;
    bool last = awaited->stretch_ends && stretch + 1 == journal->stretches;
    float *floats = awaited->floats;
    for (size_t i = 0; i < awaited->count; i++) {
        size_t size = (size_t)pl_slot_type(awaited->graph, awaited->slots[i])->size;
        memset(floats, 0, size * sizeof *floats);
        if ((is_read(awaited, size) && !copy_next(floats, size, reads)) || (last && !copy_next(floats, size, carried)))
            return differs(err);
        floats += size;
    }
    if (journal->by_round)
        pl_journal_note(entry, awaited);
    return true;
}

void pl_journal_commit(pl_journal *journal)
{
    journal->stretches++;
    pl_each(entry, &journal->entries) {
        pl_journal_entry *e = *entry;
        e->committed = e->reads.count;
        e->carried.count = 0;
        pl_append(&e->carried, e->carrying.at, e->carrying.count);
        e->carrying.count = 0;
    }
    journal->reads.count = journal->carried.count = 0;
    journal->by_round = false;
}

void pl_journal_put(const pl_journal *journal, pl_journal_floats *out)
{
    for (size_t i = 0; journal->stretches && !journal->by_round && i < journal->entries.count; i++) {
        const pl_journal_entry *e = journal->entries.at[i];
        stored_entry stored = {e->key, (uint32_t)e->committed, (uint32_t)e->carried.count};
        if (!e->in_use && !e->skipped) /* another rank has it */
            continue;
        memcpy(pl_extend(out, HEADER_FLOATS), &stored, sizeof stored);
        pl_append(out, e->reads.at, stored.reads);
        pl_append(out, e->carried.at, stored.carried);
    }
}

bool pl_journal_take(pl_journal *journal, const float *floats, size_t count)
{
    while (count >= HEADER_FLOATS) {
        stored_entry stored;
        memcpy(&stored, floats, sizeof stored);
        size_t length = (size_t)HEADER_FLOATS + stored.reads + stored.carried;
        if (length > count)
            return false;
        pl_journal_entry *entry = add(journal, stored.key);
        entry->committed = stored.reads;
        entry->in_use = true;
        pl_append(&entry->reads, floats + HEADER_FLOATS, stored.reads);
        pl_append(&entry->carried, floats + HEADER_FLOATS + stored.reads, stored.carried);
        floats += length;
        count -= length;
    }
    return !count;
}

void pl_journal_clear(pl_journal *journal)
{
    pl_each(entry, &journal->entries) {
        pl_release(&(*entry)->reads);
        pl_release(&(*entry)->carried);
        pl_release(&(*entry)->carrying);
        free(*entry);
    }
    pl_names_clear(&journal->keys);
    journal->entries.count = journal->reads.count = journal->carried.count = 0;
    journal->stretches = 0;
    journal->by_round = false;
}

void pl_journal_free(pl_journal *journal)
{
    pl_journal_clear(journal);
    pl_names_free(&journal->keys);
    pl_release(&journal->entries);
    pl_release(&journal->reads);
    pl_release(&journal->carried);
}
