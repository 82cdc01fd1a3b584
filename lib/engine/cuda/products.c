/* Chooses how a product with a weight, or a weight's gradient, is taken. Pleat's own function reads rows where they
 * lie and can run in the persistent kernel. cuBLAS is faster on large ones, but needs their rows packed first. */
#include "engine/cuda/state.h"

/* Where rows need no packing for its sake, cuBLAS repays a product that is so many times smaller. */
enum { SOONER_IF_PACKED = 8 };

pl_gpu_matrix pl_cuda_matrix(const pl_cuda *cuda, const pl_weight *weight, int64_t runs)
{
    return (pl_gpu_matrix){.input_stride = weight->input_stride,
                           .output_stride = weight->output_stride,
                           .inputs = (int32_t)weight->inputs,
                           .outputs = (int32_t)weight->outputs,
                           .runs = (int32_t)runs,
                           .dropped_bits = cuda->dropped_bits};
}

static int64_t count_tiles(int64_t rows, int64_t columns, int32_t side_bits)
{
    return pl_blocks_for(rows, 1 << side_bits) * pl_blocks_for(columns, 1 << side_bits);
}

/* The tile that should end first. The costs are cycles of a multiprocessor, estimated from counts of instructions. */
static int32_t choose_side(const pl_cuda *cuda, int64_t products, int64_t rows, int64_t columns, int64_t depth)
{
    enum { FOR_A_TILE = 1000, FOR_A_PANEL = 700, TERMS_IN_A_CYCLE = 100 };
    int32_t best = 0;
    int64_t least = INT64_MAX;
    for (int32_t bits = PL_GPU_LEAST_SIDE_BITS; bits <= PL_GPU_MOST_SIDE_BITS; bits++) {
        int64_t each = FOR_A_TILE + FOR_A_PANEL * pl_blocks_for(depth, 1 << (PL_GPU_PANEL_BITS - bits)) +
                       (depth << 2 * bits) / TERMS_IN_A_CYCLE;
        int64_t cycles = each * pl_blocks_for(products * count_tiles(rows, columns, bits), cuda->gpu.multiprocessors);
        best = cycles < least ? bits : best;
        least = PL_MIN(least, cycles);
    }
    return best;
}

void pl_cuda_multiply(pl_cuda *cuda, const pl_gpu_product *product)
{
    const pl_gpu_matrix *m = &product->matrix;
    int64_t lines = (int64_t)product->frame.count * m->runs;
    int32_t side_bits = choose_side(cuda, 1, lines, m->outputs, m->inputs);
    pl_gpu_command *command = pl_cuda_add(cuda, PL_GPU_product, count_tiles(lines, m->outputs, side_bits));
    command->product = *product;
    command->product.matrix.side_bits = side_bits;
}

/* Whether cuBLAS is to see the weight as a column of inputs for each output, or else the reverse. */
static bool has_output_columns(const pl_gpu_matrix *m)
{
    return m->input_stride == 1 && m->output_stride >= m->inputs;
}

static int32_t column_stride(const pl_gpu_matrix *m)
{
    return (int32_t)(has_output_columns(m) ? m->output_stride : m->input_stride);
}

static bool suits_blas(pl_cuda *cuda, const pl_gpu_matrix *m, int64_t lines)
{
    return cuda->least_for_blas >= 0 && (double)lines * m->inputs * m->outputs >= (double)cuda->least_for_blas &&
           PL_MAX(m->input_stride, m->output_stride) <= INT32_MAX &&
           (has_output_columns(m) || (m->output_stride == 1 && m->input_stride >= m->outputs)) &&
           pl_gpu_has_blas(&cuda->gpu);
}

void pl_cuda_add_gemm(pl_cuda *cuda, pl_gpu_gemm gemm)
{
    pl_queue_fence(&cuda->queue);
    pl_queue_add(&cuda->queue, NULL, 0, NULL, 0)->gemm = gemm;
    pl_queue_fence(&cuda->queue);
}

static void pack_rows(pl_cuda *cuda, const pl_gpu_frame *frame, pl_gpu_place value, int32_t size, pl_gpu_address to,
                      int64_t stride)
{
    pl_cuda_add(cuda, PL_GPU_exchange, frame->count)->exchange =
        (pl_gpu_exchange){.frame = *frame, .value = value, .matrix = to, .stride = stride, .size = size};
}

/* cuBLAS takes all the rows, so it is no use where many are not wanted. Those few get results that nothing reads. */
bool pl_cuda_multiply_by_blas(pl_cuda *cuda, const pl_gpu_product *product)
{
    const pl_gpu_frame *frame = &product->frame;
    const pl_gpu_matrix *m = &product->matrix;
    pl_gpu_place y = product->y;
    int64_t lines = (int64_t)frame->rows * m->runs;
    bool evenly_spaced = m->runs == 1 || y.stride == (int64_t)m->runs * m->outputs;
    if (product->list || frame->count <= frame->rows / 2 || !evenly_spaced || !suits_blas(cuda, m, lines))
        return false;
    int32_t stride = m->runs == 1 ? PL_ROUND_UP(m->inputs, PL_BLAS_ALIGNMENT) : m->inputs;
    pl_gpu_gemm gemm = {.a = product->weight,
                        .b = pl_cuda_scratch(cuda, PL_BUFFER_PACKED, float, lines *stride),
                        .c = frame->areas[y.area] + (uint64_t)(y.start * frame->rows + y.offset) * sizeof(float),
                        .m = m->outputs,
                        .n = (int32_t)lines,
                        .k = m->inputs,
                        .a_stride = column_stride(m),
                        .b_stride = stride,
                        .c_stride = m->runs == 1 ? (int32_t)y.stride : m->outputs,
                        .flip_a = has_output_columns(m),
                        .adds = product->addend.area >= 0};
    pl_queue_fence(&cuda->queue);
    pack_rows(cuda, frame, product->x, m->runs * m->inputs, gemm.b, (int64_t)m->runs * stride);
    if (gemm.adds)
        pack_rows(cuda, frame, product->addend, m->runs * m->outputs, gemm.c, y.stride);
    pl_cuda_add_gemm(cuda, gemm);
    return true;
}

void pl_cuda_add_outer(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    const pl_gpu_matrix *m = &sink->matrix;
    int32_t lines = sink->end_packed - sink->first_packed;
    if (sink->order || !suits_blas(cuda, m, (int64_t)lines * SOONER_IF_PACKED)) {
        int32_t groups = PL_MIN(sink->groups, lines);
        int32_t side_bits = choose_side(cuda, groups, m->inputs, m->outputs, lines / groups);
        pl_gpu_command *command =
            pl_cuda_add(cuda, PL_GPU_sink_outer, sink->groups * count_tiles(m->inputs, m->outputs, side_bits));
        command->sink = *sink;
        command->sink.matrix.side_bits = side_bits;
        return;
    }
    bool x_first = has_output_columns(m);
    pl_gpu_address d = sink->packed + (uint64_t)sink->packed_d * sizeof(float);
    pl_push(&cuda->gemms, (pl_gpu_gemm){.a = x_first ? sink->packed : d,
                                        .b = x_first ? d : sink->packed,
                                        .c = sink->gradient + (uint64_t)sink->offset * sizeof(float),
                                        .m = x_first ? m->inputs : m->outputs,
                                        .n = x_first ? m->outputs : m->inputs,
                                        .k = lines,
                                        .a_stride = (int32_t)sink->packed_stride,
                                        .b_stride = (int32_t)sink->packed_stride,
                                        .c_stride = column_stride(m),
                                        .flip_b = true,
                                        .adds = true});
}
