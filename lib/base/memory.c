#include "base/memory.h"

#include "base/room.h"

#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    MALLOC_OVERHEAD = 64,
    FIRST_BLOCK = 16 << 10,
    LARGEST_BLOCK = 16 << 20,
    LARGE_ARRAY = 256 << 20
};
enum { FIRST_ALLOWANCE = 1 << 20, LARGEST_ALLOWANCE = 256 << 20, SHARES_OF_ROOM = 32, BYTES_AROUND_BLOCK = 16 };

static _Thread_local jmp_buf *innermost_guard;
static _Thread_local size_t refused_bytes;
static _Thread_local pthread_mutex_t *held_mutex;
static _Thread_local size_t allowance = FIRST_ALLOWANCE; /* what may be granted before the next look at the room */
static _Atomic size_t mapped_bytes;                      /* in every pl_floats of the process */

bool pl_holds_mutex(void)
{
    return held_mutex;
}

pthread_mutex_t *pl_hold(pthread_mutex_t *mutex)
{
    if (held_mutex == mutex)
        return NULL;
    pthread_mutex_lock(mutex);
    return held_mutex = mutex;
}

void pl_let_go(pthread_mutex_t **taken)
{
    if (!*taken)
        return;
    pthread_mutex_unlock(*taken);
    held_mutex = NULL;
}

/* A thread takes only a share of the room unseen, as other threads and processes draw on it too. */
static bool look_for_room(size_t bytes)
{
    int cause = errno;
    struct mallinfo2 heap = mallinfo2();
    double left = pl_room("", heap.uordblks + heap.hblkhd + mapped_bytes) - PL_SPARE_BYTES - (double)bytes;
    allowance = (size_t)fmin(fmax(left / SHARES_OF_ROOM, 0), LARGEST_ALLOWANCE);
    errno = left < 0 ? ENOMEM : cause;
    return left >= 0;
}

bool pl_has_room(size_t bytes)
{
    if (bytes >= allowance || bytes + BYTES_AROUND_BLOCK > allowance)
        return look_for_room(bytes);
    allowance -= bytes + BYTES_AROUND_BLOCK;
    return true;
}

static void *checked(void *block, size_t bytes)
{
    if (!block)
        pl_out_of_memory(bytes);
    return block;
}

bool pl_guard(bool (*body)(void *context, pl_error *err), void *context, pl_error *err)
{
    jmp_buf here;
    jmp_buf *outer = innermost_guard;
    pthread_mutex_t *held_outside = held_mutex;
    if (setjmp(here)) {
        innermost_guard = outer;
        if (!held_outside)
            pl_let_go(&held_mutex);
        pl_error_set(err, "out of memory (asked for %zu bytes); a smaller batch or model needs less", refused_bytes);
        err->no_memory = true;
        return false;
    }
    innermost_guard = &here;
    bool ok = body(context, err);
    innermost_guard = outer;
    return ok;
}

void pl_out_of_memory(size_t bytes)
{
    if (!innermost_guard)
        abort(); /* a bug in the caller: every entry point opens a guard */
    refused_bytes = bytes;
    longjmp(*innermost_guard, 1);
}

static size_t product(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        pl_out_of_memory(SIZE_MAX);
    return bytes ? bytes : 1;
}

/* Faults on small pages take a fifth of the time of a large batch. The advice covers all of the block's mapping, as one
 * that is split could no longer be moved without copying. */
static void *on_huge_pages(void *block, size_t bytes)
{
    if (block && bytes > HUGE_PAGE) {
        size_t before = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - before, before + malloc_usable_size(block), MADV_HUGEPAGE);
    }
    return block;
}

void pl_start_heap(void)
{
    enum { HEAP = 8 * HUGE_PAGE };
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP);
    mallopt(M_MMAP_THRESHOLD, 2 * HEAP);
    free(on_huge_pages(malloc(HEAP), HEAP));
    mallopt(M_MMAP_THRESHOLD, HUGE_PAGE / 2);
}

void *pl_alloc(size_t count, size_t size)
{
    size_t bytes = product(count, size);
    return checked(pl_has_room(bytes) ? on_huge_pages(calloc(1, bytes), bytes) : NULL, bytes);
}

void *pl_resize(void *block, size_t count, size_t size)
{
    size_t bytes = product(count, size);
    size_t added = bytes - PL_MIN(bytes, block ? malloc_usable_size(block) : 0);
    return checked(pl_has_room(added) ? on_huge_pages(realloc(block, bytes), bytes) : NULL, bytes);
}

char *pl_copy_text(const char *text)
{
    size_t bytes = strlen(text) + 1;
    return memcpy(pl_resize(NULL, bytes, 1), text, bytes);
}

/* Spare capacity counts against the room, so a large array gets little. The system moves its pages without copying. */
static size_t next_capacity(size_t capacity, size_t size)
{
    return capacity + (capacity * size < LARGE_ARRAY ? capacity / 2 : capacity / 8);
}

void pl_floats_reserve(pl_floats *buffer, size_t count)
{
    if (buffer->at && count <= buffer->capacity)
        return;
    size_t bytes = product(PL_MAX(count, next_capacity(buffer->capacity, sizeof(float))), sizeof(float));
    size_t unit = bytes < HUGE_PAGE / 4 ? 4096 : HUGE_PAGE;
    bytes = PL_ROUND_UP(bytes, unit);
    size_t added = bytes - buffer->capacity * sizeof(float);
    if (!pl_has_room(added))
        pl_out_of_memory(bytes);
    /* Older kernels do not align mappings to huge pages, so map more and trim. */
    char *mapped = mmap(NULL, bytes + unit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        pl_out_of_memory(bytes);
    size_t skipped = -(uintptr_t)mapped % unit;
    char *start = mapped + skipped;
    if (skipped)
        munmap(mapped, skipped);
    munmap(start + bytes, unit - skipped);
    /* Moving the pages costs far less than faulting in new ones and copying. */
    if (buffer->at &&
        mremap(buffer->at, buffer->capacity * sizeof(float), bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        pl_out_of_memory(bytes);
    madvise(start, bytes, MADV_HUGEPAGE);
    mapped_bytes += added;
    *buffer = (pl_floats){(float *)start, bytes / sizeof(float)};
}

void pl_floats_free(pl_floats *buffer)
{
    if (buffer->at)
        munmap(buffer->at, buffer->capacity * sizeof(float));
    mapped_bytes -= buffer->capacity * sizeof(float);
    *buffer = (pl_floats){0};
}

void *pl_vec_grow(void *at, size_t *capacity, size_t wanted, size_t size)
{
    size_t grown = PL_MAX(wanted, next_capacity(*capacity, size) + 8);
    if (product(grown, size) >= HUGE_PAGE) /* the system aligns a mapping that is a whole number of them */
        grown = (PL_ROUND_UP(grown * size + size + MALLOC_OVERHEAD, HUGE_PAGE) - MALLOC_OVERHEAD) / size;
    at = pl_resize(at, grown, size);
    *capacity = grown;
    return at;
}

int pl_compare_longs(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

struct pl_arena_block {
    struct pl_arena_block *next;
    size_t size;
    char bytes[];
};

void *pl_arena_refill(pl_arena *arena, size_t bytes)
{
    struct pl_arena_block **link = arena->current ? &arena->current->next : &arena->first;
    while (*link && (*link)->size < bytes) {
        struct pl_arena_block *too_small = *link;
        *link = too_small->next;
        free(too_small);
    }
    if (!*link) {
        size_t size = PL_MAX(product(bytes, 1), PL_MIN(arena->held + FIRST_BLOCK, (size_t)LARGEST_BLOCK));
        *link = pl_resize(NULL, sizeof **link + size, 1);
        **link = (struct pl_arena_block){.size = size};
    }
    arena->current = *link;
    arena->held += arena->current->size;
    arena->next = arena->current->bytes + bytes;
    arena->end = arena->current->bytes + arena->current->size;
    return arena->current->bytes;
}

void pl_arena_reset(pl_arena *arena)
{
    *arena = (pl_arena){.first = arena->first};
}

void pl_arena_free(pl_arena *arena)
{
    while (arena->first) {
        struct pl_arena_block *block = arena->first;
        arena->first = block->next;
        free(block);
    }
    *arena = (pl_arena){0};
}

bool pl_arena_holds(const pl_arena *arena, const void *address)
{
    for (const struct pl_arena_block *block = arena->first; block; block = block->next)
        if ((uintptr_t)address - (uintptr_t)block->bytes < block->size)
            return true;
    return false;
}
