#include "cuda/driver.h"

#include <dlfcn.h>

#define CALL(gpu, name, ...)                                          \
    do {                                                              \
        if (enter(gpu) && ((gpu)->status = (gpu)->name(__VA_ARGS__))) \
            (gpu)->failed_call = #name;                               \
    } while (0)

/* The driver knows a GPU by the calling thread's context, and a program may change threads or use several GPUs.
 * Returns whether all is still well. */
static bool enter(pl_gpu *gpu)
{
    int status = gpu->context ? gpu->cuCtxSetCurrent(gpu->context) : 0;
    if (status && !gpu->status) {
        gpu->status = status;
        gpu->failed_call = "cuCtxSetCurrent";
    }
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
    if (status == PL_CUDA_OUT_OF_MEMORY && refused)
        return pl_fail(
            err, "cuda:%d is out of memory (%zu MiB more were needed); try a smaller batch, with -b or --max-calls",
            gpu->ordinal, (refused >> 20) + 1);
    if (gpu->cuGetErrorString(status, &text) || !text)
        text = "unknown error";
    return pl_fail(err, "cuda:%d: %s (error %d in %s)", gpu->ordinal, text, status, gpu->failed_call);
}

/* The library has threads of its own, so it is never unloaded. */
static bool load_driver(pl_gpu *gpu, pl_error *err)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    const char *missing = NULL;
    if (!library)
        return pl_fail(err, "--device cuda needs the NVIDIA driver, and libcuda.so.1 is missing");
#define AS_LOOKUP(name, parameters)                           \
    gpu->name = (__typeof__(gpu->name))dlsym(library, #name); \
    missing = gpu->name ? missing : #name;
    PL_DRIVER_CALLS(AS_LOOKUP)
    return !missing || pl_fail(err, "the NVIDIA driver is too old: libcuda.so.1 lacks %s", missing);
}

bool pl_gpu_open(pl_gpu *gpu, int ordinal, pl_error *err)
{
    int count = 0, version = 0, major = 0, minor = 0;
    *gpu = (pl_gpu){.ordinal = ordinal};
    if (!load_driver(gpu, err))
        return false;
    CALL(gpu, cuInit, 0);
    CALL(gpu, cuDeviceGetCount, &count);
    if (!gpu->status && ordinal >= count)
        return pl_fail(err, "there is no cuda:%d: the NVIDIA driver sees %d GPU%s", ordinal, count,
                       count == 1 ? "" : "s");
    CALL(gpu, cuDriverGetVersion, &version);
    CALL(gpu, cuDeviceGet, &gpu->device, ordinal);
    CALL(gpu, cuDeviceGetAttribute, &major, PL_CUDA_CAPABILITY_MAJOR, gpu->device);
    CALL(gpu, cuDeviceGetAttribute, &minor, PL_CUDA_CAPABILITY_MINOR, gpu->device);
    CALL(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
    gpu->release = version / 1000;
    gpu->architecture = 10 * major + minor;
    return pl_gpu_ok(gpu, err);
}

void pl_gpu_close(pl_gpu *gpu)
{
    if (!gpu->context)
        return;
    pl_gpu_wait(gpu);
    pl_each(module, &gpu->modules)
        gpu->cuModuleUnload(*module);
    pl_release(&gpu->modules);
    gpu->cuDevicePrimaryCtxRelease_v2(gpu->device);
}

void pl_gpu_release(pl_gpu *gpu, pl_gpu_buffer *buffer)
{
    if (!buffer->at)
        return;
    pl_gpu_wait(gpu);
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
        CALL(gpu, cuMemcpyDtoD_v2, grown.at, buffer->at, buffer->capacity);
    pl_gpu_release(gpu, buffer);
    *buffer = grown;
    return grown.at;
}

void pl_gpu_write(pl_gpu *gpu, pl_gpu_address to, const void *from, size_t bytes)
{
    if (bytes)
        CALL(gpu, cuMemcpyHtoD_v2, to, from, bytes);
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

void pl_gpu_fill(pl_gpu *gpu, pl_gpu_address to, unsigned char byte, size_t bytes)
{
    if (bytes)
        CALL(gpu, cuMemsetD8_v2, to, byte, bytes);
}

void pl_gpu_wait(pl_gpu *gpu)
{
    CALL(gpu, cuCtxSynchronize, );
}

void *pl_gpu_load(pl_gpu *gpu, const void *image)
{
    void *module = NULL;
    CALL(gpu, cuModuleLoadData, &module, image);
    if (!gpu->status)
        pl_push(&gpu->modules, module);
    return module;
}

void *pl_gpu_kernel(pl_gpu *gpu, void *module, const char *name)
{
    void *kernel = NULL;
    CALL(gpu, cuModuleGetFunction, &kernel, module, name);
    return kernel;
}

/* The driver refuses a grid of more than INT32_MAX blocks. */
void pl_gpu_launch(pl_gpu *gpu, void *kernel, int64_t blocks, int threads, const void *argument)
{
    if (blocks)
        CALL(gpu, cuLaunchKernel, kernel, (unsigned)PL_MIN(blocks, (int64_t)UINT32_MAX), 1, 1, (unsigned)threads, 1, 1,
             0, NULL, (void *[]){(void *)argument}, NULL);
}
