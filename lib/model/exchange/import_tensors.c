#include "base/descriptor.h"
#include "io/read/words.h"
#include "io/store/stream.h"
#include "model/exchange/compare.h"
#include "model/exchange/import.h"
#include "model/exchange/rows.h"
#include "model/exchange/safetensors.h"
#include "model/weights/loops.h"
#include "model/weights/tensors.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SNIFFED_BYTES = 4096 + 8 }; /* HDF5's signature may follow a block of the writer's own */

pl_weights_format pl_weights_format_of(const char *path)
{
    FILE *file = pl_is_regular_file(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return PL_WEIGHTS_HDF5;
    char bytes[SNIFFED_BYTES];
    pl_str start = {bytes, fread(bytes, 1, sizeof bytes, file)};
    (void)fclose(file);
    if (pl_safetensors_starts(start))
        return PL_WEIGHTS_SAFETENSORS;
    return memmem(start.at, start.length, "\211HDF\r\n", 6) ? PL_WEIGHTS_HDF5 : PL_WEIGHTS_VECTORS;
}

/* How the file numbers the words of one of the model's vocabularies. */
typedef struct {
    const char *list; /* from the options, or NULL */
    bool listed;      /* the file has its words; otherwise rows go by position */
    pl_names words;
    pl_ints places; /* each one's row in the checkpoint, or -1; empty if the two agree */
    int64_t in_common;
} vocab_match;

typedef struct {
    const char *expression; /* or NULL */
    bool skipped;
} param_rule;

typedef struct {
    pl_checkpoint *checkpoint;
    const pl_import_options *options;
    pl_tensor_file file;
    vocab_match *matches; /* by vocabulary */
    param_rule *rules;    /* by parameter */
    pl_model *unbound;    /* loaded if a vocabulary differs, to find the sizes that depend on one */
    pl_arena scratch;
} import_job;

static int32_t index_of(const import_job *job, pl_declared what, const char *name)
{
    return name ? pl_model_index(job->checkpoint->model, what, pl_str_of(name)) : -1;
}

/* Splits "NAME=REST", and returns the number of what NAME declares, or -1. */
static int32_t split_assignment(const import_job *job, const char *text, pl_declared what, const char **rest)
{
    size_t length = strcspn(text, "=");
    pl_symbol symbol = pl_model_find(job->checkpoint->model, pl_trim((pl_str){text, length}));
    *rest = text + length + 1;
    return text[length] && symbol.what == what ? symbol.index : -1;
}

static bool take_options(import_job *job, pl_error *err)
{
    const pl_model *model = job->checkpoint->model;
    const char *rest;
    pl_each(map, &job->options->maps) {
        int32_t param = split_assignment(job, *map, PL_IS_PARAM, &rest);
        if (param < 0 || job->rules[param].expression)
            return pl_fail(err, "--map '%s' must start with a parameter that no other map has, and '='", *map);
        job->rules[param].expression = rest;
    }
    pl_each(choice, &job->options->vocabs) {
        int32_t vocab = split_assignment(job, *choice, PL_IS_VOCAB, &rest);
        if (vocab < 0)
            return pl_fail(err, "--vocab '%s' must start with one of the model's vocabularies, and '='", *choice);
        job->matches[vocab].list = rest;
    }
    pl_each(pattern, &job->options->skips) {
        bool matched = false;
        for (size_t i = 0; i < model->params.count; i++)
            if (!fnmatch(*pattern, model->params.at[i].name, 0))
                matched = job->rules[i].skipped = true;
        if (!matched)
            return pl_fail(err, "--skip: no parameter matches '%s'", *pattern);
    }
    return true;
}

static bool mentioned(const pl_texts *texts, const char *word)
{
    pl_each(text, texts)
        if (strstr(*text, word))
            return true;
    return false;
}

/* Leaves out what cannot be needed, such as the rest of a large model. */
static bool wanted(const char *path, void *context)
{
    import_job *job = context;
    pl_names_add(&job->file.names, pl_str_of(path));
    const char *name = pl_name_in_group(path, "params");
    int32_t param = index_of(job, PL_IS_PARAM, name ? name : path);
    const char *slash = strrchr(path, '/');
    const char *last = slash ? slash + 1 : path;
    return (param >= 0 && !job->rules[param].skipped) ||
           index_of(job, PL_IS_VOCAB, pl_name_in_group(path, "vocab")) >= 0 || mentioned(&job->options->maps, last) ||
           mentioned(&job->options->vocabs, last);
}

static bool match_vocab(import_job *job, int32_t vocab, pl_error *err)
{
    vocab_match *match = &job->matches[vocab];
    const pl_column *column = pl_tensor_find(&job->file.table, "vocab", job->checkpoint->model->vocabs.at[vocab].name);
    if (match->list)
        column = *match->list ? pl_tensor_file_find(&job->file, pl_str_of(match->list), err) : NULL;
    if (!column)
        return !match->list || !*match->list;
    match->listed = true;
    if (!pl_vocab_read(column, &match->words, err))
        return false;
    if (job->options->add_words &&
        !pl_checkpoint_add_words(job->checkpoint, vocab, &match->words, job->options->seed, err))
        return false;
    const pl_names *ours = &job->checkpoint->vocabs[vocab];
    if (pl_first_difference(ours, &match->words) < 0)
        return true;
    pl_each(word, &match->words.names) {
        pl_push(&match->places, pl_names_find(ours, *word));
        match->in_common += pl_last(&match->places) >= 0;
    }
    if (!job->unbound)
        job->unbound = pl_model_load(&job->checkpoint->model->source, err);
    return job->unbound != NULL;
}

/* A list of words in the file that may be one of the model's vocabularies under another name. */
static const char *stray_vocab(const import_job *job)
{
    pl_each(path, &job->file.names.names) {
        const char *name = pl_name_in_group(path->at, "vocab");
        if (name && index_of(job, PL_IS_VOCAB, name) < 0)
            return path->at;
    }
    return NULL;
}

/* Finds where the tensor's places along an axis go, and makes `needed` the length that it must have there. */
static bool align_axis(const import_job *job, size_t number, int axis, const int32_t **places, int64_t *needed,
                       pl_error *err)
{
    const pl_model *model = job->checkpoint->model;
    int32_t vocab = model->params.at[number].axis_vocab[axis];
    if (vocab < 0)
        return !job->unbound || job->unbound->params.at[number].shape.dim[axis] == *needed ||
               pl_fail(err, "the file's vocabularies differ, and a size that is computed from one cannot be matched by "
                            "word; use --skip");
    const vocab_match *match = &job->matches[vocab];
    const char *name = model->vocabs.at[vocab].name;
    const char *stray = match->listed || match->list ? NULL : stray_vocab(job);
    if (stray)
        return pl_fail(err,
                       "the file has %s but no vocab/%s; match rows by word with --vocab %s=%s, or by position with "
                       "--vocab %s=",
                       stray, name, name, stray, name);
    if (match->listed)
        *needed = (int64_t)match->words.names.count;
    *places = match->places.at;
    return true;
}

static bool fail_shape(const pl_shape *found, const pl_shape *needed, pl_error *err)
{
    bool transposed =
        found->rank == 2 && needed->rank == 2 && found->dim[0] == needed->dim[1] && found->dim[1] == needed->dim[0];
    return pl_fail(err, "the file gives the shape %s, but %s is needed; %s", pl_show_shape(found).text,
                   pl_show_shape(needed).text, transposed ? "--map can transpose it" : "see --map and --skip");
}

static bool store(import_job *job, size_t number, pl_tensor *tensor, pl_error *err)
{
    const pl_param *param = &job->checkpoint->model->params.at[number];
    const int32_t *places[PL_MAX_RANK] = {0};
    pl_shape needed = param->shape;
    for (int axis = 0; axis < needed.rank; axis++)
        if (!align_axis(job, number, axis, &places[axis], &needed.dim[axis], err))
            return false;
    if (!needed.rank && pl_shape_size(&tensor->shape) == 1) /* MATLAB, for one, has no scalars */
        tensor->shape = needed;
    if (!pl_shape_equal(&tensor->shape, &needed))
        return fail_shape(&tensor->shape, &needed, err);
    if (!isfinite(pl_sum_of_squares(tensor->values, (size_t)pl_shape_size(&needed))))
        return pl_fail(err, "the file gives a weight that is not finite");
    pl_scatter(tensor, places, &param->shape, pl_weights_of(job->checkpoint, param));
    return true;
}

/* Returns 1 if the parameter was taken, 0 if it keeps its values, or -1. */
static int import_param(import_job *job, size_t number, pl_error *err)
{
    const char *name = job->checkpoint->model->params.at[number].name;
    const param_rule *rule = &job->rules[number];
    const pl_column *column = pl_tensor_find(&job->file.table, "params", name);
    column = column ? column : pl_table_find(&job->file.table, name);
    if (!rule->expression && (rule->skipped || !column))
        return 0;
    pl_tensor tensor;
    pl_arena_reset(&job->scratch);
    bool made = rule->expression ? pl_mapping_evaluate(rule->expression, &job->file, &job->scratch, &tensor, err)
                                 : pl_tensor_of_column(column, &job->scratch, &tensor, err);
    if (made && store(job, number, &tensor, err))
        return 1;
    pl_error_prefix(err, "%s", name);
    return -1;
}

/* Only what a user might not expect is reported. */
static void put_report(pl_bytes *report, const import_job *job, const char *kept)
{
    const pl_model *model = job->checkpoint->model;
    if (kept)
        pl_printf(report, "not imported, and so unchanged:%s\n", kept);
    pl_each(path, &job->file.names.names) {
        const char *name = pl_name_in_group(path->at, "params");
        if (name && index_of(job, PL_IS_PARAM, name) < 0 && !mentioned(&job->options->maps, name))
            pl_printf(report, "ignored /%s, which the model does not have\n", path->at);
    }
    for (size_t i = 0; i < model->vocabs.count; i++)
        if (job->matches[i].places.count)
            pl_printf(report, "matched by word: the file has %" PRId64 " of the %" PRId64 " entries of %s\n",
                      job->matches[i].in_common, model->vocabs.at[i].size, model->vocabs.at[i].name);
}

static bool import_all(import_job *job, pl_bytes *report, pl_error *err)
{
    for (int32_t i = 0; i < (int32_t)job->checkpoint->model->vocabs.count; i++)
        if (!match_vocab(job, i, err))
            return false;
    const pl_model *model = job->checkpoint->model;
    pl_bytes kept = {0};
    int taken = 0;
    int status = 0;
    for (size_t i = 0; status >= 0 && i < model->params.count; i++) {
        status = import_param(job, i, err);
        taken += status > 0;
        if (!status)
            pl_printf(&kept, " %s", model->params.at[i].name);
    }
    put_report(report, job, kept.at);
    pl_release(&kept);
    if (status < 0 || taken)
        return status >= 0;
    pl_error_set(err, "nothing was imported, as no tensor is named after a parameter (see --map)");
    return pl_tensor_file_list(&job->file, err);
}

bool pl_import_tensors(pl_checkpoint *checkpoint, const char *path, pl_weights_format format,
                       const pl_import_options *options, pl_bytes *report, pl_error *err)
{
    import_job job = {.checkpoint = checkpoint,
                      .options = options,
                      .matches = pl_new(vocab_match, checkpoint->model->vocabs.count),
                      .rules = pl_new(param_rule, checkpoint->model->params.count)};
    bool ok =
        take_options(&job, err) &&
        (format == PL_WEIGHTS_HDF5 ? pl_hdf5_read : pl_safetensors_read)(path, wanted, &job, &job.file.table, err) &&
        (import_all(&job, report, err) || pl_fail_in(err, "%s", path));
    pl_optimizer_forget(checkpoint);
    for (size_t i = 0; i < checkpoint->model->vocabs.count; i++) {
        pl_names_free(&job.matches[i].words);
        pl_release(&job.matches[i].places);
    }
    free(job.matches);
    free(job.rules);
    pl_model_free(job.unbound);
    pl_table_free(&job.file.table);
    pl_names_free(&job.file.names);
    pl_arena_free(&job.scratch);
    return ok;
}
