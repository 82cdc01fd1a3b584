/* Gradients in memory. gradient_columns.c stores them. */
#include "model/weights/gradients.h"

#include "model/weights/loops.h"
#include "model/weights/tensors.h"

#include <math.h>

enum { READABLE_PADDING = 16 };

void pl_gradients_init(pl_gradients *gradients, const pl_model *model)
{
    *gradients = (pl_gradients){model, pl_new(pl_gradient, model->params.count)};
    for (size_t i = 0; i < model->params.count; i++) {
        pl_shape row = pl_row_shape(&model->params.at[i].shape);
        gradients->of[i] = (pl_gradient){.sparse = true, .width = pl_shape_size(&row)};
    }
}

static void drop_rows(pl_gradient *gradient)
{
    pl_each(row, &gradient->rows)
        gradient->places.at[*row] = -1;
    gradient->rows.count = 0;
}

void pl_gradients_clear(pl_gradients *gradients)
{
    for (size_t i = 0; i < gradients->model->params.count; i++) {
        drop_rows(&gradients->of[i]);
        gradients->of[i].sparse = true;
    }
}

void pl_gradients_free(pl_gradients *gradients)
{
    for (size_t i = 0; gradients->of && i < gradients->model->params.count; i++) {
        pl_release(&gradients->of[i].rows);
        pl_release(&gradients->of[i].places);
        pl_floats_free(&gradients->of[i].values);
    }
    free(gradients->of);
    *gradients = (pl_gradients){0};
}

int64_t pl_gradient_size(const pl_gradients *gradients, int32_t param)
{
    const pl_gradient *gradient = &gradients->of[param];
    return gradient->width *
           (gradient->sparse ? (int64_t)gradient->rows.count : pl_row_count(&gradients->model->params.at[param].shape));
}

int32_t pl_gradients_first_not_finite(const pl_gradients *gradients)
{
    for (int32_t param = 0; param < (int32_t)gradients->model->params.count; param++)
        if (!isfinite(pl_sum_of_squares(gradients->of[param].values.at, (size_t)pl_gradient_size(gradients, param))))
            return param;
    return -1;
}

int64_t pl_gradient_row(pl_gradients *gradients, int32_t param, int32_t row)
{
    pl_gradient *gradient = &gradients->of[param];
    if (!gradient->sparse)
        return row * gradient->width;
    if (!gradient->places.count)
        pl_fill(&gradient->places, (size_t)pl_row_count(&gradients->model->params.at[param].shape), 0xff);
    if (gradient->places.at[row] >= 0)
        return gradient->places.at[row] * gradient->width;

    int64_t start = (int64_t)gradient->rows.count * gradient->width;
    pl_floats_reserve(&gradient->values, (size_t)(start + gradient->width) + READABLE_PADDING);
    memset(gradient->values.at + start, 0, (size_t)gradient->width * sizeof(float));
    pl_push(&gradient->rows, row);
    gradient->places.at[row] = (int32_t)gradient->rows.count - 1;
    return start;
}

void pl_gradient_densify(pl_gradients *gradients, int32_t param, bool zeroed)
{
    pl_gradient *gradient = &gradients->of[param];
    if (!gradient->sparse)
        return;
    size_t size = (size_t)pl_shape_size(&gradients->model->params.at[param].shape);
    size_t width = (size_t)gradient->width;
    size_t held = gradient->rows.count * width;
    /* The rows held wait after the whole parameter while that is cleared. */
    pl_floats_reserve(&gradient->values, size + held + READABLE_PADDING);
    float *values = gradient->values.at;
    memcpy(values + size, values, held * sizeof(float));
    if (zeroed || held)
        memset(values, 0, size * sizeof(float));
    for (size_t i = 0; i < gradient->rows.count; i++)
        memcpy(values + (size_t)gradient->rows.at[i] * width, values + size + i * width, width * sizeof(float));
    drop_rows(gradient);
    gradient->sparse = false;
}

void pl_gradient_add(pl_gradients *gradients, int32_t param, const float *values)
{
    pl_gradient_densify(gradients, param, true);
    pl_add_floats(gradients->of[param].values.at, values, (size_t)pl_gradient_size(gradients, param));
}

void pl_gradient_add_row(pl_gradients *gradients, int32_t param, int32_t row, const float *values)
{
    int64_t start = pl_gradient_row(gradients, param, row);
    pl_add_floats(gradients->of[param].values.at + start, values, (size_t)gradients->of[param].width);
}

typedef struct {
    pl_gradients *sum;
    const pl_gradients *more;
    size_t parts;
} absorb_job;

static void absorb_dense(void *context, int part, int thread)
{
    (void)thread;
    const absorb_job *job = context;
    for (int32_t param = 0; param < (int32_t)job->sum->model->params.count; param++) {
        size_t size = job->more->of[param].sparse ? 0 : (size_t)pl_gradient_size(job->more, param);
        size_t first = size * (size_t)part / job->parts, end = size * (size_t)(part + 1) / job->parts;
        if (first < end)
            pl_add_floats(job->sum->of[param].values.at + first, job->more->of[param].values.at + first, end - first);
    }
}

void pl_gradients_absorb(pl_gradients *sum, const pl_gradients *more, pl_pool *pool)
{
    enum { FLOATS_WORTH_A_THREAD = 1 << 15 };
    int64_t dense = 0;
    for (int32_t param = 0; param < (int32_t)sum->model->params.count; param++) {
        const pl_gradient *gradient = &more->of[param];
        if (!gradient->sparse) {
            pl_gradient_densify(sum, param, true);
            dense += pl_gradient_size(more, param);
        }
        for (size_t i = 0; i < gradient->rows.count; i++)
            pl_gradient_add_row(sum, param, gradient->rows.at[i], gradient->values.at + i * (size_t)gradient->width);
    }
    absorb_job job = {sum, more, (size_t)PL_MAX(1, PL_MIN(pl_pool_threads(pool), dense / FLOATS_WORTH_A_THREAD))};
    pl_pool_run(pool, (int)job.parts, absorb_dense, &job);
}
