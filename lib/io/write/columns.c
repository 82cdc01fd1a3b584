/* Lines of text, and CoNLL-U. */
#include "io/write/write.h"

#include "base/json.h"
#include "io/read/sentence.h"
#include "io/read/words.h"

pl_value pl_flatten(pl_value value, pl_arena *arena)
{
    size_t count = 0;
    for (pl_visit visit = {.value = value}; pl_visit_next(&visit);)
        count += !pl_has_parts(visit.value);
    pl_value list = pl_list(arena, count), *next = list.items;
    for (pl_visit visit = {.value = value}; pl_visit_next(&visit);)
        if (!pl_has_parts(visit.value))
            *next++ = visit.value;
    return list;
}

void pl_put_cell(pl_bytes *out, pl_value value)
{
    if (value.kind != PL_STRING) {
        pl_value_put_json(out, value);
        return;
    }
    for (const char *c = value.text; c < value.text + value.length; c++)
        if (*c == '\t' || *c == '\n' || *c == '\r')
            pl_put(out, pl_str_of(*c == '\t' ? "\\t" : *c == '\n' ? "\\n" : "\\r"));
        else
            pl_push(out, *c);
}

void pl_write_line(pl_bytes *out, const pl_prediction *predictions, size_t count, pl_arena *arena)
{
    for (size_t i = 0; i < count; i++) {
        pl_value words = pl_flatten(predictions[i].values, arena);
        pl_append(out, "\t", i > 0);
        for (size_t k = 0; k < words.length; k++) {
            pl_append(out, " ", k > 0);
            pl_put_cell(out, words.items[k]);
        }
    }
    pl_put(out, pl_str_of("\n"));
}

/* The lines of a sentence of which nothing is known but the number of tokens. */
static pl_value bare_lines(size_t tokens, pl_arena *arena)
{
    pl_value lines = pl_list(arena, tokens);
    for (size_t i = 0; i < tokens; i++) {
        lines.items[i] = pl_list(arena, 1);
        lines.items[i].items[0] = pl_number((double)i + 1);
    }
    return lines;
}

static pl_value standard_columns(pl_arena *arena)
{
    pl_value columns = pl_list(arena, PL_TOKEN_CHILDREN);
    for (size_t i = 0; i < columns.length; i++)
        columns.items[i] = pl_string(pl_token_keys[i]);
    return columns;
}

/* `filled` has a list of values for each column, or null to keep the column's cells. */
static void put_token(pl_bytes *out, pl_value cells, pl_value filled, size_t token)
{
    for (size_t i = 0; i < PL_MAX(cells.length, filled.length); i++) {
        pl_value cell = i < filled.length && filled.items[i].kind == PL_LIST ? filled.items[i].items[token]
                        : i < cells.length                                   ? cells.items[i]
                                                                             : (pl_value){0};
        pl_append(out, "\t", i > 0);
        bool empty = cell.kind == PL_NULL || (cell.kind == PL_STRING && !cell.length);
        pl_put_cell(out, empty ? pl_string(pl_str_of("_")) : cell);
    }
}

bool pl_write_conllu(pl_bytes *out, const pl_value *source, const pl_prediction *predictions, size_t count,
                     pl_arena *arena, pl_error *err)
{
    const pl_value *names = pl_json_member(source, pl_source_keys[PL_SOURCE_COLUMNS].at, PL_LIST);
    const pl_value *kept = pl_json_member(source, pl_source_keys[PL_SOURCE_LINES].at, PL_LIST);
    pl_value columns = names && kept ? *names : standard_columns(arena), lines = names && kept ? *kept : (pl_value){0};
    for (size_t i = 0; i < count && lines.kind == PL_NULL; i++)
        if (pl_str_is(predictions[i].column, "form"))
            lines = bare_lines(pl_flatten(predictions[i].values, arena).length, arena);
    if (lines.kind == PL_NULL)
        return pl_fail(err, "its lines were not kept: give parse-to-trace --keep source, or name the words here, as in "
                            "--outputs form=tokens");
    size_t tokens = 0;
    for (size_t i = 0; i < lines.length; i++)
        tokens += lines.items[i].kind == PL_LIST;

    pl_value filled = {
        .kind = PL_LIST, .length = columns.length, .items = pl_take_zeroed(arena, pl_value, columns.length)};
    for (const pl_prediction *p = predictions; p < predictions + count; p++) {
        size_t i = 0;
        while (i < columns.length &&
               !(columns.items[i].kind == PL_STRING && pl_str_equal(pl_value_text(columns.items[i]), p->column)))
            i++;
        if (i == columns.length)
            return pl_fail(err, "it has no column %.*s; say which one to fill, as in --outputs misc=%.*s",
                           PL_STR_ARG(p->column), PL_STR_ARG(p->name));
        filled.items[i] = pl_flatten(p->values, arena);
        if (filled.items[i].length != tokens)
            return pl_fail(err, "%.*s has %u values, but the sentence has %zu tokens", PL_STR_ARG(p->name),
                           filled.items[i].length, tokens);
    }

    bool ended = !lines.length;
    for (size_t i = 0, token = 0; i < lines.length; i++) {
        pl_value line = lines.items[i];
        ended = line.kind == PL_STRING && !pl_trim(pl_value_text(line)).length;
        if (line.kind == PL_LIST)
            put_token(out, line, filled, token++);
        else if (line.kind == PL_STRING && !ended)
            pl_put(out, pl_value_text(line));
        pl_put(out, pl_str_of("\n"));
    }
    pl_put(out, pl_str_of(ended ? "" : "\n"));
    return true;
}
