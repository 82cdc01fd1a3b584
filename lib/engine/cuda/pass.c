/* Records the commands of a list of launches, forward or backward. Nothing here waits for the card as a rule. */
#include "base/clock.h"
#include "engine/cuda/state.h"

double pl_cuda_clock(pl_cuda *cuda, const pl_meter *meter)
{
    if (!meter)
        return 0;
    pl_queue_flush(&cuda->queue);
    pl_gpu_wait(&cuda->gpu);
    return pl_seconds();
}

/* The index only grows during a batch, so the card is sent what is new. */
static void send_index(pl_cuda *cuda, const pl_work *work)
{
    size_t first = cuda->index_count;
    pl_cuda_scratch(cuda, PL_BUFFER_INDEX, int64_t, work->index_count);
    if (first < work->index_count)
        pl_cuda_write(cuda, pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, first), work->index + first,
                      (work->index_count - first) * sizeof(int64_t));
    cuda->index_count = work->index_count;
}

static bool run_stage(pl_cuda *cuda, const pl_work *work, size_t number, int64_t passing, bool backward,
                      pl_fault *fault, pl_error *err)
{
    const pl_launch *launch = &work->launches[number];
    pl_cuda_stage *prepared = launch->prepared;
    const pl_cuda_unchecked *last = cuda->unchecked.count ? &pl_last(&cuda->unchecked) : NULL;
    pl_gpu_frame frame = pl_cuda_frame(cuda, launch, passing, backward);
    frame.before = last ? last->calls_before + (uint32_t)last->calls : 0;
    frame.epoch = work->epoch;
    if (prepared->may_fail[backward])
        pl_push(&cuda->unchecked, (pl_cuda_unchecked){launch->stage, number, frame.before, launch->rows, backward});
    if (backward && launch->stage->sinks.count) {
        if (!prepared->waiting.count)
            pl_push(&cuda->waiting, prepared);
        pl_push(&prepared->waiting, (pl_cuda_waiting){launch, frame});
    }
    fault->launch = number;
    fault->row = -1;
    return pl_cuda_run_stage(cuda, launch, &frame, backward, &fault->op, err);
}

static bool reserve_passing(pl_cuda *cuda, const pl_work *work, bool backward, pl_error *err)
{
    int64_t most = 0;
    for (size_t i = work->first; i < work->end; i++) {
        const pl_launch *launch = &work->launches[i];
        if (!backward && !pl_cuda_check_extent(cuda, launch, err))
            return false;
        int64_t floats = pl_cuda_lay_out_passing(cuda, launch, backward).end;
        most = PL_MAX(most, floats * (pl_overlap_suits(launch) ? PL_MOST_AT_ONCE : 1));
    }
    pl_cuda_scratch(cuda, PL_BUFFER_PASSING, float, most);
    return true;
}

/* Launches that can run at once start in the same wave. */
static bool run_launches(pl_cuda *cuda, const pl_work *work, bool backward, pl_fault *fault, pl_error *err)
{
    pl_gpu_queue *queue = &cuda->queue;
    pl_overlap overlap = {0};
    int64_t first_wave = 0, passing = 0;
    cuda->index = work->index;
    bool ok = reserve_passing(cuda, work, backward, err);
    for (size_t nth = 0; ok && nth < work->end - work->first; nth++) {
        size_t number = backward ? work->end - 1 - nth : work->first + nth;
        const pl_launch *launch = &work->launches[number];
        if (!(backward ? launch->active_count : launch->rows))
            continue;
        double start = pl_cuda_clock(cuda, launch->meter);
        if (!pl_overlap_add(&overlap, work, launch, backward)) {
            first_wave = queue->end_wave;
            passing = 0;
        }
        queue->wave = first_wave;
        if (backward)
            pl_cuda_run_sums(cuda, work, launch);
        queue->wave++;
        ok = run_stage(cuda, work, number, passing, backward, fault, err);
        passing += pl_cuda_lay_out_passing(cuda, launch, backward).end;
        if (launch->meter)
            launch->meter->seconds[backward] += pl_cuda_clock(cuda, launch->meter) - start;
    }
    pl_queue_fence(queue);
    if (!ok) /* a bad index before a plug-in's failure is the one to tell */
        pl_cuda_check_launches(cuda, fault, err);
    return ok;
}

bool pl_cuda_forward(pl_device *device, const pl_work *work, pl_fault *fault, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    if (!work->first) {
        cuda->index_count = 0;
        pl_cuda_free_released(cuda);
        if (cuda->unchecked.count) /* of a batch that was dropped before anything was read */
            pl_cuda_check_launches(cuda, NULL, &(pl_error){0});
    }
    send_index(cuda, work);
    if (!pl_cuda_ok(cuda, err) || !pl_cuda_finish_step(device, err) || !pl_cuda_consider_persistent(cuda, err))
        return false;
    pl_cuda_send_weights(cuda);
    bool ok = run_launches(cuda, work, false, fault, err);
    return pl_cuda_ok(cuda, err) && ok;
}

bool pl_cuda_backward(pl_device *device, const pl_work *work, pl_gradients *gradients, pl_fault *fault, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    if (!pl_cuda_check_launches(cuda, fault, err))
        return false;
    pl_cuda_send_weights(cuda);
    send_index(cuda, work);
    pl_cuda_clear_gradients(cuda);
    bool ok = run_launches(cuda, work, true, fault, err);
    if (ok)
        pl_cuda_drain_sinks(cuda);
    pl_each(prepared, &cuda->waiting)
        (*prepared)->waiting.count = 0;
    cuda->waiting.count = 0;
    if (!pl_cuda_ok(cuda, err) || !ok)
        return false;
    return gradients ? pl_cuda_add_gradients(cuda, gradients, fault, err) : pl_cuda_check_launches(cuda, fault, err);
}
