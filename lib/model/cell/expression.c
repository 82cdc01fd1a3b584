/* Evaluates the expressions in a cell. */
#include "model/cell/compiler.h"
#include "model/lang/constant.h"

static pl_term constant_term(pl_compiler *c, pl_value value)
{
    if (!pl_has_parts(value))
        return value.kind == PL_STRING ? pl_term_text(c, pl_value_text(value)) : pl_term_number(c, value.number);
    pl_spend(c, value.length);
    pl_term *items = pl_take(&c->arena, pl_term, value.length);
    for (uint32_t i = 0; i < value.length; i++)
        items[i] = constant_term(c, value.items[i]);
    return pl_term_group(c, value.kind == PL_LIST ? PL_TERM_LIST : PL_TERM_TUPLE, items, value.length);
}

static pl_term global(pl_compiler *c, pl_str name)
{
    pl_value constant;
    if (pl_model_constant(c->model, name, &constant))
        return constant_term(c, constant);
    pl_symbol symbol = pl_model_find(c->model, name);
    if (symbol.what == PL_IS_VOCAB)
        return pl_term_vocab(c, symbol.index);
    if (symbol.what == PL_IS_PARAM)
        return pl_term_param(c, symbol.index);
    if (symbol.what == PL_UNDECLARED && pl_str_is(name, "training"))
        return pl_term_number(c, c->training);
    if (symbol.what == PL_UNDECLARED && pl_str_is(name, "epoch")) {
        struct pl_term *epoch = pl_term_tensor(c, pl_ir_epoch(c->program), NULL);
        epoch->wholeness = PL_PLAIN;
        return epoch;
    }
    if (symbol.what != PL_UNDECLARED || pl_builtin_find(c->registry, name) >= 0)
        pl_reject(c, "'%s' is a function, and can only be called", name.at);
    pl_reject_unknown(c, "name", name, "");
}

static pl_term variable(pl_compiler *c, pl_str name)
{
    pl_term value = pl_scope_find(&c->frame->scope, name);
    if (value && value->kind == PL_TERM_CLASH)
        pl_reject(c, "'%s' cannot be used here: %s", name.at, value->text.at);
    return value ? value : global(c, name);
}

static pl_term *children(pl_compiler *c, const pl_node *node)
{
    pl_term *values = pl_take(&c->arena, pl_term, node->count);
    for (int i = 0; i < node->count; i++)
        values[i] = pl_evaluate(c, node->child[i]);
    return values;
}

static _Noreturn void reject_record(pl_compiler *c)
{
    pl_reject(c, "a cell has no records; use them in a def");
}

/* The cell that a call names, or -1 for a built-in function. */
static int32_t callee(pl_compiler *c, pl_str name)
{
    pl_symbol symbol = pl_model_find(c->model, name);
    if (symbol.what == PL_IS_CELL)
        return symbol.index;
    if (symbol.what == PL_IS_DEF)
        pl_reject(c, "a cell cannot call the def '%s'", name.at);
    if (pl_builtin_find(c->registry, name) >= 0 || pl_str_is(name, "assert") || pl_str_is(name, "print"))
        return -1;
    if (pl_str_is(name, "{}"))
        reject_record(c);
    pl_reject_unknown(c, "function", name, "; if a plug-in provides it, give --plugin FILE");
}

static pl_term call(pl_compiler *c, const pl_node *node)
{
    int32_t cell = callee(c, node->text);
    if (cell < 0 && pl_str_is(node->text, "print") && pl_builtin_find(c->registry, node->text) < 0)
        return pl_print(c, node);
    pl_term *arguments = children(c, node);
    if (cell < 0 && pl_str_is(node->text, "assert"))
        return pl_assert(c, arguments, node->count);
    return cell >= 0 ? pl_inline_cell(c, cell, arguments, node->count)
                     : pl_call_named(c, node->text.at, arguments, node->count);
}

static pl_term evaluate_arm(pl_compiler *c, const void *expression)
{
    return pl_evaluate(c, expression);
}

static pl_term choice(pl_compiler *c, const pl_node *node)
{
    pl_term condition = pl_evaluate(c, node->child[0]);
    if (condition->kind == PL_TERM_TENSOR)
        return pl_branch(c, condition, evaluate_arm, node->child[1], node->child[2]);
    return pl_evaluate(c, node->child[pl_is_true(c, condition) ? 1 : 2]);
}

typedef struct {
    pl_term known;
    const pl_node *expression;
} side;

static pl_term side_arm(pl_compiler *c, const void *context)
{
    const side *chosen = context;
    return chosen->known ? chosen->known : pl_evaluate(c, chosen->expression);
}

/* Computing both sides is faster than a branch, but `k < n and x[k]` must not index where the left side says no. */
static pl_term logic(pl_compiler *c, const pl_node *node)
{
    bool is_or = pl_str_is(node->text, "or");
    pl_term left = pl_evaluate(c, node->child[0]);
    if (left->kind != PL_TERM_TENSOR)
        return pl_is_true(c, left) == is_or ? left : pl_evaluate(c, node->child[1]);
    if (!pl_rank(left) && pl_node_holds(node->child[1], PL_NODE_INDEX)) {
        side sides[] = {{.known = left}, {.expression = node->child[1]}};
        return pl_branch(c, left, side_arm, &sides[!is_or], &sides[is_or]);
    }
    return pl_call_named(c, node->text.at, (pl_term[]){left, pl_evaluate(c, node->child[1])}, 2);
}

static pl_term field(pl_compiler *c, const pl_node *node)
{
    pl_term owner = pl_evaluate(c, node->child[0]);
    if (pl_str_is(node->text, "T"))
        return pl_call_named(c, "transpose", &owner, 1);
    if (!pl_str_is(node->text, "shape"))
        pl_reject(c, "a tensor has the fields T and shape, but not '%s'", node->text.at);
    owner = pl_as_tensor(c, owner);
    pl_term *sizes = pl_take(&c->arena, pl_term, pl_rank(owner));
    for (int axis = 0; axis < pl_rank(owner); axis++)
        sizes[axis] = pl_term_length(c, owner, axis);
    return pl_term_group(c, PL_TERM_TUPLE, sizes, pl_rank(owner));
}

typedef struct link {
    pl_term item;
    const struct link *earlier;
} link;

/* Runs the comprehension's clauses from `clause` on. Returns the chain of its items, with the last one first. */
static const link *gather(pl_compiler *c, const pl_node *node, int clause, const link *chain)
{
    if (clause == node->count) {
        link *last = pl_take(&c->arena, link, 1);
        *last = (link){pl_evaluate(c, node->child[0]), chain};
        return last;
    }
    const pl_node *loop = node->child[clause];
    pl_term items = pl_as_sequence(c, pl_evaluate(c, loop->child[1]));
    pl_descend(c);
    for (int i = 0; i < items->count; i++) {
        pl_assign(c, loop->child[0], items->item[i]);
        if (loop->child[2]->kind == PL_NODE_NULL || pl_is_true(c, pl_evaluate(c, loop->child[2])))
            chain = gather(c, node, clause + 1, chain);
    }
    c->depth--;
    return chain;
}

static pl_term comprehend(pl_compiler *c, const pl_node *node)
{
    pl_scope outside = pl_scope_copy(c, &c->frame->scope);
    const link *chain = gather(c, node, 1, NULL);
    c->frame->scope = outside;
    int count = 0;
    for (const link *at = chain; at; at = at->earlier)
        count++;
    pl_term *items = pl_take(&c->arena, pl_term, count);
    for (int i = count; chain; chain = chain->earlier)
        items[--i] = chain->item;
    return pl_term_group(c, PL_TERM_LIST, items, count);
}

static pl_term group(pl_compiler *c, pl_term_kind kind, const pl_node *node)
{
    struct pl_term *term = pl_term_group(c, kind, children(c, node), node->count);
    if (kind == PL_TERM_KEYWORD)
        term->text = node->text;
    return term;
}

static pl_term evaluate(pl_compiler *c, const pl_node *node)
{
    switch (node->kind) {
    case PL_NODE_NULL:
        return pl_term_new(c, PL_TERM_NULL);
    case PL_NODE_BOOL:
    case PL_NODE_NUMBER:
        return pl_term_number(c, node->number);
    case PL_NODE_STRING:
        return pl_term_text(c, node->text);
    case PL_NODE_NAME:
        return variable(c, node->text);
    case PL_NODE_LIST:
        return group(c, PL_TERM_LIST, node);
    case PL_NODE_TUPLE:
        return group(c, PL_TERM_TUPLE, node);
    case PL_NODE_SLICE:
        return group(c, PL_TERM_SLICE, node);
    case PL_NODE_KEYWORD:
        return group(c, PL_TERM_KEYWORD, node);
    case PL_NODE_UNARY:
        return pl_call_named(c, pl_str_is(node->text, "-") ? "neg" : "not", children(c, node), 1);
    case PL_NODE_BINARY:
        if (pl_str_is(node->text, "and") || pl_str_is(node->text, "or"))
            return logic(c, node);
        return pl_call_named(c, node->text.at, children(c, node), 2);
    case PL_NODE_INDEX:
        return pl_call_named(c, "[]", children(c, node), node->count);
    case PL_NODE_CHOICE:
        return choice(c, node);
    case PL_NODE_CALL:
        return call(c, node);
    case PL_NODE_FIELD:
        return field(c, node);
    case PL_NODE_COMPREHEND:
        return comprehend(c, node);
    default:
        reject_record(c);
    }
}

pl_term pl_evaluate(pl_compiler *c, const pl_node *expression)
{
    pl_span outer = c->program->at;
    if (expression->at.line)
        c->program->at = expression->at;
    pl_spend(c, 1);
    pl_descend(c);
    pl_term value = evaluate(c, expression);
    c->depth--;
    c->program->at = outer;
    return value;
}

static void declare_targets(pl_compiler *c, const pl_node *node, bool is_target)
{
    if (is_target && node->kind == PL_NODE_NAME)
        pl_scope_set(c, &c->frame->scope, node->text, pl_term_new(c, PL_TERM_NULL));
    bool assigns = node->kind == PL_NODE_ASSIGN || node->kind == PL_NODE_FOR || node->kind == PL_NODE_CLAUSE;
    for (int i = 0; i < node->count; i++)
        declare_targets(c, node->child[i], is_target || (assigns && i == 0));
}

/* Code that the model's constants switch off may name what is absent, such as a plug-in's operations. */
static void look_up_names(pl_compiler *c, const pl_node *node)
{
    pl_value condition;
    pl_error not_constant;
    bool settled = (node->kind == PL_NODE_IF || node->kind == PL_NODE_CHOICE) &&
                   pl_constant_value(c->model, node->child[0], &c->arena, &condition, &not_constant);
    c->program->at = node->at;
    if (node->kind == PL_NODE_NAME)
        variable(c, node->text);
    if (node->kind == PL_NODE_CALL)
        callee(c, node->text);
    for (int i = 0; i < node->count && !settled; i++)
        look_up_names(c, node->child[i]);
    if (settled && condition.kind == PL_NUMBER)
        look_up_names(c, node->child[condition.number != 0 ? 1 : 2]);
}

void pl_check_names(pl_compiler *c, const pl_function *cell)
{
    c->frame = pl_take_zeroed(&c->arena, pl_frame, 1);
    c->frame->cell = cell;
    pl_each(size, &cell->sizes)
        pl_scope_set(c, &c->frame->scope, pl_str_of(size->name), pl_term_new(c, PL_TERM_NULL));
    pl_each(argument, &cell->arguments)
        pl_scope_set(c, &c->frame->scope, pl_str_of(argument->name), pl_term_new(c, PL_TERM_NULL));
    pl_each(argument, &cell->arguments)
        if (argument->shape)
            look_up_names(c, argument->shape);
    declare_targets(c, cell->body, false);
    look_up_names(c, cell->body);
    if (cell->grad_body) {
        declare_targets(c, cell->grad_names, true);
        declare_targets(c, cell->grad_body, false);
        look_up_names(c, cell->grad_body);
    }
    c->frame = NULL;
}
