/* The axis operations that only move or order numbers, and the choice among all of them. */
#include "engine/cpu/isa/runs.h"

static void stack(const pl_axis_job *job, int64_t first, int64_t end)
{
    for (int64_t item = first; item < end; item++)
        copy(job->out + item * job->c, job->in[0] + job->items[item], job->c);
}

/* The range counts rows of the value. */
static void spread(const pl_axis_job *job, int64_t first, int64_t end)
{
    int64_t b = job->b, c = job->c;
    for (int64_t a = first && first < end ? first / b : 0, row = first, stop; row < end; row = stop, a++) {
        const float *from = job->in[0] + a * c;
        stop = PL_MIN(end, (a + 1) * b);
        if (c == 1 && !job->in[1]) {
            fill(job->out + row, *from, stop - row);
            continue;
        }
        for (float *to = job->out + row * c; row < stop; row++, to += c)
            if (!job->in[1])
                copy(to, from, c);
            else
                EACH_VECTOR(c, store_part(to + i,
                                          m_if(load_part(job->in[1] + a * c + i, n) == (float)(row - a * b),
                                               load_part(from + i, n), m_all(0)),
                                          n));
    }
}

static void transpose_block(float *to, const float *from, int64_t b, int64_t c, int64_t rows, int64_t columns)
{
    vec block[LANES];
#pragma GCC unroll 16
    for (int64_t i = 0; i < LANES; i++)
        block[i] = i < rows ? load_part(from + i * c, columns) : m_all(0);
    transpose_lanes(block);
#pragma GCC unroll 16
    for (int64_t i = 0; i < LANES; i++)
        if (i < columns)
            store_part(to + i * b, block[i], rows);
}

static void swap(const pl_axis_job *job, int64_t first, int64_t end)
{
    int64_t b = job->b, c = job->c, d = job->d, step = d == 1 ? LANES : 1;
    for (int64_t a = first; a < end; a++)
        for (int64_t i = 0; i < b; i += step)
            for (int64_t j = 0; j < c; j += step) {
                float *to = job->out + ((a * c + j) * b + i) * d;
                const float *from = job->in[0] + ((a * b + i) * c + j) * d;
                if (d == 1)
                    transpose_block(to, from, b, c, PL_MIN(LANES, b - i), PL_MIN(LANES, c - j));
                else
                    copy(to, from, d);
            }
}

static bool cut_or_paste(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad)
{
    int64_t b = job->b, c = job->c, d = job->d, step = job->op->axes.step;
    int64_t last = job->start + (d - 1) * step, low = PL_MIN(job->start, last), high = PL_MAX(job->start, last);
    if (d && (low < 0 || high >= b)) {
        *bad = (pl_bad_value){.number = (double)(low < 0 ? low : high), .limit = b};
        return false;
    }
    bool cuts = job->op->code == PL_OP_CUT;
    if (!cuts)
        fill(job->out + first * b * c, 0, (end - first) * b * c);
    for (int64_t a = first, run = step == 1 ? d : 1; a < end; a++)
        for (int64_t i = 0; i < d; i += run) {
            int64_t part = (a * d + i) * c, whole = (a * b + job->start + i * step) * c;
            copy(job->out + (cuts ? part : whole), job->in[0] + (cuts ? whole : part), run * c);
        }
    return true;
}

static void scan(const pl_axis_job *job, int64_t first, int64_t end)
{
    int64_t b = job->b, c = job->c, step = job->op->index ? -c : c;
    for (int64_t a = first; a < end; a++)
        for (int64_t column = 0; column < c; column++) {
            double sum = 0;
            for (int64_t i = 0, at = (a * b + (step < 0 ? b - 1 : 0)) * c + column; i < b; i++, at += step)
                job->out[at] = (float)(sum += job->in[0][at]);
        }
}

/* Sorts upwards as its number sorts downwards, with NaNs first and equals by place. */
static uint64_t sort_key(float number, int64_t place)
{
    uint32_t bits;
    number += 0.0F; /* one zero */
    memcpy(&bits, &number, sizeof bits);
    return (uint64_t)(isnan(number) ? 0 : bits >> 31 ? bits : INT32_MAX - bits) << 31 | (uint64_t)place;
}

/* The first place from `i` on whose number is not at most `bound`, or else `end`. */
static int64_t next_above(const float *x, int64_t i, int64_t end, float bound)
{
    while (i + LANES <= end && !any_lane(~(load(x + i) <= bound)))
        i += LANES;
    while (i < end && x[i] <= bound)
        i++;
    return i;
}

static void top(const pl_axis_job *job, int64_t first, int64_t end)
{
    enum { MOST_INSERTED = 32 };
    int64_t *keys = job->scratch, b = job->b, d = job->d, kept = PL_MIN(b, d);
    for (int64_t a = first; d && a < end; a++) {
        const float *x = job->in[0] + a * b;
        for (int64_t i = 0; i < b; i++) {
            if (d <= MOST_INSERTED && i >= d && (i = next_above(x, i, b, x[keys[d - 1] & INT32_MAX])) == b)
                break;
            int64_t key = (int64_t)sort_key(x[i], i), place = d > MOST_INSERTED ? i : PL_MIN(i, d);
            for (; d <= MOST_INSERTED && place && key < keys[place - 1]; place--)
                keys[place] = keys[place - 1];
            keys[place] = key;
        }
        if (d > MOST_INSERTED)
            qsort(keys, (size_t)b, sizeof *keys, pl_compare_longs);
        for (int64_t i = 0; i < d; i++)
            job->out[a * d + i] = i < kept ? (float)(keys[i] & INT32_MAX) : -1;
    }
}

bool ISA(pl_run_axis_op)(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad)
{
    const pl_op *op = job->op;
    switch (op->code) {
    case PL_OP_ARANGE:
        EACH_VECTOR(end - first, store_part(job->out + first + i,
                                            __builtin_convertvector(lane_numbers() + (int32_t)(first + i), vec), n));
        break;
    case PL_OP_STACK:
        stack(job, first, end);
        break;
    case PL_OP_SPREAD:
        spread(job, first * (job->by_outer ? job->b : 1), end * (job->by_outer ? job->b : 1));
        break;
    case PL_OP_REDUCE:
        ISA(pl_reduce)(job, first, end);
        break;
    case PL_OP_SWAP:
        swap(job, first, end);
        break;
    case PL_OP_CUT:
    case PL_OP_PASTE:
        return cut_or_paste(job, first, end, bad);
    case PL_OP_GATHER:
    case PL_OP_SCATTER:
        if (op->code == PL_OP_SCATTER && job->by_outer)
            fill(job->out + first * job->b * job->c, 0, (end - first) * job->b * job->c);
        return ISA(pl_move_rows)(job, first * (job->by_outer ? job->d : 1), end * (job->by_outer ? job->d : 1), bad);
    case PL_OP_SCAN:
        scan(job, first, end);
        break;
    case PL_OP_TOP:
        top(job, first, end);
        break;
    case PL_OP_SOFTMAX:
        ISA(pl_softmax)(job, first, end);
        break;
    case PL_OP_MAP_RUNS:
        ISA(pl_map_runs)(job, first, end);
        break;
    default:
        ISA(pl_contract)(job, first, end);
    }
    return true;
}
