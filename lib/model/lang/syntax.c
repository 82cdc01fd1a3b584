/* The grammar of declarations. */
#include "model/lang/parser.h"

static pl_declaration named(pl_parser *p, pl_declared what, const char *description)
{
    const pl_token *name = pl_expect_name(p, description);
    return (pl_declaration){.what = what, .at = name->at, .name = name->text};
}

/* input = 'input' NAME */
static pl_declaration parse_input(pl_parser *p)
{
    return named(p, PL_UNDECLARED, "the name of a format");
}

/* const = 'const' NAME '=' expression */
static pl_declaration parse_const(pl_parser *p)
{
    pl_declaration constant = named(p, PL_IS_CONSTANT, "the constant's name");
    pl_expect(p, "=");
    constant.value = pl_parse_expression(p);
    return constant;
}

/* strings = STRING (','? STRING)* */
static void parse_strings(pl_parser *p)
{
    do {
        if (pl_peek(p)->kind != PL_TOKEN_STRING)
            pl_expected(p, "a string in quotes");
        const pl_token *string = pl_next(p);
        pl_push(&p->pending, pl_leaf(p, PL_NODE_STRING, string->at, string->text));
    } while (pl_accept(p, ",") || pl_peek(p)->kind == PL_TOKEN_STRING);
}

/* vocab = 'vocab' NAME ('closed' | 'min' expression | 'max' expression | 'with' strings)* */
static pl_declaration parse_vocab(pl_parser *p)
{
    pl_declaration vocab = named(p, PL_IS_VOCAB, "the vocabulary's name");
    size_t first = p->pending.count;
    while (pl_peek(p)->kind == PL_TOKEN_WORD) {
        if (pl_accept(p, "closed"))
            vocab.closed = true;
        else if (pl_accept(p, "pretrained"))
            vocab.closed = vocab.pretrained = true;
        else if (!vocab.min_count && pl_accept(p, "min"))
            vocab.min_count = pl_parse_expression(p);
        else if (!vocab.max_size && pl_accept(p, "max"))
            vocab.max_size = pl_parse_expression(p);
        else if (pl_accept(p, "with"))
            parse_strings(p);
        else
            pl_expected(p, "'closed', 'pretrained', 'with', one 'min' or one 'max'");
    }
    vocab.with = pl_node_from(p, PL_NODE_LIST, vocab.at, PL_NO_TEXT, first);
    return vocab;
}

static void parse_size(pl_parser *p)
{
    pl_push(&p->pending, pl_parse_expression(p));
}

/* shape = '[' expression, ... ']' */
static const pl_node *parse_shape(pl_parser *p)
{
    pl_span at = pl_peek(p)->at;
    size_t first = p->pending.count;
    if (!pl_accept(p, "["))
        pl_expected(p, "a shape such as [H], or [] for one number");
    pl_parse_items(p, "]", parse_size);
    if (p->pending.count - first > PL_MAX_RANK)
        pl_syntax_error(p, at, "a shape has at most %d sizes", PL_MAX_RANK);
    return pl_node_from(p, PL_NODE_LIST, at, PL_NO_TEXT, first);
}

/* param = 'param' NAME shape ('=' expression)? */
static pl_declaration parse_param(pl_parser *p)
{
    pl_declaration param = named(p, PL_IS_PARAM, "the parameter's name");
    param.sizes = parse_shape(p);
    if (pl_accept(p, "="))
        param.value = pl_parse_expression(p);
    return param;
}

static void parse_plain_argument(pl_parser *p)
{
    const pl_token *name = pl_expect_name(p, "an argument's name");
    if (pl_sees(p, ":"))
        pl_syntax_error(p, pl_peek(p)->at, "only a cell's arguments have types");
    pl_push(&p->pending, pl_leaf(p, PL_NODE_NAME, name->at, name->text));
}

/* type = shape | 'const' | ('int' | NAME) shape?
 * The last is a NAME with its shape as a child. */
static const pl_node *parse_type(pl_parser *p)
{
    if (pl_sees(p, "["))
        return parse_shape(p);
    const pl_token *word = pl_expect_name(p, "a type");
    if (pl_token_is(word, "const"))
        return pl_leaf(p, PL_NODE_NAME, word->at, word->text);
    const pl_node *shape = pl_sees(p, "[") ? parse_shape(p) : pl_leaf(p, PL_NODE_LIST, word->at, PL_NO_TEXT);
    return pl_node_of(p, PL_NODE_NAME, word->at, word->text, 1, &shape);
}

/* typed = NAME ':' type */
static void parse_typed_argument(pl_parser *p)
{
    const pl_token *name = pl_expect_name(p, "an argument's name");
    if (!pl_accept(p, ":"))
        pl_expected(p, "':' and the argument's type (a shape such as [H], int, const or a vocabulary)");
    const pl_node *type = parse_type(p);
    pl_push(&p->pending, pl_node_of(p, PL_NODE_NAME, name->at, name->text, 1, &type));
}

static void parse_free_size(pl_parser *p)
{
    const pl_token *name = pl_expect_name(p, "the name of a free size");
    pl_push(&p->pending, pl_leaf(p, PL_NODE_NAME, name->at, name->text));
}

/* Reads distinct names, after the opening bracket. */
static const pl_node *parse_names(pl_parser *p, const char *closer, void (*item)(pl_parser *p), const char *plural)
{
    pl_span at = p->next[-1].at;
    size_t first = p->pending.count;
    pl_parse_items(p, closer, item);
    const pl_node *list = pl_node_from(p, PL_NODE_TUPLE, at, PL_NO_TEXT, first);
    pl_names seen = {0};
    for (int32_t i = 0; i < list->count; i++) {
        const pl_node *name = list->child[i];
        size_t before = seen.names.count;
        if ((size_t)pl_names_add(&seen, name->text) < before && !pl_str_is(name->text, "_"))
            pl_syntax_error(p, name->at, "there are two %s named '%s'", plural, name->text.at);
    }
    pl_names_free(&seen);
    return list;
}

/* arguments = '(' argument, ... ')' */
static const pl_node *parse_arguments(pl_parser *p, void (*argument)(pl_parser *p))
{
    pl_expect(p, "(");
    return parse_names(p, ")", argument, "arguments");
}

/* cell = 'cell' NAME ('[' NAME, ... ']')? '(' typed, ... ')' block ('grad' '(' NAME, ... ')' block)? */
static pl_declaration parse_cell(pl_parser *p)
{
    pl_declaration cell = named(p, PL_IS_CELL, "the cell's name");
    if (pl_accept(p, "["))
        cell.sizes = parse_names(p, "]", parse_free_size, "free sizes");
    cell.arguments = parse_arguments(p, parse_typed_argument);
    cell.body = pl_parse_block(p);
    if (pl_accept_below(p, "grad")) {
        cell.grad_names = parse_arguments(p, parse_plain_argument);
        cell.grad_body = pl_parse_block(p);
    }
    return cell;
}

/* def = 'def' NAME '(' NAME, ... ')' block */
static pl_declaration parse_def(pl_parser *p)
{
    pl_declaration def = named(p, PL_IS_DEF, "the def's name");
    if (pl_sees(p, "["))
        pl_syntax_error(p, pl_peek(p)->at, "only a cell has free sizes; a def asks for len(x)");
    def.arguments = parse_arguments(p, parse_plain_argument);
    def.body = pl_parse_block(p);
    return def;
}

static const struct {
    const char *word;
    pl_declaration (*parse)(pl_parser *p);
} forms[] = {{"input", parse_input}, {"const", parse_const}, {"vocab", parse_vocab},
             {"param", parse_param}, {"cell", parse_cell},   {"def", parse_def}};

bool pl_starts_declaration(const pl_token *token)
{
    for (size_t i = 0; i < PL_COUNT(forms); i++)
        if (pl_token_is(token, forms[i].word))
            return token[1].kind == PL_TOKEN_WORD && !pl_is_reserved(token + 1);
    return pl_token_imports(token);
}

/* import = 'import' STRING */
static void parse_import(pl_parser *p)
{
    if (pl_peek(p)->kind != PL_TOKEN_STRING)
        pl_expected(p, "a file's name in quotes");
    const pl_token *name = pl_next(p);
    int32_t file = pl_source_imported(p->source, name->at.file, name->text.at);
    if (file < 0)
        pl_syntax_error(p, name->at, "the model's source lacks '%s'", name->text.at);
    else
        p->syntax->imports[name->at.file] |= (uint64_t)1 << file;
}

/* declaration = import | input | const | vocab | param | cell | def */
static void parse_declaration(pl_parser *p)
{
    for (size_t i = 0; i < PL_COUNT(forms); i++) {
        if (pl_accept(p, forms[i].word)) {
            pl_push(&p->syntax->declarations, forms[i].parse(p));
            return;
        }
    }
    if (pl_accept(p, "import"))
        parse_import(p);
    else
        pl_expected(p, "a declaration (input, import, const, vocab, param, cell or def)");
}

/* file = declaration* */
static bool parse_file(pl_parser *p)
{
    while (pl_more_statements(p)) {
        parse_declaration(p);
        pl_end_statement(p);
    }
    if (pl_sees(p, "}"))
        pl_syntax_error(p, pl_peek(p)->at, "this '}' closes nothing");
    pl_release(&p->pending);
    return !p->failed;
}

bool pl_parse(const pl_source *source, pl_arena *arena, pl_syntax *syntax, pl_error *err)
{
    int32_t files = (int32_t)source->files.count;
    for (int32_t file = 0; file < files; file++) {
        pl_tokens *tokens = &syntax->tokens[file];
        if (!pl_lex(source, file, arena, tokens, err))
            return false;
        pl_parser p = {.source = source,
                       .arena = arena,
                       .syntax = syntax,
                       .next = tokens->at,
                       .end = &pl_last(tokens),
                       .err = err};
        if (!parse_file(&p))
            return false;
    }
    for (int32_t via = 0; via < files; via++)
        for (int32_t file = 0; file < files; file++)
            if (syntax->imports[file] >> via & 1)
                syntax->imports[file] |= syntax->imports[via];
    return true;
}

static void forget_places(const pl_node *node)
{
    ((pl_node *)node)->at = (pl_span){.file = -1};
    for (int32_t i = 0; i < node->count; i++)
        forget_places(node->child[i]);
}

const pl_node *pl_expression_from_text(const char *name, const char *text, pl_arena *arena, pl_error *err)
{
    pl_source source = {0};
    pl_tokens tokens = {0};
    const pl_node *node = NULL;
    if (pl_source_from_text(&source, name, text, err) && pl_lex(&source, 0, arena, &tokens, err)) {
        pl_parser p = {.source = &source, .arena = arena, .next = tokens.at, .end = &pl_last(&tokens), .err = err};
        node = pl_parse_expression(&p);
        if (pl_more_statements(&p) || pl_sees(&p, "}"))
            pl_expected(&p, "the end of the expression");
        node = p.failed ? NULL : node;
        pl_release(&p.pending);
    }
    if (node)
        forget_places(node);
    pl_release(&tokens);
    pl_source_free(&source);
    return node;
}

void pl_syntax_free(pl_syntax *syntax)
{
    for (size_t i = 0; i < PL_COUNT(syntax->tokens); i++)
        pl_release(&syntax->tokens[i]);
    pl_release(&syntax->declarations);
    pl_release(&syntax->reports);
}
