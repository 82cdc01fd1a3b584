/* A cell's variables, and how they come together again after a computed `if`. */
#include "model/cell/compiler.h"

static pl_local *local_named(const pl_scope *scope, pl_str name)
{
    for (int i = 0; i < scope->count; i++)
        if (pl_str_equal(scope->at[i].name, name))
            return &scope->at[i];
    return NULL;
}

pl_term pl_scope_find(const pl_scope *scope, pl_str name)
{
    const pl_local *local = local_named(scope, name);
    return local ? local->value : NULL;
}

pl_scope pl_scope_copy(pl_compiler *c, const pl_scope *scope)
{
    pl_scope copy = {.count = scope->count, .capacity = scope->count + scope->count / 2 + 8};
    pl_spend(c, scope->count / 8);
    copy.at = pl_take(&c->arena, pl_local, copy.capacity);
    for (int i = 0; i < scope->count; i++)
        copy.at[i] = scope->at[i];
    return copy;
}

void pl_scope_set(pl_compiler *c, pl_scope *scope, pl_str name, pl_term value)
{
    pl_local *local = local_named(scope, name);
    if (!local && scope->count == scope->capacity)
        *scope = pl_scope_copy(c, scope);
    if (!local)
        local = &scope->at[scope->count++];
    *local = (pl_local){name, value};
}

typedef struct {
    pl_span at;
    pl_ref condition;
    int32_t parent, blocks[2];
} fork;

/* A disagreement is a mistake only if the value is used. */
static pl_term clash(pl_compiler *c, const fork *f, pl_term a, pl_term b)
{
    struct pl_term *term = pl_term_new(c, PL_TERM_CLASH);
    term->text = pl_str_of(pl_phrase(c, "one branch of the `if` on line %d gives %s, and the other %s", f->at.line,
                                     a ? pl_show(c, a) : "nothing", b ? pl_show(c, b) : "nothing"));
    return term;
}

/* Whether a term is a tensor or can be made one without a mistake, and in what shape. */
static bool shape_as_tensor(pl_compiler *c, pl_term term, pl_axes *axes, int depth)
{
    *axes = term->axes;
    if (!pl_is_sequence(term))
        return (term->kind == PL_TERM_TENSOR || pl_is_number(term)) && pl_size(term);
    if (!term->count || depth == PL_MAX_RANK || !shape_as_tensor(c, term->item[0], axes, depth + 1) ||
        axes->shape.rank == PL_MAX_RANK)
        return false;
    pl_spend(c, term->count);
    for (int i = 1; i < term->count; i++) {
        pl_axes other;
        if (!shape_as_tensor(c, term->item[i], &other, depth + 1) || !pl_shape_equal(&axes->shape, &other.shape))
            return false;
    }
    pl_axes_insert(c, axes, 0, term->count, -1);
    return true;
}

static pl_term merge_tensors(pl_compiler *c, const fork *f, const pl_term *sides)
{
    pl_axes own[2];
    if (!shape_as_tensor(c, sides[0], &own[0], 0) || !shape_as_tensor(c, sides[1], &own[1], 0))
        return clash(c, f, sides[0], sides[1]);
    pl_axes axes = own[pl_is_number(sides[0])];
    pl_ref refs[2];
    for (int i = 0; i < 2; i++)
        if (!pl_is_number(sides[i]) && !pl_shape_equal(&own[i].shape, &axes.shape))
            return clash(c, f, sides[0], sides[1]);
    for (int i = 0; i < 2; i++) {
        c->program->block = f->blocks[i];
        refs[i] =
            (pl_is_number(sides[i]) ? pl_term_filled(c, sides[i]->number, &axes) : pl_as_tensor(c, sides[i]))->ref;
    }
    c->program->block = f->parent;
    struct pl_term *merged = pl_term_tensor(c, pl_ir_merge(c->program, f->condition, refs[0], refs[1]), &axes);
    merged->wholeness = pl_wholeness_of(c, sides, 2);
    if (merged->wholeness == PL_WHOLE && sides[0]->vocab == sides[1]->vocab)
        merged->vocab = sides[0]->vocab;
    return merged;
}

static bool same_constant(pl_term a, pl_term b)
{
    if (a->kind != b->kind || a->vocab >= 0 || b->vocab >= 0) /* all entries look alike while a model is unbound */
        return false;
    return a->kind == PL_TERM_NULL || (a->kind == PL_TERM_NUMBER && a->number == b->number) ||
           (a->kind == PL_TERM_TEXT && pl_str_equal(a->text, b->text));
}

static pl_term merge(pl_compiler *c, const fork *f, pl_term a, pl_term b)
{
    if (!a || !b)
        return a == b ? NULL : clash(c, f, a, b);
    if (a == b || a->kind == PL_TERM_CLASH || same_constant(a, b))
        return a;
    if (b->kind == PL_TERM_CLASH)
        return b;
    if (!pl_is_sequence(a) || !pl_is_sequence(b) || a->count != b->count)
        return merge_tensors(c, f, (pl_term[]){a, b});
    pl_descend(c);
    pl_spend(c, a->count);
    pl_term *items = pl_take(&c->arena, pl_term, a->count);
    pl_term merged = pl_term_group(c, a->kind, items, a->count);
    for (int i = 0; i < a->count; i++) {
        items[i] = merge(c, f, a->item[i], b->item[i]);
        if (items[i]->kind == PL_TERM_CLASH)
            merged = items[i];
    }
    c->depth--;
    return merged;
}

static pl_scope merge_scopes(pl_compiler *c, const fork *f, const pl_scope *a, const pl_scope *b)
{
    pl_scope merged = pl_scope_copy(c, a);
    for (int i = 0; i < a->count; i++)
        merged.at[i].value = merge(c, f, a->at[i].value, pl_scope_find(b, a->at[i].name));
    for (int i = 0; i < b->count; i++)
        if (!pl_scope_find(a, b->at[i].name))
            pl_scope_set(c, &merged, b->at[i].name, clash(c, f, NULL, b->at[i].value));
    return merged;
}

pl_term pl_branch(pl_compiler *c, pl_term condition, pl_arm *arm, const void *if_true, const void *if_false)
{
    if (pl_size(condition) != 1)
        pl_reject(c, "a condition must be one number, not %s; where() chooses elementwise", pl_show(c, condition));
    fork f = {.at = c->program->at, .condition = condition->ref, .parent = c->program->block};
    pl_scope before = c->frame->scope;
    pl_scope after[2];
    pl_term given[2];
    pl_descend(c);
    for (int i = 0; i < 2; i++) {
        c->frame->scope = pl_scope_copy(c, &before);
        c->program->block = f.blocks[i] = pl_ir_block(c->program, f.condition, i == 0);
        given[i] = arm(c, i == 0 ? if_true : if_false);
        after[i] = c->frame->scope;
        c->program->block = f.parent;
        c->program->at = f.at;
    }
    c->depth--;
    /* Once both arms have returned, only a grad clause can still read a variable. */
    bool returned = given[0] && given[1] && !c->frame->cell->grad_body;
    c->frame->scope = returned ? before : merge_scopes(c, &f, &after[0], &after[1]);
    pl_term merged = merge(c, &f, given[0], given[1]);
    if (merged && merged->kind == PL_TERM_CLASH)
        pl_reject(c, "%s", merged->text.at);
    return merged;
}
