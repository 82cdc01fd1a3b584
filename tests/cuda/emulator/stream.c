/* The default stream, with its copies and events. */
#include "card.h"

#include <float.h>
#include <time.h>

static work *waiting;
static size_t done, count, capacity;
static size_t retired;       /* before waiting[0] */
static uintptr_t last_shift; /* from the last upload's destination to its source */

const void *source_of(pl_gpu_address address)
{
    return (const void *)(address + last_shift);
}

void enqueue(work w)
{
    if (idle)
        return;
    if (count == capacity && !(waiting = realloc(waiting, (capacity = 2 * capacity + 64) * sizeof *waiting)))
        misuse("the host is out of memory");
    waiting[count++] = w;
}

bool stream_is_empty(void)
{
    return !count;
}

static void run_until(size_t end)
{
    if (retired + done >= end)
        return;
    open_device_memory(true);
    for (; retired + done < end; done++)
        waiting[done].run(&waiting[done]);
    open_device_memory(false);
    if (done < count)
        return;
    retired += count;
    free(waiting);
    waiting = NULL;
    done = count = capacity = 0;
}

/* An event is the number of works before it. */
int cuEventCreate(void **event, unsigned flags)
{
    ENTER;
    *event = calloc(1, sizeof(size_t));
    return flags == PL_CU_EVENT_DISABLE_TIMING ? 0 : INVALID_VALUE;
}

int cuEventDestroy_v2(void *event)
{
    ENTER;
    free(event);
    return 0;
}

int cuEventRecord(void *event, void *stream)
{
    ENTER;
    *(size_t *)event = retired + count;
    return stream ? INVALID_VALUE : 0;
}

int cuEventSynchronize(void *event)
{
    ENTER;
    static double first;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
    first = first ? first : now;
    traffic.seconds = now - first;
    traffic.waits++;
    run_until(*(size_t *)event);
    return 0;
}

static void run_copy(const work *w)
{
    memcpy(w->copy.to, w->copy.from, w->copy.bytes);
}

static void upload(pl_gpu_address to, const void *from, size_t bytes)
{
    enqueue((work){run_copy, .copy = {on_device(to, bytes), from, bytes}});
    traffic.uploads++;
    traffic.bytes_up += bytes;
}

static void download(void *to, pl_gpu_address from, size_t bytes)
{
    enqueue((work){run_copy, .copy = {memset(to, idle ? 0 : 0xff, bytes), on_device(from, bytes), bytes}});
    if (idle && bytes >= sizeof(double) + sizeof(pl_gpu_fault)) /* train refuses a run whose gradients are all zero */
        memcpy(to, &(double){DBL_MIN}, sizeof(double));
    traffic.downloads++;
    traffic.bytes_down += bytes;
}

static int wait_for_all(void)
{
    traffic.waits++;
    run_until(retired + count);
    return 0;
}

int cuMemcpyHtoD_v2(pl_gpu_address to, const void *from, size_t bytes)
{
    ENTER;
    upload(to, from, bytes);
    return wait_for_all();
}

int cuMemcpyDtoH_v2(void *to, pl_gpu_address from, size_t bytes)
{
    ENTER;
    download(to, from, bytes);
    return wait_for_all();
}

int cuMemcpyHtoDAsync_v2(pl_gpu_address to, const void *from, size_t bytes, void *stream)
{
    ENTER;
    check_pinned(from, bytes);
    upload(to, from, bytes);
    last_shift = (uintptr_t)from - to;
    return stream ? INVALID_VALUE : 0;
}

int cuMemcpyDtoHAsync_v2(void *to, pl_gpu_address from, size_t bytes, void *stream)
{
    ENTER;
    check_pinned(to, bytes);
    download(to, from, bytes);
    return stream ? INVALID_VALUE : 0;
}

/* Despite its name, it does not wait. */
int cuMemcpyDtoD_v2(pl_gpu_address to, pl_gpu_address from, size_t bytes)
{
    ENTER;
    enqueue((work){run_copy, .copy = {on_device(to, bytes), on_device(from, bytes), bytes}});
    return 0;
}
