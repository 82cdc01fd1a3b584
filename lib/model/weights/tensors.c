#include "model/weights/tensors.h"

#include <inttypes.h>
#include <stdio.h>

pl_shape pl_row_shape(const pl_shape *shape)
{
    pl_shape row = {.rank = PL_MAX(0, shape->rank - 1)};
    for (int i = 0; i < row.rank; i++)
        row.dim[i] = shape->dim[i + 1];
    return row;
}

int64_t pl_row_count(const pl_shape *shape)
{
    return shape->rank ? shape->dim[0] : 1;
}

pl_shape_text pl_show_shape(const pl_shape *shape)
{
    pl_shape_text shown = {"["};
    size_t used = 1;
    for (int i = 0; i < shape->rank; i++)
        used +=
            (size_t)snprintf(shown.text + used, sizeof shown.text - used, "%s%" PRId64, i ? ", " : "", shape->dim[i]);
    shown.text[used] = ']';
    return shown;
}

const char *pl_name_in_group(const char *path, const char *group)
{
    size_t length = strlen(group);
    return !strncmp(path, group, length) && path[length] == '/' ? path + length + 1 : NULL;
}

pl_column *pl_tensor_find(const pl_table *table, const char *group, const char *name)
{
    pl_each(column, &table->columns) {
        const char *rest = pl_name_in_group((*column)->name, group);
        if (rest && !strcmp(rest, name))
            return *column;
    }
    return NULL;
}

pl_column *pl_tensor_add(pl_table *table, const char *group, const char *name, pl_dtype dtype, const pl_shape *shape)
{
    pl_bytes path = {0};
    pl_printf(&path, "%s/%s", group, name);
    pl_shape row = pl_row_shape(shape);
    pl_column *column = pl_table_column(table, path.at, dtype, PL_WHOLE, &row);
    column->scalar = !shape->rank;
    pl_release(&path);
    return column;
}

bool pl_tensor_shape(const pl_column *column, pl_shape *shape, pl_error *err)
{
    if (column->dtype == PL_TEXT || column->layout != PL_WHOLE || column->row.rank >= PL_MAX_RANK)
        return pl_fail(err, "/%s is not a tensor of numbers with up to %d axes", column->name, PL_MAX_RANK);
    *shape = (pl_shape){0};
    if (column->scalar && column->rows == 1 && !column->row.rank)
        return true;
    shape->dim[shape->rank++] = (int64_t)column->rows;
    for (int i = 0; i < column->row.rank; i++)
        shape->dim[shape->rank++] = column->row.dim[i];
    return true;
}

static float number_at(const pl_column *column, size_t i)
{
    const void *data = column->data.at;
    switch (column->dtype) {
    case PL_U8:
        return ((const uint8_t *)data)[i];
    case PL_I32:
        return (float)((const int32_t *)data)[i];
    case PL_I64:
        return (float)((const int64_t *)data)[i];
    default:
        return (float)((const double *)data)[i];
    }
}

bool pl_tensor_read(const pl_column *column, const pl_shape *shape, float *out, pl_error *err)
{
    pl_shape found;
    if (!pl_tensor_shape(column, &found, err))
        return false;
    if (!pl_shape_equal(&found, shape))
        return pl_fail(err, "/%s has the shape %s, but the model needs %s", column->name, pl_show_shape(&found).text,
                       pl_show_shape(shape).text);
    size_t count = (size_t)pl_shape_size(shape);
    if (column->dtype != PL_F32)
        for (size_t i = 0; i < count; i++)
            out[i] = number_at(column, i);
    else if (count && (const void *)column->data.at != out)
        memcpy(out, column->data.at, count * sizeof *out);
    return true;
}

bool pl_all_zero(const float *values, size_t count)
{
    /* Each value equals the next. */
    return !count || (values[0] == 0 && !memcmp((const char *)values, values + 1, (count - 1) * sizeof *values));
}
