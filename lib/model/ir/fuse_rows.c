/* Joins operations on rows into ones that the CPU has a single loop for. Each rule saves a pass over a tile; none is
 * needed to keep a value from being stored, which phases.c sees to however a model is written. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

typedef struct {
    pl_program *program;
    int32_t *uses;
} fuser;

static const pl_op *op_at(const fuser *f, pl_ref ref)
{
    return &f->program->ops.at[ref];
}

static pl_ref input(const fuser *f, pl_ref ref, int which)
{
    return pl_input(f->program, op_at(f, ref), which);
}

/* What makes an input's floats. */
static pl_ref source(const fuser *f, pl_ref ref, int which)
{
    ref = input(f, ref, which);
    while (op_at(f, ref)->code == PL_OP_RESHAPE || op_at(f, ref)->code == PL_OP_STOP)
        ref = input(f, ref, 0);
    return ref;
}

/* That, if nothing else reads it and it is in the same block; or else PL_NO_REF. */
static pl_ref sole_source(const fuser *f, pl_ref user, int which)
{
    for (pl_ref ref = input(f, user, which); f->uses[ref] == 1; ref = input(f, ref, 0))
        if (op_at(f, ref)->code != PL_OP_RESHAPE)
            return op_at(f, ref)->block == op_at(f, user)->block ? ref : PL_NO_REF;
    return PL_NO_REF;
}

static bool is_map(const fuser *f, pl_ref ref, pl_fn fn)
{
    return ref != PL_NO_REF && op_at(f, ref)->code == PL_OP_MAP && op_at(f, ref)->index == (int32_t)fn;
}

static bool is_dense(const fuser *f, pl_ref ref)
{
    return op_at(f, ref)->rows && pl_is_dense(f->program, ref);
}

static void replace(const fuser *f, pl_ref ref, pl_opcode code, const pl_ref *inputs, int count)
{
    pl_op *op = &f->program->ops.at[ref];
    op->code = code;
    op->first_input = (int32_t)f->program->inputs.count;
    op->input_count = count;
    pl_append(&f->program->inputs, inputs, (size_t)count);
}

/* Whether it repeats each float of its input along a last axis. */
static bool spreads_along_runs(const fuser *f, pl_ref ref)
{
    const pl_op *op = op_at(f, ref);
    return op->code == PL_OP_SPREAD && op->input_count == 1 && op->axes.c == PL_ONE;
}

/* Whether input 1 of `map` is a reduction of its input 0 along these runs, spread over them again. */
static bool meets_own_reduction(const fuser *f, pl_ref map, pl_reduction how, pl_axis_lengths runs)
{
    pl_ref spread = source(f, map, 1);
    if (!spreads_along_runs(f, spread) || memcmp(&op_at(f, spread)->axes, &runs, sizeof runs) != 0)
        return false;
    pl_ref reduced = source(f, spread, 0);
    bool stopped = op_at(f, input(f, spread, 0))->code == PL_OP_STOP;
    return op_at(f, reduced)->code == PL_OP_REDUCE && op_at(f, reduced)->index == (int32_t)how &&
           (how == PL_MAXIMUM || !stopped) && !memcmp(&op_at(f, reduced)->axes, &runs, sizeof runs) &&
           input(f, reduced, 0) == source(f, map, 0);
}

static void find_softmax(const fuser *f, pl_ref ref)
{
    if (!is_map(f, ref, PL_FN_divide) || !spreads_along_runs(f, source(f, ref, 1)))
        return;
    pl_axis_lengths runs = op_at(f, source(f, ref, 1))->axes;
    pl_ref weights = input(f, ref, 0);
    if (!is_map(f, weights, PL_FN_exp_less) || !meets_own_reduction(f, ref, PL_SUM, runs) ||
        !meets_own_reduction(f, weights, PL_MAXIMUM, runs) || !is_dense(f, input(f, weights, 0)))
        return;
    replace(f, ref, PL_OP_SOFTMAX, &(pl_ref){input(f, weights, 0)}, 1);
    f->program->ops.at[ref].axes = runs;
}

void pl_find_softmaxes(pl_program *program)
{
    for (pl_ref ref = 0; ref < (pl_ref)program->ops.count; ref++)
        find_softmax(&(fuser){program, NULL}, ref);
}

static void fuse_dot(const fuser *f, pl_ref ref)
{
    const pl_op *op = op_at(f, ref);
    pl_ref product = sole_source(f, ref, 0);
    if (!is_map(f, product, PL_FN_multiply) || !op_at(f, product)->rows)
        return;
    pl_ref factors[] = {input(f, product, 0), input(f, product, 1)};
    bool same_rows = op->code == PL_OP_SUM && op->rows == op_at(f, product)->rows;
    for (int i = 0; i < 2; i++)
        if (op_at(f, factors[i])->size != op_at(f, product)->size || (!same_rows && !is_dense(f, factors[i])))
            return;
    if (op->code == PL_OP_SUM && !same_rows) {
        pl_count runs = pl_ir_floats(f->program, ref), floats = pl_ir_floats(f->program, product);
        f->program->ops.at[ref].axes =
            (pl_axis_lengths){.a = runs, .b = pl_count_over(&f->program->counts, floats, runs)};
    }
    replace(f, ref, same_rows ? PL_OP_SUM : PL_OP_REDUCE, factors, 2);
}

/* The rows that a segment sum adds come straight from the table, each perhaps in parts with a factor for each. */
static void fuse_gather(const fuser *f, pl_ref ref)
{
    pl_axis_lengths sum = op_at(f, ref)->axes;
    pl_ref rows = source(f, ref, 0), scale = PL_NO_REF, product = sole_source(f, ref, 0);
    int64_t part = f->program->counts.at[sum.c].constant, width = part;
    for (int i = 0; is_map(f, product, PL_FN_multiply) && i < 2; i++)
        if (op_at(f, input(f, product, i))->size == 1 && is_dense(f, input(f, product, i)) &&
            op_at(f, input(f, product, !i))->size > 1) {
            scale = input(f, product, i);
            rows = source(f, product, !i);
            part = op_at(f, product)->size;
        }
    const pl_op *gather = op_at(f, rows);
    if (gather->code != PL_OP_GATHER || gather->axes.a != PL_ONE || gather->axes.c != sum.c ||
        gather->axes.d != sum.d || pl_count_is_free(&f->program->counts, sum.c) || width % part)
        return;
    f->program->ops.at[ref].axes.table = gather->axes.b;
    f->program->ops.at[ref].axes.gather = rows;
    f->program->ops.at[ref].axes.step = part;
    replace(f, ref, PL_OP_SCATTER, (pl_ref[]){input(f, rows, 0), input(f, ref, 1), input(f, rows, 1), scale},
            3 + (scale != PL_NO_REF));
}

/* A pointwise function reads the one number for each run, and nothing spreads it. */
static void fuse_spreads(const fuser *f, pl_ref ref)
{
    enum { SHORTEST_RUN = 8 };
    const pl_op *op = op_at(f, ref);
    const pl_product_of_lengths *counts = f->program->counts.at;
    pl_axis_lengths runs = {0};
    pl_ref inputs[3];
    for (int i = 0; i < op->input_count; i++) {
        const pl_op *given = op_at(f, inputs[i] = input(f, ref, i));
        pl_ref from = source(f, ref, i);
        if (given->rows ? given->size != op->size || !is_dense(f, inputs[i]) : given->size != 1)
            return;
        pl_axis_lengths n = op_at(f, from)->axes;
        if (spreads_along_runs(f, from) && counts[n.a].degree &&
            (counts[n.b].degree || counts[n.b].constant >= SHORTEST_RUN) && (!runs.step || runs.a == n.a)) {
            runs = (pl_axis_lengths){.a = n.a, .b = n.b, .step = runs.step | 1 << i};
            inputs[i] = input(f, from, 0);
        }
    }
    if (!runs.step)
        return;
    replace(f, ref, PL_OP_MAP_RUNS, inputs, op->input_count);
    f->program->ops.at[ref].axes = runs;
}

void pl_fuse_rows(pl_program *program, const pl_ints *roots, pl_ref first, pl_ref end)
{
    fuser f = {program, pl_count_uses(program, roots->at, roots->count, NULL, false)};
    for (pl_ref ref = first; ref < end; ref++) {
        const pl_op *op = op_at(&f, ref);
        if (!f.uses[ref])
            continue;
        if (op->code == PL_OP_SUM || (op->code == PL_OP_REDUCE && op->index == PL_SUM && op->axes.c == PL_ONE))
            fuse_dot(&f, ref);
        else if (op->code == PL_OP_SCATTER && op->index == PL_SUM && op->axes.a == PL_ONE)
            fuse_gather(&f, ref);
    }
    for (pl_ref ref = first; ref < end; ref++)
        if (f.uses[ref] && op_at(&f, ref)->code == PL_OP_MAP && op_at(&f, ref)->rows)
            fuse_spreads(&f, ref);
    free(f.uses);
}
