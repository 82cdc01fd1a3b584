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

/* Where a call is placed. Compared by `order`, the latest of a call's sources is the greatest. */
typedef union {
    struct {
        uint32_t unbroken : 1; /* a path to the call has a call in every one of its steps, so no plan has fewer */
        uint32_t steps : 31;   /* of its component, up to and with its own */
        uint32_t rank;         /* 1 + its component */
    };
    uint64_t order;
} pl_placement;

typedef struct {
    int32_t recipe;
    int32_t component;               /* it comes after those that it reads */
    int32_t place;                   /* among its component's kinds */
    pl_placement start;              /* of its component */
    bool interleaves;                /* its steps alternate with those of other kinds */
    pl_ints next_steps;              /* then, for each step of the component, the kind's first from there on */
    uint64_t reads;                  /* a bit for each kind that it is known to read */
    int32_t reached, low, next_edge; /* for Tarjan's search */
} pl_kind;

typedef struct {
    int32_t size; /* in kinds */
    pl_placement end;
} pl_component;

/* All zeros is empty. It keeps its memory from one use to the next. */
typedef struct {
    const pl_graph *graph;
    int32_t first_call;
    size_t count;         /* of the calls from there on */
    pl_placement *placed; /* by a slot's source; all zeros for literals and for the calls that have run */
    PL_VEC(pl_placement) storage;
    PL_VEC(pl_kind) kinds;
    size_t kinds_made; /* those past the count keep their memory */
    PL_VEC(pl_component) of;
    bool best; /* every component's order is complete, and takes no more steps than its longest path has calls */

    pl_ints kind_of; /* by recipe, or -1 */
    pl_ints readers, sources, path, open;
    pl_groups edges;
} pl_components;

/* `call` counts from the first one planned. */
static inline int32_t pl_kind_of_call(const pl_components *components, int32_t call)
{
    return components->kind_of.at[components->graph->calls.at[components->first_call + call].recipe];
}

void pl_components_find(pl_components *components, const pl_graph *graph, int32_t first_call);
void pl_components_free(pl_components *components);

#endif
