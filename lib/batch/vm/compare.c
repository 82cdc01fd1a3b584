/* Equality, order and membership, to any depth. A tensor inside a list or a tuple is read. */
#include "batch/vm/vm.h"

#include <math.h>

enum { BYTES_A_STEP = 256 }; /* so that an endless loop over long strings meets the limit soon */

static double order_of(double a, double b)
{
    return a == b ? 0 : a - b;
}

/* The bytes of UTF-8 sort as its code points do. */
static double text_order(pl_vm *vm, pl_value a, pl_value b)
{
    size_t shared = PL_MIN(a.length, b.length);
    vm->steps += (int64_t)(shared / BYTES_A_STEP);
    int order = shared ? memcmp(a.text, b.text, shared) : 0;
    return order ? order : order_of(a.length, b.length);
}

/* The strings that a model names are sure to have entries of their own, even before a vocabulary is built. */
static bool is_named_entry(const pl_vm *vm, pl_value value)
{
    if (value.kind != PL_ENTRY)
        return false;
    pl_each(text, &vm->tracer->model->vocabs.at[value.length].required)
        if (pl_str_equal(*text, *(const pl_str *)value.object))
            return true;
    return false;
}

/* Leaves what is inside two lists or records to a new cursor. */
static bool compare_surface(pl_vm *vm, pl_value a, pl_value b, bool needs_order, double *order)
{
    *order = 0;
    if (!needs_order && is_named_entry(vm, a) && is_named_entry(vm, b) && a.length == b.length) {
        *order = !pl_str_equal(*(const pl_str *)a.object, *(const pl_str *)b.object);
    } else if (pl_is_numeric(a) && pl_is_numeric(b)) {
        double left;
        double right;
        if (!pl_vm_number(vm, a, "what is compared", &left) || !pl_vm_number(vm, b, "what is compared", &right))
            return false;
        *order = left == right && isfinite(left) ? a.excess - b.excess : order_of(left, right);
    } else if (a.kind == PL_STRING && b.kind == PL_STRING) {
        *order = text_order(vm, a, b);
    } else if ((a.kind == PL_ENTRY && b.kind == PL_STRING) || (a.kind == PL_STRING && b.kind == PL_ENTRY)) {
        return pl_vm_fail(vm, "an entry cannot be compared with a string here; write VOCAB[string]");
    } else if (needs_order && !(a.kind == b.kind && (pl_is_sequence(a) || vm->cursors.count))) {
        return pl_vm_fail(vm, "there is no order between %s and %s", pl_kind_name(a), pl_kind_name(b));
    } else if (a.kind != b.kind || (pl_has_parts(a) && !needs_order && a.length != b.length)) {
        *order = NAN;
    } else if (pl_has_parts(a)) {
        pl_push(&vm->cursors, (pl_vm_cursor){.whole = a, .other = b});
    }
    return true;
}

bool pl_vm_compare(pl_vm *vm, pl_value a, pl_value b, bool needs_order, double *order)
{
    vm->cursors.count = 0;
    bool ok = pl_vm_step(vm) && compare_surface(vm, a, b, needs_order, order);
    while (ok && *order == 0 && vm->cursors.count) {
        pl_vm_cursor *cursor = &pl_last(&vm->cursors);
        uint32_t i = cursor->next++;
        a = cursor->whole;
        b = cursor->other;
        if (i == PL_MIN(a.length, b.length)) {
            *order = order_of(a.length, b.length);
            vm->cursors.count--;
            continue;
        }
        const pl_value *match = a.kind == PL_RECORD ? pl_field(b, a.record->keys[i]) : &b.items[i];
        *order = NAN;
        ok = !match || (pl_vm_step(vm) && compare_surface(vm, pl_parts(a)[i], *match, needs_order, order));
    }
    return ok;
}

static bool contains_text(pl_vm *vm, pl_value whole, pl_value text, bool *found)
{
    const pl_names *entries;
    if (text.kind != PL_STRING)
        return pl_vm_fail(vm, "'in' %s needs a string, not %s", pl_kind_name(whole), pl_kind_name(text));
    vm->steps += (whole.kind == PL_STRING ? whole.length : text.length) / BYTES_A_STEP;
    if (whole.kind == PL_STRING)
        *found = !text.length || (whole.length && memmem(whole.text, whole.length, text.text, text.length));
    else if (pl_vm_vocab(vm, whole, &entries))
        *found = !entries || pl_names_find(entries, pl_value_text(text)) >= 0;
    else
        return false;
    return true;
}

bool pl_vm_contains(pl_vm *vm, pl_value whole, pl_value item, bool *found)
{
    *found = false;
    if (whole.kind == PL_STRING || whole.kind == PL_VOCAB)
        return contains_text(vm, whole, item, found);
    if (whole.kind == PL_RECORD) {
        *found = item.kind == PL_STRING && pl_field(whole, pl_value_text(item));
        return true;
    }
    if (!pl_is_sequence(whole))
        return pl_vm_fail(vm, "'in' needs a list, a string or a record on its right, not %s", pl_kind_name(whole));
    for (uint32_t i = 0; i < whole.length && !*found; i++) {
        double order;
        if (!pl_vm_compare(vm, item, whole.items[i], false, &order))
            return false;
        *found = order == 0;
    }
    return true;
}

/* Merges the sorted runs from[0 .. middle) and from[middle .. end). */
static bool merge(pl_vm *vm, const pl_value *from, size_t middle, size_t end, bool descending, pl_value *to)
{
    for (size_t left = 0, right = middle; left < middle || right < end;) {
        bool take_right = left == middle;
        if (left < middle && right < end) {
            double order;
            if (!pl_vm_compare(vm, from[right], from[left], true, &order))
                return false;
            take_right = descending ? order > 0 : order < 0;
        }
        *to++ = from[take_right ? right++ : left++];
    }
    return true;
}

/* Not qsort, which is not stable and cannot be stopped when a comparison fails or pauses. */
bool pl_vm_sort(pl_vm *vm, pl_value list, bool descending)
{
    size_t length = list.length;
    pl_reserve(&vm->gathered, vm->gathered.count + length);
    pl_value *before = vm->gathered.at + vm->gathered.count;
    for (size_t run = 1; run < length; run *= 2) {
        memcpy(before, list.items, length * sizeof *before);
        for (size_t i = 0; i + run < length; i += 2 * run)
            if (!merge(vm, before + i, run, PL_MIN(2 * run, length - i), descending, list.items + i))
                return false;
    }
    return true;
}
