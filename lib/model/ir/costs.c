/* Estimates a pass's time, in multiply-adds, for sharing it among threads and for cutting batches. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

enum { FOR_A_CALL = 256, FOR_A_ROW = 16, FOR_A_FLOAT = 8 };

static int64_t cost_of_a_row(const pl_program *program, const pl_op *op)
{
    if (op->code == PL_OP_PRODUCT)
        return op->size * op->weight.inputs;
    if (op->code == PL_OP_MATMUL)
        return 4 * op->size * op->matmul.k;
    int64_t read = op->input_count && op->code != PL_OP_PICK ? pl_input_size(program, op, 0) : 0;
    return (!op->rows ? FOR_A_CALL : op->size > 1 ? FOR_A_ROW : 0) + FOR_A_FLOAT * PL_MAX(op->size, read);
}

static pl_count cost_of(pl_program *program, pl_ref ref)
{
    const pl_op *op = &program->ops.at[ref];
    pl_count_table *counts = &program->counts;
    if (!pl_is_axis_op(op))
        return pl_count_scaled(counts, op->rows, cost_of_a_row(program, op));
    if (op->code == PL_OP_CONTRACT)
        return pl_count_times(counts, pl_ir_floats(program, ref), op->axes.c);
    if (op->code == PL_OP_SCATTER)
        return pl_count_scaled(counts, pl_count_times(counts, op->axes.d, op->axes.c), FOR_A_FLOAT);
    bool shrinks = op->code == PL_OP_REDUCE || op->code == PL_OP_TOP;
    return pl_count_scaled(counts, pl_ir_floats(program, shrinks ? pl_input(program, op, 0) : ref), FOR_A_FLOAT);
}

void pl_estimate_costs(pl_program *program, pl_pass *pass)
{
    pass->by_rows = true;
    pl_each(phase, &pass->phases)
        for (int32_t i = phase->first; i < phase->first + phase->count; i++) {
            const pl_op *op = &program->ops.at[pass->ops.at[i]];
            if (pl_is_axis_op(op) || op->rows) {
                pl_push(&pass->counted_costs,
                        (pl_counted_cost){(int32_t)(phase - pass->phases.at), cost_of(program, pass->ops.at[i])});
            } else {
                phase->cost += cost_of_a_row(program, op);
                pass->cost += cost_of_a_row(program, op);
            }
            pass->weights += op->code == PL_OP_PRODUCT ? op->weight.inputs * op->weight.outputs : 0;
            pass->by_rows &= !op->block && op->code != PL_OP_MERGE && (!phase->wide || op->code == PL_OP_PRODUCT);
        }
}
