/* Records the sections of one launch of a stage. The host never learns which calls take a branch, except for a plug-in
 * or a meter. */
#include "engine/cuda/state.h"
#include "engine/device/plugin.h"

typedef struct {
    pl_cuda *cuda;
    const pl_launch *launch;
    const pl_gpu_frame *frame;
    bool backward;
    pl_gpu_address list, prelude_room;
    int32_t listed;   /* the block whose calls are in the list, or -1 */
    bool multiplying; /* the last wave has products that the next may join */
    int32_t plugin_calls;
} job;

static pl_gpu_place place_of(const job *j, pl_ref ref)
{
    return pl_cuda_place(j->launch->stage, j->cuda->model, ref);
}

static void list_calls(job *j, pl_gpu_block block)
{
    pl_cuda_add(j->cuda, PL_GPU_list_calls, 1)->listing = (pl_gpu_listing){*j->frame, block, j->list};
    j->cuda->queue.wave++;
    j->listed = -1;
}

static pl_gpu_address calls_in(job *j, int32_t block)
{
    if (j->listed != block)
        list_calls(j, pl_cuda_block(&j->launch->stage->program, block));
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
    int64_t rows = pl_cuda_rows(cuda, j->launch, j->frame, op->rows);
    if (!op->size || !rows)
        return;
    int64_t offset = cuda->model->params.at[op->weight.param].offset + op->weight.offset;
    bool listed = op->block && !op->rows;
    j->multiplying &= !listed || j->listed == op->block;
    pl_gpu_product product = {.frame = *j->frame,
                              .x = place_of(j, pl_input(program, op, 0)),
                              .addend = place_of(j, op->input_count > 1 ? pl_input(program, op, 1) : PL_NO_REF),
                              .y = place_of(j, ref),
                              .rows = pl_cuda_count_of(j->launch->stage, op->rows),
                              .list = listed ? calls_in(j, op->block) : 0,
                              .weight = pl_cuda_at(cuda, PL_BUFFER_WEIGHTS, float, offset),
                              .matrix = pl_cuda_matrix(cuda, &op->weight, op->size / op->weight.outputs),
                              .block = listed ? 0 : op->block};
    if (pl_cuda_multiply_by_blas(cuda, j->launch, &product, rows)) {
        j->multiplying = false;
    } else {
        cuda->queue.wave -= j->multiplying;
        pl_cuda_multiply(cuda, &product, rows);
        cuda->queue.wave++;
        j->multiplying = true;
    }
}

/* A pl_plugin_exchange. */
static void exchange(void *context, pl_ref ref, int64_t offset, int64_t size, float *flat, bool inward)
{
    const job *j = context;
    pl_cuda *cuda = j->cuda;
    size_t bytes = (size_t)(size * j->plugin_calls) * sizeof *flat;
    pl_gpu_exchange copy = {.frame = *j->frame,
                            .value = place_of(j, ref),
                            .list = j->list,
                            .matrix = pl_cuda_reserve(cuda, PL_BUFFER_FLAT, bytes),
                            .stride = size,
                            .size = (int32_t)size,
                            .inward = inward};
    copy.value.offset += offset;
    pl_queue_fence(&cuda->queue);
    if (inward)
        pl_cuda_write(cuda, copy.matrix, flat, bytes);
    pl_queue_fence(&cuda->queue);
    pl_cuda_add(cuda, PL_GPU_exchange, pl_blocks_for(j->plugin_calls, PL_GPU_THREADS / PL_WARP))->exchange = copy;
    pl_queue_fence(&cuda->queue);
    if (!inward)
        pl_cuda_read(cuda, flat, copy.matrix, bytes);
}

static bool run_plugin(job *j, pl_ref ref, pl_error *err)
{
    const pl_program *program = &j->launch->stage->program;
    calls_in(j, program->ops.at[ref].block);
    j->plugin_calls = count_listed(j);
    return !j->plugin_calls || pl_plugin_run(program, ref, (size_t)j->plugin_calls, exchange, j, err);
}

static double count_flops(job *j, const pl_op *op)
{
    const int64_t *index = j->cuda->index;
    int32_t *calls = pl_new(int32_t, 1 + (size_t)j->launch->rows);
    pl_cuda_read(j->cuda, calls, calls_in(j, op->block), (1 + (size_t)j->launch->rows) * sizeof *calls);
    double flops = 0;
    for (int32_t i = 1; i <= *calls; i++) {
        double each = op->code == PL_OP_CONTRACT
                          ? 2 * (double)(op->size * pl_count_in(j->launch, index, op->axes.c, calls[i]))
                          : pl_op_flops(op);
        flops += each * (double)pl_count_in(j->launch, index, op->rows, calls[i]);
    }
    free(calls);
    return flops;
}

static void meter_products(job *j)
{
    const pl_stage *stage = j->launch->stage;
    pl_each(ref, &pl_pass_of(stage, j->backward)->ops) {
        const pl_op *op = &stage->program.ops.at[*ref];
        if ((pl_op_flops(op) || op->code == PL_OP_CONTRACT) &&
            (!j->backward || stage->serves.at[*ref] & j->launch->wanted))
            j->launch->meter->flops[j->backward] += count_flops(j, op);
    }
}

static void meter_branches(job *j)
{
    const pl_stage *stage = j->launch->stage;
    pl_branch_walk walk = {0};
    for (pl_branch_meter *branch; (branch = pl_next_branch(&walk, stage, j->launch->meter));) {
        calls_in(j, walk.block);
        branch->rows += count_listed(j);
        list_calls(j, (pl_gpu_block){walk.block, walk.condition, true});
        branch->taken += count_listed(j);
    }
}

static const pl_gpu_callee *callee_of(const pl_cuda_stage *prepared, const pl_cuda_section *section)
{
    size_t i = 0;
    while (prepared->names.at[i] != section->first)
        i++;
    return &prepared->callees.at[i];
}

static void run_generated(const job *j, const pl_cuda_section *section)
{
    pl_cuda *cuda = j->cuda;
    const void *payload = section->makes_sums ? (void *)cuda->own_sums.at : (void *)cuda->preludes.at;
    size_t bytes = section->makes_sums       ? cuda->own_sums.count * sizeof *cuda->own_sums.at
                   : section->reads_preludes ? cuda->preludes.count * sizeof *cuda->preludes.at
                                             : 0;
    int64_t blocks =
        pl_blocks_for(pl_cuda_rows(cuda, j->launch, j->frame, section->rows), PL_GPU_THREADS / section->team);
    pl_queue_add(&cuda->queue, callee_of(j->launch->prepared, section), blocks, payload, bytes)->frame = *j->frame;
    cuda->queue.wave += section->writes || bytes;
}

/* Those of one section start together. */
static void run_preludes(job *j, const pl_cuda_pass *pass, size_t section)
{
    pl_cuda *cuda = j->cuda;
    int64_t first_wave = cuda->queue.wave, end_wave = first_wave;
    while (cuda->preludes.count < pass->preludes.count && pass->preludes.at[cuda->preludes.count].section == section) {
        const pl_cuda_prelude *prelude = &pass->preludes.at[cuda->preludes.count];
        bool wanted = !j->backward || prelude->serves & j->launch->wanted;
        cuda->queue.wave = first_wave;
        pl_push(&cuda->preludes, wanted ? pl_cuda_run_prelude(cuda, j->launch, j->frame, prelude, j->prelude_room) : 0);
        j->prelude_room += (uint64_t)pl_cuda_prelude_floats(cuda, j->launch, prelude) * sizeof(float);
        end_wave = PL_MAX(end_wave, cuda->queue.wave);
    }
    cuda->queue.wave = end_wave;
}

bool pl_cuda_run_stage(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, bool backward,
                       pl_ref *culprit, pl_error *err)
{
    const pl_cuda_pass *pass = &((const pl_cuda_stage *)launch->prepared)->passes[backward];
    pl_cuda_passing passing = pl_cuda_lay_out_passing(cuda, launch, backward);
    job j = {cuda,
             launch,
             frame,
             backward,
             .list = frame->areas[PL_AREA_PASSING] + (uint64_t)passing.list * sizeof(float),
             .prelude_room = frame->areas[PL_AREA_PASSING] + (uint64_t)passing.preludes * sizeof(float),
             .listed = -1};
    cuda->preludes.count = 0;
    pl_each(section, &pass->sections) {
        pl_opcode code = launch->stage->program.ops.at[section->first].code;
        j.multiplying &= section->joins;
        run_preludes(&j, pass, (size_t)(section - pass->sections.at));
        if (backward && !(section->serves & launch->wanted))
            continue;
        if (!section->wide) {
            run_generated(&j, section);
        } else if (code == PL_OP_PRODUCT) {
            run_product(&j, section->first);
        } else if (code == PL_OP_CONTRACT) {
            cuda->queue.wave -= j.multiplying;
            pl_cuda_contract(cuda, launch, frame, section->first);
            j.multiplying = true;
        } else if (!run_plugin(&j, section->first, err)) {
            *culprit = section->first;
            return false;
        }
    }
    if (launch->meter)
        meter_products(&j);
    if (launch->meter && !backward)
        meter_branches(&j);
    return true;
}
