/* A batch's life: its start, its examples, its rounds and its losses. */
#include "api/api.h"

pl_session_options pl_api_session_options(const pleat_model *model)
{
    return (pl_session_options){
        .engine = {.device = model->options.device, .pool = model->pool, .precision = model->precision},
        .seed = model->options.seed,
        .max_pauses = PL_MAX(model->options.max_pauses, 0),
    };
}

static pl_session *open_session(pleat_model *model, size_t number, pl_error *err)
{
    bool trains = number == PLEAT_TRAIN;
    size_t pass = number >= PL_FIRST_PASS ? number - PL_FIRST_PASS : 0;
    pl_session_options options = pl_api_session_options(model);
    options.outputs = true;
    options.engine.training = trains || pass & PL_PASS_TRAINING;
    options.engine.backward = trains || pass & PL_PASS_BACKWARD;
    options.engine.input_grads = (trains && model->options.input_gradients) || pass & PL_PASS_INPUTS;
    options.engine.emits_only = number >= PL_FIRST_PASS;
    pl_session *session = pl_session_open(model->checkpoint, NULL, &options, err);
    if (session && options.engine.backward) {
        if (!model->gradients.of)
            pl_gradients_init(&model->gradients, model->checkpoint->model);
        session->gradients = &model->gradients;
    }
    if (session && trains) {
        session->reverses = true;
        session->after_stretch = pl_api_count_stretch;
        session->context = model;
    }
    return session;
}

void pl_api_close_sessions(pleat_model *model)
{
    pl_gradients_free(&model->gradients);
    model->gradients = (pl_gradients){0};
    model->gradient_examples = 0;
    model->session = NULL;
    for (size_t i = 0; i < PL_COUNT(model->sessions); i++) {
        pl_session_free(model->sessions[i]);
        model->sessions[i] = NULL;
    }
}

bool pl_api_weights_at_hand(const pleat_model *model, pl_error *err)
{
    return !model->in_training || !strcmp(model->options.device, "cpu") ||
           pl_fail(err, "the weights are on the GPU until training ends");
}

bool pl_api_use_session(pleat_model *model, size_t number, pl_error *err)
{
    model->state = PL_BATCH_SPOILED;
    model->generation++;
    if (!pl_api_weights_at_hand(model, err) ||
        (!model->sessions[number] && !(model->sessions[number] = open_session(model, number, err))))
        return false;
    model->session = model->sessions[number];
    return true;
}

bool pl_api_start_batch(pleat_model *model, pleat_mode mode, pl_error *err)
{
    model->state = PL_BATCH_SPOILED;
    if (mode != PLEAT_PREDICT && mode != PLEAT_TRAIN)
        return pl_fail(err, "the mode must be PLEAT_PREDICT or PLEAT_TRAIN");
    return pl_api_use_session(model, mode, err);
}

bool pl_api_wrong_state(const pleat_model *model, pl_error *err)
{
    static const char *const causes[] = {
        [PL_BATCH_NONE] = "there is no batch, or it has ended; call pleat_begin",
        [PL_BATCH_OPEN] = "the batch has not been run backward yet",
        [PL_BATCH_REVERSED] = "the batch has been run backward; call pleat_begin for another",
        [PL_BATCH_RAN] = "the batch is one that pleat_run has finished; call pleat_begin for another",
        [PL_BATCH_KEPT] = "the batch is one that pleat_forward has run; call pleat_begin for another",
    };
    return model->state != PL_BATCH_SPOILED && pl_fail(err, "%s", causes[model->state]);
}

static bool begin(pleat_model *model, void *mode, pl_error *err)
{
    if (!pl_api_start_batch(model, *(pleat_mode *)mode, err))
        return false;
    pl_worker_begin(model->session->worker);
    pl_names_clear(&model->ids);
    model->example = -1;
    model->slots_run = 0;
    model->state = PL_BATCH_OPEN;
    return true;
}

bool pleat_begin(pleat_model *model, pleat_mode mode)
{
    return pl_api_enter(model, begin, &mode);
}

static bool choose_example(pleat_model *model, void *id, pl_error *err)
{
    if (model->state != PL_BATCH_OPEN)
        return pl_api_wrong_state(model, err);
    model->example = pl_names_add(&model->ids, (pl_str){id, sizeof(int64_t)});
    pl_graph *graph = &model->session->worker->graph;
    if ((size_t)model->example == graph->examples.count)
        pl_graph_example_add(graph, *(int64_t *)id, pl_str_of(""), 0);
    return true;
}

bool pleat_example(pleat_model *model, int64_t id)
{
    return pl_api_enter(model, choose_example, &id);
}

bool pl_api_run_pending(pleat_model *model, bool last, pl_error *err)
{
    if (model->slots_run == model->session->worker->graph.slots.count)
        return true;
    model->slots_run = model->session->worker->graph.slots.count;
    if (pl_worker_run_pending(model->session->worker, last, err))
        return true;
    model->state = PL_BATCH_SPOILED;
    return false;
}

bool pl_api_gather(pleat_model *model, bool last, pl_error *err)
{
    pl_session *session = model->session;
    pl_results_begin(&session->results, &session->worker->graph);
    return pl_api_run_pending(model, last, err) &&
           pl_results_gather(&session->results, &session->worker->graph, session->engine, false, err);
}

static bool add_loss(pleat_model *model, void *term, pl_error *err)
{
    pl_graph *graph = &model->session->worker->graph;
    int32_t slot = pl_api_slot(model, *(pleat_value *)term, err);
    if (slot < 0)
        return false;
    const pl_type *type = pl_slot_type(graph, slot);
    if (type->size != 1)
        return pl_fail(err, "a loss must be one number, not a tensor of shape %s", pl_show_shape(&type->shape).text);
    pl_push(&graph->emits, (pl_emit){.example = model->example, .kind = PL_EMIT_LOSS, .value = slot});
    return true;
}

bool pleat_loss(pleat_model *model, pleat_value term)
{
    return pl_api_build(model, add_loss, &term);
}

static bool find_losses(pleat_model *model, void *request, pl_error *err)
{
    (void)request;
    if (model->state == PL_BATCH_OPEN)
        return pl_api_gather(model, false, err);
    return model->state == PL_BATCH_REVERSED || model->state == PL_BATCH_RAN || pl_api_wrong_state(model, err);
}

const double *pleat_losses(pleat_model *model)
{
    return pl_api_enter(model, find_losses, NULL) ? model->session->results.losses.at : NULL;
}
