/* Joins an operation with the one before it that it alone reads, saving a pass over memory. */
#include "model/ir/passes.h"

/* outer(inner(a, b), c) is fused(a, b, c). */
static const struct {
    pl_fn outer, inner, fused;
} FUSIONS[] = {
    {PL_FN_add, PL_FN_add, PL_FN_add3},
    {PL_FN_add, PL_FN_multiply, PL_FN_multiply_add},
    {PL_FN_sigmoid_slope, PL_FN_multiply, PL_FN_sigmoid_slope3},
    {PL_FN_tanh_slope, PL_FN_multiply, PL_FN_tanh_slope3},
};

static bool is_map(const pl_op *op, pl_fn fn)
{
    return op->code == PL_OP_MAP && op->index == (int32_t)fn;
}

/* Turns `inner` into the operation that does the work of `outer` too, if there is one. */
static bool widen(pl_op *inner, const pl_op *outer, const pl_op *other)
{
    for (size_t i = 0; i < PL_COUNT(FUSIONS); i++)
        if (is_map(outer, FUSIONS[i].outer) && is_map(inner, FUSIONS[i].inner)) {
            inner->index = (int32_t)FUSIONS[i].fused;
            return true;
        }
    return is_map(outer, PL_FN_add) && inner->code == PL_OP_PRODUCT && inner->input_count == 1 &&
           other->size == outer->size;
}

static bool absorb(pl_program *program, pl_op *outer, int which)
{
    pl_op inner = program->ops.at[pl_input(program, outer, which)];
    pl_ref other = pl_input(program, outer, !which);
    if (inner.block != outer->block || inner.size != outer->size || inner.rows != outer->rows ||
        !widen(&inner, outer, &program->ops.at[other]))
        return false;
    *outer = inner;
    outer->first_input = (int32_t)program->inputs.count;
    outer->input_count++;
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
        if (!uses[ref] || op->code != PL_OP_MAP || op->input_count != 2)
            continue;
        for (int which = is_map(op, PL_FN_add); which >= 0; which--) { /* a sum can take either of its inputs */
            pl_ref input = pl_input(program, op, which);
            if (input >= first && uses[input] == 1 && absorb(program, op, which))
                break;
        }
    }
    free(uses);
}
