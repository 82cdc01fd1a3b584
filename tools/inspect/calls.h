/* Examples with their calls, loaded to be shown. A call is named by its number in its example, as in "%3". */
#ifndef INSPECT_CALLS_H
#define INSPECT_CALLS_H

#include "batch/schedule/planner.h"
#include "inspect/inspect.h"

typedef struct {
    pl_planner planner;
    pl_table examples;
    PL_VEC(pl_trace_info) infos;
    pl_ints steps;         /* of each call, or empty */
    const pl_graph *graph; /* the planner's, or that of a run */
    const float *values;   /* of a run's results, call after call; or NULL */
} inspect_calls;

const char *inspect_call_name(const pl_graph *graph, const pl_call *call);
/* "%3.1", "words["the"]", "[1, 2]". A long list is cut short. */
void inspect_put_slot(pl_bytes *out, const pl_graph *graph, int32_t slot);
void inspect_put_emit_name(pl_bytes *out, const pl_graph *graph, const pl_emit *emit);
void inspect_put_emit_value(pl_bytes *out, const pl_graph *graph, const pl_emit *emit);

/* One example that is loaded alone. `batch` is -1 for a trace. */
bool inspect_print_example(inspection *in, const inspect_calls *calls, int64_t batch, pl_error *err);
/* The steps of the planner's plan. */
bool inspect_print_plan(inspection *in, const inspect_calls *calls, int64_t batch, pl_error *err);
/* All the examples, which must have their steps. */
bool inspect_print_dot(inspection *in, const inspect_calls *calls, pl_error *err);

#endif
