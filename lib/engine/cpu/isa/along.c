/* The fused operations along the runs of a last axis. */
#include "engine/cpu/isa/runs.h"

/* Four at once, as their lanes can be folded together. Each has the bits that it would have alone. */
INLINE vec four_dots(const float *const *x, const float *const *y, int64_t length)
{
    vec sums[4] = {0};
    EACH_VECTOR(length, ({
                    _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) sums[k] =
                        m_fma(load_part(x[k] + i, n), load_part(y[k] + i, n), sums[k]);
                }));
    return fold_four(sums);
}

static float long_dot(const float *x, const float *y, int64_t length)
{
    int64_t quarter = length / (4 * LANES) * LANES, half = 2 * quarter;
    if (quarter > LONGEST_RUNNING_SUM * LANES)
        return long_dot(x, y, half) + long_dot(x + half, y + half, length - half);
    vec parts = four_dots((const float *[]){x, x + quarter, x + half, x + half + quarter},
                          (const float *[]){y, y + quarter, y + half, y + half + quarter}, quarter);
    float sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    for (int64_t i = 2 * half; i < length; i++)
        sum += x[i] * y[i];
    return sum;
}

void ISA(pl_dots)(float *out, const float *x, int64_t x_stride, const float *y, int64_t y_stride, int64_t count,
                  int64_t length)
{
    for (int64_t i = 0; length > LONGEST_RUNNING_SUM * LANES && i < count; i++)
        out[i] = long_dot(x + i * x_stride, y + i * y_stride, length);
    for (int64_t i = 0; length <= LONGEST_RUNNING_SUM * LANES && i < count; i += 4) {
        const float *xs[4], *ys[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            xs[k] = x + PL_MIN(i + k, count - 1) * x_stride;
            ys[k] = y + PL_MIN(i + k, count - 1) * y_stride;
        }
        vec dots = four_dots(xs, ys, length);
        if (i + 4 <= count)
            store_part(out + i, dots, 4);
        else
            store_part(out + i, dots, count - i);
    }
}

void ISA(pl_map_runs)(const pl_axis_job *job, int64_t first, int64_t end)
{
    static const int64_t zeros[PL_MOST_TILE_ROWS];
    int64_t runs[PL_MOST_TILE_ROWS], numbers[PL_MOST_TILE_ROWS], b = job->b;
    unsigned spread = (unsigned)job->op->axes.step;
    for (int64_t i = 0; i < PL_MIN(PL_MOST_TILE_ROWS, end - first); i++) {
        runs[i] = i * b;
        numbers[i] = i;
    }
    for (; first < end; first += PL_MOST_TILE_ROWS) {
        pl_view views[PL_OWN_VALUE + 1];
        for (int i = 0; i < job->op->input_count; i++)
            views[i] = spread >> i & 1                 ? (pl_view){(float *)job->in[i] + first, numbers}
                       : job->same_everywhere >> i & 1 ? (pl_view){(float *)job->in[i], zeros}
                                                       : (pl_view){(float *)job->in[i] + first * b, runs};
        views[PL_OWN_VALUE] = (pl_view){job->out + first * b, runs};
        ISA(pl_map)
        ((pl_fn)job->op->index, views, spread | job->same_everywhere, (int)PL_MIN(PL_MOST_TILE_ROWS, end - first), b);
    }
}

#define EACH_RUN(body) _Pragma("GCC unroll 4") for (int64_t r = 0; r < runs; r++) body

/* Several runs go together, as each is one long chain. Their last vectors stay in registers: a load that overlaps a
 * masked store would wait for it. A NaN reaches every output through the total. */
INLINE void softmax_runs(float *y, const float *x, int64_t length, const int runs)
{
    const int64_t body = (length - 1) / LANES * LANES;
    const int lanes = (int)(length - body);
    vec last[WAYS], shift[WAYS], sum[WAYS];
    EACH_RUN(shift[r] = last[r] =
                 m_if(lane_numbers() < lanes, load_part(x + r * length + body, lanes), m_all(-INFINITY)));
    for (int64_t i = 0; i < body; i += LANES)
        EACH_RUN(shift[r] = at_least(shift[r], load(x + r * length + i)));
    EACH_RUN(shift[r] = greatest(shift[r]));
    EACH_RUN(sum[r] = last[r] = m_exp(last[r] - shift[r]));
    for (int64_t i = 0; i < body; i += LANES)
        EACH_RUN({
            vec weights = m_exp(load(x + r * length + i) - shift[r]);
            store(y + r * length + i, weights);
            sum[r] += weights;
        });
    if (body > LONGEST_RUNNING_SUM * LANES)
        EACH_RUN(sum[r] = lane_total(last[r]) + total(y + r * length, body));
    else
        EACH_RUN(sum[r] = lane_total(sum[r]));
    EACH_RUN(sum[r] = 1 / sum[r]);
    for (int64_t i = 0; i < body; i += LANES)
        EACH_RUN(store(y + r * length + i, load(y + r * length + i) * sum[r]));
    EACH_RUN(store_part(y + r * length + body, last[r] * sum[r], lanes));
}

void ISA(pl_softmax)(const pl_axis_job *job, int64_t first, int64_t end)
{
    int64_t b = job->b;
    for (; b && first + WAYS <= end; first += WAYS)
        softmax_runs(job->out + first * b, job->in[0] + first * b, b, WAYS);
    for (; b && first < end; first++)
        softmax_runs(job->out + first * b, job->in[0] + first * b, b, 1);
}
