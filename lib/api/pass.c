/* Runs `main` on a set of examples, and backward from gradients that the caller gives. */
#include "api/api.h"

#include "run/input_grads.h"
#include "run/lanes.h"
#include "run/results_text.h"

#include <inttypes.h>

_Static_assert(sizeof(pleat_shape) == sizeof(pl_shape), "a public shape is a copy of a private one");

static void free_outputs(pl_pass_results *results)
{
    pl_each(output, &results->outputs) {
        pl_release(&output->starts);
        pl_release(&output->float_starts);
        pl_release(&output->shapes);
        pl_release(&output->values);
    }
    pl_release(&results->outputs);
}

void pl_api_free_results(pl_pass_results *results)
{
    free_outputs(results);
    pl_release(&results->shown_outputs);
    pl_release(&results->losses);
    pl_release(&results->json);
}

static void end_example(pl_output_rows *output)
{
    pl_push(&output->starts, (int64_t)output->shapes.count);
    pl_push(&output->float_starts, (int64_t)output->values.count);
}

static void begin_results(pl_pass_results *results, const pl_model *model)
{
    free_outputs(results);
    pl_fill(&results->outputs, model->outputs.count, 0);
    pl_each(output, &results->outputs)
        end_example(output);
    results->losses.count = results->json.count = 0;
    pl_printf(&results->json, "[");
}

static bool collect_output(pl_pass_results *all, const pl_results *batch, size_t example, size_t number, pl_error *err)
{
    const pl_model *model = batch->graph->registry->model;
    const int32_t *bounds = batch->starts.at + example * model->outputs.count + number;
    pl_output_rows *output = &all->outputs.at[number];
    bool numbers = model->outputs.at[number].vocab < 0;
    for (int32_t i = bounds[0]; numbers && i < bounds[1]; i++)
        numbers = batch->rows.at[batch->order.at[i]].emit.kind == PL_EMIT_TENSOR;
    for (int32_t i = bounds[0]; numbers && i < bounds[1]; i++) {
        const pl_result_row *row = &batch->rows.at[batch->order.at[i]];
        pleat_shape shape = {.rank = row->shape->rank};
        memcpy(shape.sizes, row->shape->dim, (size_t)shape.rank * sizeof(int64_t));
        pl_push(&output->shapes, shape);
        pl_append(&output->values, batch->floats.at + row->first, (size_t)pl_shape_size(row->shape));
    }
    end_example(output);
    pl_put_json_key(&all->json, model->outputs.at[number].name);
    if (numbers)
        pl_put(&all->json, pl_str_of("null"));
    return numbers || pl_result_rows_put(&all->json, batch, example, number, err);
}

static bool collect(void *context, pl_session *session, pl_str text, bool idle, pl_error *err)
{
    (void)text, (void)idle;
    pl_pass_results *all = context;
    pl_results *batch = &session->results;
    const pl_model *model = session->checkpoint->model;
    pl_results_sort(batch);
    for (size_t example = 0; example < batch->losses.count; example++) {
        pl_printf(&all->json, "%s{\"id\":%" PRId64 ",\"loss\":null", all->losses.count ? "," : "",
                  session->infos.at[example].id);
        pl_push(&all->losses, (float)batch->losses.at[example]);
        pl_put_scores_json(&all->json, model, batch->metrics.at + example * model->metrics.count);
        pl_put(&all->json, pl_str_of(",\"outputs\":{"));
        for (size_t output = 0; output < model->outputs.count; output++)
            if (!collect_output(all, batch, example, output, err))
                return false;
        pl_put(&all->json, pl_str_of("}}"));
    }
    return true;
}

static void show_results(pl_pass_results *results, const pl_model *model)
{
    pl_printf(&results->json, "]");
    results->shown_outputs.count = 0;
    pl_each(output, &results->outputs)
        pl_push(&results->shown_outputs,
                (pleat_output_rows){model->outputs.at[output - results->outputs.at].name, output->starts.at,
                                    output->shapes.at, output->values.at, output->values.count});
    results->shown = (pleat_results){.examples = results->losses.count,
                                     .output_count = results->outputs.count,
                                     .losses = results->losses.at,
                                     .outputs = results->shown_outputs.at,
                                     .json = results->json.at,
                                     .input_count = results->examples->wanted};
}

static bool run_batches(pleat_model *model, const pl_table *traces, const pleat_pass *pass, pl_error *err)
{
    int64_t size = pass->batch > 0 ? pass->batch : PL_DEFAULT_BATCH;
    if (pass->backward || traces->examples <= (size_t)size)
        return pl_session_run(model->session, NULL, traces, err) &&
               collect(&model->results, model->session, (pl_str){0}, false, err);
    pl_lane_work work = {.deliver = collect, .context = &model->results};
    pl_batches *batches = pl_batches_of_table(traces, NULL, &(pl_batch_options){.size = size}, err);
    bool ok = batches && pl_run_lanes(model->session, batches, &work, err);
    pl_batches_free(batches);
    return ok;
}

typedef struct {
    const pleat_examples *examples;
    pleat_pass pass;
} forward_request;

static bool forward(pleat_model *model, void *request, pl_error *err)
{
    const pleat_examples *examples = ((forward_request *)request)->examples;
    const pleat_pass *pass = &((forward_request *)request)->pass;
    model->state = PL_BATCH_SPOILED;
    if (!pl_api_examples_fit(model, examples, err))
        return false;
    size_t kind = pass->training * PL_PASS_TRAINING +
                  pass->backward * (PL_PASS_BACKWARD + (examples->wanted ? PL_PASS_INPUTS : 0));
    if (!pl_api_use_session(model, PL_FIRST_PASS + kind, err))
        return false;
    pl_session *session = model->session;
    session->unsliced = pass->backward; /* so that one worker keeps all the values */
    session->options.seed = model->options.seed + pass->seed;
    pl_each(worker, &session->workers)
        (*worker)->options.seed = session->options.seed;
    model->results.examples = examples;
    begin_results(&model->results, model->checkpoint->model);
    if (examples->traces.examples && !run_batches(model, &examples->traces, pass, err))
        return false;
    show_results(&model->results, model->checkpoint->model);
    model->state = pass->backward ? PL_BATCH_KEPT : PL_BATCH_NONE;
    return true;
}

const pleat_results *pleat_forward(pleat_model *model, const pleat_examples *examples, const pleat_pass *pass)
{
    forward_request request = {examples, pass ? *pass : (pleat_pass){0}};
    return pl_api_enter(model, forward, &request) ? &model->results.shown : NULL;
}

typedef struct {
    const float *losses;
    const float *const *outputs;
    float *inputs;
    const pl_pass_results *results;
    pl_longs taken; /* floats so far, by example and then by output */
    pl_input_grads input_grads;
} backward_request;

static bool seed(pl_worker *worker, void *context, pl_error *err)
{
    (void)err;
    backward_request *job = context;
    pl_each(emit, &worker->graph.emits) {
        if (emit->kind == PL_EMIT_LOSS && job->losses)
            pl_push(&worker->seeds, (pl_seed){emit->value, &job->losses[emit->example]});
        if (emit->kind != PL_EMIT_TENSOR || !job->outputs || !job->outputs[emit->name])
            continue;
        const int64_t *bounds = job->results->outputs.at[emit->name].float_starts.at + emit->example;
        int64_t *taken = &job->taken.at[(size_t)emit->example * job->results->outputs.count + (size_t)emit->name];
        int64_t first = bounds[0] + *taken, size = pl_slot_type(&worker->graph, emit->value)->size;
        *taken += size;
        if (size && first + size <= bounds[1]) /* rows that were given as JSON have no floats */
            pl_push(&worker->seeds, (pl_seed){emit->value, job->outputs[emit->name] + first});
    }
    return true;
}

static bool gather_inputs(pl_worker *worker, void *context, pl_error *err)
{
    backward_request *job = context;
    return !worker->options.engine.input_grads ||
           pl_input_grads_gather(&job->input_grads, &worker->graph, worker->engine, !worker->truncated, err);
}

static void give_inputs(const backward_request *job)
{
    const pleat_examples *examples = job->results->examples;
    const pl_input_grads *grads = &job->input_grads;
    memset(job->inputs, 0, examples->wanted * sizeof(float));
    pl_each(run, &grads->runs) {
        size_t example = (size_t)(run->id - examples->first_id);
        if ((run > grads->runs.at && run[-1].id == run->id) || example >= examples->place_ends.count)
            continue;
        const float *gradient = grads->floats.at + run->first;
        for (int64_t i = example ? examples->place_ends.at[example - 1] : 0; i < examples->place_ends.at[example];
             i++, gradient++)
            if (examples->places.at[i] >= 0)
                job->inputs[examples->places.at[i]] += *gradient;
    }
}

/* Only the last stretch of a model that truncates is still at hand, so it runs again. */
static bool reverse(pleat_model *model, backward_request *job, pl_error *err)
{
    pl_session *session = model->session;
    pl_worker *worker = session->worker;
    if (!worker->stretch)
        return seed(worker, job, err) && pl_worker_backward(worker, &model->gradients, err) &&
               gather_inputs(worker, job, err);
    session->reverses = true;
    session->seed = seed;
    session->after_slice = gather_inputs;
    session->context = job;
    bool ok = pl_session_run(session, NULL, &job->results->examples->traces, err);
    session->reverses = false;
    session->seed = session->after_slice = NULL;
    return ok;
}

static bool backward(pleat_model *model, void *request, pl_error *err)
{
    backward_request *job = request;
    if (model->state != PL_BATCH_KEPT)
        return model->state != PL_BATCH_SPOILED &&
               pl_fail(err, "there is no pass to go back through; call pleat_forward with `backward`");
    job->results = &model->results;
    size_t examples = model->results.losses.count;
    model->state = PL_BATCH_SPOILED;
    pl_fill(&job->taken, examples * model->results.outputs.count, 0);
    if (examples && !reverse(model, job, err))
        return false;
    if (job->inputs)
        give_inputs(job);
    model->gradient_examples += (int64_t)examples;
    model->state = PL_BATCH_NONE;
    return true;
}

bool pleat_backward_from(pleat_model *model, const float *losses, const float *const *outputs, float *inputs)
{
    backward_request job = {.losses = losses, .outputs = outputs};
    job.inputs = inputs;
    bool ok = pl_api_enter(model, backward, &job);
    if (!ok)
        pleat_clear_gradients(model);
    pl_release(&job.taken);
    pl_input_grads_free(&job.input_grads);
    return ok;
}
