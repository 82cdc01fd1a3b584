/* The optimiser's passes over the gradients. Each has a block for each chunk. */
#pragma once
#include "engine/cuda/gpu/row.cuh"

enum { CHUNK_SHARE = PL_GPU_CHUNK / PL_GPU_THREADS };

/* The floats of a chunk that one thread has. */
struct chunk_share {
    int64_t first;
    unsigned held; /* a bit for each */

    METHOD bool holds(int n) const
    {
        return held >> n & 1;
    }
    METHOD int64_t place(int n) const
    {
        return first + n * PL_GPU_THREADS;
    }
};

/* Most chunks of a table hold no row, and are left after one look. */
DEVICE chunk_share share_of(const pl_gpu_step &s, const pl_gpu_chunk chunk)
{
    const uint8_t *rows = s.marks + chunk.row;
    unsigned last_row = (chunk.into + chunk.size - 1) / chunk.width;
    bool whole = s.marks[chunk.whole], any = false;
    for (unsigned row = threadIdx.x; row <= last_row; row += PL_GPU_THREADS)
        any |= rows[row] != 0;
    chunk_share share = {chunk.offset + threadIdx.x, 0};
    if (!__syncthreads_or(whole || any))
        return share;
#pragma unroll 4
    for (int n = 0; n < CHUNK_SHARE; n++) {
        int i = n * PL_GPU_THREADS + threadIdx.x;
        share.held |= (unsigned)(i < chunk.size && (whole || rows[(chunk.into + i) / chunk.width])) << n;
    }
    return share;
}

FUNCTION(clear_gradients, const pl_gpu_step &s)
{
    chunk_share share = share_of(s, s.chunks[block]);
    for (int n = 0; n < CHUNK_SHARE; n++)
        if (share.holds(n))
            s.gradients[share.place(n)] = 0;
}

FUNCTION(measure, const pl_gpu_step &s)
{
    chunk_share share = share_of(s, s.chunks[block]);
    double squares = 0, *by_warp = scratch<double>();
#pragma unroll
    for (int n = 0; n < CHUNK_SHARE; n++) {
        double g = share.holds(n) ? s.gradients[share.place(n)] : 0;
        squares += g * g;
    }
    squares = sum_over_lanes(squares, PL_WARP);
    if (threadIdx.x % PL_WARP == 0)
        by_warp[threadIdx.x / PL_WARP] = squares;
    __syncthreads();
    if (threadIdx.x)
        return;
    for (int warp = 1; warp < PL_GPU_THREADS / PL_WARP; warp++)
        squares += by_warp[warp];
    s.squares[block] = squares;
}

#define AS_FORMULA_CASE(name, moments, code) \
    case PL_FORMULA_##name:                  \
        code;                                \
        break;

DEVICE void apply_formula(int formula, const pl_step_constants &k, float g, float &w, float &m, float &v)
{
    PL_MEAN_GRADIENT;
    switch (formula) {
        PL_FORMULAS(AS_FORMULA_CASE)
    }
}

/* It leaves the gradients zero. A moment that the formula lacks is null. */
FUNCTION(update, const pl_gpu_step &step)
{
    enum { AT_ONCE = 4 };
    pl_gpu_step s = step;
    pl_gpu_chunk chunk = s.chunks[block];
    if (chunk.part >= 0) {
        s.constants.rate = ((const float *)payload)[2 * chunk.part];
        s.constants.decay = ((const float *)payload)[2 * chunk.part + 1];
    }
    chunk_share share = share_of(s, chunk);
#pragma unroll 1
    for (; share.held; share.held >>= AT_ONCE, share.first = share.place(AT_ONCE)) {
        float g[AT_ONCE], w[AT_ONCE], m[AT_ONCE], v[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            auto load = [&](const float *from) { return from && share.holds(n) ? from[share.place(n)] : 0; };
            g[n] = load(s.gradients), w[n] = load(s.weights), m[n] = load(s.moments[0]), v[n] = load(s.moments[1]);
        }
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            if (!share.holds(n))
                continue;
            auto store = [&](float *to, float value) {
                if (to && !s.overflowed)
                    to[share.place(n)] = value;
            };
            store(s.gradients, 0);
            if (chunk.part < 0)
                continue;
            apply_formula(s.formula, s.constants, g[n], w[n], m[n], v[n]);
            if (s.overflowed && !(isfinite(w[n]) && isfinite(m[n]) && isfinite(v[n])))
                atomicOr(&s.overflowed[chunk.part], 1);
            store(s.weights, w[n]), store(s.moments[0], m[n]), store(s.moments[1], v[n]);
        }
    }
}
