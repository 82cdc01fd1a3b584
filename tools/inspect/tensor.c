/* The values in a dataset. */
#include "inspect/inspect.h"

#include <inttypes.h>
#include <math.h>

/* A dataset may be named without its group. */
static const char *const groups[] = {"", "params/", "grads/", "outputs/", "vocab/", "metrics/", "input_grads/"};

typedef enum { BY_EXAMPLE, VALUES, OFFSETS } ragged_part;

typedef struct {
    const char *name;
    char *found; /* the column's name */
    ragged_part part;
    bool is_ragged;
    int64_t rows;     /* so far */
    int64_t examples; /* that lacked the column, and are not shown yet */
} request;

static void put_number(pl_bytes *out, const pl_column *column, size_t i)
{
    pl_value value = pl_column_element(column, i);
    if (!isfinite(value.number))
        pl_printf(out, "%s", isnan(value.number) ? "nan" : value.number < 0 ? "-inf" : "inf");
    else if (column->dtype == PL_F32)
        pl_put_float(out, (float)value.number);
    else
        pl_value_put_json(out, value);
}

void inspect_put_row(pl_bytes *out, const pl_column *column, size_t row)
{
    pl_column_put_json(out, column, row, ", ");
}

void inspect_put_rows(pl_bytes *out, const pl_column *column, size_t first, size_t end)
{
    pl_put(out, pl_str_of("["));
    for (size_t row = first; row < end; row++) {
        pl_put(out, pl_str_of(row > first ? ", " : ""));
        inspect_put_row(out, column, row);
    }
    pl_put(out, pl_str_of("]"));
}

static void put_plain_row(pl_bytes *out, const pl_column *column, size_t row)
{
    if (column->dtype == PL_TEXT) {
        pl_put_printable(out, pl_column_text(column, row));
        return;
    }
    size_t width = (size_t)pl_shape_size(&column->row);
    for (size_t i = 0; i < width; i++) {
        pl_put(out, pl_str_of(i ? " " : ""));
        put_number(out, column, row * width + i);
    }
}

static bool show_rows(inspection *in, const pl_column *column, size_t first, size_t end, pl_error *err)
{
    for (size_t row = first; row < end; row++) {
        (in->form == INSPECT_JSON ? inspect_put_row : put_plain_row)(&in->text, column, row);
        pl_put(&in->text, pl_str_of("\n"));
        if (!inspect_spill(in, err))
            return false;
    }
    return true;
}

/* An example's rows are `first` to `end` of `column`, which is NULL in a frame that lacks it. */
static bool show_example(inspection *in, request *asked, const pl_column *column, size_t first, size_t end,
                         pl_error *err)
{
    asked->rows += (int64_t)(end - first);
    if (asked->part == OFFSETS) {
        pl_printf(&in->text, "%" PRId64 "\n", asked->rows);
    } else if (asked->part == BY_EXAMPLE && in->form == INSPECT_JSON) {
        inspect_put_rows(&in->text, column, first, end);
        pl_put(&in->text, pl_str_of("\n"));
    } else {
        if (!show_rows(in, column, first, end, err))
            return false;
        pl_put(&in->text, pl_str_of(asked->part == BY_EXAMPLE ? "\n" : ""));
    }
    return inspect_spill(in, err);
}

static bool matches(const pl_column *column, const char *group, const char *name, ragged_part *part)
{
    if (strncmp(column->name, group, strlen(group)) != 0)
        return false;
    const char *own = column->name + strlen(group);
    if (strncmp(name, own, strlen(own)) != 0)
        return false;
    const char *rest = name + strlen(own);
    *part = !strcmp(rest, "/values") ? VALUES : !strcmp(rest, "/offsets") ? OFFSETS : BY_EXAMPLE;
    return !*rest || (column->layout == PL_RAGGED && *part != BY_EXAMPLE);
}

static void *place_requested(const pl_column *column, void *context)
{
    const request *asked = context;
    ragged_part part;
    for (size_t i = 0; i < PL_COUNT(groups); i++)
        if (matches(column, groups[i], asked->name, &part))
            return PL_KEEP_ROWS;
    return PL_SKIP_ROWS;
}

static const pl_column *find_requested(request *asked, const pl_table *frame)
{
    for (size_t i = 0; i < PL_COUNT(groups); i++)
        pl_each(column, &frame->columns)
            if (matches(*column, groups[i], asked->name, &asked->part))
                return *column;
    return NULL;
}

static bool show_frame(inspection *in, const pl_table *frame, void *context, pl_error *err)
{
    request *asked = context;
    const pl_column *column = asked->found ? pl_table_find(frame, asked->found) : find_requested(asked, frame);
    if (column && !asked->found) {
        asked->found = pl_copy_text(column->name);
        pl_printf(&in->text, asked->part == OFFSETS ? "0\n" : "");
    }
    if (column && column->layout != PL_RAGGED)
        return show_rows(in, column, 0, column->rows, err);
    /* A stream's frames may lack a ragged column, and their examples then have no rows in it. */
    for (; column && asked->examples; asked->examples--)
        if (!show_example(in, asked, NULL, 0, 0, err))
            return false;
    for (size_t i = 0; column && i < frame->examples; i++)
        if (!show_example(in, asked, column, pl_column_first_row(column, i), pl_column_first_row(column, i + 1), err))
            return false;
    asked->is_ragged |= column != NULL;
    asked->examples += column ? 0 : (int64_t)frame->examples;
    return true;
}

bool inspect_tensor(inspection *in, const char *name, pl_error *err)
{
    request asked = {.name = name + (*name == '/')};
    pl_table_reader_place(in->reader, place_requested, &asked);
    bool ok = inspect_frames(in, show_frame, &asked, err);
    for (; ok && asked.is_ragged && asked.examples; asked.examples--)
        ok = show_example(in, &asked, NULL, 0, 0, err);
    if (ok && !asked.found)
        ok =
            pl_fail(err, "there is no dataset '%s'; without --tensor, they are listed", name) || inspect_blame(in, err);
    free(asked.found);
    return ok;
}
