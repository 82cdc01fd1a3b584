#include "schedule/planner.h"

bool pl_planner_open(pl_planner *planner, const pl_source *source, pl_error *err)
{
    planner->model = pl_model_load(source, err);
    planner->book = planner->model ? pl_book_new(planner->model, err) : NULL;
    if (!planner->book)
        return false;
    planner->graph.book = planner->book;
    planner->loader = pl_trace_loader_new(planner->book);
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
    if (planner->book)
        pl_book_free(planner->book);
    pl_model_free(planner->model);
    *planner = (pl_planner){0};
}

typedef struct {
    pl_planner planner;
    pl_table_writer *writer;
    pl_table batch, frame;
} plan_writer;

static bool plan_batch(plan_writer *w, int64_t number, pl_policy policy, pl_error *err)
{
    if (!pl_planner_load(&w->planner, &w->batch, NULL, err))
        return false;
    pl_batch_mark(&w->batch, number, pl_schedule_steps(&w->planner.plan, &w->planner.graph, 0, policy));
    return true;
}

static bool flush(plan_writer *w, pl_error *err)
{
    bool ok = !w->frame.examples || pl_table_writer_put(w->writer, &w->frame, err);
    pl_table_clear(&w->frame);
    return ok;
}

static bool pass_on(plan_writer *w, pl_batches *batches, pl_error *err)
{
    if (!w->frame.examples && pl_table_bytes(&w->batch) >= PL_FRAME_BYTES)
        return pl_table_writer_put(w->writer, &w->batch, err);
    if (!pl_table_copy_examples(&w->frame, &w->batch, 0, w->batch.examples, err))
        return false;
    return (pl_table_bytes(&w->frame) < PL_FRAME_BYTES && !pl_batches_idle(batches)) || flush(w, err);
}

static bool write_batches(plan_writer *w, pl_batches *batches, pl_policy policy, pl_error *err)
{
    pl_trace_loader_skip_words(w->planner.loader);
    int status;
    for (int64_t number = 0; (status = pl_batches_next(batches, &w->batch, err)) > 0; number++)
        if (!plan_batch(w, number, policy, err) || !pass_on(w, batches, err))
            return false;
    return status == 0 && flush(w, err) && pl_table_writer_finish(w->writer, err);
}

bool pl_write_plans(pl_batches *batches, pl_policy policy, const char *path, pl_error *err)
{
    pl_header header = {0};
    pl_header_copy(&header, pl_batches_header(batches));
    pl_header_set(&header, "kind", "plans");
    pl_header_set(&header, "policy", pl_policy_name(policy));
    plan_writer w = {.writer = pl_table_writer_open(path, &header, err)};
    bool ok = w.writer && pl_planner_open(&w.planner, pl_batches_source(batches), err) &&
              write_batches(&w, batches, policy, err);
    pl_table_writer_free(w.writer);
    pl_header_free(&header);
    pl_table_free(&w.batch);
    pl_table_free(&w.frame);
    pl_planner_close(&w.planner);
    return ok;
}
