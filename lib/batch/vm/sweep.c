/* An example that truncates may be a whole corpus, so a truncation is also when its dead values are dropped. What the
 * registers still reach is copied to the spare arena. Shared parts are copied again, and if that gains too little, the
 * copy is given up. */
#include "batch/vm/walker.h"

enum { LEAST_SWEPT = 128 << 10 };

pl_value pl_walk_duplicate(pl_arena *arena, pl_value whole)
{
    pl_value copy = whole;
    if (whole.kind == PL_RECORD)
        copy = pl_record_of(arena, whole.record->keys, whole.length);
    else
        copy.items = pl_take(arena, pl_value, whole.length);
    for (uint32_t i = 0; i < whole.length; i++)
        pl_parts(copy)[i] = pl_parts(whole)[i];
    return copy;
}

/* Makes `*roots` a copy that rests on nothing in the walker's `values` and regions. */
static bool copy_live(pl_walker *w, pl_value *roots, size_t most_bytes)
{
    *roots = pl_walk_duplicate(&w->spare, *roots);
    w->cursors.count = 0;
    pl_walk_enter(w, *roots);
    for (pl_value *part; w->spare.held <= most_bytes && (part = pl_walk_next(w));) {
        if (part->kind == PL_LAZY) { /* from an earlier era, so any use is an error */
            *part = (pl_tensor){.kind = PL_TENSOR, .type = PL_FLOAT_TYPE, .era = (uint32_t)w->era - 1}.value;
        } else if (!pl_has_parts(*part) && part->kind != PL_SLICE) {
            continue;
        } else if (!part->length || pl_arena_holds(&w->values, part->object) || pl_walk_has_room(w, *part)) {
            *part = pl_walk_duplicate(&w->spare, *part);
            pl_walk_enter(w, *part);
        }
    }
    return w->spare.held <= most_bytes;
}

static pl_value as_list(pl_value *items, size_t count)
{
    return (pl_value){.kind = PL_LIST, .length = (uint32_t)count, .items = items};
}

void pl_walk_sweep(pl_walker *w)
{
    size_t held = w->values.held + w->region_bytes;
    if (held < PL_MAX(w->next_sweep, (size_t)LEAST_SWEPT))
        return;
    pl_value registers = as_list(w->registers.at, w->registers.count);
    pl_value gathered = as_list(w->gathered.at, w->gathered.count);
    w->next_sweep = 2 * held;
    if (copy_live(w, &registers, held / 2) && copy_live(w, &gathered, held / 2)) {
        w->registers.count = w->gathered.count = 0;
        pl_append(&w->registers, registers.items, registers.length);
        pl_append(&w->gathered, gathered.items, gathered.length);
        pl_arena old = w->values;
        w->values = w->spare;
        w->spare = old;
        pl_walk_empty_regions(w);
        w->next_sweep = 4 * w->values.held;
    }
    pl_arena_reset(&w->spare);
}
