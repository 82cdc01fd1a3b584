/* Turns steps into tasks and launches: merges equal work, and hoists what can run early. */
#include "engine/state.h"

enum { BLOCK = 32 }; /* calls whose buckets are fetched together */
static const uint64_t MIXER = 0x9e3779b97f4a7c15U;

/* A task that is yet to be added, or found among the earlier ones. */
typedef struct {
    uint64_t hash;
    int32_t ready;  /* the last launch that it reads */
    int32_t count;  /* of its arguments */
    int32_t newest; /* among those */
    bool varies;
} candidate;

typedef struct {
    const pl_engine *engine;
    const pl_unit *unit;
    const int32_t *arguments;
    int32_t count;
} task_key;

static inline bool is_task(const void *key, int32_t number)
{
    const task_key *wanted = key;
    const pl_engine *engine = wanted->engine;
    const pl_task *task = &engine->tasks.at[number];
    if (engine->infos.at[task->launch].unit != wanted->unit || task->argument_count != wanted->count)
        return false;
    int32_t differences = 0;
    for (int32_t i = 0; i < wanted->count; i++)
        differences |= engine->arguments.at[task->first_argument + i] ^ wanted->arguments[i];
    return !differences;
}

/* Gives the task that equals this one, or else enters it as `number`. Equal tasks have the same newest argument, and
 * most tasks are the first with theirs, so they never touch the table. */
static inline int32_t merge_task(pl_engine *engine, candidate task, const task_key *key, int32_t number)
{
    pl_engine_value *newest = &engine->values.at[task.newest];
    if (!newest->first_reader) {
        newest->first_reader = (unsigned)number + 1;
        return number;
    }
    int32_t first = (int32_t)newest->first_reader - 1;
    return is_task(key, first) ? first : pl_hash_add(&engine->equal_tasks, task.hash, is_task, key, number);
}

static void open_launch(pl_engine *engine, pl_unit *unit)
{
    unit->last_launch = (int32_t)engine->launches.count;
    if (unit->first_launch < 0 && !pl_engine_on_cpu(&engine->options))
        unit->first_launch = unit->last_launch;
    pl_push(&engine->launches, unit->common);
    pl_push(&engine->infos, (pl_launch_info){.unit = unit});
}

static inline void count_reader(pl_engine *engine, const pl_unit *unit, int32_t launch, const int32_t *arguments)
{
    const pl_stage *stage = unit->common.stage;
    for (size_t i = 0; i < stage->feeds.count; i++) {
        int32_t maker = stage->feeds.at[i].stage < 0 ? -1 : engine->values.at[arguments[i]].launch;
        if (maker >= 0)
            engine->infos.at[maker].last_reader = PL_MAX(engine->infos.at[maker].last_reader, launch);
    }
}

/* Returns the first of the values that the unit makes of these arguments. There is room for the task and its values.
 * A task joins the unit's last launch if its arguments were ready by then. That gives the fewest launches, and so the
 * fewest passes over the weights, and it fills small launches, whose time goes on that pass, with rows for free.
 * On a GPU it prefers the first launch: a word's gradients are then summed once, and not in a wave of each level. */
__attribute__((always_inline)) static inline int32_t add_task(pl_engine *engine, pl_unit *unit, int32_t call,
                                                              candidate task, const int32_t *arguments, int32_t results)
{
    pl_identity identity = {0};
    if (unit->recallable && engine->memo.room && (!task.count || engine->values.at[arguments[0]].identity.name)) {
        int32_t known = pl_memo_recall(engine, unit, arguments, task.count, &identity);
        if (known >= 0)
            return known;
    }
    if (unit->mergeable && !identity.name) {
        int32_t next = (int32_t)engine->tasks.count;
        int32_t equal = merge_task(engine, task, &(task_key){engine, unit, arguments, task.count}, next);
        if (equal != next)
            return engine->tasks.at[equal].first_value;
    }
    if (task.ready >= unit->last_launch)
        open_launch(engine, unit);
    int32_t launch = task.ready < unit->first_launch ? unit->first_launch : unit->last_launch;
    int32_t first_value = (int32_t)engine->values.count;
    int32_t *own = engine->arguments.at + engine->arguments.count;
    engine->tasks.at[engine->tasks.count++] = (pl_task){launch,      engine->launches.at[launch].rows++, call,
                                                        first_value, (int32_t)engine->arguments.count,   task.count};
    for (int32_t i = 0; own != arguments && i < task.count; i++)
        own[i] = arguments[i];
    engine->arguments.count += (size_t)task.count;
    engine->infos.at[launch].operands += task.count;
    if (identity.name) /* the memo reads it when the round is over */
        engine->infos.at[launch].last_reader = INT32_MAX;
    if (unit->reads_stages)
        count_reader(engine, unit, launch, own);
    for (int32_t i = 0; i < results; i++, identity.name += identity.name != 0)
        engine->values.at[first_value + i] = (pl_engine_value){0, launch, task.varies, 0, identity};
    engine->values.count += (size_t)results;
    return first_value;
}

/* One loop does all that concerns an argument, as a list's length is hard to predict. */
#define DESCRIBE(engine, unit, arguments, argument_count, i, value_at_i)                         \
    ({                                                                                           \
        candidate made_ = {0, -1, argument_count, PL_ZERO_VALUE, (unit)->wanted_sinks};          \
        uint64_t hash_ = (uint64_t)(unit)->number * MIXER;                                       \
        for (int32_t i = 0; i < made_.count; i++) {                                              \
            const pl_engine_value *value_ = &(engine)->values.at[(arguments)[i] = (value_at_i)]; \
            hash_ = (hash_ + (uint32_t)(arguments)[i]) * MIXER;                                  \
            made_.ready = PL_MAX(made_.ready, value_->launch);                                   \
            made_.newest = PL_MAX(made_.newest, (arguments)[i]);                                 \
            made_.varies |= value_->varies;                                                      \
        }                                                                                        \
        made_.hash = hash_ >> 32;                                                                \
        made_;                                                                                   \
    })

static inline void reserve_tasks(pl_engine *engine, size_t tasks, size_t arguments, size_t values)
{
    pl_reserve(&engine->tasks, engine->tasks.count + tasks);
    pl_reserve(&engine->arguments, (size_t)pl_graph_place(engine->arguments.count + arguments));
    pl_reserve(&engine->values, (size_t)pl_graph_place(engine->values.count + values));
}

static inline void name_results(const pl_engine *engine, const pl_call *call, int32_t first_value, int32_t results)
{
    for (int32_t i = 0; i < results; i++)
        engine->value_of.at[call->first_result + i] = first_value + i;
}

/* For the operations on lists, whose numbers of operands or results vary. */
static void add_list_tasks(pl_engine *engine, pl_unit *unit, const int32_t *calls, size_t call_count)
{
    const pl_graph *graph = engine->graph;
    for (size_t c = 0; c < call_count; c++) {
        const pl_call *call = &graph->calls.at[calls[c]];
        const int32_t *operands = graph->operands.at + call->first_operand;
        int32_t results = pl_call_results(graph, call);
        reserve_tasks(engine, 1, (size_t)call->operand_count, (size_t)results);
        int32_t *arguments = engine->arguments.at + engine->arguments.count;
        candidate task = DESCRIBE(engine, unit, arguments, call->operand_count, i, engine->value_of.at[operands[i]]);
        name_results(engine, call, add_task(engine, unit, calls[c], task, arguments, results), results);
    }
}

/* For at most a BLOCK of calls. `made` has the first result of each, with `stride` between one stage and the next. */
static void add_stage_tasks(pl_engine *engine, pl_unit *unit, const int32_t *calls, int32_t call_count,
                            const int32_t *made, ptrdiff_t stride, int32_t *first_values)
{
    const pl_graph *graph = engine->graph;
    const pl_feed *feeds = unit->common.stage->feeds.at;
    int32_t count = (int32_t)unit->common.stage->feeds.count;
    int32_t results = (int32_t)unit->common.stage->program.results.count;
    reserve_tasks(engine, (size_t)call_count, (size_t)call_count * (size_t)count, (size_t)call_count * (size_t)results);
    int32_t *first_argument = engine->arguments.at + engine->arguments.count;
    candidate tasks[BLOCK];
    int32_t *arguments = first_argument;
    for (int32_t c = 0; c < call_count; c++, arguments += count) {
        const int32_t *operands = graph->operands.at + graph->calls.at[calls[c]].first_operand;
        tasks[c] = DESCRIBE(engine, unit, arguments, count, i,
                            feeds[i].stage < 0 ? engine->value_of.at[operands[feeds[i].index]]
                                               : made[feeds[i].stage * stride + c] + feeds[i].index);
        if (count == 1 && engine->memo.table.count && engine->values.at[*arguments].identity.name)
            pl_memo_expect(engine, unit, *arguments);
        else if (engine->values.at[tasks[c].newest].first_reader)
            pl_hash_prefetch(&engine->equal_tasks, tasks[c].hash);
    }
    arguments = first_argument;
    for (int32_t c = 0; c < call_count; c++, arguments += count) {
        first_values[c] = add_task(engine, unit, calls[c], tasks[c], arguments, results);
        if (!unit->hoisted)
            name_results(engine, &graph->calls.at[calls[c]], first_values[c], results);
    }
}

bool pl_add_step(pl_engine *engine, const int32_t *calls, size_t count, pl_error *err)
{
    pl_compiled *compiled = pl_engine_compile(engine, engine->graph->calls.at[calls[0]].recipe, err);
    if (!compiled)
        return false;
    pl_reserve(&engine->stage_values, count * compiled->units.count);
    int32_t *made = engine->stage_values.at;
    size_t tasks_before = 0;
    compiled->uses += compiled->units.at[0].last_round != engine->round;
    pl_each(unit, &compiled->units) {
        tasks_before = engine->tasks.count;
        if (!unit->hoisted || engine->options.literal || unit->last_round != engine->round)
            unit->first_launch = unit->last_launch = -1;
        unit->last_round = engine->round;
        if (unit->on_lists)
            add_list_tasks(engine, unit, calls, count);
        for (size_t done = 0; !unit->on_lists && done < count; done += BLOCK)
            add_stage_tasks(engine, unit, calls + done, (int32_t)PL_MIN(count - done, BLOCK), made + done,
                            (ptrdiff_t)count, made + (size_t)(unit - compiled->units.at) * count + done);
    }
    pl_meter *meter = compiled->units.at[0].common.meter;
    if (meter) {
        meter->calls += (int64_t)count;
        meter->rows += (int64_t)(engine->tasks.count - tasks_before);
    }
    return true;
}
