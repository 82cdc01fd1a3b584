/* Describes a launch to the card, and lays out the memory that lasts only as long as it does. */
#include "engine/cuda/state.h"
#include "model/ir/passes.h"

static int64_t total_of(const pl_cuda *cuda, const pl_launch *launch, pl_count count)
{
    return pl_count_before(launch, cuda->index, count, launch->rows);
}

/* A sort takes two words, of two floats each, for each number. */
int64_t pl_cuda_prelude_floats(const pl_cuda *cuda, const pl_launch *launch, const pl_cuda_prelude *prelude)
{
    const pl_program *program = &launch->stage->program;
    const pl_op *op = &program->ops.at[prelude->op], *input = &program->ops.at[pl_cuda_prelude_input(program, op)];
    return PL_ROUND_UP(total_of(cuda, launch, input->rows) * input->size, PL_ALIGNMENT) *
           (op->code == PL_OP_SCAN ? 1 : 4);
}

pl_cuda_passing pl_cuda_lay_out_passing(const pl_cuda *cuda, const pl_launch *launch, bool backward)
{
    const pl_stage *stage = launch->stage;
    const pl_cuda_pass *pass = &((const pl_cuda_stage *)launch->prepared)->passes[backward];
    pl_cuda_passing at = {.tiles = stage->width[PL_AREA_PASSING] * launch->rows};
    for (size_t i = 0; i < stage->buffers.count; i++)
        if (stage->buffers.at[i].area == PL_AREA_PASSING)
            at.tiles = PL_MAX(at.tiles,
                              cuda->index[launch->buffers + i] + total_of(cuda, launch, stage->buffers.at[i].floats));
    at.list = at.tiles;
    pl_each(section, &pass->sections)
        if (!section->tile_is_shared)
            at.list = PL_MAX(at.list, at.tiles + section->tile_floats * total_of(cuda, launch, section->rows));
    at.end = at.preludes = PL_ROUND_UP(at.list + 1 + launch->rows, PL_ALIGNMENT);
    pl_each(prelude, &pass->preludes)
        at.end += pl_cuda_prelude_floats(cuda, launch, prelude);
    return at;
}

/* The kernels count a call's floats, and a launch's rows, in 32 bits. */
bool pl_cuda_check_extent(const pl_cuda *cuda, const pl_launch *launch, pl_error *err)
{
    enum { MOST = INT32_MAX - (1 << 16) }; /* a loop's counter may pass its end by a few steps */
    const pl_program *program = &launch->stage->program;
    int64_t widest = 0; /* of the areas, so that the values of most stages need no look */
    for (int area = 0; area < PL_AREA_COUNT; area++)
        widest = PL_MAX(widest, launch->stage->width[area]);
    for (size_t ref = 0; (launch->size_count || widest > MOST) && ref < program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        int64_t rows = pl_op_runs(op) ? total_of(cuda, launch, op->rows) : 0;
        if (rows * (op->code == PL_OP_PRODUCT ? op->size / op->weight.outputs : 1) > MOST)
            return pl_fail(err, "a step has too many rows for the CUDA device (%lld); try a smaller batch",
                           (long long)rows);
        for (int32_t call = 0; rows * op->size > MOST && call < launch->rows; call++)
            if (pl_count_in(launch, cuda->index, op->rows, call) * op->size > MOST)
                return pl_fail(err, "a value of one call takes 8 GiB or more, which the CUDA device cannot address");
    }
    return true;
}

pl_gpu_frame pl_cuda_frame(const pl_cuda *cuda, const pl_launch *launch, int64_t passing, bool backward)
{
    const pl_cuda_stage *prepared = launch->prepared;
    int32_t active = backward ? launch->active_count : launch->rows;
    pl_gpu_frame frame = {.index = cuda->buffers[PL_BUFFER_INDEX].at,
                          .arguments = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->arguments),
                          .seeds = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->seeds),
                          .keys = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->keys),
                          .sizes = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->sizes),
                          .totals = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->totals),
                          .buffers = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->buffers),
                          .active =
                              active < launch->rows ? pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->active) : 0,
                          .places = prepared->places.at,
                          .blocks = prepared->blocks.at,
                          .fault = cuda->buffers[PL_BUFFER_FAULT].at,
                          .wanted = launch->wanted,
                          .calls = launch->rows,
                          .active_count = active,
                          .feeds = (int32_t)launch->stage->feeds.count,
                          .size_count = launch->size_count};
    frame.areas[PL_AREA_ARGUMENT] = cuda->buffers[PL_BUFFER_MEMORY].at;
    frame.areas[PL_AREA_CONSTANT] = prepared->constants.at;
    frame.areas[PL_AREA_PARAM] = frame.areas[PL_AREA_LOOKUP] = cuda->buffers[PL_BUFFER_WEIGHTS].at;
    frame.areas[PL_AREA_PASSING] = pl_cuda_at(cuda, PL_BUFFER_PASSING, float, passing);
    frame.areas[PL_AREA_TILE] =
        pl_cuda_at(cuda, PL_BUFFER_PASSING, float, passing + pl_cuda_lay_out_passing(cuda, launch, backward).tiles);
    for (int area = PL_AREA_HANDED; area < PL_AREA_COUNT; area++)
        frame.areas[area] = pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, launch->base[area]);
    return frame;
}
