/* Runs a stage's phases, and shares them among threads.
 *
 * With many rows, each thread takes chunks of calls through all the phases, so values stay in its cache and nobody
 * waits. With few, a product's time goes on reading the weights, so threads divide its columns, or the rows of a few
 * large calls, and meet after each phase. */
#include "engine/cpu/state.h"
#include "engine/device/plugin.h"
#include "model/ir/print.h"

#include <math.h>

enum {
    MOST_CHUNK_ROWS = PL_MOST_PRODUCT_ROWS,
    LEAST_CHUNK_ROWS = 48,     /* enough to repay a pass over the weights */
    CHUNK_FLOATS = 96 << 10,   /* of passing values, to fit the second-level cache */
    CACHED_WEIGHTS = 48 << 10, /* every thread can keep this many */
    NEAR_WEIGHTS = 256 << 10,  /* and read this many again from its second-level cache */
    ROWS_A_PASS_IS_WORTH = 6,  /* reading the weights takes as long as multiplying this many rows */
};
static const double UNEVENNESS = 1.2; /* of the threads' shares, that is worth bearing so that they need not meet */

typedef struct {
    const pl_cpu *cpu;
    const pl_env *env;
    const pl_pass *pass;
    const pl_phase *phase;
    const pl_ints *rows;
    int64_t unit; /* rows are divided at multiples of this */
    int row_parts, column_parts;
    const int32_t *cuts; /* or at these places, if the calls differ in size */
    int64_t scratch;     /* floats for each thread's own */
} job;

static pl_rows all_rows(const job *j)
{
    return (pl_rows){.numbers = j->rows->at, .count = (int)j->rows->count};
}

static void count_products(const job *j, const pl_phase *phase)
{
    pl_rows calls = all_rows(j);
    for (int32_t i = phase->first; i < phase->first + phase->count; i++) {
        const pl_op *op = &j->env->stage->program.ops.at[j->pass->ops.at[i]];
        double flops = pl_op_flops(op) * (double)pl_cpu_total(j->env, op->rows, &calls);
        for (int c = 0; op->code == PL_OP_CONTRACT && c < calls.count; c++)
            flops += 2 * (double)(op->size * pl_env_count(j->env, op->rows, calls.numbers[c])) *
                     (double)pl_env_count(j->env, op->axes.c, calls.numbers[c]);
        j->env->launch->meter->flops[j->env->backward] += pl_env_skips(j->env, j->pass->ops.at[i]) ? 0 : flops;
    }
}

/* Counts the phase's work, and makes ready its product if it is one and is wanted. */
static void ready_product(pl_cpu *cpu, const job *j, const pl_phase *phase)
{
    pl_ref ref = j->pass->ops.at[phase->first];
    if (j->env->launch->meter)
        count_products(j, phase);
    if (j->env->prepared->ops.at[ref].packed && !pl_env_skips(j->env, ref))
        pl_cpu_ready_product(cpu, &j->env->prepared->ops.at[ref]);
}

static void multiply_calls(const job *j, const pl_env *env, pl_ref ref, const pl_rows *calls, pl_share columns)
{
    const pl_program *program = &env->stage->program;
    const pl_op *op = &program->ops.at[ref];
    pl_product_rows rows;
    rows.count = calls->count;
    pl_locate(env, pl_input(program, op, 0), calls, rows.x);
    if (op->input_count > 1)
        pl_locate(env, pl_input(program, op, 1), calls, rows.addend);
    pl_locate(env, ref, calls, rows.y);
    pl_cpu_multiply(j->cpu, env, ref, &rows, columns);
}

static void keep_bad_value(const job *j, int thread, pl_bad_value bad)
{
    if (j->cpu->threads[thread].bad.op == PL_NO_REF)
        j->cpu->threads[thread].bad = bad;
}

/* A phase with pieces divides the chunk's rows by `rows`; any other has a chunk of its own. */
static void run_phase(const job *j, const pl_env *env, const pl_phase *phase, const pl_rows *chunk, pl_share rows,
                      pl_share columns, int thread)
{
    pl_ref first = j->pass->ops.at[phase->first];
    pl_bad_value bad;
    if (phase->wide && pl_env_skips(env, first))
        return;
    if (phase->wide && phase->pieces)
        pl_cpu_multiply_rows(j->cpu, env, first, chunk, rows, columns);
    else if (phase->wide)
        multiply_calls(j, env, first, chunk, columns);
    else if (phase->pieces && !pl_cpu_run_pieces(j->cpu, env, j->pass, phase, chunk, rows, &bad))
        keep_bad_value(j, thread, bad);
    if (phase->wide || phase->pieces)
        return;
    int most = phase->count == 1 && env->stage->places.at[first].area != PL_AREA_TILE ? PL_MOST_TILE_ROWS
                                                                                      : env->prepared->tile_rows;
    for (int done = 0; done < chunk->count; done += most) {
        pl_rows tile = {
            chunk->numbers + done, PL_MIN(most, chunk->count - done), done, j->cpu->threads[thread].scratch.at, 0, 0};
        tile.following = PL_MIN(most, chunk->count - done - tile.count);
        if (!j->cpu->kernels.tile(env, j->pass, phase, &tile, &bad))
            keep_bad_value(j, thread, bad);
    }
}

static pl_rows chunk_of(const job *j, int part)
{
    int64_t first = j->cuts ? j->cuts[part] : pl_part_start((int64_t)j->rows->count, j->unit, part, j->row_parts);
    int64_t end = j->cuts ? j->cuts[part + 1] : pl_part_start((int64_t)j->rows->count, j->unit, part + 1, j->row_parts);
    return (pl_rows){.numbers = j->rows->at + first, .count = (int)(end - first)};
}

static int64_t tile_floats(const pl_env *env)
{
    return PL_ROUND_UP(env->stage->width[PL_AREA_TILE] * env->prepared->tile_rows, PL_ALIGNMENT);
}

static int64_t passing_floats(const pl_env *env)
{
    return PL_ROUND_UP(env->stage->width[PL_AREA_PASSING] * env->passing_rows, PL_ALIGNMENT);
}

/* A thread's scratch memory has a tile of calls, the env's own scratch, and then any passing values of its own. */
static pl_env env_for(const job *j, int thread)
{
    pl_env env = *j->env;
    env.buffers = j->cpu->threads[thread].buffers.at;
    env.shares = j->cpu->threads[thread].shares.at;
    env.bound_ops = j->cpu->threads[thread].bound_ops.at;
    env.scratch = j->cpu->threads[thread].scratch.at + tile_floats(&env);
    return env;
}

static void all_phases_part(void *context, int part, int thread)
{
    const job *j = context;
    pl_env env = env_for(j, thread);
    env.passing = env.scratch + j->scratch;
    pl_rows chunk = chunk_of(j, part);
    pl_cpu_place_passing(&env, &chunk, env.passing + passing_floats(&env));
    pl_each(phase, &j->pass->phases)
        if (chunk.count)
            run_phase(j, &env, phase, &chunk, (pl_share){0, 1}, (pl_share){0, 1}, thread);
}

static void one_phase_part(void *context, int part, int thread)
{
    const job *j = context;
    pl_env env = env_for(j, thread);
    int32_t ends[] = {0, env.launch->rows - 1};
    pl_cpu_place_passing(&env, &(pl_rows){.numbers = ends, .count = 2}, env.passing + passing_floats(&env));
    pl_rows chunk = j->phase->pieces ? all_rows(j) : chunk_of(j, part % j->row_parts);
    run_phase(j, &env, j->phase, &chunk, (pl_share){part % j->row_parts, j->row_parts},
              (pl_share){part / j->row_parts, j->column_parts}, thread);
}

/* Cuts the rows into chunks of at most `most`, in a number that `threads` can share evenly. */
static void divide_rows(job *j, int64_t most, int threads)
{
    int64_t rows = (int64_t)j->rows->count;
    j->row_parts = (int)PL_ROUND_UP((rows + most - 1) / most, threads);
    j->unit = rows / j->row_parts >= LEAST_CHUNK_ROWS ? PL_ROW_UNIT : 1;
}

static bool report_bad_value(const pl_cpu *cpu, const pl_stage *stage, bool backward, pl_fault *fault, pl_error *err)
{
    pl_bad_value first = {.op = PL_NO_REF};
    for (pl_cpu_thread *own = cpu->threads; own < cpu->threads + cpu->thread_count; own++) {
        if (own->bad.op == PL_NO_REF)
            continue;
        if (first.op == PL_NO_REF || own->bad.row < first.row)
            first = own->bad;
        own->bad.op = PL_NO_REF;
    }
    if (first.op == PL_NO_REF)
        return true;
    fault->row = first.row;
    const pl_op *op = &stage->program.ops.at[first.op];
    fault->op = first.gathered ? op->axes.gather : first.op;
    if (first.limit == PL_NOT_AS_REQUIRED)
        return pl_fail(err, "%s", op->message);
    if (first.limit == PL_NOT_FINITE)
        return pl_fail(err, "%s gives %s, going %s", pl_op_name(op), isnan(first.number) ? "NaN" : "infinity",
                       backward ? "backward" : "forward");
    return pl_index_fails(err, first.number, first.limit);
}

static double cost_of(const job *j, const pl_phase *phase, const pl_rows *calls)
{
    return (double)(phase ? phase->cost : j->pass->cost) * calls->count +
           pl_cpu_counted_cost(j->env, j->pass, phase, calls);
}

/* The rows that the pass's tallest product, or this phase, has. */
static int64_t height_of(const job *j, const pl_phase *only)
{
    pl_rows calls = all_rows(j);
    int64_t height = calls.count;
    pl_each(phase, &j->pass->phases)
        if (phase->pieces && (only ? phase == only : phase->wide))
            height = PL_MAX(height, pl_cpu_total(j->env, phase->pieces, &calls));
    return height;
}

static int threads_for(const job *j, const pl_phase *phase, bool reads_weights)
{
    pl_rows calls = all_rows(j);
    if (pl_pool_threads(j->cpu->pool) == 1)
        return 1;
    double height = (double)height_of(j, phase);
    double cost = cost_of(j, phase, &calls) * (reads_weights ? PL_MAX(1, ROWS_A_PASS_IS_WORTH / height) : 1);
    return pl_cpu_parts(j->cpu, cost,
                        reads_weights || (phase ? phase->pieces : j->env->stage->buffers.count > 0) ? INT32_MAX
                                                                                                    : calls.count);
}

/* Cuts calls of unlike sizes into chunks of like cost. False if that would leave a thread idle for long. */
static bool cut_by_cost(pl_cpu *cpu, job *j, int threads, bool reads_weights)
{
    pl_rows calls = all_rows(j);
    int64_t wanted = (pl_cpu_place_passing(j->env, &calls, NULL) + CHUNK_FLOATS - 1) / CHUNK_FLOATS;
    if (reads_weights)
        wanted = PL_MIN(wanted, (height_of(j, NULL) + MOST_CHUNK_ROWS - 1) / MOST_CHUNK_ROWS);
    wanted = PL_ROUND_UP(PL_MAX(wanted, 1), threads);
    double total = cost_of(j, NULL, &calls), done = 0, since_cut = 0, dearest = 0;
    pl_fill(&cpu->cuts, 1, 0);
    for (int i = 0; i < calls.count; i++) {
        pl_rows call = pl_one_of(&calls, i);
        double cost = wanted > 1 ? cost_of(j, NULL, &call) : 0;
        bool due = wanted > 1 && done + cost / 2 > total * (double)cpu->cuts.count / (double)wanted;
        if (i > pl_last(&cpu->cuts) && (due || i - pl_last(&cpu->cuts) == MOST_CHUNK_ROWS)) {
            pl_push(&cpu->cuts, i);
            since_cut = 0;
        }
        done += cost;
        since_cut += cost;
        dearest = PL_MAX(dearest, since_cut);
    }
    pl_push(&cpu->cuts, calls.count);
    if (threads > 1 && dearest > UNEVENNESS * total / threads)
        return false;
    j->cuts = cpu->cuts.at;
    j->row_parts = (int)cpu->cuts.count - 1;
    return true;
}

static void run_by_rows(pl_cpu *cpu, job *j, pl_env *env, int threads)
{
    int64_t fitting = CHUNK_FLOATS / PL_MAX(env->stage->width[PL_AREA_PASSING], 1) / PL_ROW_UNIT * PL_ROW_UNIT;
    int64_t most = PL_MAX(LEAST_CHUNK_ROWS, PL_MIN(fitting, MOST_CHUNK_ROWS)), buffers = 0;
    env->passing_rows = j->cuts ? 0 : PL_MIN(most, (int64_t)j->rows->count);
    env->passing_by_position = true;
    if (!j->cuts)
        divide_rows(j, most, threads);
    for (int part = 0; j->cuts && part < j->row_parts; part++) {
        pl_rows chunk = chunk_of(j, part);
        env->passing_rows = PL_MAX(env->passing_rows, chunk.count);
        buffers = PL_MAX(buffers, pl_cpu_place_passing(env, &chunk, NULL));
    }
    pl_cpu_reserve_scratch(cpu, tile_floats(env) + j->scratch + passing_floats(env) + buffers);
    pl_each(phase, &j->pass->phases)
        ready_product(cpu, j, phase);
    pl_pool_run(cpu->pool, j->row_parts, all_phases_part, j);
}

static void share_phase(pl_cpu *cpu, job *j, const pl_op *op)
{
    bool wide = j->phase->wide;
    int threads = threads_for(j, j->phase, wide);
    bool by_columns = wide && (!j->phase->pieces || height_of(j, j->phase) < (int64_t)threads * MOST_CHUNK_ROWS);
    j->column_parts = by_columns ? (int)PL_MIN(threads, pl_cpu_panels(cpu, &op->weight)) : 1;
    ready_product(cpu, j, j->phase);
    if (j->phase->pieces)
        j->row_parts = threads / j->column_parts;
    else
        divide_rows(j, MOST_CHUNK_ROWS, threads / j->column_parts);
    pl_pool_run(cpu->pool, j->row_parts * j->column_parts, one_phase_part, j);
}

/* A pl_plugin_exchange. */
static void exchange(void *context, pl_ref ref, int64_t offset, int64_t size, float *flat, bool inward)
{
    const job *j = context;
    pl_each(row, j->rows) {
        float *at;
        pl_locate(j->env, ref, &(pl_rows){.numbers = row, .count = 1}, &at);
        memcpy(inward ? at + offset : flat, inward ? flat : at + offset, (size_t)size * sizeof *flat);
        flat += size;
    }
}

static bool run_by_phases(pl_cpu *cpu, job *j, pl_env *env, pl_fault *fault, pl_error *err)
{
    env->passing_rows = env->launch->rows;
    int32_t ends[] = {0, env->launch->rows - 1};
    int64_t buffers = pl_cpu_place_passing(env, &(pl_rows){.numbers = ends, .count = 2}, NULL);
    pl_floats_reserve(&cpu->passing, (size_t)(passing_floats(env) + buffers));
    env->passing = cpu->passing.at;
    pl_cpu_reserve_scratch(cpu, tile_floats(env) + j->scratch);
    int32_t block = 0;
    pl_each(phase, &j->pass->phases) {
        bool wanted = false;
        for (int32_t i = 0; i < phase->count && !wanted; i++)
            wanted = !pl_env_skips(env, j->pass->ops.at[phase->first + i]);
        if (wanted && phase->block != block)
            pl_block_rows(env, block = phase->block, &cpu->rows);
        if (!wanted || !cpu->rows.count)
            continue;
        pl_ref first = j->pass->ops.at[phase->first];
        const pl_op *op = &env->stage->program.ops.at[first];
        j->phase = phase;
        if (!phase->wide || op->code == PL_OP_PRODUCT) {
            share_phase(cpu, j, op);
        } else if (!pl_plugin_run(&env->stage->program, first, cpu->rows.count, exchange, j, err)) {
            *fault = (pl_fault){fault->launch, -1, first};
            return false;
        }
    }
    return true;
}

static void meter_branches(pl_cpu *cpu, const pl_env *env)
{
    pl_branch_walk walk = {0};
    for (pl_branch_meter *branch; (branch = pl_next_branch(&walk, env->stage, env->launch->meter));) {
        pl_block_rows(env, walk.block, &cpu->rows);
        for (size_t i = 0; i < cpu->rows.count; i++) {
            float *condition;
            pl_locate(env, walk.condition, &(pl_rows){.numbers = cpu->rows.at + i, .count = 1}, &condition);
            branch->rows++;
            branch->taken += *condition != 0;
        }
    }
}

bool pl_cpu_run_stage(pl_cpu *cpu, pl_env *env, pl_fault *fault, pl_error *err)
{
    const pl_pass *pass = env->backward ? &env->stage->backward : &env->stage->forward;
    job j = {.cpu = cpu, .env = env, .pass = pass, .rows = &cpu->rows, .column_parts = 1};
    pl_block_rows(env, 0, &cpu->rows);

    pl_rows calls = all_rows(&j);
    j.scratch = pl_cpu_scratch_for_rows(env, pass, &calls);
    for (int i = 0; env->stage->free_parts.count && i < cpu->thread_count; i++) {
        pl_reserve(&cpu->threads[i].buffers, env->stage->buffers.count);
        pl_reserve(&cpu->threads[i].shares, env->stage->buffers.count);
        pl_reserve(&cpu->threads[i].bound_ops, pass->ops.count);
    }

    bool reads_weights = pass->weights > CACHED_WEIGHTS;
    int threads = threads_for(&j, NULL, reads_weights);
    int64_t least = pass->weights <= NEAR_WEIGHTS ? ROWS_A_PASS_IS_WORTH : LEAST_CHUNK_ROWS;
    if (pass->by_rows && (threads == 1 || !reads_weights || height_of(&j, NULL) >= threads * least) &&
        (!env->stage->buffers.count || cut_by_cost(cpu, &j, threads, reads_weights)))
        run_by_rows(cpu, &j, env, threads);
    else if (!run_by_phases(cpu, &j, env, fault, err))
        return false;
    if (env->launch->meter && !env->backward && !pass->by_rows)
        meter_branches(cpu, env);
    return report_bad_value(cpu, env->stage, env->backward, fault, err);
}
