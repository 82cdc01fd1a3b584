/* The gradients that are sums of several, which a launch needs before it can go backward. */
#include "engine/cuda/state.h"

enum { MOST_FOR_A_TEAM = 512 }; /* floats of a sum, as each turn waits for memory */

static bool can_make_own_sums(const pl_launch *launch)
{
    const pl_cuda_pass *pass = &((const pl_cuda_stage *)launch->prepared)->passes[PL_BACKWARD];
    return pass->sections.count && pass->sections.at->makes_sums && pass->sections.at->serves & launch->wanted;
}

/* Lets each active call add up its own seeds, which saves a wave. It fails unless the sums are in the order of the
 * seeds, and no two calls share one. */
static bool deal_to_calls(pl_cuda *cuda, const pl_work *work, const pl_launch *launch)
{
    const pl_sum *next = work->sums + launch->first_sum, *end = next + launch->sum_count;
    const int64_t *active = work->index + launch->active, *seeds = work->index + launch->seeds;
    pl_extent all = pl_sums_extent(work, launch);
    size_t results = launch->stage->program.results.count;
    pl_gpu_terms *own = pl_extend(&cuda->own_sums, (size_t)launch->active_count * results);
    for (size_t result = 0; result < results; result++, seeds += launch->rows)
        for (int32_t position = 0; position < launch->active_count; position++, own++) {
            int64_t seed = seeds[active[position]];
            *own = (pl_gpu_terms){0};
            if (next < end && next->to == seed) {
                *own = (pl_gpu_terms){(int32_t)(next->first - (int64_t)launch->seeds), (int32_t)next->count};
                next++;
            } else if (seed >= all.start && seed < all.end) {
                return false;
            }
        }
    return next == end && work->index_count <= INT32_MAX;
}

void pl_cuda_run_sums(pl_cuda *cuda, const pl_work *work, const pl_launch *launch)
{
    cuda->own_sums.count = 0;
    if (!launch->sum_count || (can_make_own_sums(launch) && deal_to_calls(cuda, work, launch)))
        return;
    cuda->own_sums.count = 0;
    cuda->sums.count = 0;
    int32_t widest = 0;
    for (const pl_sum *sum = work->sums + launch->first_sum, *end = sum + launch->sum_count; sum < end; sum++)
        for (int64_t offset = 0; offset < sum->size; offset += MOST_FOR_A_TEAM) {
            int32_t size = (int32_t)PL_MIN(sum->size - offset, MOST_FOR_A_TEAM);
            pl_push(&cuda->sums, (pl_gpu_sum){sum->to, sum->first, (int32_t)offset, size, (int32_t)sum->count});
            widest = PL_MAX(widest, size);
        }
    int32_t team = pl_cuda_team(widest), count = (int32_t)cuda->sums.count;
    pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_sums], pl_blocks_for(count, PL_GPU_THREADS / team), cuda->sums.at,
                 cuda->sums.count * sizeof *cuda->sums.at)
        ->sums = (pl_gpu_sums){cuda->buffers[PL_BUFFER_MEMORY].at, cuda->buffers[PL_BUFFER_INDEX].at, count, team};
}
