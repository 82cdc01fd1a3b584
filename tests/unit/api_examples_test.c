/* Examples as values: forward, backward from given gradients, and the training loop. */
#include "check.h"
#include "pleat.h"

#include <stdlib.h>
#include <string.h>

static const char SOURCE[] = "vocab words\nparam w[words] = ones\n"
                             "cell scale(word: words, x: []) { return w[word] * x }\n"
                             "cell miss(y: []) { return pow(y - 6, 2) }\n"
                             "def main(e) {\n    y = scale(e.word, e.x)\n    output y = y\n    loss miss(y)\n}\n";

static pleat_examples *two_examples(bool want)
{
    pleat_error error;
    pleat_examples *examples = pleat_examples_new(0);
    for (int i = 0; i < 2; i++) {
        pleat_item items[] = {{PLEAT_RECORD, .count = 3},
                              {PLEAT_WHOLE, .key = "unused", .whole = 7},
                              {PLEAT_STRING, .key = "word", .text = i ? "b" : "a"},
                              {PLEAT_REAL, want, "x", .real = 2 + i}};
        CHECK(!pleat_examples_add(examples, NULL, items, 3, &error));
        CHECK_CONTAINS(error.text, "more parts than there are items");
        REQUIRE(pleat_examples_add(examples, NULL, items, 4, &error), error);
    }
    return examples;
}

static bool save_and_stop(void *model, const pleat_progress *progress)
{
    CHECK(progress->done == 1 && pleat_save(model, "stopped.h5"));
    return false;
}

/* With these settings each of the two steps moves one weight: w[a] to 1.16, and w[b] to 1.18. */
static void test_stopping_and_saving(pleat_model *original, const pleat_examples *examples)
{
    pleat_error error;
    float w[3];
    CHECK(pleat_save(original, "stopped.h5"));
    for (int step = 0; step < 2; step++) {
        pleat_model *model = pleat_load("stopped.h5", NULL, &error);
        REQUIRE(model, error);
        pleat_training first = {.batch = 1, .shuffle = -1, .callback = save_and_stop, .context = model};
        CHECK(step || (pleat_set(model, "optimizer", "sgd") && pleat_set(model, "lr", "0.01")));
        CHECK(pleat_train(model, examples, step ? &(pleat_training){0} : &first));
        CHECK(pleat_read(model, pleat_weight("w"), w, 3));
        CHECK_CLOSE(w[1], 1.16, 1e-6);
        CHECK_CLOSE(w[2], step ? 1.18 : 1, 1e-6);
        pleat_free(model);
    }
}

static bool count_reports(void *count, const pleat_progress *progress)
{
    *(int *)count += progress->report != NULL;
    return true;
}

int main(void)
{
    pleat_error error;
    pleat_examples *plain = two_examples(false), *wanting = two_examples(true);
    pleat_model *model = pleat_init(&(pleat_source){.text = SOURCE}, NULL, plain, NULL, &error);
    REQUIRE(model, error);
    char *json = pleat_examples_json(plain, &error);
    CHECK_CONTAINS(json, "{\"unused\":7,\"word\":\"b\",\"x\":3}]");
    free(json);

    /* With 10 for the first output and 1 for the second loss: dy is 10 and 2 (3 - 6). */
    float inputs[2], gradient[3];
    const pleat_results *results = pleat_forward(model, wanting, &(pleat_pass){.backward = true});
    CHECK(results && results->input_count == 2 && results->losses[0] == 16 && results->outputs[0].values[1] == 3);
    CHECK(pleat_backward_from(model, (float[]){0, 1}, (const float *[]){(float[]){10, 0}}, inputs));
    CHECK(inputs[0] == 10 && inputs[1] == -6);
    CHECK(pleat_gradient(model, pleat_weight("w"), gradient, 3) && gradient[1] == 20 && gradient[2] == -18);
    CHECK(!pleat_backward_from(model, NULL, NULL, NULL));
    CHECK_CONTAINS(pleat_message(model), "no pass to go back through");

    test_stopping_and_saving(model, plain);

    int reports = 0;
    pleat_parameter w = {0};
    pleat_examples *prepared = pleat_prepare(model, plain);
    CHECK(pleat_set(model, "optimizer", "sgd") && pleat_set(model, "lr", "0.1"));
    CHECK(
        pleat_train(model, prepared, &(pleat_training){.epochs = 40, .callback = count_reports, .context = &reports}));
    REQUIRE(pleat_parameter_at(model, 0, &w) && !pleat_parameter_at(model, 1, &w), error);
    CHECK(reports == 40);
    CHECK_CLOSE(w.weights[1], 3, 1e-4);
    CHECK_CLOSE(w.weights[2], 2, 1e-4);

    w.weights[2] = 5;
    pleat_weights_changed(model);
    pleat_examples *chosen = pleat_examples_select(prepared, (int64_t[]){1, 1}, 2, &error);
    results = pleat_forward(model, chosen, &(pleat_pass){.batch = 1});
    CHECK(results && results->examples == 2 && results->outputs[0].values[1] == 15);

    pleat_examples_free(chosen);
    pleat_examples_free(prepared);
    pleat_examples_free(plain);
    pleat_examples_free(wanting);
    pleat_free(model);
    return check_status();
}
