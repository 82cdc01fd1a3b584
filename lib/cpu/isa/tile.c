/* Runs a phase's operations on a few rows, one operation after another, while their values are in cache. */
#include "cpu/isa/functions.h"

#include "base/hash.h"
#include "ir/draw.h"

enum { MOST_FETCHED = 4096 }; /* the processor follows a longer row by itself */

typedef struct {
    const pl_frame *frame;
    const pl_program *program;
    const pl_rows *rows;
    float *out[PL_MOST_TILE_ROWS];
    float *in[3][PL_MOST_TILE_ROWS];
} tile;

static int64_t input_size(const tile *t, const pl_op *op, int which)
{
    return t->program->ops.at[pl_input(t->program, op, which)].size;
}

INLINE void copy(float *to, const float *from, int64_t size)
{
    EACH_VECTOR(size, store_part(to + i, load_part(from + i, n), n));
}

INLINE void fill(float *to, float number, int64_t size)
{
    EACH_VECTOR(size, store_part(to + i, m_all(number), n));
}

INLINE void add(float *to, const float *from, int64_t size)
{
    EACH_VECTOR(size, store_part(to + i, load_part(to + i, n) + load_part(from + i, n), n));
}

/* Four running sums hide the adder's latency. */
INLINE float total(const float *x, int64_t size)
{
    enum { WAYS = 4 };
    vec sums[WAYS] = {0};
    int64_t done = 0;
    for (; done + WAYS * LANES <= size; done += WAYS * LANES)
#pragma GCC unroll 4
        for (int64_t way = 0; way < WAYS; way++)
            sums[way] += load(x + done + way * LANES);
    vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    EACH_VECTOR(size - done, sum += load_part(x + done + i, n));
    return FOLD_LANES(sum, a + b);
}

static float largest(const float *x, int64_t size)
{
    vec best = m_all(-INFINITY);
    ivec nan = {0};
    EACH_VECTOR(size, ({
                    vec part = m_if(lane_numbers() < n, load_part(x + i, n), m_all(-INFINITY));
                    best = at_least(best, part);
                    nan |= m_nan(part);
                }));
    return FOLD_LANES(m_if(nan, m_all(NAN), best), larger(a, b));
}

static float place_of_largest(const float *x, int64_t size)
{
    float best = largest(x, size);
    int64_t place = 0;
    while (x[place] != best && !isnan(x[place]))
        place++;
    return (float)place;
}

/* Folding a vector's lanes takes longer than going through a few numbers. */
static float reduce_few(pl_opcode code, const float *x, int64_t length)
{
    float sum = 0;
    float best = -INFINITY;
    float place = 0;
    for (int64_t i = length; i--;) {
        sum += x[i];
        place = x[i] >= best ? (float)i : place;
        best = x[i] > best ? x[i] : best;
    }
    if (code != PL_OP_SUM && isnan(sum))
        return code == PL_OP_MAX ? largest(x, length) : place_of_largest(x, length);
    return code == PL_OP_SUM ? sum : code == PL_OP_MAX ? best : place;
}

static void reduce(const pl_op *op, float *out, const float *x, int64_t length)
{
    enum { FEW = 8 };
    for (int64_t run = 0; run < op->size; run++, x += length)
        out[run] = length <= FEW           ? reduce_few(op->code, x, length)
                   : op->code == PL_OP_SUM ? total(x, length)
                   : op->code == PL_OP_MAX ? largest(x, length)
                                           : place_of_largest(x, length);
}

static void draw(const tile *t, const pl_op *op, int r)
{
    const pl_launch *launch = t->frame->launch;
    size_t which = launch->keys + (size_t)op->index * (size_t)launch->rows + (size_t)t->rows->numbers[r];
    uint64_t key = pl_random((uint64_t)t->frame->index[which], (uint64_t)op->offset);
    float *out = t->out[r];
    EACH_VECTOR(op->size, ({
                    uvec bits = (uvec)lane_numbers() + (uint32_t)i;
                    PL_DRAW(bits, key);
                    store_part(out + i, PL_DRAW_UNIT(__builtin_convertvector((ivec)bits, vec)), n);
                }));
}

/* Walks the layout's runs along its last axis. `flat` holds the visited floats in order. */
static void remap(const pl_op *op, float *flat, float *strided)
{
    const pl_layout *layout = &op->layout;
    int64_t last = layout->shape.rank - 1;
    int64_t length = layout->shape.dim[last];
    int64_t step = layout->stride[last];
    int64_t runs = length ? pl_shape_size(&layout->shape) / length : 0;
    for (int64_t run = 0; run < runs; run++, flat += length) {
        float *at = strided + layout->offset;
        for (int64_t axis = last - 1, rest = run; axis >= 0; rest /= layout->shape.dim[axis--])
            at += (axis ? rest % layout->shape.dim[axis] : rest) * layout->stride[axis];
        if (op->code == PL_OP_REMAP && step == 1)
            copy(flat, at, length);
        else if (op->code == PL_OP_REMAP && step == 0)
            fill(flat, *at, length);
        else if (op->code == PL_OP_REMAP)
            for (int64_t i = 0; i < length; i++)
                flat[i] = at[i * step];
        else if (step == 1)
            add(at, flat, length);
        else if (step == 0)
            *at += total(flat, length);
        else
            for (int64_t i = 0; i < length; i++)
                at[i * step] += flat[i];
    }
}

/* Up to four dot products with one vector. Their sums are folded together, which halves the shuffles. */
static void dot_four(float *out, const float *x, const float *rows, int64_t count, int64_t size)
{
    const float *y[] = {rows, rows + (count > 1) * size, rows + (count > 2) * 2 * size, rows + (count > 3) * 3 * size};
    vec s[4] = {0};
    EACH_VECTOR(size, ({
                    vec part = load_part(x + i, n);
                    s[0] = m_fma(part, load_part(y[0] + i, n), s[0]);
                    s[1] = m_fma(part, load_part(y[1] + i, n), s[1]);
                    s[2] = m_fma(part, load_part(y[2] + i, n), s[2]);
                    s[3] = m_fma(part, load_part(y[3] + i, n), s[3]);
                }));
    vec even = zip_low(s[0], s[2]) + zip_high(s[0], s[2]);
    vec odd = zip_low(s[1], s[3]) + zip_high(s[1], s[3]);
    vec all = zip_low(even, odd) + zip_high(even, odd); /* lane l now holds a part of sum l % 4 */
    for (int width = 4; width < LANES; width *= 2)
        all = zip_low(all, all) + zip_high(all, all);
    for (int64_t i = 0; i < PL_MIN(count, 4); i++)
        out[i] = all[i * (LANES / 4)];
}

/* The sum of `count` rows of `width` floats, each times its weight, for `vectors` of their vectors. */
INLINE void weigh_rows(float *out, const float *weights, int64_t step, const float *rows, int64_t count, int64_t width,
                       const int vectors, int lanes)
{
    vec sums[4] = {0};
    for (int64_t k = 0; k < count; k++)
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = m_fma(m_all(weights[k * step]), load_part(rows + k * width + v * LANES, lanes), sums[v]);
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++)
        store_part(out + v * LANES, sums[v], lanes);
}

static void matmul(const pl_matmul *s, float *out, const float *a, const float *b)
{
    enum { WIDE = 4 * LANES };
    int64_t step = s->flip_a ? s->m : 1;
    for (int64_t m = 0; m < s->m; m++, out += s->n, a += s->flip_a ? 1 : s->k) {
        int64_t done = 0;
        for (; s->flip_b && done < s->n; done = PL_MIN(done + 4, s->n))
            dot_four(out + done, a, b + done * s->k, s->n - done, s->k);
        for (; done + WIDE <= s->n; done += WIDE)
            weigh_rows(out + done, a, step, b + done, s->k, s->n, 4, LANES);
        EACH_VECTOR(s->n - done, weigh_rows(out + done + i, a, step, b + done + i, s->k, s->n, 1, n));
    }
}

/* A part that was computed in its place needs no copy. */
static void concat(tile *t, const pl_op *op, const pl_place *whole)
{
    int64_t offset = 0;
    for (int part = 0; part < op->input_count; offset += input_size(t, op, part++)) {
        const pl_place *place = &t->frame->stage->places.at[pl_input(t->program, op, part)];
        if (place->area == whole->area && place->start == whole->start && place->offset == whole->offset + offset)
            continue;
        pl_locate(t->frame, pl_input(t->program, op, part), t->rows, t->in[0]);
        for (int r = 0; r < t->rows->count; r++)
            copy(t->out[r] + offset, t->in[0][r], input_size(t, op, part));
    }
}

static bool pick_or_put(const tile *t, pl_ref ref, pl_bad_index *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    bool put = op->code == PL_OP_PUT;
    bool lookup = t->frame->stage->places.at[ref].area == PL_AREA_LOOKUP;
    int64_t size = put ? input_size(t, op, 2) : op->size;
    int64_t runs = input_size(t, op, 0) / PL_MAX(size, 1);
    for (int r = 0; r < t->rows->count; r++) {
        int64_t run = pl_run_named(*t->in[1][r], runs);
        if (run < 0) {
            *bad = (pl_bad_index){ref, t->rows->numbers[r], *t->in[1][r], runs};
            return false;
        }
        if (put) {
            copy(t->out[r], t->in[0][r], op->size);
            for (int64_t i = 0; i < size; i++)
                t->out[r][run * size + i] = t->in[0][r][run * size + i] + t->in[2][r][i];
        } else if (!lookup) {
            copy(t->out[r], t->in[0][r] + run * size, size);
        }
    }
    return true;
}

static void run_row(const tile *t, const pl_op *op, int r)
{
    float *out = t->out[r];
    switch (op->code) {
    case PL_OP_EPOCH:
        *out = t->frame->epoch;
        break;
    case PL_OP_RANDOM:
        draw(t, op, r);
        break;
    case PL_OP_REMAP:
        remap(op, out, t->in[0][r]);
        break;
    case PL_OP_UNMAP:
        fill(out, 0, op->size);
        remap(op, t->in[0][r], out);
        break;
    case PL_OP_MATMUL:
        matmul(&op->matmul, out, t->in[0][r], t->in[1][r]);
        break;
    case PL_OP_MERGE:
        copy(out, t->in[*t->in[0][r] != 0 ? 1 : 2][r], op->size);
        break;
    default:
        reduce(op, out, t->in[0][r], op->size == 1 ? input_size(t, op, 0) : input_size(t, op, 0) / op->size);
    }
}

/* Starts to bring in the next tile's rows of a value that lives outside the cache. */
INLINE void fetch_following(tile *t, pl_ref ref)
{
    pl_area area = t->frame->stage->places.at[ref].area;
    int64_t size = t->program->ops.at[ref].size;
    if (size < LINE || size > MOST_FETCHED || (area < PL_AREA_HANDED && area != PL_AREA_ARGUMENT))
        return;
    pl_locate(t->frame, ref, &(pl_rows){.numbers = t->rows->numbers + t->rows->count, .count = t->rows->following},
              t->out);
    for (int r = 0; r < t->rows->following; r++)
        fetch(t->out[r], size);
}

static bool run_op(tile *t, pl_ref ref, pl_bad_index *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    if (t->rows->following && op->code == PL_OP_MAP) {
        fetch_following(t, ref);
        for (int i = 0; i < op->input_count; i++)
            fetch_following(t, pl_input(t->program, op, i));
    }
    pl_locate(t->frame, ref, t->rows, t->out);
    if (op->code == PL_OP_CONCAT) {
        concat(t, op, &t->frame->stage->places.at[ref]);
        return true;
    }
    unsigned scalars = 0;
    for (int i = 0; i < op->input_count; i++) {
        pl_locate(t->frame, pl_input(t->program, op, i), t->rows, t->in[i]);
        scalars |= (unsigned)(input_size(t, op, i) == 1) << i;
    }
    if (op->code == PL_OP_PICK || op->code == PL_OP_PUT)
        return pick_or_put(t, ref, bad);
    if (op->code == PL_OP_MAP)
        ISA(pl_map)((pl_fn)op->index, t->out, t->in, scalars, t->rows->count, op->size);
    else
        for (int r = 0; r < t->rows->count && op->size; r++)
            run_row(t, op, r);
    return true;
}

bool ISA(pl_run_tile)(const pl_frame *frame, const pl_pass *pass, const pl_phase *phase, const pl_rows *rows,
                      pl_bad_index *bad)
{
    tile t;
    t.frame = frame;
    t.program = &frame->stage->program;
    t.rows = rows;
    for (const pl_ref *ref = pass->ops.at + phase->first; ref < pass->ops.at + phase->first + phase->count; ref++)
        if (!pl_frame_skips(frame, *ref) && !run_op(&t, *ref, bad))
            return false;
    return true;
}
