/* Subscripts of tensors, lists and vocabularies. */
#include "base/range.h"
#include "model/cell/builtins.h"

typedef struct {
    int64_t start, count, step;
} range;

static int64_t slice_end(pl_compiler *c, pl_term end, int64_t length, int64_t step, int64_t absent)
{
    if (end->kind == PL_TERM_NULL)
        return absent;
    return pl_slice_place(pl_as_whole(c, end, "a slice's bound"), length, step);
}

static range range_of(pl_compiler *c, pl_term slice, int64_t length)
{
    int64_t step = slice->item[2]->kind == PL_TERM_NULL ? 1 : pl_as_whole(c, slice->item[2], "a slice's step");
    if (!step)
        pl_reject(c, "a slice's step cannot be 0");
    int64_t start = slice_end(c, slice->item[0], length, step, step < 0 ? length - 1 : 0);
    int64_t stop = slice_end(c, slice->item[1], length, step, step < 0 ? -1 : length);
    return (range){start, pl_range_count(start, stop, step), step};
}

pl_term pl_take_one(pl_compiler *c, pl_term tensor, int axis, pl_term index)
{
    index = pl_as_index(c, index, &tensor->axes, axis);
    pl_axes axes = pl_axes_without(&tensor->axes, axis);
    pl_ref ref = PL_NO_REF;
    if (pl_is_number(index))
        ref = pl_take_range(c, tensor, axis, (int64_t)index->number, 1, 1)->ref;
    else if (pl_size(tensor))
        ref = pl_ir_pick(c->program, pl_move_axis(c, tensor, axis, 0)->ref, index->ref, pl_shape_size(&axes.shape));
    return pl_term_derive(c, tensor, ref, &axes);
}

static pl_term take_each(pl_compiler *c, pl_term tensor, int axis, pl_term given)
{
    if (given->loose) /* the numbers of a list from the input are not typed */
        given = pl_do_int(c, &given, 0);
    pl_term indices = pl_as_sequence(c, given);
    pl_term *taken = pl_take(&c->arena, pl_term, indices->count);
    for (int i = 0; i < indices->count; i++)
        taken[i] = pl_take_one(c, tensor, axis, indices->item[i]);
    pl_term stacked = pl_as_tensor(c, pl_term_group(c, PL_TERM_LIST, taken, indices->count));
    return pl_move_axis(c, stacked, 0, axis);
}

static bool is_many(pl_term subscript)
{
    return pl_is_sequence(subscript) || pl_rank(subscript);
}

/* Applies one subscript at `*axis`, and moves that on to the axis that the next one meets. */
static pl_term subscript_tensor(pl_compiler *c, pl_term tensor, int *axis, pl_term subscript)
{
    if (subscript->kind == PL_TERM_NULL) {
        pl_axes axes = tensor->axes;
        pl_axes_insert(c, &axes, (*axis)++, 1, -1);
        return pl_term_derive(c, tensor, tensor->ref, &axes);
    }
    if (subscript->kind == PL_TERM_SLICE) {
        range taken = range_of(c, subscript, pl_length(tensor, *axis));
        return pl_take_range(c, tensor, (*axis)++, taken.start, taken.count, taken.step);
    }
    if (is_many(subscript))
        return take_each(c, tensor, (*axis)++, subscript);
    return pl_take_one(c, tensor, *axis, subscript);
}

static pl_term index_tensor(pl_compiler *c, pl_term tensor, pl_term subscripts)
{
    int used = 0;
    int lists = 0;
    for (int i = 0; i < subscripts->count; i++) {
        used += subscripts->item[i]->kind != PL_TERM_NULL;
        lists += is_many(subscripts->item[i]);
    }
    if (tensor->open && !pl_rank(tensor))
        return tensor;
    if (used > pl_rank(tensor))
        pl_reject(c, "too many indices for %s", pl_show(c, tensor));
    if (lists > 1)
        pl_reject(c, "only one axis can be indexed by a list");
    int axis = 0;
    for (int i = 0; i < subscripts->count; i++)
        tensor = subscript_tensor(c, tensor, &axis, subscripts->item[i]);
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
    range taken = range_of(c, subscript, sequence->count);
    pl_spend(c, taken.count);
    pl_term *items = pl_take(&c->arena, pl_term, taken.count);
    for (int64_t i = 0; i < taken.count; i++)
        items[i] = sequence->item[taken.start + i * taken.step];
    return pl_term_group(c, sequence->kind, items, taken.count);
}

pl_term pl_do_index(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term only = in[1]->count == 1 ? in[1]->item[0] : NULL;
    if (only && in[0]->kind == PL_TERM_VOCAB)
        return pl_as_entry(c, only, in[0]->vocab);
    if (only && pl_is_sequence(in[0]) && (pl_is_number(only) || only->kind == PL_TERM_SLICE))
        return index_sequence(c, in[0], only);
    return index_tensor(c, pl_as_tensor(c, in[0]), in[1]);
}

pl_term pl_do_one_hot(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_axes axes = pl_as_axes(c, pl_term_group(c, PL_TERM_LIST, &in[1], 1), 0);
    pl_term zeros = pl_as_tensor(c, pl_term_filled(c, 0, &axes));
    pl_term index = pl_as_tensor(c, pl_as_index(c, in[0], &axes, 0));
    return pl_term_tensor(c, pl_ir_put(c->program, zeros->ref, index->ref, pl_ir_constant(c->program, 1, 1)), &axes);
}
