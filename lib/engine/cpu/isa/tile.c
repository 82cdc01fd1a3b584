/* Runs a phase's operations on a few rows, one operation after another, while their values are in cache. */
#include "engine/cpu/isa/tile.h"

#include "base/hash.h"
#include "model/ir/draw.h"

#define EACH_ROW(t, r) for (int r = 0, rows_ = (t)->count; r < rows_; r++)
#define IN(t, which, r) pl_row_of((t)->views[which], r)
#define OUT(t, r) IN(t, PL_OWN_VALUE, r)

INLINE void view(tile *t, int which, pl_ref ref)
{
    t->views[which] = t->within_call ? pl_view_of_rows(t->env, ref, t->calls, t->first_row, t->count, t->spare[which])
                                     : pl_view_of(t->env, ref, t->calls, t->spare[which]);
}

static int32_t call_of(const tile *t, int r)
{
    return t->calls->numbers[t->within_call ? 0 : r];
}

INLINE void reduce(const tile *t, const pl_op *op, const pl_reduction how)
{
    int64_t runs = op->size;
    int64_t length = pl_input_size(t->program, op, 0) / runs;
    const pl_view from = t->views[0], to = t->views[PL_OWN_VALUE];
    EACH_ROW(t, r) {
        const float *x = pl_row_of(from, r);
        for (float *out = pl_row_of(to, r), *end = out + runs; out < end; out++, x += length)
            *out = reduce_run(how, x, length);
    }
}

static void dots(const tile *t, pl_ref ref)
{
    const pl_op *op = &t->program->ops.at[ref];
    int64_t length = pl_input_size(t->program, op, 0) / op->size, strides[2];
    bool even = op->size == 1 && t->env->stage->places.at[ref].stride == 1;
    for (int i = 0; i < 2; i++) {
        const pl_place *place = &t->env->stage->places.at[pl_input(t->program, op, i)];
        even &= place->area != PL_AREA_LOOKUP;
        strides[i] = t->program->ops.at[pl_input(t->program, op, i)].rows ? place->stride : 0;
    }
    if (even)
        ISA(pl_dots)(OUT(t, 0), IN(t, 0, 0), strides[0], IN(t, 1, 0), strides[1], t->count, length);
    for (int r = 0; !even && r < t->count; r++)
        ISA(pl_dots)(OUT(t, r), IN(t, 0, r), length, IN(t, 1, r), length, op->size, length);
}

/* Floats are numbered through the call's whole value. */
static void draw(const tile *t, const pl_op *op, int r, int64_t first, int64_t size)
{
    const pl_launch *launch = t->env->launch;
    size_t which = launch->keys + (size_t)op->index * (size_t)launch->rows + (size_t)call_of(t, r);
    uint64_t key = pl_random((uint64_t)t->env->index[which], (uint64_t)op->offset);
    float *out = OUT(t, r);
    EACH_VECTOR(size, ({
                    uvec bits = (uvec)lane_numbers() + (uint32_t)(first + i);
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
    for (int r = 0; !gathers && r < t->count; r++)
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
        const pl_place *place = &t->env->stage->places.at[pl_input(t->program, op, part)];
        if (!op->rows && place->area == whole->area && place->start == whole->start &&
            place->offset == whole->offset + offset)
            continue;
        int64_t size = pl_input_size(t->program, op, part);
        view(t, 0, pl_input(t->program, op, part));
        EACH_ROW(t, r)
            copy(OUT(t, r) + offset, IN(t, 0, r), size);
    }
}

static bool pick_or_put(const tile *t, pl_ref ref, pl_bad_value *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    bool put = op->code == PL_OP_PUT;
    bool lookup = t->env->stage->places.at[ref].area == PL_AREA_LOOKUP;
    int64_t size = put ? pl_input_size(t->program, op, 2) : op->size;
    int64_t runs = pl_input_size(t->program, op, 0) / PL_MAX(size, 1);
    EACH_ROW(t, r) {
        int64_t run = pl_run_named(*IN(t, 1, r), runs);
        if (run < 0) {
            *bad = (pl_bad_value){ref, call_of(t, r), *IN(t, 1, r), runs, false};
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
    pl_rows following = {.numbers = t->calls->numbers + t->count, .count = t->calls->following};
    for (; distant; distant &= distant - 1) {
        int which = __builtin_ctz(distant);
        t->views[0] =
            pl_view_of(t->env, which == PL_OWN_VALUE ? ref : pl_input(t->program, op, which), &following, t->spare[0]);
        for (int r = 0; r < following.count; r++)
            fetch(IN(t, 0, r), op->size);
    }
}

static bool require(const tile *t, pl_ref ref, pl_bad_value *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    EACH_ROW(t, r) {
        for (int64_t i = pl_input_size(t->program, op, 1); i--;)
            if (IN(t, 1, r)[i] == 0) {
                *bad = (pl_bad_value){ref, call_of(t, r), 0, PL_NOT_AS_REQUIRED, false};
                return false;
            }
        copy(OUT(t, r), IN(t, 0, r), op->size);
    }
    return true;
}

INLINE bool compute(tile *t, pl_ref ref, pl_bad_value *bad)
{
    const pl_op *op = &t->program->ops.at[ref];
    const pl_op_info *info = &t->env->prepared->ops.at[ref];
    int rows = t->count;
    if (t->calls->following && info->distant)
        fetch_following(t, ref, info->distant);
    view(t, PL_OWN_VALUE, ref);
    for (int i = 0; op->code != PL_OP_CONCAT && i < op->input_count; i++)
        view(t, i, pl_input(t->program, op, i));
    if (op->code == PL_OP_PICK || op->code == PL_OP_PUT)
        return pick_or_put(t, ref, bad);
    if (op->code == PL_OP_REQUIRE)
        return require(t, ref, bad);
    if (!op->size)
        return true;
    switch (op->code) {
    case PL_OP_MAP:
        if (info->flat && pl_rows_adjacent(t->calls))
            ISA(pl_map)((pl_fn)op->index, t->views, info->scalars, 1, op->size * rows);
        else
            ISA(pl_map)((pl_fn)op->index, t->views, info->scalars, rows, op->size);
        break;
    case PL_OP_CONCAT:
        concat(t, op, &t->env->stage->places.at[ref]);
        break;
    case PL_OP_EPOCH:
        EACH_ROW(t, r)
            *OUT(t, r) = t->env->epoch;
        break;
    case PL_OP_RANDOM:
        for (int r = 0; r < (t->within_call ? 1 : rows); r++)
            draw(t, op, r, t->first_row * op->size, op->size * (t->within_call ? rows : 1));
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
        if (op->input_count > 1)
            dots(t, ref);
        else
            reduce(t, op, PL_SUM);
        break;
    case PL_OP_MAX:
        reduce(t, op, PL_MAXIMUM);
        break;
    default:
        reduce(t, op, PL_ARGMAXIMUM);
    }
    return true;
}

bool ISA(pl_run_row_op)(tile *t, pl_ref ref, pl_bad_value *bad)
{
    if (!compute(t, ref, bad))
        return false;
    for (int r = 0; t->env->finiteness && r < t->count; r++)
        if (!ISA(pl_check_finite)(t->env, OUT(t, r), t->program->ops.at[ref].size, bad)) {
            bad->op = ref;
            bad->row = call_of(t, r);
            return false;
        }
    return true;
}

bool ISA(pl_run_tile)(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *rows,
                      pl_bad_value *bad)
{
    tile t;
    t.env = env;
    t.program = &env->stage->program;
    t.calls = rows;
    t.within_call = false;
    t.first_row = 0;
    t.count = rows->count;
    for (const pl_ref *ref = pass->ops.at + phase->first; ref < pass->ops.at + phase->first + phase->count; ref++)
        if (!pl_env_skips(env, *ref) &&
            !(pl_is_axis_op(&t.program->ops.at[*ref]) ? ISA(pl_run_on_calls)(env, *ref, rows, bad)
                                                      : ISA(pl_run_row_op)(&t, *ref, bad)))
            return false;
    return true;
}
