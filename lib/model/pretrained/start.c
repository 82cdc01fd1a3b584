/* Makes a model, and its first checkpoint, from a folder. */
#include "model/exchange/import.h"
#include "model/lang/constant.h"
#include "model/lang/lexer.h"
#include "model/pretrained/folder.h"

#include <stdio.h>

static int count_declarations(const pl_tokens *tokens, const char *name)
{
    int count = 0;
    for (size_t i = 1; i < tokens->count; i++)
        count += pl_token_is(&tokens->at[i], name) && pl_token_is(&tokens->at[i - 1], "const");
    return count;
}

static bool is_defined(const pl_source *source, const char *name)
{
    pl_each(define, &source->defines)
        if (!strcmp(define->name, name))
            return true;
    return false;
}

static bool define_constant(const pl_folder_constant *constant, pl_source *source, pl_error *err)
{
    pl_bytes assignment = {0};
    pl_printf(&assignment, "%s=", constant->name);
    if (constant->value.kind == PL_STRING)
        pl_put(&assignment, pl_value_text(constant->value));
    else
        pl_value_put_json(&assignment, constant->value);
    pl_push(&assignment, '\0');
    bool ok = pl_source_define(source, assignment.at, err);
    pl_release(&assignment);
    return ok;
}

/* A constant that is declared twice has been replaced by an importing file. */
static bool define_constants(const pl_pretrained *folder, pl_source *source, pl_error *err)
{
    pl_arena arena = {0};
    pl_tokens tokens = {0};
    bool ok = true;
    for (int32_t file = 0; ok && file < (int32_t)source->files.count; file++)
        ok = pl_lex(source, file, &arena, &tokens, err);
    pl_each(constant, &folder->constants)
        if (ok && count_declarations(&tokens, constant->name) == 1 && !is_defined(source, constant->name))
            ok = define_constant(constant, source, err);
    pl_release(&tokens);
    pl_arena_free(&arena);
    return ok;
}

static void copy_names(pl_names *to, const pl_names *from)
{
    pl_names_clear(to);
    pl_each(name, &from->names)
        pl_names_add(to, *name);
}

bool pl_pretrained_give_pieces(const pl_pretrained *folder, pl_model *model, pl_error *err)
{
    bool given = false;
    pl_each(vocab, &model->vocabs) {
        if (vocab->pretrained)
            copy_names(&vocab->given, &folder->pieces);
        given |= vocab->pretrained;
    }
    return given ||
           pl_fail(err, "%s has no use for --pretrained: it does not import an encoder, such as \"bert.pleat\"",
                   model->source.files.at[0].name);
}

static bool read_own_model(const pl_pretrained *folder, pl_source *source, pl_error *err)
{
    const pl_folder_setting *architecture = pl_folder_architecture(folder);
    if (folder->model)
        return pl_source_read(source, folder->model, err);
    return pl_fail(
        err, "%s: the architecture %s is not supported, though a model that is named with -m can use its encoder",
        folder->path,
        architecture && architecture->value->kind == PL_STRING ? architecture->value->text : "in " PL_CONFIG);
}

pl_model *pl_pretrained_model(const pl_pretrained *folder, pl_source *source, pl_error *err)
{
    if ((!source->files.count && !read_own_model(folder, source, err)) || !define_constants(folder, source, err))
        return NULL;
    pl_model *model = pl_model_load(source, err);
    if (!model || pl_pretrained_give_pieces(folder, model, err))
        return model;
    pl_model_free(model);
    return NULL;
}

const pl_value *pl_folder_changed(const pl_folder_constant *constant, const pl_model *model)
{
    int32_t number = pl_model_index(model, PL_IS_CONSTANT, pl_str_of(constant->name));
    pl_value ours = constant->value.kind == PL_BOOL ? pl_number(constant->value.number) : constant->value;
    const pl_value *theirs = number < 0 ? NULL : &model->constants.at[number].content;
    return theirs && !pl_constant_equal(ours, *theirs) ? theirs : NULL;
}

static void report_constants(const pl_pretrained *folder, const pl_model *model, pl_bytes *report)
{
    pl_each(constant, &folder->constants) {
        const pl_value *value = pl_folder_changed(constant, model);
        if (!value)
            continue;
        pl_printf(report, "%s is ", constant->name);
        pl_value_put_json(report, *value);
        pl_printf(report, " in the model, and ");
        pl_value_put_json(report, constant->value);
        pl_printf(report, " in the folder\n");
    }
}

static const pl_str *first_missing(const pl_names *some, const pl_names *all)
{
    pl_each(name, &some->names)
        if (pl_names_find(all, *name) < 0)
            return name;
    return NULL;
}

/* Other programs take the labels 0, 1, ... for places among the logits. */
static void order_by_number(pl_names *labels)
{
    pl_names ordered = {0};
    for (size_t i = 0; i < labels->names.count; i++) {
        char digits[24];
        snprintf(digits, sizeof digits, "%zu", i);
        if (pl_names_find(labels, pl_str_of(digits)) >= 0)
            pl_names_add(&ordered, pl_str_of(digits));
    }
    if (ordered.names.count == labels->names.count)
        copy_names(labels, &ordered);
    pl_names_free(&ordered);
}

/* The folder's head is kept if it knows every label that the examples have. Else `*new_head` is their vocabulary. */
static bool choose_vocabs(const pl_pretrained *folder, const pl_model *model, pl_names *vocabs, bool counted,
                          int32_t *new_head, pl_bytes *report, pl_error *err)
{
    int32_t labels = pl_folder_label_vocab(folder, model);
    *new_head = -1;
    for (int32_t i = 0; i < (int32_t)model->vocabs.count; i++) {
        const pl_vocab *vocab = &model->vocabs.at[i];
        bool given = i == labels || vocab->pretrained;
        const pl_names *theirs = i == labels ? &folder->labels : &folder->pieces;
        if (vocab->closed)
            order_by_number(&vocabs[i]);
        const pl_str *missing = given ? first_missing(&vocabs[i], theirs) : NULL;
        if (!given && !counted)
            return pl_fail(err, "%s has no entries for the vocabulary %s; give traces of examples, to count them",
                           folder->path, vocab->name);
        if (missing && vocab->pretrained)
            return pl_fail(err, "%s has no piece '%s'; were the traces made with another folder?", folder->path,
                           missing->at);
        if (missing) {
            pl_printf(report, "the folder has no label '%s', so its head is not used\n", missing->at);
            *new_head = i;
        } else if (given) {
            copy_names(&vocabs[i], theirs);
        }
    }
    return true;
}

static bool fill(const pl_pretrained *folder, pl_checkpoint *checkpoint, uint64_t seed, bool counted, pl_bytes *report,
                 pl_error *err)
{
    const pl_model *model = checkpoint->model;
    bool *taken = pl_new(bool, model->params.count);
    int32_t new_head;
    report_constants(folder, model, report);
    bool ok = choose_vocabs(folder, model, checkpoint->vocabs, counted, &new_head, report, err) &&
              pl_checkpoint_bind(checkpoint, err) &&
              pl_folder_load_tensors(folder, checkpoint, new_head, taken, report, err);
    for (size_t i = 0; ok && i < model->params.count; i++)
        if (!taken[i])
            pl_checkpoint_draw(checkpoint, &model->params.at[i], seed);
    if (counted)
        pl_report_params(report, "not in the folder, and so drawn anew", model, taken, false);
    free(taken);
    pl_each(file, &folder->files)
        if (file->text.at)
            pl_header_set(&checkpoint->folder, file->name, file->text.at);
    return ok;
}

pl_checkpoint *pl_pretrained_checkpoint(const pl_pretrained *folder, pl_model *model, pl_names *counted, uint64_t seed,
                                        pl_bytes *report, pl_error *err)
{
    pl_checkpoint *checkpoint = pl_new(pl_checkpoint, 1);
    *checkpoint = (pl_checkpoint){.model = model, .vocabs = counted ? counted : pl_new(pl_names, model->vocabs.count)};
    if (fill(folder, checkpoint, seed, counted != NULL, report, err))
        return checkpoint;
    pl_checkpoint_free(checkpoint);
    return NULL;
}
