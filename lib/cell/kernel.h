/* From a recipe to the kernel that runs it. */
#ifndef PL_CELL_KERNEL_H
#define PL_CELL_KERNEL_H

#include "cell/recipe.h"
#include "ir/kernel.h"

/* Not for a SEGMENT. It fills in which arguments are `differentiable`. */
bool pl_recipe_kernel(pl_book *book, int32_t recipe, bool training, pl_kernel_options options, pl_kernel *kernel,
                      pl_error *err);

#endif
