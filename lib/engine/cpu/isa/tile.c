/* Runs a phase's operations on a few rows, one operation after another, while their values are in cache. */
#include "engine/cpu/isa/functions.h"

#include "base/hash.h"
#include "model/ir/draw.h"

typedef struct {
    const pl_frame *frame;
    const pl_program *program;
    const pl_rows *rows;
    pl_view views[PL_OWN_VALUE + 1]; /* of the operation at hand: its inputs, and its own value */
    int64_t spare[PL_OWN_VALUE + 1][PL_MOST_TILE_ROWS];
} tile;

#define EACH_ROW(t, r) for (int r = 0, rows_ = (t)->rows->count; r < rows_; r++)
#define IN(t, which, r) pl_row_of((t)->views[which], r)
#define OUT(t, r) IN(t, PL_OWN_VALUE, r)

INLINE void view(tile *t, int which, pl_ref ref, const pl_rows *rows)
{
    t->views[which] = pl_view_of(t->frame, ref, rows, t->spare[which]);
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
INLINE float reduce_few(const pl_opcode code, const float *x, int64_t length)
{
    float sum = 0;
    float best = -INFINITY;
    int64_t place = 0;
    for (int64_t i = length; i--;) {
        sum += x[i];
        place = x[i] >= best ? i : place;
        best = x[i] > best ? x[i] : best;
    }
    if (code != PL_OP_SUM && isnan(sum))
        return code == PL_OP_MAX ? largest(x, length) : place_of_largest(x, length);
    return code == PL_OP_SUM ? sum : code == PL_OP_MAX ? best : (float)place;
}

INLINE void reduce(const tile *t, const pl_op *op, const pl_opcode code)
{
    enum { FEW = 8 };
    int64_t runs = op->size;
    int64_t length = pl_input_size(t->program, op, 0) / runs;
    const pl_view from = t->views[0], to = t->views[PL_OWN_VALUE];
    EACH_ROW(t, r) {
        const float *x = pl_row_of(from, r);
        for (float *out = pl_row_of(to, r), *end = out + runs; out < end; out++, x += length)
            *out = length <= FEW       ? reduce_few(code, x, length)
                   : code == PL_OP_SUM ? total(x, length)
                   : code == PL_OP_MAX ? largest(x, length)
                                       : place_of_largest(x, length);
    }
}

static void draw(const tile *t, const pl_op *op, int r)
{
    const pl_launch *launch = t->frame->launch;
    size_t which = launch->keys + (size_t)op->index * (size_t)launch->rows + (size_t)t->rows->numbers[r];
    uint64_t key = pl_random((uint64_t)t->frame->index[which], (uint64_t)op->offset);
    float *out = OUT(t, r);
    EACH_VECTOR(op->size, ({
                    uvec bits = (uvec)lane_numbers() + (uint32_t)i;
                    PL_DRAW(bits, key);
                    store_part(out + i, PL_DRAW_UNIT(__builtin_convertvector((ivec)bits, vec)), n);
                }));
}

/* Moves `length` floats of each row between `flat`, where they are adjacent, and `strided`. */
static void remap_run(const tile *t, bool gathers, pl_view flat, pl_view strided, int64_t length, int64_t step)
{
#define FOR_ROWS(body)                                                  \
    EACH_ROW(t, r) {                                                    \
        float *near = pl_row_of(flat, r), *far = pl_row_of(strided, r); \
        body;                                                           \
    }
    if (gathers && step == 1)
        FOR_ROWS(copy(near, far, length))
    else if (gathers && step == 0)
        FOR_ROWS(fill(near, *far, length))
    else if (gathers)
        FOR_ROWS(for (int64_t i = 0; i < length; i++) near[i] = far[i * step])
    else if (step == 1)
        FOR_ROWS(add(far, near, length))
    else if (step == 0)
        FOR_ROWS(*far += total(near, length))
    else
        FOR_ROWS(for (int64_t i = 0; i < length; i++) far[i * step] += near[i])
}

/* Walks the layout's runs along its last axis. */
static void remap(const tile *t, const pl_op *op)
{
    const pl_layout *layout = &op->layout;
    bool gathers = op->code == PL_OP_REMAP;
    pl_view flat = t->views[gathers ? PL_OWN_VALUE : 0];
    pl_view strided = t->views[gathers ? 0 : PL_OWN_VALUE];
    for (int r = 0; !gathers && r < t->rows->count; r++)
        fill(OUT(t, r), 0, op->size);
    int64_t last = layout->shape.rank - 1;
    int64_t length = layout->shape.dim[last];
    int64_t place[PL_MAX_RANK] = {0};
    int64_t offset = layout->offset;
    for (int64_t done = 0, size = pl_shape_size(&layout->shape); done < size; done += length) {
        remap_run(t, gathers, (pl_view){flat.first + done, flat.offsets},
                  (pl_view){strided.first + offset, strided.offsets}, length, layout->stride[last]);
        for (int64_t axis = last - 1; axis >= 0; place[axis--] = 0) {
            offset += layout->stride[axis];
            if (++place[axis] < layout->shape.dim[axis])
                break;
            offset -= layout->stride[axis] * layout->shape.dim[axis];
        }
    }
}

/* A part that was computed in its place needs no copy. */
static void concat(tile *t, const pl_op *op, const pl_place *whole)
{
    int64_t offset = 0;
    for (int part = 0; part < op->input_count; offset += pl_input_size(t->program, op, part++)) {
        const pl_place *place = &t->frame->stage->places.at[pl_input(t->program, op, part)];
        if (place->area == whole->area && place->start == whole->start && place->offset == whole->offset + offset)
            continue;
        int64_t size = pl_input_size(t->program, op, part);
        view(t, 0, pl_input(t->program, op, part), t->rows);
        EACH_ROW(t, r)
            copy(OUT(t, r) + offset, IN(t, 0, r), size);
    }
}

static bool pick_or_put(const tile *t, pl_ref ref, pl_bad_index *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    bool put = op->code == PL_OP_PUT;
    bool lookup = t->frame->stage->places.at[ref].area == PL_AREA_LOOKUP;
    int64_t size = put ? pl_input_size(t->program, op, 2) : op->size;
    int64_t runs = pl_input_size(t->program, op, 0) / PL_MAX(size, 1);
    EACH_ROW(t, r) {
        int64_t run = pl_run_named(*IN(t, 1, r), runs);
        if (run < 0) {
            *bad = (pl_bad_index){ref, t->rows->numbers[r], *IN(t, 1, r), runs};
            return false;
        }
        const float *from = IN(t, 0, r);
        float *out = OUT(t, r);
        if (put) {
            const float *added = IN(t, 2, r);
            copy(out, from, op->size);
            for (int64_t i = 0; i < size; i++)
                out[run * size + i] = from[run * size + i] + added[i];
        } else if (!lookup) {
            copy(out, from + run * size, size);
        }
    }
    return true;
}

/* Starts to bring in the next tile's rows of the operation's distant values. */
static void fetch_following(tile *t, pl_ref ref, unsigned distant)
{
    const pl_op *op = &t->program->ops.at[ref];
    pl_rows following = {.numbers = t->rows->numbers + t->rows->count, .count = t->rows->following};
    for (; distant; distant &= distant - 1) {
        int which = __builtin_ctz(distant);
        view(t, 0, which == PL_OWN_VALUE ? ref : pl_input(t->program, op, which), &following);
        for (int r = 0; r < following.count; r++)
            fetch(IN(t, 0, r), op->size);
    }
}

static bool run_op(tile *t, pl_ref ref, pl_bad_index *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    pl_op_notes notes = t->frame->prepared->notes.at[ref];
    int rows = t->rows->count;
    if (t->rows->following && notes.distant)
        fetch_following(t, ref, notes.distant);
    view(t, PL_OWN_VALUE, ref, t->rows);
    for (int i = 0; op->code != PL_OP_CONCAT && i < op->input_count; i++)
        view(t, i, pl_input(t->program, op, i), t->rows);
    if (op->code == PL_OP_PICK || op->code == PL_OP_PUT)
        return pick_or_put(t, ref, bad);
    if (!op->size)
        return true;
    switch (op->code) {
    case PL_OP_MAP:
        if (notes.flat && pl_rows_adjacent(t->rows))
            ISA(pl_map)((pl_fn)op->index, t->views, notes.scalars, 1, op->size * rows);
        else
            ISA(pl_map)((pl_fn)op->index, t->views, notes.scalars, rows, op->size);
        break;
    case PL_OP_CONCAT:
        concat(t, op, &t->frame->stage->places.at[ref]);
        break;
    case PL_OP_EPOCH:
        EACH_ROW(t, r)
            *OUT(t, r) = t->frame->epoch;
        break;
    case PL_OP_RANDOM:
        EACH_ROW(t, r)
            draw(t, op, r);
        break;
    case PL_OP_REMAP:
    case PL_OP_UNMAP:
        remap(t, op);
        break;
    case PL_OP_MATMUL:
        ISA(pl_multiply_each)(&op->matmul, t->views, rows);
        break;
    case PL_OP_MERGE:
        EACH_ROW(t, r)
            copy(OUT(t, r), IN(t, *IN(t, 0, r) != 0 ? 1 : 2, r), op->size);
        break;
    case PL_OP_SUM:
        reduce(t, op, PL_OP_SUM);
        break;
    case PL_OP_MAX:
        reduce(t, op, PL_OP_MAX);
        break;
    default:
        reduce(t, op, PL_OP_ARGMAX);
    }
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
