/* Which recipes wait on which, condensed into strongly connected components.
 *
 * Components can run one after another, each one whole, so only the calls inside one compete for steps. Recipes are
 * numbered here as *kinds*, in order of their first call, so that nothing depends on the book's numbering or size. */
#ifndef PL_COMPONENTS_H
#define PL_COMPONENTS_H

#include "graph/graph.h"
#include "graph/groups.h"

typedef struct {
    int32_t recipe;
    int32_t component;               /* it comes after those that it reads */
    int32_t place;                   /* among its component's kinds */
    int32_t levels;                  /* the longest unbroken chain of its calls */
    uint64_t reads;                  /* which of the first 64 kinds */
    int32_t reached, low, next_edge; /* for Tarjan's search */
} pl_kind;

typedef struct {
    int32_t kind;
    int32_t level; /* the longest unbroken chain of calls of its kind that leads to it */
} pl_leveled_call;

/* All zeros is empty. It keeps its memory from one use to the next. */
typedef struct {
    const pl_graph *graph;
    int32_t first_call;
    PL_VEC(pl_leveled_call) calls; /* from `first_call` on */
    PL_VEC(pl_kind) kinds;
    pl_ints sizes; /* kinds in each component */

    pl_ints kind_of; /* by recipe, or -1 */
    pl_ints readers, sources, path, open;
    pl_groups edges;
} pl_components;

void pl_components_find(pl_components *components, const pl_graph *graph, int32_t first_call);
void pl_components_free(pl_components *components);

#endif
