/* Which `const` arguments are passed as operands instead, so that their calls batch, compile once and pass on a
 * gradient. The choice depends only on the call at hand, or results would depend on what a thread has seen before. */
#include "batch/vm/builder.h"

#include <math.h>

enum {
    LARGEST_VARYING = 1 << 16, /* constants are worked out in double precision, which a larger number may need */
    FEW_CASES = 64,            /* whole numbers below this may each have a branch compiled for them */
};

/* The cells whose bodies are being searched, innermost first. */
typedef struct caller {
    const pl_function *cell;
    const struct caller *next;
} caller;

static pl_const_use use_of(const pl_model *model, const pl_function *cell, int position, const caller *callers);
static pl_const_use use_in(const pl_model *model, const pl_node *node, const char *name, pl_const_use context,
                           const caller *callers);

static pl_const_use use_as_argument(const pl_model *model, const pl_node *call, int position, const char *name,
                                    const caller *callers)
{
    const pl_node *given = call->child[position];
    const pl_function *cell = &model->cells.at[pl_model_index(model, PL_IS_CELL, call->text)];
    if (use_in(model, given, name, PL_CONST_CHOOSES, callers) == PL_CONST_COMPUTES) /* it does not occur */
        return PL_CONST_COMPUTES;
    if (given->kind == PL_NODE_KEYWORD || (size_t)position >= cell->arguments.count)
        return PL_CONST_CHOOSES;
    return use_of(model, cell, position, callers);
}

/* The most demanding use of `name` within `node`, which is itself used as `context` says. */
static pl_const_use use_in(const pl_model *model, const pl_node *node, const char *name, pl_const_use context,
                           const caller *callers)
{
    if (node->kind == PL_NODE_NAME)
        return pl_str_is(node->text, name) ? context : PL_CONST_COMPUTES;
    bool calls = node->kind == PL_NODE_CALL && pl_model_index(model, PL_IS_CELL, node->text) >= 0;
    pl_const_use most = PL_CONST_COMPUTES;
    for (int i = 0; i < node->count; i++) {
        pl_const_use inner = PL_CONST_COMPUTES;
        if (i && node->kind == PL_NODE_INDEX)
            inner = PL_CONST_CHOOSES;
        else if (!i && (node->kind == PL_NODE_IF || node->kind == PL_NODE_CHOICE))
            inner = PL_CONST_BRANCHES;
        else if (calls && context < PL_CONST_CHOOSES)
            inner = use_as_argument(model, node, i, name, callers);
        inner = use_in(model, node->child[i], name, PL_MAX(inner, context), callers);
        most = PL_MAX(most, inner);
    }
    return most;
}

/* As in [4 * n]. */
static bool sizes_by_formula(const pl_model *model, const pl_function *cell, const char *name)
{
    pl_each(argument, &cell->arguments)
        for (int axis = 0; argument->shape && axis < argument->shape->count; axis++)
            if (argument->shape->child[axis]->kind != PL_NODE_NAME &&
                use_in(model, argument->shape->child[axis], name, PL_CONST_CHOOSES, NULL))
                return true;
    return false;
}

static pl_const_use use_of(const pl_model *model, const pl_function *cell, int position, const caller *callers)
{
    for (const caller *outer = callers; outer; outer = outer->next)
        if (outer->cell == cell) /* compiling the cell will refuse it */
            return PL_CONST_CHOOSES;
    const char *name = cell->arguments.at[position].name;
    if (sizes_by_formula(model, cell, name))
        return PL_CONST_SIZES;
    return cell->grad_body ? PL_CONST_CHOOSES
                           : use_in(model, cell->body, name, PL_CONST_COMPUTES, &(caller){cell, callers});
}

pl_const_use pl_const_use_of(const pl_model *model, const pl_function *cell, int position)
{
    return use_of(model, cell, position, NULL);
}

bool pl_const_varies(pl_const_use use, pl_value value)
{
    return use < PL_CONST_CHOOSES && value.kind == PL_NUMBER && fabs(value.number) <= LARGEST_VARYING &&
           (use == PL_CONST_COMPUTES || fabs(value.number) >= FEW_CASES || value.number != floor(value.number));
}

/* Whether an axis of the value has this length here, and another in other examples. */
static bool has_free_axis(const pl_vm *vm, pl_value value, int axis, double length)
{
    if (pl_is_tensor(value)) {
        const pl_type *type = pl_vm_type(vm, value);
        return type->free >> axis & 1 && (double)type->shape.dim[axis] == length;
    }
    return !axis && value.kind == PL_LIST && !pl_is_written(value) && value.length == length && value.length &&
           !pl_is_number(value.items[0]);
}

bool pl_const_is_length(const pl_vm *vm, const pl_function *cell, const pl_value *args, int position)
{
    if (args[position].kind != PL_NUMBER || vm->at->inputs[position] < 0)
        return false;
    for (size_t i = 0; i < cell->arguments.count; i++) {
        const pl_node *shape = cell->arguments.at[i].shape;
        for (int axis = 0; shape && axis < shape->count; axis++)
            if (shape->child[axis]->kind == PL_NODE_NAME &&
                pl_str_is(shape->child[axis]->text, cell->arguments.at[position].name) &&
                has_free_axis(vm, args[i], axis, args[position].number))
                return true;
    }
    return false;
}

uint8_t pl_free_axes(const pl_vm *vm, const pl_function *cell, int position)
{
    const pl_argument *argument = &cell->arguments.at[position];
    uint8_t free = argument->free;
    for (size_t i = 0; argument->shape && i < cell->arguments.count; i++) {
        if (cell->arguments.at[i].kind != PL_ARG_CONST || vm->at->cache->arguments[i].compiled_in)
            continue;
        for (int axis = 0; axis < argument->shape->count; axis++)
            if (use_in(vm->tracer->model, argument->shape->child[axis], cell->arguments.at[i].name, PL_CONST_CHOOSES,
                       NULL))
                free |= (uint8_t)(1 << axis);
    }
    return free;
}
