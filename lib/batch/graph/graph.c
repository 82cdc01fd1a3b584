#include "batch/graph/graph.h"

#include <inttypes.h>
#include <math.h>

#define LARGEST_EXACT_FLOAT 0x1p24f

void pl_graph_truncate(pl_graph *graph)
{
    graph->slots.count = graph->calls.count = graph->operands.count = 0;
    graph->numbers.count = graph->emits.count = graph->origins.count = 0;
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
    pl_release(&graph->calls);
    pl_release(&graph->operands);
    pl_release(&graph->numbers);
    pl_release(&graph->emits);
    pl_release(&graph->fields);
    pl_release(&graph->origins);
    pl_release(&graph->slopes);
    pl_release(&graph->entry_types);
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

int32_t pl_graph_entry(pl_graph *graph, int32_t vocab, pl_str text, pl_error *err)
{
    const pl_vocab *table = &graph->registry->model->vocabs.at[vocab];
    if (!table->entries)
        return add_literal(graph, PL_SLOT_ENTRY, pl_graph_entry_type(graph, vocab), pl_names_add(&graph->texts, text));
    int32_t entry = pl_names_find(table->entries, text);
    if (entry < 0 && table->closed) {
        pl_error_set(err, "'%.*s' is not in the closed vocabulary %s", PL_STR_ARG(text), table->name);
        return -1;
    }
    graph->lookups += !table->closed;
    graph->unknown += entry < 0;
    return add_literal(graph, PL_SLOT_WHOLE, pl_graph_entry_type(graph, vocab), PL_MAX(entry, 0));
}

static bool check_index(const pl_model *model, const pl_recipe *recipe, int32_t position, float index, pl_error *err)
{
    const pl_operand_rule *rule = &recipe->operands[position];
    if (index != floorf(index) || fabsf(index) > LARGEST_EXACT_FLOAT)
        return pl_fail_at(err, &model->source, recipe->at, "%s takes a whole number, of size %.0f at most, not %.9g",
                          recipe->name, LARGEST_EXACT_FLOAT, index);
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
    bool data = literal.source == PL_SLOT_DATA && pl_slot_type(graph, slot)->size == 1;
    if (!data && (literal.source != PL_SLOT_WHOLE || literal.data < recipe->operands[position].limit))
        return slot;
    float index = data ? graph->numbers.at[literal.data] : (float)literal.data;
    if (!check_index(graph->registry->model, recipe, position, index, err))
        return -1;
    return data && is_small_whole(index) ? add_literal(graph, PL_SLOT_WHOLE, literal.type, (int32_t)index) : slot;
}

int32_t pl_graph_call(pl_graph *graph, int32_t example, int32_t recipe, const int32_t *operands, int32_t count,
                      pl_error *err)
{
    const pl_registry *registry = graph->registry;
    const pl_recipe *called = registry->recipes.at[recipe];
    bool segment = called->form == PL_FORM_SEGMENT;
    int32_t first_operand = pl_graph_place(graph->operands.count + (size_t)count) - count;
    int32_t *taken = pl_extend(&graph->operands, (size_t)count);
    for (int32_t i = 0; i < count; i++) {
        taken[i] = operands[i];
        if (segment || graph->slots.at[operands[i]].source >= 0 ||
            registry->types.at[called->operands[i].type]->kind != PL_TYPE_INDEX)
            continue;
        taken[i] = pl_graph_index(graph, called, i, operands[i], err);
        if (taken[i] < 0) {
            graph->operands.count = (size_t)first_operand;
            return -1;
        }
    }
    return pl_graph_close_call(graph, example, recipe, first_operand, count);
}
