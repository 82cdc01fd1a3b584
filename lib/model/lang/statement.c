/* The grammar of statements. */
#include "model/lang/parser.h"

static const pl_node *assignment(pl_parser *p, const pl_node *target, const pl_node *value)
{
    return pl_node_of(p, PL_NODE_ASSIGN, target->at, PL_NO_TEXT, PL_CHILDREN(target, value));
}

/* What stands left of '=' is known to be a target only after it was read as an expression. */
static const pl_node *as_target(pl_parser *p, const pl_node *node)
{
    if (p->failed || node->kind == PL_NODE_NAME)
        return node;
    if (node->kind == PL_NODE_INDEX || node->kind == PL_NODE_FIELD)
        pl_syntax_error(p, node->at, "values never change: build a new one, and assign it to a name");
    else if (node->kind != PL_NODE_TUPLE && node->kind != PL_NODE_LIST)
        pl_syntax_error(p, node->at, "expected a name, or a tuple of names, before '='");
    size_t first = p->pending.count;
    for (int32_t i = 0; i < node->count; i++)
        pl_push(&p->pending, as_target(p, node->child[i]));
    return pl_node_from(p, PL_NODE_TUPLE, node->at, PL_NO_TEXT, first);
}

/* assigned = (targets '=')* expressions
 * `a = b = x` becomes `b = x; a = b`. */
static void parse_assigned(pl_parser *p, const pl_node *left)
{
    const pl_node *target = as_target(p, left);
    const pl_node *value = pl_parse_expressions(p);
    pl_nest(p);
    if (pl_accept(p, "="))
        parse_assigned(p, value);
    pl_unnest(p);
    pl_push(&p->pending, assignment(p, target, value));
}

static bool updates(const pl_token *token)
{
    return token->kind == PL_TOKEN_SYMBOL && token->text.length > 1 && strchr("+-*/%@", token->text.at[0]) &&
           token->text.at[token->text.length - 1] == '=';
}

/* simple = targets '=' assigned | NAME OPERATOR'=' expressions | expressions */
static void parse_simple(pl_parser *p)
{
    pl_span at = pl_peek(p)->at;
    const pl_node *left = pl_parse_expressions(p);
    if (pl_accept(p, "=")) {
        parse_assigned(p, left);
    } else if (updates(pl_peek(p))) {
        const pl_token *token = pl_next(p);
        if (as_target(p, left)->kind != PL_NODE_NAME)
            pl_syntax_error(p, at, "expected one name before '%s'", token->text.at);
        pl_str op = pl_str_copy(p->arena, (pl_str){token->text.at, token->text.length - 1});
        const pl_node *right = pl_parse_expressions(p);
        pl_push(&p->pending,
                assignment(p, left, pl_node_of(p, PL_NODE_BINARY, token->at, op, PL_CHILDREN(left, right))));
    } else {
        pl_push(&p->pending, pl_node_of(p, PL_NODE_EXPRESSION, at, PL_NO_TEXT, 1, &left));
    }
}

static const pl_node *parse_condition(pl_parser *p)
{
    const pl_node *condition = pl_parse_expression(p);
    if (pl_sees(p, "="))
        pl_expected(p, "'==' or '{'");
    return condition;
}

/* if = 'if' expression block (('else' 'if' | 'elif') expression block)* ('else' block)? */
static const pl_node *parse_if(pl_parser *p, pl_span at)
{
    const pl_node *condition = parse_condition(p);
    const pl_node *then = pl_parse_block(p);
    const pl_node *otherwise;
    bool has_else = pl_accept_below(p, "else");
    if (has_else ? pl_accept(p, "if") : pl_accept_below(p, "elif")) {
        pl_nest(p);
        const pl_node *inner = parse_if(p, p->next[-1].at);
        pl_unnest(p);
        otherwise = pl_node_of(p, PL_NODE_BLOCK, inner->at, PL_NO_TEXT, 1, &inner);
    } else {
        otherwise = has_else ? pl_parse_block(p) : pl_leaf(p, PL_NODE_BLOCK, at, PL_NO_TEXT);
    }
    return pl_node_of(p, PL_NODE_IF, at, PL_NO_TEXT, PL_CHILDREN(condition, then, otherwise));
}

static const pl_node *parse_loop_body(pl_parser *p)
{
    p->loops++;
    const pl_node *body = pl_parse_block(p);
    p->loops--;
    return body;
}

/* for = 'for' targets 'in' expressions block */
static const pl_node *parse_for(pl_parser *p, pl_span at)
{
    const pl_node *target = pl_parse_targets(p);
    pl_expect(p, "in");
    const pl_node *sequence = pl_parse_expressions(p);
    const pl_node *body = parse_loop_body(p);
    return pl_node_of(p, PL_NODE_FOR, at, PL_NO_TEXT, PL_CHILDREN(target, sequence, body));
}

/* while = 'while' expression block */
static const pl_node *parse_while(pl_parser *p, pl_span at)
{
    const pl_node *condition = parse_condition(p);
    const pl_node *body = parse_loop_body(p);
    return pl_node_of(p, PL_NODE_WHILE, at, PL_NO_TEXT, PL_CHILDREN(condition, body));
}

/* jump = 'break' | 'continue' */
static const pl_node *parse_jump(pl_parser *p, const pl_token *word)
{
    if (!p->loops)
        pl_syntax_error(p, word->at, "'%s' is outside any loop", word->text.at);
    return pl_leaf(p, pl_token_is(word, "break") ? PL_NODE_BREAK : PL_NODE_CONTINUE, word->at, PL_NO_TEXT);
}

/* return = 'return' expressions? */
static const pl_node *parse_return(pl_parser *p, pl_span at)
{
    const pl_node *value =
        pl_starts_expression(pl_peek(p)) ? pl_parse_expressions(p) : pl_leaf(p, PL_NODE_NULL, at, PL_NO_TEXT);
    return pl_node_of(p, PL_NODE_RETURN, at, PL_NO_TEXT, 1, &value);
}

/* report = 'output' WORD (':' NAME)? '=' expressions | 'metric' WORD '=' expressions */
static const pl_node *parse_report(pl_parser *p)
{
    const pl_token *word = pl_next(p);
    const pl_token *name = pl_next(p);
    pl_node_kind kind = pl_token_is(word, "output") ? PL_NODE_OUTPUT : PL_NODE_METRIC;
    const pl_token *vocab =
        kind == PL_NODE_OUTPUT && pl_accept(p, ":") ? pl_expect_name(p, "a vocabulary's name") : NULL;
    pl_expect(p, "=");
    const pl_node *value = pl_parse_expressions(p);
    pl_node *node = pl_node_of(p, kind, word->at, name->text, 1, &value);
    pl_push(&p->syntax->reports, (pl_report){node, vocab, p->syntax->declarations.count});
    return node;
}

/* loss = 'loss' expression */
static const pl_node *parse_loss(pl_parser *p)
{
    pl_span at = pl_next(p)->at;
    const pl_node *value = pl_parse_expression(p);
    return pl_node_of(p, PL_NODE_LOSS, at, PL_NO_TEXT, 1, &value);
}

/* assert = 'assert' expression (',' expression)?
 * The two may also stand in parentheses. It arrives as a call. */
static const pl_node *parse_assert(pl_parser *p)
{
    const pl_token *word = pl_next(p);
    const pl_node *given = pl_parse_expressions(p);
    bool both = given->kind == PL_NODE_TUPLE;
    if (both && given->count != 2)
        pl_syntax_error(p, given->at, "assert takes a condition, and perhaps a message");
    const pl_node *call = pl_node_of(p, PL_NODE_CALL, word->at, word->text, both ? (size_t)given->count : 1,
                                     both ? given->child : &given);
    return pl_node_of(p, PL_NODE_EXPRESSION, word->at, PL_NO_TEXT, 1, &call);
}

/* statement = if | for | while | jump | return | report | loss | assert | 'pass' | simple
 * `output`, `metric`, `loss` and `assert` are ordinary names unless what follows makes them a statement. */
static void parse_statement(pl_parser *p)
{
    const pl_token *word = pl_peek(p);
    const pl_node *node = NULL;
    if (pl_accept(p, "if"))
        node = parse_if(p, word->at);
    else if (pl_accept(p, "for"))
        node = parse_for(p, word->at);
    else if (pl_accept(p, "while"))
        node = parse_while(p, word->at);
    else if (pl_accept(p, "break") || pl_accept(p, "continue"))
        node = parse_jump(p, word);
    else if (pl_accept(p, "return"))
        node = parse_return(p, word->at);
    else if ((pl_sees(p, "output") || pl_sees(p, "metric")) && word[1].kind == PL_TOKEN_WORD)
        node = parse_report(p);
    else if (pl_sees(p, "loss") && pl_starts_expression(word + 1))
        node = parse_loss(p);
    else if (pl_sees(p, "assert") && pl_starts_expression(word + 1))
        node = parse_assert(p);
    else if (pl_starts_declaration(word))
        pl_syntax_error(p, word->at, "'%s' belongs outside cells and defs; is a '}' missing above?", word->text.at);
    else if (!pl_accept(p, "pass"))
        parse_simple(p);
    if (node)
        pl_push(&p->pending, node);
    pl_end_statement(p);
}

/* block = '{' statement* '}' */
const pl_node *pl_parse_block(pl_parser *p)
{
    if (!pl_accept_below(p, "{"))
        pl_expected(p, "'{'");
    pl_span at = p->next[-1].at;
    size_t first = p->pending.count;
    pl_nest(p);
    while (pl_more_statements(p))
        parse_statement(p);
    pl_unnest(p);
    if (!pl_accept(p, "}"))
        pl_syntax_error(p, at, "this '{' is never closed");
    return pl_node_from(p, PL_NODE_BLOCK, at, PL_NO_TEXT, first);
}
