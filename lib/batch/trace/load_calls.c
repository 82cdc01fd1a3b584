/* Checks the calls of a stored example, and adds them to the graph. */
#include "base/vector_for.h"
#include "batch/trace/loader.h"

/* The results' types, if the signature's recipe has free sizes and takes these operands too; or else NULL. So no
 * signature is kept for each combination of lengths. */
static const int32_t *bind_other_sizes(pl_graph *graph, const pl_signature *last, const int32_t *operands,
                                       int32_t count)
{
    const pl_registry *registry = graph->registry;
    if (last->count != count || !registry->recipes.at[last->recipe]->generic)
        return NULL;
    const pl_recipe *recipe = registry->recipes.at[last->recipe];
    for (int32_t i = 0; i < count; i++) {
        const pl_type *now = pl_slot_type(graph, operands[i]);
        const pl_type *then = registry->types.at[last->types[i]];
        if (now->kind != then->kind || now->vocab != then->vocab || now->shape.rank != then->shape.rank ||
            !pl_type_serves(registry, graph->slots.at[operands[i]].type, recipe->operands[i].type))
            return NULL;
    }
    pl_error unwanted;
    return pl_graph_bind(graph, recipe, operands, count, &unwanted);
}

static bool sign_call(pl_trace_loader *loader, pl_tag *tag, const int32_t *operands, int32_t count, pl_error *err)
{
    loader->types.count = 0;
    for (int32_t i = 0; i < count; i++)
        pl_push(&loader->types, loader->graph->slots.at[operands[i]].type);
    return pl_tags_sign(&loader->tags, tag, loader->types.at, count, err);
}

static bool check_indices(pl_graph *graph, const pl_signature *signature, const int32_t *operands, pl_error *err)
{
    const pl_recipe *recipe = graph->registry->recipes.at[signature->recipe];
    /* A slot that this adds would renumber the example's values, and the writer has added it already. */
    size_t slot_count = graph->slots.count;
    for (int32_t i = 0; i < signature->index_count; i++) {
        int32_t position = signature->indices[i].position;
        if (pl_graph_index(graph, recipe, position, operands[position], err) < 0)
            return false;
    }
    graph->slots.count = slot_count;
    return true;
}

/* A list's items are floats, in the shape of the first FLOAT among them, or else of the first that has a shape. */
static int32_t item_type(const pl_graph *graph, const int32_t *items, int32_t count)
{
    int32_t type = PL_ZERO_TYPE;
    bool whole = true;
    bool alike = true;
    for (int32_t i = 0; i < count; i++) {
        if (pl_slot_type(graph, items[i])->kind == PL_TYPE_FLOAT)
            return graph->slots.at[items[i]].type;
        if (type == PL_ZERO_TYPE)
            type = graph->slots.at[items[i]].type;
        whole &= pl_slot_type(graph, items[i])->kind == PL_TYPE_INDEX;
        alike &= pl_slot_type(graph, items[i])->vocab == pl_slot_type(graph, items[0])->vocab;
    }
    const pl_type *first = graph->registry->types.at[type];
    return pl_registry_type(graph->registry, whole ? PL_TYPE_INDEX : PL_TYPE_FLOAT, &first->shape,
                            whole && alike ? first->vocab : -1);
}

static bool sign_segment(pl_trace_loader *loader, pl_tag *tag, const int32_t *operands, int32_t count, pl_error *err)
{
    const pl_graph *graph = loader->graph;
    int32_t scores = tag->word == PL_TAG_RANKED ? count / 2 : 0;
    if (!count || (tag->word == PL_TAG_RANKED ? count % 2 : tag->word != PL_TAG_SEGMENT))
        return damaged(err, "a call is malformed");
    int32_t type = item_type(graph, operands + scores, count - scores);
    if ((tag->last.count < 0 || tag->last.types[0] != type) && !pl_tags_sign(&loader->tags, tag, &type, 1, err))
        return false;
    const pl_recipe *recipe = graph->registry->recipes.at[tag->last.recipe];
    /* Free sizes are read from the last item. */
    int32_t wanted = recipe->generic ? graph->slots.at[operands[count - 1]].type : recipe->operands[0].type;
    if (!all_serve(graph, operands, scores, PL_FLOAT_TYPE) ||
        !all_serve(graph, operands + scores, count - scores, wanted) ||
        !pl_type_serves(graph->registry, wanted, recipe->operands[0].type) ||
        (recipe->what == PL_SEGMENT_UNSTACK && count != 1))
        return pl_fail(err, "the items of %s differ in size", recipe->name);
    return true;
}

/* What is left of an example's calls and operands. The graph has room for them. */
typedef struct {
    const int32_t *row, *end;
    const int32_t *values, *values_end;
} unread_calls;

static bool load_any_call(pl_trace_loader *loader, unread_calls *unread, pl_error *err)
{
    pl_graph *graph = loader->graph;
    pl_tag *tag = tag_at(loader, unread->row[0], err);
    if (!tag)
        return false;
    int32_t count = unread->row[1];
    int32_t *operands = graph->operands.at + graph->operands.count;
    if (count < 0 || count > unread->values_end - unread->values ||
        !place_operands(loader, unread->values, operands, count))
        return damaged(err, "a call reads a value that does not come before it");
    const int32_t *bound = tag->word == PL_TAG_CALL ? bind_other_sizes(graph, &tag->last, operands, count) : NULL;
    if ((!bound && !(tag->word == PL_TAG_CALL ? sign_call : sign_segment)(loader, tag, operands, count, err)) ||
        !check_indices(graph, &tag->last, operands, err) ||
        pl_graph_close_call(graph, loader->example, tag->last.recipe, count, bound, err) < 0)
        return false;
    unread->row += 2;
    unread->values += count;
    return true;
}

/* Whether all the values are among the `known` slots, with the signature's types, and indices plainly in range. */
static inline bool are_usual(const pl_signature *signature, const int32_t *values, uint32_t count, const pl_slot *own,
                             size_t known)
{
    const int32_t *type = signature->types;
    for (uint32_t i = 0; i < count; i++, type += signature->type_stride)
        if ((uint32_t)values[i] >= known || own[values[i]].type != *type)
            return false;
    for (int32_t i = 0; i < signature->index_count; i++) {
        const pl_slot *slot = &own[values[signature->indices[i].position]];
        if (slot->source == PL_SLOT_WHOLE ? slot->data >= signature->indices[i].limit : slot->source == PL_SLOT_DATA)
            return false;
    }
    return true;
}

/* Loads calls for as long as each is like the last one with its tag, which nearly all are. It calls nothing and leaves
 * all errors to load_any_call, so that it runs in registers. */
static __attribute__((noinline)) void load_usual_calls(const pl_trace_loader *loader, unread_calls *unread)
{
    pl_graph *graph = loader->graph;
    pl_tag *const *tags = loader->tag_of.at;
    size_t strings = loader->tag_of.count;
    pl_slot *own = graph->slots.at + loader->first_slot;
    size_t known = graph->slots.count - loader->first_slot;
    size_t room = PL_MIN(graph->slots.capacity, (size_t)INT32_MAX) - loader->first_slot;
    pl_graph_example *example = &graph->examples.at[loader->example];
    pl_call next = {0, loader->example, example->calls, (int32_t)graph->operands.count, 0, (int32_t)graph->slots.count};
    pl_call *restrict calls = graph->calls.at;
    int32_t call = (int32_t)graph->calls.count;
    unread_calls left = *unread;
    for (; left.row < left.end && below(left.row[0], strings) && tags[left.row[0]]; left.row += 2, call++) {
        const pl_signature *last = &tags[left.row[0]]->last;
        uint32_t count = (uint32_t)left.row[1];
        size_t results = (size_t)last->result_count;
        if (count - last->least >= last->choices || count > left.values_end - left.values || known + results > room ||
            !are_usual(last, left.values, count, own, known))
            break;
        next.recipe = last->recipe;
        next.operand_count = (int32_t)count;
        calls[call] = next;
        for (const int32_t *type = last->results, *end = type + results; type < end; type++)
            own[known++] = (pl_slot){call, *type, 0};
        left.values += count;
        next.number++;
        next.first_operand += (int32_t)count;
        next.first_result += (int32_t)results;
    }
    example->calls = next.number;
    graph->calls.count = (size_t)call;
    graph->operands.count = (size_t)next.first_operand;
    graph->slots.count = (size_t)next.first_result;
    *unread = left;
}

/* Makes slots of all the values, before they have been checked. */
static __attribute__((noinline)) void shift_operands(uint32_t *restrict slots, const uint32_t *restrict values,
                                                     size_t count, uint32_t first)
{
    PL_VECTOR_FOR(i, count, slots[i] = first + values[i]);
}

bool pl_load_calls(pl_trace_loader *loader, pl_error *err)
{
    pl_graph *graph = loader->graph;
    rows calls = loader->of[PL_TRACE_CALLS];
    rows values = loader->of[PL_TRACE_OPERANDS];
    unread_calls unread = {calls.at, (const int32_t *)calls.at + 2 * calls.count, values.at,
                           (const int32_t *)values.at + values.count};
    pl_reserve(&graph->calls, pl_graph_place(graph->calls.count + calls.count));
    pl_reserve(&graph->operands, pl_graph_place(graph->operands.count + values.count));
    pl_reserve(&graph->slots, graph->slots.count);
    shift_operands((uint32_t *)graph->operands.at + graph->operands.count, values.at, values.count,
                   (uint32_t)loader->first_slot);
    while (unread.row < unread.end) {
        if (!tag_at(loader, unread.row[0], err))
            return false;
        const int32_t *before = unread.row;
        load_usual_calls(loader, &unread);
        if (unread.row == before && !load_any_call(loader, &unread, err))
            return false;
    }
    rows numbers = loader->of[PL_TRACE_CALL_NUMBERS];
    if (numbers.count && numbers.count != calls.count)
        return damaged(err, "its calls and their numbers differ in count");
    for (size_t i = 0; i < numbers.count; i++)
        graph->calls.at[graph->calls.count - calls.count + i].number = ((const int32_t *)numbers.at)[i];
    return unread.values == unread.values_end || damaged(err, "it has operands that belong to no call");
}
