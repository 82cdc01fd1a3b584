/* Plain numbers, and lists of them, as literals of the graph. */
#include "batch/vm/vm.h"

static bool has_shape(pl_value list, const int64_t *sizes, int64_t rank)
{
    if (!pl_is_sequence(list) || list.length != sizes[0])
        return false;
    for (uint32_t i = 0; i < list.length; i++)
        if (rank == 1 ? !pl_is_number(list.items[i]) : !has_shape(list.items[i], sizes + 1, rank - 1))
            return false;
    return true;
}

bool pl_vm_is_data(pl_value list, pl_shape *shape)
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

bool pl_vm_is_padding(pl_value list)
{
    if (!pl_is_sequence(list))
        return false;
    for (uint32_t i = 0; i < list.length; i++)
        if (!pl_is_open_zero(list.items[i]))
            return false;
    return list.length;
}

static void flatten(pl_vm *vm, pl_value list, int64_t rank)
{
    if (rank > 1) {
        for (uint32_t i = 0; i < list.length; i++)
            flatten(vm, list.items[i], rank - 1);
        return;
    }
    float *floats = pl_extend(&vm->floats, list.length);
    uint32_t *origins = pl_extend(&vm->origins, list.length);
    for (uint32_t i = 0; i < list.length; i++) {
        floats[i] = (float)list.items[i].number;
        origins[i] = pl_origin_of(list.items[i]);
    }
}

bool pl_vm_data(pl_vm *vm, pl_value list, const pl_shape *shape, pl_value *tensor)
{
    size_t bytes = (size_t)pl_shape_size(shape) * sizeof(float);
    if (!pl_vm_afford(vm, 3 * (double)bytes))
        return false;
    vm->graph_bytes += bytes;
    vm->floats.count = vm->origins.count = 0;
    flatten(vm, list, shape->rank);
    int32_t type = pl_registry_type(vm->tracer->registry, PL_TYPE_DATA, shape, -1);
    *tensor = pl_vm_tensor(vm, pl_graph_data(vm->graph, vm->example, type, vm->floats.at, vm->origins.at));
    pl_vm_remember(vm, list, *tensor);
    return true;
}

pl_value pl_vm_zero(pl_vm *vm, int32_t type)
{
    vm->graph_bytes += sizeof(pl_slot);
    return pl_vm_tensor(vm, pl_graph_zero(vm->graph, type));
}

int32_t pl_vm_literal(pl_vm *vm, pl_value number)
{
    vm->graph_bytes += sizeof(pl_slot);
    return pl_graph_number(vm->graph, vm->example, number.number, pl_origin_of(number));
}

const pl_type *pl_vm_type(const pl_vm *vm, pl_value tensor)
{
    const pl_registry *registry = vm->tracer->registry;
    if (tensor.kind == PL_TENSOR)
        return registry->types.at[pl_as_tensor(tensor).type];
    int32_t recipe = tensor.kind == PL_LAZY ? ((const pl_lazy *)tensor.object)->recipe : (int32_t)tensor.length;
    return registry->types.at[registry->recipes.at[recipe]->results[0]];
}

bool pl_vm_is_open(const pl_vm *vm, pl_value value)
{
    if (value.kind == PL_LAZY)
        return vm->tracer->registry->recipes.at[((const pl_lazy *)value.object)->recipe]->open;
    return pl_is_open_number(value);
}

bool pl_vm_lacks_shape(pl_vm *vm)
{
    return pl_vm_fail(vm, "this needs the shape of a value that comes from an empty list, which has none; add "
                          "zeros(SHAPE) to that value, or take its float() if it is one number");
}

bool pl_vm_check_scalar(pl_vm *vm, pl_value tensor, const char *purpose)
{
    const pl_type *type = pl_vm_type(vm, tensor);
    if (!type->shape.rank || type->size == 1)
        return true;
    vm->text.count = 0;
    pl_model_put_shape(&vm->text, vm->tracer->model, &type->shape);
    return pl_vm_fail(vm, "%s must be one number, not a tensor of shape %s", purpose, vm->text.at);
}
