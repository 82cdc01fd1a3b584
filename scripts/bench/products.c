/* Prints the GFLOP/s of Pleat's products on one core, beside OpenBLAS and the core's ceiling, as Markdown.
 * Usage: products [INPUTS OUTPUTS] */
#include "base/clock.h"
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels.h"

#include <cblas.h>
#include <stdio.h>

enum { MOST_ROWS = 2048, CHUNK_ROWS = 192, TRIALS = 7 };
static const double TRIAL_SECONDS = 0.01;
static const int ROWS[] = {1, 4, 8, 16, 64, 512, MOST_ROWS};

typedef struct {
    const pl_kernels *kernels;
    int inputs, outputs;
    pl_floats w, packed, x, y, scratch;
    float *x_rows[MOST_ROWS], *y_rows[MOST_ROWS];
} problem;

static void own_product(problem *p, int rows)
{
    for (int first = 0; first < rows; first += CHUNK_ROWS)
        p->kernels->product(&(pl_product){.rows = PL_MIN(CHUNK_ROWS, rows - first),
                                          .x = (const float **)p->x_rows + first,
                                          .y = p->y_rows + first,
                                          .packed = p->packed.at,
                                          .inputs = p->inputs,
                                          .outputs = p->outputs,
                                          .end = p->outputs});
}

static void blas_product(problem *p, int rows)
{
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, p->outputs, p->inputs, 1, p->x.at, p->inputs, p->w.at,
                p->inputs, 0, p->y.at, p->outputs);
}

static void own_gradient(problem *p, int rows)
{
    for (int first = 0; first < p->inputs; first += PL_OUTER_COLUMNS)
        p->kernels->outer(&(pl_outer){rows, (const float **)p->y_rows, (const float **)p->x_rows, p->w.at, p->inputs, 0,
                                      p->outputs, first, PL_MIN(first + PL_OUTER_COLUMNS, p->inputs), true},
                          p->scratch.at);
}

static void blas_gradient(problem *p, int rows)
{
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, p->outputs, p->inputs, rows, 1, p->y.at, p->outputs, p->x.at,
                p->inputs, 0, p->w.at, p->inputs);
}

static void print_rates(problem *p, const char *title, void (*multiply)(problem *, int))
{
    printf("| %s |", title);
    for (size_t i = 0; i < PL_COUNT(ROWS); i++) {
        double best = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            double start = pl_seconds();
            double done = 0;
            for (; pl_seconds() - start < TRIAL_SECONDS; done++)
                multiply(p, ROWS[i]);
            double rate = 2e-9 * done * ROWS[i] * p->inputs * p->outputs / (pl_seconds() - start);
            best = PL_MAX(best, rate);
        }
        printf(" %.0f |", best);
    }
    printf("\n");
}

/* Written, so that each page is its own and not the kernel's page of zeros. */
static void allocate(pl_floats *floats, size_t count)
{
    pl_floats_reserve(floats, count);
    memset(floats->at, 0, count * sizeof(float));
}

int main(int argc, char **argv)
{
    static problem p = {.inputs = 512, .outputs = 1280};
    if (argc == 3) {
        p.inputs = (int)PL_MAX(1, strtol(argv[1], NULL, 10));
        p.outputs = (int)PL_MAX(1, strtol(argv[2], NULL, 10));
    }
    pl_error err;
    pl_pool *pool = pl_pool_new(1, &err);
    if (!(p.kernels = pl_kernels_find(pl_cpu_kernel_name())))
        return 1;
    openblas_set_num_threads(1);
    allocate(&p.w, (size_t)p.inputs * (size_t)p.outputs);
    allocate(&p.packed, (size_t)p.inputs * PL_ROUND_UP((size_t)p.outputs, PL_ALIGNMENT));
    allocate(&p.x, (size_t)MOST_ROWS * (size_t)p.inputs);
    allocate(&p.y, (size_t)MOST_ROWS * (size_t)p.outputs);
    allocate(&p.scratch, PL_OUTER_SCRATCH);
    for (size_t row = 0; row < MOST_ROWS; row++) {
        p.x_rows[row] = p.x.at + row * (size_t)p.inputs;
        p.y_rows[row] = p.y.at + row * (size_t)p.outputs;
    }
    printf("GFLOP/s for rows x %d x %d with %s, whose ceiling is %.0f, and OpenBLAS's %s kernels\n\n| Rows |", p.inputs,
           p.outputs, p.kernels->name, pl_cpu_ceiling(pool), openblas_get_corename());
    for (size_t i = 0; i < PL_COUNT(ROWS); i++)
        printf(" %d |", ROWS[i]);
    printf("\n| --- |");
    for (size_t i = 0; i < PL_COUNT(ROWS); i++)
        printf(" --: |");
    printf("\n");
    print_rates(&p, "Product, Pleat", own_product);
    print_rates(&p, "Product, OpenBLAS", blas_product);
    print_rates(&p, "Weight gradient, Pleat", own_gradient);
    print_rates(&p, "Weight gradient, OpenBLAS", blas_gradient);
    pl_pool_free(pool);
    return 0;
}
