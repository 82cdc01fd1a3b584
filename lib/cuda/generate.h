/* Writes a stage's CUDA source: a kernel for each phase that is not wide, with a block of threads for each row. */
#ifndef PL_CUDA_GENERATE_H
#define PL_CUDA_GENERATE_H

#include "cuda/gpu/arguments.h"
#include "ir/kernel.h"
#include "lang/model.h"

#define PL_CUDA_COMMON_SOURCE "#include \"cuda/gpu/common.cuh\"\n"
#define PL_CUDA_PHASE_NAME "phase_%d" /* by the phase's first operation */

/* Leaves `source` empty if no phase needs a kernel. */
void pl_cuda_generate(pl_bytes *source, const pl_stage *stage, const pl_model *model);
pl_gpu_place pl_cuda_place(const pl_stage *stage, const pl_model *model, pl_ref ref);
/* How many runs the index of a PICK or a PUT chooses from. */
int64_t pl_cuda_runs(const pl_program *program, const pl_op *op);

/* Whether a row's TILE values fit the 48 KiB of shared memory that every card gives a block. */
static inline bool pl_cuda_tile_is_shared(const pl_stage *stage)
{
    return stage->width[PL_AREA_TILE] * (int64_t)sizeof(float) <= 48 << 10;
}

#endif
