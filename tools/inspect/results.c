/* Stored results, as the lines of JSON that run-forward writes. */
#include "inspect/inspect.h"

#include "model/weights/tensors.h"
#include "run/summary.h"

#include <inttypes.h>

typedef struct {
    int64_t id, shown;
    pl_model *model; /* loaded only if a metric is a formula, whose parts are stored as NAME.1, NAME.2 and so on */
    PL_VEC(const pl_column *) metrics; /* by the model's metric, or NULL */
    PL_VEC(pl_mean) means;
} search;

static void put_rows(pl_bytes *out, const char *name, const pl_column *column, size_t example)
{
    pl_put_json_key(out, name);
    if (column->layout == PL_EACH)
        inspect_put_row(out, column, example);
    else
        inspect_put_rows(out, column, pl_column_first_row(column, example), pl_column_first_row(column, example + 1));
}

static bool holds_means(const pl_column *column)
{
    return column->layout == PL_EACH && column->dtype == PL_F64 && pl_shape_size(&column->row) == 2;
}

static void put_mean(pl_bytes *out, const char *name, const pl_column *column, size_t example)
{
    if (!holds_means(column))
        return;
    const double *sum_and_count = pl_column_rows(column, example, NULL);
    if (sum_and_count[1] == 0)
        return;
    pl_put_json_key(out, name);
    pl_put_float(out, (float)(sum_and_count[0] / sum_and_count[1]));
}

static bool has_group(const pl_table *frame, const char *group)
{
    pl_each(column, &frame->columns)
        if (pl_name_in_group((*column)->name, group))
            return true;
    return false;
}

static void put_group(pl_bytes *out, const pl_table *frame, size_t example, const char *group,
                      void (*put)(pl_bytes *out, const char *name, const pl_column *column, size_t example))
{
    pl_printf(out, ",\"%s\":{", group);
    pl_each(column, &frame->columns) {
        const char *name = pl_name_in_group((*column)->name, group);
        if (name)
            put(out, name, *column, example);
    }
    pl_printf(out, "}");
}

static bool find_formula_parts(inspection *in, const pl_table *frame, search *found, pl_error *err)
{
    pl_each(column, &frame->columns) {
        const char *name = pl_name_in_group((*column)->name, "metrics");
        if (name && strchr(name, '.') && !found->model && !(found->model = inspect_load_model(in, err)))
            return false;
    }
    size_t count = found->model ? found->model->metrics.count : 0;
    pl_fill(&found->metrics, count, 0);
    pl_fill(&found->means, count, 0);
    pl_each(column, &frame->columns) {
        const char *name = holds_means(*column) ? pl_name_in_group((*column)->name, "metrics") : NULL;
        for (size_t i = 0; name && i < count; i++)
            if (!strcmp(name, found->model->metrics.at[i]))
                found->metrics.at[i] = *column;
    }
    return true;
}

static void put_json(pl_bytes *out, const pl_table *frame, size_t example, search *found)
{
    pl_printf(out, "{\"id\":%" PRId64, inspect_number(frame, "ids", example));
    if (has_group(frame, "fields"))
        put_group(out, frame, example, "fields", put_rows);
    const pl_column *loss = pl_table_find(frame, "loss");
    if (loss)
        put_rows(out, "loss", loss, example);
    for (size_t i = 0; i < found->metrics.count; i++)
        if (found->metrics.at[i])
            memcpy(&found->means.at[i], pl_column_rows(found->metrics.at[i], example, NULL), sizeof(pl_mean));
    if (found->model)
        pl_put_scores_json(out, found->model, found->means.at);
    else
        put_group(out, frame, example, "metrics", put_mean);
    put_group(out, frame, example, "outputs", put_rows);
    pl_printf(out, "}\n");
}

static bool show_frame(inspection *in, const pl_table *frame, void *context, pl_error *err)
{
    search *found = context;
    if (!find_formula_parts(in, frame, found, err))
        return false;
    for (size_t example = 0; example < frame->examples; example++) {
        if (!inspect_is_wanted(frame, example, found->id, found->shown))
            continue;
        found->shown++;
        put_json(&in->text, frame, example, found);
        if (!inspect_spill(in, err))
            return false;
    }
    return true;
}

bool inspect_results(inspection *in, int64_t id, pl_error *err)
{
    search found = {.id = id};
    pl_table_reader_place(in->reader, inspect_keep_prefix, NULL);
    bool ok = inspect_frames(in, show_frame, &found, err) && inspect_check_found(in, id, found.shown, err);
    pl_model_free(found.model);
    pl_release(&found.metrics);
    pl_release(&found.means);
    return ok;
}
