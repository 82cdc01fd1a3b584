/* The axis operations, for generated functions. A team makes one row of the value, from the call's whole inputs. */
#pragma once
#include "engine/cuda/gpu/row.cuh"
#include "engine/cuda/gpu/sort.cuh"

/* The team's row: `size` floats at y, which are those of the call's value from `first` on. */
struct result_row {
    team t;
    float *y;
    unsigned first;
    int size;

    template <class Float> METHOD void fill(Float make) const
    {
        EACH(i, size)
            y[i] = make(first + i);
    }

    /* For a value of [a, b, c]; `make` takes a place on each axis. */
    template <class Float> METHOD void fill(unsigned b, unsigned c, Float make) const
    {
        fill([&](unsigned n) { return make(n / c / b, n / c % b, n % c); });
    }
};

/* An input as lines of c floats. */
struct dense_lines {
    const float *at;
    int c;

    METHOD const float *operator[](int line) const
    {
        return at + line * c;
    }
};

struct listed_lines {
    const float *memory;
    const int64_t *addresses;

    METHOD const float *operator[](int line) const
    {
        return memory + addresses[line];
    }
};

DEVICE dense_lines lines_of(const float *x, int c)
{
    return {x, c};
}

DEVICE listed_lines lines_of(listed_lines x, int)
{
    return x;
}

DEVICE void stack(result_row r, listed_lines x, unsigned c)
{
    r.fill([&](unsigned n) { return x[n / c][n % c]; });
}

DEVICE void spread(result_row r, const float *x, int b, int c)
{
    r.fill(b, c, [&](int i, int, int k) { return x[i * c + k]; });
}

DEVICE void spread(result_row r, const float *x, const float *places, int b, int c)
{
    r.fill(b, c, [&](int i, int j, int k) { return places[i * c + k] == (float)j ? x[i * c + k] : 0; });
}

DEVICE void swap(result_row r, const float *x, int b, unsigned c, int d)
{
    r.fill(b, d, [&](unsigned outer, int j, int l) { return x[((outer / c * b + j) * c + outer % c) * d + l]; });
}

DEVICE void cut(result_row r, checker check, const float *x, int b, int c, int d, int64_t start, int64_t step)
{
    int64_t last = start + (d - 1) * step, outside = least(start, last) < 0 ? least(start, last) : most(start, last);
    bool fits = outside >= 0 && outside < b;
    if (!fits)
        report_fault(check.f, check.call, check.position, (float)outside, b);
    r.fill(d, c, [&](int i, int j, int k) { return fits ? x[(i * b + start + j * step) * c + k] : 0; });
}

DEVICE void paste(result_row r, const float *x, int b, int c, int d, int64_t start, int64_t step)
{
    r.fill(b, c, [&](int i, int j, int k) {
        int64_t place = (j - start) / step;
        return start + place * step == j && place >= 0 && place < d ? x[(i * d + place) * c + k] : 0;
    });
}

DEVICE void gather(result_row r, checker check, const float *x, const float *places, int b, int c, int d)
{
    r.fill(d, c, [&](int i, int j, int k) {
        float place = places[i * d + j];
        return check.allows(place, b) ? x[(i * b + (int)place) * c + k] : 0;
    });
}

template <class Lines> DEVICE void reduce(result_row r, reduction how, Lines x, int b, unsigned c)
{
    const team t = r.t;
    int lanes = lanes_for(t, r.size, b), lane = t.lane % lanes;
    EACH_RESULT(own, r.size, lanes)
    {
        int i = (r.first + own) / c, k = (r.first + own) % c;
        float result = combine(how, lanes, lane, b, [&](int j) { return x[i * b + j] + k; });
        if (!lane)
            r.y[own] = result;
    }
}

/* `sorted` is [a, d], by place. */
DEVICE void scatter(result_row r, reduction how, const float *x, const uint64_t *sorted, unsigned b, unsigned c, int d)
{
    const team t = r.t;
    int lanes = lanes_for(t, r.size, d / b), lane = t.lane % lanes;
    EACH_RESULT(own, r.size, lanes)
    {
        int line = (r.first + own) / c, i = line / b, k = (r.first + own) % c;
        key_range group = range_of_key(sorted + i * d, d, line % b);
        const uint64_t *words = sorted + i * d + group.first;
        float result = combine(how, lanes, lane, group.end - group.first,
                               [&](int n) { return x + (i * d + (uint32_t)words[n]) * c + k; });
        if (!lane)
            r.y[own] = result;
    }
}

/* `sorted` is [a, b], from the largest down. */
DEVICE void top(result_row r, const uint64_t *sorted, int b, int d)
{
    r.fill(d, 1, [&](int i, int j, int) { return j < b ? (float)(uint32_t)sorted[i * b + j] : -1; });
}
