/* Finds the examples or the batch to show, and loads their calls. */
#include "inspect/calls.h"

#include "run/worker.h"

#include <inttypes.h>

typedef struct {
    inspect_calls calls;
    int64_t wanted, batch_size;
    int64_t seen, shown; /* examples */
    int64_t last_batch;
    pl_worker *worker; /* if values are to be shown */
} search;

static bool open_calls(inspect_calls *calls, const inspection *in, pl_error *err)
{
    pl_model *model = inspect_load_model(in, err);
    bool ok = model && (pl_planner_open(&calls->planner, &model->source, err) || inspect_blame(in, err));
    if (ok)
        pl_trace_loader_keep_ran(calls->planner.loader);
    calls->graph = &calls->planner.graph;
    pl_model_free(model);
    return ok;
}

/* Loads the examples, with the steps that they store. */
static bool load_calls(inspect_calls *calls, const inspection *in, pl_error *err)
{
    const pl_table *examples = &calls->examples;
    pl_fill(&calls->infos, examples->examples, 0);
    calls->steps.count = 0;
    if (!pl_planner_load(&calls->planner, examples, calls->infos.at, err))
        return inspect_blame(in, err);
    const pl_column *steps = pl_table_find(examples, "steps");
    if (!steps || !steps->rows)
        return true;
    if (!pl_table_require(examples, "steps", PL_I32, PL_RAGGED, 1, err))
        return inspect_blame(in, err);
    pl_append(&calls->steps, steps->data.at, steps->rows);
    return steps->rows == calls->planner.graph.calls.count ||
           pl_fail(err, "/steps does not have a step for each call") || inspect_blame(in, err);
}

static void close_calls(inspect_calls *calls)
{
    pl_release(&calls->steps);
    pl_release(&calls->infos);
    pl_table_free(&calls->examples);
    pl_planner_close(&calls->planner);
}

static void schedule(inspect_calls *calls)
{
    pl_schedule(&calls->planner.plan, &calls->planner.graph, 0, PL_POLICY_DEFAULT);
    pl_fill(&calls->steps, calls->planner.graph.calls.count, 0);
    pl_plan_note_steps(&calls->planner.plan, 0, calls->steps.at);
}

static bool show_example(inspection *in, inspect_calls *calls, const pl_table *frame, size_t example, pl_error *err)
{
    pl_table_clear(&calls->examples);
    if (!pl_table_copy_examples(&calls->examples, frame, example, 1, err))
        return inspect_blame(in, err);
    if (!load_calls(calls, in, err))
        return false;
    if (in->form != INSPECT_DOT)
        return inspect_print_example(in, calls, inspect_number(frame, "batch", example), err);
    if (!calls->steps.count)
        schedule(calls);
    return inspect_print_dot(in, calls, err);
}

static bool show_stretch(inspection *in, inspect_calls *calls, pl_worker *worker, pl_error *err)
{
    const pl_graph *graph = calls->graph = &worker->graph;
    pl_ints results = {0};
    size_t size = 0;
    for (int32_t slot = 0; slot < (int32_t)graph->slots.count; slot++)
        if (graph->slots.at[slot].source >= 0) {
            pl_push(&results, slot);
            size += (size_t)pl_slot_type(graph, slot)->size;
        }
    float *values = pl_new(float, size);
    calls->values = values;
    bool ok = pl_engine_read(worker->engine, results.at, results.count, values, err) &&
              inspect_print_example(in, calls, -1, err);
    free(values);
    pl_release(&results);
    return ok;
}

static bool show_run(inspection *in, inspect_calls *calls, pl_worker *worker, const pl_table *frame, size_t example,
                     pl_error *err)
{
    pl_fill(&calls->infos, 1, 0);
    bool ok = pl_worker_load(worker, frame, example, 1, calls->infos.at, err);
    do
        ok = ok && pl_worker_forward(worker, err) && show_stretch(in, calls, worker, err);
    while (ok && worker->truncated);
    return ok;
}

static bool show_examples(inspection *in, const pl_table *frame, void *context, pl_error *err)
{
    search *found = context;
    for (size_t example = 0; example < frame->examples; example++) {
        if (!inspect_is_wanted(frame, example, found->wanted, found->shown))
            continue;
        found->shown++;
        if (!(found->worker ? show_run(in, &found->calls, found->worker, frame, example, err)
                            : show_example(in, &found->calls, frame, example, err)))
            return false;
    }
    return true;
}

bool inspect_traces(inspection *in, int64_t id, pl_error *err)
{
    search found = {.wanted = id};
    bool ok = open_calls(&found.calls, in, err) && inspect_frames(in, show_examples, &found, err) &&
              inspect_check_found(in, id, found.shown, err);
    close_calls(&found.calls);
    return ok;
}

bool inspect_values(inspection *in, int64_t id, const char *checkpoint_path, pl_error *err)
{
    search found = {.wanted = id};
    pl_pool *pool = pl_pool_new(1, err);
    /* An engine that may go backward keeps every result. */
    pl_session_options options = {.engine = {.pool = pool, .backward = true, .literal = true}};
    pl_checkpoint *checkpoint = pool ? pl_checkpoint_load(checkpoint_path, false, err) : NULL;
    bool ok = checkpoint && open_calls(&found.calls, in, err) &&
              pl_model_same(found.calls.planner.model, pl_table_reader_name(in->reader), checkpoint->model,
                            "the checkpoint", err) &&
              (found.worker = pl_worker_new(checkpoint, &options, err)) && pl_worker_compile_defs(found.worker, err) &&
              inspect_frames(in, show_examples, &found, err) && inspect_check_found(in, id, found.shown, err);
    close_calls(&found.calls);
    if (found.worker)
        pl_worker_free(found.worker);
    if (checkpoint)
        pl_checkpoint_free(checkpoint);
    pl_pool_free(pool);
    return ok;
}

static bool gather_batch(inspection *in, const pl_table *frame, void *context, pl_error *err)
{
    search *found = context;
    bool planned = pl_table_find(frame, "batch");
    for (size_t example = 0; example < frame->examples; example++, found->seen++) {
        found->last_batch = planned ? inspect_number(frame, "batch", example) : found->seen / found->batch_size;
        if (found->last_batch == found->wanted &&
            !pl_table_copy_examples(&found->calls.examples, frame, example, 1, err))
            return inspect_blame(in, err);
    }
    return true;
}

static bool show_batch(inspection *in, search *found, pl_error *err)
{
    inspect_calls *calls = &found->calls;
    if (!calls->examples.examples) {
        pl_error_set(err, "there is no batch %" PRId64, found->wanted);
        if (found->seen)
            pl_error_set(err, "%s; the last is %" PRId64, err->text, found->last_batch);
        return inspect_blame(in, err);
    }
    if (!load_calls(calls, in, err))
        return false;
    if (!calls->steps.count)
        schedule(calls);
    else if (!pl_plan_from_steps(&calls->planner.plan, &calls->planner.graph, calls->steps.at, calls->steps.count, err))
        return inspect_blame(in, err);
    return in->form == INSPECT_DOT ? inspect_print_dot(in, calls, err)
                                   : inspect_print_plan(in, calls, found->wanted, err);
}

bool inspect_batch(inspection *in, int64_t number, int64_t size, pl_error *err)
{
    search found = {.wanted = number, .batch_size = size};
    bool ok = open_calls(&found.calls, in, err) && inspect_frames(in, gather_batch, &found, err) &&
              show_batch(in, &found, err);
    close_calls(&found.calls);
    return ok;
}
