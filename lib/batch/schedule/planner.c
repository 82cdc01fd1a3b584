#include "batch/schedule/planner.h"

bool pl_planner_open(pl_planner *planner, const pl_source *source, pl_error *err)
{
    planner->model = pl_model_load(source, err);
    planner->registry = planner->model ? pl_registry_new(planner->model, err) : NULL;
    if (!planner->registry)
        return false;
    planner->graph.registry = planner->registry;
    planner->loader = pl_trace_loader_new(planner->registry);
    return true;
}

bool pl_planner_load(pl_planner *planner, const pl_table *batch, pl_trace_info *infos, pl_error *err)
{
    pl_graph_clear(&planner->graph);
    return pl_trace_load(planner->loader, batch, &planner->graph, infos, err);
}

void pl_planner_close(pl_planner *planner)
{
    pl_plan_free(&planner->plan);
    pl_graph_free(&planner->graph);
    pl_trace_loader_free(planner->loader);
    if (planner->registry)
        pl_registry_free(planner->registry);
    pl_model_free(planner->model);
    *planner = (pl_planner){0};
}

typedef struct {
    pl_planner planner;
    pl_table_writer *writer;
    pl_table frame;
    pl_longs sizes; /* of the frame's batches */
    pl_skipped_list skipped;
} plan_writer;

static bool plan_frame(plan_writer *w, pl_policy policy, pl_error *err)
{
    pl_planner *planner = &w->planner;
    pl_column *steps = pl_batch_make_steps(&w->frame);
    size_t first = 0;
    pl_each(size, &w->sizes) {
        pl_graph_clear(&planner->graph);
        if (!pl_trace_load_some(planner->loader, &w->frame, first, (size_t)*size, &planner->graph, NULL, err))
            return false;
        if (steps)
            pl_column_append(steps, pl_schedule_steps(&planner->plan, &planner->graph, 0, policy),
                             planner->graph.calls.count);
        first += (size_t)*size;
    }
    return true;
}

static bool write_batches(plan_writer *w, pl_batches *batches, pl_policy policy, pl_error *err)
{
    pl_trace_loader_outline_only(w->planner.loader);
    int status;
    for (int64_t number = 0; (status = pl_batches_next_few(batches, &w->frame, &w->sizes, err)) > 0;
         number += (int64_t)w->sizes.count) {
        pl_batches_take_skipped(batches, &w->skipped);
        if (!pl_skipped_write(&w->skipped, w->writer, err))
            return false;
        if (!w->sizes.count)
            continue;
        pl_batch_mark(&w->frame, number, &w->sizes);
        if (!plan_frame(w, policy, err) || !pl_table_writer_put(w->writer, &w->frame, err))
            return false;
    }
    return status == 0 && pl_table_writer_finish(w->writer, err);
}

bool pl_write_plans(pl_batches *batches, pl_policy policy, const char *path, pl_error *err)
{
    pl_header header = {0};
    pl_header_copy(&header, pl_batches_header(batches));
    pl_header_set(&header, "kind", "plans");
    pl_header_set(&header, "policy", pl_policy_name(policy));
    pl_batches_describe(batches, &header);
    plan_writer w = {.writer = pl_table_writer_open(path, &header, err)};
    bool ok = w.writer && pl_planner_open(&w.planner, pl_batches_source(batches), err) &&
              write_batches(&w, batches, policy, err);
    pl_table_writer_free(w.writer);
    pl_header_free(&header);
    pl_release(&w.sizes);
    pl_skipped_free(&w.skipped);
    pl_table_free(&w.frame);
    pl_planner_close(&w.planner);
    return ok;
}
