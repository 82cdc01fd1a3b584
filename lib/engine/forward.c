/* Turns a plan into launches: merges equal work, hoists what can run early, and gives every value an address. */
#include "base/clock.h"
#include "base/hash.h"
#include "engine/tape.h"

void pl_engine_begin(pl_engine *engine, const pl_graph *graph, int32_t first_slot, pl_moment moment)
{
    pl_memo_begin(engine, moment.epoch);
    engine->graph = graph;
    engine->moment = moment;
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

static void make_room_for_tasks(pl_engine *engine, size_t more)
{
    size_t wanted = 2 * (engine->tasks.count + more);
    if (wanted <= engine->buckets.count)
        return;
    size_t size = 256;
    while (size < wanted)
        size *= 2;
    size_t old_size = engine->buckets.count;
    pl_task_bucket *old = pl_new(pl_task_bucket, old_size);
    if (old_size)
        memcpy(old, engine->buckets.at, old_size * sizeof *old);
    pl_fill(&engine->buckets, size, 0xff);
    for (size_t i = 0; i < old_size; i++) {
        if (old[i].task < 0)
            continue;
        size_t place = old[i].hash;
        while (engine->buckets.at[place & (size - 1)].task >= 0)
            place++;
        engine->buckets.at[place & (size - 1)] = old[i];
    }
    free(old);
}

/* The bucket of the task with these arguments, or the empty one where it belongs. */
static pl_task_bucket *find_task(pl_engine *engine, const pl_unit *unit, const int32_t *arguments, int32_t count)
{
    uint64_t hash = (uint64_t)unit->number << 32;
    for (int32_t i = 0; i < count; i++)
        hash = pl_hash_step(hash, (uint32_t)arguments[i]);
    for (size_t place = (uint32_t)hash;; place++) {
        pl_task_bucket *bucket = &engine->buckets.at[place & (engine->buckets.count - 1)];
        if (bucket->task < 0) {
            bucket->hash = (uint32_t)hash;
            return bucket;
        }
        if (bucket->hash != (uint32_t)hash)
            continue;
        const pl_task *task = &engine->tasks.at[bucket->task];
        bool same = engine->notes.at[task->launch].unit == unit && task->argument_count == count;
        for (int32_t i = 0; same && i < count; i++)
            same = engine->arguments.at[task->first_argument + i] == arguments[i];
        if (same)
            return bucket;
    }
}

static void open_launch(pl_engine *engine, pl_unit *unit)
{
    unit->last_launch = (int32_t)engine->launches.count;
    pl_push(&engine->launches, unit->blank);
    pl_push(&engine->notes, (pl_launch_note){.unit = unit});
}

/* Takes the `count` values past the end of `arguments`, and returns the first value that the unit makes of them.
 * A task joins the unit's last launch if its arguments were ready by then. That gives the fewest launches, and so the
 * fewest passes over the weights, and it fills small launches, whose time goes on that pass, with rows for free. */
static int32_t add_task(pl_engine *engine, pl_unit *unit, int32_t call, int32_t count)
{
    const int32_t *arguments = engine->arguments.at + engine->arguments.count;
    pl_identity identity = {0};
    if (unit->mergeable && engine->memo.room && (!count || engine->values.at[arguments[0]].identity.name)) {
        int32_t known = pl_memo_recall(engine, unit, arguments, count, &identity);
        if (known >= 0)
            return known;
    }
    if (unit->mergeable && !identity.name) {
        pl_task_bucket *bucket = find_task(engine, unit, arguments, count);
        if (bucket->task >= 0)
            return engine->tasks.at[bucket->task].first_value;
        bucket->task = (int32_t)engine->tasks.count;
    }
    int32_t ready = -1;
    bool varies = unit->wanted_sinks;
    for (int32_t i = 0; i < count; i++) {
        ready = PL_MAX(ready, engine->values.at[arguments[i]].launch);
        varies |= engine->values.at[arguments[i]].varies;
    }
    if (ready >= unit->last_launch)
        open_launch(engine, unit);
    int32_t launch = unit->last_launch;
    int32_t first_value = (int32_t)engine->values.count;
    pl_push(&engine->tasks, (pl_task){launch, engine->launches.at[launch].rows++, call, first_value,
                                      (int32_t)engine->arguments.count, count});
    engine->arguments.count += (size_t)count;
    engine->notes.at[launch].operands += count;
    if (identity.name) /* the memo reads it when the round is over */
        engine->notes.at[launch].last_reader = INT32_MAX;
    for (int32_t i = pl_result_count(&unit->blank, count); i--; identity.name += identity.name != 0)
        pl_push(&engine->values, (pl_tape_value){.launch = launch, .varies = varies, .identity = identity});
    return first_value;
}

static void note_reader(pl_engine *engine, const pl_unit *unit, const int32_t *arguments)
{
    pl_each(feed, &unit->blank.stage->feeds) {
        int32_t maker = feed->stage < 0 ? -1 : engine->values.at[arguments[feed - unit->blank.stage->feeds.at]].launch;
        if (maker >= 0)
            engine->notes.at[maker].last_reader = PL_MAX(engine->notes.at[maker].last_reader, unit->last_launch);
    }
}

/* `made` has, for each stage so far, the first result of each of the step's `calls`. */
static void add_unit_tasks(pl_engine *engine, pl_unit *unit, const int32_t *calls, size_t call_count,
                           const int32_t *made, int32_t *results)
{
    const pl_graph *graph = engine->graph;
    const pl_stage *stage = unit->blank.stage;
    if (!unit->hoisted || engine->options.literal || unit->last_round != engine->round)
        unit->last_launch = -1;
    unit->last_round = engine->round;
    if (engine->memo.count && stage && stage->feeds.count == 1 && stage->feeds.at->stage < 0)
        for (size_t c = 0; c < call_count; c++) {
            int32_t operand = graph->operands.at[graph->calls.at[calls[c]].first_operand + stage->feeds.at->index];
            pl_memo_expect(engine, unit, engine->value_of.at[operand]);
        }
    for (size_t c = 0; c < call_count; c++) {
        const pl_call *call = &graph->calls.at[calls[c]];
        const int32_t *operands = graph->operands.at + call->first_operand;
        int32_t count = stage ? (int32_t)stage->feeds.count : call->operand_count;
        pl_reserve(&engine->arguments, engine->arguments.count + (size_t)count);
        int32_t *arguments = engine->arguments.at + engine->arguments.count;
        for (int32_t i = 0; i < count; i++) {
            pl_feed feed = stage ? stage->feeds.at[i] : (pl_feed){-1, i};
            arguments[i] = feed.stage < 0 ? engine->value_of.at[operands[feed.index]]
                                          : made[(size_t)feed.stage * call_count + c] + feed.index;
        }
        results[c] = add_task(engine, unit, calls[c], count);
        if (results != made) /* the first stage reads no other */
            note_reader(engine, unit, arguments);
        for (int32_t i = unit->hoisted ? 0 : pl_result_count(&unit->blank, count); i--;)
            engine->value_of.at[call->first_result + i] = results[c] + i;
    }
}

static bool add_step(pl_engine *engine, const int32_t *calls, size_t count, pl_error *err)
{
    const pl_compiled *compiled = pl_engine_compile(engine, engine->graph->calls.at[calls[0]].recipe, err);
    if (!compiled)
        return false;
    make_room_for_tasks(engine, count * compiled->units.count);
    pl_reserve(&engine->stage_values, count * compiled->units.count);
    size_t tasks_before = 0;
    for (size_t s = 0; s < compiled->units.count; s++) {
        tasks_before = engine->tasks.count;
        add_unit_tasks(engine, &compiled->units.at[s], calls, count, engine->stage_values.at,
                       engine->stage_values.at + s * count);
    }
    pl_meter *meter = compiled->units.at[0].blank.meter;
    if (meter) {
        meter->calls += (int64_t)count;
        meter->rows += (int64_t)(engine->tasks.count - tasks_before);
    }
    return true;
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

static void place_segment_task(pl_engine *engine, const pl_launch *launch, const pl_task *task)
{
    pl_launch_note *note = &engine->notes.at[task->launch];
    int64_t *index = engine->index.at;
    index[launch->starts + (size_t)task->row] = note->placed;
    for (int32_t i = 0; i < task->argument_count; i++)
        index[launch->arguments + (size_t)note->placed++] =
            engine->values.at[engine->arguments.at[task->first_argument + i]].address;
    int64_t first = pl_segment_first_result(launch, index, task->row);
    for (int32_t i = pl_result_count(launch, task->argument_count); i--;)
        engine->values.at[task->first_value + i].address = launch->base[PL_AREA_KEPT] + (first + i) * launch->stride;
}

static void place_stage_task(pl_engine *engine, const pl_launch *launch, const pl_task *task)
{
    const pl_stage *stage = launch->stage;
    size_t rows = (size_t)launch->rows;
    int64_t *index = engine->index.at + task->row;
    for (int32_t i = 0; i < task->argument_count; i++)
        index[launch->arguments + (size_t)i * rows] =
            engine->values.at[engine->arguments.at[task->first_argument + i]].address;
    for (size_t i = 0; i < stage->program.results.count; i++)
        engine->values.at[(size_t)task->first_value + i].address =
            pl_address(launch, stage->program.results.at[i], task->row);
    if (stage->draws) {
        const pl_call *call = &engine->graph->calls.at[task->call];
        uint64_t key = pl_example_key(engine->moment, engine->graph->examples.at[call->example].id);
        index[launch->keys] = (int64_t)pl_call_key(key, call->number);
        index[launch->keys + rows] = (int64_t)key;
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
    for (size_t t = first_task; t < engine->tasks.count; t++) {
        const pl_task *task = &engine->tasks.at[t];
        const pl_launch *launch = &engine->launches.at[task->launch];
        engine->members.at[engine->notes.at[task->launch].first_member + (size_t)task->row] = (int32_t)t;
        if (launch->stage)
            place_stage_task(engine, launch, task);
        else
            place_segment_task(engine, launch, task);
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
    make_room_for_tasks(engine, plan->order.count);
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        const int32_t *starts = plan->starts.at + step;
        if (starts[1] > starts[0] &&
            !add_step(engine, plan->order.at + starts[0], (size_t)(starts[1] - starts[0]), err))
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
