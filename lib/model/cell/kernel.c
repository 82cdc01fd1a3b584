#include "model/cell/kernel.h"

bool pl_recipe_kernel(pl_registry *registry, int32_t recipe, bool training, pl_kernel_options options,
                      pl_kernel *kernel, pl_error *err)
{
    const pl_recipe *made = registry->recipes.at[recipe];
    bool has_scores = made->form == PL_FORM_SEGMENT && made->what == PL_SEGMENT_TOP;
    bool *differentiable = pl_new(bool, (size_t)made->operand_count + has_scores);
    for (int32_t i = 0; i < made->operand_count; i++)
        differentiable[has_scores + i] = registry->types.at[made->operands[i].type]->kind == PL_TYPE_FLOAT;
    pl_program program = {0};
    bool ok = pl_recipe_compile(registry, recipe, training, &program, err);
    options.differentiable = differentiable;
    if (ok)
        pl_kernel_build(kernel, &program, &options);
    pl_program_free(&program);
    free(differentiable);
    return ok;
}
