/* The engine's life cycle, and its kernels, which are compiled when a recipe first runs. */
#include "base/hash.h"
#include "engine/cpu/cpu.h"
#include "engine/cuda/cuda.h"
#include "engine/state.h"
#include "model/cell/kernel.h"

uint64_t pl_example_key(pl_rng_state rng, int64_t id)
{
    return pl_random(pl_random(rng.seed, (uint64_t)rng.step), (uint64_t)id);
}

uint64_t pl_call_key(uint64_t example_key, int32_t number)
{
    return pl_random(~example_key, (uint64_t)number);
}

static pl_device *open_device(const pl_checkpoint *checkpoint, const pl_engine_options *options, pl_device *owner,
                              pl_error *err)
{
    int ordinal;
    if (options->precision == PL_INT8 && (options->backward || options->training || !pl_engine_on_cpu(options))) {
        pl_error_set(err, "--precision int8 is only for inference on the CPU");
        return NULL;
    }
    if (options->device && pl_cuda_ordinal(options->device, &ordinal))
        return pl_cuda_open(ordinal, checkpoint->model, checkpoint->weights.at, options->precision, err);
    if (pl_engine_on_cpu(options))
        return pl_cpu_open(checkpoint->model, checkpoint->weights.at, options->pool, owner, err);
    pl_error_set(err, "there is no device '%s': the choices are cpu, cuda and cuda:N", options->device);
    return NULL;
}

static pl_engine *new_engine(const pl_checkpoint *checkpoint, pl_registry *registry, const pl_engine_options *options,
                             pl_device *owner, pl_error *err)
{
    pl_device *device = open_device(checkpoint, options, owner, err);
    if (!device)
        return NULL;
    if (pl_engine_on_cpu(options) && !pl_cpu_round(device, options->precision, err)) {
        device->methods->free(device);
        return NULL;
    }
    pl_engine *engine = pl_new(pl_engine, 1);
    *engine = (pl_engine){.checkpoint = checkpoint, .registry = registry, .options = *options, .device = device};
    return engine;
}

pl_engine *pl_engine_new(const pl_checkpoint *checkpoint, pl_registry *registry, const pl_engine_options *options,
                         pl_error *err)
{
    return new_engine(checkpoint, registry, options, NULL, err);
}

pl_engine *pl_engine_helper(pl_engine *owner, pl_registry *registry, pl_error *err)
{
    pl_engine *helper = new_engine(owner->checkpoint, registry, &owner->options, owner->device, err);
    if (helper)
        pl_push(&owner->helpers, helper);
    return helper;
}

pl_engine *pl_engine_partner(pl_engine *owner, pl_registry *registry)
{
    pl_engine *partner = pl_new(pl_engine, 1);
    *partner = (pl_engine){.checkpoint = owner->checkpoint,
                           .registry = registry,
                           .options = owner->options,
                           .device = owner->device,
                           .borrows_device = true};
    pl_push(&owner->helpers, partner);
    return partner;
}

bool pl_engine_has_compiled(const pl_engine *engine, int32_t recipe)
{
    return (size_t)recipe < engine->compiled.count && engine->compiled.at[recipe];
}

static void release_units(const pl_engine *engine, const pl_compiled *compiled)
{
    pl_each(unit, &compiled->units)
        if (unit->common.prepared)
            engine->device->methods->release(engine->device, unit->common.prepared);
}

static void free_compiled(pl_compiled *compiled)
{
    if (!compiled)
        return;
    pl_kernel_free(&compiled->kernel);
    pl_release(&compiled->units);
    pl_release(&compiled->meter.branches);
    free(compiled);
}

void pl_engine_drop_kernels(pl_engine *engine)
{
    enum { FEW = 256 };
    if (engine->kernel_count < engine->kernels_kept + FEW || engine->options.metered)
        return;
    pl_each(slot, &engine->compiled) {
        pl_compiled *compiled = *slot;
        if (!compiled || (compiled->uses /= 2))
            continue;
        engine->kernel_count--;
        engine->weights_read -= compiled->weights;
        release_units(engine, compiled);
        free_compiled(compiled);
        *slot = NULL;
    }
    engine->kernels_kept = engine->kernel_count;
}

void pl_engine_free(pl_engine *engine)
{
    if (!engine)
        return;
    pl_each(helper, &engine->helpers)
        pl_engine_free(*helper);
    pl_release(&engine->helpers);
    pl_each(compiled, &engine->compiled)
        if (*compiled)
            release_units(engine, *compiled);
    if (!engine->borrows_device)
        engine->device->methods->free(engine->device);
    pl_each(compiled, &engine->compiled)
        free_compiled(*compiled);
    pl_gradients_free(&engine->kept);
    void *arrays[] = {
        (void *)engine->compiled.at, engine->value_of.at,     engine->whole_value.at, engine->wholes_used.at,
        engine->values.at,           engine->tasks.at,        engine->arguments.at,   engine->seed_floats.at,
        engine->launches.at,         engine->infos.at,        engine->members.at,     engine->index.at,
        engine->upload.at,           engine->stage_values.at, engine->runs.at,        engine->inflows.at,
        engine->active.at,           engine->sums.at,         engine->kept_slots.at};
    for (size_t i = 0; i < PL_COUNT(arrays); i++)
        free(arrays[i]);
    pl_hash_free(&engine->equal_tasks);
    pl_memo_free(&engine->memo);
    free(engine);
}

void pl_engine_weights_changed(pl_engine *engine)
{
    pl_memo_forget(&engine->memo);
    engine->device->methods->weights_changed(engine->device);
    pl_each(helper, &engine->helpers)
        pl_engine_weights_changed(*helper);
}

pl_gradients *pl_engine_kept_gradients(pl_engine *engine)
{
    if (engine->device->methods->start_step)
        return NULL;
    if (!engine->kept.model)
        pl_gradients_init(&engine->kept, engine->checkpoint->model);
    pl_gradients_clear(&engine->kept);
    return &engine->kept;
}

bool pl_engine_start_step(pl_engine *engine, pl_checkpoint *checkpoint, int64_t examples, pl_error *err)
{
    if (engine->device->methods->start_step)
        return engine->device->methods->start_step(engine->device, checkpoint, examples, err);
    pl_engine_weights_changed(engine);
    return pl_optimizer_step(checkpoint, &engine->kept, examples, engine->options.pool, err);
}

bool pl_engine_finish_step(pl_engine *engine, pl_error *err)
{
    return !engine->device->methods->finish_step || engine->device->methods->finish_step(engine->device, err);
}

bool pl_engine_fetch_weights(pl_engine *engine, pl_checkpoint *checkpoint, pl_error *err)
{
    return !engine->device->methods->fetch || engine->device->methods->fetch(engine->device, checkpoint, err);
}

static bool add_stage_unit(const pl_engine *engine, pl_compiled *compiled, const pl_stage *stage, bool hoisted,
                           pl_error *err)
{
    const pl_program *program = &stage->program;
    pl_unit unit = {.common.stage = stage,
                    .mergeable = stage->mergeable,
                    .hoisted = hoisted,
                    .on_lists = stage->listed || program->lists_result};
    pl_each(feed, &stage->feeds)
        unit.reads_stages |= feed->stage >= 0;
    pl_each(argument, &program->arguments)
        unit.widest = PL_MAX(unit.widest, program->ops.at[*argument].size);
    pl_each(result, &program->results)
        unit.widest = PL_MAX(unit.widest, program->ops.at[*result].size);
    for (size_t i = 0; i < stage->sinks.count; i++) {
        int32_t param = pl_sink_param(&program->ops.at[stage->sinks.at[i]]);
        if (!engine->options.skip_frozen || !pl_optimizer_frozen(engine->checkpoint, param))
            unit.wanted_sinks |= pl_serves_sink(i);
    }
    unit.common.prepared = engine->device->methods->prepare(engine->device, stage, err);
    pl_push(&compiled->units, unit);
    return unit.common.prepared;
}

static bool add_stage_units(const pl_engine *engine, pl_compiled *compiled, int32_t recipe, pl_error *err)
{
    const pl_engine_options *options = &engine->options;
    int32_t rules = options->rules > 0 ? options->rules - 1 : options->rules ? PL_NO_RULES : PL_ALL_RULES;
    /* An input's gradients are read where they lie, so they must be whole. */
    pl_kernel_options wanted = {.backward = options->backward,
                                .rules = rules,
                                .stores_axes = !pl_engine_on_cpu(options),
                                .factors = pl_engine_on_cpu(options) && !options->input_grads};
    const pl_kernel *kernel = &compiled->kernel;
    bool ok = pl_recipe_kernel(engine->registry, recipe, options->training, wanted, &compiled->kernel, err);
    pl_each(stage, kernel)
        ok = ok && add_stage_unit(engine, compiled, stage, stage != &pl_last(kernel), err);
    return ok;
}

pl_compiled *pl_engine_compile(pl_engine *engine, int32_t recipe, pl_error *err)
{
    while (engine->compiled.count <= (size_t)recipe)
        pl_push(&engine->compiled, NULL);
    if (engine->compiled.at[recipe])
        return engine->compiled.at[recipe];
    pl_compiled *compiled = pl_new(pl_compiled, 1);
    const pl_recipe *called = engine->registry->recipes.at[recipe];
    if (!add_stage_units(engine, compiled, recipe, err)) {
        release_units(engine, compiled);
        free_compiled(compiled);
        return NULL;
    }
    pl_each(unit, &compiled->units) {
        compiled->weights += unit->common.stage->forward.weights;
        unit->number = ++engine->unit_count;
        unit->common.size_count = unit->hoisted ? 0 : called->size_count;
        /* Equal arguments do not mean equal sizes, as zeros of any shape are one value. */
        unit->mergeable &= !engine->options.literal && unit->common.size_count <= unit->common.stage->listed;
        unit->recallable =
            unit->mergeable && !unit->on_lists && unit->common.stage->feeds.count <= PL_MOST_MEMO_ARGUMENTS;
        unit->common.meter = engine->options.metered ? &compiled->meter : NULL;
    }
    engine->weights_read += compiled->weights;
    engine->kernel_count++;
    return engine->compiled.at[recipe] = compiled;
}

pl_work pl_engine_work(const pl_engine *engine, size_t first_launch)
{
    return (pl_work){engine->launches.at,       first_launch,    engine->launches.count, engine->index.at,
                     engine->index.count,       engine->sums.at, engine->sums.count,     (float)engine->rng.epoch,
                     engine->options.finiteness};
}

bool pl_engine_blame(const pl_engine *engine, pl_fault fault, pl_error *err)
{
    if (fault.op == PL_NO_REF)
        return false;
    const pl_stage *stage = engine->launches.at[fault.launch].stage;
    int32_t task = engine->members.at[engine->infos.at[fault.launch].first_member + (size_t)PL_MAX(fault.row, 0)];
    const pl_call *call = &engine->graph->calls.at[engine->tasks.at[task].call];
    if (engine->options.finiteness)
        pl_error_prefix(err, "in %s", engine->registry->recipes.at[call->recipe]->name);
    pl_source_locate(&engine->checkpoint->model->source, stage->program.ops.at[fault.op].at, err);
    return fault.row >= 0 && pl_graph_blame(engine->graph, call->example, err);
}

bool pl_engine_read(pl_engine *engine, const int32_t *slots, size_t count, float *values, pl_error *err)
{
    engine->runs.count = 0;
    int64_t *runs = pl_extend(&engine->runs, 2 * count);
    for (size_t i = 0; i < count; i++) {
        runs[2 * i] = engine->values.at[engine->value_of.at[slots[i]]].address;
        runs[2 * i + 1] = pl_slot_type(engine->graph, slots[i])->size;
    }
    engine->device->late_fault.op = PL_NO_REF;
    if (engine->device->methods->read(engine->device, runs, count, values, err))
        return true;
    pl_memo_forget(&engine->memo); /* it may have kept what came of the fault */
    return pl_engine_blame(engine, engine->device->late_fault, err);
}

int64_t pl_engine_footprint(const pl_engine *engine)
{
    return engine->high_water - engine->memo.room + engine->weights_read;
}

const pl_meter *pl_engine_meter(const pl_engine *engine, int32_t recipe)
{
    return pl_engine_has_compiled(engine, recipe) ? &engine->compiled.at[recipe]->meter : NULL;
}

double pl_engine_host_seconds(const pl_engine *engine, int direction)
{
    return engine->host_seconds[direction];
}
