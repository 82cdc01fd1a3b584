/* Lays out a round of the forward pass: its literals, and an address for every value. */
#include "base/clock.h"
#include "engine/tape.h"

void pl_engine_begin(pl_engine *engine, const pl_graph *graph, int32_t first_slot, pl_rng_state rng)
{
    pl_memo_begin(engine, rng.epoch);
    engine->graph = graph;
    engine->rng = rng;
    pl_each(whole, &engine->wholes_used)
        engine->whole_value.at[*whole] = 0;
    engine->wholes_used.count = engine->value_of.count = engine->values.count = engine->tasks.count = 0;
    engine->arguments.count = engine->buckets.count = engine->launches.count = engine->notes.count = 0;
    engine->members.count = engine->index.count = engine->sums.count = 0;
    pl_extend(&engine->value_of, (size_t)first_slot);
    engine->top = engine->memo.room;
    engine->zeros = 0;
    engine->planned_backward = false;
    pl_push(&engine->values, (pl_tape_value){.launch = -1, .identity = PL_IDENTITY_OF_ZERO});
}

/* This round's literals go to the top of memory, once `upload` is complete. */
static int32_t add_literal(pl_engine *engine, const float *floats, int64_t size, bool varies)
{
    pl_push(&engine->values, (pl_tape_value){engine->top + (int64_t)engine->upload.count, -1, varies, {0}});
    pl_append(&engine->upload, floats, (size_t)size);
    return (int32_t)engine->values.count - 1;
}

static int32_t whole_value(pl_engine *engine, int32_t whole)
{
    while (engine->whole_value.count <= (size_t)whole)
        pl_push(&engine->whole_value, 0);
    if (!engine->whole_value.at[whole]) {
        pl_push(&engine->wholes_used, whole);
        engine->whole_value.at[whole] = add_literal(engine, &(float){(float)whole}, 1, false);
        pl_last(&engine->values).identity = pl_identity_of_whole(whole);
    }
    return engine->whole_value.at[whole];
}

/* Returns how many zeros the new slots ask for. */
static int64_t take_literals(pl_engine *engine)
{
    const pl_graph *graph = engine->graph;
    size_t first = engine->value_of.count;
    int64_t zeros = 1;
    pl_extend(&engine->value_of, graph->slots.count - first);
    for (int32_t slot = (int32_t)first; slot < (int32_t)graph->slots.count; slot++) {
        pl_slot literal = graph->slots.at[slot];
        if (literal.source >= 0)
            continue;
        int32_t value = PL_ZERO_VALUE;
        if (literal.source == PL_SLOT_WHOLE)
            value = whole_value(engine, literal.data);
        else if (literal.source == PL_SLOT_DATA)
            value = add_literal(engine, graph->numbers.at + literal.data, pl_slot_type(graph, slot)->size,
                                engine->options.input_grads);
        else
            zeros = PL_MAX(zeros, pl_slot_type(graph, slot)->size);
        engine->value_of.at[slot] = value;
    }
    return zeros;
}

static size_t claim_index(pl_engine *engine, size_t count)
{
    pl_extend(&engine->index, count);
    return engine->index.count - count;
}

static void place_launch(pl_engine *engine, pl_launch *launch, pl_launch_note *note)
{
    size_t rows = (size_t)launch->rows;
    note->first_member = engine->members.count;
    pl_extend(&engine->members, rows);
    launch->arguments = claim_index(engine, (size_t)note->operands);
    if (launch->stage) {
        launch->base[PL_AREA_KEPT] = pl_claim(&engine->top, launch->stage->width[PL_AREA_KEPT] * launch->rows);
        launch->keys = claim_index(engine, launch->stage->draws ? 2 * rows : 0);
        return;
    }
    launch->starts = claim_index(engine, rows + 1);
    engine->index.at[launch->starts + rows] = note->operands;
    int64_t results = pl_segment_first_result(launch, engine->index.at, launch->rows);
    launch->base[PL_AREA_KEPT] = pl_claim(&engine->top, results * launch->stride);
}

/* These place a run of consecutive tasks of one launch, whose arguments are therefore consecutive too. */
static void place_segment_tasks(pl_engine *engine, const pl_launch *launch, const pl_task *first, const pl_task *end)
{
    pl_launch_note *note = &engine->notes.at[first->launch];
    int64_t *index = engine->index.at;
    pl_tape_value *values = engine->values.at;
    const int32_t *arguments = engine->arguments.at + first->first_argument;
    int64_t *addresses = index + launch->arguments + note->placed;
    int32_t count = end[-1].first_argument + end[-1].argument_count - first->first_argument;
    for (int32_t i = 0; i < count; i++)
        addresses[i] = values[arguments[i]].address;
    for (const pl_task *task = first; task < end; task++) {
        index[launch->starts + (size_t)task->row] = note->placed + (task->first_argument - first->first_argument);
        int64_t address =
            launch->base[PL_AREA_KEPT] + pl_segment_first_result(launch, index, task->row) * launch->stride;
        for (int32_t i = pl_result_count(launch, task->argument_count); i--;)
            values[task->first_value + i].address = address + i * launch->stride;
    }
    note->placed += count;
}

static void place_stage_tasks(pl_engine *engine, const pl_launch *launch, const pl_task *first, const pl_task *end)
{
    const pl_stage *stage = launch->stage;
    pl_tape_value *values = engine->values.at;
    ptrdiff_t rows = end - first;
    ptrdiff_t count = first->argument_count;
    for (ptrdiff_t i = 0; i < count; i++) {
        const int32_t *arguments = engine->arguments.at + first->first_argument + i;
        int64_t *addresses = engine->index.at + launch->arguments + i * launch->rows + first->row;
        for (ptrdiff_t row = 0; row < rows; row++)
            addresses[row] = values[arguments[row * count]].address;
    }
    for (int32_t i = 0; i < (int32_t)stage->program.results.count; i++) {
        pl_ref result = stage->program.results.at[i];
        int64_t address = pl_address(launch, result, first->row);
        int64_t stride = stage->places.at[result].stride;
        for (const pl_task *task = first; task < end; task++, address += stride)
            values[task->first_value + i].address = address;
    }
    for (const pl_task *task = first; stage->draws && task < end; task++) {
        const pl_call *call = &engine->graph->calls.at[task->call];
        uint64_t key = pl_example_key(engine->rng, engine->graph->examples.at[call->example].id);
        int64_t *keys = engine->index.at + launch->keys + task->row;
        keys[0] = (int64_t)pl_call_key(key, call->number);
        keys[launch->rows] = (int64_t)key;
    }
}

/* Ends this round's upload with enough zeros for any argument, or any result without a gradient. */
static void place_zeros(pl_engine *engine, size_t first_launch, int64_t wanted)
{
    for (size_t i = first_launch; i < engine->launches.count; i++)
        wanted = PL_MAX(wanted, engine->notes.at[i].unit->widest);
    if (wanted <= engine->zeros)
        return;
    engine->zeros = wanted;
    engine->values.at[PL_ZERO_VALUE].address = engine->top + (int64_t)engine->upload.count;
    memset(pl_extend(&engine->upload, (size_t)wanted), 0, (size_t)wanted * sizeof(float));
}

/* Returns the end of the memory in use. What the last round hands from stage to stage lies above `top`, where the
 * backward pass will write over it; after an earlier round, a later one may share it. */
static int64_t place_round(pl_engine *engine, size_t first_launch, size_t first_task, bool last)
{
    pl_claim(&engine->top, (int64_t)engine->upload.count);
    for (size_t i = first_launch; i < engine->launches.count; i++)
        place_launch(engine, &engine->launches.at[i], &engine->notes.at[i]);
    int64_t end = pl_place_handed(engine, first_launch, last);
    if (!last)
        engine->top = end;
    const pl_task *tasks = engine->tasks.at;
    for (size_t first = first_task, t = first; first < engine->tasks.count; first = t) {
        int32_t number = tasks[first].launch;
        int32_t *member = engine->members.at + engine->notes.at[number].first_member + tasks[first].row;
        for (; t < engine->tasks.count && tasks[t].launch == number; t++)
            *member++ = (int32_t)t;
        const pl_launch *launch = &engine->launches.at[number];
        (launch->stage ? place_stage_tasks : place_segment_tasks)(engine, launch, tasks + first, tasks + t);
    }
    return end;
}

/* Refuses work that no machine could hold, before its addresses overflow. */
static void check_extent(const pl_engine *engine, size_t first_launch)
{
    double floats = 0;
    for (size_t i = first_launch; i < engine->launches.count; i++) {
        const pl_launch *launch = &engine->launches.at[i];
        for (int area = 0; launch->stage && area < PL_AREA_COUNT; area++)
            floats += (double)launch->stage->width[area] * launch->rows;
        if (!launch->stage)
            floats += (double)launch->stride * ((double)launch->top * launch->rows + engine->notes.at[i].operands);
    }
    if (floats > 0x1p50)
        pl_out_of_memory(SIZE_MAX);
}

bool pl_engine_forward(pl_engine *engine, const pl_plan *plan, bool last, pl_error *err)
{
    double start = pl_seconds();
    size_t first_launch = engine->launches.count;
    size_t first_task = engine->tasks.count;
    int64_t upload_address = engine->top;
    engine->round++;
    engine->upload.count = 0;
    int64_t zeros = take_literals(engine);
    pl_make_room_for_tasks(engine, plan->order.count);
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        const int32_t *starts = plan->starts.at + step;
        if (starts[1] > starts[0] &&
            !pl_add_step(engine, plan->order.at + starts[0], (size_t)(starts[1] - starts[0]), err))
            return false;
    }
    check_extent(engine, first_launch);
    place_zeros(engine, first_launch, zeros);
    engine->high_water = place_round(engine, first_launch, first_task, last);
    engine->host_seconds[PL_FORWARD] += pl_seconds() - start;

    pl_device *device = engine->device;
    pl_work work = pl_engine_work(engine, first_launch);
    pl_fault fault = {.op = PL_NO_REF};
    return device->methods->reserve(device, engine->high_water, err) &&
           device->methods->write(device, upload_address, engine->upload.at, engine->upload.count, err) &&
           (device->methods->forward(device, &work, &fault, err) || pl_engine_blame(engine, fault, err)) &&
           pl_memo_save(engine, err);
}
