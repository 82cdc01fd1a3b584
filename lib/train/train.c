#include "train/train.h"

#include "base/clock.h"
#include "run/forward.h"
#include "train/memory.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    pl_checkpoint *checkpoint;
    const pl_train_options *options;
    pl_train_memory memory;
    pl_batches *batches, *valid_batches;
    pl_session *session, *validator;
    pl_table batch;
    pl_summary train, valid;
    pl_train_report report;
    double epoch_start, batch_loss;
    int32_t monitored; /* a metric, or -1 for the loss */
    bool maximise;
    bool stopped;
} trainer;

static bool save(trainer *t, const char *path, pl_error *err)
{
    pl_train_memory_write(&t->memory, t->checkpoint);
    return pl_engine_fetch_weights(t->session->engine, t->checkpoint, err) &&
           pl_checkpoint_save(t->checkpoint, path, err);
}

static void report_step(trainer *t)
{
    t->report.seconds = pl_seconds() - t->epoch_start;
    t->options->after_step(t->options->context, &t->report);
}

/* The points at which a run can be resumed. Fails, with `stopped` set, if it is to end here. */
static bool pause_point(trainer *t, bool stepped, pl_error *err)
{
    const pl_train_options *options = t->options;
    report_step(t);
    t->stopped = *options->stop;
    if (t->stopped)
        return false;
    return !stepped || !options->save_every || t->checkpoint->steps % options->save_every ||
           save(t, options->output, err);
}

static bool take_step(trainer *t, pl_session *session, pl_error *err)
{
    size_t examples = session->infos.count;
    double loss = 0;
    pl_each(example_loss, &session->results.losses)
        loss += *example_loss / (double)examples;
    t->report.loss = loss - t->batch_loss;
    t->batch_loss = loss;
    t->report.rate = pl_optimizer_rate(t->checkpoint);
    if (!pl_session_losses_finite(session, err))
        return pl_fail_in(err, "step %" PRId64, t->checkpoint->steps + 1);
    return pl_session_backward(session, NULL, err) &&
           pl_engine_step(session->engine, t->checkpoint, (int64_t)examples, err);
}

static bool train_stretch(pl_session *session, void *context, pl_error *err)
{
    trainer *t = context;
    pl_session_seed_losses(session);
    bool steps = session->seeds.count;
    return (!steps || take_step(t, session, err)) && (!session->truncated || pause_point(t, steps, err));
}

static bool train_batch(trainer *t, pl_error *err)
{
    int64_t steps = t->checkpoint->steps;
    t->batch_loss = 0;
    bool ok = pl_session_run(t->session, t->batches, &t->batch, err);
    if (!t->stopped) /* after a failure, the batch starts again from the last good weights */
        pl_journal_clear(&t->memory.journal);
    if (!ok)
        return false;
    pl_summary_add(&t->train, &t->session->results);
    t->checkpoint->batches_into_epoch++;
    t->report.done += (int64_t)t->batch.examples;
    return pause_point(t, t->checkpoint->steps > steps, err);
}

static bool train_pass(trainer *t, pl_error *err)
{
    int64_t skipped = t->checkpoint->batches_into_epoch;
    bool resumed = skipped || t->memory.journal.stretches;
    int status = pl_batches_rewind(t->batches, t->checkpoint->epochs, err) ? 1 : -1;
    while (status > 0 && (status = pl_batches_next(t->batches, &t->batch, err)) > 0) {
        if (skipped-- > 0)
            t->report.done += (int64_t)t->batch.examples;
        else if (!train_batch(t, err))
            return false;
    }
    if (status < 0)
        return false;
    if (!resumed && !t->train.loss_terms)
        return pl_fail(err, "%s: %s, so there is nothing to train on", pl_batches_name(t->batches),
                       t->train.examples ? "no example gives a loss (are the labels missing?)"
                                         : "there are no examples");
    t->checkpoint->batches_into_epoch = 0;
    t->checkpoint->epochs++;
    return true;
}

static bool validate(trainer *t, pl_error *err)
{
    pl_engine_weights_changed(t->validator->engine);
    t->report.valid = &t->valid;
    return pl_engine_fetch_weights(t->session->engine, t->checkpoint, err) &&
           pl_batches_rewind(t->valid_batches, 0, err) &&
           pl_run_summary(t->validator, t->valid_batches, &t->valid, err);
}

static const char *monitor_of(const pl_train_options *options)
{
    return options->monitor ? options->monitor : "loss";
}

static bool track_best(trainer *t, pl_error *err)
{
    const pl_summary *summary = t->validator ? &t->valid : &t->train;
    pl_train_memory *memory = &t->memory;
    pl_mean mean = {summary->loss, summary->loss_terms ? (double)summary->examples : 0};
    if (t->monitored >= 0 && summary->examples)
        mean = summary->metrics.at[t->monitored];
    if (!mean.count && t->validator)
        return pl_fail(err, "%s: no example gives a value for %s", pl_batches_name(t->valid_batches),
                       monitor_of(t->options));
    double value = mean.sum / mean.count;
    bool first = !memory->monitor || strcmp(memory->monitor, monitor_of(t->options)) != 0;
    t->report.best = isfinite(value) && (first || (t->maximise ? value > memory->best : value < memory->best));
    memory->epochs_since_best = t->report.best ? 0 : memory->epochs_since_best + 1;
    if (!t->report.best)
        return true;
    free(memory->monitor);
    memory->monitor = pl_copy_text(monitor_of(t->options));
    memory->best = value;
    return !t->options->best_output || save(t, t->options->best_output, err);
}

static bool train_epoch(trainer *t, pl_error *err)
{
    const pl_train_options *options = t->options;
    pl_summary_free(&t->train);
    pl_summary_free(&t->valid);
    t->report =
        (pl_train_report){.epoch = t->checkpoint->epochs + 1, .total = t->memory.order.examples, .train = &t->train};
    t->epoch_start = pl_seconds();
    if (!train_pass(t, err))
        return false;
    t->report.seconds = pl_seconds() - t->epoch_start;
    bool tracks = options->best_output || options->patience || options->monitor;
    return (!t->validator || validate(t, err)) && (!tracks || track_best(t, err)) &&
           options->after_epoch(options->context, &t->report, err);
}

static bool find_monitored(trainer *t, pl_error *err)
{
    const pl_model *model = t->checkpoint->model;
    const char *name = monitor_of(t->options);
    bool said = !strncmp(name, "min:", strlen("min:")) || !strncmp(name, "max:", strlen("max:"));
    const char *bare = said ? name + strlen("min:") : name;
    t->monitored = (int32_t)model->metrics.count - 1;
    while (t->monitored >= 0 && strcmp(model->metrics.at[t->monitored], bare) != 0)
        t->monitored--;
    t->maximise = said ? name[1] == 'a' : t->monitored >= 0;
    return t->monitored >= 0 || !strcmp(bare, "loss") || pl_fail(err, "--monitor: the model has no metric '%s'", bare);
}

static bool turned(pl_switch request, bool before)
{
    return request == PL_KEEP_SETTING ? before : request == PL_TURN_ON;
}

/* An interrupted epoch goes on only if its batches are the same. Otherwise it starts again. */
static bool open_batches(trainer *t, pl_error *err)
{
    const pl_train_options *options = t->options;
    pl_train_order before = t->memory.order;
    pl_train_order *order = &t->memory.order;
    if (options->batch || options->max_calls) {
        order->batch = options->batch;
        order->max_calls = options->max_calls;
    }
    order->seed = options->seed < 0 ? before.seed : options->seed;
    order->shuffle = turned(options->shuffle, before.shuffle);
    order->by_length = turned(options->by_length, before.by_length);
    pl_batch_options batching = {.size = order->batch, .max_calls = order->max_calls, .repeated = true};
    if (options->valid_count && !(t->valid_batches = pl_batches_open(options->valid_paths, options->valid_count,
                                                                     "traces plans", &batching, err)))
        return false;
    batching.shuffle = order->shuffle;
    batching.by_length = order->by_length;
    batching.seed = (uint64_t)order->seed;
    if (!(t->batches = pl_batches_open(options->paths, options->path_count, "traces plans", &batching, err)))
        return false;
    order->examples = pl_batches_examples(t->batches);
    if (order->seed != before.seed || order->batch != before.batch || order->max_calls != before.max_calls ||
        order->examples != before.examples || order->shuffle != before.shuffle ||
        order->by_length != before.by_length) {
        t->checkpoint->batches_into_epoch = 0;
        pl_journal_clear(&t->memory.journal);
    }
    return true;
}

static bool open_sessions(trainer *t, pl_error *err)
{
    pl_session_options options = t->options->session;
    options.seed = (uint64_t)t->memory.order.seed;
    if (t->valid_batches && !(t->validator = pl_session_open(t->checkpoint, t->valid_batches, &options, err)))
        return false;
    options.engine.training = options.engine.backward = options.engine.skip_frozen = true;
    if (!(t->session = pl_session_open(t->checkpoint, t->batches, &options, err)))
        return false;
    t->session->after_stretch = train_stretch;
    t->session->context = t;
    t->session->journal = &t->memory.journal;
    return true;
}

bool pl_train(pl_checkpoint *checkpoint, const pl_train_options *options, pl_error *err)
{
    trainer t = {.checkpoint = checkpoint, .options = options};
    int64_t first_step = checkpoint->steps;
    bool ok = pl_train_memory_read(&t.memory, checkpoint, err) && find_monitored(&t, err) && open_batches(&t, err) &&
              open_sessions(&t, err);
    bool patient = true;
    for (int64_t epoch = 0; ok && patient && epoch < options->epochs && !*options->stop; epoch++) {
        ok = train_epoch(&t, err);
        patient = !options->patience || t.memory.epochs_since_best < options->patience;
    }
    ok |= t.stopped;
    if (t.session && !pl_engine_fetch_weights(t.session->engine, checkpoint, err)) {
        checkpoint->steps = first_step; /* the device has lost what it learnt */
        ok = false;
    }
    pl_session_free(t.session); /* before saving, which needs memory of its own */
    pl_session_free(t.validator);
    pl_batches_free(t.batches);
    pl_batches_free(t.valid_batches);
    pl_table_free(&t.batch);
    pl_summary_free(&t.train);
    pl_summary_free(&t.valid);
    pl_train_memory_write(&t.memory, checkpoint);
    pl_train_memory_free(&t.memory);
    return ok && pl_checkpoint_save(checkpoint, options->output, err);
}
