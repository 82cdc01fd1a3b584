/* Runs axis operations on whole calls, and a phase on some pieces of one call, a tile at a time. */
#include "engine/cpu/isa/tile.h"

enum { OWN = PL_AXIS_INPUTS };

INLINE int64_t length_in(const pl_env *env, pl_dim length, int32_t call)
{
    const int64_t *sizes = env->index + env->launch->sizes + (size_t)call * (size_t)env->launch->size_count;
    return !pl_dim_is_free(length) ? length : length == pl_free_size(0) ? *sizes : pl_dim_evaluate(length, sizes);
}

INLINE void find_lengths(pl_axis_job *job, const pl_env *env, int32_t call)
{
    const pl_axis_lengths *axes = &job->op->axes;
    job->a = pl_env_count(env, axes->a, call);
    job->b = pl_env_count(env, axes->b, call);
    job->c = pl_env_count(env, axes->c, call);
    job->d = pl_env_count(env, axes->d, call);
    job->table = job->op->input_count > 2 ? pl_env_count(env, axes->table, call) : 0;
    job->start = length_in(env, axes->start, call);
}

INLINE void start_job(pl_axis_job *job, const pl_env *env, pl_ref ref, const pl_rows *call)
{
    const pl_program *program = &env->stage->program;
    const pl_op_info *info = &env->prepared->ops.at[ref];
    job->op = &program->ops.at[ref];
    job->by_outer = info->by_outer;
    job->same_everywhere = info->scalars;
    job->places_known = 0;
    job->items = NULL;
    job->in[0] = job->in[1] = NULL;
    job->out = pl_start_of(env, ref, call);
    for (int i = 0; i < job->op->input_count; i++)
        job->in[i] = pl_start_of(env, pl_input(program, job->op, i), call);
    if (info->reads_list) {
        job->items = env->index + (job->in[0] - env->memory);
        job->in[0] = env->memory;
    }
}

bool ISA(pl_check_finite)(const pl_env *env, const float *x, int64_t count, pl_bad_value *bad)
{
    for (int64_t i = 0; env->finiteness && i < count; i++)
        if (isnan(x[i]) || (isinf(x[i]) && env->finiteness == PL_REFUSE_INFINITE)) {
            *bad = (pl_bad_value){.number = x[i], .limit = PL_NOT_FINITE};
            return false;
        }
    return true;
}

static int64_t floats_in(const pl_env *env, const pl_op *op, int32_t call)
{
    return op->size * pl_env_count(env, op->rows, call);
}

static void start_accumulating(const pl_env *env, const pl_axis_job *job, int32_t call)
{
    memset(job->out, 0, (size_t)floats_in(env, job->op, call) * sizeof *job->out);
    if (job->op->code == PL_OP_SCATTER)
        ISA(pl_start_scatter)(job);
}

INLINE bool finish_job(const pl_env *env, const pl_axis_job *job, int32_t call, pl_bad_value *bad)
{
    if (job->op->code == PL_OP_SCATTER)
        ISA(pl_finish_scatter)(job);
    return !env->finiteness || ISA(pl_check_finite)(env, job->out, floats_in(env, job->op, call), bad);
}

static bool blame(pl_bad_value *bad, pl_ref ref, int32_t call)
{
    bad->op = ref;
    bad->row = call;
    return false;
}

INLINE int64_t pieces_in(const pl_env *env, const pl_op_info *info, int32_t call)
{
    return pl_env_count(env, info->pieces.outer, call) * pl_env_count(env, info->pieces.inner, call);
}

/* The sum of a list is most of the work in a model that goes node by node, so it has a loop of its own. */
static void add_lists(const pl_env *env, pl_ref ref, const pl_rows *calls)
{
    const pl_op *op = &env->stage->program.ops.at[ref];
    int64_t spare[2][PL_MOST_TILE_ROWS];
    pl_view lists = pl_view_of(env, pl_input(&env->stage->program, op, 0), calls, spare[0]);
    pl_view sums = pl_view_of(env, ref, calls, spare[1]);
    for (int i = 0; i < calls->count; i++)
        ISA(pl_add_up)
    (pl_row_of(sums, i), env->memory, env->index + lists.offsets[i], pl_env_count(env, op->axes.b, calls->numbers[i]),
     op->size);
}

static void write_sizes(const pl_env *env, pl_ref ref, const pl_rows *calls)
{
    int64_t spare[PL_MOST_TILE_ROWS];
    pl_view numbers = pl_view_of(env, ref, calls, spare);
    for (int i = 0; i < calls->count; i++)
        *pl_row_of(numbers, i) = (float)length_in(env, env->stage->program.ops.at[ref].axes.start, calls->numbers[i]);
}

bool ISA(pl_run_on_calls)(const pl_env *env, pl_ref ref, const pl_rows *calls, pl_bad_value *bad)
{
    const pl_op_info *info = &env->prepared->ops.at[ref];
    const pl_op *op = &env->stage->program.ops.at[ref];
    if (op->code == PL_OP_SIZE) {
        write_sizes(env, ref, calls);
        return true;
    }
    if (info->reads_list && op->code == PL_OP_REDUCE && op->index == PL_SUM && !op->rows && !env->finiteness) {
        add_lists(env, ref, calls);
        return true;
    }
    for (int i = 0; i < calls->count; i++) {
        pl_rows call = pl_one_of(calls, i);
        int32_t number = *call.numbers;
        pl_axis_job job;
        start_job(&job, env, ref, &call);
        find_lengths(&job, env, number);
        job.scratch = env->scratch;
        if (info->pieces.accumulates)
            start_accumulating(env, &job, number);
        if (!ISA(pl_run_axis_op)(&job, 0, pieces_in(env, info, number), bad) || !finish_job(env, &job, number, bad))
            return blame(bad, ref, number);
    }
    return true;
}

/* Finds once for a call what every tile needs. Returns the end of the list. */
static pl_bound_op *bind_ops(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *call,
                             const int64_t *shares, float *scratch)
{
    const pl_stage *stage = env->stage;
    int32_t number = *call->numbers;
    int64_t pieces = pl_env_count(env, phase->pieces, number);
    pl_bound_op *bound = env->bound_ops;
    for (const pl_ref *ref = pass->ops.at + phase->first; ref < pass->ops.at + phase->first + phase->count; ref++) {
        const pl_op *op = &stage->program.ops.at[*ref];
        const pl_op_info *info = &env->prepared->ops.at[*ref];
        if (pl_env_skips(env, *ref))
            continue;
        int64_t own = pieces_in(env, info, number);
        bound->ref = *ref;
        bound->each = own == pieces || !pieces ? 1 : own / pieces;
        bound->planned = pl_is_axis_op(op) || (info->flat && !env->finiteness);
        if (bound->planned)
            start_job(&bound->job, env, *ref, call);
        for (int i = 0; bound->planned && i <= op->input_count; i++) {
            pl_ref operand = i < op->input_count ? pl_input(&stage->program, op, i) : *ref;
            bool in_tile = stage->places.at[operand].area == PL_AREA_TILE;
            bound->shifts[i < op->input_count ? i : OWN] = in_tile ? shares[stage->places.at[operand].index] : 0;
        }
        if (pl_is_axis_op(op)) {
            pl_axis_job *job = &bound->job;
            find_lengths(job, env, number);
            job->scratch = scratch;
            scratch += pl_axis_scratch(op, job->b, job->c, job->d);
            job->places_known =
                op->input_count > 1 && !bound->shifts[1] && (op->input_count < 3 || !bound->shifts[2]) ? job->d : 0;
        }
        bound++;
    }
    return bound;
}

static bool run_rows(tile *t, pl_ref ref, int64_t first, int64_t end, pl_bad_value *bad)
{
    for (t->first_row = first; t->first_row < end; t->first_row += t->count) {
        t->count = (int)PL_MIN(PL_MOST_TILE_ROWS, end - t->first_row);
        if (!ISA(pl_run_row_op)(t, ref, bad))
            return false;
    }
    return true;
}

static void map_flat(const pl_axis_job *job, int64_t first, int64_t end)
{
    static const int64_t no_offset;
    pl_view views[PL_OWN_VALUE + 1];
    int64_t size = job->op->size;
    for (int i = 0; i < job->op->input_count; i++)
        views[i] = (pl_view){(float *)job->in[i] + (job->same_everywhere >> i & 1 ? 0 : first * size), &no_offset};
    views[PL_OWN_VALUE] = (pl_view){job->out + first * size, &no_offset};
    ISA(pl_map)((pl_fn)job->op->index, views, job->same_everywhere, 1, (end - first) * size);
}

static bool run_bound(const pl_bound_op *bound, tile *t, int64_t first, int64_t end, pl_bad_value *bad)
{
    const pl_env *env = t->env;
    const pl_axis_job *job = &bound->job;
    if (!bound->planned)
        return run_rows(t, bound->ref, first * bound->each, end * bound->each, bad);
    if (job->op->code == PL_OP_MAP) {
        map_flat(job, first * bound->each, end * bound->each);
        return true;
    }
    if (!ISA(pl_run_axis_op)(job, first * bound->each, end * bound->each, bad))
        return false;
    const pl_op_info *info = &env->prepared->ops.at[bound->ref];
    if (!env->finiteness || info->pieces.accumulates)
        return true;
    int32_t call = *t->calls->numbers;
    int64_t floats = floats_in(env, job->op, call) / pieces_in(env, info, call) * bound->each;
    return ISA(pl_check_finite)(env, job->out + first * floats, (end - first) * floats, bad);
}

/* What lies in the tile is given as where it would start if all the call's pieces were there. */
static void move_tile(pl_bound_op *bound, int64_t pieces)
{
    for (int i = 0; i < bound->job.op->input_count; i++)
        bound->job.in[i] -= pieces * bound->shifts[i];
    bound->job.out -= pieces * bound->shifts[OWN];
}

bool ISA(pl_run_pieces)(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *call,
                        int64_t first, int64_t end, pl_bad_value *bad)
{
    int32_t number = *call->numbers;
    const pl_tile_share *in_tile = env->stage->tile_shares.at + phase->first_share;
    pl_phase_info info = pl_info_of_phase(env, pass, phase);
    int64_t floats = 0, *shares = env->shares;
    for (int32_t i = 0; i < phase->share_count; i++)
        floats += shares[in_tile[i].buffer] = pl_env_count(env, in_tile[i].floats, number);
    int64_t most = pl_tile_pieces(info, floats, end - first);
    float *unused = env->scratch;
    for (int32_t i = 0; i < phase->share_count; i++) {
        env->buffers[in_tile[i].buffer] = unused - first * shares[in_tile[i].buffer];
        unused += PL_ROUND_UP(most * shares[in_tile[i].buffer], PL_ALIGNMENT);
    }
    pl_bound_op *bound_ops = env->bound_ops, *end_of_ops = bind_ops(env, pass, phase, call, shares, unused);
    for (pl_bound_op *bound = bound_ops; info.accumulates && bound < end_of_ops; bound++)
        if (env->prepared->ops.at[bound->ref].pieces.accumulates)
            start_accumulating(env, &bound->job, number);
    tile t;
    t.env = env;
    t.program = &env->stage->program;
    t.calls = call;
    t.within_call = true;
    for (int64_t piece = first; piece < end; piece += most) {
        for (int32_t i = 0; piece > first && i < phase->share_count; i++)
            env->buffers[in_tile[i].buffer] -= most * shares[in_tile[i].buffer];
        for (pl_bound_op *bound = bound_ops; bound < end_of_ops; bound++) {
            if (piece > first && bound->planned)
                move_tile(bound, most);
            if (!run_bound(bound, &t, piece, PL_MIN(piece + most, end), bad))
                return blame(bad, bound->ref, number);
        }
    }
    for (pl_bound_op *bound = bound_ops; info.accumulates && bound < end_of_ops; bound++)
        if (env->prepared->ops.at[bound->ref].pieces.accumulates && !finish_job(env, &bound->job, number, bad))
            return blame(bad, bound->ref, number);
    return true;
}
