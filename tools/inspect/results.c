/* Stored results, as the lines of JSON that run-forward writes. */
#include "inspect/inspect.h"

#include "model/weights/tensors.h"

#include <inttypes.h>

typedef struct {
    int64_t id, shown;
} search;

static void put_rows(pl_bytes *out, const char *name, const pl_column *column, size_t example)
{
    pl_put_json_key(out, name);
    if (column->layout == PL_EACH)
        inspect_put_row(out, column, example);
    else
        inspect_put_rows(out, column, pl_column_first_row(column, example), pl_column_first_row(column, example + 1));
}

static void put_mean(pl_bytes *out, const char *name, const pl_column *column, size_t example)
{
    if (column->layout != PL_EACH || column->dtype != PL_F64 || pl_shape_size(&column->row) != 2)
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

static void put_json(pl_bytes *out, const pl_table *frame, size_t example)
{
    pl_printf(out, "{\"id\":%" PRId64, inspect_number(frame, "ids", example));
    if (has_group(frame, "fields"))
        put_group(out, frame, example, "fields", put_rows);
    const pl_column *loss = pl_table_find(frame, "loss");
    if (loss)
        put_rows(out, "loss", loss, example);
    put_group(out, frame, example, "metrics", put_mean);
    put_group(out, frame, example, "outputs", put_rows);
    pl_printf(out, "}\n");
}

static bool show_frame(inspection *in, const pl_table *frame, void *context, pl_error *err)
{
    search *found = context;
    for (size_t example = 0; example < frame->examples; example++) {
        if (!inspect_is_wanted(frame, example, found->id, found->shown))
            continue;
        found->shown++;
        put_json(&in->text, frame, example);
        if (!inspect_spill(in, err))
            return false;
    }
    return true;
}

bool inspect_results(inspection *in, int64_t id, pl_error *err)
{
    search found = {.id = id};
    pl_table_reader_place(in->reader, inspect_keep_prefix, NULL);
    return inspect_frames(in, show_frame, &found, err) && inspect_check_found(in, id, found.shown, err);
}
