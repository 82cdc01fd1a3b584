/* `assert` in a cell.
 *
 * A program computes only what its results need. So each assert that must wait for a run is chained to a hidden
 * variable, which branches merge like any other, and what the cell returns is made to depend on that. */
#include "model/cell/builtins.h"

#define CHAIN pl_str_of("(the asserts so far)")

void pl_asserts_begin(pl_compiler *c)
{
    pl_scope_set(c, &c->frame->scope, CHAIN, pl_term_number(c, 1));
}

static pl_term guarded(pl_compiler *c, pl_term value, pl_term condition, const char *message)
{
    struct pl_term *copy = pl_term_copy(c, pl_as_tensor(c, value));
    copy->ref = pl_ir_require(c->program, copy->ref, condition->ref, message);
    copy->unchecked = PL_NO_REF;
    return copy;
}

pl_term pl_assert(pl_compiler *c, const pl_term *arguments, int32_t count)
{
    if (count < 1 || count > 2 || (count == 2 && arguments[1]->kind != PL_TERM_TEXT))
        pl_reject(c, "in a cell, assert takes a condition, and perhaps a string");
    const char *message =
        count == 1 ? "this assert failed" : pl_phrase(c, "this assert failed: %.*s", PL_STR_ARG(arguments[1]->text));
    pl_term condition = arguments[0];
    if (condition->kind != PL_TERM_TENSOR && pl_is_true(c, condition))
        return pl_term_new(c, PL_TERM_NULL);
    if (condition->kind != PL_TERM_TENSOR && !c->program->block)
        pl_reject(c, "%s", message);
    pl_term wrong = pl_reduce(c, PL_REDUCE_MAX, pl_as_tensor(c, pl_do_not(c, &condition, 0)), PL_ALL_AXES, false);
    pl_term chain = guarded(c, pl_scope_find(&c->frame->scope, CHAIN), pl_do_not(c, &wrong, 0), pl_lasting(c, message));
    pl_scope_set(c, &c->frame->scope, CHAIN, chain);
    return pl_term_new(c, PL_TERM_NULL);
}

pl_term pl_after_asserts(pl_compiler *c, pl_term returned)
{
    pl_term chain = pl_scope_find(&c->frame->scope, CHAIN);
    if (chain->kind != PL_TERM_TENSOR)
        return returned;
    if (returned->kind == PL_TERM_TENSOR ? pl_size(returned) : pl_is_number(returned))
        return guarded(c, returned, chain, "an assert failed");
    if (!pl_is_sequence(returned))
        return returned;
    pl_descend(c);
    pl_spend(c, returned->count);
    pl_term *items = pl_take(&c->arena, pl_term, returned->count);
    for (int i = 0; i < returned->count; i++)
        items[i] = pl_after_asserts(c, returned->item[i]);
    c->depth--;
    return pl_term_group(c, returned->kind, items, returned->count);
}
