/* Runs a model's defs on one example, and adds the calls that they make to a graph.
 *
 * Defs are compiled to bytecode with an explicit stack, so depth is no limit and an example can pause. A *walker* is
 * one example in progress; it can be started again, and then reuses its memory. */
#ifndef PL_TRACER_H
#define PL_TRACER_H

#include "base/value.h"
#include "batch/graph/graph.h"

/* Limits for one example, so that a model that would never end fails with a message. */
enum {
    PL_MOST_WHILE_ROUNDS = 10000000,
    PL_MOST_NESTED_CALLS = 2000000,
    PL_MOST_STEPS = 500000000, /* rounds of any loop, calls of defs, and items compared */
    PL_MOST_GIBIBYTES = 4,     /* of values, and of calls since the last truncation */
};

typedef struct pl_tracer pl_tracer;
typedef struct pl_walker pl_walker;

typedef enum {
    PL_WALK_AHEAD,   /* before any run: `training`, `epoch`, vocabularies and computed values are all unknown */
    PL_WALK_COLLECT, /* to build vocabularies: `training` is true, `epoch` 0, and `truncate` does nothing */
    PL_WALK_RUN,     /* with a bound model and an engine */
} pl_walk_mode;

typedef struct {
    pl_walk_mode mode;
    bool training;
    int64_t epoch;
    int64_t max_pauses; /* for this example; 0 for no limit */
    bool no_numbers;    /* the example is known to hold none, so it need not be searched for them */
} pl_walk_options;

typedef enum {
    PL_WALK_DONE,
    PL_WALK_READ,     /* waits for the value of one slot */
    PL_WALK_TRUNCATE, /* waits for the values of its slots, and goes on in a truncated graph */
    PL_WALK_UNKNOWN,  /* met something that this mode does not know, and cannot go on */
    PL_WALK_FAILED,   /* the error names the example's file and line and shows the model's line */
} pl_walk_status;

/* Compiles the defs, and reports unknown names and wrong argument counts. Borrows the registry. */
pl_tracer *pl_tracer_new(pl_registry *registry, pl_error *err);
void pl_tracer_free(pl_tracer *tracer);

pl_walker *pl_walker_new(pl_tracer *tracer);
void pl_walker_free(pl_walker *walker);

/* Prepares main(value) as the graph's `example`. It numbers the value's numbers in place and lists their fields in the
 * graph. The value must outlive the walk. `collect` adds an entry slot to the graph for each of its strings. */
void pl_walker_start(pl_walker *walker, pl_graph *graph, int32_t example, pl_value value, pl_walk_options options);
pl_walk_status pl_walker_advance(pl_walker *walker, pl_error *err);

/* After READ or TRUNCATE: the slots waited for. Give their values, end to end, before advancing again. After TRUNCATE,
 * give them once the graph has been truncated: they return to it as literals. */
const int32_t *pl_walker_awaited(const pl_walker *walker, size_t *count);
void pl_walker_resume(pl_walker *walker, const float *values);

/* A def's expression in the one name `example`, for filters. It may use the model's constants and defs, but no
 * tensors. Returns a number for pl_walker_evaluate, or -1. */
int32_t pl_tracer_add_expression(pl_tracer *tracer, const char *text, pl_error *err);
bool pl_walker_evaluate(pl_walker *walker, int32_t expression, pl_value example, bool *truth, pl_error *err);

#endif
