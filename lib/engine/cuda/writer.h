/* What the parts of the code generator share. In generated code `f` is the frame, `t` the team, and `call` and `row`
 * say which row it has. */
#ifndef PL_CUDA_WRITER_H
#define PL_CUDA_WRITER_H

#include "engine/cuda/generate.h"

typedef struct {
    pl_bytes *out;
    const pl_stage *stage;
    const pl_program *program;
    const pl_model *model;
    const pl_cuda_pass *cut;
    const pl_pass *pass;
    bool *arguments_used; /* by the section at hand */
} pl_cuda_writer;

/* A pointer to the team's row of a value, or to the call's first row. */
void pl_write_place(const pl_cuda_writer *w, pl_ref ref);
void pl_write_first_row(const pl_cuda_writer *w, pl_ref ref);
/* The statement that makes the team's row of the pass's operation at `position`. It lies at `y`. */
void pl_write_work(const pl_cuda_writer *w, int32_t position);

#endif
