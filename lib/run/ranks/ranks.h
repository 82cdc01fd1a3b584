/* The processes that train one model together. Each holds all the weights, runs its share of every batch, and takes the
 * same step on the summed gradients.
 *
 * Every exchange starts with a *meeting*, and all meetings look alike. So a rank that fails need only go to
 * pl_ranks_agree: the others learn of it at whichever meeting they come to next, and nobody waits for ever. */
#ifndef PL_RANKS_H
#define PL_RANKS_H

#include "run/ranks/rescue.h"
#include "run/session.h"

/* What a rank says at a meeting, and then what all of them have said. */
typedef struct {
    uint64_t topic; /* ranks that differ in it are not doing the same job, which is an error */
    double loss;    /* summed */
    bool steps;     /* any rank has gradients */
    bool more;      /* any rank has another stretch of the batch to run */
} pl_vote;

/* `{.count = 1}` with a `signal` is a process on its own, for which nothing here costs anything. */
typedef struct {
    int rank, count;
    const atomic_int *signal; /* not 0 once this process has been asked to stop */
    int stop;                 /* the signal of any rank, as of the last meeting */
    int local_rank;           /* among those on this machine */
    int threads;              /* its share of this machine's cores; 0 on its own */
    int64_t bytes;            /* of gradients and row numbers exchanged; the caller may reset it */
    pl_rescue *rescue;        /* the caller's, or NULL. It is allowed while this rank runs a share or waits */

    struct pl_mpi *mpi;
    bool failed; /* and every rank knows */
    pl_bytes gathered;
    pl_longs order, scratch, loads;
    pl_ints owners, rows;
    pl_table share;
} pl_ranks;

/* Joins the other ranks, if a launcher has started any. */
bool pl_ranks_join(pl_ranks *ranks, pl_error *err);
/* Waits for the others, so call it only after pl_ranks_agree. */
void pl_ranks_leave(pl_ranks *ranks);

/* These fail if any rank has failed, with its message. */
bool pl_ranks_meet(pl_ranks *ranks, pl_vote *vote, pl_error *err);
bool pl_ranks_agree(pl_ranks *ranks, bool ok, pl_error *err);
/* Makes the summary that of all ranks. `examples`, unless NULL, gets each one's count. */
bool pl_ranks_sum_summary(pl_ranks *ranks, pl_summary *summary, const pl_model *model, pl_longs *examples,
                          pl_error *err);

/* Runs this rank's share of the batch, which may be empty, and adds its results to `summary`. */
bool pl_ranks_run_share(pl_ranks *ranks, pl_session *session, const pl_batches *batches, const pl_table *batch,
                        pl_summary *summary, pl_error *err);

/* These may only follow a meeting. The first gives every rank's bytes, end to end, until the next exchange. */
const void *pl_ranks_gather(pl_ranks *ranks, const void *mine, size_t bytes);
/* A parameter stays sparse, with the rows that any rank holds, unless one holds it whole. `spare` is working
 * space, and is clear before and after. */
void pl_ranks_sum_gradients(pl_ranks *ranks, pl_gradients *gradients, pl_gradients *spare);

#endif
