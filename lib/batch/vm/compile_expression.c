/* Compiles the expressions of defs. */
#include "batch/vm/compiler.h"
#include "batch/vm/vm.h"
#include "model/lang/constant.h"
#include "model/lang/score.h"
#include "model/lang/suggest.h"

#include <math.h>

static int32_t constant(pl_def_compiler *c, pl_value value)
{
    pl_push(&c->tracer->constants, value);
    return ~((int32_t)c->tracer->constants.count - 1);
}

/* Larger ones are left to the machine, which keeps their digits. */
static bool is_constant_number(const pl_def_compiler *c, int32_t input)
{
    const pl_value *value = input < 0 ? &c->tracer->constants.at[~input] : NULL;
    return value && value->kind == PL_NUMBER && !(fabs(value->number) >= 0x1p53 && isfinite(value->number));
}

int32_t *pl_def_values(pl_def_compiler *c, const pl_node *parent, bool keep)
{
    int32_t *inputs = pl_take(&c->tracer->storage, int32_t, parent->count);
    for (int i = 0; i < parent->count; i++)
        inputs[i] = pl_def_value(c, parent->child[i], PL_ANY_REGISTER, keep);
    return inputs;
}

/* Where an expression's value should go. The temporaries from `used` on die with the expression. */
typedef struct {
    int32_t into, used;
    bool keep;
} goal;

static int32_t result_register(pl_def_compiler *c, goal to)
{
    c->used = to.used;
    return to.into == PL_ANY_REGISTER ? pl_def_registers(c, 1) : to.into;
}

static pl_instruction *produce(pl_def_compiler *c, pl_action action, const pl_node *node, goal to,
                               const int32_t *inputs, int count)
{
    pl_instruction *made = pl_def_add(c, action, node, result_register(c, to), inputs, count);
    made->keep = to.keep;
    return made;
}

static int32_t builtin(const pl_def_compiler *c, const char *name)
{
    return pl_builtin_find(c->tracer->registry, pl_str_of(name));
}

static int32_t compile_field(pl_def_compiler *c, const pl_node *node, goal to)
{
    pl_instruction *made = produce(c, PL_DO_FIELD, node, to, pl_def_values(c, node, true), 1);
    made->builtin = builtin(c, "transpose"); /* for x.T */
    return made->result;
}

static void refuse_unknown(pl_def_compiler *c, const pl_node *node, const char *what)
{
    pl_suggestion near = {.typed = node->text};
    pl_each(variable, &c->variables)
        pl_suggest_offer(&near, variable->name);
    pl_suggest_offer_all(&near, &c->tracer->model->names);
    pl_error message;
    pl_error_set(&message, "unknown %s '%s'", what, node->text.at);
    pl_suggest_tell(&near, &message);
    if (pl_aggregate_called(c->tracer->model, node) >= 0)
        pl_error_set(&message, "%s works over the whole data set, so only a metric can use it", node->text.at);
    if (pl_str_is(node->text, "isinstance"))
        pl_error_set(&message, "there is no isinstance; write type(x) == \"list\"");
    pl_def_refuse(c, node, "%s", message.text);
}

static int32_t compile_name(pl_def_compiler *c, const pl_node *node, goal to)
{
    const pl_def_variable *variable = pl_def_find(c, node->text);
    if (variable) {
        if (!variable->assigned)
            pl_def_add(c, PL_DO_CHECK, node, 0, &variable->place, 1);
        if (node != c->borrowed)
            pl_def_share(c, variable, node);
        return variable->place;
    }
    pl_symbol symbol = pl_model_find(c->tracer->model, node->text);
    pl_value value;
    if (pl_model_constant(c->tracer->model, node->text, &value)) {
        if (value.kind == PL_LIST)
            value.excess = PL_WRITTEN;
        return constant(c, value);
    }
    if (symbol.what == PL_IS_VOCAB)
        return constant(c, (pl_value){.kind = PL_VOCAB, .length = (uint32_t)symbol.index});
    if (symbol.what == PL_IS_PARAM) {
        pl_error problem;
        int32_t recipe = pl_recipe_make(c->tracer->registry, PL_FORM_PARAM, symbol.index, NULL, 0, node->at, &problem);
        if (recipe < 0)
            pl_def_refuse(c, node, "%s", problem.text);
        return constant(c, pl_weight_value(recipe, 1));
    }
    if (symbol.what == PL_UNDECLARED && pl_str_is(node->text, "training"))
        return produce(c, PL_DO_TRAINING, node, to, NULL, 0)->result;
    if (symbol.what == PL_UNDECLARED && pl_str_is(node->text, "epoch"))
        return produce(c, PL_DO_EPOCH, node, to, NULL, 0)->result;
    if (symbol.what != PL_UNDECLARED || pl_native_find(node->text) || builtin(c, node->text.at) >= 0)
        pl_def_refuse(c, node, "'%s' is a function, and can only be called", node->text.at);
    else
        refuse_unknown(c, node, "name");
    return 0;
}

static int32_t compile_sequence(pl_def_compiler *c, const pl_node *node, goal to, uint32_t kind)
{
    pl_instruction *made = produce(c, PL_DO_SEQUENCE, node, to, pl_def_values(c, node, true), node->count);
    made->what = (int32_t)kind;
    return made->result;
}

static int32_t compile_record(pl_def_compiler *c, const pl_node *node, goal to)
{
    pl_str *keys = pl_take(&c->tracer->storage, pl_str, node->count);
    for (int i = 0; i < node->count; i++) {
        keys[i] = node->child[i]->text;
        for (int j = 0; j < i; j++)
            if (pl_str_equal(keys[i], keys[j]))
                pl_def_refuse(c, node->child[i], "the field '%s' is given twice", keys[i].at);
    }
    pl_instruction *made = produce(c, PL_DO_RECORD, node, to, pl_def_values(c, node, true), node->count);
    made->keys = keys;
    return made->result;
}

static int32_t compile_unary(pl_def_compiler *c, const pl_node *node, goal to)
{
    bool minus = pl_str_is(node->text, "-");
    const int32_t *inputs = pl_def_values(c, node, false);
    if (minus && is_constant_number(c, inputs[0]))
        return constant(c, pl_number(-c->tracer->constants.at[~inputs[0]].number));
    pl_instruction *made = produce(c, minus ? PL_DO_NEGATE : PL_DO_NOT, node, to, inputs, 1);
    made->builtin = builtin(c, minus ? "neg" : "not");
    return made->result;
}

static int32_t compile_logic(pl_def_compiler *c, const pl_node *node, goal to)
{
    int32_t inputs[2] = {pl_def_value(c, node->child[0], PL_ANY_REGISTER, false)};
    int32_t shortcut = pl_def_here(c);
    pl_def_add(c, PL_DO_SHORTCUT, node, 0, inputs, 1)->what = pl_str_is(node->text, "or");
    inputs[1] = pl_def_value(c, node->child[1], PL_ANY_REGISTER, false);
    pl_instruction *made = produce(c, PL_DO_LOGIC, node, to, inputs, 2);
    made->builtin = builtin(c, node->text.at);
    c->tracer->code.at[shortcut].result = made->result;
    c->tracer->code.at[shortcut].jump = pl_def_here(c) - shortcut;
    return made->result;
}

static pl_action binary_action(pl_str spelling)
{
    static const char *const in_order[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "@",
                                           "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
    for (size_t i = 0; i < PL_COUNT(in_order); i++)
        if (pl_str_is(spelling, in_order[i]))
            return (pl_action)(PL_DO_ADD + i);
    return PL_DO_LOGIC;
}

bool pl_def_appends(const pl_node *node)
{
    return node->kind == PL_NODE_BINARY && pl_str_is(node->text, "+") && node->child[1]->kind == PL_NODE_LIST &&
           node->child[1]->count == 1;
}

static int32_t compile_binary(pl_def_compiler *c, const pl_node *node, goal to)
{
    pl_action action = binary_action(node->text);
    if (action == PL_DO_LOGIC)
        return compile_logic(c, node, to);
    const pl_node *right = node->child[1];
    if (pl_def_appends(node)) {
        action = PL_DO_APPEND;
        right = right->child[0];
    }
    int32_t inputs[2] = {pl_def_value(c, node->child[0], PL_ANY_REGISTER, false)};
    inputs[1] = pl_def_value(c, right, PL_ANY_REGISTER, action == PL_DO_APPEND);
    double folded;
    pl_error left_for_run_time;
    if (action <= PL_DO_POWER && is_constant_number(c, inputs[0]) && is_constant_number(c, inputs[1]) &&
        pl_vm_arithmetic(action, c->tracer->constants.at[~inputs[0]].number, c->tracer->constants.at[~inputs[1]].number,
                         &folded, &left_for_run_time) &&
        fabs(folded) < 0x1p53)
        return constant(c, pl_number(folded));
    pl_instruction *made = produce(c, action, node, to, inputs, 2);
    made->builtin = builtin(c, node->text.at);
    return made->result;
}

static int32_t compile_choice(pl_def_compiler *c, const pl_node *node, goal to)
{
    int32_t result = result_register(c, to);
    int32_t otherwise = PL_NO_JUMPS;
    int32_t end = PL_NO_JUMPS;
    pl_def_branch(c, node->child[0], false, &otherwise);
    pl_def_value(c, node->child[1], result, to.keep);
    pl_def_jump(c, node, &end);
    pl_def_land(c, otherwise);
    pl_def_value(c, node->child[2], result, to.keep);
    pl_def_land(c, end);
    return result;
}

static int32_t compile_index(pl_def_compiler *c, const pl_node *node, goal to)
{
    pl_instruction *made;
    if (node->count == 2 && node->child[1]->kind == PL_NODE_SLICE) {
        int32_t inputs[4] = {pl_def_value(c, node->child[0], PL_ANY_REGISTER, false)};
        memcpy(inputs + 1, pl_def_values(c, node->child[1], true), 3 * sizeof *inputs);
        made = produce(c, PL_DO_SLICE, node, to, inputs, 4);
    } else {
        pl_action action = node->count == 2 ? PL_DO_INDEX : PL_DO_INDEX_AXES;
        c->borrowed = action == PL_DO_INDEX ? node->child[0] : NULL;
        made = produce(c, action, node, to, pl_def_values(c, node, false), node->count);
    }
    made->builtin = c->tracer->index_builtin;
    return made->result;
}

static void compile_clauses(pl_def_compiler *c, const pl_node *node, int first)
{
    if (first == node->count) {
        int32_t item = pl_def_value(c, node->child[0], PL_ANY_REGISTER, true);
        pl_def_add(c, PL_DO_GATHER, node, 0, &item, 1);
        return;
    }
    const pl_node *clause = node->child[first];
    size_t scope = c->variables.count;
    pl_def_loop loop = pl_def_loop_over(c, clause->child[0], clause->child[1]);
    pl_def_declare(c, clause->child[0], scope);
    pl_def_loop_begin(c, &loop);
    int32_t skipped = PL_NO_JUMPS;
    if (clause->child[2]->kind != PL_NODE_NULL)
        pl_def_branch(c, clause->child[2], false, &skipped);
    compile_clauses(c, node, first + 1);
    pl_def_land(c, skipped);
    pl_def_loop_end(c, &loop);
    c->variables.count = scope;
}

/* The type of a call of a cell that gives one tensor with axes, whose shape no argument can change; or else 0. */
static int32_t fixed_result_type(pl_def_compiler *c, const pl_node *call)
{
    pl_registry *registry = c->tracer->registry;
    int32_t number = call->kind == PL_NODE_CALL ? pl_model_index(registry->model, PL_IS_CELL, call->text) : -1;
    const pl_function *cell = number < 0 ? NULL : &registry->model->cells.at[number];
    if (!cell || cell->sizes.count)
        return 0;
    int32_t *parts = pl_take(&c->tracer->storage, int32_t, cell->arguments.count);
    for (size_t i = 0; i < cell->arguments.count; i++) {
        pl_argument_kind kind = cell->arguments.at[i].kind;
        if (kind == PL_ARG_CONST)
            return 0;
        parts[i] = pl_recipe_operand(registry, kind == PL_ARG_TENSOR ? PL_ZERO_TYPE : PL_INDEX_TYPE);
    }
    pl_error unwanted;
    number = pl_recipe_make(registry, PL_FORM_CELL, number, parts, (int)cell->arguments.count, call->at, &unwanted);
    const pl_recipe *recipe = number < 0 ? NULL : registry->recipes.at[number];
    if (!recipe || recipe->tuple || recipe->result_count != 1 || recipe->results[0] > INT16_MAX)
        return 0;
    const pl_type *type = registry->types.at[recipe->results[0]];
    return type->kind == PL_TYPE_FLOAT && type->shape.rank ? recipe->results[0] : 0;
}

static int32_t compile_comprehension(pl_def_compiler *c, const pl_node *node, goal to)
{
    int32_t mark = pl_def_registers(c, 1);
    pl_def_add(c, PL_DO_MARK, node, mark, NULL, 0);
    compile_clauses(c, node, 1);
    int32_t type = c->failed ? 0 : fixed_result_type(c, node->child[0]);
    pl_instruction *made = produce(c, PL_DO_GATHERED, node, to, &mark, 1);
    made->what = type;
    return made->result;
}

static int count_positional(const pl_node *call)
{
    int count = 0;
    while (count < call->count && call->child[count]->kind != PL_NODE_KEYWORD)
        count++;
    return count;
}

bool pl_def_calls(const pl_def_compiler *c, const pl_node *node, const char *name)
{
    return node->kind == PL_NODE_CALL && pl_str_is(node->text, name) && count_positional(node) == node->count &&
           pl_model_find(c->tracer->model, node->text).what == PL_UNDECLARED;
}

static void check_count(pl_def_compiler *c, const pl_node *call, int least, int most)
{
    if (call->count >= least && call->count <= most)
        return;
    int limit = call->count < least ? least : most;
    const char *bound = call->count < least ? "at least " : "at most ";
    pl_def_refuse(c, call, "%s takes %s%d argument%s, not %d", call->text.at, least == most ? "" : bound, limit,
                  limit == 1 ? "" : "s", call->count);
}

/* The inputs of a call of a def or a cell, in the order of its declaration. */
static const int32_t *declared_inputs(pl_def_compiler *c, const pl_node *call, const pl_function *callee)
{
    check_count(c, call, (int)callee->arguments.count, (int)callee->arguments.count);
    const int32_t *given = pl_def_values(c, call, true);
    int32_t *ordered = pl_take_zeroed(&c->tracer->storage, int32_t, call->count);
    int positional = count_positional(call);
    for (int i = 0; i < call->count && !c->failed; i++) {
        const char *name = callee->arguments.at[i].name;
        int from = PL_MIN(i, positional);
        while (i >= positional && from < call->count && !pl_str_is(call->child[from]->text, name))
            from++;
        if (from == call->count)
            pl_def_refuse(c, call, "the argument '%s' of %s is missing", name, callee->name);
        else
            ordered[i] = given[from];
    }
    return ordered;
}

static int32_t compile_declared_call(pl_def_compiler *c, const pl_node *node, goal to, pl_symbol symbol)
{
    const pl_model *model = c->tracer->model;
    bool is_def = symbol.what == PL_IS_DEF;
    const int32_t *inputs = declared_inputs(c, node, &(is_def ? model->defs.at : model->cells.at)[symbol.index]);
    int32_t first_free = c->used;
    pl_instruction *made = produce(c, is_def ? PL_DO_DEF : PL_DO_CELL, node, to, inputs, node->count);
    made->what = symbol.index;
    made->b = PL_MAX(first_free, c->used);
    made->cache = pl_arena_zeroed(&c->tracer->storage, pl_call_cache_bytes(node->count));
    made->cache->next = made->cache;
    for (int i = 0; i < node->count; i++)
        pl_each(variable, &c->variables)
            made->cache->arguments[i].is_state |= variable->rebound && variable->place == inputs[i];
    for (int i = 0; i < node->count && !is_def && !c->failed; i++) {
        const pl_function *cell = &model->cells.at[symbol.index];
        bool computed = cell->arguments.at[i].kind == PL_ARG_CONST && inputs[i] >= 0;
        made->cache->arguments[i].use = computed ? pl_const_use_of(model, cell, i) : PL_CONST_CHOOSES;
    }
    return made->result;
}

static void check_native_call(pl_def_compiler *c, const pl_node *call, const pl_native_info *info)
{
    check_count(c, call, info->least, info->most);
    for (int i = count_positional(call); i < call->count && !info->on_tensors; i++)
        if (!info->keyword || i != info->most - 1 || !pl_str_is(call->child[i]->text, info->keyword))
            pl_def_refuse(c, call->child[i], "%s takes no argument '%s' here", info->name, call->child[i]->text.at);
}

/* The pointwise function that does the same to plain numbers, or -1. */
static int32_t plain_function(const pl_node *call)
{
    for (int fn = 0; fn < PL_FN_COUNT; fn++)
        if (pl_str_is(call->text, pl_fns[fn].name) && pl_fns[fn].inputs == call->count)
            return fn;
    return -1;
}

/* print(...) or assert. An assertion's message is not worked out if its condition is plain and holds. */
static int32_t compile_debug(pl_def_compiler *c, const pl_node *node, goal to, pl_native *native)
{
    int32_t result = pl_def_registers(c, 1);
    int32_t begin = pl_def_here(c);
    int32_t holds = -1;
    pl_def_add(c, PL_DO_DEBUG, node, result, NULL, 0);
    int32_t *inputs = pl_take(&c->tracer->storage, int32_t, node->count);
    for (int i = 0; i < node->count; i++) {
        inputs[i] = pl_def_value(c, node->child[i], PL_ANY_REGISTER, true);
        if (!i && native == pl_vm_assert) {
            holds = pl_def_here(c);
            pl_def_add(c, PL_DO_ASSUME, node, 0, inputs, 1)->what = true;
        }
    }
    pl_def_add(c, PL_DO_FUNCTION, node, result, inputs, node->count)->native = native;
    if (holds >= 0)
        c->tracer->code.at[holds].jump = pl_def_here(c) - holds;
    pl_def_add(c, PL_DO_END_DEBUG, node, 0, NULL, 0);
    c->tracer->code.at[begin].jump = pl_def_here(c) - begin;
    return produce(c, PL_DO_MOVE, node, to, &result, 1)->result;
}

/* Functions are not values, so a variable does not hide one: `top = top(k, scores, xs)` works. */
static int32_t compile_call(pl_def_compiler *c, const pl_node *node, goal to)
{
    pl_symbol symbol = pl_model_find(c->tracer->model, node->text);
    if (symbol.what == PL_IS_DEF || symbol.what == PL_IS_CELL)
        return compile_declared_call(c, node, to, symbol);
    const pl_native_info *info = pl_native_find(node->text);
    int32_t on_tensors = builtin(c, node->text.at);
    if (symbol.what != PL_UNDECLARED)
        pl_def_refuse(c, node, "'%s' is declared in the model, and not as a cell or a def", node->text.at);
    else if (info)
        check_native_call(c, node, info);
    else if (on_tensors < 0)
        refuse_unknown(c, node, "function");
    if (info && (info->native == pl_vm_print || info->native == pl_vm_assert))
        return compile_debug(c, node, to, info->native);
    pl_action action = pl_def_calls(c, node, "len") && node->count ? PL_DO_LEN : PL_DO_FUNCTION;
    if (pl_def_calls(c, node, "int"))
        action = PL_DO_INT;
    c->borrowed = action == PL_DO_LEN ? node->child[0] : NULL;
    const int32_t *inputs = pl_def_values(c, node, info && !info->on_tensors);
    pl_instruction *made = produce(c, action, node, to, inputs, node->count);
    made->native = info ? info->native : pl_vm_tensor_function(made);
    made->builtin = on_tensors;
    made->positional = count_positional(node);
    made->what = plain_function(node);
    return made->result;
}

static int32_t compile_expression(pl_def_compiler *c, const pl_node *node, goal to)
{
    switch (node->kind) {
    case PL_NODE_BOOL:
        return constant(c, pl_bool(node->number != 0));
    case PL_NODE_NUMBER:
        return constant(c, pl_written_number(node));
    case PL_NODE_STRING:
        return constant(c, pl_string(node->text));
    case PL_NODE_NAME:
        return compile_name(c, node, to);
    case PL_NODE_LIST:
        return compile_sequence(c, node, to, PL_LIST);
    case PL_NODE_TUPLE:
        return compile_sequence(c, node, to, PL_TUPLE);
    case PL_NODE_SLICE:
        return compile_sequence(c, node, to, PL_SLICE);
    case PL_NODE_RECORD:
        return compile_record(c, node, to);
    case PL_NODE_UNARY:
        return compile_unary(c, node, to);
    case PL_NODE_BINARY:
        return compile_binary(c, node, to);
    case PL_NODE_CHOICE:
        return compile_choice(c, node, to);
    case PL_NODE_CALL:
        return compile_call(c, node, to);
    case PL_NODE_KEYWORD:
        return compile_expression(c, node->child[0], to);
    case PL_NODE_FIELD:
        return compile_field(c, node, to);
    case PL_NODE_INDEX:
        return compile_index(c, node, to);
    case PL_NODE_COMPREHEND:
        return compile_comprehension(c, node, to);
    default:
        return constant(c, (pl_value){.kind = PL_NULL});
    }
}

int32_t pl_def_value(pl_def_compiler *c, const pl_node *node, int32_t into, bool keep)
{
    int32_t used = c->used;
    int32_t input = compile_expression(c, node, (goal){into, used, keep});
    if (into == PL_ANY_REGISTER)
        return input;
    if (input != into || input < 0)
        pl_def_add(c, PL_DO_MOVE, node, into, &input, 1);
    c->used = used;
    return into;
}
