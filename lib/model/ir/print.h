/* A kernel's operations in words, for people. */
#ifndef PL_PRINT_H
#define PL_PRINT_H

#include "model/ir/kernel.h"

/* "sigmoid", "product". */
const char *pl_op_name(const pl_op *op);
/* How many of its first inputs it reads when it runs. */
int pl_op_shown_inputs(const pl_op *op);
/* "%7[150] = sigmoid %4". `params` has the parameters' names. */
void pl_op_print(pl_bytes *out, const pl_program *program, pl_ref ref, const char *const *params);
/* The operations of the stage that are needed, in order. The caller releases the list. */
pl_ints pl_stage_live_ops(const pl_stage *stage);
/* Every stage with its feeds, its forward and backward operations, and where each value lives. */
void pl_kernel_print(pl_bytes *out, const pl_kernel *kernel, const char *const *params);

#endif
