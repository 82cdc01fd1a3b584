/* One example's graph as rows of a table, with indices local to the example and strings in place of entry numbers. */
#ifndef PL_TRACE_H
#define PL_TRACE_H

#include "batch/graph/graph.h"
#include "io/store/table.h"

/* What a trace holds besides calls. Those read from a table borrow from it. */
typedef struct {
    int64_t id;
    pl_str file;
    int64_t line;
    pl_str packed; /* the example itself, if it must be unfolded when it runs; it then has no calls. Else empty */
    pl_str kept;   /* a JSON object of fields that go through to the results, or empty */
} pl_trace_info;

/* Appends examples of one registry to a table, which may be cleared meanwhile but must keep its columns. */
typedef struct pl_trace_writer pl_trace_writer;
pl_trace_writer *pl_trace_writer_new(pl_table *traces);
void pl_trace_writer_free(pl_trace_writer *writer);
/* Appends an example and ends it. `graph` is unbound and holds this example alone, or is NULL if packed. */
void pl_trace_write(pl_trace_writer *writer, const pl_trace_info *info, const pl_graph *graph);
/* Appends every example of a bound graph with the calls that it really made, packed or not, and ends them. `steps` has
 * the step of each of the graph's calls, which goes to the column "steps"; or it is NULL. */
void pl_trace_write_ran(pl_table *traces, const pl_trace_info *infos, const pl_graph *graph, const int32_t *steps);

/* Reads back a packed example from a table that this process wrote, and so checks nothing. It leaves out `kept`. */
pl_trace_info pl_trace_packed_info(const pl_table *traces, size_t example);

/* Only its id and line. Both are 0 if the table lacks them, which loading will refuse. */
pl_trace_info pl_trace_origin(const pl_table *traces, size_t example);

/* A measure of the work in an example that needs no loading: its calls' rows, or a guess from its length if it is
 * packed. */
typedef struct {
    const pl_column *calls, *packed, *rows;
} pl_trace_sizes;
pl_trace_sizes pl_trace_sizes_of(const pl_table *traces);
int64_t pl_trace_size(pl_trace_sizes sizes, size_t example);

/* Remembers which recipes the spellings in traces stand for, so that loading costs a few nanoseconds a call. */
typedef struct pl_trace_loader pl_trace_loader;
pl_trace_loader *pl_trace_loader_new(pl_registry *registry);
void pl_trace_loader_free(pl_trace_loader *loader);
/* A packed example is loaded without calls, to be unfolded. After this, it gets those that a tape recorded for it. */
void pl_trace_loader_keep_ran(pl_trace_loader *loader);
/* For an unbound graph that is only to be scheduled: after this, entries and input fields all get text 0, and only
 * single numbers are kept. Everything is still checked. */
void pl_trace_loader_outline_only(pl_trace_loader *loader);

/* Adds every example of `traces` to the graph, in order, each one's calls together, and fills `infos` with an entry
 * for each, unless it is NULL. It trusts nothing: every index and type is checked. Errors name the example's file and
 * line. */
bool pl_trace_load(pl_trace_loader *loader, const pl_table *traces, pl_graph *graph, pl_trace_info *infos,
                   pl_error *err);
/* The same for `count` of them. */
bool pl_trace_load_some(pl_trace_loader *loader, const pl_table *traces, size_t first, size_t count, pl_graph *graph,
                        pl_trace_info *infos, pl_error *err);

#endif
