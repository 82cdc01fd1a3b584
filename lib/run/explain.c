#include "run/explain.h"

/* One example's calls, in a worker's graph. */
typedef struct {
    const pl_worker *worker;
    int32_t example;
    pl_plan plan;
    pl_seeds seeds;
    pl_gradients gradients;
} suspect;

static void free_suspect(suspect *s)
{
    pl_plan_free(&s->plan);
    pl_release(&s->seeds);
    pl_gradients_free(&s->gradients);
}

/* Slices take turns on a worker, unless they may truncate, so the example may have to be traced again. */
static bool find_graph(suspect *s, const pl_session *session, size_t example)
{
    const pl_longs *starts = &session->slices.starts;
    size_t slice = 0;
    pl_worker *worker = session->worker;
    if (session->results.graph != &session->graph) { /* the caller has built it */
        s->example = (int32_t)example;
        return (s->worker = worker);
    }
    while (starts->at[slice + 1] <= (int64_t)example)
        slice++;
    if (pl_slice_count(&session->slices) == 1 || session->slices.truncate) {
        s->example = (int32_t)((int64_t)example - starts->at[slice]);
        return (s->worker = session->workers.at[slice])->ran;
    }
    pl_trace_info info;
    pl_error unwanted;
    s->worker = worker;
    s->example = 0;
    worker->history = NULL;
    worker->quiet = true;
    bool ok = session->batch && pl_worker_load(worker, session->batch, example, 1, &info, &unwanted) &&
              pl_worker_forward(worker, &unwanted);
    worker->quiet = false;
    return ok;
}

static void plan_example(suspect *s)
{
    const pl_graph *graph = &s->worker->graph;
    pl_ints calls = {0};
    pl_each(call, &graph->calls)
        if (call->example == s->example)
            pl_push(&calls, (int32_t)(call - graph->calls.at));
    pl_schedule_some(&s->plan, graph, &calls, PL_POLICY_DEFAULT);
    pl_release(&calls);
}

static bool run_example(suspect *s, pl_engine *engine, pl_error *err)
{
    pl_engine_begin(engine, &s->worker->graph, s->worker->rng);
    if (!pl_engine_forward(engine, &s->plan, true, err))
        return false;
    if (!s->seeds.count)
        return true;
    pl_gradients_clear(&s->gradients);
    return pl_engine_backward(engine, s->seeds.at, s->seeds.count, &s->gradients, err);
}

/* Sets `found` to the engine's complaint, without the example's name before it. */
static bool refuses(suspect *s, pl_finiteness finiteness, pl_error *found)
{
    pl_engine_options options = s->worker->options.engine;
    options.finiteness = finiteness;
    options.emits_only = false;
    pl_engine *engine = pl_engine_new(s->worker->checkpoint, s->worker->registry, &options, found);
    bool refused = engine && !run_example(s, engine, found);
    pl_engine_free(engine);
    pl_error name = {0};
    pl_graph_blame(&s->worker->graph, s->example, &name);
    size_t length = strlen(name.text);
    if (refused && !strncmp(found->text, name.text, length))
        memmove(found->text, found->text + length, strlen(found->text + length) + 1);
    return refused;
}

/* An infinity may be meant, as in a mask, or be what made the NaN, so both are told. */
static void add_cause(suspect *s, pl_error *err)
{
    pl_error nan, infinity;
    bool has_nan = refuses(s, PL_REFUSE_NAN, &nan);
    bool has_infinity = refuses(s, PL_REFUSE_INFINITE, &infinity) && (!has_nan || strcmp(nan.text, infinity.text) != 0);
    pl_bytes text = {0};
    pl_printf(&text, "%s", err->text);
    if (has_nan)
        pl_printf(&text, ": %s", nan.text);
    if (has_infinity)
        pl_printf(&text, "%s%s", has_nan ? "\nbefore that: " : ": ", infinity.text);
    strncpy(err->text, text.at, sizeof err->text - 1);
    err->text[sizeof err->text - 1] = '\0';
    pl_release(&text);
}

void pl_explain_loss(const pl_session *session, size_t example, pl_error *err)
{
    suspect s = {0};
    if (!pl_engine_on_cpu(&session->options.engine) || !find_graph(&s, session, example))
        return;
    plan_example(&s);
    add_cause(&s, err);
    free_suspect(&s);
}

static bool has_finite_gradient(suspect *s)
{
    pl_error unwanted;
    s->seeds.count = 0;
    pl_each(emit, &s->worker->graph.emits)
        if (emit->kind == PL_EMIT_LOSS && emit->example == s->example)
            pl_push(&s->seeds, (pl_seed){.slot = emit->value});
    plan_example(s);
    return !s->seeds.count || !run_example(s, s->worker->engine, &unwanted) ||
           pl_gradients_first_not_finite(&s->gradients) < 0;
}

void pl_explain_gradient(const pl_session *session, pl_error *err)
{
    if (!pl_engine_on_cpu(&session->options.engine) || !session->results.graph)
        return;
    suspect s = {0};
    pl_gradients_init(&s.gradients, session->checkpoint->model);
    for (size_t example = 0; example < session->results.graph->examples.count; example++) {
        if (!find_graph(&s, session, example) || has_finite_gradient(&s))
            continue;
        add_cause(&s, err);
        pl_graph_blame(session->results.graph, (int32_t)example, err);
        break;
    }
    free_suspect(&s);
}
