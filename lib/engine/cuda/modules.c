/* Compiles and loads code: the common functions, each stage's when it is first used, and the persistent kernel. */
#include "engine/cuda/state.h"

#include <stdio.h>

/* Gives a module, and releases the source. */
static void *build(pl_cuda *cuda, pl_bytes source, pl_error *err)
{
    pl_bytes image = {0};
    void *module = pl_nvrtc_compile(&cuda->nvrtc, source.at, &image, err) ? pl_gpu_load(&cuda->gpu, image.at) : NULL;
    pl_release(&image);
    pl_release(&source);
    return pl_cuda_ok(cuda, err) ? module : NULL;
}

bool pl_cuda_load_common(pl_cuda *cuda, pl_error *err)
{
#define AS_NAME(name, arguments) PL_CUDA_KERNEL_PREFIX #name,
    static const char *const names[] = {PL_GPU_FUNCTIONS(AS_NAME)};
    pl_bytes source = {0};
    pl_printf(&source, "%s", PL_CUDA_COMMON_SOURCE);
    void *module = build(cuda, source, err);
    for (int i = 0; module && i < PL_GPU_FUNCTION_COUNT; i++) {
        bool tiled = i == PL_GPU_product || i == PL_GPU_sink_outer || i == PL_GPU_contract;
        cuda->common[i] = (pl_gpu_callee){pl_gpu_kernel(&cuda->gpu, module, names[i]),
                                          tiled ? PL_GPU_SCRATCH_BYTES : PL_GPU_SMALL_SCRATCH_BYTES, i};
    }
    return module && pl_cuda_ok(cuda, err);
}

/* Without a grad clause, the backward pass uses only the indices that the forward pass has checked. */
static bool may_fail(const pl_stage *stage, bool backward)
{
    bool checks = false, has_rule = false;
    pl_each(ref, &pl_pass_of(stage, backward)->ops)
        checks |= pl_cuda_op_checks(&stage->program.ops.at[*ref]);
    pl_each(op, &stage->program.ops)
        has_rule |= op->code == PL_OP_RULE && op->index >= 0;
    return checks && (!backward || has_rule);
}

static void prepare_pass(pl_cuda *cuda, pl_cuda_stage *prepared, void *module, bool backward)
{
    prepared->may_fail[backward] = may_fail(prepared->stage, backward);
    prepared->passes[backward] = pl_cuda_cut(prepared->stage, backward);
    pl_each(section, &prepared->passes[backward].sections) {
        char name[64];
        snprintf(name, sizeof name, PL_CUDA_KERNEL_PREFIX PL_CUDA_SECTION_NAME, section->first);
        int bytes = section->tile_is_shared ? (int)pl_cuda_tile_bytes(section) : 0;
        if (!section->wide)
            pl_push(&prepared->callees, (pl_gpu_callee){pl_gpu_kernel(&cuda->gpu, module, name), bytes, -1});
    }
}

static void send_tables(pl_cuda *cuda, pl_cuda_stage *prepared)
{
    const pl_stage *stage = prepared->stage;
    PL_VEC(pl_gpu_place) places = {0};
    PL_VEC(pl_gpu_block) blocks = {0};
    for (pl_ref ref = 0; ref < (pl_ref)stage->places.count; ref++)
        pl_push(&places, pl_cuda_place(stage, cuda->model, ref));
    for (int32_t block = 0; block < (int32_t)stage->program.blocks.count; block++)
        pl_push(&blocks, pl_cuda_block(&stage->program, block));
    pl_gpu_upload_all(&cuda->gpu, &prepared->places, &places);
    pl_gpu_upload_all(&cuda->gpu, &prepared->blocks, &blocks);
    pl_gpu_upload_all(&cuda->gpu, &prepared->constants, &stage->constants);
    pl_release(&places);
    pl_release(&blocks);
}

void *pl_cuda_prepare(pl_device *device, const pl_stage *stage, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_cuda_stage *prepared = pl_new(pl_cuda_stage, 1);
    prepared->stage = stage;
    pl_cuda_generate(&prepared->functions, &prepared->names, stage, cuda->model);
    void *module =
        prepared->names.count ? build(cuda, pl_cuda_stage_source(&prepared->functions, &prepared->names), err) : NULL;
    prepared->module = module;
    if (module || !prepared->names.count) {
        prepare_pass(cuda, prepared, module, false);
        prepare_pass(cuda, prepared, module, true);
        send_tables(cuda, prepared);
        if (pl_cuda_ok(cuda, err)) {
            pl_push(&cuda->stages, prepared);
            cuda->queue.plain_launches = 0;
            return prepared;
        }
    }
    pl_cuda_stage_free(cuda, prepared);
    return NULL;
}

void pl_cuda_release(pl_device *device, void *prepared)
{
    (void)device;
    ((pl_cuda_stage *)prepared)->released = true;
}

void pl_cuda_free_released(pl_cuda *cuda)
{
    size_t kept = 0;
    pl_each(prepared, &cuda->stages)
        if ((*prepared)->released) {
            pl_queue_flush(&cuda->queue);
            pl_cuda_stage_free(cuda, *prepared);
        } else {
            cuda->stages.at[kept++] = *prepared;
        }
    cuda->stages.count = kept;
}

void pl_cuda_stage_free(pl_cuda *cuda, pl_cuda_stage *prepared)
{
    pl_gpu_unload(&cuda->gpu, prepared->module);
    pl_gpu_release(&cuda->gpu, &prepared->places);
    pl_gpu_release(&cuda->gpu, &prepared->blocks);
    pl_gpu_release(&cuda->gpu, &prepared->constants);
    pl_cuda_pass_free(&prepared->passes[PL_FORWARD]);
    pl_cuda_pass_free(&prepared->passes[PL_BACKWARD]);
    pl_release(&prepared->functions);
    pl_release(&prepared->names);
    pl_release(&prepared->callees);
    pl_release(&prepared->waiting);
    free(prepared);
}

static int compare_sources(const void *a, const void *b)
{
    const pl_cuda_stage *one = *(pl_cuda_stage *const *)a, *other = *(pl_cuda_stage *const *)b;
    return strcmp(one->functions.count ? one->functions.at : "", other->functions.count ? other->functions.at : "");
}

static bool persistent_lacks_some(const pl_cuda *cuda)
{
    pl_each(stage, &cuda->stages)
        if ((*stage)->callees.count && (*stage)->callees.at->number < 0)
            return true;
    return !cuda->queue.persistent;
}

/* The stages are sorted so that the cache has it whatever the order of the examples. */
static pl_bytes persistent_source(pl_cuda *cuda)
{
    pl_cuda_persistent_source persistent = {0};
    if (cuda->stages.count)
        qsort((void *)cuda->stages.at, cuda->stages.count, sizeof(pl_cuda_stage *), compare_sources);
    pl_each(stage, &cuda->stages)
        pl_cuda_persistent_source_add(&persistent, &(*stage)->functions, &(*stage)->names);
    pl_cuda_persistent_source_finish(&persistent);
    return persistent.source;
}

/* The persistent kernel holds every stage's code, so it takes seconds to compile. That waits until launches have gone
 * on for a while with no new stage, and twice as long each time. The cache is tried much sooner. */
bool pl_cuda_consider_persistent(pl_cuda *cuda, pl_error *err)
{
    enum { SOONER = 160 };
    pl_gpu_queue *queue = &cuda->queue;
    bool due = queue->plain_launches >= cuda->persistent_after;
    bool looks = queue->plain_launches >= cuda->persistent_after / SOONER && cuda->stages_sought != cuda->stages.count;
    if (cuda->persistent_after < 0 || !(due || looks) || !persistent_lacks_some(cuda))
        return true;
    pl_bytes source = persistent_source(cuda);
    cuda->stages_sought = cuda->stages.count;
    if (!due && !pl_nvrtc_has_cached(&cuda->nvrtc, source.at)) {
        pl_release(&source);
        return true;
    }
    void *module = build(cuda, source, err);
    if (!module)
        return false;
    queue->persistent = pl_gpu_kernel(&cuda->gpu, module, "persistent");
    queue->persistent_blocks = pl_gpu_resident_blocks(&cuda->gpu, queue->persistent);
    queue->plain_launches = 0;
    cuda->persistent_after *= 2;
    int32_t number = PL_GPU_FUNCTION_COUNT;
    pl_each(stage, &cuda->stages)
        pl_each(callee, &(*stage)->callees)
            callee->number = number++;
    return pl_cuda_ok(cuda, err);
}
