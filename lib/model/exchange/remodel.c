#include "model/exchange/remodel.h"

#include "model/exchange/import.h"
#include "model/exchange/rows.h"
#include "model/lang/constant.h"

/* The model as its files have it, without -D. NULL if it does not load so. */
static pl_model *load_as_written(pl_source source)
{
    source.defines.count = 0;
    return pl_model_load(&source, &(pl_error){0});
}

static const pl_value *constant_of(const pl_model *model, const char *name)
{
    int32_t number = pl_model_index(model, PL_IS_CONSTANT, pl_str_of(name));
    return number < 0 ? NULL : &model->constants.at[number].content;
}

static bool still_applies(const pl_model *before, const pl_model *after, const char *name)
{
    const pl_value *old = before ? constant_of(before, name) : NULL;
    const pl_value *new = after ? constant_of(after, name) : NULL;
    return !after || (new && (!old || pl_constant_equal(*old, *new)));
}

static void keep_defines(const pl_source *old, pl_source *source)
{
    pl_model *before = load_as_written(*old);
    pl_model *after = load_as_written(*source);
    pl_each(define, &old->defines) {
        bool kept = still_applies(before, after, define->name);
        pl_each(given, &source->defines)
            kept &= strcmp(given->name, define->name) != 0;
        if (kept)
            pl_push(&source->defines,
                    (pl_define){.name = pl_copy_text(define->name), .text = pl_copy_text(define->text)});
    }
    pl_model_free(before);
    pl_model_free(after);
}

static int32_t old_vocab(const pl_checkpoint *old, const pl_vocab *vocab)
{
    return pl_model_index(old->model, PL_IS_VOCAB, pl_str_of(vocab->name));
}

void pl_remodel_give_pieces(const pl_checkpoint *old, pl_model *model)
{
    pl_each(vocab, &model->vocabs)
        if (vocab->pretrained && old_vocab(old, vocab) >= 0)
            pl_each(piece, &old->vocabs[old_vocab(old, vocab)].names)
                pl_names_add(&vocab->given, *piece);
}

pl_model *pl_remodel_model(const pl_checkpoint *old, pl_source *source, pl_error *err)
{
    if (!source->files.count)
        pl_each(file, &old->model->source.files)
            pl_push(&source->files, (pl_source_file){pl_copy_text(file->name), pl_copy_text(file->text)});
    keep_defines(&old->model->source, source);
    return pl_model_load(source, err);
}

static bool choose_entries(const pl_checkpoint *old, const pl_vocab *vocab, bool counted, pl_names *entries,
                           pl_bytes *report, pl_error *err)
{
    int32_t number = old_vocab(old, vocab);
    if (number < 0 && vocab->pretrained)
        return pl_fail(err, "the entries of %s come from a published model; start with `checkpoint init --pretrained`",
                       vocab->name);
    if (number < 0 && !counted && !(vocab->closed && vocab->required.count))
        return pl_fail(err, "the vocabulary %s is new; give traces of the new model, to count its entries",
                       vocab->name);
    if (number >= 0)
        pl_names_clear(entries);
    if (!vocab->closed)
        pl_names_add(entries, pl_str_of(PL_UNKNOWN_ENTRY));
    if (number >= 0) {
        const pl_names *before = &old->vocabs[number];
        for (size_t i = old->model->vocabs.at[number].closed ? 0 : 1; i < before->names.count; i++)
            pl_names_add(entries, before->names.at[i]);
    }
    pl_each(entry, &vocab->required)
        pl_names_add(entries, *entry);
    if (number < 0)
        pl_printf(report, "the vocabulary %s is new, with %zu entries\n", vocab->name, entries->names.count);
    else if (entries->names.count != old->vocabs[number].names.count)
        pl_printf(report, "the vocabulary %s had %zu entries, and has %zu\n", vocab->name,
                  old->vocabs[number].names.count, entries->names.count);
    return true;
}

static void report_constants(const pl_model *before, const pl_model *after, pl_bytes *report)
{
    pl_each(constant, &after->constants) {
        const pl_value *old = constant_of(before, constant->name);
        if (!old || pl_constant_equal(*old, constant->content))
            continue;
        pl_printf(report, "%s was ", constant->name);
        pl_value_put_json(report, *old);
        pl_printf(report, ", and is ");
        pl_value_put_json(report, constant->content);
        pl_printf(report, "\n");
    }
}

static void move_params(const pl_checkpoint *old, pl_checkpoint *checkpoint, pl_bytes *report)
{
    const pl_model *model = checkpoint->model;
    bool *marks = pl_new(bool, PL_MAX(model->params.count, old->model->params.count));
    for (size_t i = 0; i < model->params.count; i++)
        marks[i] = pl_carry_param(old, checkpoint, &model->params.at[i], true);
    pl_report_params(report, "kept", model, marks, true);
    pl_report_params(report, "drawn anew", model, marks, false);
    bool kept_any = false;
    for (size_t i = 0; i < model->params.count; i++) {
        kept_any |= marks[i];
        marks[i] = !marks[i] && pl_optimizer_frozen(checkpoint, (int32_t)i);
    }
    if (!kept_any)
        pl_optimizer_forget(checkpoint);
    pl_report_params(report, "drawn anew but frozen, which --unfreeze undoes", model, marks, true);
    for (size_t i = 0; i < old->model->params.count; i++)
        marks[i] = pl_model_index(model, PL_IS_PARAM, pl_str_of(old->model->params.at[i].name)) < 0;
    pl_report_params(report, "dropped", old->model, marks, true);
    free(marks);
}

pl_checkpoint *pl_remodel(const pl_checkpoint *old, pl_model *model, pl_names *counted, uint64_t seed, pl_bytes *report,
                          pl_error *err)
{
    pl_checkpoint *checkpoint = pl_new(pl_checkpoint, 1);
    *checkpoint = (pl_checkpoint){.model = model, .vocabs = counted ? counted : pl_new(pl_names, model->vocabs.count)};
    report_constants(old->model, model, report);
    bool ok = true;
    for (size_t i = 0; ok && i < model->vocabs.count; i++)
        ok = choose_entries(old, &model->vocabs.at[i], counted != NULL, &checkpoint->vocabs[i], report, err);
    if (!ok || !pl_checkpoint_bind(checkpoint, err)) {
        pl_checkpoint_free(checkpoint);
        return NULL;
    }
    pl_each(param, &model->params)
        pl_checkpoint_draw(checkpoint, param, seed);
    pl_checkpoint_copy_progress(checkpoint, old);
    move_params(old, checkpoint, report);
    return checkpoint;
}
