/* Reads a folder's small files: its settings, its pieces and its labels. */
#include "model/pretrained/folder.h"

#include "base/descriptor.h"
#include "io/read/words.h"
#include "model/exchange/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define TOKENIZER "tokenizer.json"

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth. */
static void list_settings(pl_pretrained *folder, pl_bytes *key, pl_value *value)
{
    int32_t file = (int32_t)folder->files.count - 1;
    size_t length = key->count;
    if (value->kind == PL_NULL || (!strcmp(folder->files.at[file].name, TOKENIZER) && !strcmp(key->at, "model.vocab")))
        return;
    if (!pl_has_parts(*value)) {
        const char *name = pl_str_copy(&folder->storage, (pl_str){key->at, length}).at;
        pl_push(&folder->settings, (pl_folder_setting){.file = file, .key = name, .value = value});
        return;
    }
    for (uint32_t i = 0; i < value->length; i++) {
        key->count = length;
        if (value->kind == PL_RECORD)
            pl_printf(key, "%s%s", length ? "." : "", value->record->keys[i].at);
        else
            pl_printf(key, "%s%" PRIu32, length ? "." : "", i);
        list_settings(folder, key, &pl_parts(*value)[i]);
    }
}

/* A checkpoint keeps these files and an export writes them, so they must lie inside the folder. */
static bool is_inside(const char *name)
{
    return *name && *name != '/' && !strstr(name, "..");
}

int32_t pl_folder_read(pl_pretrained *folder, const char *name, pl_error *err)
{
    pl_each(file, &folder->files)
        if (!strcmp(file->name, name))
            return (int32_t)(file - folder->files.at);
    if (!is_inside(name)) {
        pl_error_set(err, "%s: a rule names '%s', which is not inside the folder", folder->path, name);
        return -1;
    }
    pl_push(&folder->files, (pl_folder_file){.name = name});
    pl_folder_file *file = &pl_last(&folder->files);
    const char *path = pl_path_in(&folder->storage, folder->path, name);
    const char *stored = folder->stored ? pl_header_get(folder->stored, name) : NULL;
    if (stored)
        file->text = pl_str_copy(&folder->storage, pl_str_of(stored));
    else if (!folder->stored && !access(path, F_OK) && !pl_read_text(path, &folder->storage, &file->text, err))
        return -1;
    const char *extension = strrchr(name, '.');
    if (file->text.at && extension && !strcmp(extension, ".json")) {
        file->json = pl_take(&folder->storage, pl_value, 1);
        if (!pl_json_parse_in(path, 1, file->text, &folder->storage, file->json, err))
            return -1;
        pl_bytes key = {0};
        pl_put(&key, pl_str_of(""));
        list_settings(folder, &key, file->json);
        pl_release(&key);
    }
    return (int32_t)folder->files.count - 1;
}

pl_value *pl_folder_json(const pl_pretrained *folder, const char *name)
{
    pl_each(file, &folder->files)
        if (!strcmp(file->name, name))
            return file->json;
    return NULL;
}

const pl_folder_setting *pl_folder_architecture(const pl_pretrained *folder)
{
    pl_each(setting, &folder->settings)
        if (!strcmp(folder->files.at[setting->file].name, PL_CONFIG) && !strcmp(setting->key, "architectures.0"))
            return setting;
    return NULL;
}

static int64_t whole_setting(const pl_pretrained *folder, const char *key, int64_t otherwise)
{
    const pl_value *value = pl_json_member(pl_folder_json(folder, PL_CONFIG), key, PL_NUMBER);
    int64_t whole;
    return value && pl_value_whole(*value, &whole) && whole >= 0 && whole <= PL_MAX_VOCAB ? whole : otherwise;
}

static bool list_numbered_pieces(const pl_pretrained *folder, const pl_value *numbers, pl_words *rows, pl_error *err)
{
    for (uint32_t i = 0; i < numbers->length; i++) {
        int64_t row;
        if (!pl_value_whole(numbers->record->fields[i], &row) || row < 0 || row >= PL_MAX_VOCAB)
            return pl_fail(err, "%s: in " TOKENIZER ", the piece '%s' has no row's number", folder->path,
                           numbers->record->keys[i].at);
        while (rows->count <= (size_t)row)
            pl_push(rows, (pl_str){0});
        if (rows->at[row].at)
            return pl_fail(err, "%s: in " TOKENIZER ", two pieces have the number %" PRId64, folder->path, row);
        rows->at[row] = numbers->record->keys[i];
    }
    return true;
}

/* Of two equal lines, the later counts. */
static void list_lines(pl_str text, pl_words *rows)
{
    pl_names later = {0};
    while (text.length && text.at[text.length - 1] == '\n')
        text.length--;
    pl_split(rows, text, '\n');
    for (size_t row = rows->count; row--;) {
        size_t count = later.names.count;
        if ((size_t)pl_names_add(&later, rows->at[row]) < count)
            rows->at[row] = (pl_str){0};
    }
    pl_names_free(&later);
}

/* Rows that no piece has, as in a table that is padded to a round size, get names that no text is cut into. */
static bool number_pieces(pl_pretrained *folder, const pl_words *rows, pl_error *err)
{
    size_t size = (size_t)whole_setting(folder, "vocab_size", (int64_t)rows->count);
    if (size < rows->count)
        return pl_fail(err, "%s: the tokeniser has %zu pieces, but vocab_size in " PL_CONFIG " is %zu", folder->path,
                       rows->count, size);
    for (size_t row = 0; row < size; row++) {
        char spare[40];
        snprintf(spare, sizeof spare, "<unused row %zu>", row);
        pl_names_add(&folder->pieces, row < rows->count && rows->at[row].length ? rows->at[row] : pl_str_of(spare));
    }
    return true;
}

static bool read_pieces(pl_pretrained *folder, pl_error *err)
{
    int32_t lines = pl_folder_read(folder, "vocab.txt", err);
    if (lines < 0 || pl_folder_read(folder, TOKENIZER, err) < 0)
        return false;
    const pl_value *model = pl_json_member(pl_folder_json(folder, TOKENIZER), "model", PL_RECORD);
    const pl_value *numbers = pl_json_member(model, "vocab", PL_RECORD);
    pl_words rows = {0};
    if (!numbers && folder->files.at[lines].text.length)
        list_lines(folder->files.at[lines].text, &rows);
    bool ok = (!numbers || list_numbered_pieces(folder, numbers, &rows, err)) &&
              (rows.count || pl_fail(err, "%s has no pieces, in vocab.txt or in " TOKENIZER, folder->path)) &&
              number_pieces(folder, &rows, err);
    pl_release(&rows);
    return ok;
}

/* Without names, transformers takes two labels and calls them LABEL_0 and LABEL_1. */
static bool read_labels(pl_pretrained *folder, pl_error *err)
{
    const pl_value *names = pl_json_member(pl_folder_json(folder, PL_CONFIG), "id2label", PL_RECORD);
    int64_t count = names ? names->length : whole_setting(folder, "num_labels", 2);
    for (int64_t i = 0; i < count; i++) {
        char plain[32];
        snprintf(plain, sizeof plain, "LABEL_%" PRId64, i);
        const pl_value *name = pl_json_member(names, strchr(plain, '_') + 1, PL_STRING);
        const pl_value *number = pl_json_member(names, strchr(plain, '_') + 1, PL_NUMBER);
        if (number)
            snprintf(plain, sizeof plain, "%.15g", number->number);
        if ((names && !name && !number) || pl_names_add(&folder->labels, pl_str_of(name ? name->text : plain)) != i)
            return pl_fail(err, "%s: id2label in " PL_CONFIG " must give label %" PRId64 " a name of its own",
                           folder->path, i);
    }
    return true;
}

static bool read_folder(pl_pretrained *folder, pl_error *err)
{
    if (!folder->stored && !pl_is_folder(folder->path))
        return pl_fail(err,
                       "%s is not a folder; Pleat downloads nothing, so fetch a model first, as `hf download` does",
                       folder->path);
    if (pl_folder_read(folder, PL_CONFIG, err) < 0)
        return false;
    if (!pl_json_member(pl_folder_json(folder, PL_CONFIG), "model_type", PL_STRING))
        return pl_fail(err, "%s has no " PL_CONFIG " with a model_type", folder->path);
    return pl_folder_apply_rules(folder, err) && read_pieces(folder, err) && read_labels(folder, err);
}

pl_pretrained *pl_folder_open(const char *path, const pl_header *stored, pl_error *err)
{
    pl_pretrained *folder = pl_new(pl_pretrained, 1);
    folder->path = pl_str_copy(&folder->storage, pl_str_of(path)).at;
    folder->stored = stored;
    if (read_folder(folder, err))
        return folder;
    pl_pretrained_free(folder);
    return NULL;
}

pl_pretrained *pl_pretrained_open(const char *path, pl_error *err)
{
    return pl_folder_open(path, NULL, err);
}

void pl_pretrained_free(pl_pretrained *folder)
{
    if (!folder)
        return;
    pl_release(&folder->files);
    pl_release(&folder->settings);
    pl_release(&folder->constants);
    pl_release(&folder->config_rules);
    pl_release(&folder->tensors);
    pl_release(&folder->optional);
    pl_names_free(&folder->pieces);
    pl_names_free(&folder->labels);
    pl_arena_free(&folder->storage);
    free(folder);
}
