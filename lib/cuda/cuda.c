/* The CUDA device's memory, and its walk over a list of launches. */
#include "base/clock.h"
#include "cuda/state.h"

#include <limits.h>

_Static_assert(sizeof(pl_sum) == sizeof(pl_gpu_sum), "the engine's sums are uploaded as they are");

bool pl_cuda_ordinal(const char *name, int *ordinal)
{
    enum { MOST_DIGITS = 4 };
    *ordinal = 0;
    if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
        return !strcmp(name, "cuda");
    const char *digits = name + strlen("cuda:");
    *ordinal = (int)strtol(digits, NULL, 10);
    return *digits && strlen(digits) <= MOST_DIGITS && !digits[strspn(digits, "0123456789")];
}

static bool reserve(pl_device *device, int64_t size, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_gpu_reserve(&cuda->gpu, &cuda->buffers[PL_BUFFER_MEMORY], (size_t)size * sizeof(float), true);
    return pl_gpu_ok(&cuda->gpu, err);
}

static bool write_floats(pl_device *device, int64_t address, const float *values, size_t count, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_gpu_write(&cuda->gpu, pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, address), values, count * sizeof *values);
    return pl_gpu_ok(&cuda->gpu, err);
}

void pl_cuda_gather(pl_cuda *cuda, pl_gpu_address from, float *values)
{
    if (!cuda->runs.count)
        return;
    int64_t total = pl_last(&cuda->runs).to + pl_last(&cuda->runs).size;
    pl_gpu_gather gather = {pl_gpu_upload_all(&cuda->gpu, &cuda->buffers[PL_BUFFER_RUNS], &cuda->runs), from,
                            pl_cuda_scratch(cuda, PL_BUFFER_FLAT, float, total)};
    pl_cuda_launch(cuda, PL_KERNEL_gather, (int64_t)cuda->runs.count, &gather);
    pl_gpu_read(&cuda->gpu, values, gather.to, (size_t)total * sizeof *values);
}

static bool read_runs(pl_device *device, const int64_t *runs, size_t count, float *values, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    int64_t total = 0;
    cuda->runs.count = 0;
    for (size_t i = 0; i < count; total += runs[2 * i++ + 1])
        pl_push(&cuda->runs, (pl_gpu_run){runs[2 * i], total, runs[2 * i + 1]});
    pl_cuda_gather(cuda, cuda->buffers[PL_BUFFER_MEMORY].at, values);
    return pl_gpu_ok(&cuda->gpu, err);
}

double pl_cuda_clock(pl_cuda *cuda, const pl_meter *meter)
{
    if (!meter)
        return 0;
    pl_gpu_wait(&cuda->gpu);
    return pl_seconds();
}

/* The index only grows from one round of a batch to the next, so the device is sent what is new. */
static void send_work(pl_cuda *cuda, const pl_work *work)
{
    size_t first = work->first ? cuda->index_count : 0;
    pl_cuda_send_weights(cuda);
    pl_gpu_reserve(&cuda->gpu, &cuda->buffers[PL_BUFFER_INDEX], work->index_count * sizeof(int64_t), first);
    if (first < work->index_count)
        pl_gpu_write(&cuda->gpu, pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, first), work->index + first,
                     (work->index_count - first) * sizeof(int64_t));
    cuda->index_count = work->index_count;
    pl_gpu_upload(&cuda->gpu, &cuda->buffers[PL_BUFFER_SUMS], work->sums, work->sum_count * sizeof(pl_sum));
}

static void run_sums(pl_cuda *cuda, const pl_launch *launch)
{
    pl_gpu_sums sums = {pl_cuda_at(cuda, PL_BUFFER_SUMS, pl_sum, launch->first_sum), cuda->buffers[PL_BUFFER_MEMORY].at,
                        cuda->buffers[PL_BUFFER_INDEX].at};
    pl_cuda_launch(cuda, PL_KERNEL_sums, (int64_t)launch->sum_count, &sums);
}

static void run_segment(pl_cuda *cuda, const pl_launch *launch, bool backward)
{
    if (backward && launch->segment == PL_SEGMENT_SUM)
        return;
    pl_gpu_segment segment = {.memory = cuda->buffers[PL_BUFFER_MEMORY].at,
                              .results = pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, launch->base[PL_AREA_KEPT]),
                              .gradients = pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, launch->base[PL_AREA_GRADIENT]),
                              .items = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->arguments),
                              .starts = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->starts),
                              .seeds = pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->seeds),
                              .active = backward ? pl_cuda_at(cuda, PL_BUFFER_INDEX, int64_t, launch->active) : 0,
                              .best = pl_cuda_scratch(cuda, PL_BUFFER_ROWS, int32_t, launch->top * launch->rows),
                              .size = launch->size,
                              .stride = launch->stride,
                              .top = launch->top};
    pl_cuda_launch(cuda, (pl_cuda_kernel)(PL_KERNEL_segment_sum + launch->segment),
                   backward ? launch->active_count : launch->rows, &segment);
}

static void wait_for_sinks(pl_cuda *cuda, const pl_launch *launch, pl_gpu_frame frame)
{
    pl_cuda_stage *prepared = launch->prepared;
    if (!prepared->waiting.count)
        pl_push(&cuda->waiting, prepared);
    const pl_gpu_frame *last = prepared->waiting.count ? &pl_last(&prepared->waiting) : NULL;
    frame.rows_before = last ? last->rows_before + (uint32_t)last->count : 0;
    pl_push(&prepared->waiting, frame);
    prepared->meter = launch->meter;
}

static size_t nth_launch(const pl_work *work, size_t nth, bool backward)
{
    return backward ? work->end - 1 - nth : work->first + nth;
}

/* Waits for the launches so far, and fails if they met an index out of range. */
static bool indices_held(pl_cuda *cuda, const pl_work *work, bool backward, pl_fault *fault, pl_error *err)
{
    pl_gpu_fault found = {ULLONG_MAX, ULLONG_MAX};
    pl_gpu_read(&cuda->gpu, &found, cuda->buffers[PL_BUFFER_FAULT].at, sizeof found);
    if (found.op == ULLONG_MAX || cuda->gpu.status)
        return true;
    pl_gpu_fill(&cuda->gpu, cuda->buffers[PL_BUFFER_FAULT].at, UCHAR_MAX, sizeof found);
    *fault = (pl_fault){nth_launch(work, 0, backward), (int32_t)(found.op >> 32), (pl_ref)(uint32_t)found.op};
    for (size_t nth = 1; fault->row >= work->launches[fault->launch].rows; nth++) {
        fault->row -= work->launches[fault->launch].rows;
        fault->launch = nth_launch(work, nth, backward);
    }
    const pl_program *program = &work->launches[fault->launch].stage->program;
    float index;
    memcpy(&index, &(uint32_t){(uint32_t)found.index}, sizeof index);
    return pl_index_fails(err, index, pl_cuda_runs(program, &program->ops.at[fault->op]));
}

static bool run_launches(pl_cuda *cuda, const pl_work *work, bool backward, pl_fault *fault, pl_error *err)
{
    uint32_t rows_before = 0;
    bool ok = true;
    bool indexes = false;
    for (size_t nth = 0; ok && nth < work->end - work->first; nth++) {
        fault->launch = nth_launch(work, nth, backward);
        const pl_launch *launch = &work->launches[fault->launch];
        rows_before += (uint32_t)launch->rows;
        if (backward && !launch->active_count)
            continue;
        double start = pl_cuda_clock(cuda, launch->meter);
        if (backward)
            run_sums(cuda, launch);
        if (launch->stage) {
            pl_gpu_frame frame = pl_cuda_frame(cuda, launch, backward);
            frame.rows_before = rows_before - (uint32_t)launch->rows;
            frame.epoch = work->epoch;
            fault->row = -1;
            ok = pl_cuda_run_stage(cuda, launch, &frame, backward, &fault->op, err);
            indexes |= ((const pl_cuda_stage *)launch->prepared)->indexes[backward];
            if (backward && launch->stage->sinks.count)
                wait_for_sinks(cuda, launch, frame);
        } else {
            run_segment(cuda, launch, backward);
        }
        if (launch->meter)
            launch->meter->seconds[backward] += pl_cuda_clock(cuda, launch->meter) - start;
    }
    return (!indexes || indices_held(cuda, work, backward, fault, err)) && ok;
}

static bool forward(pl_device *device, const pl_work *work, pl_fault *fault, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    send_work(cuda, work);
    return run_launches(cuda, work, false, fault, err) && pl_gpu_ok(&cuda->gpu, err);
}

static bool backward(pl_device *device, const pl_work *work, pl_gradients *gradients, pl_fault *fault, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    send_work(cuda, work);
    pl_cuda_clear_gradients(cuda);
    bool ok = run_launches(cuda, work, true, fault, err);
    pl_each(prepared, &cuda->waiting) {
        if (ok)
            pl_cuda_drain_sinks(cuda, *prepared);
        (*prepared)->waiting.count = 0;
    }
    cuda->waiting.count = 0;
    if (ok && gradients)
        pl_cuda_add_gradients(cuda, gradients);
    return ok && pl_gpu_ok(&cuda->gpu, err);
}

static void weights_changed(pl_device *device)
{
    pl_cuda *cuda = (pl_cuda *)device;
    cuda->has_weights = cuda->stepped = false;
    cuda->moment_count = 0;
}

static void free_cuda(pl_device *device)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_each(prepared, &cuda->stages)
        pl_cuda_stage_free(cuda, *prepared);
    for (int i = 0; i < PL_BUFFER_COUNT; i++)
        pl_gpu_release(&cuda->gpu, &cuda->buffers[i]);
    pl_gpu_close(&cuda->gpu);
    pl_release(&cuda->stages);
    pl_release(&cuda->waiting);
    pl_release(&cuda->runs);
    pl_release(&cuda->floats);
    pl_release(&cuda->params);
    pl_release(&cuda->marks);
    pl_release(&cuda->verdicts);
    free(cuda);
}

void *pl_cuda_compile(pl_cuda *cuda, const char *source, pl_error *err)
{
    pl_bytes image = {0};
    void *module = pl_nvrtc_compile(&cuda->nvrtc, source, &image, err) ? pl_gpu_load(&cuda->gpu, image.at) : NULL;
    pl_release(&image);
    return pl_gpu_ok(&cuda->gpu, err) ? module : NULL;
}

static bool start(pl_cuda *cuda, pl_error *err)
{
#define AS_NAME(name) #name,
    static const char *const names[] = {PL_CUDA_KERNELS(AS_NAME)};
    void *module = pl_cuda_compile(cuda, PL_CUDA_COMMON_SOURCE, err);
    if (!module)
        return false;
    for (int i = 0; i < PL_KERNEL_COUNT; i++)
        cuda->kernels[i] = pl_gpu_kernel(&cuda->gpu, module, names[i]);
    pl_gpu_fill(&cuda->gpu, pl_cuda_scratch(cuda, PL_BUFFER_FAULT, pl_gpu_fault, 1), UCHAR_MAX, sizeof(pl_gpu_fault));
    return pl_gpu_ok(&cuda->gpu, err);
}

pl_device *pl_cuda_open(int ordinal, const pl_model *model, const float *weights, pl_error *err)
{
    static const pl_device_methods methods = {.reserve = reserve,
                                              .write = write_floats,
                                              .read = read_runs,
                                              .prepare = pl_cuda_prepare,
                                              .forward = forward,
                                              .backward = backward,
                                              .weights_changed = weights_changed,
                                              .free = free_cuda,
                                              .step = pl_cuda_step,
                                              .fetch = pl_cuda_fetch};
    pl_cuda *cuda = pl_new(pl_cuda, 1);
    *cuda = (pl_cuda){.device.methods = &methods, .model = model, .weights = weights};
    if (pl_gpu_open(&cuda->gpu, ordinal, err) &&
        pl_nvrtc_open(&cuda->nvrtc, cuda->gpu.release, cuda->gpu.architecture, err) && start(cuda, err))
        return &cuda->device;
    free_cuda(&cuda->device);
    return NULL;
}
