#include "run/train/train.h"

#include "base/clock.h"
#include "base/hash.h"
#include "run/train/resume.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

typedef struct {
    pl_checkpoint *checkpoint;
    const pl_train_options *options;
    pl_ranks *ranks;
    pl_train_memory memory;
    pl_batches *batches, *valid_batches;
    pl_session *session, *validator;
    pl_gradients gradients, spare; /* only on several ranks: the engine of a lone process keeps its own */
    pl_table batch, valid_batch;
    pl_vote vote; /* this rank's, on the batch at hand */
    pl_longs examples_by_rank;
    pl_summary train, valid;
    pl_train_report report;
    double epoch_start, batch_loss;
    int32_t monitored; /* a metric, or -1 for the loss */
    bool maximise;
    bool unfinished; /* some rank has another stretch of the batch to run */
    bool stopped;
} trainer;

static bool save(trainer *t, const char *path, pl_error *err)
{
    pl_train_memory_write(&t->memory, t->checkpoint);
    return t->ranks->rank || (pl_engine_finish_step(t->session->engine, err) &&
                              pl_engine_fetch_weights(t->session->engine, t->checkpoint, err) &&
                              pl_checkpoint_save(t->checkpoint, path, err));
}

static void report_step(trainer *t)
{
    t->report.seconds = pl_seconds() - t->epoch_start;
    if (!t->ranks->rank)
        t->options->after_step(t->options->context, &t->report);
}

/* The points at which a run can be resumed. Fails, with `stopped` set, if it is to end here. */
static bool pause_point(trainer *t, bool stepped, pl_error *err)
{
    const pl_train_options *options = t->options;
    report_step(t);
    t->stopped = t->ranks->stop;
    if (t->stopped)
        return false;
    return !stepped || !options->save_every || t->checkpoint->steps % options->save_every ||
           save(t, options->output, err);
}

static bool take_step(trainer *t, double loss, pl_error *err)
{
    int64_t examples = (int64_t)t->batch.examples;
    t->report.loss = (loss - t->batch_loss) / (double)examples;
    t->batch_loss = loss;
    t->report.rate = pl_optimizer_rate(t->checkpoint);
    if (t->ranks->count == 1)
        return pl_engine_start_step(t->session->engine, t->checkpoint, examples, err);
    pl_ranks_sum_gradients(t->ranks, &t->gradients, &t->spare);
    bool ok = pl_optimizer_step(t->checkpoint, &t->gradients, examples, t->session->options.engine.pool, err);
    pl_engine_weights_changed(t->session->engine);
    pl_gradients_clear(&t->gradients);
    return ok;
}

/* Every rank comes here once for each stretch of the whole batch, even if its own share has ended. */
static bool end_stretch(trainer *t, pl_error *err)
{
    pl_vote all = t->vote;
    t->vote.steps = t->vote.more = false;
    if (!pl_ranks_meet(t->ranks, &all, err) || (all.steps && !take_step(t, all.loss, err)))
        return false;
    t->unfinished = all.more;
    if (!t->unfinished)
        return true;
    if (!pause_point(t, all.steps, err))
        return false;
    pl_rescue_allow(t->ranks->rescue, true);
    return true;
}

static bool train_stretch(pl_session *session, void *context, pl_error *err)
{
    trainer *t = context;
    t->vote.steps = session->stretch_losses;
    t->vote.more = session->truncated;
    t->vote.loss = 0;
    pl_each(loss, &session->results.losses)
        t->vote.loss += *loss;
    if (t->vote.steps && !pl_session_losses_finite(session, err))
        return pl_fail_in(err, "step %" PRId64, t->checkpoint->steps + 1);
    return end_stretch(t, err);
}

static bool train_batch(trainer *t, pl_error *err)
{
    int64_t steps = t->checkpoint->steps;
    t->batch_loss = 0;
    t->vote = (pl_vote){.topic = pl_table_bytes(&t->batch)};
    t->unfinished = true;
    bool ok = pl_ranks_run_share(t->ranks, t->session, t->batches, &t->batch, &t->train, err);
    while (ok && t->unfinished)
        ok = end_stretch(t, err);
    if (!t->stopped) /* after a failure, the batch starts again from the last good weights */
        pl_journal_clear(&t->memory.journal);
    if (!ok)
        return false;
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
    if (status < 0 || !pl_engine_finish_step(t->session->engine, err) ||
        !pl_ranks_sum_summary(t->ranks, &t->train, t->checkpoint->model, &t->examples_by_rank, err))
        return false;
    if (!resumed && !t->train.loss_terms)
        return pl_fail(err, "%s: %s, so there is nothing to train on", pl_batches_name(t->batches),
                       t->train.examples ? "no example gives a loss (are the labels missing, or the `loss` statement?)"
                                         : "there are no examples");
    t->checkpoint->batches_into_epoch = 0;
    t->checkpoint->epochs++;
    return true;
}

static bool validate(trainer *t, pl_error *err)
{
    pl_engine_weights_changed(t->validator->engine);
    t->report.valid = &t->valid;
    bool ok =
        pl_engine_fetch_weights(t->session->engine, t->checkpoint, err) && pl_batches_rewind(t->valid_batches, 0, err);
    int status = -1;
    while (ok && (status = pl_batches_next(t->valid_batches, &t->valid_batch, err)) > 0)
        ok = pl_ranks_run_share(t->ranks, t->validator, t->valid_batches, &t->valid_batch, &t->valid, err);
    return status == 0 && pl_ranks_sum_summary(t->ranks, &t->valid, t->checkpoint->model, NULL, err);
}

static const char *monitor_of(const pl_train_options *options)
{
    return options->monitor ? options->monitor : "loss";
}

static bool track_best(trainer *t, pl_error *err)
{
    const pl_summary *summary = t->validator ? &t->valid : &t->train;
    pl_train_memory *memory = &t->memory;
    const pl_model *model = t->checkpoint->model;
    double value = pl_summary_loss(summary);
    bool given = t->monitored < 0 ? summary->loss_terms > 0
                                  : pl_summary_score(summary, model, &model->scores.at[t->monitored], &value);
    if (!given && t->validator)
        return pl_fail(err, "%s: no example gives a value for %s", pl_batches_name(t->valid_batches),
                       monitor_of(t->options));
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
    t->report = (pl_train_report){.epoch = t->checkpoint->epochs + 1,
                                  .total = t->memory.order.examples,
                                  .train = &t->train,
                                  .examples_by_rank = &t->examples_by_rank};
    t->examples_by_rank.count = 0;
    t->ranks->bytes = 0;
    int64_t steps = t->checkpoint->steps;
    t->epoch_start = pl_seconds();
    if (!train_pass(t, err))
        return false;
    t->report.seconds = pl_seconds() - t->epoch_start;
    t->report.bytes_per_step = t->ranks->bytes / PL_MAX(t->checkpoint->steps - steps, 1);
    bool tracks = options->best_output || options->patience || options->monitor;
    if ((t->validator && !validate(t, err)) || (tracks && !track_best(t, err)))
        return false;
    pl_train_memory_write(&t->memory, t->checkpoint); /* for a rescue */
    return t->ranks->rank || options->after_epoch(options->context, &t->report, err);
}

static bool find_monitored(trainer *t, pl_error *err)
{
    const pl_model *model = t->checkpoint->model;
    const char *name = monitor_of(t->options);
    bool said = !strncmp(name, "min:", strlen("min:")) || !strncmp(name, "max:", strlen("max:"));
    const char *bare = said ? name + strlen("min:") : name;
    t->monitored = pl_score_find(model, bare);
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
    options.replan |= t->ranks->count > 1; /* a stored plan is for a whole batch */
    if (t->valid_batches && !(t->validator = pl_session_open(t->checkpoint, t->valid_batches, &options, err)))
        return false;
    options.engine.training = options.engine.backward = options.engine.skip_frozen = true;
    if (!(t->session = pl_session_open(t->checkpoint, t->batches, &options, err)))
        return false;
    t->session->reverses = true;
    t->session->gradients = t->ranks->count > 1 ? &t->gradients : NULL;
    t->session->after_stretch = train_stretch;
    t->session->context = t;
    t->session->journal = t->ranks->count == 1 ? &t->memory.journal : NULL;
    return true;
}

/* Of all that decides which steps are taken. */
static uint64_t fingerprint(const trainer *t)
{
    const pl_checkpoint *checkpoint = t->checkpoint;
    pl_bytes text = {0};
    pl_optimizer_put(&text, checkpoint);
    pl_printf(&text, "%s %" PRId64 " %" PRId64, checkpoint->training, checkpoint->steps, t->options->epochs);
    uint64_t hash = pl_hash_step(pl_checkpoint_hash(checkpoint), pl_hash_bytes(text.at, text.count));
    pl_release(&text);
    return hash;
}

/* The last rank stands in for the first, as it is the least likely to be lost with it. */
static bool start_together(trainer *t, pl_error *err)
{
    pl_ranks *ranks = t->ranks;
    pl_journal_clear(&t->memory.journal); /* it is of a whole batch, which therefore starts again */
    pl_train_memory_write(&t->memory, t->checkpoint);
    pl_gradients_init(&t->gradients, t->checkpoint->model);
    pl_gradients_init(&t->spare, t->checkpoint->model);
    if (!pl_ranks_meet(ranks, &(pl_vote){.topic = fingerprint(t)}, err))
        return false;
    struct stat status;
    bool replaceable = stat(t->options->output, &status) || S_ISREG(status.st_mode);
    if (!replaceable || (ranks->rank != 0 && ranks->rank != ranks->count - 1))
        return true;
    return (ranks->rescue = pl_rescue_start(t->checkpoint, t->options->output, ranks->signal, err));
}

static void end_rescue(pl_ranks *ranks)
{
    pl_rescue_end(ranks->rescue);
    ranks->rescue = NULL;
}

static bool save_at_last(pl_ranks *ranks, const pl_checkpoint *checkpoint, const char *path, bool ok, pl_error *err)
{
    if (ranks->stop) /* every rank was there to hear of the signal, so rank 0 alone saves */
        end_rescue(ranks);
    ok = pl_ranks_agree(ranks, ok, err) && (ranks->rank || pl_checkpoint_save(checkpoint, path, err));
    ok = pl_ranks_agree(ranks, ok, err);
    end_rescue(ranks);
    return ok;
}

bool pl_train(pl_checkpoint *checkpoint, const pl_train_options *options, pl_error *err)
{
    trainer t = {.checkpoint = checkpoint, .options = options, .ranks = options->ranks};
    int64_t first_step = checkpoint->steps;
    bool ok = pl_train_memory_read(&t.memory, checkpoint, err) && find_monitored(&t, err) && open_batches(&t, err) &&
              open_sessions(&t, err) && (t.ranks->count == 1 || start_together(&t, err));
    bool patient = true;
    for (int64_t epoch = 0; ok && patient && epoch < options->epochs && !t.ranks->stop; epoch++) {
        ok = train_epoch(&t, err);
        patient = !options->patience || t.memory.epochs_since_best < options->patience;
    }
    ok |= t.stopped;
    if (t.session && !pl_engine_finish_step(t.session->engine, err)) {
        pl_journal_clear(&t.memory.journal);
        ok = false;
    }
    if (t.session && !pl_engine_fetch_weights(t.session->engine, checkpoint, err)) {
        checkpoint->steps = first_step; /* the device has lost what it learnt */
        ok = false;
    }
    pl_session_free(t.session); /* before saving, which needs memory of its own */
    pl_session_free(t.validator);
    pl_batches_free(t.batches);
    pl_batches_free(t.valid_batches);
    pl_gradients_free(&t.gradients);
    pl_gradients_free(&t.spare);
    pl_table_free(&t.batch);
    pl_table_free(&t.valid_batch);
    pl_release(&t.examples_by_rank);
    pl_summary_free(&t.train);
    pl_summary_free(&t.valid);
    pl_train_memory_write(&t.memory, checkpoint);
    pl_train_memory_free(&t.memory);
    return save_at_last(t.ranks, checkpoint, options->output, ok, err);
}
