/* Fields, items and slices of plain values, and the lengths and rows of anything. */
#include "base/range.h"
#include "batch/vm/vm.h"

enum { MOST_FIELDS_LISTED = 24 };

bool pl_vm_field(pl_vm *vm, pl_value record, pl_str key, const pl_value **field)
{
    if (record.kind != PL_RECORD)
        return pl_vm_fail(vm, "the field '%.*s' needs a record, not %s", PL_STR_ARG(key), pl_kind_name(record));
    *field = pl_field(record, key);
    if (*field)
        return true;
    vm->text.count = 0;
    pl_printf(&vm->text, record.length ? "its fields are " : "it has none");
    for (uint32_t i = 0; i < PL_MIN(record.length, MOST_FIELDS_LISTED); i++)
        pl_printf(&vm->text, "%s%.*s", i ? ", " : "", PL_STR_ARG(record.record->keys[i]));
    return pl_vm_fail(vm, "the record has no field '%.*s'; %s%s", PL_STR_ARG(key), vm->text.at,
                      record.length > MOST_FIELDS_LISTED ? ", ..." : "");
}

bool pl_vm_tensor_field(pl_vm *vm, pl_value tensor, pl_value *out)
{
    pl_str key = vm->at->node->text;
    int64_t length;
    if (pl_str_is(key, "T"))
        return pl_vm_apply_to_operands(vm, &tensor, 1, out);
    if (!pl_str_is(key, "shape"))
        return pl_vm_fail(vm, "a tensor has the fields T and shape, but not '%s'", key.at);
    if (pl_vm_is_open(vm, tensor))
        return pl_vm_length(vm, tensor, &length); /* which says why it has none */
    pl_shape shape = pl_vm_type(vm, tensor)->shape;
    *out = pl_list(&vm->values, (size_t)shape.rank);
    out->kind = PL_TUPLE;
    for (int i = 0; i < shape.rank; i++) {
        if (pl_model_size_unknown(vm->tracer->model, shape.dim[i]))
            return pl_vm_stop(vm, PL_VM_UNKNOWN);
        out->items[i] = pl_number((double)shape.dim[i]);
    }
    return true;
}

bool pl_vm_length(pl_vm *vm, pl_value value, int64_t *length)
{
    *length = value.length;
    if (value.kind == PL_STRING) {
        *length = (int64_t)pl_vm_characters(vm, value);
    } else if (value.kind == PL_VOCAB) {
        return pl_vm_whole(vm, value, "a length", length);
    } else if (pl_vm_is_open(vm, value)) {
        return pl_vm_lacks_shape(vm);
    } else if (pl_is_tensor(value)) {
        const pl_shape *shape = &pl_vm_type(vm, value)->shape;
        if (!shape->rank)
            return pl_vm_fail(vm, "expected a list or a tensor with rows, not a single number");
        *length = shape->dim[0];
        return !pl_model_size_unknown(vm->tracer->model, *length) || pl_vm_stop(vm, PL_VM_UNKNOWN);
    } else if (!pl_has_parts(value)) {
        return pl_vm_fail(vm, "expected a list, a string or a record, not %s", pl_kind_name(value));
    }
    return true;
}

bool pl_vm_items(pl_vm *vm, pl_value value, pl_value *items)
{
    if (pl_is_sequence(value)) {
        *items = value;
        return true;
    }
    if (value.kind == PL_STRING)
        return pl_vm_chars(vm, value, items);
    if (pl_is_tensor(value))
        return pl_vm_rows(vm, value, items);
    int64_t length;
    if (!pl_vm_length(vm, value, &length) || !pl_vm_list(vm, (double)length, items))
        return false;
    bool ok = true;
    for (int64_t i = 0; ok && i < length; i++) {
        if (value.kind == PL_RECORD)
            items->items[i] = pl_string(value.record->keys[i]);
        else
            ok = pl_vm_entry_text(vm, (int32_t)value.length, (double)i, &items->items[i]);
    }
    return ok;
}

static bool index_vocab(pl_vm *vm, pl_value vocab, pl_value index, pl_value *out)
{
    double number;
    if (index.kind != PL_STRING)
        return pl_vm_number(vm, index, "a vocabulary's index", &number) &&
               pl_vm_entry_text(vm, (int32_t)vocab.length, number, out);
    pl_str *text = pl_take(&vm->lasting, pl_str, 1);
    *text = pl_value_text(index);
    *out = (pl_value){.kind = PL_ENTRY, .length = vocab.length, .object = text};
    return true;
}

static bool index_record(pl_vm *vm, pl_value record, pl_value key, pl_value *out)
{
    const pl_value *field;
    if (key.kind != PL_STRING)
        return pl_vm_fail(vm, "a record's index must be a string, not %s", pl_kind_name(key));
    if (!pl_vm_field(vm, record, pl_value_text(key), &field))
        return false;
    *out = *field;
    return true;
}

static bool length_to_index(pl_vm *vm, pl_value whole, int64_t *length)
{
    if (!pl_is_sequence(whole) && whole.kind != PL_STRING)
        return pl_vm_fail(vm, "expected a list, a string or a tensor to index, not %s", pl_kind_name(whole));
    return pl_vm_length(vm, whole, length);
}

static bool index_once(pl_vm *vm, pl_value whole, pl_value index, pl_value *out)
{
    if (whole.kind == PL_RECORD)
        return index_record(vm, whole, index, out);
    if (whole.kind == PL_VOCAB)
        return index_vocab(vm, whole, index, out);
    int64_t length;
    int64_t place;
    if (!length_to_index(vm, whole, &length) || !pl_vm_whole(vm, index, "an index", &place))
        return false;
    if (place < -length || place >= length)
        return pl_vm_fail(vm, "index %lld is out of range for %s of length %lld", (long long)place, pl_kind_name(whole),
                          (long long)length);
    size_t i = (size_t)(place < 0 ? place + length : place);
    *out = whole.kind == PL_STRING ? pl_vm_substring(vm, whole, i, i + 1) : whole.items[i];
    return true;
}

bool pl_vm_index(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    bool sliced = false;
    for (int i = 1; i < count; i++)
        sliced |= args[i].kind == PL_SLICE;
    for (int i = 0; i + 1 < count; i++) {
        if (pl_is_tensor(args[i]) || pl_is_open_number(args[i]) || sliced)
            return pl_vm_subscript(vm, args + i, count - i, out);
        if (!index_once(vm, args[i], args[i + 1], out))
            return false;
        args[i + 1] = *out;
    }
    return true;
}

/* An absent bound leaves `place` as it is. Going backwards, -1 is the place before the first item. */
static bool slice_bound(pl_vm *vm, pl_value bound, int64_t length, int64_t step, int64_t *place)
{
    if (bound.kind == PL_NULL)
        return true;
    if (!pl_vm_whole(vm, bound, "a slice's bound", place))
        return false;
    *place = pl_slice_place(*place, length, step);
    return true;
}

static bool strided(pl_vm *vm, pl_value whole, int64_t start, int64_t step, int64_t count, pl_value *out)
{
    pl_value items;
    pl_value picked;
    if (!pl_vm_items(vm, whole, &items) || !pl_vm_list(vm, (double)count, &picked))
        return false;
    for (int64_t i = 0; i < count; i++)
        picked.items[i] = items.items[start + i * step];
    picked.kind = items.kind;
    *out = whole.kind == PL_STRING ? pl_string(pl_str_of("")) : picked;
    for (int64_t i = 0; whole.kind == PL_STRING && i < count; i++)
        if (!pl_vm_join_text(vm, *out, picked.items[i], out))
            return false;
    return true;
}

bool pl_vm_slice(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    (void)count;
    if (!pl_is_tensor(args[0]) && !pl_is_open_number(args[0]))
        return pl_vm_slice_plain(vm, args[0], args + 1, out);
    pl_value slice = {
        .kind = PL_SLICE, .excess = pl_written_bounds(vm->at->inputs + 1), .length = 3, .items = args + 1};
    return pl_vm_subscript(vm, (pl_value[]){args[0], slice}, 2, out);
}

bool pl_vm_slice_plain(pl_vm *vm, pl_value whole, const pl_value *bounds, pl_value *out)
{
    int64_t length;
    int64_t step = 1;
    if (!length_to_index(vm, whole, &length) ||
        (bounds[2].kind != PL_NULL && !pl_vm_whole(vm, bounds[2], "a slice's step", &step)))
        return false;
    if (!step)
        return pl_vm_fail(vm, "a slice's step cannot be 0");
    int64_t start = step < 0 ? length - 1 : 0;
    int64_t stop = step < 0 ? -1 : length;
    if (!slice_bound(vm, bounds[0], length, step, &start) || !slice_bound(vm, bounds[1], length, step, &stop))
        return false;
    if (step != 1)
        return strided(vm, whole, start, step, pl_range_count(start, stop, step), out);
    stop = PL_MAX(start, stop);
    if (whole.kind == PL_STRING)
        *out = pl_vm_substring(vm, whole, (size_t)start, (size_t)stop);
    else
        *out = (pl_value){.kind = whole.kind, .length = (uint32_t)(stop - start), .items = whole.items + start};
    return true;
}
