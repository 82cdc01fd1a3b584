#include "run/session.h"

#include "base/clock.h"
#include "run/explain.h"

#include <math.h>

static bool check_model(const pl_checkpoint *checkpoint, const pl_batches *batches, pl_error *err)
{
    pl_model *traced = pl_model_load(pl_batches_source(batches), err);
    bool ok = traced && pl_checkpoint_fits(checkpoint, traced, pl_batches_name(batches), err);
    pl_model_free(traced);
    return ok;
}

static void adopt_first_worker(pl_session *session, pl_worker *worker)
{
    session->worker = worker;
    session->engine = worker->engine;
    session->graph.registry = worker->registry;
    pl_push(&session->workers, worker);
}

pl_session *pl_session_open(const pl_checkpoint *checkpoint, const pl_batches *batches,
                            const pl_session_options *options, pl_error *err)
{
    pl_session_options own = *options;
    const char *policy = options->replan || !batches ? NULL : pl_header_get(pl_batches_header(batches), "policy");
    if ((batches && !check_model(checkpoint, batches, err)) || (policy && !pl_policy_parse(policy, &own.policy, err)))
        return NULL;
    own.engine.emits_only |= batches != NULL; /* a caller with none may build graphs, and read any slot */
    own.engine.literal |= own.policy == PL_POLICY_NONE;
    pl_worker *worker = pl_worker_new(checkpoint, &own, err);
    if (!worker)
        return NULL;
    pl_session *session = pl_new(pl_session, 1);
    *session = (pl_session){.checkpoint = checkpoint, .options = own};
    adopt_first_worker(session, worker);
    return session;
}

static bool add_workers(pl_session *session, size_t count, pl_error *err)
{
    bool trains_on_gpu = session->reverses && !pl_engine_on_cpu(&session->options.engine);
    while (session->workers.count < count) {
        pl_worker *helper = pl_worker_helper(session->worker, trains_on_gpu, err);
        if (!helper)
            return false;
        pl_push(&session->workers, helper);
    }
    return true;
}

pl_session *pl_session_lane(pl_session *session, size_t number, pl_error *err)
{
    if (!add_workers(session, number + 1, err))
        return NULL;
    pl_session *lane = pl_new(pl_session, 1);
    *lane = (pl_session){.checkpoint = session->checkpoint,
                         .options = session->workers.at[number]->options,
                         .reverses = session->reverses,
                         .gradients = session->gradients,
                         .needs_finite_losses = session->needs_finite_losses,
                         .unsliced = session->unsliced,
                         .keeps_history = session->keeps_history,
                         .journal = session->journal,
                         .after_stretch = session->after_stretch,
                         .context = session->context,
                         .in_lane = true};
    adopt_first_worker(lane, session->workers.at[number]);
    return lane;
}

static void free_workers(pl_session *session)
{
    if (session->worker && !session->worker->helper)
        pl_each(worker, &session->workers)
            pl_worker_free(*worker);
    pl_release(&session->workers);
}

void pl_session_free(pl_session *session)
{
    if (!session)
        return;
    free_workers(session);
    pl_each(history, &session->histories)
        pl_history_free(history);
    pl_graph_free(&session->graph);
    pl_results_free(&session->results);
    pl_table_free(&session->good);
    pl_release(&session->histories);
    pl_release(&session->infos);
    pl_release(&session->slices.starts);
    pl_skipped_free(&session->skipped);
    pl_release(&session->emits);
    free(session);
}

/* One try at running a batch. */
typedef struct {
    pl_session *session;
    const pl_column *steps;  /* its stored plan, or NULL */
    bool first_stretch;      /* of this try */
    bool worker_each;        /* for the slices, whose gradients can then wait for all the threads to add them up */
    bool prepared;           /* see pl_session_prepare */
    pl_gradients *gradients; /* their sum; NULL if it stays on the device */
    bool may_clear;          /* the sum held nothing when the stretch began */
    bool may_retry;          /* nothing has been done that cannot be done again */
} attempt;

static pl_worker *worker_for(const attempt *a, const pl_item *slice)
{
    return a->session->workers.at[a->worker_each ? slice->number : slice->thread];
}

/* Adds the slice's losses, metrics and outputs to the batch's, where examples and texts have other numbers. */
static bool gather(pl_session *session, pl_worker *w, pl_error *err)
{
    double since = pl_seconds();
    pl_graph *whole = &session->graph;
    pl_graph part = w->graph;
    pl_graph_example *examples = whole->examples.at + w->first;
    for (size_t i = 0; i < part.examples.count; i++) {
        const pl_graph_example *own = &part.examples.at[i];
        examples[i] = *own;
        examples[i].file = i && own->file == own[-1].file ? examples[i - 1].file
                                                          : pl_names_add(&whole->texts, part.texts.names.at[own->file]);
    }
    whole->lookups += part.lookups;
    whole->unknown += part.unknown;
    w->graph.lookups = w->graph.unknown = 0;
    session->emits.count = 0;
    pl_append(&session->emits, part.emits.at, part.emits.count);
    pl_each(emit, &session->emits) {
        emit->example += (int32_t)w->first;
        if (emit->kind > PL_EMIT_BOOL && session->options.outputs)
            emit->value = pl_names_add(&whole->texts, part.texts.names.at[emit->value]);
    }
    part.emits.at = session->emits.at;
    bool ok = pl_results_gather(&session->results, &part, w->engine, session->options.outputs, err);
    pl_lap(&w->totals.gathering, &since);
    return ok;
}

static bool start_slice(const attempt *a, pl_worker *w, size_t slice, pl_error *err)
{
    pl_session *session = a->session;
    const int64_t *bounds = session->slices.starts.at + slice;
    /* The bits of gradients depend on the plan, and must be the same for traces as for plans. */
    bool replans = session->reverses && pl_slice_count(&session->slices) > 1;
    w->journal = session->slices.truncate ? session->journal : NULL;
    w->history = session->keeps_history ? &session->histories.at[slice] : NULL;
    if (w->history)
        pl_history_begin(w->history);
    return pl_worker_load(w, session->batch, (size_t)bounds[0], (size_t)(bounds[1] - bounds[0]),
                          session->infos.at + bounds[0], err) &&
           pl_worker_plan(w, replans ? NULL : a->steps, err);
}

static int take_slice(void *context, const pl_item *slice, pl_error *err)
{
    (void)err;
    const attempt *a = context;
    return (size_t)slice->number < pl_slice_count(&a->session->slices);
}

/* A worker knows an example by its place in the slice. Always false. */
static bool blame_in_batch(const pl_worker *w, pl_error *err)
{
    err->example += err->example ? (int32_t)w->first : 0;
    return false;
}

static bool run_forward(const attempt *a, pl_worker *w, size_t slice, pl_error *err)
{
    const pl_session *session = a->session;
    if ((a->first_stretch && !a->prepared && !start_slice(a, w, slice, err)) || !pl_worker_forward(w, err))
        return false;
    if (session->reverses && !session->seed && !w->laid_out)
        pl_seed_losses(&w->seeds, &w->graph);
    return !session->seed || session->seed(w, session->context, err);
}

/* The first slice has its turn from the start, and so needs no gradients of its own. It gathers before going backward,
 * so that a GPU is waited for only to the end of the forward pass, and with the backward one laid out meanwhile. */
static bool run_slice(void *context, const pl_item *slice, pl_error *err)
{
    attempt *a = context;
    pl_worker *w = worker_for(a, slice);
    w->ran = a->first_stretch || w->truncated;
    if (!w->ran)
        return true;
    if (!run_forward(a, w, (size_t)slice->number, err))
        return blame_in_batch(w, err);
    bool reverses = w->seeds.count || (a->session->reverses && w->options.engine.input_grads);
    if (slice->number) {
        pl_gradients_clear(&w->gradients);
        return !reverses || pl_worker_backward(w, &w->gradients, err) || blame_in_batch(w, err);
    }
    if (reverses) {
        double since = pl_seconds();
        pl_engine_plan_backward(w->engine, w->seeds.at, w->seeds.count);
        pl_lap(&w->totals.backward, &since);
    }
    if (!gather(a->session, w, err))
        return false;
    a->may_retry &= !reverses || a->may_clear;
    return !reverses || pl_worker_backward(w, a->gradients, err);
}

static void add_gradients(attempt *a, pl_worker *w)
{
    if (!a->session->reverses || !w->ran)
        return;
    double since = pl_seconds();
    a->may_retry &= a->may_clear;
    pl_gradients_absorb(a->gradients, &w->gradients, w->options.engine.pool);
    pl_lap(&w->totals.backward, &since);
}

static bool deliver_slice(void *context, const pl_item *slice, pl_error *err)
{
    attempt *a = context;
    pl_session *session = a->session;
    pl_worker *w = worker_for(a, slice);
    if (!w->ran)
        return true;
    if (slice->number && !gather(session, w, err))
        return false;
    if (slice->number && !a->worker_each)
        add_gradients(a, w);
    session->truncated |= w->truncated;
    return !session->after_slice || session->after_slice(w, session->context, err);
}

/* A plug-in need not be safe in threads, and threads multiply the memory that is needed. */
static int threads_for_slices(const pl_session *session)
{
    const pl_slices *slices = &session->slices;
    int threads = pl_pool_threads(session->options.engine.pool);
    return pl_plugin_count() || slices->one_at_a_time ? 1 : (int)PL_MIN(pl_slice_count(slices), (size_t)threads);
}

static bool holds_nothing(const pl_gradients *gradients)
{
    for (size_t param = 0; gradients && param < gradients->model->params.count; param++)
        if (pl_gradient_size(gradients, (int32_t)param))
            return false;
    return true;
}

/* What would fail only when the results are used, while the example can still be skipped. */
static bool check_results(const pl_session *session, pl_error *err)
{
    const pl_results *results = &session->results;
    pl_bytes text = {0};
    bool ok = !(session->reverses || session->needs_finite_losses) || pl_session_losses_finite(session, err);
    pl_each(row, &results->rows) {
        text.count = 0;
        if (ok && session->checkpoint->model->outputs.at[row->emit.name].vocab >= 0)
            ok = pl_result_row_put(&text, results, row, true, err);
    }
    pl_release(&text);
    return ok;
}

/* Likewise. A sum that no single example spoils is left for the update to refuse. */
static bool check_gradients(const attempt *a, pl_error *err)
{
    return !a->gradients || pl_session_gradients_finite(a->session, a->gradients, err) || !err->example;
}

static bool run_stretch(attempt *a, pl_error *err)
{
    pl_session *session = a->session;
    pl_ordered_loop loop = {take_slice, run_slice, deliver_slice, a, threads_for_slices(session), .in_teams = true};
    int64_t earlier_losses = session->results.loss_terms;
    session->truncated = false;
    a->gradients = !session->reverses ? NULL : session->gradients ?: pl_engine_kept_gradients(session->engine);
    a->may_clear = holds_nothing(a->gradients);
    size_t count = pl_slice_count(&session->slices);
    a->worker_each = session->slices.truncate || count == (size_t)loop.threads;
    if (!add_workers(session, a->worker_each ? count : (size_t)loop.threads, err) ||
        !pl_pool_run_in_order(session->options.engine.pool, &loop, err))
        return false;
    for (size_t slice = 1; a->worker_each && slice < count; slice++)
        add_gradients(a, session->workers.at[slice]);
    if (session->options.report_skipped && !(check_results(session, err) && check_gradients(a, err)))
        return false;
    session->stretch_losses = session->results.loss_terms - earlier_losses;
    if (session->truncated && session->journal)
        pl_journal_commit(session->journal);
    if (!session->after_stretch)
        return true;
    bool may_retry = a->may_retry;
    a->may_retry = false;
    if (!session->after_stretch(session, session->context, err))
        return false;
    a->may_retry = may_retry && session->journal; /* which would bring the examples back to this point */
    return true;
}

static bool may_slice(const pl_session *session)
{
    const pl_engine_options *engine = &session->options.engine;
    return pl_engine_on_cpu(engine) && !engine->literal && !session->unsliced &&
           !(session->slices.truncate && (session->in_lane || engine->input_grads));
}

/* Only a packed example can. Those of other ranks may have done so already, in a batch that is being resumed. */
static bool may_truncate(const pl_session *session)
{
    const pl_column *packed = pl_trace_sizes_of(session->batch).packed;
    return pl_tracer_truncates(session->worker->tracer) &&
           ((packed && packed->rows) || (session->journal && session->journal->stretches));
}

static bool try_batch(void *context, pl_error *err)
{
    attempt *a = context;
    pl_session *session = a->session;
    size_t examples = session->batch->examples;
    bool journal_allows = !session->journal || pl_journal_rewind(session->journal);
    session->slices.truncate = may_truncate(session);
    pl_slices_cut(&session->slices, session->batch, journal_allows && may_slice(session) ? session->worker : NULL);
    while (session->keeps_history && session->histories.count < pl_slice_count(&session->slices))
        pl_push(&session->histories, (pl_history){0});
    pl_graph_clear(&session->graph);
    pl_fill(&session->graph.examples, examples, 0);
    if (!a->prepared)
        pl_fill(&session->infos, examples, 0);
    pl_results_begin(&session->results, &session->graph);
    session->results.skipped = (int64_t)session->skipped.count;
    for (a->first_stretch = true; run_stretch(a, err); a->first_stretch = false)
        if (!session->truncated)
            return true;
    return false;
}

/* Starts afresh, as what was cut off half-way cannot be trusted: first with the same slices one at a time, which keeps
 * the bits, and then with slices half as large. */
static bool make_room(pl_session *session)
{
    pl_slices *slices = &session->slices;
    size_t examples = session->batch->examples, count = PL_MAX(slices->starts.count, 2) - 1;
    size_t most = PL_MIN((examples + count - 1) / count, slices->most_examples ?: SIZE_MAX);
    if (!may_slice(session) || slices->truncate || session->in_lane || (most < 2 && slices->one_at_a_time))
        return false;
    pl_error unwanted;
    pl_worker *fresh = pl_worker_new(session->checkpoint, &session->options, &unwanted);
    if (!fresh || !pl_worker_compile_defs(fresh, &unwanted)) {
        pl_worker_free(fresh);
        return false;
    }
    free_workers(session);
    adopt_first_worker(session, fresh);
    slices->most_examples = slices->one_at_a_time ? (most + 1) / 2 : 0;
    slices->one_at_a_time = true;
    return true;
}

/* Goes on with a table that lacks this example of the one at hand. */
static bool skip_example(attempt *a, const pl_table *given, size_t example, pl_error *err)
{
    pl_session *session = a->session;
    pl_skipped_list *skipped = &session->skipped;
    size_t position = skipped->count;
    for (; position && skipped->at[position - 1].place > (int64_t)example; position--)
        skipped->at[position - 1].place--;
    pl_trace_info origin = pl_trace_origin(session->batch, example);
    pl_skipped_insert(skipped, position, (pl_skipped){origin.id, (int64_t)example, pl_str_of(err->text)});
    if (session->journal && !session->journal->by_round)
        pl_journal_skip(session->journal, &origin);
    pl_longs good = {0};
    for (size_t place = 0, bad = 0; place < given->examples; place++) {
        if (bad < skipped->count && skipped->at[bad].place == (int64_t)good.count)
            bad++;
        else
            pl_push(&good, (int64_t)place);
    }
    err->example = 0;
    bool ok = pl_table_gather(&session->good, given, good.at, good.count, err);
    pl_release(&good);
    session->batch = &session->good;
    a->steps = NULL;
    return ok;
}

/* In a batch that is being resumed. */
static bool skip_as_before(attempt *a, const pl_table *given, pl_error *err)
{
    pl_session *session = a->session;
    bool resumes = session->journal && session->journal->stretches && session->options.report_skipped;
    for (size_t example = resumes ? given->examples : 0; example--;) {
        pl_trace_info origin = pl_trace_origin(given, example);
        if (!pl_journal_has_skipped(session->journal, &origin))
            continue;
        pl_error_set(err, "example %lld was found to be bad before this batch was stopped", (long long)origin.id);
        if (!skip_example(a, given, example, err))
            return false;
    }
    return true;
}

static const pl_column *stored_steps(const pl_session *session, const pl_batches *batches, const pl_table *batch)
{
    return batches && !session->options.replan ? pl_batches_steps(batches, batch) : NULL;
}

void pl_session_prepare(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_rng_state rng)
{
    pl_worker *w = session->worker;
    pl_error unwanted; /* running the batch will meet it again, in its turn */
    session->prepared = NULL;
    if (!w->tracer || pl_tracer_truncates(w->tracer)) /* the journal is still that of the batch before */
        return;
    pl_fill(&session->infos, batch->examples, 0);
    w->ahead = &rng;
    if (pl_worker_load(w, batch, 0, batch->examples, session->infos.at, &unwanted) &&
        pl_worker_plan(w, stored_steps(session, batches, batch), &unwanted) && pl_worker_lay_out(w, &unwanted))
        session->prepared = batch;
    w->ahead = NULL;
}

static bool try_until_done(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_error *err)
{
    attempt a = {.session = session, .may_retry = !session->seed && !session->after_slice};
    a.steps = stored_steps(session, batches, batch);
    a.prepared = session->prepared == batch;
    session->prepared = NULL;
    session->batch = batch;
    pl_skipped_drop(&session->skipped, session->skipped.count);
    if (!skip_as_before(&a, batch, err))
        return false;
    while (!pl_guard(try_batch, &a, err)) {
        if (!a.may_retry)
            return false;
        if (a.gradients && a.may_clear)
            pl_gradients_clear(a.gradients);
        a.gradients = NULL;
        a.prepared = false;
        bool skips = err->example && session->options.report_skipped;
        if (!(skips ? skip_example(&a, batch, (size_t)err->example - 1, err) : err->no_memory && make_room(session)))
            return false;
    }
    return true;
}

bool pl_session_run(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_error *err)
{
    bool ok = pl_worker_compile_defs(session->worker, err) && try_until_done(session, batches, batch, err);
    session->batch = NULL;
    if (ok && (!session->in_lane || session->reverses)) /* batches of training run in turn */
        pl_session_report_skipped(session);
    return ok;
}

void pl_session_report_skipped(const pl_session *session)
{
    pl_each(bad, &session->skipped)
        session->options.report_skipped(bad->cause.at);
}

bool pl_session_update(pl_session *session, pl_checkpoint *checkpoint, int64_t examples, pl_error *err)
{
    pl_gradients *own = session->gradients;
    bool ok = own ? pl_optimizer_step(checkpoint, own, examples, session->options.engine.pool, err)
                  : pl_engine_start_step(session->engine, checkpoint, examples, err);
    if (!ok)
        pl_explain_gradient(session, err);
    if (own) {
        pl_gradients_clear(own);
        pl_session_weights_changed(session);
    }
    return ok;
}

void pl_session_weights_changed(pl_session *session)
{
    pl_engine_weights_changed(session->engine);
}

bool pl_session_losses_finite(const pl_session *session, pl_error *err)
{
    for (size_t example = 0; example < session->results.losses.count; example++)
        if (!isfinite((float)session->results.losses.at[example])) {
            pl_error_set(err, "the loss is not finite");
            pl_explain_loss(session, example, err);
            return pl_graph_blame(session->results.graph, (int32_t)example, err);
        }
    return true;
}

bool pl_session_gradients_finite(const pl_session *session, const pl_gradients *gradients, pl_error *err)
{
    int32_t param = pl_gradients_first_not_finite(gradients);
    if (param < 0)
        return true;
    pl_error_set(err, "the gradient of %s is not finite", gradients->model->params.at[param].name);
    pl_explain_gradient(session, err);
    return false;
}

pl_totals pl_session_totals(const pl_session *session)
{
    pl_totals sum = {0};
    pl_each(worker, &session->workers) {
        const pl_totals *t = &(*worker)->totals;
        sum = (pl_totals){sum.tracing + t->tracing,   sum.scheduling + t->scheduling, sum.forward + t->forward,
                          sum.backward + t->backward, sum.gathering + t->gathering,   sum.examples + t->examples,
                          sum.rounds + t->rounds,     sum.calls + t->calls,           sum.steps + t->steps};
    }
    return sum;
}
