/* Starts a run where the last one left off, saves it, and ends it. */
#include "base/hash.h"
#include "run/train/trainer.h"

#include <sys/stat.h>

bool pl_trainer_gather_journal(pl_trainer *t, pl_error *err)
{
    pl_journal_floats own = {0};
    t->entries.count = 0;
    if (!t->state.journal.stretches)
        return true;
    pl_journal_put(&t->state.journal, &own);
    bool ok = pl_ranks_exchange(t->ranks, PL_JOURNAL_TAG, own.at, own.count * sizeof(float), err);
    for (int rank = 0; ok && rank < t->ranks->count; rank++)
        pl_append(&t->entries, t->ranks->messages.at[rank].at, t->ranks->messages.at[rank].length / sizeof(float));
    pl_release(&own);
    return ok;
}

bool pl_trainer_fetch_weights(pl_trainer *t, pl_error *err)
{
    return pl_engine_finish_step(t->session->engine, err) &&
           pl_engine_fetch_weights(t->session->engine, t->checkpoint, err);
}

static void write_state(pl_trainer *t, bool unfinished)
{
    pl_train_state state = t->state;
    state.unfinished = unfinished;
    if (!t->checkpoint->batches_into_epoch && !t->state.journal.stretches)
        state.epoch = (pl_train_epoch){0};
    pl_train_state_write(&state, t->state.journal.stretches ? &t->entries : NULL, t->checkpoint);
}

bool pl_trainer_save(pl_trainer *t, const char *path, bool unfinished, pl_error *err)
{
    if (t->ranks->rank || !path)
        return true;
    if (!pl_trainer_fetch_weights(t, err))
        return false;
    write_state(t, unfinished);
    return pl_checkpoint_save(t->checkpoint, path, err);
}

bool pl_train_save_at(const pl_train_report *report, const char *path, pl_error *err)
{
    return pl_trainer_gather_journal(report->trainer, err) &&
           pl_trainer_save(report->trainer, path, !report->ends_epoch, err);
}

/* Goes back to the last place that needs no other rank's journal, and that leaves no report out. */
static void step_back(pl_trainer *t)
{
    t->state.journal.stretches = 0;
    if (!t->ended_batches)
        return;
    t->checkpoint->epochs--;
    t->checkpoint->batches_into_epoch = t->ended_batches;
    t->ended_batches = 0;
}

static bool rescue(void *trainer, pl_error *err)
{
    pl_checkpoint checkpoint = *((pl_trainer *)trainer)->checkpoint;
    pl_trainer t = *(pl_trainer *)trainer;
    t.checkpoint = &checkpoint;
    checkpoint.training = NULL;
    step_back(&t);
    write_state(&t, true);
    bool ok = pl_checkpoint_save(&checkpoint, t.options->output, err);
    free(checkpoint.training);
    return ok;
}

static bool turned(pl_switch request, bool before)
{
    return request == PL_KEEP_SETTING ? before : request == PL_TURN_ON;
}

static bool same_data(const pl_train_order *before, const pl_train_order *now)
{
    return before->examples == now->examples && (!before->data || before->data == now->data);
}

static pl_train_order choose_order(const pl_trainer *t)
{
    const pl_train_options *options = t->options;
    pl_train_order order = t->state.order;
    pl_batch_options planned = {0};
    order.examples = pl_batches_examples(options->train);
    order.data = pl_batches_hash(options->train);
    bool resumes = t->state.unfinished && same_data(&t->state.order, &order);
    if (options->batch || options->max_calls) {
        order.batch = options->batch;
        order.max_calls = options->max_calls;
    } else if (!resumes && pl_batches_planned(options->train, &planned)) {
        order.batch = planned.size;
        order.max_calls = planned.max_calls;
        order.by_length = planned.by_length;
    }
    order.seed = options->seed < 0 ? order.seed : options->seed;
    order.shuffle = turned(options->shuffle, order.shuffle);
    order.by_length = turned(options->by_length, order.by_length);
    return order;
}

/* An interrupted epoch goes on only if its batches are the same. Otherwise it starts again. */
static void cut_batches(pl_trainer *t)
{
    pl_train_order before = t->state.order;
    pl_train_order order = t->state.order = choose_order(t);
    if (!same_data(&before, &order) || order.seed != before.seed || order.batch != before.batch ||
        order.max_calls != before.max_calls || order.shuffle != before.shuffle || order.by_length != before.by_length)
        pl_train_restart_epoch(&t->state, t->checkpoint);
    pl_batch_options batching = {.size = order.batch, .max_calls = order.max_calls, .repeated = true};
    if (t->options->valid)
        pl_batches_recut(t->options->valid, &batching);
    batching.shuffle = order.shuffle;
    batching.by_length = order.by_length;
    batching.seed = (uint64_t)order.seed;
    pl_batches_recut(t->options->train, &batching);
}

/* A run that was stopped goes on as it would have, even where its schedule had ended. */
static bool start_schedule(pl_trainer *t, pl_error *err)
{
    pl_optimizer *optimizer = &t->checkpoint->optimizer;
    bool resumes = t->state.unfinished && pl_optimizer_schedule_finished(t->checkpoint);
    if (!t->options->epochs)
        return true;
    if (optimizer->schedule_repeated && !resumes)
        pl_optimizer_restart_schedule(t->checkpoint);
    optimizer->schedule_repeated = optimizer->had_gradients = optimizer->had_slope = false;
    return resumes || pl_optimizer_can_learn(t->checkpoint, err);
}

static bool open_sessions(pl_trainer *t, pl_error *err)
{
    pl_session_options options = t->options->session;
    options.seed = (uint64_t)t->state.order.seed;
    options.replan |= t->ranks->count > 1; /* a stored plan is for a whole batch */
    if (t->options->valid && !(t->validator = pl_session_open(t->checkpoint, t->options->valid, &options, err)))
        return false;
    if (t->validator)
        t->validator->needs_finite_losses = true;
    options.engine.training = options.engine.backward = options.engine.skip_frozen = true;
    if (!(t->session = pl_session_open(t->checkpoint, t->options->train, &options, err)))
        return false;
    t->session->reverses = true;
    t->session->gradients = t->ranks->count > 1 ? &t->gradients : NULL;
    t->session->after_stretch = pl_trainer_end_stretch;
    t->session->context = t;
    t->session->journal = &t->state.journal;
    return true;
}

/* Of all that decides which steps are taken, and when the ranks wait for each other. */
static uint64_t fingerprint(const pl_trainer *t)
{
    const pl_checkpoint *checkpoint = t->checkpoint;
    const pl_train_options *options = t->options;
    const pl_train_order *order = &t->state.order;
    const int64_t numbers[] = {checkpoint->steps,    checkpoint->batches_into_epoch,
                               order->seed,          order->batch,
                               order->max_calls,     (int64_t)order->data,
                               order->shuffle,       order->by_length,
                               options->epochs,      options->patience,
                               options->valid_every, (int64_t)t->basis};
    pl_bytes text = {0};
    pl_optimizer_put(&text, checkpoint);
    pl_put(&text, (pl_str){(const char *)numbers, sizeof numbers});
    uint64_t hash = pl_hash_step(pl_checkpoint_hash(checkpoint), pl_hash_bytes(text.at, text.count));
    pl_release(&text);
    return hash;
}

/* The last rank stands in for the first, as it is the least likely to be lost with it. */
static bool start_together(pl_trainer *t, pl_error *err)
{
    pl_ranks *ranks = t->ranks;
    const char *output = t->options->output;
    if (!t->state.journal.entries.count) /* the first release's journal cannot be divided among ranks */
        pl_journal_clear(&t->state.journal);
    pl_gradients_init(&t->gradients, t->checkpoint->model);
    pl_gradients_init(&t->spare, t->checkpoint->model);
    if (!pl_ranks_exchange(ranks, fingerprint(t), NULL, 0, err))
        return false;
    struct stat status;
    bool replaceable = output && (stat(output, &status) || S_ISREG(status.st_mode));
    if (!replaceable || !ranks->request || !ranks->end_copy || (ranks->rank != 0 && ranks->rank != ranks->count - 1))
        return true;
    return (ranks->rescue = pl_rescue_start(rescue, t, ranks->request, ranks->end_copy, err));
}

static bool start(pl_trainer *t, pl_error *err)
{
    if (!pl_train_state_read(&t->state, t->checkpoint, err))
        return false;
    cut_batches(t);
    return open_sessions(t, err) && pl_trainer_start_monitor(t, err) && start_schedule(t, err) &&
           (t->ranks->count == 1 || start_together(t, err));
}

/* Leaves all that a later run needs in the checkpoint. */
static bool wind_up(pl_trainer *t, bool ok, pl_error *err)
{
    if (!pl_engine_finish_step(t->session->engine, err))
        ok = false;
    if (!pl_engine_fetch_weights(t->session->engine, t->checkpoint, err)) {
        t->checkpoint->steps = t->first_step; /* the device has lost what it learnt */
        ok = false;
    }
    ok = pl_ranks_agree(t->ranks, ok, err);
    if (!ok)
        step_back(t);
    write_state(t, !ok || t->ranks->stop);
    return ok;
}

/* After a run of no steps. The first release's journal, which has no entries, cannot be written again. */
static void leave_as_found(pl_trainer *t)
{
    bool begun = t->checkpoint->batches_into_epoch || t->state.journal.stretches;
    pl_journal_put(&t->state.journal, &t->entries);
    if (t->entries.count || !t->state.journal.stretches)
        write_state(t, t->state.unfinished && (t->ranks->stop || (begun && !pl_trainer_out_of_patience(t))));
}

static void end_rescue(pl_ranks *ranks)
{
    pl_rescue_end(ranks->rescue);
    ranks->rescue = NULL;
}

static bool save_at_last(pl_trainer *t, bool ok, pl_error *err)
{
    pl_ranks *ranks = t->ranks;
    if (ranks->stop) /* every rank was there to hear of the request, so rank 0 alone saves */
        end_rescue(ranks);
    ok = pl_ranks_agree(ranks, ok, err) &&
         (ranks->rank || !t->options->output || pl_checkpoint_save(t->checkpoint, t->options->output, err));
    ok = pl_ranks_agree(ranks, ok, err);
    end_rescue(ranks);
    return ok;
}

bool pl_train(pl_checkpoint *checkpoint, const pl_train_options *options, pl_error *err)
{
    pl_ranks alone = {.count = 1};
    pl_trainer t = {.checkpoint = checkpoint,
                    .options = options,
                    .ranks = options->ranks ? options->ranks : &alone,
                    .first_step = checkpoint->steps};
    t.ranks->request = options->stop;
    bool ok = start(&t, err);
    bool began = false;
    for (int64_t left = options->epochs; ok && left && !t.ranks->stop && !pl_trainer_out_of_patience(&t); left--) {
        began = true;
        ok = pl_trainer_run_epoch(&t, err);
        if (left > 1)
            pl_ranks_poll(t.ranks);
    }
    ok |= t.ending;
    if (began)
        ok = wind_up(&t, ok, err);
    else if (ok)
        leave_as_found(&t);
    pl_session_free(t.session); /* before saving, which needs memory of its own */
    pl_session_free(t.validator);
    if (ok && options->best_output && t.state.best.misses && !t.state.best.basis && !t.ranks->stop)
        ok = pl_fail(err, "there is no best checkpoint for %s: the monitored value was never finite",
                     options->best_output);
    ok = save_at_last(&t, ok, err);
    pl_gradients_free(&t.gradients);
    pl_gradients_free(&t.spare);
    pl_summary_free(&t.stretch);
    pl_summary_free(&t.valid);
    pl_release(&t.packed);
    pl_release(&t.entries);
    pl_release(&t.shares);
    pl_train_state_free(&t.state);
    pl_ranks_leave(&alone);
    return ok;
}
