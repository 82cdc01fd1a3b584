/* The inside of the cell compiler: an interpreter whose values are *terms*.
 *
 * What is known before a run (numbers, strings, lists) is worked out on the spot. Anything else is a tensor term, which
 * names a value of the program being built. Terms never change, and live in the compiler's arena, so a mistake in the
 * model can leave by one jump with nothing to free on the way. */
#ifndef PL_COMPILER_H
#define PL_COMPILER_H

#include "model/cell/recipe.h"
#include "model/ir/tensor.h"

#include <setjmp.h>

typedef enum {
    PL_TERM_NULL,
    PL_TERM_NUMBER,
    PL_TERM_VOCAB, /* also its size, in `number` */
    PL_TERM_TEXT,
    PL_TERM_WORD, /* a TEXT operand that waits for a use to name its vocabulary */
    PL_TERM_TENSOR,
    PL_TERM_LIST,
    PL_TERM_TUPLE,
    PL_TERM_SLICE,   /* start, stop, step */
    PL_TERM_KEYWORD, /* `text`, and one item */
    PL_TERM_CLASH,   /* what the branches of an `if` disagree on; `text` says how */
} pl_term_kind;

typedef enum {
    PL_REAL,
    PL_PLAIN, /* made of a def's numbers or whole constants: it may index, but as a result it is a float */
    PL_WHOLE, /* an INDEX */
} pl_wholeness;

/* A shape that remembers which of its sizes are vocabularies. */
typedef struct {
    pl_shape shape;
    int32_t vocab[PL_MAX_RANK];
} pl_axes;

typedef const struct pl_term *pl_term;
struct pl_term {
    pl_term_kind kind;
    int32_t count;
    const pl_term *item;
    double number;
    pl_str text;

    pl_axes axes;
    pl_ref ref;
    pl_wholeness wholeness;
    int32_t vocab;    /* of which it is an entry, or -1 */
    int32_t operand;  /* that it is, or -1 */
    bool loose;       /* it rests on a list from the input, which fits any size that is not known yet */
    bool open;        /* it rests on a ZERO, and holds one float for all of it until a use gives a size */
    pl_term pieces;   /* of an open vector: the terms that were joined */
    pl_dim as_size;   /* the sum of free sizes that this scalar is, or 0 */
    pl_ref unchecked; /* the same whole numbers without the check that they are exact, or PL_NO_REF */
    bool integral;    /* a float that holds whole numbers, which may have been rounded */
    bool is_place;    /* each number is from 0 to below 2^24, so that a difference of two is exact */
    bool from_start;  /* as an index it never counts from the end */
    bool is_arange;   /* it is 0, 1, 2, ... */
    bool late;        /* it would be a NUMBER, had a def not left a `const` argument to run time */
};

typedef struct {
    pl_str name;
    pl_term value;
} pl_local;

typedef struct {
    pl_local *at;
    int32_t count, capacity;
} pl_scope;

/* A cell that is being inlined. */
typedef struct pl_frame {
    const pl_function *cell;
    pl_span called_at;
    pl_scope scope;
    struct pl_frame *caller;
} pl_frame;

/* What is known of the operands' free axes. It outlasts a new start. */
typedef struct {
    pl_longs lengths; /* in the order that they are met */
    int size_count;
} pl_free_axes;

enum { PL_FAILED = 1, PL_START_AGAIN };

typedef struct {
    pl_registry *registry;
    const pl_model *model;
    pl_program *program;
    bool training;
    pl_frame *frame; /* NULL in a def's expression */
    pl_operand_rule *operands;
    int32_t operand_count;
    pl_free_axes *free_axes;
    size_t free_axes_met;
    const char *size_names[PL_MAX_FREE_SIZES];
    PL_VEC(pl_size_bound) bounds;
    int64_t draws, steps;
    bool wants_prints; /* or else they are only counted */
    int64_t prints;
    PL_VEC(pl_term) printed;
    pl_bytes printed_text;
    int depth;
    pl_arena arena;
    pl_bytes text;
    pl_error *err;
    jmp_buf stop;
} pl_compiler;

/* ---- term.c ---- */

/* Fails at `program->at`, and names the calls that led there. */
_Noreturn void pl_reject(pl_compiler *c, const char *format, ...) PL_PRINTF(2);
const char *pl_phrase(pl_compiler *c, const char *format, ...) PL_PRINTF(2);
const char *pl_lasting(pl_compiler *c, const char *phrase); /* a copy that lives as long as the registry */
const char *pl_shape_phrase(pl_compiler *c, const pl_shape *shape);
const char *pl_show(pl_compiler *c, pl_term term);
/* These bound the time and the C stack that a model can take. */
void pl_spend(pl_compiler *c, int64_t steps);
void pl_descend(pl_compiler *c);

struct pl_term *pl_term_new(pl_compiler *c, pl_term_kind kind);
struct pl_term *pl_term_copy(pl_compiler *c, pl_term term);
struct pl_term *pl_term_number(pl_compiler *c, double number);
struct pl_term *pl_term_text(pl_compiler *c, pl_str text);
struct pl_term *pl_term_group(pl_compiler *c, pl_term_kind kind, const pl_term *items, int64_t count); /* borrows */
struct pl_term *pl_term_tensor(pl_compiler *c, pl_ref ref, const pl_axes *axes);
/* Elements of `source` in another arrangement: they keep their wholeness and their vocabulary. */
struct pl_term *pl_term_derive(pl_compiler *c, pl_term source, pl_ref ref, const pl_axes *axes);
pl_term pl_term_filled(pl_compiler *c, double number, const pl_axes *axes);
pl_term pl_term_vocab(pl_compiler *c, int32_t vocab);
pl_term pl_term_param(pl_compiler *c, int32_t param);
pl_term pl_term_length(pl_compiler *c, pl_term tensor, int axis);

void pl_axes_insert(pl_compiler *c, pl_axes *axes, int axis, pl_dim size, int32_t vocab);
pl_axes pl_axes_without(const pl_axes *axes, int axis);
int64_t pl_axes_size(pl_compiler *c, const pl_axes *axes); /* as pl_size; rejects one that is too large */

static inline int pl_rank(pl_term term)
{
    return (int)term->axes.shape.rank;
}

static inline pl_dim pl_length(pl_term term, int axis)
{
    return term->axes.shape.dim[axis];
}

static inline bool pl_is_free(pl_term term)
{
    return pl_shape_row_axes(&term->axes.shape);
}

/* -1 if that depends on a free size. */
int64_t pl_size(pl_term term);

static inline pl_ir_tensor pl_lowered(pl_term tensor)
{
    return (pl_ir_tensor){tensor->ref, tensor->axes.shape};
}

/* The value of a tensor with these axes. An empty one is a constant, and then `building` is not evaluated. */
#define PL_BUILD(c, axes, building) \
    (pl_axes_size(c, axes) ? (building).ref : pl_tensor_full((c)->program, 0, (axes)->shape).ref)

static inline bool pl_is_number(pl_term term)
{
    return term->kind == PL_TERM_NUMBER || term->kind == PL_TERM_VOCAB;
}

static inline bool pl_is_sequence(pl_term term)
{
    return term->kind == PL_TERM_LIST || term->kind == PL_TERM_TUPLE;
}

/* ---- sizes.c ---- */

pl_dim pl_next_free_axis(pl_compiler *c);
pl_dim pl_add_lengths(pl_compiler *c, pl_dim a, int64_t times, pl_dim b); /* a + times * b */
int pl_sole_size(pl_dim length);                                          /* the free size that it is, or -1 */
/* Outside cells, these make them the same if they can, and then do not return. */
bool pl_same_length(pl_compiler *c, pl_dim a, pl_dim b);
bool pl_same_shape(pl_compiler *c, const pl_shape *a, const pl_shape *b);
/* Demands low <= high wherever `when` is positive: at once, or of each call. In a computed branch the IR's own checks
 * must do. */
void pl_demand(pl_compiler *c, pl_dim when, pl_dim low, pl_dim high, const char *complaint);
pl_term pl_term_size(pl_compiler *c, pl_dim size);
/* False unless the result is a sum of free sizes and a constant. `y` may be NULL. */
bool pl_size_arithmetic(pl_fn fn, pl_term x, pl_term y, pl_dim *result);
pl_dim pl_as_length(pl_compiler *c, pl_term term, const char *what);
const char *pl_length_phrase(pl_compiler *c, pl_dim length);

/* ---- convert.c: each gives a term as its use needs it, or rejects it ---- */

_Noreturn void pl_reject_string(pl_compiler *c);
_Noreturn void pl_reject_loop(pl_compiler *c, pl_dim length);
pl_term pl_as_tensor(pl_compiler *c, pl_term term);
pl_term pl_as_sequence(pl_compiler *c, pl_term term); /* a tensor gives its rows */
/* For where a constant means something else than a tensor. It rejects a `late` term, so that the def
 * compiles its `const` arguments in. */
void pl_need_if_const(pl_compiler *c, pl_term term);
int64_t pl_as_whole(pl_compiler *c, pl_term term, const char *what);
int pl_as_axis(pl_compiler *c, pl_term term, int rank);
pl_axes pl_as_axes(pl_compiler *c, pl_term sizes, int *missing); /* with `missing`, one may be -1: it gets 1 */
pl_term pl_as_entry(pl_compiler *c, pl_term term, int32_t vocab);
bool pl_is_true(pl_compiler *c, pl_term constant);
/* Gives an open or loose tensor the shape, or one size of it. Any other comes back as it is. */
pl_term pl_fit(pl_compiler *c, pl_term tensor, const pl_axes *axes);
pl_term pl_fit_axis(pl_compiler *c, pl_term tensor, int axis, pl_dim size);
/* The wholeness of what is chosen from, or added up from, these terms. */
pl_wholeness pl_wholeness_of(pl_compiler *c, const pl_term *terms, int64_t count);
bool pl_all_integral(const pl_term *tensors, int64_t count);
int32_t pl_type_of(pl_compiler *c, pl_term tensor);

/* ---- arithmetic.c ---- */

pl_term pl_map(pl_compiler *c, pl_fn fn, pl_term x, pl_term y, pl_term z); /* NULL for those unused */
pl_term pl_unary(pl_compiler *c, pl_fn fn, pl_term x);
pl_term pl_binary(pl_compiler *c, pl_fn fn, pl_term x, pl_term y);
/* Widens `axes` to what they and `other` broadcast to, if they do. */
bool pl_widen(pl_compiler *c, pl_axes *axes, const pl_axes *other);
/* Whole numbers that are too large for a float to hold exactly fail when they are used, unless only as floats. */
pl_term pl_exact(pl_compiler *c, pl_term tensor);
pl_term pl_unchecked(pl_compiler *c, pl_term term);

/* ---- layout.c ---- */

pl_term pl_reshaped(pl_compiler *c, pl_term tensor, const pl_axes *axes);
pl_term pl_add_axis(pl_compiler *c, pl_term tensor, int axis);  /* of length 1 */
pl_term pl_drop_axis(pl_compiler *c, pl_term tensor, int axis); /* likewise */
pl_term pl_as_vector(pl_compiler *c, pl_term tensor);
pl_term pl_broadcast(pl_compiler *c, pl_term tensor, const pl_axes *axes);
pl_term pl_move_axis(pl_compiler *c, pl_term tensor, int from, int to);
pl_term pl_take_range(pl_compiler *c, pl_term tensor, int axis, pl_dim start, pl_dim count, int64_t step);
pl_term pl_stack(pl_compiler *c, pl_term sequence);

/* ---- index.c ---- */

/* A NUMBER or a tensor of whole numbers, which are to be places on that axis. */
pl_term pl_as_labels(pl_compiler *c, pl_term term, const pl_axes *axes, int axis);
/* These take what a model wrote. pl_take_each has an index for each place on the axes before `axis`. */
pl_term pl_take_slice(pl_compiler *c, pl_term tensor, int axis, pl_term slice);
pl_term pl_take_index(pl_compiler *c, pl_term tensor, int axis, pl_term index);
pl_term pl_take_each(pl_compiler *c, pl_term tensor, int axis, pl_term index);
/* These take places that count from the start: np.take, and np.take_along_axis on the last axis. */
pl_term pl_take_places(pl_compiler *c, pl_term tensor, int axis, pl_term places);
pl_term pl_take_along(pl_compiler *c, pl_term tensor, pl_term places);

/* ---- builtins.c, plugin.c ---- */

/* Arguments may end in KEYWORDs. */
pl_term pl_call_builtin(pl_compiler *c, int32_t number, const pl_term *arguments, int32_t count);
pl_term pl_call_named(pl_compiler *c, const char *name, const pl_term *arguments, int32_t count);
/* Suggests a name that is close, or else gives the advice. */
_Noreturn void pl_reject_unknown(pl_compiler *c, const char *what, pl_str name, const char *advice);
const char *pl_builtin_name(int32_t number);
int32_t pl_builtin_among(pl_str name, int32_t plugin_count);
const pleat_operation *pl_plugin_at(int32_t operation);
pl_term pl_call_plugin(pl_compiler *c, const pleat_operation *operation, const pl_term *arguments, int32_t count);

/* ---- expression.c, statement.c, branch.c, inline.c ---- */

pl_term pl_evaluate(pl_compiler *c, const pl_node *expression);
/* Finds unknown names without running the cell, so also in branches that only some `const` arguments take. */
void pl_check_names(pl_compiler *c, const pl_function *cell);
pl_term pl_execute(pl_compiler *c, const pl_node *block); /* what it returns, or NULL */
void pl_assign(pl_compiler *c, const pl_node *target, pl_term value);
bool pl_node_holds(const pl_node *node, pl_node_kind kind);

pl_term pl_scope_find(const pl_scope *scope, pl_str name); /* NULL if absent */
void pl_scope_set(pl_compiler *c, pl_scope *scope, pl_str name, pl_term value);
pl_scope pl_scope_copy(pl_compiler *c, const pl_scope *scope);
/* Compiles each arm in a block of its own rows, then merges their variables and what they give (NULL from both). */
typedef pl_term pl_arm(pl_compiler *c, const void *context);
pl_term pl_branch(pl_compiler *c, pl_term condition, pl_arm *arm, const void *if_true, const void *if_false);

/* The shape that a cell declares for each argument, given its `const` ones and its free sizes. */
pl_axes *pl_declared_axes(pl_compiler *c, const pl_function *cell, const pl_term *arguments, const pl_term *sizes);
/* Replaces `arguments` by what the cell's body sees. */
pl_term pl_inline_cell(pl_compiler *c, int32_t index, pl_term *arguments, int32_t count);
/* What a call hands back: a tensor, or a TUPLE of them. */
pl_term pl_as_results(pl_compiler *c, pl_term value);

/* ---- assert.c ---- */

void pl_asserts_begin(pl_compiler *c);
pl_term pl_print(pl_compiler *c, const pl_node *call);
pl_term pl_assert(pl_compiler *c, const pl_term *arguments, int32_t count);
pl_term pl_after_asserts(pl_compiler *c, pl_term returned);

/* ---- compile.c, segment.c ---- */

pl_axes pl_operand_axes(pl_compiler *c, const pl_type *type); /* with the next lengths for its free axes */
/* Fills the program, results included. Returns a term that only tells the results' type. */
pl_term pl_compile_segment(pl_compiler *c, const pl_recipe *recipe);

#endif
