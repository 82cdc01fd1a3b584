/* Cuts a stage's pass into *sections*, each of which is one command. */
#ifndef PL_CUDA_SECTIONS_H
#define PL_CUDA_SECTIONS_H

#include "engine/cuda/gpu/arguments.h"
#include "model/ir/kernel.h"

/* One wide phase, one phase with rows, or a run of the others. Unless it is wide, a team of threads takes each row, or
 * each call, through it alone, whatever branches that takes. */
typedef struct {
    const pl_phase *phases;
    int32_t phase_count;
    pl_ref first; /* operation */
    pl_count rows;
    uint64_t serves;
    bool wide;
    bool joins;          /* it is a product that can run at once with the products just before it */
    bool writes;         /* else it only checks the keys of lookups, and nothing need wait for it */
    bool makes_sums;     /* its payload may be pl_gpu_terms */
    bool reads_preludes; /* its payload is the addresses of what they made */
    int team;
    int64_t tile_floats; /* of a team */
    bool tile_is_shared; /* else it lies in the card's memory */
} pl_cuda_section;

/* SCATTER and TOP need their input sorted, and SCAN needs running sums, which no team can make alone. A *prelude* makes
 * them for the whole launch, before a section that reads them. The scatters with one index share theirs. */
typedef struct {
    pl_ref op;        /* the first that needs it */
    int32_t position; /* of that, in the pass */
    size_t section;
    uint64_t serves;
} pl_cuda_prelude;

typedef struct {
    PL_VEC(pl_cuda_section) sections;
    PL_VEC(pl_cuda_prelude) preludes;
    pl_longs tile_starts; /* by buffer: where a row of a TILE buffer lies in its team's tile */
} pl_cuda_pass;

static inline const pl_pass *pl_pass_of(const pl_stage *stage, bool backward)
{
    return backward ? &stage->backward : &stage->forward;
}

pl_cuda_pass pl_cuda_cut(const pl_stage *stage, bool backward);
void pl_cuda_pass_free(pl_cuda_pass *pass);

/* The number of the operation's prelude, or the count of preludes if it has none. */
size_t pl_cuda_prelude_of(const pl_cuda_pass *pass, const pl_program *program, const pl_op *op);
static inline pl_ref pl_cuda_prelude_input(const pl_program *program, const pl_op *op)
{
    return pl_input(program, op, op->code == PL_OP_SCATTER);
}

/* A narrow row goes to a warp, so that a block can take several. */
static inline int pl_cuda_team(int64_t width)
{
    return width <= (int64_t)2 * PL_WARP ? PL_WARP : PL_GPU_THREADS;
}

static inline int64_t pl_cuda_tile_bytes(const pl_cuda_section *section)
{
    return section->tile_floats * (int64_t)sizeof(float) * (PL_GPU_THREADS / section->team);
}

#endif
