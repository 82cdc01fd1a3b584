/* Elementwise operations, which broadcast as NumPy's do, and products. */
#include "model/cell/builtins.h"
#include "model/lang/constant.h"

static bool keeps_wholeness(pl_fn fn)
{
    return fn == PL_FN_add || fn == PL_FN_subtract || fn == PL_FN_multiply || fn == PL_FN_negate || fn == PL_FN_abs ||
           fn == PL_FN_minimum || fn == PL_FN_maximum;
}

/* Widens `axes` to take in the tensor's. */
static bool widen(pl_compiler *c, pl_axes *axes, pl_term tensor)
{
    while (axes->shape.rank < pl_rank(tensor))
        pl_axes_insert(c, axes, 0, 1, -1);
    for (int i = 0; i < pl_rank(tensor); i++) {
        int64_t axis = axes->shape.rank - pl_rank(tensor) + i;
        int64_t *size = &axes->shape.dim[axis];
        if (*size != pl_length(tensor, i) && *size != 1 && pl_length(tensor, i) != 1)
            return false;
        if (*size == 1)
            *size = pl_length(tensor, i);
        if (axes->vocab[axis] < 0)
            axes->vocab[axis] = tensor->axes.vocab[i];
    }
    return true;
}

/* Lets each tensor whose length is open or loose take it from another. */
static void fit_together(pl_compiler *c, pl_term *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < count && pl_rank(tensors[i]); j++) {
            pl_term other = tensors[j];
            if (pl_rank(other) && !other->open)
                tensors[i] = pl_fit_axis(c, tensors[i], pl_rank(tensors[i]) - 1, pl_length(other, pl_rank(other) - 1));
        }
    }
}

static void inherit_openness(struct pl_term *result, const pl_term *tensors, int count)
{
    bool fixed = false;
    for (int i = 0; i < count; i++)
        fixed |= pl_rank(tensors[i]) && !tensors[i]->open;
    for (int i = 0; i < count; i++) {
        result->loose |= tensors[i]->loose;
        result->open |= tensors[i]->open && !fixed;
        if (tensors[i]->pieces && !fixed && pl_size(tensors[i]) == pl_size(result))
            result->pieces = tensors[i]->pieces;
    }
}

static struct pl_term *map_tensors(pl_compiler *c, pl_fn fn, const pl_term *in, int count)
{
    pl_term tensors[3];
    for (int i = 0; i < count; i++)
        tensors[i] = pl_as_tensor(c, in[i]);
    fit_together(c, tensors, count);
    pl_axes axes = {0};
    for (int i = 0; i < count; i++) {
        pl_shape before = axes.shape;
        if (!widen(c, &axes, tensors[i]))
            pl_reject(c, "the shapes %s and %s do not match", pl_shape_phrase(c, &before), pl_show(c, tensors[i]));
    }
    pl_ref refs[3] = {PL_NO_REF, PL_NO_REF, PL_NO_REF};
    for (int i = 0; i < count; i++)
        refs[i] = pl_size(tensors[i]) == 1 ? tensors[i]->ref : pl_broadcast(c, tensors[i], &axes)->ref;
    struct pl_term *result = pl_term_tensor(c, pl_ir_map(c->program, fn, refs[0], refs[1], refs[2]), &axes);
    inherit_openness(result, tensors, count);
    return result;
}

pl_term pl_map(pl_compiler *c, pl_fn fn, pl_term x, pl_term y, pl_term z)
{
    pl_term in[3] = {x, y, z};
    int count = !y ? 1 : !z ? 2 : 3;
    if (pl_is_number(x) && (!y || pl_is_number(y)) && (!z || pl_is_number(z)))
        return pl_term_number(c, pl_fn_value(fn, x->number, y ? y->number : 0, z ? z->number : 0));
    struct pl_term *result = map_tensors(c, fn, in, count);
    if (keeps_wholeness(fn))
        result->wholeness = pl_wholeness_of(in, count);
    if (fn == PL_FN_where && y && z) {
        result->wholeness = pl_wholeness_of(in + 1, 2);
        result->vocab = result->wholeness == PL_WHOLE && y->vocab == z->vocab ? y->vocab : -1;
    }
    return result;
}

pl_term pl_do_map(pl_compiler *c, const pl_term *in, int variant)
{
    return pl_map(c, (pl_fn)variant, in[0], in[1], in[2]);
}

pl_term pl_do_swapped(pl_compiler *c, const pl_term *in, int variant)
{
    return pl_map(c, (pl_fn)variant, in[1], in[0], NULL);
}

pl_term pl_do_add(pl_compiler *c, const pl_term *in, int variant)
{
    if (pl_is_sequence(in[0]) && pl_is_sequence(in[1]))
        return pl_sequence_join(c, in[0], in[1]);
    return pl_do_map(c, in, variant);
}

pl_term pl_do_multiply(pl_compiler *c, const pl_term *in, int variant)
{
    for (int side = 0; side < 2; side++)
        if (pl_is_sequence(in[side]) && pl_is_number(in[!side]) && in[!side]->wholeness != PL_REAL)
            return pl_sequence_repeat(c, in[side], pl_as_whole(c, in[!side], "a count"));
    return pl_do_map(c, in, variant);
}

static pl_term with_wholeness(pl_compiler *c, pl_term term, pl_wholeness wholeness)
{
    if (pl_is_number(term))
        return pl_term_number(c, term->number);
    struct pl_term *copy = pl_term_copy(c, pl_as_tensor(c, term));
    copy->wholeness = wholeness;
    copy->vocab = -1;
    return copy;
}

pl_term pl_do_ceil(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term negated = pl_map(c, PL_FN_negate, in[0], NULL, NULL);
    return pl_map(c, PL_FN_negate, pl_map(c, PL_FN_floor, negated, NULL, NULL), NULL, NULL);
}

/* Gives what a `const` declaration would, or NULL unless both sides are numbers. */
static pl_term fold(pl_compiler *c, const char *operator_name, const pl_term *in)
{
    double value;
    if (!pl_is_number(in[0]) || !pl_is_number(in[1]) ||
        !pl_constant_binary(pl_str_of(operator_name), in[0]->number, in[1]->number, &value))
        return NULL;
    return pl_term_number(c, value);
}

pl_term pl_do_floor_divide(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term folded = fold(c, "//", in);
    if (folded)
        return folded;
    pl_term quotient = pl_map(c, PL_FN_floor, pl_do_map(c, in, variant), NULL, NULL);
    return with_wholeness(c, quotient, pl_wholeness_of(in, 2));
}

pl_term pl_do_remainder(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term folded = fold(c, "%", in);
    if (folded)
        return folded;
    pl_term multiple = pl_map(c, PL_FN_multiply, pl_do_floor_divide(c, in, variant), in[1], NULL);
    return pl_map(c, PL_FN_subtract, in[0], multiple, NULL);
}

/* A string beside an entry becomes one. A constant that the vocabulary lacks equals no entry, not even <unk>. */
static pl_term comparable(pl_compiler *c, pl_term term, pl_term other)
{
    if (other->vocab < 0 || other->wholeness != PL_WHOLE || (term->kind != PL_TERM_TEXT && term->kind != PL_TERM_WORD))
        return term;
    const pl_names *entries = c->model->vocabs.at[other->vocab].entries;
    if (term->kind == PL_TERM_TEXT && entries && pl_names_find(entries, term->text) < 0)
        return pl_term_number(c, -1);
    return pl_as_entry(c, term, other->vocab);
}

pl_term pl_do_equal(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term a = comparable(c, in[0], in[1]);
    pl_term b = comparable(c, in[1], in[0]);
    bool has_text = a->kind == PL_TERM_TEXT || b->kind == PL_TERM_TEXT;
    bool computed = a->ref != PL_NO_REF || b->ref != PL_NO_REF;
    if (a->kind == PL_TERM_NULL || b->kind == PL_TERM_NULL || (has_text && !computed))
        return pl_term_number(c, (a->kind == b->kind && pl_str_equal(a->text, b->text)) == (variant == PL_FN_equal));
    return pl_map(c, (pl_fn)variant, a, b, NULL);
}

/* `variant` is whether the item should be there. */
pl_term pl_do_in(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term items = pl_as_sequence(c, in[1]);
    pl_term found = pl_term_number(c, 0);
    pl_spend(c, items->count);
    for (int i = 0; i < items->count; i++)
        found = pl_map(c, PL_FN_maximum, found, pl_do_equal(c, (pl_term[]){in[0], items->item[i]}, PL_FN_equal), NULL);
    return variant ? found : pl_do_not(c, &found, 0);
}

/* `variant` is the truth of the left side that makes it the result: true for `or`. */
pl_term pl_do_logic(pl_compiler *c, const pl_term *in, int variant)
{
    if (in[0]->kind != PL_TERM_TENSOR)
        return pl_is_true(c, in[0]) == variant ? in[0] : in[1];
    return pl_map(c, PL_FN_where, in[0], in[!variant], in[variant]);
}

pl_term pl_do_not(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    if (in[0]->kind != PL_TERM_TENSOR)
        return pl_term_number(c, !pl_is_true(c, in[0]));
    return pl_map(c, PL_FN_equal, in[0], pl_term_number(c, 0), NULL);
}

pl_term pl_do_clip(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term raised = in[1] ? pl_map(c, PL_FN_maximum, in[0], in[1], NULL) : in[0];
    return in[2] ? pl_map(c, PL_FN_minimum, raised, in[2], NULL) : raised;
}

pl_term pl_do_int(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = in[0];
    if (x->kind == PL_TERM_WORD || x->wholeness != PL_WHOLE) {
        pl_term size = pl_map(c, PL_FN_floor, pl_map(c, PL_FN_abs, x, NULL, NULL), NULL, NULL);
        x = pl_map(c, PL_FN_multiply, pl_map(c, PL_FN_sign, x, NULL, NULL), size, NULL);
        x = pl_do_stop(c, &x, variant);
    }
    return with_wholeness(c, x, PL_WHOLE);
}

pl_term pl_do_float(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    return with_wholeness(c, in[0], PL_REAL);
}

pl_term pl_do_stop(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    if (pl_is_number(in[0]))
        return in[0];
    struct pl_term *stopped = pl_term_copy(c, pl_as_tensor(c, in[0]));
    stopped->ref = pl_ir_stop(c->program, stopped->ref);
    return stopped;
}

/* Sums over the last axis of `a` and the first of `b`. */
static pl_term contract(pl_compiler *c, pl_term a, pl_term b)
{
    int64_t shared = pl_length(b, 0);
    if (pl_rank(a) == 1 && pl_rank(b) == 1)
        return pl_term_tensor(c, pl_ir_reduce(c->program, PL_OP_SUM, pl_map(c, PL_FN_multiply, a, b, NULL)->ref, 1),
                              NULL);
    pl_axes axes = pl_axes_without(&a->axes, pl_rank(a) - 1);
    for (int i = 1; i < pl_rank(b); i++)
        pl_axes_insert(c, &axes, (int)axes.shape.rank, pl_length(b, i), b->axes.vocab[i]);
    pl_axes_size(c, &axes);
    pl_matmul sizes = {.m = pl_size(a) / shared, .k = shared, .n = pl_size(b) / shared};
    return pl_term_tensor(c, pl_ir_matmul(c->program, a->ref, b->ref, sizes), &axes);
}

/* A product for each matrix in the stack `b`, with `a` or with its part of `a`. */
static pl_term stacked_product(pl_compiler *c, pl_term a, pl_term b)
{
    pl_term rights = pl_as_sequence(c, b);
    pl_term lefts = pl_rank(a) == pl_rank(b) ? pl_as_sequence(c, a) : NULL;
    if (pl_rank(a) > pl_rank(b) || (lefts && lefts->count != rights->count))
        pl_reject(c, "cannot multiply %s by %s: they hold different numbers of matrices", pl_show(c, a), pl_show(c, b));
    pl_term *products = pl_take(&c->arena, pl_term, rights->count);
    for (int i = 0; i < rights->count; i++)
        products[i] = pl_do_matmul(c, (pl_term[]){lefts ? lefts->item[i] : a, rights->item[i]}, false);
    return pl_stack(c, pl_term_group(c, PL_TERM_LIST, products, rights->count));
}

/* `variant` is true for `dot`, which takes scalars too, and never pairs stacked matrices. */
pl_term pl_do_matmul(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term a = pl_as_tensor(c, in[0]);
    pl_term b = pl_as_tensor(c, in[1]);
    int a_axis = PL_MAX(pl_rank(a) - 1, 0);
    int b_axis = PL_MAX(pl_rank(b) - 2, 0);
    if (pl_rank(a) && !a->open)
        b = pl_fit_axis(c, b, b_axis, pl_length(a, a_axis));
    if (pl_rank(b) && !b->open)
        a = pl_fit_axis(c, a, a_axis, pl_length(b, b_axis));
    if (!pl_rank(a) || !pl_rank(b)) {
        if (!variant && !(a->open && b->open))
            pl_reject(c, "@ takes vectors and matrices, not %s and %s; * scales", pl_show(c, a), pl_show(c, b));
        return pl_map(c, PL_FN_multiply, a, b, NULL);
    }
    if (pl_length(a, a_axis) != pl_length(b, b_axis))
        pl_reject(c, "cannot multiply %s by %s: the left side's last size must be the right side's %s", pl_show(c, a),
                  pl_show(c, b), b_axis ? "last but one" : "first");
    if (b_axis && a_axis && !variant)
        return stacked_product(c, a, b);
    return contract(c, a, pl_move_axis(c, b, b_axis, 0));
}

pl_term pl_do_outer(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term a = pl_as_tensor(c, in[0]);
    pl_term b = pl_as_tensor(c, in[1]);
    int32_t a_vocab = pl_rank(a) == 1 ? a->axes.vocab[0] : -1;
    int32_t b_vocab = pl_rank(b) == 1 ? b->axes.vocab[0] : -1;
    pl_axes column = {.shape = {2, {pl_size(a), 1}}, .vocab = {a_vocab, -1}};
    pl_axes row = {.shape = {2, {1, pl_size(b)}}, .vocab = {-1, b_vocab}};
    return contract(c, pl_term_tensor(c, a->ref, &column), pl_term_tensor(c, b->ref, &row));
}
