/* The calls that a batch really made, over all its rounds and stretches, with the step in which each one ran. */
#ifndef PL_RECORD_H
#define PL_RECORD_H

#include "graph/trace.h"
#include "schedule/schedule.h"

/* All zeros is empty. */
typedef struct {
    pl_graph graph; /* only the arrays that a truncation drops; the others are borrowed when it is written */
    pl_ints steps;
    int32_t step_count;
} pl_record;

void pl_record_begin(pl_record *record);
void pl_record_plan(pl_record *record, const pl_plan *plan);
void pl_record_stretch(pl_record *record, const pl_graph *graph);
/* The whole batch as one graph, which borrows from the record and from `last`, the graph of the last stretch. */
pl_graph pl_record_graph(const pl_record *record, const pl_graph *last);
void pl_record_free(pl_record *record);

#endif
