/* Calls of cells. Each place of a call has inline caches: it mostly gets the same kinds of values as before, and
 * then the call goes straight into the graph. */
#include "batch/vm/builder.h"

#include <math.h>

static bool is_matrix(const pl_vm *vm, pl_value value)
{
    return value.kind == PL_WEIGHT && pl_vm_type(vm, value)->shape.rank >= 2;
}

/* Matrices of weights are compiled in, and so are the biases that come with them. Any other vector of weights is an
 * operand, so that a learned initial state batches with computed states. */
static void choose_compiled_in(const pl_vm *vm, const pl_function *cell, const pl_value *args)
{
    bool takes_matrix = false;
    for (int32_t i = 0; i < vm->at->count; i++)
        takes_matrix |= is_matrix(vm, args[i]);
    for (int32_t i = 0; i < vm->at->count; i++) {
        pl_cached_argument *cached = &vm->at->cache->arguments[i];
        bool is_bias = takes_matrix && args[i].kind == PL_WEIGHT && !cached->is_state;
        cached->varied = pl_const_varies(cached->use, args[i]);
        cached->compiled_in =
            cell->arguments.at[i].kind == PL_ARG_CONST
                ? !cached->varied && (cached->use == PL_CONST_SIZES || !pl_const_is_length(vm, cell, args, i))
                : is_bias || is_matrix(vm, args[i]);
    }
}

/* A list for an argument such as int[e] or words[n]. Its items may be plain, computed, or some of each. */
static bool force_indices(pl_vm *vm, pl_value list, int32_t vocab, pl_value *tensor)
{
    if (!pl_vm_index_list(vm, list, vocab, 0, tensor))
        return false;
    pl_value items;
    if (tensor->kind == PL_TENSOR || !pl_vm_list(vm, list.length, &items))
        return tensor->kind == PL_TENSOR;
    for (uint32_t i = 0; i < list.length; i++) {
        pl_value item = list.items[i];
        if (vocab >= 0 && item.kind == PL_NUMBER && item.origin == PL_WAS_INDEX &&
            !pl_vm_entry_text(vm, vocab, item.number, &item))
            return false;
        int32_t slot = 0;
        if (vocab >= 0 && item.kind == PL_STRING)
            slot = pl_graph_entry(vm->graph, vocab, pl_value_text(item), vm->err);
        else if (vocab < 0 && pl_is_number(item) && item.number == floor(item.number))
            slot = pl_graph_data(vm->graph, vm->example, PL_INDEX_TYPE, &(float){(float)item.number}, NULL);
        else if (!pl_is_tensor(item) && item.kind != PL_ENTRY)
            return pl_vm_fail(vm, "expected a list of %s, but item %u is %s", vocab < 0 ? "whole numbers" : "strings",
                              i, pl_kind_name(item));
        if (slot < 0)
            return false;
        items.items[i] = pl_is_tensor(item) || item.kind == PL_ENTRY ? item : pl_vm_tensor(vm, slot);
    }
    return pl_vm_force(vm, items, tensor);
}

/* A list that holds no numbers, and so cannot show all the axes that the argument has. */
static bool is_hollow(const pl_argument *argument, pl_value value)
{
    int rank = 1;
    pl_value first = value;
    for (; argument->free && pl_is_sequence(first) && first.length; first = first.items[0])
        rank++;
    pl_shape shape;
    return argument->free && pl_is_sequence(first) && rank < argument->shape->count && pl_vm_is_data(value, &shape);
}

static bool add_argument(pl_vm *vm, const pl_function *cell, int32_t position, pl_value value)
{
    const pl_argument *argument = &cell->arguments.at[position];
    if (value.kind == PL_NULL || value.kind == PL_RECORD) {
        const char *wanted = argument->kind == PL_ARG_TENSOR ? "a tensor" : "a number";
        return pl_vm_fail(vm, "the argument '%s' of %s needs %s, not %s", argument->name, cell->name,
                          argument->kind == PL_ARG_VOCAB ? "a string" : wanted, pl_kind_name(value));
    }
    bool has_axes = argument->shape && argument->shape->count;
    if (is_hollow(argument, value))
        return pl_build_value(vm, pl_open_zero());
    if (has_axes && argument->kind != PL_ARG_TENSOR && pl_is_sequence(value))
        return force_indices(vm, value, argument->kind == PL_ARG_VOCAB ? argument->vocab : -1, &value) &&
               pl_build_value(vm, value);
    if (pl_vm_is_padding(value) && !(argument->free & 1))
        value = pl_open_zero();
    if (pl_is_open_number(value) && !has_axes)
        value.origin &= ~PL_OPEN;
    if (argument->kind == PL_ARG_CONST)
        return vm->at->cache->arguments[position].compiled_in ? pl_build_static(vm, value) : pl_build_value(vm, value);
    if (argument->kind == PL_ARG_VOCAB)
        return pl_build_word(vm, value, argument->vocab);
    bool forced = value.kind == PL_WEIGHT ? !vm->at->cache->arguments[position].compiled_in : pl_is_sequence(value);
    return (!forced || pl_vm_force(vm, value, &value)) && pl_build_value(vm, value);
}

/* False unless every argument is of a kind that pl_vm_fill_operands knows. */
static bool fill_cache(pl_vm *vm, const pl_function *cell, const pl_value *args, const pl_recipe *recipe)
{
    int32_t operand = 0;
    if (vm->at->count > 64)
        return false;
    vm->at->cache->unfinished = 0;
    for (int32_t i = 0; i < vm->at->count; i++) {
        const pl_argument *argument = &cell->arguments.at[i];
        pl_cached_argument *cached = &vm->at->cache->arguments[i];
        cached->value = args[i];
        cached->vocab = argument->vocab;
        if (pl_is_open_number(args[i]))
            return false;
        if (cached->compiled_in) {
            if (argument->kind == PL_ARG_CONST && !pl_is_number(args[i]))
                return false;
        } else if (args[i].kind == PL_TENSOR ||
                   args[i].kind == (argument->kind == PL_ARG_VOCAB ? PL_STRING : PL_NUMBER)) {
            const pl_operand_rule *rule = &recipe->operands[operand];
            cached->operand = operand++;
            cached->is_index = vm->tracer->registry->types.at[rule->type]->kind == PL_TYPE_INDEX;
            cached->plain_below =
                (int32_t)PL_MIN(cached->is_index && rule->limit ? rule->limit : INT32_MAX, PL_LARGEST_WHOLE + 1);
            vm->at->cache->unfinished |= (uint64_t)(cached->is_index || args[i].kind != PL_TENSOR) << i;
        } else {
            return false;
        }
    }
    vm->at->cache->all_tensors = operand == vm->at->count && !vm->at->cache->unfinished;
    return true;
}

/* Turns to an empty cache: a new one, or once the ring is full the next. */
static void empty_a_cache(pl_vm *vm, pl_instruction *at)
{
    enum { MOST_CACHES = 16 };
    pl_call_cache *last = at->cache;
    int count = 1;
    for (; last->recipe && last->next != at->cache; last = last->next)
        count++;
    if (last->recipe && count < MOST_CACHES) {
        size_t bytes = pl_call_cache_bytes(at->count);
        at->cache->next = memcpy(pl_arena_take(&vm->tracer->storage, bytes), at->cache, bytes);
    }
    at->cache = last->recipe ? at->cache->next : last;
    at->cache->recipe = NULL;
    at->cache->all_tensors = false;
}

/* A list without numbers went in as zeros of any shape. Now that the call is made, they must have its lengths. */
static bool check_hollow(pl_vm *vm, const pl_function *cell, int32_t position, pl_value list)
{
    const pl_call *call = &pl_last(&vm->graph->calls);
    const pl_recipe *recipe = vm->tracer->registry->recipes.at[call->recipe];
    int32_t operand = call->first_operand;
    for (int32_t i = 0; i < position; i++)
        operand += vm->tracer->registry->recipes.at[recipe->parts[i]]->operand_count;
    const pl_shape *wanted = &pl_slot_type(vm->graph, vm->graph->operands.at[operand])->shape;
    pl_shape given;
    pl_vm_is_data(list, &given);
    for (int axis = 0; axis < given.rank; axis++)
        if (given.dim[axis] != wanted->dim[axis])
            return pl_vm_fail(vm, "the argument '%s' of %s has %lld %s, but the others say %lld",
                              cell->arguments.at[position].name, cell->name, (long long)given.dim[axis],
                              axis ? "items in each" : "rows", (long long)wanted->dim[axis]);
    return true;
}

static bool has_varying_constants(const pl_instruction *at, const pl_function *cell)
{
    for (int32_t i = 0; i < at->count; i++)
        if (cell->arguments.at[i].kind == PL_ARG_CONST && !at->cache->arguments[i].compiled_in)
            return true;
    return false;
}

/* Replaces the operands of `const` arguments by their values: the cell may need one as a size or a count. */
static void compile_constants_in(pl_vm *vm, const pl_function *cell, const pl_value *args, pl_build_mark mark)
{
    pl_registry *registry = vm->tracer->registry;
    size_t next = vm->operands.count = mark.operands;
    for (int32_t i = 0; i < vm->at->count; i++) {
        size_t part = mark.parts + (size_t)i;
        int32_t operands = registry->recipes.at[vm->parts.at[part]]->operand_count;
        if (cell->arguments.at[i].kind == PL_ARG_CONST && operands) {
            vm->parts.at[part] = pl_recipe_number(registry, args[i].number);
            vm->at->cache->arguments[i].compiled_in = true;
            next++;
            continue;
        }
        while (operands--)
            vm->operands.at[vm->operands.count++] = vm->operands.at[next++];
        pl_build_free_axes(vm, part, cell->arguments.at[i].free);
    }
}

const pl_recipe *pl_vm_cell(pl_vm *vm, const pl_value *args, int32_t *first_result)
{
    pl_instruction *at = vm->at;
    const pl_function *cell = &vm->tracer->model->cells.at[at->what];
    empty_a_cache(vm, at);
    choose_compiled_in(vm, cell, args);
    bool varying = has_varying_constants(at, cell);
    pl_build_mark mark = pl_build_begin(vm);
    for (int32_t i = 0; i < at->count; i++) {
        if (!add_argument(vm, cell, i, args[i]))
            return NULL;
        pl_build_free_axes(vm, vm->parts.count - 1, varying ? pl_free_axes(vm, cell, i) : cell->arguments.at[i].free);
    }
    if (varying && !pl_build_fits(vm, PL_FORM_CELL, at->what, mark.parts))
        compile_constants_in(vm, cell, args, mark);
    if (!pl_build_group(vm, PL_FORM_CELL, at->what, mark.parts))
        return NULL;
    const pl_recipe *recipe = pl_build_call(vm, mark, first_result);
    for (int32_t i = 0; recipe && recipe->generic && i < at->count; i++)
        if (is_hollow(&cell->arguments.at[i], args[i]) && !check_hollow(vm, cell, i, args[i]))
            return NULL;
    if (recipe && recipe->prints && vm->options.mode != PL_VM_COLLECT)
        return pl_vm_print_cell(vm) ? recipe : NULL;
    if (recipe && !recipe->generic && fill_cache(vm, cell, args, recipe)) {
        at->cache->recipe = recipe;
        at->cache->number = at->recipe;
    }
    return recipe;
}

/* Checks the arguments against the cache, and takes the slots of the tensors among them. */
static inline bool match_cache(const pl_vm *vm, const pl_call_cache *cache, pl_scope scope, int32_t *operands)
{
    const pl_instruction *at = vm->at;
    const pl_cached_argument *cached = cache->arguments;
    for (const int32_t *input = at->inputs, *end = input + at->count; input < end; input++, cached++) {
        const pl_value *value = pl_scope_input(scope, *input);
        if (value->kind != cached->value.kind)
            return false;
        if (value->kind == PL_TENSOR) {
            if (!pl_vm_is_ready(vm, *value, pl_as_tensor(cached->value).type))
                return false;
            operands[cached->operand] = pl_as_tensor(*value).slot;
        } else if (pl_is_open_number(*value) ||
                   (cached->use < PL_CONST_CHOOSES && pl_const_varies(cached->use, *value) != cached->varied) ||
                   (cached->compiled_in &&
                    (value->object != cached->value.object || value->length != cached->value.length))) {
            return false;
        }
    }
    return true;
}

/* Makes a literal of a string or a number, and checks an index. Returns the slot to use, or -1. */
static __attribute__((noinline)) int32_t finish_operand(pl_vm *vm, const pl_cached_argument *cached,
                                                        const pl_value *value)
{
    int32_t slot = value->kind == PL_STRING   ? pl_graph_entry(vm->graph, cached->vocab, pl_value_text(*value), vm->err)
                   : value->kind == PL_NUMBER ? pl_vm_literal(vm, *value)
                                              : pl_as_tensor(*value).slot;
    return cached->is_index && slot >= 0
               ? pl_graph_index(vm->graph, vm->at->cache->recipe, cached->operand, slot, vm->err)
               : slot;
}

bool pl_vm_fill_operands(pl_vm *vm, pl_scope scope, int32_t *operands)
{
    pl_instruction *at = vm->at;
    pl_graph *graph = vm->graph;
    pl_call_cache *cache = at->cache;
    while (!cache->recipe || !match_cache(vm, cache, scope, operands))
        if ((cache = cache->next) == at->cache)
            return false;
    at->cache = cache;
    pl_graph_reserve(graph, (size_t)at->count, 2 * (size_t)at->count);
    for (uint64_t left = cache->unfinished; left; left &= left - 1) {
        const pl_cached_argument *cached = &cache->arguments[__builtin_ctzll(left)];
        const pl_value *value = pl_scope_input(scope, at->inputs[cached - cache->arguments]);
        int32_t *slot = &operands[cached->operand];
        /* An index has no gradient, so its origin does not matter. */
        if (value->kind == PL_NUMBER && (cached->is_index || !value->origin) && !signbit(value->number) &&
            value->number < cached->plain_below && value->number == (int32_t)value->number) {
            *slot = (int32_t)graph->slots.count;
            graph->slots.at[graph->slots.count++] = (pl_slot){PL_SLOT_WHOLE, PL_NUMBER_TYPE, (int32_t)value->number};
        } else if ((*slot = finish_operand(vm, cached, value)) < 0) {
            return false;
        }
    }
    return true;
}
