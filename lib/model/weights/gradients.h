/* The gradient of a summed loss, for every parameter. */
#ifndef PL_GRADIENTS_H
#define PL_GRADIENTS_H

#include "base/pool.h"
#include "io/store/table.h"
#include "model/lang/model.h"

typedef struct {
    bool sparse;      /* it holds only some rows (runs along the first axis); the others are zero */
    int64_t width;    /* floats in such a row */
    pl_ints rows;     /* sparse: the rows held, once each, in the order of `values` */
    pl_ints places;   /* sparse: for each row of the parameter, its place in `rows`, or -1 */
    pl_floats values; /* the rows held, or the whole parameter; 16 more floats may be read */
} pl_gradient;

typedef struct {
    const pl_model *model;
    pl_gradient *of; /* by parameter */
} pl_gradients;

/* Every gradient starts sparse and without rows, which is zero. A scalar parameter has one row. */
void pl_gradients_init(pl_gradients *gradients, const pl_model *model);
void pl_gradients_clear(pl_gradients *gradients); /* takes time in proportion to the rows held */
void pl_gradients_free(pl_gradients *gradients);

/* The number of floats held. */
int64_t pl_gradient_size(const pl_gradients *gradients, int32_t param);
/* The first parameter whose gradient is not finite, or -1. */
int32_t pl_gradients_first_not_finite(const pl_gradients *gradients);
/* Where the row starts in `values`. It is added, as zeros, if it is not held; `values` may then move. */
int64_t pl_gradient_row(pl_gradients *gradients, int32_t param, int32_t row);
/* Makes it hold the whole parameter. If it held no rows and `zeroed` is false, the caller must write every value. */
void pl_gradient_densify(pl_gradients *gradients, int32_t param, bool zeroed);
/* Adds floats to the whole parameter, or to one row. */
void pl_gradient_add(pl_gradients *gradients, int32_t param, const float *values);
void pl_gradient_add_row(pl_gradients *gradients, int32_t param, int32_t row, const float *values);
void pl_gradients_absorb(pl_gradients *sum, const pl_gradients *more, pl_pool *pool);

/* As the WHOLE columns grads/NAME and grad_rows/NAME, with rows ascending. Only a table that has some rows is written
 * sparse; grad_unused names the parameters that have none, and vocab_hash tells whose rows these are. */
void pl_gradients_write(const pl_gradients *gradients, pl_table *table);
/* Checks those columns against the model, and adds them. */
bool pl_gradients_add(pl_gradients *gradients, const pl_table *table, pl_error *err);

#endif
