/* The parameters' gradients. Every float has one writer, which adds in a fixed order. */
#pragma once
#include "engine/cuda/gpu/products.cuh"
#include "engine/cuda/gpu/row.cuh"
#include "engine/cuda/gpu/sort.cuh"

/* A thread for each entry. The payload is the frames of the stage's launches. Threads that set one mark all write the
 * same. */
FUNCTION(list_entries, const pl_gpu_sink &s)
{
    const pl_gpu_frame *frames = (const pl_gpu_frame *)payload;
    const pl_gpu_matrix &m = s.matrix;
    int64_t own = team_of(1, block).item;
    if (own >= s.count)
        return;
    uint32_t position = (uint32_t)own / m.runs, run = (uint32_t)own % m.runs, key = NO_KEY;
    const pl_gpu_frame &f = frames[count_before(s.frames, [&](int n) { return frames[n].before <= position; }) - 1];
    row_id row = find_row(f, s.rows, position - f.before);
    pl_gpu_entry entry = {};
    if (row.call >= 0 && in_block(f, s.block, row.call)) {
        entry = {locate(f, s.x, row) + run * m.inputs, s.d < 0 ? 0 : locate(f, s.d, row) + run * m.outputs};
        key = s.key < 0 ? 0 : (uint32_t)run_named(*locate(f, s.key, row), s.keys);
        int64_t first = s.offset + key * s.size;
        bool in_one_row = s.width && first % s.width + s.size <= s.width;
        s.marks[in_one_row ? 1 + first / s.width : 0] = 1;
    }
    s.entries[own] = entry;
    if (s.order)
        s.order[own] = sort_word(key, (uint32_t)own);
}

/* A thread for each word. */
FUNCTION(merge_runs, const pl_gpu_sort &s)
{
    int64_t own = team_of(1, block).item;
    if (own < s.count)
        merge_word(s.from, s.to, s.count, (int)own, s.run);
}

DEVICE const pl_gpu_entry &entry_in_order(const pl_gpu_entry *entries, const uint64_t *order, int place)
{
    return entries[order ? (uint32_t)order[place] : place];
}

/* Groups are numbered by key or, if there are fewer entries than keys, by the place of their first entry. */
DEVICE key_range find_group(const pl_gpu_sink &s, int number, float *&gradient)
{
    gradient = s.gradient + s.offset;
    if (!s.order)
        return {0, s.count};
    bool by_key = s.groups == s.keys;
    uint32_t key = by_key ? number : s.order[number] >> 32;
    if (!by_key && (key == NO_KEY || (number && s.order[number - 1] >> 32 == key)))
        return {0, 0};
    gradient += key * s.size;
    bool alone = !by_key && (number + 1 == s.count || s.order[number + 1] >> 32 != key);
    return alone ? key_range{number, number + 1} : range_of_key(s.order, s.count, key);
}

/* A block for each group and few columns. The threads that are left over share the group's entries. */
FUNCTION(sink_columns, const pl_gpu_sink &s)
{
    static_assert(PL_GPU_THREADS * sizeof(float) <= PL_GPU_SMALL_SCRATCH_BYTES, "the shares must fit");
    const pl_gpu_entry *entries = s.entries;
    const uint64_t *order = s.order;
    const team t = team_of(s.columns, 0);
    const int teams = PL_GPU_THREADS / t.size;
    float *gradient, *shares = scratch<float>() + threadIdx.x;
    key_range group = find_group(s, block % s.groups, gradient);
    if (group.first == group.end)
        return;
    int64_t column = (int64_t)(block / s.groups) * t.size + t.lane;
    *shares = add_terms(group.first + t.number, column < s.size ? group.end : 0, teams, [&](int place) {
        const float *x = entry_in_order(entries, order, place).x;
        return x ? x + column : x;
    });
    __syncthreads();
    if (!t.number && column < s.size)
        gradient[column] += add_terms(0, teams, 1, [&](int other) { return shares + other * t.size; });
}

/* A warp for each entry. Products then read their factors at even strides, and wait for no pointer. */
FUNCTION(pack_entries, const pl_gpu_sink &s)
{
    team t = team_of(PL_WARP, block);
    if (t.item >= s.end_packed - s.first_packed)
        return;
    pl_gpu_entry entry = entry_in_order(s.entries, s.order, s.first_packed + (int)t.item);
    float *line = s.packed + t.item * s.packed_stride;
    copy_line(t, line, entry.x, s.matrix.inputs);
    copy_line(t, line + s.packed_d, entry.d, s.matrix.outputs);
}

/* A block for each group and tile of the weight. The tile's rows run as the weight's do. */
FUNCTION(sink_outer, const pl_gpu_sink &s)
{
    const pl_gpu_matrix m = s.matrix;
    float *gradient;
    key_range group = find_group(s, block % s.groups, gradient);
    int first = most(group.first, s.first_packed), depth = least(group.end, s.end_packed) - first;
    if (depth <= 0)
        return;
    bool by_output = m.input_stride == 1;
    int rows = by_output ? m.outputs : m.inputs, columns = by_output ? m.inputs : m.outputs;
    int across = tiles_of(columns, m.side_bits), tile = block / s.groups;
    int row = tile / across << m.side_bits, column = tile % across << m.side_bits;
    int64_t stride = by_output ? m.output_stride : m.input_stride, packed_stride = s.packed_stride;
    const float *x = s.packed + (first - s.first_packed) * packed_stride, *d = x + s.packed_d;
    gradient += row * stride + column;
    multiply_dense(m, {rows - row, columns - column, depth}, {(by_output ? d : x) + row, 1, packed_stride},
                   {(by_output ? x : d) + column, 1, packed_stride}, gradient, stride, true);
}
