/* The loop over examples: read, filter, select, and hand to the outlet. */
#include "prepare/outlet.h"
#include "prepare/walk.h"

typedef struct {
    const pl_prepare_options *options;
    pl_model *blank_model; /* gives a filter somewhere to run when there is no model */
    pl_lone_walk walk;
    int32_t filter;
    pl_selection selection;
    pl_outlet outlet;
    pl_arena arena;
    pl_bytes packed, kept;
} example_job;

static pl_model *load_blank_model(pl_error *err)
{
    pl_source source = {0};
    bool ok = pl_source_from_text(&source, "filter", "def main(example) {\n}\n", err);
    pl_model *model = ok ? pl_model_load(&source, err) : NULL;
    pl_source_free(&source);
    return model;
}

static bool open_walk(example_job *job, pl_error *err)
{
    const pl_model *model = job->options->model;
    const char *filter = job->options->filter;
    if (!model && !filter)
        return true;
    if (!model)
        model = job->blank_model = load_blank_model(err);
    if (!model || !pl_lone_walk_open(&job->walk, model, err))
        return false;
    job->filter = filter ? pl_tracer_add_expression(job->walk.tracer, filter, err) : 0;
    return job->filter >= 0 || pl_fail_in(err, "--filter takes an expression in `example`");
}

static const pl_value *find_nested(const pl_value *value, const char *path)
{
    while (value && value->kind == PL_RECORD) {
        const pl_value *whole = pl_field(*value, pl_str_of(path));
        const char *dot = strchr(path, '.');
        if (whole || !dot)
            return whole;
        value = pl_field(*value, (pl_str){path, (size_t)(dot - path)});
        path = dot + 1;
    }
    return NULL;
}

static bool gather_kept(example_job *job, const pl_example *example, pl_error *err)
{
    job->kept.count = 0;
    for (size_t i = 0; i < job->options->kept_count; i++) {
        const char *name = job->options->kept[i];
        const pl_value *field = find_nested(&example->value, name);
        if (!field)
            return pl_fail(err, "%s:%lld: there is no field '%s' to keep", example->file, (long long)example->line,
                           name);
        pl_push(&job->kept, i ? ',' : '{');
        pl_put_json_string(&job->kept, pl_str_of(name));
        pl_push(&job->kept, ':');
        pl_value_put_json(&job->kept, *field);
    }
    if (job->kept.count)
        pl_push(&job->kept, '}');
    return true;
}

static bool add_trace(example_job *job, pl_trace_info *info, const pl_example *example, pl_error *err)
{
    if (!gather_kept(job, example, err))
        return false;
    pl_walk_status status = pl_lone_walk_run(&job->walk, info, example->value, PL_WALK_AHEAD, err);
    if (status == PL_WALK_FAILED)
        return false;
    job->packed.count = 0;
    if (status != PL_WALK_DONE)
        pl_value_pack(&job->packed, example->value);
    info->packed = (pl_str){job->packed.at, job->packed.count};
    info->kept = (pl_str){job->kept.at, job->kept.count};
    pl_trace_write(&job->outlet.frame, info, status == PL_WALK_DONE ? &job->walk.graph : NULL);
    return true;
}

static bool add_stats(example_job *job, const pl_trace_info *info, pl_value value, pl_error *err)
{
    if (job->options->model && !pl_stats_add_walk(job->outlet.stats, &job->walk, info, value, err))
        return false;
    pl_stats_add_value(job->outlet.stats, value);
    return true;
}

static void add_dump(pl_bytes *out, const pl_trace_info *info, pl_value value, bool with_id)
{
    if (with_id) {
        pl_printf(out, "{\"id\":%lld,\"file\":", (long long)info->id);
        pl_put_json_string(out, info->file);
        pl_printf(out, ",\"line\":%lld,\"example\":", (long long)info->line);
    }
    pl_value_put_json(out, value);
    pl_put(out, pl_str_of(with_id ? "}\n" : "\n"));
}

/* False if the example is bad. */
static bool take_example(example_job *job, const pl_example *example, int64_t place, pl_error *err)
{
    const pl_prepare_options *options = job->options;
    bool wanted = true;
    if (options->filter && !pl_walker_evaluate(job->walk.walker, job->filter, example->value, &wanted, err))
        return pl_fail_in(err, "%s:%lld", example->file, (long long)example->line);
    if (!wanted || !pl_selection_offer(&job->selection))
        return true;
    pl_trace_info info = {.id = options->renumber ? job->selection.taken : place,
                          .file = pl_str_of(example->file),
                          .line = example->line};
    bool ok = true;
    if (job->outlet.writer)
        ok = add_trace(job, &info, example, err);
    else if (job->outlet.stats)
        ok = add_stats(job, &info, example->value, err);
    else
        add_dump(&job->outlet.text, &info, example->value, options->product == PL_PREPARE_DUMP_WITH_IDS);
    job->selection.taken += ok;
    return ok;
}

static bool take_all(example_job *job, pl_reader *reader, pl_prepare_counts *counts, pl_error *err)
{
    for (; !pl_selection_full(&job->selection); counts->read++) {
        pl_arena_reset(&job->arena);
        pl_example example;
        pl_read_status status = pl_reader_next(reader, &job->arena, &example, err);
        if (status == PL_READ_END || status == PL_READ_FAILED)
            return status == PL_READ_END;
        if (status == PL_READ_BAD || !take_example(job, &example, counts->read, err)) {
            if (!job->options->report_skipped)
                return false;
            job->options->report_skipped(err->text);
            counts->skipped++;
        }
        if (!pl_outlet_flush_if_large(&job->outlet, err))
            return false;
    }
    return true;
}

bool pl_prepare_examples(const pl_prepare_options *options, pl_prepare_counts *counts, pl_error *err)
{
    example_job job = {.options = options, .selection = options->selection};
    pl_reader_options input = options->input;
    input.on_idle = (pl_idle_hook){pl_outlet_flush, &job.outlet};
    pl_reader *reader = open_walk(&job, err) ? pl_reader_open(&input, err) : NULL;
    bool ok = reader && pl_outlet_open(&job.outlet, options, options->model, err) &&
              take_all(&job, reader, counts, err) && pl_outlet_finish(&job.outlet, err);
    pl_outlet_free(&job.outlet);
    pl_reader_free(reader);
    pl_lone_walk_free(&job.walk);
    if (job.blank_model)
        pl_model_free(job.blank_model);
    pl_arena_free(&job.arena);
    pl_release(&job.packed);
    pl_release(&job.kept);
    return ok;
}
