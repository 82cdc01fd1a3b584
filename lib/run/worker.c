#include "run/worker.h"

#include "base/clock.h"

#include <math.h>

bool pl_worker_compile_defs(pl_worker *w, pl_error *err)
{
    return w->tracer || (w->tracer = pl_tracer_new(w->registry, err));
}

static pl_worker *open_worker(const pl_checkpoint *checkpoint, const pl_session_options *options, pl_engine *owner,
                              bool partner, pl_error *err)
{
    pl_worker *w = pl_new(pl_worker, 1);
    *w = (pl_worker){.checkpoint = checkpoint, .options = *options, .helper = owner};
    pl_engine_options *engine = &w->options.engine;
    w->graph.registry = w->registry = pl_registry_new(checkpoint->model, err);
    if (w->registry && (!owner || pl_worker_compile_defs(w, err)))
        w->engine = partner ? pl_engine_partner(owner, w->registry)
                    : owner ? pl_engine_helper(owner, w->registry, err)
                            : pl_engine_new(checkpoint, w->registry, engine, err);
    if (!w->engine) {
        pl_worker_free(w);
        return NULL;
    }
    w->loader = pl_trace_loader_new(w->registry);
    pl_gradients_init(&w->gradients, checkpoint->model);
    return w;
}

pl_worker *pl_worker_new(const pl_checkpoint *checkpoint, const pl_session_options *options, pl_error *err)
{
    return open_worker(checkpoint, options, NULL, false, err);
}

pl_worker *pl_worker_helper(pl_worker *first, bool partner, pl_error *err)
{
    return open_worker(first->checkpoint, &first->options, first->engine, partner, err);
}

void pl_worker_free(pl_worker *w)
{
    if (!w)
        return;
    if (!w->helper)
        pl_engine_free(w->engine);
    pl_each(vm, &w->vms)
        pl_vm_free(*vm);
    pl_release(&w->vms);
    pl_tracer_free(w->tracer);
    pl_trace_loader_free(w->loader);
    pl_graph_free(&w->graph);
    pl_registry_free(w->registry);
    pl_gradients_free(&w->gradients);
    pl_plan_free(&w->plan);
    pl_arena_free(&w->values);
    pl_release(&w->seeds);
    pl_release(&w->running);
    pl_release(&w->cut);
    pl_release(&w->deferred);
    pl_release(&w->stopped);
    pl_release(&w->awaited);
    pl_release(&w->floats);
    pl_release(&w->float_counts);
    pl_release(&w->entries);
    free(w);
}

void pl_lap(double *total, double *since)
{
    double now = pl_seconds();
    *total += now - *since;
    *since = now;
}

static void clear(pl_worker *w)
{
    pl_graph_clear(&w->graph);
    pl_arena_reset(&w->values);
    w->running.count = w->cut.count = w->deferred.count = w->seeds.count = w->first = 0;
    w->truncated = w->planned = w->laid_out = false;
    w->stretch = w->calls_run = 0;
}

static pl_rng_state rng_of(const pl_worker *w)
{
    return w->ahead ? *w->ahead : (pl_rng_state){w->options.seed, w->checkpoint->steps, w->checkpoint->epochs};
}

static bool start_vm(pl_worker *w, int32_t example, const pl_trace_info *info, pl_error *err)
{
    pl_value value;
    pl_reserve(&w->entries, (size_t)example + 1);
    if (!pl_value_unpack(info->packed, &w->values, &value, err) ||
        (w->journal && !(w->entries.at[example] = pl_journal_entry_for(w->journal, info, err))))
        return pl_graph_blame(&w->graph, example, err);
    while (w->vms.count <= (size_t)example)
        pl_push(&w->vms, pl_vm_new(w->tracer));
    int64_t pauses = w->options.max_pauses ?: PL_BASE_PAUSES + PL_PAUSES_A_BYTE * (int64_t)info->packed.length;
    pl_vm_options options = {.mode = PL_VM_RUN,
                             .training = w->options.engine.training,
                             .epoch = rng_of(w).epoch,
                             .max_pauses = pauses,
                             .quiet = w->quiet};
    pl_vm_start(w->vms.at[example], &w->graph, example, value, options);
    pl_push(&w->running, example);
    return true;
}

bool pl_worker_load(pl_worker *w, const pl_table *batch, size_t first, size_t count, pl_trace_info *infos,
                    pl_error *err)
{
    double since = pl_seconds();
    clear(w);
    w->first = first;
    bool as_taped = w->options.as_taped && !pl_tracer_truncates(w->tracer);
    if (as_taped)
        pl_trace_loader_keep_ran(w->loader);
    if (!pl_trace_load_some(w->loader, batch, first, count, &w->graph, infos, err))
        return false;
    for (size_t example = 0; !as_taped && example < count; example++)
        if (infos[example].packed.length && !start_vm(w, (int32_t)example, &infos[example], err))
            return false;
    pl_lap(&w->totals.tracing, &since);
    return true;
}

/* Afterwards `running` has the examples that wait for a value. */
static bool advance_vms(pl_worker *w, pl_error *err)
{
    size_t reading = 0;
    pl_each(example, &w->running) {
        pl_vm_status status = pl_vm_advance(w->vms.at[*example], err);
        if (status == PL_VM_READ)
            w->running.at[reading++] = *example;
        else if (status == PL_VM_TRUNCATE)
            pl_push(&w->cut, *example);
        else if (status != PL_VM_DONE)
            return false;
    }
    w->running.count = reading;
    return true;
}

/* Nothing waits for an example that has stopped, and they stop in different rounds. Left to the last one, their final
 * calls share steps. */
static void defer_stopped(pl_worker *w)
{
    pl_fill(&w->stopped, w->graph.examples.count, true);
    pl_each(example, &w->running)
        w->stopped.at[*example] = false;
    const pl_call *calls = w->graph.calls.at;
    for (int32_t call = w->calls_run; call < (int32_t)w->graph.calls.count; call++)
        if (w->stopped.at[calls[call].example])
            pl_push(&w->deferred, call);
    int32_t *order = w->plan.order.at, *starts = w->plan.starts.at;
    size_t steps = 0;
    int32_t kept = 0;
    for (int32_t step = 0, i = 0; step < (int32_t)pl_plan_steps(&w->plan); step++) {
        for (; i < starts[step + 1]; i++)
            if (!w->stopped.at[calls[order[i]].example])
                order[kept++] = order[i];
        if (kept > starts[steps])
            starts[++steps] = kept;
    }
    w->plan.order.count = (size_t)kept;
    w->plan.starts.count = steps + 1;
}

static void plan_round(pl_worker *w, bool some_stopped)
{
    if (w->running.count || !w->deferred.count) {
        pl_schedule(&w->plan, &w->graph, w->calls_run, w->options.policy);
        if (w->running.count && some_stopped)
            defer_stopped(w);
        return;
    }
    for (int32_t call = w->calls_run; call < (int32_t)w->graph.calls.count; call++)
        pl_push(&w->deferred, call);
    pl_schedule_some(&w->plan, &w->graph, &w->deferred, w->options.policy);
    w->deferred.count = 0;
}

static bool restore_plan(pl_worker *w, const pl_column *steps, pl_error *err)
{
    size_t first = pl_column_first_row(steps, w->first);
    pl_stored_plan stored = {(const int32_t *)(const void *)steps->data.at + first,
                             pl_column_first_row(steps, w->first + w->graph.examples.count) - first, steps->rows};
    return pl_plan_restore(&w->plan, &w->graph, &stored, err);
}

bool pl_worker_plan(pl_worker *w, const pl_column *steps, pl_error *err)
{
    double since = pl_seconds();
    size_t running = w->running.count;
    if (!advance_vms(w, err))
        return false;
    pl_lap(&w->totals.tracing, &since);
    if (!steps || running)
        plan_round(w, w->running.count < running);
    else if (!restore_plan(w, steps, err))
        return false;
    w->calls_run = (int32_t)w->graph.calls.count;
    pl_lap(&w->totals.scheduling, &since);
    return w->planned = true;
}

static void begin_engine(pl_worker *w)
{
    w->rng = rng_of(w);
    pl_engine_begin(w->engine, &w->graph, w->rng);
}

bool pl_worker_lay_out(pl_worker *w, pl_error *err)
{
    bool possible = !w->running.count && !w->cut.count;
    for (size_t i = 0; possible && i < pl_plan_steps(&w->plan); i++)
        possible = pl_engine_has_compiled(w->engine, w->graph.calls.at[w->plan.order.at[w->plan.starts.at[i]]].recipe);
    if (!possible)
        return true;
    begin_engine(w);
    if (!pl_engine_lay_out(w->engine, &w->plan, true, err))
        return false;
    pl_seed_losses(&w->seeds, &w->graph);
    if (w->seeds.count)
        pl_engine_plan_backward(w->engine, w->seeds.at, w->seeds.count);
    return w->laid_out = true;
}

static bool run_plan(pl_worker *w, bool last, pl_error *err)
{
    if (w->history)
        pl_history_plan(w->history, &w->plan, &w->graph);
    w->totals.rounds++;
    w->totals.calls += (int64_t)w->plan.order.count;
    w->totals.steps += (int64_t)pl_plan_steps(&w->plan);
    return w->laid_out ? pl_engine_launch(w->engine, err) : pl_engine_forward(w->engine, &w->plan, last, err);
}

static bool replaying(const pl_worker *w)
{
    return w->journal && w->stretch < w->journal->stretches;
}

static bool consult_journal(pl_worker *w, const pl_ints *examples, pl_error *err)
{
    pl_awaited awaited = {.graph = &w->graph, .floats = w->floats.at, .stretch_ends = w->truncated};
    for (size_t i = 0; i < examples->count; awaited.floats += w->float_counts.at[i++]) {
        int32_t example = examples->at[i];
        awaited.slots = pl_vm_awaited(w->vms.at[example], &awaited.count);
        if (!replaying(w))
            pl_journal_note(w->entries.at[example], &awaited);
        else if (!pl_journal_replay(w->journal, w->entries.at[example], w->stretch, &awaited, err))
            return pl_graph_blame(&w->graph, example, err);
    }
    return true;
}

/* So that one read gets all that these examples wait for. */
static void list_awaited(pl_worker *w, const pl_ints *examples)
{
    size_t floats = w->awaited.count = w->float_counts.count = 0;
    pl_each(example, examples) {
        size_t count, before = floats;
        const int32_t *slots = pl_vm_awaited(w->vms.at[*example], &count);
        for (size_t i = 0; i < count; i++) {
            pl_push(&w->awaited, slots[i]);
            floats += (size_t)pl_slot_type(&w->graph, slots[i])->size;
        }
        pl_push(&w->float_counts, (int32_t)(floats - before));
    }
    pl_reserve(&w->floats, floats);
}

static bool fetch_awaited(pl_worker *w, const pl_ints *examples, pl_error *err)
{
    return (replaying(w) || pl_engine_read(w->engine, w->awaited.at, w->awaited.count, w->floats.at, err)) &&
           (!w->journal || consult_journal(w, examples, err));
}

static void resume_vms(pl_worker *w)
{
    const float *floats = w->floats.at;
    for (size_t i = 0; i < w->running.count; floats += w->float_counts.at[i++])
        pl_vm_resume(w->vms.at[w->running.at[i]], floats);
}

static void begin_stretch(pl_worker *w)
{
    if (w->truncated) {
        pl_graph_truncate(&w->graph);
        pl_append(&w->running, w->cut.at, w->cut.count);
        w->cut.count = 0;
        w->calls_run = 0;
        w->stretch++;
        resume_vms(w);
    }
    w->laid_out &= w->rng.step == w->checkpoint->steps; /* which chooses the random draws */
    if (w->laid_out)
        return;
    w->seeds.count = 0;
    begin_engine(w);
}

static bool run_stretch(pl_worker *w, pl_error *err)
{
    for (begin_stretch(w);; resume_vms(w)) {
        if (!w->planned && !pl_worker_plan(w, NULL, err))
            return false;
        double since = pl_seconds();
        bool last = !w->running.count;
        w->planned = false;
        w->truncated = last && w->cut.count;
        const pl_ints *waiting = last ? &w->cut : &w->running;
        list_awaited(w, waiting);
        if (w->truncated)
            pl_engine_keep(w->engine, w->awaited.at, w->awaited.count);
        if ((!replaying(w) && !run_plan(w, last, err)) || (waiting->count && !fetch_awaited(w, waiting, err)))
            return false;
        pl_lap(&w->totals.forward, &since);
        if (last)
            return true;
    }
}

bool pl_worker_forward(pl_worker *w, pl_error *err)
{
    if (!w->truncated)
        w->totals.examples += (int64_t)w->graph.examples.count;
    do {
        if (!run_stretch(w, err))
            return false;
        w->truncated |= replaying(w); /* if all its examples ended earlier, it goes on to an empty stretch */
    } while (replaying(w));
    if (w->history) {
        double since = pl_seconds();
        pl_history_stretch(w->history, &w->graph);
        pl_lap(&w->totals.gathering, &since);
    }
    return true;
}

bool pl_worker_backward(pl_worker *w, pl_gradients *gradients, pl_error *err)
{
    double since = pl_seconds();
    bool ok = pl_engine_backward(w->engine, w->seeds.at, w->seeds.count, gradients, err);
    w->seeds.count = 0;
    pl_lap(&w->totals.backward, &since);
    return ok;
}

bool pl_worker_losses_finite(const pl_worker *w, pl_error *err)
{
    pl_each(emit, &w->graph.emits) {
        float loss = 0;
        if (emit->kind == PL_EMIT_LOSS && !pl_engine_read(w->engine, &emit->value, 1, &loss, err))
            return false;
        if (!isfinite(loss)) {
            pl_error_set(err, "the loss is not finite");
            return pl_graph_blame(&w->graph, emit->example, err);
        }
    }
    return true;
}

void pl_worker_begin(pl_worker *w)
{
    w->history = NULL;
    w->journal = NULL;
    clear(w);
    begin_stretch(w);
}

bool pl_worker_run_pending(pl_worker *w, bool last, pl_error *err)
{
    return pl_worker_plan(w, NULL, err) && run_plan(w, last, err) &&
           pl_engine_read(w->engine, NULL, 0, &(float){0}, err); /* which brings any fault to light */
}
