/* What the parts of the training loop share: train.c starts and ends a run, epoch.c runs the batches, and evaluate.c
 * validates, keeps the best and reports. */
#ifndef PL_TRAINER_H
#define PL_TRAINER_H

#include "run/train/resume.h"
#include "run/train/train.h"

/* Of exchanges between the ranks. */
enum { PL_JOURNAL_TAG = 2, PL_VALIDATION_TAG };

/* What a rank says about its share of the batch at the end of each stretch. */
typedef struct {
    int64_t examples, skipped, lookups, unknown;
    int64_t truncated; /* it has another stretch to run */
} pl_share_status;

typedef struct {
    pl_checkpoint *checkpoint;
    const pl_train_options *options;
    pl_ranks *ranks;
    pl_train_state state;
    pl_session *session, *validator;
    bool ending; /* it was asked to stop or is out of patience, so what looks like a failure is none */

    /* The epoch at hand. */
    int64_t first_step;     /* of this run */
    int64_t batches_passed; /* in this run, whether trained on or not */
    int64_t ended_batches;  /* while an epoch that has been counted is still to be reported: its batches; else 0 */
    double epoch_start;
    pl_train_report report;

    /* The batch at hand. */
    uint64_t batch_tag;
    pl_longs shares; /* examples, by rank */
    bool more;       /* some rank has another stretch to run */
    bool stepped;
    pl_share_status status;
    pl_summary stretch;
    pl_doubles packed;
    pl_journal_floats entries;     /* the journal's, of all ranks, as of the last save */
    pl_gradients gradients, spare; /* only on several ranks: the engine of a lone process keeps its own */

    /* What is monitored. */
    const pl_score *score; /* NULL for the loss */
    bool maximise;
    uint64_t basis;      /* see pl_train_best; 0 if nothing is */
    pl_train_best saved; /* what the file of the best checkpoint holds */
    pl_summary valid;
} pl_trainer;

/* train.c. Every rank calls the first, before a save that may fall between two stretches. */
bool pl_trainer_gather_journal(pl_trainer *t, pl_error *err);
bool pl_trainer_save(pl_trainer *t, const char *path, bool unfinished, pl_error *err);
bool pl_trainer_fetch_weights(pl_trainer *t, pl_error *err); /* from a device that keeps its own */

/* epoch.c */
bool pl_trainer_run_epoch(pl_trainer *t, pl_error *err);
bool pl_trainer_end_stretch(pl_session *session, void *trainer, pl_error *err); /* the session's hook */
/* Runs this rank's share of the batch. `*ran` is false if that is empty. */
bool pl_trainer_run_share(pl_trainer *t, pl_session *session, const pl_batches *batches, const pl_table *batch,
                          bool *ran, pl_error *err);

/* evaluate.c */
bool pl_trainer_start_monitor(pl_trainer *t, pl_error *err);
/* Reports on `train`. First, if it `evaluates`, it validates and keeps the best. */
bool pl_trainer_report(pl_trainer *t, const pl_summary *train, bool evaluates, pl_error *err);
bool pl_trainer_out_of_patience(const pl_trainer *t);

#endif
