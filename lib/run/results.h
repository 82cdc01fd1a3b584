/* What a batch's examples gave: losses, metrics and the rows of their outputs. */
#ifndef PL_RESULTS_H
#define PL_RESULTS_H

#include "batch/trace/trace.h"
#include "engine/engine.h"
#include "run/summary.h"

/* A number for a metric that comes in pairs. */
typedef struct {
    int32_t example, metric;
    float value;
} pl_sample;

typedef struct {
    pl_emit emit;
    const pl_shape *shape; /* of a tensor */
    size_t first;          /* of its floats */
} pl_result_row;

/* All zeros is empty. */
typedef struct {
    const pl_graph *graph;
    PL_VEC(double) losses;   /* by example */
    PL_VEC(pl_mean) metrics; /* by example, then by metric */
    PL_VEC(pl_sample) samples;
    PL_VEC(bool) paired; /* by metric */
    int64_t loss_terms;
    int64_t skipped;            /* examples that were left out of the batch */
    PL_VEC(pl_result_row) rows; /* in the order in which they were made */
    PL_VEC(float) floats;
    pl_ints slots;
    pl_ints order, starts; /* once sorted: the rows by example and then by output, and where each such group starts */
} pl_results;

void pl_results_begin(pl_results *results, const pl_graph *graph);
/* Adds what the emits name. The graph is that of the results, or a part of it. */
bool pl_results_gather(pl_results *results, const pl_graph *graph, pl_engine *engine, bool outputs, pl_error *err);
void pl_results_free(pl_results *results);

/* A line for each example. */
bool pl_results_put_json(pl_bytes *out, pl_results *results, const pl_trace_info *infos, pl_error *err);

/* Writes results as the columns of a table. An output's rows must all have one shape, which this remembers. */
typedef struct {
    pl_dtype dtype;
    pl_shape row;
    bool settled, uneven;
} pl_output_type;

typedef struct {
    bool lenient; /* an output whose rows differ is left out from there on, and is no error */
    PL_VEC(pl_output_type) outputs;
    pl_bytes text;
} pl_results_layout;

/* Replaces `table` by the batch's ids, loss, metrics/NAME, outputs/NAME and fields/NAME. */
bool pl_results_make_table(pl_table *table, pl_results *results, const pl_trace_info *infos, pl_results_layout *layout,
                           pl_error *err);
void pl_results_layout_free(pl_results_layout *layout);

/* Moves the losses and metrics so far to the summary, and leaves zeros. */
void pl_summary_take(pl_summary *summary, pl_results *results);
/* Counts the examples and their lookups, once they have ended. */
void pl_summary_count(pl_summary *summary, const pl_results *results);
/* Does both, but leaves the results as they are. */
void pl_summary_add(pl_summary *summary, const pl_results *results);

/* For the writers. */
void pl_results_sort(pl_results *results);
/* The row as JSON, or if `bare` a single string as it is. Fails if a number names no entry of the output's vocabulary.
 */
bool pl_result_row_put(pl_bytes *out, const pl_results *results, const pl_result_row *row, bool bare, pl_error *err);

#endif
