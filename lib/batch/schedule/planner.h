/* Turns batches of traces into graphs and plans, with no weights. */
#ifndef PL_PLANNER_H
#define PL_PLANNER_H

#include "batch/loader/batches.h"
#include "batch/schedule/schedule.h"
#include "batch/trace/trace.h"

/* All zeros is closed. */
typedef struct {
    pl_model *model; /* unbound */
    pl_registry *registry;
    pl_trace_loader *loader;
    pl_graph graph;
    pl_plan plan;
} pl_planner;

bool pl_planner_open(pl_planner *planner, const pl_source *source, pl_error *err);
/* Makes `graph` this batch. `infos` is as for pl_trace_load. */
bool pl_planner_load(pl_planner *planner, const pl_table *batch, pl_trace_info *infos, pl_error *err);
void pl_planner_close(pl_planner *planner);

/* Writes all the batches with their plans. What has been planned is passed on before any wait for input. */
bool pl_write_plans(pl_batches *batches, pl_policy policy, const char *path, pl_error *err);

#endif
