/* Where a def needs what only a run can tell: computed values, vocabularies, and truncation. */
#include "batch/vm/vm.h"

#include <math.h>

bool pl_vm_vocab(pl_vm *vm, pl_value vocab_or_entry, const pl_names **entries)
{
    *entries = vm->tracer->model->vocabs.at[vocab_or_entry.length].entries;
    return *entries || vm->options.mode == PL_VM_COLLECT || pl_vm_stop(vm, PL_VM_UNKNOWN);
}

bool pl_vm_entry_text(pl_vm *vm, int32_t vocab, double number, pl_value *string)
{
    const pl_names *entries;
    if (!pl_vm_vocab(vm, (pl_value){.length = (uint32_t)vocab}, &entries))
        return false;
    *string = pl_string(pl_str_of(""));
    if (!entries)
        return true;
    if (!(number >= 0 && number < (double)entries->names.count && number == floor(number)))
        return pl_vm_fail(vm, "the vocabulary %s has %zu entries, and none is number %.15g",
                          vm->tracer->model->vocabs.at[vocab].name, entries->names.count, number);
    *string = pl_string(entries->names.at[(size_t)number]);
    return true;
}

static pl_value as_numbers(pl_vm *vm, const float *values, size_t count)
{
    pl_value numbers = pl_list(&vm->values, count);
    for (size_t i = 0; i < count; i++)
        numbers.items[i] = pl_number(values ? values[i] : 0);
    return numbers;
}

/* Reads are kept by slot, as a hash table would leave the cache in a long example. Those of a print stay apart. */
static void keep_read(pl_vm *vm, pl_value tensor, pl_value numbers)
{
    size_t slot = (size_t)pl_as_tensor(tensor).slot;
    if (vm->debug.depth || !numbers.length) {
        pl_vm_remember(vm, tensor, numbers);
        return;
    }
    while (vm->graph->reads.count <= slot)
        pl_push(&vm->graph->reads, NULL);
    vm->graph->reads.at[slot] = numbers.items;
}

static bool find_read(pl_vm *vm, pl_value tensor, int64_t size, pl_value *numbers)
{
    size_t slot = (size_t)pl_as_tensor(tensor).slot;
    if (slot < vm->graph->reads.count && vm->graph->reads.at[slot]) {
        *numbers = (pl_value){.kind = PL_LIST, .length = (uint32_t)size, .items = vm->graph->reads.at[slot]};
        return true;
    }
    const pl_value *known = vm->debug.depth || !size ? pl_vm_recall(vm, tensor) : NULL;
    if (known)
        *numbers = *known;
    return known;
}

bool pl_vm_read(pl_vm *vm, pl_value value, pl_value *numbers)
{
    pl_value tensor;
    if (!pl_vm_force(vm, value, &tensor))
        return false;
    const pl_slot *slot = &vm->graph->slots.at[pl_as_tensor(tensor).slot];
    int64_t size = pl_vm_type(vm, tensor)->size;
    const pl_call *call = slot->source < 0 ? NULL : &vm->graph->calls.at[slot->source];
    const pl_recipe *recipe = call ? vm->tracer->registry->recipes.at[call->recipe] : NULL;
    if (find_read(vm, tensor, size, numbers))
        return true;
    if (call && recipe->form == PL_FORM_SEGMENT && recipe->what == PL_SEGMENT_UNSTACK && size == 1) {
        /* One pause serves all the elements of a vector. */
        if (!pl_vm_read(vm, pl_vm_tensor(vm, vm->graph->operands.at[call->first_operand]), numbers))
            return false;
        numbers->items += pl_as_tensor(tensor).slot - call->first_result;
        numbers->length = 1;
    } else if (slot->source == PL_SLOT_WHOLE) {
        *numbers = as_numbers(vm, &(float){(float)slot->data}, 1);
    } else if (pl_model_size_unknown(vm->tracer->model, size) ||
               (vm->options.mode == PL_VM_AHEAD && (slot->source >= 0 || slot->source <= PL_SLOT_ENTRY))) {
        return pl_vm_stop(vm, PL_VM_UNKNOWN);
    } else if (!pl_vm_afford(vm, (double)size * sizeof(pl_value))) {
        return false;
    } else if (slot->source == PL_SLOT_DATA || slot->source == PL_SLOT_ZERO) {
        *numbers =
            as_numbers(vm, slot->source == PL_SLOT_DATA ? vm->graph->numbers.at + slot->data : NULL, (size_t)size);
    } else {
        vm->reading = tensor;
        vm->awaited.count = 0;
        pl_push(&vm->awaited, pl_as_tensor(tensor).slot);
        return pl_vm_stop(vm, PL_VM_READ);
    }
    return true;
}

static bool read_tensor(pl_vm *vm, pl_value value, const char *purpose, double *number)
{
    pl_value numbers;
    if (!pl_vm_force(vm, value, &value) || !pl_vm_check_scalar(vm, value, purpose) || !pl_vm_read(vm, value, &numbers))
        return false;
    *number = numbers.items[0].number;
    return true;
}

bool pl_vm_number(pl_vm *vm, pl_value value, const char *purpose, double *number)
{
    const pl_names *entries;
    if (pl_is_number(value)) {
        *number = value.number;
        return true;
    }
    if (!pl_is_numeric(value))
        return pl_vm_fail(vm, "%s must be a number, not %s", purpose, pl_kind_name(value));
    if (pl_is_tensor(value))
        return read_tensor(vm, value, purpose, number);
    if (!pl_vm_vocab(vm, value, &entries))
        return false;
    if (value.kind == PL_ENTRY)
        return read_tensor(vm, value, purpose, number);
    *number = entries ? (double)entries->names.count : 2;
    return true;
}

bool pl_vm_whole(pl_vm *vm, pl_value value, const char *purpose, int64_t *whole)
{
    double number;
    if (!pl_vm_number(vm, value, purpose, &number))
        return false;
    if (!(fabs(number) <= 0x1p53))
        return pl_vm_fail(vm, "%s must be a whole number of at most 2^53, not %.15g", purpose, number);
    *whole = (int64_t)number;
    return (double)*whole == number || pl_vm_fail(vm, "%s must be a whole number, not %.15g", purpose, number);
}

static bool is_zero(const pl_vm *vm, pl_value tensor)
{
    return vm->graph->slots.at[pl_as_tensor(tensor).slot].source == PL_SLOT_ZERO;
}

/* Makes `*value` a copy whose tensors can be replaced, and lists those. Zeros need no waiting for. */
static bool carry(pl_vm *vm, pl_value *value)
{
    vm->carried.count = vm->awaited.count = 0;
    pl_vm_visit(vm, value);
    for (pl_value *part; (part = pl_vm_visit_next(vm));) {
        if (pl_has_parts(*part)) {
            if (!pl_vm_afford(vm, (double)part->length * sizeof *part))
                return false;
            *part = pl_vm_duplicate(&vm->values, *part);
            pl_vm_visit_parts(vm, *part);
        } else if (pl_is_tensor(*part)) {
            if (!pl_vm_force(vm, *part, part))
                return false;
            pl_push(&vm->carried, (pl_carried){part, is_zero(vm, *part)});
            if (!is_zero(vm, *part))
                pl_push(&vm->awaited, pl_as_tensor(*part).slot);
        }
    }
    return true;
}

bool pl_vm_truncate(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    if (vm->options.mode == PL_VM_AHEAD)
        return pl_vm_stop(vm, PL_VM_UNKNOWN);
    vm->returned = count == 1 ? args[0] : (pl_value){.kind = PL_TUPLE, .length = (uint32_t)count, .items = args};
    if (vm->options.mode == PL_VM_RUN)
        return carry(vm, &vm->returned) && pl_vm_stop(vm, PL_VM_TRUNCATE);
    *out = count == 1 ? args[0] : pl_vm_duplicate(&vm->values, vm->returned);
    return true;
}

const int32_t *pl_vm_awaited(const pl_vm *vm, size_t *count)
{
    *count = vm->awaited.count;
    return vm->awaited.at;
}

static void finish_truncation(pl_vm *vm, const float *values)
{
    pl_vm_new_generation(vm);
    pl_each(carried, &vm->carried) {
        int32_t type = pl_as_tensor(*carried->tensor).type;
        if (carried->is_zero) {
            *carried->tensor = pl_vm_zero(vm, type);
        } else {
            *carried->tensor = pl_vm_tensor(vm, pl_graph_data(vm->graph, vm->example, type, values, NULL));
            values += vm->tracer->registry->types.at[type]->size;
        }
    }
    vm->registers.at[vm->base + (size_t)vm->at->result] = vm->returned;
    vm->at++;
    pl_vm_sweep(vm);
}

void pl_vm_resume(pl_vm *vm, const float *values)
{
    if (vm->stop != PL_VM_READ) {
        finish_truncation(vm, values);
        return;
    }
    if (vm->reading.kind == PL_TENSOR) {
        size_t size = (size_t)pl_vm_type(vm, vm->reading)->size;
        keep_read(vm, vm->reading, as_numbers(vm, values, size));
        values += size;
    }
    if (vm->debug.marks.count)
        pl_vm_debug_flush(vm, values);
}
