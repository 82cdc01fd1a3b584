/* Compiles recipes. Checking one is compiling it, in training and out of it, and throwing the programs away. */
#include "model/cell/compiler.h"
#include "model/cell/registry.h"

typedef void task(pl_compiler *c, void *context);

/* 0 if it ends, or else why it stopped. */
static int run_task(pl_compiler *c, task *body, void *context)
{
    switch (setjmp(c->stop)) {
    case 0:
        body(c, context);
        return 0;
    case PL_START_AGAIN:
        return PL_START_AGAIN;
    default:
        return PL_FAILED;
    }
}

/* Runs `body` with a new compiler. Without a program to fill, it gets one that is thrown away. */
static bool attempt(pl_registry *registry, bool training, pl_program *program, task *body, void *context, pl_error *err)
{
    pl_program scratch = {0};
    pl_free_axes free_axes = {0};
    int outcome;
    do {
        pl_compiler c = {.registry = registry, .model = registry->model, .training = training, .err = err};
        c.program = program ? program : &scratch;
        c.free_axes = &free_axes;
        pl_program_init(c.program);
        outcome = run_task(&c, body, context);
        pl_arena_free(&c.arena);
        pl_release(&c.text);
        pl_release(&c.bounds);
        pl_release(&c.printed);
        pl_release(&c.printed_text);
        if (outcome == PL_START_AGAIN || !program)
            pl_program_free(c.program);
    } while (outcome == PL_START_AGAIN);
    pl_release(&free_axes.lengths);
    return !outcome;
}

pl_axes pl_operand_axes(pl_compiler *c, const pl_type *type)
{
    pl_axes axes = {.shape = type->shape, .vocab = {-1, -1, -1, -1}};
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (type->free >> axis & 1)
            axes.shape.dim[axis] = pl_next_free_axis(c);
    if (type->kind == PL_TYPE_FLOAT && type->shape.rank && !pl_dim_is_free(axes.shape.dim[type->shape.rank - 1]))
        axes.vocab[type->shape.rank - 1] = type->vocab;
    return axes;
}

static struct pl_term *next_argument(pl_compiler *c, const pl_axes *axes)
{
    pl_axes_size(c, axes);
    return pl_term_tensor(c, pl_tensor_argument(c->program, axes->shape, false).ref, axes);
}

static pl_term next_operand(pl_compiler *c, int32_t type_number)
{
    const pl_type *type = c->registry->types.at[type_number];
    pl_axes axes = pl_operand_axes(c, type);
    struct pl_term *term = next_argument(c, &axes);
    term->from_start = !type->shape.rank;
    term->operand = c->operand_count++;
    term->loose = type->kind == PL_TYPE_DATA;
    term->open = type->kind == PL_TYPE_ZERO;
    if (type->kind == PL_TYPE_ZERO)
        term->ref = pl_ir_constant(c->program, 0, 1);
    if (type->kind == PL_TYPE_NUMBER)
        term->wholeness = PL_PLAIN;
    if (type->kind == PL_TYPE_INDEX || type->kind == PL_TYPE_TEXT) {
        term->wholeness = PL_WHOLE;
        term->vocab = type->vocab;
    }
    if (type->kind == PL_TYPE_TEXT)
        term->kind = PL_TERM_WORD;
    c->operands[term->operand] =
        (pl_operand_rule){.type = type->kind == PL_TYPE_TEXT ? PL_TEXT_TYPE : pl_type_of(c, term)};
    return term;
}

static pl_term call_cell(pl_compiler *c, const pl_recipe *recipe, pl_term *arguments, int32_t operand)
{
    pl_term value = pl_inline_cell(c, recipe->what, arguments, recipe->part_count);
    for (int i = 0; i < recipe->part_count; i++) {
        const pl_recipe *part = c->registry->recipes.at[recipe->parts[i]];
        if (part->form == PL_FORM_OPERAND && c->model->cells.at[recipe->what].arguments.at[i].kind != PL_ARG_CONST)
            c->operands[operand].type = pl_type_of(c, arguments[i]);
        operand += part->operand_count;
    }
    pl_span called_at = c->program->at;
    c->program->at = recipe->at;
    value = pl_as_results(c, value);
    c->program->at = called_at;
    return value;
}

static pl_term evaluate(pl_compiler *c, const pl_recipe *recipe)
{
    pl_span at = recipe->form == PL_FORM_BUILTIN ? recipe->at : c->program->at;
    int32_t first_operand = c->operand_count;
    pl_term *parts = pl_take(&c->arena, pl_term, recipe->part_count);
    for (int i = 0; i < recipe->part_count; i++) {
        c->program->at = at;
        parts[i] = evaluate(c, c->registry->recipes.at[recipe->parts[i]]);
    }
    c->program->at = at;
    switch (recipe->form) {
    case PL_FORM_OPERAND:
        return next_operand(c, recipe->what);
    case PL_FORM_NUMBER:
        return pl_term_number(c, recipe->number);
    case PL_FORM_TEXT:
        return pl_term_text(c, recipe->text);
    case PL_FORM_PARAM:
        return pl_term_param(c, recipe->what);
    case PL_FORM_VOCAB:
        return pl_term_vocab(c, recipe->what);
    case PL_FORM_LIST:
        return pl_term_group(c, PL_TERM_LIST, parts, recipe->part_count);
    case PL_FORM_SLICE:
        return pl_term_group(c, PL_TERM_SLICE, parts, recipe->part_count);
    case PL_FORM_KEYWORD: {
        struct pl_term *keyword = pl_term_group(c, PL_TERM_KEYWORD, parts + 1, 1);
        keyword->text = parts[0]->text;
        return keyword;
    }
    case PL_FORM_BUILTIN:
        return pl_call_builtin(c, recipe->what, parts, recipe->part_count);
    case PL_FORM_CELL:
        return call_cell(c, recipe, parts, first_operand);
    default:
        return pl_term_new(c, PL_TERM_NULL);
    }
}

/* Returns the results as a TUPLE, whether or not the recipe's are one. */
static pl_term compile(pl_compiler *c, const pl_recipe *recipe, bool *tuple)
{
    c->operands = pl_take(&c->arena, pl_operand_rule, recipe->operand_count);
    pl_term *value = pl_take(&c->arena, pl_term, 1);
    if (recipe->form == PL_FORM_SEGMENT) {
        *value = pl_compile_segment(c, recipe);
        *tuple =
            recipe->what == PL_SEGMENT_SOFTMAX || recipe->what == PL_SEGMENT_TOP || recipe->what == PL_SEGMENT_UNSTACK;
        return pl_term_group(c, PL_TERM_TUPLE, value, 1);
    }
    if (recipe->form == PL_FORM_PRINTS) {
        c->training = c->registry->recipes.at[recipe->parts[0]]->number != 0;
        *tuple = c->wants_prints = true;
        evaluate(c, c->registry->recipes.at[recipe->parts[1]]);
        return pl_term_group(c, PL_TERM_TUPLE, c->printed.at, (int64_t)c->printed.count);
    }
    *value = pl_as_results(c, evaluate(c, recipe));
    for (int i = 0; i < c->operand_count; i++)
        if (c->operands[i].type == PL_TEXT_TYPE)
            pl_reject_string(c);
    *tuple = (*value)->kind == PL_TERM_TUPLE;
    return *tuple ? *value : pl_term_group(c, PL_TERM_TUPLE, value, 1);
}

static void fill_program(pl_compiler *c, void *context)
{
    const pl_recipe *recipe = *(const pl_recipe **)context;
    bool tuple;
    c->program->at = recipe->at;
    pl_term results = compile(c, recipe, &tuple);
    for (int i = 0; i < results->count && recipe->form != PL_FORM_SEGMENT; i++)
        pl_push(&c->program->results, results->item[i]->ref);
}

bool pl_recipe_compile(pl_registry *registry, int32_t recipe, bool training, pl_program *program, pl_error *err)
{
    const pl_recipe *compiled = registry->recipes.at[recipe];
    return attempt(registry, training, program, fill_program, (void *)&compiled, err);
}

typedef struct {
    pl_recipe *recipe;
    pl_span at;
    pl_operand_rule *operands;
    int32_t *results;
    pl_size_bound *bounds;
} check;

static pl_size_source source_of(pl_compiler *c, const pl_recipe *recipe, int size)
{
    for (int operand = 0; operand < c->operand_count; operand++) {
        const pl_shape *shape = &c->registry->types.at[c->operands[operand].type]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dim[axis] == pl_free_size(size))
                return (pl_size_source){operand, axis, c->size_names[size]};
    }
    if (recipe->form != PL_FORM_SEGMENT)
        pl_reject(c, "the size %s would come from an empty list, so it is not known",
                  pl_length_phrase(c, pl_free_size(size)));
    return (pl_size_source){.operand = -1};
}

static void keep_sizes(pl_compiler *c, check *found)
{
    pl_recipe *recipe = found->recipe;
    pl_arena *storage = &c->registry->state->storage;
    bool is_reduction = recipe->form == PL_FORM_SEGMENT && recipe->what < PL_SEGMENT_STACK;
    recipe->generic = c->free_axes->lengths.count > is_reduction;
    recipe->size_count = c->free_axes->size_count;
    pl_size_source *sizes = pl_take(storage, pl_size_source, recipe->size_count);
    for (int size = 0; size < recipe->size_count; size++)
        sizes[size] = source_of(c, recipe, size);
    recipe->sizes = sizes;
    recipe->bounds = found->bounds = pl_take(storage, pl_size_bound, c->bounds.count);
    pl_each(bound, &c->bounds) {
        bound->complaint = pl_lasting(c, bound->complaint);
        found->bounds[recipe->bound_count++] = *bound;
    }
}

/* A trace serves for training and otherwise, so it is refused only for what would fail in both. */
static void keep_common_bounds(pl_compiler *c, check *found)
{
    int32_t kept = 0;
    for (int32_t i = 0; i < found->recipe->bound_count; i++) {
        bool common = false;
        pl_each(bound, &c->bounds)
            common |= bound->when == found->bounds[i].when && bound->margin == found->bounds[i].margin;
        if (common)
            found->bounds[kept++] = found->bounds[i];
    }
    found->recipe->bound_count = kept;
}

static void check_in_training(pl_compiler *c, void *context)
{
    check *found = context;
    pl_recipe *recipe = found->recipe;
    c->program->at = found->at;
    pl_term results = compile(c, recipe, &recipe->tuple);
    pl_arena *storage = &c->registry->state->storage;
    recipe->operands = found->operands = pl_take(storage, pl_operand_rule, recipe->operand_count);
    for (int i = 0; i < recipe->operand_count; i++)
        found->operands[i] = c->operands[i];
    recipe->results = found->results = pl_take(storage, int32_t, results->count);
    recipe->result_count = results->count;
    for (int i = 0; i < results->count; i++) {
        found->results[i] = pl_type_of(c, results->item[i]);
        recipe->open |= results->item[i]->open;
    }
    recipe->draws = c->draws > 0;
    recipe->prints = c->prints > 0;
    if (recipe->form == PL_FORM_PRINTS)
        recipe->text = pl_str_copy(storage, (pl_str){c->printed_text.at ?: "", c->printed_text.count});
    keep_sizes(c, found);
}

/* The type that serves a result both in training and out of it. */
static int32_t common_type(pl_compiler *c, int32_t trained_type, pl_term result)
{
    const pl_type *trained = c->registry->types.at[trained_type];
    if (!pl_shape_equal(&trained->shape, &result->axes.shape))
        pl_reject(c, "a result is %s in training, but %s otherwise", pl_shape_phrase(c, &trained->shape),
                  pl_shape_phrase(c, &result->axes.shape));
    if (pl_type_of(c, result) == trained_type)
        return trained_type;
    bool whole = trained->kind == PL_TYPE_INDEX && result->wholeness != PL_REAL;
    return pl_registry_type(c->registry, whole ? PL_TYPE_INDEX : PL_TYPE_FLOAT, &trained->shape, -1);
}

static void check_out_of_training(pl_compiler *c, void *context)
{
    check *found = context;
    pl_recipe *recipe = found->recipe;
    bool tuple;
    c->program->at = found->at;
    pl_term results = compile(c, recipe, &tuple);
    c->program->at = recipe->at;
    if (tuple != recipe->tuple || results->count != recipe->result_count)
        pl_reject(c, "there are %d results in training, but %d otherwise", recipe->result_count, results->count);
    for (int i = 0; i < results->count; i++)
        found->results[i] = common_type(c, found->results[i], results->item[i]);
    for (int i = 0; i < recipe->operand_count; i++)
        if (found->operands[i].limit != c->operands[i].limit)
            found->operands[i].limit = 0;
    recipe->draws |= c->draws > 0;
    recipe->prints |= c->prints > 0;
    keep_common_bounds(c, found);
}

bool pl_recipe_check(pl_registry *registry, pl_recipe *recipe, pl_span at, pl_error *err)
{
    check found = {.recipe = recipe, .at = at};
    return attempt(registry, true, NULL, check_in_training, &found, err) &&
           attempt(registry, false, NULL, check_out_of_training, &found, err);
}

/* The `const` arguments get the values first, first + step, and so on. */
typedef struct {
    int32_t cell;
    int first, step;
} trial;

static void try_cell(pl_compiler *c, void *context)
{
    const trial *tried = context;
    const pl_function *cell = &c->model->cells.at[tried->cell];
    int count = (int)cell->arguments.count;
    pl_term *arguments = pl_take_zeroed(&c->arena, pl_term, count);
    for (int i = 0, value = tried->first; i < count; i++) {
        if (cell->arguments.at[i].kind == PL_ARG_CONST) {
            arguments[i] = pl_term_number(c, value);
            value += tried->step;
        }
    }
    pl_term sizes[PL_MAX_FREE_SIZES];
    for (size_t i = 0; i < cell->sizes.count; i++) {
        c->size_names[i] = cell->sizes.at[i].name;
        sizes[i] = pl_term_size(c, pl_next_free_axis(c));
    }
    const pl_axes *axes = pl_declared_axes(c, cell, arguments, sizes);
    for (int i = 0; i < count; i++) {
        if (arguments[i])
            continue;
        struct pl_term *tensor = next_argument(c, &axes[i]);
        tensor->wholeness = cell->arguments.at[i].kind == PL_ARG_TENSOR ? PL_REAL : PL_WHOLE;
        arguments[i] = tensor;
    }
    c->wants_prints = true;
    pl_inline_cell(c, tried->cell, arguments, count);
}

static void check_names(pl_compiler *c, void *cell)
{
    pl_check_names(c, &c->model->cells.at[*(int32_t *)cell]);
}

/* The values of `const` arguments are not known yet, so a mistake counts only if it is the same for all those tried. */
bool pl_cell_check(pl_registry *registry, int32_t cell, pl_error *err)
{
    const trial trials[] = {{cell, 1, 0}, {cell, 2, 1}, {cell, 0, 1}, {cell, 12, -4}};
    pl_error first;
    if (!attempt(registry, true, NULL, check_names, &cell, err))
        return false;
    for (size_t i = 0; i < PL_COUNT(trials); i++) {
        trial tried = trials[i];
        pl_error problem;
        if (attempt(registry, true, NULL, try_cell, &tried, &problem) &&
            attempt(registry, false, NULL, try_cell, &tried, &problem))
            return true;
        if (i && strcmp(first.text, problem.text) != 0)
            return true;
        first = problem;
    }
    *err = first;
    return false;
}
