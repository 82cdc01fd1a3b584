/* The one loop behind every tool that computes: advance each example of a batch until it ends or pauses, schedule what
 * is pending, run it, and repeat. A model that never pauses takes one round.
 *
 * `truncate` cuts a batch's run into *stretches*, each with a graph of its own. Most batches have one. */
#ifndef PL_SESSION_H
#define PL_SESSION_H

#include "batch/loader/batches.h"
#include "batch/vm/tracer.h"
#include "engine/engine.h"
#include "run/history.h"
#include "run/journal.h"
#include "run/results.h"

/* Unless `max_pauses` is set, an example may pause this often, and this much more for each byte of its own size. */
enum { PL_BASE_PAUSES = 10000, PL_PAUSES_A_BYTE = 10 };

typedef struct {
    pl_engine_options engine;
    pl_policy policy; /* for what no plan covers */
    bool replan;      /* and in place of the input's plans */
    uint64_t seed;
    int64_t max_pauses;
    bool outputs; /* gather them, and not only losses and metrics */
} pl_session_options;

/* Seconds, and counts, since the session opened. Engine time includes the engine's host time. */
typedef struct {
    double tracing, scheduling, forward, backward, gathering;
    int64_t examples, rounds, calls, steps;
} pl_session_totals;

typedef struct pl_slices pl_slices;
typedef struct pl_session pl_session;
struct pl_session {
    const pl_checkpoint *checkpoint;
    pl_session_options options;
    pl_registry *registry;
    pl_engine *engine;
    pl_graph graph;              /* of the stretch at hand */
    pl_rng_state rng;            /* likewise */
    PL_VEC(pl_trace_info) infos; /* by example; they borrow from the batch */
    pl_results results;          /* of the batch so far */
    bool truncated;              /* another stretch follows this one */
    int64_t stretch_losses;      /* the terms that this one has added to the losses */
    pl_seeds seeds;              /* for the next backward pass */
    pl_session_totals totals;

    /* The caller may set these. The hook sees each stretch once it has run, and stops the run by failing. It may run
     * backward itself, and only then use the engine's values; it is quicker if the session `reverses` the losses. */
    bool reverses;
    pl_gradients *gradients; /* for that; NULL keeps them for pl_engine_step */
    bool (*after_stretch)(pl_session *session, void *context, pl_error *err);
    void *context;
    pl_history *history;
    pl_journal *journal;

    pl_trace_loader *loader;
    pl_tracer *tracer;
    pl_plan plan;
    pl_slices *slices;
    int32_t calls_run;           /* of the graph's */
    PL_VEC(pl_walker *) walkers; /* by example */
    pl_ints running, cut;        /* examples that can go on, and those that wait for the stretch to end */
    pl_arena values;
    pl_ints awaited;
    PL_VEC(float) floats;
};

/* Borrows the checkpoint, which must hold the model that the batches were traced with, and the options' pool.
 * Plans that were made under the policy `none` are followed to the letter. `batches` may be NULL. */
pl_session *pl_session_open(const pl_checkpoint *checkpoint, const pl_batches *batches,
                            const pl_session_options *options, pl_error *err);
void pl_session_free(pl_session *session);

/* Runs the batch that `batches` has just given, by its stored plan if it has one. */
bool pl_session_run(pl_session *session, const pl_batches *batches, const pl_table *batch, pl_error *err);

/* A batch that comes from no table starts empty, and gets its examples one by one. Adding returns the example's number.
 * Packed ones are then run all at once. */
void pl_session_clear(pl_session *session);
int32_t pl_session_add(pl_session *session, const pl_trace_info *info);
bool pl_session_run_added(pl_session *session, pl_error *err);
/* Or the caller begins a stretch, adds calls to the graph itself, and has a round run whenever it needs values. */
void pl_session_begin_stretch(pl_session *session);
bool pl_session_run_pending(pl_session *session, bool last, pl_error *err);

/* One optimiser step on the gradients of this many examples, which it then clears. On a GPU it may only have begun; see
 * pl_engine_start_step. `checkpoint` is the session's own. */
bool pl_session_update(pl_session *session, pl_checkpoint *checkpoint, int64_t examples, pl_error *err);
/* Call it when anything else has changed the checkpoint's weights. */
void pl_session_weights_changed(pl_session *session);

/* For a hook: runs backward from the seeds, which are then dropped. */
bool pl_session_backward(pl_session *session, pl_gradients *gradients, pl_error *err);
/* Fails, naming the example, if a loss so far is not finite. */
bool pl_session_losses_finite(const pl_session *session, pl_error *err);

#endif
