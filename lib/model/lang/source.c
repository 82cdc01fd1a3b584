#include "model/lang/source.h"

#include "base/json.h"

#include <math.h>

enum { WIDEST_QUOTE = 160 }; /* bytes of a source line that a message shows */

static void define(pl_source *source, pl_str name, const char *text)
{
    pl_each(old, &source->defines) {
        if (pl_str_is(name, old->name)) {
            free(old->text);
            old->text = pl_copy_text(text);
            return;
        }
    }
    pl_bytes copy = {0};
    pl_put(&copy, name);
    pl_push(&source->defines, (pl_define){copy.at, pl_copy_text(text)});
}

bool pl_source_define(pl_source *source, const char *assignment, pl_error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return pl_fail(err, "-D %s: expected NAME=VALUE", assignment);
    if (assignment[pl_utf8_prefix(pl_str_of(assignment))])
        return pl_fail(err, "-D takes UTF-8 text");
    define(source, (pl_str){assignment, (size_t)(equals - assignment)}, equals + 1);
    return true;
}

static void add_file(pl_source *source, const char *name, const char *text)
{
    pl_push(&source->files, (pl_source_file){pl_copy_text(name), pl_copy_text(text)});
}

void pl_source_copy(pl_source *copy, const pl_source *source)
{
    *copy = (pl_source){0};
    pl_each(file, &source->files)
        add_file(copy, file->name, file->text);
    pl_each(item, &source->defines)
        define(copy, pl_str_of(item->name), item->text);
}

void pl_source_free(pl_source *source)
{
    pl_each(file, &source->files) {
        free(file->name);
        free(file->text);
    }
    pl_each(item, &source->defines) {
        free(item->name);
        free(item->text);
    }
    pl_release(&source->files);
    pl_release(&source->defines);
}

void pl_put_constants_json(pl_bytes *out, const pl_constant *constants, size_t count)
{
    pl_printf(out, "{");
    for (size_t i = 0; i < count; i++) {
        pl_printf(out, "%s", i ? ", " : "");
        pl_put_json_string(out, pl_str_of(constants[i].name));
        pl_printf(out, ": ");
        pl_value_put_json(out, constants[i].content);
    }
    pl_printf(out, "}");
}

/* As a number where that reads back as the same text, and otherwise as a string. */
static void put_define(pl_bytes *out, const char *text)
{
    size_t start = out->count;
    double number = pl_parse_number(text);
    pl_put_double(out, number);
    if (isfinite(number) && !strcmp(out->at + start, text))
        return;
    out->count = start;
    pl_put_json_string(out, pl_str_of(text));
}

void pl_source_put_json(pl_bytes *out, const pl_source *source)
{
    pl_printf(out, "{\"files\": [");
    pl_each(file, &source->files) {
        pl_printf(out, "%s{\"name\": ", file == source->files.at ? "" : ", ");
        pl_put_json_string(out, pl_str_of(file->name));
        pl_printf(out, ", \"text\": ");
        pl_put_json_string(out, pl_str_of(file->text));
        pl_printf(out, "}");
    }
    pl_printf(out, "], \"defines\": {");
    pl_each(item, &source->defines) {
        pl_put_json_key(out, item->name);
        put_define(out, item->text);
    }
    pl_printf(out, "}}");
}

static bool take_json(pl_source *source, const pl_value *root)
{
    const pl_value *files = pl_json_member(root, "files", PL_LIST);
    if (!files || !files->length || files->length > PL_MAX_SOURCE_FILES)
        return false;
    for (uint32_t i = 0; i < files->length; i++) {
        const pl_value *name = pl_json_member(&files->items[i], "name", PL_STRING);
        const pl_value *text = pl_json_member(&files->items[i], "text", PL_STRING);
        if (!name || !text)
            return false;
        add_file(source, name->text, text->text);
    }
    const pl_value *defines = pl_json_member(root, "defines", PL_RECORD);
    for (uint32_t i = 0; defines && i < defines->length; i++) {
        pl_value given = defines->record->fields[i];
        if (given.kind != PL_NUMBER && given.kind != PL_STRING)
            return false;
        pl_bytes digits = {0};
        if (given.kind == PL_NUMBER)
            pl_put_double(&digits, given.number);
        define(source, defines->record->keys[i], given.kind == PL_NUMBER ? digits.at : given.text);
        pl_release(&digits);
    }
    return true;
}

bool pl_source_from_json(pl_source *source, const char *json, pl_error *err)
{
    pl_arena arena = {0};
    pl_value root;
    bool ok = pl_json_parse(pl_str_of(json), &arena, &root, err) && take_json(source, &root);
    pl_arena_free(&arena);
    return ok || pl_fail(err, "the model's source in it is damaged");
}

static bool is_in(const pl_source *source, pl_span at)
{
    return at.file >= 0 && (size_t)at.file < source->files.count;
}

pl_str pl_source_line(const pl_source *source, pl_span at)
{
    const char *start = is_in(source, at) ? source->files.at[at.file].text : "";
    for (int32_t line = 1; line < at.line && *start; line++) {
        start += strcspn(start, "\n");
        start += *start == '\n';
    }
    return (pl_str){start, strcspn(start, "\n")};
}

/* Writes the line, or the part of a long one that is near the column, and a caret below. */
static void put_quote(pl_bytes *out, pl_str line, int32_t column)
{
    size_t caret = 0;
    for (; column > 1 && caret < line.length; column--)
        for (caret++; pl_continues_character(line.at[caret]);)
            caret++;
    size_t start = caret < WIDEST_QUOTE ? 0 : caret - WIDEST_QUOTE / 2;
    size_t end = PL_MIN(line.length, start + WIDEST_QUOTE);
    while (start < caret && pl_continues_character(line.at[start]))
        start++;
    while (pl_continues_character(line.at[end]))
        end++;
    pl_printf(out, "\n    ");
    for (size_t i = start; i < end; i++)
        pl_push(out, (unsigned char)line.at[i] < ' ' && line.at[i] != '\t' ? '?' : line.at[i]);
    pl_printf(out, "\n    ");
    for (size_t i = start; i < caret; i++)
        if (!pl_continues_character(line.at[i]))
            pl_push(out, line.at[i] == '\t' ? '\t' : ' ');
    pl_printf(out, "^");
}

void pl_source_locate(const pl_source *source, pl_span at, pl_error *err)
{
    if (!is_in(source, at))
        return;
    const char *name = source->files.at[at.file].name;
    if (at.line < 1) {
        pl_error_prefix(err, "%s", name);
        return;
    }
    pl_bytes quote = {0};
    put_quote(&quote, pl_source_line(source, at), at.column);
    pl_error_set(err, "%s:%d:%d: %s%s", name, at.line, at.column, err->text, quote.at);
    pl_release(&quote);
}
