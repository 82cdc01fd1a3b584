/* Builds IR for operations on tensors, with NumPy's meaning. Any axis may be free (see base/dim.h).
 *
 * A tensor lies in row-major order. Its axes up to the last free one are its value's *rows*, and the rest its width:
 * [n, 4, 16] has n rows of 64 floats, and [4, n, n] has 4 n n rows of one. The builders of program.h act on each row,
 * and repeat an input that has no rows; those here choose them where they will do, and else an axis operation.
 *
 * They trust their caller about shapes and axes, which count from 0. What depends on a free size's value, such as the
 * end of a slice, is checked when a call runs. */
#ifndef PL_IR_TENSOR_H
#define PL_IR_TENSOR_H

#include "base/dim.h"
#include "model/ir/program.h"

typedef struct {
    pl_ref ref;
    pl_shape shape;
} pl_ir_tensor;

/* The next argument. A `listed` one is a list of operands, each an item along axis 0, whose length is free size 0. */
pl_ir_tensor pl_tensor_argument(pl_program *program, pl_shape shape, bool listed);
/* Makes it the program's one result, which the call gives as a list of the items along axis 0. */
void pl_tensor_list_result(pl_program *program, pl_ir_tensor x);

pl_ir_tensor pl_tensor_full(pl_program *program, double number, pl_shape shape);
pl_ir_tensor pl_tensor_random(pl_program *program, pl_shape shape, uint64_t stream, bool shared);
pl_ir_tensor pl_tensor_seed(pl_program *program, pl_shape shape);
pl_ir_tensor pl_tensor_size(pl_program *program, pl_dim size); /* as a scalar, which may be negative */
pl_ir_tensor pl_tensor_arange(pl_program *program, pl_dim length);

/* The same floats. Both shapes have the same free axes, and the same product of fixed ones. */
pl_ir_tensor pl_tensor_reshape(pl_program *program, pl_ir_tensor x, pl_shape shape);
pl_ir_tensor pl_tensor_broadcast(pl_program *program, pl_ir_tensor x, pl_shape shape);
/* `inputs` broadcast to `shape`, which is their common one. */
pl_ir_tensor pl_tensor_map(pl_program *program, pl_fn fn, const pl_ir_tensor *inputs, pl_shape shape);
/* Axis i of the result is axis order[i] of x. */
pl_ir_tensor pl_tensor_transpose(pl_program *program, pl_ir_tensor x, const int *order);
/* `length` items of an axis, from `start` and `step` apart. Unless it is empty, a slice that leaves the axis fails. */
pl_ir_tensor pl_tensor_slice(pl_program *program, pl_ir_tensor x, int axis, pl_dim start, pl_dim length, int64_t step);
/* The caller has checked that pl_dim_add can add up the lengths. */
pl_ir_tensor pl_tensor_concat(pl_program *program, const pl_ir_tensor *parts, int count, int axis);

/* The axis stays, with length 1. Over nothing the result is 0. Of equals, the first takes the gradient. */
pl_ir_tensor pl_tensor_reduce(pl_program *program, pl_reduction how, pl_ir_tensor x, int axis);
pl_ir_tensor pl_tensor_cumsum(pl_program *program, pl_ir_tensor x, int axis);
/* The places of the `count` largest along the last axis, from the largest down: NaNs first, and equals in order. A
 * count greater than the axis is padded with -1. */
pl_ir_tensor pl_tensor_top(pl_program *program, pl_ir_tensor x, pl_dim count);

/* np.take(x, index, axis); the result's rank must fit. A number that is not a place on the axis fails. */
pl_ir_tensor pl_tensor_take(pl_program *program, pl_ir_tensor x, pl_ir_tensor index, int axis);
/* The same, where `count` axes with a free one among them are one, from `axis` on. */
pl_ir_tensor pl_tensor_take_flat(pl_program *program, pl_ir_tensor x, pl_ir_tensor index, int axis, int count);
/* x is [..., m] and `index` [..., e], with the same leading axes; the result is like `index`. */
pl_ir_tensor pl_tensor_take_along(pl_program *program, pl_ir_tensor x, pl_ir_tensor index);
/* x is [e, ...] and `groups` [e]; the result is [count, ...]. By PL_SUM or PL_MAXIMUM; an empty group gives 0. */
pl_ir_tensor pl_tensor_segment(pl_program *program, pl_reduction how, pl_ir_tensor x, pl_ir_tensor groups,
                               pl_dim count);

/* a @ b, for ranks of 2 or more. The axes before the last two broadcast. */
pl_ir_tensor pl_tensor_matmul(pl_program *program, pl_ir_tensor a, pl_ir_tensor b);

#endif
