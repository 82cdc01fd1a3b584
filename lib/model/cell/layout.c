/* Operations that rearrange a tensor's elements: views, joins and cuts. */
#include "base/range.h"
#include "model/cell/builtins.h"

static pl_layout layout_of(pl_term tensor)
{
    pl_layout layout = {.shape = tensor->axes.shape};
    int64_t stride = 1;
    for (int axis = pl_rank(tensor); axis--; stride *= pl_length(tensor, axis))
        layout.stride[axis] = stride;
    return layout;
}

static bool is_contiguous(const pl_layout *layout)
{
    int64_t stride = 1;
    for (int64_t axis = layout->shape.rank; axis--; stride *= layout->shape.dim[axis])
        if (layout->shape.dim[axis] != 1 && layout->stride[axis] != stride)
            return false;
    return true;
}

/* The elements that the layout's strides visit over `axes`. */
static pl_term view(pl_compiler *c, pl_term tensor, pl_layout layout, const pl_axes *axes)
{
    int64_t size = pl_axes_size(c, axes);
    layout.shape = axes->shape;
    pl_ref ref = tensor->ref;
    if (!size)
        ref = PL_NO_REF;
    else if (!is_contiguous(&layout))
        ref = pl_ir_remap(c->program, ref, layout);
    else if (size != pl_size(tensor))
        ref = pl_ir_slice(c->program, ref, layout.offset, size);
    return pl_term_derive(c, tensor, ref, axes);
}

pl_term pl_broadcast(pl_compiler *c, pl_term tensor, const pl_axes *axes)
{
    pl_layout own = layout_of(tensor);
    pl_layout wide = {0};
    for (int axis = 0; axis < pl_rank(tensor); axis++)
        if (pl_length(tensor, axis) != 1)
            wide.stride[axes->shape.rank - pl_rank(tensor) + axis] = own.stride[axis];
    return view(c, tensor, wide, axes);
}

static pl_term permute(pl_compiler *c, pl_term tensor, const int *order)
{
    pl_layout own = layout_of(tensor);
    pl_layout moved = {0};
    pl_axes axes = {0};
    for (int axis = 0; axis < pl_rank(tensor); axis++) {
        pl_axes_insert(c, &axes, axis, pl_length(tensor, order[axis]), tensor->axes.vocab[order[axis]]);
        moved.stride[axis] = own.stride[order[axis]];
    }
    return view(c, tensor, moved, &axes);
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

pl_term pl_take_range(pl_compiler *c, pl_term tensor, int axis, int64_t start, int64_t count, int64_t step)
{
    pl_layout layout = layout_of(tensor);
    layout.offset = start * layout.stride[axis];
    layout.stride[axis] *= count > 1 ? step : 1;
    pl_axes axes = tensor->axes;
    if (count != pl_length(tensor, axis) || step != 1)
        axes.vocab[axis] = -1;
    axes.shape.dim[axis] = count;
    return view(c, tensor, layout, &axes);
}

/* Lays tensors end to end. `items` are the terms that they came from. */
static struct pl_term *join(pl_compiler *c, pl_term items, const pl_term *tensors, const pl_axes *axes)
{
    pl_axes_size(c, axes);
    pl_ref *refs = pl_take(&c->arena, pl_ref, items->count);
    int count = 0;
    struct pl_term *joined = pl_term_tensor(c, PL_NO_REF, axes);
    for (int i = 0; i < items->count; i++) {
        if (pl_size(tensors[i]))
            refs[count++] = tensors[i]->ref;
        joined->loose |= tensors[i]->loose;
    }
    if (count)
        joined->ref = count == 1 ? refs[0] : pl_ir_concat(c->program, refs, count);
    joined->wholeness = pl_wholeness_of(items->item, items->count);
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
        tensors[i] = pl_as_maybe_empty(c, items->item[i]);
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
        if (!pl_shape_equal(&tensors[i]->axes.shape, &widest->axes.shape))
            pl_reject(c, "cannot stack %s with %s", pl_show(c, widest), pl_show(c, tensors[i]));
    }
    pl_axes axes = widest->axes;
    pl_axes_insert(c, &axes, 0, sequence->count, -1);
    return join(c, sequence, tensors, &axes);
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
    pl_axes axes = {.shape = {1, {0}}, .vocab = {-1}};
    for (int i = 0; i < items->count; i++)
        axes.shape.dim[0] = pl_axes_size(c, &axes) + pl_size(tensors[i]);
    struct pl_term *joined = join(c, items, tensors, &axes);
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
    pl_axes axes = across;
    pl_axes_insert(c, &axes, 0, 0, -1);
    for (int i = 0; i < items->count; i++) {
        pl_term tensor = tensors[i]->open ? pl_fit(c, tensors[i], &widest->axes) : tensors[i];
        pl_axes own = pl_axes_without(&tensor->axes, axis);
        if (pl_rank(tensor) != pl_rank(widest) || !pl_shape_equal(&own.shape, &across.shape))
            pl_reject(c, "cannot join %s and %s along axis %d", pl_show(c, widest), pl_show(c, tensor), axis);
        axes.shape.dim[0] += pl_length(tensor, axis);
        pl_axes_size(c, &axes);
        tensors[i] = pl_move_axis(c, tensor, axis, 0);
    }
    return pl_move_axis(c, join(c, items, tensors, &axes), 0, axis);
}

/* Where the `i`th part starts. */
static int64_t cut_point(pl_compiler *c, pl_term cuts, int64_t length, int64_t i, int64_t parts)
{
    if (!pl_is_sequence(cuts))
        return length / parts * i;
    if (i == 0 || i == parts)
        return i ? length : 0;
    return pl_slice_place(pl_as_whole(c, cuts->item[i - 1], "a cut point"), length, 1);
}

pl_term pl_do_split(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    int64_t count = pl_is_sequence(in[1]) ? in[1]->count + 1 : pl_as_whole(c, in[1], "the number of parts");
    if (count < 1 || (!pl_rank(x) && !x->open))
        pl_reject(c, "cannot split %s into %lld parts", pl_show(c, x), (long long)count);
    pl_spend(c, count);
    pl_term *parts = pl_take(&c->arena, pl_term, count);
    int axis = in[2] && pl_rank(x) ? pl_as_axis(c, in[2], pl_rank(x)) : 0;
    int64_t length = pl_rank(x) ? pl_length(x, axis) : 0;
    if (!pl_is_sequence(in[1]) && length % count && !pl_model_size_unknown(c->model, length))
        pl_reject(c, "cannot split %s into %lld equal parts", pl_show(c, x), (long long)count);
    for (int64_t i = 0; i < count; i++) {
        int64_t start = cut_point(c, in[1], length, i, count);
        int64_t stop = cut_point(c, in[1], length, i + 1, count);
        parts[i] = pl_rank(x) ? pl_take_range(c, x, axis, start, PL_MAX(stop - start, 0), 1) : x;
    }
    return pl_term_group(c, PL_TERM_TUPLE, parts, count);
}

pl_term pl_do_reshape(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term x = pl_as_tensor(c, in[0]);
    pl_axes axes = pl_as_axes(c, pl_spread(in[1]), pl_size(x));
    int64_t size = pl_shape_size(&axes.shape);
    pl_axes flat = {.shape = {1, {pl_size(x)}}, .vocab = {-1}};
    pl_term fitted = pl_fit_axis(c, x->open ? x : pl_term_derive(c, x, x->ref, &flat), 0, size);
    if (pl_size(fitted) != size)
        pl_reject(c, "cannot reshape %s to %s", pl_show(c, x), pl_shape_phrase(c, &axes.shape));
    return pl_term_derive(c, fitted, fitted->ref, &axes);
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
    pl_axes axes = pl_as_axes(c, pl_spread(in[0]), 0);
    return pl_term_filled(c, variant, &axes);
}
