/* Joins an addition with the product, multiplication or addition that it alone reads, saving a pass over memory. */
#include "ir/passes.h"

static bool is_map(const pl_op *op, pl_fn fn)
{
    return op->code == PL_OP_MAP && op->index == (int32_t)fn;
}

/* Makes `sum` do the work of its input `which` too, if one operation can. */
static bool absorb(pl_program *program, pl_op *sum, int which)
{
    pl_op inner = program->ops.at[pl_input(program, sum, which)];
    pl_ref other = pl_input(program, sum, !which);
    if (inner.block != sum->block || inner.size != sum->size)
        return false;
    if (is_map(&inner, PL_FN_add) || is_map(&inner, PL_FN_multiply))
        inner.index = is_map(&inner, PL_FN_add) ? PL_FN_add3 : PL_FN_multiply_add;
    else if (inner.code != PL_OP_PRODUCT || inner.input_count != 1 || program->ops.at[other].size != sum->size)
        return false;
    *sum = inner;
    sum->first_input = (int32_t)program->inputs.count;
    sum->input_count++;
    for (int i = 0; i < inner.input_count; i++)
        pl_push(&program->inputs, pl_input(program, &inner, i));
    pl_push(&program->inputs, other);
    return true;
}

void pl_fuse(pl_program *program, const pl_ref *roots, size_t count, pl_ref first)
{
    int32_t *uses = pl_count_uses(program, roots, count, NULL, true);
    for (size_t ref = (size_t)first; ref < program->ops.count; ref++) {
        pl_op *op = &program->ops.at[ref];
        for (int which = 1; uses[ref] && is_map(op, PL_FN_add) && which >= 0; which--) {
            pl_ref input = pl_input(program, op, which);
            if (input >= first && uses[input] == 1 && absorb(program, op, which))
                break;
        }
    }
    free(uses);
}
