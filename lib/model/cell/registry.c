/* Numbers types and recipes, so that each is checked once. */
#include "model/cell/registry.h"

#include "base/hash.h"
#include "model/cell/compiler.h"

typedef pl_recipe_key key;

typedef struct {
    const key *known, *wanted;
} search;

static inline uint64_t hash_of(const key *wanted)
{
    uint64_t hash = (uint64_t)wanted->form << 56 ^ (uint64_t)wanted->what << 36 ^ (uint64_t)wanted->at.line << 12 ^
                    (uint64_t)wanted->at.column;
    for (int i = 0; i < wanted->count; i++)
        hash = hash * 0x100000001b3U + (uint32_t)wanted->parts[i];
    return pl_hash_step(pl_hash_step(hash, 0), 0);
}

static inline bool key_matches(const void *context, int32_t item)
{
    const key *wanted = ((const search *)context)->wanted;
    const key *known = &((const search *)context)->known[item];
    bool same = known->form == wanted->form && known->what == wanted->what && known->count == wanted->count &&
                known->at.line == wanted->at.line && known->at.column == wanted->at.column &&
                known->at.file == wanted->at.file;
    for (int i = 0; same && i < wanted->count; i++)
        same = known->parts[i] == wanted->parts[i];
    return same;
}

/* NULL if it is new. */
static inline key *find_key(const struct pl_registry_state *state, const key *wanted)
{
    int32_t item = pl_hash_find(&state->key_table, hash_of(wanted), key_matches, &(search){state->keys.at, wanted});
    return item < 0 ? NULL : &state->keys.at[item];
}

static const int32_t *keep_ints(pl_registry *registry, const int32_t *ints, int count)
{
    int32_t *kept = pl_take(&registry->state->storage, int32_t, count);
    for (int i = 0; i < count; i++)
        kept[i] = ints[i];
    return kept;
}

static int32_t remember(pl_registry *registry, key entry, int32_t recipe)
{
    struct pl_registry_state *state = registry->state;
    entry.parts = keep_ints(registry, entry.parts, entry.count);
    entry.recipe = recipe;
    pl_push(&state->keys, entry);
    pl_hash_add(&state->key_table, hash_of(&entry), key_matches, &(search){state->keys.at, &entry},
                (int32_t)state->keys.count - 1);
    return recipe;
}

static int32_t add_recipe(pl_registry *registry, const pl_recipe *recipe, pl_recipe_details details)
{
    pl_recipe *kept = pl_take(&registry->state->storage, pl_recipe, 1);
    *kept = *recipe;
    kept->parts = keep_ints(registry, recipe->parts, recipe->part_count);
    pl_push(&registry->recipes, kept);
    pl_push(&registry->state->details, details);
    return (int32_t)registry->recipes.count - 1;
}

static int32_t add_leaf(pl_registry *registry, pl_recipe leaf)
{
    return add_recipe(registry, &leaf, (pl_recipe_details){.depth = 1, .nodes = 1});
}

static int32_t type_number(pl_registry *registry, pl_type_kind kind, const pl_shape *shape, int32_t vocab, int free)
{
    struct {
        int16_t kind, free;
        int32_t vocab;
        pl_shape shape;
    } bytes = {.kind = (int16_t)kind, .vocab = vocab};
    pl_shape pattern = {.rank = shape ? shape->rank : 0};
    for (int axis = 0; axis < pattern.rank; axis++) {
        bool is_free = free >> axis & 1 || pl_dim_is_free(shape->dim[axis]);
        bytes.free = (int16_t)(bytes.free | is_free << axis);
        bytes.shape.dim[bytes.shape.rank++] = shape->dim[axis];
        pattern.dim[axis] = is_free ? pl_free_size(0) : shape->dim[axis];
    }
    int32_t number = pl_names_add(&registry->state->type_keys, (pl_str){(const char *)&bytes, sizeof bytes});
    if ((size_t)number < registry->types.count)
        return number;
    pl_type *type = pl_take(&registry->state->storage, pl_type, 1);
    *type = (pl_type){.kind = kind, .shape = bytes.shape, .free = (uint8_t)bytes.free, .vocab = vocab};
    type->size = pl_shape_row_axes(&type->shape) ? -1 : pl_shape_size(&type->shape);
    pl_push(&registry->types, type);
    pl_push(&registry->state->operand_recipes, -1);
    int32_t operand = pl_shape_equal(&pattern, &bytes.shape)
                          ? add_leaf(registry, (pl_recipe){.form = PL_FORM_OPERAND, .what = number, .operand_count = 1})
                          : pl_recipe_operand(registry, type_number(registry, kind, &pattern, vocab, 0));
    registry->state->operand_recipes.at[number] = operand;
    return number;
}

int32_t pl_registry_type(pl_registry *registry, pl_type_kind kind, const pl_shape *shape, int32_t vocab)
{
    return type_number(registry, kind, shape, vocab, 0);
}

int32_t pl_type_freed(pl_registry *registry, int32_t type, uint8_t free)
{
    const pl_type *given = registry->types.at[type];
    return given->free == free ? type : type_number(registry, given->kind, &given->shape, given->vocab, free);
}

int32_t pl_type_bound(pl_registry *registry, int32_t type, const int64_t *sizes)
{
    const pl_type *generic = registry->types.at[type];
    if (generic->size >= 0)
        return type;
    pl_shape shape = generic->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dim[axis] = pl_dim_length(shape.dim[axis], sizes);
    return type_number(registry, generic->kind, &shape, generic->vocab, generic->free);
}

int32_t pl_recipe_operand(pl_registry *registry, int32_t type)
{
    return registry->state->operand_recipes.at[type];
}

int32_t pl_recipe_number(pl_registry *registry, double number)
{
    int32_t bits[2];
    memcpy(bits, &number, sizeof bits);
    key wanted = {.parts = bits, .form = PL_FORM_NUMBER, .count = 2};
    const key *found = find_key(registry->state, &wanted);
    if (found)
        return found->recipe;
    return remember(registry, wanted, add_leaf(registry, (pl_recipe){.form = PL_FORM_NUMBER, .number = number}));
}

int32_t pl_recipe_text(pl_registry *registry, pl_str text)
{
    key wanted = {.form = PL_FORM_TEXT, .what = pl_names_add(&registry->state->texts, text)};
    const key *found = find_key(registry->state, &wanted);
    if (found)
        return found->recipe;
    pl_str kept = registry->state->texts.names.at[wanted.what];
    return remember(registry, wanted, add_leaf(registry, (pl_recipe){.form = PL_FORM_TEXT, .text = kept}));
}

static void put_cell_name(pl_bytes *out, const pl_registry *registry, const pl_recipe *recipe)
{
    const pl_function *cell = &registry->model->cells.at[recipe->what];
    const char *separator = "(";
    pl_printf(out, "%s", cell->name);
    for (int i = 0; i < recipe->part_count; i++) {
        const pl_recipe *part = registry->recipes.at[recipe->parts[i]];
        if (part->form != PL_FORM_NUMBER && part->form != PL_FORM_PARAM)
            continue;
        pl_printf(out, "%s%s=", separator, cell->arguments.at[i].name);
        if (part->form == PL_FORM_NUMBER)
            pl_printf(out, "%g", part->number);
        else
            pl_printf(out, "%s", part->name);
        separator = ", ";
    }
    if (*separator == ',')
        pl_printf(out, ")");
}

static const char *name_of(pl_registry *registry, const pl_recipe *recipe)
{
    if (recipe->form == PL_FORM_PARAM)
        return registry->model->params.at[recipe->what].name;
    pl_bytes name = {0};
    if (recipe->form == PL_FORM_CELL) {
        put_cell_name(&name, registry, recipe);
    } else if (recipe->form == PL_FORM_PRINTS) {
        pl_printf(&name, "print in %s", registry->recipes.at[recipe->parts[1]]->name);
    } else {
        const char *file = registry->model->source.files.at[recipe->at.file].name;
        const char *slash = strrchr(file, '/');
        pl_printf(&name, "%s at %s:%d",
                  recipe->form == PL_FORM_SEGMENT ? pl_segment_names[recipe->what] : pl_builtin_name(recipe->what),
                  slash ? slash + 1 : file, recipe->at.line);
    }
    const char *kept = pl_str_copy(&registry->state->storage, (pl_str){name.at, name.count}).at;
    pl_release(&name);
    return kept;
}

static bool check_parts(const pl_registry *registry, pl_recipe *recipe, pl_recipe_details *details, pl_error *err)
{
    *details = (pl_recipe_details){.depth = 1, .nodes = 1};
    for (int i = 0; i < recipe->part_count; i++) {
        const pl_recipe *part = registry->recipes.at[recipe->parts[i]];
        const pl_recipe_details *inner = &registry->state->details.at[recipe->parts[i]];
        details->depth = PL_MAX(details->depth, inner->depth + 1);
        details->nodes += inner->nodes;
        if (details->depth > PL_MAX_RECIPE_DEPTH || details->nodes > PL_MAX_RECIPE_NODES)
            return pl_fail(err, "this expression is too large; compute a part of it in a cell");
        if (part->form == PL_FORM_SEGMENT)
            return pl_fail(err, "an operation over a list cannot be part of another");
        recipe->operand_count += part->operand_count;
    }
    if (recipe->form == PL_FORM_SLICE && recipe->part_count != 3)
        return pl_fail(err, "a slice has a start, a stop and a step");
    if (recipe->form == PL_FORM_PRINTS &&
        (recipe->part_count != 2 || registry->recipes.at[recipe->parts[0]]->form != PL_FORM_NUMBER ||
         registry->recipes.at[recipe->parts[1]]->form != PL_FORM_CELL))
        return pl_fail(err, "only a cell has prints");
    if (recipe->form == PL_FORM_KEYWORD &&
        (recipe->part_count != 2 || registry->recipes.at[recipe->parts[0]]->form != PL_FORM_TEXT))
        return pl_fail(err, "a named argument has a name and a value");
    return true;
}

/* The parts of a checked CELL with the declared type for each operand, or NULL if they have those already. */
static const int32_t *declared_parts(pl_registry *registry, const pl_recipe *recipe)
{
    int32_t *parts = pl_take(&registry->state->storage, int32_t, recipe->part_count);
    const pl_function *cell = &registry->model->cells.at[recipe->what];
    bool changed = false;
    for (int i = 0, operand = 0; i < recipe->part_count; i++) {
        const pl_recipe *part = registry->recipes.at[recipe->parts[i]];
        parts[i] = recipe->parts[i];
        if (part->form == PL_FORM_OPERAND && cell->arguments.at[i].kind != PL_ARG_CONST) {
            int32_t type = recipe->operands[operand].type;
            uint8_t free = registry->types.at[type]->free | registry->types.at[part->what]->free;
            parts[i] = pl_recipe_operand(registry, pl_type_freed(registry, type, free));
        }
        changed |= parts[i] != recipe->parts[i];
        operand += part->operand_count;
    }
    return changed ? parts : NULL;
}

static int32_t make_new(pl_registry *registry, const key *wanted, pl_span at, pl_error *err)
{
    pl_form form = wanted->form;
    pl_recipe recipe = {.form = form, .what = wanted->what, .part_count = wanted->count, .parts = wanted->parts};
    recipe.at = form == PL_FORM_CELL ? registry->model->cells.at[wanted->what].at : at;
    pl_recipe_details details;
    if (!check_parts(registry, &recipe, &details, err)) {
        pl_source_locate(&registry->model->source, at, err);
        return -1;
    }
    if (form == PL_FORM_PARAM || form >= PL_FORM_BUILTIN) {
        if (!pl_recipe_check(registry, &recipe, at, err))
            return -1;
        recipe.name = name_of(registry, &recipe);
    }
    const int32_t *declared = form == PL_FORM_CELL ? declared_parts(registry, &recipe) : NULL;
    return declared ? pl_recipe_make(registry, form, recipe.what, declared, recipe.part_count, at, err)
                    : add_recipe(registry, &recipe, details);
}

/* Failures are remembered too, as a def answers some by asking for another recipe, each time that it comes by. This is
 * kept apart, so that a lookup does not pay for its frame. */
static __attribute__((noinline)) int32_t make_and_remember(pl_registry *registry, key *wanted, pl_span at,
                                                           pl_error *err)
{
    const key *failed = find_key(registry->state, wanted);
    if (failed && !memcmp(&failed->failed_at, &at, sizeof at)) {
        *err = (pl_error){0};
        strcpy(err->text, failed->failure); /* not formatted again, which would be slow */
        return -1;
    }
    bool is_new = !failed;
    int32_t recipe = make_new(registry, wanted, at, err);
    if (is_new && recipe < 0) {
        wanted->failure = pl_str_copy(&registry->state->storage, pl_str_of(err->text)).at;
        wanted->failed_at = at;
    }
    return is_new ? remember(registry, *wanted, recipe) : recipe;
}

int32_t pl_recipe_make(pl_registry *registry, pl_form form, int32_t what, const int32_t *parts, int count, pl_span at,
                       pl_error *err)
{
    key wanted = {.parts = parts, .form = form, .what = what, .count = count};
    if (form == PL_FORM_BUILTIN || form == PL_FORM_SEGMENT)
        wanted.at = at;
    const key *found = find_key(registry->state, &wanted);
    return found && found->recipe >= 0 ? found->recipe : make_and_remember(registry, &wanted, at, err);
}

pl_registry *pl_registry_new(const pl_model *model, pl_error *err)
{
    static const pl_type_kind fixed_types[] = {
        [PL_FLOAT_TYPE] = PL_TYPE_FLOAT, [PL_INDEX_TYPE] = PL_TYPE_INDEX, [PL_NUMBER_TYPE] = PL_TYPE_NUMBER,
        [PL_TEXT_TYPE] = PL_TYPE_TEXT,   [PL_ZERO_TYPE] = PL_TYPE_ZERO,
    };
    pl_registry *registry = pl_new(pl_registry, 1);
    registry->model = model;
    registry->state = pl_new(struct pl_registry_state, 1);
    registry->state->plugin_count = pl_plugin_count();
    for (size_t i = 0; i < PL_COUNT(fixed_types); i++)
        pl_registry_type(registry, fixed_types[i], NULL, -1);
    for (size_t cell = 0; cell < model->cells.count; cell++) {
        if (!pl_cell_check(registry, (int32_t)cell, err)) {
            pl_registry_free(registry);
            return NULL;
        }
    }
    return registry;
}

void pl_registry_free(pl_registry *registry)
{
    if (!registry)
        return;
    struct pl_registry_state *state = registry->state;
    pl_arena_free(&state->storage);
    pl_names_free(&state->type_keys);
    pl_names_free(&state->texts);
    pl_release(&state->keys);
    pl_hash_free(&state->key_table);
    pl_release(&state->details);
    pl_release(&state->operand_recipes);
    free(state);
    pl_release(&registry->types);
    pl_release(&registry->recipes);
    free(registry);
}
