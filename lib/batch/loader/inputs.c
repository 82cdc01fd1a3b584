#include "batch/loader/inputs.h"

#include "batch/loader/order.h"
#include "batch/trace/hash.h"
#include "model/lang/model.h"

static const char *note_of(const pl_table_reader *reader, const char *name)
{
    const char *text = pl_header_get(pl_table_reader_header(reader), name);
    return text ? text : "";
}

static bool read_source(const pl_table_reader *reader, pl_source *source, pl_error *err)
{
    return pl_source_from_json(source, note_of(reader, "model"), err) ||
           pl_fail_in(err, "%s", pl_table_reader_name(reader));
}

static bool check_same_model(const pl_inputs *inputs, const pl_table_reader *later, pl_error *err)
{
    const pl_table_reader *first = inputs->readers.at[0];
    if (!strcmp(note_of(first, "model"), note_of(later, "model")))
        return true;
    pl_source source = {0};
    pl_model *a = pl_model_load(&inputs->source, err);
    pl_model *b = a && read_source(later, &source, err) ? pl_model_load(&source, err) : NULL;
    bool same = b && pl_model_same(a, pl_table_reader_name(first), b, pl_table_reader_name(later), err);
    pl_model_free(a);
    pl_model_free(b);
    pl_source_free(&source);
    return same;
}

bool pl_inputs_open(pl_inputs *inputs, const char *const *paths, size_t count, const char *kinds, pl_error *err)
{
    inputs->taped = inputs->batched = true;
    for (size_t i = 0; i < count; i++) {
        pl_table_reader *reader = pl_table_reader_open(paths[i], kinds, err);
        if (!reader)
            return false;
        pl_push(&inputs->readers, reader);
        inputs->batched = inputs->batched && strcmp(note_of(reader, "kind"), "traces") != 0;
        inputs->taped = inputs->taped && !strcmp(note_of(reader, "kind"), "tape");
        if (i ? !check_same_model(inputs, reader, err) : !read_source(reader, &inputs->source, err))
            return false;
    }
    return count || pl_fail(err, "there is no input");
}

static void note_batch_sizes(pl_inputs *inputs, const pl_table *frame)
{
    pl_error unwanted;
    const pl_column *sizes = pl_table_require(frame, "batch_size", PL_I32, PL_EACH, 1, &unwanted);
    for (size_t i = 0; sizes && i < sizes->rows; i++)
        inputs->largest_batch = PL_MAX(inputs->largest_batch, ((const int32_t *)(const void *)sizes->data.at)[i]);
}

static bool survey_one(pl_inputs *inputs, pl_table_reader *reader, size_t memory, bool hash, pl_table *all, bool *fits,
                       pl_error *err)
{
    if (pl_table_reader_examples(reader) < 0 && !pl_table_reader_spool(reader, err))
        return false;
    pl_table frame = {0};
    int status;
    for (int64_t first = 0; (status = pl_table_reader_next(reader, &frame, err)) > 0;
         first += (int64_t)frame.examples) {
        pl_push(&inputs->blocks, (pl_input_block){reader, first, (int64_t)frame.examples});
        note_batch_sizes(inputs, &frame);
        if (hash)
            inputs->hash = pl_traces_hash(inputs->hash, &frame);
        *fits = *fits && pl_table_bytes(all) + pl_table_bytes(&frame) <= memory;
        if (*fits && !pl_table_copy_examples(all, &frame, 0, frame.examples, err))
            break;
    }
    pl_table_free(&frame);
    return status == 0;
}

bool pl_inputs_survey(pl_inputs *inputs, size_t memory, bool hash, pl_table *all, bool *fits, pl_error *err)
{
    inputs->surveyed = *fits = true;
    pl_each(reader, &inputs->readers)
        if (!survey_one(inputs, *reader, memory, hash, all, fits, err))
            return false;
    if (!*fits)
        pl_table_clear(all);
    return true;
}

void pl_inputs_restart(pl_inputs *inputs, bool shuffle, uint64_t key)
{
    inputs->next = 0;
    pl_permutation(&inputs->order, inputs->blocks.count, shuffle, key);
}

bool pl_inputs_read(pl_inputs *inputs, pl_table *frame, bool *ended, pl_error *err)
{
    if (inputs->surveyed) {
        const pl_input_block *block = &inputs->blocks.at[inputs->order.at[inputs->next++]];
        *ended = inputs->next == inputs->blocks.count;
        return pl_table_reader_range(block->reader, block->first, block->count, frame, err);
    }
    int status = pl_table_reader_next(inputs->readers.at[inputs->next], frame, err);
    if (status == 0) {
        pl_table_clear(frame);
        inputs->next++;
        inputs->read_before = inputs->read;
    } else if (status > 0) {
        inputs->read += (int64_t)frame->examples;
        if (inputs->skipped)
            pl_skipped_read(inputs->skipped, frame, inputs->read_before);
    }
    *ended = inputs->next == inputs->readers.count;
    return status >= 0;
}

bool pl_inputs_wait(pl_inputs *inputs, double seconds)
{
    return inputs->surveyed || pl_table_reader_wait(inputs->readers.at[inputs->next], seconds);
}

int64_t pl_inputs_examples(const pl_inputs *inputs)
{
    int64_t sum = 0;
    pl_each(reader, &inputs->readers) {
        int64_t examples = pl_table_reader_examples(*reader);
        if (examples < 0 || __builtin_add_overflow(sum, examples, &sum))
            return -1;
    }
    return sum;
}

void pl_inputs_close(pl_inputs *inputs)
{
    pl_each(reader, &inputs->readers)
        pl_table_reader_free(*reader);
    pl_release(&inputs->readers);
    pl_release(&inputs->blocks);
    pl_release(&inputs->order);
    pl_source_free(&inputs->source);
}
