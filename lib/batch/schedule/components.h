/* Which recipes wait on which, condensed into strongly connected components, and a first order for each one's calls.
 *
 * Components can run one after another, each one whole, so only the calls inside one compete for steps. A call takes
 * the first step of its recipe that comes after its sources, or else a new one at the end. For a component of one
 * recipe that is its level. Recipes are numbered here as *kinds*, in order of their first call, so that nothing depends
 * on the registry's numbering or size. */
#ifndef PL_COMPONENTS_H
#define PL_COMPONENTS_H

#include "base/groups.h"
#include "batch/graph/graph.h"

/* Twice the steps up to and with a call's own, plus 1 if a path to the call has a call in every one of them. */
typedef uint32_t pl_reach;

typedef struct {
    int32_t recipe;
    int32_t component; /* it comes after those that it reads */
    int32_t place;     /* among its component's kinds */
    int32_t leader;    /* the kind whose steps it shares: itself, or another of its component */
    bool shares;
    int32_t steps; /* of a leader that shares them */
    pl_reach furthest;
    uint64_t bit, reads;             /* its own in a mask of kinds, and those that it is known to read */
    int32_t reached, low, next_edge; /* for Tarjan's search */
} pl_kind;

typedef struct {
    int32_t kind;
    pl_reach reach;
} pl_placed_call;

typedef struct {
    int32_t size; /* in kinds */
    pl_reach furthest;
} pl_component;

/* All zeros is empty. It keeps its memory from one use to the next. */
typedef struct {
    const pl_graph *graph;
    int32_t first_call;
    PL_VEC(pl_placed_call) calls; /* from `first_call` on */
    PL_VEC(pl_kind) kinds;
    PL_VEC(pl_component) of;
    bool best; /* every component's order is complete, and takes no more steps than its longest path has calls */

    pl_ints kind_of;            /* by recipe, or -1 */
    PL_VEC(pl_ints) next_steps; /* by kind: for each step, the first one from there on that is the kind's */
    pl_ints readers, sources, path, open;
    pl_groups edges;
} pl_components;

static inline int32_t pl_reach_steps(pl_reach reach)
{
    return (int32_t)(reach >> 1);
}

void pl_components_find(pl_components *components, const pl_graph *graph, int32_t first_call);
void pl_components_free(pl_components *components);

#endif
