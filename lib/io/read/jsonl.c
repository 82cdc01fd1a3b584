/* The format `jsonl`: JSON values, each on one line or on several. */
#include "base/json.h"
#include "io/read/format.h"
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

bool pl_example_parse(pl_example *example, pl_arena *arena, pl_arena *scratch, pl_error *err)
{
    (void)scratch;
    example->unparsed =
        !pl_json_parse_in(example->file, example->line, pl_value_text(example->value), arena, &example->value, err);
    return !example->unparsed;
}

static pl_read_status next_json(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    pl_nested *nested = input->state;
    pl_read_status status = pl_nested_next(nested, &json_syntax, &input->lines, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    pl_str text = pl_lines_held(&input->lines);
    *example = (pl_example){.value = pl_string(input->defer_parsing ? pl_str_copy(arena, text) : text),
                            .file = input->lines.name,
                            .line = nested->first_line,
                            .unparsed = true};
    return input->defer_parsing || pl_example_parse(example, arena, NULL, err) ? PL_READ_EXAMPLE : PL_READ_BAD;
}

const pl_format pl_jsonl_format = {"jsonl", .state_size = sizeof(pl_nested), .next = next_json};
