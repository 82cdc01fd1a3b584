/* Subscripts of tensors, lists and vocabularies. */
#include "base/range.h"
#include "model/cell/builtins.h"

enum { MOST_UNROLLED = 64 };

/* ---- Slices ---- */

typedef struct {
    pl_dim start, count;
    int64_t step;
} range;

static int64_t step_of(pl_compiler *c, pl_term slice)
{
    int64_t step = slice->item[2]->kind == PL_TERM_NULL ? 1 : pl_as_whole(c, slice->item[2], "a slice's step");
    if (!step)
        pl_reject(c, "a slice's step cannot be 0");
    return step;
}

static int64_t fixed_end(pl_compiler *c, pl_term end, int64_t length, int64_t step, int64_t absent)
{
    if (end->kind == PL_TERM_NULL)
        return absent;
    return pl_slice_place(pl_as_length(c, end, "a slice's bound"), length, step);
}

static range fixed_range(pl_compiler *c, pl_term slice, int64_t length)
{
    int64_t step = step_of(c, slice);
    int64_t start = fixed_end(c, slice->item[0], length, step, step < 0 ? length - 1 : 0);
    int64_t stop = fixed_end(c, slice->item[1], length, step, step < 0 ? -1 : length);
    return (range){start, pl_range_count(start, stop, step), step};
}

/* A place counts from the end if it cannot be positive, as -1 and -n do. */
static pl_dim from_start(pl_compiler *c, pl_dim place, pl_dim length)
{
    bool negative = place && pl_dim_constant(place) <= 0;
    for (int size = 0; size < PL_MAX_FREE_SIZES; size++)
        negative &= pl_dim_coefficient(place, size) <= 0;
    return negative ? pl_add_lengths(c, length, 1, place) : place;
}

static pl_dim free_end(pl_compiler *c, pl_term end, pl_dim length, pl_dim absent)
{
    return end->kind == PL_TERM_NULL ? absent : from_start(c, pl_as_length(c, end, "a slice's bound"), length);
}

/* NumPy would shorten a slice that leaves its axis, but that length is no sum of free sizes. */
static range free_range(pl_compiler *c, pl_term slice, pl_term tensor, int axis)
{
    pl_dim length = pl_length(tensor, axis);
    int64_t step = step_of(c, slice);
    if (llabs(step) != 1)
        pl_reject(c, "a slice with free sizes has the step 1 or -1; for other rows, index by a list from a def");
    pl_dim start = free_end(c, slice->item[0], length, step < 0 ? pl_add_lengths(c, length, -1, 1) : 0);
    pl_dim stop = free_end(c, slice->item[1], length, step < 0 ? -1 : length);
    pl_dim low = step < 0 ? pl_add_lengths(c, stop, 1, 1) : start;
    pl_dim high = step < 0 ? pl_add_lengths(c, start, 1, 1) : stop;
    pl_dim count = pl_add_lengths(c, high, -1, low);
    const char *complaint = pl_phrase(c, "the slice from %s to %s is out of range for %s", pl_length_phrase(c, start),
                                      pl_length_phrase(c, stop), pl_show(c, tensor));
    pl_demand(c, count, 0, low, complaint);
    pl_demand(c, count, high, length, complaint);
    return (range){start, PL_MAX(count, 0), step};
}

pl_term pl_take_slice(pl_compiler *c, pl_term tensor, int axis, pl_term slice)
{
    pl_dim length = pl_length(tensor, axis);
    bool free = pl_dim_is_free(length) || slice->item[0]->as_size || slice->item[1]->as_size;
    range taken = free ? free_range(c, slice, tensor, axis) : fixed_range(c, slice, length);
    return pl_take_range(c, tensor, axis, taken.start, taken.count, taken.step);
}

/* ---- Indices ---- */

/* Lets the tracer catch a label that is out of range, where it still knows the example's line. */
static void note_indexing(pl_compiler *c, pl_term index, pl_dim length)
{
    pl_operand_rule *rule = &c->operands[index->operand];
    if (index->wholeness == PL_PLAIN)
        rule->type = PL_INDEX_TYPE;
    if (c->program->block || pl_dim_is_free(length) || pl_model_size_unknown(c->model, length) ||
        (rule->limit && rule->limit <= length))
        return;
    rule->limit = length;
    rule->limit_at = c->program->at;
}

pl_term pl_as_labels(pl_compiler *c, pl_term term, const pl_axes *axes, int axis)
{
    int32_t vocab = axes->vocab[axis];
    bool text = term->kind == PL_TERM_TEXT || term->kind == PL_TERM_WORD;
    if (text && vocab < 0)
        pl_reject(c, "a string cannot index %s, as that size is not a vocabulary; write VOCAB[string] or int(string)",
                  pl_shape_phrase(c, &axes->shape));
    if (text || (vocab >= 0 && term->vocab >= 0 && term->kind != PL_TERM_VOCAB))
        term = pl_as_entry(c, term, vocab);
    pl_need_if_const(c, term);
    if (pl_is_number(term))
        return term;
    if (term->loose) { /* the numbers of a list from the input are not typed */
        pl_term whole = pl_do_int(c, &term, 0);
        if (term->operand >= 0 && pl_is_free(term))
            c->operands[term->operand].type = pl_type_of(c, whole);
        return whole;
    }
    if (term->kind != PL_TERM_TENSOR && !pl_is_sequence(term))
        pl_reject(c, "an index must be a whole number or a list of them, not %s", pl_show(c, term));
    term = pl_as_tensor(c, term);
    if (term->wholeness == PL_REAL && pl_rank(term))
        pl_reject(c, "a list of indices holds whole numbers, such as int() gives. "
                     "A mask cannot select rows, as their number would not be known: multiply by it, or use where()");
    if (term->wholeness == PL_REAL)
        pl_reject(c, "an index must be a whole number, not a float; write int(x) to round it toward zero");
    if (term->operand >= 0)
        note_indexing(c, term, axes->shape.dim[axis]);
    return term;
}

/* A NUMBER or a size that is in range, or a tensor whose numbers count from the start of the axis. */
static pl_term as_index(pl_compiler *c, pl_term term, const pl_axes *axes, int axis)
{
    pl_dim length = axes->shape.dim[axis];
    pl_term index = pl_as_labels(c, term, axes, axis);
    if (pl_is_number(index) || index->as_size) {
        pl_dim given = pl_as_length(c, index, "an index");
        if (!index->as_size && pl_model_size_unknown(c->model, length))
            return pl_term_number(c, 0); /* it is checked when the model is bound, and nothing runs before that */
        pl_dim place = from_start(c, given, length);
        const char *complaint = pl_phrase(c, "index %s is out of range for %s", pl_length_phrase(c, given),
                                          pl_shape_phrase(c, &axes->shape));
        pl_demand(c, 1, 0, place, complaint);
        pl_demand(c, 1, pl_add_lengths(c, place, 1, 1), length, complaint);
        return pl_term_size(c, place);
    }
    if (index->from_start || index->vocab >= 0)
        return index;
    index = pl_unchecked(c, index); /* a number too large to be exact is out of range too */
    pl_term negative = pl_binary(c, PL_FN_less, index, pl_term_number(c, 0));
    return pl_map(c, PL_FN_multiply_add, negative, pl_term_size(c, length), index);
}

pl_term pl_take_places(pl_compiler *c, pl_term tensor, int axis, pl_term places)
{
    if (axis && !pl_is_free(tensor) && !pl_rank(places))
        return pl_take_places(c, pl_move_axis(c, tensor, axis, 0), 0, places);
    pl_axes axes = pl_axes_without(&tensor->axes, axis);
    for (int i = 0; i < pl_rank(places); i++)
        pl_axes_insert(c, &axes, axis + i, pl_length(places, i), places->axes.vocab[i]);
    if (!pl_length(tensor, axis) && pl_size(places) > 0)
        pl_reject(c, "%s is empty, so no index is in range", pl_show(c, tensor));
    pl_ref ref = PL_BUILD(c, &axes, pl_tensor_take(c->program, pl_lowered(tensor), pl_lowered(places), axis));
    return pl_term_derive(c, tensor, ref, &axes);
}

pl_term pl_take_along(pl_compiler *c, pl_term tensor, pl_term places)
{
    pl_ref ref = PL_BUILD(c, &places->axes, pl_tensor_take_along(c->program, pl_lowered(tensor), pl_lowered(places)));
    return pl_term_derive(c, tensor, ref, &places->axes);
}

pl_term pl_take_index(pl_compiler *c, pl_term tensor, int axis, pl_term index)
{
    /* For a few fixed places, slices and single lookups cost less than a gather. */
    if (pl_rank(index) && !pl_is_free(tensor) && pl_size(index) > 0 && pl_size(index) <= MOST_UNROLLED)
        index = pl_as_sequence(c, pl_as_labels(c, index, &tensor->axes, axis));
    if (pl_is_sequence(index) && index->count) {
        pl_term *taken = pl_take(&c->arena, pl_term, index->count);
        for (int i = 0; i < index->count; i++)
            taken[i] = pl_take_index(c, tensor, axis, index->item[i]);
        return pl_move_axis(c, pl_as_tensor(c, pl_term_group(c, PL_TERM_LIST, taken, index->count)), 0, axis);
    }
    index = as_index(c, index, &tensor->axes, axis);
    if (!pl_is_number(index) && !index->as_size)
        return pl_take_places(c, tensor, axis, index);
    return pl_drop_axis(c, pl_take_range(c, tensor, axis, pl_as_length(c, index, "an index"), 1, 1), axis);
}

pl_term pl_take_each(pl_compiler *c, pl_term tensor, int axis, pl_term index)
{
    int last = pl_rank(tensor) - 1;
    index = pl_as_tensor(c, as_index(c, index, &tensor->axes, axis));
    for (int later = axis; later <= last; later++)
        index = pl_add_axis(c, index, pl_rank(index));
    tensor = pl_move_axis(c, tensor, axis, last);
    pl_axes axes = pl_axes_without(&tensor->axes, last);
    pl_axes_insert(c, &axes, last, 1, -1);
    return pl_drop_axis(c, pl_take_along(c, tensor, pl_broadcast(c, index, &axes)), last);
}

/* ---- Subscripts ---- */

static bool is_many(pl_term subscript)
{
    return pl_is_sequence(subscript) || pl_rank(subscript);
}

static pl_term require(pl_compiler *c, pl_term tensor, pl_term condition, const char *complaint)
{
    return pl_term_tensor(c, pl_ir_require(c->program, tensor->ref, condition->ref, complaint), &tensor->axes);
}

/* Makes one list of places of `count`, as taking by each in turn would copy a free axis for every pair. */
static pl_term take_flattened(pl_compiler *c, pl_term tensor, int axis, const pl_term *places, int count)
{
    pl_axes axes = tensor->axes;
    pl_term place = pl_term_number(c, 0);
    for (int i = 0; i < count; i++) {
        pl_term size = pl_term_size(c, pl_length(tensor, axis + i)), index = pl_do_float(c, &places[i], 0);
        pl_term within = pl_binary(c, PL_FN_multiply, pl_binary(c, PL_FN_less, index, size),
                                   pl_binary(c, PL_FN_less_equal, pl_term_number(c, 0), index));
        index = require(c, index, within, "one of these paired indices is out of range");
        place = pl_map(c, PL_FN_multiply_add, place, size, index);
        axes = pl_axes_without(&axes, axis);
    }
    place = require(c, place, pl_binary(c, PL_FN_less, place, pl_term_number(c, 0x1p24)),
                    "paired indices reach only 2^24 (16,777,216) places; take by one list, and then by the other");
    for (int i = 0; i < pl_rank(place); i++)
        pl_axes_insert(c, &axes, axis + i, pl_length(place, i), -1);
    pl_ref ref =
        PL_BUILD(c, &axes, pl_tensor_take_flat(c->program, pl_lowered(tensor), pl_lowered(place), axis, count));
    return pl_term_derive(c, tensor, ref, &axes);
}

/* Several lists side by side pair up, as in x[rows, columns]. */
static pl_term take_paired(pl_compiler *c, pl_term tensor, int *axis, const pl_term *lists, int count)
{
    pl_axes common = {0};
    pl_term places[PL_MAX_RANK] = {lists[0]};
    for (int i = 0; i < count; i++) {
        struct pl_term *index = pl_term_copy(c, pl_as_tensor(c, as_index(c, lists[i], &tensor->axes, *axis + i)));
        index->wholeness = PL_WHOLE;
        index->from_start = true;
        places[i] = index;
        if (!pl_widen(c, &common, &index->axes))
            pl_reject(c, "the indices %s and %s do not match", pl_show(c, places[0]), pl_show(c, index));
    }
    bool in_order = places[0]->is_arange && common.shape.rank == 1 && common.shape.dim[0] == pl_length(tensor, *axis) &&
                    common.shape.dim[0] == pl_length(places[0], 0);
    int first = *axis;
    bool copies_free_axis = false;
    for (int i = 1; !in_order && i < count; i++)
        copies_free_axis |= pl_dim_is_free(pl_length(tensor, first + i));
    *axis += (int)common.shape.rank;
    if (copies_free_axis && pl_size(tensor) && pl_shape_size(&common.shape))
        return take_flattened(c, tensor, first, places, count);
    if (!in_order)
        tensor = pl_take_places(c, tensor, first, pl_broadcast(c, places[0], &common));
    for (int i = 1; i < count; i++)
        tensor = pl_take_each(c, tensor, *axis, places[i]);
    return tensor;
}

/* Applies one subscript at `*axis`, and moves that on to the axis that the next one meets. */
static pl_term subscript_tensor(pl_compiler *c, pl_term tensor, int *axis, pl_term subscript)
{
    pl_term result = subscript->kind == PL_TERM_NULL    ? pl_add_axis(c, tensor, *axis)
                     : subscript->kind == PL_TERM_SLICE ? pl_take_slice(c, tensor, *axis, subscript)
                                                        : pl_take_index(c, tensor, *axis, subscript);
    *axis += pl_rank(result) - pl_rank(tensor) + (subscript->kind != PL_TERM_NULL);
    return result;
}

static bool is_ellipsis(pl_term subscript)
{
    return subscript->kind == PL_TERM_SLICE && pl_str_is(subscript->item[2]->text, "...");
}

static pl_term index_tensor(pl_compiler *c, pl_term tensor, pl_term subscripts)
{
    int used = 0;
    int ellipses = 0;
    int lists = 0;
    int first_list = 0;
    for (int i = 0; i < subscripts->count; i++) {
        ellipses += is_ellipsis(subscripts->item[i]);
        used += subscripts->item[i]->kind != PL_TERM_NULL && !is_ellipsis(subscripts->item[i]);
        if (is_many(subscripts->item[i]) && !lists++)
            first_list = i;
        if (is_many(subscripts->item[i]) && i != first_list + lists - 1)
            pl_reject(c, "lists that index together must stand side by side; transpose the tensor first");
    }
    if (tensor->open && !pl_rank(tensor))
        return tensor;
    if (used > pl_rank(tensor))
        pl_reject(c, "too many indices for %s", pl_show(c, tensor));
    if (ellipses > 1)
        pl_reject(c, "a subscript can have only one '...'");
    for (int i = 0, axis = 0, passed = pl_rank(tensor) - used; i < subscripts->count; i++) {
        if (is_ellipsis(subscripts->item[i])) {
            axis += passed;
        } else if (lists > 1 && i == first_list) {
            tensor = take_paired(c, tensor, &axis, subscripts->item + i, lists);
            i += lists - 1;
        } else {
            tensor = subscript_tensor(c, tensor, &axis, subscripts->item[i]);
        }
    }
    return tensor;
}

static pl_term index_sequence(pl_compiler *c, pl_term sequence, pl_term subscript)
{
    if (subscript->kind != PL_TERM_SLICE) {
        int64_t index = pl_as_whole(c, subscript, "an index");
        if (index < -sequence->count || index >= sequence->count)
            pl_reject(c, "index %lld is out of range for %s", (long long)index, pl_show(c, sequence));
        return sequence->item[index < 0 ? index + sequence->count : index];
    }
    range taken = fixed_range(c, subscript, sequence->count);
    pl_spend(c, taken.count);
    pl_term *items = pl_take(&c->arena, pl_term, taken.count);
    for (int64_t i = 0; i < taken.count; i++)
        items[i] = sequence->item[taken.start + i * taken.step];
    return pl_term_group(c, sequence->kind, items, taken.count);
}

static bool is_constant(pl_term subscript)
{
    if (subscript->kind == PL_TERM_SLICE)
        return !subscript->item[0]->as_size && !subscript->item[1]->as_size && !is_ellipsis(subscript);
    return pl_is_number(subscript);
}

pl_term pl_do_index(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term only = in[1]->count == 1 ? in[1]->item[0] : NULL;
    if (only && in[0]->kind == PL_TERM_VOCAB)
        return pl_as_entry(c, only, in[0]->vocab);
    if (only && pl_is_sequence(in[0]) && is_constant(only))
        return index_sequence(c, in[0], only);
    return index_tensor(c, pl_as_tensor(c, in[0]), in[1]);
}

/* ---- Places as numbers ---- */

static struct pl_term *places_of(pl_compiler *c, const pl_axes *axes)
{
    pl_ref ref = PL_BUILD(c, axes, pl_tensor_arange(c->program, axes->shape.dim[0]));
    struct pl_term *places = pl_term_tensor(c, ref, axes);
    places->wholeness = PL_WHOLE;
    places->from_start = places->is_arange = places->is_place = true;
    return places;
}

pl_term pl_do_arange(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term first = in[1] ? in[0] : pl_term_number(c, 0);
    pl_dim start = pl_as_length(c, first, "a range's start");
    pl_dim stop = pl_as_length(c, in[1] ? in[1] : in[0], "a range's end");
    int64_t step = in[2] ? pl_as_whole(c, in[2], "a range's step") : 1;
    pl_dim span = pl_add_lengths(c, stop, -1, start);
    if (!step || (pl_dim_is_free(span) && llabs(step) != 1))
        pl_reject(c, step ? "a range with free sizes has the step 1 or -1" : "a range's step cannot be 0");
    pl_dim count = pl_dim_is_free(span) ? pl_add_lengths(c, 0, step, span) : pl_range_count(0, span, step);
    pl_term places = places_of(c, &(pl_axes){.shape = {1, {count}}, .vocab = {-1}});
    if (!start && step == 1)
        return places;
    return pl_binary(c, PL_FN_add, pl_binary(c, PL_FN_multiply, places, pl_term_number(c, (double)step)), first);
}

pl_term pl_do_one_hot(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_axes axes = pl_as_axes(c, pl_term_group(c, PL_TERM_LIST, &in[1], 1), NULL);
    pl_term zeros = pl_term_filled(c, 0, &axes);
    pl_term index = pl_as_tensor(c, as_index(c, in[0], &axes, 0));
    if (!pl_rank(index) && pl_size(zeros) > 0)
        return pl_term_tensor(c, pl_ir_put(c->program, zeros->ref, index->ref, pl_ir_constant(c->program, 1, 1)),
                              &axes);
    pl_term places = places_of(c, &axes);
    pl_term checked = pl_take_places(c, places, 0, index);
    return pl_binary(c, PL_FN_equal, pl_add_axis(c, checked, pl_rank(checked)), places);
}
