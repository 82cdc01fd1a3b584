/* Results, an example at a time. */
#include "inspect/inspect.h"

#include <inttypes.h>

typedef struct {
    int64_t id, shown;
} search;

static void put_value(pl_bytes *out, const pl_column *column, size_t example)
{
    if (column->layout == PL_EACH)
        inspect_put_row(out, column, example);
    else
        inspect_put_rows(out, column, pl_column_first_row(column, example), pl_column_first_row(column, example + 1));
}

/* The columns under `group`, or those at the root if it is empty. */
static void put_fields(pl_bytes *out, const pl_table *frame, size_t example, const char *group)
{
    size_t start = out->count;
    pl_each(place, &frame->columns) {
        const pl_column *column = *place;
        if (strncmp(column->name, group, strlen(group)) != 0 || !strcmp(column->name, "ids"))
            continue;
        const char *name = column->name + strlen(group);
        if (strchr(name, '/'))
            continue;
        pl_put(out, pl_str_of(*group && out->count == start ? "" : ", "));
        pl_put_json_string(out, pl_str_of(name));
        pl_put(out, pl_str_of(": "));
        put_value(out, column, example);
    }
}

static void put_json(pl_bytes *out, const pl_table *frame, size_t example)
{
    pl_printf(out, "{\"id\": %" PRId64, inspect_number(frame, "ids", example));
    put_fields(out, frame, example, "");
    pl_printf(out, ", \"metrics\": {");
    put_fields(out, frame, example, "metrics/");
    pl_printf(out, "}, \"outputs\": {");
    put_fields(out, frame, example, "outputs/");
    pl_printf(out, "}}\n");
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
