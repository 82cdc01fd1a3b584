/* An unbound model, ready to walk one example at a time. */
#ifndef PL_PREPARE_WALK_H
#define PL_PREPARE_WALK_H

#include "batch/trace/trace.h"
#include "batch/vm/tracer.h"

typedef struct {
    pl_tracer *tracer;
    pl_vm *walker;
    pl_graph graph; /* it owns its registry */
} pl_lone_walk;

/* Borrows the model. The walk starts as all zeros, and is freed whatever happens. */
bool pl_lone_walk_open(pl_lone_walk *walk, const pl_model *model, pl_error *err);
/* Replaces the graph by this example's, as far as the mode can take it. */
pl_vm_status pl_lone_walk_run(pl_lone_walk *walk, const pl_trace_info *info, pl_value example, pl_vm_options options,
                              pl_error *err);
void pl_lone_walk_free(pl_lone_walk *walk);

#endif
