/* Finds two threads that touch one word with no barrier between, one of them writing. The compiler's thread sanitizer
 * reports each access of a kernel here. Words that share a place in the table push each other out, which can only hide
 * a race. */
#include "card.h"

enum { TABLE_BITS = 18 };

typedef struct {
    uintptr_t word;
    timestamp write, reads[2];
} history;

static history table[1 << TABLE_BITS];

static bool at_once(const timestamp *one, const timestamp *other, bool shared)
{
    if (one->wave != other->wave)
        return false;
    if (one->block != other->block)
        return !shared;
    if (one->barriers != other->barriers || one->thread == other->thread)
        return false;
    return one->thread / PL_WARP != other->thread / PL_WARP || one->meetings == other->meetings;
}

void check_access(const void *at, size_t bytes, bool writes, bool shared, timestamp now)
{
    for (uintptr_t word = (uintptr_t)at / 4; word < ((uintptr_t)at + bytes) / 4; word++) {
        history *h = &table[(word + (word >> TABLE_BITS) * 40503) % (1 << TABLE_BITS)];
        if (h->word != word)
            *h = (history){.word = word};
        if (at_once(&h->write, &now, shared) ||
            (writes && (at_once(&h->reads[0], &now, shared) || at_once(&h->reads[1], &now, shared))))
            misuse(shared ? "a race in shared memory" : "a race in device memory");
        *(writes ? &h->write : &h->reads[at_once(&h->reads[0], &now, shared)]) = now;
    }
}
