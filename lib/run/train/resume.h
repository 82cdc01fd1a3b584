/* What the training loop stores in a checkpoint, so that a later run goes on as this one would have. */
#ifndef PL_RESUME_H
#define PL_RESUME_H

#include "model/weights/checkpoint.h"
#include "run/journal.h"
#include "run/summary.h"

/* All that decides which batches an epoch has. */
typedef struct {
    int64_t seed, batch, max_calls, examples;
    uint64_t data; /* their hash; 0 if it is not known */
    bool shuffle, by_length;
} pl_train_order;

typedef struct {
    uint64_t basis; /* a hash of the model, the data and what is monitored; 0 if there is no score */
    double score;
    int64_t misses; /* evaluations since */
} pl_train_best;

/* Totals of the epoch at hand, over all ranks. All zeros is one that has not begun. */
typedef struct {
    pl_summary summary; /* of its finished batches */
    pl_summary batch;   /* of the finished stretches of the next */
    pl_summary recent;  /* of the steps since the last report. An example counts at each step that it is part of */
    pl_longs examples_by_rank;
    int64_t steps, bytes;
    double rate;  /* of the last step */
    bool lacking; /* it was begun by a release that did not store these */
} pl_train_epoch;

typedef struct {
    pl_train_order order;
    pl_train_best best;
    pl_train_epoch epoch;
    bool unfinished;    /* the run had more to do */
    pl_journal journal; /* of a batch that was stopped between two stretches */
} pl_train_state;

/* A checkpoint that has not been trained gives the defaults. If anything but this loop has changed its weights, the
 * best score and the place in the epoch are void. */
bool pl_train_state_read(pl_train_state *state, pl_checkpoint *checkpoint, pl_error *err);
/* `entries` are the journal's, of all ranks. Without them, a batch that has begun will start again. */
void pl_train_state_write(const pl_train_state *state, const pl_journal_floats *entries, pl_checkpoint *checkpoint);
void pl_train_state_free(pl_train_state *state);

void pl_train_restart_epoch(pl_train_state *state, pl_checkpoint *checkpoint);
/* The best score as of the checkpoint in that file, if there is one to read. */
pl_train_best pl_train_best_in(const char *path);

#endif
