/* One GPU, through the NVIDIA driver, which is loaded on demand.
 *
 * All work goes down the default stream, in order. The first failure is remembered and the calls after it do nothing,
 * so a caller checks once, with pl_gpu_ok, before it trusts what it has read. */
#ifndef PL_CUDA_DRIVER_H
#define PL_CUDA_DRIVER_H

#include "base/text.h"
#include "cuda/calls.h"

typedef struct {
    PL_DRIVER_CALLS(PL_AS_CALL)
    int ordinal, device;
    int release, architecture; /* 13 for CUDA 13.x, and 90 for sm_90 */
    void *context;
    PL_VEC(void *) modules;
    int status; /* of the first call that failed */
    const char *failed_call;
    size_t refused_bytes;
} pl_gpu;

/* Device memory that grows. All zeros is an empty one. */
typedef struct {
    pl_gpu_address at;
    size_t capacity; /* in bytes */
} pl_gpu_buffer;

bool pl_gpu_open(pl_gpu *gpu, int ordinal, pl_error *err);
void pl_gpu_close(pl_gpu *gpu);
/* Reports the failure, if there was one, and forgets it. */
bool pl_gpu_ok(pl_gpu *gpu, pl_error *err);

/* Gives the buffer's address, which may have moved. Its contents are lost unless `keep`. */
pl_gpu_address pl_gpu_reserve(pl_gpu *gpu, pl_gpu_buffer *buffer, size_t bytes, bool keep);
void pl_gpu_release(pl_gpu *gpu, pl_gpu_buffer *buffer);
void pl_gpu_write(pl_gpu *gpu, pl_gpu_address to, const void *from, size_t bytes);
/* Reserves and writes. */
pl_gpu_address pl_gpu_upload(pl_gpu *gpu, pl_gpu_buffer *buffer, const void *from, size_t bytes);
#define pl_gpu_upload_all(gpu, buffer, vec) pl_gpu_upload(gpu, buffer, (vec)->at, (vec)->count * sizeof *(vec)->at)
void pl_gpu_read(pl_gpu *gpu, void *to, pl_gpu_address from, size_t bytes); /* waits for the work before it */
void pl_gpu_fill(pl_gpu *gpu, pl_gpu_address to, unsigned char byte, size_t bytes);
void pl_gpu_wait(pl_gpu *gpu);

void *pl_gpu_load(pl_gpu *gpu, const void *image); /* a module, which lives until the GPU is closed */
void *pl_gpu_kernel(pl_gpu *gpu, void *module, const char *name);
/* Copies the kernel's one argument, and does not wait. */
void pl_gpu_launch(pl_gpu *gpu, void *kernel, int64_t blocks, int threads, const void *argument);

#endif
