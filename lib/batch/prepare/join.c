/* The loop over traces that were made earlier: join, select, and hand to the destination. */
#include "batch/prepare/destination.h"
#include "batch/prepare/walk.h"
#include "batch/trace/format.h"

typedef struct {
    const pl_prepare_options *options;
    pl_model *model; /* the first file's */
    pl_selection selection;
    pl_destination destination;
    pl_table frame;
    pl_skipped_list skipped; /* of the file at hand, and not passed on yet */
    pl_lone_walk walk;       /* this and the rest are for statistics */
    pl_trace_loader *loader;
    pl_arena arena;
} join_job;

static pl_model *model_of(const pl_table_reader *reader, pl_error *err)
{
    const char *json = pl_header_get(pl_table_reader_header(reader), "model");
    pl_source source = {0};
    bool ok = json ? pl_source_from_json(&source, json, err) : pl_fail(err, "it does not say what model it is of");
    pl_model *model = ok ? pl_model_load(&source, err) : NULL;
    pl_source_free(&source);
    if (!model)
        pl_error_prefix(err, "%s", pl_table_reader_name(reader));
    return model;
}

/* The first file opens the output, and the others must agree with it. */
static bool accept_model(join_job *job, const pl_table_reader *reader, pl_error *err)
{
    const pl_prepare_options *options = job->options;
    const char *name = pl_table_reader_name(reader);
    pl_model *model = model_of(reader, err);
    if (!model)
        return false;
    if (job->model) {
        bool same = pl_model_same(job->model, options->input.paths[0], model, name, err);
        pl_model_free(model);
        return same;
    }
    job->model = model;
    if (options->model && !pl_model_same(options->model, options->model_name, model, name, err))
        return false;
    if (!pl_destination_open(&job->destination, options, model, err) ||
        (job->destination.stats && !pl_lone_walk_open(&job->walk, model, err)))
        return false;
    job->loader = job->destination.stats ? pl_trace_loader_new(job->walk.graph.registry) : NULL;
    return true;
}

/* Counts the one example that the destination's frame holds, and drops it. */
static bool count_trace(join_job *job, pl_error *err)
{
    pl_trace_info info;
    pl_value example;
    pl_graph_clear(&job->walk.graph);
    pl_arena_reset(&job->arena);
    if (!pl_trace_load(job->loader, &job->destination.frame, &job->walk.graph, &info, err))
        return false;
    bool ok = true;
    if (info.packed.length)
        ok = pl_value_unpack(info.packed, &job->arena, &example, err) &&
             pl_stats_add_walk(job->destination.stats, &job->walk, &info, example, err);
    else
        pl_stats_add_graph(job->destination.stats, &job->walk.graph);
    pl_table_clear(&job->destination.frame);
    return ok;
}

static bool renumber_last(pl_table *traces, int64_t id, pl_error *err)
{
    const pl_column *ids = pl_table_require(traces, pl_trace_columns[PL_TRACE_IDS].name, PL_I64, PL_EACH, 1, err);
    if (ids)
        memcpy(ids->data.at + (traces->examples - 1) * sizeof id, &id, sizeof id);
    return ids != NULL;
}

static bool take_trace(join_job *job, size_t example, pl_error *err)
{
    int64_t place = job->selection.taken++;
    if (!pl_table_copy_examples(&job->destination.frame, &job->frame, example, 1, err))
        return false;
    if (job->destination.stats)
        return count_trace(job, err);
    return !job->options->renumber || renumber_last(&job->destination.frame, place, err);
}

/* Passes on the bad examples that came before so many good ones of the file, unless only some are taken. */
static bool pass_skipped(join_job *job, int64_t place, pl_error *err)
{
    const pl_selection *s = &job->selection;
    bool takes_all = !s->fold.count && !s->shard.count && !s->skip && s->take < 0 && !job->options->renumber;
    size_t due = 0;
    bool ok = true;
    for (; ok && due < job->skipped.count && job->skipped.at[due].place <= place; due++)
        ok = !takes_all ||
             pl_destination_skip(&job->destination, job->skipped.at[due].id, job->skipped.at[due].cause.at, err);
    pl_skipped_drop(&job->skipped, due);
    return ok;
}

static bool take_file(join_job *job, pl_table_reader *reader, pl_error *err)
{
    int64_t place = 0;
    while (!pl_selection_full(&job->selection)) {
        if (pl_table_reader_idle(reader) && !pl_destination_flush(&job->destination, err))
            return false;
        int status = pl_table_reader_next(reader, &job->frame, err);
        if (status <= 0)
            return status == 0 && pass_skipped(job, INT64_MAX, err);
        pl_skipped_read(&job->skipped, &job->frame, 0);
        if (!pass_skipped(job, place, err))
            return false;
        for (size_t i = 0; i < job->frame.examples && !pl_selection_full(&job->selection); i++) {
            if (pl_selection_offer(&job->selection) && !take_trace(job, i, err))
                return pl_fail_in(err, "%s", pl_table_reader_name(reader));
            if (!pass_skipped(job, ++place, err) || !pl_destination_flush_if_large(&job->destination, err))
                return false;
        }
    }
    return true;
}

bool pl_prepare_traces(const pl_prepare_options *options, pl_error *err)
{
    join_job job = {.options = options, .selection = options->selection};
    bool ok = true;
    for (size_t i = 0; ok && i < options->input.path_count; i++) {
        pl_table_reader *reader = pl_table_reader_open(options->input.paths[i], "traces", err);
        ok = reader && accept_model(&job, reader, err) && take_file(&job, reader, err);
        if (reader)
            pl_table_reader_free(reader);
    }
    ok = ok && pl_destination_finish(&job.destination, err);
    pl_destination_free(&job.destination);
    if (job.loader)
        pl_trace_loader_free(job.loader);
    pl_lone_walk_free(&job.walk);
    if (job.model)
        pl_model_free(job.model);
    pl_table_free(&job.frame);
    pl_skipped_free(&job.skipped);
    pl_arena_free(&job.arena);
    return ok;
}
