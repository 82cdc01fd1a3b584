/* Walks the table of pointwise functions on every instruction set: values against the C library in double precision,
 * and derivatives against finite differences. */
#include "check.h"

#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels.h"

#include <math.h>

enum { SIZE = 203, SEED_ROW = 3, ROWS = 4, WORK = 1024, GRADIENTS = 8192, MEMORY = 16384 };

typedef struct {
    float in[ROWS][SIZE]; /* a, b, c, and the result's gradient */
    float value[SIZE];
    float gradient[3][SIZE];
} sample;

static void run_function(pl_fn fn, pl_pool *pool, sample *s)
{
    pl_program program;
    pl_program_init(&program);
    pl_ref in[3] = {PL_NO_REF, PL_NO_REF, PL_NO_REF};
    int inputs = pl_fns[fn].inputs;
    for (int i = 0; i < inputs; i++)
        in[i] = pl_ir_argument(&program, SIZE);
    pl_push(&program.results, pl_ir_map(&program, fn, in[0], in[1], in[2]));
    pl_kernel kernel;
    pl_kernel_build(
        &kernel, &program,
        &(pl_kernel_options){.backward = true, .differentiable = (bool[]){true, true, true}, .rules = PL_ALL_RULES});
    const pl_stage *stage = kernel.at;

    pl_error err = {0};
    pl_fault fault;
    pl_model model = {0};
    pl_device *device = pl_cpu_open(&model, NULL, pool, NULL, &err);
    REQUIRE(device, err);
    const int64_t index[] = {0, SIZE, 2 * SIZE, SEED_ROW * SIZE};
    pl_launch launch = {.stage = stage,
                        .prepared = device->methods->prepare(device, stage, &err),
                        .rows = 1,
                        .base = {[PL_AREA_KEPT] = WORK, [PL_AREA_GRADIENT] = GRADIENTS},
                        .seeds = SEED_ROW,
                        .active_count = 1,
                        .wanted = UINT64_MAX};
    pl_work work = {.launches = &launch, .end = 1, .index = index, .index_count = PL_COUNT(index)};
    REQUIRE(device->methods->reserve(device, MEMORY, &err) &&
                device->methods->write(device, 0, &s->in[0][0], ROWS * SIZE, &err) &&
                device->methods->forward(device, &work, &fault, &err) &&
                device->methods->backward(device, &work, NULL, &fault, &err),
            err);
    for (int i = -1; i < inputs; i++) {
        pl_ref ref = i < 0 ? stage->program.results.at[0] : stage->feed_gradients.at[i];
        float *values = memset(i < 0 ? s->value : s->gradient[i], 0, sizeof s->value);
        if (ref == PL_NO_REF)
            continue;
        const pl_place *place = &stage->places.at[ref];
        int64_t address = place->area == PL_AREA_ARGUMENT ? index[SEED_ROW] : launch.base[place->area] + place->start;
        REQUIRE(device->methods->read(device, (int64_t[]){address, SIZE}, 1, values, &err), err);
    }
    device->methods->release(device, launch.prepared);
    device->methods->free(device);
    pl_kernel_free(&kernel);
    pl_program_free(&program);
}

static double value_at(pl_fn fn, const sample *s, int i, int moved, double by)
{
    double x[3] = {s->in[0][i], s->in[1][i], s->in[2][i]};
    x[moved] += by;
    return pl_fn_value(fn, x[0], x[1], x[2]);
}

static void check_values(pl_fn fn, const sample *s, double floor)
{
    for (int i = 0; i < SIZE; i++) {
        double expected = (float)value_at(fn, s, i, 0, 0);
        bool ok = isnan(expected)
                      ? isnan(s->value[i])
                      : s->value[i] == expected || fabs(s->value[i] - expected) <= 2e-6 * fmax(fabs(expected), floor);
        CHECK_MESSAGE(ok, "%s on %s: (%g, %g, %g) gives %.9g, not %.9g", pl_fns[fn].name, pl_cpu_kernel_name(),
                      s->in[0][i], s->in[1][i], s->in[2][i], s->value[i], expected);
    }
}

static void check_derivative(pl_fn fn, const sample *s, int input)
{
    const double step = 1e-7;
    for (int i = 0; i < SIZE; i++) {
        double slope = (value_at(fn, s, i, input, step) - value_at(fn, s, i, input, -step)) / (2 * step);
        double expected = slope * s->in[SEED_ROW][i];
        double ahead = (value_at(fn, s, i, input, step) - value_at(fn, s, i, input, 0)) / step;
        bool jumps = fn == PL_FN_fmod && !is_close(ahead, slope, 0.01);
        CHECK_MESSAGE(isnan(expected) || jumps || is_close(s->gradient[input][i], expected, 1e-4),
                      "%s by input %d: %.9g, not %.9g", pl_fns[fn].name, input, s->gradient[input][i], expected);
    }
}

static void test_usual_numbers(pl_fn fn, pl_pool *pool)
{
    sample s;
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < SIZE; i++)
            s.in[row][i] = (float)(6 * random_unit((uint64_t)row, (uint64_t)i) - 3);
    run_function(fn, pool, &s);
    check_values(fn, &s, 1);
    for (int input = 0; input < pl_fns[fn].inputs; input++)
        if (*pl_fns[fn].derivative[input])
            check_derivative(fn, &s, input);
}

/* Relative error, from the tiny to the huge, and the numbers that are none. */
static void test_extremes(pl_fn fn, pl_pool *pool)
{
    const float special[] = {0, INFINITY, -INFINITY, NAN, 88.5F, -86, 1, 200, -200};
    sample s = {0};
    for (int i = 0; i < SIZE; i++)
        s.in[0][i] = i < (int)PL_COUNT(special) ? special[i] : (float)((i % 2 ? 1 : -1) * pow(10, (i - 140) / 7.0));
    run_function(fn, pool, &s);
    check_values(fn, &s, fn == PL_FN_gelu ? 0.25 : 1e-30); /* its tail has an absolute error */
}

int main(void)
{
    const char *names[] = {"avx512", "avx2", "sse2", "neon"};
    pl_error err = {0};
    pl_pool *pool = pl_pool_new(1, &err);
    REQUIRE(pool, err);
    for (size_t i = 0; i < PL_COUNT(names); i++) {
        setenv("PLEAT_ISA", names[i], 1);
        for (pl_fn fn = 0; pl_kernels_find(names[i]) && fn < PL_FN_COUNT; fn++) {
            test_usual_numbers(fn, pool);
            if (pl_fns[fn].inputs == 1)
                test_extremes(fn, pool);
        }
    }
    pl_pool_free(pool);
    return check_status();
}
