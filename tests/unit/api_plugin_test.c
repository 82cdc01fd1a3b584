/* pleat_load_plugin. tests/plugins.bats gives it data/examples/huber.c, built; without that it checks only refusals. */
#include "check.h"
#include "pleat.h"

#include <stdlib.h>
#include <string.h>

static const pleat_source SOURCE = {.text = "param w[2] = constant(1)\n"
                                            "cell f(x: [2], y: [2]) { return sum(huber(w * x, y)) }\n"
                                            "def main(example) { loss f(example.x, example.y) }\n"};

int main(int argc, char **argv)
{
    pleat_error error;
    CHECK(!pleat_load_plugin(NULL, &error) && strstr(error.text, "the path is NULL"));
    CHECK(!pleat_load_plugin("./absent.so", &error) && strstr(error.text, "absent.so"));
    CHECK(!pleat_load_plugin("./absent.so", NULL));
    CHECK(!pleat_create(&SOURCE, NULL, &error) && strstr(error.text, "huber"));
    if (argc < 2)
        return check_status();

    REQUIRE(pleat_load_plugin(argv[1], &error), error);
    pleat_model *model = pleat_create(&SOURCE, NULL, &error);
    REQUIRE(model, error);
    /* The errors 0.5 and 3 cost 0.5^2 / 2 and 3 - 1 / 2, with slopes of 0.5 and 1. */
    CHECK(pleat_run(model, PLEAT_TRAIN, "jsonl", "{\"x\": [0.5, 4], \"y\": [0, 1]}") == 1);
    CHECK_CLOSE(pleat_losses(model)[0], 0.125 + 2.5, 1e-6);
    float gradient[2] = {0};
    CHECK(pleat_gradient(model, pleat_weight("w"), gradient, 2) && gradient[0] == 0.25F && gradient[1] == 4);
    pleat_free(model);
    return check_status();
}
