/* Lays out the backward pass. A launch writes its arguments' gradients to rows of its own, and whoever made an
 * argument collects them: one is read where it lies, and several are summed in a fixed order. Nothing is ever added
 * in place, so rows do not race and no memory needs clearing. */
#include "base/clock.h"
#include "engine/state.h"

static const uint32_t UNWANTED = UINT32_MAX; /* the inflows of a value that does not vary start and end here */

/* Gives each value room for a gradient from each of its uses, so that a sum's addresses come to lie together. */
static void make_room_for_inflows(pl_engine *engine, const pl_seed *seeds, size_t count)
{
    pl_fill(&engine->inflows, engine->values.count, 0);
    pl_inflows *inflows = engine->inflows.at;
    pl_each(argument, &engine->arguments)
        inflows[*argument].end++;
    for (size_t i = 0; i < count; i++)
        inflows[engine->value_of.at[seeds[i].slot]].end++;
    uint32_t total = 0;
    for (size_t value = 0; value < engine->values.count; value++) {
        bool varies = engine->values.at[value].varies;
        uint32_t first = varies ? total : UNWANTED;
        total += varies ? inflows[value].end : 0;
        inflows[value] = (pl_inflows){first, first};
    }
    engine->first_inflow = engine->index.count;
    pl_extend(&engine->index, total);
}

/* Returns whether the value wants it. */
static inline bool flow_into(const pl_engine *engine, int32_t value, int64_t address)
{
    pl_inflows *inflows = &engine->inflows.at[value];
    if (inflows->end == UNWANTED)
        return false;
    engine->index.at[engine->first_inflow + inflows->end++] = address;
    return true;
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
    engine->seed_floats.count = 0;
    pl_push(&engine->seed_floats, 1);
    for (const pl_seed *seed = seeds; count--; seed++) {
        int64_t address = seed->values ? one + (int64_t)engine->seed_floats.count : one;
        if (flow_into(engine, engine->value_of.at[seed->slot], address) && seed->values)
            pl_append(&engine->seed_floats, seed->values, (size_t)pl_slot_type(engine->graph, seed->slot)->size);
    }
    pl_claim(&engine->top, (int64_t)engine->seed_floats.count);
}

/* The address of a value's whole gradient. */
static inline int64_t collect(pl_engine *engine, int32_t value, int64_t size)
{
    pl_inflows inflows = engine->inflows.at[value];
    size_t first = engine->first_inflow + inflows.first;
    uint32_t count = inflows.end - inflows.first;
    if (!count)
        return engine->values.at[PL_ZERO_VALUE].address;
    if (count == 1 && engine->index.at[first] >= 0)
        return engine->index.at[first];
    pl_push(&engine->sums, (pl_sum){pl_claim(&engine->top, size), size, (int64_t)first, count});
    return pl_last(&engine->sums).to;
}

/* Lists the rows that have any gradient in the index, and copies their tasks to `active`. */
static void find_active_rows(pl_engine *engine, pl_launch *launch, const pl_launch_info *info)
{
    launch->active = engine->index.count;
    pl_reserve(&engine->index, launch->active + (size_t)launch->rows);
    pl_reserve(&engine->active, (size_t)launch->rows);
    size_t count = 0;
    for (int32_t row = 0; row < launch->rows; row++) {
        const pl_task *task = &engine->tasks.at[engine->members.at[info->first_member + (size_t)row]];
        const pl_inflows *inflows = engine->inflows.at + task->first_value;
        bool active = false;
        for (int32_t i = pl_result_count(engine, launch, task); i--;)
            active |= inflows[i].end != inflows[i].first;
        engine->index.at[launch->active + count] = row;
        engine->active.at[count] = *task;
        count += active;
    }
    engine->index.count += engine->active.count = count;
    launch->active_count = (int32_t)count;
}

static int64_t gradient_address(const pl_engine *engine, const pl_launch *launch, pl_ref gradient, int32_t row)
{
    const pl_place *place = &launch->stage->places.at[gradient];
    if (place->area != PL_AREA_ARGUMENT)
        return pl_address(engine, launch, gradient, row);
    size_t result = (size_t)place->index - launch->stage->feeds.count; /* whose gradient is passed on where it lies */
    return engine->index.at[launch->seeds + result * (size_t)launch->rows + (size_t)row] + place->offset;
}

static bool reverse_listed_feed(const pl_engine *engine, const pl_launch *launch, size_t feed, pl_ref gradient)
{
    bool wanted = false, same = launch->stage->same_for_items >> feed & 1;
    int32_t feeds = (int32_t)launch->stage->feeds.count;
    pl_each(task, &engine->active) {
        int32_t items = feeds == 1 ? task->argument_count : task->argument_count / feeds;
        const int32_t *arguments = engine->arguments.at + task->first_argument + (ptrdiff_t)feed * items;
        int64_t address = gradient_address(engine, launch, gradient, task->row);
        int64_t size = same ? 0 : pl_floats_in(engine, launch, gradient, task->row) / items;
        for (int32_t i = 0; i < items; i++)
            wanted |= flow_into(engine, arguments[i], address + i * size);
    }
    return wanted;
}

static void reverse_feed(const pl_engine *engine, pl_launch *launch, size_t feed, pl_ref gradient)
{
    const pl_stage *stage = launch->stage;
    const pl_place place = stage->places.at[gradient];
    const int32_t *arguments = engine->arguments.at + feed;
    bool wanted = false;
    if (stage->listed) {
        wanted = reverse_listed_feed(engine, launch, feed, gradient);
    } else if (place.area == PL_AREA_ARGUMENT || stage->program.ops.at[gradient].rows) {
        pl_each(task, &engine->active)
            wanted |= flow_into(engine, arguments[task->first_argument],
                                gradient_address(engine, launch, gradient, task->row));
    } else {
        int64_t first = pl_address(engine, launch, gradient, 0);
        int64_t flip = feed < 64 && stage->factored >> feed & 1 ? -1 : 0;
        pl_each(task, &engine->active)
            wanted |= flow_into(engine, arguments[task->first_argument], (first + task->row * place.stride) ^ flip);
    }
    launch->wanted |= wanted ? pl_serves_feed(feed) : 0;
}

static void collect_listed_result(pl_engine *engine, const pl_launch *launch, const pl_task *task)
{
    int32_t items = pl_result_count(engine, launch, task);
    int64_t size = pl_floats_in(engine, launch, launch->stage->program.results.at[0], task->row) / items;
    size_t addresses = pl_claim_index(engine, (size_t)items);
    engine->index.at[launch->seeds + (size_t)task->row] = (int64_t)addresses;
    for (int32_t i = 0; i < items; i++)
        engine->index.at[addresses + (size_t)i] = collect(engine, task->first_value + i, size);
}

static void reverse_stage(pl_engine *engine, pl_launch *launch)
{
    const pl_stage *stage = launch->stage;
    const pl_program *program = &stage->program;
    for (size_t i = 0; program->lists_result && i < engine->active.count; i++)
        collect_listed_result(engine, launch, &engine->active.at[i]);
    for (size_t i = 0; !program->lists_result && i < program->results.count; i++) {
        pl_ref result = program->results.at[i];
        int64_t *seeds = engine->index.at + launch->seeds + i * (size_t)launch->rows;
        pl_each(task, &engine->active)
            seeds[task->row] =
                collect(engine, task->first_value + (int32_t)i, pl_floats_in(engine, launch, result, task->row));
    }
    for (size_t i = 0; i < stage->feeds.count; i++)
        if (stage->feed_gradients.at[i] != PL_NO_REF)
            reverse_feed(engine, launch, i, stage->feed_gradients.at[i]);
}

static void reverse_launch(pl_engine *engine, pl_launch *launch, const pl_launch_info *info)
{
    find_active_rows(engine, launch, info);
    if (!launch->active_count)
        return;
    launch->wanted = info->unit->wanted_sinks;
    launch->base[PL_AREA_GRADIENT] = pl_claim(&engine->top, info->gradient);
    int64_t before_sums = engine->top;
    launch->first_sum = engine->sums.count;
    launch->seeds = pl_claim_index(engine, launch->stage->program.results.count * (size_t)launch->rows);
    reverse_stage(engine, launch);
    launch->sum_count = engine->sums.count - launch->first_sum;
    engine->high_water = PL_MAX(engine->high_water, engine->top);
    if (!launch->stage->holds_seeds)
        engine->top = before_sums; /* the next launch writes over them, while they are still in cache */
}

void pl_engine_plan_backward(pl_engine *engine, const pl_seed *seeds, size_t count)
{
    if (engine->launched && engine->device->methods->submit)
        engine->device->methods->submit(engine->device);
    if (engine->planned_backward)
        return;
    double start = pl_seconds();
    engine->planned_backward = true;
    engine->seeds_address = engine->top;
    make_room_for_inflows(engine, seeds, count);
    take_seeds(engine, seeds, count);
    engine->high_water = engine->top;
    for (size_t i = engine->launches.count; i--;)
        reverse_launch(engine, &engine->launches.at[i], &engine->infos.at[i]);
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
           device->methods->write(device, engine->seeds_address, engine->seed_floats.at, engine->seed_floats.count,
                                  err) &&
           (device->methods->backward(device, &work, gradients, &fault, err) || pl_engine_blame(engine, fault, err));
}

bool pl_engine_read_gradients(pl_engine *engine, const int32_t *slots, size_t count, float *values, pl_error *err)
{
    engine->runs.count = engine->upload.count = 0;
    for (size_t s = 0; s < count; s++) {
        int64_t size = pl_slot_type(engine->graph, slots[s])->size;
        pl_inflows inflows = engine->inflows.at[engine->value_of.at[slots[s]]];
        for (uint32_t i = inflows.first; i < inflows.end; i++) {
            pl_push(&engine->runs, engine->index.at[engine->first_inflow + i]);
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
        pl_inflows inflows = engine->inflows.at[engine->value_of.at[slots[s]]];
        for (uint32_t i = inflows.first; i < inflows.end; i++)
            for (int64_t j = 0; j < size; j++)
                values[j] += *inflow++;
        values += size;
    }
    return true;
}
