/* The formats `jsonl` and `graphs`: JSON values, each on one line or on several. */
#include "base/json.h"
#include "io/read/format.h"
#include "io/read/graph.h"
#include "io/read/nested.h"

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

bool pl_example_finish(pl_example *example, pl_arena *arena, pl_error *err)
{
    example->unparsed = false;
    return pl_json_parse_in(example->file, example->line, pl_value_text(example->value), arena, &example->value, err) &&
           (!example->is_graph || pl_graph_from_json(&example->value, arena, err) ||
            pl_fail_in(err, "%s:%lld", example->file, (long long)example->line));
}

/* As pandas writes a table by default: {"a": {"0": 1, "1": 2}, ...}. */
static bool is_table_by_columns(pl_value value)
{
    bool all = value.kind == PL_RECORD && value.length;
    for (uint32_t i = 0; all && i < value.length; i++) {
        pl_value column = value.record->fields[i];
        all = column.kind == PL_RECORD && column.length && pl_parse_whole(column.record->keys[0]) >= 0;
    }
    return all;
}

bool pl_example_explain(const pl_example *example, pl_error *err)
{
    pl_value value = example->value;
    pl_error joined = *err;
    if (example->starts_json && value.kind == PL_LIST && value.length && pl_has_parts(value.items[0]))
        pl_error_set(&joined,
                     "%s\nthis example is one JSON array of %u items; to make an example of each, use jq -c '.[]', or "
                     "lines=True in pandas",
                     err->text, value.length);
    else if (example->starts_json && is_table_by_columns(value))
        pl_error_set(&joined,
                     "%s\nthis example looks like a whole table; in pandas, write one with orient=\"records\", "
                     "lines=True",
                     err->text);
    memcpy(err->text, joined.text, sizeof err->text);
    return false;
}

typedef struct {
    pl_nested nested;
    pl_value graphs; /* those of an array that are still to be given */
    pl_arena arena;  /* theirs */
    pl_bytes text;
} json_reader;

/* Gives the text of the next value, which lasts until the next call. */
static pl_read_status next_text(pl_input *input, pl_example *example, pl_error *err)
{
    pl_nested *nested = &((json_reader *)input->state)->nested;
    bool first = !nested->first_line;
    pl_read_status status = pl_nested_next(nested, &json_syntax, &input->lines, err);
    if (status == PL_READ_EXAMPLE)
        *example = (pl_example){.value = pl_string(pl_lines_held(&input->lines)),
                                .file = input->lines.name,
                                .line = nested->first_line,
                                .unparsed = true,
                                .starts_json = first};
    return status;
}

static pl_read_status parse_or_defer(const pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    if (!input->defer_parsing)
        return pl_example_finish(example, arena, err) ? PL_READ_EXAMPLE : PL_READ_BAD;
    example->value = pl_string(pl_str_copy(arena, pl_value_text(example->value)));
    return PL_READ_EXAMPLE;
}

static pl_read_status next_json(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    pl_read_status status = next_text(input, example, err);
    return status == PL_READ_EXAMPLE ? parse_or_defer(input, arena, example, err) : status;
}

/* An array is no graph, so it holds several. Each becomes text again, as an example has an arena of its own. */
static pl_read_status next_graph(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    json_reader *reader = input->state;
    while (!reader->graphs.length) {
        pl_read_status status = next_text(input, example, err);
        if (status != PL_READ_EXAMPLE)
            return status;
        example->is_graph = true;
        if (pl_trim(pl_value_text(example->value)).at[0] != '[')
            return parse_or_defer(input, arena, example, err);
        pl_arena_reset(&reader->arena);
        if (!pl_json_parse_in(example->file, example->line, pl_value_text(example->value), &reader->arena,
                              &reader->graphs, err))
            return PL_READ_BAD;
    }
    reader->text.count = 0;
    reader->graphs.length--;
    pl_value_put_json(&reader->text, *reader->graphs.items++);
    *example = (pl_example){.value = pl_string((pl_str){reader->text.at, reader->text.count}),
                            .file = input->lines.name,
                            .line = reader->nested.first_line,
                            .unparsed = true,
                            .is_graph = true};
    return parse_or_defer(input, arena, example, err);
}

static void close_json(void *state)
{
    json_reader *reader = state;
    pl_arena_free(&reader->arena);
    pl_release(&reader->text);
}

const pl_format pl_jsonl_format = {"jsonl", .state_size = sizeof(json_reader), .next = next_json};
const pl_format pl_graphs_format = {"graphs", .state_size = sizeof(json_reader), .next = next_graph,
                                    .close = close_json};
