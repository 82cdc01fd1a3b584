/* What can be counted in a batch's graph and plan without running it. */
#ifndef PL_TALLY_H
#define PL_TALLY_H

#include "graph/groups.h"
#include "profile/profile.h"

/* Working memory for the graphs of one book. All zeros is ready for use. */
typedef struct {
    pl_ints cell_of; /* by recipe, or -1 */
    pl_ints keys, alias, depths, own, most;
    pl_longs key, bounds;
    pl_names seen;
    pl_groups by_example;
} pl_tally;

/* The profile's cell for a recipe, which is added if it is new. */
pl_cell_profile *pl_tally_cell(pl_tally *tally, pl_profile *profile, const pl_book *book, int32_t recipe);
/* Adds the graph's calls to the cells' counts, and marks their steps as part of batch `profile->batches`. */
void pl_tally_graph(pl_tally *tally, pl_profile *profile, const pl_graph *graph, const pl_plan *plan);
void pl_tally_free(pl_tally *tally);

#endif
