/* The formats `conllu` and `conll`: a token on each line, and a blank line after each sentence. */
#include "io/read/format.h"
#include "io/read/sentence.h"

#include <ctype.h>

enum { STANDARD_COLUMNS = PL_TOKEN_CHILDREN, LEFT_OUT = -1 };

typedef struct {
    const pl_str *keys;
    size_t key_count;
    pl_ints fields;       /* of each column */
    const char *named_by; /* what gave the columns their names, or NULL for CoNLL-U's */
    pl_str declared;      /* the names in the last `global.columns` comment */
    size_t least_cells;
    pl_words cells;

    /* The sentence. */
    pl_words lines; /* from the end of the one before, with none left out */
    int64_t first_line;
    PL_VEC(pl_value) tokens;
    pl_longs token_lines;
    size_t width;
    pl_value id, text;
} conll_reader;

static int32_t field_named(pl_str *keys, size_t *key_count, pl_str name)
{
    if (pl_str_is(name, "_"))
        return LEFT_OUT;
    size_t field = 0;
    while (field < *key_count && !pl_str_equal(keys[field], name))
        field++;
    if (field == *key_count)
        keys[(*key_count)++] = name;
    return (int32_t)field;
}

static bool name_columns(pl_input *input, const pl_words *names, const char *named_by, pl_error *err)
{
    enum { MOST_COLUMNS = 1000 };
    conll_reader *reader = input->state;
    if (!names->count || names->count > MOST_COLUMNS)
        return pl_fail(err, "%s must name from 1 to %d columns", named_by, MOST_COLUMNS);
    pl_str *keys = pl_take(input->lasting, pl_str, PL_TOKEN_FIELDS + names->count);
    reader->keys = memcpy(keys, pl_token_keys, sizeof pl_token_keys);
    reader->key_count = PL_TOKEN_FIELDS;
    reader->named_by = named_by;
    reader->least_cells = names->count;
    reader->fields.count = 0;
    bool ok = true;
    pl_each(name, names) {
        int32_t field = field_named(keys, &reader->key_count, *name);
        pl_each(earlier, &reader->fields)
            if (*earlier == field && field != LEFT_OUT)
                ok = pl_fail(err, "%s names '%.*s' twice", named_by, PL_EXCERPT(*name));
        if (field == PL_TOKEN_CHILDREN)
            ok = pl_fail(err, "%s cannot name 'children', which is worked out from the heads", named_by);
        pl_push(&reader->fields, field);
    }
    return ok;
}

static bool open_columns(pl_input *input, size_t least_cells, pl_error *err)
{
    conll_reader *reader = input->state;
    if (input->columns.count)
        return name_columns(input, &input->columns, "--columns", err);
    *reader = (conll_reader){pl_token_keys, PL_TOKEN_FIELDS, .least_cells = least_cells};
    for (int32_t i = 0; i < STANDARD_COLUMNS; i++)
        pl_push(&reader->fields, i);
    return true;
}

static bool open_conll(pl_input *input, pl_error *err)
{
    return open_columns(input, PL_TOKEN_FORM + 1, err);
}

static bool open_conllu(pl_input *input, pl_error *err)
{
    return open_columns(input, STANDARD_COLUMNS, err);
}

static void close_conll(void *state)
{
    conll_reader *reader = state;
    pl_release(&reader->fields);
    pl_release(&reader->cells);
    pl_release(&reader->lines);
    pl_release(&reader->tokens);
    pl_release(&reader->token_lines);
}

static bool has_tab(pl_str line)
{
    return memchr(line.at, '\t', line.length);
}

/* As in "# text = a b", "# text=a b" or "# id 12". */
static bool starts_with_key(pl_str line)
{
    pl_str rest = pl_after(line, 1), key = pl_next_word(&rest), next = pl_next_word(&rest);
    const char *equals = memchr(key.at, '=', key.length);
    return pl_starts_with(line, pl_str_of("# ")) && key.length &&
           (pl_str_is(next, "=") || (equals && islower((unsigned char)key.at[0])) ||
            (pl_str_is(key, "id") && next.length));
}

/* Where rows do not start with ids, "#" and "#sunny" may be words. Such a line is then a comment only before the
 * tokens, and if it is unlike `row`, the sentence's first line without a "#". */
static bool is_comment(const conll_reader *reader, pl_str line, pl_str row)
{
    if (line.at[0] != '#' || reader->fields.at[0] == PL_TOKEN_ID)
        return line.at[0] == '#';
    if (reader->tokens.count)
        return false;
    if (has_tab(line))
        return line.at[1] == ' ' && pl_trim(pl_after(line, 1)).at < (const char *)memchr(line.at, '\t', line.length);
    size_t words = pl_count_words(line);
    return starts_with_key(line) || words < reader->least_cells ||
           (row.length &&
            (has_tab(row) || (line.at[1] == ' ' && words != reader->least_cells && words != pl_count_words(row))));
}

/* CoNLL-U Plus names its columns in capitals. */
static bool declare_columns(pl_input *input, pl_str names, pl_error *err)
{
    conll_reader *reader = input->state;
    if (input->columns.count || (names.length && pl_str_equal(names, reader->declared)))
        return true;
    reader->declared = pl_str_copy(input->lasting, names);
    char *lower = (char *)pl_str_copy(input->lasting, names).at;
    for (char *c = lower; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    pl_split(&reader->cells, pl_str_of(lower), ' ');
    return name_columns(input, &reader->cells, "global.columns", err);
}

/* It fails only if the rest of the file cannot be read. */
static bool take_comment(pl_input *input, pl_str line, pl_error *err)
{
    conll_reader *reader = input->state;
    const char *equals = memchr(line.at, '=', line.length);
    if (!equals)
        return true;
    size_t before = (size_t)(equals - line.at);
    pl_str key = pl_trim((pl_str){line.at + 1, before - 1}), value = pl_trim(pl_after(line, before + 1));
    if (pl_str_is(key, "sent_id") || pl_str_is(key, "text"))
        *(key.at[0] == 's' ? &reader->id : &reader->text) = pl_string(value);
    return !pl_str_is(key, "global.columns") || reader->tokens.count || declare_columns(input, value, err);
}

/* A multiword range, 11-12, or an empty node, 8.1. */
static bool is_no_word(pl_str id)
{
    for (size_t i = 1; i < id.length; i++)
        if (id.at[i] == '-' || id.at[i] == '.')
            return pl_parse_whole((pl_str){id.at, i}) >= 0 && pl_parse_whole(pl_after(id, i + 1)) >= 0;
    return false;
}

/* White space around a row is dropped, unless the row needs it for a cell: a word may be a space. */
static void split_row(conll_reader *reader, pl_str line, pl_str trimmed)
{
    pl_words *cells = &reader->cells;
    bool tabs = has_tab(trimmed), form_first = reader->fields.at[0] == PL_TOKEN_FORM;
    if (form_first && pl_starts_with(line, pl_str_of(" \t"))) {
        trimmed = (pl_str){line.at, (size_t)(trimmed.at - line.at) + trimmed.length};
        tabs = true;
    }
    pl_split(cells, trimmed, tabs ? '\t' : ' ');
    if (cells->count < reader->least_cells && has_tab(line)) {
        pl_split(cells, line, '\t');
    } else if (cells->count + 1 == reader->least_cells && form_first && pl_starts_with(line, pl_str_of("  "))) {
        pl_push(cells, (pl_str){0});
        memmove(cells->at + 1, cells->at, (cells->count - 1) * sizeof *cells->at);
        cells->at[0] = (pl_str){line.at, 1};
    }
}

static bool check_width(conll_reader *reader, pl_error *err)
{
    size_t width = reader->cells.count;
    const char *plural = width == 1 ? "" : "s";
    if (reader->named_by && (width < reader->least_cells || (reader->declared.length && width > reader->least_cells)))
        return pl_fail(err, "this row has %zu column%s, but %s names %zu", width, plural, reader->named_by,
                       reader->least_cells);
    if (reader->tokens.count && width != reader->width)
        return pl_fail(err, "this row has %zu column%s, but the one before has %zu", width, plural, reader->width);
    if (!reader->named_by && (width < reader->least_cells || width > STANDARD_COLUMNS))
        return pl_fail(err, "this row has %zu column%s, not CoNLL-U's %d; name other layouts with --columns%s", width,
                       plural, STANDARD_COLUMNS, width > 1 && width < STANDARD_COLUMNS ? ", or use -f conll" : "");
    reader->width = width;
    return true;
}

static bool set_field(pl_value token, int32_t field, pl_str cell, pl_error *err)
{
    pl_value *value = &token.record->fields[field];
    pl_str trimmed = pl_trim(cell);
    if (field == PL_TOKEN_FORM || field == PL_TOKEN_LEMMA) {
        *value = pl_string(trimmed.length ? trimmed : cell);
        return true;
    }
    if (field == PL_TOKEN_ID) {
        int64_t id = pl_parse_whole(trimmed);
        if (id < 0)
            return pl_fail(err, "'%.*s' is not a token's id; name other layouts with --columns, as in form,xpos,chunk",
                           PL_EXCERPT(trimmed));
        const char *hint = id == 1              ? "; is a blank line missing before it?"
                           : value->number == 1 ? "; is there a blank line inside its sentence?"
                                                : "";
        return id == (int64_t)value->number ||
               pl_fail(err, "token %.0f has the id %lld%s", value->number, (long long)id, hint);
    }
    if (!trimmed.length || pl_str_is(trimmed, "_"))
        return true;
    *value = field == PL_TOKEN_HEAD ? pl_number((double)pl_parse_whole(trimmed)) : pl_string(trimmed);
    return field != PL_TOKEN_HEAD || value->number >= 0 ||
           pl_fail(err, "the head '%.*s' is not a token's id, 0 or _", PL_EXCERPT(trimmed));
}

/* Takes the cells, which need not be a token's. */
static bool add_row(conll_reader *reader, int64_t line, pl_arena *arena, pl_error *err)
{
    size_t count = PL_MIN(reader->cells.count, reader->fields.count);
    for (size_t i = 0; i < count; i++)
        if (reader->fields.at[i] == PL_TOKEN_ID) {
            if (is_no_word(pl_trim(reader->cells.at[i])))
                return true;
            break;
        }
    if (!check_width(reader, err))
        return false;
    pl_value token = pl_token_new(arena, reader->keys, reader->key_count, reader->tokens.count + 1);
    for (size_t i = 0; i < count; i++)
        if (reader->fields.at[i] != LEFT_OUT && !set_field(token, reader->fields.at[i], reader->cells.at[i], err))
            return false;
    pl_push(&reader->tokens, token);
    pl_push(&reader->token_lines, line);
    return true;
}

static bool is_boundary(pl_str trimmed)
{
    return !trimmed.length || (trimmed.at[0] == '-' && pl_starts_with(trimmed, pl_str_of("-DOCSTART-")));
}

/* Adds lines up to a blank one or a document's mark, and that one too. */
static pl_read_status gather_lines(pl_input *input, pl_arena *arena, bool *ended, pl_error *err)
{
    conll_reader *reader = input->state;
    pl_read_status all = PL_READ_EXAMPLE;
    pl_error later;
    for (;;) {
        pl_read_status status = pl_lines_next(&input->lines, all == PL_READ_BAD ? &later : err);
        if (status == PL_READ_FAILED && all == PL_READ_BAD)
            *err = later;
        *ended = status == PL_READ_END;
        if (status == PL_READ_FAILED || *ended)
            return *ended ? all : status;
        all = status == PL_READ_BAD ? status : all;
        pl_push(&reader->lines, pl_str_copy(arena, input->lines.line));
        if (is_boundary(pl_trim(input->lines.line)))
            return all;
    }
}

static pl_value string_list(const pl_words *words, pl_arena *arena)
{
    pl_value list = pl_list(arena, words->count);
    for (size_t i = 0; i < words->count; i++)
        list.items[i] = pl_string(words->at[i]);
    return list;
}

static pl_read_status parse_lines(pl_input *input, size_t first, pl_arena *arena, pl_error *err)
{
    conll_reader *reader = input->state;
    pl_str row = {0};
    for (size_t i = first; i < reader->lines.count && !row.length; i++)
        if (pl_trim(reader->lines.at[i]).at[0] != '#')
            row = reader->lines.at[i];
    if (is_boundary(pl_trim(row)))
        row = (pl_str){0};
    for (size_t i = first; i < reader->lines.count; i++) {
        pl_str line = reader->lines.at[i], trimmed = pl_trim(line);
        int64_t number = reader->first_line + (int64_t)i;
        if (is_boundary(trimmed))
            break;
        if (is_comment(reader, trimmed, row)) {
            if (!take_comment(input, trimmed, err) && !pl_fail_on(err, &input->lines, number, "%s", err->text))
                return PL_READ_FAILED;
            continue;
        }
        split_row(reader, line, trimmed);
        if (!add_row(reader, number, arena, err))
            return pl_bad_on(err, &input->lines, number, "%s", err->text);
    }
    return PL_READ_EXAMPLE;
}

/* {columns, lines}: a token's line is the list of its cells, and any other line is a string. */
static pl_value source_of(conll_reader *reader, pl_arena *arena)
{
    pl_value source = pl_record_of(arena, pl_source_keys, PL_SOURCE_FIELDS);
    pl_value columns = pl_list(arena, reader->fields.count), lines = string_list(&reader->lines, arena);
    for (size_t i = 0; i < columns.length; i++)
        columns.items[i] =
            pl_string(reader->fields.at[i] == LEFT_OUT ? pl_str_of("_") : reader->keys[reader->fields.at[i]]);
    pl_each(number, &reader->token_lines) {
        size_t i = (size_t)(*number - reader->first_line);
        split_row(reader, reader->lines.at[i], pl_trim(reader->lines.at[i]));
        lines.items[i] = string_list(&reader->cells, arena);
    }
    source.record->fields[PL_SOURCE_COLUMNS] = columns;
    source.record->fields[PL_SOURCE_LINES] = lines;
    return source;
}

static pl_read_status next_sentence(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    conll_reader *reader = input->state;
    reader->lines.count = reader->tokens.count = reader->token_lines.count = 0;
    reader->id = reader->text = (pl_value){0};
    for (bool ended = false; !reader->tokens.count;) {
        if (ended)
            return PL_READ_END;
        if (reader->lines.count == 1 && !pl_trim(reader->lines.at[0]).length)
            reader->lines.count = 0;
        size_t first = reader->lines.count;
        reader->first_line = input->lines.number + 1 - (int64_t)first;
        pl_read_status status = gather_lines(input, arena, &ended, err);
        if (status != PL_READ_EXAMPLE || (status = parse_lines(input, first, arena, err)) != PL_READ_EXAMPLE)
            return status;
    }
    pl_value tokens = pl_list(arena, reader->tokens.count);
    memcpy(tokens.items, reader->tokens.at, tokens.length * sizeof(pl_value));
    size_t culprit;
    if (!pl_sentence_new(tokens, arena, &example->value, &culprit, err))
        return pl_bad_on(err, &input->lines, reader->token_lines.at[culprit], "%s", err->text);
    example->value.record->fields[PL_SENTENCE_ID] = reader->id;
    example->value.record->fields[PL_SENTENCE_TEXT] = reader->text;
    example->line = reader->token_lines.at[0];
    if (input->with_source)
        example->value = pl_with_source(example->value, source_of(reader, arena), arena);
    return PL_READ_EXAMPLE;
}

const pl_format pl_conllu_format = {"conllu",
                                    .has_columns = true,
                                    .state_size = sizeof(conll_reader),
                                    .open = open_conllu,
                                    .next = next_sentence,
                                    .close = close_conll};
const pl_format pl_conll_format = {"conll",
                                   .has_columns = true,
                                   .state_size = sizeof(conll_reader),
                                   .open = open_conll,
                                   .next = next_sentence,
                                   .close = close_conll};
