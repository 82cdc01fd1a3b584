/* The state that the grammar's rules share. Only lib/model/lang includes this.
 *
 * After the first error the parser sees nothing but the end of the file. So every rule returns a node, loops run out
 * by themselves, and only the outermost caller looks at `failed`. */
#ifndef PL_PARSER_H
#define PL_PARSER_H

#include "model/lang/syntax.h"

typedef struct {
    const pl_source *source;
    pl_arena *arena;
    pl_syntax *syntax;
    const pl_token *next, *end;
    PL_VEC(const pl_node *) pending; /* the children of nodes that are still being read */
    const pl_token *bracket;         /* the innermost open one; inside it, the end of a line means nothing */
    int nesting, loops;
    bool failed;
    pl_error *err;
} pl_parser;

const pl_token *pl_peek(pl_parser *p);
const pl_token *pl_next(pl_parser *p);
bool pl_sees(pl_parser *p, const char *text);
bool pl_accept(pl_parser *p, const char *text);
void pl_expect(pl_parser *p, const char *text);
/* Reads a word that is not reserved, or fails with "expected WHAT". */
const pl_token *pl_expect_name(pl_parser *p, const char *what);
bool pl_is_reserved(const pl_token *token);
/* Takes `text` if it comes next, on this line or a later one. */
bool pl_accept_below(pl_parser *p, const char *text);
/* Skips empty statements. False at the end of the file or before a closing brace. */
bool pl_more_statements(pl_parser *p);
void pl_end_statement(pl_parser *p);

void pl_syntax_error(pl_parser *p, pl_span at, const char *format, ...) PL_PRINTF(3);
void pl_expected(pl_parser *p, const char *what);
/* A rule that can reach itself brackets its work with these. */
void pl_nest(pl_parser *p);
void pl_unnest(pl_parser *p);

/* Reads `item (',' item)* ','? closer` after the opening bracket. Each item leaves its nodes in `pending`.
 * Gives the number of commas. */
int pl_parse_items(pl_parser *p, const char *closer, void (*item)(pl_parser *p));

/* Makes a node, whose children are those pending from `first` on. */
pl_node *pl_node_from(pl_parser *p, pl_node_kind kind, pl_span at, pl_str text, size_t first);
pl_node *pl_node_of(pl_parser *p, pl_node_kind kind, pl_span at, pl_str text, size_t count,
                    const pl_node *const *children);
pl_node *pl_leaf(pl_parser *p, pl_node_kind kind, pl_span at, pl_str text);
#define PL_NO_TEXT ((pl_str){"", 0})
#define PL_CHILDREN(...) PL_COUNT(((const pl_node *[]){__VA_ARGS__})), ((const pl_node *[]){__VA_ARGS__})

bool pl_starts_expression(const pl_token *token);
bool pl_starts_declaration(const pl_token *token);
const pl_node *pl_parse_expression(pl_parser *p);
const pl_node *pl_parse_expressions(pl_parser *p);
const pl_node *pl_parse_targets(pl_parser *p);
const pl_node *pl_parse_block(pl_parser *p);

#endif
