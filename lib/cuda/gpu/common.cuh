/* The kernels that are the same for every model. */
#include "cuda/gpu/row.cuh"

#include "cuda/gpu/gradients.cuh"
#include "cuda/gpu/products.cuh"
#include "cuda/gpu/segments.cuh"

/* One block lists the rows that take a branch. */
KERNEL list_rows(pl_gpu_listing l)
{
    __shared__ int count;
    if (!threadIdx.x)
        count = 0;
    __syncthreads();
    EACH(position, l.frame.count) {
        int row = active_row(l.frame, position);
        if (in_block(l.frame, l.block.parent, row) &&
            (l.block.condition < 0 || (*locate(l.frame, l.block.condition, row) != 0) == (l.block.when != 0)))
            l.list[1 + atomicAdd(&count, 1)] = row;
    }
    __syncthreads();
    if (!threadIdx.x)
        l.list[0] = count;
}

/* A block for each listed row. */
KERNEL exchange(pl_gpu_exchange e)
{
    float *value = locate(e.frame, e.value, e.list[1 + blockIdx.x]) + e.offset;
    float *flat = e.flat + blockIdx.x * e.size;
    copy(e.inward ? value : flat, e.inward ? flat : value, (int)e.size);
}

/* A block for each run. */
KERNEL gather(pl_gpu_gather g)
{
    pl_gpu_run run = g.runs[blockIdx.x];
    copy(g.to + run.to, g.from + run.from, (int)run.size);
}
