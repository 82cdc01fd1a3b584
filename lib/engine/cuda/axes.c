/* Records the commands that take several blocks for one call's axis operation: CONTRACT, and the preludes. */
#include "engine/cuda/state.h"

/* Lists the lengths of the active calls in `lengths`. */
static pl_gpu_axes describe(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, pl_ref ref)
{
    const pl_program *program = &launch->stage->program;
    const pl_op *op = &program->ops.at[ref];
    pl_ref x = pl_cuda_prelude_input(program, op);
    const int64_t *index = cuda->index;
    cuda->lengths.count = 0;
    for (int32_t i = 0; i < frame->active_count; i++) {
        int32_t call = frame->active ? (int32_t)index[launch->active + (size_t)i] : i;
        pl_push(&cuda->lengths,
                (pl_gpu_lengths){.first_float = pl_count_before(launch, index, program->ops.at[x].rows, call) *
                                                program->ops.at[x].size,
                                 .call = call,
                                 .a = (int32_t)pl_count_in(launch, index, op->axes.a, call),
                                 .b = (int32_t)pl_count_in(launch, index, op->axes.b, call),
                                 .c = (int32_t)pl_count_in(launch, index, op->axes.c, call),
                                 .d = (int32_t)pl_count_in(launch, index, op->axes.d, call)});
    }
    return (pl_gpu_axes){
        .frame = *frame, .x = x, .y = ref, .block = op->block, .count = frame->active_count, .variant = op->index};
}

static pl_cuda_products products_of(const pl_gpu_lengths *n)
{
    return (pl_cuda_products){n->a, n->b, n->d, n->c};
}

static int32_t sorted_length(const pl_gpu_axes *axes, const pl_gpu_lengths *n)
{
    return axes->variant ? n->b : n->d;
}

static void add_command(pl_cuda *cuda, pl_gpu_function function, const pl_gpu_axes *axes)
{
    int64_t blocks = 0;
    pl_each(n, &cuda->lengths) {
        n->first_block = (int32_t)blocks;
        if (function == PL_GPU_contract)
            blocks += pl_cuda_count_tiles(products_of(n), axes->side_bits);
        else if (function == PL_GPU_sort_axis)
            blocks += pl_blocks_for((int64_t)n->a * sorted_length(axes, n), PL_GPU_THREADS);
        else
            blocks += pl_blocks_for((int64_t)n->a * n->c, PL_GPU_THREADS / PL_WARP);
    }
    pl_queue_add(&cuda->queue, &cuda->common[function], blocks, cuda->lengths.at,
                 cuda->lengths.count * sizeof *cuda->lengths.at)
        ->axes = *axes;
    cuda->queue.wave++;
}

void pl_cuda_contract(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, pl_ref ref)
{
    pl_gpu_axes axes = describe(cuda, launch, frame, ref);
    pl_cuda_products *products = pl_new(pl_cuda_products, cuda->lengths.count);
    for (size_t i = 0; i < cuda->lengths.count; i++)
        products[i] = products_of(&cuda->lengths.at[i]);
    axes.other = pl_input(&launch->stage->program, &launch->stage->program.ops.at[ref], 1);
    axes.side_bits = pl_cuda_choose_side(cuda, products, cuda->lengths.count);
    free(products);
    add_command(cuda, PL_GPU_contract, &axes);
}

pl_gpu_address pl_cuda_run_prelude(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame,
                                   const pl_cuda_prelude *prelude, pl_gpu_address room)
{
    pl_opcode code = launch->stage->program.ops.at[prelude->op].code;
    pl_gpu_axes axes = describe(cuda, launch, frame, prelude->op);
    axes.position = prelude->position;
    axes.to = room;
    if (code == PL_OP_SCAN) {
        add_command(cuda, PL_GPU_scan_axis, &axes);
        return room;
    }
    axes.variant = code == PL_OP_TOP;
    axes.from = room + (uint64_t)pl_cuda_prelude_floats(cuda, launch, prelude) / 2 * sizeof(float);
    int32_t longest = 2; /* even one number has to be made a word */
    pl_each(n, &cuda->lengths)
        longest = PL_MAX(longest, sorted_length(&axes, n));
    for (int64_t run = 1; run < longest; run = pl_cuda_next_run(run)) {
        pl_gpu_address sorted = axes.to;
        axes.run = (int32_t)run;
        add_command(cuda, PL_GPU_sort_axis, &axes);
        axes.to = axes.from;
        axes.from = sorted;
    }
    return axes.from;
}
