/* A parsed model: its declarations, with constants and parameter shapes worked out.
 *
 * Sizes may depend on vocabularies, which only a checkpoint has. A model loaded without them is *unbound*: each
 * vocabulary's size is a distinct large prime. That is enough to check shapes and to trace, but not to run. */
#ifndef PL_MODEL_H
#define PL_MODEL_H

#include "base/shape.h"
#include "model/lang/ast.h"
#include "model/lang/source.h"

enum { PL_MAX_VOCAB = 1 << 24 }; /* so that every entry's number is exact as a float */

typedef struct {
    const char *name;
    pl_span at;
    bool closed;
    bool pretrained;             /* its entries come from a published model, and are not counted */
    pl_names given;              /* those entries, where an unbound model has been told them */
    int64_t min_count, max_size; /* 0 for no limit */
    PL_VEC(pl_str) required;     /* the strings after `with`, and those that the model names as VOCAB["..."] */
    int64_t size;
    const pl_names *entries; /* NULL while unbound */
} pl_vocab;

typedef enum { PL_INIT_CONSTANT, PL_INIT_UNIFORM, PL_INIT_NORMAL, PL_INIT_GLOROT } pl_init;

typedef struct {
    const char *name;
    pl_shape shape;
    int32_t axis_vocab[PL_MAX_RANK]; /* the vocabulary whose name is that size, or -1 */
    pl_init init;
    double init_value;
    int64_t offset; /* in the flat buffer of all weights; a multiple of 16 */
    pl_span at;
    const pl_node *sizes, *initial; /* as written: a LIST, and a NAME, a CALL or NULL */
} pl_param;

typedef enum { PL_ARG_ANY /* a def's */, PL_ARG_TENSOR, PL_ARG_INT, PL_ARG_VOCAB, PL_ARG_CONST } pl_argument_kind;

typedef struct {
    const char *name;
    pl_span at;
    pl_argument_kind kind;
    const pl_node *shape; /* a LIST of sizes, which may name free sizes and `const` arguments; NULL for ANY and CONST */
    int32_t vocab;
    uint8_t free; /* a bit for each axis whose size depends on a free size */
} pl_argument;

/* A size that each call takes from its arguments: the `n` of `cell f[n](x: [n, H])`. */
typedef struct {
    const char *name;
    pl_span at;
} pl_size_name;

typedef struct {
    const char *name;
    pl_span at;
    PL_VEC(pl_size_name) sizes;
    PL_VEC(pl_argument) arguments;
    const pl_node *body;
    const pl_node *grad_names, *grad_body; /* a cell's grad clause, as a TUPLE of NAMEs and a BLOCK; or NULL */
} pl_function;

typedef struct {
    const char *name;
    int32_t vocab; /* shown as this vocabulary's strings, or -1 */
} pl_output;

typedef enum { PL_UNDECLARED, PL_IS_CONSTANT, PL_IS_VOCAB, PL_IS_PARAM, PL_IS_CELL, PL_IS_DEF } pl_declared;

typedef struct {
    pl_declared what;
    int32_t index;
} pl_symbol;

typedef struct {
    pl_source source;
    const char *format; /* from `input`, or NULL */
    bool bound;
    PL_VEC(pl_constant) constants;
    PL_VEC(pl_vocab) vocabs;
    PL_VEC(pl_param) params;
    PL_VEC(pl_function) cells;
    PL_VEC(pl_function) defs;
    PL_VEC(pl_output) outputs;
    PL_VEC(const char *) metrics;   /* what defs emit numbers to */
    PL_VEC(struct pl_score) scores; /* what is reported of those; see score.h */
    int64_t weight_count;           /* the flat buffer's length; 0 while unbound */
    pl_names names;
    PL_VEC(pl_symbol) symbols; /* by number in `names` */
    pl_arena storage;
} pl_model;

/* Copies `source`. The model is unbound, unless it has no vocabularies. */
pl_model *pl_model_load(const pl_source *source, pl_error *err);
/* Works out the sizes again from real vocabularies: one table for each declared, borrowed from the caller.
 * Call it again after a table changes. Recipes made before are then out of date. */
bool pl_model_bind(pl_model *model, const pl_names *vocabs, pl_error *err);
void pl_model_free(pl_model *model);

pl_symbol pl_model_find(const pl_model *model, pl_str name);
int32_t pl_model_index(const pl_model *model, pl_declared what, pl_str name); /* -1 unless it names one of those */
/* Finds a declared constant, or `pi` or `inf` where no declaration hides them. The value lives as long as the model. */
bool pl_model_constant(const pl_model *model, pl_str name, pl_value *value);
/* Adds "; did you mean 'NAME'?" to the message in `err` if the model declares a name that is close to this one. */
void pl_model_suggest(const pl_model *model, pl_str name, pl_error *err);
/* Fails, saying what differs, unless the two have the same tokens and constants. File names and comments may differ. */
bool pl_model_same(const pl_model *a, const char *a_label, const pl_model *b, const char *b_label, pl_error *err);
/* Writes "[150, classes]": an unbound model's sizes are shown by name. */
void pl_model_put_shape(pl_bytes *out, const pl_model *model, const pl_shape *shape);
/* The same, with a name for each free size. Those that are NULL, or all if `names` is, are called n, m and so on. */
void pl_model_put_size(pl_bytes *out, const pl_model *model, int64_t size, const char *const *names);
void pl_model_put_named_shape(pl_bytes *out, const pl_model *model, const pl_shape *shape, const char *const *names);
/* Whether `size` may stand in for one that is not known yet. */
bool pl_model_size_unknown(const pl_model *model, int64_t size);

#endif
