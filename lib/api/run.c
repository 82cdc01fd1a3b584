/* Runs the model's own `main` on examples in text. */
#include "api/api.h"

typedef struct {
    pleat_mode mode;
    const char *format, *text;
} text_batch;

static bool run_text(pleat_model *model, void *request, pl_error *err)
{
    const text_batch *batch = request;
    pl_reader_options input = {.format = batch->format ? batch->format : model->checkpoint->model->format,
                               .paths = (const char *[]){"text"},
                               .path_count = 1,
                               .text = batch->text};
    if (!pl_api_start_batch(model, batch->mode, err) || !pl_api_given(batch->text, "the text", err))
        return false;
    pleat_examples_free(model->examples);
    model->examples = NULL; /* should memory run out */
    model->examples = pl_api_new_examples(0);
    if (!pl_api_add_read(model->examples, &input, err) ||
        !pl_session_run(model->session, NULL, &model->examples->traces, err))
        return false;
    if (batch->mode == PLEAT_TRAIN && !model->session->results.loss_terms)
        return pl_fail(err, "no example gives a loss, so there is nothing to train on");
    pl_results_sort(&model->session->results);
    model->state = PL_BATCH_RAN;
    return true;
}

int64_t pleat_run(pleat_model *model, pleat_mode mode, const char *format, const char *text)
{
    if (pl_api_enter(model, run_text, &(text_batch){mode, format, text}))
        return (int64_t)model->session->infos.count;
    if (model && mode == PLEAT_TRAIN)
        pleat_clear_gradients(model);
    return -1;
}

static bool has_run(const pleat_model *model, pl_error *err)
{
    return model->state == PL_BATCH_RAN ||
           (model->state != PL_BATCH_SPOILED && pl_fail(err, "there are no results; call pleat_run first"));
}

typedef struct {
    size_t example;
    const char *name;
} wanted_output;

static bool gather_output(pleat_model *model, void *request, pl_error *err)
{
    const wanted_output *wanted = request;
    if (!has_run(model, err) || !pl_api_given(wanted->name, "the output's name", err))
        return false;
    const pl_model *declared = model->checkpoint->model;
    const pl_results *results = &model->session->results;
    size_t output = 0;
    while (output < declared->outputs.count && strcmp(declared->outputs.at[output].name, wanted->name) != 0)
        output++;
    if (output == declared->outputs.count)
        return pl_fail(err, "the model has no output '%s'", wanted->name);
    if (wanted->example >= results->losses.count)
        return pl_fail(err, "there is no example %zu among %zu", wanted->example, results->losses.count);
    pl_fill(&model->floats, 0, 0);
    const int32_t *bounds = results->starts.at + wanted->example * declared->outputs.count + output;
    for (int32_t i = bounds[0]; i < bounds[1]; i++) {
        const pl_result_row *row = &results->rows.at[results->order.at[i]];
        if (row->emit.kind != PL_EMIT_TENSOR)
            return pl_fail(err, "the output %s holds more than numbers; pleat_json gives it", wanted->name);
        pl_append(&model->floats, results->floats.at + row->first, (size_t)pl_shape_size(row->shape));
    }
    return true;
}

const float *pleat_output(pleat_model *model, size_t example, const char *name, size_t *count)
{
    bool ok = pl_api_enter(model, gather_output, &(wanted_output){example, name});
    if (count)
        *count = ok ? model->floats.count : 0;
    return ok ? model->floats.at : NULL;
}

static bool write_json(pleat_model *model, void *request, pl_error *err)
{
    (void)request;
    model->text.count = 0;
    pl_put(&model->text, pl_str_of(""));
    return has_run(model, err) &&
           pl_results_put_json(&model->text, &model->session->results, model->session->infos.at, err);
}

const char *pleat_json(pleat_model *model)
{
    return pl_api_enter(model, write_json, NULL) ? model->text.at : NULL;
}
