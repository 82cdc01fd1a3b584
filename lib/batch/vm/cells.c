/* Calls of cells. A place in a def mostly gives its cell the same kinds of values as last time, and then the call goes
 * straight into the graph. */
#include "batch/vm/draft.h"

static bool is_matrix(const pl_walker *w, pl_value value)
{
    return value.kind == PL_WEIGHT && pl_walk_type(w, value)->shape.rank >= 2;
}

/* Matrices of weights are compiled in, and so are the biases that come with them. Any other vector of weights is an
 * operand, so that a learned initial state batches with computed states. */
static void choose_compiled_in(const pl_walker *w, const pl_function *cell, const pl_value *args)
{
    bool takes_matrix = false;
    for (int32_t i = 0; i < w->at->count; i++)
        takes_matrix |= is_matrix(w, args[i]);
    for (int32_t i = 0; i < w->at->count; i++) {
        pl_habit *habit = &w->at->habits[i];
        bool is_bias = takes_matrix && args[i].kind == PL_WEIGHT && !habit->is_state;
        habit->compiled_in = cell->arguments.at[i].kind == PL_ARG_CONST || is_bias || is_matrix(w, args[i]);
    }
}

static bool add_argument(pl_walker *w, const pl_function *cell, int32_t position, pl_value value)
{
    const pl_argument *argument = &cell->arguments.at[position];
    if (value.kind == PL_NULL || value.kind == PL_RECORD) {
        const char *wanted = argument->kind == PL_ARG_TENSOR ? "a tensor" : "a number";
        return pl_walk_fail(w, "the argument '%s' of %s needs %s, not %s", argument->name, cell->name,
                            argument->kind == PL_ARG_VOCAB ? "a string" : wanted, pl_kind_name(value));
    }
    if (pl_walk_is_padding(value))
        value = pl_blank();
    if (pl_is_blank(value) && !(argument->kind == PL_ARG_TENSOR && argument->shape->count))
        value.origin &= ~PL_BLANK;
    if (argument->kind == PL_ARG_CONST)
        return pl_draft_static(w, value);
    if (argument->kind == PL_ARG_VOCAB)
        return pl_draft_word(w, value, argument->vocab);
    bool forced = value.kind == PL_WEIGHT ? !w->at->habits[position].compiled_in : pl_is_sequence(value);
    return (!forced || pl_walk_force(w, value, &value)) && pl_draft_value(w, value);
}

/* False unless every argument is of a kind that pl_walk_cell_again knows. */
static bool note_habits(pl_walker *w, const pl_function *cell, const pl_value *args, const pl_recipe *recipe)
{
    const pl_operand_rule *rule = recipe->operands;
    for (int32_t i = 0; i < w->at->count; i++) {
        const pl_argument *argument = &cell->arguments.at[i];
        pl_habit *habit = &w->at->habits[i];
        habit->value = args[i];
        habit->vocab = argument->vocab;
        if (pl_is_blank(args[i]))
            return false;
        if (habit->compiled_in) {
            if (argument->kind == PL_ARG_CONST && !pl_is_number(args[i]))
                return false;
        } else if (args[i].kind == PL_TENSOR ||
                   args[i].kind == (argument->kind == PL_ARG_VOCAB ? PL_STRING : PL_NUMBER)) {
            habit->is_index = w->tracer->registry->types.at[rule++->type]->kind == PL_TYPE_INDEX;
        } else {
            return false;
        }
    }
    return true;
}

const pl_recipe *pl_walk_cell(pl_walker *w, const pl_value *args, int32_t *first_result)
{
    pl_instruction *at = w->at;
    const pl_function *cell = &w->tracer->model->cells.at[at->what];
    at->habitual = -1;
    choose_compiled_in(w, cell, args);
    pl_draft draft = pl_draft_begin(w);
    for (int32_t i = 0; i < at->count; i++)
        if (!add_argument(w, cell, i, args[i]))
            return NULL;
    if (!pl_draft_group(w, PL_FORM_CELL, at->what, draft.parts))
        return NULL;
    const pl_recipe *recipe = pl_draft_call(w, draft, first_result);
    if (recipe && note_habits(w, cell, args, recipe))
        at->habitual = at->recipe;
    return recipe;
}

/* Checks the arguments against the habits, and takes the slots of the tensors among them. Returns the number of
 * operands, or -1. */
static inline int32_t take_habitual(const pl_walker *w, pl_scope scope, int32_t *operands, bool *unfinished)
{
    const pl_instruction *at = w->at;
    const pl_habit *habit = at->habits;
    int32_t count = 0;
    for (const int32_t *input = at->inputs, *end = input + at->count; input < end; input++, habit++) {
        const pl_value *value = pl_scope_input(scope, *input);
        if (value->kind != habit->value.kind)
            return -1;
        if (value->kind == PL_TENSOR) {
            if (!pl_walk_is_ready(w, *value, pl_as_tensor(habit->value).type))
                return -1;
            operands[count++] = pl_as_tensor(*value).slot;
            *unfinished |= habit->is_index;
        } else if (pl_is_blank(*value) || (habit->compiled_in && (value->object != habit->value.object ||
                                                                  value->length != habit->value.length))) {
            return -1;
        } else if (!habit->compiled_in) {
            count++;
            *unfinished = true;
        }
    }
    return count;
}

/* Makes literals of the strings and numbers, and checks the indices. */
static __attribute__((noinline)) bool finish_operands(pl_walker *w, pl_scope scope, const pl_recipe *recipe,
                                                      int32_t *operands)
{
    const pl_instruction *at = w->at;
    for (int32_t i = 0, position = 0; i < at->count; i++) {
        const pl_habit *habit = &at->habits[i];
        const pl_value *value = pl_scope_input(scope, at->inputs[i]);
        if (habit->compiled_in)
            continue;
        int32_t *slot = &operands[position];
        if (value->kind == PL_STRING)
            *slot = pl_graph_entry(w->graph, habit->vocab, pl_value_text(*value), w->err);
        else if (value->kind == PL_NUMBER)
            *slot = pl_walk_literal(w, *value);
        if (habit->is_index && *slot >= 0)
            *slot = pl_graph_index(w->graph, recipe, position, *slot, w->err);
        if (*slot < 0)
            return false;
        position++;
    }
    return true;
}

const pl_recipe *pl_walk_cell_again(pl_walker *w, pl_scope scope, int32_t *first_result)
{
    const pl_instruction *at = w->at;
    pl_graph *graph = w->graph;
    const pl_recipe *recipe = graph->registry->recipes.at[at->habitual];
    int32_t first = pl_graph_place(graph->operands.count + (size_t)at->count) - at->count;
    pl_reserve(&graph->operands, (size_t)(first + at->count));
    bool unfinished = false;
    int32_t count = take_habitual(w, scope, graph->operands.at + first, &unfinished);
    if (count < 0 || (unfinished && !finish_operands(w, scope, recipe, graph->operands.at + first)))
        return NULL;
    graph->operands.count += (size_t)count;
    w->graph_bytes += pl_call_bytes(recipe, (size_t)count);
    *first_result = pl_graph_close_call(graph, w->example, at->habitual, first, count);
    return recipe;
}
