/* The functions behind the table in builtins.c. */
#ifndef PL_BUILTINS_H
#define PL_BUILTINS_H

#include "model/cell/compiler.h"

/* `in` has an entry for each parameter in the table, NULL where it was left out. `variant` is the table's. */
typedef pl_term pl_builtin_function(pl_compiler *c, const pl_term *in, int variant);

enum { PL_REDUCE_SUM, PL_REDUCE_MEAN, PL_REDUCE_MAX, PL_REDUCE_MIN, PL_REDUCE_ARGMAX, PL_REDUCE_ARGMIN };

/* arithmetic.c */
pl_builtin_function pl_do_map, pl_do_swapped, pl_do_add, pl_do_multiply, pl_do_floor_divide, pl_do_remainder,
    pl_do_equal, pl_do_in, pl_do_logic, pl_do_not, pl_do_ceil, pl_do_clip, pl_do_int, pl_do_float, pl_do_stop,
    pl_do_matmul, pl_do_outer;
/* layout.c */
pl_builtin_function pl_do_concat, pl_do_stack, pl_do_split, pl_do_reshape, pl_do_transpose, pl_do_fill;
/* index.c */
pl_builtin_function pl_do_index, pl_do_one_hot;
/* reduce.c */
pl_builtin_function pl_do_reduce, pl_do_extreme, pl_do_softmax, pl_do_logsumexp, pl_do_cross_entropy, pl_do_layer_norm,
    pl_do_noise, pl_do_sample, pl_do_dropout;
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
