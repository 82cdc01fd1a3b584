/* The backward pass and the optimiser. */
#include "api/api.h"

void pleat_clear_gradients(pleat_model *model)
{
    if (!model)
        return;
    if (model->gradients.of)
        pl_gradients_clear(&model->gradients);
    model->gradient_examples = 0;
}

bool pl_api_count_stretch(pl_session *session, void *context, pl_error *err)
{
    pleat_model *model = context;
    if (!session->truncated)
        model->gradient_examples += (int64_t)session->infos.count;
    return pl_session_losses_finite(session, err);
}

static bool backward(pleat_model *model, void *request, pl_error *err)
{
    (void)request;
    if (model->session != model->sessions[PLEAT_TRAIN])
        return pl_fail(err, "only a batch that began with PLEAT_TRAIN can run backward");
    if (!pl_api_gather(model, true, err))
        return false;
    if (!model->session->results.loss_terms)
        return pl_fail(err, "the batch has no loss; call pleat_loss");
    pl_worker *worker = model->session->worker;
    model->gradient_examples += (int64_t)worker->graph.examples.count;
    pl_seed_losses(&worker->seeds, &worker->graph);
    return pl_session_losses_finite(model->session, err) && pl_worker_backward(worker, &model->gradients, err);
}

bool pleat_backward(pleat_model *model)
{
    if (!model)
        return false;
    bool ok =
        model->state == PL_BATCH_OPEN ? pl_api_enter(model, backward, NULL) : pl_api_wrong_state(model, &model->error);
    model->state = ok ? PL_BATCH_REVERSED : PL_BATCH_SPOILED;
    if (!ok)
        pleat_clear_gradients(model);
    return ok;
}

static bool set_option(pleat_model *model, void *request, pl_error *err)
{
    const char **pair = request;
    return pl_api_given(pair[0], "the option", err) && pl_api_given(pair[1], "the option's value", err) &&
           pl_api_weights_at_hand(model, err) && pl_optimizer_set(model->checkpoint, pair[0], pair[1], err);
}

bool pleat_set(pleat_model *model, const char *option, const char *value)
{
    return pl_api_enter(model, set_option, (const char *[]){option, value});
}

void pleat_weights_changed(pleat_model *model)
{
    if (!model)
        return;
    model->state = PL_BATCH_NONE;
    for (size_t i = 0; i < PL_COUNT(model->sessions); i++)
        if (model->sessions[i])
            pl_session_weights_changed(model->sessions[i]);
}

static bool update(pleat_model *model, void *request, pl_error *err)
{
    (void)request;
    if (model->state == PL_BATCH_SPOILED)
        return false;
    if (!model->gradient_examples)
        return pl_fail(err, "there are no gradients since the last update; call pleat_backward first");
    bool ok = (model->sessions[PLEAT_TRAIN] || pl_api_start_batch(model, PLEAT_TRAIN, err)) &&
              pl_session_update(model->sessions[PLEAT_TRAIN], model->checkpoint, model->gradient_examples, err);
    pleat_clear_gradients(model);
    pleat_weights_changed(model);
    return ok;
}

bool pleat_update(pleat_model *model)
{
    return pl_api_enter(model, update, NULL);
}

bool pleat_end_epoch(pleat_model *model)
{
    if (!model)
        return false;
    model->checkpoint->epochs++;
    model->checkpoint->batches_into_epoch = 0;
    return true;
}
