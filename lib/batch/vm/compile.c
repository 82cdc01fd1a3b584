/* Compiles the statements of defs. */
#include "batch/vm/compiler.h"
#include "batch/vm/vm.h"

#include <stdarg.h>
#include <stdio.h>

void pl_def_refuse(pl_def_compiler *c, const pl_node *node, const char *format, ...)
{
    if (c->failed)
        return;
    c->failed = true;
    *c->err = (pl_error){0};
    va_list args;
    va_start(args, format);
    vsnprintf(c->err->text, sizeof c->err->text, format, args);
    va_end(args);
    pl_source_locate(&c->tracer->model->source, node->at, c->err);
}

int32_t pl_def_registers(pl_def_compiler *c, int count)
{
    c->used += count;
    c->most = PL_MAX(c->most, c->used);
    return c->used - count;
}

pl_def_variable *pl_def_find(pl_def_compiler *c, pl_str name)
{
    for (size_t i = c->variables.count; i--;)
        if (pl_str_equal(c->variables.at[i].name, name))
            return &c->variables.at[i];
    return NULL;
}

void pl_def_declare(pl_def_compiler *c, const pl_node *target, size_t scope)
{
    for (int i = 0; i < target->count; i++)
        pl_def_declare(c, target->child[i], scope);
    if (target->kind != PL_NODE_NAME)
        return;
    pl_def_variable *known = pl_def_find(c, target->text);
    if (known && known >= c->variables.at + scope)
        known->rebound = true;
    else
        pl_push(&c->variables, (pl_def_variable){.name = target->text, .place = pl_def_registers(c, 1)});
}

pl_instruction *pl_def_add(pl_def_compiler *c, pl_action action, const pl_node *node, int32_t result,
                           const int32_t *inputs, int count)
{
    int32_t *copy = pl_take_zeroed(&c->tracer->storage, int32_t, PL_MAX(count, 2));
    for (int i = 0; i < count; i++)
        copy[i] = inputs[i];
    pl_push(&c->tracer->code, (pl_instruction){.action = action,
                                               .result = result,
                                               .a = copy[0],
                                               .b = copy[1],
                                               .count = count,
                                               .inputs = copy,
                                               .node = node,
                                               .builtin = -1,
                                               .positional = count,
                                               .recipe = -1});
    return &pl_last(&c->tracer->code);
}

static const pl_node *leaf(pl_def_compiler *c, pl_node_kind kind, pl_span at, double number)
{
    pl_node *node = pl_take(&c->tracer->storage, pl_node, 1);
    *node = (pl_node){.kind = kind, .at = at, .number = number};
    return node;
}

void pl_def_share(pl_def_compiler *c, const pl_def_variable *variable, const pl_node *node)
{
    if (variable->sole)
        pl_def_value(c, leaf(c, PL_NODE_NULL, node->at, 0), variable->sole, true);
}

static void link_last(pl_def_compiler *c, int32_t *chain)
{
    pl_last(&c->tracer->code).jump = *chain;
    *chain = pl_def_here(c) - 1;
}

void pl_def_jump(pl_def_compiler *c, const pl_node *node, int32_t *chain)
{
    pl_def_add(c, PL_DO_JUMP, node, 0, NULL, 0);
    link_last(c, chain);
}

void pl_def_land(pl_def_compiler *c, int32_t chain)
{
    while (chain != PL_NO_JUMPS) {
        int32_t earlier = c->tracer->code.at[chain].jump;
        c->tracer->code.at[chain].jump = pl_def_here(c) - chain;
        chain = earlier;
    }
}

void pl_def_branch(pl_def_compiler *c, const pl_node *condition, bool when, int32_t *chain)
{
    bool is_or = condition->kind == PL_NODE_BINARY && pl_str_is(condition->text, "or");
    bool is_and = condition->kind == PL_NODE_BINARY && pl_str_is(condition->text, "and");
    if (condition->kind == PL_NODE_UNARY && pl_str_is(condition->text, "not")) {
        pl_def_branch(c, condition->child[0], !when, chain);
    } else if (is_or || is_and) {
        int32_t settled = PL_NO_JUMPS;
        pl_def_branch(c, condition->child[0], is_or, when == is_or ? chain : &settled);
        pl_def_branch(c, condition->child[1], when, chain);
        pl_def_land(c, settled);
    } else {
        int32_t used = c->used;
        c->borrowed = condition;
        int32_t input = pl_def_value(c, condition, PL_ANY_REGISTER, true);
        if (condition->kind == PL_NODE_BINARY && input >= 0 && !c->failed)
            pl_last(&c->tracer->code).fused = true;
        pl_def_add(c, PL_DO_BRANCH, condition, 0, &input, 1)->what = when;
        link_last(c, chain);
        c->used = used;
    }
}

/* Where a target's value goes first: into its variable, or into a temporary to be unpacked. */
static int32_t place_of(pl_def_compiler *c, const pl_node *target)
{
    return target->kind == PL_NODE_NAME ? pl_def_find(c, target->text)->place : pl_def_registers(c, 1);
}

/* Finishes an assignment whose value is in `input`. */
static void bind(pl_def_compiler *c, const pl_node *target, int32_t input)
{
    if (target->kind == PL_NODE_NAME) {
        pl_def_variable *variable = pl_def_find(c, target->text);
        variable->assigned = true;
        pl_def_share(c, variable, target);
        if (variable->place != input)
            pl_def_add(c, PL_DO_MOVE, target, variable->place, &input, 1);
        return;
    }
    int32_t *places = pl_take(&c->tracer->storage, int32_t, target->count);
    for (int i = 0; i < target->count; i++)
        places[i] = place_of(c, target->child[i]);
    pl_def_add(c, PL_DO_UNPACK, target, 0, places, target->count)->a = input;
    for (int i = 0; i < target->count; i++)
        bind(c, target->child[i], places[i]);
}

static bool is_slice(const pl_node *node)
{
    return node->kind == PL_NODE_INDEX && node->count == 2 && node->child[1]->kind == PL_NODE_SLICE;
}

/* In `xs = xs + [x]`, `xs = xs[a:b]` or `xs = xs[a:b] + [x]`, the second xs. Otherwise NULL. */
static const pl_node *own_list(const pl_node *target, const pl_node *value)
{
    const pl_node *list = pl_def_appends(value) ? value->child[0] : value;
    list = is_slice(list) ? list->child[0] : list;
    bool same = target->kind == PL_NODE_NAME && list->kind == PL_NODE_NAME && pl_str_equal(list->text, target->text);
    return same && list != value ? list : NULL;
}

/* A list that is used as a stack would be copied by each push after a pop, in case something still sees the old top.
 * So its variable has a `sole` register, which says that nothing does: the push that copies sets it, and any use
 * that could keep a view of the list clears it. */
static void compile_assignment(pl_def_compiler *c, const pl_node *target, const pl_node *value)
{
    c->borrowed = own_list(target, value);
    if (c->borrowed) {
        pl_def_value(c, value, place_of(c, target), true);
        if (pl_def_appends(value))
            pl_last(&c->tracer->code).what = pl_def_find(c, target->text)->sole;
    } else if (target->kind == PL_NODE_NAME) {
        bind(c, target, pl_def_value(c, value, place_of(c, target), true));
    } else if (value->kind == PL_NODE_TUPLE && value->count == target->count) {
        int32_t first = pl_def_registers(c, value->count);
        for (int i = 0; i < value->count; i++)
            pl_def_value(c, value->child[i], first + i, true);
        for (int i = 0; i < value->count; i++)
            bind(c, target->child[i], first + i);
    } else {
        c->borrowed = is_slice(value) ? value->child[0] : NULL;
        int32_t input = pl_def_value(c, value, PL_ANY_REGISTER, true);
        if (value->kind == PL_NODE_CALL && !c->failed)
            pl_last(&c->tracer->code).fused = true;
        bind(c, target, input);
    }
}

static void compile_source(pl_def_compiler *c, const pl_node *sequence, int32_t state)
{
    int32_t used = c->used;
    if (pl_def_calls(c, sequence, "range") && sequence->count >= 1 && sequence->count <= 3) {
        pl_def_add(c, PL_DO_RANGE, sequence, state, pl_def_values(c, sequence, true), sequence->count);
    } else {
        int32_t input = pl_def_value(c, sequence, PL_ANY_REGISTER, true);
        pl_def_add(c, PL_DO_EACH, sequence, state, &input, 1);
    }
    c->used = used;
}

pl_def_loop pl_def_loop_over(pl_def_compiler *c, const pl_node *target, const pl_node *sequence)
{
    bool counts = target->count == 2 && sequence->count == 1 && pl_def_calls(c, sequence, "enumerate");
    bool zips = target->count > 1 && sequence->count == target->count && pl_def_calls(c, sequence, "zip");
    pl_def_loop loop = {.target = target, .sources = counts || zips ? target->count : 1, .entry = PL_NO_JUMPS};
    loop.state = pl_def_registers(c, loop.sources * PL_LOOP_REGISTERS);
    if (counts) {
        int32_t no_end = pl_def_value(c, leaf(c, PL_NODE_NUMBER, sequence->at, UINT32_MAX), PL_ANY_REGISTER, true);
        pl_def_add(c, PL_DO_RANGE, sequence, loop.state, &no_end, 1);
    }
    for (int i = counts; i < loop.sources; i++)
        compile_source(c, loop.sources > 1 ? sequence->child[i - counts] : sequence,
                       loop.state + i * PL_LOOP_REGISTERS);
    pl_def_jump(c, sequence, &loop.entry);
    return loop;
}

void pl_def_loop_begin(pl_def_compiler *c, pl_def_loop *loop)
{
    loop->body = pl_def_here(c);
    loop->item = loop->sources > 1 ? pl_def_registers(c, loop->sources) : place_of(c, loop->target);
    for (int i = 0; i < loop->sources; i++)
        bind(c, loop->sources > 1 ? loop->target->child[i] : loop->target, loop->item + i);
}

void pl_def_loop_end(pl_def_compiler *c, const pl_def_loop *loop)
{
    int32_t end = PL_NO_JUMPS;
    pl_def_land(c, loop->entry);
    for (int i = 0; i < loop->sources; i++) {
        bool last = i + 1 == loop->sources;
        int32_t state = loop->state + i * PL_LOOP_REGISTERS;
        int32_t jump = last ? loop->body - pl_def_here(c) : 2;
        pl_def_add(c, PL_DO_NEXT, loop->target, loop->item + i, &state, 1)->jump = jump;
        if (!last)
            pl_def_jump(c, loop->target, &end);
    }
    pl_def_land(c, end);
}

/* Knowing which variables are surely assigned spares most reads a check. */
static bool *note_assigned(pl_def_compiler *c)
{
    bool *assigned = pl_take(&c->tracer->storage, bool, c->variables.count);
    for (size_t i = 0; i < c->variables.count; i++)
        assigned[i] = c->variables.at[i].assigned;
    return assigned;
}

static void restore_assigned(pl_def_compiler *c, const bool *assigned)
{
    for (size_t i = 0; i < c->variables.count; i++)
        c->variables.at[i].assigned = assigned[i];
}

static void compile_statement(pl_def_compiler *c, const pl_node *node);

static void compile_if(pl_def_compiler *c, const pl_node *node)
{
    int32_t otherwise = PL_NO_JUMPS;
    int32_t end = PL_NO_JUMPS;
    pl_def_branch(c, node->child[0], false, &otherwise);
    const bool *before = note_assigned(c);
    compile_statement(c, node->child[1]);
    const bool *after_first = note_assigned(c);
    restore_assigned(c, before);
    if (node->child[2]->count)
        pl_def_jump(c, node, &end);
    pl_def_land(c, otherwise);
    compile_statement(c, node->child[2]);
    pl_def_land(c, end);
    for (size_t i = 0; i < c->variables.count; i++)
        c->variables.at[i].assigned &= after_first[i];
}

static void land_exits(pl_def_compiler *c, size_t first, bool leaving)
{
    for (size_t i = first; i < c->exits.count; i++)
        if (c->exits.at[i].leaves == leaving)
            pl_def_land(c, c->exits.at[i].from);
}

static void compile_loop(pl_def_compiler *c, const pl_node *node)
{
    const bool *before = note_assigned(c);
    size_t first_exit = c->exits.count;
    if (node->kind == PL_NODE_FOR) {
        pl_def_loop loop = pl_def_loop_over(c, node->child[0], node->child[1]);
        pl_def_loop_begin(c, &loop);
        compile_statement(c, node->child[2]);
        land_exits(c, first_exit, false);
        pl_def_loop_end(c, &loop);
    } else {
        int32_t start = pl_def_here(c);
        int32_t end = PL_NO_JUMPS;
        pl_def_branch(c, node->child[0], false, &end);
        compile_statement(c, node->child[1]);
        land_exits(c, first_exit, false);
        int32_t back = start - pl_def_here(c);
        pl_def_add(c, PL_DO_WHILE, node, 0, NULL, 0)->jump = back;
        pl_def_land(c, end);
    }
    land_exits(c, first_exit, true);
    c->exits.count = first_exit;
    restore_assigned(c, before);
}

static void compile_exit(pl_def_compiler *c, const pl_node *node)
{
    pl_def_exit way_out = {PL_NO_JUMPS, node->kind == PL_NODE_BREAK};
    pl_def_jump(c, node, &way_out.from);
    pl_push(&c->exits, way_out);
}

static void compile_emit(pl_def_compiler *c, const pl_node *node, pl_emit_kind kind)
{
    pl_instruction *made = pl_def_add(c, PL_DO_EMIT, node, 0, pl_def_values(c, node, true), 1);
    made->what = (int32_t)node->number;
    made->b = (int32_t)kind;
}

static void compile_return(pl_def_compiler *c, const pl_node *value)
{
    if (value->kind == PL_NODE_TUPLE) {
        pl_def_add(c, PL_DO_RETURN_TUPLE, value, 0, pl_def_values(c, value, true), value->count);
    } else {
        int32_t input = pl_def_value(c, value, PL_ANY_REGISTER, true);
        pl_def_add(c, PL_DO_RETURN, value, 0, &input, 1);
    }
}

static void compile_statement(pl_def_compiler *c, const pl_node *node)
{
    int32_t used = c->used;
    switch (node->kind) {
    case PL_NODE_BLOCK:
        for (int i = 0; i < node->count; i++)
            compile_statement(c, node->child[i]);
        break;
    case PL_NODE_ASSIGN:
        compile_assignment(c, node->child[0], node->child[1]);
        break;
    case PL_NODE_IF:
        compile_if(c, node);
        break;
    case PL_NODE_FOR:
    case PL_NODE_WHILE:
        compile_loop(c, node);
        break;
    case PL_NODE_BREAK:
    case PL_NODE_CONTINUE:
        compile_exit(c, node);
        break;
    case PL_NODE_RETURN:
        compile_return(c, node->child[0]);
        break;
    case PL_NODE_OUTPUT:
        compile_emit(c, node, PL_EMIT_TENSOR);
        break;
    case PL_NODE_METRIC:
        compile_emit(c, node, PL_EMIT_METRIC);
        break;
    case PL_NODE_LOSS:
        compile_emit(c, node, PL_EMIT_LOSS);
        break;
    default:
        pl_def_values(c, node, true);
    }
    c->used = used;
}

/* As in Python, a name that is assigned anywhere in a def is a variable in all of it. */
static void declare_assigned(pl_def_compiler *c, const pl_node *node)
{
    if (node->kind == PL_NODE_ASSIGN || node->kind == PL_NODE_FOR)
        pl_def_declare(c, node->child[0], 0);
    const pl_node *list = node->kind == PL_NODE_ASSIGN ? own_list(node->child[0], node->child[1]) : NULL;
    bool pops = list && !(pl_def_appends(node->child[1]) && node->child[1]->child[0] == list);
    if (pops && !pl_def_find(c, list->text)->sole)
        pl_def_find(c, list->text)->sole = pl_def_registers(c, 1);
    for (int i = 0; i < node->count; i++)
        declare_assigned(c, node->child[i]);
}

static void add_argument(pl_def_compiler *c, const char *name)
{
    pl_push(&c->variables, (pl_def_variable){pl_str_of(name), pl_def_registers(c, 1), .assigned = true});
}

/* Runs `body`, if there is one, and then returns `result`. Ends the compiler's life. */
static bool compile_routine(pl_def_compiler *c, const pl_node *body, const pl_node *result)
{
    pl_routine routine = {.entry = pl_def_here(c)};
    if (body)
        declare_assigned(c, body);
    routine.variables = c->used;
    if (body)
        compile_statement(c, body);
    compile_return(c, result);
    routine.registers = c->most;
    bool reads_unset = false;
    for (size_t i = (size_t)routine.entry; i < c->tracer->code.count; i++)
        reads_unset |= c->tracer->code.at[i].action == PL_DO_CHECK;
    pl_each(variable, &c->variables)
        reads_unset |= variable->sole != 0;
    routine.variables = reads_unset ? routine.variables : 0;
    pl_push(&c->tracer->routines, routine);
    pl_release(&c->variables);
    pl_release(&c->exits);
    return !c->failed;
}

static bool compile_def(pl_tracer *tracer, const pl_function *def, pl_error *err)
{
    pl_def_compiler c = {.tracer = tracer, .err = err};
    pl_each(argument, &def->arguments)
        add_argument(&c, argument->name);
    return compile_routine(&c, def->body, leaf(&c, PL_NODE_NULL, def->at, 0));
}

static bool find_main(pl_tracer *tracer, pl_error *err)
{
    pl_symbol symbol = pl_model_find(tracer->model, pl_str_of("main"));
    tracer->main = symbol.index;
    if (symbol.what != PL_IS_DEF)
        return pl_fail(err, "%s: the model has no 'def main(example)'", tracer->model->source.files.at[0].name);
    const pl_function *entry = &tracer->model->defs.at[symbol.index];
    return entry->arguments.count == 1 ||
           pl_fail_at(err, &tracer->model->source, entry->at, "main takes one argument, the example");
}

pl_tracer *pl_tracer_new(pl_registry *registry, pl_error *err)
{
    pl_tracer *tracer = pl_new(pl_tracer, 1);
    tracer->registry = registry;
    tracer->model = registry->model;
    tracer->index_builtin = pl_builtin_find(registry, pl_str_of("[]"));
    tracer->stack_builtin = pl_builtin_find(registry, pl_str_of("stack"));
    tracer->add_builtin = pl_builtin_find(registry, pl_str_of("+"));
    tracer->len_builtin = pl_builtin_find(registry, pl_str_of("len"));
    bool ok = find_main(tracer, err);
    pl_each(def, &tracer->model->defs)
        ok = ok && compile_def(tracer, def, err);
    if (ok)
        return tracer;
    pl_tracer_free(tracer);
    return NULL;
}

int32_t pl_tracer_add_expression(pl_tracer *tracer, const char *text, pl_error *err)
{
    const pl_node *expression = pl_expression_from_text("expression", text, &tracer->storage, err);
    if (!expression)
        return -1;
    pl_def_compiler c = {.tracer = tracer, .err = err};
    add_argument(&c, "example");
    return compile_routine(&c, NULL, expression) ? (int32_t)tracer->routines.count - 1 : -1;
}

bool pl_tracer_truncates(const pl_tracer *tracer)
{
    pl_each(instruction, &tracer->code)
        if (instruction->native == pl_vm_truncate)
            return true;
    return false;
}

void pl_tracer_free(pl_tracer *tracer)
{
    if (!tracer)
        return;
    pl_each(instruction, &tracer->code)
        pl_release(&instruction->parts);
    pl_release(&tracer->code);
    pl_release(&tracer->constants);
    pl_release(&tracer->routines);
    pl_arena_free(&tracer->storage);
    free(tracer);
}
