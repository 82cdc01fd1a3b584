/* Lays out a round of the forward pass: its literals, and an address for every value. */
#include "base/clock.h"
#include "engine/state.h"

enum { FEW_TASKS = 8 << 10, ROUNDS_REMEMBERED = 128 };

void pl_engine_begin(pl_engine *engine, const pl_graph *graph, pl_rng_state rng)
{
    pl_memo_begin(engine, rng.epoch);
    pl_engine_drop_kernels(engine);
    engine->graph = graph;
    engine->rng = rng;
    pl_each(whole, &engine->wholes_used)
        engine->whole_value.at[*whole] = 0;
    engine->wholes_used.count = engine->value_of.count = engine->values.count = engine->tasks.count = 0;
    engine->arguments.count = engine->launches.count = engine->infos.count = 0;
    engine->members.count = engine->index.count = engine->sums.count = engine->kept_slots.count = 0;
    pl_hash_clear(&engine->equal_tasks);
    engine->top = engine->memo.room;
    engine->zeros = 0;
    engine->launched = engine->planned_backward = false;
    pl_push(&engine->values, (pl_engine_value){.launch = -1, .identity = PL_IDENTITY_OF_ZERO});
}

void pl_engine_keep(pl_engine *engine, const int32_t *slots, size_t count)
{
    pl_append(&engine->kept_slots, slots, count);
}

/* This round's literals go to the top of memory, once `upload` is complete. */
static int32_t add_literal(pl_engine *engine, const float *floats, int64_t size, bool varies)
{
    pl_push(&engine->values, (pl_engine_value){engine->top + (int64_t)engine->upload.count, -1, .varies = varies});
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

/* These place a run of consecutive tasks of one launch, whose arguments are therefore consecutive too. */
static void place_list_arguments(pl_engine *engine, const pl_launch *launch, const pl_task *first, const pl_task *end)
{
    pl_launch_info *info = &engine->infos.at[first->launch];
    int32_t feeds = (int32_t)launch->stage->feeds.count;
    int64_t *lists = engine->index.at + launch->arguments;
    int64_t items = (int64_t)launch->arguments + (int64_t)feeds * launch->rows + info->placed - first->first_argument;
    int32_t last = end[-1].first_argument + end[-1].argument_count;
    for (int32_t i = first->first_argument; i < last; i++)
        engine->index.at[items + i] = engine->values.at[engine->arguments.at[i]].address;
    for (const pl_task *task = first; task < end; task++)
        lists[task->row] = items + task->first_argument;
    for (int32_t feed = 1; feed < feeds; feed++)
        for (const pl_task *task = first; task < end; task++)
            lists[(int64_t)feed * launch->rows + task->row] = lists[task->row] + feed * (task->argument_count / feeds);
    info->placed += last - first->first_argument;
}

static void place_arguments(pl_engine *engine, const pl_launch *launch, const pl_task *first, const pl_task *end)
{
    const pl_engine_value *values = engine->values.at;
    ptrdiff_t rows = end - first;
    ptrdiff_t count = first->argument_count;
    for (ptrdiff_t i = 0; i < count; i++) {
        const int32_t *arguments = engine->arguments.at + first->first_argument + i;
        int64_t *addresses = engine->index.at + launch->arguments + i * launch->rows + first->row;
        for (ptrdiff_t row = 0; row < rows; row++)
            addresses[row] = values[arguments[row * count]].address;
    }
}

static void place_listed_results(pl_engine *engine, const pl_launch *launch, const pl_task *task)
{
    pl_ref result = launch->stage->program.results.at[0];
    int32_t items = pl_result_count(engine, launch, task);
    int64_t address = pl_address(engine, launch, result, task->row);
    int64_t size = pl_floats_in(engine, launch, result, task->row) / PL_MAX(items, 1);
    for (int32_t i = 0; i < items; i++)
        engine->values.at[task->first_value + i].address = address + i * size;
}

static void place_run(pl_engine *engine, const pl_launch *launch, const pl_task *first, const pl_task *end)
{
    const pl_stage *stage = launch->stage;
    pl_engine_value *values = engine->values.at;
    (stage->listed ? place_list_arguments : place_arguments)(engine, launch, first, end);
    for (const pl_task *task = first; stage->program.lists_result && task < end; task++)
        place_listed_results(engine, launch, task);
    for (int32_t i = 0; !stage->program.lists_result && i < (int32_t)stage->program.results.count; i++) {
        pl_ref result = stage->program.results.at[i];
        bool has_rows = stage->program.ops.at[result].rows;
        for (const pl_task *task = first; has_rows && task < end; task++)
            values[task->first_value + i].address = pl_address(engine, launch, result, task->row);
        int64_t address = pl_address(engine, launch, result, first->row);
        int64_t stride = stage->places.at[result].stride;
        for (const pl_task *task = first; !has_rows && task < end; task++, address += stride)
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

/* The most floats that a result has whose gradient may be missing while another's is not. */
static int64_t widest_result(const pl_engine *engine, const pl_launch *launch, const pl_launch_info *info)
{
    const pl_program *program = &launch->stage->program;
    int64_t widest = 0;
    for (int32_t row = 0; (program->lists_result || program->results.count > 1) && row < launch->rows; row++) {
        const pl_task *task = &engine->tasks.at[engine->members.at[info->first_member + (size_t)row]];
        int64_t items = program->lists_result ? PL_MAX(pl_result_count(engine, launch, task), 1) : 1;
        pl_each(result, &program->results)
            widest = PL_MAX(widest, pl_floats_in(engine, launch, *result, row) / items);
    }
    return widest;
}

/* Ends this round's upload with enough zeros for any argument, or any result without a gradient. */
static void place_zeros(pl_engine *engine, int64_t wanted)
{
    for (size_t i = engine->first_launch; i < engine->launches.count; i++) {
        wanted = PL_MAX(wanted, engine->infos.at[i].unit->widest);
        if (engine->options.backward && engine->launches.at[i].size_count)
            wanted = PL_MAX(wanted, widest_result(engine, &engine->launches.at[i], &engine->infos.at[i]));
    }
    if (wanted <= engine->zeros)
        return;
    engine->zeros = wanted;
    engine->values.at[PL_ZERO_VALUE].address = engine->top + (int64_t)engine->upload.count;
    memset(pl_extend(&engine->upload, (size_t)wanted), 0, (size_t)wanted * sizeof(float));
}

static void list_members(pl_engine *engine, size_t first_task)
{
    for (size_t i = engine->first_launch; i < engine->launches.count; i++) {
        engine->infos.at[i].first_member = engine->members.count;
        pl_extend(&engine->members, (size_t)engine->launches.at[i].rows);
    }
    for (size_t t = first_task; t < engine->tasks.count; t++) {
        const pl_task *task = &engine->tasks.at[t];
        engine->members.at[engine->infos.at[task->launch].first_member + (size_t)task->row] = (int32_t)t;
    }
}

static void place_tasks(pl_engine *engine, size_t first_task)
{
    const pl_task *tasks = engine->tasks.at;
    for (size_t first = first_task, t = first; first < engine->tasks.count; first = t) {
        while (t < engine->tasks.count && tasks[t].launch == tasks[first].launch)
            t++;
        const pl_launch *launch = &engine->launches.at[tasks[first].launch];
        place_run(engine, launch, tasks + first, tasks + t);
    }
}

bool pl_engine_lay_out(pl_engine *engine, const pl_plan *plan, bool last, pl_error *err)
{
    double start = pl_seconds();
    size_t first_task = engine->tasks.count;
    engine->first_launch = engine->launches.count;
    engine->upload_address = engine->top;
    engine->round++;
    engine->upload.count = 0;
    int64_t zeros = take_literals(engine);
    /* After many rounds the table would leave the cache, and what is forgotten is at worst computed once more. */
    if (engine->equal_tasks.count > PL_MAX(FEW_TASKS, ROUNDS_REMEMBERED * plan->order.count))
        pl_hash_clear(&engine->equal_tasks);
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        const int32_t *starts = plan->starts.at + step;
        if (starts[1] > starts[0] &&
            !pl_add_step(engine, plan->order.at + starts[0], (size_t)(starts[1] - starts[0]), err))
            return false;
    }
    list_members(engine, first_task);
    for (size_t i = engine->first_launch; i < engine->launches.count; i++)
        pl_measure_launch(engine, &engine->launches.at[i], &engine->infos.at[i]);
    place_zeros(engine, zeros);
    pl_claim(&engine->top, (int64_t)engine->upload.count);
    engine->high_water = pl_place_areas(engine, last);
    place_tasks(engine, first_task);
    engine->host_seconds[PL_FORWARD] += pl_seconds() - start;
    return true;
}

bool pl_engine_launch(pl_engine *engine, pl_error *err)
{
    pl_device *device = engine->device;
    pl_work work = pl_engine_work(engine, engine->first_launch);
    pl_fault fault = {.op = PL_NO_REF};
    engine->launched = true;
    return device->methods->reserve(device, engine->high_water, err) &&
           device->methods->write(device, engine->upload_address, engine->upload.at, engine->upload.count, err) &&
           (device->methods->forward(device, &work, &fault, err) || pl_engine_blame(engine, fault, err)) &&
           pl_memo_save(engine, err);
}

bool pl_engine_forward(pl_engine *engine, const pl_plan *plan, bool last, pl_error *err)
{
    return pl_engine_lay_out(engine, plan, last, err) && pl_engine_launch(engine, err);
}
