/* Writes a stage's CUDA source: a function for each section that is not wide, with a team of threads for each row. */
#ifndef PL_CUDA_GENERATE_H
#define PL_CUDA_GENERATE_H

#include "engine/cuda/sections.h"
#include "model/lang/model.h"

#define PL_CUDA_COMMON_SOURCE "#include \"engine/cuda/gpu/common.cuh\"\nPL_GPU_FUNCTIONS(LAUNCHABLE)\n"
#define PL_CUDA_SECTION_NAME "section_%d" /* by its first operation */
#define PL_CUDA_KERNEL_PREFIX "launch_"

/* Appends the functions, if there are any, and lists their sections' first operations in `names`. */
void pl_cuda_generate(pl_bytes *functions, pl_ints *names, const pl_stage *stage, const pl_model *model);
/* A module with a kernel for each of those. The caller releases it. */
pl_bytes pl_cuda_stage_source(const pl_bytes *functions, const pl_ints *names);

/* The persistent kernel's source, from the stages that are added. Their functions are numbered in that order, from
 * PL_GPU_FUNCTION_COUNT on. All zeros is an empty one; the caller releases `source` when it is finished. */
typedef struct {
    pl_bytes source, cases;
    int32_t functions;
} pl_cuda_persistent_source;
void pl_cuda_persistent_source_add(pl_cuda_persistent_source *persistent, const pl_bytes *functions,
                                   const pl_ints *names);
void pl_cuda_persistent_source_finish(pl_cuda_persistent_source *persistent);

pl_gpu_place pl_cuda_place(const pl_stage *stage, const pl_model *model, pl_ref ref); /* takes PL_NO_REF too */
pl_gpu_block pl_cuda_block(const pl_program *program, int32_t number);
pl_gpu_count pl_cuda_count_of(const pl_stage *stage, pl_count count);

/* Whether it may report a fault. */
static inline bool pl_cuda_op_checks(const pl_op *op)
{
    return op->code == PL_OP_PICK || op->code == PL_OP_PUT || op->code == PL_OP_REQUIRE || op->code == PL_OP_CUT ||
           op->code == PL_OP_GATHER || op->code == PL_OP_SCATTER;
}

#endif
