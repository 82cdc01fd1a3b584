/* Plain numbers, and lists of them, as literals of the graph. */
#include "batch/vm/walker.h"

static bool has_shape(pl_value list, const int64_t *sizes, int64_t rank)
{
    if (!pl_is_sequence(list) || list.length != sizes[0])
        return false;
    for (uint32_t i = 0; i < list.length; i++)
        if (rank == 1 ? !pl_is_number(list.items[i]) : !has_shape(list.items[i], sizes + 1, rank - 1))
            return false;
    return true;
}

bool pl_walk_is_data(pl_value list, pl_shape *shape)
{
    *shape = (pl_shape){0};
    double size = 1;
    for (pl_value first = list; pl_is_sequence(first) && shape->rank < PL_MAX_RANK; first = first.items[0]) {
        shape->dim[shape->rank++] = first.length;
        if (!first.length)
            break;
        size *= first.length;
    }
    return shape->rank && size <= INT32_MAX && has_shape(list, shape->dim, shape->rank);
}

bool pl_walk_is_padding(pl_value list)
{
    if (!pl_is_sequence(list))
        return false;
    for (uint32_t i = 0; i < list.length; i++)
        if (!pl_is_blank_zero(list.items[i]))
            return false;
    return list.length;
}

static void flatten(pl_walker *w, pl_value list, int64_t rank)
{
    if (rank > 1) {
        for (uint32_t i = 0; i < list.length; i++)
            flatten(w, list.items[i], rank - 1);
        return;
    }
    float *floats = pl_extend(&w->floats, list.length);
    uint32_t *origins = pl_extend(&w->origins, list.length);
    for (uint32_t i = 0; i < list.length; i++) {
        floats[i] = (float)list.items[i].number;
        origins[i] = pl_origin_of(list.items[i]);
    }
}

bool pl_walk_data(pl_walker *w, pl_value list, const pl_shape *shape, pl_value *tensor)
{
    size_t bytes = (size_t)pl_shape_size(shape) * sizeof(float);
    if (!pl_walk_afford(w, 3 * (double)bytes))
        return false;
    w->graph_bytes += bytes;
    w->floats.count = w->origins.count = 0;
    flatten(w, list, shape->rank);
    int32_t type = pl_registry_type(w->tracer->registry, PL_TYPE_DATA, shape, -1);
    *tensor = pl_walk_tensor(w, pl_graph_data(w->graph, w->example, type, w->floats.at, w->origins.at));
    pl_walk_remember(w, list, *tensor);
    return true;
}

pl_value pl_walk_zero(pl_walker *w, int32_t type)
{
    w->graph_bytes += sizeof(pl_slot);
    return pl_walk_tensor(w, pl_graph_zero(w->graph, type));
}

int32_t pl_walk_literal(pl_walker *w, pl_value number)
{
    w->graph_bytes += sizeof(pl_slot);
    return pl_graph_number(w->graph, w->example, number.number, pl_origin_of(number));
}

const pl_type *pl_walk_type(const pl_walker *w, pl_value tensor)
{
    const pl_registry *registry = w->tracer->registry;
    if (tensor.kind == PL_TENSOR)
        return registry->types.at[pl_as_tensor(tensor).type];
    int32_t recipe = tensor.kind == PL_LAZY ? ((const pl_lazy *)tensor.object)->recipe : (int32_t)tensor.length;
    return registry->types.at[registry->recipes.at[recipe]->results[0]];
}

bool pl_walk_is_open(const pl_walker *w, pl_value value)
{
    if (value.kind == PL_LAZY)
        return w->tracer->registry->recipes.at[((const pl_lazy *)value.object)->recipe]->open;
    return pl_is_blank(value);
}

bool pl_walk_check_scalar(pl_walker *w, pl_value tensor, const char *purpose)
{
    const pl_type *type = pl_walk_type(w, tensor);
    if (!type->shape.rank || type->size == 1)
        return true;
    w->text.count = 0;
    pl_model_put_shape(&w->text, w->tracer->model, &type->shape);
    return pl_walk_fail(w, "%s must be one number, not a tensor of shape %s", purpose, w->text.at);
}
