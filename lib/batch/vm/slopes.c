/* Plain arithmetic is done while tracing, so no backward pass sees it. Where it starts from the example's own numbers,
 * its derivatives are noted in the graph, and input gradients flow back through them. */
#include "batch/vm/vm.h"

#include <math.h>

/* The notes that an example may take. Past that, a def that calculates at length loses its slopes, not its speed. */
enum { FIRST_NOTES = 1 << 18, NOTES_AN_INPUT = 16 };

void pl_vm_start_slopes(pl_vm *vm, uint32_t inputs)
{
    vm->last_origin = inputs;
    vm->notes_left = FIRST_NOTES + NOTES_AN_INPUT * (int64_t)inputs;
    vm->lost_origin = 0;
}

static void note(pl_vm *vm, uint32_t source, float slope)
{
    pl_graph *graph = vm->graph;
    pl_slope *last = graph->slopes.count ? &pl_last(&graph->slopes) : NULL;
    if (last && last->example == vm->example && last->slope == slope &&
        (uint32_t)(last->number + last->count) == vm->last_origin && (uint32_t)(last->source + last->count) == source)
        last->count++;
    else
        pl_push(&graph->slopes, (pl_slope){vm->example, (int32_t)vm->last_origin, (int32_t)source, 1, slope});
    vm->notes_left--;
}

uint32_t pl_vm_derive(pl_vm *vm, const pl_value *from, size_t count, const double *slopes, size_t stride)
{
    size_t sources = 0;
    size_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (pl_origin_of(from[i])) {
            sources++;
            last = i;
        }
    }
    if (!sources)
        return 0;
    if (sources == 1 && slopes[last * stride] == 1) /* x + 1 has the gradient of x */
        return pl_origin_of(from[last]);
    if (vm->lost_origin)
        return vm->lost_origin;
    vm->last_origin = (uint32_t)pl_graph_place((size_t)vm->last_origin + 2) - 1;
    if (vm->notes_left < (int64_t)sources) {
        note(vm, pl_origin_of(from[last]), NAN);
        return vm->lost_origin = vm->last_origin;
    }
    for (size_t i = 0; i <= last; i++)
        if (pl_origin_of(from[i]))
            note(vm, pl_origin_of(from[i]), (float)slopes[i * stride]);
    return vm->last_origin;
}

/* Evaluates a derivative from the table of pointwise functions, with d = 1. */
static double slope_of(pl_fn fn, int input, const double *x, double y)
{
    double stack[PL_DEEPEST_FORMULA] = {0};
    int depth = 0;
    for (const char *formula = pl_fns[fn].derivative[input]; *formula;) {
        char letter = *formula;
        pl_fn used = pl_formula_next(&formula);
        depth -= used == PL_FN_COUNT ? 0 : pl_fns[used].inputs;
        if (used != PL_FN_COUNT)
            stack[depth] = pl_fn_value(used, stack[depth], stack[depth + 1], stack[depth + 2]);
        else
            stack[depth] = letter <= '9' ? letter - '0' : letter <= 'c' ? x[letter - 'a'] : letter == 'd' ? 1 : y;
        depth++;
    }
    return stack[0];
}

uint32_t pl_vm_derive_function(pl_vm *vm, pl_fn fn, const pl_value *args, const double *x, double y)
{
    double slopes[3] = {0};
    bool flows = false;
    for (int i = 0; i < pl_fns[fn].inputs; i++) {
        if (pl_origin_of(args[i]) && *pl_fns[fn].derivative[i]) {
            slopes[i] = slope_of(fn, i, x, y);
            flows = true;
        }
    }
    return flows ? pl_vm_derive(vm, args, (size_t)pl_fns[fn].inputs, slopes, 1) : 0;
}

uint32_t pl_vm_derive_operator(pl_vm *vm, pl_action action, const pl_value *args, double a, double b, double y)
{
    switch (action) {
    case PL_DO_ADD:
    case PL_DO_SUBTRACT:
        return pl_vm_derive(vm, args, 2, (double[]){1, action == PL_DO_ADD ? 1 : -1}, 1);
    case PL_DO_MULTIPLY:
        return pl_vm_derive(vm, args, 2, (double[]){b, a}, 1);
    case PL_DO_DIVIDE:
        return pl_vm_derive(vm, args, 2, (double[]){1 / b, -y / b}, 1);
    case PL_DO_REMAINDER:
        return pl_vm_derive(vm, args, 2, (double[]){1, (y - a) / b}, 1);
    case PL_DO_POWER:
        return pl_vm_derive_function(vm, PL_FN_pow, args, (double[]){a, b, 0}, y);
    default:
        return 0;
    }
}
