#include "engine/cpu/packing.h"

/* Slabs grow: weights then share huge pages, but a small model touches none. */
enum { FIRST_SLAB = 1 << 16, DOUBLINGS = 6 };

pl_packed *pl_packed_find(pl_packed_weights *weights, const pl_weight *weight)
{
    PL_HOLD(&weights->lock);
    pl_each(packed, &weights->all)
        if (!memcmp(&(*packed)->weight, weight, sizeof *weight))
            return *packed;
    pl_push(&weights->all, pl_new(pl_packed, 1));
    pl_last(&weights->all)->weight = *weight;
    return pl_last(&weights->all);
}

void pl_packed_allocate(pl_packed_weights *weights, pl_packed *packed, int64_t floats)
{
    PL_HOLD(&weights->lock);
    if (packed->panels)
        return;
    if (!weights->slabs.count || weights->used + (size_t)floats > pl_last(&weights->slabs).capacity) {
        pl_push(&weights->slabs, (pl_floats){0});
        weights->used = 0;
        pl_floats_reserve(&pl_last(&weights->slabs),
                          (size_t)PL_MAX(floats, FIRST_SLAB << PL_MIN(2 * (weights->slabs.count - 1), DOUBLINGS)));
    }
    packed->panels = pl_last(&weights->slabs).at + weights->used;
    weights->used += (size_t)floats;
}

void pl_packed_invalidate(pl_packed_weights *weights)
{
    pl_each(packed, &weights->all) {
        atomic_store_explicit(&(*packed)->fresh, false, memory_order_relaxed);
        atomic_store_explicit(&(*packed)->begun, 0, memory_order_relaxed);
        atomic_store_explicit(&(*packed)->ended, 0, memory_order_relaxed);
    }
}

void pl_packed_free(pl_packed_weights *weights)
{
    pl_each(packed, &weights->all)
        free(*packed);
    pl_each(slab, &weights->slabs)
        pl_floats_free(slab);
    pl_release(&weights->all);
    pl_release(&weights->slabs);
}
