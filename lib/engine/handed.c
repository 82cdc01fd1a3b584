/* Places what stages hand to later ones. In the last round nothing more can come to share it, so a launch takes over
 * the memory of those that have been read, which is still in cache. */
#include "engine/tape.h"

enum { MOST_TRACKED = 48 }; /* so that the search is short; further blocks are simply never reused */

typedef struct {
    int64_t start, end;
    int32_t last_reader;
} block;

typedef struct {
    block live[MOST_TRACKED]; /* by address */
    size_t count;
    int64_t floor, end;
} heap;

static int64_t take_first_gap(heap *h, int32_t launch, int64_t size, int32_t last_reader)
{
    size_t kept = 0;
    for (size_t i = 0; i < h->count; i++)
        if (h->live[i].last_reader >= launch)
            h->live[kept++] = h->live[i];
    h->count = kept;
    if (h->count == MOST_TRACKED) {
        h->count = 0;
        h->floor = h->end;
    }
    size_t place = 0;
    int64_t start = h->floor;
    for (; place < h->count && start + size > h->live[place].start; place++)
        start = h->live[place].end;
    memmove(h->live + place + 1, h->live + place, (h->count++ - place) * sizeof *h->live);
    h->live[place] = (block){start, start + size, last_reader};
    h->end = PL_MAX(h->end, start + size);
    return start;
}

int64_t pl_place_handed(pl_engine *engine, size_t first_launch, bool last)
{
    heap h;
    h.count = 0;
    h.floor = h.end = engine->top;
    for (size_t i = first_launch; i < engine->launches.count; i++) {
        pl_launch *launch = &engine->launches.at[i];
        int64_t size =
            launch->stage ? PL_ROUND_UP(launch->stage->width[PL_AREA_HANDED] * launch->rows, PL_ALIGNMENT) : 0;
        if (size)
            launch->base[PL_AREA_HANDED] =
                last ? take_first_gap(&h, (int32_t)i, size, engine->notes.at[i].last_reader) : pl_claim(&h.end, size);
    }
    return h.end;
}
