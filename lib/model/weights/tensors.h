/* Tensors as the WHOLE columns of a table. A row is a run along the first axis, and a scalar has one. */
#ifndef PL_TENSORS_H
#define PL_TENSORS_H

#include "io/store/table.h"

pl_shape pl_row_shape(const pl_shape *shape);
int64_t pl_row_count(const pl_shape *shape);

typedef struct {
    char text[24 * (PL_MAX_RANK + 1)];
} pl_shape_text;
pl_shape_text pl_show_shape(const pl_shape *shape); /* "[3, 4]" */

/* The column GROUP/NAME, or NULL. */
pl_column *pl_tensor_find(const pl_table *table, const char *group, const char *name);
/* Adds that column, without rows, for a tensor of this shape. */
pl_column *pl_tensor_add(pl_table *table, const char *group, const char *name, pl_dtype dtype, const pl_shape *shape);
/* What follows "GROUP/" in `path`, or NULL. */
const char *pl_name_in_group(const char *path, const char *group);

/* Fails for a column that is not a tensor of numbers. It reads no data. */
bool pl_tensor_shape(const pl_column *column, pl_shape *shape, pl_error *err);
/* Fails unless the column has this shape. Numbers of any type are converted. */
bool pl_tensor_read(const pl_column *column, const pl_shape *shape, float *out, pl_error *err);

bool pl_all_zero(const float *values, size_t count);

#endif
