/* Finds the operations that repeat an earlier one, so that `sigmoid(g)` written twice is computed and kept once. */
#include "base/hash.h"
#include "base/hash_table.h"
#include "model/ir/passes.h"

#include <math.h>

/* The codes from SEED on are those of grad clauses, plug-ins and sinks. */
static bool stands_alone(const pl_op *op)
{
    return op->code == PL_OP_ARGUMENT || op->code >= PL_OP_SEED;
}

static bool same_details(const pl_op *a, const pl_op *b)
{
    switch (a->code) {
    case PL_OP_CONSTANT:
        return a->number == b->number && !signbit(a->number) == !signbit(b->number);
    case PL_OP_REMAP:
    case PL_OP_UNMAP:
        return a->layout.offset == b->layout.offset && pl_shape_equal(&a->layout.shape, &b->layout.shape) &&
               !memcmp(a->layout.stride, b->layout.stride, (size_t)a->layout.shape.rank * sizeof *a->layout.stride);
    case PL_OP_MATMUL:
        return a->matmul.m == b->matmul.m && a->matmul.k == b->matmul.k && a->matmul.flip_a == b->matmul.flip_a &&
               a->matmul.flip_b == b->matmul.flip_b;
    case PL_OP_PRODUCT:
        return !memcmp(&a->weight, &b->weight, sizeof a->weight);
    case PL_OP_REQUIRE:
        return a->message == b->message;
    default:
        return !pl_is_axis_op(a) || !memcmp(&a->axes, &b->axes, sizeof a->axes);
    }
}

typedef struct {
    const pl_program *program;
    const pl_op *op;
} op_key;

static bool same_op(const void *key, pl_ref ref)
{
    const pl_program *program = ((const op_key *)key)->program;
    const pl_op *a = ((const op_key *)key)->op, *b = &program->ops.at[ref];
    bool same = a->code == b->code && a->block == b->block && a->index == b->index && a->size == b->size &&
                a->rows == b->rows && a->offset == b->offset && a->input_count == b->input_count;
    for (int i = 0; same && i < a->input_count; i++)
        same = pl_input(program, a, i) == pl_input(program, b, i);
    return same && same_details(a, b);
}

static uint64_t hash_of(const pl_program *program, const pl_op *op)
{
    uint64_t hash = pl_hash_step((uint64_t)op->block << 32 | op->code, (uint64_t)op->index << 32 ^ (uint64_t)op->size);
    hash = pl_hash_step(hash, (uint64_t)op->offset);
    if (op->code == PL_OP_CONSTANT)
        hash = pl_hash_step(hash, pl_hash_bytes(&op->number, sizeof op->number));
    if (op->code == PL_OP_REMAP || op->code == PL_OP_UNMAP || op->code == PL_OP_PRODUCT)
        hash = pl_hash_step(hash, (uint64_t)(op->code == PL_OP_PRODUCT ? op->weight.offset : op->layout.offset));
    for (int i = 0; i < op->input_count; i++)
        hash = pl_hash_step(hash, (uint64_t)pl_input(program, op, i));
    return hash;
}

void pl_share_equals(pl_program *program, pl_ref first, pl_ints *roots)
{
    pl_hash_table table = {0};
    pl_ref *earliest = pl_new(pl_ref, program->ops.count);
    for (pl_ref ref = 0; ref < (pl_ref)program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        earliest[ref] = ref;
        for (int i = 0; i < op->input_count; i++)
            program->inputs.at[op->first_input + i] = earliest[pl_input(program, op, i)];
        if (ref >= first && !stands_alone(op))
            earliest[ref] = pl_hash_add(&table, hash_of(program, op), same_op, &(op_key){program, op}, ref);
    }
    for (size_t block = 1; block < program->blocks.count; block++)
        if (program->blocks.at[block].condition != PL_NO_REF)
            program->blocks.at[block].condition = earliest[program->blocks.at[block].condition];
    pl_each(root, roots)
        *root = *root == PL_NO_REF ? PL_NO_REF : earliest[*root];
    free(earliest);
    pl_hash_free(&table);
}
