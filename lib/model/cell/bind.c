/* Finds the free sizes of one call, and checks what depends on them. */
#include "model/cell/registry.h"

enum { LARGEST_FREE_SIZE = 1 << 24 }; /* so that every place on an axis is exact as a float */

typedef struct {
    const pl_registry *registry;
    const pl_recipe *recipe;
    const int32_t *types;
    int64_t *sizes;
    int32_t givers[PL_MAX_FREE_SIZES]; /* the operand that gave each size */
    pl_error *err;
} binding;

static const pl_shape *wanted_shape(const binding *b, int32_t operand)
{
    return &b->registry->types.at[b->recipe->operands[operand].type]->shape;
}

static const pl_type *given_type(const binding *b, int32_t operand)
{
    return b->registry->types.at[b->types[operand]];
}

static void take_size(binding *b, int size)
{
    b->sizes[size] = 0;
    for (int32_t operand = b->recipe->sizes[size].operand; operand < b->recipe->operand_count; operand++) {
        const pl_shape *wanted = wanted_shape(b, operand);
        const pl_shape *given = &given_type(b, operand)->shape;
        for (int axis = 0; axis < PL_MIN(wanted->rank, given->rank); axis++) {
            if (wanted->dim[axis] == pl_free_size(size)) {
                b->sizes[size] = given->dim[axis];
                b->givers[size] = operand;
                return;
            }
        }
    }
}

/* Of the cell's argument that the operand is, or is a part of. */
static const char *argument_name(const binding *b, int32_t operand)
{
    int part = 0;
    while ((operand -= b->registry->recipes.at[b->recipe->parts[part]]->operand_count) >= 0)
        part++;
    return b->registry->model->cells.at[b->recipe->what].arguments.at[part].name;
}

static void name_sizes(const binding *b, const char **names)
{
    for (int size = 0; size < b->recipe->size_count; size++)
        names[size] = b->recipe->sizes[size].name;
}

/* Writes ", where n is 7 (from 'x')" for the sizes in these lengths. */
static void put_sizes(pl_bytes *out, const binding *b, const pl_dim *lengths, int64_t count)
{
    const char *names[PL_MAX_FREE_SIZES] = {0};
    const char *separator = ", where ";
    name_sizes(b, names);
    for (int size = 0; size < b->recipe->size_count; size++) {
        bool used = false;
        for (int i = 0; i < count; i++)
            used |= pl_dim_coefficient(lengths[i], size) != 0;
        if (!used)
            continue;
        pl_printf(out, "%s", separator);
        pl_model_put_size(out, b->registry->model, pl_free_size(size), names);
        pl_printf(out, " is ");
        pl_model_put_size(out, b->registry->model, b->sizes[size], NULL);
        if (b->recipe->form == PL_FORM_CELL)
            pl_printf(out, " (from '%s')", argument_name(b, b->givers[size]));
        separator = " and ";
    }
}

static bool fail_with(binding *b, pl_bytes *message)
{
    pl_error_set(b->err, "%s", message->at);
    pl_release(message);
    return false;
}

static bool fail_operand(binding *b, int32_t operand)
{
    const pl_model *model = b->registry->model;
    const char *names[PL_MAX_FREE_SIZES] = {0};
    name_sizes(b, names);
    pl_bytes message = {0};
    pl_printf(&message, "%s takes ", b->recipe->name);
    pl_model_put_named_shape(&message, model, wanted_shape(b, operand), names);
    if (b->recipe->form == PL_FORM_CELL)
        pl_printf(&message, " as '%s'", argument_name(b, operand));
    put_sizes(&message, b, wanted_shape(b, operand)->dim, wanted_shape(b, operand)->rank);
    pl_printf(&message, ", not ");
    pl_model_put_shape(&message, model, &given_type(b, operand)->shape);
    return fail_with(b, &message);
}

static bool operand_fits(const binding *b, int32_t operand)
{
    const pl_shape *wanted = wanted_shape(b, operand);
    const pl_type *given = given_type(b, operand);
    bool fits = wanted->rank == given->shape.rank;
    for (int axis = 0; fits && axis < wanted->rank; axis++) {
        int64_t length = pl_dim_length(wanted->dim[axis], b->sizes);
        fits = length == given->shape.dim[axis] ||
               (given->kind == PL_TYPE_DATA && pl_model_size_unknown(b->registry->model, length));
    }
    return fits || given->kind == PL_TYPE_ZERO;
}

static bool check_bound(binding *b, const pl_size_bound *bound)
{
    if (pl_dim_evaluate(bound->when, b->sizes) <= 0 || pl_dim_evaluate(bound->margin, b->sizes) >= 0)
        return true;
    pl_bytes message = {0};
    pl_printf(&message, "in %s, %s", b->recipe->name, bound->complaint);
    put_sizes(&message, b, &bound->margin, 1);
    pl_printf(&message, "; see %s:%d", b->registry->model->source.files.at[bound->at.file].name, bound->at.line);
    return fail_with(b, &message);
}

static bool check_result(binding *b, int32_t type)
{
    const pl_shape *shape = &b->registry->types.at[type]->shape;
    double numbers = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        numbers *= (double)PL_MAX(pl_dim_length(shape->dim[axis], b->sizes), 1);
    if (numbers <= (double)pl_most_numbers(b->registry->model))
        return true;
    pl_bytes message = {0};
    pl_printf(&message, "a result of %s is too large", b->recipe->name);
    put_sizes(&message, b, shape->dim, shape->rank);
    pl_printf(&message, ": it may hold 2^28 numbers, or as many as the weights");
    return fail_with(b, &message);
}

bool pl_recipe_bind(pl_registry *registry, const pl_recipe *recipe, const int32_t *operand_types, int64_t length,
                    int64_t sizes[PL_MAX_FREE_SIZES], int32_t *result_types, pl_error *err)
{
    binding b = {.registry = registry, .recipe = recipe, .types = operand_types, .sizes = sizes, .err = err};
    for (int size = 0; size < recipe->size_count; size++) {
        sizes[size] = length;
        if (recipe->sizes[size].operand >= 0)
            take_size(&b, size);
        if (sizes[size] > LARGEST_FREE_SIZE)
            return pl_fail(err, "%s is given an axis of %lld, and a free size is at most %d", recipe->name,
                           (long long)sizes[size], LARGEST_FREE_SIZE);
    }
    for (int32_t operand = 0; operand < recipe->operand_count; operand++)
        if (!operand_fits(&b, operand))
            return fail_operand(&b, operand);
    for (int32_t i = 0; i < recipe->bound_count; i++)
        if (!check_bound(&b, &recipe->bounds[i]))
            return false;
    for (int32_t i = 0; i < recipe->result_count; i++) {
        if (!check_result(&b, recipe->results[i]))
            return false;
        result_types[i] = pl_type_bound(registry, recipe->results[i], sizes);
    }
    return true;
}
