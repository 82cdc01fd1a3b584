#include "run/session.h"

#include "base/clock.h"
#include "run/slices.h"

#include <math.h>

static bool check_model(const pl_checkpoint *checkpoint, const pl_batches *batches, pl_error *err)
{
    pl_model *traced = pl_model_load(pl_batches_source(batches), err);
    bool ok = traced && pl_model_same(traced, pl_batches_name(batches), checkpoint->model, "the checkpoint", err);
    pl_model_free(traced);
    return ok;
}

pl_session *pl_session_open(const pl_checkpoint *checkpoint, const pl_batches *batches,
                            const pl_session_options *options, pl_error *err)
{
    pl_session *session = pl_new(pl_session, 1);
    *session = (pl_session){.checkpoint = checkpoint, .options = *options};
    const char *policy = options->replan || !batches ? NULL : pl_header_get(pl_batches_header(batches), "policy");
    bool ok = (!batches || check_model(checkpoint, batches, err)) &&
              (!policy || pl_policy_parse(policy, &session->options.policy, err));
    session->options.engine.literal |= session->options.policy == PL_POLICY_NONE;
    session->graph.registry = session->registry = ok ? pl_registry_new(checkpoint->model, err) : NULL;
    session->engine =
        session->registry ? pl_engine_new(checkpoint, session->registry, &session->options.engine, err) : NULL;
    if (!session->engine) {
        pl_session_free(session);
        return NULL;
    }
    session->loader = pl_trace_loader_new(session->registry);
    return session;
}

void pl_session_free(pl_session *session)
{
    if (!session)
        return;
    pl_each(walker, &session->walkers)
        pl_walker_free(*walker);
    pl_release(&session->walkers);
    pl_tracer_free(session->tracer);
    pl_trace_loader_free(session->loader);
    pl_slices_free(session);
    pl_engine_free(session->engine);
    pl_graph_free(&session->graph);
    pl_registry_free(session->registry);
    pl_results_free(&session->results);
    pl_plan_free(&session->plan);
    pl_arena_free(&session->values);
    pl_release(&session->infos);
    pl_release(&session->seeds);
    pl_release(&session->running);
    pl_release(&session->cut);
    pl_release(&session->awaited);
    pl_release(&session->floats);
    free(session);
}

/* Adds the time since `*since` to `total`, and starts the next lap. */
static void lap(double *total, double *since)
{
    double now = pl_seconds();
    *total += now - *since;
    *since = now;
}

static bool start_walker(pl_session *session, int32_t example, pl_error *err)
{
    pl_str packed = session->infos.at[example].packed;
    pl_value value;
    if (!session->tracer && !(session->tracer = pl_tracer_new(session->registry, err)))
        return false;
    if (!pl_value_unpack(packed, &session->values, &value, err))
        return pl_graph_blame(&session->graph, example, err);
    while (session->walkers.count <= (size_t)example)
        pl_push(&session->walkers, pl_walker_new(session->tracer));
    int64_t pauses = session->options.max_pauses ? session->options.max_pauses
                                                 : PL_BASE_PAUSES + PL_PAUSES_A_BYTE * (int64_t)packed.length;
    pl_walk_options options = {.mode = PL_WALK_RUN,
                               .training = session->options.engine.training,
                               .epoch = session->checkpoint->epochs,
                               .max_pauses = pauses};
    pl_walker_start(session->walkers.at[example], &session->graph, example, value, options);
    pl_push(&session->running, example);
    return true;
}

void pl_session_clear(pl_session *session)
{
    pl_graph_clear(&session->graph);
    pl_arena_reset(&session->values);
    session->running.count = session->cut.count = session->infos.count = session->seeds.count = 0;
}

int32_t pl_session_add(pl_session *session, const pl_trace_info *info)
{
    pl_push(&session->infos, *info);
    return pl_graph_example_add(&session->graph, info->id, info->file, info->line);
}

static bool start_examples(pl_session *session, pl_error *err)
{
    for (size_t example = 0; example < session->infos.count; example++)
        if (session->infos.at[example].packed.length && !start_walker(session, (int32_t)example, err))
            return false;
    pl_results_begin(&session->results, &session->graph);
    if (session->history)
        pl_history_begin(session->history);
    session->totals.examples += (int64_t)session->infos.count;
    return true;
}

/* Afterwards `running` has the examples that wait for a value. */
static bool advance_walkers(pl_session *session, pl_error *err)
{
    size_t reading = 0;
    pl_each(example, &session->running) {
        pl_walk_status status = pl_walker_advance(session->walkers.at[*example], err);
        if (status == PL_WALK_READ)
            session->running.at[reading++] = *example;
        else if (status == PL_WALK_TRUNCATE)
            pl_push(&session->cut, *example);
        else if (status != PL_WALK_DONE)
            return false;
    }
    session->running.count = reading;
    return true;
}

static bool replaying(const pl_session *session)
{
    return session->journal && pl_journal_replaying(session->journal);
}

/* Gets all that these examples wait for in one read. `awaited` then starts with how many floats each one takes. */
static bool fetch_awaited(pl_session *session, const pl_ints *examples, bool stretch_ends, pl_error *err)
{
    pl_ints *slots = &session->awaited;
    slots->count = session->floats.count = 0;
    pl_extend(slots, examples->count);
    for (size_t i = 0; i < examples->count; i++) {
        size_t count;
        size_t before = session->floats.count;
        const int32_t *awaited = pl_walker_awaited(session->walkers.at[examples->at[i]], &count);
        pl_append(slots, awaited, count);
        while (count--)
            pl_extend(&session->floats, (size_t)pl_slot_type(&session->graph, awaited[count])->size);
        slots->at[i] = (int32_t)(session->floats.count - before);
    }
    pl_awaited awaited = {&session->graph,    slots->at + examples->count, slots->count - examples->count,
                          session->floats.at, session->floats.count,       stretch_ends};
    if (replaying(session))
        return pl_journal_replay(session->journal, &awaited, err);
    if (!pl_engine_read(session->engine, awaited.slots, awaited.count, awaited.floats, err))
        return false;
    if (session->journal)
        pl_journal_note(session->journal, &awaited);
    return true;
}

static void resume_walkers(pl_session *session)
{
    const float *floats = session->floats.at;
    for (size_t i = 0; i < session->running.count; floats += session->awaited.at[i++])
        pl_walker_resume(session->walkers.at[session->running.at[i]], floats);
}

/* `steps` has the stored step of each call, or is NULL. */
static bool plan_round(pl_session *session, const int32_t *steps, size_t step_count, double *since, pl_error *err)
{
    if (!steps)
        pl_schedule(&session->plan, &session->graph, session->calls_run, session->options.policy);
    else if (!pl_plan_from_steps(&session->plan, &session->graph, steps, step_count, err))
        return false;
    if (session->history)
        pl_history_plan(session->history, &session->plan);
    session->totals.rounds++;
    session->totals.calls += (int64_t)session->plan.order.count;
    session->totals.steps += (int64_t)pl_plan_steps(&session->plan);
    lap(&session->totals.scheduling, since);
    session->calls_run = (int32_t)session->graph.calls.count;
    return true;
}

bool pl_session_run_pending(pl_session *session, bool last, pl_error *err)
{
    double since = pl_seconds();
    return plan_round(session, NULL, 0, &since, err) && pl_engine_forward(session->engine, &session->plan, last, err) &&
           pl_engine_read(session->engine, NULL, 0, &(float){0}, err); /* which brings any fault to light */
}

void pl_session_begin_stretch(pl_session *session)
{
    session->rng = (pl_rng_state){session->options.seed, session->checkpoint->steps, session->checkpoint->epochs};
    session->calls_run = 0;
    pl_engine_begin(session->engine, &session->graph, 0, session->rng);
}

/* Gathers the results of the stretch that the engine has just run, and goes backward from them. */
static bool gather(pl_session *session, double *since, pl_error *err)
{
    if (session->reverses)
        pl_seed_losses(&session->seeds, &session->graph);
    if (session->seeds.count) {
        pl_engine_plan_backward(session->engine, session->seeds.at, session->seeds.count);
        lap(&session->totals.backward, since);
    }
    if (!pl_results_gather(&session->results, &session->graph, session->engine, session->options.outputs, err))
        return false;
    lap(&session->totals.gathering, since);
    return !session->seeds.count || pl_session_backward(session, session->gradients, err);
}

static bool end_stretch(pl_session *session, int64_t earlier_losses, pl_error *err)
{
    double since = pl_seconds();
    session->stretch_losses = session->results.loss_terms - earlier_losses;
    if (session->history)
        pl_history_stretch(session->history, &session->graph);
    lap(&session->totals.gathering, &since);
    return !session->after_stretch || session->after_stretch(session, session->context, err);
}

static bool run_stretch(pl_session *session, double *since, pl_error *err)
{
    bool computes = !replaying(session);
    for (pl_session_begin_stretch(session);; resume_walkers(session)) {
        if (!advance_walkers(session, err))
            return false;
        lap(&session->totals.tracing, since);
        bool last = !session->running.count;
        if (computes && !(plan_round(session, NULL, 0, since, err) &&
                          pl_engine_forward(session->engine, &session->plan, last, err)))
            return false;
        session->truncated = last && session->cut.count;
        if ((!last || session->truncated) &&
            !fetch_awaited(session, last ? &session->cut : &session->running, last, err))
            return false;
        lap(&session->totals.forward, since);
        if (last)
            break;
    }
    int64_t earlier_losses = session->results.loss_terms;
    return !computes || (gather(session, since, err) && end_stretch(session, earlier_losses, err));
}

static bool run_stretches(pl_session *session, double since, pl_error *err)
{
    while (run_stretch(session, &since, err)) {
        if (!session->truncated)
            return true;
        since = pl_seconds();
        pl_graph_truncate(&session->graph);
        pl_append(&session->running, session->cut.at, session->cut.count);
        session->cut.count = 0;
        resume_walkers(session);
    }
    return false;
}

/* A batch that was traced to its end takes one round. */
static bool run_traced(pl_session *session, const int32_t *steps, size_t step_count, double since, pl_error *err)
{
    int slices;
    session->truncated = false;
    pl_session_begin_stretch(session);
    lap(&session->totals.tracing, &since);
    if (!plan_round(session, steps, step_count, &since, err) || !pl_slices_cut(session, &slices, err))
        return false;
    bool ok = slices > 1 || pl_engine_forward(session->engine, &session->plan, true, err);
    lap(&session->totals.forward, &since);
    return ok && (slices > 1 ? pl_slices_run(session, err) : gather(session, &since, err)) &&
           end_stretch(session, 0, err);
}

bool pl_session_run(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_error *err)
{
    double since = pl_seconds();
    pl_session_clear(session);
    if (!pl_trace_load(session->loader, batch, &session->graph, pl_extend(&session->infos, batch->examples), err) ||
        !start_examples(session, err))
        return false;
    if (session->running.count || replaying(session))
        return run_stretches(session, since, err);
    size_t step_count = 0;
    const int32_t *steps = session->options.replan ? NULL : pl_batches_steps(batches, batch, &step_count);
    return run_traced(session, steps, step_count, since, err);
}

bool pl_session_run_added(pl_session *session, pl_error *err)
{
    double since = pl_seconds();
    return start_examples(session, err) && run_stretches(session, since, err);
}

bool pl_session_backward(pl_session *session, pl_gradients *gradients, pl_error *err)
{
    double since = pl_seconds();
    bool ok = pl_engine_backward(session->engine, session->seeds.at, session->seeds.count, gradients, err);
    session->seeds.count = 0;
    lap(&session->totals.backward, &since);
    return ok;
}

bool pl_session_losses_finite(const pl_session *session, pl_error *err)
{
    for (size_t example = 0; example < session->results.losses.count; example++)
        if (!isfinite((float)session->results.losses.at[example])) {
            pl_error_set(err, "the loss is not finite");
            return pl_graph_blame(&session->graph, (int32_t)example, err);
        }
    return true;
}

bool pl_session_update(pl_session *session, pl_checkpoint *checkpoint, int64_t examples, pl_error *err)
{
    if (!session->gradients)
        return pl_engine_start_step(session->engine, checkpoint, examples, err);
    bool ok = pl_optimizer_step(checkpoint, session->gradients, examples, session->options.engine.pool, err);
    pl_gradients_clear(session->gradients);
    pl_session_weights_changed(session);
    return ok;
}

void pl_session_weights_changed(pl_session *session)
{
    pl_engine_weights_changed(session->engine);
}
