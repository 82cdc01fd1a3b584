#include "engine/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>

enum { LEAST_PINNED_BYTES = 1 << 20 }; /* pinning is slow, so it should seldom be done again */

#define CALL(gpu, name, ...) (enter(gpu) ? note(gpu, (gpu)->name(__VA_ARGS__), #name) : (void)0)
/* For a call that adds work to the stream. */
#define SUBMIT(gpu, ...) ((gpu)->marked = false, CALL(gpu, __VA_ARGS__))

static void note(pl_gpu *gpu, int status, const char *call)
{
    if (!status || gpu->status)
        return;
    gpu->status = status;
    gpu->failed_call = call;
}

/* The driver knows a GPU by the calling thread's context, and a program may change threads or use several GPUs.
 * Returns whether all is still well. */
static bool enter(pl_gpu *gpu)
{
    if (gpu->context)
        note(gpu, gpu->cuCtxSetCurrent(gpu->context), "cuCtxSetCurrent");
    return !gpu->status;
}

bool pl_gpu_ok(pl_gpu *gpu, pl_error *err)
{
    int status = gpu->status;
    const char *text = NULL;
    size_t refused = gpu->refused_bytes;
    gpu->status = 0;
    gpu->refused_bytes = 0;
    if (!status)
        return true;
    bool of_blas = !strncmp(gpu->failed_call, "cublas", strlen("cublas"));
    if (status == (of_blas ? PL_CUBLAS_STATUS_ALLOC_FAILED : PL_CUDA_ERROR_OUT_OF_MEMORY)) {
        char detail[64];
        if (refused)
            snprintf(detail, sizeof detail, "%zu MiB more were needed", (refused >> 20) + 1);
        else
            snprintf(detail, sizeof detail, "in %s", gpu->failed_call);
        return pl_fail(err, "cuda:%d is out of memory (%s); try a smaller batch, with -b or --max-calls", gpu->ordinal,
                       detail);
    }
    if (of_blas || gpu->cuGetErrorString(status, &text) || !text)
        text = of_blas ? "cuBLAS failed" : "unknown error";
    return pl_fail(err, "cuda:%d: %s (error %d in %s)", gpu->ordinal, text, status, gpu->failed_call);
}

/* These libraries have threads of their own, so none is ever unloaded. */
void *pl_toolkit_library(const char *name, int release)
{
    void *library = NULL;
    for (; !library && release >= PL_CUDA_OLDEST_RELEASE; release--) {
        char file[64];
        snprintf(file, sizeof file, "lib%s.so.%d", name, release);
        library = dlopen(file, RTLD_NOW);
    }
    return library;
}

static bool start_driver(pl_gpu *calls, int *count, pl_error *err)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    const char *missing = NULL;
    if (!library)
        return pl_fail(err, "--device cuda needs the NVIDIA driver, and libcuda.so.1 is missing");
    PL_DRIVER_CALLS(PL_AS_LOOKUP)
    if (missing)
        return pl_fail(err, "the NVIDIA driver is too old: libcuda.so.1 lacks %s", missing);
    CALL(calls, cuInit, 0);
    CALL(calls, cuDeviceGetCount, count);
    return pl_gpu_ok(calls, err);
}

bool pl_count_gpus(int *count, pl_error *err)
{
    return start_driver(&(pl_gpu){0}, count, err);
}

static int attribute(pl_gpu *gpu, int which)
{
    int value = 0;
    CALL(gpu, cuDeviceGetAttribute, &value, which, gpu->device);
    return value;
}

bool pl_gpu_open(pl_gpu *gpu, int ordinal, pl_error *err)
{
    int count = 0, version = 0;
    *gpu = (pl_gpu){.ordinal = ordinal};
    if (!start_driver(gpu, &count, err))
        return false;
    if (ordinal >= count)
        return pl_fail(err, "there is no cuda:%d: the NVIDIA driver sees %d GPU%s", ordinal, count,
                       count == 1 ? "" : "s");
    CALL(gpu, cuDriverGetVersion, &version);
    CALL(gpu, cuDeviceGet, &gpu->device, ordinal);
    gpu->release = version / 1000;
    gpu->architecture = 10 * attribute(gpu, PL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(gpu, PL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    gpu->multiprocessors = attribute(gpu, PL_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu->cooperates = attribute(gpu, PL_CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
    CALL(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
    CALL(gpu, cuEventCreate, &gpu->event, PL_CU_EVENT_DISABLE_TIMING);
    return pl_gpu_ok(gpu, err);
}

static void mark(pl_gpu *gpu)
{
    if (!gpu->marked)
        CALL(gpu, cuEventRecord, gpu->event, NULL);
    gpu->marked = !gpu->status;
}

/* An event leaves out what other threads have submitted since. */
void pl_gpu_wait(pl_gpu *gpu)
{
    mark(gpu);
    CALL(gpu, cuEventSynchronize, gpu->event);
    if (!gpu->status && !pl_gpu_staged(gpu))
        gpu->outgoing.sent = gpu->outgoing.used = 0;
}

/* Memory is freed after a failure too, when work that uses it may still be under way. */
static void wait_regardless(pl_gpu *gpu)
{
    int status = gpu->status;
    const char *call = gpu->failed_call;
    gpu->status = 0;
    pl_gpu_wait(gpu);
    if (status) {
        gpu->status = status;
        gpu->failed_call = call;
    }
}

static void unpin(pl_gpu *gpu, pl_gpu_pinned *pinned)
{
    if (!pinned->at)
        return;
    wait_regardless(gpu);
    gpu->cuMemFreeHost(pinned->at);
    *pinned = (pl_gpu_pinned){0};
}

void pl_gpu_close(pl_gpu *gpu)
{
    if (!gpu->context)
        return;
    wait_regardless(gpu);
    unpin(gpu, &gpu->outgoing);
    unpin(gpu, &gpu->incoming);
    if (gpu->blas)
        gpu->cublasDestroy_v2(gpu->blas);
    pl_each(module, &gpu->modules)
        gpu->cuModuleUnload(*module);
    pl_release(&gpu->modules);
    if (gpu->event)
        gpu->cuEventDestroy_v2(gpu->event);
    gpu->cuDevicePrimaryCtxRelease_v2(gpu->device);
}

void pl_gpu_release(pl_gpu *gpu, pl_gpu_buffer *buffer)
{
    if (!buffer->at)
        return;
    wait_regardless(gpu);
    gpu->cuMemFree_v2(buffer->at);
    *buffer = (pl_gpu_buffer){0};
}

pl_gpu_address pl_gpu_reserve(pl_gpu *gpu, pl_gpu_buffer *buffer, size_t bytes, bool keep)
{
    if (bytes <= buffer->capacity || !enter(gpu))
        return buffer->at;
    pl_gpu_buffer grown = {.capacity = buffer->capacity ? bytes + bytes / 2 : bytes};
    if (!keep)
        pl_gpu_release(gpu, buffer);
    if (gpu->cuMemAlloc_v2(&grown.at, grown.capacity)) { /* there may be room without the margin */
        grown.capacity = bytes;
        CALL(gpu, cuMemAlloc_v2, &grown.at, bytes);
        if (gpu->status) {
            gpu->refused_bytes = bytes;
            return buffer->at;
        }
    }
    if (buffer->at)
        SUBMIT(gpu, cuMemcpyDtoD_v2, grown.at, buffer->at, buffer->capacity);
    pl_gpu_release(gpu, buffer);
    *buffer = grown;
    return grown.at;
}

void pl_gpu_write(pl_gpu *gpu, pl_gpu_address to, const void *from, size_t bytes)
{
    if (bytes)
        SUBMIT(gpu, cuMemcpyHtoD_v2, to, from, bytes);
}

pl_gpu_address pl_gpu_upload(pl_gpu *gpu, pl_gpu_buffer *buffer, const void *from, size_t bytes)
{
    pl_gpu_write(gpu, pl_gpu_reserve(gpu, buffer, bytes, false), from, bytes);
    return buffer->at;
}

void pl_gpu_read(pl_gpu *gpu, void *to, pl_gpu_address from, size_t bytes)
{
    if (bytes)
        CALL(gpu, cuMemcpyDtoH_v2, to, from, bytes);
}

/* Keeps what is being staged. */
static void pin(pl_gpu *gpu, pl_gpu_pinned *pinned, size_t bytes)
{
    if (bytes <= pinned->capacity)
        return;
    pl_gpu_pinned grown = {.used = pinned->used - pinned->sent,
                           .capacity = PL_MAX(bytes + bytes / 2, (size_t)LEAST_PINNED_BYTES)};
    CALL(gpu, cuMemAllocHost_v2, (void **)&grown.at, grown.capacity);
    if (gpu->status || !grown.at)
        return;
    if (grown.used)
        memcpy(grown.at, pinned->at + pinned->sent, grown.used);
    unpin(gpu, pinned);
    *pinned = grown;
}

/* The card may not have read what was sent until a wait has ended, so only that frees the room. */
void *pl_gpu_stage(pl_gpu *gpu, size_t bytes)
{
    pl_gpu_pinned *room = &gpu->outgoing;
    size_t staged = pl_gpu_staged(gpu);
    pin(gpu, room, 2 * (staged + bytes));
    bool full = room->used + bytes > room->capacity;
    if (full)
        pl_gpu_wait(gpu);
    if (gpu->status)
        return NULL;
    if (full)
        *room = (pl_gpu_pinned){memmove(room->at, room->at + room->sent, staged), 0, staged, room->capacity};
    room->used += bytes;
    return room->at + room->used - bytes;
}

void pl_gpu_send(pl_gpu *gpu, pl_gpu_address to)
{
    pl_gpu_pinned *room = &gpu->outgoing;
    SUBMIT(gpu, cuMemcpyHtoDAsync_v2, to, room->at + room->sent, pl_gpu_staged(gpu), NULL);
    room->sent = room->used;
}

void pl_gpu_request(pl_gpu *gpu, pl_gpu_address from, size_t bytes)
{
    pin(gpu, &gpu->incoming, bytes);
    if (bytes)
        SUBMIT(gpu, cuMemcpyDtoHAsync_v2, gpu->incoming.at, from, bytes, NULL);
    mark(gpu);
}

void *pl_gpu_load(pl_gpu *gpu, const void *image)
{
    void *module = NULL;
    CALL(gpu, cuModuleLoadData, &module, image);
    if (!gpu->status)
        pl_push(&gpu->modules, module);
    return module;
}

void pl_gpu_unload(pl_gpu *gpu, void *module)
{
    for (size_t i = 0; i < gpu->modules.count; i++)
        if (gpu->modules.at[i] == module) {
            wait_regardless(gpu);
            gpu->cuModuleUnload(module);
            gpu->modules.at[i] = gpu->modules.at[--gpu->modules.count];
            return;
        }
}

void *pl_gpu_kernel(pl_gpu *gpu, void *module, const char *name)
{
    void *kernel = NULL;
    CALL(gpu, cuModuleGetFunction, &kernel, module, name);
    return kernel;
}

void pl_gpu_launch(pl_gpu *gpu, void *kernel, int blocks, int shared_bytes, pl_gpu_list list)
{
    SUBMIT(gpu, cuLaunchKernel, kernel, (unsigned)blocks, 1, 1, PL_GPU_THREADS, 1, 1, (unsigned)shared_bytes, NULL,
           (void *[]){&list}, NULL);
}

int pl_gpu_resident_blocks(pl_gpu *gpu, void *kernel)
{
    int each = 0;
    if (gpu->cooperates)
        CALL(gpu, cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, kernel, PL_GPU_THREADS, PL_GPU_SHARED_BYTES);
    return PL_MIN(each, PL_GPU_RESIDENT_BLOCKS) * gpu->multiprocessors;
}

bool pl_gpu_launch_cooperative(pl_gpu *gpu, void *kernel, int blocks, pl_gpu_list list)
{
    SUBMIT(gpu, cuLaunchCooperativeKernel, kernel, (unsigned)blocks, 1, 1, PL_GPU_THREADS, 1, 1, PL_GPU_SHARED_BYTES,
           NULL, (void *[]){&list});
    bool refused = gpu->status == PL_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    if (refused)
        gpu->status = 0;
    return !refused;
}

/* A cuBLAS may not know the card, or find no room on it. An older one may do, and else Pleat's own products. */
bool pl_gpu_has_blas(pl_gpu *gpu)
{
    if (gpu->sought_blas || !enter(gpu))
        return gpu->blas;
    gpu->sought_blas = true;
    for (int release = gpu->release; !gpu->blas && release >= PL_CUDA_OLDEST_RELEASE; release--) {
        pl_gpu *calls = gpu;
        void *library = pl_toolkit_library("cublas", release), *handle = NULL;
        const char *missing = NULL;
        if (!library)
            break;
        PL_BLAS_CALLS(PL_AS_LOOKUP)
        if (!missing && !gpu->cublasCreate_v2(&handle))
            gpu->blas = handle;
    }
    return gpu->blas;
}

static void *as_pointer(pl_gpu_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* cuBLAS repeats its bits on one stream, and uses no atomics unless it is told that it may. */
void pl_gpu_multiply(pl_gpu *gpu, const pl_gpu_gemm *gemm, int arithmetic)
{
    float alpha = 1, beta = gemm->adds ? 1 : 0;
    SUBMIT(gpu, cublasGemmEx, gpu->blas, gemm->flip_a ? PL_CUBLAS_OP_T : PL_CUBLAS_OP_N,
           gemm->flip_b ? PL_CUBLAS_OP_T : PL_CUBLAS_OP_N, gemm->m, gemm->n, gemm->k, &alpha, as_pointer(gemm->a),
           PL_CUDA_R_32F, gemm->a_stride, as_pointer(gemm->b), PL_CUDA_R_32F, gemm->b_stride, &beta,
           as_pointer(gemm->c), PL_CUDA_R_32F, gemm->c_stride, arithmetic, PL_CUBLAS_GEMM_DEFAULT);
}
