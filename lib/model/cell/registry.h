/* What the files that keep a registry share. */
#ifndef PL_REGISTRY_H
#define PL_REGISTRY_H

#include "model/cell/recipe.h"

/* Compiling and spelling walk a recipe as a tree, by recursion. */
enum { PL_MAX_RECIPE_DEPTH = 200, PL_MAX_RECIPE_NODES = 1 << 24 };

typedef struct {
    int32_t depth;
    int64_t nodes;
    pl_str spelling; /* once it has been asked for */
} pl_recipe_details;

/* What a recipe was asked for by. Several keys lead to one CELL, as its operands take the declared types. */
typedef struct {
    const int32_t *parts;
    pl_form form;
    int32_t what, count;
    pl_span at;
    int32_t recipe; /* -1 if it cannot be made */
    pl_span failed_at;
    const char *failure;
} pl_recipe_key;

struct pl_registry_state {
    pl_arena storage;
    pl_names type_keys, texts;
    PL_VEC(pl_recipe_key) keys;
    pl_hash_table key_table;
    PL_VEC(pl_recipe_details) details; /* by recipe */
    pl_ints operand_recipes;           /* by type */
    int32_t plugin_count;
};

/* In one tensor. A cell may work on a whole table of weights, and the sizes that stand in for unknown ones are large.
 */
static inline int64_t pl_most_numbers(const pl_model *model)
{
    return model->bound ? PL_MAX(1 << 28, model->weight_count) : (int64_t)1 << 60;
}

extern const char *const pl_segment_names[PL_SEGMENT_COUNT];

/* Works out the operands and results of a recipe that can be called, in the registry's storage. `at` is where it is
 * called. */
bool pl_recipe_check(pl_registry *registry, pl_recipe *recipe, pl_span at, pl_error *err);
bool pl_cell_check(pl_registry *registry, int32_t cell, pl_error *err);

#endif
