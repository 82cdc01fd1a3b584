#include "model/lang/parser.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const reserved[] = {"and",  "or",    "not",   "in",       "if",     "elif", "else",
                                       "for",  "while", "break", "continue", "return", "pass", "true",
                                       "True", "false", "False", "null",     "None"};

bool pl_is_reserved(const pl_token *token)
{
    for (size_t i = 0; i < PL_COUNT(reserved); i++)
        if (pl_token_is(token, reserved[i]))
            return true;
    return false;
}

const pl_token *pl_peek(pl_parser *p)
{
    if (p->failed)
        p->next = p->end;
    while (p->bracket && p->next->kind == PL_TOKEN_NEWLINE)
        p->next++;
    return p->next;
}

const pl_token *pl_next(pl_parser *p)
{
    const pl_token *token = pl_peek(p);
    p->next += token != p->end;
    return token;
}

bool pl_sees(pl_parser *p, const char *text)
{
    return pl_token_is(pl_peek(p), text);
}

bool pl_accept(pl_parser *p, const char *text)
{
    bool seen = pl_sees(p, text);
    p->next += seen;
    return seen;
}

bool pl_accept_below(pl_parser *p, const char *text)
{
    const pl_token *token = pl_peek(p);
    while (token->kind == PL_TOKEN_NEWLINE)
        token++;
    if (!pl_token_is(token, text))
        return false;
    p->next = token + 1;
    return true;
}

void pl_syntax_error(pl_parser *p, pl_span at, const char *format, ...)
{
    if (p->failed)
        return;
    p->failed = true;
    *p->err = (pl_error){0};
    va_list args;
    va_start(args, format);
    vsnprintf(p->err->text, sizeof p->err->text, format, args);
    va_end(args);
    pl_source_locate(p->source, at, p->err);
}

void pl_expected(pl_parser *p, const char *what)
{
    const pl_token *token = pl_peek(p);
    if (token->kind == PL_TOKEN_END && p->bracket)
        pl_syntax_error(p, p->bracket->at, "this '%s' is never closed", p->bracket->text.at);
    else if (token->kind == PL_TOKEN_END || token->kind == PL_TOKEN_NEWLINE)
        pl_syntax_error(p, token->at, "expected %s, but the %s ends", what, token == p->end ? "file" : "line");
    else if (token->kind == PL_TOKEN_STRING)
        pl_syntax_error(p, token->at, "expected %s, not a string", what);
    else if (p->bracket && p->bracket->at.line != token->at.line)
        pl_syntax_error(p, token->at, "expected %s, not '%s'; the '%s' on line %d is still open", what, token->text.at,
                        p->bracket->text.at, p->bracket->at.line);
    else
        pl_syntax_error(p, token->at, "expected %s, not '%s'", what, token->text.at);
}

void pl_expect(pl_parser *p, const char *text)
{
    if (pl_accept(p, text))
        return;
    char quoted[16];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    pl_expected(p, quoted);
}

const pl_token *pl_expect_name(pl_parser *p, const char *what)
{
    if (pl_peek(p)->kind != PL_TOKEN_WORD || pl_is_reserved(pl_peek(p)))
        pl_expected(p, what);
    return pl_next(p);
}

static bool separates(const pl_token *token)
{
    return token->kind == PL_TOKEN_NEWLINE || pl_token_is(token, ";");
}

bool pl_more_statements(pl_parser *p)
{
    while (separates(pl_peek(p)))
        pl_next(p);
    return pl_peek(p) != p->end && !pl_sees(p, "}");
}

void pl_end_statement(pl_parser *p)
{
    if (!separates(pl_peek(p)) && pl_peek(p) != p->end && !pl_sees(p, "}"))
        pl_expected(p, "the end of the line");
}

static void fail_too_deep(pl_parser *p, pl_span at)
{
    pl_syntax_error(p, at, "this is nested more than %d deep; give its parts names", PL_MAX_NESTING);
}

void pl_nest(pl_parser *p)
{
    if (++p->nesting > PL_MAX_NESTING)
        fail_too_deep(p, pl_peek(p)->at);
}

void pl_unnest(pl_parser *p)
{
    p->nesting--;
}

int pl_parse_items(pl_parser *p, const char *closer, void (*item)(pl_parser *p))
{
    if (p->failed)
        return 0;
    const pl_token *outer = p->bracket;
    p->bracket = p->next - 1;
    int commas = 0;
    for (; !pl_sees(p, closer); commas++) {
        item(p);
        if (!pl_accept(p, ","))
            break;
    }
    if (!pl_accept(p, closer)) {
        char what[16];
        snprintf(what, sizeof what, "',' or '%s'", closer);
        pl_expected(p, what);
    }
    p->bracket = outer;
    return commas;
}

pl_node *pl_leaf(pl_parser *p, pl_node_kind kind, pl_span at, pl_str text)
{
    pl_node *node = pl_take(p->arena, pl_node, 1);
    *node = (pl_node){.kind = kind, .at = at, .text = text};
    return node;
}

pl_node *pl_node_of(pl_parser *p, pl_node_kind kind, pl_span at, pl_str text, size_t count,
                    const pl_node *const *children)
{
    pl_node *node = pl_leaf(p, kind, at, text);
    node->count = (int32_t)count;
    node->child = pl_take(p->arena, const pl_node *, count);
    for (size_t i = 0; i < count; i++) {
        node->child[i] = children[i];
        node->depth = PL_MAX(node->depth, children[i]->depth + 1);
    }
    if (node->depth > PL_MAX_NESTING)
        fail_too_deep(p, at);
    return node;
}

pl_node *pl_node_from(pl_parser *p, pl_node_kind kind, pl_span at, pl_str text, size_t first)
{
    size_t count = p->pending.count - first;
    p->pending.count = first;
    return pl_node_of(p, kind, at, text, count, count ? p->pending.at + first : NULL);
}
