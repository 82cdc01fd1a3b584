/* From a recipe to the kernel that runs it. */
#ifndef PL_CELL_KERNEL_H
#define PL_CELL_KERNEL_H

#include "model/cell/recipe.h"
#include "model/ir/kernel.h"

/* It fills in which arguments are `differentiable`. */
bool pl_recipe_kernel(pl_registry *registry, int32_t recipe, bool training, pl_kernel_options options,
                      pl_kernel *kernel, pl_error *err);

#endif
