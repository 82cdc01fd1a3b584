/* Runs a graph's calls, forward and backward, on a device.
 *
 * The engine does less than the plan says where the answer cannot change: it runs equal calls once, and gives a stage
 * that waits for nothing to the earlier launch that can take it. */
#ifndef PL_ENGINE_H
#define PL_ENGINE_H

#include "batch/schedule/schedule.h"
#include "engine/device/device.h"
#include "engine/device/precision.h"
#include "model/weights/checkpoint.h"

typedef struct {
    const char *device; /* "cpu", "cuda" or "cuda:N"; NULL is the CPU */
    pl_pool *pool;
    pl_precision precision;
    bool training;    /* as cells read it */
    bool backward;    /* keep what a backward pass needs */
    bool input_grads; /* it must reach the examples' numbers */
    bool skip_frozen; /* it need not reach the parameters that the optimiser leaves alone */
    bool literal;     /* follow the plan to the letter: nothing is merged or hoisted */
    bool metered;
    bool emits_only; /* after a last round, only the slots of the graph's emits and of pl_engine_keep are read, so the
                        others' memory can be used again */
    pl_finiteness finiteness; /* on the CPU: fail at the first operation that makes such a number */
    int32_t rules; /* 0, or for finding a wrong grad clause: 1 + the one cell whose clause is obeyed, or -1 for none */
} pl_engine_options;

static inline bool pl_engine_on_cpu(const pl_engine_options *options)
{
    return !options->device || !strcmp(options->device, "cpu");
}

/* Random draws depend on these, the example's id and the call's number in it. */
typedef struct {
    uint64_t seed;
    int64_t step, epoch;
} pl_rng_state;

uint64_t pl_example_key(pl_rng_state rng, int64_t id);
uint64_t pl_call_key(uint64_t example_key, int32_t number);

/* A gradient that flows into a slot from outside. */
typedef struct {
    int32_t slot;
    const float *values; /* NULL for the number 1, which a loss has */
} pl_seed;
typedef PL_VEC(pl_seed) pl_seeds;

/* Adds a seed for each of the graph's losses. */
void pl_seed_losses(pl_seeds *seeds, const pl_graph *graph);

/* What running a plan takes. Costs are in multiply-adds. */
typedef struct {
    double floats, weights;
    double cost, cost_of_a_row; /* of all its calls, and of one call from each step */
    double cost_of_words;       /* of the stages that read only words or what they look up, and so often merge */
} pl_demand;

typedef struct pl_engine pl_engine;

/* Borrows the checkpoint, the registry and the pool. */
pl_engine *pl_engine_new(const pl_checkpoint *checkpoint, pl_registry *registry, const pl_engine_options *options,
                         pl_error *err);
/* An engine for another thread, with a registry of its own. It shares the packed weights of its owner, which tells it
 * when the weights change, and frees it. */
pl_engine *pl_engine_helper(pl_engine *owner, pl_registry *registry, pl_error *err);
/* A helper on its owner's own device. While another engine is using that, it may only begin, and lay out calls of
 * recipes that it has compiled. */
pl_engine *pl_engine_partner(pl_engine *owner, pl_registry *registry);
bool pl_engine_has_compiled(const pl_engine *engine, int32_t recipe);
void pl_engine_free(pl_engine *engine);
void pl_engine_weights_changed(pl_engine *engine);

bool pl_engine_size_up(pl_engine *engine, const pl_graph *graph, const pl_plan *plan, pl_demand *demand, pl_error *err);

/* Forgets all values, and starts on a graph whose calls are yet to run. */
void pl_engine_begin(pl_engine *engine, const pl_graph *graph, pl_rng_state rng);
/* These slots will be read after the last round, which has not been laid out yet. */
void pl_engine_keep(pl_engine *engine, const int32_t *slots, size_t count);
/* Runs the plan's calls. The graph may then grow and be run further, unless this round was the `last`. */
bool pl_engine_forward(pl_engine *engine, const pl_plan *plan, bool last, pl_error *err);
/* The same in two halves. The first leaves the device alone, but for compiling, and so may pl_engine_plan_backward. */
bool pl_engine_lay_out(pl_engine *engine, const pl_plan *plan, bool last, pl_error *err);
bool pl_engine_launch(pl_engine *engine, pl_error *err);
/* Copies these slots' values, end to end. */
bool pl_engine_read(pl_engine *engine, const int32_t *slots, size_t count, float *values, pl_error *err);

/* Does the host's share of pl_engine_backward, for the same seeds, while the device is still going forward. */
void pl_engine_plan_backward(pl_engine *engine, const pl_seed *seeds, size_t count);
/* Adds to `gradients`, or if that is NULL keeps them for a step. It may be called once for each begin. */
bool pl_engine_backward(pl_engine *engine, const pl_seed *seeds, size_t count, pl_gradients *gradients, pl_error *err);
/* After that, with `input_grads`: the gradients of these literal slots, end to end. */
bool pl_engine_read_gradients(pl_engine *engine, const int32_t *slots, size_t count, float *values, pl_error *err);

/* Where a backward pass puts the gradients that it keeps, cleared. NULL if they stay on the device. */
pl_gradients *pl_engine_kept_gradients(pl_engine *engine);
/* One optimiser step on the gradients that were kept, as pl_optimizer_step takes it, in the engine's own checkpoint.
 * The new weights and moments may stay on the device: fetch them before anything else reads or changes those.
 *
 * It has two halves, so that the host can prepare the next batch between them. The next forward pass finishes the step
 * if nothing else has. A failure then takes the checkpoint's counts back to what they were before the step. */
bool pl_engine_start_step(pl_engine *engine, pl_checkpoint *checkpoint, int64_t examples, pl_error *err);
bool pl_engine_finish_step(pl_engine *engine, pl_error *err);
bool pl_engine_fetch_weights(pl_engine *engine, pl_checkpoint *checkpoint, pl_error *err);

/* The floats that the last forward pass used for values, and that products have read as weights. */
int64_t pl_engine_footprint(const pl_engine *engine);
/* With `metered`: the totals for a recipe, or NULL if it has not run. */
const pl_meter *pl_engine_meter(const pl_engine *engine, int32_t recipe);
/* The time that the host has spent merging calls and laying out launches, in PL_FORWARD or PL_BACKWARD. */
double pl_engine_host_seconds(const pl_engine *engine, int direction);

#endif
