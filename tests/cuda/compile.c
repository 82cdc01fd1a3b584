/* Usage: compile [--hasty] [MODEL]... Compiles the common kernels, and those of each model's cells in training, with
 * the real NVRTC for an H100. It needs no driver. With --hasty it does not optimise, and only the last model gets a
 * persistent kernel. The status is 77 if NVRTC is not installed. */
#include "engine/cuda/compiler.h"
#include "engine/cuda/generate.h"
#include "model/cell/kernel.h"

#include <stdio.h>

enum { NEWEST_RELEASE = 20, ARCHITECTURE = 90, UNKNOWN_OPTION = 5, SKIPPED = 77 };

static bool compile(const pl_nvrtc *nvrtc, const char *source, pl_error *err)
{
    pl_bytes image = {0};
    bool ok = pl_nvrtc_compile(nvrtc, source, &image, err) &&
              (!memcmp(image.at, "\177ELF", strlen("\177ELF")) || pl_fail(err, "the image is not a CUBIN"));
    pl_release(&image);
    return ok;
}

/* Each const argument is given as 1. */
static int32_t recipe_of(pl_registry *registry, int32_t number, pl_error *err)
{
    const pl_function *cell = &registry->model->cells.at[number];
    pl_ints parts = {0};
    pl_each(argument, &cell->arguments) {
        int32_t type = argument->free                   ? PL_ZERO_TYPE
                       : argument->kind == PL_ARG_VOCAB ? PL_TEXT_TYPE
                       : argument->kind == PL_ARG_INT   ? PL_NUMBER_TYPE
                                                        : PL_ZERO_TYPE;
        pl_push(&parts,
                argument->kind == PL_ARG_CONST ? pl_recipe_number(registry, 1) : pl_recipe_operand(registry, type));
    }
    int32_t recipe = pl_recipe_make(registry, PL_FORM_CELL, number, parts.at, (int)parts.count, cell->at, err);
    pl_release(&parts);
    return recipe;
}

static bool compile_stage(const pl_nvrtc *nvrtc, const pl_stage *stage, const pl_model *model,
                          pl_cuda_persistent_source *persistent, pl_error *err)
{
    pl_bytes functions = {0};
    pl_ints names = {0};
    pl_cuda_generate(&functions, &names, stage, model);
    pl_cuda_persistent_source_add(persistent, &functions, &names);
    pl_bytes source = names.count ? pl_cuda_stage_source(&functions, &names) : (pl_bytes){0};
    bool ok = !source.count || compile(nvrtc, source.at, err);
    pl_release(&source);
    pl_release(&functions);
    pl_release(&names);
    return ok;
}

static bool compile_cell(const pl_nvrtc *nvrtc, pl_registry *registry, int32_t cell,
                         pl_cuda_persistent_source *persistent, pl_error *err)
{
    pl_kernel kernel = {0};
    int32_t recipe = recipe_of(registry, cell, err);
    bool ok = recipe >= 0 &&
              pl_recipe_kernel(registry, recipe, true,
                               (pl_kernel_options){.backward = true, .rules = PL_ALL_RULES, .stores_axes = true},
                               &kernel, err);
    pl_each(stage, &kernel)
        ok = ok && compile_stage(nvrtc, stage, registry->model, persistent, err);
    pl_kernel_free(&kernel);
    return ok;
}

/* Every vocabulary gets the same few entries. */
static bool bind_letters(pl_model *model, pl_names *vocabs, pl_error *err)
{
    static const char letters[] = "abcdefghijklmnopq";
    for (size_t i = 0; i < model->vocabs.count; i++)
        for (const char *letter = letters; *letter; letter++)
            pl_names_add(&vocabs[i], (pl_str){letter, 1});
    return pl_model_bind(model, vocabs, err);
}

static bool compile_model(const pl_nvrtc *nvrtc, const char *name, bool with_persistent, pl_error *err)
{
    pl_cuda_persistent_source persistent = {0};
    pl_source source = {0};
    pl_model *model = pl_source_read(&source, name, err) ? pl_model_load(&source, err) : NULL;
    size_t vocab_count = model ? model->vocabs.count : 0;
    pl_names *vocabs = pl_new(pl_names, vocab_count + 1);
    pl_registry *registry = model && bind_letters(model, vocabs, err) ? pl_registry_new(model, err) : NULL;
    bool ok = registry;
    for (int32_t cell = 0; ok && cell < (int32_t)model->cells.count; cell++)
        ok = compile_cell(nvrtc, registry, cell, &persistent, err);
    pl_cuda_persistent_source_finish(&persistent);
    ok = ok && (!with_persistent || compile(nvrtc, persistent.source.at, err));
    pl_release(&persistent.source);
    pl_registry_free(registry);
    pl_model_free(model);
    for (size_t i = 0; i < vocab_count; i++)
        pl_names_free(&vocabs[i]);
    free(vocabs);
    pl_source_free(&source);
    return ok || pl_fail_in(err, "%s", name);
}

static int (*compile_program)(void *program, int count, const char *const *options);

/* Most of NVRTC's time goes on optimising, which its newer releases can leave out. */
static int compile_hastily(void *program, int count, const char *const *options)
{
    PL_VEC(const char *) more = {0};
    pl_append(&more, options, (size_t)count);
    pl_push(&more, "--Ofast-compile=max");
    int status = compile_program(program, count + 1, more.at);
    pl_release(&more);
    return status == UNKNOWN_OPTION ? compile_program(program, count, options) : status;
}

int main(int argc, char **argv)
{
    pl_nvrtc nvrtc;
    pl_error err;
    if (!pl_nvrtc_open(&nvrtc, NEWEST_RELEASE, ARCHITECTURE, &err))
        return SKIPPED;
    bool hasty = argc > 1 && !strcmp(argv[1], "--hasty");
    if (hasty) {
        compile_program = nvrtc.nvrtcCompileProgram;
        nvrtc.nvrtcCompileProgram = compile_hastily;
        nvrtc.salt++;
    }
    bool ok = compile(&nvrtc, PL_CUDA_COMMON_SOURCE, &err);
    for (int i = 1 + hasty; ok && i < argc; i++)
        ok = compile_model(&nvrtc, argv[i], !hasty || i == argc - 1, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.text);
    return !ok;
}
