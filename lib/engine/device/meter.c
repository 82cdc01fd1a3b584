#include "engine/device/meter.h"

double pl_op_flops(const pl_op *op)
{
    int64_t terms = op->code == PL_OP_PRODUCT ? op->weight.inputs : op->code == PL_OP_MATMUL ? op->matmul.k : 0;
    return 2 * (double)op->size * (double)terms;
}

pl_branch_meter *pl_next_branch(pl_branch_walk *walk, const pl_stage *stage, pl_meter *meter)
{
    while (walk->ops < stage->forward.ops.count) { /* the merges after one `if` are adjacent */
        const pl_op *op = &stage->program.ops.at[stage->forward.ops.at[walk->ops++]];
        if (op->code != PL_OP_MERGE || (walk->branches && pl_input(&stage->program, op, 0) == walk->condition))
            continue;
        walk->block = op->block;
        walk->condition = pl_input(&stage->program, op, 0);
        if (walk->branches == meter->branches.count)
            pl_push(&meter->branches, (pl_branch_meter){.at = op->at});
        return &meter->branches.at[walk->branches++];
    }
    return NULL;
}
