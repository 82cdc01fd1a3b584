/* The formats `csv`, quoted as in RFC 4180, and `tsv`, whose quotes are text unless a cell needs them. */
#include "io/read/format.h"

typedef struct {
    bool quoted;
    char separator;
    bool spaced;      /* a space follows every separator */
    bool has_dialect; /* the first row has settled those three */
    bool told_separator;
    bool has_rows;
    pl_words header;     /* a name for every column; empty until it is read */
    int64_t header_line; /* 0 if the user gave the names */
    pl_str *keys;
    size_t key_count;
    pl_bytes unquoted; /* the row's cells, with a NUL between them */
    pl_words cells;
    bool cell_needs_quotes, needless_quotes; /* the row has quotes that a minimal writer would not have written */
} row_reader;

static size_t count_unquoted(pl_str line, pl_str part)
{
    size_t count = 0;
    bool in_quotes = false;
    for (size_t i = 0; i < line.length; i++) {
        in_quotes ^= line.at[i] == '"';
        count += !in_quotes && pl_starts_with(pl_after(line, i), part);
    }
    return count;
}

/* As in "name;price, EUR": every comma has a space after it, and no semicolon does. */
static bool commas_are_prose(pl_str header)
{
    return count_unquoted(header, pl_str_of(",")) == count_unquoted(header, pl_str_of(", ")) &&
           count_unquoted(header, pl_str_of(";")) && !count_unquoted(header, pl_str_of("; "));
}

/* The format's own separator stands if the first row has it. Spreadsheets write others, such as semicolons where the
 * comma is the decimal mark; and R quotes every name and text. */
static void settle_dialect(row_reader *reader, pl_str line, size_t named_columns)
{
    const char candidates[] = {reader->separator, ',', ';', '\t', '|'};
    bool plain_tabs = !reader->quoted && memchr(line.at, '\t', line.length);
    bool passes_commas = !named_columns && !reader->told_separator && commas_are_prose(line);
    for (size_t i = 0; i < sizeof candidates && named_columns != 1 && !plain_tabs; i++) {
        size_t count = candidates[i] == ',' && passes_commas ? 0 : count_unquoted(line, (pl_str){&candidates[i], 1});
        if (count && (!named_columns || !i || count + 1 == named_columns)) {
            reader->separator = candidates[i];
            reader->quoted = true;
            reader->spaced = count == count_unquoted(line, (pl_str){(char[]){candidates[i], ' '}, 2});
            break;
        }
    }
    reader->quoted |= !named_columns && line.at[0] == '"' && line.at[line.length - 1] == '"';
    reader->has_dialect = true;
}

typedef enum { CELL_START, IN_PLAIN, IN_QUOTES, AFTER_QUOTE, AFTER_CELL, MISQUOTED } csv_state;

static csv_state unquote_line(row_reader *reader, pl_str line, csv_state state)
{
    for (size_t i = 0; i < line.length && state != MISQUOTED; i++) {
        char c = line.at[i];
        if (c == ' ' && state == CELL_START && reader->spaced)
            continue;
        if (c == reader->separator && state != IN_QUOTES) {
            pl_push(&reader->unquoted, '\0');
            reader->needless_quotes |= state >= AFTER_QUOTE && !reader->cell_needs_quotes;
            state = CELL_START;
        } else if (c == '"' && (state == CELL_START || state == IN_QUOTES)) {
            reader->cell_needs_quotes &= state != CELL_START;
            state = state == CELL_START ? IN_QUOTES : AFTER_QUOTE;
        } else if (state == AFTER_CELL || (state == AFTER_QUOTE && c != '"')) {
            state = c == ' ' ? AFTER_CELL : MISQUOTED;
        } else {
            pl_push(&reader->unquoted, c);
            state = state == CELL_START || state == IN_PLAIN ? IN_PLAIN : IN_QUOTES;
            if (c == '"' || c == reader->separator)
                *(state == IN_PLAIN ? &reader->needless_quotes : &reader->cell_needs_quotes) = true;
        }
    }
    return state;
}

/* A row with a stray quote ends with its first line, so that it does not take good rows with it. */
static pl_read_status unquote_row(row_reader *reader, pl_lines *lines, pl_read_status status, pl_error *err)
{
    pl_lines_hold(lines);
    pl_lines_mark first = pl_lines_here(lines);
    reader->unquoted.count = 0;
    reader->needless_quotes = false;
    csv_state state = unquote_line(reader, lines->line, CELL_START);
    while (state == IN_QUOTES) {
        pl_read_status more = (lines->number == first.number ? pl_lines_continue : pl_lines_next)(lines, err);
        if (more == PL_READ_FAILED)
            return more;
        if (more == PL_READ_END)
            break;
        status = more == PL_READ_BAD ? more : status;
        pl_push(&reader->unquoted, '\n');
        reader->cell_needs_quotes = true;
        state = unquote_line(reader, lines->line, state);
    }
    reader->needless_quotes |= state >= AFTER_QUOTE && !reader->cell_needs_quotes && reader->unquoted.count;
    if (state != IN_QUOTES && state != MISQUOTED)
        return status;
    bool closed_early = state == MISQUOTED && lines->number == first.number;
    pl_lines_go_back(lines, first);
    return pl_bad_on(err, lines, first.number, "%s",
                     closed_early ? "text follows a closing quote; write a quote inside quotes as \"\""
                                  : "a quote is never closed");
}

static void return_to_held_line(pl_lines *lines, pl_lines_mark first)
{
    pl_lines_go_back(lines, first);
    lines->line = pl_lines_held(lines);
}

/* Tabs are written both with quoting and without. A row counts as quoted if it reads so, fits the header, and has no
 * quote but where its cell needs one. Two lines that each fit the header are never joined. */
static pl_read_status try_unquoting(row_reader *reader, pl_lines *lines, bool *quoted, pl_error *err)
{
    size_t tabs = reader->header.count - 1;
    pl_lines_hold(lines);
    pl_lines_mark first = pl_lines_here(lines);
    *quoted = false;
    if (pl_count_byte(lines->line, '"') % 2) {
        bool fits = pl_count_byte(lines->line, '\t') == tabs;
        if (!reader->header.count || (fits && pl_lines_idle(lines)))
            return PL_READ_EXAMPLE;
        pl_read_status status = fits ? pl_lines_next(lines, err) : PL_READ_EXAMPLE;
        if (status == PL_READ_FAILED)
            return status;
        fits = fits && (status != PL_READ_EXAMPLE || pl_count_byte(lines->line, '\t') == tabs);
        return_to_held_line(lines, first);
        if (fits)
            return PL_READ_EXAMPLE;
    }
    pl_read_status status = unquote_row(reader, lines, PL_READ_EXAMPLE, err);
    *quoted =
        status == PL_READ_EXAMPLE && !reader->needless_quotes &&
        (!reader->header.count || pl_count_byte((pl_str){reader->unquoted.at, reader->unquoted.count}, '\0') == tabs);
    if (*quoted || status == PL_READ_FAILED)
        return status;
    return_to_held_line(lines, first);
    return PL_READ_EXAMPLE;
}

static bool cells_are_blank(const pl_words *cells)
{
    pl_each(cell, cells)
        if (pl_trim(*cell).length)
            return false;
    return true;
}

/* Excel's "sep=;". */
static bool is_separator_note(pl_str line)
{
    return line.length == strlen("sep=;") && pl_starts_with(line, pl_str_of("sep="));
}

/* Fills the cells, with text in the arena. It passes over rows with nothing in them, which spreadsheets leave. */
static pl_read_status next_cells(pl_input *input, pl_arena *arena, int64_t *line, pl_error *err)
{
    row_reader *reader = input->state;
    pl_lines *lines = &input->lines;
    for (;;) {
        pl_read_status status = pl_lines_next_filled(lines, err);
        if (status == PL_READ_END || status == PL_READ_FAILED)
            return status;
        *line = lines->number;
        if (!reader->has_dialect && is_separator_note(lines->line)) {
            reader->separator = lines->line.at[lines->line.length - 1];
            reader->told_separator = true;
            continue;
        }
        if (!reader->has_dialect)
            settle_dialect(reader, lines->line, input->columns.count);
        bool quoted = reader->quoted;
        if (quoted)
            status = unquote_row(reader, lines, status, err);
        else if (status == PL_READ_EXAMPLE && memchr(lines->line.at, '"', lines->line.length))
            status = try_unquoting(reader, lines, &quoted, err);
        if (status != PL_READ_EXAMPLE)
            return status;
        pl_str text = quoted ? (pl_str){reader->unquoted.at, reader->unquoted.count} : lines->line;
        pl_split(&reader->cells, pl_str_copy(arena, text), quoted ? '\0' : '\t');
        if (reader->cells.count == 1 || !cells_are_blank(&reader->cells))
            return status;
    }
}

static bool is_left_out(pl_str name)
{
    return !name.length || pl_str_is(name, "_");
}

static bool take_header(pl_input *input, const pl_words *names, pl_error *err)
{
    row_reader *reader = input->state;
    reader->keys = pl_take(input->lasting, pl_str, names->count);
    pl_names seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < names->count; i++) {
        pl_str name = pl_trim(names->at[i]);
        pl_push(&reader->header, name);
        if (is_left_out(name))
            continue;
        reader->keys[reader->key_count++] = name;
        ok = (size_t)pl_names_add(&seen, name) + 1 == reader->key_count ||
             pl_fail_on(err, &input->lines, reader->header_line,
                        "the header names '%.*s' twice; a file without a header needs --columns", PL_EXCERPT(name));
    }
    pl_names_free(&seen);
    return ok;
}

static pl_read_status read_header(pl_input *input, pl_error *err)
{
    row_reader *reader = input->state;
    pl_read_status status =
        input->columns.count ? PL_READ_EXAMPLE : next_cells(input, input->lasting, &reader->header_line, err);
    if (status == PL_READ_END)
        return status;
    return status == PL_READ_EXAMPLE && take_header(input, input->columns.count ? &input->columns : &reader->cells, err)
               ? PL_READ_EXAMPLE
               : PL_READ_FAILED;
}

/* Only the first column may have values and no name: that is how pandas and R write an index. */
static bool row_fits_header(const row_reader *reader, pl_error *err)
{
    size_t count = reader->cells.count;
    size_t wanted = reader->header.count;
    while (count > wanted && !pl_trim(reader->cells.at[count - 1]).length)
        count--;
    if (count != wanted && !reader->header_line)
        return pl_fail(err, "this row has %zu column%s, but --columns names %zu", count, count == 1 ? "" : "s", wanted);
    if (count != wanted)
        return pl_fail(err, "this row has %zu column%s, but the header on line %lld has %zu%s", count,
                       count == 1 ? "" : "s", (long long)reader->header_line, wanted,
                       wanted == 1 ? "; is that line a title?" : "");
    for (size_t i = 1; i < wanted; i++)
        if (!reader->header.at[i].length && pl_trim(reader->cells.at[i]).length)
            return pl_fail(err, "column %zu has no name in the header on line %lld; is that line a title?", i + 1,
                           (long long)reader->header_line);
    return true;
}

/* An index that is not the row's number is data, and gets the name that pandas gives it in reset_index. */
static void name_index(row_reader *reader)
{
    pl_str name = pl_str_of("index"), first = pl_trim(reader->cells.at[0]);
    bool is_data = !reader->header.at[0].length && first.length && pl_parse_whole(first) < 0;
    pl_each(taken, &reader->header)
        is_data &= !pl_str_equal(*taken, name);
    if (!is_data)
        return;
    memmove(reader->keys + 1, reader->keys, reader->key_count++ * sizeof *reader->keys);
    reader->keys[0] = reader->header.at[0] = name;
}

static pl_read_status next_row(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    row_reader *reader = input->state;
    pl_read_status status = reader->header.count ? PL_READ_EXAMPLE : read_header(input, err);
    if (status == PL_READ_EXAMPLE)
        status = next_cells(input, arena, &example->line, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    if (!row_fits_header(reader, err))
        return pl_bad_on(err, &input->lines, example->line, "%s", err->text);
    if (!reader->has_rows && reader->header_line)
        name_index(reader);
    reader->has_rows = true;
    example->value = pl_record_of(arena, reader->keys, reader->key_count);
    pl_value *field = example->value.record->fields;
    for (size_t i = 0; i < reader->header.count; i++)
        if (!is_left_out(reader->header.at[i]))
            *field++ = pl_string(reader->cells.at[i]);
    return PL_READ_EXAMPLE;
}

static bool open_tsv(pl_input *input, pl_error *err)
{
    (void)err;
    ((row_reader *)input->state)->separator = '\t';
    return true;
}

static bool open_csv(pl_input *input, pl_error *err)
{
    (void)err;
    *(row_reader *)input->state = (row_reader){.separator = ',', .quoted = true};
    return true;
}

static void close_rows(void *state)
{
    row_reader *reader = state;
    pl_release(&reader->header);
    pl_release(&reader->unquoted);
    pl_release(&reader->cells);
}

const pl_format pl_tsv_format = {"tsv",
                                 .has_columns = true,
                                 .state_size = sizeof(row_reader),
                                 .open = open_tsv,
                                 .next = next_row,
                                 .close = close_rows};
const pl_format pl_csv_format = {"csv",
                                 .has_columns = true,
                                 .state_size = sizeof(row_reader),
                                 .open = open_csv,
                                 .next = next_row,
                                 .close = close_rows};
