#include "engine/cuda/writer.h"
#include "model/ir/passes.h"
#include "model/ir/print.h"

#include <inttypes.h>

_Static_assert(PL_AREA_ARGUMENT == 0 && (int)PL_AREA_TILE == (int)PL_GPU_TILES &&
                   (int)PL_AREA_COUNT == (int)PL_GPU_AREAS,
               "the kernels must know the areas");

pl_gpu_count pl_cuda_count_of(const pl_stage *stage, pl_count count)
{
    return (pl_gpu_count){stage->free_part_of.at[count], (int32_t)stage->program.counts.at[count].constant};
}

pl_gpu_place pl_cuda_place(const pl_stage *stage, const pl_model *model, pl_ref ref)
{
    if (ref == PL_NO_REF)
        return (pl_gpu_place){.area = -1, .key = PL_NO_REF};
    const pl_place *place = &stage->places.at[ref];
    bool weight = place->area == PL_AREA_PARAM || place->area == PL_AREA_LOOKUP;
    bool buffered = stage->program.ops.at[ref].rows && place->area >= PL_AREA_TILE;
    return (pl_gpu_place){.start = buffered || place->area == PL_AREA_ARGUMENT ? place->index : place->start,
                          .stride = place->stride,
                          .offset = place->offset + (weight ? model->params.at[place->index].offset : 0),
                          .floats = pl_cuda_count_of(stage, buffered ? stage->buffers.at[place->index].floats : PL_ONE),
                          .area = (int32_t)place->area,
                          .key = place->area == PL_AREA_LOOKUP ? place->key : PL_NO_REF,
                          .runs = place->runs};
}

pl_gpu_block pl_cuda_block(const pl_program *program, int32_t number)
{
    const pl_block *block = &program->blocks.at[number];
    return number ? (pl_gpu_block){block->parent, block->condition, block->when} : (pl_gpu_block){0, PL_NO_REF, false};
}

static int64_t place_in_tile(const pl_cuda_writer *w, pl_ref ref)
{
    const pl_place *place = &w->stage->places.at[ref];
    return (w->program->ops.at[ref].rows ? w->cut->tile_starts.at[place->index] : place->start) + place->offset;
}

void pl_write_first_row(const pl_cuda_writer *w, pl_ref ref)
{
    pl_gpu_place place = pl_cuda_place(w->stage, w->model, ref);
    if (place.area == PL_AREA_LOOKUP) {
        pl_printf(w->out, "(f.areas[%d] + %" PRId64 " + %" PRId64 " * run_named(*", place.area, place.offset,
                  place.stride);
        pl_write_place(w, place.key);
        pl_printf(w->out, ", %d))", place.runs);
    } else if (place.area == PL_AREA_ARGUMENT) {
        w->arguments_used[place.start] = true;
        pl_printf(w->out, "(argument%" PRId64 " + %" PRId64 ")", place.start, place.offset);
    } else if (place.area == PL_AREA_TILE) {
        pl_printf(w->out, "(tile + %" PRId64 ")", place_in_tile(w, ref));
    } else if (place.floats.part >= 0) {
        pl_printf(w->out, "(buffered(f, call, %d, %" PRId64 ", {%d, %d}) + %" PRId64 ")", place.area, place.start,
                  place.floats.part, place.floats.constant, place.offset);
    } else {
        pl_printf(w->out, "stored(f, call, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ")", place.area, place.start,
                  place.stride, place.offset);
    }
}

void pl_write_place(const pl_cuda_writer *w, pl_ref ref)
{
    const pl_place *place = &w->stage->places.at[ref];
    bool moves = w->program->ops.at[ref].rows && place->area != PL_AREA_LOOKUP && place->area != PL_AREA_TILE;
    pl_printf(w->out, "%s", moves ? "(" : "");
    pl_write_first_row(w, ref);
    if (moves)
        pl_printf(w->out, " + row * %" PRId64 ")", place->stride);
}

/* Opens the scope of some operations. Going backward, it is skipped unless one of them is wanted. */
static void put_opening(const pl_cuda_writer *w, const pl_ref *refs, int32_t count)
{
    uint64_t serves = 0;
    for (int32_t i = 0; i < count; i++)
        serves |= w->stage->serves.at[refs[i]];
    pl_printf(w->out, "    ");
    if (*refs >= w->stage->first_backward)
        pl_printf(w->out, "if (f.wanted & %#" PRIx64 "ULL) ", serves);
    pl_printf(w->out, "{ /* %%%d = %s */\n", *refs, pl_op_name(&w->program->ops.at[*refs]));
}

static void put_closing(const pl_cuda_writer *w)
{
    pl_printf(w->out, "\n        t.sync();\n    }\n");
}

static void put_op(const pl_cuda_writer *w, const pl_ref *ref)
{
    const pl_op *op = &w->program->ops.at[*ref];
    if (!op->size && op->code != PL_OP_PICK && op->code != PL_OP_PUT && op->code != PL_OP_REQUIRE)
        return;
    put_opening(w, ref, 1);
    pl_printf(w->out, "        float *y = ");
    pl_write_place(w, *ref);
    pl_printf(w->out, ";\n        ");
    pl_write_work(w, (int32_t)(ref - w->pass->ops.at));
    put_closing(w);
}

/* Whether one thread could write a float of `result` that another reads or writes as part of `other`. That happens
 * when a value takes over a dead one's place in the tile. */
static bool clashes(const pl_cuda_writer *w, pl_ref result, pl_ref other)
{
    const pl_place *one = &w->stage->places.at[result], *two = &w->stage->places.at[other];
    int64_t size = w->program->ops.at[result].size, other_size = w->program->ops.at[other].size;
    if (two->area == PL_AREA_LOOKUP)
        return clashes(w, result, two->key);
    if (one->area != PL_AREA_TILE || two->area != PL_AREA_TILE)
        return false;
    int64_t gap = place_in_tile(w, other) - place_in_tile(w, result);
    return gap < size && -gap < other_size && (gap || size != other_size);
}

/* Whether the operation after `count` pointwise ones can join their loop, with no barrier between. */
static bool joins_loop(const pl_cuda_writer *w, const pl_ref *refs, int32_t count)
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
static pl_ref register_of(const pl_cuda_writer *w, const pl_ref *refs, int32_t count, pl_ref input)
{
    for (int32_t i = 0; i < count; i++)
        if (refs[i] == pl_behind_views(w->program, input))
            return refs[i];
    return input;
}

/* All of a loop's loads come before its stores, so that they are waited for once. */
static void put_loop(const pl_cuda_writer *w, const pl_ref *refs, int32_t count)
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
            pl_write_place(w, input);
            pl_printf(w->out, "[%s];", pl_input_size(w->program, op, i) == 1 ? "0" : "i");
        }
    }
    for (const pl_ref *ref = refs; ref < refs + count; ref++) {
        const pl_op *op = &w->program->ops.at[*ref];
        pl_printf(w->out, "\n            float v%d = ", *ref);
        pl_write_place(w, *ref);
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
static void put_conditions(const pl_cuda_writer *w, int32_t block)
{
    const pl_block *blocks = w->program->blocks.at;
    for (int32_t entered = 0, next; entered != block; entered = next) {
        for (next = block; blocks[next].parent != entered;)
            next = blocks[next].parent;
        pl_printf(w->out, "    if (*");
        pl_write_place(w, blocks[next].condition);
        pl_printf(w->out, " %s 0)\n", blocks[next].when ? "!=" : "==");
    }
}

static void put_phase(const pl_cuda_writer *w, const pl_ref *refs, const pl_phase *phase)
{
    put_conditions(w, phase->block);
    pl_printf(w->out, "    {\n");
    for (int32_t done = 0, count; done < phase->count; done += count) {
        for (count = 0; done + count < phase->count && joins_loop(w, refs + done, count);)
            count++;
        if (count)
            put_loop(w, refs + done, count);
        else
            put_op(w, refs + done + count++);
    }
    pl_printf(w->out, "    }\n");
}

static void put_own_sums(const pl_cuda_writer *w)
{
    pl_printf(w->out, "    if (payload) {\n");
    for (size_t i = 0; i < w->program->results.count; i++)
        pl_printf(w->out, "        make_own_sum(t, f, payload, call, %zu, %" PRId64 ");\n", i,
                  w->program->ops.at[w->program->results.at[i]].size);
    pl_printf(w->out, "        t.sync();\n    }\n");
}

/* The arguments' addresses are fetched at the start, all at once. */
static void put_section(const pl_cuda_writer *outer, const pl_cuda_section *section)
{
    size_t arguments = outer->program->arguments.count;
    pl_gpu_count rows = pl_cuda_count_of(outer->stage, section->rows);
    pl_bytes body = {0};
    pl_cuda_writer w = *outer;
    w.out = &body;
    w.arguments_used = pl_new(bool, arguments + 1);
    for (const pl_phase *phase = section->phases; phase < section->phases + section->phase_count; phase++)
        put_phase(&w, w.pass->ops.at + phase->first, phase);
    pl_printf(outer->out,
              "\nFUNCTION(" PL_CUDA_SECTION_NAME ", const pl_gpu_frame &f)\n{\n"
              "    const team t = team_of(%d, block);\n"
              "    const row_id own = find_row(f, {%d, %d}, t.item);\n"
              "    const int call = own.call, row = own.row;\n"
              "    if (call < 0)\n        return;\n"
              "    float *tile = %s * %" PRId64 ";\n",
              section->first, section->team, rows.part, rows.constant,
              section->tile_is_shared ? "scratch<float>() + t.number" : "f.areas[PL_GPU_TILES] + t.item",
              section->tile_floats);
    for (size_t i = 0; i < arguments; i++)
        if (w.arguments_used[i])
            pl_printf(outer->out, "    float *argument%zu = argument(f, call, %zu);\n", i, i);
    if (section->makes_sums)
        put_own_sums(outer);
    pl_printf(outer->out, "%s}\n", body.at);
    pl_release(&body);
    free(w.arguments_used);
}

void pl_cuda_generate(pl_bytes *functions, pl_ints *names, const pl_stage *stage, const pl_model *model)
{
    for (int backward = 0; backward < 2; backward++) {
        pl_cuda_pass cut = pl_cuda_cut(stage, backward);
        pl_cuda_writer w = {functions, stage, &stage->program, model, &cut, pl_pass_of(stage, backward), NULL};
        pl_each(section, &cut.sections)
            if (!section->wide) {
                put_section(&w, section);
                pl_push(names, section->first);
            }
        pl_cuda_pass_free(&cut);
    }
}

pl_bytes pl_cuda_stage_source(const pl_bytes *functions, const pl_ints *names)
{
    pl_bytes source = {0};
    pl_printf(&source, "#include \"engine/cuda/gpu/axes.cuh\"\n%s\n", functions->at);
    pl_each(name, names)
        pl_printf(&source, "LAUNCHABLE(" PL_CUDA_SECTION_NAME ", frame)\n", *name);
    return source;
}

static void start_persistent(pl_cuda_persistent_source *persistent)
{
    if (persistent->source.count)
        return;
    pl_printf(&persistent->source, "#include \"engine/cuda/gpu/persistent.cuh\"\n");
    pl_printf(&persistent->cases, "    switch (command.function - PL_GPU_FUNCTION_COUNT) {\n");
}

void pl_cuda_persistent_source_add(pl_cuda_persistent_source *persistent, const pl_bytes *functions,
                                   const pl_ints *names)
{
    int32_t space = persistent->functions;
    if (!names->count)
        return;
    start_persistent(persistent);
    pl_printf(&persistent->source, "\nnamespace stage_%d {%s}\n", space, functions->at);
    pl_each(name, names)
        pl_printf(&persistent->cases,
                  "    case %d:\n        return stage_%d::" PL_CUDA_SECTION_NAME
                  "(command.frame, command.payload, block);\n",
                  persistent->functions++, space, *name);
}

void pl_cuda_persistent_source_finish(pl_cuda_persistent_source *persistent)
{
    start_persistent(persistent);
    pl_printf(&persistent->source,
              "\nDEVICE void perform_generated(const pl_gpu_command &command, int block)\n{\n%s    }\n}\n",
              persistent->cases.at);
    pl_release(&persistent->cases);
}
