/* Loads, makes, describes and saves models. */
#include "api/api.h"

#include "base/clock.h"
#include "base/hash.h"
#include "model/pretrained/pretrained.h"

#include <stdio.h>

const char *pleat_version(void)
{
    return PLEAT_VERSION;
}

static void pass_on(const char *message, pleat_error *error)
{
    if (error)
        snprintf(error->text, sizeof error->text, "%s", message);
}

static bool load_plugin(void *path, pl_error *err)
{
    return pl_api_given(path, "the path", err) && pl_plugin_load(path, err);
}

bool pleat_load_plugin(const char *path, pleat_error *error)
{
    return pl_api_guard(load_plugin, (void *)path, error);
}

static bool take_options(pleat_model *model, void *request, pl_error *err)
{
    pleat_options options = request ? *(const pleat_options *)request : (pleat_options){0};
    options.device = pl_copy_text(options.device ? options.device : "cpu");
    model->options = options;
    model->precision = options.bf16 ? PL_BF16 : PL_FLOAT32;
    int threads = options.threads == -2 ? PL_MIN(pl_available_threads(), PL_MOST_USUAL_THREADS) : options.threads;
    model->pool = pl_pool_new(threads < 0 ? 0 : PL_MAX(threads, 1), err);
    return model->pool;
}

/* Opening a session checks the cells and the device, so that those mistakes show at once. */
static bool try_out(pleat_model *model, void *request, pl_error *err)
{
    (void)request;
    bool ok = pl_api_start_batch(model, PLEAT_PREDICT, err);
    model->state = PL_BATCH_NONE;
    return ok;
}

static pleat_model *open_model(pl_api_body *get_checkpoint, const void *from, const pleat_options *options,
                               pleat_error *error)
{
    pleat_model *model = calloc(1, sizeof *model);
    if (!model || !(model->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0))) {
        pass_on("out of memory", error);
        free(model);
        return NULL;
    }
    model->generation = (uint32_t)pl_random((uintptr_t)model, (uint64_t)(pl_seconds() * 1e9));
    bool ok = pl_api_enter(model, take_options, (void *)options) && pl_api_enter(model, get_checkpoint, (void *)from) &&
              pl_api_enter(model, try_out, NULL);
    pass_on(!ok ? model->error.text : model->text.count ? model->text.at : "", error);
    if (ok)
        return model;
    pleat_free(model);
    return NULL;
}

static bool load(pleat_model *model, void *path, pl_error *err)
{
    return pl_api_given(path, "the path", err) &&
           (model->checkpoint = pl_checkpoint_load(pl_api_path(path), true, err));
}

pleat_model *pleat_load(const char *checkpoint, const pleat_options *options, pleat_error *error)
{
    return open_model(load, checkpoint, options, error);
}

static pl_model *parse_source(const pleat_source *given, const pl_pretrained *folder, pl_error *err)
{
    pl_source source = {0};
    bool ok = true;
    if (given->text)
        ok = pl_source_from_text(&source, given->name ? given->name : "model", given->text, err);
    else if (given->name || !folder)
        ok = pl_api_given(given->name, "the source's name", err) &&
             pl_source_read(&source, pl_api_path(given->name), err);
    for (const char *const *define = given->defines; ok && define && *define; define++)
        ok = pl_source_define(&source, *define, err);
    pl_model *parsed = !ok ? NULL : folder ? pl_pretrained_model(folder, &source, err) : pl_model_load(&source, err);
    pl_source_free(&source);
    return parsed;
}

static bool fill_vocab(const pl_vocab *declared, const char *const *entries, pl_names *table, pl_error *err)
{
    if (!declared->closed && !(*entries && !strcmp(*entries, PL_UNKNOWN_ENTRY)))
        pl_names_add(table, pl_str_of(PL_UNKNOWN_ENTRY));
    for (size_t i = 0; entries[i]; i++) {
        pl_str entry = pl_str_of(entries[i]);
        if (pl_utf8_prefix(entry) < entry.length)
            return pl_fail(err, "entry %zu of the vocabulary %s is not UTF-8", i, declared->name);
        if (pl_names_find(table, entry) >= 0)
            return pl_fail(err, "the vocabulary %s has '%s' twice", declared->name, entries[i]);
        pl_names_add(table, entry);
    }
    pl_each(entry, &declared->required)
        pl_names_add(table, *entry);
    return true;
}

static bool fill_vocabs(pleat_model *model, const pleat_vocab *given, pl_error *err)
{
    const pl_model *parsed = model->checkpoint->model;
    pl_names *tables = model->checkpoint->vocabs = pl_new(pl_names, parsed->vocabs.count);
    for (; given && given->name; given++) {
        int32_t vocab = pl_api_find(model, given->name, PL_IS_VOCAB, err);
        if (vocab < 0 || !pl_api_given(given->entries, "a vocabulary's list of entries", err))
            return false;
        if (tables[vocab].names.count)
            return pl_fail(err, "the vocabulary %s is given twice", given->name);
        if (!fill_vocab(&parsed->vocabs.at[vocab], given->entries, &tables[vocab], err))
            return false;
    }
    pl_each(vocab, &parsed->vocabs)
        if (!tables[vocab - parsed->vocabs.at].names.count)
            return pl_fail(err, "no entries are given for the vocabulary %s", vocab->name);
    return true;
}

static bool create(pleat_model *model, void *request, pl_error *err)
{
    const pleat_source *source = request;
    pl_checkpoint *parts = model->checkpoint = pl_new(pl_checkpoint, 1); /* owns them, should something fail */
    if (!pl_api_given(source, "the source", err) || !(parts->model = parse_source(source, NULL, err)) ||
        !fill_vocabs(model, source->vocabs, err))
        return false;
    pl_checkpoint taken = *parts;
    free(parts);
    model->checkpoint = NULL;
    model->checkpoint = pl_checkpoint_new(taken.model, taken.vocabs, model->options.seed, err);
    return model->checkpoint;
}

pleat_model *pleat_create(const pleat_source *source, const pleat_options *options, pleat_error *error)
{
    return open_model(create, source, options, error);
}

typedef struct {
    const pleat_source *source;
    const char *pretrained;
    const pleat_examples *examples;
} origin;

static bool can_start(const pl_model *parsed, const origin *from, pl_error *err)
{
    pl_each(vocab, &parsed->vocabs) {
        if (vocab->pretrained && !from->pretrained)
            return pl_fail(err, "the model starts from a published one; name its folder");
        if (!from->pretrained && !pleat_examples_count(from->examples))
            return pl_fail(err, "the vocabulary %s needs examples to take its entries from", vocab->name);
    }
    return true;
}

/* What the user should know goes to the model's `text`. */
static bool init(pleat_model *model, void *request, pl_error *err)
{
    const origin *from = request;
    pl_pretrained *folder = from->pretrained ? pl_pretrained_open(from->pretrained, err) : NULL;
    pl_model *parsed = folder || !from->pretrained ? parse_source(from->source, folder, err) : NULL;
    pl_names *counted = NULL;
    bool counts = parsed && parsed->vocabs.count && from->examples;
    if (!parsed || !can_start(parsed, from, err) ||
        (counts && !(counted = pl_api_count_vocabs(parsed, from->examples, model->pool, err))))
        pl_model_free(parsed);
    else if (folder)
        model->checkpoint = pl_pretrained_checkpoint(folder, parsed, counted, model->options.seed, &model->text, err);
    else
        model->checkpoint = pl_checkpoint_new(parsed, counted ?: pl_new(pl_names, 1), model->options.seed, err);
    pl_pretrained_free(folder);
    return model->checkpoint;
}

pleat_model *pleat_init(const pleat_source *source, const char *pretrained, const pleat_examples *examples,
                        const pleat_options *options, pleat_error *error)
{
    return open_model(init, &(origin){source ?: &(pleat_source){0}, pretrained, examples}, options, error);
}

const char *pleat_format(const pleat_model *model)
{
    return model ? model->checkpoint->model->format : NULL;
}

static bool set_precision(pleat_model *model, void *name, pl_error *err)
{
    if (!pl_api_given(name, "the precision", err))
        return false;
    if (!pl_precision_parse(name, &model->precision))
        return pl_fail(err, "the precision is float32, tf32, bf16 or int8, not '%s'", (const char *)name);
    pl_api_close_sessions(model);
    return try_out(model, NULL, err);
}

bool pleat_set_precision(pleat_model *model, const char *name)
{
    return pl_api_enter(model, set_precision, (void *)name);
}

static bool save(pleat_model *model, void *path, pl_error *err)
{
    return pl_api_given(path, "the path", err) && pl_api_weights_at_hand(model, err) &&
           (model->report ? pl_train_save_at(model->report, pl_api_path(path), err)
                          : pl_checkpoint_save(model->checkpoint, pl_api_path(path), err));
}

bool pleat_save(pleat_model *model, const char *checkpoint)
{
    return pl_api_enter(model, save, (void *)checkpoint);
}

void pleat_free(pleat_model *model)
{
    if (!model)
        return;
    pl_api_close_sessions(model);
    pl_checkpoint_free(model->checkpoint);
    pl_pool_free(model->pool);
    pl_names_free(&model->ids);
    pleat_examples_free(model->examples);
    pl_model_free(model->unbound);
    free(model->source);
    pl_api_free_results(&model->results);
    pl_arena_free(&model->values);
    pl_release(&model->parts);
    pl_release(&model->operands);
    pl_release(&model->text);
    pl_release(&model->floats);
    freelocale(model->locale);
    free((char *)model->options.device);
    free(model);
}

typedef struct {
    const char *name;
    double *constant;
    int64_t number;
    const char *entry;
} lookup;

static bool find_constant(pleat_model *model, void *request, pl_error *err)
{
    const lookup *wanted = request;
    int32_t constant = pl_api_find(model, wanted->name, PL_IS_CONSTANT, err);
    if (constant < 0 || !pl_api_given(wanted->constant, "the place for the value", err))
        return false;
    pl_value content = model->checkpoint->model->constants.at[constant].content;
    if (content.kind != PL_NUMBER)
        return pl_fail(err, "the constant %s is not a number", wanted->name);
    *wanted->constant = content.number;
    return true;
}

bool pleat_constant(pleat_model *model, const char *name, double *value)
{
    return pl_api_enter(model, find_constant, &(lookup){.name = name, .constant = value});
}

static bool find_entry(pleat_model *model, void *request, pl_error *err)
{
    lookup *wanted = request;
    int32_t vocab = pl_api_find(model, wanted->name, PL_IS_VOCAB, err);
    if (vocab < 0)
        return false;
    const pl_names *table = &model->checkpoint->vocabs[vocab];
    if ((uint64_t)wanted->number >= table->names.count)
        return pl_fail(err, "the vocabulary %s has no entry %lld", wanted->name, (long long)wanted->number);
    wanted->entry = table->names.at[wanted->number].at;
    return true;
}

const char *pleat_entry(pleat_model *model, const char *vocab, int64_t number)
{
    lookup wanted = {.name = vocab, .number = number};
    pl_api_enter(model, find_entry, &wanted);
    return wanted.entry;
}
