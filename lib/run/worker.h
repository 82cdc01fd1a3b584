/* A worker runs a range of a batch's examples, in *rounds*: advance each example until it ends or pauses, schedule what
 * is pending, and run it. A model that never pauses takes one round. `truncate` cuts the rounds into *stretches*, each
 * with a graph of its own.
 *
 * Each thread has a worker. They share the checkpoint and the packed weights, and nothing that changes. */
#ifndef PL_WORKER_H
#define PL_WORKER_H

#include "batch/vm/tracer.h"
#include "engine/engine.h"
#include "run/history.h"
#include "run/journal.h"

/* Unless `max_pauses` is set, an example may pause this often, and this much more for each byte of its own size. */
enum { PL_BASE_PAUSES = 10000, PL_PAUSES_A_BYTE = 10 };

typedef struct {
    pl_engine_options engine;
    pl_policy policy; /* for what no plan covers */
    bool replan;      /* and in place of the input's plans */
    bool as_taped;    /* an example that pauses makes the calls that its tape holds, unless the model truncates */
    uint64_t seed;
    int64_t max_pauses;
    bool outputs;                              /* gather them, and not only losses and metrics */
    void (*report_skipped)(const char *cause); /* NULL if an example that fails is an error */
} pl_session_options;

/* Seconds and counts so far. Engine time includes the engine's host time. */
typedef struct {
    double tracing, scheduling, forward, backward, gathering;
    int64_t examples, rounds, calls, steps;
} pl_totals;

typedef struct {
    const pl_checkpoint *checkpoint;
    pl_session_options options;
    pl_registry *registry;
    pl_engine *engine;
    pl_graph graph;   /* of the stretch at hand */
    pl_rng_state rng; /* likewise */
    size_t first;     /* the place in the batch of the graph's first example */
    bool truncated;   /* another stretch follows this one */
    pl_seeds seeds;   /* for the next backward pass */
    pl_totals totals;

    /* The caller may set these. */
    pl_history *history;
    pl_journal *journal;
    const pl_rng_state *ahead; /* stands in for the counts of a checkpoint that another thread is stepping */
    bool quiet;                /* the examples will be run again, so what they print is dropped */

    bool helper;            /* its pool is its own, and its engine belongs to the first worker's */
    bool ran;               /* in the batch's stretch at hand */
    pl_gradients gradients; /* of a slice, until it is its turn to add them to the sum */
    pl_trace_loader *loader;
    pl_tracer *tracer;
    pl_plan plan;
    bool planned, laid_out;             /* the next round */
    int32_t calls_run;                  /* of the graph's */
    int64_t stretch;                    /* from 0 */
    PL_VEC(pl_vm *) vms;                /* by example */
    PL_VEC(pl_journal_entry *) entries; /* likewise */
    pl_ints running, cut;               /* examples that can go on, and those that wait for the stretch to end */
    pl_ints deferred;                   /* calls of examples that have stopped, which wait for the last round */
    PL_VEC(bool) stopped;               /* by example */
    pl_arena values;
    pl_ints awaited;      /* slots */
    PL_VEC(float) floats; /* their values */
    pl_ints float_counts; /* by example that waits */
} pl_worker;

/* Borrows the checkpoint and the options' pool. */
pl_worker *pl_worker_new(const pl_checkpoint *checkpoint, const pl_session_options *options, pl_error *err);
/* A worker for another thread. Free it after `first`, whose engine frees its own. If it is a `partner`,
 * the two take turns on one device. */
pl_worker *pl_worker_helper(pl_worker *first, bool partner, pl_error *err);
void pl_worker_free(pl_worker *worker);

/* Before the first load, unless it is a helper. A model whose graphs the caller builds needs no `main`. */
bool pl_worker_compile_defs(pl_worker *worker, pl_error *err);
/* Starts on `count` examples from `first` on, and fills as many `infos`, which borrow from the batch. */
bool pl_worker_load(pl_worker *worker, const pl_table *batch, size_t first, size_t count, pl_trace_info *infos,
                    pl_error *err);
/* Optional: advances the examples and plans the first round, for which no weights are needed. `steps` is the batch's
 * stored plan, or NULL. */
bool pl_worker_plan(pl_worker *worker, const pl_column *steps, pl_error *err);
/* Optional after that: if the round is the only one and has no cell to compile, lays it out, forward and backward from
 * the losses, for the step in `ahead`. It leaves the device alone. */
bool pl_worker_lay_out(pl_worker *worker, pl_error *err);
/* Runs the next stretch forward. Those that a journal replays are passed over. */
bool pl_worker_forward(pl_worker *worker, pl_error *err);
/* Runs backward from the seeds, which are then dropped. `gradients` is as for pl_engine_backward. */
bool pl_worker_backward(pl_worker *worker, pl_gradients *gradients, pl_error *err);
/* Fails, naming the example, if a loss of the stretch is not finite. */
bool pl_worker_losses_finite(const pl_worker *worker, pl_error *err);

/* Or the caller begins with an empty graph, adds examples and calls, and has a round run whenever it needs values. */
void pl_worker_begin(pl_worker *worker);
bool pl_worker_run_pending(pl_worker *worker, bool last, pl_error *err);

/* Adds the time since `*since` to `total`, and starts the next lap. */
void pl_lap(double *total, double *since);

#endif
