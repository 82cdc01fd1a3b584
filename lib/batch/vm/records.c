/* Records whose keys are computed, and the functions on records. */
#include "base/hash.h"
#include "batch/vm/vm.h"

typedef struct {
    const pl_str *keys;
    pl_str wanted;
} key_search;

static bool is_key(const void *context, int32_t item)
{
    const key_search *search = context;
    return pl_str_equal(search->keys[item], search->wanted);
}

/* A key that comes again keeps its place, and takes the later value. */
static void set_field(pl_hash_table *places, pl_str *keys, pl_value *record, pl_str key, pl_value value)
{
    int32_t place = pl_hash_add(places, pl_hash_bytes(key.at, key.length), is_key, &(key_search){keys, key},
                                (int32_t)record->length);
    record->length += (uint32_t)place == record->length;
    keys[place] = key;
    record->record->fields[place] = value;
}

static bool check_key(pl_vm *vm, pl_value key)
{
    return key.kind == PL_STRING || pl_vm_fail(vm, "a record's key must be a string, not %s%s", pl_kind_name(key),
                                               pl_is_numeric(key) ? "; write str(key)" : "");
}

static bool check_pairs(pl_vm *vm, pl_value pairs)
{
    if (!pl_is_sequence(pairs))
        return pl_vm_fail(vm, "expected a record or a list of (key, value), not %s", pl_kind_name(pairs));
    for (uint32_t i = 0; i < pairs.length; i++) {
        if (!pl_is_sequence(pairs.items[i]) || pairs.items[i].length != 2)
            return pl_vm_fail(vm, "expected a list of (key, value), but item %u is not a pair", i);
        if (!check_key(vm, pairs.items[i].items[0]))
            return false;
    }
    return true;
}

PL_NATIVE(pl_vm_dict)
{
    size_t most = 0;
    for (int i = 0; i < count; i++) {
        if (args[i].kind != PL_RECORD && !check_pairs(vm, args[i]))
            return false;
        most += args[i].length;
    }
    if (!pl_vm_afford(vm, (double)most * (sizeof(pl_str) + sizeof(pl_value))))
        return false;
    pl_str *keys = pl_take(&vm->lasting, pl_str, most);
    *out = pl_record_of(&vm->values, keys, most);
    out->length = 0;
    pl_hash_table places = {0};
    pl_hash_reserve(&places, most);
    for (const pl_value *from = args; from < args + count; from++)
        for (uint32_t i = 0; i < from->length; i++)
            if (from->kind == PL_RECORD)
                set_field(&places, keys, out, from->record->keys[i], from->record->fields[i]);
            else
                set_field(&places, keys, out, pl_value_text(from->items[i].items[0]), from->items[i].items[1]);
    pl_hash_free(&places);
    return true;
}

static bool need_record(pl_vm *vm, pl_value value)
{
    return value.kind == PL_RECORD ||
           pl_vm_fail(vm, "%s needs a record, not %s", vm->at->node->text.at, pl_kind_name(value));
}

PL_NATIVE(pl_vm_keys)
{
    return need_record(vm, args[0]) && pl_vm_items(vm, args[0], out);
}

PL_NATIVE(pl_vm_values)
{
    if (!need_record(vm, args[0]) || !pl_vm_list(vm, args[0].length, out))
        return false;
    for (uint32_t i = 0; i < out->length; i++)
        out->items[i] = args[0].record->fields[i];
    return true;
}

PL_NATIVE(pl_vm_pairs)
{
    pl_value both[2];
    return pl_vm_keys(vm, args, 1, &both[0]) && pl_vm_values(vm, args, 1, &both[1]) && pl_vm_zip(vm, both, 2, out);
}

PL_NATIVE(pl_vm_get)
{
    if (!need_record(vm, args[0]) || !check_key(vm, args[1]))
        return false;
    const pl_value *field = pl_field(args[0], pl_value_text(args[1]));
    if (field || count == 3)
        *out = field ? *field : args[2];
    return true;
}
