/* Rates, sparse rows, threads and failures. tests/checkpoint.bats compares the formulas with PyTorch's. */
#include "check.h"
#include "model/weights/checkpoint.h"

#include <math.h>

enum { TABLE, BIG, SCALAR, ROWS = 900, WIDTH = 23, BIG_SIZE = 50001 };

static const char model_text[] = "param table[900, 23] = constant(1)\n"
                                 "param big[50001] = normal(2)\n"
                                 "param scalar[] = constant(1)\n"
                                 "def main(example) {\n}\n";

typedef struct {
    pl_checkpoint *checkpoint;
    pl_gradients gradients;
    pl_pool *pool;
    pl_error err;
} fixture;

/* `settings` holds names and values, with spaces between. */
static void set(fixture *f, const char *settings)
{
    char *words = pl_copy_text(settings);
    for (char *rest = words; rest;) {
        const char *name = strsep(&rest, " ");
        REQUIRE(pl_optimizer_set(f->checkpoint, name, strsep(&rest, " "), &f->err), f->err);
    }
    free(words);
}

static void start(fixture *f, int threads, const char *settings)
{
    *f = (fixture){0};
    pl_source source = {0};
    REQUIRE(pl_source_from_text(&source, "test.pleat", model_text, &f->err), f->err);
    pl_model *model = pl_model_load(&source, &f->err);
    pl_source_free(&source);
    REQUIRE(model, f->err);
    f->checkpoint = pl_checkpoint_new(model, NULL, 1, &f->err);
    f->pool = pl_pool_new(threads, &f->err);
    REQUIRE(f->checkpoint && f->pool, f->err);
    pl_gradients_init(&f->gradients, model);
    set(f, settings);
}

static void finish(fixture *f)
{
    pl_gradients_free(&f->gradients);
    pl_checkpoint_free(f->checkpoint);
    pl_pool_free(f->pool);
}

static float *weights(const fixture *f, int param)
{
    return pl_weights_of(f->checkpoint, &f->checkpoint->model->params.at[param]);
}

static float *row(fixture *f, int param, int number)
{
    int64_t place = pl_gradient_row(&f->gradients, param, number);
    return f->gradients.of[param].values.at + place;
}

static bool try_step(fixture *f, int64_t examples)
{
    bool ok = pl_optimizer_step(f->checkpoint, &f->gradients, examples, f->pool, &f->err);
    pl_gradients_clear(&f->gradients);
    return ok;
}

static void step(fixture *f, int64_t examples)
{
    REQUIRE(try_step(f, examples), f->err);
}

static void test_sparse_rows(void)
{
    fixture f;
    start(&f, 1, "optimizer momentum momentum 0.5 lr 0.1");
    row(&f, TABLE, 7)[WIDTH - 1] = 4;
    step(&f, 2);
    row(&f, TABLE, 3)[0] = 2;
    step(&f, 2);
    CHECK_CLOSE(weights(&f, TABLE)[8 * WIDTH - 1], 0.8, 1e-6); /* no coasting while it is unused */
    row(&f, TABLE, 7);
    step(&f, 2);
    CHECK_CLOSE(weights(&f, TABLE)[8 * WIDTH - 1], 0.7, 1e-6); /* and its velocity of 2 was kept */
    CHECK_CLOSE(weights(&f, TABLE)[(size_t)3 * WIDTH], 0.9, 1e-6);
    CHECK(weights(&f, TABLE)[0] == 1 && *weights(&f, SCALAR) == 1 && f.checkpoint->steps == 3);
    finish(&f);
}

static void test_densify(void)
{
    fixture f;
    start(&f, 1, "optimizer sgd");
    row(&f, TABLE, 5)[1] = 3;
    row(&f, TABLE, 0)[2] = 4;
    pl_gradient_densify(&f.gradients, TABLE, false);
    const float *values = row(&f, TABLE, 0);
    CHECK(values[5 * WIDTH + 1] == 3 && values[2] == 4 && values[1] == 0 && values[WIDTH + 2] == 0);
    pl_gradients_clear(&f.gradients);
    CHECK(row(&f, TABLE, 5)[1] == 0 && pl_gradient_size(&f.gradients, TABLE) == WIDTH);
    finish(&f);
}

static void test_rules(void)
{
    fixture f;
    start(&f, 1, "optimizer sgd lr 0.1 clip 2.5 freeze * unfreeze *l* param-lr s*=0.2");
    *row(&f, TABLE, 0) = 3;
    *row(&f, SCALAR, 0) = 4;
    *row(&f, BIG, 0) = NAN; /* frozen, so it counts for nothing */
    step(&f, 1);
    CHECK_CLOSE(f.checkpoint->optimizer.norm, 5, 1e-6);
    CHECK_CLOSE(*weights(&f, TABLE), 1 - 0.1 * 1.5, 1e-6);
    CHECK_CLOSE(*weights(&f, SCALAR), 1 - 0.2 * 2, 1e-6);
    set(&f, "optimizer adagrad");
    CHECK(pl_optimizer_param_rate(f.checkpoint, SCALAR) == 0.01 && pl_optimizer_frozen(f.checkpoint, BIG));
    finish(&f);
}

static void test_rules_by_rows(bool sparse)
{
    fixture f;
    start(&f, 1,
          "optimizer sgd lr 0.5 weight-decay 1 freeze t*[1] param-lr table[2:4]=0.25 param-decay table[3:]=0 "
          "param-decay table[-1]=weight-decay");
    const int32_t rows[] = {3, 1, ROWS - 1, 0, 4, 2};
    const double after[] = {0.5, 1, -0.5, -0.5, 0, 0.25};
    for (size_t i = 0; i < PL_COUNT(rows); i++)
        *row(&f, TABLE, rows[i]) = 2;
    if (!sparse)
        pl_gradient_densify(&f.gradients, TABLE, true);
    step(&f, 1);
    CHECK_CLOSE(f.checkpoint->optimizer.norm, sqrt(5 * 4), 1e-6);
    for (size_t i = 0; i < PL_COUNT(rows); i++)
        CHECK_CLOSE(weights(&f, TABLE)[(size_t)rows[i] * WIDTH], after[i], 1e-6);

    pl_bytes stored = {0};
    set(&f, "optimizer adam");
    pl_optimizer_put(&stored, f.checkpoint);
    CHECK_CONTAINS(stored.at, "schedule constant\nfreeze table[1:2]\n");
    CHECK(!pl_optimizer_frozen(f.checkpoint, TABLE));
    CHECK(!pl_optimizer_set(f.checkpoint, "freeze", "table[1000000]", &f.err));
    CHECK_CONTAINS(f.err.text, "has such a row");
    pl_release(&stored);
    finish(&f);
}

static void test_schedules(void)
{
    static const struct {
        const char *settings;
        int64_t steps, epochs;
        double rate;
    } cases[] = {
        {"warmup 4", 0, 0, 0.25},
        {"warmup 4", 9, 0, 1},
        {"schedule linear:10", 4, 0, 0.6},
        {"schedule linear:10steps:0.5", 20, 0, 0.5},
        {"warmup 4 schedule linear:4-12", 1, 0, 0.5},
        {"warmup 4 schedule linear:4-12", 4, 0, 1},
        {"warmup 4 schedule linear:4-12", 10, 0, 0.25},
        {"schedule cosine:3epochs", 50, 1, 0.75},
        {"schedule step:2epochs:0.5", 50, 5, 0.25},
        {"schedule exponential:2:0.25", 3, 0, 0.125},
        {"schedule inverse-sqrt:4 warmup 4", 1, 0, 0.5},
        {"schedule inverse-sqrt:4 warmup 4", 35, 0, 1.0 / 3},
    };
    fixture f;
    start(&f, 1, "lr 1");
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        set(&f, "schedule constant warmup 0");
        set(&f, cases[i].settings); /* a new schedule starts from the present step */
        f.checkpoint->steps += cases[i].steps;
        f.checkpoint->epochs += cases[i].epochs;
        set(&f, cases[i].settings); /* and the same one goes on */
        CHECK_CLOSE(pl_optimizer_rate(f.checkpoint), cases[i].rate, 1e-12);
    }
    finish(&f);
}

static void fill_gradients(fixture *f)
{
    for (int i = 0; i < ROWS; i += 2)
        row(f, TABLE, ROWS - 1 - i)[i % WIDTH] = (float)random_unit(1, (uint64_t)i);
    pl_gradient_densify(&f->gradients, BIG, false);
    for (int i = 0; i < BIG_SIZE; i++)
        *row(f, BIG, i) = (float)random_unit(2, (uint64_t)i);
}

static void test_parts(void)
{
    fixture f;
    start(&f, 3, "optimizer sgd lr 1");
    memset(weights(&f, BIG), 0, BIG_SIZE * sizeof(float));
    fill_gradients(&f);
    step(&f, 1);
    int wrong = 0;
    for (int i = 0; i < BIG_SIZE; i++)
        wrong += weights(&f, BIG)[i] != -(float)random_unit(2, (uint64_t)i);
    for (int i = 0; i < ROWS; i++)
        wrong += weights(&f, TABLE)[(ROWS - 1 - i) * WIDTH + i % WIDTH] !=
                 (i % 2 ? 1 : 1 - (float)random_unit(1, (uint64_t)i));
    CHECK(wrong == 0);
    finish(&f);
}

static uint64_t train_on(int threads)
{
    fixture f;
    start(&f, threads, "clip 1");
    for (int i = 0; i < 2; i++) {
        fill_gradients(&f);
        step(&f, 3);
    }
    uint64_t hash = pl_checkpoint_hash(f.checkpoint);
    finish(&f);
    return hash;
}

static void test_failure(const char *settings, float gradient, const char *message)
{
    fixture f;
    start(&f, 2, settings);
    step(&f, 1);
    uint64_t before = pl_checkpoint_hash(f.checkpoint);
    fill_gradients(&f);
    *row(&f, BIG, BIG_SIZE / 2) = gradient;
    CHECK(!try_step(&f, 1));
    CHECK_CONTAINS(f.err.text, message);
    CHECK(pl_checkpoint_hash(f.checkpoint) == before && f.checkpoint->steps == 1);
    finish(&f);
}

static void test_clipping_tames_huge_gradients(void)
{
    fixture f;
    start(&f, 1, "optimizer sgd lr 0.25 clip 1");
    for (int i = 0; i < 4; i++)
        *row(&f, TABLE, i) = 1e30F;
    step(&f, 1);
    CHECK_CLOSE(*weights(&f, TABLE), 0.875, 1e-6);
    finish(&f);
}

static void test_normal_weights(void)
{
    fixture f;
    start(&f, 1, "lr 0");
    double powers[3] = {0};
    for (int i = 0; i < BIG_SIZE; i++) {
        double x = weights(&f, BIG)[i] / 2;
        powers[0] += x / BIG_SIZE;
        powers[1] += x * x / BIG_SIZE;
        powers[2] += x * x * x * x / BIG_SIZE;
    }
    CHECK_CLOSE(powers[0], 0, 0.02);
    CHECK_CLOSE(powers[1], 1, 0.03);
    CHECK_CLOSE(powers[2], 3, 0.06);
    finish(&f);
}

int main(void)
{
    test_sparse_rows();
    test_densify();
    test_rules();
    test_rules_by_rows(true);
    test_rules_by_rows(false);
    test_schedules();
    test_parts();
    CHECK(train_on(1) == train_on(3));
    test_failure("optimizer adam", NAN, "step 2: the gradient of big is not finite");
    test_failure("optimizer sgd clip 1", -INFINITY, "step 2: the gradient of big is not finite");
    test_failure("optimizer adam", 1e30F, "step 2: the update of big is not finite");
    test_failure("optimizer sgd lr 1e38", 100, "step 2: the update of big is not finite");
    test_clipping_tames_huge_gradients();
    test_normal_weights();
    return check_status();
}
