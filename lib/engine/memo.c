#include "engine/tape.h"

enum { LEAST_ROOM = 4 << 20 }; /* floats */

void pl_memo_forget(pl_memo *memo)
{
    pl_names_clear(&memo->keys);
    memo->entries.count = memo->pending.count = 0;
    memo->used = memo->saved = memo->names = 0;
}

void pl_memo_free(pl_memo *memo)
{
    pl_names_free(&memo->keys);
    pl_release(&memo->entries);
    pl_release(&memo->key);
    pl_release(&memo->pending);
}

/* The room is made after the first batch and in proportion to it, so that a run of one batch pays nothing. */
void pl_memo_begin(pl_engine *engine, int64_t epoch)
{
    pl_memo *memo = &engine->memo;
    if (!memo->room && engine->tasks.count && !engine->options.backward && !engine->options.literal)
        memo->room = PL_MAX(LEAST_ROOM, engine->high_water);
    if (epoch != engine->moment.epoch || memo->saved != memo->used) /* the second after a round that failed */
        pl_memo_forget(memo);
    memo->batch++;
}

static int64_t result_size(const pl_stage *stage, size_t result)
{
    return stage->program.ops.at[stage->program.results.at[result]].size;
}

/* Builds the task's key, unless an argument has no name or they depend on several words. */
static bool make_key(pl_engine *engine, const pl_unit *unit, const int32_t *arguments, int32_t count, int32_t *word)
{
    pl_ints *key = &engine->memo.key;
    *word = 0;
    key->count = 0;
    int32_t *names = pl_extend(key, (size_t)count + 2);
    for (int32_t i = 0; i < count; i++) {
        pl_identity identity = engine->values.at[arguments[i]].identity;
        if (!identity.name || (*word && identity.word && identity.word != *word))
            return false;
        *word = *word ? *word : identity.word;
        names[i] = identity.name;
    }
    memcpy(names + count, &unit->salt, sizeof unit->salt);
    return true;
}

int32_t pl_memo_recall(pl_engine *engine, const pl_unit *unit, const int32_t *arguments, int32_t count,
                       pl_identity *first)
{
    pl_memo *memo = &engine->memo;
    const pl_stage *stage = unit->blank.stage;
    int32_t word;
    if (!stage || !make_key(engine, unit, arguments, count, &word))
        return -1;
    pl_str key = {(const char *)memo->key.at, memo->key.count * sizeof *memo->key.at};
    size_t results = stage->program.results.count;
    int32_t next_value = (int32_t)engine->values.count;
    int32_t number = pl_names_find(&memo->keys, key);
    if (number >= 0) {
        pl_memo_entry *entry = &memo->entries.at[number];
        if (entry->batch == memo->batch)
            return entry->first_value;
        int64_t address = entry->address;
        for (size_t i = 0; i < results; address += result_size(stage, i++))
            pl_push(&engine->values, (pl_tape_value){address, -1, false, {entry->first_name + (int32_t)i, word}});
        entry->batch = memo->batch;
        return entry->first_value = next_value;
    }
    /* An entry's own bookkeeping counts too, or tiny results would never fill the room. */
    int64_t bookkeeping = (int64_t)(memo->entries.count * sizeof(pl_memo_entry));
    if (memo->used + unit->widest * (int64_t)results + bookkeeping > memo->room)
        return -1;
    pl_names_add(&memo->keys, key);
    pl_push(&memo->entries, (pl_memo_entry){memo->used, memo->names + 1, next_value, memo->batch});
    *first = (pl_identity){memo->names + 1, word};
    for (size_t i = 0; i < results; i++, memo->names++) {
        pl_push(&memo->pending, next_value + (int64_t)i);
        pl_push(&memo->pending, result_size(stage, i));
        memo->used += result_size(stage, i);
    }
    return -1;
}

bool pl_memo_save(pl_engine *engine, pl_error *err)
{
    pl_memo *memo = &engine->memo;
    pl_device *device = engine->device;
    size_t floats = (size_t)(memo->used - memo->saved);
    if (!memo->pending.count)
        return true;
    for (size_t i = 0; i < memo->pending.count; i += 2)
        memo->pending.at[i] = engine->values.at[memo->pending.at[i]].address;
    pl_reserve(&engine->upload, floats);
    if (!device->methods->read(device, memo->pending.at, memo->pending.count / 2, engine->upload.at, err) ||
        !device->methods->write(device, memo->saved, engine->upload.at, floats, err))
        return false;
    memo->pending.count = 0;
    memo->saved = memo->used;
    return true;
}
