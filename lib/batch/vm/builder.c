/* From values to recipes, and from recipes to calls. */
#include "batch/vm/builder.h"

/* An expression that a loop keeps extending becomes a call at this size, so that recipes stay small. */
enum { MOST_KEPT_TERMS = 64, MOST_REPEATS = 3 };

static inline __attribute__((always_inline)) void add_part(pl_vm *vm, int32_t recipe, int32_t terms)
{
    pl_push(&vm->parts, recipe);
    vm->terms += terms;
}

void pl_build_type(pl_vm *vm, int32_t type)
{
    add_part(vm, pl_recipe_operand(vm->tracer->registry, type), 1);
}

static bool add_operand(pl_vm *vm, int32_t operand, int32_t type)
{
    pl_push(&vm->operands, operand);
    pl_build_type(vm, type);
    return true;
}

static inline bool same_as_last_time(const pl_vm *vm, pl_form form, int32_t what, const int32_t *parts, size_t count)
{
    const pl_instruction *at = vm->at;
    if (at->recipe < 0 || at->parts.count != count)
        return false;
    const pl_recipe *last = vm->tracer->registry->recipes.at[at->recipe];
    bool same = last->form == form && last->what == what;
    for (size_t i = 0; i < count; i++)
        same &= at->parts.at[i] == parts[i];
    return same;
}

static int32_t make_recipe(pl_vm *vm, pl_form form, int32_t what, const int32_t *parts, size_t count)
{
    pl_instruction *at = vm->at;
    if (same_as_last_time(vm, form, what, parts, count))
        return at->recipe;
    if (at->node->at.file < 0) {
        pl_error_set(vm->err, "the expression cannot use tensors");
        return -1;
    }
    int32_t recipe = pl_recipe_make(vm->tracer->registry, form, what, parts, (int)count, at->node->at, vm->err);
    vm->located = recipe < 0;
    if (recipe >= 0 && form >= PL_FORM_BUILTIN) {
        at->recipe = recipe;
        at->parts.count = 0;
        for (size_t i = 0; i < count; i++)
            pl_push(&at->parts, parts[i]);
    }
    return recipe;
}

static int32_t operand_type(pl_vm *vm, int32_t operand)
{
    if (operand >= 0)
        return vm->graph->slots.at[operand].type;
    pl_shape shape;
    pl_value texts = vm->strings.at[~operand];
    return pl_vm_is_texts(texts, &shape) ? pl_vm_list_type(vm, PL_TYPE_TEXT, texts, &shape, -1) : PL_TEXT_TYPE;
}

void pl_build_free_axes(pl_vm *vm, size_t part, uint8_t free)
{
    pl_registry *registry = vm->tracer->registry;
    const pl_recipe *recipe = registry->recipes.at[vm->parts.at[part]];
    if (recipe->form == PL_FORM_OPERAND && registry->types.at[recipe->what]->free != free)
        vm->parts.at[part] =
            pl_recipe_operand(registry, pl_type_freed(registry, operand_type(vm, pl_last(&vm->operands)), free));
}

/* The recipe with its operands' real lengths compiled in. It takes its operands from `*operands` on. */
static int32_t fix_recipe(pl_vm *vm, int32_t number, const int32_t **operands)
{
    pl_registry *registry = vm->tracer->registry;
    const pl_recipe *recipe = registry->recipes.at[number];
    if (recipe->form == PL_FORM_OPERAND)
        return pl_recipe_operand(registry, pl_type_freed(registry, operand_type(vm, *(*operands)++), 0));
    if (!recipe->operand_count)
        return number;
    int32_t *parts = pl_new(int32_t, (size_t)recipe->part_count);
    bool ok = true;
    for (int i = 0; ok && i < recipe->part_count; i++)
        ok = (parts[i] = fix_recipe(vm, recipe->parts[i], operands)) >= 0;
    number =
        ok ? pl_recipe_make(registry, recipe->form, recipe->what, parts, recipe->part_count, recipe->at, vm->err) : -1;
    free(parts);
    return number;
}

/* The operands of the parts from `first` on. */
static size_t count_operands(const pl_vm *vm, size_t first)
{
    size_t count = 0;
    for (size_t i = first; i < vm->parts.count; i++)
        count += (size_t)vm->tracer->registry->recipes.at[vm->parts.at[i]]->operand_count;
    return count;
}

bool pl_build_fix(pl_vm *vm, size_t first)
{
    size_t count = count_operands(vm, first);
    const int32_t *operands = count ? vm->operands.at + (vm->operands.count - count) : NULL;
    for (size_t i = first; count && i < vm->parts.count; i++)
        if ((vm->parts.at[i] = fix_recipe(vm, vm->parts.at[i], &operands)) < 0) {
            vm->located = true;
            return false;
        }
    return true;
}

/* Checks an expression against its operands' real types, and finds its own. */
static bool bind_expression(pl_vm *vm, const pl_recipe *recipe)
{
    int32_t count = recipe->operand_count;
    vm->types.count = 0;
    int32_t *types = pl_extend(&vm->types, (size_t)count + (size_t)recipe->result_count);
    for (int32_t i = 0; i < count; i++)
        types[i] = operand_type(vm, vm->operands.at[vm->operands.count - (size_t)(count - i)]);
    int64_t sizes[PL_MAX_FREE_SIZES];
    if (!pl_recipe_bind(vm->tracer->registry, recipe, types, 0, sizes, types + count, vm->err))
        return false;
    vm->result_type = recipe->result_count ? types[count] : PL_FLOAT_TYPE;
    return true;
}

/* Gives the recipe if it can be made, and takes the operands at hand; or else -1. */
static int32_t try_recipe(pl_vm *vm, pl_form form, int32_t what, size_t first)
{
    size_t count = vm->parts.count - first;
    int32_t number = make_recipe(vm, form, what, count ? vm->parts.at + first : NULL, count);
    const pl_recipe *recipe = number < 0 ? NULL : vm->tracer->registry->recipes.at[number];
    if (recipe && recipe->generic)
        return bind_expression(vm, recipe) ? number : -1;
    if (recipe && recipe->result_count)
        vm->result_type = recipe->results[0];
    return number;
}

bool pl_build_fits(pl_vm *vm, pl_form form, int32_t what, size_t first)
{
    return try_recipe(vm, form, what, first) >= 0;
}

/* An expression is compiled once for all lengths if it can be, and else for the lengths at hand. */
static __attribute__((noinline)) int32_t make_expression(pl_vm *vm, int32_t builtin, size_t first)
{
    int32_t number = try_recipe(vm, PL_FORM_BUILTIN, builtin, first);
    return number >= 0 || !pl_build_fix(vm, first) ? number : try_recipe(vm, PL_FORM_BUILTIN, builtin, first);
}

bool pl_build_group(pl_vm *vm, pl_form form, int32_t what, size_t first)
{
    size_t count = vm->parts.count - first;
    const int32_t *parts = count ? vm->parts.at + first : NULL;
    int32_t recipe = vm->at->recipe;
    const pl_recipe *last =
        same_as_last_time(vm, form, what, parts, count) ? vm->tracer->registry->recipes.at[recipe] : NULL;
    if (last && !last->generic && last->result_count)
        vm->result_type = last->results[0];
    else
        recipe = form == PL_FORM_BUILTIN ? make_expression(vm, what, first) : make_recipe(vm, form, what, parts, count);
    if (recipe < 0)
        return false;
    vm->located = false;
    vm->parts.count = first;
    add_part(vm, recipe, 1);
    return true;
}

bool pl_build_size(pl_vm *vm, int64_t size)
{
    size_t first = vm->parts.count;
    return pl_build_value(vm, pl_vm_zeros_of(vm, &(pl_shape){1, {size}}, -1, 1)) &&
           pl_build_group(vm, PL_FORM_BUILTIN, vm->tracer->len_builtin, first);
}

static bool check_generation(pl_vm *vm, uint32_t generation)
{
    return generation == (uint32_t)vm->generation ||
           pl_vm_fail(vm, "this uses a tensor from before the last truncate; pass it through truncate to keep it");
}

static bool add_tensor(pl_vm *vm, pl_value value)
{
    pl_tensor tensor = pl_as_tensor(value);
    return check_generation(vm, tensor.generation) && add_operand(vm, tensor.slot, tensor.type);
}

static bool add_open_number(pl_vm *vm, pl_value open)
{
    size_t first = vm->parts.count;
    add_operand(vm, pl_as_tensor(pl_vm_zero(vm, PL_ZERO_TYPE)).slot, PL_ZERO_TYPE);
    pl_value number = {.kind = PL_NUMBER, .origin = pl_origin_of(open), .number = open.number};
    return pl_is_open_zero(open) ||
           (pl_build_value(vm, number) && pl_build_group(vm, PL_FORM_BUILTIN, vm->tracer->add_builtin, first));
}

static bool add_lazy(pl_vm *vm, pl_value value)
{
    const pl_lazy *lazy = value.object;
    if (lazy->forced.kind == PL_TENSOR && !pl_vm_is_open(vm, value))
        return add_tensor(vm, lazy->forced);
    pl_append(&vm->operands, lazy->operands, (size_t)lazy->count);
    add_part(vm, lazy->recipe, lazy->terms);
    return check_generation(vm, lazy->generation);
}

/* Lists inside lists are the only recursion here, and a tensor's rank bounds it. */
bool pl_vm_descend(pl_vm *vm)
{
    if (vm->nesting == PL_MAX_RANK)
        return pl_vm_fail(vm, "these lists are nested too deep for a tensor, which has at most %d axes", PL_MAX_RANK);
    vm->nesting++;
    return true;
}

static bool add_items(pl_vm *vm, pl_value list, uint32_t form, bool (*add)(pl_vm *, pl_value))
{
    size_t first = vm->parts.count;
    if (!pl_vm_descend(vm))
        return false;
    bool ok = true;
    for (uint32_t i = 0; ok && i < list.length; i++)
        ok = pl_vm_step(vm) && add(vm, list.items[i]);
    vm->nesting--;
    return ok && pl_build_group(vm, form, 0, first);
}

bool pl_build_items(pl_vm *vm, pl_value list)
{
    return add_items(vm, list, PL_FORM_LIST, pl_build_value);
}

/* A list of numbers is a literal. Sets `*tensor` to null for any other. */
static bool find_data(pl_vm *vm, pl_value list, pl_value *tensor)
{
    pl_shape shape;
    const pl_value *known = pl_vm_recall(vm, list);
    *tensor = known ? *known : (pl_value){.kind = PL_NULL};
    return known || !pl_vm_is_data(list, &shape) || pl_vm_data(vm, list, &shape, tensor);
}

bool pl_vm_check_items(pl_vm *vm, pl_value list)
{
    for (uint32_t i = 0; i < list.length; i++) {
        pl_value item = list.items[i];
        if (!pl_is_numeric(item) && !pl_is_sequence(item))
            return pl_vm_fail(vm, "a tensor needs a list of numbers, but item %u of this one is %s", i,
                              pl_kind_name(item));
        if (pl_is_sequence(item) && pl_is_sequence(list.items[0]) && item.length != list.items[0].length)
            return pl_vm_fail(vm, "a tensor needs rows of one length, but row 0 has %u items and row %u has %u",
                              list.items[0].length, i, item.length);
    }
    return true;
}

static bool add_stacked(pl_vm *vm, pl_value list)
{
    size_t first = vm->parts.count;
    return pl_vm_check_items(vm, list) && pl_build_items(vm, list) &&
           pl_build_group(vm, PL_FORM_BUILTIN, vm->tracer->stack_builtin, first);
}

static bool add_strings(pl_vm *vm, pl_value strings)
{
    pl_push(&vm->strings, strings);
    int32_t operand = ~((int32_t)vm->strings.count - 1);
    return add_operand(vm, operand, operand_type(vm, operand));
}

/* A list that is written out is stacked within the expression. Any other is stacked by a call, for all lengths. */
static bool find_tensor(pl_vm *vm, pl_value list, pl_value *tensor)
{
    return find_data(vm, list, tensor) &&
           (tensor->kind == PL_TENSOR || pl_is_written(list) || pl_vm_stack(vm, list, tensor));
}

static bool add_list(pl_vm *vm, pl_value list)
{
    pl_value tensor;
    pl_shape shape;
    if (list.length && pl_vm_is_texts(list, &shape))
        return add_strings(vm, list);
    return find_tensor(vm, list, &tensor) &&
           (tensor.kind == PL_TENSOR ? add_tensor(vm, tensor) : add_stacked(vm, list));
}

static bool find_entry(pl_vm *vm, int32_t vocab, pl_str text, int32_t *slot)
{
    vm->graph_bytes += sizeof(pl_slot);
    *slot = pl_graph_entry(vm->graph, vocab, text, vm->err);
    return *slot >= 0;
}

static bool find_entries(pl_vm *vm, int32_t vocab, pl_value strings, int32_t *slot)
{
    if (strings.kind == PL_STRING)
        return find_entry(vm, vocab, pl_value_text(strings), slot);
    if (!pl_vm_index_list(vm, strings, vocab, 0, &strings))
        return false;
    *slot = pl_as_tensor(strings).slot;
    return true;
}

bool pl_build_value(pl_vm *vm, pl_value value)
{
    switch (value.kind) {
    case PL_TENSOR:
        return add_tensor(vm, value);
    case PL_LAZY:
        return add_lazy(vm, value);
    case PL_WEIGHT:
        add_part(vm, (int32_t)value.length, (int32_t)value.number);
        return true;
    case PL_BOOL:
    case PL_NUMBER:
        return pl_is_open_number(value) ? add_open_number(vm, value)
                                        : add_operand(vm, pl_vm_literal(vm, value), PL_NUMBER_TYPE);
    case PL_STRING:
        return add_strings(vm, value);
    case PL_LIST:
    case PL_TUPLE:
        return add_list(vm, value);
    case PL_ENTRY:
        return pl_vm_force(vm, value, &value) && add_tensor(vm, value);
    case PL_VOCAB:
    case PL_SLICE:
        return pl_build_static(vm, value);
    default:
        return pl_vm_fail(vm, "expected a tensor or numbers, not %s", pl_kind_name(value));
    }
}

bool pl_build_static(pl_vm *vm, pl_value value)
{
    double number;
    if (pl_is_sequence(value) || value.kind == PL_SLICE)
        return add_items(vm, value, value.kind == PL_SLICE ? PL_FORM_SLICE : PL_FORM_LIST, pl_build_static);
    if (value.kind == PL_NULL)
        return pl_build_group(vm, PL_FORM_NULL, 0, vm->parts.count);
    if (value.kind == PL_VOCAB)
        return pl_build_group(vm, PL_FORM_VOCAB, (int32_t)value.length, vm->parts.count);
    if (value.kind == PL_STRING)
        add_part(vm, pl_recipe_text(vm->tracer->registry, pl_value_text(value)), 1);
    else if (pl_vm_number(vm, value, "a size or a constant", &number))
        add_part(vm, pl_recipe_number(vm->tracer->registry, number), 1);
    else
        return false;
    return true;
}

static void drop(pl_vm *vm, pl_build_mark mark)
{
    vm->parts.count = mark.parts;
    vm->operands.count = mark.operands;
    vm->terms = mark.terms;
}

const pl_recipe *pl_build_call(pl_vm *vm, pl_build_mark mark, int32_t *first_result)
{
    const pl_registry *registry = vm->tracer->registry;
    int32_t number = vm->parts.at[mark.parts];
    const pl_recipe *recipe = registry->recipes.at[number];
    size_t count = vm->operands.count - mark.operands;
    int32_t *operands = count ? vm->operands.at + mark.operands : NULL;
    if (recipe->open && !recipe->generic && recipe->result_count && registry->types.at[recipe->results[0]]->size > 1) {
        pl_vm_lacks_shape(vm);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        if (operands[i] < 0 && !find_entries(vm, registry->types.at[recipe->operands[i].type]->vocab,
                                             vm->strings.at[~operands[i]], &operands[i]))
            return NULL;
    *first_result = pl_graph_call(vm->graph, vm->example, number, operands, (int32_t)count, vm->err);
    if (*first_result < 0) {
        vm->located = recipe->form != PL_FORM_CELL; /* for a cell, it shows the cell's line and not the call's */
        return NULL;
    }
    vm->graph_bytes += pl_call_bytes(recipe, count);
    vm->strings.count = mark.strings;
    drop(vm, mark);
    return recipe;
}

pl_value pl_vm_results(pl_vm *vm, int32_t first, int32_t count, uint32_t kind)
{
    pl_value results = pl_list(&vm->values, (size_t)count);
    results.kind = kind;
    for (int32_t i = 0; i < count; i++)
        results.items[i] = pl_vm_tensor(vm, first + i);
    return results;
}

static size_t lazy_size(size_t count)
{
    return PL_ROUND_UP(sizeof(pl_lazy) + count * sizeof(int32_t), 8);
}

static pl_value make_lazy(pl_vm *vm, pl_build_mark mark)
{
    size_t count = vm->operands.count - mark.operands;
    pl_lazy *lazy = pl_arena_take(&vm->values, lazy_size(count));
    *lazy = (pl_lazy){.recipe = vm->parts.at[mark.parts],
                      .type = vm->result_type,
                      .terms = vm->terms - mark.terms,
                      .generation = (uint32_t)vm->generation,
                      .count = (int32_t)count};
    for (size_t i = 0; i < count; i++)
        lazy->operands[i] = vm->operands.at[mark.operands + i];
    return (pl_value){.kind = PL_LAZY, .object = lazy};
}

void pl_build_used(pl_vm *vm, const pl_value *args, int count)
{
    while (count--)
        if (args[count].kind == PL_LAZY && !pl_vm_is_open(vm, args[count])) {
            size_t size = lazy_size((size_t)((const pl_lazy *)args[count].object)->count);
            if (args[count].text + size == vm->values.next)
                vm->values.next -= size;
        }
}

/* The parts of a split weight are weights, and those of a split ZERO still take the shape that their use asks for. */
static bool end_each(pl_vm *vm, pl_build_mark mark, int32_t count, pl_value *out)
{
    pl_value whole = make_lazy(vm, mark);
    drop(vm, mark);
    pl_value parts = pl_list(&vm->values, (size_t)count);
    parts.kind = PL_TUPLE;
    for (int32_t i = 0; i < count; i++)
        if (!add_lazy(vm, whole) || !pl_build_static(vm, pl_number(i)) ||
            !pl_build_group(vm, PL_FORM_BUILTIN, vm->tracer->index_builtin, mark.parts) ||
            !pl_build_end(vm, mark, true, &parts.items[i]))
            return false;
    *out = parts;
    return true;
}

/* The key under which an expression of whole tensors with free sizes is remembered; until then, its repeats are. Each
 * call that held it would have a gradient as large as those tensors. */
static bool find_key(const pl_vm *vm, pl_build_mark mark, pl_value *key)
{
    size_t count = vm->operands.count - mark.operands;
    int32_t words[2] = {vm->parts.at[mark.parts]};
    bool free = false;
    for (size_t i = 0; count <= 2 && i < count; i++) {
        int32_t slot = words[1] = vm->operands.at[mark.operands + i];
        if (slot < 0 || (vm->graph->slots.at[slot].source < 0 && !pl_slot_type(vm->graph, slot)->shape.rank))
            return false;
        free |= pl_slot_type(vm->graph, slot)->free;
    }
    if (free) {
        *key = (pl_value){.kind = PL_LAZY, .length = (uint32_t)vm->operands.at[mark.operands]};
        memcpy(&key->number, words, sizeof words);
    }
    return free;
}

static bool end_repeated(pl_vm *vm, pl_build_mark mark, pl_value key, pl_value *out)
{
    int32_t slot;
    *out = *pl_vm_recall(vm, key);
    if (out->kind != PL_TENSOR) {
        if (!pl_build_call(vm, mark, &slot))
            return false;
        pl_vm_remember(vm, key, *out = pl_vm_tensor(vm, slot));
    }
    drop(vm, mark);
    return true;
}

bool pl_build_end(pl_vm *vm, pl_build_mark mark, bool keep, pl_value *out)
{
    int32_t number = vm->parts.at[mark.parts];
    const pl_recipe *recipe = vm->tracer->registry->recipes.at[number];
    int32_t terms = vm->terms - mark.terms;
    bool single = !recipe->tuple && recipe->result_count == 1;
    bool small = single && terms <= MOST_KEPT_TERMS;
    if (!single && recipe->result_count <= MOST_KEPT_TERMS && !recipe->draws &&
        (recipe->open || !recipe->operand_count))
        return end_each(vm, mark, recipe->result_count, out);
    pl_value key;
    if (single && recipe->generic && !recipe->draws && !recipe->open && find_key(vm, mark, &key)) {
        const pl_value *known = pl_vm_recall(vm, key);
        if (known && (known->kind == PL_TENSOR || known->number >= MOST_REPEATS))
            return end_repeated(vm, mark, key, out);
        pl_vm_remember(vm, key, pl_number(known ? known->number + 1 : 1));
    }
    if (small && !recipe->operand_count && !recipe->draws) {
        *out = pl_weight_value(number, terms);
    } else if ((single && !keep) || (small && recipe->open)) {
        *out = make_lazy(vm, mark);
    } else {
        int32_t first;
        if (!pl_build_call(vm, mark, &first))
            return false;
        *out = single ? pl_vm_tensor(vm, first) : pl_vm_results(vm, first, recipe->result_count, PL_TUPLE);
    }
    drop(vm, mark);
    return true;
}

static bool call_for(pl_vm *vm, pl_value value, pl_value *tensor)
{
    pl_build_mark mark = pl_build_begin(vm);
    int32_t slot;
    if (!(pl_is_sequence(value) ? add_stacked(vm, value) : pl_build_value(vm, value)) ||
        !pl_build_call(vm, mark, &slot))
        return false;
    *tensor = pl_vm_tensor(vm, slot);
    return true;
}

static bool force_and_remember(pl_vm *vm, pl_value value, pl_value *tensor)
{
    if (!call_for(vm, value, tensor))
        return false;
    pl_vm_remember(vm, value, *tensor);
    return true;
}

static bool force_lazy(pl_vm *vm, pl_value value, pl_value *tensor)
{
    pl_lazy *lazy = (pl_lazy *)value.object;
    if (lazy->forced.kind != PL_TENSOR && !call_for(vm, value, &lazy->forced))
        return false;
    *tensor = lazy->forced;
    return check_generation(vm, lazy->generation);
}

bool pl_vm_force(pl_vm *vm, pl_value value, pl_value *tensor)
{
    const pl_value *known;
    int32_t slot;
    switch (value.kind) {
    case PL_TENSOR:
        *tensor = value;
        return check_generation(vm, pl_as_tensor(value).generation);
    case PL_LAZY:
        return force_lazy(vm, value, tensor);
    case PL_WEIGHT:
        known = pl_vm_recall(vm, value);
        if (known)
            *tensor = *known;
        return known || force_and_remember(vm, value, tensor);
    case PL_LIST:
    case PL_TUPLE:
        return find_tensor(vm, value, tensor) && (tensor->kind == PL_TENSOR || force_and_remember(vm, value, tensor));
    case PL_ENTRY:
        if (!find_entry(vm, (int32_t)value.length, *(const pl_str *)value.object, &slot))
            return false;
        *tensor = pl_vm_tensor(vm, slot);
        return true;
    default:
        if (!pl_is_numeric(value))
            return pl_vm_fail(vm, "expected a tensor or numbers, not %s", pl_kind_name(value));
        if (value.kind == PL_VOCAB) {
            pl_value vocab = value;
            value = pl_number(0);
            if (!pl_vm_number(vm, vocab, "a size", &value.number))
                return false;
        }
        *tensor = pl_vm_tensor(vm, pl_vm_literal(vm, value));
        return true;
    }
}

bool pl_vm_keep(pl_vm *vm, pl_value *value)
{
    if (value->kind != PL_LAZY)
        return true;
    bool stays = pl_vm_is_open(vm, *value) && ((const pl_lazy *)value->object)->terms <= MOST_KEPT_TERMS;
    return stays || pl_vm_force(vm, *value, value);
}
