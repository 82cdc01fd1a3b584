/* Validation, the best checkpoint and reports. */
#include "base/clock.h"
#include "base/hash.h"
#include "run/lanes.h"
#include "run/train/trainer.h"

#include <math.h>

static bool add_results(void *context, pl_session *session, pl_str text, bool idle, pl_error *err)
{
    (void)text, (void)idle, (void)err;
    pl_trainer *t = context;
    pl_summary_add(&t->valid, &session->results);
    return true;
}

static bool validate_share(void *context, pl_session *session, const pl_table *batch, pl_error *err)
{
    pl_trainer *t = context;
    bool ran;
    return pl_trainer_run_share(t, session, t->options->valid, batch, &ran, err) &&
           (!ran || add_results(t, session, (pl_str){0}, false, err));
}

static bool validate(pl_trainer *t, pl_error *err)
{
    pl_lane_work work = {.deliver = add_results, .context = t};
    if (t->ranks->count > 1)
        work = (pl_lane_work){.run = validate_share, .context = t, .one_thread = true};
    pl_summary_free(&t->valid);
    pl_session_weights_changed(t->validator);
    if (!pl_trainer_fetch_weights(t, err) || !pl_batches_rewind(t->options->valid, 0, err) ||
        !pl_run_lanes(t->validator, t->options->valid, &work, err))
        return false;
    t->packed.count = 0;
    pl_summary_pack(&t->packed, &t->valid);
    if (!pl_ranks_exchange(t->ranks, PL_VALIDATION_TAG, t->packed.at, t->packed.count * sizeof(double), err))
        return false;
    pl_summary_free(&t->valid);
    pl_each(message, &t->ranks->messages)
        pl_summary_add_packed(&t->valid, t->checkpoint->model, (const void *)message->at,
                              message->length / sizeof(double));
    t->report.valid = &t->valid;
    return true;
}

static const char *monitored_name(const pl_trainer *t)
{
    return t->score ? t->score->name : "loss";
}

static uint64_t basis_of(const pl_trainer *t)
{
    const pl_batches *judged = t->options->valid ? t->options->valid : t->options->train;
    pl_bytes text = {0};
    pl_printf(&text, "%s %s %s ", t->options->valid ? "valid" : "train", t->maximise ? "max" : "min",
              monitored_name(t));
    pl_source_put_json(&text, &t->checkpoint->model->source);
    uint64_t hash = pl_hash_step(pl_batches_hash(judged), pl_hash_bytes(text.at, text.count));
    pl_release(&text);
    return hash | 1;
}

static bool beats(const pl_trainer *t, double score, const pl_train_best *best)
{
    return isfinite(score) && (!best->basis || (t->maximise ? score > best->score : score < best->score));
}

static bool find_monitored(pl_trainer *t, pl_error *err)
{
    const pl_model *model = t->checkpoint->model;
    const char *name = t->options->monitor ? t->options->monitor : "loss";
    bool said = !strncmp(name, "min:", strlen("min:")) || !strncmp(name, "max:", strlen("max:"));
    const char *bare = said ? name + strlen("min:") : name;
    int32_t score = pl_score_find(model, bare);
    t->score = score < 0 ? NULL : &model->scores.at[score];
    t->maximise = said ? name[1] == 'a' : score >= 0;
    return t->score || !strcmp(bare, "loss") || pl_fail(err, "--monitor: the model has no metric '%s'", bare);
}

bool pl_trainer_start_monitor(pl_trainer *t, pl_error *err)
{
    const pl_train_options *options = t->options;
    pl_train_best *best = &t->state.best;
    if (!options->best_output && !options->patience && !options->monitor)
        return true;
    if (!find_monitored(t, err))
        return false;
    t->basis = basis_of(t);
    if (best->basis != t->basis)
        *best = (pl_train_best){0};
    if (!t->state.unfinished && pl_trainer_out_of_patience(t)) /* that run has ended, and this is another try */
        best->misses = 0;
    /* A file that lacks the best so far gets the best of this run. */
    t->saved = t->ranks->rank ? (pl_train_best){0} : pl_train_best_in(options->best_output);
    if (t->saved.basis != best->basis || t->saved.misses)
        t->saved = (pl_train_best){0};
    return true;
}

bool pl_trainer_out_of_patience(const pl_trainer *t)
{
    return t->options->patience && t->state.best.misses >= t->options->patience;
}

static bool keep_best(pl_trainer *t, const pl_summary *summary, pl_error *err)
{
    double score = pl_summary_loss(summary);
    bool given = t->score ? pl_summary_score(summary, t->checkpoint->model, t->score, &score) : summary->loss_terms > 0;
    if (!given)
        return pl_fail(err, "%s: no example gives a value for %s",
                       pl_batches_name(t->validator ? t->options->valid : t->options->train), monitored_name(t));
    pl_train_best reached = {t->basis, score, 0};
    t->report.best = beats(t, score, &t->state.best);
    if (t->report.best)
        t->state.best = reached;
    else
        t->state.best.misses++;
    if (!t->options->best_output)
        return true;
    if (!pl_trainer_gather_journal(t, err))
        return false;
    if (!t->report.best && !beats(t, score, &t->saved))
        return true;
    pl_train_best line = t->state.best;
    t->state.best = t->saved = reached; /* the file tells its own score */
    bool ok = pl_trainer_save(t, t->options->best_output, false, err);
    t->state.best = line;
    return ok;
}

bool pl_trainer_report(pl_trainer *t, const pl_summary *train, bool evaluates, pl_error *err)
{
    const pl_train_options *options = t->options;
    double start = pl_seconds();
    t->report.seconds = start - t->epoch_start;
    t->report.train = train;
    t->report.valid = NULL;
    t->report.best = false;
    if (evaluates && t->validator && !validate(t, err))
        return false;
    bool judges = evaluates && t->basis && (t->validator || !t->state.epoch.lacking);
    if (judges && !keep_best(t, t->validator ? &t->valid : train, err))
        return false;
    bool ok = t->ranks->rank || !options->report || options->report(options->context, &t->report, err);
    t->epoch_start += pl_seconds() - start;
    return ok;
}
