#include "base/memory.h"

#include <setjmp.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, FIRST_BLOCK = 16 << 10, LARGEST_BLOCK = 16 << 20 };

static _Thread_local jmp_buf *innermost_guard;
static _Thread_local size_t refused_bytes;
static _Thread_local pthread_mutex_t *held_mutex;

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

bool pl_guard(bool (*body)(void *context, pl_error *err), void *context, pl_error *err)
{
    jmp_buf here;
    jmp_buf *outer = innermost_guard;
    pthread_mutex_t *held_outside = held_mutex;
    if (setjmp(here)) {
        innermost_guard = outer;
        if (!held_outside)
            pl_let_go(&held_mutex);
        return pl_fail(err, "out of memory (asked for %zu bytes); a smaller batch or model needs less", refused_bytes);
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

static void *checked(void *block, size_t bytes)
{
    if (!block)
        pl_out_of_memory(bytes);
    return block;
}

void *pl_alloc(size_t count, size_t size)
{
    size_t bytes = product(count, size);
    return checked(calloc(1, bytes), bytes);
}

void *pl_resize(void *block, size_t count, size_t size)
{
    size_t bytes = product(count, size);
    return checked(realloc(block, bytes), bytes);
}

char *pl_copy_text(const char *text)
{
    return checked(strdup(text), strlen(text) + 1);
}

void pl_floats_reserve(pl_floats *buffer, size_t count)
{
    if (buffer->at && count <= buffer->capacity)
        return;
    size_t bytes = product(PL_MAX(count, buffer->capacity + buffer->capacity / 2), sizeof(float));
    size_t unit = bytes < HUGE_PAGE / 4 ? 4096 : HUGE_PAGE;
    bytes = PL_ROUND_UP(bytes, unit);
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
    *buffer = (pl_floats){(float *)start, bytes / sizeof(float)};
}

void pl_floats_free(pl_floats *buffer)
{
    if (buffer->at)
        munmap(buffer->at, buffer->capacity * sizeof(float));
    *buffer = (pl_floats){0};
}

void *pl_vec_grow(void *at, size_t *capacity, size_t wanted, size_t size)
{
    size_t grown = PL_MAX(wanted, *capacity + *capacity / 2 + 8);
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
