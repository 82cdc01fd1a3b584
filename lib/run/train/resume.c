#include "run/train/resume.h"

#include "batch/loader/batches.h"

#include <jansson.h>

/* Floats are stored by their bits, as they must come back exactly and need not be finite. */
static json_t *bits_of(const float *floats, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &floats[i], sizeof bits);
        if (json_array_append_new(array, json_integer(bits)))
            pl_out_of_memory(count * sizeof(json_int_t));
    }
    return array;
}

static void floats_from(const json_t *array, float *floats)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        uint32_t bits = (uint32_t)json_integer_value(json_array_get(array, i));
        memcpy(&floats[i], &bits, sizeof bits);
    }
}

void pl_train_memory_write(const pl_train_memory *memory, pl_checkpoint *checkpoint)
{
    const pl_train_order *order = &memory->order;
    const pl_journal *journal = &memory->journal;
    json_t *root = json_pack(
        "{sI sI sI sI sb sb ss sf sI sI so so}", "seed", (json_int_t)order->seed, "batch", (json_int_t)order->batch,
        "max_calls", (json_int_t)order->max_calls, "examples", (json_int_t)order->examples, "shuffle", order->shuffle,
        "by_length", order->by_length, "monitor", memory->monitor ? memory->monitor : "", "best", memory->best,
        "epochs_since_best", (json_int_t)memory->epochs_since_best, "stretches", (json_int_t)journal->stretches,
        "reads", bits_of(journal->reads.at, journal->stretches ? journal->reads.count : 0), "carried",
        bits_of(journal->carried.at, journal->carried.count));
    pl_journal_floats entries = {0};
    pl_journal_put(journal, &entries);
    json_object_set_new(root, "journal", bits_of(entries.at, entries.count));
    pl_release(&entries);
    free(checkpoint->training);
    checkpoint->training = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    if (!checkpoint->training)
        pl_out_of_memory(journal->reads.count * sizeof(json_int_t));
}

bool pl_train_memory_read(pl_train_memory *memory, const pl_checkpoint *checkpoint, pl_error *err)
{
    *memory = (pl_train_memory){.order = {.batch = PL_DEFAULT_BATCH, .shuffle = true}};
    if (!checkpoint->training)
        return true;
    json_int_t seed, batch, max_calls, examples, since_best, stretches;
    int shuffle, by_length;
    const char *monitor;
    json_t *reads, *carried;
    json_error_t why;
    json_t *root = json_loads(checkpoint->training, 0, &why);
    bool ok =
        root && !json_unpack_ex(root, &why, 0, "{sI sI sI sI sb sb ss sF sI sI so so}", "seed", &seed, "batch", &batch,
                                "max_calls", &max_calls, "examples", &examples, "shuffle", &shuffle, "by_length",
                                &by_length, "monitor", &monitor, "best", &memory->best, "epochs_since_best",
                                &since_best, "stretches", &stretches, "reads", &reads, "carried", &carried);
    if (ok) {
        memory->order = (pl_train_order){seed, PL_MAX(batch, 0), PL_MAX(max_calls, 0), examples, shuffle, by_length};
        memory->monitor = *monitor ? pl_copy_text(monitor) : NULL;
        memory->epochs_since_best = since_best;
        memory->journal.stretches = stretches;
        floats_from(reads, pl_extend(&memory->journal.reads, json_array_size(reads)));
        floats_from(carried, pl_extend(&memory->journal.carried, json_array_size(carried)));
        const json_t *stored = json_object_get(root, "journal");
        pl_journal_floats entries = {0};
        floats_from(stored, pl_extend(&entries, json_array_size(stored)));
        ok = pl_journal_take(&memory->journal, entries.at, entries.count);
        pl_release(&entries);
    }
    json_decref(root);
    return ok || pl_fail(err, "the checkpoint's record of training is damaged: %s", why.text);
}

void pl_train_memory_free(pl_train_memory *memory)
{
    free(memory->monitor);
    pl_journal_free(&memory->journal);
}
