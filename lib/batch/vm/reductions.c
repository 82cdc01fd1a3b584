/* sum, mean, max, min, softmax and top. Over plain values they are Python's, over a list of tensors they are segment
 * calls, and over one tensor they are tensor functions. */
#include "batch/vm/builder.h"
#include "model/lang/constant.h"

#include <math.h>

/* Room for the tensors of a segment call. An item that is itself a list is stacked meanwhile, and needs its own. */
static pl_value *staged(pl_vm *vm, size_t count)
{
    pl_reserve(&vm->staged[vm->nesting], count);
    return vm->staged[vm->nesting].at;
}

static bool force_item(pl_vm *vm, pl_value *item)
{
    if (!pl_is_sequence(*item))
        return pl_vm_force(vm, *item, item);
    if (!pl_vm_descend(vm))
        return false;
    bool ok = pl_vm_force(vm, *item, item);
    vm->nesting--;
    return ok;
}

static bool same_shape(const pl_vm *vm, const pl_type *common, const pl_type *other)
{
    bool same = common->shape.rank == other->shape.rank;
    for (int i = 0; same && i < common->shape.rank; i++)
        same = common->shape.dim[i] == other->shape.dim[i] ||
               (other->kind == PL_TYPE_DATA && pl_model_size_unknown(vm->tracer->model, common->shape.dim[i]));
    return same;
}

static bool different_shapes(pl_vm *vm, const pl_type *common, const pl_type *other, uint32_t place)
{
    vm->text.count = 0;
    pl_model_put_shape(&vm->text, vm->tracer->model, &other->shape);
    pl_printf(&vm->text, " and another is ");
    pl_model_put_shape(&vm->text, vm->tracer->model, &common->shape);
    return pl_vm_fail(vm, "%s needs items of one shape, but item %u is %s",
                      vm->at->action == PL_DO_FUNCTION ? vm->at->node->text.at : "a tensor", place, vm->text.at);
}

/* Makes a tensor of each item, and gives the type that they share, or else a FLOAT type that suits them all. If all are
 * open zeros, it leaves them and gives the ZERO type. */
static bool unify(pl_vm *vm, pl_value list, pl_value *tensors, int32_t *type)
{
    pl_registry *registry = vm->tracer->registry;
    int32_t found = PL_ZERO_TYPE;
    bool alike = true;
    bool open_expressions = false;
    for (uint32_t i = 0; i < list.length; i++) {
        tensors[i] = list.items[i];
        if (found != PL_ZERO_TYPE && pl_vm_is_ready(vm, tensors[i], found))
            continue;
        if (pl_vm_is_open(vm, tensors[i]))
            open_expressions |= !pl_is_open_zero(tensors[i]);
        else if (!force_item(vm, &tensors[i]))
            return false;
        else if (found == PL_ZERO_TYPE || (registry->types.at[found]->kind != PL_TYPE_FLOAT &&
                                           pl_vm_type(vm, tensors[i])->kind == PL_TYPE_FLOAT))
            found = pl_as_tensor(tensors[i]).type;
    }
    *type = found;
    if (found == PL_ZERO_TYPE && !open_expressions)
        return true;
    bool whole = true;
    uint8_t free = registry->types.at[found]->free;
    for (uint32_t i = 0; i < list.length; i++) {
        const pl_type *own = tensors[i].kind == PL_TENSOR ? pl_vm_type(vm, tensors[i]) : NULL;
        alike &= own == registry->types.at[found];
        whole &= own && own->kind == PL_TYPE_INDEX;
        if (own) /* the rows of a table of numbers mostly have one length in all examples */
            free &= own->kind == PL_TYPE_DATA ? 0 : own->free;
    }
    if (alike && free == registry->types.at[found]->free)
        return true;
    if (registry->types.at[found]->kind != PL_TYPE_FLOAT)
        *type =
            pl_registry_type(registry, whole ? PL_TYPE_INDEX : PL_TYPE_FLOAT, &registry->types.at[found]->shape, -1);
    *type = pl_type_freed(registry, *type, free);
    for (uint32_t i = 0; i < list.length; i++) {
        if (pl_vm_is_open(vm, tensors[i]) && !pl_vm_close(vm, tensors[i], *type, &tensors[i]))
            return false;
        int32_t own = pl_as_tensor(tensors[i]).type;
        if (own != *type && !same_shape(vm, registry->types.at[*type], registry->types.at[own]))
            return different_shapes(vm, registry->types.at[*type], registry->types.at[own], i);
    }
    return true;
}

static bool call_segment(pl_vm *vm, pl_segment segment, int32_t type, int64_t k, size_t count, int32_t *first)
{
    pl_build_mark mark = pl_build_begin(vm);
    const pl_value *tensors = staged(vm, count);
    int32_t *operands = pl_extend(&vm->operands, count);
    for (size_t i = 0; i < count; i++)
        operands[i] = pl_as_tensor(tensors[i]).slot;
    pl_build_type(vm, type);
    return (segment != PL_SEGMENT_TOP || pl_build_static(vm, pl_number((double)k))) &&
           pl_build_group(vm, PL_FORM_SEGMENT, (int32_t)segment, mark.parts) && pl_build_call(vm, mark, first);
}

bool pl_vm_call_stack(pl_vm *vm, pl_value list, pl_value *tensor)
{
    int32_t type;
    int32_t slot;
    *tensor = (pl_value){.kind = PL_NULL};
    if (!unify(vm, list, staged(vm, list.length), &type))
        return false;
    if (type == PL_ZERO_TYPE)
        return true;
    if (!call_segment(vm, PL_SEGMENT_STACK, type, 0, list.length, &slot))
        return false;
    *tensor = pl_vm_tensor(vm, slot);
    return true;
}

/* Like unify, for where zeros alone stand for single numbers. */
static bool unify_closed(pl_vm *vm, pl_value list, pl_value *tensors, int32_t *type)
{
    if (!unify(vm, list, tensors, type))
        return false;
    if (*type != PL_ZERO_TYPE)
        return true;
    *type = PL_FLOAT_TYPE;
    for (uint32_t i = 0; i < list.length; i++)
        tensors[i] = pl_vm_zero(vm, *type);
    return true;
}

/* A short cut for tensors of the type that this instruction reduced last time. */
static bool reduce_cached(pl_vm *vm, pl_segment segment, pl_value list, pl_value *out)
{
    pl_graph *graph = vm->graph;
    const pl_recipe *last = vm->at->recipe < 0 ? NULL : graph->registry->recipes.at[vm->at->recipe];
    if (!last || last->form != PL_FORM_SEGMENT || last->what != (int32_t)segment || last->generic)
        return false;
    int32_t type = graph->registry->recipes.at[vm->at->parts.at[0]]->what;
    pl_graph_reserve(graph, list.length, 1);
    int32_t *operands = graph->operands.at + graph->operands.count;
    for (uint32_t i = 0; i < list.length; i++) {
        if (!pl_vm_is_ready(vm, list.items[i], type))
            return false;
        operands[i] = pl_as_tensor(list.items[i]).slot;
    }
    vm->graph_bytes += pl_call_bytes(last, list.length);
    *out = pl_vm_tensor(
        vm, pl_graph_put_call(graph, vm->example, vm->at->recipe, (int32_t)list.length, 1, last->results, 0));
    return true;
}

static bool reduce_tensors(pl_vm *vm, pl_segment segment, pl_value list, pl_value *out)
{
    int32_t type;
    int32_t slot;
    if (!unify(vm, list, staged(vm, list.length), &type) || !call_segment(vm, segment, type, 0, list.length, &slot))
        return false;
    *out = pl_vm_tensor(vm, slot);
    return true;
}

/* A list of numbers counts as a tensor here. A tuple does not, so that max([(score, i), ...]) is Python's. */
static bool is_plain(pl_value list)
{
    pl_shape shape;
    for (uint32_t i = 0; i < list.length; i++)
        if (pl_is_tensor(list.items[i]) || (list.items[i].kind == PL_LIST && pl_vm_is_data(list.items[i], &shape)))
            return false;
    return true;
}

static bool add_up(pl_vm *vm, pl_value list, double divisor, pl_value *out)
{
    pl_value total = pl_number(0);
    for (uint32_t i = 0; i < list.length; i++) {
        double number;
        if (!pl_vm_step(vm) || !pl_vm_number(vm, list.items[i], "an item that is added up", &number))
            return false;
        pl_value before = total;
        total = pl_number(before.number + number);
        if (fabs(before.number) + fabs(number) >= 0x1p53)
            pl_make_exact(pl_str_of("+"), before, list.items[i], &total, vm->err);
    }
    *out = pl_derived(divisor == 1 ? total : pl_number(total.number / divisor), list.items, list.length);
    out->origin |= pl_vm_derive(vm, list.items, list.length, &(double){1 / divisor}, 0);
    return true;
}

static bool find_extreme(pl_vm *vm, pl_segment segment, pl_value list, pl_value *out)
{
    *out = list.items[0];
    for (uint32_t i = 1; i < list.length; i++) {
        double order;
        if (!pl_vm_compare(vm, list.items[i], *out, true, &order))
            return false;
        if ((segment == PL_SEGMENT_MAX ? order > 0 : order < 0) ||
            (list.items[i].kind == PL_NUMBER && isnan(list.items[i].number)))
            *out = list.items[i];
    }
    if (pl_is_number(*out))
        *out = pl_derived(*out, list.items, list.length);
    return true;
}

static bool reduce(pl_vm *vm, pl_segment segment, pl_value list, pl_value *out)
{
    if (!list.length) {
        *out = pl_item_type(list) < 0 ? pl_open_zero() : pl_vm_zero(vm, pl_item_type(list));
        return true;
    }
    if (reduce_cached(vm, segment, list, out))
        return true;
    if (!is_plain(list))
        return reduce_tensors(vm, segment, list, out);
    if (segment == PL_SEGMENT_SUM || segment == PL_SEGMENT_MEAN)
        return add_up(vm, list, segment == PL_SEGMENT_MEAN ? list.length : 1, out);
    return find_extreme(vm, segment, list, out);
}

static bool is_one_list(const pl_value *args, int count)
{
    return count == 1 && pl_is_sequence(args[0]);
}

/* sum(lists, []) joins lists, and sum(xs, start) begins with `start`. */
static bool sum_from(pl_vm *vm, pl_value list, pl_value start, pl_value *out)
{
    if (!pl_is_sequence(start)) {
        pl_value first = {.kind = PL_LIST, .length = 1, .items = &start};
        return pl_vm_keep(vm, &start) && pl_vm_join(vm, pl_list(&vm->values, 0), first, &first) &&
               pl_vm_join(vm, first, list, &list) && reduce(vm, PL_SEGMENT_SUM, list, out);
    }
    *out = start;
    for (uint32_t i = 0; i < list.length; i++) {
        if (list.items[i].kind != start.kind)
            return pl_vm_fail(vm, "sum cannot join %s and %s", pl_kind_name(start), pl_kind_name(list.items[i]));
        if (!pl_vm_join(vm, *out, list.items[i], out))
            return false;
    }
    return true;
}

bool pl_vm_sum(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    if (count == 2 && vm->at->positional == 2 && pl_is_sequence(args[0]))
        return sum_from(vm, args[0], args[1], out);
    return is_one_list(args, count) ? reduce(vm, PL_SEGMENT_SUM, args[0], out) : pl_vm_across(vm, args, count, out);
}

bool pl_vm_mean(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    return is_one_list(args, count) ? reduce(vm, PL_SEGMENT_MEAN, args[0], out) : pl_vm_across(vm, args, count, out);
}

static bool extreme(pl_vm *vm, pl_segment segment, pl_value *args, int count, pl_value *out)
{
    if (is_one_list(args, count))
        return reduce(vm, segment, args[0], out);
    bool names_axis = (count == 2 || count == 3) && pl_is_tensor(args[0]) && pl_vm_type(vm, args[0])->shape.rank &&
                      !pl_is_tensor(args[1]) && !pl_is_tensor(args[count - 1]);
    if (count == 1 || names_axis || vm->at->positional != count)
        return pl_vm_across(vm, args, count, out);
    for (int i = 0; i < count; i++)
        if (pl_is_tensor(args[i]))
            return pl_vm_apply_to_operands(vm, args, count, out);
    return reduce(vm, segment, (pl_value){.kind = PL_TUPLE, .length = (uint32_t)count, .items = args}, out);
}

bool pl_vm_max(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    return extreme(vm, PL_SEGMENT_MAX, args, count, out);
}

bool pl_vm_min(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    return extreme(vm, PL_SEGMENT_MIN, args, count, out);
}

bool pl_vm_softmax(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    if (!is_one_list(args, count))
        return pl_vm_apply(vm, args, count, out);
    pl_value list = args[0];
    int32_t type;
    int32_t first = 0;
    if (list.length && (!unify_closed(vm, list, staged(vm, list.length), &type) ||
                        !call_segment(vm, PL_SEGMENT_SOFTMAX, type, 0, list.length, &first)))
        return false;
    *out = pl_vm_results(vm, first, (int32_t)list.length, PL_LIST);
    return true;
}

static bool list_of_zeros(pl_vm *vm, int64_t count, int32_t type, pl_value *out)
{
    *out = pl_list(&vm->values, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        out->items[i] = type < 0 ? pl_open_zero() : pl_vm_zero(vm, type);
    return true;
}

bool pl_vm_top(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    (void)count;
    int64_t k;
    pl_value scores;
    pl_value items;
    if (!pl_vm_whole(vm, args[0], "top's count", &k) || !pl_vm_items(vm, args[1], &scores) ||
        !pl_vm_items(vm, args[2], &items))
        return false;
    if (k < 0)
        return pl_vm_fail(vm, "top's count cannot be negative, but it is %lld", (long long)k);
    if (scores.length != items.length)
        return pl_vm_fail(vm, "top needs a score for each item, but has %u for %u", scores.length, items.length);
    size_t n = items.length;
    pl_value *tensors = staged(vm, 2 * n);
    int32_t type;
    if (!pl_vm_afford(vm, (double)k * (sizeof(pl_value) + sizeof(pl_slot))) ||
        !unify_closed(vm, scores, tensors, &type) || (n && !pl_vm_check_scalar(vm, tensors[0], "a score")) ||
        !unify(vm, items, tensors + n, &type))
        return false;
    if (type == PL_ZERO_TYPE || !k)
        return list_of_zeros(vm, k, pl_item_type(items), out);
    int32_t first;
    if (!call_segment(vm, PL_SEGMENT_TOP, type, k, 2 * n, &first))
        return false;
    *out = pl_vm_results(vm, first, (int32_t)k, PL_LIST);
    return true;
}
