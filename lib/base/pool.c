#include "base/pool.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/room.h"

#include <limits.h>
#include <linux/futex.h>
#include <locale.h>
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
} member;

/* A count of changes, for threads to wait on. */
typedef struct {
    _Atomic unsigned changes, sleepers;
} event;

struct pl_pool {
    int threads;
    member *members;
    pl_job *job;
    void *context;
    event new_job;
    _Atomic bool stopping;
    char apart[CACHE_LINE];
    _Atomic int unfinished;
    bool busy;      /* with a job that is shared out */
    pl_pool *teams; /* for an ordered loop, whose threads they borrow */
    pl_pool *whole; /* of a team */
};

static _Thread_local pl_pool *own_team; /* while this thread leads it */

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
        _Atomic uint64_t *share = &pool->members[(thread + i) % pool->threads].parts;
        for (uint64_t parts = *share; (uint32_t)parts < parts >> 32;) {
            if (!atomic_compare_exchange_weak(share, &parts, parts + 1))
                continue;
            pool->job(pool->context, (int)(uint32_t)parts, thread);
            pool->unfinished--;
            parts++;
        }
    }
}

static void await_change(event *e, unsigned seen)
{
    double deadline = 0;
    for (int spins = 1; e->changes == seen; spins++) {
        relax();
        if (spins % SPINS_BETWEEN_YIELDS)
            continue;
        double now = pl_seconds();
        deadline = deadline ? deadline : now + SECONDS_BEFORE_SLEEP;
        if (now < deadline) {
            sched_yield();
            continue;
        }
        e->sleepers++;
        syscall(SYS_futex, &e->changes, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        e->sleepers--;
    }
}

static void announce(event *e)
{
    e->changes++;
    if (e->sleepers)
        syscall(SYS_futex, &e->changes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void serve(pl_pool *pool, int thread)
{
    for (unsigned seen = pool->new_job.changes; !pool->stopping; seen = pool->new_job.changes) {
        take_parts(pool, thread);
        await_change(&pool->new_job, seen);
    }
}

static void dismiss(pl_pool *pool)
{
    pool->stopping = true;
    announce(&pool->new_job);
}

static void *work(void *argument)
{
    member *self = argument;
    set_float_mode(get_float_mode() | FLUSH_DENORMALS);
    serve(self->pool, (int)(self - self->pool->members));
    return NULL;
}

static void stop(pl_pool *pool, int started)
{
    dismiss(pool);
    for (int i = 1; i < started; i++)
        pthread_join(pool->members[i].thread, NULL);
    for (int i = 0; i < pool->threads / 2; i++)
        free(pool->teams[i].members);
    free(pool->teams);
    free(pool->members);
    free(pool);
}

pl_pool *pl_pool_new(int threads, pl_error *err)
{
    pl_pool *pool = pl_new(pl_pool, 1);
    pool->threads = PL_MIN(threads > 0 ? threads : pl_available_threads(), MAX_THREADS);
    pool->members = pl_new(member, (size_t)pool->threads);
    pool->teams = pl_new(pl_pool, (size_t)pool->threads / 2);
    for (int i = 0; i < pool->threads / 2; i++) {
        pool->teams[i].whole = pool;
        pool->teams[i].members = pl_new(member, (size_t)(pool->threads + 1) / 2);
    }
    for (int i = 1; i < pool->threads; i++) {
        pool->members[i].pool = pool;
        int failure = pthread_create(&pool->members[i].thread, NULL, work, &pool->members[i]);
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

int pl_pool_size(const pl_pool *pool)
{
    return pool->threads;
}

static bool leads_team(const pl_pool *pool)
{
    return pool->busy && own_team && own_team->whole == pool && !own_team->busy;
}

int pl_pool_threads(const pl_pool *pool)
{
    if (leads_team(pool))
        return own_team->threads;
    return pool->busy ? 1 : pool->threads;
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
        atomic_store_explicit(&pool->members[i].parts, end << 32 | first, memory_order_release);
    }
    announce(&pool->new_job);
    take_parts(pool, 0);
    for (int spins = 1; pool->unfinished; spins++) {
        relax();
        if (spins % SPINS_BETWEEN_YIELDS == 0)
            sched_yield();
    }
}

void pl_pool_run(pl_pool *pool, int parts, pl_job *job, void *context)
{
    uint64_t mode = get_float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    if (parts > 1 && pl_pool_threads(pool) > 1) {
        pool = leads_team(pool) ? own_team : pool;
        pool->busy = true;
        share_out(pool, parts, job, context);
        pool->busy = false;
    } else {
        for (int part = 0; part < parts; part++)
            job(context, part, 0);
    }
    set_float_mode(mode);
}

typedef struct pl_loop_state {
    const pl_ordered_loop *loop;
    pl_pool *teams;
    int team_count; /* the loop's first threads lead one each */
    uint64_t float_mode;
    locale_t locale;
    _Atomic int64_t claimed, taken, delivered;
    _Atomic int running; /* threads */
    _Atomic bool ended, failed;
    event progress;
    pl_error failure;
} loop_state;

static bool await_count(loop_state *state, const _Atomic int64_t *count, int64_t wanted, pl_error *err)
{
    for (unsigned seen; seen = state->progress.changes, !state->failed && *count < wanted;)
        await_change(&state->progress, seen);
    if (!state->failed)
        return true;
    *err = state->failure;
    return false;
}

bool pl_await_turn(const pl_item *item, pl_error *err)
{
    return await_count(item->state, &item->state->delivered, item->number, err);
}

static bool run_items(void *context, pl_error *err)
{
    pl_item *item = context;
    loop_state *state = item->state;
    const pl_ordered_loop *loop = state->loop;
    for (int64_t next = item->thread;; next += loop->threads) {
        item->number = loop->round_robin ? next : state->claimed++;
        if (!await_count(state, &state->taken, item->number, err))
            return false;
        int status = state->ended ? 0 : loop->take(loop->context, item, err);
        if (status < 0)
            return false;
        state->ended = !status;
        state->taken++;
        announce(&state->progress);
        if (!status)
            return true;
        if (!loop->work(loop->context, item, err) || !pl_await_turn(item, err) ||
            !loop->deliver(loop->context, item, err))
            return false;
        state->delivered++;
        announce(&state->progress);
    }
}

static void run_thread(void *context, int part, int pool_thread)
{
    loop_state *state = context;
    int leaders = state->loop->threads;
    if (part >= leaders) {
        serve(&state->teams[part % leaders], part / leaders);
        return;
    }
    pl_pool *outer_team = own_team;
    own_team = part < state->team_count ? &state->teams[part] : outer_team;
    pl_item item = {.thread = part, .state = state};
    pl_error err = {0}, earlier;
    uint64_t own_mode = get_float_mode();
    locale_t own_locale = uselocale(state->locale);
    set_float_mode(state->float_mode);
    state->running++;
    if (!pl_guard(run_items, &item, &err) && pl_await_turn(&item, &earlier)) {
        state->failure = err;
        state->failed = true;
    }
    if (part < state->team_count)
        dismiss(own_team);
    own_team = outer_team;
    state->running--;
    announce(&state->progress);
    /* The others may wait long for input, and the pool's own wait for them would spin. */
    for (unsigned seen; seen = state->progress.changes, !pool_thread && state->running;)
        await_change(&state->progress, seen);
    set_float_mode(own_mode);
    uselocale(own_locale);
}

bool pl_pool_run_in_order(pl_pool *pool, const pl_ordered_loop *loop, pl_error *err)
{
    loop_state state = {.loop = loop, .teams = pool->teams, .float_mode = get_float_mode(), .locale = uselocale(NULL)};
    int parts = loop->in_teams && loop->threads > 1 && !pool->busy ? pool->threads : loop->threads;
    state.team_count = PL_MIN(parts - loop->threads, loop->threads);
    for (int i = 0; i < state.team_count; i++) {
        pool->teams[i].threads = (parts - i + loop->threads - 1) / loop->threads;
        pool->teams[i].stopping = false;
    }
    pl_pool_run(pool, parts, run_thread, &state);
    if (state.failed)
        *err = state.failure;
    return !state.failed;
}
