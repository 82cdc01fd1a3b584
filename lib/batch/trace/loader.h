/* The state of a trace loader, shared by load.c and load_calls.c. */
#ifndef PL_LOADER_H
#define PL_LOADER_H

#include "batch/trace/tags.h"
#include "batch/trace/trace.h"

/* One example's part of a column. */
typedef struct {
    const void *at;
    size_t count;
} rows;

struct pl_trace_loader {
    pl_tags tags;
    bool keep_ran, outline_only;
    const pl_column *columns[PL_TRACE_COLUMN_COUNT];
    size_t places[PL_TRACE_COLUMN_COUNT]; /* in the table */
    size_t row_bytes[PL_TRACE_COLUMN_COUNT];
    pl_ints types;
    PL_VEC(pl_str) texts;
    PL_VEC(pl_tag *) met; /* in the order of their first use, which most examples share with the one before */

    /* The example being loaded. */
    pl_graph *graph;
    int32_t example;
    size_t first_slot; /* of its value 0 */
    rows of[PL_TRACE_COLUMN_COUNT];
    PL_VEC(pl_tag *) tag_of; /* by string, or NULL until it is used as a tag */
    size_t tags_met, indices_read;
    bool tags_known; /* `tag_of` is for the strings in `of` */
};

pl_tag *pl_loader_meet_tag(pl_trace_loader *loader, int32_t string, pl_error *err); /* at its first use in an example */
bool pl_load_calls(pl_trace_loader *loader, pl_error *err);                         /* after the literals */

#define damaged(err, what) pl_fail(err, "the trace is damaged: " what)

static inline bool below(int32_t index, size_t count)
{
    return (uint32_t)index < count;
}

static inline bool is_string(const pl_trace_loader *loader, int32_t string)
{
    return below(string, loader->tag_of.count);
}

static inline pl_tag *tag_at(pl_trace_loader *loader, int32_t string, pl_error *err)
{
    pl_tag *tag = is_string(loader, string) ? loader->tag_of.at[string] : NULL;
    return tag ? tag : pl_loader_meet_tag(loader, string, err);
}

/* Turns values into the slots loaded so far, and tells whether all of them are among those. */
static inline bool place_operands(const pl_trace_loader *loader, const int32_t *values, int32_t *slots, int32_t count)
{
    uint32_t first = (uint32_t)loader->first_slot;
    uint32_t known = (uint32_t)loader->graph->slots.count - first;
    for (int32_t i = 0; i < count; i++) {
        if ((uint32_t)values[i] >= known)
            return false;
        slots[i] = (int32_t)first + values[i];
    }
    return true;
}

static inline bool all_serve(const pl_graph *graph, const int32_t *slots, int32_t count, int32_t type)
{
    for (int32_t i = 0; i < count; i++)
        if (graph->slots.at[slots[i]].type != type &&
            !pl_type_serves(graph->registry, graph->slots.at[slots[i]].type, type))
            return false;
    return true;
}

#endif
