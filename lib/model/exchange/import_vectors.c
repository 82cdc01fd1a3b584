#include "base/value.h"
#include "model/exchange/import.h"
#include "model/exchange/rows.h"
#include "model/exchange/vectors.h"
#include "model/weights/tensors.h"

#include <inttypes.h>
#include <utf8proc.h>

static bool is_word_table(const pl_param *param)
{
    return param->shape.rank == 2 && param->axis_vocab[0] >= 0 && param->axis_vocab[1] < 0;
}

const pl_param *pl_word_table(const pl_model *model, const char *name, int64_t width, pl_error *err)
{
    const pl_param *found = NULL;
    int fitting = 0;
    pl_bytes tables = {0};
    pl_each(param, &model->params) {
        if (!is_word_table(param))
            continue;
        pl_printf(&tables, "%s%s[%s, %" PRId64 "]", tables.count ? ", " : "", param->name,
                  model->vocabs.at[param->axis_vocab[0]].name, param->shape.dim[1]);
        if ((!name || !strcmp(name, param->name)) && (!width || width == param->shape.dim[1])) {
            found = param;
            fitting++;
        }
    }
    if (!tables.count)
        pl_error_set(err, "the model has no parameter [VOCAB, WIDTH] for word vectors");
    else if (fitting > 1)
        pl_error_set(err, "choose a table with --table: the model has %s", tables.at);
    else if (!fitting && width)
        pl_error_set(err, "%s%s vectors of %" PRId64 " numbers: the model has %s", name ? name : "no table",
                     name ? " is not a table for" : " takes", width, tables.at);
    else if (!fitting)
        pl_error_set(err, "%s is not a table of word vectors: the model has %s", name, tables.at);
    pl_release(&tables);
    return fitting == 1 ? found : NULL;
}

/* Vectors that wait for the end of the file. */
typedef struct {
    pl_names words;
    pl_floats rows;
} vector_set;

/* White space around a word may be padding, or belong to it. */
typedef enum { UNFILLED, TRIMMED, AS_SPELLED } fill;

typedef struct {
    pl_checkpoint *checkpoint;
    const pl_import_options *options;
    pl_vector_reader *reader;
    size_t param, width;
    int32_t vocab;
    fill *filled;         /* by row */
    pl_names lower_forms; /* of the entries that have capitals */
    vector_set lowered, added;
    int64_t seen, exact, by_lower_form, repeated, not_text;
} import_job;

static float *row_of(const import_job *job, size_t row)
{
    return pl_weights_of(job->checkpoint, &job->checkpoint->model->params.at[job->param]) + row * job->width;
}

static pl_str lower_form(pl_str word, pl_bytes *scratch)
{
    scratch->count = 0;
    pl_reserve(scratch, 2 * word.length + 1); /* no letter grows by more than half */
    for (size_t i = 0; i < word.length;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate((const void *)(word.at + i), (ssize_t)(word.length - i), &code);
        if (length < 0)
            return word;
        scratch->count += (size_t)utf8proc_encode_char(utf8proc_tolower(code), (void *)(scratch->at + scratch->count));
        i += (size_t)length;
    }
    return (pl_str){scratch->at, scratch->count};
}

static void list_lower_forms(import_job *job)
{
    pl_bytes scratch = {0};
    pl_each(entry, &job->checkpoint->vocabs[job->vocab].names) {
        pl_str form = lower_form(*entry, &scratch);
        if (!pl_str_equal(form, *entry))
            pl_names_add(&job->lower_forms, form);
    }
    pl_release(&scratch);
}

/* The first vector of a word is the one that counts. */
static bool keep(import_job *job, vector_set *set, pl_str word, pl_error *err)
{
    size_t count = set->words.names.count;
    if ((size_t)pl_names_add(&set->words, word) < count) {
        job->repeated += set == &job->added;
        return true;
    }
    pl_floats_reserve(&set->rows, (count + 1) * job->width);
    return pl_vector_reader_numbers(job->reader, set->rows.at + count * job->width, err);
}

static bool take_vector(import_job *job, pl_str word, pl_error *err)
{
    if (pl_names_find(&job->lower_forms, word) >= 0 && !keep(job, &job->lowered, word, err))
        return false;
    const pl_names *entries = &job->checkpoint->vocabs[job->vocab];
    pl_str spelling = pl_vector_reader_spelling(job->reader, word);
    fill how = spelling.length == word.length || pl_names_find(entries, spelling) >= 0 ? AS_SPELLED : TRIMMED;
    int32_t row = pl_names_find(entries, how == AS_SPELLED ? spelling : word);
    if (row >= 0 && job->filled[row] < how) {
        job->exact += !job->filled[row];
        job->filled[row] = how;
        return pl_vector_reader_numbers(job->reader, row_of(job, (size_t)row), err);
    }
    job->repeated += row >= 0;
    if (row >= 0 || !job->options->add_words)
        return true;
    if (word.length && pl_utf8_prefix(word) == word.length)
        return keep(job, &job->added, word, err);
    job->not_text++;
    return true;
}

static bool read_vectors(import_job *job, pl_error *err)
{
    for (; !job->options->limit || job->seen < job->options->limit; job->seen++) {
        pl_str word;
        int status = pl_vector_reader_next(job->reader, &word, err);
        if (status <= 0)
            return !status;
        if (!take_vector(job, word, err))
            return false;
    }
    return true;
}

static void fill_from_lower_forms(import_job *job)
{
    const pl_names *entries = &job->checkpoint->vocabs[job->vocab];
    pl_bytes scratch = {0};
    for (size_t row = 0; row < entries->names.count; row++) {
        int32_t kept = pl_names_find(&job->lowered.words, lower_form(entries->names.at[row], &scratch));
        if (job->filled[row] || kept < 0)
            continue;
        memcpy(row_of(job, row), job->lowered.rows.at + (size_t)kept * job->width, job->width * sizeof(float));
        job->by_lower_form++;
    }
    pl_release(&scratch);
}

static void put_report(pl_bytes *report, const import_job *job, size_t entries)
{
    const pl_model *model = job->checkpoint->model;
    int64_t covered = job->exact + job->by_lower_form;
    pl_printf(report, "%s: %" PRId64 " vectors cover %" PRId64 " of the %zu entries of %s (%.1f%%)",
              model->params.at[job->param].name, job->seen, covered, entries, model->vocabs.at[job->vocab].name,
              100 * (double)covered / (double)entries);
    if (job->options->lower)
        pl_printf(report, ", %" PRId64 " of them in lower case", job->by_lower_form);
    if (job->options->add_words)
        pl_printf(report, "; added %zu words", job->added.words.names.count);
    if (job->repeated)
        pl_printf(report, "; ignored %" PRId64 " later vectors of the same words", job->repeated);
    if (job->not_text)
        pl_printf(report, "; ignored %" PRId64 " words that are blank or not UTF-8", job->not_text);
    pl_printf(report, "\n");
}

static bool run(import_job *job, const char *path, pl_bytes *report, pl_error *err)
{
    const pl_model *model = job->checkpoint->model;
    const pl_param *table = pl_word_table(model, job->options->table, pl_vector_reader_width(job->reader), err);
    if (!table)
        return pl_fail_in(err, "%s", path);
    job->param = (size_t)(table - model->params.at);
    job->width = (size_t)table->shape.dim[1];
    job->vocab = table->axis_vocab[0];
    size_t entries = (size_t)table->shape.dim[0];
    job->filled = pl_new(fill, entries);
    if (job->options->lower)
        list_lower_forms(job);
    if (!read_vectors(job, err))
        return false;
    fill_from_lower_forms(job);

    size_t added = job->added.words.names.count;
    if (!job->exact && !job->by_lower_form && !added)
        return pl_fail(err, "%s: none of its %" PRId64 " words is in the vocabulary %s; see --lower and --add-words",
                       path, job->seen, model->vocabs.at[job->vocab].name);
    if (added && !pl_checkpoint_add_words(job->checkpoint, job->vocab, &job->added.words, job->options->seed, err))
        return false;
    if (added)
        memcpy(row_of(job, entries), job->added.rows.at, added * job->width * sizeof(float));
    pl_printf(report, "%s: ", path);
    put_report(report, job, entries);
    return true;
}

static void free_set(vector_set *set)
{
    pl_names_free(&set->words);
    pl_floats_free(&set->rows);
}

bool pl_import_vectors(const pl_importer *importer, const char *path, pl_error *err)
{
    import_job job = {
        .checkpoint = importer->checkpoint, .options = importer->options, .reader = pl_vector_reader_open(path, err)};
    bool ok = job.reader && run(&job, path, importer->report, err);
    if (ok)
        importer->taken[job.param] = true;
    pl_vector_reader_free(job.reader);
    free(job.filled);
    pl_names_free(&job.lower_forms);
    free_set(&job.lowered);
    free_set(&job.added);
    return ok;
}
