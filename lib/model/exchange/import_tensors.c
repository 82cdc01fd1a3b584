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

/* How the file numbers the words of one of the model's vocabularies. */
typedef struct {
    const char *list; /* from the options, or NULL */
    bool listed;      /* the file has its words; otherwise rows go by position */
    pl_names words;
    pl_ints sources; /* the file's row for each of the checkpoint's, or -1; empty if the two agree */
    int64_t in_common;
    bool has_unknown; /* its <unk> stands for the words that it lacks */
} vocab_match;

typedef struct {
    const char *expression; /* or NULL */
    bool skipped;
} param_rule;

typedef struct {
    pl_checkpoint *checkpoint;
    const pl_import_options *options;
    const pl_importer *importer;
    pl_tensor_file file;  /* the shards that have been read, and wait for the rest */
    pl_bytes label;       /* their paths */
    pl_tensor_file *next; /* the one that is being read */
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

static bool mentioned(const import_job *job, const char *path)
{
    for (size_t i = 0; i < job->checkpoint->model->params.count; i++)
        if (job->rules[i].expression && pl_mapping_mentions(job->rules[i].expression, path))
            return true;
    for (size_t i = 0; i < job->checkpoint->model->vocabs.count; i++)
        if (job->matches[i].list && pl_match_name(path, pl_str_of(job->matches[i].list)))
            return true;
    return false;
}

/* The parameter that a tensor is named after, or -1. */
static int32_t namesake(const import_job *job, const char *path)
{
    const char *name = pl_name_in_group(path, "params");
    path = name ? name : path;
    const char *dot = strrchr(path, '.');
    return !dot || pl_match_name(path, pl_str_of(dot + 1)) == PL_NAME_WRAPPED
               ? index_of(job, PL_IS_PARAM, dot ? dot + 1 : path)
               : -1;
}

/* Leaves out what cannot be needed, such as the rest of a large model. */
static bool wanted(const char *path, void *context)
{
    import_job *job = context;
    pl_names_add(&job->next->names, pl_str_of(path));
    int32_t param = namesake(job, path);
    return (param >= 0 && !job->rules[param].skipped) ||
           index_of(job, PL_IS_VOCAB, pl_name_in_group(path, "vocab")) >= 0 || mentioned(job, path);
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
    int32_t unknown = pl_names_find(&match->words, pl_str_of(PL_UNKNOWN_ENTRY));
    match->has_unknown = unknown >= 0;
    match->in_common = pl_match_words(ours, &match->words, unknown, &match->sources);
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

/* Finds where the places along an axis come from, and makes `needed` the length that the tensor must have there. */
static bool align_axis(const import_job *job, size_t number, int axis, const int32_t **sources, int64_t *needed,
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
    *sources = match->sources.at;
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
    const int32_t *sources[PL_MAX_RANK] = {0};
    pl_shape needed = param->shape;
    for (int axis = 0; axis < needed.rank; axis++)
        if (!align_axis(job, number, axis, &sources[axis], &needed.dim[axis], err))
            return false;
    if (!needed.rank && pl_shape_size(&tensor->shape) == 1) /* MATLAB, for one, has no scalars */
        tensor->shape = needed;
    if (!pl_shape_equal(&tensor->shape, &needed))
        return fail_shape(&tensor->shape, &needed, err);
    if (!isfinite(pl_sum_of_squares(tensor->values, (size_t)pl_shape_size(&needed))))
        return pl_fail(err, "the file gives a weight that is not finite");
    pl_gather(tensor, sources, &param->shape, pl_weights_of(job->checkpoint, param));
    return true;
}

/* Returns 1 if the parameter was taken, 0 if it keeps its values, or -1. */
static int import_param(import_job *job, size_t number, pl_error *err)
{
    const char *name = job->checkpoint->model->params.at[number].name;
    const param_rule *rule = &job->rules[number];
    const pl_column *column = pl_tensor_find(&job->file.table, "params", name);
    column = column ? column : pl_table_find(&job->file.table, name);
    pl_each(other, &job->file.table.columns)
        if (!column && namesake(job, (*other)->name) == (int32_t)number)
            column = *other;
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
static void put_report(pl_bytes *report, const import_job *job)
{
    const pl_model *model = job->checkpoint->model;
    pl_each(path, &job->file.names.names)
        if (pl_name_in_group(path->at, "params") && namesake(job, path->at) < 0 && !mentioned(job, path->at))
            pl_printf(report, "%s: ignored /%s, which the model does not have\n", job->label.at, path->at);
    for (size_t i = 0; i < model->vocabs.count; i++) {
        const vocab_match *match = &job->matches[i];
        int64_t others = model->vocabs.at[i].size - match->in_common;
        if (!match->sources.count)
            continue;
        pl_printf(report, "%s: matched by word: the file has %" PRId64 " of the %" PRId64 " entries of %s",
                  job->label.at, match->in_common, model->vocabs.at[i].size, model->vocabs.at[i].name);
        if (others)
            pl_printf(report, "; the other %" PRId64 " %s", others,
                      match->has_unknown ? "got the weights of its " PL_UNKNOWN_ENTRY : "kept their weights");
        pl_printf(report, "\n");
    }
}

static bool import_params(import_job *job, pl_error *err)
{
    for (int32_t i = 0; i < (int32_t)job->checkpoint->model->vocabs.count; i++)
        if (!match_vocab(job, i, err))
            return false;
    int taken = 0;
    for (size_t i = 0; i < job->checkpoint->model->params.count; i++) {
        int status = import_param(job, i, err);
        if (status < 0)
            return false;
        taken += status;
        job->importer->taken[i] |= status;
    }
    put_report(job->importer->report, job);
    if (taken)
        return true;
    pl_error_set(err, "nothing was imported, as no tensor is named after a parameter (see --map)");
    return pl_tensor_file_list(&job->file, err);
}

static void free_file(pl_tensor_file *file)
{
    pl_table_free(&file->table);
    pl_names_free(&file->names);
    *file = (pl_tensor_file){0};
}

/* Imports the shards that wait, and forgets them. */
static bool import_shards(import_job *job, pl_error *err)
{
    bool ok = import_params(job, err) || pl_fail_in(err, "%s", job->label.at);
    for (size_t i = 0; i < job->checkpoint->model->vocabs.count; i++) {
        pl_names_free(&job->matches[i].words);
        pl_release(&job->matches[i].sources);
        job->matches[i] = (vocab_match){.list = job->matches[i].list};
    }
    pl_model_free(job->unbound);
    job->unbound = NULL;
    job->label.count = 0;
    free_file(&job->file);
    return ok;
}

static bool has_lists_of(const pl_table *table, const pl_table *other)
{
    pl_each(column, &other->columns) {
        const pl_column *same = pl_table_find(table, (*column)->name);
        if (pl_name_in_group((*column)->name, "vocab") &&
            !(same && pl_str_equal((pl_str){same->data.at, same->data.count},
                                   (pl_str){(*column)->data.at, (*column)->data.count})))
            return false;
    }
    return true;
}

/* Shards share their lists of words, and nothing else. */
static bool are_shards(const pl_tensor_file *a, const pl_tensor_file *b)
{
    pl_each(path, &b->names.names)
        if (!pl_name_in_group(path->at, "vocab") && pl_names_find(&a->names, *path) >= 0)
            return false;
    return has_lists_of(&a->table, &b->table) && has_lists_of(&b->table, &a->table);
}

static void add_shard(import_job *job, pl_tensor_file *shard, const char *path)
{
    pl_each(name, &shard->names.names)
        pl_names_add(&job->file.names, *name);
    pl_append(&job->file.table.columns, shard->table.columns.at, shard->table.columns.count);
    shard->table.columns.count = 0;
    pl_printf(&job->label, "%s%s", job->label.count ? ", " : "", path);
}

static bool read_file(import_job *job, const char *path, pl_error *err)
{
    pl_tensor_file next = {0};
    job->next = &next;
    bool hdf5 = pl_weights_format_of(path, job->options) == PL_WEIGHTS_HDF5;
    bool ok = (hdf5 ? pl_hdf5_read : pl_safetensors_read)(path, wanted, job, &next.table, err) &&
              (!job->label.count || are_shards(&job->file, &next) || import_shards(job, err));
    if (ok)
        add_shard(job, &next, path);
    job->next = NULL;
    free_file(&next);
    return ok;
}

bool pl_import_tensors(const pl_importer *importer, const pl_texts *paths, pl_error *err)
{
    const pl_model *model = importer->checkpoint->model;
    import_job job = {.checkpoint = importer->checkpoint,
                      .options = importer->options,
                      .importer = importer,
                      .matches = pl_new(vocab_match, model->vocabs.count),
                      .rules = pl_new(param_rule, model->params.count)};
    bool ok = take_options(&job, err);
    pl_each(path, paths)
        ok = ok && read_file(&job, *path, err);
    ok = ok && import_shards(&job, err);
    free(job.matches);
    free(job.rules);
    free_file(&job.file);
    pl_release(&job.label);
    pl_arena_free(&job.scratch);
    return ok;
}
