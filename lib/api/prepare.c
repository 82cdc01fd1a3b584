/* Traces examples ahead: to use them many times, to count their strings, or to hand them to the tools. */
#include "api/api.h"

#include "batch/prepare/maker.h"
#include "batch/vocab/census.h"
#include "model/exchange/remodel.h"

#include <inttypes.h>

enum { SHARE_EXAMPLES = 64, MOST_THREADS = 4 };

typedef struct {
    const pleat_examples *examples;
    pl_prepare_options options;
    pl_table *traces;
    pl_maker makers[MOST_THREADS];
    pl_arena arenas[MOST_THREADS];
} tracing;

static int take_share(void *context, const pl_item *share, pl_error *err)
{
    tracing *job = context;
    pl_maker *maker = &job->makers[share->thread];
    if ((size_t)share->number * SHARE_EXAMPLES >= job->examples->traces.examples)
        return 0;
    return maker->options || pl_maker_open(maker, &job->options, NULL, err) ? 1 : -1;
}

static bool trace_share(void *context, const pl_item *share, pl_error *err)
{
    tracing *job = context;
    pl_arena *arena = &job->arenas[share->thread];
    size_t first = (size_t)share->number * SHARE_EXAMPLES;
    for (size_t place = first; place < PL_MIN(first + SHARE_EXAMPLES, job->examples->traces.examples); place++) {
        pl_example example;
        int64_t id;
        pl_arena_reset(arena);
        if (!pl_api_unpack(job->examples, place, arena, &example, &id, err))
            return false;
        if (!pl_api_adapt(&example.value, job->options.model->format, arena, err))
            return pl_fail_in(err, "example %" PRId64, id);
        if (!pl_maker_add(&job->makers[share->thread], example, id, err))
            return false;
    }
    return true;
}

static bool deliver_share(void *context, const pl_item *share, pl_error *err)
{
    tracing *job = context;
    pl_table *made = &job->makers[share->thread].traces;
    bool ok = pl_table_copy_examples(job->traces, made, 0, made->examples, err);
    pl_table_clear(made);
    return ok;
}

static bool trace(const pl_model *unbound, const pleat_examples *examples, pl_pool *pool, pl_table *traces,
                  pl_error *err)
{
    tracing job = {.examples = examples, .options = {.model = unbound}, .traces = traces};
    int threads = pl_plugin_count() ? 1 : PL_MIN(pl_pool_threads(pool), MOST_THREADS);
    pl_ordered_loop loop = {take_share, trace_share, deliver_share, &job, .threads = threads};
    bool ok = pl_pool_run_in_order(pool, &loop, err);
    for (int i = 0; i < threads; i++) {
        pl_maker_free(&job.makers[i]);
        pl_arena_free(&job.arenas[i]);
    }
    return ok;
}

pl_names *pl_api_count_vocabs(const pl_model *unbound, const pleat_examples *examples, pl_pool *pool, pl_error *err)
{
    pl_table traces = {0};
    pl_census *census = trace(unbound, examples, pool, &traces, err) ? pl_census_new(unbound, err) : NULL;
    pl_names *counted = census && pl_census_add(census, &traces, err) ? pl_census_vocabs(census) : NULL;
    pl_census_free(census);
    pl_table_free(&traces);
    return counted;
}

char *pl_api_source_json(const pl_model *model)
{
    pl_bytes json = {0};
    pl_source_put_json(&json, &model->source);
    return json.at;
}

bool pl_api_examples_fit(pleat_model *model, const pleat_examples *examples, pl_error *err)
{
    if (!examples || !examples->source)
        return pl_api_given(examples, "the set of examples", err);
    if (!model->source)
        model->source = pl_api_source_json(model->checkpoint->model);
    return !strcmp(model->source, examples->source) || pl_fail(err, "the examples were prepared for another model");
}

static bool load_unbound(pleat_model *model, pl_error *err)
{
    pl_model *unbound = pl_model_load(&model->checkpoint->model->source, err);
    if (unbound)
        pl_remodel_give_pieces(model->checkpoint, unbound);
    return (model->unbound = unbound);
}

typedef struct {
    const pleat_examples *examples;
    pleat_examples *prepared;
    const char *path;
} preparation;

static bool prepare(pleat_model *model, void *request, pl_error *err)
{
    preparation *job = request;
    if (!pl_api_examples_fit(model, job->examples, err) || (!model->unbound && !load_unbound(model, err)))
        return false;
    if (job->examples->wanted)
        return pl_fail(err, "examples whose numbers want gradients cannot be prepared ahead");
    job->prepared = pl_api_new_examples(0);
    job->prepared->source = pl_api_source_json(model->checkpoint->model);
    return trace(model->unbound, job->examples, model->pool, &job->prepared->traces, err);
}

pleat_examples *pleat_prepare(pleat_model *model, const pleat_examples *examples)
{
    preparation job = {.examples = examples};
    if (pl_api_enter(model, prepare, &job))
        return job.prepared;
    pleat_examples_free(job.prepared);
    return NULL;
}

static bool save_traces(pleat_model *model, void *request, pl_error *err)
{
    const preparation *job = request;
    pl_destination file = {0};
    pl_prepare_options options = {.output = pl_api_path(job->path)};
    bool ok = pl_api_given(job->path, "the path", err) && pl_api_examples_fit(model, job->examples, err) &&
              pl_destination_open(&file, &options, model->checkpoint->model, err) &&
              pl_table_writer_put(file.writer, &job->examples->traces, err) && pl_destination_finish(&file, err);
    pl_destination_free(&file);
    return ok;
}

bool pleat_save_traces(pleat_model *model, const pleat_examples *examples, const char *path)
{
    return pl_api_enter(model, save_traces, &(preparation){.examples = examples, .path = path});
}
