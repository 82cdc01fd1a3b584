#include "batch/prepare/maker.h"

static pl_model *load_blank_model(pl_error *err)
{
    pl_source source = {0};
    bool ok = pl_source_from_text(&source, "filter", "def main(example) {\n}\n", err);
    pl_model *model = ok ? pl_model_load(&source, err) : NULL;
    pl_source_free(&source);
    return model;
}

bool pl_maker_open(pl_maker *maker, const pl_prepare_options *options, pl_destination *destination, pl_error *err)
{
    maker->options = options;
    maker->destination = destination;
    maker->writer = pl_trace_writer_new(&maker->traces);
    const pl_model *model = options->model;
    const char *filter = options->filter;
    if (!model && !filter)
        return true;
    if (!model)
        model = maker->blank_model = load_blank_model(err);
    if (!model || !pl_lone_walk_open(&maker->walk, model, err))
        return false;
    maker->filter = filter ? pl_tracer_add_expression(maker->walk.tracer, filter, err) : 0;
    return maker->filter >= 0 || pl_fail_in(err, "--filter takes an expression in `example`");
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

static bool gather_kept(pl_maker *maker, const pl_example *example, pl_error *err)
{
    maker->kept.count = 0;
    for (size_t i = 0; i < maker->options->kept_count; i++) {
        const char *name = maker->options->kept[i];
        const pl_value *field = find_nested(&example->value, name);
        if (!field)
            return pl_fail(err, "%s:%lld: there is no field '%s' to keep", example->file, (long long)example->line,
                           name);
        if (!i)
            pl_push(&maker->kept, '{');
        pl_put_json_key(&maker->kept, name);
        pl_value_put_json(&maker->kept, *field);
    }
    if (maker->kept.count)
        pl_push(&maker->kept, '}');
    return true;
}

static bool add_trace(pl_maker *maker, pl_trace_info *info, const pl_example *example, pl_error *err)
{
    if (!gather_kept(maker, example, err))
        return false;
    pl_vm_options options = {
        .mode = PL_VM_AHEAD, .no_numbers = example->no_numbers, .shortened = maker->options->shortened};
    pl_vm_status status = pl_lone_walk_run(&maker->walk, info, example->value, options, err);
    if (status == PL_VM_FAILED)
        return false;
    maker->packed.count = 0;
    if (status != PL_VM_DONE)
        pl_value_pack(&maker->packed, example->value);
    info->packed = (pl_str){maker->packed.at, maker->packed.count};
    info->kept = (pl_str){maker->kept.at, maker->kept.count};
    pl_trace_write(maker->writer, info, status == PL_VM_DONE ? &maker->walk.graph : NULL);
    return true;
}

static bool add_stats(pl_maker *maker, const pl_trace_info *info, pl_value value, pl_error *err)
{
    if (maker->options->model && !pl_stats_add_walk(maker->destination->stats, &maker->walk, info, value, err))
        return false;
    pl_stats_add_value(maker->destination->stats, value);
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

bool pl_maker_filter(pl_maker *maker, const pl_example *example, bool *wanted, pl_error *err)
{
    *wanted = true;
    return !maker->options->filter || pl_vm_evaluate(maker->walk.walker, maker->filter, example->value, wanted, err) ||
           pl_fail_in(err, "%s:%lld", example->file, (long long)example->line) || pl_example_explain(example, err);
}

bool pl_maker_add(pl_maker *maker, pl_example example, int64_t id, pl_error *err)
{
    pl_arena_reset(&maker->parsed);
    if (example.unparsed && !pl_example_finish(&example, &maker->parsed, err))
        return false;
    pl_trace_info info = {.id = id, .file = pl_str_of(example.file), .line = example.line};
    if (maker->options->product == PL_PREPARE_TRACES)
        return add_trace(maker, &info, &example, err) || pl_example_explain(&example, err);
    if (maker->destination->stats)
        return add_stats(maker, &info, example.value, err) || pl_example_explain(&example, err);
    add_dump(&maker->text, &info, example.value, maker->options->product == PL_PREPARE_DUMP_WITH_IDS);
    return true;
}

bool pl_maker_is_full(const pl_maker *maker)
{
    return pl_table_bytes(&maker->traces) + maker->text.count >= PL_FRAME_BYTES;
}

bool pl_maker_hand_over(pl_maker *maker, pl_error *err)
{
    pl_destination *destination = maker->destination;
    pl_append(&destination->text, maker->text.at, maker->text.count);
    bool ok = pl_destination_flush_if_large(destination, err);
    for (size_t example = 0; ok && example < maker->traces.examples; example++)
        ok = pl_table_copy_examples(&destination->frame, &maker->traces, example, 1, err) &&
             pl_destination_flush_if_large(destination, err);
    pl_table_clear(&maker->traces);
    maker->text.count = 0;
    return ok;
}

void pl_maker_free(pl_maker *maker)
{
    pl_lone_walk_free(&maker->walk);
    if (maker->blank_model)
        pl_model_free(maker->blank_model);
    pl_trace_writer_free(maker->writer);
    pl_table_free(&maker->traces);
    pl_arena_free(&maker->parsed);
    pl_release(&maker->packed);
    pl_release(&maker->kept);
    pl_release(&maker->text);
}
