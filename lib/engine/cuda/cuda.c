/* Opens and closes the CUDA device. */
#include "engine/cuda/state.h"

/* A product of this many multiply-adds goes to cuBLAS. Tensor cores repay the packing sooner. */
enum { LEAST_FOR_BLAS = 1 << 29, LEAST_FOR_TENSOR_CORES = 1 << 27 };
enum { LAUNCHES_BEFORE_PERSISTENT = 20000 };

static bool is_count(const char *text, size_t most_digits)
{
    return *text && strlen(text) <= most_digits && !text[strspn(text, "0123456789")];
}

bool pl_cuda_ordinal(const char *name, int *ordinal)
{
    enum { MOST_DIGITS = 4 };
    *ordinal = 0;
    if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
        return !strcmp(name, "cuda");
    const char *digits = name + strlen("cuda:");
    *ordinal = (int)strtol(digits, NULL, 10);
    return is_count(digits, MOST_DIGITS);
}

bool pl_cuda_count(int *count, pl_error *err)
{
    return pl_count_gpus(count, err);
}

static bool reserve(pl_device *device, int64_t size, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_cuda_scratch(cuda, PL_BUFFER_MEMORY, float, size);
    return pl_cuda_ok(cuda, err);
}

/* The index, which follows, shares its wave. */
static bool write_floats(pl_device *device, int64_t address, const float *values, size_t count, pl_error *err)
{
    pl_cuda *cuda = (pl_cuda *)device;
    pl_queue_fence(&cuda->queue);
    pl_cuda_write(cuda, pl_cuda_at(cuda, PL_BUFFER_MEMORY, float, address), values, count * sizeof *values);
    return pl_cuda_ok(cuda, err);
}

static void submit(pl_device *device)
{
    pl_queue_flush(&((pl_cuda *)device)->queue);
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
    pl_queue_free(&cuda->queue);
    pl_each(prepared, &cuda->stages)
        pl_cuda_stage_free(cuda, *prepared);
    for (int i = 0; i < PL_BUFFER_COUNT; i++)
        pl_gpu_release(&cuda->gpu, &cuda->buffers[i]);
    pl_gpu_close(&cuda->gpu);
    void *arrays[] = {(void *)cuda->stages.at, (void *)cuda->waiting.at, cuda->unchecked.at, cuda->runs.at,
                      cuda->floats.at,         cuda->params.at,          cuda->chunks.at,    cuda->marks.at,
                      cuda->sinks.at,          cuda->gemms.at,           cuda->own_sums.at,  cuda->sums.at,
                      cuda->lengths.at,        cuda->preludes.at,        cuda->frames.at,    cuda->parts.at};
    for (size_t i = 0; i < PL_COUNT(arrays); i++)
        free(arrays[i]);
    free(cuda);
}

/* The variable may hold a count, or "never", which gives -1. */
static bool read_threshold(const char *variable, int64_t *threshold, pl_error *err)
{
    enum { MOST_DIGITS = 15 };
    const char *text = getenv(variable);
    if (!text || !*text)
        return true;
    bool never = !strcmp(text, "never");
    *threshold = never ? -1 : strtoll(text, NULL, 10);
    return never || is_count(text, MOST_DIGITS) ||
           pl_fail(err, "%s takes a count or 'never', not '%s'", variable, text);
}

static bool start(pl_cuda *cuda, int ordinal, pl_error *err)
{
    if (!read_threshold("PLEAT_CUDA_BLAS", &cuda->least_for_blas, err) ||
        !read_threshold("PLEAT_CUDA_PERSIST", &cuda->persistent_after, err) || !pl_gpu_open(&cuda->gpu, ordinal, err) ||
        !pl_nvrtc_open(&cuda->nvrtc, cuda->gpu.release, cuda->gpu.architecture, err) || !pl_cuda_load_common(cuda, err))
        return false;
    if (!cuda->gpu.cooperates)
        cuda->persistent_after = -1;
    pl_cuda_fill(cuda, pl_cuda_scratch(cuda, PL_BUFFER_FAULT, pl_gpu_fault, 1), 0, sizeof(pl_gpu_fault));
    pl_queue_flush(&cuda->queue);
    pl_queue_fence(&cuda->queue);
    return pl_cuda_ok(cuda, err);
}

pl_device *pl_cuda_open(int ordinal, const pl_model *model, const float *weights, pl_precision precision, pl_error *err)
{
    static const pl_device_methods methods = {.reserve = reserve,
                                              .write = write_floats,
                                              .read = pl_cuda_read_runs,
                                              .prepare = pl_cuda_prepare,
                                              .release = pl_cuda_release,
                                              .forward = pl_cuda_forward,
                                              .backward = pl_cuda_backward,
                                              .weights_changed = weights_changed,
                                              .free = free_cuda,
                                              .start_step = pl_cuda_start_step,
                                              .finish_step = pl_cuda_finish_step,
                                              .fetch = pl_cuda_fetch,
                                              .copy = pl_cuda_copy_runs,
                                              .submit = submit};
    static const struct {
        int dropped_bits, arithmetic, least_for_blas;
    } precisions[] = {[PL_FLOAT32] = {0, PL_CUBLAS_COMPUTE_32F, LEAST_FOR_BLAS},
                      [PL_TF32] = {13, PL_CUBLAS_COMPUTE_32F_FAST_TF32, LEAST_FOR_TENSOR_CORES},
                      [PL_BF16] = {16, PL_CUBLAS_COMPUTE_32F_FAST_16BF, LEAST_FOR_TENSOR_CORES}};
    pl_cuda *cuda = pl_new(pl_cuda, 1);
    *cuda = (pl_cuda){.device.methods = &methods,
                      .model = model,
                      .weights = weights,
                      .queue = {.gpu = &cuda->gpu, .arithmetic = precisions[precision].arithmetic},
                      .dropped_bits = precisions[precision].dropped_bits,
                      .least_for_blas = precisions[precision].least_for_blas,
                      .persistent_after = LAUNCHES_BEFORE_PERSISTENT};
    if (start(cuda, ordinal, err))
        return &cuda->device;
    free_cuda(&cuda->device);
    return NULL;
}
