/* Results as the columns of a table. */
#include "run/results.h"

#include "base/json.h"
#include "model/weights/tensors.h"

#include <math.h>

static pl_column *column_in(pl_table *table, pl_bytes *path, const char *group, pl_str name, const pl_column *like)
{
    path->count = 0;
    pl_printf(path, "%s/", group);
    pl_put_name_part(path, name);
    pl_put(path, pl_str_of(""));
    return pl_table_column(table, path->at, like->dtype, like->layout, &like->row);
}

static void add_scalars(pl_table *table, const pl_results *results, const pl_trace_info *infos, pl_bytes *path)
{
    const pl_model *model = results->graph->registry->model;
    size_t examples = results->losses.count;
    int64_t *ids = pl_column_extend(pl_table_column(table, "ids", PL_I64, PL_EACH, NULL), examples);
    float *losses = pl_column_extend(pl_table_column(table, "loss", PL_F32, PL_EACH, NULL), examples);
    for (size_t example = 0; example < examples; example++) {
        ids[example] = infos[example].id;
        losses[example] = (float)results->losses.at[example];
    }
    for (size_t i = 0; i < model->metrics.count; i++) {
        pl_column like = {.dtype = PL_F64, .layout = PL_EACH, .row = {1, {2}}};
        pl_column *column = column_in(table, path, "metrics", pl_str_of(model->metrics.at[i]), &like);
        for (size_t example = 0; example < examples; example++)
            pl_column_append(column, &results->metrics.at[example * model->metrics.count + i], 1);
    }
}

/* A whole number that is too long for a float, but not for a double, or else NaN. */
static double long_whole(const pl_results *results, const pl_result_row *row)
{
    if (row->emit.kind != PL_EMIT_JSON)
        return NAN;
    pl_str text = results->graph->texts.names.at[row->emit.value];
    bool negative = text.length && text.at[0] == '-';
    int64_t whole = pl_parse_whole((pl_str){text.at + negative, text.length - negative});
    return whole < 0 || whole > 1LL << 53 ? NAN : (double)(negative ? -whole : whole);
}

/* The narrowest column that holds the row, without a name or data. */
static pl_column column_for(const pl_results *results, const pl_result_row *row)
{
    if (row->emit.kind == PL_EMIT_BOOL)
        return (pl_column){.dtype = PL_F32};
    if (row->shape && results->graph->registry->model->outputs.at[row->emit.name].vocab < 0)
        return (pl_column){.dtype = PL_F32, .row = *row->shape};
    return (pl_column){.dtype = isnan(long_whole(results, row)) ? PL_TEXT : PL_F64};
}

/* An output has the widest type of its rows so far. */
static bool settle_types(const pl_results *results, pl_results_layout *layout, pl_error *err)
{
    const pl_model *model = results->graph->registry->model;
    while (layout->outputs.count < model->outputs.count)
        pl_push(&layout->outputs, (pl_output_type){.dtype = PL_F32});
    pl_each(row, &results->rows) {
        pl_output_type *type = &layout->outputs.at[row->emit.name];
        pl_column own = column_for(results, row);
        if (!type->settled)
            *type = (pl_output_type){own.dtype, own.row, .settled = true};
        if (type->uneven || (type->dtype == own.dtype && pl_shape_equal(&type->row, &own.row)))
            continue;
        pl_column earlier = {.name = own.name = "outputs/", .dtype = type->dtype, .row = type->row};
        pl_error cause;
        if (pl_column_agrees(&earlier, &own, &cause)) {
            if (own.dtype > type->dtype)
                *type = (pl_output_type){own.dtype, own.row, .settled = true};
            continue;
        }
        type->uneven = true;
        if (layout->lenient)
            continue;
        pl_error_set(err,
                     "the output %s has rows of %s and of %s, which one HDF5 dataset cannot hold; use --json, or "
                     "output their items one by one",
                     model->outputs.at[row->emit.name].name,
                     type->dtype == PL_TEXT ? "text" : pl_show_shape(&type->row).text,
                     own.dtype == PL_TEXT ? "text" : pl_show_shape(&own.row).text);
        return pl_graph_blame(results->graph, row->emit.example, err);
    }
    return true;
}

static bool add_row(pl_column *column, const pl_results *results, const pl_result_row *row, pl_bytes *text,
                    pl_error *err)
{
    if (column->dtype == PL_F32 && row->shape) {
        pl_column_append(column, results->floats.at + row->first, 1);
        return true;
    }
    pl_column own = column_for(results, row);
    if (own.dtype != PL_TEXT) {
        float truth = (float)row->emit.value;
        double whole = long_whole(results, row);
        own.data.at =
            own.dtype == PL_F64 ? (char *)&whole : (char *)(row->shape ? results->floats.at + row->first : &truth);
        pl_column_copy_rows(column, &own, 0, 1);
        return true;
    }
    text->count = 0;
    if (!pl_result_row_put(text, results, row, true, err))
        return false;
    pl_column_add_text(column, (pl_str){text->at, text->count});
    return true;
}

static bool add_output(pl_table *table, const pl_results *results, size_t output, pl_results_layout *layout,
                       pl_error *err)
{
    const pl_model *model = results->graph->registry->model;
    const pl_output_type *first = &layout->outputs.at[output];
    pl_column *column = column_in(table, &layout->text, "outputs", pl_str_of(model->outputs.at[output].name),
                                  &(pl_column){.dtype = first->dtype, .layout = PL_RAGGED, .row = first->row});
    for (size_t example = 0; example < results->losses.count; example++) {
        const int32_t *starts = results->starts.at + example * model->outputs.count + output;
        for (int32_t i = starts[0]; i < starts[1] && !first->uneven; i++)
            if (!add_row(column, results, &results->rows.at[results->order.at[i]], &layout->text, err))
                return false;
        pl_push(&column->offsets, (int64_t)column->rows);
    }
    return true;
}

/* A string is stored as it is, and any other value as JSON. */
static bool add_fields(pl_table *table, size_t example, pl_str kept, pl_arena *arena, pl_bytes *text, pl_error *err)
{
    pl_value fields;
    pl_arena_reset(arena);
    if (!pl_json_parse(kept, arena, &fields, err))
        return pl_fail_in(err, "the kept fields are damaged");
    for (uint32_t i = 0; fields.kind == PL_RECORD && i < fields.length; i++) {
        pl_value field = fields.record->fields[i];
        pl_column *column =
            column_in(table, text, "fields", fields.record->keys[i], &(pl_column){.dtype = PL_TEXT, .layout = PL_EACH});
        pl_column_pad(column, example);
        text->count = 0;
        if (field.kind == PL_STRING)
            pl_put(text, pl_value_text(field));
        else
            pl_value_put_json(text, field);
        pl_column_add_text(column, (pl_str){text->at, text->count});
    }
    return true;
}

bool pl_results_make_table(pl_table *table, pl_results *results, const pl_trace_info *infos, pl_results_layout *layout,
                           pl_error *err)
{
    pl_table_clear(table);
    pl_results_sort(results);
    add_scalars(table, results, infos, &layout->text);
    bool ok = settle_types(results, layout, err);
    for (size_t output = 0; ok && output < layout->outputs.count; output++)
        ok = add_output(table, results, output, layout, err);
    pl_arena arena = {0};
    for (size_t example = 0; ok && example < results->losses.count; example++)
        ok = !infos[example].kept.length || add_fields(table, example, infos[example].kept, &arena, &layout->text, err);
    pl_arena_free(&arena);
    table->examples = results->losses.count;
    pl_each(column, &table->columns)
        pl_column_pad(*column, table->examples);
    return ok;
}

void pl_results_layout_free(pl_results_layout *layout)
{
    pl_release(&layout->outputs);
    pl_release(&layout->text);
}
