#include "engine/cuda/generate.h"

#include "model/ir/passes.h"
#include "model/ir/print.h"

#include <inttypes.h>

_Static_assert(PL_AREA_ARGUMENT == 0 && (int)PL_AREA_COUNT == (int)PL_GPU_AREAS, "the kernels must know the areas");

typedef struct {
    pl_bytes *out;
    const pl_stage *stage;
    const pl_program *program;
    const pl_model *model;
    bool *arguments_used; /* by the piece at hand */
} writer;

pl_gpu_place pl_cuda_place(const pl_stage *stage, const pl_model *model, pl_ref ref)
{
    if (ref == PL_NO_REF)
        return (pl_gpu_place){.area = -1, .key = PL_NO_REF};
    const pl_place *place = &stage->places.at[ref];
    bool weight = place->area == PL_AREA_PARAM || place->area == PL_AREA_LOOKUP;
    return (pl_gpu_place){.start = place->area == PL_AREA_ARGUMENT ? place->index : place->start,
                          .stride = place->stride,
                          .offset = place->offset + (weight ? model->params.at[place->index].offset : 0),
                          .area = (int32_t)place->area,
                          .key = place->area == PL_AREA_LOOKUP ? place->key : PL_NO_REF,
                          .runs = place->runs};
}

pl_gpu_block pl_cuda_block(const pl_program *program, int32_t number)
{
    const pl_block *block = &program->blocks.at[number];
    return number ? (pl_gpu_block){block->parent, block->condition, block->when} : (pl_gpu_block){0, PL_NO_REF, false};
}

/* A pointer to the row's value. */
static void put_place(const writer *w, pl_ref ref)
{
    pl_gpu_place place = pl_cuda_place(w->stage, w->model, ref);
    if (place.area == PL_AREA_LOOKUP) {
        pl_printf(w->out, "(f.areas[%d] + %" PRId64 " + %" PRId64 " * run_named(*", place.area, place.offset,
                  place.stride);
        put_place(w, place.key);
        pl_printf(w->out, ", %d))", place.runs);
    } else if (place.area == PL_AREA_ARGUMENT) {
        w->arguments_used[place.start] = true;
        pl_printf(w->out, "(argument%" PRId64 " + %" PRId64 ")", place.start, place.offset);
    } else if (place.area == PL_AREA_TILE && pl_cuda_tile_is_shared(w->stage)) {
        pl_printf(w->out, "(tile + %" PRId64 ")", place.start + place.offset);
    } else {
        pl_printf(w->out, "stored(f, row, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ")", place.area, place.start,
                  place.stride, place.offset);
    }
}

static void put_pointer(const writer *w, char name, pl_ref ref)
{
    pl_printf(w->out, "        float *%c = ", name);
    put_place(w, ref);
    pl_printf(w->out, ";\n");
}

/* A part that was computed in its place needs no copy. */
static void put_concat(const writer *w, const pl_op *op, const pl_place *whole)
{
    int64_t offset = 0;
    for (int part = 0; part < op->input_count; offset += pl_input_size(w->program, op, part++)) {
        pl_ref ref = pl_input(w->program, op, part);
        const pl_place *place = &w->stage->places.at[ref];
        if (place->area == whole->area && place->start == whole->start && place->offset == whole->offset + offset)
            continue;
        pl_printf(w->out, "copy(t, y + %" PRId64 ", ", offset);
        put_place(w, ref);
        pl_printf(w->out, ", %" PRId64 "); ", pl_input_size(w->program, op, part));
    }
}

static void put_merge(const writer *w, const pl_op *op)
{
    pl_printf(w->out, "copy(t, y, *");
    put_place(w, pl_input(w->program, op, 0));
    pl_printf(w->out, " != 0 ? ");
    put_place(w, pl_input(w->program, op, 1));
    pl_printf(w->out, " : ");
    put_place(w, pl_input(w->program, op, 2));
    pl_printf(w->out, ", %" PRId64 ");", op->size);
}

/* The number of indices along these axes, which have a bit each. */
static int64_t count_along(const pl_shape *shape, unsigned axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= axes >> axis & 1 ? shape->dim[axis] : 1;
    return count;
}

/* Adds the terms by which `counter`, counting through these axes, moves an address with these strides. */
static void put_terms(const writer *w, const pl_shape *shape, unsigned axes, char counter, const int64_t *strides)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1 && strides[axis])
            pl_printf(w->out, " + %c / %" PRId64 " %% %" PRId64 " * %" PRId64, counter,
                      count_along(shape, axes >> (axis + 1) << (axis + 1)), shape->dim[axis], strides[axis]);
}

static void put_remap(const writer *w, const pl_op *op)
{
    pl_printf(w->out, "EACH(i, %" PRId64 ") y[i] = a[%" PRId64, op->size, op->layout.offset);
    put_terms(w, &op->layout.shape, ~0U, 'i', op->layout.stride);
    pl_printf(w->out, "];");
}

/* The axes that threads can share without two of them meeting at one float: all but broadcasts, unless some overlap. */
static unsigned separate_axes(const pl_layout *layout)
{
    unsigned axes = 0;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t step = llabs(layout->stride[axis]);
        int64_t reach = 0; /* of the axes with steps that are no longer */
        if (!step || layout->shape.dim[axis] == 1)
            continue;
        for (int other = 0; other < layout->shape.rank; other++)
            if (other != axis && llabs(layout->stride[other]) <= step)
                reach += llabs(layout->stride[other]) * (layout->shape.dim[other] - 1);
        if (reach >= step)
            return 0;
        axes |= 1U << axis;
    }
    return axes;
}

static void put_unmap(const writer *w, const pl_op *op)
{
    const pl_shape *shape = &op->layout.shape;
    pl_printf(w->out, "EACH(i, %" PRId64 ") y[i] = 0;", op->size);
    if (!pl_shape_size(shape))
        return;
    unsigned shared = separate_axes(&op->layout);
    int64_t flat[PL_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        flat[axis] = count_along(shape, ~0U << (axis + 1));
    pl_printf(w->out,
              "\n        t.meet();\n        EACH(i, %" PRId64 ") for (int j = 0; j < %" PRId64 "; j++) y[%" PRId64,
              count_along(shape, shared), count_along(shape, ~shared), op->layout.offset);
    put_terms(w, shape, shared, 'i', op->layout.stride);
    put_terms(w, shape, ~shared, 'j', op->layout.stride);
    pl_printf(w->out, "] += a[0");
    put_terms(w, shape, shared, 'i', flat);
    put_terms(w, shape, ~shared, 'j', flat);
    pl_printf(w->out, "];");
}

int64_t pl_cuda_runs(const pl_program *program, const pl_op *op)
{
    int64_t size = op->code == PL_OP_PUT ? pl_input_size(program, op, 2) : op->size;
    return pl_input_size(program, op, 0) / PL_MAX(size, 1);
}

static void put_pick_or_put(const writer *w, const pl_op *op, pl_ref ref)
{
    pl_printf(w->out, "int64_t run = checked_run(t, f, row, %d, *b, %" PRId64 "); ", ref, pl_cuda_runs(w->program, op));
    if (op->code == PL_OP_PUT)
        pl_printf(w->out, "put(t, y, a, %" PRId64 ", run, c, %" PRId64 ");", op->size,
                  PL_MAX(pl_input_size(w->program, op, 2), 1));
    else if (w->stage->places.at[ref].area != PL_AREA_LOOKUP)
        pl_printf(w->out, "copy(t, y, a + run * %" PRId64 ", %" PRId64 ");", op->size, op->size);
}

static void put_reduction(const writer *w, const pl_op *op)
{
    int64_t length = pl_input_size(w->program, op, 0) / op->size;
    if (op->code == PL_OP_SUM)
        pl_printf(w->out, "sum_runs(t, y, a, %" PRId64 ", %" PRId64 ");", op->size, length);
    else
        pl_printf(w->out, "largest_of_runs(t, y, a, %" PRId64 ", %" PRId64 ", %d);", op->size, length,
                  op->code == PL_OP_ARGMAX);
}

/* The result is y, and the inputs are a, b and c. */
static void put_work(const writer *w, const pl_op *op, pl_ref ref)
{
    switch (op->code) {
    case PL_OP_EPOCH:
        pl_printf(w->out, "EACH(i, 1) y[i] = f.epoch;");
        break;
    case PL_OP_RANDOM:
        pl_printf(w->out, "draw(t, y, %" PRId64 ", f.keys[%d * f.rows + row], %" PRIu64 "ULL);", op->size, op->index,
                  (uint64_t)op->offset);
        break;
    case PL_OP_CONCAT:
        put_concat(w, op, &w->stage->places.at[ref]);
        break;
    case PL_OP_MERGE:
        put_merge(w, op);
        break;
    case PL_OP_REMAP:
        put_remap(w, op);
        break;
    case PL_OP_UNMAP:
        put_unmap(w, op);
        break;
    case PL_OP_SUM:
    case PL_OP_MAX:
    case PL_OP_ARGMAX:
        put_reduction(w, op);
        break;
    case PL_OP_PICK:
    case PL_OP_PUT:
        put_pick_or_put(w, op, ref);
        break;
    case PL_OP_MATMUL:
        pl_printf(w->out, "matmul(t, y, a, b, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %d);", op->matmul.m,
                  op->matmul.k, op->matmul.n, op->matmul.flip_a, op->matmul.flip_b);
        break;
    default:
        pl_printf(w->out, "static_assert(false, \"%s has no CUDA form\");", pl_op_name(op));
    }
}

/* Opens the scope of some operations. Going backward, it is skipped unless one of them is wanted. */
static void put_opening(const writer *w, const pl_ref *refs, int32_t count)
{
    uint64_t serves = 0;
    for (int32_t i = 0; i < count; i++)
        serves |= w->stage->serves.at[refs[i]];
    pl_printf(w->out, "    ");
    if (*refs >= w->stage->first_backward)
        pl_printf(w->out, "if (f.wanted & %#" PRIx64 "ULL) ", serves);
    pl_printf(w->out, "{ /* %%%d = %s */\n", *refs, pl_op_name(&w->program->ops.at[*refs]));
}

static void put_closing(const writer *w)
{
    pl_printf(w->out, "\n        t.meet();\n    }\n");
}

static void put_op(const writer *w, pl_ref ref)
{
    const pl_op *op = &w->program->ops.at[ref];
    if (!op->size && op->code != PL_OP_PICK && op->code != PL_OP_PUT)
        return;
    put_opening(w, &ref, 1);
    put_pointer(w, 'y', ref);
    for (int i = 0; op->code != PL_OP_CONCAT && op->code != PL_OP_MERGE && i < op->input_count; i++)
        put_pointer(w, (char)('a' + i), pl_input(w->program, op, i));
    pl_printf(w->out, "        ");
    put_work(w, op, ref);
    put_closing(w);
}

/* Whether one thread could write a float of `result` that another reads or writes as part of `other`. That happens
 * when a value takes over a dead one's place in the tile. */
static bool clashes(const writer *w, pl_ref result, pl_ref other)
{
    const pl_place *one = &w->stage->places.at[result], *two = &w->stage->places.at[other];
    int64_t size = w->program->ops.at[result].size, other_size = w->program->ops.at[other].size;
    int64_t gap = two->start + two->offset - one->start - one->offset;
    if (two->area == PL_AREA_LOOKUP)
        return clashes(w, result, two->key);
    return one->area == PL_AREA_TILE && two->area == PL_AREA_TILE && gap < size && -gap < other_size &&
           (gap || size != other_size);
}

/* Whether the operation after `count` pointwise ones can join their loop, with no barrier between. */
static bool joins_loop(const writer *w, const pl_ref *refs, int32_t count)
{
    enum { MOST_IN_A_LOOP = 24 }; /* so that their values fit in registers */
    const pl_op *op = &w->program->ops.at[refs[count]];
    if (op->code != PL_OP_MAP || !op->size || op->size != w->program->ops.at[*refs].size || count == MOST_IN_A_LOOP)
        return false;
    for (const pl_ref *member = refs; member < refs + count; member++) {
        const pl_op *earlier = &w->program->ops.at[*member];
        for (int i = 0; i < op->input_count; i++)
            if (pl_behind_views(w->program, pl_input(w->program, op, i)) == *member &&
                pl_input_size(w->program, op, i) != op->size)
                return false;
        for (int i = 0; i < earlier->input_count; i++)
            if (clashes(w, refs[count], pl_input(w->program, earlier, i)))
                return false;
        if (clashes(w, refs[count], *member))
            return false;
    }
    return true;
}

/* The value whose register holds an input of a loop's operation: one of the loop's own, or else the input itself. */
static pl_ref register_of(const writer *w, const pl_ref *refs, int32_t count, pl_ref input)
{
    for (int32_t i = 0; i < count; i++)
        if (refs[i] == pl_behind_views(w->program, input))
            return refs[i];
    return input;
}

/* All of a loop's loads come before its stores, so that they are waited for once. */
static void put_loop(const writer *w, const pl_ref *refs, int32_t count)
{
    pl_ints known = {0};
    pl_append(&known, refs, (size_t)count);
    put_opening(w, refs, count);
    pl_printf(w->out, "        EACH(i, %" PRId64 ") {", w->program->ops.at[*refs].size);
    for (const pl_ref *ref = refs; ref < refs + count; ref++) {
        const pl_op *op = &w->program->ops.at[*ref];
        for (int i = 0; i < op->input_count; i++) {
            pl_ref input = register_of(w, refs, count, pl_input(w->program, op, i));
            bool loaded = false;
            pl_each(other, &known)
                loaded |= *other == input;
            if (loaded)
                continue;
            pl_push(&known, input);
            pl_printf(w->out, "\n            float v%d = ", input);
            put_place(w, input);
            pl_printf(w->out, "[%s];", pl_input_size(w->program, op, i) == 1 ? "0" : "i");
        }
    }
    for (const pl_ref *ref = refs; ref < refs + count; ref++) {
        const pl_op *op = &w->program->ops.at[*ref];
        pl_printf(w->out, "\n            float v%d = ", *ref);
        put_place(w, *ref);
        pl_printf(w->out, "[i] = fn_%s(", pl_fns[op->index].name);
        for (int i = 0; i < op->input_count; i++)
            pl_printf(w->out, "%sv%d", i ? ", " : "", register_of(w, refs, count, pl_input(w->program, op, i)));
        pl_printf(w->out, ");");
    }
    pl_printf(w->out, "\n        }");
    put_closing(w);
    pl_release(&known);
}

/* From the outermost block inwards, as a condition exists only for the rows of its parent. */
static void put_conditions(const writer *w, int32_t block)
{
    const pl_block *blocks = w->program->blocks.at;
    for (int32_t entered = 0, next; entered != block; entered = next) {
        for (next = block; blocks[next].parent != entered;)
            next = blocks[next].parent;
        pl_printf(w->out, "    if (*");
        put_place(w, blocks[next].condition);
        pl_printf(w->out, " %s 0)\n", blocks[next].when ? "!=" : "==");
    }
}

static void put_phase(const writer *w, const pl_ref *refs, const pl_phase *phase)
{
    put_conditions(w, phase->block);
    pl_printf(w->out, "    {\n");
    for (int32_t done = 0, count; done < phase->count; done += count) {
        for (count = 0; done + count < phase->count && joins_loop(w, refs + done, count);)
            count++;
        if (count)
            put_loop(w, refs + done, count);
        else
            put_op(w, refs[done + count++]);
    }
    pl_printf(w->out, "    }\n");
}

static void put_own_sums(const writer *w)
{
    pl_printf(w->out, "    if (payload) {\n");
    for (size_t i = 0; i < w->program->results.count; i++)
        pl_printf(w->out, "        make_own_sum(t, f, payload, row, %zu, %" PRId64 ");\n", i,
                  w->program->ops.at[w->program->results.at[i]].size);
    pl_printf(w->out, "        t.meet();\n    }\n");
}

/* The arguments' addresses are fetched at the start, all at once. */
static void put_piece(const writer *outer, const pl_pass *pass, const pl_cuda_piece *piece)
{
    size_t arguments = outer->program->arguments.count;
    pl_bytes body = {0};
    writer w = {&body, outer->stage, outer->program, outer->model, pl_new(bool, arguments + 1)};
    for (const pl_phase *phase = piece->phases; phase < piece->phases + piece->phase_count; phase++)
        put_phase(&w, pass->ops.at + phase->first, phase);
    pl_printf(outer->out,
              "\nFUNCTION(" PL_CUDA_PIECE_NAME ", const pl_gpu_frame &f)\n{\n"
              "    const team t = team_of(%d, block);\n"
              "    if (t.item >= f.count)\n        return;\n"
              "    const int row = active_row(f, t.item);\n"
              "    float *tile = scratch<float>() + t.number * %" PRId64 ";\n",
              piece->first, piece->team, w.stage->width[PL_AREA_TILE]);
    for (size_t i = 0; i < arguments; i++)
        if (w.arguments_used[i])
            pl_printf(outer->out, "    float *argument%zu = argument(f, row, %zu);\n", i, i);
    if (piece->phases == w.stage->backward.phases.at)
        put_own_sums(outer);
    pl_printf(outer->out, "%s}\n", body.at);
    pl_release(&body);
    free(w.arguments_used);
}

void pl_cuda_generate(pl_bytes *functions, pl_ints *names, const pl_stage *stage, const pl_model *model)
{
    writer w = {functions, stage, &stage->program, model, NULL};
    for (int backward = 0; backward < 2; backward++) {
        pl_cuda_pieces pieces = pl_cuda_cut(stage, backward);
        pl_each(piece, &pieces)
            if (!piece->wide) {
                put_piece(&w, pl_pass_of(stage, backward), piece);
                pl_push(names, piece->first);
            }
        pl_release(&pieces);
    }
}

pl_bytes pl_cuda_stage_source(const pl_bytes *functions, const pl_ints *names)
{
    pl_bytes source = {0};
    pl_printf(&source, "#include \"engine/cuda/gpu/row.cuh\"\n%s\n", functions->at);
    pl_each(name, names)
        pl_printf(&source, "LAUNCHABLE(" PL_CUDA_PIECE_NAME ", frame)\n", *name);
    return source;
}

static void start_walker(pl_cuda_walk_source *walker)
{
    if (walker->source.count)
        return;
    pl_printf(&walker->source, "#include \"engine/cuda/gpu/walk.cuh\"\n");
    pl_printf(&walker->cases, "    switch (command.function - PL_GPU_FUNCTION_COUNT) {\n");
}

void pl_cuda_walk_source_add(pl_cuda_walk_source *walker, const pl_bytes *functions, const pl_ints *names)
{
    int32_t space = walker->functions;
    if (!names->count)
        return;
    start_walker(walker);
    pl_printf(&walker->source, "\nnamespace stage_%d {%s}\n", space, functions->at);
    pl_each(name, names)
        pl_printf(&walker->cases,
                  "    case %d:\n        return stage_%d::" PL_CUDA_PIECE_NAME
                  "(command.frame, command.payload, block);\n",
                  walker->functions++, space, *name);
}

void pl_cuda_walk_source_finish(pl_cuda_walk_source *walker)
{
    start_walker(walker);
    pl_printf(&walker->source,
              "\nDEVICE void perform_generated(const pl_gpu_command &command, int block)\n{\n%s    }\n}\n",
              walker->cases.at);
    pl_release(&walker->cases);
}
