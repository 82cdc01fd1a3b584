/* The parameters' gradients. They wait until the backward pass ends, when all the rows that used a weight make one
 * large product. */
#include "base/clock.h"
#include "base/groups.h"
#include "base/hash.h"
#include "engine/cpu/state.h"

enum { MOST_IN_TURN = 512 };     /* rows that are added to one place, one after the other */
enum { FIRST, SECOND, TARGETS }; /* what the device's lists of pointers hold */

typedef struct {
    const pl_cpu *cpu;
    pl_outer whole;
    int i_parts, j_parts;
} outer_job;

static void outer_part(void *context, int part, int thread)
{
    const outer_job *job = context;
    pl_outer block = job->whole;
    int i = part / job->j_parts;
    int j = part % job->j_parts;
    block.first_i = pl_part_start(job->whole.end_i, PL_OUTER_BAND, i, job->i_parts);
    block.end_i = pl_part_start(job->whole.end_i, PL_OUTER_BAND, i + 1, job->i_parts);
    block.first_j = pl_part_start(job->whole.end_j, job->cpu->kernels.panel, j, job->j_parts);
    block.end_j = pl_part_start(job->whole.end_j, job->cpu->kernels.panel, j + 1, job->j_parts);
    if (block.first_j < block.end_j)
        job->cpu->kernels.outer(&block, job->cpu->threads[thread].scratch.at);
}

/* `sum` is the weight's place in its gradient. Its contiguous axis goes along the vectors. */
static void add_outer(pl_cpu *cpu, const pl_weight *weight, float *sum, bool fresh, size_t first_row, size_t rows)
{
    bool inputs_adjacent = weight->input_stride == 1;
    pl_outer whole = {.rows = (int64_t)rows,
                      .left = (const float **)cpu->pointers[inputs_adjacent ? SECOND : FIRST].at + first_row,
                      .right = (const float **)cpu->pointers[inputs_adjacent ? FIRST : SECOND].at + first_row,
                      .sum = sum,
                      .stride = inputs_adjacent ? weight->output_stride : weight->input_stride,
                      .end_i = inputs_adjacent ? weight->outputs : weight->inputs,
                      .end_j = inputs_adjacent ? weight->inputs : weight->outputs,
                      .fresh = fresh};
    int64_t bands = (whole.end_i + PL_OUTER_BAND - 1) / PL_OUTER_BAND;
    int threads = pl_cpu_parts(cpu, (double)whole.rows * (double)(whole.end_i * whole.end_j), INT32_MAX);
    outer_job job = {cpu, whole, (int)PL_MIN(threads, bands),
                     (int)((whole.end_j + PL_OUTER_COLUMNS - 1) / PL_OUTER_COLUMNS)};
    if (job.i_parts * job.j_parts < threads)
        job.j_parts = (threads + job.i_parts - 1) / job.i_parts;
    pl_cpu_reserve_scratch(cpu, PL_OUTER_SCRATCH);
    pl_pool_run(cpu->pool, job.i_parts * job.j_parts, outer_part, &job);
}

typedef struct {
    const pl_cpu *cpu;
    int64_t size;
    int parts;
} accumulate_job;

static void accumulate_part(void *context, int part, int thread)
{
    (void)thread;
    const accumulate_job *job = context;
    const pl_pointers *lists = job->cpu->pointers;
    job->cpu->kernels.accumulate(lists[TARGETS].at, (const float **)lists[FIRST].at, (int64_t)lists[FIRST].count,
                                 pl_part_start(job->size, PL_ALIGNMENT, part, job->parts),
                                 pl_part_start(job->size, PL_ALIGNMENT, part + 1, job->parts));
}

/* Makes the gradient hold `size` floats from `offset` in its parameter, and says where in its values they are.
 * A table stays sparse for as long as it is only used row by row. */
static int64_t hold(pl_gradients *gradients, int32_t param, int64_t offset, int64_t size, bool looked_up)
{
    const pl_gradient *gradient = &gradients->of[param];
    int64_t row = offset / gradient->width;
    bool table = looked_up || gradients->model->params.at[param].axis_vocab[0] >= 0;
    if (gradient->sparse && table && offset + size <= (row + 1) * gradient->width)
        return pl_gradient_row(gradients, param, (int32_t)row) + offset % gradient->width;
    if (gradient->sparse)
        pl_gradient_densify(gradients, param, true);
    return offset;
}

/* Scrambling loses nothing, so equal hashes are equal places. */
static bool any_item(const void *key, int32_t item)
{
    (void)key, (void)item;
    return true;
}

/* Where many rows go to each place, they are summed by halves, as a running sum would drift. */
static void add_by_place(pl_cpu *cpu, int64_t size, float *values)
{
    const pl_pointers *rows = &cpu->pointers[FIRST];
    pl_floats_reserve(&cpu->passing, (size_t)size);
    pl_hash_table known = {0};
    pl_ints keys = {0};
    pl_each(place, &cpu->keyed)
        pl_push(&keys, pl_hash_add(&known, pl_scramble((uint64_t)*place), any_item, NULL, (int32_t)known.count));
    pl_groups groups = {0};
    pl_group(&groups, keys.at, keys.count, known.count);
    pl_longs addresses = {0};
    pl_each(row, &groups.order)
        pl_push(&addresses, rows->at[*row] - cpu->memory.at);
    for (size_t group = 0; group < known.count; group++) {
        int32_t first = groups.starts.at[group];
        cpu->kernels.sum(cpu->passing.at, cpu->memory.at, addresses.at + first, (int64_t)pl_group_size(&groups, group),
                         size);
        cpu->kernels.accumulate(&(float *){values + cpu->keyed.at[groups.order.at[first]]},
                                (const float **)&cpu->passing.at, 1, 0, size);
    }
    pl_release(&addresses);
    pl_groups_free(&groups);
    pl_release(&keys);
    pl_hash_free(&known);
}

static void drain_rows(pl_cpu *cpu, const pl_op *sink, pl_gradients *gradients)
{
    size_t rows = cpu->pointers[FIRST].count;
    bool keyed = sink->input_count > 1;
    int64_t *places = (cpu->keyed.count = 0, pl_extend(&cpu->keyed, rows));
    for (size_t i = 0; i < rows; i++) {
        bool sparse = gradients->of[sink->index].sparse;
        int64_t run = keyed ? (int64_t)*cpu->pointers[SECOND].at[i] : 0;
        places[i] =
            keyed || !i ? hold(gradients, sink->index, sink->offset + run * sink->size, sink->size, keyed) : *places;
        if (i && sparse && !gradients->of[sink->index].sparse) /* the earlier places were among the sparse rows */
            i = (size_t)-1;
    }
    const pl_gradient *gradient = &gradients->of[sink->index];
    int64_t floats = gradient->sparse ? (int64_t)gradient->rows.count * gradient->width
                                      : pl_shape_size(&gradients->model->params.at[sink->index].shape);
    if ((int64_t)rows > MOST_IN_TURN * (keyed ? floats / sink->size : 1)) {
        add_by_place(cpu, sink->size, gradient->values.at);
        return;
    }
    float **targets = pl_extend(&cpu->pointers[TARGETS], rows);
    for (size_t i = 0; i < rows; i++)
        targets[i] = gradients->of[sink->index].values.at + places[i];
    accumulate_job job = {cpu, sink->size,
                          pl_cpu_parts(cpu, 12 * (double)rows * (double)sink->size, sink->size / PL_ALIGNMENT)};
    pl_pool_run(cpu->pool, job.parts, accumulate_part, &job);
}

/* Each row used the matrix that its key picks, so the rows of one key make one product. */
static void drain_keyed_outer(pl_cpu *cpu, const pl_op *sink, pl_gradients *gradients)
{
    pl_pointers *lists = cpu->pointers;
    size_t rows = lists[FIRST].count;
    cpu->keyed.count = 0;
    for (size_t i = 0; i < rows; i++)
        pl_push(&cpu->keyed, (int64_t)*lists[TARGETS].at[i] << 32 | (int64_t)i);
    qsort(cpu->keyed.at, rows, sizeof *cpu->keyed.at, pl_compare_longs);
    for (int list = FIRST; list <= SECOND; list++)
        pl_each(entry, &cpu->keyed)
            pl_push(&lists[list], lists[list].at[(uint32_t)*entry]);
    int32_t param = pl_sink_param(sink);
    for (size_t first = 0, end = 0; first < rows; first = end) {
        int64_t key = cpu->keyed.at[first] >> 32;
        while (end < rows && cpu->keyed.at[end] >> 32 == key)
            end++;
        int64_t place = hold(gradients, param, sink->weight.offset + key * sink->offset, sink->offset, true);
        add_outer(cpu, &sink->weight, gradients->of[param].values.at + place, false, rows + first, end - first);
    }
}

static void drain_outer(pl_cpu *cpu, const pl_op *sink, pl_gradients *gradients)
{
    const pl_weight *weight = &sink->weight;
    int32_t param = pl_sink_param(sink);
    pl_gradient *gradient = &gradients->of[param];
    bool fresh = gradient->sparse && !gradient->rows.count &&
                 weight->inputs * weight->outputs == pl_shape_size(&gradients->model->params.at[param].shape);
    if (gradient->sparse)
        pl_gradient_densify(gradients, param, !fresh);
    add_outer(cpu, weight, gradient->values.at + weight->offset, fresh, 0, cpu->pointers[FIRST].count);
}

/* Lists where the sink's inputs lie for one launch. A product over several runs of a row has an entry for each. */
static void list_inputs(pl_cpu *cpu, const pl_env *env, const pl_op *sink)
{
    const pl_program *program = &env->stage->program;
    pl_block_rows(env, sink->block, &cpu->rows);
    pl_rows rows = {.numbers = cpu->rows.at, .count = (int)cpu->rows.count};
    int64_t runs = sink->code == PL_OP_SINK ? 1 : pl_input_size(program, sink, 0) / sink->weight.inputs;
    int64_t total = pl_cpu_total(env, sink->rows, &rows);
    for (int i = 0; i < sink->input_count; i++) {
        float **at = pl_extend(&cpu->pointers[i], (size_t)(total * runs));
        if (!sink->rows)
            pl_locate(env, pl_input(program, sink, i), &rows, at);
        for (int64_t c = 0, done = 0; sink->rows && c < rows.count; c++) {
            pl_rows call = pl_one_of(&rows, (int)c);
            int64_t own = pl_env_count(env, sink->rows, *call.numbers);
            pl_locate_rows(env, pl_input(program, sink, i), &call, 0, own, at + done);
            done += own;
        }
        for (int64_t run = 1; run < runs; run++)
            for (int64_t row = 0; row < total; row++)
                at[run * total + row] = at[row] + run * (i == FIRST ? sink->weight.inputs : sink->weight.outputs);
    }
}

void pl_cpu_drain_sinks(pl_cpu *cpu, const pl_work *work, const pl_cpu_stage *prepared, pl_gradients *gradients)
{
    pl_meter *meter = work->launches[prepared->launches.at[0]].meter;
    double start = meter ? pl_seconds() : 0;
    pl_each(ref, &prepared->stage->sinks) {
        const pl_op *sink = &prepared->stage->program.ops.at[*ref];
        for (size_t i = 0; i < PL_COUNT(cpu->pointers); i++)
            cpu->pointers[i].count = 0;
        pl_each(launch, &prepared->launches) {
            pl_env env = pl_cpu_env(cpu, work, (size_t)*launch, true);
            if (!pl_env_skips(&env, *ref))
                list_inputs(cpu, &env, sink);
        }
        size_t rows = cpu->pointers[FIRST].count;
        if (!rows)
            continue;
        if (sink->code == PL_OP_SINK)
            drain_rows(cpu, sink, gradients);
        else if (sink->input_count > 2)
            drain_keyed_outer(cpu, sink, gradients);
        else
            drain_outer(cpu, sink, gradients);
        if (meter && sink->code == PL_OP_SINK_OUTER)
            meter->flops[PL_BACKWARD] += 2 * (double)rows * (double)(sink->weight.inputs * sink->weight.outputs);
    }
    if (meter)
        meter->seconds[PL_BACKWARD] += pl_seconds() - start;
}
