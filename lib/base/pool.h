/* A pool of threads that share the parts of one job. */
#ifndef PL_POOL_H
#define PL_POOL_H

#include "base/error.h"

typedef struct pl_pool pl_pool;
typedef void pl_job(void *context, int part, int thread);

/* The cores that the cgroup's quota pays for, or INT_MAX if there is none. */
int pl_thread_quota(void);
/* The lesser of the affinity mask and the cgroup's quota. */
int pl_available_threads(void);

/* `threads` counts the caller; 0 asks for all that are available. */
pl_pool *pl_pool_new(int threads, pl_error *err);
void pl_pool_free(pl_pool *pool);
int pl_pool_threads(const pl_pool *pool);
/* While a pool rests it has the caller's thread alone, and the other cores are free for other work. */
void pl_pool_rest(pl_pool *pool, bool resting);

/* Calls `job` once for each part and returns when all are done. The caller works too, and takes over the parts of a
 * thread that is busy elsewhere. Denormal numbers count as zero in every part. A job may allocate only
 * under a guard of its own, and finds the pool resting if it was shared. */
void pl_pool_run(pl_pool *pool, int parts, pl_job *job, void *context);
/* Up to `seats` threads take the parts in order. Each calls `job` and then, once all the earlier parts are finished,
 * `finish`. Both are told the thread's seat in place of its number. */
void pl_pool_run_in_order(pl_pool *pool, int seats, int parts, pl_job *job, pl_job *finish, void *context);

#endif
