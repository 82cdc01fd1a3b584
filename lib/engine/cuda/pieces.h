/* Cuts a stage's pass into *pieces*, each of which is one command. */
#ifndef PL_CUDA_PIECES_H
#define PL_CUDA_PIECES_H

#include "engine/cuda/gpu/arguments.h"
#include "model/ir/kernel.h"

/* One wide phase, or all the others between two of those. A row goes through these alone, whatever branches it takes.
 */
typedef struct {
    const pl_phase *phases;
    int32_t phase_count;
    pl_ref first; /* operation */
    bool wide;
    bool joins;  /* it is a product that needs nothing from the products just before it, and has their rows */
    bool writes; /* else it only checks the keys of lookups, and nothing need wait for it */
    int team;    /* threads for a row */
    uint64_t serves;
} pl_cuda_piece;
typedef PL_VEC(pl_cuda_piece) pl_cuda_pieces;

static inline const pl_pass *pl_pass_of(const pl_stage *stage, bool backward)
{
    return backward ? &stage->backward : &stage->forward;
}

pl_cuda_pieces pl_cuda_cut(const pl_stage *stage, bool backward); /* the caller releases them */

/* A narrow row goes to a warp, so that a block can take several. */
static inline int pl_cuda_team(int64_t width)
{
    return width <= (int64_t)2 * PL_WARP ? PL_WARP : PL_GPU_THREADS;
}

static inline int64_t pl_cuda_tile_bytes(const pl_stage *stage, int team)
{
    return stage->width[PL_AREA_TILE] * (int64_t)sizeof(float) * (PL_GPU_THREADS / team);
}

/* Otherwise a row's TILE values lie in the card's memory. */
static inline bool pl_cuda_tile_is_shared(const pl_stage *stage)
{
    return pl_cuda_tile_bytes(stage, PL_GPU_THREADS) <= PL_GPU_SCRATCH_BYTES;
}

#endif
