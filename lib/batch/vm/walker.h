/* A walker's state and values, and what the parts of the machine offer each other.
 *
 * A function here returns false when the walk cannot go on. The walker's `stop` says why; for a failure, its `err` has
 * the message, which gets its place later. */
#ifndef PL_WALKER_H
#define PL_WALKER_H

#include "batch/vm/code.h"
#include "model/ir/pointwise.h"

enum {
    PL_TENSOR = PL_FIRST_TRACER_KIND, /* a slot; see pl_tensor */
    PL_WEIGHT,                        /* an expression in parameters alone; `length` is its recipe */
    PL_LAZY,                          /* an expression that is not a call yet; see pl_lazy */
    PL_VOCAB,                         /* `length` is the vocabulary */
    PL_ENTRY,                         /* words["the"]: `length` is the vocabulary, and `object` a pl_str */
    PL_SLICE,                         /* three `items` */
    PL_UNSET,                         /* a variable before its first assignment, or spare room beside a list */
    PL_WALL,                          /* the end of that room */
};

/* The `origin` of a number that was read from a computed index. A vocabulary argument takes such a number. */
#define PL_WAS_INDEX 0x7fffffffU
/* The bit in the `origin` of a *blank*: the sum of an empty list, or what plain arithmetic makes of that. Nothing says
 * whether the list was one of numbers or of tensors, so a blank is a plain number that can also fill a tensor of any
 * shape. */
#define PL_BLANK 0x80000000U

typedef union {
    pl_value value;
    struct {
        uint32_t kind;
        int32_t slot;
        int32_t type;
        uint32_t era; /* the walker's, when the slot was made */
    };
} pl_tensor;

/* An operand is a slot or, if negative, the complement of a place in the walker's `strings`. */
typedef struct {
    int32_t recipe;
    int32_t terms; /* the expression's size */
    uint32_t era;
    int32_t count;
    pl_value forced; /* its tensor, if it had to be called; else null */
    int32_t operands[];
} pl_lazy;

typedef struct {
    pl_instruction *call;
    size_t base; /* of the caller's registers */
} pl_walk_frame;

/* A place in a walk over nested values. */
typedef struct {
    pl_value whole, other;
    uint32_t next;
} pl_walk_cursor;

/* Numbers of the example that lie side by side. */
typedef struct {
    pl_value *first;
    uint32_t count;
    int32_t field;
} pl_number_run;

typedef struct {
    pl_value *at;
    size_t used, size;
} pl_list_region;

/* A character's place in the string that was indexed last, so that walking along it is linear. */
typedef struct {
    pl_str text;
    size_t characters, index, offset;
} pl_text_place;

typedef struct {
    pl_value *tensor;
    bool is_zero;
} pl_carried;

struct pl_walker {
    pl_tracer *tracer;
    pl_graph *graph;
    int32_t example;
    pl_walk_options options;
    uint64_t era; /* new at each start and truncation, and shared with no other walker */

    pl_instruction *at; /* the one being done */
    size_t base;        /* of its def's registers */
    PL_VEC(pl_value) registers;
    PL_VEC(pl_walk_frame) frames;
    PL_VEC(pl_value) gathered; /* the items of unfinished comprehensions */
    pl_value returned;         /* by the outermost def, or by `truncate` */
    int64_t rounds, steps, next_audit, pauses;
    size_t graph_bytes;                /* roughly what this era has added to the graph */
    uint32_t last_origin, lost_origin; /* see slopes.c */
    int64_t notes_left;

    pl_walk_status stop;
    pl_error *err;
    bool located; /* the message already shows the model's line */
    pl_ints awaited;
    pl_value reading;           /* the tensor that a READ waits for */
    PL_VEC(pl_carried) carried; /* the tensors in what `truncate` gives back */

    pl_arena values, spare; /* for lists, tuples, records and lazy values; see sweep.c */
    pl_arena lasting;       /* for strings, and for what `parse` gives */
    size_t next_sweep;
    PL_VEC(pl_list_region) regions; /* for lists that can grow in place */
    size_t region_bytes;
    char *text_end, *text_limit; /* the room after the string that was joined last */
    pl_text_place places[2];     /* for a short and a long string */
    pl_names memo_keys;          /* within an era: a list's or a weight's tensor, and a tensor's number */
    PL_VEC(pl_value) memos;
    PL_VEC(pl_str) strings;

    /* Scratch for one instruction. */
    PL_VEC(pl_value) arguments;
    pl_ints parts, operands;
    int32_t terms, nesting;
    PL_VEC(float) floats;
    PL_VEC(uint32_t) origins;
    PL_VEC(pl_walk_cursor) cursors;
    PL_VEC(pl_number_run) runs;
    pl_bytes text;
};

static inline bool pl_is_number(pl_value value)
{
    return value.kind == PL_NUMBER || value.kind == PL_BOOL;
}

static inline bool pl_is_blank(pl_value value)
{
    return pl_is_number(value) && value.origin & PL_BLANK;
}

/* The number of the example's, or derived from those, whose gradient is this value's; or 0. */
static inline uint32_t pl_origin_of(pl_value value)
{
    uint32_t origin = value.origin & ~PL_BLANK;
    return value.kind == PL_NUMBER && origin != PL_WAS_INDEX ? origin : 0;
}

/* A blank that can be replaced by zeros. */
static inline bool pl_is_blank_zero(pl_value value)
{
    return pl_is_blank(value) && value.number == 0 && !pl_origin_of(value);
}

static inline pl_value pl_blank(void)
{
    return (pl_value){.kind = PL_NUMBER, .origin = PL_BLANK};
}

/* `result`, a number or a boolean, as a blank if one of the values it came from is. */
static inline pl_value pl_derived(pl_value result, const pl_value *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (pl_is_blank(from[i]))
            result.origin |= PL_BLANK;
    return result;
}

static inline bool pl_is_sequence(pl_value value)
{
    return value.kind == PL_LIST || value.kind == PL_TUPLE;
}

static inline bool pl_is_tensor(pl_value value)
{
    return value.kind >= PL_TENSOR && value.kind <= PL_LAZY;
}

/* Whether pl_walk_number can make a number of it, perhaps by pausing. */
static inline bool pl_is_numeric(pl_value value)
{
    return pl_is_number(value) || (value.kind >= PL_TENSOR && value.kind <= PL_ENTRY);
}

static inline pl_tensor pl_as_tensor(pl_value value)
{
    return (pl_tensor){.value = value};
}

static inline pl_value pl_weight_value(int32_t recipe, int32_t terms)
{
    return (pl_value){.kind = PL_WEIGHT, .length = (uint32_t)recipe, .number = terms};
}

/* It is put together in registers: a wide load of parts that were just stored would wait for them all to retire. */
static inline pl_value pl_walk_tensor(const pl_walker *w, int32_t slot)
{
    uint64_t type_and_era = (uint32_t)w->graph->slots.at[slot].type | w->era << 32;
    pl_value tensor = {.kind = PL_TENSOR, .length = (uint32_t)slot};
    memcpy(&tensor.number, &type_and_era, sizeof type_and_era);
    return tensor;
}

/* Whether `value` is a slot of this era and of this type. */
static inline bool pl_walk_is_ready(const pl_walker *w, pl_value value, int32_t type)
{
    pl_tensor tensor = pl_as_tensor(value);
    return value.kind == PL_TENSOR && tensor.type == type && tensor.era == (uint32_t)w->era;
}

static inline bool pl_holds(pl_action comparison, double a, double b)
{
    switch (comparison) {
    case PL_DO_EQUAL:
        return a == b;
    case PL_DO_NOT_EQUAL:
        return a != b;
    case PL_DO_LESS:
        return a < b;
    case PL_DO_LESS_EQUAL:
        return a <= b;
    case PL_DO_GREATER:
        return a > b;
    default:
        return a >= b;
    }
}

#define pl_walk_fail(w, ...) pl_fail((w)->err, __VA_ARGS__)

static inline bool pl_walk_stop(pl_walker *w, pl_walk_status why)
{
    w->stop = why;
    return false;
}

/* walker.c */
const char *pl_kind_name(pl_value value); /* "a list" */
void pl_walk_new_era(pl_walker *w);
pl_value *pl_walk_recall(pl_walker *w, pl_value key); /* NULL if there is none */
void pl_walk_remember(pl_walker *w, pl_value key, pl_value value);
bool pl_walk_afford(pl_walker *w, double bytes);
bool pl_walk_audit(pl_walker *w);

static inline bool pl_walk_step(pl_walker *w)
{
    return ++w->steps < w->next_audit || pl_walk_audit(w);
}

/* machine.c */
pl_walk_status pl_walk_run(pl_walker *w, pl_error *err);

/* numbering.c */
void pl_walk_number_inputs(pl_walker *w, pl_value *example);

/* slopes.c. The last three give the origin of a result; the slope by `from[i]` is `slopes[i * stride]`. */
void pl_walk_start_slopes(pl_walker *w, uint32_t inputs);
uint32_t pl_walk_derive(pl_walker *w, const pl_value *from, size_t count, const double *slopes, size_t stride);
uint32_t pl_walk_derive_function(pl_walker *w, pl_fn fn, const pl_value *args, const double *x, double y);
uint32_t pl_walk_derive_operator(pl_walker *w, pl_action action, const pl_value *args, double a, double b, double y);

/* operators.c */
bool pl_walk_arithmetic(pl_action action, double a, double b, double *out, pl_error *err);
pl_native pl_walk_operator;
bool pl_walk_truth(pl_walker *w, pl_value value, bool *truth);

/* compare.c. `order` is negative, 0 or positive, or NaN for values that differ and have no order. */
bool pl_walk_compare(pl_walker *w, pl_value a, pl_value b, bool needs_order, double *order);
bool pl_walk_contains(pl_walker *w, pl_value whole, pl_value item, bool *found);
bool pl_walk_sort(pl_walker *w, pl_value list, bool descending); /* in place, and stable */

/* indexing.c */
pl_native pl_walk_index, pl_walk_slice;
bool pl_walk_field(pl_walker *w, pl_value record, pl_str key, const pl_value **field);
bool pl_walk_tensor_field(pl_walker *w, pl_value tensor, pl_value *out); /* x.T or x.shape */
bool pl_walk_length(pl_walker *w, pl_value value, int64_t *length);
/* What a loop over `value` would visit, as a list or a tuple. */
bool pl_walk_items(pl_walker *w, pl_value value, pl_value *items);

/* lists.c */
bool pl_walk_list(pl_walker *w, double length, pl_value *list); /* the caller fills it */
bool pl_walk_join(pl_walker *w, pl_value a, pl_value b, pl_value *out);
/* list + [item]. While `*sole` is true, nothing else sees the list's room, so that it can be overwritten. */
bool pl_walk_push(pl_walker *w, pl_value list, pl_value item, pl_value *sole, pl_value *out);
bool pl_walk_has_room(const pl_walker *w, pl_value list); /* whether it lies in a region */
void pl_walk_empty_regions(pl_walker *w);
/* A walk gives `*root`, then the contents of whatever is entered, depth first, and then NULL. */
pl_value *pl_walk_next(pl_walker *w);

static inline void pl_walk_enter(pl_walker *w, pl_value nested)
{
    pl_push(&w->cursors, (pl_walk_cursor){.whole = nested});
}

static inline void pl_walk_begin(pl_walker *w, pl_value *root)
{
    w->cursors.count = 0;
    pl_walk_enter(w, (pl_value){.kind = PL_LIST, .length = 1, .items = root});
}

/* strings.c. Places count characters, not bytes. */
size_t pl_walk_characters(pl_walker *w, pl_value string);
pl_value pl_walk_substring(pl_walker *w, pl_value string, size_t start, size_t stop);
bool pl_walk_chars(pl_walker *w, pl_value string, pl_value *list);
bool pl_walk_join_text(pl_walker *w, pl_value a, pl_value b, pl_value *out);
bool pl_walk_lower(pl_walker *w, pl_value string, pl_value *out);
bool pl_walk_parse_number(pl_walker *w, pl_value string, bool whole, double *number);
bool pl_walk_json(pl_walker *w, pl_value value); /* into the walker's `text` */
pl_value pl_walk_written(pl_walker *w);          /* a copy of that */

/* functions.c */
typedef struct {
    double start, step, count;
} pl_range;
bool pl_walk_range(pl_walker *w, const pl_value *args, int count, pl_range *range);

/* pause.c. `purpose` begins the message "... must be a number". */
bool pl_walk_number(pl_walker *w, pl_value value, const char *purpose, double *number);
bool pl_walk_whole(pl_walker *w, pl_value value, const char *purpose, int64_t *whole);
bool pl_walk_vocab(pl_walker *w, pl_value vocab_or_entry, const pl_names **entries);
bool pl_walk_entry_text(pl_walker *w, int32_t vocab, double number, pl_value *string);
pl_native pl_walk_truncate;

/* sweep.c */
pl_value pl_walk_duplicate(pl_arena *arena, pl_value whole); /* one level of it */
void pl_walk_sweep(pl_walker *w);

/* literals.c */
bool pl_walk_is_data(pl_value list, pl_shape *shape); /* a rectangular list of numbers */
bool pl_walk_is_padding(pl_value list);               /* all blank zeros, as `top` gives for no items */
bool pl_walk_data(pl_walker *w, pl_value list, const pl_shape *shape, pl_value *tensor);
pl_value pl_walk_zero(pl_walker *w, int32_t type);
int32_t pl_walk_literal(pl_walker *w, pl_value number);
const pl_type *pl_walk_type(const pl_walker *w, pl_value tensor);
bool pl_walk_is_open(const pl_walker *w, pl_value value); /* a blank, or an expression that rests on one */
bool pl_walk_check_scalar(pl_walker *w, pl_value tensor, const char *purpose);

/* draft.c */
pl_value pl_walk_results(pl_walker *w, int32_t first, int32_t count, uint32_t kind);
bool pl_walk_keep(pl_walker *w, pl_value *value);
/* Makes a PL_TENSOR of any tensor, number, entry, or list of those. */
bool pl_walk_force(pl_walker *w, pl_value value, pl_value *tensor);

/* cells.c. The second is a short cut for an instruction with a habit; when it gives NULL, the first must be called. */
const pl_recipe *pl_walk_cell(pl_walker *w, const pl_value *args, int32_t *first_result);
const pl_recipe *pl_walk_cell_again(pl_walker *w, pl_scope scope, int32_t *first_result);

/* calls.c */
pl_native pl_walk_apply, pl_walk_apply_to_operands, pl_walk_builtin, pl_walk_joined, pl_walk_zeros, pl_walk_subscript;
bool pl_walk_row(pl_walker *w, pl_value tensor, int64_t row, pl_value *out);
/* An open value as a tensor of `type`. */
bool pl_walk_close(pl_walker *w, pl_value open, int32_t type, pl_value *tensor);

/* reductions.c */
pl_native pl_walk_sum, pl_walk_mean, pl_walk_max, pl_walk_min, pl_walk_softmax, pl_walk_top;

/* emit.c */
bool pl_walk_emit(pl_walker *w, pl_value value);
pl_native pl_walk_collect;

#endif
