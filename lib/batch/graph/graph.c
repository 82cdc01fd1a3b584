#include "batch/graph/graph.h"

#include <inttypes.h>
#include <math.h>

void pl_graph_truncate(pl_graph *graph)
{
    graph->reads.count = graph->slots.count = graph->calls.count = graph->operands.count = 0;
    graph->numbers.count = graph->emits.count = graph->origins.count = graph->text_lists.count = 0;
}

void pl_graph_clear(pl_graph *graph)
{
    pl_graph_truncate(graph);
    graph->examples.count = graph->fields.count = graph->slopes.count = graph->entry_types.count = 0;
    graph->lookups = graph->unknown = 0;
    pl_names_clear(&graph->texts);
}

void pl_graph_free(pl_graph *graph)
{
    pl_release(&graph->examples);
    pl_release(&graph->slots);
    pl_release(&graph->reads);
    pl_release(&graph->calls);
    pl_release(&graph->operands);
    pl_release(&graph->numbers);
    pl_release(&graph->emits);
    pl_release(&graph->fields);
    pl_release(&graph->origins);
    pl_release(&graph->slopes);
    pl_release(&graph->entry_types);
    pl_release(&graph->text_lists);
    pl_release(&graph->types);
    pl_names_free(&graph->texts);
}

int32_t pl_graph_example_add(pl_graph *graph, int64_t id, pl_str file, int64_t line)
{
    pl_push(&graph->examples, (pl_graph_example){.id = id, .file = pl_names_add(&graph->texts, file), .line = line});
    return (int32_t)graph->examples.count - 1;
}

bool pl_graph_blame(const pl_graph *graph, int32_t example, pl_error *err)
{
    const pl_graph_example *blamed = &graph->examples.at[example];
    pl_str file = graph->texts.names.at[blamed->file];
    if (file.length)
        pl_error_prefix(err, "%.*s:%" PRId64, PL_STR_ARG(file), blamed->line);
    else
        pl_error_prefix(err, "example %" PRId64, blamed->id);
    err->example = example + 1;
    return false;
}

static int32_t add_literal(pl_graph *graph, pl_literal source, int32_t type, int32_t data)
{
    pl_push(&graph->slots, (pl_slot){source, type, data});
    return pl_graph_place(graph->slots.count) - 1;
}

static bool is_small_whole(double number)
{
    return !signbit(number) && number <= PL_LARGEST_WHOLE && number == (int32_t)number;
}

int32_t pl_graph_number(pl_graph *graph, int32_t example, double number, uint32_t origin)
{
    if (!origin && is_small_whole(number))
        return add_literal(graph, PL_SLOT_WHOLE, PL_NUMBER_TYPE, (int32_t)number);
    return pl_graph_data(graph, example, PL_NUMBER_TYPE, &(float){(float)number}, &origin);
}

static void add_origins(pl_graph *graph, int32_t example, int32_t slot, const uint32_t *origins, int32_t count)
{
    for (int32_t start = 0, end; start < count; start = end) {
        end = start + 1;
        if (!origins[start])
            continue;
        while (end < count && origins[end] == origins[end - 1] + 1)
            end++;
        pl_push(&graph->origins, (pl_origin){example, slot, start, end - start, (int32_t)origins[start]});
    }
}

int32_t pl_graph_data(pl_graph *graph, int32_t example, int32_t type, const float *values, const uint32_t *origins)
{
    size_t size = (size_t)graph->registry->types.at[type]->size;
    int32_t start = pl_graph_place(graph->numbers.count + size) - (int32_t)size;
    int32_t slot = add_literal(graph, PL_SLOT_DATA, type, start);
    pl_append(&graph->numbers, values, size);
    if (origins)
        add_origins(graph, example, slot, origins, (int32_t)size);
    return slot;
}

int32_t pl_graph_zero(pl_graph *graph, int32_t type)
{
    return add_literal(graph, PL_SLOT_ZERO, type, 0);
}

int32_t pl_graph_entry_type(pl_graph *graph, int32_t vocab)
{
    for (int32_t next; (next = (int32_t)graph->entry_types.count) <= vocab;)
        pl_push(&graph->entry_types, pl_registry_type(graph->registry, PL_TYPE_INDEX, &(pl_shape){0}, next));
    return graph->entry_types.at[vocab];
}

static int32_t look_up(pl_graph *graph, const pl_vocab *vocab, pl_str text, int64_t times, pl_error *err)
{
    int32_t entry = pl_names_find(vocab->entries, text);
    if (entry < 0 && vocab->closed) {
        pl_error_set(err, "'%.*s' is not in the closed vocabulary %s", PL_STR_ARG(text), vocab->name);
        return -1;
    }
    graph->lookups += vocab->closed ? 0 : times;
    graph->unknown += entry < 0 ? times : 0;
    return PL_MAX(entry, 0);
}

int32_t pl_graph_entry(pl_graph *graph, int32_t vocab, pl_str text, pl_error *err)
{
    const pl_vocab *table = &graph->registry->model->vocabs.at[vocab];
    if (!table->entries)
        return add_literal(graph, PL_SLOT_ENTRY, pl_graph_entry_type(graph, vocab), pl_names_add(&graph->texts, text));
    int32_t entry = look_up(graph, table, text, 1, err);
    return entry < 0 ? -1 : add_literal(graph, PL_SLOT_WHOLE, pl_graph_entry_type(graph, vocab), entry);
}

/* Labels mostly come in runs of the very same string. */
static size_t end_of_run(const pl_str *texts, size_t first, size_t count)
{
    size_t end = first + 1;
    while (end < count && texts[end].at == texts[first].at && texts[end].length == texts[first].length)
        end++;
    return end;
}

int32_t pl_graph_entries(pl_graph *graph, int32_t type, const pl_str *texts, pl_error *err)
{
    size_t count = (size_t)graph->registry->types.at[type]->size;
    const pl_vocab *vocab = &graph->registry->model->vocabs.at[graph->registry->types.at[type]->vocab];
    if (!vocab->entries) {
        for (size_t i = 0; i < count; i++)
            pl_push(&graph->text_lists, pl_names_add(&graph->texts, texts[i]));
        return add_literal(graph, PL_SLOT_ENTRIES, type, pl_graph_place(graph->text_lists.count) - (int32_t)count);
    }
    for (size_t i = 0; i < count; i = end_of_run(texts, i, count))
        pl_names_expect(vocab->entries, texts[i]);
    float *entries = pl_extend(&graph->numbers, count);
    for (size_t i = 0; i < count;) {
        size_t end = end_of_run(texts, i, count);
        int32_t entry = look_up(graph, vocab, texts[i], (int64_t)(end - i), err);
        if (entry < 0)
            return -1;
        while (i < end)
            entries[i++] = (float)entry;
    }
    return add_literal(graph, PL_SLOT_DATA, type, pl_graph_place(graph->numbers.count) - (int32_t)count);
}

const int32_t *pl_slot_texts(const pl_graph *graph, const pl_slot *slot, size_t *count)
{
    bool several = slot->source == PL_SLOT_ENTRIES;
    *count = several ? (size_t)graph->registry->types.at[slot->type]->size : slot->source == PL_SLOT_ENTRY;
    return several && *count ? graph->text_lists.at + slot->data : &slot->data;
}

static bool check_index(const pl_model *model, const pl_recipe *recipe, int32_t position, float index, pl_error *err)
{
    const pl_operand_rule *rule = &recipe->operands[position];
    if (index != floorf(index) || fabsf(index) >= PL_LARGEST_INDEX) /* which a larger one may have been rounded to */
        return pl_fail_at(err, &model->source, recipe->at, "%s takes a whole number, of size below %d, not %.9g",
                          recipe->name, PL_LARGEST_INDEX, index);
    if (!rule->limit || (index >= 0 && index < (double)rule->limit))
        return true;
    if (!pl_model_size_unknown(model, rule->limit))
        return pl_fail_at(err, &model->source, rule->limit_at, "index %.0f is out of range: %s takes 0 to %" PRId64,
                          index, recipe->name, rule->limit - 1);
    return index >= 0 || pl_fail_at(err, &model->source, rule->limit_at, "index %.0f is out of range: %s counts from 0",
                                    index, recipe->name);
}

int32_t pl_graph_index(pl_graph *graph, const pl_recipe *recipe, int32_t position, int32_t slot, pl_error *err)
{
    pl_slot literal = graph->slots.at[slot];
    bool data = literal.source == PL_SLOT_DATA && pl_slot_type(graph, slot)->size == 1 &&
                !graph->registry->types.at[recipe->operands[position].type]->shape.rank;
    if (!data && (literal.source != PL_SLOT_WHOLE || literal.data < recipe->operands[position].limit))
        return slot;
    float index = data ? graph->numbers.at[literal.data] : (float)literal.data;
    if (!check_index(graph->registry->model, recipe, position, index, err))
        return -1;
    return data && is_small_whole(index) ? add_literal(graph, PL_SLOT_WHOLE, literal.type, (int32_t)index) : slot;
}

/* The device would find a bad one too, but only when it runs. */
static bool check_index_list(const pl_graph *graph, const pl_recipe *recipe, int32_t position, int32_t slot,
                             pl_error *err)
{
    const pl_type *type = pl_slot_type(graph, slot);
    if (graph->slots.at[slot].source != PL_SLOT_DATA || type->vocab >= 0)
        return true;
    int64_t limit = recipe->operands[position].limit;
    const float *list = graph->numbers.at + graph->slots.at[slot].data;
    for (int64_t i = 0; i < type->size; i++) {
        bool plainly_right = type->kind == PL_TYPE_INDEX && (!limit || (list[i] >= 0 && list[i] < (float)limit));
        if (!plainly_right && !check_index(graph->registry->model, recipe, position, list[i], err))
            return false;
    }
    return true;
}

const int32_t *pl_graph_bind(pl_graph *graph, const pl_recipe *recipe, const int32_t *operands, int32_t count,
                             pl_error *err)
{
    bool listed = recipe->form == PL_FORM_SEGMENT;
    int32_t given = listed ? 1 : count;
    graph->types.count = 0;
    int32_t *types = pl_extend(&graph->types, (size_t)given + (size_t)recipe->result_count);
    for (int32_t i = 0; i < given; i++)
        types[i] = graph->slots.at[operands[listed ? count - 1 : i]].type;
    int64_t sizes[PL_MAX_FREE_SIZES];
    int32_t length = listed ? pl_list_length(recipe, count) : 0;
    return pl_recipe_bind(graph->registry, recipe, types, length, sizes, types + given, err) ? types + given : NULL;
}

/* Sizes are read from the operands' types, so shapeless zeros get the shape that the other operands imply. */
static bool shape_zeros(pl_graph *graph, const pl_recipe *recipe, int32_t *operands, pl_error *err)
{
    pl_registry *registry = graph->registry;
    graph->types.count = 0;
    int32_t *types = pl_extend(&graph->types, (size_t)recipe->operand_count + (size_t)recipe->result_count);
    bool any = false;
    for (int32_t i = 0; i < recipe->operand_count; i++)
        any |= (types[i] = graph->slots.at[operands[i]].type) == PL_ZERO_TYPE;
    int64_t sizes[PL_MAX_FREE_SIZES];
    if (any && !pl_recipe_bind(registry, recipe, types, 0, sizes, types + recipe->operand_count, err))
        return false;
    for (int32_t i = 0; any && i < recipe->operand_count; i++)
        if (types[i] == PL_ZERO_TYPE && registry->types.at[recipe->operands[i].type]->size < 0)
            operands[i] = pl_graph_zero(graph, pl_type_bound(registry, recipe->operands[i].type, sizes));
    return true;
}

static bool check_indices(pl_graph *graph, const pl_recipe *recipe, int32_t *operands, pl_error *err)
{
    for (int32_t i = 0; i < recipe->operand_count; i++) {
        const pl_type *wanted = graph->registry->types.at[recipe->operands[i].type];
        if (graph->slots.at[operands[i]].source >= 0 || wanted->kind != PL_TYPE_INDEX)
            continue;
        if (wanted->shape.rank ? !check_index_list(graph, recipe, i, operands[i], err)
                               : (operands[i] = pl_graph_index(graph, recipe, i, operands[i], err)) < 0)
            return false;
    }
    return true;
}

void pl_graph_grow(pl_graph *graph, size_t operands, size_t slots)
{
    pl_reserve(&graph->operands, (size_t)pl_graph_place(operands) + 1);
    pl_reserve(&graph->slots, (size_t)pl_graph_place(slots) + 1);
    pl_reserve(&graph->calls, graph->calls.count + 1);
}

int32_t pl_graph_close_call(pl_graph *graph, int32_t example, int32_t recipe, int32_t count, const int32_t *bound,
                            pl_error *err)
{
    const pl_recipe *called = graph->registry->recipes.at[recipe];
    const int32_t *types = bound ?: called->results;
    if (called->generic && !bound &&
        !(types = pl_graph_bind(graph, called, graph->operands.at + graph->operands.count, count, err)))
        return -1;
    pl_call call = {.recipe = recipe, .first_operand = (int32_t)graph->operands.count, .operand_count = count};
    int32_t results = pl_call_results(graph, &call);
    pl_graph_reserve(graph, (size_t)count, (size_t)results);
    return pl_graph_put_call(graph, example, recipe, count, results, types, called->form != PL_FORM_SEGMENT);
}

int32_t pl_graph_call(pl_graph *graph, int32_t example, int32_t recipe, const int32_t *operands, int32_t count,
                      pl_error *err)
{
    const pl_recipe *called = graph->registry->recipes.at[recipe];
    pl_graph_reserve(graph, (size_t)count, 0);
    int32_t *taken = graph->operands.at + graph->operands.count;
    for (int32_t i = 0; i < count; i++)
        taken[i] = operands[i];
    if (called->form != PL_FORM_SEGMENT &&
        (!check_indices(graph, called, taken, err) || (called->generic && !shape_zeros(graph, called, taken, err))))
        return -1;
    return pl_graph_close_call(graph, example, recipe, count, NULL, err);
}

int64_t pl_call_rows(const pl_graph *graph, const pl_call *call)
{
    const pl_recipe *recipe = graph->registry->recipes.at[call->recipe];
    int64_t sizes[PL_MAX_FREE_SIZES];
    int64_t rows = 1;
    pl_call_sizes(graph, call, sizes);
    for (int i = 0; i < recipe->size_count; i++)
        if (recipe->sizes[i].operand >= 0)
            rows = PL_MAX(rows, sizes[i]);
    return rows;
}
