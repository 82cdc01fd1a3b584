#include "base/json.h"

#include <errno.h>
#include <json-c/json.h>
#include <limits.h>
#include <math.h>
#include <utf8proc.h>

enum {
    EXCERPT_BYTES = 12,
    USUAL_DEPTH = 30, /* its stack is then small enough that malloc does not tidy the heap for it */
    MAX_DEPTH = 2048,
    LONG_DIGITS = 19,
    DOUBLE_DIGITS = 15,
    TREE_BYTES_PER_BYTE = 16
};

typedef struct {
    pl_arena *arena;
    bool lossy; /* json-c may have changed a value, as it clamps integers to 64 bits */
    bool too_deep;
    size_t fault; /* the offset of an error */
} parser;

static size_t digits_at(const char *text)
{
    return strspn(text, "0123456789");
}

/* A number that `respell` has marked. */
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
            p->lossy |= whole == INT64_MIN;
            return pl_whole(whole);
        }
        p->lossy |= json_object_get_uint64(json) == UINT64_MAX;
        return pl_unsigned(json_object_get_uint64(json));
    }
    double number = json_object_get_double(json);
    const char *text = p->lossy ? json_object_get_userdata(json) : NULL; /* a real's own text */
    size_t sign = text && *text == '-', digits = text ? digits_at(text + sign) : 0;
    if (digits >= LONG_DIGITS && !strcmp(text + sign + digits, "e0"))
        return long_integer(p, text, number);
    return (pl_value){.kind = PL_NUMBER, .unquoted = !isfinite(number), .number = number};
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

/* json-c clears a stack of this depth for each value, so a shallow one is tried first. */
static bool parse(parser *p, pl_str text, int depth, pl_value *value, pl_error *err)
{
    /* It does not report every failed allocation, so it starts only where there is room. */
    size_t needed = text.length * TREE_BYTES_PER_BYTE;
    json_tokener *tokener = pl_has_room(needed) ? json_tokener_new_ex(depth + 1) : NULL;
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
    if (error == json_tokener_error_depth && depth < MAX_DEPTH)
        return parse(p, text, PL_MIN(depth * 8, MAX_DEPTH), value, err);
    p->too_deep = error == json_tokener_error_depth;
    if (p->too_deep)
        return pl_fail(err, "JSON may nest only %d deep; the formats trees and brackets have no limit", MAX_DEPTH);
    if (!error)
        return true;
    size_t from = PL_MIN(p->fault, text.length);
    while (from && p->fault - from < EXCERPT_BYTES / 2 && text.at[from - 1] != '\n')
        from--;
    while (from < text.length && pl_continues_character(text.at[from]))
        from++;
    pl_str near = {text.at + from, PL_MIN(text.length - from, (size_t)EXCERPT_BYTES)};
    const char *line_end = memchr(near.at, '\n', near.length);
    near.length = line_end ? (size_t)(line_end - near.at) : near.length;
    return pl_fail(err, "%s near '%.*s'", json_tokener_error_desc(error), (int)pl_utf8_prefix(near), near.at);
}

static int32_t escaped_unit(const char *at)
{
    char digits[5] = "";
    return at[0] == '\\' && at[1] == 'u' ? (int32_t)strtol(strncpy(digits, at + 2, 4), NULL, 16) : -1;
}

/* Spells valid JSON so that json-c loses nothing. A long integer gets e0, since the text of a real is kept, and a
 * surrogate pair becomes its character. */
static pl_str respell(pl_str text, pl_arena *arena)
{
    const char *from = pl_str_copy(arena, text).at;
    char *copy = pl_take(arena, char, text.length + text.length / 8 + 1), *to = copy;
    for (bool quoted = false; *from;) {
        int32_t high = escaped_unit(from) - 0xd800, low = high >> 10 ? -1 : escaped_unit(from + 6) - 0xdc00;
        if (!(low >> 10)) {
            to += utf8proc_encode_char(0x10000 + (high << 10) + low, (uint8_t *)to);
            from += 12;
            continue;
        }
        size_t run = quoted ? 0 : strspn(from, "0123456789.eE+-"), sign = *from == '-';
        bool mark = run >= sign + LONG_DIGITS && sign + digits_at(from + sign) == run;
        quoted ^= *from == '"';
        run = PL_MAX(run, *from == '\\' ? 2U : 1U);
        to = mempcpy(mempcpy(to, from, run), "e0", mark ? 2 : 0);
        from += run;
    }
    return (pl_str){copy, (size_t)(to - copy)};
}

/* Refuses a NUL, at which json-c would cut a key. It also takes some rare characters, such as U+2D800, for surrogates.
 */
static bool check_escapes(parser *p, pl_str text, pl_error *err)
{
    const char *end = text.at + text.length;
    for (const char *at = text.at; end - at >= 6 && (at = memchr(at, '\\', (size_t)(end - at) - 5)); at += 2) {
        p->fault = (size_t)(at - text.at);
        if (!memcmp(at, "\\u0000", 6))
            return pl_fail(err, "a string holds \\u0000, which is not allowed");
        p->lossy |= at[1] == 'u' && (at[2] | ' ') == 'd' && (at[5] == '6' || at[5] == '7') &&
                    (escaped_unit(at) & 0xfc3e) == 0xd836;
    }
    return true;
}

static bool check_and_parse(parser *p, pl_str text, pl_value *value, pl_error *err)
{
    if (!text.length)
        return pl_fail(err, "there is no value");
    if (text.length > INT_MAX / 2)
        return pl_fail(err, "one value may take only 1 GiB");
    if ((p->fault = pl_utf8_prefix(text)) < text.length)
        return pl_fail(err, "this is not UTF-8");
    return check_escapes(p, text, err) && parse(p, text, USUAL_DEPTH, value, err) &&
           (!p->lossy || parse(p, respell(text, p->arena), USUAL_DEPTH, value, err));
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
