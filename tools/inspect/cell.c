/* A cell as the engine runs it in training. */
#include "inspect/inspect.h"

#include "inspect/stages.h"
#include "model/cell/recipe.h"
#include "model/ir/print.h"
#include "model/weights/checkpoint.h"
#include "model/weights/tensors.h"

static bool keep_frame(inspection *in, const pl_table *frame, void *table, pl_error *err)
{
    return pl_table_append(table, frame, err) || inspect_blame(in, err);
}

/* A checkpoint knows the sizes of its vocabularies. Other files are only read through. */
static bool bind_vocabs(inspection *in, pl_model *model, pl_names *vocabs, pl_error *err)
{
    bool is_checkpoint = !strcmp(in->kind, "checkpoint");
    pl_table table = {0};
    pl_table_reader_place(in->reader, inspect_keep_prefix, "vocab/");
    bool ok = inspect_frames(in, is_checkpoint ? keep_frame : NULL, &table, err);
    for (size_t i = 0; ok && is_checkpoint && i < model->vocabs.count; i++) {
        const pl_column *column = pl_tensor_find(&table, "vocab", model->vocabs.at[i].name);
        ok = (column ? pl_vocab_read(column, &vocabs[i], err)
                     : pl_fail(err, "/vocab/%s is missing", model->vocabs.at[i].name)) ||
             inspect_blame(in, err);
    }
    pl_table_free(&table);
    return ok && (!is_checkpoint || pl_model_bind(model, vocabs, err));
}

/* Finds "NAME=NUMBER" in "cell(NAME=NUMBER, ...)". */
static bool find_constant(const char *request, const char *name, double *value)
{
    for (const char *at = strchr(request, '('); at; at = strchr(at, ',')) {
        at += 1 + strspn(at + 1, " ");
        size_t length = strlen(name);
        if (!strncmp(at, name, length) && at[length] == '=') {
            char *end;
            *value = strtod(at + length + 1, &end);
            return end > at + length + 1;
        }
    }
    return false;
}

static int32_t make_part(pl_registry *registry, const pl_function *cell, const pl_argument *argument,
                         const char *request, pl_error *err)
{
    double value;
    if (argument->kind != PL_ARG_CONST)
        return pl_recipe_operand(registry, argument->free                   ? PL_ZERO_TYPE
                                           : argument->kind == PL_ARG_VOCAB ? PL_TEXT_TYPE
                                           : argument->kind == PL_ARG_INT   ? PL_NUMBER_TYPE
                                                                            : PL_ZERO_TYPE);
    if (find_constant(request, argument->name, &value))
        return pl_recipe_number(registry, value);
    pl_error_set(err, "the cell's program depends on its const argument: give it as in --cell '%s(%s=1)'", cell->name,
                 argument->name);
    return -1;
}

static int32_t make_recipe(pl_registry *registry, const char *request, pl_error *err)
{
    const pl_model *model = registry->model;
    pl_str name = {request, strcspn(request, "(")};
    pl_symbol symbol = pl_model_find(model, name);
    if (symbol.what != PL_IS_CELL) {
        pl_error_set(err, "the model has no cell '%.*s'; it has", PL_STR_ARG(name));
        pl_each(cell, &model->cells)
            pl_error_set(err, "%s%s %s", err->text, cell == model->cells.at ? "" : ",", cell->name);
        pl_error_set(err, "%s%s", err->text, model->cells.count ? "" : " none");
        return -1;
    }
    const pl_function *cell = &model->cells.at[symbol.index];
    pl_ints parts = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < cell->arguments.count; i++) {
        pl_push(&parts, make_part(registry, cell, &cell->arguments.at[i], request, err));
        ok = pl_last(&parts) >= 0;
    }
    int32_t recipe =
        ok ? pl_recipe_make(registry, PL_FORM_CELL, symbol.index, parts.at, (int)parts.count, cell->at, err) : -1;
    pl_release(&parts);
    return recipe;
}

static void put_heading(pl_bytes *out, const pl_model *model, const pl_recipe *recipe)
{
    pl_printf(out, "cell %s\n", recipe->name);
    pl_each(vocab, &model->vocabs)
        if (!model->bound)
            pl_printf(out, "# only a checkpoint knows the size of %s; here it is %lld\n", vocab->name,
                      (long long)vocab->size);
}

static void put_kernel(inspection *in, const pl_registry *registry, const pl_recipe *recipe, const pl_program *program)
{
    const pl_model *model = registry->model;
    bool *differentiable = pl_new(bool, (size_t)recipe->operand_count);
    for (int32_t i = 0; i < recipe->operand_count; i++)
        differentiable[i] = registry->types.at[recipe->operands[i].type]->kind == PL_TYPE_FLOAT;
    const char **params = pl_new(const char *, model->params.count);
    for (size_t i = 0; i < model->params.count; i++)
        params[i] = model->params.at[i].name;

    pl_kernel kernel = {0};
    pl_kernel_build(&kernel, program,
                    &(pl_kernel_options){
                        .backward = true, .differentiable = differentiable, .rules = PL_ALL_RULES, .factors = true});
    if (in->form == INSPECT_TEXT) {
        put_heading(&in->text, model, recipe);
        pl_kernel_print(&in->text, &kernel, params);
    } else {
        (in->form == INSPECT_JSON ? inspect_put_stages_json : inspect_put_stages_dot)(&in->text, &kernel, params);
    }
    pl_kernel_free(&kernel);
    free((void *)params);
    free(differentiable);
}

static bool put_cell(inspection *in, pl_registry *registry, const char *request, pl_error *err)
{
    int32_t recipe = make_recipe(registry, request, err);
    if (recipe < 0)
        return false;
    pl_program program;
    bool ok = pl_recipe_compile(registry, recipe, true, &program, err);
    if (ok)
        put_kernel(in, registry, registry->recipes.at[recipe], &program);
    pl_program_free(&program);
    return ok;
}

bool inspect_cell(inspection *in, const char *name, pl_error *err)
{
    pl_model *model = inspect_load_model(in, err);
    if (!model)
        return false;
    pl_names *vocabs = pl_new(pl_names, model->vocabs.count);
    pl_registry *registry = bind_vocabs(in, model, vocabs, err) ? pl_registry_new(model, err) : NULL;
    bool ok = registry && put_cell(in, registry, name, err);
    if (registry)
        pl_registry_free(registry);
    for (size_t i = 0; i < model->vocabs.count; i++)
        pl_names_free(&vocabs[i]);
    free(vocabs);
    pl_model_free(model);
    return ok;
}
