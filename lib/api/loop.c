/* The training loop of train(1), on sets of examples. */
#include "api/api.h"

#include "base/output.h"
#include "run/train/train.h"

typedef struct {
    pleat_model *model;
    const pleat_examples *examples;
    const pleat_training *training;
    pl_train_options options;
    atomic_int stop;
    pl_bytes line;
} loop;

static void call_back(loop *job, const pl_train_report *report, const char *line)
{
    double loss = report->train->loss_terms ? pl_summary_loss(report->train) : report->loss;
    pleat_progress progress = {report->epoch, report->done, report->total, loss, line};
    pleat_weights_changed(job->model);
    job->model->report = report;
    if (job->training->callback && !job->training->callback(job->training->context, &progress))
        job->stop = 1;
    job->model->report = NULL;
}

static void after_step(void *context, const pl_train_report *report)
{
    call_back(context, report, NULL);
}

static bool after_report(void *context, const pl_train_report *report, pl_error *err)
{
    (void)err;
    loop *job = context;
    job->line.count = 0;
    pl_train_report_put_json(&job->line, report, job->model->checkpoint);
    call_back(job, report, job->line.at);
    return true;
}

static bool open_batches(pleat_model *model, const pleat_examples *examples, pl_batches **batches, pl_error *err)
{
    if (!pl_api_examples_fit(model, examples, err))
        return false;
    char *source = pl_api_source_json(model->checkpoint->model);
    *batches = pl_batches_of_table(&examples->traces, source, &(pl_batch_options){.repeated = true}, err);
    free(source);
    return *batches;
}

static bool check_outputs(const pl_train_options *options, pl_error *err)
{
    if (options->output && options->best_output && pl_same_output(options->output, options->best_output))
        return pl_fail(err, "the output and the best checkpoint are one file");
    return (!options->output || pl_output_can_write(options->output, err)) &&
           (!options->best_output || pl_output_can_write(options->best_output, err));
}

static bool check_settings(const pleat_training *t, pl_error *err)
{
    if ((t->epochs | t->batch | t->max_calls | t->patience | t->save_every | t->log_every | t->valid_every) < 0 ||
        (t->seed && *t->seed < 0))
        return pl_fail(err, "no count or seed of training may be negative");
    if (t->save_every && !t->output)
        return pl_fail(err, "save_every needs an output");
    return !t->valid_every || t->valid || pl_fail(err, "valid_every needs examples to validate on");
}

static pl_switch switch_of(int request)
{
    return request > 0 ? PL_TURN_ON : request < 0 ? PL_TURN_OFF : PL_KEEP_SETTING;
}

static bool train(pleat_model *model, void *request, pl_error *err)
{
    loop *job = request;
    const pleat_training *t = job->training;
    if (!pl_api_given(t, "the training's options", err) || !check_settings(t, err))
        return false;
    job->options = (pl_train_options){.session = pl_api_session_options(model),
                                      .epochs = t->epochs ?: 1,
                                      .seed = t->seed ? *t->seed : -1,
                                      .batch = t->batch,
                                      .max_calls = t->max_calls,
                                      .shuffle = switch_of(t->shuffle),
                                      .by_length = switch_of(t->by_length),
                                      .output = pl_api_path(t->output),
                                      .best_output = pl_api_path(t->best),
                                      .monitor = t->monitor,
                                      .patience = t->patience,
                                      .save_every = t->save_every,
                                      .log_every = t->log_every,
                                      .valid_every = t->valid_every,
                                      .stop = &job->stop,
                                      .progress = after_step,
                                      .report = after_report,
                                      .context = job};
    return check_outputs(&job->options, err) && open_batches(model, job->examples, &job->options.train, err) &&
           (!t->valid || open_batches(model, t->valid, &job->options.valid, err)) &&
           pl_train(model->checkpoint, &job->options, err);
}

bool pleat_train(pleat_model *model, const pleat_examples *examples, const pleat_training *training)
{
    if (!model || model->in_training)
        return model && pl_fail(&model->error, "the model is being trained already");
    loop job = {.model = model, .examples = examples, .training = training};
    pl_api_close_sessions(model); /* the loop has its own */
    model->in_training = true;
    bool ok = pl_api_enter(model, train, &job);
    model->in_training = false;
    pleat_weights_changed(model);
    pl_batches_free(job.options.train);
    pl_batches_free(job.options.valid);
    pl_release(&job.line);
    return ok;
}
