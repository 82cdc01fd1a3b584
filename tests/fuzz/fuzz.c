/* libFuzzer's entry points. */
#include "fuzz.h"

#include <stdio.h>

static const struct {
    const char *name;
    fuzz_harness *run;
} harnesses[] = {
    {"model", fuzz_model},     {"reader", fuzz_reader},           {"folder", fuzz_folder},
    {"literal", fuzz_literal}, {"predictions", fuzz_predictions}, {"packed", fuzz_packed},
    {"vectors", fuzz_vectors}, {"safetensors", fuzz_safetensors}, {"frames", fuzz_frames},
    {"tape", fuzz_tape},       {"checkpoint", fuzz_checkpoint},   {"spelling", fuzz_spelling},
    {"bundle", fuzz_bundle},
};

static fuzz_harness *chosen;
static char *variant;

const char *fuzz_file(const char *name, pl_str contents)
{
    FILE *file = fopen(name, "we");
    if (!file || fwrite(contents.at, 1, contents.length, file) != contents.length || fclose(file))
        abort();
    return name;
}

static bool run_chosen(void *input, pl_error *err)
{
    return chosen(variant, *(pl_str *)input, err);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    variant = getenv("FUZZ_TARGET");
    const char *name = strsep(&variant, ":");
    for (size_t i = 0; name && i < PL_COUNT(harnesses); i++)
        if (!strcmp(name, harnesses[i].name))
            chosen = harnesses[i].run;
    if (!chosen) {
        fprintf(stderr, "%s: FUZZ_TARGET does not name a harness\n", **argv);
        exit(2);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *copy = memcpy(pl_alloc(size + 1, 1), data, size);
    pl_error err = {0};
    if (!pl_guard(run_chosen, &(pl_str){copy, size}, &err) && !err.text[0])
        abort(); /* a failure without a message */
    free(copy);
    return 0;
}
