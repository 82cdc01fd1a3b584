/* A tensor as the list of its rows, and subscripts of tensors.
 *
 * Going from a list to a tensor is one call of stack, and the other way one of unstack. Both are remembered, so a loop
 * over rows or slices takes time and memory in proportion to what it takes out, backward too. */
#include "batch/vm/builder.h"

#include <math.h>

enum {
    MOST_LAYERS = 16,    /* indexing a weight with this few rows, or with matrices for rows, picks a layer */
    LEAST_UNSTACKED = 8, /* rows of a fixed tensor */
    ROWS_FOR_A_PICK = 4,
    MOST_PICKS = 3, /* of a few rows, before the tensor is unstacked: each one's gradient is as large as the whole */
};

/* The keys under which a tensor's rows and its transpose are remembered; until then, the numbers of picks are. */
static pl_value rows_key(pl_value tensor)
{
    tensor.excess = 1;
    return tensor;
}

static pl_value columns_key(pl_value tensor)
{
    tensor.excess = 2;
    return tensor;
}

static bool is_ellipsis(pl_value index)
{
    return index.kind == PL_SLICE && index.items[2].kind == PL_STRING;
}

static void remember_rows(pl_vm *vm, pl_value tensor, pl_value rows)
{
    pl_vm_remember(vm, rows_key(tensor), rows);
}

bool pl_vm_stack(pl_vm *vm, pl_value list, pl_value *tensor)
{
    if (!pl_vm_check_items(vm, list) || !pl_vm_call_stack(vm, list, tensor))
        return false;
    if (tensor->kind != PL_TENSOR)
        return true;
    pl_vm_remember(vm, list, *tensor);
    const pl_call *call = &pl_last(&vm->graph->calls);
    bool same_kind = true;
    pl_value rows = pl_list(&vm->values, list.length);
    for (uint32_t i = 0; i < list.length; i++) {
        rows.items[i] = pl_vm_tensor(vm, vm->graph->operands.at[call->first_operand + (int32_t)i]);
        same_kind &= pl_vm_type(vm, rows.items[i])->kind == pl_vm_type(vm, *tensor)->kind;
    }
    if (same_kind)
        remember_rows(vm, *tensor, rows);
    return true;
}

static int32_t vocab_of_axis(const pl_vm *vm, pl_value tensor, int axis)
{
    const pl_recipe *recipe = tensor.kind == PL_WEIGHT ? vm->tracer->registry->recipes.at[tensor.length] : NULL;
    return recipe && recipe->form == PL_FORM_PARAM ? vm->tracer->model->params.at[recipe->what].axis_vocab[axis] : -1;
}

static bool add_index_list(pl_vm *vm, pl_value list, int64_t length)
{
    pl_value indices = {.kind = PL_NULL};
    if (list.length && list.items[0].kind == PL_BOOL)
        return pl_vm_fail(
            vm, "a list of booleans cannot select rows; list their places, as in [i for i, b in enumerate(mask) if b]");
    if (!pl_is_written(list) && !pl_model_size_unknown(vm->tracer->model, length) &&
        !pl_vm_index_list(vm, list, -1, length, &indices))
        return false;
    return pl_build_value(vm, indices.kind == PL_TENSOR ? indices : list);
}

/* In table[:n] and x[1:n], n is a free size. */
static bool is_prefix(const pl_vm *vm, pl_value tensor, int axis, pl_value slice)
{
    const pl_type *type = pl_vm_type(vm, tensor);
    const pl_value *stop = &slice.items[1];
    if (slice.items[0].kind != PL_NULL && !(slice.items[0].kind == PL_NUMBER && slice.items[0].number >= 0))
        return false;
    return slice.excess == PL_WRITTEN_START && slice.items[2].kind == PL_NULL && stop->kind == PL_NUMBER &&
           stop->number >= 0 && stop->number == floor(stop->number) &&
           !pl_model_size_unknown(vm->tracer->model, type->shape.dim[axis]) &&
           (type->free >> axis & 1 || (tensor.kind == PL_WEIGHT && !axis && type->shape.rank > 1));
}

static bool add_prefix(pl_vm *vm, pl_value slice, int64_t length)
{
    size_t first = vm->parts.count;
    return pl_build_static(vm, slice.items[0]) &&
           pl_build_size(vm, (int64_t)fmin(slice.items[1].number, (double)length)) &&
           pl_build_static(vm, slice.items[2]) && pl_build_group(vm, PL_FORM_SLICE, 0, first);
}

/* A slice stops at the ends, as in Python; a recipe for all lengths would fail there. */
static bool add_clamped(pl_vm *vm, pl_value slice, int64_t length)
{
    pl_value bounds[3] = {slice.items[0], slice.items[1], slice.items[2]};
    for (int i = 0; i < 2; i++) {
        int64_t place = 0;
        if (bounds[i].kind != PL_NULL && !pl_vm_whole(vm, bounds[i], "a slice's bound", &place))
            return false;
        if (i ? place > length : place < -length)
            bounds[i] = (pl_value){.kind = PL_NULL};
    }
    slice.items = bounds;
    return pl_build_static(vm, slice);
}

static bool add_index(pl_vm *vm, pl_value tensor, int axis, pl_value index, bool written)
{
    const pl_shape *shape = pl_is_tensor(tensor) ? &pl_vm_type(vm, tensor)->shape : NULL;
    bool in_rank = shape && axis < shape->rank;
    int64_t length = in_rank ? shape->dim[axis] : 0;
    if (index.kind == PL_NULL || is_ellipsis(index))
        return pl_build_static(vm, index);
    if (in_rank && pl_is_sequence(index))
        return add_index_list(vm, index, length);
    if (in_rank && index.kind == PL_SLICE && is_prefix(vm, tensor, axis, index))
        return add_prefix(vm, index, length);
    if (in_rank && index.kind == PL_SLICE && index.items[2].kind == PL_NULL && pl_vm_type(vm, tensor)->free >> axis & 1)
        return add_clamped(vm, index, length);
    if (!pl_is_number(index))
        return pl_build_value(vm, index);
    if (pl_is_open_number(index))
        index.origin = 0;
    if (!in_rank)
        return pl_build_static(vm, index);
    int32_t vocab = vocab_of_axis(vm, tensor, axis);
    if (vocab >= 0)
        return pl_build_word(vm, index, vocab);
    if (tensor.kind == PL_WEIGHT ? length <= MOST_LAYERS || shape->rank > 2 : written)
        return pl_build_static(vm, index);
    if (index.number < 0 && pl_model_size_unknown(vm->tracer->model, length))
        return pl_vm_stop(vm, PL_VM_UNKNOWN);
    if (index.number < 0 && index.number >= (double)-length)
        index = pl_number(index.number + (double)length);
    return pl_build_value(vm, index);
}

static bool pick_row(pl_vm *vm, pl_value tensor, int64_t row, pl_value *out)
{
    pl_value index = {.kind = PL_NUMBER, .origin = PL_WAS_INDEX, .number = (double)row};
    pl_build_mark mark = pl_build_begin(vm);
    return pl_build_value(vm, tensor) && add_index(vm, tensor, 0, index, false) &&
           pl_build_group(vm, PL_FORM_BUILTIN, vm->tracer->index_builtin, mark.parts) &&
           pl_build_end(vm, mark, true, out);
}

static bool has_many_rows(const pl_vm *vm, pl_value tensor)
{
    if (!pl_is_tensor(tensor) || tensor.kind == PL_WEIGHT || pl_vm_is_open(vm, tensor))
        return false;
    const pl_type *type = pl_vm_type(vm, tensor);
    return type->shape.rank && !pl_model_size_unknown(vm->tracer->model, type->shape.dim[0]) &&
           (type->free || type->shape.dim[0] >= LEAST_UNSTACKED);
}

static bool unstack(pl_vm *vm, pl_value tensor, int64_t length, pl_value *list)
{
    pl_registry *registry = vm->tracer->registry;
    int32_t first = 0;
    if (length) {
        pl_build_mark mark = pl_build_begin(vm);
        pl_push(&vm->operands, pl_as_tensor(tensor).slot);
        pl_build_type(vm, pl_type_freed(registry, pl_as_tensor(tensor).type, pl_vm_type(vm, tensor)->free | 1));
        if (!pl_vm_afford(vm, (double)length * (sizeof(pl_value) + sizeof(pl_slot))) ||
            !pl_build_group(vm, PL_FORM_SEGMENT, PL_SEGMENT_UNSTACK, mark.parts) || !pl_build_call(vm, mark, &first))
            return false;
        vm->graph_bytes += (size_t)length * sizeof(pl_slot);
    }
    *list = pl_vm_results(vm, first, (int32_t)length, PL_LIST);
    remember_rows(vm, tensor, *list);
    if (length)
        pl_vm_remember(vm, *list, tensor);
    return true;
}

static const pl_value *known_rows(pl_vm *vm, pl_value tensor)
{
    const pl_value *known = tensor.kind == PL_TENSOR ? pl_vm_recall(vm, rows_key(tensor)) : NULL;
    return known && known->kind == PL_LIST ? known : NULL;
}

bool pl_vm_rows(pl_vm *vm, pl_value tensor, pl_value *list)
{
    int64_t length;
    if (!pl_vm_length(vm, tensor, &length) || (tensor.kind != PL_WEIGHT && !pl_vm_force(vm, tensor, &tensor)))
        return false;
    const pl_value *known = known_rows(vm, tensor);
    if (known) {
        *list = *known;
        return true;
    }
    if (has_many_rows(vm, tensor))
        return unstack(vm, tensor, length, list);
    bool ok = pl_vm_list(vm, (double)length, list);
    for (int64_t i = 0; ok && i < length; i++)
        ok = pick_row(vm, tensor, i, &list->items[i]);
    if (ok && tensor.kind == PL_TENSOR) /* so that what has been read of them is known after a pause */
        remember_rows(vm, tensor, *list);
    return ok;
}

/* Whether the index is a plain number, or a list of far fewer than there are rows, and all name a row. */
static bool picks_few(pl_value index, double length)
{
    pl_value picks = index.kind == PL_LIST ? index : (pl_value){.length = 1, .items = &index};
    if (index.kind == PL_LIST && (!picks.length || (double)picks.length * ROWS_FOR_A_PICK > length))
        return false;
    for (const pl_value *pick = picks.items; pick < picks.items + picks.length; pick++)
        if (pick->kind != PL_NUMBER || !(pick->number >= -length && pick->number < length) ||
            pick->number != floor(pick->number))
            return false;
    return true;
}

/* Whether x[index] should come from the list of x's rows. */
static bool goes_by_rows(pl_vm *vm, pl_value tensor, pl_value index, bool written)
{
    if (!has_many_rows(vm, tensor) || is_ellipsis(index))
        return false;
    const pl_type *type = pl_vm_type(vm, tensor);
    if (index.kind == PL_SLICE) {
        pl_value step = index.items[2];
        bool reverses = step.kind == PL_NUMBER && step.number == -1 && index.items[0].kind == PL_NULL &&
                        index.items[1].kind == PL_NULL;
        bool strided = step.kind != PL_NULL && !reverses;
        if (pl_is_written(index))
            return type->free & 1 && strided;
        return (type->free & 1 || type->shape.rank > 1) && (known_rows(vm, tensor) || !is_prefix(vm, tensor, 0, index));
    }
    if (tensor.kind != PL_TENSOR || !picks_few(index, (double)type->shape.dim[0]))
        return false;
    const pl_value *known = pl_vm_recall(vm, rows_key(tensor));
    if (known && known->kind == PL_LIST)
        return true;
    double picks = (known ? known->number : 0) + 1;
    if (!written && picks <= MOST_PICKS)
        pl_vm_remember(vm, rows_key(tensor), pl_number(picks));
    return !written && picks > MOST_PICKS;
}

static pl_value row_at(pl_value rows, pl_value index)
{
    return rows.items[(size_t)(index.number < 0 ? index.number + rows.length : index.number)];
}

static bool take_rows(pl_vm *vm, pl_value tensor, pl_value index, pl_value *out)
{
    pl_type type = *pl_vm_type(vm, tensor);
    pl_value rows;
    if (!pl_vm_rows(vm, tensor, &rows))
        return false;
    if (index.kind == PL_NUMBER) {
        *out = row_at(rows, index);
        return true;
    }
    if (index.kind == PL_LIST) {
        if (!pl_vm_list(vm, index.length, out))
            return false;
        for (uint32_t i = 0; i < index.length; i++)
            out->items[i] = row_at(rows, index.items[i]);
        return pl_vm_force(vm, *out, out);
    }
    if (!pl_vm_slice_plain(vm, rows, index.items, &rows))
        return false;
    if (rows.length)
        return pl_vm_force(vm, rows, out);
    pl_registry *registry = vm->tracer->registry;
    type.shape.dim[0] = 0;
    int32_t empty =
        pl_registry_type(registry, type.kind == PL_TYPE_INDEX ? type.kind : PL_TYPE_FLOAT, &type.shape, type.vocab);
    empty = pl_type_freed(registry, empty, type.free | 1);
    *out = type.kind == PL_TYPE_INDEX && type.vocab >= 0
               ? pl_vm_tensor(vm, pl_graph_entries(vm->graph, empty, NULL, vm->err))
               : pl_vm_tensor(vm, pl_graph_data(vm->graph, vm->example, empty, NULL, NULL));
    return true;
}

/* Whether x[a:b, j] or x[0, j] is one of many, and so should come from the rows of x's transpose. */
static bool goes_by_columns(pl_vm *vm, const pl_value *args, int count, const int32_t *inputs)
{
    if (count < 3 || args[0].kind != PL_TENSOR || args[2].kind != PL_NUMBER || inputs[2] < 0 ||
        !(args[1].kind == PL_SLICE || (args[1].kind == PL_NUMBER && inputs[1] < 0)) || pl_vm_is_open(vm, args[0]))
        return false;
    const pl_type *type = pl_vm_type(vm, args[0]);
    if (type->shape.rank < 2 || (is_ellipsis(args[1]) && (type->shape.rank > 2 || count > 3)) ||
        pl_model_size_unknown(vm->tracer->model, type->shape.dim[1]) ||
        !(type->free & 2 || type->shape.dim[1] >= LEAST_UNSTACKED) || !picks_few(args[2], (double)type->shape.dim[1]))
        return false;
    const pl_value *known = pl_vm_recall(vm, columns_key(args[0]));
    double picks = !known ? 1 : known->kind == PL_NUMBER ? known->number + 1 : INFINITY;
    if (picks <= MOST_PICKS)
        pl_vm_remember(vm, columns_key(args[0]), pl_number(picks));
    return picks > MOST_PICKS;
}

static bool take_column(pl_vm *vm, pl_value tensor, pl_value index, pl_value *out)
{
    pl_value turned = *pl_vm_recall(vm, columns_key(tensor));
    if (turned.kind == PL_NUMBER) {
        int32_t transpose = pl_builtin_find(vm->tracer->registry, pl_str_of("transpose"));
        pl_build_mark mark = pl_build_begin(vm);
        bool ok = pl_build_value(vm, tensor);
        for (int axis = 0; ok && axis < pl_vm_type(vm, tensor)->shape.rank; axis++)
            ok = pl_build_static(vm, pl_number(axis < 2 ? !axis : axis));
        if (!ok || !pl_build_group(vm, PL_FORM_BUILTIN, transpose, mark.parts) ||
            !pl_build_end(vm, mark, true, &turned) || !pl_vm_force(vm, turned, &turned))
            return false;
        pl_vm_remember(vm, columns_key(tensor), turned);
    }
    return take_rows(vm, turned, index, out);
}

/* The axes that a subscript passes. */
static int axes_of(const pl_vm *vm, const pl_value *args, int count, int first, int which)
{
    if (!is_ellipsis(args[which]) || !pl_is_tensor(args[0]))
        return args[which].kind != PL_NULL;
    int left = (int)pl_vm_type(vm, args[0])->shape.rank;
    for (int i = first; i < count; i++)
        left -= i != which && args[i].kind != PL_NULL;
    return PL_MAX(left, 0);
}

/* Such a subscript is compiled for the length at hand, which refuses a bad index now and not when the call runs. */
static bool needs_real_length(const pl_vm *vm, pl_value tensor, int axis, pl_value index)
{
    const pl_type *type = pl_is_tensor(tensor) ? pl_vm_type(vm, tensor) : NULL;
    if (!type || axis >= type->shape.rank || !(type->free >> axis & 1))
        return false;
    double length = (double)type->shape.dim[axis];
    if (index.kind == PL_SLICE)
        return index.items[2].kind != PL_NULL && (index.items[0].kind != PL_NULL || index.items[1].kind != PL_NULL);
    return index.kind == PL_NUMBER && (index.number >= length || index.number < -length);
}

/* Whether the first index is a list that a later one pairs up with. */
static bool pairs_up(const pl_value *args, int count)
{
    bool pairs = false;
    for (int i = 2; args[1].kind == PL_LIST && i < count; i++)
        pairs |= pl_is_sequence(args[i]) || pl_is_tensor(args[i]);
    return pairs;
}

/* The indices are the last of the instruction's inputs. */
bool pl_vm_subscript(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    const int32_t *inputs = vm->at->inputs + (vm->at->count - count);
    int first = 1;
    bool turned = goes_by_columns(vm, args, count, inputs);
    if (turned) {
        if (!take_column(vm, args[0], args[2], &args[0]))
            return false;
        args[++first] = args[1];
    } else if (!pairs_up(args, count) && goes_by_rows(vm, args[0], args[1], inputs[1] < 0)) {
        if (!take_rows(vm, args[0], args[1], out))
            return false;
        if (count == 2)
            return true;
        if (args[1].kind == PL_NUMBER) {
            args[1] = *out;
            return pl_vm_subscript(vm, args + 1, count - 1, out);
        }
        static const pl_value absent[3];
        args[0] = *out;
        args[1] = (pl_value){.kind = PL_SLICE, .excess = PL_WRITTEN, .length = 3, .object = absent};
    }
    pl_build_mark mark = pl_build_begin(vm);
    bool ok = pl_build_value(vm, args[0]);
    bool fixed = false;
    for (int i = first, axis = 0; ok && i < count; axis += axes_of(vm, args, count, first, i++)) {
        fixed |= needs_real_length(vm, args[0], axis, args[i]);
        ok = add_index(vm, args[0], axis, args[i], inputs[i - (turned && i == first)] < 0);
    }
    return ok && (!fixed || pl_build_fix(vm, mark.parts)) && pl_build_end_builtin(vm, mark, args, count, out);
}
