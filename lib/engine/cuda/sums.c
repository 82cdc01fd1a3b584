/* The gradients that are sums of several, which a launch needs before it can go backward. */
#include "engine/cuda/state.h"

_Static_assert(sizeof(pl_sum) == sizeof(pl_gpu_sum), "the engine's sums are uploaded as they are");

static bool starts_with_rows(const pl_launch *launch)
{
    const pl_cuda_pieces *pieces = launch->stage ? &((pl_cuda_stage *)launch->prepared)->pieces[PL_BACKWARD] : NULL;
    return pieces && pieces->count && !pieces->at->wide && pieces->at->serves & launch->wanted;
}

/* Gives each active row the terms of its own sums, by result. That takes sums that are in the order of the seeds, with
 * one reader each. */
static bool deal_to_rows(pl_cuda *cuda, const pl_work *work, const pl_launch *launch)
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
    if (!launch->sum_count || (starts_with_rows(launch) && deal_to_rows(cuda, work, launch)))
        return;
    cuda->own_sums.count = 0;
    const pl_sum *sums = work->sums + launch->first_sum;
    int64_t count = (int64_t)launch->sum_count, widest = 0;
    for (int64_t i = 0; i < count; i++)
        widest = PL_MAX(widest, sums[i].size);
    int team = pl_cuda_team(widest);
    pl_gpu_command *command =
        pl_queue_add(&cuda->queue, &cuda->common[PL_GPU_sums], pl_blocks_for(count, PL_GPU_THREADS / team), sums,
                     launch->sum_count * sizeof *sums);
    command->sums =
        (pl_gpu_sums){cuda->buffers[PL_BUFFER_MEMORY].at, cuda->buffers[PL_BUFFER_INDEX].at, (int32_t)count, team};
}
