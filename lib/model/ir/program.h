/* The IR: what one call of a cell computes, as a list of operations in order of use.
 *
 * A value is named by its operation's place in the list. It has `rows` rows of `size` floats, and whole numbers are
 * floats too. Without free sizes there is one row. Most operations act on each row: their inputs have the same rows, or
 * are constants and parameters, which all rows share. The *axis operations* see whole values, as dense arrays.
 *
 * An operation belongs to a block, which is a list of calls: block 0 has all the calls of a step, and every other has
 * those of its parent for which a condition holds. */
#ifndef PL_PROGRAM_H
#define PL_PROGRAM_H

#include "base/shape.h"
#include "base/span.h"
#include "base/text.h"
#include "model/ir/count.h"
#include "model/ir/pointwise.h"

#include <pleat_plugin.h>

typedef int32_t pl_ref;
enum { PL_NO_REF = -1 };

typedef enum {
    PL_OP_ARGUMENT, /* the call's operand `index` */
    PL_OP_CONSTANT, /* `number`, `size` times */
    PL_OP_EPOCH,    /* finished epochs */
    PL_OP_PARAM,    /* `size` floats of parameter `index`, from `offset` */
    PL_OP_RANDOM,   /* uniform in (0, 1), from stream `offset`; one stream for the whole example if `index` is 1 */
    PL_OP_MAP,      /* pointwise function `index`; an input of size 1 is broadcast */
    PL_OP_STOP,     /* x, passing no gradient */
    PL_OP_SLICE,    /* x from `offset` on */
    PL_OP_CONCAT,   /* the inputs end to end */
    PL_OP_REMAP,    /* the elements of x that `layout` visits */
    PL_OP_UNMAP,    /* the transpose of REMAP: adds x into zeros */
    PL_OP_SUM,      /* of each of `size` equal runs of x */
    PL_OP_MAX,      /* likewise; the first of equals takes the gradient */
    PL_OP_ARGMAX,   /* likewise; the first of equals, or the first NaN */
    PL_OP_PICK,     /* x, k: the kth run of `size` floats; an error if there is none */
    PL_OP_PUT,      /* x, k, v: x with v added to its kth run */
    PL_OP_MATMUL,   /* a, b as `matmul` says */
    PL_OP_PRODUCT,  /* x [, addend]: each run of `weight.inputs` floats of x, times a weight that all calls share.
                       That is frozen if `index` is 1. If `offset` is 1, some rows may never be read */
    PL_OP_MERGE,    /* condition, a, b: a where the condition holds, else b; the other one is not read */
    PL_OP_REQUIRE,  /* x, condition: a copy of x; an error, with `message`, if a float of the condition is 0 */
    PL_OP_RESHAPE,  /* the floats of x, cut into other rows */

    /* Axis operations, with the lengths a, b, c and d of `axes`. */
    PL_OP_SIZE,     /* the number `start` */
    PL_OP_ARANGE,   /* 0 to a - 1 */
    PL_OP_STACK,    /* a listed argument, as [b, c] */
    PL_OP_SPREAD,   /* [a, c] to [a, b, c]; given places [a, c] too, each float goes only to that place along b */
    PL_OP_REDUCE,   /* [a, b, c] to [a, c], by the pl_reduction `index`. With a = 1, x may be a listed argument */
    PL_OP_SWAP,     /* [a, b, c, d] to [a, c, b, d] */
    PL_OP_CUT,      /* [a, b, c] to [a, d, c], from `start` and `step` apart; an error if that leaves b */
    PL_OP_PASTE,    /* the transpose of CUT, into zeros */
    PL_OP_GATHER,   /* [a, b, c] and places [a, d] to [a, d, c]; an error if one is not below b */
    PL_OP_SCATTER,  /* its transpose: the sum or maximum (`index`) of the rows for each place, in order, or zeros */
    PL_OP_SCAN,     /* running sums along b of [a, b, c]; from the end if `index` is 1 */
    PL_OP_TOP,      /* [a, b] to [a, d]: the places of the largest, downwards; NaNs first, equals in order, then -1 */
    PL_OP_CONTRACT, /* [a, b, c] @ [a, c, d]. If `index` is 1, the first is stored as [a, c, b] */

    /* Only fuse_rows.c makes these. It also gives a SUM or a REDUCE a second factor; and a SCATTER places [d] to take
     * its rows from in an x of [table, c], and then perhaps a factor for every `step` floats. */
    PL_OP_SOFTMAX,  /* along b of [a, b] */
    PL_OP_MAP_RUNS, /* a MAP of [a, b], whose inputs in the bits of `step` are [a] */

    PL_OP_SEED,      /* in a grad clause, the gradient of one of the rule's results */
    PL_OP_RULE,      /* n arguments, then their n gradients in terms of seeds; `index` is the cell, or -1 if built in */
    PL_OP_RULED,     /* y, rule, seed: y, whose gradient goes to the rule as that seed */
    PL_OP_PLUGIN,    /* plug-in call `index`: all its outputs end to end */
    PL_OP_UNPLUG,    /* its inputs, its value, its gradient: the inputs' gradients end to end */
    PL_OP_SINK,      /* g [, k]: adds g to the gradient of parameter `index` at `offset` (plus k times its size) */
    PL_OP_SINK_OUTER /* x, d [, k]: adds the outer product of x and d to the gradient of `weight` (moved by k `offset`s)
                      */
} pl_opcode;

typedef enum { PL_SUM, PL_MAXIMUM, PL_ARGMAXIMUM } pl_reduction;

/* Visits offset + sum(i[axis] * stride[axis]) for every index i of `shape`, in row-major order. */
typedef struct {
    pl_shape shape;
    int64_t stride[PL_MAX_RANK];
    int64_t offset;
} pl_layout;

/* A matrix inside a parameter. Input i and output o meet at offset + i * input_stride + o * output_stride. */
typedef struct {
    int64_t param, offset, inputs, outputs, input_stride, output_stride;
} pl_weight;

/* [m, k] times [k, n]. A flipped operand is stored transposed. */
typedef struct {
    int64_t m, k, n;
    bool flip_a, flip_b;
} pl_matmul;

typedef struct {
    pl_count a, b, c, d;
    pl_dim start;
    int64_t step;
    pl_count table;
    pl_ref gather; /* that a SCATTER has absorbed, to blame for a bad place in `table` */
} pl_axis_lengths;

typedef struct {
    pl_opcode code;
    int32_t block;
    int32_t first_input, input_count; /* in the program's `inputs` */
    int32_t index;
    pl_count rows; /* PL_ONE, or free */
    int64_t size, offset;
    pl_span at;
    union {
        float number;
        pl_layout layout;
        pl_weight weight;
        pl_matmul matmul;
        pl_axis_lengths axes;
        const char *message;
        bool listed; /* an ARGUMENT's items lie apart, each at an address of its own */
    };
} pl_op;

typedef struct {
    int32_t parent;
    pl_ref condition; /* one float */
    bool when;        /* the calls kept are those where (condition != 0) equals this */
} pl_block;

typedef struct {
    const pleat_operation *operation;
    pleat_call call; /* shapes and attributes; the attributes outlive the program */
} pl_plugin_call;

typedef struct {
    PL_VEC(pl_op) ops;
    pl_ints inputs;
    PL_VEC(pl_block) blocks;
    PL_VEC(pl_plugin_call) plugins;
    pl_count_table counts;
    bool lists_result; /* the call's results are the items of its one result, and there are `items` of them */
    pl_count items;
    pl_ints arguments; /* the ARGUMENT operations, in order */
    pl_ints results;   /* all in block 0 */
    int32_t block;     /* new operations go here */
    pl_span at;        /* and are blamed on this place */
} pl_program;

void pl_program_init(pl_program *program);
void pl_program_free(pl_program *program);

static inline pl_ref pl_input(const pl_program *program, const pl_op *op, int which)
{
    return program->inputs.at[op->first_input + which];
}

static inline int64_t pl_input_size(const pl_program *program, const pl_op *op, int which)
{
    return program->ops.at[pl_input(program, op, which)].size;
}

static inline bool pl_is_axis_op(const pl_op *op)
{
    return op->code >= PL_OP_SIZE && op->code <= PL_OP_MAP_RUNS;
}

/* The builders simplify as they go (constants, x * 1, a slice of a parameter), so they may give an older value.
 * They trust their caller about sizes, and allocate nothing in proportion to them. Where some inputs have rows, those
 * that have none are repeated. */
pl_ref pl_ir_emit(pl_program *program, pl_op op, const pl_ref *inputs, int count); /* as it is */
pl_ref pl_ir_argument(pl_program *program, int64_t size);                          /* the next one */
pl_ref pl_ir_constant(pl_program *program, double number, int64_t size);
pl_ref pl_ir_epoch(pl_program *program);
pl_ref pl_ir_param(pl_program *program, int32_t param, int64_t size); /* the whole of it */
/* Each unnamed draw in a program needs a `stream` of its own. A named mask is `shared`, with its name's hash. */
pl_ref pl_ir_random(pl_program *program, int64_t size, uint64_t stream, bool shared);
pl_ref pl_ir_map(pl_program *program, pl_fn fn, pl_ref a, pl_ref b, pl_ref c); /* PL_NO_REF for those unused */
pl_ref pl_ir_stop(pl_program *program, pl_ref x);
pl_ref pl_ir_slice(pl_program *program, pl_ref x, int64_t offset, int64_t size);
pl_ref pl_ir_concat(pl_program *program, const pl_ref *parts, int count);
/* Transposes, strided or reversed slices, and broadcasts (stride 0). */
pl_ref pl_ir_remap(pl_program *program, pl_ref x, pl_layout layout);
pl_ref pl_ir_transpose(pl_program *program, pl_ref x, int64_t rows, int64_t columns);
pl_ref pl_ir_reduce(pl_program *program, pl_opcode sum_max_or_argmax, pl_ref x, int64_t runs);
pl_ref pl_ir_pick(pl_program *program, pl_ref x, pl_ref k, int64_t size);
pl_ref pl_ir_put(pl_program *program, pl_ref x, pl_ref k, pl_ref v);
pl_ref pl_ir_matmul(pl_program *program, pl_ref a, pl_ref b, pl_matmul sizes);
pl_ref pl_ir_require(pl_program *program, pl_ref x, pl_ref condition, const char *message); /* borrows it */
pl_ref pl_ir_plugin(pl_program *program, const pl_plugin_call *call, const pl_ref *inputs);

/* A new block inside the current one. Set `program->block` to enter or leave it. A value made inside may be used only
 * there and deeper, or as a branch of a MERGE in the parent on the same condition. */
int32_t pl_ir_block(pl_program *program, pl_ref condition, bool when);
pl_ref pl_ir_merge(pl_program *program, pl_ref condition, pl_ref a, pl_ref b);

/* A grad clause: compile the cell's body, make a seed for each float result, compile the clause, make the rule from
 * the float arguments and what the clause returned, then replace each float result y by pl_ir_ruled(y, rule, seed). */
pl_ref pl_ir_seed(pl_program *program, int64_t size);
pl_ref pl_ir_rule(pl_program *program, int32_t cell, const pl_ref *arguments, const pl_ref *gradients, int count);
pl_ref pl_ir_ruled(pl_program *program, pl_ref y, pl_ref rule, pl_ref seed);

int64_t pl_plugin_tensor_size(const pleat_tensor *tensor);
/* Gives each of the call's tensors zeros for `rows` rows of values, and if `backward` of gradients. */
void pl_plugin_allocate(pleat_call *call, size_t rows, bool backward, pl_arena *storage);

#endif
