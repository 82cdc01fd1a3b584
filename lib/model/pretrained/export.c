/* Writes a checkpoint as a folder: the files that it came with, changed where the model differs, and its weights. */
#include "base/descriptor.h"
#include "model/exchange/compare.h"
#include "model/exchange/files.h"
#include "model/exchange/import.h"
#include "model/exchange/safetensors.h"
#include "model/pretrained/folder.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#define STORED "the checkpoint's folder"

/* Gives a record a member, or with a null value takes it away. */
static void set_member(pl_arena *arena, pl_value *record, const char *key, pl_value value)
{
    pl_str *keys = pl_take(arena, pl_str, record->length + 1);
    pl_value changed = pl_record_of(arena, keys, record->length + 1);
    changed.length = 0;
    for (uint32_t i = 0; i <= record->length; i++) {
        bool old = i < record->length;
        keys[changed.length] = old ? record->record->keys[i] : pl_str_of(key);
        changed.record->fields[changed.length] = old ? record->record->fields[i] : value;
        changed.length += old ? !pl_str_is(keys[changed.length], key) : value.kind != PL_NULL;
    }
    *record = changed;
}

static void store_json(pl_header *files, const char *name, pl_value json)
{
    pl_bytes text = {0};
    pl_value_put_json(&text, json);
    pl_printf(&text, "\n");
    pl_header_set(files, name, text.at);
    pl_release(&text);
}

static bool has_file(const pl_model *model, const pl_value *name)
{
    pl_each(file, &model->source.files) {
        const char *base = file->name + strlen(file->name);
        while (base > file->name && !strchr("/:", base[-1]))
            base--;
        if (name && !strncmp(base, name->text, name->length) &&
            (!base[name->length] || !strcmp(base + name->length, ".pleat")))
            return true;
    }
    return false;
}

/* The folder's own if the model is or imports that one's; else another for which it does; else the first, which has no
 * head. NULL if it stays. */
static const char *new_architecture(const pl_pretrained *folder, const pl_model *model)
{
    const pl_value *cases = folder->architectures;
    if (!cases)
        return NULL;
    const pl_value *present = pl_folder_architecture(folder)->value;
    const pl_str *chosen = &cases->record->keys[0];
    for (uint32_t i = cases->length; i--;)
        if (has_file(model, pl_json_member(&cases->record->fields[i], "model", PL_STRING)))
            chosen = &cases->record->keys[i];
    return present->kind == PL_STRING && pl_str_equal(*chosen, pl_value_text(*present)) ? NULL : chosen->at;
}

static bool choose_architecture(const pl_checkpoint *checkpoint, pl_header *files, bool *changed, pl_error *err)
{
    pl_pretrained *folder = pl_folder_open(STORED, &checkpoint->folder, err);
    if (!folder)
        return false;
    const char *architecture = new_architecture(folder, checkpoint->model);
    pl_each(file, &folder->files)
        if (file->text.at && !(architecture && file->of_head))
            pl_header_set(files, file->name, file->text.at);
    *changed = architecture;
    if (architecture) {
        *pl_folder_architecture(folder)->value = pl_string(pl_str_of(architecture));
        store_json(files, PL_CONFIG, *pl_folder_json(folder, PL_CONFIG));
    }
    pl_pretrained_free(folder);
    return true;
}

static void put_labels(pl_arena *arena, pl_value *config, const pl_names *labels)
{
    size_t count = labels->names.count;
    pl_str *numbers = pl_take(arena, pl_str, count);
    pl_value by_number = pl_record_of(arena, numbers, count);
    pl_value by_name = pl_record_of(arena, labels->names.at, count);
    for (size_t i = 0; i < count; i++) {
        char digits[24];
        snprintf(digits, sizeof digits, "%zu", i);
        numbers[i] = pl_str_copy(arena, pl_str_of(digits));
        by_number.record->fields[i] = pl_string(labels->names.at[i]);
        by_name.record->fields[i] = pl_number((double)i);
    }
    set_member(arena, config, "id2label", by_number);
    set_member(arena, config, "label2id", by_name);
    set_member(arena, config, "num_labels", (pl_value){0});
    set_member(arena, config, "_num_labels", (pl_value){0});
}

static bool is_word(pl_str text)
{
    return strspn(text.at, "abcdefghijklmnopqrstuvwxyz_") == text.length;
}

/* Gives the configuration the setting whose case would define the constant so, if there is one. */
static bool record_as_case(pl_pretrained *folder, const char *name, pl_value value)
{
    pl_each(rules, &folder->config_rules) {
        for (uint32_t i = 0; i < (*rules)->length; i++) {
            const pl_value *cases = &(*rules)->record->fields[i];
            for (uint32_t k = 0; cases->kind == PL_RECORD && k < cases->length; k++) {
                const pl_value *constants = pl_json_member(&cases->record->fields[k], "constants", PL_RECORD);
                const pl_value *given = pl_json_member(constants, name, PL_NUMBER);
                pl_str key = (*rules)->record->keys[i], choice = cases->record->keys[k];
                if (!given || given->number != value.number || !is_word(key) || !is_word(choice))
                    continue;
                set_member(&folder->storage, pl_folder_json(folder, PL_CONFIG), key.at, pl_string(choice));
                return true;
            }
        }
    }
    return false;
}

/* Those that -D gave, that some folder could set, and that this one leaves at their defaults. */
static void record_other_constants(pl_pretrained *folder, const pl_model *model, pl_bytes *report)
{
    pl_each(define, &model->source.defines) {
        int32_t number = pl_model_index(model, PL_IS_CONSTANT, pl_str_of(define->name));
        const char *named = strstr(pl_bundled_rules, define->name);
        bool settled = number < 0 || !named || named[-1] != '"' || named[strlen(define->name)] != '"';
        pl_each(constant, &folder->constants)
            settled |= !strcmp(constant->name, define->name);
        if (!settled && !record_as_case(folder, define->name, model->constants.at[number].content))
            pl_printf(report, "the folder does not record the model's value of %s\n", define->name);
    }
}

static void update_settings(pl_pretrained *folder, const pl_checkpoint *checkpoint, bool new_head, pl_header *files,
                            pl_bytes *report)
{
    pl_each(constant, &folder->constants) {
        const pl_value *value = pl_folder_changed(constant, checkpoint->model);
        if (value && constant->setting < 0 && !(new_head && constant->of_head))
            pl_printf(report, "the folder does not record the model's value of %s\n", constant->name);
        if (!value || constant->setting < 0)
            continue;
        const pl_folder_setting *setting = &folder->settings.at[constant->setting];
        *setting->value = setting->value->kind == PL_BOOL ? pl_bool(value->number != 0) : *value;
        store_json(files, folder->files.at[setting->file].name, *folder->files.at[setting->file].json);
    }
    record_other_constants(folder, checkpoint->model, report);
    pl_value *config = pl_folder_json(folder, PL_CONFIG);
    int32_t labels = pl_folder_label_vocab(folder, checkpoint->model);
    if (labels >= 0)
        put_labels(&folder->storage, config, &checkpoint->vocabs[labels]);
    set_member(&folder->storage, config, "torch_dtype", (pl_value){0});
    set_member(&folder->storage, config, "dtype", pl_string(pl_str_of("float32")));
    store_json(files, PL_CONFIG, *config);
}

static bool check_pieces(const pl_pretrained *folder, const pl_model *model, pl_error *err)
{
    pl_each(vocab, &model->vocabs)
        if (vocab->pretrained && pl_first_difference(vocab->entries, &folder->pieces) >= 0)
            return pl_fail(err, "the vocabulary %s is no longer the folder's, so its tokeniser would not fit",
                           vocab->name);
    return true;
}

static bool check_leftovers(pl_pretrained *folder, const char *path, pl_error *err)
{
    pl_each(file, &folder->files) {
        const char *whole = pl_path_in(&folder->storage, path, file->name);
        if (!file->text.at && pl_is_regular_file(whole))
            return pl_fail(err, "%s is another model's, and would be read with this one; remove it, or write elsewhere",
                           whole);
    }
    return true;
}

static bool make_folder(const char *path, pl_error *err)
{
    enum { MODE = 0777 };
    return pl_is_folder(path) || !mkdir(path, MODE) || pl_fail(err, "cannot make %s: %s", path, strerror(errno));
}

static bool write_files(pl_arena *arena, const pl_header *files, const char *path, pl_error *err)
{
    pl_each(file, files) {
        const char *whole = pl_path_in(arena, path, file->name);
        pl_str parent = pl_str_copy(arena, (pl_str){whole, (size_t)(strrchr(whole, '/') - whole) + 1});
        if (!make_folder(parent.at, err) || !pl_output_text(whole, pl_str_of(file->text), err))
            return false;
    }
    return true;
}

/* An encoder without a head is saved without the first part of its names, which they then all share. */
static size_t shared_part(const pl_tensor_parts *parts)
{
    const char *first = parts->count ? parts->at[0].name : "";
    size_t length = strcspn(first, ".") + 1;
    pl_each(part, parts)
        if (!first[length - 1] || strncmp(part->name, first, length) != 0 || !strchr(part->name + length, '.'))
            return 0;
    return length;
}

static bool write_weights(pl_pretrained *folder, const pl_checkpoint *checkpoint, const char *path, pl_bytes *report,
                          pl_error *err)
{
    const pl_model *model = checkpoint->model;
    pl_tensor_parts parts = {0};
    PL_VEC(pl_named_tensor) tensors = {0};
    bool *written = pl_new(bool, model->params.count);
    bool ok = pl_folder_list_parts(folder, model, &folder->storage, &parts, err) && make_folder(path, err);
    size_t skipped = shared_part(&parts);
    pl_each(part, &parts) {
        pl_push(&tensors, (pl_named_tensor){part->name + skipped, part->shape,
                                            pl_weights_of(checkpoint, part->param) + part->offset});
        written[part->param - model->params.at] = true;
    }
    pl_report_params(report, "left out, as the architecture has no place for them", model, written, false);
    pl_output_file *output =
        ok ? pl_output_open(pl_path_in(&folder->storage, path, "model.safetensors"), true, err) : NULL;
    ok = output && pl_safetensors_write(output, tensors.at, tensors.count, NULL, err) && pl_output_finish(output, err);
    pl_output_free(output);
    free(written);
    pl_release(&tensors);
    pl_release(&parts);
    return ok;
}

bool pl_pretrained_export(const pl_checkpoint *checkpoint, const char *path, pl_bytes *report, pl_error *err)
{
    if (!checkpoint->folder.count)
        return pl_fail(err, "only a checkpoint that was started with --pretrained can be written as a folder");
    pl_header files = {0};
    bool new_head = false;
    pl_pretrained *folder =
        choose_architecture(checkpoint, &files, &new_head, err) ? pl_folder_open(STORED, &files, err) : NULL;
    if (folder)
        update_settings(folder, checkpoint, new_head, &files, report);
    bool ok = folder && check_pieces(folder, checkpoint->model, err) && check_leftovers(folder, path, err) &&
              write_weights(folder, checkpoint, path, report, err) && write_files(&folder->storage, &files, path, err);
    pl_pretrained_free(folder);
    pl_header_free(&files);
    return ok;
}
