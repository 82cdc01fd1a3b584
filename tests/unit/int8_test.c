/* Products in 8-bit integers, against sums in double precision and against themselves cut another way. */
#include "check.h"

#include "engine/cpu/kernels.h"

#include <math.h>

enum { TRIALS = 40, MARGIN = 3 };

typedef enum { RANDOM, EXTREME /* every partial sum is as large as it can be */, NOT_FINITE } filling;

static uint64_t draws;

static int64_t up_to(int64_t most)
{
    return 1 + (int64_t)(random_unit(1, draws++) * (double)most);
}

/* Exactly as large as asked, so that a sanitizer sees any access past the end. */
static float *floats(int64_t count, filling how)
{
    float *values = pl_new(float, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        values[i] = how == EXTREME ? 1 : (float)random_unit(2, draws++) - 0.4F;
    return values;
}

/* No output may be further off than a fifth of the root of its terms' squares or, if they agree, a twentieth of their
 * sum. */
static void check_row(const float *y, const float *x, const float *addend, const float *w, const pl_weight *weight,
                      filling how)
{
    int64_t wrong = 0;
    int64_t exact = 0;
    for (int64_t j = 0; j < weight->outputs; j++) {
        double sum = 0;
        double squares = 0;
        for (int64_t i = 0; i < weight->inputs; i++) {
            double term = (double)x[i] * w[weight->offset + i * weight->input_stride + j * weight->output_stride];
            sum += term;
            squares += term * term;
        }
        double error = fabs(y[j] - addend[j] - sum);
        wrong +=
            isfinite(sum) ? !(error < (how == EXTREME ? 0.05 * sum : 0.2 * sqrt(squares)) + 1e-6) : isfinite(y[j]) != 0;
        exact += error < 1e-6;
    }
    CHECK_MESSAGE(!wrong, "%d wrong of %d, with %d inputs", (int)wrong, (int)weight->outputs, (int)weight->inputs);
    CHECK(how != RANDOM || weight->inputs < 32 || weight->outputs < 16 || exact < weight->outputs / 2);
}

static void test_product(const pl_kernels *kernels, int rows, int64_t inputs, int64_t outputs, bool transposed,
                         filling how)
{
    int64_t stride = (transposed ? inputs : outputs) + MARGIN;
    pl_weight weight = {0, MARGIN, inputs, outputs, transposed ? 1 : stride, transposed ? stride : 1};
    float *w = floats(stride * (transposed ? outputs : inputs), how);
    float *x = floats(rows * inputs, how);
    float *addend = floats(rows * outputs, RANDOM);
    float *y = floats(rows * outputs, RANDOM);
    float *alone = floats(outputs, RANDOM);
    float *packed = floats(inputs * PL_ROUND_UP(outputs, PL_ALIGNMENT), RANDOM);
    const float *x_rows[PL_MOST_PRODUCT_ROWS], *addend_rows[PL_MOST_PRODUCT_ROWS];
    float *y_rows[PL_MOST_PRODUCT_ROWS];
    for (int64_t r = 0; r < rows; r++) {
        x_rows[r] = x + r * inputs;
        addend_rows[r] = addend + r * outputs;
        y_rows[r] = y + r * outputs;
    }
    if (how == NOT_FINITE)
        x[up_to(inputs) - 1] = (float[]){NAN, INFINITY, -INFINITY}[up_to(3) - 1];

    int64_t middle = outputs / 2 / kernels->panel * kernels->panel;
    kernels->pack(packed, w, &weight, 0, middle);
    kernels->pack(packed, w, &weight, middle, outputs);
    kernels->product(&(pl_product){rows, x_rows, addend_rows, y_rows, packed, inputs, outputs, 0, outputs, false});
    for (int r = 0; r < rows; r += 1 + rows / 8)
        check_row(y_rows[r], x_rows[r], addend_rows[r], w, &weight, how);

    int last = rows - 1;
    pl_product part = {1, x_rows + last, addend_rows + last, &alone, packed, inputs, outputs, 0, middle, true};
    kernels->product(&part);
    part.first = middle;
    part.end = outputs;
    kernels->product(&part);
    CHECK(!last || !memcmp(alone, y_rows[last], (size_t)outputs * sizeof *alone));
    float *all[] = {w, x, addend, y, alone, packed};
    for (size_t i = 0; i < PL_COUNT(all); i++)
        free(all[i]);
}

int main(void)
{
    const char *names[] = {"avx512", "avx2", "neon"};
    for (size_t i = 0; i < PL_COUNT(names); i++) {
        if (!pl_kernels_find(names[i]))
            continue;
        pl_kernels kernels = *pl_kernels_find(names[i]);
        if (!pl_kernels_round(&kernels, PL_INT8, &(pl_error){0}))
            continue;
        for (int trial = 0; trial < TRIALS; trial++)
            test_product(&kernels, (int)up_to(trial % 7 ? 14 : PL_MOST_PRODUCT_ROWS), up_to(trial % 3 ? 300 : 3500),
                         up_to(150), trial % 2, trial % 5 > 2 ? (filling)(trial % 5 - 2) : RANDOM);
    }
    return check_status();
}
