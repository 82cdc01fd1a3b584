/* Runs a stage's phases, and shares them among threads.
 *
 * With many rows, each thread takes chunks of rows through all the phases, so values stay in its cache and nobody
 * waits. With few, a product's time goes on reading the weights, so threads divide its columns, and meet after each
 * phase. */
#include "engine/cpu/state.h"
#include "engine/device/plugin.h"

enum {
    MOST_CHUNK_ROWS = PL_MOST_PRODUCT_ROWS,
    LEAST_CHUNK_ROWS = 48,     /* enough to repay a pass over the weights */
    CHUNK_FLOATS = 96 << 10,   /* of passing values, to fit the second-level cache */
    CACHED_WEIGHTS = 48 << 10, /* every thread can keep this many */
    ROWS_A_PASS_IS_WORTH = 6,  /* reading the weights takes as long as multiplying this many rows */
    ROW_UNIT = 12,             /* a multiple of every microkernel's rows */
};

typedef struct {
    const pl_cpu *cpu;
    const pl_frame *frame;
    const pl_pass *pass;
    const pl_phase *phase;
    const pl_ints *rows;
    int64_t unit; /* rows are divided at multiples of this */
    int row_parts, column_parts;
} job;

typedef struct {
    const pl_cpu *cpu;
    const pl_packed *packed;
    int parts;
} pack_job;

static void pack_part(void *context, int part, int thread)
{
    (void)thread;
    const pack_job *j = context;
    const pl_cpu *cpu = j->cpu;
    const pl_weight *weight = &j->packed->weight;
    cpu->kernels.pack(j->packed->panels, cpu->weights + cpu->model->params.at[weight->param].offset, weight,
                      pl_part_start(weight->outputs, cpu->kernels.panel, part, j->parts),
                      pl_part_start(weight->outputs, cpu->kernels.panel, part + 1, j->parts));
}

static int64_t panels_of(const pl_cpu *cpu, const pl_weight *weight)
{
    return (weight->outputs + cpu->kernels.panel - 1) / cpu->kernels.panel;
}

static void refresh_packed(pl_cpu *cpu, pl_packed *packed)
{
    const pl_weight *weight = &packed->weight;
    int64_t size = weight->inputs * PL_ROUND_UP(weight->outputs, PL_ALIGNMENT);
    pl_packed_allocate(cpu->packed, packed, size);
    PL_HOLD(&packed->packing);
    if (atomic_load_explicit(&packed->fresh, memory_order_relaxed))
        return;
    pack_job j = {cpu, packed, pl_cpu_parts(cpu, 16 * (double)size, panels_of(cpu, weight))};
    pl_pool_run(cpu->pool, j.parts, pack_part, &j);
    atomic_store_explicit(&packed->fresh, true, memory_order_release);
}

static void count_products(const job *j, const pl_phase *phase)
{
    for (int32_t i = phase->first; i < phase->first + phase->count; i++)
        if (!pl_frame_skips(j->frame, j->pass->ops.at[i]))
            j->frame->launch->meter->flops[j->frame->backward] +=
                pl_op_flops(&j->frame->stage->program.ops.at[j->pass->ops.at[i]]) * (double)j->rows->count;
}

/* Counts the phase's work, and makes ready its product if it is one and is wanted. */
static void ready_product(pl_cpu *cpu, const job *j, const pl_phase *phase)
{
    pl_ref ref = j->pass->ops.at[phase->first];
    pl_op_notes *notes = &j->frame->prepared->notes.at[ref];
    if (j->frame->launch->meter)
        count_products(j, phase);
    if (!notes->packed || pl_frame_skips(j->frame, ref))
        return;
    if (!atomic_load_explicit(&notes->packed->fresh, memory_order_acquire))
        refresh_packed(cpu, notes->packed);
    notes->from_the_end ^= true;
}

static void run_product(const job *j, const pl_frame *frame, pl_ref ref, const pl_rows *rows, int column_part)
{
    const pl_program *program = &frame->stage->program;
    const pl_op *op = &program->ops.at[ref];
    const pl_weight *weight = &op->weight;
    const pl_cpu *cpu = j->cpu;
    const pl_op_notes *notes = &j->frame->prepared->notes.at[ref];
    float *x[MOST_CHUNK_ROWS], *addend[MOST_CHUNK_ROWS], *y[MOST_CHUNK_ROWS];
    pl_locate(frame, pl_input(program, op, 0), rows, x);
    if (op->input_count > 1)
        pl_locate(frame, pl_input(program, op, 1), rows, addend);
    pl_locate(frame, ref, rows, y);
    pl_product product = {.rows = rows->count,
                          .x = (const float **)x,
                          .y = y,
                          .addend = op->input_count > 1 ? (const float **)addend : NULL,
                          .packed = notes->packed->panels,
                          .from_the_end = notes->from_the_end,
                          .inputs = weight->inputs,
                          .outputs = weight->outputs,
                          .first = pl_part_start(weight->outputs, cpu->kernels.panel, column_part, j->column_parts),
                          .end = pl_part_start(weight->outputs, cpu->kernels.panel, column_part + 1, j->column_parts)};
    int64_t runs = op->size / weight->outputs;
    if (runs == 1) {
        cpu->kernels.product(&product);
        return;
    }
    float *run_x[MOST_CHUNK_ROWS], *run_addend[MOST_CHUNK_ROWS], *run_y[MOST_CHUNK_ROWS];
    product.x = (const float **)run_x;
    product.addend = product.addend ? (const float **)run_addend : NULL;
    product.y = run_y;
    product.rows = 0;
    for (int64_t i = 0, total = rows->count * runs; i < total; i++) {
        run_x[product.rows] = x[i / runs] + i % runs * weight->inputs;
        run_addend[product.rows] = (product.addend ? addend : y)[i / runs] + i % runs * weight->outputs;
        run_y[product.rows++] = y[i / runs] + i % runs * weight->outputs;
        if (product.rows == MOST_CHUNK_ROWS || i + 1 == total) {
            cpu->kernels.product(&product);
            product.rows = 0;
        }
    }
}

static void run_phase(const job *j, const pl_frame *frame, const pl_phase *phase, const pl_rows *chunk, int column_part,
                      int thread)
{
    pl_ref first = j->pass->ops.at[phase->first];
    if (phase->wide) {
        if (!pl_frame_skips(frame, first))
            run_product(j, frame, first, chunk, column_part);
        return;
    }
    pl_cpu_thread *own = &j->cpu->threads[thread];
    int most = phase->count == 1 && frame->stage->places.at[first].area != PL_AREA_TILE ? PL_MOST_TILE_ROWS
                                                                                        : frame->prepared->tile_rows;
    for (int done = 0; done < chunk->count; done += most) {
        pl_rows tile = {chunk->numbers + done, PL_MIN(most, chunk->count - done), done, own->scratch.at, 0};
        tile.following = PL_MIN(most, chunk->count - done - tile.count);
        pl_bad_index bad;
        if (!j->cpu->kernels.tile(frame, j->pass, phase, &tile, &bad) && own->bad.op == PL_NO_REF)
            own->bad = bad;
    }
}

static pl_rows chunk_of(const job *j, int part)
{
    int64_t first = pl_part_start((int64_t)j->rows->count, j->unit, part, j->row_parts);
    int64_t end = pl_part_start((int64_t)j->rows->count, j->unit, part + 1, j->row_parts);
    return (pl_rows){.numbers = j->rows->at + first, .count = (int)(end - first)};
}

static int64_t tile_floats(const pl_frame *frame)
{
    return PL_ROUND_UP(frame->stage->width[PL_AREA_TILE] * frame->prepared->tile_rows, PL_ALIGNMENT);
}

static void all_phases_part(void *context, int part, int thread)
{
    const job *j = context;
    pl_frame frame = *j->frame;
    frame.passing = j->cpu->threads[thread].scratch.at + tile_floats(&frame);
    pl_rows chunk = chunk_of(j, part);
    pl_each(phase, &j->pass->phases)
        run_phase(j, &frame, phase, &chunk, 0, thread);
}

static void one_phase_part(void *context, int part, int thread)
{
    const job *j = context;
    pl_rows chunk = chunk_of(j, part % j->row_parts);
    run_phase(j, j->frame, j->phase, &chunk, part / j->row_parts, thread);
}

/* Cuts the rows into chunks of at most `most`, in a number that `threads` can share evenly. */
static void divide_rows(job *j, int64_t most, int threads)
{
    int64_t rows = (int64_t)j->rows->count;
    j->row_parts = (int)PL_ROUND_UP((rows + most - 1) / most, threads);
    j->unit = rows / j->row_parts >= LEAST_CHUNK_ROWS ? ROW_UNIT : 1;
}

static bool report_bad_index(const pl_cpu *cpu, pl_fault *fault, pl_error *err)
{
    pl_bad_index first = {.op = PL_NO_REF};
    for (pl_cpu_thread *own = cpu->threads; own < cpu->threads + cpu->thread_count; own++) {
        if (own->bad.op == PL_NO_REF)
            continue;
        if (first.op == PL_NO_REF || own->bad.row < first.row)
            first = own->bad;
        own->bad.op = PL_NO_REF;
    }
    if (first.op == PL_NO_REF)
        return true;
    fault->op = first.op;
    fault->row = first.row;
    return pl_index_fails(err, first.index, first.runs);
}

static void run_by_rows(pl_cpu *cpu, job *j, pl_frame *frame, int threads)
{
    int64_t passing = frame->stage->width[PL_AREA_PASSING];
    int64_t fitting = CHUNK_FLOATS / PL_MAX(passing, 1) / ROW_UNIT * ROW_UNIT;
    int64_t most = PL_MAX(LEAST_CHUNK_ROWS, PL_MIN(fitting, MOST_CHUNK_ROWS));
    frame->passing_rows = PL_MIN(most, (int64_t)j->rows->count);
    frame->passing_by_position = true;
    pl_cpu_reserve_scratch(cpu, tile_floats(frame) + passing * frame->passing_rows);
    pl_each(phase, &j->pass->phases)
        ready_product(cpu, j, phase);
    divide_rows(j, most, threads);
    pl_pool_run(cpu->pool, j->row_parts, all_phases_part, j);
}

static double cost_of(const job *j, int64_t cost, bool reads_weights)
{
    return (double)cost * (double)PL_MAX(j->rows->count, reads_weights ? ROWS_A_PASS_IS_WORTH : 0);
}

static void share_phase(pl_cpu *cpu, job *j, const pl_op *op)
{
    bool wide = j->phase->wide;
    int64_t rows = (int64_t)j->rows->count;
    int threads = pl_cpu_parts(cpu, cost_of(j, j->phase->cost, wide), wide ? INT32_MAX : rows);
    j->column_parts = wide ? (int)PL_MIN(threads, panels_of(cpu, &op->weight)) : 1;
    ready_product(cpu, j, j->phase);
    divide_rows(j, MOST_CHUNK_ROWS, threads / j->column_parts);
    pl_pool_run(cpu->pool, j->row_parts * j->column_parts, one_phase_part, j);
}

/* A pl_plugin_exchange. */
static void exchange(void *context, pl_ref ref, int64_t offset, int64_t size, float *flat, bool inward)
{
    const job *j = context;
    pl_each(row, j->rows) {
        float *at;
        pl_locate(j->frame, ref, &(pl_rows){.numbers = row, .count = 1}, &at);
        memcpy(inward ? at + offset : flat, inward ? flat : at + offset, (size_t)size * sizeof *flat);
        flat += size;
    }
}

static bool run_by_phases(pl_cpu *cpu, job *j, pl_frame *frame, pl_fault *fault, pl_error *err)
{
    frame->passing_rows = frame->launch->rows;
    pl_floats_reserve(&cpu->passing, (size_t)(frame->stage->width[PL_AREA_PASSING] * frame->passing_rows));
    frame->passing = cpu->passing.at;
    pl_cpu_reserve_scratch(cpu, tile_floats(frame));
    int32_t block = 0;
    pl_each(phase, &j->pass->phases) {
        bool wanted = false;
        for (int32_t i = 0; i < phase->count && !wanted; i++)
            wanted = !pl_frame_skips(frame, j->pass->ops.at[phase->first + i]);
        if (wanted && phase->block != block)
            pl_block_rows(frame, block = phase->block, &cpu->rows);
        if (!wanted || !cpu->rows.count)
            continue;
        pl_ref first = j->pass->ops.at[phase->first];
        const pl_op *op = &frame->stage->program.ops.at[first];
        j->phase = phase;
        if (!phase->wide || op->code == PL_OP_PRODUCT) {
            share_phase(cpu, j, op);
        } else if (!pl_plugin_run(&frame->stage->program, first, cpu->rows.count, exchange, j, err)) {
            *fault = (pl_fault){fault->launch, -1, first};
            return false;
        }
    }
    return true;
}

static void meter_branches(pl_cpu *cpu, const pl_frame *frame)
{
    pl_branch_walk walk = {0};
    for (pl_branch_meter *branch; (branch = pl_next_branch(&walk, frame->stage, frame->launch->meter));) {
        pl_block_rows(frame, walk.block, &cpu->rows);
        for (size_t i = 0; i < cpu->rows.count; i++) {
            float *condition;
            pl_locate(frame, walk.condition, &(pl_rows){.numbers = cpu->rows.at + i, .count = 1}, &condition);
            branch->rows++;
            branch->taken += *condition != 0;
        }
    }
}

bool pl_cpu_run_stage(pl_cpu *cpu, pl_frame *frame, pl_fault *fault, pl_error *err)
{
    const pl_pass *pass = frame->backward ? &frame->stage->backward : &frame->stage->forward;
    job j = {.cpu = cpu, .frame = frame, .pass = pass, .rows = &cpu->rows, .column_parts = 1};
    pl_block_rows(frame, 0, &cpu->rows);

    int64_t rows = (int64_t)cpu->rows.count;
    bool reads_weights = pass->weights > CACHED_WEIGHTS;
    int threads = pl_cpu_parts(cpu, cost_of(&j, pass->cost, reads_weights), reads_weights ? INT32_MAX : rows);
    if (pass->by_rows && (threads == 1 || !reads_weights || rows >= (int64_t)threads * LEAST_CHUNK_ROWS))
        run_by_rows(cpu, &j, frame, threads);
    else if (!run_by_phases(cpu, &j, frame, fault, err))
        return false;
    if (frame->launch->meter && !frame->backward && !pass->by_rows)
        meter_branches(cpu, frame);
    return report_bad_index(cpu, fault, err);
}
