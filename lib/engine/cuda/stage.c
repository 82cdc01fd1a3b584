/* Records the pieces of one launch of a stage. The host never learns which rows take a branch, except for a plug-in or
 * a meter. */
#include "engine/cuda/state.h"
#include "engine/device/plugin.h"

static int64_t tile_floats(const pl_launch *launch)
{
    return pl_cuda_tile_is_shared(launch->stage) ? 0 : launch->stage->width[PL_AREA_TILE] * launch->rows;
}

/* A stage's PASSING values, then any tiles that are too large for shared memory, then a list of rows. */
int64_t pl_cuda_passing_floats(const pl_launch *launch)
{
    int64_t floats = launch->stage
                         ? launch->stage->width[PL_AREA_PASSING] * launch->rows + tile_floats(launch) + 1 + launch->rows
                         : launch->top * launch->rows;
    return PL_ROUND_UP(floats, PL_ALIGNMENT);
}

pl_gpu_frame pl_cuda_frame(const pl_cuda *cuda, const pl_launch *launch, int64_t passing, bool backward)
{
    const pl_stage *stage = launch->stage;
    const pl_cuda_stage *prepared = launch->prepared;
    int32_t count = backward ? launch->active_count : launch->rows;
    pl_gpu_frame frame = {.arguments = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->arguments),
                          .seeds = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->seeds),
                          .keys = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->keys),
                          .active =
                              count < launch->rows ? pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->active) : 0,
                          .places = prepared->places.at,
                          .blocks = prepared->blocks.at,
                          .fault = cuda->buffers[PL_BUFFER_FAULT].at,
                          .wanted = launch->wanted,
                          .rows = launch->rows,
                          .count = count,
                          .feeds = (int32_t)stage->feeds.count};
    frame.areas[PL_AREA_ARGUMENT] = cuda->buffers[PL_BUFFER_MEMORY].at;
    frame.areas[PL_AREA_CONSTANT] = prepared->constants.at;
    frame.areas[PL_AREA_PARAM] = frame.areas[PL_AREA_LOOKUP] = cuda->buffers[PL_BUFFER_WEIGHTS].at;
    frame.areas[PL_AREA_PASSING] = pl_cuda_at(cuda, PL_BUFFER_PASSING, float, passing);
    frame.areas[PL_AREA_TILE] =
        pl_cuda_at(cuda, PL_BUFFER_PASSING, float, passing + stage->width[PL_AREA_PASSING] * launch->rows);
    for (int area = PL_AREA_HANDED; area < PL_AREA_COUNT; area++)
        frame.areas[area] = pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, launch->base[area]);
    return frame;
}

typedef struct {
    pl_cuda *cuda;
    const pl_launch *launch;
    const pl_gpu_frame *frame;
    bool backward;
    pl_gpu_address list;
    int32_t listed;   /* the block whose rows are in the list, or -1 */
    bool multiplying; /* the last wave has products that the next may join */
    int32_t plugin_rows;
} job;

static pl_gpu_place place_of(const job *j, pl_ref ref)
{
    return pl_cuda_place(j->launch->stage, j->cuda->model, ref);
}

static void list_rows(job *j, pl_gpu_block block)
{
    pl_cuda_add(j->cuda, PL_GPU_list_rows, 1)->listing = (pl_gpu_listing){*j->frame, block, j->list};
    j->cuda->queue.wave++;
    j->listed = -1;
}

static pl_gpu_address rows_of(job *j, int32_t block)
{
    if (j->listed != block)
        list_rows(j, pl_cuda_block(&j->launch->stage->program, block));
    j->listed = block;
    return j->list;
}

static int32_t count_listed(const job *j)
{
    int32_t count = 0;
    pl_cuda_read(j->cuda, &count, j->list, sizeof count);
    return count;
}

static void run_product(job *j, pl_ref ref)
{
    pl_cuda *cuda = j->cuda;
    const pl_program *program = &j->launch->stage->program;
    const pl_op *op = &program->ops.at[ref];
    if (!op->size)
        return;
    int64_t offset = cuda->model->params.at[op->weight.param].offset + op->weight.offset;
    pl_gpu_product product = {.frame = *j->frame,
                              .x = place_of(j, pl_input(program, op, 0)),
                              .addend = place_of(j, op->input_count > 1 ? pl_input(program, op, 1) : PL_NO_REF),
                              .y = place_of(j, ref),
                              .list = op->block ? rows_of(j, op->block) : 0,
                              .weight = pl_cuda_at(cuda, PL_BUFFER_WEIGHTS, float, offset),
                              .matrix = pl_cuda_matrix(cuda, &op->weight, op->size / op->weight.outputs)};
    if (pl_cuda_multiply_by_blas(cuda, &product)) {
        j->multiplying = false;
    } else {
        cuda->queue.wave -= j->multiplying;
        pl_cuda_multiply(cuda, &product);
        cuda->queue.wave++;
        j->multiplying = true;
    }
}

/* A pl_plugin_exchange. */
static void exchange(void *context, pl_ref ref, int64_t offset, int64_t size, float *flat, bool inward)
{
    const job *j = context;
    pl_cuda *cuda = j->cuda;
    size_t bytes = (size_t)(size * j->plugin_rows) * sizeof *flat;
    pl_gpu_exchange copy = {*j->frame, place_of(j, ref), j->list, pl_cuda_reserve(cuda, PL_BUFFER_FLAT, bytes),
                            size,      (int32_t)size,    inward};
    copy.value.offset += offset;
    pl_queue_fence(&cuda->queue);
    if (inward)
        pl_cuda_write(cuda, copy.matrix, flat, bytes);
    pl_queue_fence(&cuda->queue);
    pl_cuda_add(cuda, PL_GPU_exchange, j->plugin_rows)->exchange = copy;
    pl_queue_fence(&cuda->queue);
    if (!inward)
        pl_cuda_read(cuda, flat, copy.matrix, bytes);
}

static bool run_plugin(job *j, pl_ref ref, pl_error *err)
{
    const pl_program *program = &j->launch->stage->program;
    rows_of(j, program->ops.at[ref].block);
    j->plugin_rows = count_listed(j);
    return !j->plugin_rows || pl_plugin_run(program, ref, (size_t)j->plugin_rows, exchange, j, err);
}

static void meter_products(job *j)
{
    const pl_stage *stage = j->launch->stage;
    pl_each(ref, &pl_pass_of(stage, j->backward)->ops) {
        const pl_op *op = &stage->program.ops.at[*ref];
        if (!pl_op_flops(op) || (j->backward && !(stage->serves.at[*ref] & j->launch->wanted)))
            continue;
        if (op->block)
            rows_of(j, op->block);
        j->launch->meter->flops[j->backward] += pl_op_flops(op) * (op->block ? count_listed(j) : j->frame->count);
    }
}

static void meter_branches(job *j)
{
    const pl_stage *stage = j->launch->stage;
    pl_branch_walk walk = {0};
    for (pl_branch_meter *branch; (branch = pl_next_branch(&walk, stage, j->launch->meter));) {
        rows_of(j, walk.block);
        branch->rows += count_listed(j);
        list_rows(j, (pl_gpu_block){walk.block, walk.condition, true});
        branch->taken += count_listed(j);
    }
}

static const pl_gpu_callee *callee_of(const pl_cuda_stage *prepared, const pl_cuda_piece *piece)
{
    size_t i = 0;
    while (prepared->names.at[i] != piece->first)
        i++;
    return &prepared->callees.at[i];
}

bool pl_cuda_run_stage(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, bool backward,
                       pl_ref *culprit, pl_error *err)
{
    const pl_cuda_stage *prepared = launch->prepared;
    job j = {cuda,
             launch,
             frame,
             backward,
             frame->areas[PL_AREA_TILE] + (uint64_t)tile_floats(launch) * sizeof(float),
             .listed = -1};
    pl_each(piece, &prepared->pieces[backward]) {
        j.multiplying &= piece->joins;
        if (backward && !(piece->serves & launch->wanted))
            continue;
        if (!piece->wide) {
            int64_t blocks = pl_blocks_for(frame->count, PL_GPU_THREADS / piece->team);
            size_t sums = backward && piece == prepared->pieces[backward].at ? cuda->own_sums.count : 0;
            pl_queue_add(&cuda->queue, callee_of(prepared, piece), blocks, cuda->own_sums.at,
                         sums * sizeof(pl_gpu_terms))
                ->frame = *frame;
            cuda->queue.wave += piece->writes || sums;
        } else if (launch->stage->program.ops.at[piece->first].code == PL_OP_PRODUCT) {
            run_product(&j, piece->first);
        } else if (!run_plugin(&j, piece->first, err)) {
            *culprit = piece->first;
            return false;
        }
    }
    if (launch->meter)
        meter_products(&j);
    if (launch->meter && !backward)
        meter_branches(&j);
    return true;
}
