/* The steps from a program to a kernel, and what they share. */
#ifndef PL_PASSES_H
#define PL_PASSES_H

#include "model/ir/kernel.h"

enum { PL_LONGEST_DOT = 2048 }; /* a longer running sum could drift, which reductions and contractions do not */

/* Products with fewer weights than this cost less than the bookkeeping that hoisting or sharing them takes. */
enum { PL_WEIGHTS_WORTH_HOISTING = 8192 };

static inline bool pl_is_listed(const pl_op *op)
{
    return op->code == PL_OP_ARGUMENT && op->listed;
}

/* Whether the operation's work depends on a free size. */
bool pl_is_sized(const pl_program *program, const pl_op *op);

/* Counts each value's uses on the way to `roots`, by operations and as conditions; 0 is dead. The search stops at
 * values where `cut` (or NULL) is set. Unless `with_rules`, it does not enter grad clauses. The caller frees it. */
int32_t *pl_count_uses(const pl_program *program, const pl_ref *roots, size_t count, const bool *cut, bool with_rules);

/* For each value, a bit for each argument that it depends on. The caller frees it. */
uint64_t *pl_dependence(const pl_program *program);

/* Copying a program: start the copy, give each wanted operation a value in `map`, then finish. */
pl_ref *pl_copy_start(pl_program *to, const pl_program *from);
pl_ref pl_copy_op(pl_program *to, const pl_program *from, pl_ref ref, const pl_ref *map);
void pl_copy_finish(pl_program *to, const pl_ref *results, size_t count, pl_ref *map);

/* Whether the value is another's memory, and takes no work. */
static inline bool pl_is_view(const pl_op *op)
{
    return op->code == PL_OP_SLICE || op->code == PL_OP_STOP || op->code == PL_OP_RULED || op->code == PL_OP_RESHAPE;
}

static inline bool pl_is_sink(const pl_op *op)
{
    return op->code == PL_OP_SINK || op->code == PL_OP_SINK_OUTER;
}

/* A lookup writes nothing, but checks its key. */
static inline bool pl_op_runs(const pl_op *op)
{
    return !pl_is_view(op) && !pl_is_sink(op) && op->code != PL_OP_ARGUMENT && op->code != PL_OP_CONSTANT &&
           op->code != PL_OP_PARAM;
}

static inline pl_ref pl_behind_views(const pl_program *program, pl_ref ref)
{
    while (pl_is_view(&program->ops.at[ref]))
        ref = pl_input(program, &program->ops.at[ref], 0);
    return ref;
}

static inline bool pl_is_lookup(const pl_program *program, const pl_op *op)
{
    return op->code == PL_OP_PICK && program->ops.at[pl_input(program, op, 0)].code == PL_OP_PARAM;
}

/* Whether every row of every call can read the value in one place. */
static inline bool pl_is_uniform(const pl_program *program, pl_ref ref)
{
    const pl_op *op = &program->ops.at[ref];
    if (op->code == PL_OP_STOP)
        return pl_is_uniform(program, pl_input(program, op, 0));
    return op->code == PL_OP_CONSTANT || op->code == PL_OP_PARAM;
}

/* A product that is yet to be given its input. */
typedef struct {
    pl_weight weight;
    bool frozen;
} pl_factor;

/* Whether `ref` is a matrix inside a parameter. `outputs_first` says that it is stored as [outputs, inputs]. */
bool pl_as_factor(const pl_program *program, pl_ref ref, int64_t inputs, int64_t outputs, bool outputs_first,
                  pl_factor *found);
/* Copies the program, turning multiplications by weights into PRODUCTs, split by operand where that allows hoisting. */
void pl_find_products(pl_program *to, const pl_program *from);
void pl_split_stages(pl_kernel *kernel, const pl_program *program);
/* Makes every reader of an operation from `first` on, and the `roots`, read the earliest of its equals there. */
void pl_share_equals(pl_program *program, pl_ref first, pl_ints *roots);
/* Joins pairs of operations into one, among the operations from `first` on. */
void pl_fuse(pl_program *program, const pl_ref *roots, size_t count, pl_ref first);
void pl_find_softmaxes(pl_program *program);
/* After differentiating, among the operations in [first, end). */
void pl_fuse_rows(pl_program *program, const pl_ints *roots, pl_ref first, pl_ref end);
/* Appends the backward pass, and fills `feed_gradients` and `sinks`. */
void pl_differentiate(pl_stage *stage, const bool *differentiable, int32_t rules);
void pl_cut_phases(pl_stage *stage, const int32_t *uses, bool stores_axes);
void pl_estimate_costs(pl_program *program, pl_pass *pass);
/* Fills the passes and places. `result_areas` says how long each result must live. Sets `feeds_kept` for the
 * arguments that the backward pass reads. */
void pl_lay_out(pl_stage *stage, const pl_area *result_areas, bool stores_axes, bool *feeds_kept);
/* The results, the feeds' gradients and the sinks. The caller releases it. */
pl_ints pl_stage_roots(const pl_stage *stage);

#endif
