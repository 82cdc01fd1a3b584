/* What the parts of the CUDA device share. Between its methods, the queue stands past all that is recorded. */
#ifndef PL_CUDA_STATE_H
#define PL_CUDA_STATE_H

#include "engine/cuda/compiler.h"
#include "engine/cuda/cuda.h"
#include "engine/cuda/generate.h"
#include "engine/cuda/overlap.h"
#include "engine/cuda/queue.h"
#include "model/weights/step.h"

typedef enum {
    PL_BUFFER_MEMORY, /* what the engine's addresses refer to */
    PL_BUFFER_INDEX,
    PL_BUFFER_FAULT,
    PL_BUFFER_PASSING, /* what lasts for one launch */
    PL_BUFFER_PACKED,  /* factors for cuBLAS */
    PL_BUFFER_FLAT,    /* on its way to or from the host */
    PL_BUFFER_ENTRIES,
    PL_BUFFER_WEIGHTS,
    PL_BUFFER_GRADIENTS, /* laid out as the weights, and zero where they are not held */
    PL_BUFFER_MOMENTS,
    PL_BUFFER_MARKS = PL_BUFFER_MOMENTS + PL_MAX_MOMENTS,
    PL_BUFFER_CHUNKS,
    PL_BUFFER_COUNT
} pl_cuda_buffer;

/* A launch of the backward pass at hand, whose stage's sinks are yet to be added up. */
typedef struct {
    const pl_launch *launch;
    pl_gpu_frame frame;
} pl_cuda_waiting;

typedef struct {
    const pl_stage *stage;
    pl_cuda_pass passes[2];        /* by direction */
    bool may_fail[2];              /* likewise */
    pl_bytes functions;            /* the generated source */
    pl_ints names;                 /* of those: one for each section that is not wide, in order */
    PL_VEC(pl_gpu_callee) callees; /* likewise */
    pl_gpu_buffer places, blocks, constants;
    PL_VEC(pl_cuda_waiting) waiting;
    void *module;
    _Atomic bool released;
} pl_cuda_stage;

/* A launch that may have failed, for all that the host knows. */
typedef struct {
    const pl_stage *stage;
    size_t launch;
    uint32_t calls_before;
    int32_t calls;
    bool backward;
} pl_cuda_unchecked;

typedef struct {
    int64_t offset, size, width;
    int64_t first_mark; /* its marks: one for the whole of it, then one for each row */
} pl_cuda_param;

typedef struct {
    pl_gpu_sink arguments;
    const pl_cuda_stage *stage;
    pl_count rows;
    int64_t next_wave; /* past its commands so far */
} pl_cuda_sink;

/* The counts that a checkpoint had before a step. */
typedef struct {
    int64_t steps, epochs, batches_into_epoch;
} pl_cuda_progress;

typedef struct {
    pl_device device;
    const pl_model *model;
    const float *weights; /* the host's */
    pl_gpu gpu;
    pl_gpu_queue queue;
    pl_nvrtc nvrtc;
    pl_gpu_callee common[PL_GPU_FUNCTION_COUNT];
    pl_gpu_buffer buffers[PL_BUFFER_COUNT];
    PL_VEC(pl_cuda_stage *) stages, waiting;
    int32_t dropped_bits;
    int64_t least_for_blas;   /* multiply-adds */
    int64_t persistent_after; /* launches before the persistent kernel is built */
    size_t stages_sought;     /* those that there were when the cache was last asked for it */

    const int64_t *index; /* of the work at hand */
    size_t index_count;   /* entries that the card has */
    PL_VEC(pl_cuda_unchecked) unchecked;
    PL_VEC(pl_gpu_sum) sums;
    PL_VEC(pl_gpu_lengths) lengths;
    PL_VEC(pl_gpu_address) preludes;
    PL_VEC(pl_gpu_frame) frames;
    PL_VEC(pl_gpu_terms) own_sums;
    PL_VEC(pl_gpu_run) runs;
    PL_VEC(float) floats;

    bool has_weights; /* the card's are at least as new as the host's */
    int moment_count; /* that the same holds for */
    bool stepped;     /* they are newer */
    PL_VEC(pl_cuda_param) params;
    PL_VEC(pl_gpu_chunk) chunks;
    PL_VEC(struct pl_step_part) parts; /* that they were cut for */
    bool has_gradients, gradients_zero;
    PL_VEC(uint8_t) marks;
    PL_VEC(pl_cuda_sink) sinks;
    PL_VEC(pl_gpu_gemm) gemms; /* of those, yet to be recorded */

    pl_checkpoint *stepping; /* or NULL, unless a step is yet to be finished */
    pl_cuda_progress before_step;
    int64_t step_examples;
} pl_cuda;

/* The address of an item in a buffer. */
#define pl_cuda_at(cuda, buffer, type, item) ((cuda)->buffers[buffer].at + (uint64_t)(item) * sizeof(type))
#define pl_cuda_scratch(cuda, buffer, type, count) pl_cuda_reserve(cuda, buffer, (size_t)(count) * sizeof(type))

static inline pl_gpu_command *pl_cuda_add(pl_cuda *cuda, pl_gpu_function function, int64_t blocks)
{
    return pl_queue_add(&cuda->queue, &cuda->common[function], blocks, NULL, 0);
}

static inline int64_t pl_blocks_for(int64_t count, int64_t each)
{
    return (count + each - 1) / each;
}

/* The rows that a command of the frame's goes through: the active calls or, if `rows` is free, those of all calls. */
static inline int64_t pl_cuda_rows(const pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame,
                                   pl_count rows)
{
    return rows ? pl_count_before(launch, cuda->index, rows, launch->rows) : frame->active_count;
}

/* memory.c. Writes and fills join the wave at hand, and take whole words. */
pl_gpu_address pl_cuda_reserve(pl_cuda *cuda, pl_cuda_buffer buffer, size_t bytes); /* keeps only MEMORY and INDEX */
void pl_cuda_write(pl_cuda *cuda, pl_gpu_address to, const void *from, size_t bytes);
void pl_cuda_fill(pl_cuda *cuda, pl_gpu_address to, uint32_t word, size_t bytes);
/* Runs all that is recorded, and waits. */
void pl_cuda_read(pl_cuda *cuda, void *to, pl_gpu_address from, size_t bytes);
/* Likewise, for `runs` of the floats at `from`, which must lie end to end in `values`. It looks for a fault too. */
bool pl_cuda_gather(pl_cuda *cuda, pl_gpu_address from, float *values, pl_fault *fault, pl_error *err);
bool pl_cuda_check_launches(pl_cuda *cuda, pl_fault *fault, pl_error *err);
/* Sorts `count` words in the waves from the one at hand on, with room for as many after them. Gives where they end up.
 */
pl_gpu_address pl_cuda_sort(pl_cuda *cuda, pl_gpu_address words, int32_t count);
static inline int64_t pl_cuda_next_run(int64_t run) /* after a pass of a sort */
{
    return run * (run == 1 ? PL_GPU_FIRST_RUN : PL_GPU_MERGED_RUNS);
}
bool pl_cuda_ok(pl_cuda *cuda, pl_error *err);
bool pl_cuda_read_runs(pl_device *device, const int64_t *runs, size_t count, float *values, pl_error *err);
bool pl_cuda_copy_runs(pl_device *device, const int64_t *runs, size_t count, int64_t to, pl_error *err);

/* modules.c */
bool pl_cuda_load_common(pl_cuda *cuda, pl_error *err);
void *pl_cuda_prepare(pl_device *device, const pl_stage *stage, pl_error *err);
/* Any thread may release a stage, so it is freed only later, by the one that drives the card. */
void pl_cuda_release(pl_device *device, void *prepared);
void pl_cuda_free_released(pl_cuda *cuda);
void pl_cuda_stage_free(pl_cuda *cuda, pl_cuda_stage *prepared);
bool pl_cuda_consider_persistent(pl_cuda *cuda, pl_error *err);

/* pass.c */
bool pl_cuda_forward(pl_device *device, const pl_work *work, pl_fault *fault, pl_error *err);
bool pl_cuda_backward(pl_device *device, const pl_work *work, pl_gradients *gradients, pl_fault *fault, pl_error *err);
/* For a meter: waits for the card. Without one it gives 0. */
double pl_cuda_clock(pl_cuda *cuda, const pl_meter *meter);

/* sums.c. Records a command, or saves a wave by leaving them in `own_sums`, as the payload of the launch's first
 * section.
 */
void pl_cuda_run_sums(pl_cuda *cuda, const pl_work *work, const pl_launch *launch);

/* frame.c. A launch takes some floats of PASSING, from `passing` on. */
typedef struct {
    int64_t tiles, list, preludes, end; /* where these start, after the stage's PASSING values */
} pl_cuda_passing;
pl_cuda_passing pl_cuda_lay_out_passing(const pl_cuda *cuda, const pl_launch *launch, bool backward);
int64_t pl_cuda_prelude_floats(const pl_cuda *cuda, const pl_launch *launch, const pl_cuda_prelude *prelude);
bool pl_cuda_check_extent(const pl_cuda *cuda, const pl_launch *launch, pl_error *err);
pl_gpu_frame pl_cuda_frame(const pl_cuda *cuda, const pl_launch *launch, int64_t passing, bool backward);

/* axes.c. These record commands from the wave at hand on, and leave the queue past them. */
void pl_cuda_contract(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, pl_ref ref);
/* Gives where in its `room` the result lies. */
pl_gpu_address pl_cuda_run_prelude(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame,
                                   const pl_cuda_prelude *prelude, pl_gpu_address room);

/* stage.c */
/* Records one pass of a stage. It fails only if a plug-in does, and then sets `*culprit`. */
bool pl_cuda_run_stage(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_frame *frame, bool backward,
                       pl_ref *culprit, pl_error *err);

/* products.c */
enum { PL_BLAS_ALIGNMENT = 4 }; /* floats; tensor cores want lines that start on 16 bytes */
pl_gpu_matrix pl_cuda_matrix(const pl_cuda *cuda, const pl_weight *weight, int64_t runs);
typedef struct {
    int64_t count, rows, columns, depth;
} pl_cuda_products;
/* The tile with which all of these should end first. */
int32_t pl_cuda_choose_side(const pl_cuda *cuda, const pl_cuda_products *products, size_t count);
int64_t pl_cuda_count_tiles(pl_cuda_products products, int32_t side_bits);
void pl_cuda_multiply(pl_cuda *cuda, const pl_gpu_product *product,
                      int64_t rows); /* one command, in the wave at hand */
/* Takes waves of its own. False if cuBLAS is not worth while, or cannot do it. */
bool pl_cuda_multiply_by_blas(pl_cuda *cuda, const pl_launch *launch, const pl_gpu_product *product, int64_t rows);
/* For the entries that are packed: one command in the wave at hand, or one more of `gemms`. */
void pl_cuda_add_outer(pl_cuda *cuda, const pl_gpu_sink *sink);
void pl_cuda_add_gemm(pl_cuda *cuda, pl_gpu_gemm gemm); /* in a wave of its own */

/* sinks.c */
void pl_cuda_drain_sinks(pl_cuda *cuda);

/* gradients.c */
void pl_cuda_cut_chunks(pl_cuda *cuda);
void pl_cuda_clear_gradients(pl_cuda *cuda);
bool pl_cuda_add_gradients(pl_cuda *cuda, pl_gradients *gradients, pl_fault *fault, pl_error *err); /* to the host's */
pl_gpu_step pl_cuda_step_argument(const pl_cuda *cuda);

/* step.c */
void pl_cuda_send_weights(pl_cuda *cuda);
bool pl_cuda_start_step(pl_device *device, pl_checkpoint *checkpoint, int64_t examples, pl_error *err);
bool pl_cuda_finish_step(pl_device *device, pl_error *err);
bool pl_cuda_fetch(pl_device *device, pl_checkpoint *checkpoint, pl_error *err);

#endif
