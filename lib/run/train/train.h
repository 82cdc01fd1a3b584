/* The training loop: forward, backward and a step for each batch, with validation after each epoch. It neither prints
 * nor handles signals; its caller hears of it through callbacks, and can ask it to stop. */
#ifndef PL_TRAIN_H
#define PL_TRAIN_H

#include "run/ranks/ranks.h"
#include "run/session.h"

typedef struct {
    int64_t epoch;       /* from 1 */
    int64_t done, total; /* examples of this epoch */
    bool ends_epoch;
    /* Of the epoch so far, or for a report within an epoch, of the steps since the last report. */
    const pl_summary *train;
    const pl_summary *valid; /* or NULL */
    double loss, rate;       /* of the last step; the loss is an example's */
    double seconds;          /* that this run has spent on the epoch's training */
    bool best;
    const pl_longs *examples_by_rank;
    int64_t bytes_per_step;
    void *trainer;
} pl_train_report;

/* For a callback that has the report, with one rank: saves a checkpoint from which the run can be resumed. */
bool pl_train_save_at(const pl_train_report *report, const char *path, pl_error *err);

typedef enum { PL_KEEP_SETTING, PL_TURN_ON, PL_TURN_OFF } pl_switch;

typedef struct {
    pl_batches *train, *valid; /* opened as `repeated`; the loop cuts them. `valid` may be NULL */
    pl_session_options session;
    int64_t epochs;

    /* Where these are 0, or -1 for the seed, the input's plans or else the checkpoint's last settings hold. */
    int64_t seed, batch, max_calls;
    pl_switch shuffle, by_length;

    const char *output, *best_output; /* "-" is standard output; NULL saves nothing */
    const char *monitor;              /* [min:|max:]NAME, where NAME is "loss" or a metric; NULL for the loss */
    int64_t patience;
    int64_t save_every, log_every, valid_every; /* in steps; 0 for never */

    /* All the rest may be NULL. */
    const atomic_int *stop; /* once it is not 0, on any rank, training finishes its step, saves and succeeds */
    pl_ranks *ranks;        /* only rank 0 saves and calls back */
    void (*progress)(void *context, const pl_train_report *report); /* after each step */
    /* After each epoch, and as `log_every` and `valid_every` ask. If it fails, so does training. */
    bool (*report)(void *context, const pl_train_report *report, pl_error *err);
    void *context;
} pl_train_options;

/* Trains, and saves to `output`. If it fails, the checkpoint holds the last good weights and can be saved. */
bool pl_train(pl_checkpoint *checkpoint, const pl_train_options *options, pl_error *err);

/* A line of JSON. */
void pl_train_report_put_json(pl_bytes *line, const pl_train_report *report, const pl_checkpoint *checkpoint);
/* Of the strings that were looked up. */
double pl_unknown_share(const pl_summary *summary);

/* Whether the run that saved the checkpoint was stopped, or had more to do. */
bool pl_train_unfinished(const pl_checkpoint *checkpoint);

#endif
