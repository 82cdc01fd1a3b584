/* The parameters' gradients, and the optimiser's step. Every float has one writer, which adds in a fixed order. */

/* A block for each launch of the stage. Several threads may set one mark, and all write the same. */
KERNEL list_entries(pl_gpu_sink s)
{
    const pl_gpu_frame &f = s.frames[blockIdx.x];
    EACH(position, f.count) {
        int row = active_row(f, position);
        pl_gpu_entry entry = {0, 0, -1};
        if ((f.wanted & s.serves) && in_block(f, s.block, row)) {
            entry = {locate(f, s.x, row), s.d < 0 ? 0 : locate(f, s.d, row),
                     s.key < 0 ? 0 : run_named(*locate(f, s.key, row), s.keys)};
            int64_t first = s.offset + entry.key * s.size;
            bool in_one_row = s.width && first % s.width + s.size <= s.width;
            s.marks[in_one_row ? 1 + first / s.width : 0] = 1;
        }
        pl_gpu_entry *entries = s.entries + (int64_t)(f.rows_before + position) * s.runs;
        for (int run = 0; run < s.runs; run++)
            entries[run] =
                entry.key < 0 ? entry : pl_gpu_entry{entry.x + run * s.inputs, entry.d + run * s.outputs, entry.key};
    }
}

/* A block for each PL_WARP columns, whose warps share the entries. */
KERNEL sink_columns(pl_gpu_sink s)
{
    enum { WARPS = PL_GPU_THREADS / PL_WARP };
    __shared__ float shares[WARPS][PL_WARP];
    int warp = threadIdx.x / PL_WARP, lane = threadIdx.x % PL_WARP;
    int64_t column = (int64_t)blockIdx.x * PL_WARP + lane;
    float sum = 0;
    for (int64_t n = warp; column < s.size && n < s.count; n += WARPS)
        if (s.entries[n].key >= 0)
            sum += s.entries[n].x[column];
    shares[warp][lane] = sum;
    __syncthreads();
    if (warp || column >= s.size)
        return;
    for (int other = 1; other < WARPS; other++)
        sum += shares[other][lane];
    s.gradient[s.offset + column] += sum;
}

/* A block for each entry and chunk of columns. The first entry with a key adds all those that have it. */
KERNEL sink_keyed(pl_gpu_sink s)
{
    __shared__ bool matches[PL_GPU_THREADS];
    int64_t own = blockIdx.x % s.count, column = blockIdx.x / s.count * PL_GPU_CHUNK, key = s.entries[own].key;
    bool follows = key < 0;
    for (int64_t n = threadIdx.x; n < own && !follows; n += PL_GPU_THREADS)
        follows = s.entries[n].key == key;
    if (__syncthreads_or(follows))
        return;
    float *gradient = s.gradient + s.offset + key * s.size;
    for (int64_t first = own; first < s.count; first += PL_GPU_THREADS) {
        const pl_gpu_entry *entries = s.entries + first;
        matches[threadIdx.x] = first + threadIdx.x < s.count && entries[threadIdx.x].key == key;
        if (!__syncthreads_or(matches[threadIdx.x]))
            continue;
        for (int64_t i = column + threadIdx.x; i < s.size && i < column + PL_GPU_CHUNK; i += PL_GPU_THREADS) {
            float sum = gradient[i];
            for (int n = 0; n < PL_GPU_THREADS; n++)
                if (matches[n])
                    sum += s.d < 0 ? entries[n].x[i] : entries[n].d[i / s.inputs] * entries[n].x[i % s.inputs];
            gradient[i] = sum;
        }
        __syncthreads();
    }
}

/* The rest have a block for each chunk. This calls `visit` with the place of each float there that is held. */
template <class Visit> DEVICE void each_held(const pl_gpu_step &s, Visit visit)
{
    pl_gpu_param param = s.params[s.owners[blockIdx.x]];
    const uint8_t *marks = s.marks + param.first_mark;
    int64_t first = (blockIdx.x - param.first_chunk) * PL_GPU_CHUNK;
    int64_t end = first + PL_GPU_CHUNK < param.size ? first + PL_GPU_CHUNK : param.size;
    bool whole = marks[0], any = whole;
    for (int64_t row = first / param.width + threadIdx.x; !any && row * param.width < end; row += PL_GPU_THREADS)
        any = marks[1 + row];
    if (__syncthreads_or(any))
        for (int64_t i = first + threadIdx.x; i < end; i += PL_GPU_THREADS)
            if (whole || marks[1 + i / param.width])
                visit(param.offset + i);
}

KERNEL clear_gradients(pl_gpu_step s)
{
    each_held(s, [&](int64_t i) { s.gradients[i] = 0; });
}

/* Only thread 0 gets the sum. */
DEVICE double block_sum(double share)
{
    __shared__ double shares[PL_GPU_THREADS];
    shares[threadIdx.x] = share;
    __syncthreads();
    for (int other = 1; !threadIdx.x && other < PL_GPU_THREADS; other++)
        share += shares[other];
    return share;
}

KERNEL measure_chunks(pl_gpu_step s)
{
    double squares = 0;
    each_held(s, [&](int64_t i) { squares += (double)s.gradients[i] * s.gradients[i]; });
    squares = block_sum(squares);
    if (!threadIdx.x)
        s.squares[blockIdx.x] = squares;
}

/* But this has a block for each parameter. */
KERNEL measure_params(pl_gpu_step s)
{
    pl_gpu_param param = s.params[blockIdx.x];
    double squares = 0;
    EACH(chunk, (param.size + PL_GPU_CHUNK - 1) / PL_GPU_CHUNK)
        squares += s.squares[param.first_chunk + chunk];
    squares = block_sum(squares);
    if (!threadIdx.x)
        s.verdicts[blockIdx.x].squares = squares;
}

#define AS_CASE(name, moments, code) \
    case PL_FORMULA_##name:          \
        code;                        \
        break;

/* A moment that the formula lacks is null. */
KERNEL update(pl_gpu_step s)
{
    pl_gpu_verdict *verdict = &s.verdicts[s.owners[blockIdx.x]];
    pl_step_constants k = s.constants;
    k.rate = verdict->rate;
    if (k.rate < 0)
        return;
    each_held(s, [&](int64_t i) {
        float g = s.gradients[i], w = s.weights[i];
        float m = s.moments[0] ? s.moments[0][i] : 0, v = s.moments[1] ? s.moments[1][i] : 0;
        PL_MEAN_GRADIENT;
        switch (s.formula) {
            PL_FORMULAS(AS_CASE)
        }
        if (!isfinite(w) || !isfinite(m) || !isfinite(v))
            verdict->overflowed = 1;
        if (s.trial)
            return;
        s.weights[i] = w;
        if (s.moments[0])
            s.moments[0][i] = m;
        if (s.moments[1])
            s.moments[1][i] = v;
    });
}
