/* Builds a recipe, and lists its operands. Parts are pushed from left to right, and then grouped. */
#ifndef PL_BUILDER_H
#define PL_BUILDER_H

#include "batch/vm/vm.h"

/* Where an expression starts on the VM's stacks. They nest, as an argument may need a call of its own. */
typedef struct {
    size_t parts, operands, strings;
    int32_t terms;
} pl_build_mark;

static inline pl_build_mark pl_build_begin(const pl_vm *vm)
{
    return (pl_build_mark){vm->parts.count, vm->operands.count, vm->strings.count, vm->terms};
}

/* Each adds one part: for a value as an operand, or for one that is compiled in. */
bool pl_build_value(pl_vm *vm, pl_value value);
bool pl_build_word(pl_vm *vm, pl_value value, int32_t vocab); /* a number read from an index names an entry */
bool pl_build_static(pl_vm *vm, pl_value value);
bool pl_build_size(pl_vm *vm, int64_t size);   /* as a free size: the length of some zeros */
bool pl_build_items(pl_vm *vm, pl_value list); /* as a LIST of values */
void pl_build_type(pl_vm *vm, int32_t type);   /* an OPERAND part alone */
/* Replaces the parts from `first` on by one. */
bool pl_build_group(pl_vm *vm, pl_form form, int32_t what, size_t first);
/* Whether that would succeed, and the recipe would take the operands. */
bool pl_build_fits(pl_vm *vm, pl_form form, int32_t what, size_t first);
/* If this part is the last operand, gives it these free axes. */
void pl_build_free_axes(pl_vm *vm, size_t part, uint8_t free);
/* Compiles the real lengths of their operands into the parts from `first` on. */
bool pl_build_fix(pl_vm *vm, size_t first);
/* Takes back the memory of lazy values that are now parts. Nothing else refers to one that is not open. */
void pl_build_used(pl_vm *vm, const pl_value *args, int count);

/* Both end an expression that is down to one part. The first calls it. The second gives a value, which is not a call
 * yet if it need not be. */
const pl_recipe *pl_build_call(pl_vm *vm, pl_build_mark mark, int32_t *first_result);
bool pl_build_end(pl_vm *vm, pl_build_mark mark, bool keep, pl_value *out);
/* Groups the parts as a call of the instruction's function on `args`, and ends the expression. */
bool pl_build_end_builtin(pl_vm *vm, pl_build_mark mark, const pl_value *args, int count, pl_value *out);

#endif
