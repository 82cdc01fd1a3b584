#include "engine/cuda/pieces.h"

#include "model/ir/passes.h"

/* Whether the product needs none of the operations from `first` on, and takes the same rows as that. */
static bool is_independent(const pl_program *program, pl_ref ref, pl_ref first)
{
    const pl_op *op = &program->ops.at[ref];
    for (int i = 0; i < op->input_count; i++) {
        pl_ref input = pl_behind_views(program, pl_input(program, op, i));
        if (input >= first && program->ops.at[input].code == PL_OP_PRODUCT)
            return false;
    }
    return op->block == program->ops.at[first].block;
}

static void measure_piece(pl_cuda_piece *piece, const pl_stage *stage, const pl_pass *pass)
{
    const pl_phase *last = &piece->phases[piece->phase_count - 1];
    int64_t widest = 1;
    for (int32_t i = piece->phases->first; i < last->first + last->count; i++) {
        const pl_op *op = &stage->program.ops.at[pass->ops.at[i]];
        piece->serves |= stage->serves.at[pass->ops.at[i]];
        piece->writes |= !pl_is_lookup(&stage->program, op);
        if (!pl_is_lookup(&stage->program, op))
            widest = PL_MAX(widest, op->size * (op->code == PL_OP_MATMUL ? 1 + op->matmul.k / PL_WARP : 1));
    }
    piece->team = pl_cuda_tile_bytes(stage, PL_WARP) <= PL_GPU_SCRATCH_BYTES ? pl_cuda_team(widest) : PL_GPU_THREADS;
}

pl_cuda_pieces pl_cuda_cut(const pl_stage *stage, bool backward)
{
    const pl_pass *pass = pl_pass_of(stage, backward);
    pl_cuda_pieces pieces = {0};
    pl_ref leader = PL_NO_REF; /* of the products that run together */
    pl_each(phase, &pass->phases) {
        pl_ref first = pass->ops.at[phase->first];
        bool product = stage->program.ops.at[first].code == PL_OP_PRODUCT;
        bool joins = product && leader != PL_NO_REF && is_independent(&stage->program, first, leader);
        if (!joins)
            leader = product ? first : PL_NO_REF;
        if (phase->wide || !pieces.count || pl_last(&pieces).wide)
            pl_push(&pieces, (pl_cuda_piece){.phases = phase, .first = first, .wide = phase->wide, .joins = joins});
        pl_last(&pieces).phase_count++;
    }
    pl_each(piece, &pieces)
        measure_piece(piece, stage, pass);
    return pieces;
}
