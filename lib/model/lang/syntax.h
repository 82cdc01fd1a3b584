/* A model's declarations as they are written, before any name is looked up. Only lib/model/lang includes this. */
#ifndef PL_SYNTAX_H
#define PL_SYNTAX_H

#include "model/lang/lexer.h"
#include "model/lang/model.h"

typedef struct {
    pl_declared what; /* UNDECLARED for `input` */
    pl_span at;       /* of the name */
    pl_str name;
    const pl_node *value;                       /* a constant's; a parameter's initial one, or NULL */
    const pl_node *sizes;                       /* a parameter's LIST; a cell's TUPLE of NAMEs, or NULL */
    const pl_node *min_count, *max_size, *with; /* a vocabulary's: two expressions or NULL, and a LIST of STRINGs */
    bool closed, pretrained;
    const pl_node *arguments; /* a function's: a TUPLE of NAMEs, each with its type as a child */
    const pl_node *body, *grad_names, *grad_body;
} pl_declaration;

/* An `output` or `metric` statement, which has no number yet. */
typedef struct {
    pl_node *node;
    const pl_token *vocab; /* or NULL */
    size_t declaration;    /* that it stands in */
} pl_report;

typedef struct {
    pl_tokens tokens[PL_MAX_SOURCE_FILES];
    uint64_t imports[PL_MAX_SOURCE_FILES]; /* a bit for each file that this one imports, directly or not */
    PL_VEC(pl_declaration) declarations;
    PL_VEC(pl_report) reports;
} pl_syntax;

/* Parses every file into a zeroed `syntax`. Nodes and text live in `arena`. */
bool pl_parse(const pl_source *source, pl_arena *arena, pl_syntax *syntax, pl_error *err);
void pl_syntax_free(pl_syntax *syntax);

/* Fills a model that has only its source: all but the sizes of vocabularies and parameters. */
bool pl_declare(pl_model *model, const pl_syntax *syntax, pl_error *err);

#endif
