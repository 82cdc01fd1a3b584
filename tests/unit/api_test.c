/* The public interface, through pleat.h alone. */
#include "check.h"
#include "pleat.h"
#include "pleat_plugin.h" /* the two headers must go together */

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char MODEL[] = "input jsonl\n"
                            "const SCALE = 1\n"
                            "vocab words\n"
                            "vocab tags closed\n"
                            "param embed[words, 2]\n"
                            "param w[2, 2]\n"
                            "cell leaf(word: words) { return embed[word] }\n"
                            "cell mix(k: const, a: [2], b: [2]) { return SCALE * k * (w @ a) + b, sum(a) }\n"
                            "cell through(m: [2, 2], a: [2]) { return m @ a }\n"
                            "cell pick(a: [2], i: int) { return a[i] }\n"
                            "cell best(a: [2]) { return argmax(a) }\n"
                            "cell cost(a: [2], tag: tags) { return cross_entropy(a, tag) }\n"
                            "cell drop(a: [2]) { return dropout(a + 1, 0.5) }\n"
                            "def main(example) {\n"
                            "    h, total = mix(2, mean([leaf(word) for word in example.words]), example.x)\n"
                            "    output h = h\n"
                            "    if total > 4 { output large = true }\n"
                            "    loss cost(h, example.tag)\n"
                            "}\n";
static const pleat_vocab VOCABS[] = {
    {"words", (const char *[]){"a", "b", NULL}}, {"tags", (const char *[]){"no", "yes", NULL}}, {0}};
static const char EXAMPLES[] = "{\"words\": [\"a\", \"b\"], \"x\": [0.5, -1], \"tag\": \"yes\"}\r\n"
                               "{\"words\": [\"a\"], \"x\": [0.5, -1], \"tag\": \"no\"}";
static const int64_t PAIR[] = {2};

static pleat_model *make(const pleat_options *options)
{
    pleat_error error;
    pleat_model *model = pleat_create(&(pleat_source){.text = MODEL, .vocabs = VOCABS}, options, &error);
    REQUIRE(model, error);
    pleat_write(model, pleat_weight("embed"), (float[]){0, 0, 1, 2, 3, 4}, 6);
    pleat_write(model, pleat_weight("w"), (float[]){0.5F, 0, 0, 0.25F}, 4);
    return model;
}

static pleat_model *restart(pleat_model *model, pleat_mode mode)
{
    pleat_begin(model, mode);
    pleat_example(model, 7);
    return model;
}

static pleat_value leaf(pleat_model *model, const char *word)
{
    return PLEAT_CELL(model, "leaf", pleat_text(word));
}

#define CHECK_FLOATS(get, model, value, ...)                        \
    ({                                                              \
        const double wanted[] = {__VA_ARGS__};                      \
        float got[sizeof wanted / sizeof *wanted] = {0};            \
        bool ok = get(model, value, got, sizeof got / sizeof *got); \
        CHECK_MESSAGE(ok, "%s", pleat_message(model));              \
        for (size_t i = 0; i < sizeof got / sizeof *got; i++)       \
            CHECK_CLOSE(got[i], wanted[i], 1e-5);                   \
    })
#define CHECK_VALUE(...) CHECK_FLOATS(pleat_read, __VA_ARGS__)
#define CHECK_REFUSED(model, succeeds, message) (CHECK(!(succeeds)), CHECK_CONTAINS(pleat_message(model), message))
#define CHECK_SPOILS(model, value, message) \
    (restart(model, PLEAT_TRAIN), CHECK_REFUSED(model, (value).kind != PLEAT_FAILED, message))

static void test_calls(void)
{
    pleat_model *m = restart(make(NULL), PLEAT_PREDICT);
    pleat_value ab[] = {leaf(m, "a"), leaf(m, "b"), pleat_zeros()};
    pleat_value mixed = PLEAT_CELL(m, "mix", pleat_number(2), ab[0], ab[1]);
    CHECK(pleat_size(m, mixed) == 2);
    CHECK_VALUE(m, mixed, 4, 5);
    CHECK_VALUE(m, pleat_result(m, mixed, 1), 3);
    CHECK_VALUE(m, leaf(m, "unseen"), 0, 0);
    CHECK_VALUE(m, PLEAT_CELL(m, "mix", pleat_number(4), mixed, pleat_reduce(m, PLEAT_SUM, NULL, 0)), 8, 5);
    CHECK_VALUE(m, PLEAT_CELL(m, "through", pleat_weight("w"), ab[1]), 1.5, 1);
    CHECK_VALUE(m, PLEAT_CELL(m, "pick", ab[1], pleat_number(1)), 4);
    CHECK_VALUE(m, PLEAT_CELL(m, "cost", ab[0], PLEAT_CELL(m, "best", ab[1])), log1p(exp(-1)));
    CHECK_VALUE(m, pleat_reduce(m, PLEAT_SUM, ab, 2), 4, 6);
    CHECK_VALUE(m, pleat_reduce(m, PLEAT_MEAN, ab, 3), 4 / 3.0, 2);
    CHECK_VALUE(m, pleat_reduce(m, PLEAT_MAX, ab, 2), 3, 4);
    CHECK_VALUE(m, pleat_reduce(m, PLEAT_MIN, ab, 2), 1, 2);
    pleat_value scores[] = {pleat_number(0), pleat_number(log(3))};
    CHECK_VALUE(m, pleat_result(m, pleat_softmax(m, scores, 2), 1), 0.75);
    pleat_value top = pleat_top(m, 3, scores, ab, 2);
    CHECK_VALUE(m, top, 3, 4);
    CHECK_VALUE(m, pleat_result(m, top, 1), 1, 2);
    CHECK_VALUE(m, pleat_result(m, top, 2), 0, 0);
    CHECK(!strcmp(pleat_entry(m, "words", 0), "<unk>") && !strcmp(pleat_entry(m, "tags", 1), "yes"));
    CHECK(!pleat_entry(m, "tags", 2) && !pleat_entry(m, "tags", -1));
    pleat_free(m);
}

/* The first of EXAMPLES has h = 2 w (2, 3) + x = (2.5, 0.5), and the second (1.5, 0). Returns the first one's x. */
static pleat_value build_examples(pleat_model *m)
{
    pleat_value x[2];
    pleat_value h[2];
    pleat_begin(m, PLEAT_TRAIN);
    for (int i = 0; i < 2; i++) {
        pleat_example(m, i);
        pleat_value words[] = {leaf(m, "a"), leaf(m, "b")};
        x[i] = pleat_data(m, (float[]){0.5F, -1}, 1, PAIR);
        h[i] = PLEAT_CELL(m, "mix", pleat_number(2), pleat_reduce(m, PLEAT_MEAN, words, 2 - (size_t)i), x[i]);
    }
    pleat_read(m, h[0], (float[2]){0}, 2); /* gradients must flow across the rounds */
    for (int i = 0; i < 2; i++) {
        pleat_example(m, i);
        pleat_loss(m, PLEAT_CELL(m, "cost", h[i], pleat_text(i ? "no" : "yes")));
    }
    return x[0];
}

static void check_step(pleat_model *m)
{
    double p = 1 / (1 + exp(-2));   /* the first h's gradient is (p, -p) */
    double q = -1 / (1 + exp(1.5)); /* and the second's (q, -q) */
    const double *losses = pleat_losses(m);
    CHECK(losses && is_close(losses[0], log1p(exp(2)), 1e-5) && is_close(losses[1], log1p(exp(-1.5)), 1e-5));
    double first = 4 * p + 2 * q;
    double second = 6 * p + 4 * q;
    CHECK_FLOATS(pleat_gradient, m, pleat_weight("w"), first, second, -first, -second);
    CHECK_FLOATS(pleat_gradient, m, pleat_weight("embed"), 0, 0, p / 2 + q, -p / 4 - q / 2, p / 2, -p / 4);
    CHECK(pleat_set(m, "optimizer", "sgd") && pleat_set(m, "lr", "0.5") && pleat_update(m));
    CHECK_VALUE(m, pleat_weight("w"), 0.5 - first / 4, -second / 4, first / 4, 0.25 + second / 4);
    CHECK_FLOATS(pleat_gradient, m, pleat_weight("w"), 0, 0, 0, 0);
    restart(m, PLEAT_PREDICT);
    pleat_value unit = pleat_data(m, (float[]){1, 0}, 1, PAIR);
    CHECK_VALUE(m, PLEAT_CELL(m, "mix", pleat_number(1), unit, pleat_zeros()), 0.5 - first / 4, first / 4);
    pleat_free(m);
}

static void test_training(void)
{
    pleat_model *m = make(&(pleat_options){.input_gradients = true, .threads = 2});
    pleat_value x = build_examples(m);
    pleat_value unused = PLEAT_CELL(m, "mix", pleat_number(2), leaf(m, "b"), x);
    CHECK(pleat_backward(m));
    CHECK_VALUE(m, unused, 3.5, 1);
    CHECK_FLOATS(pleat_gradient, m, x, 1 / (1 + exp(-2)), -1 / (1 + exp(-2)));
    check_step(m);

    m = make(NULL);
    CHECK(pleat_run(m, PLEAT_PREDICT, NULL, "") == 0 && !*pleat_json(m));
    CHECK(pleat_run(m, PLEAT_PREDICT, NULL, EXAMPLES) == 2);
    size_t count;
    const float *h = pleat_output(m, 1, "h", &count);
    CHECK(count == 2 && h[0] == 1.5F && h[1] == 0);
    CHECK_CONTAINS(pleat_json(m), "\"outputs\":{\"h\":[[2.5,0.5]],\"large\":[true]}}\n{\"id\":1,");
    CHECK(pleat_run(m, PLEAT_TRAIN, "jsonl", EXAMPLES) == 2);
    check_step(m);
}

static void test_draws_follow_the_id(void)
{
    enum { EXAMPLE_COUNT = 32 };
    pleat_model *m = make(NULL);
    float drawn[2][EXAMPLE_COUNT][2];
    int dropped = 0;
    for (int pass = 0; pass < 2; pass++) {
        pleat_begin(m, PLEAT_TRAIN);
        for (int i = 0; i < EXAMPLE_COUNT; i++) {
            int id = pass ? EXAMPLE_COUNT - 1 - i : i;
            pleat_example(m, id);
            CHECK(pleat_read(m, PLEAT_CELL(m, "drop", pleat_zeros()), drawn[pass][id], 2));
        }
    }
    for (int i = 0; i < EXAMPLE_COUNT; i++) {
        CHECK(drawn[0][i][0] == drawn[1][i][0] && drawn[0][i][1] == drawn[1][i][1]);
        dropped += !drawn[0][i][0];
    }
    CHECK(dropped > 0 && dropped < EXAMPLE_COUNT);
    restart(m, PLEAT_PREDICT);
    CHECK_VALUE(m, PLEAT_CELL(m, "drop", pleat_zeros()), 1, 1);
    pleat_free(m);
}

static void test_misuse(void)
{
    pleat_model *m = make(NULL);
    pleat_model *other = restart(make(NULL), PLEAT_TRAIN);
    float floats[3] = {0};
    CHECK_REFUSED(m, leaf(m, "a").kind, "call pleat_begin");
    pleat_begin(m, PLEAT_TRAIN);
    CHECK_REFUSED(m, leaf(m, "a").kind, "call pleat_example");
    pleat_value stale = leaf(restart(m, PLEAT_TRAIN), "a");
    CHECK_REFUSED(m, pleat_read(m, stale, floats, 3), "size is 2, not 3");
    CHECK_REFUSED(m, pleat_backward(m), "no loss");
    CHECK_SPOILS(m, (leaf(m, "b"), PLEAT_CELL(m, "best", stale)), "example 7: the argument 'a' of best: this handle");
    CHECK_REFUSED(m, leaf(m, "a").kind || pleat_backward(m) || pleat_update(m) || pleat_losses(m), "earlier batch");
    CHECK_SPOILS(m, PLEAT_CELL(m, "best", leaf(other, "a")), "another model");
    CHECK_SPOILS(m, PLEAT_CELL(m, "best", (pleat_value){0}), "failed or unset");
    CHECK_SPOILS(m, PLEAT_CELL(m, "best", pleat_data(m, floats, 1, (int64_t[]){3})), "[3]");
    CHECK_SPOILS(m, PLEAT_CELL(m, "best", pleat_text("a")), "expected a tensor");
    CHECK_SPOILS(m, PLEAT_CELL(m, "lead", pleat_text("a")), "did you mean 'leaf'");
    CHECK_SPOILS(m, PLEAT_CELL(m, "leaf", pleat_number(1)), "vocabulary words");
    CHECK_SPOILS(m, leaf(m, NULL), "is NULL");
    CHECK_SPOILS(m, pleat_cell(m, "leaf", NULL, 0), "takes 1 argument, not 0");
    CHECK_SPOILS(m, PLEAT_CELL(m, "mix", leaf(m, "a"), pleat_zeros(), pleat_zeros()), "plain number");
    CHECK_SPOILS(m, PLEAT_CELL(m, "pick", leaf(m, "a"), pleat_number(2)), "out of range");
    CHECK_SPOILS(m, PLEAT_CELL(m, "cost", leaf(m, "a"), pleat_text("maybe")), "'maybe' is not in the closed");
    CHECK_SPOILS(m, pleat_result(m, leaf(m, "a"), 1), "no result 1");
    CHECK_SPOILS(m, pleat_data(m, floats, 5, PAIR), "axes");
    CHECK_SPOILS(m, pleat_data(m, floats, 2, (int64_t[]){1 << 20, 1 << 20}), "product");
    CHECK_SPOILS(m, pleat_reduce(m, PLEAT_SUM, (pleat_value[]){leaf(m, "a"), pleat_number(1)}, 2), "one shape");
    CHECK_SPOILS(m, pleat_reduce(m, (pleat_reduction)4, NULL, 0), "PLEAT_SUM");
    CHECK_SPOILS(m, pleat_top(m, 1, (pleat_value[]){leaf(m, "a")}, (pleat_value[]){leaf(m, "a")}, 1), "a score");
    restart(m, PLEAT_TRAIN);
    CHECK_REFUSED(m, pleat_loss(m, leaf(m, "a")), "one number");
    CHECK_REFUSED(m, pleat_loss(restart(m, PLEAT_TRAIN), pleat_number(NAN)) && pleat_backward(m), "not finite");
    CHECK_REFUSED(m, pleat_loss(restart(m, PLEAT_PREDICT), pleat_number(1)) && pleat_backward(m), "PLEAT_TRAIN");
    CHECK_REFUSED(m, pleat_update(restart(m, PLEAT_TRAIN)), "no gradients");
    CHECK_REFUSED(m, pleat_set(m, "lr", "fast"), "lr");
    CHECK_REFUSED(m, pleat_run(m, PLEAT_PREDICT, NULL, "\n{}") >= 0, "text:2: ");
    CHECK_REFUSED(m, pleat_run(m, PLEAT_PREDICT, "tu", "") >= 0, "read from files");
    CHECK_REFUSED(NULL, leaf(NULL, "a").kind || pleat_save(NULL, "x") || pleat_losses(NULL), "the model is NULL");
    restart(m, PLEAT_TRAIN);
    CHECK_VALUE(m, leaf(m, "b"), 3, 4);
    pleat_free(m);
    pleat_free(other);
}

static void test_sources(void)
{
    pleat_error error;
    CHECK(!pleat_load("missing.h5", NULL, &error) && strstr(error.text, "missing.h5"));
    CHECK(!pleat_create(&(pleat_source){.text = MODEL}, NULL, &error) && strstr(error.text, "vocabulary words"));
    const pleat_vocab twice[] = {{"words", (const char *[]){"a", "a", NULL}}, {0}};
    CHECK(!pleat_create(&(pleat_source){.text = MODEL, .vocabs = twice}, NULL, &error) && strstr(error.text, "twice"));
    CHECK(!pleat_create(&(pleat_source){"m", "cell (", NULL, NULL}, NULL, &error) && strstr(error.text, "m:1:"));
    pleat_source source = {.text = MODEL, .defines = (const char *[]){"SCALE=2.5", NULL}, .vocabs = VOCABS};
    CHECK(!pleat_create(&source, &(pleat_options){.device = "abacus"}, &error) && strstr(error.text, "abacus"));
    pleat_model *m = pleat_create(&source, NULL, NULL);
    double scale;
    CHECK(pleat_constant(m, "SCALE", &scale) && scale == 2.5);
    pleat_free(m);
}

static void test_pauses_are_limited(void)
{
    const pleat_source source = {.text = "param b[]\ndef main(n) { i = 0; while b + i < n { i += 1 }; output i = i }"};
    pleat_model *m = pleat_create(&source, &(pleat_options){.max_pauses = 4}, NULL);
    CHECK(pleat_run(m, PLEAT_PREDICT, "jsonl", "3") == 1);
    CHECK_CONTAINS(pleat_json(m), "\"i\":[3]");
    CHECK_REFUSED(m, pleat_run(m, PLEAT_PREDICT, "jsonl", "3\n4") >= 0, "text:2: model:2:");
    CHECK_CONTAINS(pleat_message(m), "paused 4 times");
    pleat_free(m);
}

/* With its 8 bits, bf16 takes 1 + 2^-10 for 1. */
static void test_bf16(void)
{
    pleat_error error;
    const pleat_source source = {.text = "param w[64, 64] = constant(1)\ncell f(x: [64]) { return sum(w @ x) }\n"
                                         "def main(x) { loss f(x) }"};
    float x[64];
    for (int i = 0; i < 64; i++)
        x[i] = 1 + 0x1p-10F;
    for (int bf16 = 0; bf16 < 2; bf16++) {
        pleat_model *m = restart(pleat_create(&source, &(pleat_options){.bf16 = bf16}, &error), PLEAT_PREDICT);
        if (m || !bf16)
            CHECK_VALUE(m, PLEAT_CELL(m, "f", pleat_data(m, x, 1, (int64_t[]){64})), bf16 ? 4096 : 4100);
        else
            CHECK_CONTAINS(error.text, "BF16");
        pleat_free(m);
    }
}

/* A sanitizer needs far more address space than this allows. */
static void test_running_out_of_memory(void)
{
    struct rlimit before;
    if (getenv("PLEAT_SANITIZED") || getrlimit(RLIMIT_AS, &before))
        return;
    pleat_model *m = restart(make(NULL), PLEAT_TRAIN);
    enum { WIDTH = 1 << 14, ROWS = 1 << 14, GIBIBYTES = 12 };
    static const float row[WIDTH];
    pleat_value wide = pleat_data(m, row, 1, (int64_t[]){WIDTH});
    pleat_value first;
    for (int i = 0; i < GIBIBYTES; i++)
        first = pleat_top(m, ROWS, (pleat_value[]){pleat_number(i)}, &wide, 1);
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)8 << 30, before.rlim_max}));
    CHECK_REFUSED(m, pleat_read(m, first, (float[WIDTH]){0}, WIDTH), "out of memory");
    CHECK(!setrlimit(RLIMIT_AS, &before));
    CHECK_REFUSED(m, leaf(m, "a").kind, "out of memory");
    build_examples(m);
    CHECK(pleat_backward(m));
    check_step(m);
}

typedef struct {
    const char *path; /* if not NULL, the model goes through this file after each step */
    float w[4];
    bool ok;
} lesson;

static void *learn(void *context)
{
    lesson *job = context;
    pleat_model *m = make(NULL);
    for (int step = 0; step < 5; step++) {
        build_examples(m);
        job->ok = pleat_backward(m) && pleat_update(m) && pleat_read(m, pleat_weight("w"), job->w, 4);
        if (job->path && pleat_save(m, job->path)) {
            pleat_free(m);
            m = pleat_load(job->path, NULL, NULL);
        }
    }
    pleat_free(m);
    job->ok &= !job->path || !unlink(job->path);
    return NULL;
}

static void test_threads_and_files(void)
{
    lesson lessons[] = {{.path = "api-first.h5"}, {.path = "api-second.h5"}, {0}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_create(&threads[i], NULL, learn, &lessons[i]));
    learn(&lessons[2]);
    for (int i = 0; i < 2; i++) {
        CHECK(!pthread_join(threads[i], NULL) && lessons[i].ok);
        for (int j = 0; j < 4; j++)
            CHECK(lessons[i].w[j] == lessons[2].w[j] && lessons[i].w[j] != 0);
    }
}

/* Two examples of unlike sizes, and one of none. */
static void test_free_sizes(void)
{
    static const char text[] =
        "vocab words\n"
        "param embed[words, 2]\n"
        "cell look[n](ws: words[n]) { return embed[ws] }\n"
        "cell pull[n, e](x: [n, 2], from: int[e], to: int[e]) { return segment_sum(x[from], to, n) }\n"
        "cell total[n](x: [n, 2]) { return sum(x) }\n";
    pleat_error error;
    pleat_vocab vocabs[] = {VOCABS[0], {0}};
    pleat_model *model = pleat_create(&(pleat_source){.text = text, .vocabs = vocabs}, NULL, &error);
    REQUIRE(model, error);
    pleat_write(model, pleat_weight("embed"), (float[]){0, 0, 1, 2, 3, 4}, 6);
    restart(model, PLEAT_TRAIN);
    pleat_value x = PLEAT_CELL(model, "look", pleat_entries(model, "words", (const char *[]){"a", "b", "a"}, 3));
    pleat_value pulled = PLEAT_CELL(model, "pull", x, pleat_indices(model, (int32_t[]){0, 1, 1}, 3),
                                    pleat_indices(model, (int32_t[]){2, 2, 0}, 3));
    pleat_value rows = pleat_rows(model, pulled);
    pleat_value ends = pleat_stack(model, (pleat_value[]){pleat_result(model, rows, 2), rows}, 2);
    pleat_loss(model, PLEAT_CELL(model, "total", ends));
    pleat_example(model, 8);
    pleat_value none = pleat_indices(model, NULL, 0);
    pleat_value lone = PLEAT_CELL(model, "pull", pleat_data(model, (float[]){5, 6}, 2, (int64_t[]){1, 2}), none, none);
    pleat_value empty = PLEAT_CELL(model, "total", pleat_data(model, NULL, 2, (int64_t[]){0, 2}));
    CHECK_VALUE(model, pulled, 3, 4, 0, 0, 4, 6);
    CHECK_VALUE(model, ends, 4, 6, 3, 4);
    CHECK_VALUE(model, lone, 0, 0);
    CHECK_VALUE(model, empty, 0);
    CHECK(pleat_backward(model));
    CHECK_FLOATS(pleat_gradient, model, pleat_weight("embed"), 0, 0, 1, 1, 2, 2);
    restart(model, PLEAT_PREDICT);
    PLEAT_CELL(model, "pull", pleat_data(model, (float[]){5, 6}, 2, (int64_t[]){1, 2}),
               pleat_indices(model, (int32_t[]){0}, 1), pleat_indices(model, NULL, 0));
    CHECK_CONTAINS(pleat_message(model), "pull");
    pleat_free(model);
}

int main(void)
{
    setlocale(LC_NUMERIC, ""); /* see surroundings.bats */
    test_calls();
    test_free_sizes();
    test_training();
    test_draws_follow_the_id();
    test_misuse();
    test_sources();
    test_pauses_are_limited();
    test_bf16();
    test_threads_and_files();
    test_running_out_of_memory();
    volatile float denormal = 1e-40F;
    CHECK(denormal * 2 > 0); /* the caller's thread does not go on flushing them */
    return check_status();
}
