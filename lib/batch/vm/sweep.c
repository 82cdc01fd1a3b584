/* An example that truncates may be a whole corpus, so a truncation is also when its dead values are dropped. What the
 * registers still reach is copied to the spare arena. Shared parts are copied again, and if that gains too little, the
 * copy is given up. */
#include "batch/vm/vm.h"

enum { LEAST_SWEPT = 128 << 10 };

pl_value pl_vm_duplicate(pl_arena *arena, pl_value whole)
{
    pl_value copy = whole;
    if (whole.kind == PL_RECORD)
        copy = pl_record_of(arena, whole.record->keys, whole.length);
    else
        copy.items = pl_take(arena, pl_value, whole.length);
    for (uint32_t i = 0; i < whole.length; i++)
        pl_parts(copy)[i] = pl_parts(whole)[i];
    return copy;
}

/* Makes `*roots` a copy that rests on nothing in the VM's `values` and regions. */
static bool copy_live(pl_vm *vm, pl_value *roots, size_t most_bytes)
{
    *roots = pl_vm_duplicate(&vm->spare, *roots);
    vm->cursors.count = 0;
    pl_vm_visit_parts(vm, *roots);
    for (pl_value *part; vm->spare.held <= most_bytes && (part = pl_vm_visit_next(vm));) {
        if (part->kind == PL_LAZY) { /* from an earlier generation, so any use is an error */
            *part =
                (pl_tensor){.kind = PL_TENSOR, .type = PL_FLOAT_TYPE, .generation = (uint32_t)vm->generation - 1}.value;
        } else if (!pl_has_parts(*part) && part->kind != PL_SLICE) {
            continue;
        } else if (!part->length || pl_arena_holds(&vm->values, part->object) || pl_vm_has_room(vm, *part)) {
            *part = pl_vm_duplicate(&vm->spare, *part);
            pl_vm_visit_parts(vm, *part);
        }
    }
    return vm->spare.held <= most_bytes;
}

static pl_value as_list(pl_value *items, size_t count)
{
    return (pl_value){.kind = PL_LIST, .length = (uint32_t)count, .items = items};
}

void pl_vm_sweep(pl_vm *vm)
{
    size_t held = vm->values.held + vm->region_bytes;
    if (held < PL_MAX(vm->next_sweep, (size_t)LEAST_SWEPT))
        return;
    pl_value registers = as_list(vm->registers.at, vm->registers.count);
    pl_value gathered = as_list(vm->gathered.at, vm->gathered.count);
    vm->next_sweep = 2 * held;
    if (copy_live(vm, &registers, held / 2) && copy_live(vm, &gathered, held / 2)) {
        vm->registers.count = vm->gathered.count = 0;
        pl_append(&vm->registers, registers.items, registers.length);
        pl_append(&vm->gathered, gathered.items, gathered.length);
        pl_arena old = vm->values;
        vm->values = vm->spare;
        vm->spare = old;
        pl_vm_empty_regions(vm);
        vm->next_sweep = 4 * vm->values.held;
    }
    pl_arena_reset(&vm->spare);
}
