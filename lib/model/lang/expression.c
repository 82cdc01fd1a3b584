/* The grammar of expressions, from the tightest rule to the loosest. Precedence is Python's. */
#include "model/lang/parser.h"

/* `a < b < c` holds b twice. Counting it as this deep keeps chains inside chains from doubling a tree without end. */
enum { CHAIN_DEPTH = 24 };

typedef const pl_node *rule(pl_parser *p);
static rule parse_or, parse_signed;

static const pl_node *absent(pl_parser *p)
{
    return pl_leaf(p, PL_NODE_NULL, pl_peek(p)->at, PL_NO_TEXT);
}

static const pl_node *nested(pl_parser *p, rule *parse)
{
    pl_nest(p);
    const pl_node *node = p->failed ? absent(p) : parse(p);
    pl_unnest(p);
    return node;
}

static pl_node *binary(pl_parser *p, pl_span at, const char *op, const pl_node *left, const pl_node *right)
{
    return pl_node_of(p, PL_NODE_BINARY, at, pl_str_of(op), PL_CHILDREN(left, right));
}

/* Takes the next token if it is in the list, which ends with NULL. */
static const pl_token *accept_any(pl_parser *p, const char *const *texts)
{
    for (; *texts; texts++)
        if (pl_sees(p, *texts))
            return pl_next(p);
    return NULL;
}

bool pl_starts_expression(const pl_token *token)
{
    static const char *const starts[] = {"(",    "[",    "{",     "-",     "+",    "not",
                                         "true", "True", "false", "False", "null", "None"};
    for (size_t i = 0; i < PL_COUNT(starts); i++)
        if (pl_token_is(token, starts[i]))
            return true;
    return token->kind == PL_TOKEN_NUMBER || token->kind == PL_TOKEN_STRING ||
           (token->kind == PL_TOKEN_WORD && !pl_is_reserved(token));
}

/* target = NAME | '(' target, ... ')' | '[' target, ... ']' */
static void parse_target(pl_parser *p)
{
    pl_span at = pl_peek(p)->at;
    size_t first = p->pending.count;
    bool round = pl_accept(p, "(");
    if (!round && !pl_accept(p, "[")) {
        pl_push(&p->pending, pl_leaf(p, PL_NODE_NAME, at, pl_expect_name(p, "a name")->text));
        return;
    }
    pl_nest(p);
    if (pl_parse_items(p, round ? ")" : "]", parse_target) || !round || p->pending.count == first)
        pl_push(&p->pending, pl_node_from(p, PL_NODE_TUPLE, at, PL_NO_TEXT, first));
    pl_unnest(p);
}

/* targets = target (',' target)* ','? */
const pl_node *pl_parse_targets(pl_parser *p)
{
    pl_span at = pl_peek(p)->at;
    size_t first = p->pending.count;
    parse_target(p);
    if (!pl_sees(p, ","))
        return p->pending.at[--p->pending.count];
    while (pl_accept(p, ",") && !pl_sees(p, "in"))
        parse_target(p);
    return pl_node_from(p, PL_NODE_TUPLE, at, PL_NO_TEXT, first);
}

/* clause = 'for' targets 'in' or ('if' or)* */
static const pl_node *parse_clause(pl_parser *p)
{
    pl_span at = pl_next(p)->at;
    const pl_node *target = pl_parse_targets(p);
    pl_expect(p, "in");
    const pl_node *sequence = nested(p, parse_or);
    const pl_node *condition = pl_accept(p, "if") ? nested(p, parse_or) : absent(p);
    while (pl_accept(p, "if"))
        condition = binary(p, condition->at, "and", condition, nested(p, parse_or));
    return pl_node_of(p, PL_NODE_CLAUSE, at, PL_NO_TEXT, PL_CHILDREN(target, sequence, condition));
}

static bool follows_bracket(pl_parser *p)
{
    const pl_token *token = p->next - 1;
    while (token->kind == PL_TOKEN_NEWLINE)
        token--;
    return token == p->bracket;
}

/* Makes a comprehension of the last pending node, if clauses follow. It is alone in its brackets, and takes their place
 * in the source. */
static bool parse_clauses(pl_parser *p, bool leads)
{
    size_t first = p->pending.count - 1;
    if (!pl_sees(p, "for"))
        return false;
    pl_span at = pl_peek(p)->at;
    int nesting = p->nesting;
    for (; pl_sees(p, "for"); pl_nest(p)) /* each clause is a loop inside the one before */
        pl_push(&p->pending, parse_clause(p));
    p->nesting = nesting;
    if (!leads || pl_sees(p, ","))
        pl_syntax_error(p, at, "a comprehension must be alone in its brackets; put a tuple in parentheses");
    pl_push(&p->pending, pl_node_from(p, PL_NODE_COMPREHEND, p->bracket->at, PL_NO_TEXT, first));
    return true;
}

/* item = expression clause* */
static void parse_item(pl_parser *p)
{
    bool leads = follows_bracket(p);
    pl_push(&p->pending, pl_parse_expression(p));
    parse_clauses(p, leads);
}

/* list = '[' item, ... ']'
 * group = '(' item, ... ')' */
static const pl_node *parse_list_or_group(pl_parser *p, pl_span at, pl_node_kind kind)
{
    size_t first = p->pending.count;
    int commas = pl_parse_items(p, kind == PL_NODE_LIST ? "]" : ")", parse_item);
    if (!commas && p->pending.count > first) {
        pl_span inner = pl_last(&p->pending)->at;
        if (kind == PL_NODE_TUPLE || (inner.line == at.line && inner.column == at.column))
            return p->pending.at[--p->pending.count];
    }
    return pl_node_from(p, kind, at, PL_NO_TEXT, first);
}

/* Keywords come last, and each only once. */
static const pl_node *check_keywords(pl_parser *p, const pl_node *node)
{
    pl_names seen = {0};
    for (int32_t i = 0; i < node->count; i++) {
        const pl_node *child = node->child[i];
        size_t before = seen.names.count;
        if (child->kind != PL_NODE_KEYWORD && before)
            pl_syntax_error(p, child->at, "an argument without a name cannot follow one that has a name");
        else if (child->kind == PL_NODE_KEYWORD && (size_t)pl_names_add(&seen, child->text) < before)
            pl_syntax_error(p, child->at, "'%s' is given twice", child->text.at);
    }
    pl_names_free(&seen);
    return node;
}

/* A list that holds the tuple (key, value). */
static const pl_node *one_pair(pl_parser *p, const pl_node *key, const pl_node *value)
{
    const pl_node *pair = pl_node_of(p, PL_NODE_TUPLE, key->at, PL_NO_TEXT, PL_CHILDREN(key, value));
    return pl_node_of(p, PL_NODE_LIST, key->at, PL_NO_TEXT, 1, &pair);
}

/* field = (WORD | STRING) ':' expression | expression ':' expression clause* | '**' or
 * The first gives a KEYWORD. In a comprehension a bare name is a variable, as it is in Python. */
static void parse_field(pl_parser *p)
{
    bool leads = follows_bracket(p);
    if (pl_accept(p, "**")) {
        pl_push(&p->pending, nested(p, parse_or));
        return;
    }
    const pl_token *name = pl_peek(p);
    bool written = (name->kind == PL_TOKEN_WORD || name->kind == PL_TOKEN_STRING) && pl_token_is(name + 1, ":");
    const pl_node *key =
        written ? pl_leaf(p, name->kind == PL_TOKEN_WORD ? PL_NODE_NAME : PL_NODE_STRING, name->at, pl_next(p)->text)
                : pl_parse_expression(p);
    pl_expect(p, ":");
    const pl_node *value = pl_parse_expression(p);
    const pl_node *list = one_pair(p, key, value);
    pl_push(&p->pending, list->child[0]);
    if (!parse_clauses(p, leads))
        pl_last(&p->pending) = written ? pl_node_of(p, PL_NODE_KEYWORD, name->at, name->text, 1, &value) : list;
}

/* record = '{' field, ... '}'
 * With computed keys it is a call of "{}", whose arguments are records and lists of (key, value). */
static const pl_node *parse_record(pl_parser *p, pl_span at)
{
    size_t first = p->pending.count;
    pl_parse_items(p, "}", parse_field);
    bool computed = false;
    for (size_t i = first; i < p->pending.count; i++)
        computed |= p->pending.at[i]->kind != PL_NODE_KEYWORD;
    if (!computed)
        return check_keywords(p, pl_node_from(p, PL_NODE_RECORD, at, PL_NO_TEXT, first));
    for (size_t i = first; i < p->pending.count; i++) {
        const pl_node *field = p->pending.at[i];
        if (field->kind == PL_NODE_KEYWORD)
            p->pending.at[i] = one_pair(p, pl_leaf(p, PL_NODE_STRING, field->at, field->text), field->child[0]);
    }
    return pl_node_from(p, PL_NODE_CALL, at, pl_str_of("{}"), first);
}

/* argument = NAME '=' expression | item */
static void parse_argument(pl_parser *p)
{
    const pl_token *name = pl_peek(p);
    if (name->kind == PL_TOKEN_WORD && pl_token_is(name + 1, "=")) {
        p->next += 2;
        const pl_node *value = pl_parse_expression(p);
        pl_push(&p->pending, pl_node_of(p, PL_NODE_KEYWORD, name->at, name->text, 1, &value));
    } else {
        parse_item(p);
    }
}

static const pl_node *number(pl_parser *p, pl_node_kind kind, const pl_token *token, double value)
{
    pl_node *node = pl_leaf(p, kind, token->at, value >= 0x1p53 ? token->text : PL_NO_TEXT); /* for its digits */
    node->number = value;
    return node;
}

/* atom = NUMBER | STRING | NAME | NAME '(' argument, ... ')' | true | false | null | list | group | record */
static const pl_node *parse_atom(pl_parser *p)
{
    const pl_token *token = pl_peek(p);
    size_t first = p->pending.count;
    if (token->kind == PL_TOKEN_NUMBER)
        return number(p, PL_NODE_NUMBER, token, pl_next(p)->number);
    if (token->kind == PL_TOKEN_STRING)
        return pl_leaf(p, PL_NODE_STRING, token->at, pl_next(p)->text);
    if (pl_accept(p, "true") || pl_accept(p, "True"))
        return number(p, PL_NODE_BOOL, token, 1);
    if (pl_accept(p, "false") || pl_accept(p, "False"))
        return number(p, PL_NODE_BOOL, token, 0);
    if (pl_accept(p, "null") || pl_accept(p, "None"))
        return pl_leaf(p, PL_NODE_NULL, token->at, PL_NO_TEXT);
    if (pl_accept(p, "["))
        return parse_list_or_group(p, token->at, PL_NODE_LIST);
    if (pl_accept(p, "("))
        return parse_list_or_group(p, token->at, PL_NODE_TUPLE);
    if (pl_accept(p, "{"))
        return parse_record(p, token->at);
    pl_expect_name(p, "an expression");
    if (!pl_accept(p, "("))
        return pl_leaf(p, PL_NODE_NAME, token->at, token->text);
    pl_parse_items(p, ")", parse_argument);
    return check_keywords(p, pl_node_from(p, PL_NODE_CALL, token->at, token->text, first));
}

static const pl_node *parse_bound(pl_parser *p)
{
    return pl_starts_expression(pl_peek(p)) ? pl_parse_expression(p) : absent(p);
}

/* subscript = expression | expression? ':' expression? (':' expression?)? | '...'
 * The last becomes a slice whose step is that string. */
static void parse_subscript(pl_parser *p)
{
    pl_span at = pl_peek(p)->at;
    const pl_node *node = pl_sees(p, ":") || pl_sees(p, "...") ? absent(p) : pl_parse_expression(p);
    if (node->kind == PL_NODE_NULL && pl_sees(p, "...")) {
        const pl_node *dots = pl_leaf(p, PL_NODE_STRING, at, pl_next(p)->text);
        node = pl_node_of(p, PL_NODE_SLICE, at, PL_NO_TEXT, PL_CHILDREN(node, node, dots));
    } else if (pl_accept(p, ":")) {
        const pl_node *stop = parse_bound(p);
        const pl_node *step = pl_accept(p, ":") ? parse_bound(p) : absent(p);
        node = pl_node_of(p, PL_NODE_SLICE, at, PL_NO_TEXT, PL_CHILDREN(node, stop, step));
    }
    pl_push(&p->pending, node);
}

/* Whether a function does what Python's or NumPy's method of this name does. */
static bool has_function(pl_str method)
{
    static const char *const names[] = {
        "abs",   "argmax", "argmin",  "argsort", "clip",      "cumsum",  "dot",    "endswith", "exp",        "find",
        "float", "get",    "int",     "items",   "join",      "keys",    "log",    "lower",    "max",        "mean",
        "min",   "relu",   "replace", "reshape", "sigmoid",   "softmax", "split",  "sqrt",     "startswith", "std",
        "strip", "sum",    "tanh",    "topk",    "transpose", "upper",   "values", "var"};
    for (size_t i = 0; i < PL_COUNT(names); i++)
        if (pl_str_is(method, names[i]))
            return true;
    return false;
}

static void fail_to_call(pl_parser *p, const pl_node *callee)
{
    const pl_token *bracket = pl_peek(p);
    if (callee->kind != PL_NODE_FIELD)
        pl_syntax_error(p, bracket->at, "only a name can be called; is an operator or a comma missing?");
    else if (pl_str_is(callee->text, "append"))
        pl_syntax_error(p, callee->at, "lists never change: write xs = xs + [x]");
    else if (has_function(callee->text))
        pl_syntax_error(p, callee->at, "values have no methods: write %s(x%s)", callee->text.at,
                        pl_token_is(bracket + 1, ")") ? "" : ", ...");
    else
        pl_syntax_error(p, callee->at, "values have no methods; pleat-model(5) lists the functions");
}

/* postfix = atom ('.' WORD | '[' subscript, ... ']')* */
static const pl_node *parse_postfix(pl_parser *p)
{
    const pl_node *node = parse_atom(p);
    for (;;) {
        pl_span at = pl_peek(p)->at;
        if (pl_accept(p, ".")) {
            if (pl_peek(p)->kind != PL_TOKEN_WORD)
                pl_expected(p, "the name of a field");
            const pl_token *field = pl_next(p);
            node = pl_node_of(p, PL_NODE_FIELD, field->at, field->text, 1, &node);
        } else if (pl_accept(p, "[")) {
            size_t first = p->pending.count;
            pl_push(&p->pending, node);
            pl_parse_items(p, "]", parse_subscript);
            if (p->pending.count == first + 1)
                pl_syntax_error(p, p->next[-1].at, "expected an index or a slice");
            node = pl_node_from(p, PL_NODE_INDEX, at, PL_NO_TEXT, first);
        } else {
            if (pl_sees(p, "("))
                fail_to_call(p, node);
            return node;
        }
    }
}

/* power = postfix ('**' signed)? */
static const pl_node *parse_power(pl_parser *p)
{
    const pl_node *base = parse_postfix(p);
    pl_span at = pl_peek(p)->at;
    return pl_accept(p, "**") ? binary(p, at, "**", base, nested(p, parse_signed)) : base;
}

static const pl_node *unary(pl_parser *p, const pl_token *op, const pl_node *operand)
{
    return pl_node_of(p, PL_NODE_UNARY, op->at, op->text, 1, &operand);
}

/* signed = ('-' | '+') signed | power */
static const pl_node *parse_signed(pl_parser *p)
{
    const pl_token *op = pl_peek(p);
    if (pl_accept(p, "-"))
        return unary(p, op, nested(p, parse_signed));
    return pl_accept(p, "+") ? nested(p, parse_signed) : parse_power(p);
}

static const pl_node *parse_from_left(pl_parser *p, const char *const *ops, rule *operand)
{
    const pl_node *node = operand(p);
    for (const pl_token *op; (op = accept_any(p, ops));)
        node = binary(p, op->at, op->text.at, node, operand(p));
    return node;
}

/* product = signed (('*' | '/' | '//' | '%' | '@') signed)* */
static const pl_node *parse_product(pl_parser *p)
{
    return parse_from_left(p, (const char *[]){"*", "/", "//", "%", "@", NULL}, parse_signed);
}

/* sum = product (('+' | '-') product)* */
static const pl_node *parse_sum(pl_parser *p)
{
    return parse_from_left(p, (const char *[]){"+", "-", NULL}, parse_product);
}

/* comparator = '==' | '!=' | '<' | '<=' | '>' | '>=' | 'in' | 'not' 'in' | 'is' | 'is' 'not' */
static const char *parse_comparator(pl_parser *p)
{
    const pl_token *op = accept_any(p, (const char *[]){"==", "!=", "<", "<=", ">", ">=", "in", NULL});
    if (op)
        return op->text.at;
    if (pl_accept(p, "is"))
        return pl_accept(p, "not") ? "!=" : "==";
    if (!pl_accept(p, "not"))
        return NULL;
    pl_expect(p, "in");
    return "not in";
}

/* comparison = sum (comparator sum)* */
static const pl_node *parse_comparison(pl_parser *p)
{
    const pl_node *left = parse_sum(p);
    pl_node *chain = NULL;
    for (;;) {
        pl_span at = pl_peek(p)->at;
        const char *op = parse_comparator(p);
        if (!op)
            return chain ? chain : left;
        const pl_node *right = parse_sum(p);
        pl_node *link = binary(p, at, op, left, right);
        link->depth += chain ? CHAIN_DEPTH : 0;
        chain = chain ? binary(p, at, "and", chain, link) : link;
        left = right;
    }
}

/* not = 'not' not | comparison */
static const pl_node *parse_not(pl_parser *p)
{
    const pl_token *op = pl_peek(p);
    return pl_accept(p, "not") ? unary(p, op, nested(p, parse_not)) : parse_comparison(p);
}

/* and = not ('and' not)* */
static const pl_node *parse_and(pl_parser *p)
{
    return parse_from_left(p, (const char *[]){"and", NULL}, parse_not);
}

/* or = and ('or' and)* */
static const pl_node *parse_or(pl_parser *p)
{
    return parse_from_left(p, (const char *[]){"or", NULL}, parse_and);
}

/* expression = or ('if' or 'else' expression)? */
const pl_node *pl_parse_expression(pl_parser *p)
{
    const pl_node *value = nested(p, parse_or);
    pl_span at = pl_peek(p)->at;
    if (!pl_accept(p, "if"))
        return value;
    const pl_node *condition = nested(p, parse_or);
    pl_expect(p, "else");
    const pl_node *otherwise = nested(p, pl_parse_expression);
    return pl_node_of(p, PL_NODE_CHOICE, at, PL_NO_TEXT, PL_CHILDREN(condition, value, otherwise));
}

/* expressions = expression (',' expression)* ','? */
const pl_node *pl_parse_expressions(pl_parser *p)
{
    pl_span at = pl_peek(p)->at;
    const pl_node *node = pl_parse_expression(p);
    if (!pl_sees(p, ","))
        return node;
    size_t first = p->pending.count;
    pl_push(&p->pending, node);
    while (pl_accept(p, ",") && pl_starts_expression(pl_peek(p)))
        pl_push(&p->pending, pl_parse_expression(p));
    return pl_node_from(p, PL_NODE_TUPLE, at, PL_NO_TEXT, first);
}
