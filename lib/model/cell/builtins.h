/* The functions behind the table in builtins.c. */
#ifndef PL_BUILTINS_H
#define PL_BUILTINS_H

#include "model/cell/compiler.h"

/* `in` has an entry for each parameter in the table, NULL where it was left out. `variant` is the table's. */
typedef pl_term pl_builtin_function(pl_compiler *c, const pl_term *in, int variant);

enum { PL_REDUCE_SUM, PL_REDUCE_MEAN, PL_REDUCE_MAX, PL_REDUCE_MIN, PL_REDUCE_ARGMAX, PL_REDUCE_ARGMIN };

enum { PL_ALL_AXES = -1 };

/* arithmetic.c */
pl_builtin_function pl_do_map, pl_do_swapped, pl_do_add, pl_do_multiply, pl_do_floor_divide, pl_do_remainder,
    pl_do_equal, pl_do_in, pl_do_logic, pl_do_not, pl_do_ceil, pl_do_clip, pl_do_leaky_relu, pl_do_elu, pl_do_int,
    pl_do_float, pl_do_stop;
/* product.c */
pl_builtin_function pl_do_matmul, pl_do_outer;
/* layout.c */
pl_builtin_function pl_do_concat, pl_do_stack, pl_do_split, pl_do_reshape, pl_do_transpose, pl_do_fill;
/* index.c */
pl_builtin_function pl_do_index, pl_do_arange, pl_do_one_hot;
/* reduce.c */
pl_builtin_function pl_do_reduce, pl_do_extreme, pl_do_variance;
pl_term pl_reduce(pl_compiler *c, int reduction, pl_term x, int axis, bool keep_axes);
pl_term pl_as_scores(pl_compiler *c, pl_term term); /* a tensor with an axis, whose lengths are known */
/* The axis that was given. Without one, a function of a list works across it, and any other along `usual`. */
int pl_axis_or(pl_compiler *c, pl_term axis, pl_term argument, pl_term tensor, int usual);
bool pl_keeps_axes(pl_compiler *c, pl_term keepdims);
pl_term pl_with_length_fixed(pl_compiler *c, pl_term x);
/* normalize.c */
pl_builtin_function pl_do_softmax, pl_do_logsumexp, pl_do_cross_entropy, pl_do_binary_cross_entropy, pl_do_layer_norm;
/* groups.c */
pl_builtin_function pl_do_segment_reduce, pl_do_segment_softmax;
/* order.c */
pl_builtin_function pl_do_cumsum, pl_do_topk, pl_do_sort;
pl_term pl_top_places(pl_compiler *c, pl_term x, pl_dim count); /* along the last axis, padded with -1 */
/* random.c */
pl_builtin_function pl_do_noise, pl_do_sample, pl_do_dropout;
/* sequence.c */
pl_builtin_function pl_do_len, pl_do_range, pl_do_zip, pl_do_enumerate, pl_do_reversed;
pl_term pl_sequence_join(pl_compiler *c, pl_term first, pl_term second);
pl_term pl_sequence_repeat(pl_compiler *c, pl_term sequence, int64_t times);

/* The arguments of a function that takes either many, or one list of them. */
static inline pl_term pl_spread(pl_term arguments)
{
    return arguments->count == 1 && pl_is_sequence(arguments->item[0]) ? arguments->item[0] : arguments;
}

#endif
