/* Tells whether two models are the same one. */
#include "model/lang/constant.h"
#include "model/lang/lexer.h"

enum { WIDEST_LINE = 120 };

typedef struct {
    const pl_model *model;
    const char *label;
    pl_tokens tokens;
} side;

/* Lists the tokens that carry meaning: not the ends of lines, nor the names of imported files. */
static bool list_tokens(side *s, pl_arena *arena, pl_error *err)
{
    for (size_t file = 0; file < s->model->source.files.count; file++)
        if (!pl_lex(&s->model->source, (int32_t)file, arena, &s->tokens, err))
            return false;
    size_t kept = 0;
    for (size_t i = 0; i < s->tokens.count; i++) {
        const pl_token *token = &s->tokens.at[i];
        if (pl_token_imports(token))
            i++;
        else if (token->kind != PL_TOKEN_NEWLINE && token->kind != PL_TOKEN_END && !pl_token_is(token, ";"))
            s->tokens.at[kept++] = *token;
    }
    s->tokens.count = kept;
    return true;
}

static bool same_token(const pl_token *a, const pl_token *b)
{
    return a->kind == b->kind && (a->kind == PL_TOKEN_NUMBER ? a->number == b->number : pl_str_equal(a->text, b->text));
}

static void put_place(pl_bytes *out, const side *s, size_t index)
{
    if (index == s->tokens.count) {
        pl_printf(out, "that of %s ends", s->label);
        return;
    }
    pl_span at = s->tokens.at[index].at;
    pl_str line = pl_source_line(&s->model->source, at);
    size_t indent = strspn(line.at, " \t");
    pl_printf(out, "%s has '%.*s' (%s:%d)", s->label, (int)PL_MIN(line.length - indent, WIDEST_LINE), line.at + indent,
              s->model->source.files.at[at.file].name, at.line);
}

/* The place of the first difference, or -1. */
static int64_t first_difference(const pl_tokens *a, const pl_tokens *b)
{
    size_t i = 0;
    while (i < a->count && i < b->count && same_token(&a->at[i], &b->at[i]))
        i++;
    return i == a->count && i == b->count ? -1 : (int64_t)i;
}

static bool same_text(const side *a, const side *b, pl_error *err)
{
    int64_t index = first_difference(&a->tokens, &b->tokens);
    if (index < 0)
        return true;
    pl_bytes places = {0};
    put_place(&places, a, (size_t)index);
    pl_printf(&places, " where ");
    put_place(&places, b, (size_t)index);
    pl_error_set(err, "the models differ: %s", places.at);
    pl_release(&places);
    return false;
}

static bool same_constants(const side *a, const side *b, pl_error *err)
{
    pl_each(mine, &a->model->constants) {
        pl_value other;
        if (!pl_model_constant(b->model, pl_str_of(mine->name), &other) || pl_constant_equal(mine->content, other))
            continue;
        pl_bytes values = {0};
        pl_value_put_json(&values, mine->content);
        pl_printf(&values, " in %s, but ", a->label);
        pl_value_put_json(&values, other);
        pl_error_set(err, "the models differ: %s is %s in %s", mine->name, values.at, b->label);
        pl_release(&values);
        return false;
    }
    return true;
}

bool pl_model_same(const pl_model *a, const char *a_label, const pl_model *b, const char *b_label, pl_error *err)
{
    side first = {.model = a, .label = a_label};
    side second = {.model = b, .label = b_label};
    pl_arena arena = {0};
    bool same = list_tokens(&first, &arena, err) && list_tokens(&second, &arena, err) &&
                same_text(&first, &second, err) && same_constants(&first, &second, err);
    pl_release(&first.tokens);
    pl_release(&second.tokens);
    pl_arena_free(&arena);
    return same;
}
