/* Elementwise operations, which broadcast as NumPy's do. */
#include "model/cell/builtins.h"
#include "model/lang/constant.h"

#include <math.h>

static bool keeps_wholeness(pl_fn fn)
{
    return fn == PL_FN_add || fn == PL_FN_subtract || fn == PL_FN_multiply || fn == PL_FN_negate || fn == PL_FN_abs ||
           fn == PL_FN_minimum || fn == PL_FN_maximum;
}

bool pl_widen(pl_compiler *c, pl_axes *axes, const pl_axes *other)
{
    while (axes->shape.rank < other->shape.rank)
        pl_axes_insert(c, axes, 0, 1, -1);
    for (int i = 0; i < other->shape.rank; i++) {
        int64_t axis = axes->shape.rank - other->shape.rank + i;
        pl_dim *size = &axes->shape.dim[axis];
        if (*size == 1)
            *size = other->shape.dim[i];
        if (other->shape.dim[i] != 1 && !pl_same_length(c, *size, other->shape.dim[i]))
            return false;
        if (axes->vocab[axis] < 0)
            axes->vocab[axis] = other->vocab[i];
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

static bool is_integral(pl_fn fn, const pl_term *tensors, int count)
{
    if (fn == PL_FN_less || fn == PL_FN_less_equal || fn == PL_FN_equal || fn == PL_FN_not_equal || fn == PL_FN_sign)
        return true;
    if (fn == PL_FN_where)
        return pl_all_integral(tensors + 1, count - 1);
    return (keeps_wholeness(fn) || fn == PL_FN_relu || fn == PL_FN_floor) && pl_all_integral(tensors, count);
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
        if (!pl_widen(c, &axes, &tensors[i]->axes))
            pl_reject(c, "the shapes %s and %s do not match", pl_shape_phrase(c, &before), pl_show(c, tensors[i]));
    }
    pl_ir_tensor inputs[3];
    for (int i = 0; i < count; i++)
        inputs[i] = pl_lowered(tensors[i]);
    struct pl_term *result =
        pl_term_tensor(c, PL_BUILD(c, &axes, pl_tensor_map(c->program, fn, inputs, axes.shape)), &axes);
    inherit_openness(result, tensors, count);
    result->integral = is_integral(fn, tensors, count);
    return result;
}

static pl_term check_exact(pl_compiler *c, pl_term tensor)
{
    const char *complaint = pl_phrase(c,
                                      "a whole number in %s has reached 2^24 (16,777,216), past which it is not exact; "
                                      "compute it with a def's plain numbers, or write float() if it need not be",
                                      c->frame ? c->frame->cell->name : "this expression");
    pl_term size = pl_unary(c, PL_FN_abs, pl_do_float(c, &tensor, 0));
    pl_term too_large = pl_binary(c, PL_FN_less_equal, pl_term_number(c, 0x1p24), size);
    struct pl_term *checked = pl_term_copy(c, tensor);
    checked->unchecked = tensor->ref;
    checked->ref = pl_ir_require(c->program, tensor->ref, pl_do_not(c, &too_large, 0)->ref, pl_lasting(c, complaint));
    return checked;
}

pl_term pl_exact(pl_compiler *c, pl_term tensor)
{
    return tensor->wholeness == PL_WHOLE && pl_size(tensor) ? check_exact(c, tensor) : tensor;
}

pl_term pl_unchecked(pl_compiler *c, pl_term term)
{
    if (term->unchecked == PL_NO_REF)
        return term;
    struct pl_term *copy = pl_term_copy(c, term);
    copy->ref = term->unchecked;
    copy->unchecked = PL_NO_REF;
    return copy;
}

/* Whether a rounding of its inputs is only a rounding of its result. A product of whole numbers is checked itself. */
static bool tolerates_rounding(pl_fn fn)
{
    return fn == PL_FN_multiply || fn == PL_FN_divide || fn == PL_FN_pow || fn == PL_FN_sqrt || fn == PL_FN_log;
}

/* Whether all the inputs would be numbers, were it not for a late one. Constants are worked out in double precision,
 * which then must not decide anything. */
static bool stays_late(pl_compiler *c, pl_fn fn, const pl_term *in, int count)
{
    bool jumps = fn == PL_FN_floor || fn == PL_FN_floor_divide || fn == PL_FN_fmod;
    bool compares = fn == PL_FN_less || fn == PL_FN_less_equal || fn == PL_FN_equal || fn == PL_FN_not_equal;
    for (int i = 0; i < count; i++)
        if (!in[i]->late && !pl_is_number(in[i]))
            return false;
    for (int i = 0; i < count; i++)
        if (jumps || (compares && in[i]->operand < 0))
            pl_need_if_const(c, in[i]);
    return true;
}

pl_term pl_map(pl_compiler *c, pl_fn fn, pl_term x, pl_term y, pl_term z)
{
    pl_term in[3] = {x, y, z};
    int count = !y ? 1 : !z ? 2 : 3;
    if (pl_is_number(x) && (!y || pl_is_number(y)) && (!z || pl_is_number(z)))
        return pl_term_number(c, pl_fn_value(fn, x->number, y ? y->number : 0, z ? z->number : 0));
    pl_dim size = 0;
    if (pl_size_arithmetic(fn, x, y, &size) && !pl_dim_is_free(size))
        return pl_term_number(c, (double)size);
    bool whole_sum = (fn == PL_FN_add || fn == PL_FN_subtract) && pl_wholeness_of(c, in, count) == PL_WHOLE;
    for (int i = 0; i < count; i++) {
        if (tolerates_rounding(fn))
            in[i] = pl_unchecked(c, in[i]);
        if (whole_sum && pl_is_number(in[i]) && fabs(in[i]->number) > 0x1p24)
            in[i] = check_exact(c, pl_as_tensor(c, in[i]));
    }
    struct pl_term *result = map_tensors(c, fn, in, count);
    result->as_size = size;
    result->late = stays_late(c, fn, in, count);
    if (keeps_wholeness(fn))
        result->wholeness = pl_wholeness_of(c, in, count);
    if (fn == PL_FN_pow && pl_wholeness_of(c, in, count) != PL_REAL && !(pl_is_number(in[1]) && in[1]->number < 0))
        result->wholeness = PL_PLAIN;
    if (fn == PL_FN_where && y && z) {
        result->wholeness = pl_wholeness_of(c, in + 1, 2);
        result->vocab = result->wholeness == PL_WHOLE && y->vocab == z->vocab ? y->vocab : -1;
    }
    bool grows = fn == PL_FN_add || fn == PL_FN_subtract || fn == PL_FN_multiply;
    return grows && !size && !(fn == PL_FN_subtract && in[0]->is_place && in[count - 1]->is_place) ? pl_exact(c, result)
                                                                                                   : result;
}

pl_term pl_unary(pl_compiler *c, pl_fn fn, pl_term x)
{
    return pl_map(c, fn, x, NULL, NULL);
}

pl_term pl_binary(pl_compiler *c, pl_fn fn, pl_term x, pl_term y)
{
    return pl_map(c, fn, x, y, NULL);
}

pl_term pl_do_map(pl_compiler *c, const pl_term *in, int variant)
{
    return pl_map(c, (pl_fn)variant, in[0], in[1], in[2]);
}

pl_term pl_do_swapped(pl_compiler *c, const pl_term *in, int variant)
{
    return pl_binary(c, (pl_fn)variant, in[1], in[0]);
}

pl_term pl_do_add(pl_compiler *c, const pl_term *in, int variant)
{
    if (pl_is_sequence(in[0]) && pl_is_sequence(in[1]))
        return pl_sequence_join(c, in[0], in[1]);
    return pl_do_map(c, in, variant);
}

pl_term pl_do_multiply(pl_compiler *c, const pl_term *in, int variant)
{
    for (int side = 0; side < 2; side++) {
        if (!pl_is_sequence(in[side]))
            continue;
        pl_need_if_const(c, in[!side]);
        if (pl_is_number(in[!side]) && in[!side]->wholeness != PL_REAL)
            return pl_sequence_repeat(c, in[side], pl_as_whole(c, in[!side], "a count"));
    }
    return pl_do_map(c, in, variant);
}

static pl_term with_wholeness(pl_compiler *c, pl_term term, pl_wholeness wholeness)
{
    if (pl_is_number(term))
        return pl_term_number(c, term->number);
    struct pl_term *copy = pl_term_copy(c, pl_as_tensor(c, term));
    copy->wholeness = wholeness;
    copy->integral = false;
    copy->vocab = -1;
    return copy;
}

pl_term pl_do_ceil(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term negated = pl_unary(c, PL_FN_negate, in[0]);
    return pl_unary(c, PL_FN_negate, pl_unary(c, PL_FN_floor, negated));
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

/* A whole dividend that was rounded would leave a wrong remainder, and only ints were checked when they were made. */
static pl_term divide_exactly(pl_compiler *c, pl_fn fn, const pl_term *in)
{
    stays_late(c, fn, in, 2);
    pl_term dividend = pl_as_tensor(c, in[0]);
    bool doubtful = dividend->wholeness != PL_WHOLE && pl_all_integral(&dividend, 1);
    return pl_binary(c, fn, doubtful ? check_exact(c, dividend) : dividend, in[1]);
}

pl_term pl_do_floor_divide(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term folded = fold(c, "//", in);
    return folded ? folded : with_wholeness(c, divide_exactly(c, (pl_fn)variant, in), pl_wholeness_of(c, in, 2));
}

/* C's remainder has the sign of the dividend, and Python's that of the divisor. */
pl_term pl_do_remainder(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term folded = fold(c, "%", in);
    if (folded)
        return folded;
    pl_term rest = divide_exactly(c, (pl_fn)variant, in);
    pl_term agreement = pl_binary(c, PL_FN_multiply, rest, pl_unary(c, PL_FN_sign, in[1]));
    pl_term opposed = pl_binary(c, PL_FN_less, agreement, pl_term_number(c, 0));
    rest = pl_map(c, PL_FN_where, opposed, pl_binary(c, PL_FN_add, rest, in[1]), rest);
    rest = with_wholeness(c, rest, pl_wholeness_of(c, in, 2));
    return pl_is_number(in[1]) && fabs(in[1]->number) <= 0x1p24 ? rest : pl_exact(c, rest);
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
    return pl_binary(c, (pl_fn)variant, a, b);
}

/* `variant` is whether the item should be there. */
pl_term pl_do_in(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term found = pl_term_number(c, 0);
    if (pl_rank(in[1]) == 1 && pl_is_free(in[1])) {
        pl_term item = pl_rank(in[0]) ? pl_add_axis(c, in[0], pl_rank(in[0])) : in[0];
        pl_term equal = pl_do_equal(c, (pl_term[]){item, in[1]}, PL_FN_equal);
        found = pl_reduce(c, PL_REDUCE_MAX, equal, pl_rank(equal) - 1, false);
    } else {
        pl_term items = pl_as_sequence(c, in[1]);
        pl_spend(c, items->count);
        for (int i = 0; i < items->count; i++)
            found = pl_binary(c, PL_FN_maximum, found, pl_do_equal(c, (pl_term[]){in[0], items->item[i]}, PL_FN_equal));
    }
    return variant ? found : pl_do_not(c, &found, 0);
}

/* `variant` is the truth of the left side that makes it the result: true for `or`. */
pl_term pl_do_logic(pl_compiler *c, const pl_term *in, int variant)
{
    if (in[0]->kind != PL_TERM_TENSOR)
        return pl_is_true(c, in[0]) == variant ? in[0] : in[1];
    if (pl_is_sequence(in[1]) || pl_rank(in[1]))
        pl_need_if_const(c, in[0]);
    return pl_map(c, PL_FN_where, in[0], in[!variant], in[variant]);
}

pl_term pl_do_not(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    if (in[0]->kind != PL_TERM_TENSOR)
        return pl_term_number(c, !pl_is_true(c, in[0]));
    return pl_binary(c, PL_FN_equal, in[0], pl_term_number(c, 0));
}

pl_term pl_do_clip(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term raised = in[1] ? pl_binary(c, PL_FN_maximum, in[0], in[1]) : in[0];
    return in[2] ? pl_binary(c, PL_FN_minimum, raised, in[2]) : raised;
}

pl_term pl_do_leaky_relu(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    return pl_binary(c, PL_FN_leaky_relu, in[0], in[1] ? in[1] : pl_term_number(c, 0.01));
}

pl_term pl_do_elu(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term y = pl_unary(c, PL_FN_elu, in[0]);
    return in[1] ? pl_binary(c, PL_FN_leaky_relu, y, in[1]) : y;
}

pl_term pl_do_int(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term x = in[0];
    if (x->kind == PL_TERM_WORD || x->wholeness != PL_WHOLE) {
        pl_term size = pl_unary(c, PL_FN_floor, pl_unary(c, PL_FN_abs, x));
        x = pl_binary(c, PL_FN_multiply, pl_unary(c, PL_FN_sign, x), size);
        x = pl_do_stop(c, &x, variant);
    }
    return with_wholeness(c, x, PL_WHOLE);
}

pl_term pl_do_float(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    return with_wholeness(c, pl_unchecked(c, in[0]), PL_REAL);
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
