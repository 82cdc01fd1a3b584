/* What the engine asks of a device. The engine decides what runs and where each value lives; a device does the
 * arithmetic. Addresses are offsets, in floats, into the device's own memory. */
#ifndef PL_DEVICE_H
#define PL_DEVICE_H

#include "engine/device/meter.h"
#include "engine/device/precision.h"
#include "model/cell/recipe.h"
#include "model/ir/kernel.h"
#include "model/weights/checkpoint.h"

/* What the CPU can be told to fail at, to find where it arose. */
typedef enum { PL_ALLOW_ANY, PL_REFUSE_NAN, PL_REFUSE_INFINITE } pl_finiteness;

/* A gradient that is the sum of several: the floats at `count` addresses, listed from `first` in the index.
 * The address of a factored one, which only the CPU is given, has its bits flipped. */
typedef struct {
    int64_t to, size, first, count;
} pl_sum;

/* One stage, over a number of rows. The size_t fields are places in the work's index. */
typedef struct {
    const pl_stage *stage;
    void *prepared;
    pl_meter *meter; /* or NULL */
    int32_t rows;
    int64_t base[PL_AREA_COUNT]; /* of HANDED, KEPT and GRADIENT; the shorter-lived areas are the device's own */
    size_t arguments;            /* addresses by feed, then by row */
    size_t keys;                 /* if the stage draws: each row's call key, then each row's example key */

    /* With free sizes. A row of the launch is still a call, whose values may have rows of their own. The entry in
     * `arguments` or `seeds` for a listed one is a place in the index, where its items' addresses follow each other. */
    int32_t size_count;
    size_t sizes;   /* by call, then by free size */
    size_t totals;  /* for each of the stage's `free_parts`: its sum over the calls before each call, and over all */
    size_t buffers; /* by buffer of HANDED, KEPT or GRADIENT: where it starts, from the area's base */

    /* Going backward, `sums` come first. */
    size_t first_sum, sum_count;
    size_t seeds;  /* the addresses of the results' gradients: by result, then by row */
    size_t active; /* the rows that have any gradient */
    int32_t active_count;
    uint64_t wanted; /* pl_serves_* bits */
} pl_launch;

typedef struct {
    const pl_launch *launches;
    size_t first, end;
    const int64_t *index;
    size_t index_count;
    const pl_sum *sums;
    size_t sum_count;
    float epoch;
    pl_finiteness finiteness;
} pl_work;

/* Where a launch went wrong. */
typedef struct {
    size_t launch;
    int32_t row; /* or -1 */
    pl_ref op;   /* or PL_NO_REF, if it is the device's own trouble */
} pl_fault;

typedef struct pl_device pl_device;

typedef struct {
    /* Makes addresses below `size` valid, keeping what they hold. */
    bool (*reserve)(pl_device *device, int64_t size, pl_error *err);
    bool (*write)(pl_device *device, int64_t address, const float *values, size_t count, pl_error *err);
    /* Copies `count` runs, given as pairs of address and size, end to end into `values`. */
    bool (*read)(pl_device *device, const int64_t *runs, size_t count, float *values, pl_error *err);
    /* What the device wants to know about a stage, worked out once. It lives until it is released. */
    void *(*prepare)(pl_device *device, const pl_stage *stage, pl_error *err);
    void (*release)(pl_device *device, void *prepared);
    bool (*forward)(pl_device *device, const pl_work *work, pl_fault *fault, pl_error *err);
    /* Runs the launches that have active rows from last to first, and adds the parameters' share to `gradients`. */
    bool (*backward)(pl_device *device, const pl_work *work, pl_gradients *gradients, pl_fault *fault, pl_error *err);
    void (*weights_changed)(pl_device *device);
    void (*free)(pl_device *device);

    /* Only a device with its own copy of the weights has these. Given no `gradients`, its `backward` keeps them for
     * a step (see pl_engine_start_step), which leaves the checkpoint's weights and moments behind until `fetch`. */
    bool (*start_step)(pl_device *device, pl_checkpoint *checkpoint, int64_t examples, pl_error *err);
    bool (*finish_step)(pl_device *device, pl_error *err);
    bool (*fetch)(pl_device *device, pl_checkpoint *checkpoint, pl_error *err);

    /* Only a device that works while the host goes on has these. The first is `read`, but to an address. The second
     * starts on what has been asked so far, which may otherwise wait for a read. */
    bool (*copy)(pl_device *device, const int64_t *runs, size_t count, int64_t to, pl_error *err);
    void (*submit)(pl_device *device);
} pl_device_methods;

struct pl_device {
    const pl_device_methods *methods;
    pl_fault late_fault; /* such a device may find a fault of `forward` only when it reads, and then sets this */
};

static inline bool pl_index_fails(pl_error *err, double index, int64_t runs)
{
    if (!runs)
        return pl_fail(err, "the index %.9g is out of range: the axis is empty", index);
    return pl_fail(err, "the index %.9g is out of range: expected a whole number from 0 to %lld", index,
                   (long long)runs - 1);
}

/* The sum of a count over the launch's calls before `call`, which may be `rows`. */
static inline int64_t pl_count_before(const pl_launch *launch, const int64_t *index, pl_count count, int64_t call)
{
    int32_t part = launch->stage->free_part_of.at[count];
    int64_t sum = part < 0 ? call : index[launch->totals + (size_t)(part * ((int64_t)launch->rows + 1) + call)];
    return launch->stage->program.counts.at[count].constant * sum;
}

static inline int64_t pl_count_in(const pl_launch *launch, const int64_t *index, pl_count count, int64_t call)
{
    return pl_count_before(launch, index, count, call + 1) - pl_count_before(launch, index, count, call);
}

/* Where a call's share of a buffer in the engine's memory starts. */
static inline int64_t pl_buffer_address(const pl_launch *launch, const int64_t *index, int32_t buffer, int64_t call)
{
    const pl_buffer *stored = &launch->stage->buffers.at[buffer];
    return launch->base[stored->area] + index[launch->buffers + (size_t)buffer] +
           pl_count_before(launch, index, stored->floats, call);
}

#endif
