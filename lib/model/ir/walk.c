/* Analyses and copies of whole programs. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

bool pl_is_sized(const pl_program *program, const pl_op *op)
{
    const pl_count_table *counts = &program->counts;
    return op->rows ||
           (pl_is_axis_op(op) && (pl_count_is_free(counts, op->axes.a) || pl_count_is_free(counts, op->axes.b) ||
                                  pl_count_is_free(counts, op->axes.c) || pl_count_is_free(counts, op->axes.d) ||
                                  pl_dim_is_free(op->axes.start)));
}

int32_t *pl_count_uses(const pl_program *program, const pl_ref *roots, size_t count, const bool *cut, bool with_rules)
{
    int32_t *uses = pl_new(int32_t, program->ops.count);
    for (size_t i = 0; i < count; i++)
        uses[roots[i]]++;
    for (size_t ref = program->ops.count; ref--;) {
        const pl_op *op = &program->ops.at[ref];
        if (!uses[ref] || (cut && cut[ref]))
            continue;
        int inputs = op->code == PL_OP_RULED && !with_rules ? 1 : op->input_count;
        for (int i = 0; i < inputs; i++)
            uses[pl_input(program, op, i)]++;
        for (int32_t block = op->block; block; block = program->blocks.at[block].parent)
            uses[program->blocks.at[block].condition]++;
    }
    return uses;
}

uint64_t *pl_dependence(const pl_program *program)
{
    uint64_t *bits = pl_new(uint64_t, program->ops.count);
    for (size_t ref = 0; ref < program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        if (op->code == PL_OP_ARGUMENT)
            bits[ref] = (uint64_t)1 << PL_MIN(op->index, 63);
        /* So that no grad clause is hoisted and then shared, and only a call's last stage has free sizes. */
        if (op->code == PL_OP_SEED || pl_is_sized(program, op))
            bits[ref] = UINT64_MAX;
        for (int i = 0; i < op->input_count; i++)
            bits[ref] |= bits[pl_input(program, op, i)];
        for (int32_t block = op->block; block; block = program->blocks.at[block].parent)
            bits[ref] |= bits[program->blocks.at[block].condition];
    }
    return bits;
}

pl_ref *pl_copy_start(pl_program *to, const pl_program *from)
{
    *to = (pl_program){0};
    pl_append(&to->blocks, from->blocks.at, from->blocks.count);
    pl_append(&to->counts, from->counts.at, from->counts.count);
    to->lists_result = from->lists_result;
    to->items = from->items;
    pl_append(&to->plugins, from->plugins.at, from->plugins.count);
    return memset(pl_new(pl_ref, from->ops.count), 0xff, from->ops.count * sizeof(pl_ref));
}

pl_ref pl_copy_op(pl_program *to, const pl_program *from, pl_ref ref, const pl_ref *map)
{
    pl_op op = from->ops.at[ref];
    to->block = op.block;
    to->at = op.at;
    if (op.code == PL_OP_ARGUMENT)
        return pl_ir_argument_like(to, op);
    pl_ref copy = pl_ir_emit(to, op, NULL, 0);
    for (int i = 0; i < op.input_count; i++)
        pl_push(&to->inputs, map[pl_input(from, &op, i)]);
    to->ops.at[copy].input_count = op.input_count;
    return copy;
}

void pl_copy_finish(pl_program *to, const pl_ref *results, size_t count, pl_ref *map)
{
    for (size_t block = 1; block < to->blocks.count; block++)
        to->blocks.at[block].condition = map[to->blocks.at[block].condition];
    for (size_t i = 0; i < count; i++)
        pl_push(&to->results, map[results[i]]);
    to->block = 0;
    free(map);
}
