/* Operations over lists of rows. They read the rows where they lie, and take them in order. */
#include "engine/cpu/isa/functions.h"

/* One row of a segment launch. */
typedef struct {
    float *memory;
    const int64_t *items; /* addresses */
    int64_t count, size, stride;
    float *results;
    const int64_t *seeds;
    float *gradients; /* for each item */
} list;

static list list_at(const pl_frame *frame, int64_t row)
{
    const pl_launch *launch = frame->launch;
    const int64_t *starts = frame->index + launch->starts + row;
    int64_t first_result = pl_segment_first_result(launch, frame->index, row);
    int64_t first_item = launch->segment == PL_SEGMENT_TOP ? (starts[0] + starts[1]) / 2 : starts[0];
    int64_t first_gradient = launch->segment == PL_SEGMENT_MEAN ? row : first_item;
    list l = {frame->memory,
              frame->index + launch->arguments + first_item,
              starts[1] - first_item,
              launch->size,
              launch->stride,
              frame->memory + launch->base[PL_AREA_KEPT] + first_result * launch->stride,
              NULL,
              NULL};
    if (frame->backward) {
        l.seeds = frame->index + launch->seeds + first_result;
        l.gradients = frame->memory + launch->base[PL_AREA_GRADIENT] + first_gradient * launch->stride;
    }
    return l;
}

static void divide(float *to, const float *from, int64_t count, int64_t size)
{
    EACH_VECTOR(size, store_part(to + i, load_part(from + i, n) / (float)count, n));
}

INLINE vec item_part(const list *l, int64_t item, int64_t i, int n)
{
    return load_part(l->memory + l->items[item] + i, n);
}

/* The largest if `sign` is 1, and the least if it is -1. */
INLINE vec extreme(const list *l, float sign, int64_t i, int n)
{
    vec best = sign * item_part(l, 0, i, n);
    for (int64_t item = 1; item < l->count; item++)
        best = larger(best, sign * item_part(l, item, i, n));
    return sign * best;
}

INLINE void softmax(const list *l, int64_t i, int n)
{
    vec best = extreme(l, 1, i, n);
    vec sum = {0};
    for (int64_t item = 0; item < l->count; item++)
        sum += m_exp(item_part(l, item, i, n) - best);
    for (int64_t item = 0; item < l->count; item++)
        store_part(l->results + item * l->stride + i, m_exp(item_part(l, item, i, n) - best) / sum, n);
}

/* Fills `best` with the places of the k best scores, which lie before the items, and returns how many there are. */
static int64_t choose_top(const list *l, int64_t k, int32_t *best)
{
    const int64_t *scores = l->items - l->count;
    int64_t held = 0;
    for (int32_t item = 0; item < l->count; item++) {
        int64_t place = held;
        held = PL_MIN(held + 1, k);
        for (; place && l->memory[scores[item]] > l->memory[scores[best[place - 1]]]; place--)
            if (place < k)
                best[place] = best[place - 1];
        if (place < k)
            best[place] = item;
    }
    return held;
}

void ISA(pl_segment_forward)(const pl_frame *frame, int64_t row, int32_t *scratch)
{
    pl_segment segment = frame->launch->segment;
    list l = list_at(frame, row);
    if (segment == PL_SEGMENT_SUM || segment == PL_SEGMENT_MEAN) {
        ISA(pl_add_up)(l.results, l.memory, l.items, l.count, l.size);
        if (segment == PL_SEGMENT_MEAN)
            divide(l.results, l.results, l.count, l.size);
    } else if (segment == PL_SEGMENT_SOFTMAX) {
        EACH_VECTOR(l.size, softmax(&l, i, n));
    } else if (segment == PL_SEGMENT_TOP) {
        int64_t held = choose_top(&l, frame->launch->top, scratch);
        for (int64_t r = 0; r < frame->launch->top; r++)
            EACH_VECTOR(l.size, store_part(l.results + r * l.stride + i,
                                           r < held ? item_part(&l, scratch[r], i, n) : m_all(0), n));
    } else {
        EACH_VECTOR(l.size, store_part(l.results + i, extreme(&l, segment == PL_SEGMENT_MAX ? 1 : -1, i, n), n));
    }
}

/* The first of equals takes the gradient. */
INLINE void extreme_backward(const list *l, int64_t i, int n)
{
    vec best = load_part(l->results + i, n);
    vec unclaimed = load_part(l->memory + l->seeds[0] + i, n);
    for (int64_t item = 0; item < l->count; item++) {
        ivec won = item_part(l, item, i, n) == best;
        store_part(l->gradients + item * l->stride + i, m_if(won, unclaimed, m_all(0)), n);
        unclaimed = m_if(won, m_all(0), unclaimed);
    }
}

INLINE void softmax_backward(const list *l, int64_t i, int n)
{
    vec expected = {0};
    for (int64_t item = 0; item < l->count; item++)
        expected += load_part(l->results + item * l->stride + i, n) * load_part(l->memory + l->seeds[item] + i, n);
    for (int64_t item = 0; item < l->count; item++) {
        vec surplus = load_part(l->memory + l->seeds[item] + i, n) - expected;
        store_part(l->gradients + item * l->stride + i, load_part(l->results + item * l->stride + i, n) * surplus, n);
    }
}

void ISA(pl_segment_backward)(const pl_frame *frame, int64_t row, int32_t *scratch)
{
    pl_segment segment = frame->launch->segment;
    list l = list_at(frame, row);
    if (segment == PL_SEGMENT_MEAN) {
        divide(l.gradients, l.memory + l.seeds[0], l.count, l.size);
    } else if (segment == PL_SEGMENT_SOFTMAX) {
        EACH_VECTOR(l.size, softmax_backward(&l, i, n));
    } else if (segment == PL_SEGMENT_TOP) {
        memset(l.gradients, 0, (size_t)(l.count * l.stride) * sizeof(float));
        for (int64_t r = choose_top(&l, frame->launch->top, scratch); r--;)
            memcpy(l.gradients + scratch[r] * l.stride, l.memory + l.seeds[r], (size_t)l.size * sizeof(float));
    } else {
        EACH_VECTOR(l.size, extreme_backward(&l, i, n));
    }
}
