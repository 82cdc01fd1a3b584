/* The engine's record of what it has run, shared by its forward and backward halves.
 *
 * A *task* is one row of a launch: one stage of one call, or of all the calls that are equal there. A *value* is a
 * literal or a task's result; several slots may have one value. */
#ifndef PL_ENGINE_STATE_H
#define PL_ENGINE_STATE_H

#include "engine/device/device.h"
#include "engine/engine.h"
#include "engine/memo.h"

enum { PL_ZERO_VALUE };

/* A stage of a recipe's kernel. */
typedef struct {
    pl_launch common; /* what all its launches have in common */
    int32_t number;   /* among all units, from 1 */
    bool mergeable, hoisted;
    bool on_lists;
    bool recallable;       /* the memo may hold its results */
    bool reads_stages;     /* and not only the call's operands */
    int64_t widest;        /* of its arguments and results */
    uint64_t wanted_sinks; /* pl_serves_sink bits */
    int32_t last_launch;   /* valid if `last_round` is the current one */
    int32_t first_launch;  /* likewise, and only on a GPU */
    int64_t last_round;
} pl_unit;

typedef struct {
    pl_kernel kernel;
    PL_VEC(pl_unit) units; /* the body last */
    pl_meter meter;
    int64_t weights; /* floats that its products read */
    int64_t uses;    /* rounds that have run it, halved whenever kernels are dropped */
    bool counted;    /* in the demand at hand */
} pl_compiled;

typedef struct {
    int64_t address;
    int32_t launch;             /* that makes it, or -1 */
    unsigned varies : 1;        /* something that wants a gradient lies behind it */
    unsigned first_reader : 31; /* 1 + the first mergeable task whose newest argument it is, or 0 */
    pl_identity identity;
} pl_engine_value;

typedef struct {
    int32_t launch, row;
    int32_t call; /* the first of those that it serves */
    int32_t first_value;
    int32_t first_argument, argument_count;
} pl_task;

typedef struct {
    const pl_unit *unit;
    size_t first_member;            /* its tasks, by row, in `members` */
    int64_t operands;               /* of all its rows */
    int64_t placed;                 /* how many of those have their address in the index */
    int32_t last_reader;            /* no later launch reads what it hands on */
    int32_t last_user;              /* nor its results; known only where memory is used again */
    int64_t handed, kept, gradient; /* floats in its areas */
} pl_launch_info;

/* The addresses of the gradients that have reached a value: a run of the index, counted from `first_inflow`. */
typedef struct {
    uint32_t first, end;
} pl_inflows;

struct pl_engine {
    const pl_checkpoint *checkpoint;
    pl_registry *registry;
    pl_engine_options options;
    pl_device *device;
    bool borrows_device;
    PL_VEC(pl_engine *) helpers;
    PL_VEC(pl_compiled *) compiled; /* by recipe */
    int32_t unit_count, kernel_count, kernels_kept;
    int64_t weights_read; /* by the compiled stages' products */
    double host_seconds[2];

    const pl_graph *graph;
    pl_rng_state rng;
    int64_t round;
    pl_ints value_of;    /* by slot */
    pl_ints whole_value; /* by whole number; 0 if it has none yet */
    pl_ints wholes_used;
    pl_ints kept_slots;
    PL_VEC(pl_engine_value) values;
    PL_VEC(pl_task) tasks;
    pl_ints arguments;         /* values */
    pl_hash_table equal_tasks; /* the mergeable ones that are no value's `first_reader` */
    PL_VEC(pl_launch) launches;
    PL_VEC(pl_launch_info) infos; /* by launch */
    pl_ints members;
    pl_longs index;
    int64_t top;        /* the first free address */
    int64_t high_water; /* of the last round or backward pass */
    pl_memo memo;
    int64_t zeros; /* floats at the zero value's address */

    size_t first_launch; /* of the round that has been laid out */
    int64_t upload_address;
    PL_VEC(float) upload; /* floats on their way to the device */
    pl_ints stage_values; /* for the step at hand: each stage's first result, by call */
    pl_longs runs;

    bool launched, planned_backward;
    PL_VEC(float) seed_floats;
    int64_t seeds_address;
    size_t first_inflow;
    PL_VEC(pl_inflows) inflows; /* by value */
    PL_VEC(pl_task) active;     /* of the launch at hand */
    PL_VEC(pl_sum) sums;
    pl_gradients kept; /* for pl_engine_start_step, unless the device keeps its own */
};

pl_compiled *pl_engine_compile(pl_engine *engine, int32_t recipe, pl_error *err);
/* Call it between batches. It drops kernels that have not run for long, once there are many. */
void pl_engine_drop_kernels(pl_engine *engine);
/* Puts the model's line and the example's before the device's message. Always false. */
bool pl_engine_blame(const pl_engine *engine, pl_fault fault, pl_error *err);
pl_work pl_engine_work(const pl_engine *engine, size_t first_launch);

/* Adds the tasks of these calls, which have one recipe. */
bool pl_add_step(pl_engine *engine, const int32_t *calls, size_t count, pl_error *err);

/* Call it before the values are cleared. */
void pl_memo_begin(pl_engine *engine, int64_t epoch);
/* The task's first value, if it is known. Otherwise -1; if the memo then wants the task's results, it sets their
 * `first` identity, and they must be the next values. */
int32_t pl_memo_recall(pl_engine *engine, const pl_unit *unit, const int32_t *arguments, int32_t count,
                       pl_identity *first);
/* Starts to fetch what the recall of a task with this one argument will read. */
void pl_memo_expect(const pl_engine *engine, const pl_unit *unit, int32_t argument);
/* Copies the wanted results, once they are computed. */
bool pl_memo_save(pl_engine *engine, pl_error *err);

/* Lists the sizes of a launch's calls, and works out the floats in its areas. Its members are in place. */
void pl_measure_launch(pl_engine *engine, pl_launch *launch, pl_launch_info *info);
/* Gives the round's launches their KEPT and HANDED areas, moves `top`, and returns where they end. */
int64_t pl_place_areas(pl_engine *engine, bool last);

static inline size_t pl_claim_index(pl_engine *engine, size_t count)
{
    pl_extend(&engine->index, count);
    return engine->index.count - count;
}

static inline int64_t pl_claim(int64_t *top, int64_t size)
{
    int64_t address = *top;
    *top += PL_ROUND_UP(size, PL_ALIGNMENT);
    return address;
}

/* The address of a stage's value that lives in the engine's memory. */
static inline int64_t pl_address(const pl_engine *engine, const pl_launch *launch, pl_ref ref, int64_t row)
{
    const pl_place *place = &launch->stage->places.at[ref];
    if (launch->stage->program.ops.at[ref].rows)
        return pl_buffer_address(launch, engine->index.at, place->index, row);
    return launch->base[place->area] + place->start * launch->rows + row * place->stride + place->offset;
}

static inline int64_t pl_floats_in(const pl_engine *engine, const pl_launch *launch, pl_ref ref, int64_t row)
{
    const pl_op *op = &launch->stage->program.ops.at[ref];
    return op->rows ? op->size * pl_count_in(launch, engine->index.at, op->rows, row) : op->size;
}

static inline int32_t pl_result_count(const pl_engine *engine, const pl_launch *launch, const pl_task *task)
{
    const pl_program *program = &launch->stage->program;
    return (int32_t)(program->lists_result ? pl_count_in(launch, engine->index.at, program->items, task->row)
                                           : (int64_t)program->results.count);
}

#endif
