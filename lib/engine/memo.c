#include "base/hash.h"
#include "engine/state.h"

enum { LEAST_ROOM = 4 << 20, MOST_ROOM = 1 << 28, FLOATS_FOR_AN_ENTRY = 32 }; /* floats */

void pl_memo_forget(pl_memo *memo)
{
    pl_hash_clear(&memo->table);
    memo->entries.count = memo->pending.count = 0;
    memo->used = memo->saved = memo->names = 0;
}

void pl_memo_free(pl_memo *memo)
{
    pl_hash_free(&memo->table);
    pl_release(&memo->entries);
    pl_release(&memo->pending);
}

/* The room is made after the first batch and in proportion to it, so that a run of one batch pays nothing. */
void pl_memo_begin(pl_engine *engine, int64_t epoch)
{
    pl_memo *memo = &engine->memo;
    if (!memo->room && engine->tasks.count && !engine->options.backward && !engine->options.literal)
        memo->room = PL_MIN(PL_MAX(LEAST_ROOM, engine->high_water), MOST_ROOM);
    /* A round that failed leaves entries without results. */
    if (!++memo->batch || epoch != engine->rng.epoch || memo->saved != memo->used)
        pl_memo_forget(memo);
}

static int64_t result_size(const pl_stage *stage, size_t result)
{
    return stage->program.ops.at[stage->program.results.at[result]].size;
}

static size_t hash_of(const pl_memo_key *key)
{
    uint64_t halves[2];
    memcpy(halves, key, sizeof halves);
    return pl_hash_step(pl_hash_step(0, halves[0]), halves[1]);
}

void pl_memo_expect(const pl_engine *engine, const pl_unit *unit, int32_t argument)
{
    pl_memo_key key = {unit->number, {engine->values.at[argument].identity.name}};
    pl_hash_prefetch(&engine->memo.table, hash_of(&key));
}

typedef struct {
    const pl_memo *memo;
    const pl_memo_key *key;
} wanted_entry;

static inline bool is_entry(const void *key, int32_t entry)
{
    const wanted_entry *wanted = key;
    return !memcmp(&wanted->memo->entries.at[entry].key, wanted->key, sizeof *wanted->key);
}

/* False if an argument has no name, or they depend on several words. */
static bool make_key(const pl_engine *engine, const int32_t *arguments, int32_t count, pl_memo_key *key, int32_t *word)
{
    for (int32_t i = 0; i < count; i++) {
        pl_identity identity = engine->values.at[arguments[i]].identity;
        if (!identity.name || (*word && identity.word && identity.word != *word))
            return false;
        *word = *word ? *word : identity.word;
        key->names[i] = identity.name;
    }
    return true;
}

static int32_t bring_back(pl_engine *engine, const pl_stage *stage, pl_memo_entry *entry, int32_t word)
{
    if (entry->batch == engine->memo.batch)
        return entry->first_value;
    entry->batch = engine->memo.batch;
    entry->first_value = (int32_t)engine->values.count;
    int64_t address = entry->address;
    for (size_t i = 0; i < stage->program.results.count; address += result_size(stage, i++))
        pl_push(&engine->values, (pl_engine_value){address, -1, .identity = {entry->first_name + (int32_t)i, word}});
    return entry->first_value;
}

int32_t pl_memo_recall(pl_engine *engine, const pl_unit *unit, const int32_t *arguments, int32_t count,
                       pl_identity *first)
{
    pl_memo *memo = &engine->memo;
    const pl_stage *stage = unit->common.stage;
    pl_memo_key key = {.unit = unit->number};
    int32_t word = 0;
    if (!make_key(engine, arguments, count, &key, &word))
        return -1;
    int32_t known = pl_hash_find(&memo->table, hash_of(&key), is_entry, &(wanted_entry){memo, &key});
    if (known >= 0)
        return bring_back(engine, stage, &memo->entries.at[known], word);

    /* The table counts too, or tiny results would never fill the room. */
    size_t results = stage->program.results.count;
    if (memo->used + unit->widest * (int64_t)results + FLOATS_FOR_AN_ENTRY * (int64_t)memo->entries.count > memo->room)
        return -1;
    *first = (pl_identity){memo->names + 1, word};
    pl_push(&memo->entries,
            (pl_memo_entry){key, (int32_t)memo->used, first->name, (int32_t)engine->values.count, memo->batch});
    pl_hash_add(&memo->table, hash_of(&key), is_entry, &(wanted_entry){memo, &key}, (int32_t)memo->entries.count - 1);
    for (size_t i = 0; i < results; i++, memo->names++) {
        pl_push(&memo->pending, (int64_t)(engine->values.count + i));
        pl_push(&memo->pending, result_size(stage, i));
        memo->used += result_size(stage, i);
    }
    return -1;
}

static bool copy_pending(pl_engine *engine, pl_error *err)
{
    const pl_memo *memo = &engine->memo;
    pl_device *device = engine->device;
    size_t runs = memo->pending.count / 2, floats = (size_t)(memo->used - memo->saved);
    if (device->methods->copy)
        return device->methods->copy(device, memo->pending.at, runs, memo->saved, err);
    pl_reserve(&engine->upload, floats);
    return device->methods->read(device, memo->pending.at, runs, engine->upload.at, err) &&
           device->methods->write(device, memo->saved, engine->upload.at, floats, err);
}

bool pl_memo_save(pl_engine *engine, pl_error *err)
{
    pl_memo *memo = &engine->memo;
    if (!memo->pending.count)
        return true;
    for (size_t i = 0; i < memo->pending.count; i += 2)
        memo->pending.at[i] = engine->values.at[memo->pending.at[i]].address;
    if (!copy_pending(engine, err))
        return false;
    memo->pending.count = 0;
    memo->saved = memo->used;
    return true;
}
