/* Lays out the backward pass. A launch writes its arguments' gradients to rows of its own, and whoever made an
 * argument collects them: one is read where it lies, and several are summed in a fixed order. Nothing is ever added
 * in place, so rows do not race and no memory needs clearing. */
#include "base/clock.h"
#include "engine/tape.h"

static void flow_into(pl_engine *engine, int32_t value, int64_t address)
{
    pl_push(&engine->inflows, (pl_inflow){address, engine->first_inflow.at[value]});
    engine->first_inflow.at[value] = (int32_t)engine->inflows.count - 1;
}

void pl_seed_losses(pl_seeds *seeds, const pl_graph *graph)
{
    pl_each(emit, &graph->emits)
        if (emit->kind == PL_EMIT_LOSS)
            pl_push(seeds, (pl_seed){.slot = emit->value});
}

static void take_seeds(pl_engine *engine, const pl_seed *seeds, size_t count)
{
    int64_t one = engine->top;
    engine->upload.count = 0;
    pl_push(&engine->upload, 1);
    for (const pl_seed *seed = seeds; count--; seed++) {
        int32_t value = engine->value_of.at[seed->slot];
        if (!engine->values.at[value].varies)
            continue;
        flow_into(engine, value, seed->values ? one + (int64_t)engine->upload.count : one);
        if (seed->values)
            pl_append(&engine->upload, seed->values, (size_t)pl_slot_type(engine->graph, seed->slot)->size);
    }
    pl_claim(&engine->top, (int64_t)engine->upload.count);
}

/* The address of a value's whole gradient. */
static int64_t collect(pl_engine *engine, int32_t value, int64_t size)
{
    int32_t inflow = engine->first_inflow.at[value];
    if (inflow < 0)
        return engine->values.at[PL_ZERO_VALUE].address;
    if (engine->inflows.at[inflow].next < 0)
        return engine->inflows.at[inflow].address;
    pl_sum sum = {.to = pl_claim(&engine->top, size), .size = size, .first = (int64_t)engine->index.count};
    for (; inflow >= 0; inflow = engine->inflows.at[inflow].next, sum.count++)
        pl_push(&engine->index, engine->inflows.at[inflow].address);
    pl_push(&engine->sums, sum);
    return sum.to;
}

static const pl_task *task_at(const pl_engine *engine, const pl_launch *launch, int64_t row)
{
    size_t first = engine->notes.at[launch - engine->launches.at].first_member;
    return &engine->tasks.at[engine->members.at[first + (size_t)row]];
}

static void find_active_rows(pl_engine *engine, pl_launch *launch)
{
    launch->active = engine->index.count;
    for (int32_t row = 0; row < launch->rows; row++) {
        const pl_task *task = task_at(engine, launch, row);
        bool active = false;
        for (int32_t i = pl_result_count(launch, task->argument_count); i-- && !active;)
            active = engine->first_inflow.at[task->first_value + i] >= 0;
        if (active)
            pl_push(&engine->index, row);
    }
    launch->active_count = (int32_t)(engine->index.count - launch->active);
}

static void reverse_stage_task(pl_engine *engine, pl_launch *launch, const pl_task *task)
{
    const pl_stage *stage = launch->stage;
    const pl_program *program = &stage->program;
    size_t seeds = launch->seeds + (size_t)task->row;
    for (size_t i = 0; i < program->results.count; i++) {
        int64_t address = collect(engine, task->first_value + (int32_t)i, program->ops.at[program->results.at[i]].size);
        engine->index.at[seeds + i * (size_t)launch->rows] = address;
    }
    for (size_t i = 0; i < stage->feeds.count; i++) {
        int32_t value = engine->arguments.at[(size_t)task->first_argument + i];
        pl_ref gradient = stage->feed_gradients.at[i];
        if (gradient == PL_NO_REF || !engine->values.at[value].varies)
            continue;
        const pl_place *place = &stage->places.at[gradient];
        size_t result = (size_t)place->index - stage->feeds.count;
        launch->wanted |= pl_serves_feed(i);
        flow_into(engine, value,
                  place->area == PL_AREA_ARGUMENT
                      ? engine->index.at[seeds + result * (size_t)launch->rows] + place->offset
                      : pl_address(launch, gradient, task->row));
    }
}

static void reverse_segment_task(pl_engine *engine, const pl_launch *launch, const pl_task *task)
{
    size_t seeds = launch->seeds + (size_t)pl_segment_first_result(launch, engine->index.at, task->row);
    for (int32_t i = 0; i < pl_result_count(launch, task->argument_count); i++) {
        int64_t address = collect(engine, task->first_value + i, launch->size);
        engine->index.at[seeds + (size_t)i] = address;
    }
    int64_t first_operand = engine->index.at[launch->starts + (size_t)task->row];
    int32_t scores = launch->segment == PL_SEGMENT_TOP ? task->argument_count / 2 : 0;
    for (int32_t i = scores; i < task->argument_count; i++) {
        int32_t value = engine->arguments.at[task->first_argument + i];
        int64_t own = launch->segment == PL_SEGMENT_MEAN ? task->row : first_operand + i;
        if (engine->values.at[value].varies)
            flow_into(engine, value,
                      launch->segment == PL_SEGMENT_SUM ? engine->index.at[seeds]
                                                        : launch->base[PL_AREA_GRADIENT] + own * launch->stride);
    }
}

static int64_t gradient_floats(const pl_launch *launch, const pl_launch_note *note)
{
    if (launch->stage)
        return launch->stage->width[PL_AREA_GRADIENT] * launch->rows;
    if (launch->segment == PL_SEGMENT_SUM)
        return 0;
    return launch->stride * (launch->segment == PL_SEGMENT_MEAN ? launch->rows : note->operands);
}

static void reverse_launch(pl_engine *engine, pl_launch *launch, const pl_launch_note *note)
{
    find_active_rows(engine, launch);
    if (!launch->active_count)
        return;
    launch->wanted = note->unit->wanted_sinks;
    launch->base[PL_AREA_GRADIENT] = pl_claim(&engine->top, gradient_floats(launch, note));
    int64_t before_sums = engine->top;
    launch->first_sum = engine->sums.count;
    launch->seeds = engine->index.count;
    pl_extend(&engine->index,
              (size_t)(launch->stage ? (int64_t)launch->stage->program.results.count * launch->rows
                                     : pl_segment_first_result(launch, engine->index.at, launch->rows)));
    for (int32_t i = 0; i < launch->active_count; i++) {
        const pl_task *task = task_at(engine, launch, engine->index.at[launch->active + (size_t)i]);
        if (launch->stage)
            reverse_stage_task(engine, launch, task);
        else
            reverse_segment_task(engine, launch, task);
    }
    launch->sum_count = engine->sums.count - launch->first_sum;
    engine->high_water = PL_MAX(engine->high_water, engine->top);
    if (launch->stage ? !launch->stage->holds_seeds : launch->segment != PL_SEGMENT_SUM)
        engine->top = before_sums; /* the next launch writes over them, while they are still in cache */
}

void pl_engine_plan_backward(pl_engine *engine, const pl_seed *seeds, size_t count)
{
    if (engine->device->methods->submit)
        engine->device->methods->submit(engine->device);
    double start = pl_seconds();
    engine->planned_backward = true;
    engine->seeds_address = engine->top;
    engine->inflows.count = 0;
    pl_fill(&engine->first_inflow, engine->values.count, 0xff);
    take_seeds(engine, seeds, count);
    engine->high_water = engine->top;
    for (size_t i = engine->launches.count; i--;)
        reverse_launch(engine, &engine->launches.at[i], &engine->notes.at[i]);
    engine->host_seconds[PL_BACKWARD] += pl_seconds() - start;
}

bool pl_engine_backward(pl_engine *engine, const pl_seed *seeds, size_t count, pl_gradients *gradients, pl_error *err)
{
    if (!engine->planned_backward)
        pl_engine_plan_backward(engine, seeds, count);
    gradients = gradients ? gradients : pl_engine_kept_gradients(engine);
    pl_device *device = engine->device;
    pl_work work = pl_engine_work(engine, 0);
    pl_fault fault = {.op = PL_NO_REF};
    return device->methods->reserve(device, engine->high_water, err) &&
           device->methods->write(device, engine->seeds_address, engine->upload.at, engine->upload.count, err) &&
           (device->methods->backward(device, &work, gradients, &fault, err) || pl_engine_blame(engine, fault, err));
}

bool pl_engine_read_gradients(pl_engine *engine, const int32_t *slots, size_t count, float *values, pl_error *err)
{
    engine->runs.count = engine->upload.count = 0;
    for (size_t s = 0; s < count; s++) {
        int64_t size = pl_slot_type(engine->graph, slots[s])->size;
        for (int32_t i = engine->first_inflow.at[engine->value_of.at[slots[s]]]; i >= 0;
             i = engine->inflows.at[i].next) {
            pl_push(&engine->runs, engine->inflows.at[i].address);
            pl_push(&engine->runs, size);
            pl_extend(&engine->upload, (size_t)size);
        }
    }
    if (!engine->device->methods->read(engine->device, engine->runs.at, engine->runs.count / 2, engine->upload.at, err))
        return false;
    const float *inflow = engine->upload.at;
    for (size_t s = 0; s < count; s++) {
        int64_t size = pl_slot_type(engine->graph, slots[s])->size;
        memset(values, 0, (size_t)size * sizeof *values);
        for (int32_t i = engine->first_inflow.at[engine->value_of.at[slots[s]]]; i >= 0; i = engine->inflows.at[i].next)
            for (int64_t j = 0; j < size; j++)
                values[j] += *inflow++;
        values += size;
    }
    return true;
}
