/* Runs batches for every tool that computes. It cuts a batch into slices, has workers run them forward and backward,
 * and gathers their results and gradients in order. */
#ifndef PL_SESSION_H
#define PL_SESSION_H

#include "batch/loader/batches.h"
#include "run/results.h"
#include "run/slices.h"

/* Steps are short, so more threads than this seldom pay unless the model is large. */
enum { PL_MOST_USUAL_THREADS = 8 };

typedef struct pl_session pl_session;

struct pl_session {
    const pl_checkpoint *checkpoint;
    pl_session_options options;
    pl_worker *worker; /* the first; it changes if memory runs out */
    pl_engine *engine; /* that worker's */

    /* The batch at hand, without the examples that were skipped. */
    pl_graph graph;              /* only its examples and texts */
    PL_VEC(pl_trace_info) infos; /* by example; they borrow from the batch */
    pl_results results;          /* so far */
    bool truncated;              /* another stretch follows this one */
    int64_t stretch_losses;      /* the terms that this one has added to the losses */
    pl_slices slices;
    PL_VEC(pl_history) histories; /* by slice, if it `keeps_history` */
    pl_skipped_list skipped;      /* by its place among the `infos` */

    /* The caller may set these. A hook stops the run by failing. */
    bool reverses;           /* each slice runs backward */
    pl_gradients *gradients; /* for that; NULL keeps them for pl_engine_start_step */
    bool unsliced, keeps_history;
    bool needs_finite_losses; /* where examples are skipped, so is one whose loss is not; `reverses` implies it */
    pl_journal *journal;
    /* Gives a slice its seeds, which otherwise are its losses. It may run in several threads at once. */
    bool (*seed)(pl_worker *worker, void *context, pl_error *err);
    /* Sees each slice in order, after its backward pass. */
    bool (*after_slice)(pl_worker *worker, void *context, pl_error *err);
    /* Sees each stretch once all the slices have run it, on the caller's thread. */
    bool (*after_stretch)(pl_session *session, void *context, pl_error *err);
    void *context;

    PL_VEC(pl_worker *) workers;
    bool in_lane; /* the other workers are busy with other batches */
    const pl_table *batch, *prepared;
    pl_table good; /* stands in for a batch that had bad examples */
    PL_VEC(pl_emit) emits;
};

/* Borrows the checkpoint, which must hold the model that the batches were traced with, and the options' pool.
 * Plans that were made under the policy `none` are followed to the letter. `batches` may be NULL. */
pl_session *pl_session_open(const pl_checkpoint *checkpoint, const pl_batches *batches,
                            const pl_session_options *options, pl_error *err);
/* A session like this one, for whole batches on another thread. It borrows the worker of that number, from 1. */
pl_session *pl_session_lane(pl_session *session, size_t number, pl_error *err);
void pl_session_free(pl_session *session);

/* Runs the batch that `batches` has just given, or any table of traces if that is NULL. If memory runs out on the CPU,
 * it tries smaller slices. */
bool pl_session_run(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_error *err);
/* For training on a GPU, while another lane has the card: does the host's share of running this batch next, as far as
 * that needs no weights. `rng` has what the checkpoint's counts will probably be by then. */
void pl_session_prepare(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_rng_state rng);
/* A run reports the examples that it skips, except in a lane, which calls this in its turn. */
void pl_session_report_skipped(const pl_session *session);

/* One optimiser step on the gradients of this many examples, which it then clears. On a GPU it may only have begun; see
 * pl_engine_start_step. `checkpoint` is the session's own. A failure names the example and the cell to blame. */
bool pl_session_update(pl_session *session, pl_checkpoint *checkpoint, int64_t examples, pl_error *err);
/* Call it when anything else has changed the checkpoint's weights. */
void pl_session_weights_changed(pl_session *session);

/* Fails, naming the example and the cell, if a loss so far is not finite. */
bool pl_session_losses_finite(const pl_session *session, pl_error *err);
bool pl_session_gradients_finite(const pl_session *session, const pl_gradients *gradients, pl_error *err);
/* Summed over the workers. */
pl_totals pl_session_totals(const pl_session *session);

#endif
