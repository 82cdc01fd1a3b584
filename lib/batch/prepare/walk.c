#include "batch/prepare/walk.h"

bool pl_lone_walk_open(pl_lone_walk *walk, const pl_model *model, pl_error *err)
{
    walk->graph.registry = pl_registry_new(model, err);
    walk->tracer = walk->graph.registry ? pl_tracer_new(walk->graph.registry, err) : NULL;
    walk->walker = walk->tracer ? pl_vm_new(walk->tracer) : NULL;
    return walk->walker != NULL;
}

pl_vm_status pl_lone_walk_run(pl_lone_walk *walk, const pl_trace_info *info, pl_value example, pl_vm_options options,
                              pl_error *err)
{
    pl_graph_clear(&walk->graph);
    int32_t number = pl_graph_example_add(&walk->graph, info->id, info->file, info->line);
    pl_vm_start(walk->walker, &walk->graph, number, example, options);
    return pl_vm_advance(walk->walker, err);
}

void pl_lone_walk_free(pl_lone_walk *walk)
{
    pl_registry *registry = walk->graph.registry;
    if (walk->walker)
        pl_vm_free(walk->walker);
    if (walk->tracer)
        pl_tracer_free(walk->tracer);
    pl_graph_free(&walk->graph);
    if (registry)
        pl_registry_free(registry);
}
