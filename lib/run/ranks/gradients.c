/* Sums gradients over the ranks. They first tell each other which rows they hold, so that all can lay a parameter's
 * gradient out alike; its values are then summed where they lie. */
#include "run/ranks/mpi.h"
#include "run/ranks/ranks.h"

enum { WHOLE = -1, ROWS_TAG = 1 };

/* A rank's list: for each parameter, WHOLE or its number of rows; and then all those rows. */
static bool exchange_rows(pl_ranks *ranks, const pl_gradients *gradients, pl_error *err)
{
    size_t params = gradients->model->params.count;
    pl_ints *list = &ranks->rows;
    pl_fill(list, params, 0);
    for (size_t param = 0; param < params; param++) {
        const pl_gradient *gradient = &gradients->of[param];
        list->at[param] = gradient->sparse ? (int32_t)gradient->rows.count : WHOLE;
        pl_append(list, gradient->rows.at, gradient->rows.count);
    }
    return pl_ranks_exchange(ranks, ROWS_TAG, list->at, list->count * sizeof(int32_t), err);
}

/* Gives `to` the rows of every list, as zeros, and makes whole in `own` what is whole anywhere. */
static void unite_rows(const pl_ranks *ranks, pl_gradients *own, pl_gradients *to)
{
    int32_t params = (int32_t)own->model->params.count;
    pl_each(message, &ranks->messages) {
        const int32_t *list = (const void *)message->at;
        const int32_t *row = list + params;
        for (int32_t param = 0; param < params; param++) {
            if (list[param] == WHOLE)
                pl_gradient_densify(own, param, true);
            for (int32_t i = 0; i < list[param]; i++)
                pl_gradient_row(to, param, *row++);
        }
    }
}

/* Moves the rows of `own` to their places in `united`, and then swaps the two. */
static void adopt_rows(pl_gradient *own, pl_gradient *united)
{
    size_t width = (size_t)own->width;
    for (size_t i = 0; i < own->rows.count; i++)
        memcpy(united->values.at + (size_t)united->places.at[own->rows.at[i]] * width, own->values.at + i * width,
               width * sizeof(float));
    pl_gradient old = *own;
    *own = *united;
    *united = old;
}

bool pl_ranks_sum_gradients(pl_ranks *ranks, pl_gradients *gradients, pl_gradients *spare, int64_t *bytes,
                            pl_error *err)
{
    if (!exchange_rows(ranks, gradients, err))
        return false;
    pl_each(message, &ranks->messages)
        *bytes += (int64_t)message->length;
    pl_rescue_allow(ranks->rescue, true);
    unite_rows(ranks, gradients, spare);
    for (int32_t param = 0; param < (int32_t)gradients->model->params.count; param++) {
        if (gradients->of[param].sparse)
            adopt_rows(&gradients->of[param], &spare->of[param]);
        int64_t size = pl_gradient_size(gradients, param);
        pl_mpi_sum(ranks->mpi, gradients->of[param].values.at, (size_t)size);
        *bytes += size * (int64_t)sizeof(float);
    }
    pl_gradients_clear(spare);
    pl_rescue_allow(ranks->rescue, false);
    return true;
}
