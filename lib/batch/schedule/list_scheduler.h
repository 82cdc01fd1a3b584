/* List scheduling, for calls of several kinds that wait on each other: of the kinds that have ready calls, run the
 * most urgent.
 *
 * The best order is as hard to find as a shortest common supersequence, so these are heuristics, with a bound that
 * often shows one to be the best. */
#ifndef PL_LIST_SCHEDULER_H
#define PL_LIST_SCHEDULER_H

#include "batch/schedule/components.h"

typedef struct {
    int32_t call; /* counted from the first one planned */
    int32_t kind;
    int32_t first_link, end_link; /* the earlier nodes that it reads */
    int32_t step;                 /* within its part */

    int32_t rank;                /* its height or its depth */
    int32_t link, next, waiters; /* the link that it waits on, its successor in a list, and those that wait on it */
} pl_list_node;

typedef struct {
    int32_t part;
    int32_t ready; /* a list of nodes, or -1 */
    int32_t calls;
    double urgency;
} pl_queue;

/* Parts do not wait on each other, and each counts its own steps. All zeros is empty. */
typedef struct {
    PL_VEC(pl_list_node) nodes;
    pl_ints links;
    PL_VEC(pl_queue) queues; /* by kind */
    pl_ints steps;           /* by part, after ordering */
    pl_ints node_of, active, keys;
    pl_groups groups;
    PL_VEC(struct pl_path_counts) counts;
} pl_list_scheduler;

/* Takes the calls of each component that has several kinds as the part with that component's number. */
void pl_list_cycles(pl_list_scheduler *list, const pl_components *components);
/* Takes all the calls as part 0. */
void pl_list_all(pl_list_scheduler *list, const pl_components *components);
void pl_list_scheduler_free(pl_list_scheduler *list);

/* Runs next the kind that has the ready call with the longest path after it. Tells whether each part took no more steps
 * than its longest path has calls. */
bool pl_order_by_critical_path(pl_list_scheduler *list);
/* DyNet's: runs next the kind, among those with a ready call, whose calls have the least mean depth. */
void pl_order_by_agenda(pl_list_scheduler *list);
/* TensorFlow Fold's: a step for each depth and kind. It follows pl_list_all. */
void pl_order_by_depth(pl_list_scheduler *list);

/* After pl_list_cycles: sets `most`, by kind, to the most calls of it on one path. It takes a pass for every four
 * kinds of the largest component. */
void pl_list_bound(pl_list_scheduler *list, const pl_components *components, pl_ints *most);

#endif
