/* Gradients as the columns of a table. */
#include "model/weights/checkpoint.h"
#include "model/weights/tensors.h"

#include <inttypes.h>

static void write_rows(const pl_gradient *gradient, const pl_param *param, pl_column *values, pl_table *table)
{
    int64_t all = pl_row_count(&param->shape);
    pl_column *rows = NULL;
    if ((int64_t)gradient->rows.count < all)
        rows = pl_tensor_add(table, "grad_rows", param->name, PL_I64, &(pl_shape){.rank = 1});
    for (int64_t row = 0; row < all; row++) {
        if (gradient->places.at[row] < 0)
            continue;
        pl_column_append(values, gradient->values.at + gradient->places.at[row] * gradient->width, 1);
        if (rows)
            pl_column_append(rows, &row, 1);
    }
}

void pl_gradients_write(const pl_gradients *gradients, pl_table *table)
{
    for (size_t i = 0; i < gradients->model->params.count; i++) {
        const pl_param *param = &gradients->model->params.at[i];
        const pl_gradient *gradient = &gradients->of[i];
        size_t rows = (size_t)pl_row_count(&param->shape);
        pl_column *values = pl_tensor_add(table, "grads", param->name, PL_F32, &param->shape);
        if (!gradient->sparse) {
            pl_column_append(values, gradient->values.at, rows);
        } else if (gradient->rows.count) {
            write_rows(gradient, param, values, table);
        } else {
            memset(pl_column_extend(values, rows), 0, rows * (size_t)gradient->width * sizeof(float));
            pl_column_add_text(pl_table_column(table, "grad_unused", PL_TEXT, PL_WHOLE, NULL), pl_str_of(param->name));
        }
    }
    uint64_t hash = pl_vocabs_hash(gradients->model);
    pl_column_append(pl_table_column(table, "vocab_hash", PL_I64, PL_WHOLE, NULL), &hash, 1);
}

/* Zeros that no example touched must not count as a gradient, or the optimiser's state would decay. */
static bool listed_unused(const pl_table *table, const char *name)
{
    const pl_column *unused = pl_table_find(table, "grad_unused");
    for (size_t i = 0; unused && unused->dtype == PL_TEXT && i < unused->rows; i++)
        if (pl_str_is(pl_column_text(unused, i), name))
            return true;
    return false;
}

static bool add_rows(pl_gradients *gradients, int32_t param, const pl_column *rows, const float *values, pl_error *err)
{
    pl_gradient *gradient = &gradients->of[param];
    int64_t all = pl_row_count(&gradients->model->params.at[param].shape);
    if ((rows->dtype != PL_I32 && rows->dtype != PL_I64) || rows->row.rank)
        return pl_fail(err, "/%s is not a list of whole numbers", rows->name);
    const void *numbers = rows->data.at;
    for (size_t i = 0; i < rows->rows; i++, values += gradient->width) {
        int64_t row = rows->dtype == PL_I32 ? ((const int32_t *)numbers)[i] : ((const int64_t *)numbers)[i];
        if (row < 0 || row >= all)
            return pl_fail(err, "/%s has row %" PRId64 ", but there are %" PRId64, rows->name, row, all);
        pl_gradient_add_row(gradients, param, (int32_t)row, values);
    }
    return true;
}

static bool add_param(pl_gradients *gradients, int32_t number, const pl_table *table, pl_floats *values, pl_error *err)
{
    const pl_param *param = &gradients->model->params.at[number];
    const pl_column *column = pl_tensor_find(table, "grads", param->name);
    const pl_column *rows = pl_tensor_find(table, "grad_rows", param->name);
    if (!column)
        return pl_fail(err, "/grads/%s is missing", param->name);
    pl_shape shape = param->shape;
    if (rows && rows->rows > (size_t)pl_row_count(&shape))
        return pl_fail(err, "/%s lists more rows than %s has", rows->name, param->name);
    if (rows)
        shape.dim[0] = (int64_t)rows->rows;
    size_t count = (size_t)pl_shape_size(&shape);
    pl_floats_reserve(values, count);
    if (!pl_tensor_read(column, &shape, values->at, err))
        return false;
    if (rows)
        return add_rows(gradients, number, rows, values->at, err);
    if (!listed_unused(table, param->name) || !pl_all_zero(values->at, count))
        pl_gradient_add(gradients, number, values->at);
    return true;
}

bool pl_gradients_add(pl_gradients *gradients, const pl_table *table, pl_error *err)
{
    const pl_column *stored = pl_table_find(table, "vocab_hash");
    uint64_t hash = pl_vocabs_hash(gradients->model);
    if (stored && (stored->data.count != sizeof hash || memcmp(stored->data.at, &hash, sizeof hash) != 0))
        return pl_fail(err, "these gradients come from a checkpoint with other vocabularies");
    pl_floats values = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < gradients->model->params.count; i++)
        ok = add_param(gradients, (int32_t)i, table, &values, err);
    pl_floats_free(&values);
    return ok;
}
