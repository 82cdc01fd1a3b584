/* A pool of threads, with two parallel loops: over the parts of one job, and over items that must come out in order. */
#ifndef PL_POOL_H
#define PL_POOL_H

#include "base/error.h"

#include <stdint.h>

typedef struct pl_pool pl_pool;
typedef void pl_job(void *context, int part, int thread);

/* The cores that the cgroup's quota pays for, or INT_MAX if there is none. */
int pl_thread_quota(void);
/* The lesser of the affinity mask and the cgroup's quota. */
int pl_available_threads(void);

/* `threads` counts the caller; 0 asks for all that are available. */
pl_pool *pl_pool_new(int threads, pl_error *err);
void pl_pool_free(pl_pool *pool);
int pl_pool_size(const pl_pool *pool);
int pl_pool_threads(const pl_pool *pool); /* those that the caller can use now */

/* Calls `job` once for each part and returns when all are done. The caller works too, and takes over the parts of a
 * thread that is busy elsewhere. Denormal numbers count as zero in every part. A job may allocate only under a guard of
 * its own. To a job that was shared out, the pool seems to have one thread, unless it leads a team. */
void pl_pool_run(pl_pool *pool, int parts, pl_job *job, void *context);

/* An item of an ordered loop, in the hands of one thread. */
typedef struct {
    int64_t number; /* from 0 */
    int thread;     /* from 0 to the loop's `threads` - 1 */
    struct pl_loop_state *state;
} pl_item;

/* Items are taken one at a time and in order, worked on side by side, and delivered one at a time and in order.
 * The three functions run under a guard, and in the caller's locale and floating-point mode. */
typedef struct {
    int (*take)(void *context, const pl_item *item, pl_error *err); /* 1, 0 if there are no more, or -1 */
    bool (*work)(void *context, const pl_item *item, pl_error *err);
    bool (*deliver)(void *context, const pl_item *item, pl_error *err);
    void *context;
    int threads;      /* at most those of the pool */
    bool round_robin; /* item i goes to thread i % threads, and not to whichever is free */
    bool in_teams;    /* the pool's other threads are dealt out to those, and share their jobs */
} pl_ordered_loop;

/* Stops at the first item that fails, once all those before it have been delivered, and gives its error. */
bool pl_pool_run_in_order(pl_pool *pool, const pl_ordered_loop *loop, pl_error *err);
/* For `take` or `work` to deliver early: waits until all earlier items are delivered, and fails if one has failed. */
bool pl_await_turn(const pl_item *item, pl_error *err);

#endif
