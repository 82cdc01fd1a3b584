/* What the parts of the CUDA device share. */
#ifndef PL_CUDA_STATE_H
#define PL_CUDA_STATE_H

#include "cuda/compiler.h"
#include "cuda/cuda.h"
#include "cuda/driver.h"
#include "cuda/generate.h"

/* Those of gpu/common.cuh. The segments' are in the order of pl_segment. */
/* clang-format off */
#define PL_CUDA_KERNELS(X)                                                                         \
    X(segment_sum) X(segment_mean) X(segment_max) X(segment_min) X(segment_softmax) X(segment_top) \
    X(sums) X(product) X(list_rows) X(exchange) X(gather)                                          \
    X(list_entries) X(sink_outer) X(sink_columns) X(sink_keyed)                                    \
    X(clear_gradients) X(measure_chunks) X(measure_params) X(update)
/* clang-format on */
#define PL_AS_KERNEL(name) PL_KERNEL_##name,
typedef enum { PL_CUDA_KERNELS(PL_AS_KERNEL) PL_KERNEL_COUNT } pl_cuda_kernel;

typedef enum {
    PL_BUFFER_MEMORY, /* what the engine's addresses refer to */
    PL_BUFFER_INDEX,
    PL_BUFFER_SUMS,
    PL_BUFFER_FAULT,
    PL_BUFFER_PASSING, /* and tiles that are too large for shared memory */
    PL_BUFFER_ROWS,
    PL_BUFFER_RUNS,
    PL_BUFFER_FLAT, /* floats on their way to or from the host */
    PL_BUFFER_FRAMES,
    PL_BUFFER_ENTRIES,
    PL_BUFFER_WEIGHTS,
    PL_BUFFER_GRADIENTS, /* laid out as the weights, and zero where they are not held */
    PL_BUFFER_MOMENTS,
    PL_BUFFER_MARKS = PL_BUFFER_MOMENTS + PL_MAX_MOMENTS,
    PL_BUFFER_PARAMS,
    PL_BUFFER_OWNERS,
    PL_BUFFER_SQUARES,
    PL_BUFFER_VERDICTS,
    PL_BUFFER_COUNT
} pl_cuda_buffer;

typedef struct {
    void *kernel; /* NULL if it is wide */
    int threads;
    uint64_t serves;
} pl_cuda_phase;

typedef struct {
    const pl_stage *stage;
    PL_VEC(pl_cuda_phase) phases[2]; /* by direction */
    bool indexes[2];                 /* likewise: an index may be out of range */
    pl_gpu_buffer places, blocks, constants;
    PL_VEC(pl_gpu_frame) waiting; /* the launches of the backward pass at hand, for its sinks */
    pl_meter *meter;              /* theirs */
} pl_cuda_stage;

typedef struct {
    pl_device device;
    const pl_model *model;
    const float *weights; /* the host's */
    pl_gpu gpu;
    pl_nvrtc nvrtc;
    void *kernels[PL_KERNEL_COUNT];
    pl_gpu_buffer buffers[PL_BUFFER_COUNT];
    PL_VEC(pl_cuda_stage *) stages, waiting;
    size_t index_count; /* entries that the device has */
    PL_VEC(pl_gpu_run) runs;
    PL_VEC(float) floats;

    bool has_weights; /* the device's are at least as new as the host's */
    int moment_count; /* that the same holds for */
    bool stepped;     /* they are newer */
    PL_VEC(pl_gpu_param) params;
    int64_t chunk_count, mark_count;
    PL_VEC(uint8_t) marks;
    PL_VEC(pl_gpu_verdict) verdicts;
} pl_cuda;

/* The address of an item in a buffer. */
#define pl_cuda_at(cuda, buffer, type, item) ((cuda)->buffers[buffer].at + (uint64_t)(item) * sizeof(type))
#define pl_cuda_scratch(cuda, buffer, type, count) \
    pl_gpu_reserve(&(cuda)->gpu, &(cuda)->buffers[buffer], (size_t)(count) * sizeof(type), false)

static inline void pl_cuda_launch(pl_cuda *cuda, pl_cuda_kernel kernel, int64_t blocks, const void *argument)
{
    bool tiled = kernel == PL_KERNEL_product || kernel == PL_KERNEL_sink_outer;
    pl_gpu_launch(&cuda->gpu, cuda->kernels[kernel], blocks, tiled ? PL_GPU_TILE_THREADS : PL_GPU_THREADS, argument);
}

static inline int64_t pl_blocks_for(int64_t count, int64_t each)
{
    return (count + each - 1) / each;
}

/* cuda.c */
void *pl_cuda_compile(pl_cuda *cuda, const char *source, pl_error *err); /* gives a module */
/* Copies `runs` of the floats at `from` to the host. They must lie end to end there. */
void pl_cuda_gather(pl_cuda *cuda, pl_gpu_address from, float *values);
/* For a meter: waits for the device. Without one it gives 0. */
double pl_cuda_clock(pl_cuda *cuda, const pl_meter *meter);

/* stage.c */
void *pl_cuda_prepare(pl_device *device, const pl_stage *stage, pl_error *err);
void pl_cuda_stage_free(pl_cuda *cuda, pl_cuda_stage *prepared);
pl_gpu_frame pl_cuda_frame(pl_cuda *cuda, const pl_launch *launch, bool backward);
/* Starts one pass of a stage. It fails only if a plug-in does, and then sets `*culprit`. */
bool pl_cuda_run_stage(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, bool backward,
                       pl_ref *culprit, pl_error *err);

/* gradients.c */
void pl_cuda_clear_gradients(pl_cuda *cuda);
void pl_cuda_drain_sinks(pl_cuda *cuda, const pl_cuda_stage *prepared);
void pl_cuda_add_gradients(pl_cuda *cuda, pl_gradients *gradients); /* to the host's */
pl_gpu_step pl_cuda_step_argument(const pl_cuda *cuda);

/* step.c */
void pl_cuda_send_weights(pl_cuda *cuda);
bool pl_cuda_step(pl_device *device, pl_checkpoint *checkpoint, int64_t examples, pl_error *err);
bool pl_cuda_fetch(pl_device *device, pl_checkpoint *checkpoint, pl_error *err);

#endif
