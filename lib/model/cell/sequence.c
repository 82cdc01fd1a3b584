/* Python's functions on lists, for the loops that a cell unrolls. */
#include "base/range.h"
#include "model/cell/builtins.h"

static pl_term *new_items(pl_compiler *c, int64_t count)
{
    if (pl_model_size_unknown(c->model, count))
        pl_reject(c, "cannot unroll this list, as a vocabulary's size is not known when a model is traced");
    pl_spend(c, count);
    return pl_take(&c->arena, pl_term, count);
}

pl_term pl_sequence_join(pl_compiler *c, pl_term first, pl_term second)
{
    int count = first->count + second->count;
    pl_term *items = new_items(c, count);
    for (int i = 0; i < count; i++)
        items[i] = i < first->count ? first->item[i] : second->item[i - first->count];
    return pl_term_group(c, first->kind, items, count);
}

pl_term pl_sequence_repeat(pl_compiler *c, pl_term sequence, int64_t times)
{
    int64_t count = PL_MIN(PL_MAX(times, 0), INT32_MAX) * sequence->count;
    pl_term *items = new_items(c, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = sequence->item[i % sequence->count];
    return pl_term_group(c, sequence->kind, items, count);
}

pl_term pl_do_len(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    if (in[0]->kind == PL_TERM_VOCAB)
        return in[0];
    return pl_rank(in[0]) ? pl_term_length(c, in[0], 0) : pl_term_number(c, pl_as_sequence(c, in[0])->count);
}

pl_term pl_do_range(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    for (int i = 0; i < 2; i++)
        if (in[i] && in[i]->as_size)
            pl_reject_loop(c, in[i]->as_size);
    int64_t start = in[1] ? pl_as_whole(c, in[0], "a range's start") : 0;
    int64_t stop = pl_as_whole(c, in[1] ? in[1] : in[0], "a range's end");
    int64_t step = in[2] ? pl_as_whole(c, in[2], "a range's step") : 1;
    if (!step)
        pl_reject(c, "a range's step cannot be 0");
    int64_t count = pl_range_count(start, stop, step);
    pl_term *items = new_items(c, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = pl_term_number(c, (double)(start + i * step));
    return pl_term_group(c, PL_TERM_LIST, items, count);
}

pl_term pl_do_zip(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    int width = in[0]->count;
    pl_term *columns = new_items(c, width);
    int count = width ? INT32_MAX : 0;
    for (int j = 0; j < width; j++) {
        columns[j] = pl_as_sequence(c, in[0]->item[j]);
        count = PL_MIN(count, columns[j]->count);
    }
    pl_term *rows = new_items(c, count);
    for (int i = 0; i < count; i++) {
        pl_term *row = new_items(c, width);
        for (int j = 0; j < width; j++)
            row[j] = columns[j]->item[i];
        rows[i] = pl_term_group(c, PL_TERM_TUPLE, row, width);
    }
    return pl_term_group(c, PL_TERM_LIST, rows, count);
}

pl_term pl_do_enumerate(pl_compiler *c, const pl_term *in, int variant)
{
    pl_term items = pl_as_sequence(c, in[0]);
    double first = in[1] ? (double)pl_as_whole(c, in[1], "the first number") : 0;
    pl_term bounds[] = {pl_term_number(c, first), pl_term_number(c, first + items->count), NULL};
    return pl_call_named(c, "zip", (pl_term[]){pl_do_range(c, bounds, variant), items}, 2);
}

pl_term pl_do_reversed(pl_compiler *c, const pl_term *in, int variant)
{
    (void)variant;
    pl_term forward = pl_as_sequence(c, in[0]);
    pl_term *items = new_items(c, forward->count);
    for (int i = 0; i < forward->count; i++)
        items[i] = forward->item[forward->count - 1 - i];
    return pl_term_group(c, PL_TERM_LIST, items, forward->count);
}
