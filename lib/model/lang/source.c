#include "model/lang/source.h"

#include <jansson.h>
#include <math.h>
#include <strings.h>

enum { WIDEST_QUOTE = 160 }; /* bytes of a source line that a message shows */

static void define(pl_source *source, pl_str name, double value)
{
    pl_each(old, &source->defines) {
        if (pl_str_is(name, old->name)) {
            old->value = value;
            return;
        }
    }
    pl_bytes copy = {0};
    pl_put(&copy, name);
    pl_push(&source->defines, (pl_constant){copy.at, value});
}

bool pl_source_define(pl_source *source, const char *assignment, pl_error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return pl_fail(err, "-D %s: expected NAME=VALUE", assignment);
    const char *text = equals + 1;
    double value = pl_parse_number(text);
    if (!strcasecmp(text, "true") || !strcasecmp(text, "false"))
        value = !strcasecmp(text, "true");
    else if (!isfinite(value))
        return pl_fail(err, "-D %s: the value must be a number, true or false", assignment);
    define(source, (pl_str){assignment, (size_t)(equals - assignment)}, value);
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
        define(copy, pl_str_of(item->name), item->value);
}

void pl_source_free(pl_source *source)
{
    pl_each(file, &source->files) {
        free(file->name);
        free(file->text);
    }
    pl_each(item, &source->defines)
        free((void *)item->name);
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
        pl_put_double(out, constants[i].value);
    }
    pl_printf(out, "}");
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
    pl_printf(out, "], \"defines\": ");
    pl_put_constants_json(out, source->defines.at, source->defines.count);
    pl_printf(out, "}");
}

static bool take_json(pl_source *source, json_t *root)
{
    json_t *files = json_object_get(root, "files");
    if (!json_array_size(files) || json_array_size(files) > PL_MAX_SOURCE_FILES)
        return false;
    size_t index;
    const char *name;
    const char *text;
    json_t *item;
    json_array_foreach(files, index, item) {
        if (json_unpack(item, "{s:s, s:s}", "name", &name, "text", &text))
            return false;
        add_file(source, name, text);
    }
    json_object_foreach(json_object_get(root, "defines"), name, item) {
        if (!json_is_number(item))
            return false;
        define(source, pl_str_of(name), json_number_value(item));
    }
    return true;
}

bool pl_source_from_json(pl_source *source, const char *json, pl_error *err)
{
    json_t *root = json_loads(json, JSON_DECODE_INT_AS_REAL, NULL);
    bool ok = take_json(source, root);
    json_decref(root);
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
