/* The syntax tree of a model. Cells and defs share one grammar. Nesting is limited, so walking it may recurse. */
#ifndef PL_AST_H
#define PL_AST_H

#include "base/span.h"
#include "base/text.h"

enum { PL_MAX_NESTING = 256 };

typedef enum {
    /* Expressions.        text          children */
    PL_NODE_NULL,       /* also an absent optional child */
    PL_NODE_BOOL,       /* in `number` */
    PL_NODE_NUMBER,     /* in `number` */
    PL_NODE_STRING,     /* the string */
    PL_NODE_NAME,       /* the name */
    PL_NODE_LIST,       /*               items */
    PL_NODE_TUPLE,      /*               items */
    PL_NODE_RECORD,     /*               a KEYWORD for each field: {name: x} or {"name": x} */
    PL_NODE_UNARY,      /* - or not      operand */
    PL_NODE_BINARY,     /* the operator  left, right; one of + - * / // % ** @ == != < <= > >= and or in, "not in" */
    PL_NODE_CHOICE,     /*               condition, a, b: `a if condition else b` */
    PL_NODE_CALL,       /* the callee    arguments, KEYWORDs last; `assert` and computed keys ("{}") arrive as calls */
    PL_NODE_KEYWORD,    /* the name      value */
    PL_NODE_FIELD,      /* the field     record */
    PL_NODE_INDEX,      /*               the indexed value, then an expression or SLICE for each axis */
    PL_NODE_SLICE,      /*               start, stop, step */
    PL_NODE_COMPREHEND, /*               item, then CLAUSEs */
    PL_NODE_CLAUSE,     /*               target, sequence, condition or NULL: `for target in sequence if condition` */
    /* Statements. A target is a NAME, or a TUPLE of targets. `x += y` arrives as `x = x + y`. */
    PL_NODE_BLOCK,      /*               statements */
    PL_NODE_EXPRESSION, /*               expression */
    PL_NODE_ASSIGN,     /*               target, value */
    PL_NODE_IF,         /*               condition, BLOCK, BLOCK (empty without `else`) */
    PL_NODE_FOR,        /*               target, sequence, BLOCK */
    PL_NODE_WHILE,      /*               condition, BLOCK */
    PL_NODE_BREAK,
    PL_NODE_CONTINUE,
    PL_NODE_RETURN, /*                   value */
    PL_NODE_OUTPUT, /* its name          value; the model's output number is in `number` */
    PL_NODE_METRIC, /* its name          value; the model's metric number is in `number` */
    PL_NODE_LOSS,   /*                   value */
} pl_node_kind;

typedef struct pl_node {
    pl_node_kind kind;
    pl_span at;
    pl_str text; /* ends in a NUL */
    double number;
    int32_t count;
    int32_t depth; /* at least that of the tree below, and at most PL_MAX_NESTING */
    const struct pl_node **child;
} pl_node;

/* Parses one expression that is no part of a model, such as an option's value. The tree lives in `arena`, and its
 * places are in no file of any source. Messages call the text `name`. */
const pl_node *pl_expression_from_text(const char *name, const char *text, pl_arena *arena, pl_error *err);

#endif
