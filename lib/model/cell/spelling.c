/* Recipes as text, for traces:
 *
 *     recipe = "_" [MASK] | NUMBER | "'" TEXT | "(" FORM [NAME] [FILE:LINE:COLUMN] recipe... ")"
 *
 * as in `(builtin + 0:12:9 (param b) (cell scale 2 _))`. In a TEXT or a NAME, awkward bytes are written as %XX.
 * A MASK is a number with a bit for each free axis of the operand. */
#include "model/cell/compiler.h"
#include "model/cell/registry.h"

#include <ctype.h>
#include <stdio.h>

static const char *const form_names[] = {
    [PL_FORM_NULL] = "null",       [PL_FORM_PARAM] = "param", [PL_FORM_VOCAB] = "vocab",
    [PL_FORM_LIST] = "list",       [PL_FORM_SLICE] = "slice", [PL_FORM_KEYWORD] = "keyword",
    [PL_FORM_BUILTIN] = "builtin", [PL_FORM_CELL] = "cell",   [PL_FORM_SEGMENT] = "segment",
    [PL_FORM_PRINTS] = "prints",
};

static bool has_place(pl_form form)
{
    return form == PL_FORM_BUILTIN || form == PL_FORM_SEGMENT;
}

static bool has_name(pl_form form)
{
    return has_place(form) || form == PL_FORM_PARAM || form == PL_FORM_VOCAB || form == PL_FORM_CELL;
}

static const char *name_of(const pl_model *model, const pl_recipe *recipe)
{
    switch (recipe->form) {
    case PL_FORM_PARAM:
        return model->params.at[recipe->what].name;
    case PL_FORM_VOCAB:
        return model->vocabs.at[recipe->what].name;
    case PL_FORM_CELL:
        return model->cells.at[recipe->what].name;
    case PL_FORM_BUILTIN:
        return pl_builtin_name(recipe->what);
    default:
        return pl_segment_names[recipe->what];
    }
}

static void put_word(pl_bytes *out, const char *prefix, pl_str word)
{
    pl_put(out, pl_str_of(prefix));
    for (size_t i = 0; i < word.length; i++) {
        unsigned char byte = (unsigned char)word.at[i];
        pl_printf(out, isgraph(byte) && !strchr("()%", byte) ? "%c" : "%%%02x", byte);
    }
}

static void put_recipe(pl_bytes *out, const pl_registry *registry, const pl_recipe *recipe)
{
    if (recipe->form == PL_FORM_OPERAND) {
        int free = registry->types.at[recipe->what]->free;
        pl_printf(out, free ? "_%d" : "_", free);
    } else if (recipe->form == PL_FORM_NUMBER) {
        pl_printf(out, "%.17g", recipe->number);
    } else if (recipe->form == PL_FORM_TEXT) {
        put_word(out, "'", recipe->text);
    } else {
        pl_printf(out, "(%s", form_names[recipe->form]);
        if (has_name(recipe->form))
            put_word(out, " ", pl_str_of(name_of(registry->model, recipe)));
        if (has_place(recipe->form))
            pl_printf(out, " %d:%d:%d", recipe->at.file, recipe->at.line, recipe->at.column);
        for (int i = 0; i < recipe->part_count; i++) {
            pl_put(out, pl_str_of(" "));
            put_recipe(out, registry, registry->recipes.at[recipe->parts[i]]);
        }
        pl_put(out, pl_str_of(")"));
    }
}

pl_str pl_recipe_spelling(pl_registry *registry, int32_t recipe)
{
    pl_str *spelling = &registry->state->details.at[recipe].spelling;
    if (!spelling->at) {
        pl_bytes text = {0};
        put_recipe(&text, registry, registry->recipes.at[recipe]);
        *spelling = pl_str_copy(&registry->state->storage, (pl_str){text.at, text.count});
        pl_release(&text);
    }
    return *spelling;
}

typedef struct {
    pl_registry *registry;
    const char *next, *end;
    const int32_t *types; /* of the operands that are left */
    int type_count;
    pl_bytes word;
    pl_ints parts; /* a stack */
    pl_error *err;
} parser;

static int32_t malformed(parser *p)
{
    pl_error_set(p->err, "the description of a call is damaged");
    return -1;
}

static bool accept(parser *p, char mark)
{
    while (p->next < p->end && *p->next == ' ')
        p->next++;
    bool found = p->next < p->end && *p->next == mark;
    p->next += found;
    return found;
}

/* Reads up to a space or a bracket. The word ends in a NUL, and lasts until the next one is read. */
static pl_str read_word(parser *p)
{
    p->word.count = 0;
    while (p->next < p->end && !strchr(" ()", *p->next)) {
        char byte = *p->next++;
        if (byte == '%' && p->end - p->next >= 2) {
            byte = (char)strtol((char[]){p->next[0], p->next[1], '\0'}, NULL, 16);
            p->next += 2;
        }
        pl_push(&p->word, byte);
    }
    pl_put(&p->word, pl_str_of(""));
    return (pl_str){p->word.at, p->word.count};
}

static pl_str next_word(parser *p)
{
    accept(p, ' ');
    return read_word(p);
}

static int position_in(const char *const *names, size_t count, pl_str name)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && pl_str_is(name, names[i]))
            return (int)i;
    return -1;
}

static int32_t number_of(const pl_registry *registry, pl_form form, pl_str name)
{
    if (form == PL_FORM_BUILTIN)
        return pl_builtin_find(registry, name);
    if (form == PL_FORM_SEGMENT)
        return position_in(pl_segment_names, PL_COUNT(pl_segment_names), name);
    pl_symbol symbol = pl_model_find(registry->model, name);
    pl_declared wanted = form == PL_FORM_PARAM ? PL_IS_PARAM : form == PL_FORM_VOCAB ? PL_IS_VOCAB : PL_IS_CELL;
    return symbol.what == wanted ? symbol.index : -1;
}

static bool read_place(parser *p, pl_span *at)
{
    int32_t *fields[] = {&at->file, &at->line, &at->column};
    const char *text = next_word(p).at;
    for (size_t i = 0; i < PL_COUNT(fields); i++) {
        char *end;
        long value = strtol(text, &end, 10);
        if (value < 0 || value > INT32_MAX || *end != (i + 1 < PL_COUNT(fields) ? ':' : '\0'))
            return false;
        *fields[i] = (int32_t)value;
        text = end + 1;
    }
    return (size_t)at->file < p->registry->model->source.files.count;
}

static int32_t parse_operand(parser *p)
{
    pl_str mask = read_word(p);
    int64_t free = mask.length ? pl_parse_whole(mask) : 0;
    if (p->type_count-- <= 0 || free < 0 || free >> p->registry->types.at[*p->types]->shape.rank)
        return malformed(p);
    return pl_recipe_operand(p->registry, pl_type_freed(p->registry, *p->types++, (uint8_t)free));
}

static int32_t parse_recipe(parser *p, int depth);

static int32_t parse_form(parser *p, int depth)
{
    int found = position_in(form_names, PL_COUNT(form_names), next_word(p));
    if (found < 0 || depth > PL_MAX_RECIPE_DEPTH)
        return malformed(p);
    pl_form form = (pl_form)found;
    int32_t what = has_name(form) ? number_of(p->registry, form, next_word(p)) : 0;
    if (what < 0) {
        pl_error_set(p->err, "a call names '%s', which is not known%s", p->word.at,
                     form == PL_FORM_BUILTIN ? "; if a plug-in provides it, give --plugin FILE" : "");
        return -1;
    }
    pl_span at = {0};
    if (has_place(form) && !read_place(p, &at))
        return malformed(p);
    size_t first = p->parts.count;
    while (!accept(p, ')')) {
        int32_t part = parse_recipe(p, depth + 1);
        if (part < 0)
            return -1;
        pl_push(&p->parts, part);
    }
    int count = (int)(p->parts.count - first);
    p->parts.count = first;
    return pl_recipe_make(p->registry, form, what, p->parts.at + first, count, at, p->err);
}

static int32_t parse_recipe(parser *p, int depth)
{
    if (accept(p, '('))
        return parse_form(p, depth);
    if (accept(p, '\''))
        return pl_recipe_text(p->registry, read_word(p));
    if (accept(p, '_'))
        return parse_operand(p);
    pl_str word = read_word(p);
    char *end;
    double number = strtod(word.at, &end);
    return word.length && end == word.at + word.length ? pl_recipe_number(p->registry, number) : malformed(p);
}

int32_t pl_recipe_parse(pl_registry *registry, pl_str spelling, const int32_t *operand_types, int count, pl_error *err)
{
    parser p = {.registry = registry, .next = spelling.at, .end = spelling.at + spelling.length, .err = err};
    p.types = operand_types;
    p.type_count = count;
    pl_reserve(&p.parts, 1);
    int32_t recipe = parse_recipe(&p, 1);
    if (recipe >= 0 && (p.next != p.end || p.type_count || !registry->recipes.at[recipe]->name))
        recipe = malformed(&p);
    pl_release(&p.word);
    pl_release(&p.parts);
    return recipe;
}
