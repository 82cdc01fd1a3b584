/* The calls that a batch really made, over all its rounds and stretches, with the step in which each one ran. */
#ifndef PL_HISTORY_H
#define PL_HISTORY_H

#include "batch/schedule/schedule.h"
#include "batch/trace/trace.h"

/* All zeros is empty. */
typedef struct {
    pl_graph graph; /* only the arrays that a truncation drops; the others are borrowed when it is written */
    pl_ints steps;
    int32_t step_count;
} pl_history;

void pl_history_begin(pl_history *history);
void pl_history_plan(pl_history *history, const pl_plan *plan);
void pl_history_stretch(pl_history *history, const pl_graph *graph);
/* The whole batch as one graph, which borrows from the history and from `last`, the graph of the last stretch. */
pl_graph pl_history_graph(const pl_history *history, const pl_graph *last);
void pl_history_free(pl_history *history);

#endif
