/* What can be counted in a batch's graph and plan without running it. */
#ifndef PL_TALLY_H
#define PL_TALLY_H

#include "base/groups.h"
#include "run/profile/profile.h"

typedef struct {
    int64_t calls, rows;
    int32_t example;
} pl_tally_load;

/* All zeros is ready for use. */
typedef struct {
    pl_ints cell_of;                 /* by recipe of the slice at hand: its place in the profile's cells, or -1 */
    int64_t examples;                /* of the batch so far */
    PL_VEC(pl_tally_load) most, own; /* by cell: the most that one of those has, and what the latest has */
    pl_ints path;                    /* the cell of each call on their longest dependency path */
    pl_ints keys, alias, depths;
    pl_longs key, bounds;
    pl_names seen;
    pl_groups by_example;
} pl_tally;

/* Adds a slice, or a whole batch, to the profile's counts and marks. */
void pl_tally_slice(pl_tally *tally, pl_profile *profile, const pl_graph *graph, const pl_trace_info *infos,
                    const pl_plan *plan);
void pl_tally_end_batch(pl_tally *tally, pl_profile *profile);
/* Adds up the cells' counts, after the last batch. */
void pl_tally_totals(pl_profile *profile);
void pl_tally_free(pl_tally *tally);

#endif
