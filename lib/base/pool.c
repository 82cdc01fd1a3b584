#include "base/pool.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/room.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_THREADS = 256, CACHE_LINE = 64, SPINS_BETWEEN_YIELDS = 256 };

/* Long enough to bridge the host's work between two batches, and short enough not to starve a pipeline's neighbour. */
static const double SECONDS_BEFORE_SLEEP = 300e-6;

typedef struct {
    _Atomic uint64_t parts; /* the next part in the low half, and the end of this thread's share in the high half */
    pthread_t thread;
    pl_pool *pool;
    char apart[2 * CACHE_LINE];
} worker;

struct pl_pool {
    int threads;
    worker *workers;
    pl_job *job;
    void *context;
    _Atomic int generation, sleepers;
    _Atomic bool stopping;
    char apart[CACHE_LINE];
    _Atomic int unfinished;
    bool resting;
};

#if defined(__x86_64__)
enum { FLUSH_DENORMALS = 0x8040 };
#define get_float_mode() __builtin_ia32_stmxcsr()
#define set_float_mode(mode) __builtin_ia32_ldmxcsr((unsigned)(mode))
#define relax() __builtin_ia32_pause()
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
#define get_float_mode()                                \
    ({                                                  \
        uint64_t mode_;                                 \
        __asm__ volatile("mrs %0, fpcr" : "=r"(mode_)); \
        mode_;                                          \
    })
#define set_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)(mode)))
#define relax() __asm__ volatile("yield")
#else
#error "Pleat runs on x86-64 and aarch64"
#endif

int pl_thread_quota(void)
{
    double quota = pl_processor_quota("");
    return (int)PL_MAX(1, PL_MIN(quota, INT_MAX));
}

int pl_available_threads(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    int quota = pl_thread_quota();
    return PL_MIN(cores, quota);
}

/* Takes the thread's own share first, so that it meets the same weights step after step and keeps them in its cache.
 * A claimed part keeps its job from ending, so the job is read only after the claim. */
static void take_parts(pl_pool *pool, int thread)
{
    for (int i = 0; i < pool->threads; i++) {
        _Atomic uint64_t *share = &pool->workers[(thread + i) % pool->threads].parts;
        for (uint64_t parts = *share; (uint32_t)parts < parts >> 32;) {
            if (!atomic_compare_exchange_weak(share, &parts, parts + 1))
                continue;
            pool->job(pool->context, (int)(uint32_t)parts, thread);
            pool->unfinished--;
            parts++;
        }
    }
}

static void await_generation(pl_pool *pool, int seen)
{
    double deadline = 0;
    for (int spins = 1; pool->generation == seen; spins++) {
        relax();
        if (spins % SPINS_BETWEEN_YIELDS)
            continue;
        double now = pl_seconds();
        deadline = deadline ? deadline : now + SECONDS_BEFORE_SLEEP;
        if (now < deadline) {
            sched_yield();
            continue;
        }
        pool->sleepers++;
        syscall(SYS_futex, &pool->generation, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        pool->sleepers--;
    }
}

static void announce(pl_pool *pool)
{
    pool->generation++;
    if (pool->sleepers)
        syscall(SYS_futex, &pool->generation, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *work(void *argument)
{
    worker *self = argument;
    pl_pool *pool = self->pool;
    set_float_mode(get_float_mode() | FLUSH_DENORMALS);
    for (int seen = pool->generation; !pool->stopping; seen = pool->generation) {
        take_parts(pool, (int)(self - pool->workers));
        await_generation(pool, seen);
    }
    return NULL;
}

static void stop(pl_pool *pool, int started)
{
    pool->stopping = true;
    announce(pool);
    for (int i = 1; i < started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    free(pool->workers);
    free(pool);
}

pl_pool *pl_pool_new(int threads, pl_error *err)
{
    pl_pool *pool = pl_new(pl_pool, 1);
    pool->threads = PL_MIN(threads > 0 ? threads : pl_available_threads(), MAX_THREADS);
    pool->workers = pl_new(worker, (size_t)pool->threads);
    for (int i = 1; i < pool->threads; i++) {
        pool->workers[i].pool = pool;
        int failure = pthread_create(&pool->workers[i].thread, NULL, work, &pool->workers[i]);
        if (failure) {
            pl_error_set(err, "cannot start %d threads: %s", pool->threads, strerror(failure));
            stop(pool, i);
            return NULL;
        }
    }
    return pool;
}

void pl_pool_free(pl_pool *pool)
{
    if (pool)
        stop(pool, pool->threads);
}

int pl_pool_threads(const pl_pool *pool)
{
    return pool->resting ? 1 : pool->threads;
}

void pl_pool_rest(pl_pool *pool, bool resting)
{
    pool->resting = resting;
}

static void await_count(const _Atomic int *count, int wanted)
{
    for (int spins = 1; *count != wanted; spins++) {
        relax();
        if (spins % SPINS_BETWEEN_YIELDS == 0)
            sched_yield();
    }
}

static void share_out(pl_pool *pool, int parts, pl_job *job, void *context)
{
    pool->job = job;
    pool->context = context;
    atomic_store_explicit(&pool->unfinished, parts, memory_order_relaxed);
    uint64_t threads = (uint64_t)pool->threads;
    for (uint64_t i = 0; i < threads; i++) {
        uint64_t first = (i * (uint64_t)parts + threads - 1) / threads;
        uint64_t end = ((i + 1) * (uint64_t)parts + threads - 1) / threads;
        atomic_store_explicit(&pool->workers[i].parts, end << 32 | first, memory_order_release);
    }
    announce(pool);
    take_parts(pool, 0);
    await_count(&pool->unfinished, 0);
}

void pl_pool_run(pl_pool *pool, int parts, pl_job *job, void *context)
{
    uint64_t mode = get_float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    if (parts > 1 && pl_pool_threads(pool) > 1) {
        pool->resting = true; /* for a job that uses the pool itself */
        share_out(pool, parts, job, context);
        pool->resting = false;
    } else {
        for (int part = 0; part < parts; part++)
            job(context, part, 0);
    }
    set_float_mode(mode);
}

typedef struct {
    pl_job *job, *finish;
    void *context;
    int parts;
    _Atomic int taken, finished;
} queue;

static void serve_queue(void *context, int seat, int thread)
{
    (void)thread;
    queue *q = context;
    for (int part; (part = q->taken++) < q->parts; q->finished++) {
        q->job(q->context, part, seat);
        await_count(&q->finished, part);
        q->finish(q->context, part, seat);
    }
}

void pl_pool_run_in_order(pl_pool *pool, int seats, int parts, pl_job *job, pl_job *finish, void *context)
{
    pl_pool_run(pool, seats, serve_queue, &(queue){.job = job, .finish = finish, .context = context, .parts = parts});
}
