/* Operations that rearrange a tensor's elements: views, joins and cuts. */
#include "model/cell/builtins.h"

#define REARRANGED(tensor, axes, building) pl_term_derive(c, tensor, PL_BUILD(c, axes, building), axes)

pl_term pl_reshaped(pl_compiler *c, pl_term tensor, const pl_axes *axes)
{
    return REARRANGED(tensor, axes, pl_tensor_reshape(c->program, pl_lowered(tensor), axes->shape));
}

pl_term pl_add_axis(pl_compiler *c, pl_term tensor, int axis)
{
    pl_axes axes = tensor->axes;
    pl_axes_insert(c, &axes, axis, 1, -1);
    return pl_reshaped(c, tensor, &axes);
}

pl_term pl_drop_axis(pl_compiler *c, pl_term tensor, int axis)
{
    pl_axes axes = pl_axes_without(&tensor->axes, axis);
    return pl_reshaped(c, tensor, &axes);
}

pl_term pl_broadcast(pl_compiler *c, pl_term tensor, const pl_axes *axes)
{
    return REARRANGED(tensor, axes, pl_tensor_broadcast(c->program, pl_lowered(tensor), axes->shape));
}

static pl_term permute(pl_compiler *c, pl_term tensor, const int *order)
{
    pl_axes axes = {0};
    for (int axis = 0; axis < pl_rank(tensor); axis++)
        pl_axes_insert(c, &axes, axis, pl_length(tensor, order[axis]), tensor->axes.vocab[order[axis]]);
    return REARRANGED(tensor, &axes, pl_tensor_transpose(c->program, pl_lowered(tensor), order));
}

pl_term pl_move_axis(pl_compiler *c, pl_term tensor, int from, int to)
{
    if (from == to)
        return tensor;
    int order[PL_MAX_RANK] = {0};
    for (int axis = 0; axis < pl_rank(tensor); axis++) {
        int other = axis - (axis > to);
        order[axis] = axis == to ? from : other + (other >= from);
    }
    return permute(c, tensor, order);
}

pl_term pl_take_range(pl_compiler *c, pl_term tensor, int axis, pl_dim start, pl_dim count, int64_t step)
{
    pl_axes axes = tensor->axes;
    if (count != pl_length(tensor, axis) || step != 1)
        axes.vocab[axis] = -1;
    axes.shape.dim[axis] = count;
    return REARRANGED(tensor, &axes,
                      pl_tensor_slice(c->program, pl_lowered(tensor), axis, start, count, count == 1 ? 1 : step));
}

/* The lengths add up as written, but x[1:] of nothing is not -1 long. A def's expression must then be NumPy's. In a
 * cell, shifting nothing gives nothing. */
static void demand_whole_parts(pl_compiler *c, const pl_term *tensors, int count, int axis, pl_dim total)
{
    for (int i = 0; i < count; i++)
        if (pl_dim_is_free(pl_length(tensors[i], axis)))
            pl_demand(c, c->frame ? total : 1, 0, pl_length(tensors[i], axis),
                      pl_phrase(c, "a part of a concat has the negative length %s",
                                pl_length_phrase(c, pl_length(tensors[i], axis))));
}

/* Joins tensors that differ only along the axis. `items` are the terms that they came from. */
static struct pl_term *join(pl_compiler *c, pl_term items, const pl_term *tensors, pl_axes axes, int axis)
{
    pl_ir_tensor *parts = pl_take(&c->arena, pl_ir_tensor, items->count);
    int count = 0;
    struct pl_term *joined = pl_term_tensor(c, PL_NO_REF, NULL);
    joined->vocab = items->count ? tensors[0]->vocab : -1;
    axes.shape.dim[axis] = 0;
    axes.vocab[axis] = -1;
    for (int i = 0; i < items->count; i++) {
        axes.shape.dim[axis] = pl_add_lengths(c, axes.shape.dim[axis], 1, pl_length(tensors[i], axis));
        if (pl_size(tensors[i]))
            parts[count++] = pl_lowered(tensors[i]);
        joined->loose |= tensors[i]->loose;
        if (tensors[i]->vocab != joined->vocab)
            joined->vocab = -1;
    }
    demand_whole_parts(c, tensors, items->count, axis, axes.shape.dim[axis]);
    axes.shape.dim[axis] = PL_MAX(axes.shape.dim[axis], 0);
    joined->ref = PL_BUILD(c, &axes, pl_tensor_concat(c->program, parts, count, axis));
    joined->axes = axes;
    joined->wholeness = pl_wholeness_of(c, items->item, items->count);
    joined->integral = pl_all_integral(tensors, items->count);
    return joined;
}

/* Gives the items as tensors, and in `widest` the first of those with the most axes. */
static pl_term *tensors_of(pl_compiler *c, pl_term items, pl_term *widest)
{
    pl_term *tensors = pl_take(&c->arena, pl_term, items->count);
    if (c->frame)
        pl_spend(c, items->count);
    pl_descend(c);
    *widest = pl_term_tensor(c, PL_NO_REF, NULL);
    for (int i = 0; i < items->count; i++) {
        tensors[i] = pl_as_tensor(c, items->item[i]);
        if (pl_rank(tensors[i]) > pl_rank(*widest))
            *widest = tensors[i];
    }
    c->depth--;
    return tensors;
}

pl_term pl_stack(pl_compiler *c, pl_term sequence)
{
    pl_term widest;
    pl_term *tensors = tensors_of(c, sequence, &widest);
    for (int i = 0; i < sequence->count; i++) {
        tensors[i] = pl_fit(c, tensors[i], &widest->axes);
        if (!pl_same_shape(c, &tensors[i]->axes.shape, &widest->axes.shape))
            pl_reject(c, "cannot stack %s with %s", pl_show(c, widest), pl_show(c, tensors[i]));
        tensors[i] = pl_add_axis(c, tensors[i], 0);
    }
    pl_axes axes = widest->axes;
    pl_axes_insert(c, &axes, 0, 0, -1);
    return join(c, sequence, tensors, axes, 0);
}

/* The items of f(a, b), f([a, b]) or f([a, b], axis). */
static pl_term items_and_axis(pl_compiler *c, const pl_term *in, pl_term *axis)
{
    pl_term items = pl_spread(in[0]);
    *axis = in[1];
    if (!in[1] && in[0]->count == 2 && pl_is_sequence(items->item[0]) && items->item[1]->wholeness == PL_PLAIN &&
        !pl_rank(items->item[1])) {
        if (!pl_is_number(items->item[1]))
            pl_reject(c, "write axis= before this axis");
        *axis = items->item[1];
        items = items->item[0];
    }
    if (!items->count)
        pl_reject(c, "there is nothing to join");
    return items;
}

pl_term pl_do_stack(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term axis;
    pl_term items = items_and_axis(c, in, &axis);
    pl_term stacked = pl_stack(c, items);
    return axis ? pl_move_axis(c, stacked, 0, pl_as_axis(c, axis, pl_rank(stacked))) : stacked;
}

/* Remembers where the ZEROs are in a vector that was joined from `tensors`. */
static void keep_open(pl_compiler *c, struct pl_term *joined, const pl_term *tensors, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        joined->open |= tensors[i]->open;
        total += tensors[i]->pieces ? tensors[i]->pieces->count : 1;
    }
    if (!joined->open)
        return;
    if (pl_is_free(joined))
        pl_reject(c, "part of this vector comes from an empty list, so its length is not known");
    pl_term *pieces = pl_take(&c->arena, pl_term, total);
    joined->pieces = pl_term_group(c, PL_TERM_LIST, pieces, total);
    for (int i = 0; i < count; i++) {
        pl_term inner = tensors[i]->pieces;
        for (int j = 0; j < (inner ? inner->count : 1); j++)
            *pieces++ = inner ? inner->item[j] : tensors[i];
    }
}

static pl_term concat_vectors(pl_compiler *c, pl_term items, const pl_term *tensors)
{
    pl_term *vectors = pl_take(&c->arena, pl_term, items->count);
    for (int i = 0; i < items->count; i++)
        vectors[i] = pl_as_vector(c, tensors[i]);
    struct pl_term *joined = join(c, items, vectors, vectors[0]->axes, 0);
    keep_open(c, joined, tensors, items->count);
    return joined;
}

pl_term pl_do_concat(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term given_axis;
    pl_term items = items_and_axis(c, in, &given_axis);
    pl_term widest;
    pl_term *tensors = tensors_of(c, items, &widest);
    int axis = given_axis ? pl_as_axis(c, given_axis, PL_MAX(pl_rank(widest), 1)) : 0;
    if (pl_rank(widest) <= 1)
        return concat_vectors(c, items, tensors);
    pl_axes across = pl_axes_without(&widest->axes, axis);
    for (int i = 0; i < items->count; i++) {
        if (tensors[i]->open)
            tensors[i] = pl_fit(c, tensors[i], &widest->axes);
        pl_axes own = pl_axes_without(&tensors[i]->axes, axis);
        if (pl_rank(tensors[i]) != pl_rank(widest) || !pl_same_shape(c, &own.shape, &across.shape))
            pl_reject(c, "cannot join %s and %s along axis %d", pl_show(c, widest), pl_show(c, tensors[i]), axis);
    }
    return join(c, items, tensors, widest->axes, axis);
}

/* Where the `i`th part starts, as the bound of a slice. */
static pl_term cut_point(pl_compiler *c, pl_term cuts, int64_t length, int64_t i, int64_t parts)
{
    if (pl_is_sequence(cuts))
        return i == 0 || i == parts ? pl_term_new(c, PL_TERM_NULL) : cuts->item[i - 1];
    int64_t place = length / parts * i;
    return pl_term_number(c, (double)place);
}

pl_term pl_do_split(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    int axis = in[2] && pl_rank(x) ? pl_as_axis(c, in[2], pl_rank(x)) : 0;
    pl_dim length = pl_rank(x) ? pl_length(x, axis) : 0;
    if (!pl_is_sequence(in[1]) && pl_dim_is_free(length))
        pl_reject(c, "cannot split the free axis of %s into equal parts; name another axis, or give a list of places",
                  pl_show(c, x));
    int64_t count = pl_is_sequence(in[1]) ? in[1]->count + 1 : pl_as_whole(c, in[1], "the number of parts");
    if (count < 1 || (!pl_rank(x) && !x->open))
        pl_reject(c, "cannot split %s into %lld parts", pl_show(c, x), (long long)count);
    if (!pl_is_sequence(in[1]) && length % count && !pl_model_size_unknown(c->model, length))
        pl_reject(c, "cannot split %s into %lld equal parts", pl_show(c, x), (long long)count);
    pl_spend(c, count);
    pl_term *parts = pl_take(&c->arena, pl_term, count);
    for (int64_t i = 0; i < count; i++) {
        pl_term bounds[] = {cut_point(c, in[1], length, i, count), cut_point(c, in[1], length, i + 1, count),
                            pl_term_new(c, PL_TERM_NULL)};
        parts[i] = pl_rank(x) ? pl_take_slice(c, x, axis, pl_term_group(c, PL_TERM_SLICE, bounds, 3)) : x;
    }
    return pl_term_group(c, PL_TERM_TUPLE, parts, count);
}

/* Leaves only the free axes, and gives the product of the others. */
static int64_t take_fixed(pl_shape *shape)
{
    int64_t product = 1;
    int64_t kept = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (pl_dim_is_free(shape->dim[axis]))
            shape->dim[kept++] = shape->dim[axis];
        else
            product *= shape->dim[axis];
    }
    shape->rank = kept;
    return product;
}

static void cancel_shared(pl_shape *a, pl_shape *b)
{
    for (int64_t i = a->rank; i--;) {
        int j = 0;
        while (j < b->rank && b->dim[j] != a->dim[i])
            j++;
        if (j < b->rank) {
            a->dim[i] = a->dim[--a->rank];
            b->dim[j] = b->dim[--b->rank];
        }
    }
}

/* The `missing` axis, unless that is -1, takes what the others leave. */
static pl_term reshape(pl_compiler *c, pl_term x, pl_axes axes, int missing)
{
    pl_shape had = x->axes.shape;
    pl_shape wanted = axes.shape;
    int64_t numbers = take_fixed(&had);
    int64_t room = take_fixed(&wanted);
    cancel_shared(&had, &wanted);
    if (missing >= 0 && had.rank == 1 && numbers == room) {
        axes.shape.dim[missing] = had.dim[--had.rank];
    } else if (missing >= 0 && room) {
        axes.shape.dim[missing] = numbers / room;
        room *= numbers / room;
    }
    if (!pl_size(x) && !pl_axes_size(c, &axes))
        return pl_reshaped(c, x, &axes);
    if (!pl_same_shape(c, &had, &wanted))
        pl_reject(c, "cannot reshape %s like this: each free size must stay an axis of its own", pl_show(c, x));
    pl_term fitted = x;
    if (numbers != room && !pl_is_free(x))
        fitted = pl_fit_axis(c, x->open ? x : pl_as_vector(c, x), 0, room);
    if (numbers != room && pl_size(fitted) != room)
        pl_reject(c, "cannot reshape %s to %s", pl_show(c, x), pl_shape_phrase(c, &axes.shape));
    return pl_reshaped(c, fitted, &axes);
}

pl_term pl_as_vector(pl_compiler *c, pl_term tensor)
{
    return pl_rank(tensor) == 1 ? tensor : reshape(c, tensor, (pl_axes){.shape = {1, {1}}, .vocab = {-1}}, 0);
}

pl_term pl_do_reshape(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    int missing = -1;
    pl_axes axes = pl_as_axes(c, pl_spread(in[1]), &missing);
    return x->open && missing >= 0 && axes.shape.rank == 1 ? x : reshape(c, x, axes, missing);
}

pl_term pl_do_transpose(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    pl_term given = pl_spread(in[1]);
    int order[PL_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int axis = 0; axis < pl_rank(x); axis++) {
        order[axis] = axis < given->count ? pl_as_axis(c, given->item[axis], pl_rank(x)) : pl_rank(x) - 1 - axis;
        seen |= 1U << order[axis];
    }
    if (given->count && (given->count != pl_rank(x) || seen + 1 != 1U << pl_rank(x)))
        pl_reject(c, "to transpose %s, name each of its axes once", pl_show(c, x));
    return pl_rank(x) < 2 ? x : permute(c, x, order);
}

pl_term pl_do_fill(pl_compiler *c, const pl_term *in, int variant)
{
    pl_axes axes = pl_as_axes(c, pl_spread(in[0]), NULL);
    return pl_term_filled(c, variant, &axes);
}
