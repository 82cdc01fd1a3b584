/* Compiles a stage, and launches its phases. The host never learns which rows take a branch, except for a plug-in or a
 * meter. */
#include "cuda/state.h"
#include "device/plugin.h"

#include <stdio.h>

enum { MOST_ROW_THREADS = 256 };

static const pl_pass *pass_of(const pl_stage *stage, bool backward)
{
    return backward ? &stage->backward : &stage->forward;
}

static void prepare_pass(pl_cuda *cuda, pl_cuda_stage *prepared, void *module, bool backward)
{
    const pl_stage *stage = prepared->stage;
    const pl_pass *pass = pass_of(stage, backward);
    pl_each(phase, &pass->phases) {
        const pl_ref *refs = pass->ops.at + phase->first;
        pl_cuda_phase ready = {0};
        int64_t widest = 1;
        for (int32_t i = 0; i < phase->count; i++) {
            const pl_op *op = &stage->program.ops.at[refs[i]];
            prepared->indexes[backward] |= op->code == PL_OP_PICK || op->code == PL_OP_PUT;
            ready.serves |= stage->serves.at[refs[i]];
            widest = PL_MAX(widest, op->size);
        }
        char name[32];
        snprintf(name, sizeof name, PL_CUDA_PHASE_NAME, *refs);
        ready.kernel = phase->wide ? NULL : pl_gpu_kernel(&cuda->gpu, module, name);
        ready.threads = (int)PL_MIN(PL_ROUND_UP(widest, PL_WARP), MOST_ROW_THREADS);
        pl_push(&prepared->phases[backward], ready);
    }
}

static pl_gpu_block block_on_gpu(const pl_program *program, int32_t number)
{
    const pl_block *block = &program->blocks.at[number];
    return number ? (pl_gpu_block){block->parent, block->condition, block->when} : (pl_gpu_block){0, PL_NO_REF, false};
}

static void send_tables(pl_cuda *cuda, pl_cuda_stage *prepared)
{
    const pl_stage *stage = prepared->stage;
    PL_VEC(pl_gpu_place) places = {0};
    PL_VEC(pl_gpu_block) blocks = {0};
    for (pl_ref ref = 0; ref < (pl_ref)stage->places.count; ref++)
        pl_push(&places, pl_cuda_place(stage, cuda->model, ref));
    for (int32_t block = 0; block < (int32_t)stage->program.blocks.count; block++)
        pl_push(&blocks, block_on_gpu(&stage->program, block));
    pl_gpu_upload_all(&cuda->gpu, &prepared->places, &places);
    pl_gpu_upload_all(&cuda->gpu, &prepared->blocks, &blocks);
    pl_gpu_upload_all(&cuda->gpu, &prepared->constants, &stage->constants);
    pl_release(&places);
    pl_release(&blocks);
}

void *pl_cuda_prepare(pl_device *device, const pl_stage *stage, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_bytes source = {0};
    pl_cuda_generate(&source, stage, cuda->model);
    void *module = source.count ? pl_cuda_compile(cuda, source.at, err) : NULL;
    bool ok = module || !source.count;
    pl_release(&source);
    if (!ok)
        return NULL;
    pl_cuda_stage *prepared = pl_new(pl_cuda_stage, 1);
    pl_push(&cuda->stages, prepared);
    prepared->stage = stage;
    prepare_pass(cuda, prepared, module, false);
    prepare_pass(cuda, prepared, module, true);
    send_tables(cuda, prepared);
    return pl_gpu_ok(&cuda->gpu, err) ? prepared : NULL;
}

void pl_cuda_stage_free(pl_cuda *cuda, pl_cuda_stage *prepared)
{
    pl_gpu_release(&cuda->gpu, &prepared->places);
    pl_gpu_release(&cuda->gpu, &prepared->blocks);
    pl_gpu_release(&cuda->gpu, &prepared->constants);
    pl_release(&prepared->phases[PL_FORWARD]);
    pl_release(&prepared->phases[PL_BACKWARD]);
    pl_release(&prepared->waiting);
    free(prepared);
}

pl_gpu_frame pl_cuda_frame(pl_cuda *cuda, const pl_launch *launch, bool backward)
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
    int64_t passing = stage->width[PL_AREA_PASSING] * launch->rows;
    int64_t tiles = pl_cuda_tile_is_shared(stage) ? 0 : stage->width[PL_AREA_TILE] * launch->rows;
    frame.areas[PL_AREA_ARGUMENT] = cuda->buffers[PL_BUFFER_MEMORY].at;
    frame.areas[PL_AREA_CONSTANT] = prepared->constants.at;
    frame.areas[PL_AREA_PARAM] = frame.areas[PL_AREA_LOOKUP] = cuda->buffers[PL_BUFFER_WEIGHTS].at;
    frame.areas[PL_AREA_PASSING] = pl_cuda_scratch(cuda, PL_BUFFER_PASSING, float, passing + tiles);
    frame.areas[PL_AREA_TILE] = pl_cuda_at(cuda, PL_BUFFER_PASSING, float, passing);
    for (int area = PL_AREA_HANDED; area < PL_AREA_COUNT; area++)
        frame.areas[area] = pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, launch->base[area]);
    return frame;
}

typedef struct {
    pl_cuda *cuda;
    const pl_launch *launch;
    const pl_gpu_frame *frame;
    bool backward;
    int32_t listed; /* the block whose rows are in PL_BUFFER_ROWS, or -1 */
    int32_t plugin_rows;
} job;

static void list_rows(job *j, pl_gpu_block block)
{
    pl_gpu_listing listing = {*j->frame, block, pl_cuda_scratch(j->cuda, PL_BUFFER_ROWS, int32_t, 1 + j->frame->count)};
    pl_cuda_launch(j->cuda, PL_KERNEL_list_rows, 1, &listing);
    j->listed = -1;
}

static pl_gpu_address rows_of(job *j, int32_t block)
{
    if (j->listed != block)
        list_rows(j, block_on_gpu(&j->launch->stage->program, block));
    j->listed = block;
    return j->cuda->buffers[PL_BUFFER_ROWS].at;
}

static int32_t count_listed(const job *j)
{
    int32_t count = 0;
    pl_gpu_read(&j->cuda->gpu, &count, j->cuda->buffers[PL_BUFFER_ROWS].at, sizeof count);
    return count;
}

static void run_product(job *j, pl_ref ref)
{
    const pl_program *program = &j->launch->stage->program;
    const pl_op *op = &program->ops.at[ref];
    const pl_weight *weight = &op->weight;
    if (!op->size)
        return;
    int64_t offset = j->cuda->model->params.at[weight->param].offset + weight->offset;
    pl_gpu_product product = {.frame = *j->frame,
                              .list = op->block ? rows_of(j, op->block) : 0,
                              .weight = pl_cuda_at(j->cuda, PL_BUFFER_WEIGHTS, float, offset),
                              .input_stride = weight->input_stride,
                              .output_stride = weight->output_stride,
                              .inputs = (int32_t)weight->inputs,
                              .outputs = (int32_t)weight->outputs,
                              .runs = (int32_t)(op->size / weight->outputs),
                              .x = pl_input(program, op, 0),
                              .addend = op->input_count > 1 ? pl_input(program, op, 1) : PL_NO_REF,
                              .y = ref};
    int64_t bands = pl_blocks_for((int64_t)j->frame->count * product.runs, PL_GPU_TILE);
    pl_cuda_launch(j->cuda, PL_KERNEL_product, bands * pl_blocks_for(weight->outputs, PL_GPU_TILE), &product);
    if (j->launch->meter)
        j->launch->meter->flops[j->backward] +=
            2 * (double)(op->size * weight->inputs) * (op->block ? count_listed(j) : j->frame->count);
}

/* A pl_plugin_exchange. */
static void exchange(void *context, pl_ref ref, int64_t offset, int64_t size, float *flat, bool inward)
{
    const job *j = context;
    pl_cuda *cuda = j->cuda;
    size_t count = (size_t)(size * j->plugin_rows);
    pl_gpu_exchange copy = {*j->frame,
                            cuda->buffers[PL_BUFFER_ROWS].at,
                            pl_cuda_scratch(cuda, PL_BUFFER_FLAT, float, count),
                            offset,
                            size,
                            ref,
                            inward};
    if (inward)
        pl_gpu_write(&cuda->gpu, copy.flat, flat, count * sizeof *flat);
    pl_cuda_launch(cuda, PL_KERNEL_exchange, j->plugin_rows, &copy);
    if (!inward)
        pl_gpu_read(&cuda->gpu, flat, copy.flat, count * sizeof *flat);
}

static bool run_plugin(job *j, pl_ref ref, pl_error *err)
{
    const pl_program *program = &j->launch->stage->program;
    rows_of(j, program->ops.at[ref].block);
    j->plugin_rows = count_listed(j);
    return !j->plugin_rows || pl_plugin_run(program, ref, (size_t)j->plugin_rows, exchange, j, err);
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

bool pl_cuda_run_stage(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, bool backward,
                       pl_ref *culprit, pl_error *err)
{
    const pl_cuda_stage *prepared = launch->prepared;
    const pl_pass *pass = pass_of(launch->stage, backward);
    job j = {cuda, launch, frame, backward, .listed = -1};
    for (size_t i = 0; i < pass->phases.count; i++) {
        const pl_cuda_phase *phase = &prepared->phases[backward].at[i];
        pl_ref first = pass->ops.at[pass->phases.at[i].first];
        if (backward && !(phase->serves & launch->wanted))
            continue;
        if (phase->kernel) {
            pl_gpu_launch(&cuda->gpu, phase->kernel, frame->count, phase->threads, frame);
        } else if (launch->stage->program.ops.at[first].code == PL_OP_PRODUCT) {
            run_product(&j, first);
        } else if (!run_plugin(&j, first, err)) {
            *culprit = first;
            return false;
        }
    }
    if (launch->meter && !backward)
        meter_branches(&j);
    return true;
}
