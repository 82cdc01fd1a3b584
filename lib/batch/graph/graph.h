/* The calls of a batch, as they are made. The tracer, stored traces and the C interface all build it the same way.
 *
 * A *slot* is a tensor: a literal, or one result of a call. Calls only read earlier slots, so their order is
 * topological. Each example's calls keep their own order, though examples may interleave. */
#ifndef PL_GRAPH_H
#define PL_GRAPH_H

#include "model/cell/recipe.h"

typedef enum {
    PL_SLOT_WHOLE = -1,   /* `data` is a whole number from 0 to PL_LARGEST_WHOLE, or an entry's number */
    PL_SLOT_DATA = -2,    /* `data` is its place in the graph's `numbers` */
    PL_SLOT_ZERO = -3,    /* zeros, as many as its reader wants */
    PL_SLOT_ENTRY = -4,   /* unbound models only: `data` is its string in the graph's `texts` */
    PL_SLOT_ENTRIES = -5, /* likewise for a tensor of them: `data` is where they start in `text_lists` */
} pl_literal;
enum { PL_LARGEST_INDEX = 1 << 24 }; /* as devices hold whole numbers in floats */
enum { PL_LARGEST_WHOLE = 1023 };    /* of the plain numbers that need no room in `numbers` */

typedef struct {
    int32_t source; /* the call that makes it, or a pl_literal */
    int32_t type;
    int32_t data;
} pl_slot;

typedef struct {
    int32_t recipe;
    int32_t example;
    int32_t number; /* among its example's calls; it keys the call's random draws */
    int32_t first_operand, operand_count;
    int32_t first_result; /* its results are consecutive slots */
} pl_call;

typedef enum {
    PL_EMIT_LOSS,
    PL_EMIT_METRIC,
    PL_EMIT_TENSOR, /* this and the rest append a row to an output */
    PL_EMIT_BOOL,   /* `value` is 0 or 1 */
    PL_EMIT_TEXT,   /* `value` is a string in `texts` */
    PL_EMIT_JSON,   /* likewise, for any other plain value */
} pl_emit_kind;

typedef struct {
    int32_t example;
    pl_emit_kind kind;
    int32_t name;  /* the model's metric or output */
    int32_t value; /* a slot, unless the kind says otherwise */
} pl_emit;

/* An example's numbers are counted from 1, field after field, each field in input order. A number's field is the
 * nearest record key above it, or "input". */
typedef struct {
    int32_t example;
    int32_t name; /* in `texts` */
    int32_t count;
    int32_t width; /* of the innermost lists that hold them; 0 if they stand alone or the lists differ */
} pl_input_field;

/* A run of a DATA slot's floats that are consecutive numbers of the example. */
typedef struct {
    int32_t example, slot, offset, count, origin;
} pl_origin;

/* Numbers that a def has computed from the example's are counted on from those, and may be origins too. Each of `count`
 * of them, from `number` on, changes by `slope` with its own of the numbers from `source` on. NaN is a slope that is
 * not known. An example's are in the order of their `number`. */
typedef struct {
    int32_t example, number, source, count;
    float slope;
} pl_slope;

typedef struct {
    int64_t id;
    int32_t file; /* in `texts` */
    int64_t line;
    int32_t calls;      /* so far, also across truncations */
    int32_t unnumbered; /* of those: made for a print or an assert, so that later calls reuse their numbers */
} pl_graph_example;

typedef struct {
    pl_registry *registry;
    PL_VEC(pl_graph_example) examples;
    PL_VEC(pl_slot) slots;
    PL_VEC(pl_call) calls;
    pl_ints operands; /* slots */
    PL_VEC(float) numbers;
    PL_VEC(pl_emit) emits;
    PL_VEC(pl_input_field) fields; /* an example's are adjacent, and in the order of its numbering */
    PL_VEC(pl_origin) origins;
    PL_VEC(pl_slope) slopes;
    PL_VEC(void *) reads; /* by slot, up to the last that a def has read: what it keeps of the value, or NULL */
    pl_names texts;
    pl_ints text_lists;
    pl_ints types;            /* scratch */
    pl_ints entry_types;      /* by vocabulary, once it has been asked for */
    int64_t lookups, unknown; /* of strings in bound vocabularies that are not closed */
} pl_graph;

/* A graph starts as (pl_graph){.registry = registry}. */
void pl_graph_clear(pl_graph *graph);
/* Drops slots, calls, emits and origins, and keeps the examples, their fields and slopes, and the texts. */
void pl_graph_truncate(pl_graph *graph);
void pl_graph_free(pl_graph *graph);

int32_t pl_graph_example_add(pl_graph *graph, int64_t id, pl_str file, int64_t line);
/* Puts "FILE:LINE: " of the example before the message in `err`. Always false. */
bool pl_graph_blame(const pl_graph *graph, int32_t example, pl_error *err);

/* Literals; each returns its slot. `origins` has the origin of each value, 0 for none, or is NULL. */
int32_t pl_graph_number(pl_graph *graph, int32_t example, double number, uint32_t origin); /* of type NUMBER */
int32_t pl_graph_data(pl_graph *graph, int32_t example, int32_t type, const float *values, const uint32_t *origins);
int32_t pl_graph_zero(pl_graph *graph, int32_t type); /* ZERO, or a FLOAT type */
/* An INDEX of `vocab`. -1 if the model is bound, and the vocabulary is closed and lacks the string. */
int32_t pl_graph_entry(pl_graph *graph, int32_t vocab, pl_str text, pl_error *err);
int32_t pl_graph_entry_type(pl_graph *graph, int32_t vocab);
/* The same for a tensor of entries. `type` is an INDEX of the vocabulary. */
int32_t pl_graph_entries(pl_graph *graph, int32_t type, const pl_str *texts, pl_error *err);
/* The strings, as numbers in `texts`, of an unbound model's ENTRY or ENTRIES slot. Other slots have none. */
const int32_t *pl_slot_texts(const pl_graph *graph, const pl_slot *slot, size_t *count);

/* Adds a call and returns its first result's slot. The recipe was made for these operands' types. Returns -1 if their
 * free sizes disagree, or a literal is not the whole number, or not in the range, that the recipe needs. A small number
 * that is taken as an INDEX is replaced by a WHOLE slot, so that equal calls look equal. */
int32_t pl_graph_call(pl_graph *graph, int32_t example, int32_t recipe, const int32_t *operands, int32_t count,
                      pl_error *err);

/* The part of pl_graph_call that deals with a literal taken as an INDEX. Returns the slot to use, or -1. */
int32_t pl_graph_index(pl_graph *graph, const pl_recipe *recipe, int32_t position, int32_t slot, pl_error *err);

/* The real types of a generic recipe's results, which last until the next call. NULL if the operands disagree. */
const int32_t *pl_graph_bind(pl_graph *graph, const pl_recipe *recipe, const int32_t *operands, int32_t count,
                             pl_error *err);

static inline const pl_type *pl_slot_type(const pl_graph *graph, int32_t slot)
{
    return graph->registry->types.at[graph->slots.at[slot].type];
}

static inline int32_t pl_call_results(const pl_graph *graph, const pl_call *call)
{
    const pl_recipe *recipe = graph->registry->recipes.at[call->recipe];
    if (recipe->form != PL_FORM_SEGMENT || !recipe->tuple)
        return recipe->result_count;
    if (recipe->what == PL_SEGMENT_UNSTACK)
        return (int32_t)pl_slot_type(graph, graph->operands.at[call->first_operand])->shape.dim[0];
    return recipe->what == PL_SEGMENT_TOP ? (int32_t)graph->registry->recipes.at[recipe->parts[1]]->number
                                          : call->operand_count;
}

static inline int32_t pl_list_length(const pl_recipe *recipe, int32_t operand_count)
{
    return recipe->what == PL_SEGMENT_TOP ? operand_count / 2 : operand_count;
}

/* The values of the recipe's free sizes in this call. */
static inline void pl_call_sizes(const pl_graph *graph, const pl_call *call, int64_t sizes[PL_MAX_FREE_SIZES])
{
    const pl_recipe *recipe = graph->registry->recipes.at[call->recipe];
    const int32_t *operands = graph->operands.at + call->first_operand;
    bool listed = recipe->form == PL_FORM_SEGMENT;
    for (int i = 0; i < recipe->size_count; i++) {
        pl_size_source from = recipe->sizes[i];
        if (from.operand < 0)
            sizes[i] = pl_list_length(recipe, call->operand_count);
        else /* the last operand of a list's call is always an item */
            sizes[i] =
                pl_slot_type(graph, operands[listed ? call->operand_count - 1 : from.operand])->shape.dim[from.axis];
    }
}

/* A measure of a call's work: its largest free size, and at least 1. A list's length does not count, as its items'
 * calls do. */
int64_t pl_call_rows(const pl_graph *graph, const pl_call *call);

/* A graph's arrays are indexed by 32 bits. A batch that outgrows them is too large for memory too. */
static inline int32_t pl_graph_place(size_t count)
{
    if (count > INT32_MAX)
        pl_out_of_memory(count * sizeof(int32_t));
    return (int32_t)count;
}

void pl_graph_grow(pl_graph *graph, size_t operands, size_t slots);

/* Makes room for one more call, and this many more operands and slots. */
static inline void pl_graph_reserve(pl_graph *graph, size_t operands, size_t slots)
{
    operands += graph->operands.count;
    slots += graph->slots.count;
    if (operands >= graph->operands.capacity || slots >= graph->slots.capacity ||
        graph->calls.count == graph->calls.capacity || (operands | slots) > INT32_MAX)
        pl_graph_grow(graph, operands, slots);
}

/* Adds a call that has room, and whose checked operands lie just past the graph's. Result i has the type
 * `types[i * stride]`. Returns the first one's slot. */
static inline int32_t pl_graph_put_call(pl_graph *graph, int32_t example, int32_t recipe, int32_t count,
                                        int32_t results, const int32_t *types, ptrdiff_t stride)
{
    pl_graph_example *own = &graph->examples.at[example];
    size_t call = graph->calls.count++;
    size_t first = graph->slots.count;
    graph->calls.at[call] = (pl_call){
        recipe, example, own->calls++ - own->unnumbered, (int32_t)graph->operands.count, count, (int32_t)first};
    graph->operands.count += (size_t)count;
    graph->slots.count += (size_t)results;
    for (pl_slot *slot = graph->slots.at + first; results--; slot++, types += stride)
        *slot = (pl_slot){(int32_t)call, *types, 0};
    return (int32_t)first;
}

/* The same for any recipe, which it binds unless `bound` has what pl_graph_bind gave. -1 if that fails. */
int32_t pl_graph_close_call(pl_graph *graph, int32_t example, int32_t recipe, int32_t count, const int32_t *bound,
                            pl_error *err);

#endif
