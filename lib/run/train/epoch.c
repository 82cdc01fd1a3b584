/* One pass over the training data. */
#include "base/clock.h"
#include "run/lanes.h"
#include "run/train/trainer.h"

#include <inttypes.h>

enum { STATUS_DOUBLES = sizeof(pl_share_status) / sizeof(double) };

static void add_summary(pl_trainer *t, pl_summary *sum, const pl_summary *more)
{
    t->packed.count = 0;
    pl_summary_pack(&t->packed, more);
    pl_summary_add_packed(sum, t->checkpoint->model, t->packed.at, t->packed.count);
}

static bool is_due(const pl_trainer *t, int64_t every)
{
    return t->stepped && every && t->checkpoint->steps % every == 0;
}

static void update_report(pl_trainer *t)
{
    const pl_train_epoch *epoch = &t->state.epoch;
    t->report.rate = epoch->rate;
    t->report.bytes_per_step = epoch->bytes / PL_MAX(epoch->steps, 1);
    t->report.train = &epoch->summary;
    t->report.seconds = pl_seconds() - t->epoch_start;
}

/* The places at which a run can be resumed. Fails, with `ending` set, if it is to end here. */
static bool after_step(pl_trainer *t, pl_error *err)
{
    const pl_train_options *options = t->options;
    update_report(t);
    if (!t->ranks->rank && options->progress)
        options->progress(options->context, &t->report);
    bool validates = is_due(t, options->valid_every) && t->report.done < t->report.total; /* the epoch's end will */
    if (validates || is_due(t, options->log_every)) {
        pl_summary recent = t->state.epoch.recent;
        t->state.epoch.recent = (pl_summary){0};
        bool ok = pl_trainer_report(t, &recent, validates, err);
        pl_summary_free(&recent);
        if (!ok)
            return false;
    }
    pl_ranks_poll(t->ranks);
    bool ends = t->ranks->stop || pl_trainer_out_of_patience(t);
    if (!ends && !is_due(t, options->save_every))
        return true;
    if (!pl_trainer_gather_journal(t, err))
        return false;
    t->ending = ends;
    return !ends && pl_trainer_save(t, options->output, true, err);
}

static bool take_step(pl_trainer *t, pl_session *session, int64_t examples, pl_error *err)
{
    pl_train_epoch *epoch = &t->state.epoch;
    if (t->ranks->count > 1 && !pl_ranks_sum_gradients(t->ranks, &t->gradients, &t->spare, &epoch->bytes, err))
        return false;
    t->report.loss = t->stretch.loss / (double)examples;
    epoch->rate = pl_optimizer_rate(t->checkpoint);
    epoch->steps++;
    return pl_session_update(session, t->checkpoint, examples, err);
}

/* Makes `stretch` the sum over the ranks, and `*all` that of their statuses. */
static bool exchange_stretch(pl_trainer *t, pl_share_status *all, pl_error *err)
{
    t->packed.count = 0;
    memcpy(pl_extend(&t->packed, STATUS_DOUBLES), &t->status, sizeof t->status);
    pl_summary_pack(&t->packed, &t->stretch);
    pl_summary_clear(&t->stretch);
    t->status.truncated = false;
    if (!pl_ranks_exchange(t->ranks, t->batch_tag, t->packed.at, t->packed.count * sizeof(double), err))
        return false;
    t->shares.count = 0;
    pl_each(message, &t->ranks->messages) {
        const double *doubles = (const void *)message->at;
        pl_share_status status;
        memcpy(&status, doubles, sizeof status);
        pl_push(&t->shares, status.examples);
        all->examples += status.examples;
        all->skipped += status.skipped;
        all->lookups += status.lookups;
        all->unknown += status.unknown;
        all->truncated += status.truncated;
        pl_summary_add_packed(&t->stretch, t->checkpoint->model, doubles + STATUS_DOUBLES,
                              message->length / sizeof(double) - STATUS_DOUBLES);
    }
    return true;
}

static void add_status(pl_summary *summary, const pl_share_status *all)
{
    summary->skipped += all->skipped;
    summary->lookups += all->lookups;
    summary->unknown += all->unknown;
}

static void finish_batch(pl_trainer *t, const pl_share_status *all)
{
    pl_train_epoch *epoch = &t->state.epoch;
    add_summary(t, &epoch->summary, &epoch->batch);
    pl_summary_clear(&epoch->batch);
    epoch->summary.examples += all->examples;
    add_status(&epoch->summary, all);
    add_status(&epoch->recent, all);
    while (epoch->examples_by_rank.count < t->shares.count)
        pl_push(&epoch->examples_by_rank, 0);
    for (size_t rank = 0; rank < t->shares.count; rank++)
        epoch->examples_by_rank.at[rank] += t->shares.at[rank];
    t->checkpoint->batches_into_epoch++;
}

/* Every rank comes here once for each stretch of the whole batch, even if its own share has ended. */
static bool end_stretch(pl_trainer *t, pl_session *session, pl_error *err)
{
    pl_train_epoch *epoch = &t->state.epoch;
    pl_share_status all = {0};
    bool truncated = t->status.truncated;
    if (!exchange_stretch(t, &all, err))
        return false;
    t->stepped = t->stretch.loss_terms > 0;
    if (t->stepped && !take_step(t, session, all.examples, err))
        return false;
    add_summary(t, &epoch->batch, &t->stretch);
    if (t->options->log_every || t->options->valid_every) {
        t->stretch.examples = all.examples;
        add_summary(t, &epoch->recent, &t->stretch);
    }
    pl_summary_clear(&t->stretch);
    t->more = all.truncated;
    if (!t->more)
        finish_batch(t, &all);
    else if (!truncated) /* the session has done so for a share that goes on */
        pl_journal_commit(&t->state.journal);
    bool ok = !t->more || after_step(t, err);
    pl_rescue_allow(t->ranks->rescue, true);
    return ok;
}

static void count_share(pl_trainer *t, const pl_session *session)
{
    pl_summary counts = {0};
    pl_summary_count(&counts, &session->results);
    t->status = (pl_share_status){counts.examples, counts.skipped, counts.lookups, counts.unknown, false};
}

bool pl_trainer_end_stretch(pl_session *session, void *trainer, pl_error *err)
{
    pl_trainer *t = trainer;
    if (session->stretch_losses && !pl_session_losses_finite(session, err))
        return pl_fail_in(err, "step %" PRId64, t->checkpoint->steps + 1);
    count_share(t, session);
    t->status.truncated = session->truncated;
    pl_summary_take(&t->stretch, &session->results);
    return end_stretch(t, session, err);
}

bool pl_trainer_run_share(pl_trainer *t, pl_session *session, const pl_batches *batches, const pl_table *batch,
                          bool *ran, pl_error *err)
{
    const pl_table *share = pl_ranks_share(t->ranks, batch, err);
    *ran = share && share->examples;
    if (!*ran)
        return share;
    pl_rescue_allow(t->ranks->rescue, true);
    bool ok = pl_session_run(session, batches, share, err);
    pl_rescue_allow(t->ranks->rescue, false);
    return ok;
}

static bool train_batch(void *trainer, pl_session *session, const pl_table *batch, pl_error *err)
{
    pl_trainer *t = trainer;
    if (t->batches_passed++ < t->checkpoint->batches_into_epoch) {
        t->report.done += (int64_t)batch->examples;
        return true;
    }
    t->batch_tag = pl_table_bytes(batch);
    t->status = (pl_share_status){0};
    t->more = true;
    bool ran;
    bool ok = pl_trainer_run_share(t, session, t->options->train, batch, &ran, err);
    if (ok && ran)
        count_share(t, session);
    else if (ok)
        pl_journal_rewind(&t->state.journal); /* its entries are the other ranks' to keep */
    while (ok && t->more)
        ok = end_stretch(t, session, err);
    pl_rescue_allow(t->ranks->rescue, false);
    if (!t->ending) /* after a failure, the batch starts again from the last good weights */
        pl_journal_clear(&t->state.journal);
    t->report.done += ok ? (int64_t)batch->examples : 0;
    return ok && after_step(t, err);
}

/* A slope of zero may also mean that an earlier run has found a minimum. */
static bool check_learning(const pl_trainer *t, pl_error *err)
{
    const pl_summary *summary = &t->state.epoch.summary;
    const pl_optimizer *optimizer = &t->checkpoint->optimizer;
    if (!summary->loss_terms)
        return pl_fail(err, "%s: %s, so there is nothing to train on", pl_batches_name(t->options->train),
                       summary->examples  ? "no example gives a loss (are the labels missing, or the `loss` statement?)"
                       : summary->skipped ? "every example is bad"
                                          : "there are no examples");
    if (optimizer->had_slope || (optimizer->had_gradients && t->first_step))
        return true;
    return pl_fail(err,
                   "no weight could change: the loss has no gradient for any parameter that is not frozen. None passes "
                   "through float(), int(), argmax, a comparison or stop_gradient%s",
                   optimizer->had_gradients ? ", or a product with weights that are all zero" : "");
}

/* Validation sees the epoch as finished, and so does the best checkpoint. */
static bool end_epoch(pl_trainer *t, pl_error *err)
{
    pl_checkpoint *checkpoint = t->checkpoint;
    update_report(t);
    t->report.ends_epoch = true;
    t->ended_batches = checkpoint->batches_into_epoch;
    checkpoint->batches_into_epoch = 0;
    checkpoint->epochs++;
    if (!pl_trainer_report(t, &t->state.epoch.summary, true, err))
        return false;
    t->ended_batches = 0;
    pl_train_restart_epoch(&t->state, checkpoint);
    return true;
}

bool pl_trainer_run_epoch(pl_trainer *t, pl_error *err)
{
    bool resumed = t->checkpoint->batches_into_epoch || t->state.journal.stretches;
    t->report = (pl_train_report){.epoch = t->checkpoint->epochs + 1,
                                  .total = t->state.order.examples,
                                  .examples_by_rank = &t->state.epoch.examples_by_rank,
                                  .trainer = t};
    t->batches_passed = 0;
    t->epoch_start = pl_seconds();
    pl_lane_work work = {.run = train_batch, .context = t, .one_thread = t->ranks->count > 1};
    return pl_batches_rewind(t->options->train, t->checkpoint->epochs, err) &&
           pl_run_lanes(t->session, t->options->train, &work, err) && pl_engine_finish_step(t->session->engine, err) &&
           (resumed || check_learning(t, err)) && end_epoch(t, err);
}
