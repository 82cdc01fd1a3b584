/* One GPU, through the NVIDIA driver and cuBLAS, which are loaded on demand.
 *
 * All work goes down the default stream, in order, even that of several threads. The first failure is remembered and
 * the calls after it do nothing, so a caller checks once, with pl_gpu_ok, before it trusts what it has read. */
#ifndef PL_CUDA_DRIVER_H
#define PL_CUDA_DRIVER_H

#include "base/text.h"
#include "engine/cuda/calls.h"
#include "engine/cuda/gpu/arguments.h"

enum { PL_CUDA_OLDEST_RELEASE = 12 };

/* Device memory that grows. All zeros is an empty one. */
typedef struct {
    pl_gpu_address at;
    size_t capacity; /* in bytes */
} pl_gpu_buffer;

/* Host memory that the card copies while the host goes on. */
typedef struct {
    char *at;
    size_t sent, used, capacity; /* what lies between the first two is being staged */
} pl_gpu_pinned;

typedef struct {
    PL_DRIVER_CALLS(PL_AS_CALL)
    PL_BLAS_CALLS(PL_AS_CALL)
    int ordinal, device;
    int release, architecture; /* 13 for CUDA 13.x, and 90 for sm_90 */
    int multiprocessors, cooperates;
    void *context, *event, *blas;
    bool marked; /* the event follows all the work so far */
    bool sought_blas;
    pl_gpu_pinned outgoing, incoming;
    PL_VEC(void *) modules;
    int status; /* of the first call that failed */
    const char *failed_call;
    size_t refused_bytes;
} pl_gpu;

/* The newest of a library of the toolkit, such as "nvrtc", that a driver of this release can serve, or NULL. */
void *pl_toolkit_library(const char *name, int release);

bool pl_count_gpus(int *count, pl_error *err);
bool pl_gpu_open(pl_gpu *gpu, int ordinal, pl_error *err);
void pl_gpu_close(pl_gpu *gpu);
/* Reports the failure, if there was one, and forgets it. */
bool pl_gpu_ok(pl_gpu *gpu, pl_error *err);

/* Gives the buffer's address, which may have moved. Its contents are lost unless `keep`. */
pl_gpu_address pl_gpu_reserve(pl_gpu *gpu, pl_gpu_buffer *buffer, size_t bytes, bool keep);
void pl_gpu_release(pl_gpu *gpu, pl_gpu_buffer *buffer);

/* These wait for the work before them. An upload reserves and writes. */
void pl_gpu_wait(pl_gpu *gpu);
void pl_gpu_write(pl_gpu *gpu, pl_gpu_address to, const void *from, size_t bytes);
pl_gpu_address pl_gpu_upload(pl_gpu *gpu, pl_gpu_buffer *buffer, const void *from, size_t bytes);
#define pl_gpu_upload_all(gpu, buffer, vec) pl_gpu_upload(gpu, buffer, (vec)->at, (vec)->count * sizeof *(vec)->at)
void pl_gpu_read(pl_gpu *gpu, void *to, pl_gpu_address from, size_t bytes);

/* These do not. The first gives room for more bytes, or NULL after a failure; it may move those that are staged
 * already. The second sends them all. */
void *pl_gpu_stage(pl_gpu *gpu, size_t bytes);
void pl_gpu_send(pl_gpu *gpu, pl_gpu_address to);
static inline size_t pl_gpu_staged(const pl_gpu *gpu)
{
    return gpu->outgoing.used - gpu->outgoing.sent;
}
/* After the next wait the bytes are in `incoming`, until the next request. */
void pl_gpu_request(pl_gpu *gpu, pl_gpu_address from, size_t bytes);

void *pl_gpu_load(pl_gpu *gpu, const void *image); /* a module, which lives until it is unloaded or the GPU is closed */
void pl_gpu_unload(pl_gpu *gpu, void *module);
void *pl_gpu_kernel(pl_gpu *gpu, void *module, const char *name);
void pl_gpu_launch(pl_gpu *gpu, void *kernel, int blocks, int shared_bytes, pl_gpu_list list);
/* The most blocks of a cooperative launch, with all of PL_GPU_SHARED_BYTES; 0 if the card has none. */
int pl_gpu_resident_blocks(pl_gpu *gpu, void *kernel);
/* False if the driver finds no room for that many after all, as on a card that is shared. That is no failure. */
bool pl_gpu_launch_cooperative(pl_gpu *gpu, void *kernel, int blocks, pl_gpu_list list);

/* Starts cuBLAS when first asked, which takes a while. False if it is not installed. */
bool pl_gpu_has_blas(pl_gpu *gpu);
void pl_gpu_multiply(pl_gpu *gpu, const pl_gpu_gemm *gemm, int arithmetic);

#endif
