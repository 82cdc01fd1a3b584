/* What leaves a def: outputs, losses, metrics, and strings for vocabularies. */
#include "batch/vm/vm.h"

#include <math.h>

static const char *scalar_name(pl_emit_kind kind)
{
    return kind == PL_EMIT_LOSS ? "a loss" : "a metric";
}

static bool emit_tensor(pl_vm *vm, pl_emit_kind kind, pl_value value)
{
    pl_value tensor;
    if (!pl_vm_force(vm, value, &tensor))
        return false;
    return (kind != PL_EMIT_LOSS || pl_vm_check_scalar(vm, tensor, scalar_name(kind))) &&
           pl_vm_add_emit(vm, kind, pl_as_tensor(tensor).slot);
}

static bool emit_text(pl_vm *vm, pl_emit_kind kind, pl_str text)
{
    size_t known = vm->graph->texts.names.count;
    int32_t number = pl_names_add(&vm->graph->texts, text);
    vm->graph_bytes += (size_t)number == known ? text.length : 0;
    return pl_vm_add_emit(vm, kind, number);
}

/* Rounding is expected of a fraction, but not of an identifier or a count. */
static bool fits_float(pl_value value)
{
    return !isfinite(value.number) || value.number != floor(value.number) ||
           (!value.excess && (float)value.number == value.number);
}

/* Whether a list is better written as a tensor than as JSON. */
static bool is_tensor_row(pl_vm *vm, pl_value list, bool *tensor)
{
    bool exact = true;
    pl_shape shape;
    *tensor = true;
    pl_vm_visit(vm, &list);
    for (const pl_value *part; (part = pl_vm_visit_next(vm));) {
        if (part->kind >= PL_FIRST_TRACER_KIND)
            return true;
        if (!pl_vm_step(vm))
            return false;
        if (pl_is_sequence(*part) && part->length)
            pl_vm_visit_parts(vm, *part);
        else
            exact &= part->kind == PL_NUMBER && fits_float(*part);
    }
    *tensor = exact && pl_vm_is_data(list, &shape);
    return true;
}

static bool emit_output(pl_vm *vm, pl_value value)
{
    if (value.kind == PL_BOOL)
        return pl_vm_add_emit(vm, PL_EMIT_BOOL, value.number != 0);
    if (value.kind == PL_STRING)
        return emit_text(vm, PL_EMIT_TEXT, pl_value_text(value));
    bool tensor = value.kind == PL_NUMBER ? fits_float(value) : pl_is_numeric(value);
    if (pl_is_sequence(value) && !is_tensor_row(vm, value, &tensor))
        return false;
    if (tensor)
        return emit_tensor(vm, PL_EMIT_TENSOR, value);
    return pl_vm_json(vm, value) && emit_text(vm, PL_EMIT_JSON, (pl_str){vm->text.at, vm->text.count});
}

bool pl_vm_emit(pl_vm *vm, pl_value value)
{
    pl_emit_kind kind = (pl_emit_kind)vm->at->b;
    if (kind == PL_EMIT_TENSOR)
        return emit_output(vm, value);
    if (!pl_is_numeric(value))
        return pl_vm_fail(vm, "%s must be one number, not %s", scalar_name(kind), pl_kind_name(value));
    return emit_tensor(vm, kind, value);
}

bool pl_vm_collect(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    (void)count, (void)out;
    if (args[0].kind != PL_VOCAB)
        return pl_vm_fail(vm, "collect needs a vocabulary first, not %s", pl_kind_name(args[0]));
    pl_vm_visit(vm, &args[1]);
    for (const pl_value *part; (part = pl_vm_visit_next(vm));) {
        if (!pl_vm_step(vm))
            return false;
        if (pl_is_sequence(*part)) {
            pl_vm_visit_parts(vm, *part);
        } else if (part->kind != PL_STRING) {
            return pl_vm_fail(vm, "collect needs strings, not %s", pl_kind_name(*part));
        } else if (!vm->tracer->model->bound) {
            vm->graph_bytes += sizeof(pl_slot);
            pl_graph_entry(vm->graph, (int32_t)args[0].length, pl_value_text(*part), vm->err);
        }
    }
    return true;
}
