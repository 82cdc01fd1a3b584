/* Allocation, growable arrays and arenas.
 *
 * Allocators never return NULL. When memory runs out they unwind to the innermost `pl_guard`, which every tool and
 * every public function opens, and that reports the failure. They refuse what the system would grant
 * but could not supply; see room.h. A job on a thread pool needs a guard of its own. */
#ifndef PL_MEMORY_H
#define PL_MEMORY_H

#include "base/error.h"

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PL_ROUND_UP(n, unit) (((n) + (unit)-1) / (unit) * (unit))

/* Runs `body`. If an allocation fails inside it, returns false with a message; what `body` held is not freed. */
bool pl_guard(bool (*body)(void *context, pl_error *err), void *context, pl_error *err);
_Noreturn void pl_out_of_memory(size_t bytes);

/* Whether `bytes` more can be had; they then count as taken. It nearly always answers without asking the system.
 * PL_SPARE_BYTES stay free, for libraries that do not survive a refusal. */
bool pl_has_room(size_t bytes);
enum { PL_SPARE_BYTES = 4 << 20 };

/* Holds a mutex to the end of the enclosing block, or until a failed allocation unwinds past it. A thread may take
 * again the one that it holds, but must not take another. */
#define PL_HOLD(mutex) __attribute__((cleanup(pl_let_go), unused)) pthread_mutex_t *held_ = pl_hold(mutex)
pthread_mutex_t *pl_hold(pthread_mutex_t *mutex); /* NULL if this thread had it already */
void pl_let_go(pthread_mutex_t **taken);
bool pl_holds_mutex(void);

/* For a program that has the process to itself. It puts the first megabytes of malloc's heap on huge pages. */
void pl_start_heap(void);

void *pl_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed; release with free() */
void *pl_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *pl_copy_text(const char *text) __attribute__((returns_nonnull));
#define pl_new(type, count) ((type *)pl_alloc(count, sizeof(type)))

/* Large numeric buffers: page-aligned, on huge pages where the system gives them, and zero when new.
 * Growing keeps the contents but may move them. */
typedef struct {
    float *at;
    size_t capacity;
} pl_floats;
void pl_floats_reserve(pl_floats *buffer, size_t count);
void pl_floats_free(pl_floats *buffer);

/* A growable array. All zeros is an empty one. The macros evaluate `vec` more than once. */
#define PL_VEC(type)            \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }
typedef PL_VEC(int32_t) pl_ints;
typedef PL_VEC(int64_t) pl_longs;
typedef PL_VEC(char) pl_bytes;

void *pl_vec_grow(void *at, size_t *capacity, size_t wanted, size_t size) __attribute__((returns_nonnull));
#define pl_reserve(vec, wanted)                                                                                 \
    ((size_t)(wanted) > (vec)->capacity || !(vec)->at                                                           \
         ? (void)((vec)->at =                                                                                   \
                      pl_vec_grow((void *)(vec)->at, &(vec)->capacity, wanted, sizeof(__typeof__(*(vec)->at)))) \
         : (void)0)
/* Adds `n` uninitialised items and gives the first. */
#define pl_extend(vec, n)                       \
    ({                                          \
        size_t added_ = (n);                    \
        pl_reserve(vec, (vec)->count + added_); \
        (vec)->count += added_;                 \
        (vec)->at + ((vec)->count - added_);    \
    })
#define pl_push(vec, ...)                               \
    ({                                                  \
        __typeof__(*(vec)->at) pushed_ = (__VA_ARGS__); \
        *pl_extend(vec, 1) = pushed_;                   \
        (void)0;                                        \
    })
#define pl_append(vec, items, n)                                                                  \
    ({                                                                                            \
        size_t appended_ = (n);                                                                   \
        if (appended_)                                                                            \
            memcpy(pl_extend(vec, appended_), items, appended_ * sizeof(__typeof__(*(vec)->at))); \
    })
/* Makes the array `n` items long, every byte of them `byte`. */
#define pl_fill(vec, n, byte)                                                   \
    ({                                                                          \
        (vec)->count = (n);                                                     \
        pl_reserve(vec, (vec)->count);                                          \
        memset((vec)->at, byte, (vec)->count * sizeof(__typeof__(*(vec)->at))); \
        (void)0;                                                                \
    })
#define pl_last(vec) ((vec)->at[(vec)->count - 1])
#define pl_release(vec) (free((void *)(vec)->at), (vec)->at = NULL, (void)((vec)->count = (vec)->capacity = 0))
#define pl_each(item, vec) \
    for (__typeof__((vec)->at + 0) item = (vec)->at; (item) && (item) < (vec)->at + (vec)->count; (item)++)

/* For qsort and bsearch on int64_t. */
int pl_compare_longs(const void *a, const void *b);

/* An arena owns what dies together. All zeros is an empty one. */
typedef struct {
    struct pl_arena_block *first, *current;
    char *next, *end;
    size_t held; /* bytes in the blocks in use */
} pl_arena;

void *pl_arena_refill(pl_arena *arena, size_t bytes) __attribute__((returns_nonnull));
void pl_arena_reset(pl_arena *arena); /* keeps its blocks, so that a warm loop does not call malloc */
void pl_arena_free(pl_arena *arena);
bool pl_arena_holds(const pl_arena *arena, const void *address);

/* Uninitialised, and aligned to 8 bytes. */
static inline void *pl_arena_take(pl_arena *arena, size_t bytes)
{
    bytes = PL_ROUND_UP(bytes, 8);
    if (bytes >= (size_t)(arena->end - arena->next))
        return pl_arena_refill(arena, bytes);
    arena->next += bytes;
    return arena->next - bytes;
}

static inline void *pl_arena_zeroed(pl_arena *arena, size_t bytes)
{
    return memset(pl_arena_take(arena, bytes), 0, bytes);
}
#define pl_take(arena, type, count) ((type *)pl_arena_take(arena, (size_t)(count) * sizeof(type)))
#define pl_take_zeroed(arena, type, count) ((type *)pl_arena_zeroed(arena, (size_t)(count) * sizeof(type)))

#endif
