/* Plain numbers, and lists of them, as literals of the graph. */
#include "batch/vm/vm.h"

#include <math.h>

static bool has_shape(pl_value list, const int64_t *sizes, int64_t rank, bool of_strings)
{
    if (!pl_is_sequence(list) || list.length != sizes[0])
        return false;
    for (const pl_value *item = list.items; item < list.items + list.length; item++)
        if (rank > 1 ? !has_shape(*item, sizes + 1, rank - 1, of_strings)
                     : !(of_strings ? item->kind == PL_STRING : pl_is_number(*item)))
            return false;
    return true;
}

static bool is_rectangular(pl_value list, pl_shape *shape, bool of_strings)
{
    *shape = (pl_shape){0};
    double size = 1;
    for (pl_value first = list; pl_is_sequence(first) && shape->rank < PL_MAX_RANK; first = first.items[0]) {
        shape->dim[shape->rank++] = first.length;
        if (!first.length)
            break;
        size *= first.length;
    }
    return shape->rank && size <= INT32_MAX && has_shape(list, shape->dim, shape->rank, of_strings);
}

bool pl_vm_is_data(pl_value list, pl_shape *shape)
{
    return is_rectangular(list, shape, false);
}

bool pl_vm_is_texts(pl_value list, pl_shape *shape)
{
    return is_rectangular(list, shape, true);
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

int32_t pl_vm_list_type(pl_vm *vm, pl_type_kind kind, pl_value list, const pl_shape *shape, int32_t vocab)
{
    int32_t type = pl_registry_type(vm->tracer->registry, kind, shape, vocab);
    return pl_is_written(list) ? type : pl_type_freed(vm->tracer->registry, type, 1);
}

static bool make_room(pl_vm *vm, const pl_shape *shape)
{
    size_t bytes = (size_t)pl_shape_size(shape) * sizeof(float);
    vm->graph_bytes += bytes;
    vm->floats.count = vm->origins.count = vm->texts.count = 0;
    return pl_vm_afford(vm, 2 * (double)bytes);
}

bool pl_vm_data(pl_vm *vm, pl_value list, const pl_shape *shape, pl_value *tensor)
{
    if (!make_room(vm, shape))
        return false;
    flatten(vm, list, shape->rank);
    int32_t type = pl_vm_list_type(vm, PL_TYPE_DATA, list, shape, -1);
    *tensor = pl_vm_tensor(vm, pl_graph_data(vm->graph, vm->example, type, vm->floats.at, vm->origins.at));
    pl_vm_remember(vm, list, *tensor);
    return true;
}

static bool flatten_indices(pl_vm *vm, pl_value list, int64_t length)
{
    for (const pl_value *item = list.items; item < list.items + list.length; item++) {
        if (item->kind == PL_STRING) {
            pl_push(&vm->texts, pl_value_text(*item));
        } else if (pl_is_sequence(*item)) {
            if (!flatten_indices(vm, *item, length))
                return false;
        } else if (fabs(item->number) <= PL_LARGEST_INDEX && item->number == (int32_t)item->number) {
            pl_push(&vm->floats,
                    (float)(item->number < 0 && item->number >= (double)-length ? item->number + (double)length
                                                                                : item->number));
        } else {
            return pl_vm_fail(vm, "a list of indices takes whole numbers, of size %d at most, not %.15g",
                              PL_LARGEST_INDEX, item->number);
        }
    }
    return true;
}

static bool has_negative(pl_value list)
{
    for (const pl_value *item = list.items; item < list.items + list.length; item++)
        if (pl_is_sequence(*item) || (item->kind == PL_NUMBER && item->number < 0))
            return true;
    return false;
}

bool pl_vm_index_list(pl_vm *vm, pl_value list, int32_t vocab, int64_t length, pl_value *tensor)
{
    pl_value key = {.kind = PL_ENTRY, .length = list.length, .items = list.items};
    /* A list of numbers is stored once. A vocabulary counts each use of a string. */
    bool lasts = vocab < 0 && (!length || !has_negative(list));
    const pl_value *known = lasts ? pl_vm_recall(vm, key) : NULL;
    *tensor = known ? *known : (pl_value){.kind = PL_NULL};
    pl_shape shape;
    if (known || !is_rectangular(list, &shape, vocab >= 0))
        return true;
    if (!make_room(vm, &shape) || !flatten_indices(vm, list, length))
        return false;
    int32_t type = pl_vm_list_type(vm, PL_TYPE_INDEX, list, &shape, vocab);
    int32_t slot = vocab < 0 ? pl_graph_data(vm->graph, vm->example, type, vm->floats.at, NULL)
                             : pl_graph_entries(vm->graph, type, vm->texts.at, vm->err);
    if (slot < 0)
        return false;
    *tensor = pl_vm_tensor(vm, slot);
    if (lasts)
        pl_vm_remember(vm, key, *tensor);
    return true;
}

pl_value pl_vm_zeros_of(pl_vm *vm, const pl_shape *shape, int32_t vocab, uint8_t free)
{
    pl_registry *registry = vm->tracer->registry;
    int32_t type = pl_registry_type(registry, PL_TYPE_FLOAT, shape, vocab);
    return pl_vm_zero(vm, free ? pl_type_freed(registry, type, free) : type);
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
