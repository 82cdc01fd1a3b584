/* Operations over lists of rows. A team has one list, and a thread takes its items in order, for some columns. */
#pragma once
#include "engine/cuda/gpu/row.cuh"

struct list {
    const float *memory;
    const int64_t *items, *seeds;
    int64_t count, stride;
    float *results, *gradients;

    METHOD float item(int64_t n, int i) const
    {
        return memory[items[n] + i];
    }
    METHOD float seed(int64_t n, int i) const
    {
        return memory[seeds[n] + i];
    }
    METHOD float &result(int64_t n, int i) const
    {
        return results[n * stride + i];
    }
    METHOD float &gradient(int64_t n, int i) const
    {
        return gradients[n * stride + i];
    }
};

DEVICE list list_from(const pl_gpu_segment &s, int64_t row, int64_t first_item, int64_t first_result,
                      int64_t first_gradient)
{
    return {s.memory,
            s.items + first_item,
            s.seeds + first_result,
            s.starts[row + 1] - first_item,
            s.stride,
            s.results + first_result * s.stride,
            s.gradients + first_gradient * s.stride};
}

/* Defines a command's function, given the body for one row. */
#define SEGMENT(name)                                               \
    DEVICE void name##_row(const pl_gpu_segment &, team, int64_t);  \
    FUNCTION(name, const pl_gpu_segment &s)                         \
    {                                                               \
        team t = team_of(s.team, block);                            \
        if (t.item < s.count)                                       \
            name##_row(s, t, s.active ? s.active[t.item] : t.item); \
    }                                                               \
    DEVICE void name##_row(const pl_gpu_segment &s, team t, int64_t row)

SEGMENT(segment_sum)
{
    list l = list_from(s, row, s.starts[row], row, 0);
    EACH(i, s.size)
        l.result(0, i) = add_up(l.memory, l.items, l.count, i);
}

SEGMENT(segment_mean)
{
    list l = list_from(s, row, s.starts[row], row, row);
    EACH(i, s.size)
        if (s.active)
            l.gradient(0, i) = l.seed(0, i) / (float)l.count;
        else
            l.result(0, i) = add_up(l.memory, l.items, l.count, i) / (float)l.count;
}

/* The largest if `sign` is 1, and the least if it is -1. */
DEVICE float extreme(const list &l, float sign, int i)
{
    float best = sign * l.item(0, i);
    for (int64_t n = 1; n < l.count; n++)
        best = fn_maximum(best, sign * l.item(n, i));
    return sign * best;
}

/* The first of equals takes the gradient. */
DEVICE void segment_extreme(const pl_gpu_segment &s, team t, int64_t row, float sign)
{
    list l = list_from(s, row, s.starts[row], row, s.starts[row]);
    EACH(i, s.size) {
        if (!s.active) {
            l.result(0, i) = extreme(l, sign, i);
            continue;
        }
        float unclaimed = l.seed(0, i);
        for (int64_t n = 0; n < l.count; n++) {
            bool won = l.item(n, i) == l.result(0, i);
            l.gradient(n, i) = won ? unclaimed : 0;
            unclaimed = won ? 0 : unclaimed;
        }
    }
}

SEGMENT(segment_max)
{
    segment_extreme(s, t, row, 1);
}

SEGMENT(segment_min)
{
    segment_extreme(s, t, row, -1);
}

SEGMENT(segment_softmax)
{
    int64_t first = s.starts[row];
    list l = list_from(s, row, first, first, first);
    EACH(i, s.size) {
        float best = s.active ? 0 : extreme(l, 1, i), sum = 0;
        for (int64_t n = 0; n < l.count; n++)
            sum += s.active ? l.result(n, i) * l.seed(n, i) : expf(l.item(n, i) - best);
        for (int64_t n = 0; n < l.count; n++)
            if (s.active)
                l.gradient(n, i) = l.result(n, i) * (l.seed(n, i) - sum);
            else
                l.result(n, i) = expf(l.item(n, i) - best) / sum;
    }
}

/* Fills `best` with the places of the k best scores, which lie before the items. */
DEVICE void choose_top(const list &l, int64_t k, int32_t *best)
{
    for (int32_t n = 0; n < l.count; n++) {
        int64_t place = n < k ? n : k;
        for (; place && l.item(n - l.count, 0) > l.item(best[place - 1] - l.count, 0); place--)
            if (place < k)
                best[place] = best[place - 1];
        if (place < k)
            best[place] = n;
    }
}

SEGMENT(segment_top)
{
    int64_t first = (s.starts[row] + s.starts[row + 1]) / 2;
    list l = list_from(s, row, first, row * s.top, first);
    int32_t *best = s.best + row * s.top;
    if (!t.lane)
        choose_top(l, s.top, best);
    t.sync();
    EACH(i, s.size) {
        for (int64_t n = 0; s.active && n < l.count; n++)
            l.gradient(n, i) = 0;
        for (int64_t rank = 0; rank < s.top; rank++)
            if (!s.active)
                l.result(rank, i) = rank < l.count ? l.item(best[rank], i) : 0;
            else if (rank < l.count)
                l.gradient(best[rank], i) = l.seed(rank, i);
    }
}
