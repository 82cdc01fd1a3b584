/* Every instruction set's matrix products, against OpenBLAS and against themselves cut another way. */
#include "check.h"

#include "base/hash.h"
#include "engine/cpu/kernels.h"

#include <cblas.h>

enum { TRIALS = 60, MOST_ROWS = 300, MARGIN = 3 };

static uint64_t draws;
static bool exact_in_bf16;

static int64_t up_to(int64_t most)
{
    return 1 + (int64_t)(pl_random(1, draws++) % (uint64_t)most);
}

/* Exactly as large as asked, so that a sanitizer sees any access past the end. */
static float *random_floats(int64_t count)
{
    float *floats = pl_new(float, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        floats[i] = exact_in_bf16 ? (float)(up_to(255) - 128) / 256 : (float)random_unit(2, draws++) - 0.5F;
    return floats;
}

static void point_to_rows(float **rows, float *matrix, int64_t count, int64_t width)
{
    for (int64_t i = 0; i < count; i++)
        rows[i] = matrix + i * width;
}

static void check_all_close(const float *actual, const float *expected, int64_t count)
{
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++)
        wrong += !is_close(actual[i], expected[i], 2e-5);
    CHECK(wrong == 0);
}

static void test_product(const pl_kernels *kernels, int rows, int64_t inputs, int64_t outputs, bool transposed)
{
    int64_t stride = (transposed ? inputs : outputs) + MARGIN;
    pl_weight weight = {0, MARGIN, inputs, outputs, transposed ? 1 : stride, transposed ? stride : 1};
    float *w = random_floats(stride * (transposed ? outputs : inputs));
    float *x = random_floats(rows * inputs);
    float *addend = random_floats(rows * outputs);
    float *y = random_floats(rows * outputs);
    float *alone = random_floats(outputs);
    float *packed = random_floats(inputs * PL_ROUND_UP(outputs, PL_ALIGNMENT));
    float *x_rows[MOST_ROWS], *addend_rows[MOST_ROWS], *y_rows[MOST_ROWS];
    point_to_rows(x_rows, x, rows, inputs);
    point_to_rows(addend_rows, addend, rows, outputs);
    point_to_rows(y_rows, y, rows, outputs);

    int64_t middle = outputs / 2 / kernels->panel * kernels->panel;
    kernels->pack(packed, w, &weight, 0, middle);
    kernels->pack(packed, w, &weight, middle, outputs);
    pl_product product = {
        rows,    (const float **)x_rows, (const float **)addend_rows, y_rows, packed, inputs, outputs, 0, outputs,
        rows % 2};
    kernels->product(&product);

    int last = rows - 1;
    product =
        (pl_product){1, product.x + last, product.addend + last, &alone, packed, inputs, outputs, 0, middle, false};
    kernels->product(&product);
    product.first = middle;
    product.end = outputs;
    kernels->product(&product);
    CHECK(!memcmp(alone, y_rows[last], (size_t)outputs * sizeof *alone));

    cblas_sgemm(CblasRowMajor, CblasNoTrans, transposed ? CblasTrans : CblasNoTrans, rows, (int)outputs, (int)inputs, 1,
                x, (int)inputs, w + MARGIN, (int)stride, 1, addend, (int)outputs);
    check_all_close(y, addend, rows * outputs);
    float *all[] = {w, x, addend, y, alone, packed};
    for (size_t i = 0; i < PL_COUNT(all); i++)
        free(all[i]);
}

static void test_outer(const pl_kernels *kernels, int rows, int64_t height, int64_t width, bool fresh)
{
    int64_t stride = width + MARGIN;
    float *left = random_floats(rows * height);
    float *right = random_floats(rows * width);
    float *sum = random_floats(height * stride);
    float *expected = memcpy(pl_new(float, (size_t)(height * stride)), sum, (size_t)(height * stride) * sizeof *sum);
    float *scratch = pl_new(float, PL_OUTER_SCRATCH);
    float *left_rows[MOST_ROWS], *right_rows[MOST_ROWS];
    point_to_rows(left_rows, left, rows, height);
    point_to_rows(right_rows, right, rows, width);
    kernels->outer(&(pl_outer){rows, (const float **)left_rows, (const float **)right_rows, sum, stride, 0, height, 0,
                               width, fresh},
                   scratch);
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)height, (int)width, rows, 1, left, (int)height, right,
                (int)width, !fresh, expected, (int)stride);
    check_all_close(sum, expected, height * stride);
    float *all[] = {left, right, sum, expected, scratch};
    for (size_t i = 0; i < PL_COUNT(all); i++)
        free(all[i]);
}

static void test_kernels(const pl_kernels *kernels)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        bool deep = trial % 5 == 0; /* past one block of the sum */
        test_product(kernels, (int)up_to(30), up_to(deep ? 1200 : 70), up_to(200), trial % 2);
        test_outer(kernels, (int)up_to(deep ? MOST_ROWS : 20), up_to(110), up_to(deep ? 70 : PL_OUTER_COLUMNS),
                   trial % 2);
    }
}

int main(void)
{
    const char *names[] = {"avx512", "avx2", "sse2", "neon"};
    openblas_set_num_threads(1);
    for (size_t i = 0; i < PL_COUNT(names); i++) {
        if (!pl_kernels_find(names[i]))
            continue;
        pl_kernels kernels = *pl_kernels_find(names[i]);
        exact_in_bf16 = false;
        test_kernels(&kernels);
        exact_in_bf16 = true;
        if (pl_kernels_round(&kernels, PL_BF16, &(pl_error){0}))
            test_kernels(&kernels);
    }
    return check_status();
}
