/* Works out once what every tile of a stage would otherwise have to. */
#include "engine/cpu/env.h"

#include "model/ir/passes.h"

enum {
    TILE_FLOATS = 4096,  /* a tile's own values take a third or a half of the first-level cache */
    MOST_FETCHED = 4096, /* the processor follows a longer row by itself */
};

static int32_t offsets_for(pl_longs *offsets, int64_t stride)
{
    size_t place = 0;
    while (place < offsets->count && offsets->at[place + 1] != stride)
        place += PL_MOST_TILE_ROWS;
    for (int64_t row = 0; offsets->count < place + PL_MOST_TILE_ROWS; row++)
        pl_push(offsets, row * stride);
    return (int32_t)place;
}

static bool lies_flat(const pl_stage *stage, pl_ref ref, int64_t size)
{
    const pl_place *place = &stage->places.at[ref];
    return (place->area >= PL_AREA_TILE || place->area == PL_AREA_ARGUMENT) && place->stride == size &&
           stage->program.ops.at[ref].size == size;
}

static bool is_shared_scalar(const pl_stage *stage, pl_ref ref)
{
    pl_area area = stage->places.at[ref].area;
    return stage->program.ops.at[ref].size == 1 && (area == PL_AREA_CONSTANT || area == PL_AREA_PARAM);
}

static bool may_be_distant(const pl_stage *stage, pl_ref ref)
{
    pl_area area = stage->places.at[ref].area;
    int64_t size = stage->program.ops.at[ref].size;
    return size >= PL_ALIGNMENT && size <= MOST_FETCHED && (area >= PL_AREA_HANDED || area == PL_AREA_ARGUMENT);
}

/* `met_in` has the phase that last touched each value. */
static void describe_map(pl_cpu_stage *prepared, pl_ref ref, const pl_phase *phase, const pl_phase **met_in)
{
    const pl_stage *stage = prepared->stage;
    const pl_op *op = &stage->program.ops.at[ref];
    pl_op_info *info = &prepared->ops.at[ref];
    info->flat = lies_flat(stage, ref, op->size);
    info->distant = (uint8_t)(may_be_distant(stage, ref) << PL_OWN_VALUE);
    met_in[ref] = phase;
    for (int i = 0; i < op->input_count; i++) {
        pl_ref input = pl_input(&stage->program, op, i);
        bool shared = is_shared_scalar(stage, input);
        info->scalars |= (uint8_t)((shared || stage->program.ops.at[input].size < op->size) << i);
        info->flat &= shared || lies_flat(stage, input, op->size);
        info->distant |= (uint8_t)((may_be_distant(stage, input) && met_in[input] != phase) << i);
        met_in[input] = phase;
    }
}

static void describe_op(pl_cpu_stage *prepared, pl_ref ref)
{
    const pl_program *program = &prepared->stage->program;
    const pl_op *op = &program->ops.at[ref];
    pl_op_info *info = &prepared->ops.at[ref];
    pl_phase_info *phase = &pl_last(&prepared->phases);
    info->pieces = pl_op_pieces(program, op);
    info->by_outer = pl_is_axis_op(op) && pl_count_is_free(&program->counts, op->axes.a);
    if (pl_is_axis_op(op) && op->input_count)
        info->reads_list = pl_is_listed(&program->ops.at[pl_input(program, op, 0)]);
    for (int i = 0; op->code == PL_OP_MAP_RUNS && i < op->input_count; i++)
        info->scalars |= (uint8_t)(!program->ops.at[pl_input(program, op, i)].rows << i);
    phase->accumulates |= info->pieces.accumulates;
    phase->multiplies |= op->code == PL_OP_CONTRACT;
    phase->needs_scratch |= op->code == PL_OP_SCATTER || op->code == PL_OP_TOP;
}

void pl_cpu_stage_init(pl_cpu_stage *prepared, const pl_stage *stage)
{
    int64_t fitting = TILE_FLOATS / PL_MAX(stage->width[PL_AREA_TILE], 1);
    *prepared = (pl_cpu_stage){.stage = stage, .tile_rows = (int)PL_MAX(1, PL_MIN(fitting, PL_MOST_TILE_ROWS))};
    offsets_for(&prepared->offsets, 0);
    pl_each(place, &stage->places)
        pl_push(&prepared->ops, (pl_op_info){.offsets = offsets_for(&prepared->offsets, place->stride)});
    const pl_phase **met_in = pl_new(const pl_phase *, stage->places.count);
    for (int backward = 0; backward <= 1; backward++) {
        const pl_pass *pass = backward ? &stage->backward : &stage->forward;
        pl_each(phase, &pass->phases) {
            pl_push(&prepared->phases, (pl_phase_info){0});
            for (int32_t i = phase->first; i < phase->first + phase->count; i++) {
                describe_op(prepared, pass->ops.at[i]);
                if (stage->program.ops.at[pass->ops.at[i]].code == PL_OP_MAP)
                    describe_map(prepared, pass->ops.at[i], phase, met_in);
            }
        }
    }
    free((void *)met_in);
}

void pl_cpu_stage_free(pl_cpu_stage *prepared)
{
    pl_release(&prepared->ops);
    pl_release(&prepared->phases);
    pl_release(&prepared->offsets);
    pl_release(&prepared->launches);
}
