#include "base/json.h"

#include <errno.h>
#include <json-c/json.h>
#include <limits.h>

enum { MAX_DEPTH = 2048, LONG_DIGITS = 19, DOUBLE_DIGITS = 15, TREE_BYTES_PER_BYTE = 16 };

typedef struct {
    pl_arena *arena;
    bool saturated; /* json-c gives the nearest 64-bit number for a wider one */
    bool too_deep;
    size_t fault; /* the offset of an error */
} parser;

static size_t digits_at(const char *text)
{
    return strspn(text, "0123456789");
}

/* A number that mark_long_integers has marked. */
static pl_value long_integer(parser *p, const char *text, double nearest)
{
    size_t sign = *text == '-', length = sign + digits_at(text + sign), significant = length;
    errno = 0;
    pl_value exact = sign ? pl_whole(strtoll(text, NULL, 10)) : pl_unsigned(strtoull(text, NULL, 10));
    if (errno != ERANGE)
        return exact;
    while (text[significant - 1] == '0')
        significant--;
    if (significant - sign <= DOUBLE_DIGITS && length <= 300)
        return pl_number(nearest);
    pl_value digits = pl_string(pl_str_copy(p->arena, (pl_str){text, length}));
    digits.unquoted = true;
    return digits;
}

static pl_value convert_number(parser *p, json_object *json)
{
    if (json_object_is_type(json, json_type_int)) {
        int64_t whole = json_object_get_int64(json);
        if (whole != INT64_MAX) {
            p->saturated |= whole == INT64_MIN;
            return pl_whole(whole);
        }
        p->saturated |= json_object_get_uint64(json) == UINT64_MAX;
        return pl_unsigned(json_object_get_uint64(json));
    }
    double number = json_object_get_double(json);
    const char *text = p->saturated ? json_object_get_userdata(json) : NULL; /* a real's own text */
    size_t sign = text && *text == '-', digits = text ? digits_at(text + sign) : 0;
    return digits >= LONG_DIGITS && !strcmp(text + sign + digits, "e0") ? long_integer(p, text, number)
                                                                        : pl_number(number);
}

static pl_value convert(parser *p, json_object *json)
{
    switch (json_object_get_type(json)) {
    case json_type_null:
        return (pl_value){0};
    case json_type_boolean:
        return pl_bool(json_object_get_boolean(json));
    case json_type_string:
        return pl_string(
            pl_str_copy(p->arena, (pl_str){json_object_get_string(json), (size_t)json_object_get_string_len(json)}));
    case json_type_array: {
        pl_value list = pl_list(p->arena, json_object_array_length(json));
        for (uint32_t i = 0; i < list.length; i++)
            list.items[i] = convert(p, json_object_array_get_idx(json, i));
        return list;
    }
    case json_type_object: {
        size_t count = (size_t)json_object_object_length(json), i = 0;
        pl_str *keys = pl_take(p->arena, pl_str, count);
        pl_value record = pl_record_of(p->arena, keys, count);
        for (struct lh_entry *entry = json_object_get_object(json)->head; entry; entry = entry->next, i++) {
            keys[i] = pl_str_copy(p->arena, pl_str_of(lh_entry_k(entry)));
            record.record->fields[i] = convert(p, lh_entry_v(entry));
        }
        return record;
    }
    default:
        return convert_number(p, json);
    }
}

static bool parse(parser *p, pl_str text, pl_value *value, pl_error *err)
{
    /* json-c does not report every failed allocation, so it starts only where there is room. */
    size_t needed = text.length * TREE_BYTES_PER_BYTE;
    json_tokener *tokener =
        pl_has_room(needed) ? json_tokener_new_ex((int)PL_MIN(text.length / 2, (size_t)MAX_DEPTH) + 1) : NULL;
    if (!tokener)
        pl_out_of_memory(needed);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    errno = 0;
    json_object *json = json_tokener_parse_ex(tokener, text.at, (int)text.length);
    p->fault = json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        json = json_tokener_parse_ex(tokener, "", 1); /* only the NUL ends a bare number */
    bool starved = errno == ENOMEM;
    enum json_tokener_error error = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (!error && !starved)
        *value = convert(p, json);
    json_object_put(json);
    if (starved)
        pl_out_of_memory(needed);
    p->too_deep = error == json_tokener_error_depth && text.length / 2 >= MAX_DEPTH;
    if (p->too_deep)
        return pl_fail(err, "JSON may nest only %d deep; the formats trees and brackets have no limit", MAX_DEPTH);
    return !error ||
           pl_fail(err, "%s",
                   error == json_tokener_error_depth ? "too many brackets open" : json_tokener_error_desc(error));
}

/* Puts e0 after each long integer of valid JSON, since json-c keeps the text of a real. */
static pl_str mark_long_integers(pl_str text, pl_arena *arena)
{
    const char *from = pl_str_copy(arena, text).at;
    char *marked = pl_take(arena, char, text.length + text.length / 8 + 1), *to = marked;
    for (bool quoted = false; *from;) {
        size_t run = quoted ? 0 : strspn(from, "0123456789.eE+-"), sign = *from == '-';
        bool mark = run >= sign + LONG_DIGITS && sign + digits_at(from + sign) == run;
        quoted ^= *from == '"';
        run = PL_MAX(run, *from == '\\' ? 2U : 1U);
        to = mempcpy(mempcpy(to, from, run), "e0", mark ? 2 : 0);
        from += run;
    }
    return (pl_str){marked, (size_t)(to - marked)};
}

/* The offset of the escape for a NUL, or the length. */
static size_t escaped_nul(pl_str text)
{
    const char *end = text.at + text.length;
    for (const char *at = text.at; end - at >= 6 && (at = memchr(at, '\\', (size_t)(end - at) - 5)); at += 2)
        if (!memcmp(at, "\\u0000", 6))
            return (size_t)(at - text.at);
    return text.length;
}

static bool check_and_parse(parser *p, pl_str text, pl_value *value, pl_error *err)
{
    if (!text.length)
        return pl_fail(err, "there is no value");
    if (text.length > INT_MAX / 2)
        return pl_fail(err, "one value may take only 1 GiB");
    if ((p->fault = pl_utf8_prefix(text)) < text.length)
        return pl_fail(err, "this is not UTF-8");
    if ((p->fault = escaped_nul(text)) < text.length)
        return pl_fail(err, "a string holds \\u0000, which is not allowed");
    return parse(p, text, value, err) && (!p->saturated || parse(p, mark_long_integers(text, p->arena), value, err));
}

bool pl_json_parse_in(const char *file, int64_t line, pl_str text, pl_arena *arena, pl_value *value, pl_error *err)
{
    parser p = {.arena = arena};
    if (check_and_parse(&p, text, value, err))
        return true;
    size_t column = 1;
    for (size_t i = 0; i < p.fault && i + 1 < text.length; i++) {
        line += text.at[i] == '\n';
        column = text.at[i] == '\n' ? 1 : column + !pl_continues_character(text.at[i]);
    }
    if (p.too_deep)
        return file && pl_fail_in(err, "%s:%lld", file, (long long)line);
    if (file)
        return pl_fail_in(err, "%s:%lld: bad JSON at column %zu", file, (long long)line, column);
    return pl_fail_in(err, "bad JSON at line %lld, column %zu", (long long)line, column);
}

bool pl_json_parse(pl_str text, pl_arena *arena, pl_value *value, pl_error *err)
{
    return pl_json_parse_in(NULL, 1, text, arena, value, err);
}
