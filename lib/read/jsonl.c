/* The format `jsonl`: JSON values, each on one line or on several. */
#include "read/format.h"
#include "read/nested.h"

#include <jansson.h>

/* A list or record whose parts are still to be converted. */
typedef struct {
    json_t *json;
    pl_value *parts;
    pl_str *keys;
} pending;

typedef struct {
    pl_nested nested;
    PL_VEC(pending) waiting;
} json_reader;

static int64_t json_balance(pl_str line)
{
    static const signed char depth_change[256] = {['['] = 1, ['{'] = 1, [']'] = -1, ['}'] = -1};
    int64_t depth = 0;
    for (size_t i = 0; i < line.length; i++) {
        depth += depth_change[(unsigned char)line.at[i]];
        if (line.at[i] == '"')
            for (i++; i < line.length && line.at[i] != '"'; i++)
                i += line.at[i] == '\\';
    }
    return depth;
}

static bool ends_before_part(pl_str text)
{
    return strchr("[{,:", text.at[text.length - 1]) != NULL;
}

static const pl_nesting json_syntax = {json_balance, ends_before_part, NULL, "]},:", true};

static pl_value convert_one(json_reader *reader, json_t *json, pl_arena *arena)
{
    if (json_is_number(json))
        return pl_number(json_number_value(json));
    if (json_is_string(json))
        return pl_string(pl_str_copy(arena, (pl_str){json_string_value(json), json_string_length(json)}));
    if (json_is_boolean(json))
        return pl_bool(json_is_true(json));
    if (json_is_null(json))
        return (pl_value){0};
    pl_str *keys = json_is_object(json) ? pl_take(arena, pl_str, json_object_size(json)) : NULL;
    pl_value value = keys ? pl_record_of(arena, keys, json_object_size(json)) : pl_list(arena, json_array_size(json));
    pl_push(&reader->waiting, (pending){json, pl_parts(value), keys});
    return value;
}

static pl_value convert(json_reader *reader, json_t *json, pl_arena *arena)
{
    pl_value root = convert_one(reader, json, arena);
    while (reader->waiting.count) {
        pending next = reader->waiting.at[--reader->waiting.count];
        const char *key;
        json_t *part;
        size_t i = 0;
        if (next.keys) {
            json_object_foreach(next.json, key, part) {
                next.keys[i] = pl_str_copy(arena, pl_str_of(key));
                next.parts[i++] = convert_one(reader, part, arena);
            }
        } else {
            json_array_foreach(next.json, i, part)
                next.parts[i] = convert_one(reader, part, arena);
        }
    }
    return root;
}

static pl_read_status next_json(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    json_reader *reader = input->state;
    pl_lines *lines = &input->lines;
    pl_read_status status = pl_nested_next(&reader->nested, &json_syntax, lines, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    example->line = reader->nested.first_line;
    pl_str text = pl_lines_held(lines);
    json_error_t fault;
    json_t *json = json_loadb(text.at, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &fault);
    if (json) {
        example->value = convert(reader, json, arena);
        json_decref(json);
        return PL_READ_EXAMPLE;
    }
    int64_t line = example->line + PL_MAX(fault.line, 1) - 1;
    if (json_error_code(&fault) == json_error_stack_overflow)
        return pl_bad_on(err, lines, line, "JSON may nest only %d deep; the formats trees and brackets have no limit",
                         JSON_PARSER_MAX_DEPTH);
    if (json_error_code(&fault) == json_error_null_character)
        return pl_bad_on(err, lines, line, "a JSON string holds \\u0000, which is not allowed");
    return pl_bad_on(err, lines, line, "bad JSON at column %d: %s", fault.column, fault.text);
}

static void close_json(void *state)
{
    json_reader *reader = state;
    pl_release(&reader->waiting);
}

const pl_format pl_jsonl_format = {"jsonl", .state_size = sizeof(json_reader), .next = next_json, .close = close_json};
