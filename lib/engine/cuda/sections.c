#include "engine/cuda/sections.h"

#include "model/ir/passes.h"

static bool share_memory(const pl_stage *stage, pl_ref one, pl_ref other)
{
    const pl_place *a = &stage->places.at[one], *b = &stage->places.at[other];
    bool buffered = stage->program.ops.at[one].rows && stage->program.ops.at[other].rows && a->area >= PL_AREA_TILE;
    return pl_behind_views(&stage->program, one) == pl_behind_views(&stage->program, other) ||
           (buffered && a->area == b->area && a->index == b->index) ||
           (a->area == PL_AREA_LOOKUP && share_memory(stage, a->key, other));
}

/* Whether `writer` makes, or takes over the buffer of, something that `other` touches. */
static bool disturbs(const pl_stage *stage, pl_ref writer, pl_ref other)
{
    const pl_op *op = &stage->program.ops.at[other];
    bool met = share_memory(stage, other, writer);
    for (int i = 0; i < op->input_count; i++)
        met |= share_memory(stage, pl_input(&stage->program, op, i), writer);
    return met;
}

static bool is_product(const pl_op *op)
{
    return op->code == PL_OP_PRODUCT || op->code == PL_OP_CONTRACT;
}

static bool joins_products(const pl_stage *stage, const pl_cuda_pass *cut, pl_ref ref)
{
    const pl_op *ops = stage->program.ops.at;
    for (size_t i = cut->sections.count; is_product(&ops[ref]) && i--;) {
        pl_ref other = cut->sections.at[i].first;
        if (!is_product(&ops[other]) || ops[other].block != ops[ref].block || disturbs(stage, other, ref) ||
            disturbs(stage, ref, other))
            return false;
        if (!cut->sections.at[i].joins)
            return true;
    }
    return false;
}

static bool needs_prelude(const pl_op *op)
{
    return op->code == PL_OP_SCATTER || op->code == PL_OP_TOP || op->code == PL_OP_SCAN;
}

size_t pl_cuda_prelude_of(const pl_cuda_pass *pass, const pl_program *program, const pl_op *op)
{
    size_t number = 0;
    for (; number < pass->preludes.count; number++) {
        const pl_op *first = &program->ops.at[pass->preludes.at[number].op];
        if (first == op || (first->code == PL_OP_SCATTER && op->code == PL_OP_SCATTER &&
                            pl_input(program, first, 1) == pl_input(program, op, 1) && first->axes.b == op->axes.b &&
                            first->axes.d == op->axes.d && (!first->block || first->block == op->block)))
            break;
    }
    return number;
}

/* Returns whether the phase reads any. They come before the section that is to be added next. */
static bool add_preludes(pl_cuda_pass *cut, const pl_stage *stage, const pl_pass *pass, const pl_phase *phase)
{
    bool any = false;
    for (int32_t i = phase->first; i < phase->first + phase->count; i++) {
        pl_ref ref = pass->ops.at[i];
        if (!needs_prelude(&stage->program.ops.at[ref]))
            continue;
        size_t number = pl_cuda_prelude_of(cut, &stage->program, &stage->program.ops.at[ref]);
        if (number == cut->preludes.count)
            pl_push(&cut->preludes, (pl_cuda_prelude){ref, i, cut->sections.count, 0});
        cut->preludes.at[number].serves |= stage->serves.at[ref];
        any = true;
    }
    return any;
}

/* How many threads a row of the operation could keep busy. */
static int64_t width_of(const pl_program *program, const pl_op *op)
{
    enum { FOR_A_LONG_SUM = 8 };
    if (op->code == PL_OP_MATMUL)
        return op->size * (1 + op->matmul.k / PL_WARP);
    if (op->code == PL_OP_SUM || op->code == PL_OP_MAX || op->code == PL_OP_ARGMAX)
        return PL_MAX(op->size, PL_MIN(pl_input_size(program, op, 0), PL_WARP));
    if (op->code != PL_OP_REDUCE || pl_is_listed(&program->ops.at[pl_input(program, op, 0)]))
        return op->size;
    const pl_product_of_lengths *terms = &program->counts.at[op->axes.b];
    return terms->degree || terms->constant >= PL_WARP ? PL_MAX(op->size * FOR_A_LONG_SUM, PL_WARP) : op->size;
}

/* Rows are many, so they fill the card with smaller teams than calls do. */
static void choose_team(pl_cuda_section *section, int64_t widest)
{
    enum { WIDEST_FOR_A_THREAD = 8 };
    section->team = !section->rows ? pl_cuda_team(widest) : widest > WIDEST_FOR_A_THREAD ? pl_cuda_team(widest / 2) : 1;
    section->tile_floats |= section->team == 1; /* so that the threads' tiles start in different banks */
    while (section->team < PL_GPU_THREADS && pl_cuda_tile_bytes(section) > PL_GPU_SCRATCH_BYTES)
        section->team = section->team == 1 ? PL_WARP : PL_GPU_THREADS;
    section->tile_is_shared = pl_cuda_tile_bytes(section) <= PL_GPU_SCRATCH_BYTES;
}

static void measure_section(pl_cuda_pass *cut, pl_cuda_section *section, const pl_stage *stage, const pl_pass *pass)
{
    const pl_phase *last = &section->phases[section->phase_count - 1];
    int64_t widest = 1;
    section->tile_floats = section->rows ? 0 : stage->width[PL_AREA_TILE];
    for (int32_t i = section->phases->first; i < last->first + last->count; i++) {
        const pl_op *op = &stage->program.ops.at[pass->ops.at[i]];
        const pl_place *place = &stage->places.at[pass->ops.at[i]];
        section->serves |= stage->serves.at[pass->ops.at[i]];
        if (pl_is_lookup(&stage->program, op))
            continue;
        section->writes = true;
        widest = PL_MAX(widest, width_of(&stage->program, op));
        if (op->rows && place->area == PL_AREA_TILE && cut->tile_starts.at[place->index] < 0) {
            cut->tile_starts.at[place->index] = section->tile_floats;
            section->tile_floats += op->size;
        }
    }
    choose_team(section, widest);
}

static bool can_make_sums(const pl_program *program, const pl_cuda_section *section)
{
    bool can = !section->wide && !section->rows && !section->reads_preludes && !program->lists_result;
    pl_each(result, &program->results)
        can &= !program->ops.at[*result].rows;
    return can;
}

pl_cuda_pass pl_cuda_cut(const pl_stage *stage, bool backward)
{
    const pl_pass *pass = pl_pass_of(stage, backward);
    pl_cuda_pass cut = {0};
    pl_fill(&cut.tile_starts, stage->buffers.count, 0xff);
    pl_each(phase, &pass->phases) {
        pl_ref first = pass->ops.at[phase->first];
        pl_cuda_section next = {.phases = phase,
                                .first = first,
                                .rows = stage->program.ops.at[first].rows,
                                .wide = phase->wide,
                                .joins = joins_products(stage, &cut, first),
                                .reads_preludes = add_preludes(&cut, stage, pass, phase)};
        const pl_cuda_section *last = cut.sections.count ? &pl_last(&cut.sections) : NULL;
        if (!last || last->wide || last->rows || next.wide || next.rows || next.reads_preludes)
            pl_push(&cut.sections, next);
        pl_last(&cut.sections).phase_count++;
    }
    pl_each(section, &cut.sections) {
        measure_section(&cut, section, stage, pass);
        section->makes_sums = backward && section == cut.sections.at && can_make_sums(&stage->program, section);
    }
    return cut;
}

void pl_cuda_pass_free(pl_cuda_pass *pass)
{
    pl_release(&pass->sections);
    pl_release(&pass->preludes);
    pl_release(&pass->tile_starts);
}
