/* From values to recipes, and from recipes to calls. */
#include "batch/vm/draft.h"

/* An expression that a loop keeps extending becomes a call at this size, so that recipes stay small. */
enum { MOST_KEPT_TERMS = 64 };

static void add_part(pl_walker *w, int32_t recipe, int32_t terms)
{
    pl_push(&w->parts, recipe);
    w->terms += terms;
}

void pl_draft_type(pl_walker *w, int32_t type)
{
    add_part(w, pl_recipe_operand(w->tracer->registry, type), 1);
}

static bool add_operand(pl_walker *w, int32_t operand, int32_t type)
{
    pl_push(&w->operands, operand);
    pl_draft_type(w, type);
    return true;
}

static bool same_as_last_time(const pl_walker *w, pl_form form, int32_t what, const int32_t *parts, size_t count)
{
    const pl_instruction *at = w->at;
    if (at->recipe < 0 || at->parts.count != count)
        return false;
    const pl_recipe *last = w->tracer->registry->recipes.at[at->recipe];
    bool same = last->form == form && last->what == what;
    for (size_t i = 0; i < count; i++)
        same &= at->parts.at[i] == parts[i];
    return same;
}

bool pl_draft_group(pl_walker *w, pl_form form, int32_t what, size_t first)
{
    pl_instruction *at = w->at;
    size_t count = w->parts.count - first;
    const int32_t *parts = count ? w->parts.at + first : NULL;
    int32_t recipe = at->recipe;
    if (!same_as_last_time(w, form, what, parts, count)) {
        if (at->node->at.file < 0)
            return pl_walk_fail(w, "the expression cannot use tensors");
        recipe = pl_recipe_make(w->tracer->registry, form, what, parts, (int)count, at->node->at, w->err);
        w->located = recipe < 0;
        if (recipe < 0)
            return false;
        if (form >= PL_FORM_BUILTIN) {
            at->recipe = recipe;
            at->parts.count = 0;
            for (size_t i = 0; i < count; i++)
                pl_push(&at->parts, parts[i]);
        }
    }
    w->parts.count = first;
    add_part(w, recipe, 1);
    return true;
}

static bool check_era(pl_walker *w, uint32_t era)
{
    return era == (uint32_t)w->era ||
           pl_walk_fail(w, "this uses a tensor from before the last truncate; pass it through truncate to keep it");
}

static bool add_tensor(pl_walker *w, pl_value value)
{
    pl_tensor tensor = pl_as_tensor(value);
    return check_era(w, tensor.era) && add_operand(w, tensor.slot, tensor.type);
}

static bool add_blank(pl_walker *w, pl_value blank)
{
    size_t first = w->parts.count;
    add_operand(w, pl_as_tensor(pl_walk_zero(w, PL_ZERO_TYPE)).slot, PL_ZERO_TYPE);
    pl_value number = {.kind = PL_NUMBER, .origin = pl_origin_of(blank), .number = blank.number};
    return pl_is_blank_zero(blank) ||
           (pl_draft_value(w, number) && pl_draft_group(w, PL_FORM_BUILTIN, w->tracer->add_builtin, first));
}

static bool add_lazy(pl_walker *w, pl_value value)
{
    const pl_lazy *lazy = value.object;
    if (lazy->forced.kind == PL_TENSOR && !pl_walk_is_open(w, value))
        return add_tensor(w, lazy->forced);
    pl_append(&w->operands, lazy->operands, (size_t)lazy->count);
    add_part(w, lazy->recipe, lazy->terms);
    return check_era(w, lazy->era);
}

/* Lists inside lists are the only recursion here, and a tensor's rank bounds it. */
static bool add_items(pl_walker *w, pl_value list, uint32_t form, bool (*add)(pl_walker *, pl_value))
{
    if (w->nesting == PL_MAX_RANK)
        return pl_walk_fail(w, "these lists are nested too deep for a tensor, which has at most %d axes", PL_MAX_RANK);
    size_t first = w->parts.count;
    bool ok = true;
    w->nesting++;
    for (uint32_t i = 0; ok && i < list.length; i++)
        ok = pl_walk_step(w) && add(w, list.items[i]);
    w->nesting--;
    return ok && pl_draft_group(w, form, 0, first);
}

bool pl_draft_items(pl_walker *w, pl_value list)
{
    return add_items(w, list, PL_FORM_LIST, pl_draft_value);
}

/* A list of numbers is a literal. Sets `*tensor` to null for any other. */
static bool find_data(pl_walker *w, pl_value list, pl_value *tensor)
{
    pl_shape shape;
    const pl_value *known = pl_walk_recall(w, list);
    *tensor = known ? *known : (pl_value){.kind = PL_NULL};
    return known || !pl_walk_is_data(list, &shape) || pl_walk_data(w, list, &shape, tensor);
}

static bool add_stacked(pl_walker *w, pl_value list)
{
    for (uint32_t i = 0; i < list.length; i++) {
        pl_value item = list.items[i];
        if (!pl_is_numeric(item) && !pl_is_sequence(item))
            return pl_walk_fail(w, "a tensor needs a list of numbers, but item %u of this one is %s", i,
                                pl_kind_name(item));
        if (pl_is_sequence(item) && pl_is_sequence(list.items[0]) && item.length != list.items[0].length)
            return pl_walk_fail(w, "a tensor needs rows of one length, but row 0 has %u items and row %u has %u",
                                list.items[0].length, i, item.length);
    }
    size_t first = w->parts.count;
    return pl_draft_items(w, list) && pl_draft_group(w, PL_FORM_BUILTIN, w->tracer->stack_builtin, first);
}

static bool add_list(pl_walker *w, pl_value list)
{
    pl_value data;
    return find_data(w, list, &data) && (data.kind == PL_TENSOR ? add_tensor(w, data) : add_stacked(w, list));
}

static bool find_entry(pl_walker *w, int32_t vocab, pl_str text, int32_t *slot)
{
    w->graph_bytes += sizeof(pl_slot);
    *slot = pl_graph_entry(w->graph, vocab, text, w->err);
    return *slot >= 0;
}

bool pl_draft_value(pl_walker *w, pl_value value)
{
    switch (value.kind) {
    case PL_TENSOR:
        return add_tensor(w, value);
    case PL_LAZY:
        return add_lazy(w, value);
    case PL_WEIGHT:
        add_part(w, (int32_t)value.length, (int32_t)value.number);
        return true;
    case PL_BOOL:
    case PL_NUMBER:
        return pl_is_blank(value) ? add_blank(w, value) : add_operand(w, pl_walk_literal(w, value), PL_NUMBER_TYPE);
    case PL_STRING:
        pl_push(&w->strings, pl_value_text(value));
        return add_operand(w, ~((int32_t)w->strings.count - 1), PL_TEXT_TYPE);
    case PL_LIST:
    case PL_TUPLE:
        return add_list(w, value);
    case PL_ENTRY:
        return pl_walk_force(w, value, &value) && add_tensor(w, value);
    case PL_VOCAB:
    case PL_SLICE:
        return pl_draft_static(w, value);
    default:
        return pl_walk_fail(w, "expected a tensor or numbers, not %s", pl_kind_name(value));
    }
}

bool pl_draft_static(pl_walker *w, pl_value value)
{
    double number;
    if (pl_is_sequence(value) || value.kind == PL_SLICE)
        return add_items(w, value, value.kind == PL_SLICE ? PL_FORM_SLICE : PL_FORM_LIST, pl_draft_static);
    if (value.kind == PL_NULL)
        return pl_draft_group(w, PL_FORM_NULL, 0, w->parts.count);
    if (value.kind == PL_VOCAB)
        return pl_draft_group(w, PL_FORM_VOCAB, (int32_t)value.length, w->parts.count);
    if (value.kind == PL_STRING)
        add_part(w, pl_recipe_text(w->tracer->registry, pl_value_text(value)), 1);
    else if (pl_walk_number(w, value, "a size or a constant", &number))
        add_part(w, pl_recipe_number(w->tracer->registry, number), 1);
    else
        return false;
    return true;
}

static void drop(pl_walker *w, pl_draft draft)
{
    w->parts.count = draft.parts;
    w->operands.count = draft.operands;
    w->terms = draft.terms;
}

const pl_recipe *pl_draft_call(pl_walker *w, pl_draft draft, int32_t *first_result)
{
    const pl_registry *registry = w->tracer->registry;
    int32_t number = w->parts.at[draft.parts];
    const pl_recipe *recipe = registry->recipes.at[number];
    size_t count = w->operands.count - draft.operands;
    int32_t *operands = count ? w->operands.at + draft.operands : NULL;
    for (size_t i = 0; i < count; i++)
        if (operands[i] < 0 && !find_entry(w, registry->types.at[recipe->operands[i].type]->vocab,
                                           w->strings.at[~operands[i]], &operands[i]))
            return NULL;
    *first_result = pl_graph_call(w->graph, w->example, number, operands, (int32_t)count, w->err);
    if (*first_result < 0) {
        w->located = recipe->form != PL_FORM_CELL; /* for a cell, it shows the cell's line and not the call's */
        return NULL;
    }
    w->graph_bytes += pl_call_bytes(recipe, count);
    w->strings.count = draft.strings;
    drop(w, draft);
    return recipe;
}

pl_value pl_walk_results(pl_walker *w, int32_t first, int32_t count, uint32_t kind)
{
    pl_value results = pl_list(&w->values, (size_t)count);
    results.kind = kind;
    for (int32_t i = 0; i < count; i++)
        results.items[i] = pl_walk_tensor(w, first + i);
    return results;
}

static size_t lazy_size(size_t count)
{
    return PL_ROUND_UP(sizeof(pl_lazy) + count * sizeof(int32_t), 8);
}

static pl_value make_lazy(pl_walker *w, pl_draft draft)
{
    size_t count = w->operands.count - draft.operands;
    pl_lazy *lazy = pl_arena_take(&w->values, lazy_size(count));
    *lazy = (pl_lazy){.recipe = w->parts.at[draft.parts],
                      .terms = w->terms - draft.terms,
                      .era = (uint32_t)w->era,
                      .count = (int32_t)count};
    for (size_t i = 0; i < count; i++)
        lazy->operands[i] = w->operands.at[draft.operands + i];
    return (pl_value){.kind = PL_LAZY, .object = lazy};
}

void pl_draft_used(pl_walker *w, const pl_value *args, int count)
{
    while (count--)
        if (args[count].kind == PL_LAZY && !pl_walk_is_open(w, args[count])) {
            size_t size = lazy_size((size_t)((const pl_lazy *)args[count].object)->count);
            if (args[count].text + size == w->values.next)
                w->values.next -= size;
        }
}

/* The parts of a split weight are weights, and those of a split ZERO still take the shape that their use asks for. */
static bool end_each(pl_walker *w, pl_draft draft, int32_t count, pl_value *out)
{
    pl_value whole = make_lazy(w, draft);
    drop(w, draft);
    pl_value parts = pl_list(&w->values, (size_t)count);
    parts.kind = PL_TUPLE;
    for (int32_t i = 0; i < count; i++)
        if (!add_lazy(w, whole) || !pl_draft_static(w, pl_number(i)) ||
            !pl_draft_group(w, PL_FORM_BUILTIN, w->tracer->index_builtin, draft.parts) ||
            !pl_draft_end(w, draft, true, &parts.items[i]))
            return false;
    *out = parts;
    return true;
}

bool pl_draft_end(pl_walker *w, pl_draft draft, bool keep, pl_value *out)
{
    int32_t number = w->parts.at[draft.parts];
    const pl_recipe *recipe = w->tracer->registry->recipes.at[number];
    int32_t terms = w->terms - draft.terms;
    bool single = !recipe->tuple && recipe->result_count == 1;
    bool small = single && terms <= MOST_KEPT_TERMS;
    if (!single && recipe->result_count <= MOST_KEPT_TERMS && !recipe->draws &&
        (recipe->open || !recipe->operand_count))
        return end_each(w, draft, recipe->result_count, out);
    if (small && !recipe->operand_count && !recipe->draws) {
        *out = pl_weight_value(number, terms);
    } else if ((single && !keep) || (small && recipe->open)) {
        *out = make_lazy(w, draft);
    } else {
        int32_t first;
        if (!pl_draft_call(w, draft, &first))
            return false;
        *out = single ? pl_walk_tensor(w, first) : pl_walk_results(w, first, recipe->result_count, PL_TUPLE);
    }
    drop(w, draft);
    return true;
}

static bool call_for(pl_walker *w, pl_value value, pl_value *tensor)
{
    pl_draft draft = pl_draft_begin(w);
    int32_t slot;
    if (!(pl_is_sequence(value) ? add_stacked(w, value) : pl_draft_value(w, value)) || !pl_draft_call(w, draft, &slot))
        return false;
    *tensor = pl_walk_tensor(w, slot);
    return true;
}

static bool force_and_remember(pl_walker *w, pl_value value, pl_value *tensor)
{
    if (!call_for(w, value, tensor))
        return false;
    pl_walk_remember(w, value, *tensor);
    return true;
}

static bool force_lazy(pl_walker *w, pl_value value, pl_value *tensor)
{
    pl_lazy *lazy = (pl_lazy *)value.object;
    if (lazy->forced.kind != PL_TENSOR && !call_for(w, value, &lazy->forced))
        return false;
    *tensor = lazy->forced;
    return check_era(w, lazy->era);
}

bool pl_walk_force(pl_walker *w, pl_value value, pl_value *tensor)
{
    const pl_value *known;
    int32_t slot;
    switch (value.kind) {
    case PL_TENSOR:
        *tensor = value;
        return check_era(w, pl_as_tensor(value).era);
    case PL_LAZY:
        return force_lazy(w, value, tensor);
    case PL_WEIGHT:
        known = pl_walk_recall(w, value);
        if (known)
            *tensor = *known;
        return known || force_and_remember(w, value, tensor);
    case PL_LIST:
    case PL_TUPLE:
        return find_data(w, value, tensor) && (tensor->kind == PL_TENSOR || force_and_remember(w, value, tensor));
    case PL_ENTRY:
        if (!find_entry(w, (int32_t)value.length, *(const pl_str *)value.object, &slot))
            return false;
        *tensor = pl_walk_tensor(w, slot);
        return true;
    default:
        if (!pl_is_numeric(value))
            return pl_walk_fail(w, "expected a tensor or numbers, not %s", pl_kind_name(value));
        if (value.kind == PL_VOCAB) {
            pl_value vocab = value;
            value = pl_number(0);
            if (!pl_walk_number(w, vocab, "a size", &value.number))
                return false;
        }
        *tensor = pl_walk_tensor(w, pl_walk_literal(w, value));
        return true;
    }
}

bool pl_walk_keep(pl_walker *w, pl_value *value)
{
    if (value->kind != PL_LAZY)
        return true;
    bool stays = pl_walk_is_open(w, *value) && ((const pl_lazy *)value->object)->terms <= MOST_KEPT_TERMS;
    return stays || pl_walk_force(w, *value, value);
}
