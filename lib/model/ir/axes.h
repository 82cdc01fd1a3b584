/* Builds the axis operations, and values with rows. */
#ifndef PL_IR_AXES_H
#define PL_IR_AXES_H

#include "model/ir/program.h"

pl_count pl_ir_floats(pl_program *program, pl_ref x);
/* The next argument, with the rows and size of `like`. */
pl_ref pl_ir_argument_like(pl_program *program, pl_op like);
/* Makes an argument a listed one of so many items, and gives them end to end. */
pl_ref pl_ir_stack(pl_program *program, pl_ref argument, pl_count items);

/* Whether its rows lie end to end. */
bool pl_is_dense(const pl_program *program, pl_ref x);
/* x if so, or else a copy. */
pl_ref pl_ir_dense(pl_program *program, pl_ref x);
/* The same floats in other rows. If `rows` is not free, they make one row. */
pl_ref pl_ir_reshape(pl_program *program, pl_ref x, pl_count rows, int64_t size);
pl_ref pl_behind_reshapes(const pl_program *program, pl_ref x);
pl_ref pl_ir_like(pl_program *program, pl_ref x, pl_ref other);
/* x if it has rows, or else x that many times. */
pl_ref pl_ir_with_rows(pl_program *program, pl_ref x, pl_count rows);
pl_ref pl_ir_sum_rows(pl_program *program, pl_ref x);

/* The value has whatever rows are handy: reshape it. */
pl_ref pl_ir_axis_op(pl_program *program, pl_opcode code, int32_t index, pl_axis_lengths axes, const pl_ref *inputs,
                     int count);
pl_ref pl_ir_spread(pl_program *program, pl_ref x, pl_count a, pl_count b, pl_count c);
pl_ref pl_ir_swap(pl_program *program, pl_ref x, pl_count a, pl_count b, pl_count c, pl_count d);

/* The gradient of input `which` of the axis operation y, with that input's rows. */
pl_ref pl_derive_axis_op(pl_program *program, pl_ref y, int which, pl_ref gradient);

#endif
