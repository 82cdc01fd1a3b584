/* The processes that train one model together. Each holds all the weights, runs its share of every batch, and takes the
 * same step on the summed gradients.
 *
 * Every exchange starts with an all-gather of one fixed form, which says whether a rank has failed. So one that fails
 * need only call pl_ranks_agree: the others learn of it in whichever exchange comes next, and nobody waits for ever. */
#ifndef PL_RANKS_H
#define PL_RANKS_H

#include "model/weights/gradients.h"
#include "run/ranks/module.h"
#include "run/ranks/rescue.h"

/* `{.count = 1}` is a process on its own, for which nothing here costs anything. */
typedef struct {
    int rank, count;
    const atomic_int *request; /* not 0 once this process has been asked to stop; may be NULL */
    int stop;                  /* that of any rank, as of the last exchange */
    int local_rank;            /* among those on this machine */
    int threads;               /* its share of this machine's cores; 0 on its own */
    void (*end_copy)(int);     /* _exit, which only a program may name; without it there is no rescue */
    pl_rescue *rescue;         /* the caller's, or NULL. It is allowed while this rank waits for the others */

    const pl_mpi_module *mpi;
    bool failed;             /* and every rank knows */
    PL_VEC(pl_str) messages; /* by rank */
    pl_bytes sent, received;
    pl_longs order, scratch, loads;
    pl_ints owners, rows;
    pl_table share;
} pl_ranks;

/* Joins the other ranks that a launcher has started. */
bool pl_ranks_join(pl_ranks *ranks, pl_error *err);
/* Waits for the others, so call it only after pl_ranks_agree. */
void pl_ranks_leave(pl_ranks *ranks);

/* Fills `messages` with every rank's, each aligned to 8 bytes, until the next exchange. Ranks that give different tags
 * are not doing the same job, which is an error. These all fail if any rank has failed, with its message. */
bool pl_ranks_exchange(pl_ranks *ranks, uint64_t tag, const void *message, size_t bytes, pl_error *err);
bool pl_ranks_agree(pl_ranks *ranks, bool ok, pl_error *err);
/* A parameter stays sparse, with the rows that any rank holds, unless one holds it whole. `spare` is working space, and
 * is clear before and after. Adds the size of the sums and their row numbers to `*bytes`. */
bool pl_ranks_sum_gradients(pl_ranks *ranks, pl_gradients *gradients, pl_gradients *spare, int64_t *bytes,
                            pl_error *err);

/* This rank's examples of the batch, until the next call; there may be none. NULL for a failure. */
const pl_table *pl_ranks_share(pl_ranks *ranks, const pl_table *batch, pl_error *err);
/* A lone rank need not wait for the next exchange to hear of a request to stop. */
void pl_ranks_poll(pl_ranks *ranks);

#endif
