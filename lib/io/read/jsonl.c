/* The format `jsonl`: JSON values, each on one line or on several. */
#include "io/read/format.h"
#include "io/read/nested.h"

#include <jansson.h>

/* A list or record whose parts are still to be converted. */
typedef struct pending {
    struct pending *next;
    json_t *json;
    pl_value *parts;
    pl_str *keys;
} pending;

typedef struct {
    pl_nested nested;
    pl_arena scratch;
} json_reader;

typedef struct {
    pl_arena *arena, *scratch;
    pending *waiting;
} conversion;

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

static pl_value convert_one(conversion *c, json_t *json)
{
    pl_arena *arena = c->arena;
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
    pending *later = pl_take(c->scratch, pending, 1);
    *later = (pending){c->waiting, json, pl_parts(value), keys};
    c->waiting = later;
    return value;
}

static pl_value convert(json_t *json, pl_arena *arena, pl_arena *scratch)
{
    conversion c = {arena, scratch, NULL};
    pl_value root = convert_one(&c, json);
    while (c.waiting) {
        pending next = *c.waiting;
        c.waiting = next.next;
        const char *key;
        json_t *part;
        size_t i = 0;
        if (next.keys) {
            json_object_foreach(next.json, key, part) {
                next.keys[i] = pl_str_copy(arena, pl_str_of(key));
                next.parts[i++] = convert_one(&c, part);
            }
        } else {
            json_array_foreach(next.json, i, part)
                next.parts[i] = convert_one(&c, part);
        }
    }
    return root;
}

static bool explain(const json_error_t *fault, pl_error *err)
{
    if (json_error_code(fault) == json_error_stack_overflow)
        return pl_fail(err, "JSON may nest only %d deep; the formats trees and brackets have no limit",
                       JSON_PARSER_MAX_DEPTH);
    if (json_error_code(fault) == json_error_null_character)
        return pl_fail(err, "a JSON string holds \\u0000, which is not allowed");
    return pl_fail(err, "bad JSON at column %d: %s", fault->column, fault->text);
}

bool pl_example_parse(pl_example *example, pl_arena *arena, pl_arena *scratch, pl_error *err)
{
    json_error_t fault;
    pl_arena_reset(scratch);
    pl_json_allocate_in(scratch);
    json_t *json =
        json_loadb(example->value.text, example->value.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &fault);
    if (json)
        example->value = convert(json, arena, scratch);
    if (!pl_arena_holds(scratch, json)) /* a program may have put in an allocator of its own since */
        json_decref(json);
    pl_json_allocate_in(NULL);
    example->unparsed = !json;
    return json || explain(&fault, err) ||
           pl_fail_in(err, "%s:%lld", example->file, (long long)example->line + PL_MAX(fault.line, 1) - 1);
}

static pl_read_status next_json(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    json_reader *reader = input->state;
    pl_read_status status = pl_nested_next(&reader->nested, &json_syntax, &input->lines, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    pl_str text = pl_lines_held(&input->lines);
    *example = (pl_example){.value = pl_string(input->defer_parsing ? pl_str_copy(arena, text) : text),
                            .file = input->lines.name,
                            .line = reader->nested.first_line,
                            .unparsed = true};
    return input->defer_parsing || pl_example_parse(example, arena, &reader->scratch, err) ? PL_READ_EXAMPLE
                                                                                           : PL_READ_BAD;
}

static void close_json(void *state)
{
    json_reader *reader = state;
    pl_arena_free(&reader->scratch);
}

const pl_format pl_jsonl_format = {"jsonl", .state_size = sizeof(json_reader), .next = next_json, .close = close_json};
