/* A VM's state and values, and what the parts of the machine offer each other.
 *
 * A function here returns false when the example cannot go on. The VM's `stop` says why; for a failure, its `err` has
 * the message, which gets its place later. */
#ifndef PL_VM_H
#define PL_VM_H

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
/* The bit in the `origin` of an *open* number: the sum of an empty list, or what plain arithmetic makes of that.
 * Nothing says whether the list was one of numbers or of tensors, so it can also fill a tensor of any shape. */
#define PL_OPEN 0x80000000U

typedef union {
    pl_value value;
    struct {
        uint32_t kind;
        int32_t slot;
        int32_t type;
        uint32_t generation; /* the VM's, when the slot was made */
    };
} pl_tensor;

/* An operand is a slot or, if negative, the complement of a place in the VM's `strings`. */
typedef struct {
    int32_t recipe, type;
    int32_t terms; /* the expression's size */
    uint32_t generation;
    int32_t count;
    pl_value forced; /* its tensor, if it had to be called; else null */
    int32_t operands[];
} pl_lazy;

typedef struct {
    pl_instruction *call;
    size_t base; /* of the caller's registers */
} pl_vm_frame;

/* A place in a visit of nested values. */
typedef struct {
    pl_value whole, other;
    uint32_t next;
} pl_vm_cursor;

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

typedef enum { PL_DEBUG_TENSOR, PL_DEBUG_CONDITION, PL_DEBUG_PRINT, PL_DEBUG_ASSERT } pl_debug_kind;

/* A place in the text of prints and asserts: a tensor's, or the end of one statement's. */
typedef struct {
    pl_debug_kind kind;
    int32_t slot; /* or -1 */
    size_t offset;
    pl_span at;
} pl_debug_mark;

typedef struct {
    pl_bytes text;
    PL_VEC(pl_debug_mark) marks;
    bool has_tensors;
    int32_t depth;    /* of prints and asserts whose arguments are being worked out */
    int32_t calls;    /* the example's, when the outermost of them began */
    pl_error *failed; /* the first assertion that did */
} pl_debug;

struct pl_vm {
    pl_tracer *tracer;
    pl_graph *graph;
    int32_t example;
    pl_vm_options options;
    uint64_t generation; /* new at each start and truncation, and shared with no other VM */

    pl_instruction *at; /* the one being done */
    size_t base;        /* of its def's registers */
    PL_VEC(pl_value) registers;
    PL_VEC(pl_vm_frame) frames;
    PL_VEC(pl_value) gathered; /* the items of unfinished comprehensions */
    pl_value returned;         /* by the outermost def, or by `truncate` */
    int64_t rounds, steps, next_audit, pauses;
    size_t graph_bytes;                /* roughly what this generation has added to the graph */
    uint32_t last_origin, lost_origin; /* see slopes.c */
    int64_t notes_left;

    pl_vm_status stop;
    pl_error *err;
    bool located; /* the message already shows the model's line */
    pl_ints awaited;
    pl_value reading;           /* the tensor that a READ waits for, or null if only prints do */
    PL_VEC(pl_carried) carried; /* the tensors in what `truncate` gives back */

    pl_debug debug;

    pl_arena values, spare; /* for lists, tuples, records and lazy values; see sweep.c */
    pl_arena lasting;       /* for strings, and for what `parse` gives */
    size_t next_sweep;
    PL_VEC(pl_list_region) regions; /* for lists that can grow in place */
    size_t region_bytes;
    char *text_end, *text_limit; /* the room after the string that was joined last */
    pl_text_place places[3];     /* for a short string, and the last two long ones */
    pl_names memo_keys;          /* within a generation: a list's or a weight's tensor, and a tensor's values or rows */
    PL_VEC(pl_value) memos;
    PL_VEC(pl_value) strings; /* operands that wait for a vocabulary: strings, and lists of them */

    /* Scratch for one instruction. */
    PL_VEC(pl_value) arguments;
    pl_ints parts, operands;
    int32_t terms, nesting;
    int32_t result_type;                      /* the real one, of the expression that was built last */
    PL_VEC(pl_value) staged[PL_MAX_RANK + 1]; /* by nesting */
    pl_ints types;
    PL_VEC(pl_str) texts;
    PL_VEC(float) floats;
    PL_VEC(uint32_t) origins;
    PL_VEC(pl_vm_cursor) cursors;
    PL_VEC(pl_number_run) runs;
    pl_bytes text;
};

static inline bool pl_is_number(pl_value value)
{
    return value.kind == PL_NUMBER || value.kind == PL_BOOL;
}

static inline bool pl_is_open_number(pl_value value)
{
    return pl_is_number(value) && value.origin & PL_OPEN;
}

/* The number of the example's, or derived from those, whose gradient is this value's; or 0. */
static inline uint32_t pl_origin_of(pl_value value)
{
    uint32_t origin = value.origin & ~PL_OPEN;
    return value.kind == PL_NUMBER && origin != PL_WAS_INDEX ? origin : 0;
}

/* An open number that can be replaced by zeros. */
static inline bool pl_is_open_zero(pl_value value)
{
    return pl_is_open_number(value) && value.number == 0 && !pl_origin_of(value);
}

static inline pl_value pl_open_zero(void)
{
    return (pl_value){.kind = PL_NUMBER, .origin = PL_OPEN};
}

/* `result`, a number or a boolean, made open if one of the values it came from is. */
static inline pl_value pl_derived(pl_value result, const pl_value *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (pl_is_open_number(from[i]))
            result.origin |= PL_OPEN;
    return result;
}

static inline bool pl_is_sequence(pl_value value)
{
    return value.kind == PL_LIST || value.kind == PL_TUPLE;
}

/* A list's or a slice's `excess` tells what the model's text fixes of it, which is then the same in every example. */
enum { PL_WRITTEN = 1 /* its length, or its bounds */, PL_WRITTEN_START = -1 /* all but a slice's stop */ };

static inline int16_t pl_written_bounds(const int32_t *inputs)
{
    return (int16_t)(inputs[0] >= 0 || inputs[2] >= 0 ? 0 : inputs[1] >= 0 ? PL_WRITTEN_START : PL_WRITTEN);
}

static inline bool pl_is_written(pl_value value)
{
    return value.kind == PL_TUPLE || value.excess == PL_WRITTEN;
}

/* The type that an empty list's items would have had, where its comprehension calls a cell; or -1. */
static inline int32_t pl_item_type(pl_value list)
{
    return !list.length && list.excess < 0 ? ~list.excess : -1;
}

static inline bool pl_is_tensor(pl_value value)
{
    return value.kind >= PL_TENSOR && value.kind <= PL_LAZY;
}

/* Whether pl_vm_number can make a number of it, perhaps by pausing. */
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
static inline pl_value pl_vm_tensor(const pl_vm *vm, int32_t slot)
{
    uint64_t type_and_generation = (uint32_t)vm->graph->slots.at[slot].type | vm->generation << 32;
    pl_value tensor = {.kind = PL_TENSOR, .length = (uint32_t)slot};
    memcpy(&tensor.number, &type_and_generation, sizeof type_and_generation);
    return tensor;
}

/* Whether `value` is a slot of this generation and of this type. */
static inline bool pl_vm_is_ready(const pl_vm *vm, pl_value value, int32_t type)
{
    pl_tensor tensor = pl_as_tensor(value);
    return value.kind == PL_TENSOR && tensor.type == type && tensor.generation == (uint32_t)vm->generation;
}

static inline const pl_type *pl_vm_type(const pl_vm *vm, pl_value tensor)
{
    const pl_registry *registry = vm->tracer->registry;
    if (tensor.kind == PL_TENSOR)
        return registry->types.at[pl_as_tensor(tensor).type];
    if (tensor.kind == PL_LAZY)
        return registry->types.at[((const pl_lazy *)tensor.object)->type];
    return registry->types.at[registry->recipes.at[tensor.length]->results[0]];
}

/* An open number, or an expression that rests on one. */
static inline bool pl_vm_is_open(const pl_vm *vm, pl_value value)
{
    if (value.kind == PL_LAZY)
        return vm->tracer->registry->recipes.at[((const pl_lazy *)value.object)->recipe]->open;
    return pl_is_open_number(value);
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

#define PL_NATIVE(name) bool name(pl_vm *vm, pl_value *args, int count __attribute__((unused)), pl_value *out)
#define pl_vm_fail(vm, ...) pl_fail((vm)->err, __VA_ARGS__)

static inline bool pl_vm_stop(pl_vm *vm, pl_vm_status why)
{
    vm->stop = why;
    return false;
}

/* vm.c */
const char *pl_kind_name(pl_value value); /* "a list" */
void pl_vm_new_generation(pl_vm *vm);
pl_value *pl_vm_recall(pl_vm *vm, pl_value key); /* NULL if there is none */
void pl_vm_remember(pl_vm *vm, pl_value key, pl_value value);
bool pl_vm_afford(pl_vm *vm, double bytes);
bool pl_vm_audit(pl_vm *vm);

static inline bool pl_vm_step(pl_vm *vm)
{
    return ++vm->steps < vm->next_audit || pl_vm_audit(vm);
}

/* machine.c */
pl_vm_status pl_vm_run(pl_vm *vm, pl_error *err);

/* numbering.c */
void pl_vm_number_inputs(pl_vm *vm, pl_value *example);

/* slopes.c. The last three give the origin of a result; the slope by `from[i]` is `slopes[i * stride]`. */
void pl_vm_start_slopes(pl_vm *vm, uint32_t inputs);
uint32_t pl_vm_derive(pl_vm *vm, const pl_value *from, size_t count, const double *slopes, size_t stride);
uint32_t pl_vm_derive_function(pl_vm *vm, pl_fn fn, const pl_value *args, const double *x, double y);
uint32_t pl_vm_derive_operator(pl_vm *vm, pl_action action, const pl_value *args, double a, double b, double y);

/* operators.c */
bool pl_vm_arithmetic(pl_action action, double a, double b, double *out, pl_error *err);
pl_native pl_vm_operator;
bool pl_vm_truth(pl_vm *vm, pl_value value, bool *truth);

/* compare.c. `order` is negative, 0 or positive, or NaN for values that differ and have no order. */
bool pl_vm_compare(pl_vm *vm, pl_value a, pl_value b, bool needs_order, double *order);
bool pl_vm_contains(pl_vm *vm, pl_value whole, pl_value item, bool *found);
bool pl_vm_sort(pl_vm *vm, pl_value list, bool descending); /* in place, and stable */

/* indexing.c */
pl_native pl_vm_index, pl_vm_slice;
bool pl_vm_slice_plain(pl_vm *vm, pl_value whole, const pl_value *bounds, pl_value *out);
bool pl_vm_field(pl_vm *vm, pl_value record, pl_str key, const pl_value **field);
bool pl_vm_tensor_field(pl_vm *vm, pl_value tensor, pl_value *out); /* x.T or x.shape */
bool pl_vm_length(pl_vm *vm, pl_value value, int64_t *length);
/* What a loop over `value` would visit, as a list or a tuple. */
bool pl_vm_items(pl_vm *vm, pl_value value, pl_value *items);

/* lists.c */
bool pl_vm_list(pl_vm *vm, double length, pl_value *list); /* the caller fills it */
bool pl_vm_join(pl_vm *vm, pl_value a, pl_value b, pl_value *out);
/* list + [item]. While `*sole` is true, nothing else sees the list's room, so that it can be overwritten. */
bool pl_vm_push(pl_vm *vm, pl_value list, pl_value item, pl_value *sole, pl_value *out);
bool pl_vm_has_room(const pl_vm *vm, pl_value list); /* whether it lies in a region */
void pl_vm_empty_regions(pl_vm *vm);
/* A visit gives `*root`, then the contents of whatever is entered, depth first, and then NULL. */
pl_value *pl_vm_visit_next(pl_vm *vm);

static inline void pl_vm_visit_parts(pl_vm *vm, pl_value nested)
{
    pl_push(&vm->cursors, (pl_vm_cursor){.whole = nested});
}

static inline void pl_vm_visit(pl_vm *vm, pl_value *root)
{
    vm->cursors.count = 0;
    pl_vm_visit_parts(vm, (pl_value){.kind = PL_LIST, .length = 1, .items = root});
}

/* strings.c. Places count characters, not bytes. */
size_t pl_vm_characters(pl_vm *vm, pl_value string);
pl_value pl_vm_substring(pl_vm *vm, pl_value string, size_t start, size_t stop);
bool pl_vm_chars(pl_vm *vm, pl_value string, pl_value *list);
bool pl_vm_join_text(pl_vm *vm, pl_value a, pl_value b, pl_value *out);
bool pl_vm_parse_number(pl_vm *vm, pl_value string, bool whole, pl_value *number);
bool pl_vm_json(pl_vm *vm, pl_value value); /* into the VM's `text` */
pl_value pl_vm_written(pl_vm *vm);          /* a copy of that */
bool pl_vm_need_texts(pl_vm *vm, const pl_value *args, int count);
pl_native pl_vm_lower, pl_vm_upper, pl_vm_strip, pl_vm_split, pl_vm_join_texts, pl_vm_replace, pl_vm_find,
    pl_vm_starts_with, pl_vm_ends_with;

/* records.c */
pl_native pl_vm_dict, pl_vm_keys, pl_vm_values, pl_vm_pairs, pl_vm_get;

/* debug.c */
pl_native pl_vm_print, pl_vm_assert;
void pl_vm_debug_begin(pl_vm *vm);
bool pl_vm_debug_end(pl_vm *vm);
bool pl_vm_print_cell(pl_vm *vm);                       /* for the last call, whose cell prints */
void pl_vm_debug_await(pl_vm *vm);                      /* adds the tensors that its text needs to `awaited` */
void pl_vm_debug_flush(pl_vm *vm, const float *values); /* theirs, end to end */
void pl_put_number(pl_bytes *out, double number, bool single);

/* functions.c */
pl_native pl_vm_zip;
typedef struct {
    double start, step, count;
} pl_range;
bool pl_vm_range(pl_vm *vm, const pl_value *args, int count, pl_range *range);

/* pause.c. `purpose` begins the message "... must be a number". */
bool pl_vm_number(pl_vm *vm, pl_value value, const char *purpose, double *number);
bool pl_vm_whole(pl_vm *vm, pl_value value, const char *purpose, int64_t *whole);
bool pl_vm_vocab(pl_vm *vm, pl_value vocab_or_entry, const pl_names **entries); /* NULL while collecting */
bool pl_vm_entry_text(pl_vm *vm, int32_t vocab, double number, pl_value *string);
pl_native pl_vm_truncate;
bool pl_vm_read(pl_vm *vm, pl_value value, pl_value *numbers); /* all of a tensor, as a flat list */

/* sweep.c */
pl_value pl_vm_duplicate(pl_arena *arena, pl_value whole); /* one level of it */
void pl_vm_sweep(pl_vm *vm);

/* literals.c */
bool pl_vm_is_data(pl_value list, pl_shape *shape); /* a rectangular list of numbers */
bool pl_vm_is_padding(pl_value list);               /* all open zeros, as `top` gives for no items */
bool pl_vm_data(pl_vm *vm, pl_value list, const pl_shape *shape, pl_value *tensor);
pl_value pl_vm_zero(pl_vm *vm, int32_t type);
int32_t pl_vm_literal(pl_vm *vm, pl_value number);
bool pl_vm_lacks_shape(pl_vm *vm); /* fails */
bool pl_vm_check_scalar(pl_vm *vm, pl_value tensor, const char *purpose);

/* A list of whole numbers, or with a vocabulary of strings, as an INDEX; negative numbers have `length` added. Gives
 * null for any other list. */
bool pl_vm_index_list(pl_vm *vm, pl_value list, int32_t vocab, int64_t length, pl_value *tensor);
int32_t pl_vm_list_type(pl_vm *vm, pl_type_kind kind, pl_value list, const pl_shape *shape, int32_t vocab);
bool pl_vm_is_texts(pl_value list, pl_shape *shape);
pl_value pl_vm_zeros_of(pl_vm *vm, const pl_shape *shape, int32_t vocab, uint8_t free);

/* rows.c */
bool pl_vm_stack(pl_vm *vm, pl_value list, pl_value *tensor);
bool pl_vm_rows(pl_vm *vm, pl_value tensor, pl_value *list);
pl_native pl_vm_subscript;

/* builder.c */
pl_value pl_vm_results(pl_vm *vm, int32_t first, int32_t count, uint32_t kind);
bool pl_vm_check_items(pl_vm *vm, pl_value list); /* could they be the rows of a tensor? */
bool pl_vm_descend(pl_vm *vm);                    /* into a nested list; the caller then lowers `nesting` */
bool pl_vm_keep(pl_vm *vm, pl_value *value);
/* Makes a PL_TENSOR of any tensor, number, entry, or list of those. */
bool pl_vm_force(pl_vm *vm, pl_value value, pl_value *tensor);

/* constants.c */
pl_const_use pl_const_use_of(const pl_model *model, const pl_function *cell, int position);
bool pl_const_varies(pl_const_use use, pl_value value);
/* As the n of `cell f(n: const, x: [n, H])`, which then is a free size. */
bool pl_const_is_length(const pl_vm *vm, const pl_function *cell, const pl_value *args, int position);
uint8_t pl_free_axes(const pl_vm *vm, const pl_function *cell, int position); /* of a tensor argument, in this call */

/* cells.c. The second puts the operands of a call whose arguments are like those in one of its caches, and turns to
 * that one. If it gives false, the first must be called. */
const pl_recipe *pl_vm_cell(pl_vm *vm, const pl_value *args, int32_t *first_result);
bool pl_vm_fill_operands(pl_vm *vm, pl_scope scope, int32_t *operands);

static inline size_t pl_call_bytes(const pl_recipe *recipe, size_t operands)
{
    return sizeof(pl_call) + (operands + (size_t)recipe->result_count) * sizeof(pl_slot);
}

/* calls.c */
/* A function along an axis. Given a list and no axis, it works across the list. */
pl_native pl_vm_across;
pl_native *pl_vm_tensor_function(const pl_instruction *at); /* for a function of cells that defs have no form of */
pl_native pl_vm_apply, pl_vm_apply_to_operands, pl_vm_joined, pl_vm_zeros;
/* An open value as a tensor of `type`. */
bool pl_vm_close(pl_vm *vm, pl_value open, int32_t type, pl_value *tensor);

/* reductions.c */
pl_native pl_vm_sum, pl_vm_mean, pl_vm_max, pl_vm_min, pl_vm_softmax, pl_vm_top;

/* Calls stack on a list, or gives null if it holds only open zeros. */
bool pl_vm_call_stack(pl_vm *vm, pl_value list, pl_value *tensor);

/* emit.c */
bool pl_vm_emit(pl_vm *vm, pl_value value);

static inline bool pl_vm_add_emit(pl_vm *vm, pl_emit_kind kind, int32_t value)
{
    vm->graph_bytes += sizeof(pl_emit);
    *pl_extend(&vm->graph->emits, 1) =
        (pl_emit){.example = vm->example, .kind = kind, .name = vm->at->what, .value = value};
    return true;
}

pl_native pl_vm_collect;

/* wordpieces.c */
pl_native pl_vm_wordpiece;

#endif
