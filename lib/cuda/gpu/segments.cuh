/* Operations over lists of rows. A block has one list, and a thread takes its items in order, for some columns. */

struct list {
    const float *memory;
    const int64_t *items, *seeds;
    int64_t count, stride;
    float *results, *gradients;

    __device__ float item(int64_t n, int i) const
    {
        return memory[items[n] + i];
    }
    __device__ float seed(int64_t n, int i) const
    {
        return memory[seeds[n] + i];
    }
    __device__ float &result(int64_t n, int i) const
    {
        return results[n * stride + i];
    }
    __device__ float &gradient(int64_t n, int i) const
    {
        return gradients[n * stride + i];
    }
};

DEVICE int64_t segment_row(const pl_gpu_segment &s)
{
    return s.active ? s.active[blockIdx.x] : blockIdx.x;
}

DEVICE list list_from(const pl_gpu_segment &s, int64_t first_item, int64_t first_result, int64_t first_gradient)
{
    return {s.memory,
            s.items + first_item,
            s.seeds + first_result,
            s.starts[segment_row(s) + 1] - first_item,
            s.stride,
            s.results + first_result * s.stride,
            s.gradients + first_gradient * s.stride};
}

DEVICE float add_up(const float *memory, const int64_t *addresses, int64_t count, int i)
{
    float sum = memory[addresses[0] + i];
    for (int64_t n = 1; n < count; n++)
        sum += memory[addresses[n] + i];
    return sum;
}

/* A block for each gradient that is the sum of several. */
KERNEL sums(pl_gpu_sums s)
{
    pl_gpu_sum sum = s.sums[blockIdx.x];
    EACH(i, sum.size)
        s.memory[sum.to + i] = add_up(s.memory, s.index + sum.first, sum.count, i);
}

KERNEL segment_sum(pl_gpu_segment s)
{
    int64_t row = segment_row(s);
    list l = list_from(s, s.starts[row], row, 0);
    EACH(i, s.size)
        l.result(0, i) = add_up(l.memory, l.items, l.count, i);
}

KERNEL segment_mean(pl_gpu_segment s)
{
    int64_t row = segment_row(s);
    list l = list_from(s, s.starts[row], row, row);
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
DEVICE void segment_extreme(const pl_gpu_segment &s, float sign)
{
    int64_t row = segment_row(s);
    list l = list_from(s, s.starts[row], row, s.starts[row]);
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

KERNEL segment_max(pl_gpu_segment s)
{
    segment_extreme(s, 1);
}

KERNEL segment_min(pl_gpu_segment s)
{
    segment_extreme(s, -1);
}

KERNEL segment_softmax(pl_gpu_segment s)
{
    int64_t first = s.starts[segment_row(s)];
    list l = list_from(s, first, first, first);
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

KERNEL segment_top(pl_gpu_segment s)
{
    int64_t row = segment_row(s), first = (s.starts[row] + s.starts[row + 1]) / 2;
    list l = list_from(s, first, row * s.top, first);
    int32_t *best = s.best + row * s.top;
    if (!threadIdx.x)
        choose_top(l, s.top, best);
    __syncthreads();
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
