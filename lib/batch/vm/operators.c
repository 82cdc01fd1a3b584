/* The operators of defs, as Python means them. With a tensor on either side they build a tensor expression. */
#include "batch/vm/vm.h"
#include "model/lang/constant.h"

#include <math.h>

/* Takes the sign of the divisor. */
static double remainder_of(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest + 0.0;
}

bool pl_vm_arithmetic(pl_action action, double a, double b, double *out, pl_error *err)
{
    bool divides = action >= PL_DO_DIVIDE && action <= PL_DO_REMAINDER;
    if ((divides && b == 0) || (action == PL_DO_POWER && a == 0 && b < 0))
        return pl_fail(err, "division by zero");
    switch (action) {
    case PL_DO_ADD:
        *out = a + b;
        return true;
    case PL_DO_SUBTRACT:
        *out = a - b;
        return true;
    case PL_DO_MULTIPLY:
        *out = a * b;
        return true;
    case PL_DO_DIVIDE:
        *out = a / b;
        return true;
    case PL_DO_FLOOR_DIVIDE:
        *out = rint((a - remainder_of(a, b)) / b);
        return true;
    case PL_DO_REMAINDER:
        *out = remainder_of(a, b);
        return true;
    case PL_DO_POWER:
        *out = pow(a, b);
        return true;
    default:
        return pl_fail(err, "'@' needs vectors or matrices, not two numbers");
    }
}

static bool make_exact(pl_vm *vm, pl_action action, const pl_value *args, pl_value *out)
{
    static const char *const signs[] = {
        [PL_DO_ADD] = "+",           [PL_DO_SUBTRACT] = "-",  [PL_DO_MULTIPLY] = "*", [PL_DO_DIVIDE] = "/",
        [PL_DO_FLOOR_DIVIDE] = "//", [PL_DO_REMAINDER] = "%", [PL_DO_POWER] = "**"};
    return pl_make_exact(pl_str_of(signs[action]), args[0], args[1], out, vm->err);
}

bool pl_vm_truth(pl_vm *vm, pl_value value, bool *truth)
{
    double number = value.kind == PL_NULL ? 0 : value.length;
    if (pl_is_numeric(value) && !pl_vm_number(vm, value, "a condition", &number))
        return false;
    *truth = number != 0;
    return true;
}

static bool is_repeatable(pl_value value)
{
    return pl_is_sequence(value) || value.kind == PL_STRING;
}

static bool repeat(pl_vm *vm, pl_value unit, pl_value times, pl_value *out)
{
    int64_t count;
    if (!pl_vm_whole(vm, times, "a count of repeats", &count))
        return false;
    count = unit.length ? PL_MAX(count, 0) : 0;
    size_t bytes = unit.length * (unit.kind == PL_STRING ? 1 : sizeof(pl_value));
    if (!pl_vm_afford(vm, (double)bytes * (double)count))
        return false;
    char *copies = pl_take(unit.kind == PL_STRING ? &vm->lasting : &vm->values, char, bytes *(size_t)count);
    for (size_t i = 0; i < (size_t)count; i++)
        memcpy(copies + i * bytes, unit.object, bytes);
    *out = (pl_value){.kind = unit.kind, .length = unit.length * (uint32_t)count, .object = copies};
    return true;
}

static bool mismatch(pl_vm *vm, const pl_value *args)
{
    return pl_vm_fail(vm, "'%s' does not apply to %s and %s", vm->at->node->text.at, pl_kind_name(args[0]),
                      pl_kind_name(args[1]));
}

static bool calculate(pl_vm *vm, pl_action action, pl_value *args, pl_value *out)
{
    pl_value a = args[0];
    pl_value b = args[1];
    if (action == PL_DO_MATMUL && (pl_is_sequence(a) || pl_is_sequence(b) || pl_is_open_number(a)))
        return pl_vm_apply(vm, args, 2, out);
    if (pl_is_numeric(a) && pl_is_numeric(b)) {
        double left;
        double right;
        *out = pl_derived(pl_number(0), args, 2);
        if (!pl_vm_number(vm, a, "a number", &left) || !pl_vm_number(vm, b, "a number", &right) ||
            !pl_vm_arithmetic(action, left, right, &out->number, vm->err))
            return false;
        if (!(fabs(left) + fabs(right) + fabs(out->number) < 0x1p53) && !make_exact(vm, action, args, out))
            return false;
        out->origin |= pl_vm_derive_operator(vm, action, args, left, right, out->number);
        return true;
    }
    if (action == PL_DO_ADD && a.kind == b.kind && is_repeatable(a))
        return a.kind == PL_STRING ? pl_vm_join_text(vm, a, b, out) : pl_vm_join(vm, a, b, out);
    if (action == PL_DO_MULTIPLY && is_repeatable(a) && pl_is_numeric(b))
        return repeat(vm, a, b, out);
    if (action == PL_DO_MULTIPLY && is_repeatable(b) && pl_is_numeric(a))
        return repeat(vm, b, a, out);
    pl_shape shape;
    if ((pl_is_open_number(a) && pl_vm_is_data(b, &shape)) || (pl_is_open_number(b) && pl_vm_is_data(a, &shape)))
        return pl_vm_apply(vm, args, 2, out);
    return mismatch(vm, args);
}

static bool compare(pl_vm *vm, pl_action action, const pl_value *args, pl_value *out)
{
    double order;
    if (!pl_vm_compare(vm, args[0], args[1], action != PL_DO_EQUAL && action != PL_DO_NOT_EQUAL, &order))
        return false;
    *out = pl_derived(pl_bool(pl_holds(action, order, 0)), args, 2);
    return true;
}

static bool unary(pl_vm *vm, pl_value *args, pl_value *out)
{
    if (pl_is_tensor(args[0]))
        return pl_vm_apply(vm, args, 1, out);
    bool truth = false;
    double number = 0;
    bool minus = vm->at->action == PL_DO_NEGATE;
    bool ok = minus ? pl_vm_number(vm, args[0], "the operand of '-'", &number) : pl_vm_truth(vm, args[0], &truth);
    *out = pl_derived(minus ? pl_number(-number) : pl_bool(!truth), args, 1);
    if (minus && args[0].kind == PL_NUMBER && isfinite(number))
        out->excess = (int16_t)-args[0].excess;
    if (minus)
        out->origin |= pl_vm_derive(vm, args, 1, &(double){-1}, 0);
    return ok;
}

static bool on_tensors(pl_vm *vm, pl_action action, pl_value *args, pl_value *out)
{
    pl_value other = args[pl_is_tensor(args[0])];
    pl_shape shape;
    if ((action == PL_DO_EQUAL || action == PL_DO_NOT_EQUAL) && (other.kind == PL_NULL || other.kind == PL_RECORD)) {
        *out = pl_bool(action == PL_DO_NOT_EQUAL);
        return true;
    }
    bool scales = action == PL_DO_MULTIPLY || (action == PL_DO_DIVIDE && !pl_is_tensor(args[0]));
    pl_value tensor = args[!pl_is_tensor(args[0])];
    if (scales && pl_is_open_zero(other) && !pl_vm_type(vm, tensor)->shape.rank) {
        *out = other;
        return true;
    }
    /* Broadcasting would hide the missing brackets of `xs + [x]`. */
    if (action == PL_DO_ADD && pl_is_sequence(other) && !(other.length && pl_vm_is_data(other, &shape)))
        return pl_vm_fail(vm, "'+' does not join a tensor and %s; write xs + [x], or stack(xs) + x",
                          pl_kind_name(other));
    return vm->at->builtin < 0 ? mismatch(vm, args) : pl_vm_apply(vm, args, 2, out);
}

bool pl_vm_operator(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    pl_action action = vm->at->action == PL_DO_APPEND ? PL_DO_ADD : vm->at->action;
    if (count == 1)
        return unary(vm, args, out);
    if (action == PL_DO_IN || action == PL_DO_NOT_IN) {
        bool found = false;
        bool ok = pl_vm_contains(vm, args[1], args[0], &found);
        *out = pl_bool(found == (action == PL_DO_IN));
        return ok;
    }
    if (action == PL_DO_LOGIC && !pl_is_tensor(args[0])) {
        *out = args[1];
        return !vm->at->keep || pl_vm_keep(vm, out);
    }
    if (pl_is_tensor(args[0]) || pl_is_tensor(args[1]))
        return on_tensors(vm, action, args, out);
    return action >= PL_DO_EQUAL ? compare(vm, action, args, out) : calculate(vm, action, args, out);
}
