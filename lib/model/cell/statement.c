/* Runs the statements in a cell.
 *
 * What is left to do is kept as data, so that a computed `if` with a `return` or a `break` in it can compile the rest
 * of the body inside each branch that goes on. */
#include "model/cell/compiler.h"

typedef struct rest {
    const pl_node *node; /* a BLOCK, FOR or WHILE; NULL when nothing is left */
    int32_t next;        /* statement or item */
    pl_term items;
    const struct rest *outer;
} rest;

static pl_term run(pl_compiler *c, const void *start);

void pl_assign(pl_compiler *c, const pl_node *target, pl_term value)
{
    pl_spend(c, 1);
    if (target->kind == PL_NODE_NAME) {
        pl_scope_set(c, &c->frame->scope, target->text, value);
        return;
    }
    int64_t count = pl_rank(value) ? pl_length(value, 0) : value->count;
    if (count != target->count)
        pl_reject(c, "cannot unpack %s into %d names", pl_show(c, value), target->count);
    pl_term items = pl_as_sequence(c, value);
    for (int i = 0; i < target->count; i++)
        pl_assign(c, target->child[i], items->item[i]);
}

bool pl_node_holds(const pl_node *node, pl_node_kind kind)
{
    bool found = node->kind == kind;
    for (int i = 0; !found && i < node->count; i++)
        found = pl_node_holds(node->child[i], kind);
    return found;
}

static rest enter(pl_compiler *c, const pl_node *node, pl_term items, rest outer)
{
    rest *kept = pl_take(&c->arena, rest, 1);
    *kept = outer;
    return (rest){.node = node, .items = items, .outer = kept};
}

/* The loop that a `break` or `continue` belongs to. */
static rest innermost_loop(pl_compiler *c, rest todo)
{
    while (todo.node && todo.node->kind == PL_NODE_BLOCK)
        todo = *todo.outer;
    if (!todo.node)
        pl_reject(c, "this is not inside a loop");
    return todo;
}

static rest next_turn(pl_compiler *c, rest loop)
{
    const pl_node *node = loop.node;
    c->program->at = node->at;
    if (loop.items ? loop.next == loop.items->count : !pl_is_true(c, pl_evaluate(c, node->child[0])))
        return *loop.outer;
    if (loop.items)
        pl_assign(c, node->child[0], loop.items->item[loop.next++]);
    return enter(c, node->child[node->count - 1], NULL, loop);
}

/* Sets `*todo` to what follows the statement. Returns the cell's result if the statement settles it. */
static pl_term run_if(pl_compiler *c, const pl_node *node, rest *todo)
{
    pl_term condition = pl_evaluate(c, node->child[0]);
    if (condition->kind != PL_TERM_TENSOR) {
        *todo = enter(c, node->child[pl_is_true(c, condition) ? 1 : 2], NULL, *todo);
        return NULL;
    }
    rest inside = {0};
    if (pl_node_holds(node, PL_NODE_RETURN) || pl_node_holds(node, PL_NODE_BREAK) ||
        pl_node_holds(node, PL_NODE_CONTINUE)) {
        inside = *todo;
        *todo = (rest){0};
    }
    rest arms[] = {enter(c, node->child[1], NULL, inside), enter(c, node->child[2], NULL, inside)};
    return pl_branch(c, condition, run, &arms[0], &arms[1]);
}

static pl_term run_statement(pl_compiler *c, const pl_node *node, rest *todo)
{
    c->program->at = node->at;
    switch (node->kind) {
    case PL_NODE_RETURN:
        return pl_after_asserts(c, pl_evaluate(c, node->child[0]));
    case PL_NODE_IF:
        return run_if(c, node, todo);
    case PL_NODE_EXPRESSION:
        pl_evaluate(c, node->child[0]);
        return NULL;
    case PL_NODE_ASSIGN:
        pl_assign(c, node->child[0], pl_evaluate(c, node->child[1]));
        return NULL;
    case PL_NODE_FOR:
        *todo = enter(c, node, pl_as_sequence(c, pl_evaluate(c, node->child[1])), *todo);
        return NULL;
    case PL_NODE_BLOCK:
    case PL_NODE_WHILE:
        *todo = enter(c, node, NULL, *todo);
        return NULL;
    case PL_NODE_BREAK:
        *todo = *innermost_loop(c, *todo).outer;
        return NULL;
    case PL_NODE_CONTINUE:
        *todo = innermost_loop(c, *todo);
        return NULL;
    default:
        pl_reject(c, "output, loss and metric belong in a def; return the value from the cell");
    }
}

static pl_term run(pl_compiler *c, const void *start)
{
    rest todo = *(const rest *)start;
    pl_term result = NULL;
    while (todo.node && !result) {
        pl_spend(c, 1);
        if (todo.node->kind != PL_NODE_BLOCK)
            todo = next_turn(c, todo);
        else if (todo.next == todo.node->count)
            todo = *todo.outer;
        else
            result = run_statement(c, todo.node->child[todo.next++], &todo);
    }
    return result;
}

pl_term pl_execute(pl_compiler *c, const pl_node *block)
{
    rest start = enter(c, block, NULL, (rest){0});
    return run(c, &start);
}
