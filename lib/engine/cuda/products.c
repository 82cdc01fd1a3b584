/* Chooses how a product with a weight, or a weight's gradient, is taken. Pleat's own function reads rows where they
 * lie and can run in the persistent kernel. cuBLAS is faster on large ones, but needs their rows packed first. */
#include "engine/cuda/state.h"

/* A weight's gradient is packed either way, and ends the pass, so cuBLAS repays one that is so many times smaller. */
enum { SOONER_FOR_GRADIENTS = 8 };

pl_gpu_matrix pl_cuda_matrix(const pl_cuda *cuda, const pl_weight *weight, int64_t runs)
{
    return (pl_gpu_matrix){.input_stride = weight->input_stride,
                           .output_stride = weight->output_stride,
                           .inputs = (int32_t)weight->inputs,
                           .outputs = (int32_t)weight->outputs,
                           .runs = (int32_t)runs,
                           .dropped_bits = cuda->dropped_bits};
}

int64_t pl_cuda_count_tiles(pl_cuda_products products, int32_t side_bits)
{
    return products.count * pl_blocks_for(products.rows, 1 << side_bits) *
           pl_blocks_for(products.columns, 1 << side_bits);
}

/* The costs are cycles of a multiprocessor, estimated from counts of instructions. */
int32_t pl_cuda_choose_side(const pl_cuda *cuda, const pl_cuda_products *products, size_t count)
{
    enum { FOR_A_TILE = 1000, FOR_A_PANEL = 700, TERMS_IN_A_CYCLE = 100 };
    int32_t best = PL_GPU_MOST_SIDE_BITS;
    int64_t least = INT64_MAX;
    for (int32_t bits = PL_GPU_LEAST_SIDE_BITS; bits <= PL_GPU_MOST_SIDE_BITS; bits++) {
        int64_t tiles = 0, all_cycles = 0;
        for (const pl_cuda_products *p = products; p < products + count; p++) {
            int64_t each = FOR_A_TILE + FOR_A_PANEL * pl_blocks_for(p->depth, 1 << (PL_GPU_PANEL_BITS - bits)) +
                           (p->depth << 2 * bits) / TERMS_IN_A_CYCLE;
            tiles += pl_cuda_count_tiles(*p, bits);
            all_cycles += pl_cuda_count_tiles(*p, bits) * each;
        }
        int64_t cycles = all_cycles / PL_MAX(tiles, 1) * pl_blocks_for(tiles, cuda->gpu.multiprocessors);
        best = cycles < least ? bits : best;
        least = PL_MIN(least, cycles);
    }
    return best;
}

void pl_cuda_multiply(pl_cuda *cuda, const pl_gpu_product *product, int64_t rows)
{
    const pl_gpu_matrix *m = &product->matrix;
    pl_cuda_products size = {1, rows * m->runs, m->outputs, m->inputs};
    int32_t side_bits = pl_cuda_choose_side(cuda, &size, 1);
    pl_gpu_command *command = pl_cuda_add(cuda, PL_GPU_product, pl_cuda_count_tiles(size, side_bits));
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

static void pack_rows(pl_cuda *cuda, const pl_gpu_product *product, int64_t rows, pl_gpu_place value, int32_t size,
                      pl_gpu_address to, int64_t stride)
{
    pl_cuda_add(cuda, PL_GPU_exchange, pl_blocks_for(rows, PL_GPU_THREADS / PL_WARP))->exchange = (pl_gpu_exchange){
        .frame = product->frame, .value = value, .rows = product->rows, .matrix = to, .stride = stride, .size = size};
}

/* Where a value's first row lies, if all its runs of `length` floats are evenly spaced; else 0. */
static pl_gpu_address first_line(const pl_cuda *cuda, const pl_launch *launch, const pl_gpu_product *product,
                                 pl_gpu_place value, int32_t length)
{
    int32_t runs = product->matrix.runs;
    if (value.area < PL_AREA_PASSING || (runs > 1 && value.stride != (int64_t)runs * length))
        return 0;
    int64_t start =
        value.floats.part < 0 ? value.start * launch->rows : cuda->index[launch->buffers + (size_t)value.start];
    return product->frame.areas[value.area] + (uint64_t)(start + value.offset) * sizeof(float);
}

/* cuBLAS takes all the rows, so it is no use where many are not wanted. Those few get results that nothing reads. */
bool pl_cuda_multiply_by_blas(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_product *product, int64_t rows)
{
    const pl_gpu_matrix *m = &product->matrix;
    int64_t lines = (product->rows.part < 0 ? launch->rows : rows) * m->runs;
    pl_gpu_gemm gemm = {.a = product->weight,
                        .b = first_line(cuda, launch, product, product->x, m->inputs),
                        .c = first_line(cuda, launch, product, product->y, m->outputs),
                        .m = m->outputs,
                        .n = (int32_t)lines,
                        .k = m->inputs,
                        .a_stride = column_stride(m),
                        .b_stride = m->runs == 1 ? (int32_t)product->x.stride : m->inputs,
                        .c_stride = m->runs == 1 ? (int32_t)product->y.stride : m->outputs,
                        .flip_a = has_output_columns(m),
                        .adds = product->addend.area >= 0};
    if (product->list || product->block || product->frame.active_count <= launch->rows / 2 || !gemm.c ||
        !suits_blas(cuda, m, lines))
        return false;
    pl_queue_fence(&cuda->queue);
    if (!gemm.b) {
        gemm.b_stride = m->runs == 1 ? PL_ROUND_UP(m->inputs, PL_BLAS_ALIGNMENT) : m->inputs;
        gemm.b = pl_cuda_scratch(cuda, PL_BUFFER_PACKED, float, gemm.b_stride *lines);
        pack_rows(cuda, product, rows, product->x, m->runs * m->inputs, gemm.b, (int64_t)m->runs * gemm.b_stride);
    }
    if (gemm.adds)
        pack_rows(cuda, product, rows, product->addend, m->runs * m->outputs, gemm.c, product->y.stride);
    pl_cuda_add_gemm(cuda, gemm);
    return true;
}

void pl_cuda_add_outer(pl_cuda *cuda, const pl_gpu_sink *sink)
{
    const pl_gpu_matrix *m = &sink->matrix;
    int32_t lines = sink->end_packed - sink->first_packed;
    if (sink->order || !suits_blas(cuda, m, (int64_t)lines * SOONER_FOR_GRADIENTS)) {
        int32_t groups = PL_MIN(sink->groups, lines);
        pl_cuda_products size = {groups, m->inputs, m->outputs, lines / groups};
        int32_t side_bits = pl_cuda_choose_side(cuda, &size, 1);
        size.count = sink->groups; /* a block for a group that has no entry here leaves at once */
        pl_gpu_command *command = pl_cuda_add(cuda, PL_GPU_sink_outer, pl_cuda_count_tiles(size, side_bits));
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
