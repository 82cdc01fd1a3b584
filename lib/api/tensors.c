/* Copies values, weights and gradients to and from the caller's memory. */
#include "api/api.h"

typedef struct {
    pleat_value value;
    float *floats;
    size_t count;
    int32_t param, slot; /* one is found, and the other is -1 */
    size_t size;
} transfer;

static bool locate(pleat_model *model, void *request, pl_error *err)
{
    transfer *copy = request;
    copy->param = copy->slot = -1;
    if (copy->value.kind == PLEAT_WEIGHT) {
        if ((copy->param = pl_api_find(model, copy->value.text, PL_IS_PARAM, err)) >= 0)
            copy->size = (size_t)pl_shape_size(&model->checkpoint->model->params.at[copy->param].shape);
    } else if ((copy->slot = pl_api_handle_slot(model, copy->value, err)) >= 0) {
        copy->size = (size_t)pl_slot_type(&model->session->worker->graph, copy->slot)->size;
    }
    return copy->param >= 0 || copy->slot >= 0;
}

size_t pleat_size(pleat_model *model, pleat_value value)
{
    transfer copy = {.value = value};
    pl_api_enter(model, locate, &copy);
    return copy.size;
}

static bool prepare(pleat_model *model, transfer *copy, pl_error *err)
{
    return locate(model, copy, err) && (copy->param < 0 || pl_api_weights_at_hand(model, err)) &&
           pl_api_given(copy->floats, "the array of floats", err) &&
           (copy->count == copy->size || pl_fail(err, "the tensor's size is %zu, not %zu", copy->size, copy->count));
}

static float *weights_of(const pleat_model *model, int32_t param)
{
    return pl_weights_of(model->checkpoint, &model->checkpoint->model->params.at[param]);
}

static bool read_value(pleat_model *model, void *request, pl_error *err)
{
    transfer *copy = request;
    if (copy->value.kind == PLEAT_ZEROS && copy->floats)
        return memset(copy->floats, 0, copy->count * sizeof(float));
    if (!prepare(model, copy, err))
        return false;
    if (copy->param >= 0)
        return memcpy(copy->floats, weights_of(model, copy->param), copy->size * sizeof(float));
    return ((size_t)copy->slot < model->slots_run || pl_api_run_pending(model, false, err)) &&
           pl_engine_read(model->session->engine, &copy->slot, 1, copy->floats, err);
}

bool pleat_read(pleat_model *model, pleat_value value, float *values, size_t count)
{
    return pl_api_enter(model, read_value, &(transfer){.value = value, .floats = values, .count = count});
}

static bool write_weight(pleat_model *model, void *request, pl_error *err)
{
    transfer *copy = request;
    if (copy->value.kind != PLEAT_WEIGHT)
        return pl_fail(err, "only a weight can be written");
    if (!prepare(model, copy, err))
        return false;
    memcpy(weights_of(model, copy->param), copy->floats, copy->size * sizeof(float));
    pleat_weights_changed(model);
    return true;
}

bool pleat_write(pleat_model *model, pleat_value weight, const float *values, size_t count)
{
    return pl_api_enter(model, write_weight, &(transfer){.value = weight, .floats = (float *)values, .count = count});
}

static void read_weight_gradient(const pleat_model *model, const transfer *copy)
{
    memset(copy->floats, 0, copy->size * sizeof(float));
    if (!model->gradient_examples)
        return;
    const pl_gradient *gradient = &model->gradients.of[copy->param];
    size_t width = (size_t)gradient->width;
    if (!gradient->sparse)
        memcpy(copy->floats, gradient->values.at, copy->size * sizeof(float));
    for (size_t i = 0; gradient->sparse && i < gradient->rows.count; i++)
        memcpy(copy->floats + (size_t)gradient->rows.at[i] * width, gradient->values.at + i * width,
               width * sizeof(float));
}

static bool read_gradient(pleat_model *model, void *request, pl_error *err)
{
    transfer *copy = request;
    if (model->state == PL_BATCH_SPOILED || !prepare(model, copy, err))
        return false;
    if (copy->param >= 0) {
        read_weight_gradient(model, copy);
        return true;
    }
    if (model->state != PL_BATCH_REVERSED)
        return pl_api_wrong_state(model, err);
    if (model->session->worker->graph.slots.at[copy->slot].source != PL_SLOT_DATA || !model->options.input_gradients)
        return pl_fail(err, "gradients are kept for weights, and with the option input_gradients for pleat_data");
    return pl_engine_read_gradients(model->session->engine, &copy->slot, 1, copy->floats, err);
}

bool pleat_gradient(pleat_model *model, pleat_value weight_or_data, float *values, size_t count)
{
    return pl_api_enter(model, read_gradient, &(transfer){.value = weight_or_data, .floats = values, .count = count});
}

bool pleat_parameter_at(pleat_model *model, size_t number, pleat_parameter *parameter)
{
    if (!model || !parameter || number >= model->checkpoint->model->params.count)
        return false;
    const pl_param *param = &model->checkpoint->model->params.at[number];
    *parameter = (pleat_parameter){.name = param->name,
                                   .rank = (int)param->shape.rank,
                                   .sizes = param->shape.dim,
                                   .weights = weights_of(model, (int32_t)number)};
    if (!model->gradient_examples || !pl_gradient_size(&model->gradients, (int32_t)number))
        return true;
    const pl_gradient *gradient = &model->gradients.of[number];
    parameter->gradient = gradient->values.at;
    parameter->rows = gradient->sparse ? gradient->rows.at : NULL;
    parameter->row_count = gradient->sparse ? gradient->rows.count : 0;
    return true;
}
