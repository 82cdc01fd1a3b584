/* The calls that a slice really made, over all its rounds and stretches, with the step in which each one ran. */
#ifndef PL_HISTORY_H
#define PL_HISTORY_H

#include "batch/schedule/schedule.h"
#include "batch/trace/trace.h"

/* All zeros is empty. */
typedef struct {
    pl_graph graph; /* the examples, and the arrays that a truncation drops */
    pl_ints steps;
    int32_t step_count;
} pl_history;

void pl_history_begin(pl_history *history);
void pl_history_plan(pl_history *history, const pl_plan *plan, const pl_graph *graph);
void pl_history_stretch(pl_history *history, const pl_graph *graph);
/* With the texts and input fields too. It borrows from the history and from `last`, the graph of the last stretch. */
pl_graph pl_history_graph(const pl_history *history, const pl_graph *last);
void pl_history_free(pl_history *history);

#endif
