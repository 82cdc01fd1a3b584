/* Recipes: what a call computes.
 *
 * Whatever a def does with tensors is a small expression over operands: a cell's call, tensor arithmetic (an anonymous
 * cell) or a segment operation. A recipe is such an expression with the operands' types and without their values.
 * Equal recipes have one number, and calls of one recipe run together. Making a recipe checks it, once; making it again
 * costs a hash lookup. Operands are numbered from left to right. */
#ifndef PL_RECIPE_H
#define PL_RECIPE_H

#include "base/dim.h"
#include "model/ir/program.h"
#include "model/lang/model.h"

typedef enum {
    PL_TYPE_FLOAT,
    PL_TYPE_INDEX,  /* a whole number without a gradient: a computed index, or an `int` or vocabulary argument */
    PL_TYPE_NUMBER, /* a plain number from a def. It serves as a float or an `int`, but not as a vocabulary's entry */
    PL_TYPE_DATA,   /* a plain list of numbers. In an unbound model it fits any size that is not known yet */
    PL_TYPE_TEXT,   /* a plain string, which becomes an entry of the vocabulary that its use names */
    PL_TYPE_ZERO,   /* zeros of whatever shape the use asks for, such as the sum of an empty list */
} pl_type_kind;

/* A slot's type has its real shape. A recipe's types are *generic* where their shapes have free sizes. */
typedef struct {
    pl_type_kind kind;
    pl_shape shape;
    int64_t size;  /* -1 if generic */
    uint8_t free;  /* a bit for each axis whose length is no part of a recipe's identity */
    int32_t vocab; /* of an INDEX, or of the last axis of a FLOAT, which is otherwise the same type; or -1 */
} pl_type;

/* These types have the same numbers in every registry. */
enum { PL_FLOAT_TYPE, PL_INDEX_TYPE, PL_NUMBER_TYPE, PL_TEXT_TYPE, PL_ZERO_TYPE };

typedef enum {
    PL_FORM_OPERAND, /* `what` is its type */
    PL_FORM_NUMBER,
    PL_FORM_TEXT,
    PL_FORM_NULL,
    PL_FORM_PARAM,   /* `what` is the parameter */
    PL_FORM_VOCAB,   /* `what` is the vocabulary; as a size */
    PL_FORM_LIST,    /* of parts */
    PL_FORM_SLICE,   /* start, stop, step */
    PL_FORM_KEYWORD, /* a TEXT part and a value */
    PL_FORM_BUILTIN, /* `what` is from pl_builtin_find; the parts are its arguments */
    PL_FORM_CELL,    /* `what` is the cell; the parts are its arguments */
    PL_FORM_SEGMENT, /* `what` is a pl_segment; one OPERAND part gives the items' type, and `top` adds a NUMBER, k */
    PL_FORM_PRINTS,  /* what a cell prints; the parts are a NUMBER, for `training`, and the CELL */
} pl_form;

/* A PRINTS recipe's `text` has these marks. A TENSOR stands for its next result. So does a LINE, which is left out if
 * that is not 0. */
enum { PL_PRINTS_LINE = 1, PL_PRINTS_TENSOR, PL_PRINTS_END };

/* A segment call works on a list of n > 0 items, and n is its free size 0. The items are its operands, but TOP has n
 * scores before them, and UNSTACK has one operand of n rows. SOFTMAX and UNSTACK have n results, TOP has k, and the
 * others one. */
typedef enum {
    PL_SEGMENT_SUM,
    PL_SEGMENT_MEAN,
    PL_SEGMENT_MAX,
    PL_SEGMENT_MIN,
    PL_SEGMENT_SOFTMAX,
    PL_SEGMENT_TOP,
    PL_SEGMENT_STACK,
    PL_SEGMENT_UNSTACK,
    PL_SEGMENT_COUNT
} pl_segment;

typedef struct {
    int32_t type;  /* as the program takes it: FLOAT or INDEX, with the vocabulary that a string belongs to */
    int64_t limit; /* if not 0, the operand always indexes something of this known length */
    pl_span limit_at;
} pl_operand_rule;

/* Where a call finds the value of a free size. */
typedef struct {
    int32_t operand, axis; /* `operand` is -1 for the length of a segment call's list */
    const char *name;      /* a cell's for it, or NULL */
} pl_size_source;

/* What a call's sizes must satisfy: where `when` is positive, `margin` is not negative. */
typedef struct {
    pl_dim when, margin;
    const char *complaint;
    pl_span at;
} pl_size_bound;

typedef struct {
    pl_form form;
    int32_t what;
    double number;
    pl_str text;
    int32_t part_count;
    const int32_t *parts;
    pl_span at; /* where an anonymous expression stands, or where its cell is declared */

    /* The rest is set where the recipe can be called: PARAM, BUILTIN, CELL, SEGMENT and PRINTS. */
    const char *name; /* for reports: "inner", "convolve(layer=2)", "mean at model.pleat:37" */
    int32_t operand_count;
    const pl_operand_rule *operands; /* a SEGMENT has one, for its items */
    int32_t result_count;
    const int32_t *results; /* FLOAT or INDEX types; a SEGMENT has one, for all its results */
    bool tuple;             /* the results are a tuple, even if there is one */
    bool open;  /* it rests on a ZERO whose shape no use has fixed: make it a part of its user. If called, ZERO is [] */
    bool draws; /* it draws random numbers, at least when training */
    bool prints;  /* it is a CELL with a `print`, in training or out of it */
    bool generic; /* a call needs pl_recipe_bind: an operand has free axes, or it is a STACK */
    int32_t size_count;
    const pl_size_source *sizes;
    int32_t bound_count;
    const pl_size_bound *bounds;
} pl_recipe;

/* The recipes and types met so far with one model. Pointers to them stay valid until the registry is freed. */
typedef struct {
    const pl_model *model;
    PL_VEC(const pl_type *) types;
    PL_VEC(const pl_recipe *) recipes;
    struct pl_registry_state *state;
} pl_registry;

/* Checks every cell of the model, in training and out of it. Borrows the model. */
pl_registry *pl_registry_new(const pl_model *model, pl_error *err);
void pl_registry_free(pl_registry *registry);

int32_t pl_registry_type(pl_registry *registry, pl_type_kind kind, const pl_shape *shape, int32_t vocab);

/* The same real type with another mask of free axes. Bits past its rank are dropped. */
int32_t pl_type_freed(pl_registry *registry, int32_t type, uint8_t free);
/* The real type that a generic one has in a call. */
int32_t pl_type_bound(pl_registry *registry, int32_t type, const int64_t *sizes);

/* Leaves cannot fail. Types that differ only in the lengths of free axes give one OPERAND. */
int32_t pl_recipe_operand(pl_registry *registry, int32_t type);
int32_t pl_recipe_number(pl_registry *registry, double number);
int32_t pl_recipe_text(pl_registry *registry, pl_str text);

/* Any other form. Returns -1, and an error that shows the model's line, if the parts do not fit.
 * `at` is part of a BUILTIN's or SEGMENT's identity, but not of a CELL's. A CELL's OPERAND parts take the declared
 * types, so a call batches with the others whether it is given a tensor, a list of numbers or a ZERO. Give them the
 * mask of their pl_argument. Its other parts (numbers for `const` arguments, weights) are compiled in. */
int32_t pl_recipe_make(pl_registry *registry, pl_form form, int32_t what, const int32_t *parts, int count, pl_span at,
                       pl_error *err);

/* Takes the real types of a call's operands, and gives its sizes and the real types of its results. An operand of the
 * ZERO type fits anything, and a size that only those could give is 0. A SEGMENT has one operand and one result here,
 * and `length` is that of its list. */
bool pl_recipe_bind(pl_registry *registry, const pl_recipe *recipe, const int32_t *operand_types, int64_t length,
                    int64_t sizes[PL_MAX_FREE_SIZES], int32_t *result_types, pl_error *err);

/* The text by which a trace names a recipe. It uses names, not numbers, and leaves out the operands' types, so it
 * means the same to a bound and an unbound model, and to later releases. Parsing takes untrusted text, and the type of
 * each operand (one for a SEGMENT). */
pl_str pl_recipe_spelling(pl_registry *registry, int32_t recipe);
int32_t pl_recipe_parse(pl_registry *registry, pl_str spelling, const int32_t *operand_types, int count, pl_error *err);

/* Starts `program`, and gives it an argument for each operand and the recipe's results. The caller frees it, also
 * after a failure. A list is one argument. */
bool pl_recipe_compile(pl_registry *registry, int32_t recipe, bool training, pl_program *program, pl_error *err);

/* A tensor function or a plug-in's operation by name, or an operator as the syntax tree spells it; "neg" is unary
 * minus, and "[]" is indexing. -1 if there is none. */
int32_t pl_builtin_find(const pl_registry *registry, pl_str name);
/* Whether the argument at `position` must be known when the call is traced: a size, a count, an axis, a mask's name.
 * A def passes those as NUMBER, TEXT, VOCAB or LIST parts, and other plain values as operands. */
bool pl_builtin_is_static(const pl_registry *registry, int32_t builtin, int position);
/* Whether a keyword argument may be an operand. */
bool pl_builtin_takes_operand(const pl_registry *registry, int32_t builtin, pl_str keyword);

/* Loads a plug-in for all registries that are made afterwards. Call it before starting threads. */
bool pl_plugin_load(const char *path, pl_error *err);
int32_t pl_plugin_count(void); /* of the operations loaded */

#endif
