/* A checkpoint as a table with no examples: /params, /vocab, /counters, /moment1 and /moment2 where not zero, and
 * /folder if it started from a published model. */
#include "base/descriptor.h"
#include "io/store/stream.h"
#include "model/weights/checkpoint.h"
#include "model/weights/loops.h"
#include "model/weights/tensors.h"

#include <math.h>

static const char *const moment_groups[PL_MAX_MOMENTS] = {"moment1", "moment2"};

static const struct {
    const char *name;
    size_t offset;
} counters[] = {
    {"epochs", offsetof(pl_checkpoint, epochs)},
    {"steps", offsetof(pl_checkpoint, steps)},
    {"batches_into_epoch", offsetof(pl_checkpoint, batches_into_epoch)},
    {"optimizer_steps", offsetof(pl_checkpoint, optimizer_steps)},
    {"schedule_step", offsetof(pl_checkpoint, optimizer.schedule_step)},
    {"schedule_epoch", offsetof(pl_checkpoint, optimizer.schedule_epoch)},
};

static void describe(const pl_checkpoint *checkpoint, pl_header *header)
{
    pl_bytes text = {0};
    pl_header_set(header, "kind", "checkpoint");
    pl_source_put_json(&text, &checkpoint->model->source);
    pl_header_set(header, "model", text.at);
    text.count = 0;
    pl_put_constants_json(&text, checkpoint->model->constants.at, checkpoint->model->constants.count);
    pl_header_set(header, "constants", text.at);
    text.count = 0;
    pl_optimizer_put(&text, checkpoint);
    pl_header_set(header, "optimizer", text.at);
    if (checkpoint->training)
        pl_header_set(header, "training", checkpoint->training);
    pl_release(&text);
}

static void lend(pl_table *table, const char *group, const pl_param *param, const pl_floats *buffer)
{
    pl_column *column = pl_tensor_add(table, group, param->name, PL_F32, &param->shape);
    pl_column_lend(column, buffer->at + param->offset, (size_t)pl_row_count(&param->shape));
}

static bool tabulate(const pl_checkpoint *checkpoint, pl_table *table, pl_error *err)
{
    const pl_model *model = checkpoint->model;
    if (checkpoint->lacks_moments)
        return pl_fail(err, "a checkpoint that was loaded without its optimiser's state cannot be saved");
    pl_each(param, &model->params) {
        size_t count = (size_t)pl_shape_size(&param->shape);
        if (!isfinite(pl_sum_of_squares(pl_weights_of(checkpoint, param), count)))
            return pl_fail(err, "%s has a weight that is not finite, so the checkpoint is not written", param->name);
        lend(table, "params", param, &checkpoint->weights);
        for (int i = 0; i < PL_MAX_MOMENTS; i++)
            if (checkpoint->moments[i].at && !pl_all_zero(checkpoint->moments[i].at + param->offset, count))
                lend(table, moment_groups[i], param, &checkpoint->moments[i]);
    }
    for (size_t i = 0; i < model->vocabs.count; i++) {
        pl_column *column = pl_tensor_add(table, "vocab", model->vocabs.at[i].name, PL_TEXT, &(pl_shape){.rank = 1});
        pl_each(entry, &checkpoint->vocabs[i].names)
            pl_column_add_text(column, *entry);
    }
    pl_each(file, &checkpoint->folder)
        pl_column_add_text(pl_tensor_add(table, "folder", file->name, PL_TEXT, &(pl_shape){.rank = 1}),
                           pl_str_of(file->text));
    for (size_t i = 0; i < PL_COUNT(counters); i++)
        pl_column_append(pl_tensor_add(table, "counters", counters[i].name, PL_I64, &(pl_shape){0}),
                         (const char *)checkpoint + counters[i].offset, 1);
    return true;
}

bool pl_checkpoint_save(const pl_checkpoint *checkpoint, const char *path, pl_error *err)
{
    pl_header header = {0};
    pl_table table = {0};
    describe(checkpoint, &header);
    pl_table_writer *writer = pl_table_writer_open(path, &header, err);
    bool ok = writer && tabulate(checkpoint, &table, err) && pl_table_writer_put(writer, &table, err) &&
              pl_table_writer_finish(writer, err);
    pl_table_writer_free(writer);
    pl_table_free(&table);
    pl_header_free(&header);
    return ok;
}

pl_model *pl_header_model(const pl_header *header, pl_error *err)
{
    const char *json = pl_header_get(header, "model");
    pl_source source = {0};
    bool ok = json ? pl_source_from_json(&source, json, err) : pl_fail(err, "it does not hold its model");
    pl_model *model = ok ? pl_model_load(&source, err) : NULL;
    pl_source_free(&source);
    return model;
}

bool pl_vocab_read(const pl_column *column, pl_names *entries, pl_error *err)
{
    if (column->dtype != PL_TEXT)
        return pl_fail(err, "/%s is not a list of strings", column->name);
    for (size_t row = 0; row < column->rows; row++)
        if ((size_t)pl_names_add(entries, pl_column_text(column, row)) != row)
            return pl_fail(err, "/%s has '%.*s' twice", column->name, PL_STR_ARG(pl_column_text(column, row)));
    return true;
}

static bool take_vocab(const pl_vocab *vocab, const pl_table *table, pl_names *entries, pl_error *err)
{
    const pl_column *column = pl_tensor_find(table, "vocab", vocab->name);
    if (!column)
        return pl_fail(err, "/vocab/%s is missing", vocab->name);
    if (!pl_vocab_read(column, entries, err))
        return false;
    return vocab->closed || pl_names_find(entries, pl_str_of(PL_UNKNOWN_ENTRY)) == 0 ||
           pl_fail(err, "/vocab/%s does not start with " PL_UNKNOWN_ENTRY, vocab->name);
}

static bool take_model(pl_checkpoint *checkpoint, const pl_header *header, const pl_table *table, pl_error *err)
{
    checkpoint->model = pl_header_model(header, err);
    if (!checkpoint->model)
        return false;
    checkpoint->vocabs = pl_new(pl_names, checkpoint->model->vocabs.count);
    for (size_t i = 0; i < checkpoint->model->vocabs.count; i++)
        if (!take_vocab(&checkpoint->model->vocabs.at[i], table, &checkpoint->vocabs[i], err))
            return false;
    return pl_checkpoint_bind(checkpoint, err);
}

/* Applies every line that it can, and gives the last failure. */
static bool apply_settings(pl_checkpoint *checkpoint, const char *settings, pl_error *err)
{
    char *lines = pl_copy_text(settings ? settings : "");
    bool ok = true;
    for (char *rest = lines, *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, " ");
        ok &= !*name || pl_optimizer_set(checkpoint, name, value ? value : "", err);
    }
    free(lines);
    return ok;
}

static bool take_settings(pl_checkpoint *checkpoint, const pl_header *header, pl_error *err)
{
    const char *training = pl_header_get(header, "training");
    checkpoint->training = training ? pl_copy_text(training) : NULL;
    return apply_settings(checkpoint, pl_header_get(header, "optimizer"), err) ||
           pl_fail_in(err, "the stored optimiser");
}

void pl_checkpoint_copy_progress(pl_checkpoint *to, const pl_checkpoint *from)
{
    pl_bytes settings = {0};
    pl_optimizer_put(&settings, from);
    apply_settings(to, settings.at, &(pl_error){0});
    pl_release(&settings);
    for (size_t i = 0; i < PL_COUNT(counters); i++)
        memcpy((char *)to + counters[i].offset, (const char *)from + counters[i].offset, sizeof(int64_t));
    to->training = from->training ? pl_copy_text(from->training) : NULL;
    pl_header_copy(&to->folder, &from->folder);
}

static void take_folder(pl_checkpoint *checkpoint, const pl_table *table)
{
    pl_each(column, &table->columns) {
        const char *name = pl_name_in_group((*column)->name, "folder");
        if (name && (*column)->dtype == PL_TEXT && (*column)->rows == 1)
            pl_header_set(&checkpoint->folder, name, pl_column_text(*column, 0).at);
    }
}

static bool take_counters(pl_checkpoint *checkpoint, const pl_table *table, pl_error *err)
{
    for (size_t i = 0; i < PL_COUNT(counters); i++) {
        const pl_column *column = pl_tensor_find(table, "counters", counters[i].name);
        int64_t count = -1;
        if (column && column->dtype == PL_I64 && column->data.count == sizeof count)
            memcpy(&count, column->data.at, sizeof count);
        if (count < 0 || count > INT64_MAX / 2)
            return pl_fail(err, "/counters/%s is missing, or is not a count of type int64", counters[i].name);
        memcpy((char *)checkpoint + counters[i].offset, &count, sizeof count);
    }
    return true;
}

static float *moment_of(pl_checkpoint *checkpoint, int moment, const pl_param *param)
{
    pl_floats_reserve(&checkpoint->moments[moment], (size_t)checkpoint->model->weight_count);
    return checkpoint->moments[moment].at + param->offset;
}

/* Tensors that were read in place are only checked. */
static bool take_tensors(pl_checkpoint *checkpoint, const pl_table *table, pl_error *err)
{
    pl_each(param, &checkpoint->model->params) {
        const pl_column *column = pl_tensor_find(table, "params", param->name);
        if (!column)
            return pl_fail(err, "/params/%s is missing", param->name);
        if (!pl_tensor_read(column, &param->shape, pl_weights_of(checkpoint, param), err))
            return false;
        for (int i = 0; i < PL_MAX_MOMENTS; i++) {
            column = pl_tensor_find(table, moment_groups[i], param->name);
            if (column && !pl_tensor_read(column, &param->shape, moment_of(checkpoint, i, param), err))
                return false;
        }
    }
    return true;
}

static void *place_vocabs(const pl_column *column, void *context)
{
    (void)context;
    return pl_name_in_group(column->name, "vocab") ? PL_KEEP_ROWS : PL_SKIP_ROWS;
}

/* The parameter that the column holds as it is in memory, or NULL. */
static const pl_param *param_for(const pl_model *model, const pl_column *column, const char *name)
{
    pl_symbol symbol = pl_model_find(model, pl_str_of(name));
    pl_shape shape;
    pl_error ignored;
    if (symbol.what != PL_IS_PARAM || column->dtype != PL_F32 || !pl_tensor_shape(column, &shape, &ignored))
        return NULL;
    return pl_shape_equal(&shape, &model->params.at[symbol.index].shape) ? &model->params.at[symbol.index] : NULL;
}

static void *place_tensors(const pl_column *column, void *context)
{
    pl_checkpoint *checkpoint = context;
    const pl_model *model = checkpoint->model;
    for (int i = 0; i < PL_MAX_MOMENTS; i++) {
        const char *name = pl_name_in_group(column->name, moment_groups[i]);
        if (name && checkpoint->lacks_moments)
            return PL_SKIP_ROWS;
        const pl_param *param = name && model ? param_for(model, column, name) : NULL;
        if (param)
            return moment_of(checkpoint, i, param);
    }
    if (model && pl_name_in_group(column->name, "vocab"))
        return PL_SKIP_ROWS;
    const char *name = pl_name_in_group(column->name, "params");
    const pl_param *param = name && model ? param_for(model, column, name) : NULL;
    return param ? pl_weights_of(checkpoint, param) : PL_KEEP_ROWS;
}

static bool read_pass(pl_checkpoint *checkpoint, const char *path, bool tensors, pl_error *err)
{
    pl_table_reader *reader = pl_table_reader_open(path, "checkpoint", err);
    if (!reader)
        return false;
    const pl_header *header = pl_table_reader_header(reader);
    pl_table table = {0};
    pl_table_reader_place(reader, tensors ? place_tensors : place_vocabs, checkpoint);
    bool read = pl_table_reader_rest(reader, &table, err);
    bool ok = read &&
              (checkpoint->model ||
               (take_model(checkpoint, header, &table, err) && take_settings(checkpoint, header, err))) &&
              (!tensors || (take_tensors(checkpoint, &table, err) && take_counters(checkpoint, &table, err)));
    if (ok)
        take_folder(checkpoint, &table);
    if (read && !ok)
        pl_error_prefix(err, "%s", pl_table_reader_name(reader));
    pl_table_free(&table);
    pl_table_reader_free(reader);
    return ok;
}

pl_checkpoint *pl_checkpoint_load(const char *path, bool with_moments, pl_error *err)
{
    pl_checkpoint *checkpoint = pl_new(pl_checkpoint, 1);
    checkpoint->lacks_moments = !with_moments;
    /* The vocabularies decide where the weights go. Reading them first saves a copy, but a pipe has only one pass. */
    if ((!pl_is_regular_file(path) || read_pass(checkpoint, path, false, err)) &&
        read_pass(checkpoint, path, true, err))
        return checkpoint;
    pl_checkpoint_free(checkpoint);
    return NULL;
}

static bool take_pieces(pl_model *model, pl_table_reader *reader, pl_error *err)
{
    pl_table table = {0};
    pl_table_reader_place(reader, place_vocabs, NULL);
    bool ok = pl_table_reader_rest(reader, &table, err);
    pl_each(vocab, &model->vocabs)
        if (ok && vocab->pretrained && !take_vocab(vocab, &table, &vocab->given, err))
            ok = pl_fail_in(err, "%s", pl_table_reader_name(reader));
    pl_table_free(&table);
    return ok;
}

pl_model *pl_checkpoint_model(const char *path, pl_error *err)
{
    pl_table_reader *reader = pl_table_reader_open(path, "checkpoint", err);
    pl_model *model = reader ? pl_header_model(pl_table_reader_header(reader), err) : NULL;
    if (reader && !model)
        pl_error_prefix(err, "%s", pl_table_reader_name(reader));
    bool pretrained = false;
    for (size_t i = 0; model && i < model->vocabs.count; i++)
        pretrained |= model->vocabs.at[i].pretrained;
    if (pretrained && !take_pieces(model, reader, err)) {
        pl_model_free(model);
        model = NULL;
    }
    pl_table_reader_free(reader);
    return model;
}
