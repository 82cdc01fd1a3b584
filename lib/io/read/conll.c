/* The formats `conllu` and `conll`: a token on each line, and a blank line after each sentence. */
#include "io/read/format.h"
#include "io/read/sentence.h"

enum { STANDARD_COLUMNS = PL_TOKEN_CHILDREN, LEFT_OUT = -1 };

typedef struct {
    const pl_str *keys;
    size_t key_count;
    pl_ints fields; /* of each column */
    bool named;     /* the user named the columns, so rows may have more */
    size_t least_cells;
    pl_words cells;

    /* The sentence so far. */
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

static bool open_conll(pl_input *input, pl_error *err)
{
    conll_reader *reader = input->state;
    pl_str *keys = pl_take(input->lasting, pl_str, PL_TOKEN_FIELDS + input->columns.count);
    reader->keys = memcpy(keys, pl_token_keys, sizeof pl_token_keys);
    reader->key_count = PL_TOKEN_FIELDS;
    reader->named = input->columns.count > 0;
    reader->least_cells = reader->named ? input->columns.count : PL_TOKEN_FORM + 1;
    for (int32_t i = 0; !reader->named && i < STANDARD_COLUMNS; i++)
        pl_push(&reader->fields, i);
    pl_each(name, &input->columns) {
        pl_push(&reader->fields, field_named(keys, &reader->key_count, *name));
        if (pl_last(&reader->fields) == PL_TOKEN_CHILDREN)
            return pl_fail(err, "--columns cannot name 'children', which is worked out from the heads");
    }
    return true;
}

static bool open_conllu(pl_input *input, pl_error *err)
{
    conll_reader *reader = input->state;
    bool ok = open_conll(input, err);
    reader->least_cells = reader->fields.count;
    return ok;
}

static void close_conll(void *state)
{
    conll_reader *reader = state;
    pl_release(&reader->fields);
    pl_release(&reader->cells);
    pl_release(&reader->tokens);
    pl_release(&reader->token_lines);
}

/* Where rows do not start with ids, "#" may be a token. */
static bool is_comment(const conll_reader *reader, pl_str line)
{
    if (line.at[0] != '#' || reader->fields.at[0] == PL_TOKEN_ID)
        return line.at[0] == '#';
    pl_str rest = pl_after(line, 1);
    bool has_key =
        rest.length && rest.at[0] == ' ' && pl_next_word(&rest).length && pl_str_is(pl_next_word(&rest), "=");
    return !reader->tokens.count && (has_key || pl_count_words(line) < reader->least_cells);
}

static void note_comment(conll_reader *reader, pl_str line, pl_arena *arena)
{
    const char *equals = memchr(line.at, '=', line.length);
    if (!equals)
        return;
    size_t before = (size_t)(equals - line.at);
    pl_str key = pl_trim((pl_str){line.at + 1, before - 1});
    if (pl_str_is(key, "sent_id") || pl_str_is(key, "text"))
        *(key.at[0] == 's' ? &reader->id : &reader->text) =
            pl_string(pl_str_copy(arena, pl_trim(pl_after(line, before + 1))));
}

/* A multiword range, 11-12, or an empty node, 8.1. */
static bool is_no_word(pl_str id)
{
    for (size_t i = 1; i < id.length; i++)
        if (id.at[i] == '-' || id.at[i] == '.')
            return pl_parse_whole((pl_str){id.at, i}) >= 0 && pl_parse_whole(pl_after(id, i + 1)) >= 0;
    return false;
}

static bool check_width(conll_reader *reader, pl_error *err)
{
    size_t width = reader->cells.count;
    const char *plural = width == 1 ? "" : "s";
    if (reader->named && width < reader->least_cells)
        return pl_fail(err, "this row has %zu column%s, but --columns names %zu", width, plural, reader->least_cells);
    if (reader->tokens.count && width != reader->width)
        return pl_fail(err, "this row has %zu column%s, but the one before has %zu", width, plural, reader->width);
    if (!reader->named && (width < reader->least_cells || width > STANDARD_COLUMNS))
        return pl_fail(err, "this row has %zu column%s, not CoNLL-U's %d; name other layouts with --columns%s", width,
                       plural, STANDARD_COLUMNS, width > 1 && width < STANDARD_COLUMNS ? ", or use -f conll" : "");
    reader->width = width;
    return true;
}

static bool set_field(pl_value token, int32_t field, pl_str cell, pl_error *err)
{
    pl_value *value = &token.record->fields[field];
    bool is_word = field == PL_TOKEN_FORM || field == PL_TOKEN_LEMMA;
    if (field == PL_TOKEN_ID) {
        int64_t id = pl_parse_whole(cell);
        if (id < 0)
            return pl_fail(err, "'%.*s' is not a token's id; name other layouts with --columns, as in form,xpos,chunk",
                           PL_EXCERPT(cell));
        const char *hint = id == 1              ? "; is a blank line missing before it?"
                           : value->number == 1 ? "; is there a blank line inside its sentence?"
                                                : "";
        return id == (int64_t)value->number ||
               pl_fail(err, "token %.0f has the id %lld%s", value->number, (long long)id, hint);
    }
    if (!is_word && (!cell.length || pl_str_is(cell, "_")))
        return true;
    *value = field == PL_TOKEN_HEAD ? pl_number((double)pl_parse_whole(cell)) : pl_string(cell);
    return field != PL_TOKEN_HEAD || value->number >= 0 ||
           pl_fail(err, "the head '%.*s' is not a token's id, 0 or _", PL_EXCERPT(cell));
}

static bool add_row(conll_reader *reader, pl_str line, int64_t number, pl_arena *arena, pl_error *err)
{
    line = pl_str_copy(arena, line);
    pl_split(&reader->cells, line, memchr(line.at, '\t', line.length) ? '\t' : ' ');
    size_t count = PL_MIN(reader->cells.count, reader->fields.count);
    for (size_t i = 0; i < count; i++) {
        reader->cells.at[i] = pl_trim(reader->cells.at[i]);
        if (reader->fields.at[i] == PL_TOKEN_ID && is_no_word(reader->cells.at[i]))
            return true;
    }
    if (!check_width(reader, err))
        return false;
    pl_value token = pl_token_new(arena, reader->keys, reader->key_count, reader->tokens.count + 1);
    for (size_t i = 0; i < count; i++)
        if (reader->fields.at[i] != LEFT_OUT && !set_field(token, reader->fields.at[i], reader->cells.at[i], err))
            return false;
    uint32_t head_kind = token.record->fields[PL_TOKEN_HEAD].kind;
    if (reader->tokens.count && head_kind != reader->tokens.at[0].record->fields[PL_TOKEN_HEAD].kind)
        return pl_fail(err, "some tokens of this sentence have a head, and some have none");
    pl_push(&reader->tokens, token);
    pl_push(&reader->token_lines, number);
    return true;
}

static pl_read_status end_sentence(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    const conll_reader *reader = input->state;
    pl_value tokens = pl_list(arena, reader->tokens.count);
    memcpy(tokens.items, reader->tokens.at, tokens.length * sizeof(pl_value));
    size_t culprit;
    if (!pl_sentence_new(tokens, arena, &example->value, &culprit, err))
        return pl_bad_on(err, &input->lines, reader->token_lines.at[culprit], "%s", err->text);
    example->value.record->fields[PL_SENTENCE_ID] = reader->id;
    example->value.record->fields[PL_SENTENCE_TEXT] = reader->text;
    example->line = reader->token_lines.at[0];
    return PL_READ_EXAMPLE;
}

static bool is_boundary(pl_str line)
{
    return !line.length || pl_starts_with(line, pl_str_of("-DOCSTART-"));
}

/* Keeps the message of the sentence's first fault. */
static pl_read_status skip_sentence(pl_lines *lines, pl_error *err)
{
    pl_error later = {0};
    pl_read_status status;
    do
        status = pl_lines_next(lines, &later);
    while (status != PL_READ_FAILED && !is_boundary(pl_trim(lines->line)));
    if (status != PL_READ_FAILED)
        return PL_READ_BAD;
    *err = later;
    return status;
}

static pl_read_status next_sentence(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    conll_reader *reader = input->state;
    pl_lines *lines = &input->lines;
    reader->tokens.count = reader->token_lines.count = 0;
    reader->id = reader->text = (pl_value){0};
    for (;;) {
        pl_read_status status = pl_lines_next(lines, err);
        if (status == PL_READ_FAILED)
            return status;
        if (status == PL_READ_BAD)
            return skip_sentence(lines, err);
        pl_str line = pl_trim(lines->line);
        if (is_boundary(line)) {
            if (reader->tokens.count)
                return end_sentence(input, arena, example, err);
            if (status == PL_READ_END)
                return status;
        } else if (is_comment(reader, line)) {
            note_comment(reader, line, arena);
        } else if (!add_row(reader, line, lines->number, arena, err)) {
            (void)pl_fail_on(err, lines, lines->number, "%s", err->text);
            return skip_sentence(lines, err);
        }
    }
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
