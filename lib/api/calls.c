/* From values to recipes, and from recipes to calls in the batch's graph, as the tracer does for a def. */
#include "api/api.h"

enum { GENERATION_SHIFT = 32 };
static const pl_span NOWHERE = {0};

_Static_assert((int)PLEAT_SUM == PL_SEGMENT_SUM && (int)PLEAT_MEAN == PL_SEGMENT_MEAN &&
                   (int)PLEAT_MAX == PL_SEGMENT_MAX && (int)PLEAT_MIN == PL_SEGMENT_MIN,
               "a reduction is a segment operation");

pleat_value pleat_number(double number)
{
    return (pleat_value){.kind = PLEAT_NUMBER, .number = number};
}

pleat_value pleat_text(const char *text)
{
    return (pleat_value){.kind = PLEAT_TEXT, .text = text};
}

pleat_value pleat_weight(const char *name)
{
    return (pleat_value){.kind = PLEAT_WEIGHT, .text = name};
}

pleat_value pleat_zeros(void)
{
    return (pleat_value){.kind = PLEAT_ZEROS};
}

int32_t pl_api_handle_slot(const pleat_model *model, pleat_value handle, pl_error *err)
{
    uint32_t slot = (uint32_t)handle.handle;
    if (model->state != PL_BATCH_OPEN && model->state != PL_BATCH_REVERSED)
        pl_api_wrong_state(model, err);
    else if (handle.kind != PLEAT_HANDLE)
        pl_error_set(err, "expected a tensor, not %s",
                     handle.kind == PLEAT_FAILED ? "a failed or unset value" : "a plain value of this kind");
    else if (handle.handle >> GENERATION_SHIFT != model->generation ||
             slot >= model->session->worker->graph.slots.count)
        pl_error_set(err, "this handle is from an earlier batch or another model");
    else
        return (int32_t)slot;
    return -1;
}

static int32_t weight_recipe(pleat_model *model, const char *name, pl_error *err)
{
    int32_t param = pl_api_find(model, name, PL_IS_PARAM, err);
    return param < 0 ? -1
                     : pl_recipe_make(model->session->worker->registry, PL_FORM_PARAM, param, NULL, 0, NOWHERE, err);
}

int32_t pl_api_slot(pleat_model *model, pleat_value value, pl_error *err)
{
    pl_graph *graph = &model->session->worker->graph;
    if (value.kind == PLEAT_NUMBER || value.kind == PLEAT_ZEROS)
        return pl_graph_number(graph, model->example, value.kind == PLEAT_NUMBER ? value.number : 0, 0);
    if (value.kind != PLEAT_WEIGHT)
        return pl_api_handle_slot(model, value, err);
    int32_t recipe = weight_recipe(model, value.text, err);
    return recipe < 0 ? -1 : pl_graph_call(graph, model->example, recipe, NULL, 0, err);
}

/* What one of this file's public functions was given. Its body leaves a slot, or none if the result is zeros. */
typedef struct {
    const char *name;
    const pleat_value *values, *scores;
    size_t count, k;
    pl_segment segment;
    const float *floats;
    const int64_t *sizes;
    const int32_t *indices;
    const char *const *texts;
    int32_t slot;
} request;

static pleat_value build(pleat_model *model, pl_api_body *body, request *call)
{
    call->slot = -1;
    if (!pl_api_build(model, body, call))
        return (pleat_value){.kind = PLEAT_FAILED};
    if (call->slot < 0)
        return pleat_zeros();
    return (pleat_value){.kind = PLEAT_HANDLE,
                         .handle = (uint64_t)model->generation << GENERATION_SHIFT | (uint32_t)call->slot};
}

static bool add_data(pleat_model *model, void *context, pl_error *err)
{
    request *call = context;
    if (call->count > PL_MAX_RANK)
        return pl_fail(err, "a tensor has from 0 to %d axes", PL_MAX_RANK);
    if (call->count && !pl_api_given(call->sizes, "the sizes", err))
        return false;
    pl_shape shape = {0};
    for (int64_t room = INT32_MAX; shape.rank < (int64_t)call->count; shape.rank++) {
        int64_t size = shape.dim[shape.rank] = call->sizes[shape.rank];
        if (size < 0 || size > room)
            return pl_fail(err, "a tensor's sizes must be at least 0, and their product at most %d", INT32_MAX);
        room /= PL_MAX(size, 1);
    }
    if (pl_shape_size(&shape) && !pl_api_given(call->floats, "the data", err))
        return false;
    int32_t type = pl_registry_type(model->session->worker->registry, PL_TYPE_FLOAT, &shape, -1);
    call->slot = pl_graph_data(&model->session->worker->graph, model->example, type, call->floats, NULL);
    return true;
}

pleat_value pleat_data(pleat_model *model, const float *values, int rank, const int64_t *sizes)
{
    return build(model, add_data, &(request){.floats = values, .count = (size_t)rank, .sizes = sizes});
}

static int32_t list_type(pleat_model *model, size_t count, int32_t vocab, pl_error *err)
{
    if (count <= INT32_MAX)
        return pl_registry_type(model->session->worker->registry, PL_TYPE_INDEX, &(pl_shape){1, {(int64_t)count}},
                                vocab);
    pl_error_set(err, "a list can have %d items at most", INT32_MAX);
    return -1;
}

static bool add_indices(pleat_model *model, void *context, pl_error *err)
{
    enum { LARGEST_EXACT = 1 << 24 };
    request *call = context;
    int32_t type = list_type(model, call->count, -1, err);
    if (type < 0 || (call->count && !pl_api_given(call->indices, "the list", err)))
        return false;
    pl_fill(&model->floats, call->count, 0);
    for (size_t i = 0; i < call->count; i++) {
        if (call->indices[i] < -LARGEST_EXACT || call->indices[i] > LARGEST_EXACT)
            return pl_fail(err, "item %zu is %d, and an index can have a size of %d at most", i, call->indices[i],
                           LARGEST_EXACT);
        model->floats.at[i] = (float)call->indices[i];
    }
    call->slot = pl_graph_data(&model->session->worker->graph, model->example, type, model->floats.at, NULL);
    return true;
}

pleat_value pleat_indices(pleat_model *model, const int32_t *values, size_t count)
{
    return build(model, add_indices, &(request){.indices = values, .count = count});
}

static bool add_entries(pleat_model *model, void *context, pl_error *err)
{
    request *call = context;
    int32_t vocab = pl_api_find(model, call->name, PL_IS_VOCAB, err);
    int32_t type = vocab < 0 ? -1 : list_type(model, call->count, vocab, err);
    if (type < 0 || (call->count && !pl_api_given(call->texts, "the list", err)))
        return false;
    pl_arena_reset(&model->values);
    pl_str *texts = pl_take(&model->values, pl_str, call->count);
    for (size_t i = 0; i < call->count; i++) {
        if (!pl_api_given(call->texts[i], "a string", err))
            return false;
        texts[i] = pl_str_of(call->texts[i]);
    }
    return (call->slot = pl_graph_entries(&model->session->worker->graph, type, texts, err)) >= 0;
}

pleat_value pleat_entries(pleat_model *model, const char *vocab, const char *const *texts, size_t count)
{
    return build(model, add_entries, &(request){.name = vocab, .texts = texts, .count = count});
}

/* The argument's part of the recipe, or -1. Numbers for `const` arguments and weights are compiled in, and the rest are
 * added to the operands. */
static int32_t argument_part(pleat_model *model, const pl_argument *argument, pleat_value value, pl_error *err)
{
    pl_graph *graph = &model->session->worker->graph;
    int32_t slot = -1;
    if (argument->kind == PL_ARG_CONST) {
        if (value.kind == PLEAT_NUMBER)
            return pl_recipe_number(graph->registry, value.number);
        pl_error_set(err, "expected a plain number, from pleat_number");
    } else if (value.kind == PLEAT_HANDLE) {
        slot = pl_api_handle_slot(model, value, err);
    } else if (value.kind == PLEAT_WEIGHT) {
        return weight_recipe(model, value.text, err);
    } else if (value.kind == PLEAT_TEXT && argument->kind == PL_ARG_VOCAB) {
        if (pl_api_given(value.text, "the string", err))
            slot = pl_graph_entry(graph, argument->vocab, pl_str_of(value.text), err);
    } else if (value.kind == PLEAT_ZEROS && argument->kind == PL_ARG_TENSOR && argument->shape->count) {
        slot = pl_graph_zero(graph, PL_ZERO_TYPE);
    } else {
        slot = pl_api_slot(model, value, err);
    }
    if (slot < 0)
        return -1;
    model->operands.at[model->operands.count++] = slot;
    return pl_recipe_operand(graph->registry,
                             pl_type_freed(graph->registry, graph->slots.at[slot].type, argument->free));
}

static bool call_recipe(pleat_model *model, int32_t recipe, request *call, pl_error *err)
{
    if (recipe >= 0)
        call->slot = pl_graph_call(&model->session->worker->graph, model->example, recipe, model->operands.at,
                                   (int32_t)model->operands.count, err);
    return call->slot >= 0;
}

static bool call_cell(pleat_model *model, void *context, pl_error *err)
{
    request *call = context;
    int32_t number = pl_api_find(model, call->name, PL_IS_CELL, err);
    if (number < 0 || (call->count && !pl_api_given(call->values, "the list of arguments", err)))
        return false;
    const pl_function *cell = &model->checkpoint->model->cells.at[number];
    if (call->count != cell->arguments.count)
        return pl_fail(err, "%s takes %zu argument%s, not %zu", cell->name, cell->arguments.count,
                       cell->arguments.count == 1 ? "" : "s", call->count);
    pl_reserve(&model->parts, call->count);
    pl_reserve(&model->operands, call->count);
    model->operands.count = 0;
    for (size_t i = 0; i < call->count; i++)
        if ((model->parts.at[i] = argument_part(model, &cell->arguments.at[i], call->values[i], err)) < 0)
            return pl_fail_in(err, "the argument '%s' of %s", cell->arguments.at[i].name, cell->name);
    pl_registry *registry = model->session->worker->registry;
    int32_t recipe = pl_recipe_make(registry, PL_FORM_CELL, number, model->parts.at, (int)call->count, cell->at, err);
    return call_recipe(model, recipe, call, err);
}

pleat_value pleat_cell(pleat_model *model, const char *name, const pleat_value *arguments, size_t count)
{
    return build(model, call_cell, &(request){.name = name, .values = arguments, .count = count});
}

/* Adds the items to the operands. Returns the type that they share, or else a FLOAT type that suits them all; or -1. */
static int32_t add_items(pleat_model *model, const pleat_value *items, size_t count, pl_error *err)
{
    pl_graph *graph = &model->session->worker->graph;
    int32_t *slots = pl_extend(&model->operands, count);
    int32_t type = -1;
    bool has_zeros = false;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind == PLEAT_ZEROS) {
            has_zeros = true;
            continue;
        }
        if ((slots[i] = pl_api_slot(model, items[i], err)) < 0) {
            pl_error_prefix(err, "item %zu", i);
            return -1;
        }
        int32_t own = graph->slots.at[slots[i]].type;
        if (type < 0 || own == type) {
            type = own;
            continue;
        }
        const pl_shape *common = &graph->registry->types.at[type]->shape;
        const pl_shape *shape = &graph->registry->types.at[own]->shape;
        if (!pl_shape_equal(common, shape)) {
            pl_error_set(err, "the items need one shape, but item %zu is %s and another is %s", i,
                         pl_show_shape(shape).text, pl_show_shape(common).text);
            return -1;
        }
        type = pl_registry_type(graph->registry, PL_TYPE_FLOAT, common, -1);
    }
    if (type < 0)
        return PL_ZERO_TYPE;
    if (has_zeros && graph->registry->types.at[type]->kind != PL_TYPE_FLOAT)
        type = pl_registry_type(graph->registry, PL_TYPE_FLOAT, &graph->registry->types.at[type]->shape, -1);
    for (size_t i = 0; has_zeros && i < count; i++)
        if (items[i].kind == PLEAT_ZEROS)
            slots[i] = pl_graph_zero(graph, type);
    return type;
}

/* The same, for where zeros alone stand for single numbers. */
static int32_t add_closed_items(pleat_model *model, const pleat_value *items, size_t count, pl_error *err)
{
    int32_t type = add_items(model, items, count, err);
    if (type != PL_ZERO_TYPE)
        return type;
    for (size_t i = model->operands.count - count; i < model->operands.count; i++)
        model->operands.at[i] = pl_graph_zero(&model->session->worker->graph, PL_FLOAT_TYPE);
    return PL_FLOAT_TYPE;
}

static bool add_scores(pleat_model *model, const request *call, pl_error *err)
{
    if (!pl_api_given(call->scores, "the list of scores", err))
        return false;
    int32_t type = add_closed_items(model, call->scores, call->count, err);
    return type >= 0 &&
           (model->session->worker->registry->types.at[type]->size == 1 || pl_fail(err, "a score must be one number"));
}

static bool call_segment(pleat_model *model, void *context, pl_error *err)
{
    request *call = context;
    bool top = call->segment == PL_SEGMENT_TOP;
    model->operands.count = 0;
    if (!call->count)
        return true;
    if (call->count > INT32_MAX / 2)
        return pl_fail(err, "a list can have %d items at most", INT32_MAX / 2);
    if (!pl_api_given(call->values, "the list of items", err) || (top && !add_scores(model, call, err)))
        return false;
    int32_t type =
        (call->segment == PL_SEGMENT_SOFTMAX ? add_closed_items : add_items)(model, call->values, call->count, err);
    if (type < 0 || type == PL_ZERO_TYPE)
        return type >= 0;
    pl_registry *registry = model->session->worker->registry;
    int32_t parts[] = {pl_recipe_operand(registry, type), top ? pl_recipe_number(registry, (double)call->k) : 0};
    int32_t recipe = pl_recipe_make(registry, PL_FORM_SEGMENT, (int32_t)call->segment, parts, 1 + top, NOWHERE, err);
    return call_recipe(model, recipe, call, err);
}

static bool refuse_reduction(pleat_model *model, void *context, pl_error *err)
{
    (void)model, (void)context;
    return pl_fail(err, "the reduction must be PLEAT_SUM, PLEAT_MEAN, PLEAT_MAX or PLEAT_MIN");
}

pleat_value pleat_reduce(pleat_model *model, pleat_reduction how, const pleat_value *items, size_t count)
{
    return build(model, (unsigned)how <= PLEAT_MIN ? call_segment : refuse_reduction,
                 &(request){.segment = (pl_segment)how, .values = items, .count = count});
}

pleat_value pleat_stack(pleat_model *model, const pleat_value *items, size_t count)
{
    return build(model, call_segment, &(request){.segment = PL_SEGMENT_STACK, .values = items, .count = count});
}

static bool call_unstack(pleat_model *model, void *context, pl_error *err)
{
    request *call = context;
    pl_graph *graph = &model->session->worker->graph;
    int32_t slot = pl_api_slot(model, *call->values, err);
    if (slot < 0)
        return false;
    const pl_type *type = pl_slot_type(graph, slot);
    if (!type->shape.rank || !type->shape.dim[0])
        return pl_fail(err, "a tensor of shape %s has no rows", pl_show_shape(&type->shape).text);
    int32_t part =
        pl_recipe_operand(graph->registry, pl_type_freed(graph->registry, graph->slots.at[slot].type, type->free | 1));
    model->operands.count = 0;
    pl_push(&model->operands, slot);
    return call_recipe(
        model, pl_recipe_make(graph->registry, PL_FORM_SEGMENT, PL_SEGMENT_UNSTACK, &part, 1, NOWHERE, err), call, err);
}

pleat_value pleat_rows(pleat_model *model, pleat_value tensor)
{
    return build(model, call_unstack, &(request){.values = &tensor});
}

pleat_value pleat_softmax(pleat_model *model, const pleat_value *items, size_t count)
{
    return build(model, call_segment, &(request){.segment = PL_SEGMENT_SOFTMAX, .values = items, .count = count});
}

pleat_value pleat_top(pleat_model *model, size_t k, const pleat_value *scores, const pleat_value *items, size_t count)
{
    request call = {.segment = PL_SEGMENT_TOP, .k = k, .scores = scores, .values = items, .count = count};
    return build(model, call_segment, &call);
}

/* A call's results are consecutive slots. */
static bool find_result(pleat_model *model, void *context, pl_error *err)
{
    request *call = context;
    const pl_graph *graph = &model->session->worker->graph;
    if (call->values->kind == PLEAT_ZEROS)
        return true;
    int32_t first = pl_api_handle_slot(model, *call->values, err);
    if (first < 0)
        return false;
    int32_t source = graph->slots.at[first].source;
    const pl_call *made = source < 0 ? NULL : &graph->calls.at[source];
    if (!made || made->first_result != first)
        return pl_fail(err, "pleat_result needs the first result of a call");
    const pl_recipe *recipe = graph->registry->recipes.at[made->recipe];
    int32_t results = pl_call_results(graph, made);
    if (call->k >= (size_t)results)
        return pl_fail(err, "the results of %s are numbered from 0 to %d, so there is no result %zu", recipe->name,
                       results - 1, call->k);
    call->slot = first + (int32_t)call->k;
    return true;
}

pleat_value pleat_result(pleat_model *model, pleat_value first, size_t which)
{
    return build(model, find_result, &(request){.values = &first, .k = which});
}
