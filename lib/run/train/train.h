/* The training loop: forward, backward and a step for each batch, with validation after each epoch. */
#ifndef PL_TRAIN_H
#define PL_TRAIN_H

#include "run/ranks/ranks.h"

typedef struct {
    int64_t epoch;           /* from 1 */
    int64_t done, total;     /* examples of this epoch; those before a resumption are `done` too */
    const pl_summary *train; /* of the batches that this run has finished in the epoch */
    const pl_summary *valid; /* at the end of an epoch, if there is validation */
    double loss;             /* of the last step, for an example */
    double seconds, rate;
    bool best;
    const pl_longs *examples_by_rank; /* this and the next, at the end of an epoch */
    int64_t bytes_per_step;
} pl_train_report;

typedef enum { PL_KEEP_SETTING, PL_TURN_ON, PL_TURN_OFF } pl_switch;

typedef struct {
    const char *const *paths, *const *valid_paths;
    size_t path_count, valid_count;
    pl_session_options session;
    int64_t epochs;

    /* Where these are 0, or -1 for the seed, the checkpoint's last settings hold. */
    int64_t seed, batch, max_calls;
    pl_switch shuffle, by_length;

    const char *output, *best_output;
    const char *monitor; /* [min:|max:]NAME, where NAME is "loss" or a metric; NULL for the loss */
    int64_t patience, save_every;

    pl_ranks *ranks; /* once any has a signal, training saves and ends. Only rank 0 saves and reports */
    void (*after_step)(void *context, const pl_train_report *report);
    bool (*after_epoch)(void *context, const pl_train_report *report, pl_error *err);
    void *context;
} pl_train_options;

/* Trains, and saves to `output`. If it fails, the checkpoint holds the last good weights and can be saved. */
bool pl_train(pl_checkpoint *checkpoint, const pl_train_options *options, pl_error *err);

#endif
