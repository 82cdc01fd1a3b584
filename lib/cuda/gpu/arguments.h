/* What the host passes to the kernels. Both compilers read this file; each kernel takes one of these structures. */
#ifndef PL_GPU_ARGUMENTS_H
#define PL_GPU_ARGUMENTS_H

#include "weights/formulas.h"

#include <stdint.h>

/* The host sees a device address as a number, so it can neither follow one nor pass a pointer of its own. */
#ifdef __CUDACC_RTC__
#define PL_GPU(type) type *
#else
#define PL_GPU(type) uint64_t
#endif

enum {
    PL_WARP = 32,
    PL_GPU_THREADS = 128, /* in a block, but for products */
    PL_GPU_TILE = 32,     /* a block makes this many rows and columns of a product */
    PL_GPU_TILE_THREADS = 64,
    PL_GPU_CHUNK = 4096, /* floats of a gradient for one block */
    PL_GPU_AREAS = 9,
};

/* A pl_place. An argument is in area 0, with its number as `start`; a parameter's offset counts from the first weight.
 */
typedef struct {
    int64_t start, stride, offset;
    int32_t area;
    int32_t key, runs; /* of a lookup; else the key is -1 */
} pl_gpu_place;

/* A pl_block. One without a condition (-1) has all the rows of its parent. */
typedef struct {
    int32_t parent, condition, when;
} pl_gpu_block;

/* The first row with a bad index. Both words have that row in their upper half, and all ones if there is none. */
typedef struct {
    unsigned long long index, op;
} pl_gpu_fault;

/* One launch of a stage. */
typedef struct {
    PL_GPU(float) areas[PL_GPU_AREAS];
    PL_GPU(int64_t) arguments;
    PL_GPU(int64_t) seeds;
    PL_GPU(int64_t) keys;
    PL_GPU(int64_t) active; /* or null, for all the rows */
    PL_GPU(pl_gpu_place) places;
    PL_GPU(pl_gpu_block) blocks;
    PL_GPU(pl_gpu_fault) fault;
    uint64_t wanted;
    int32_t rows, count, feeds; /* `count` rows are active */
    uint32_t rows_before;       /* in the launches that ran before this one, or that share its sinks' entries */
    float epoch;
} pl_gpu_frame;

/* A list of rows starts with its length. Their order is not fixed, and no result depends on it. */
typedef struct {
    pl_gpu_frame frame;
    pl_gpu_block block;
    PL_GPU(int32_t) list;
} pl_gpu_listing;

typedef struct {
    pl_gpu_frame frame;
    PL_GPU(int32_t) list; /* or null, for the active rows */
    PL_GPU(float) weight;
    int64_t input_stride, output_stride;
    int32_t inputs, outputs, runs;
    int32_t x, addend, y; /* the addend may be -1 */
} pl_gpu_product;

/* Copies part of a value, for the listed rows, to or from `flat`. */
typedef struct {
    pl_gpu_frame frame;
    PL_GPU(int32_t) list;
    PL_GPU(float) flat;
    int64_t offset, size;
    int32_t value, inward;
} pl_gpu_exchange;

typedef struct {
    int64_t from, to, size;
} pl_gpu_run;

typedef struct {
    PL_GPU(pl_gpu_run) runs;
    PL_GPU(float) from;
    PL_GPU(float) to;
} pl_gpu_gather;

/* A pl_sum. */
typedef struct {
    int64_t to, size, first, count;
} pl_gpu_sum;

typedef struct {
    PL_GPU(pl_gpu_sum) sums;
    PL_GPU(float) memory;
    PL_GPU(int64_t) index;
} pl_gpu_sums;

typedef struct {
    PL_GPU(float) memory;
    PL_GPU(float) results;
    PL_GPU(float) gradients;
    PL_GPU(int64_t) items;
    PL_GPU(int64_t) starts;
    PL_GPU(int64_t) seeds;
    PL_GPU(int64_t) active; /* null going forward */
    PL_GPU(int32_t) best;   /* scratch: `top` for each row */
    int64_t size, stride, top;
} pl_gpu_segment;

/* A parameter, and which of its gradient is held. As in a pl_gradient, rows that are not held take no step. */
typedef struct {
    int64_t offset, size, width;
    int64_t first_mark;  /* its marks: one for the whole of it, then one for each row */
    int64_t first_chunk; /* the chunks of all the parameters are numbered through */
} pl_gpu_param;

/* What one row sends to a sink. */
typedef struct {
    PL_GPU(float) x;
    PL_GPU(float) d; /* for an outer product */
    int64_t key;     /* -1 if the row sends nothing */
} pl_gpu_entry;

typedef struct {
    PL_GPU(pl_gpu_frame) frames;
    PL_GPU(pl_gpu_entry) entries;
    PL_GPU(float) gradient; /* of the parameter */
    PL_GPU(uint8_t) marks;  /* likewise */
    uint64_t serves;
    int64_t count;                       /* of entries */
    int64_t offset, size, keys;          /* an entry adds `size` floats at offset + key * size */
    int64_t width;                       /* of the parameter's rows, or 0 if it is to be held whole */
    int64_t input_stride, output_stride; /* of an outer product */
    int32_t inputs, outputs, runs;       /* likewise; a row has an entry for each run */
    int32_t block, x, d, key;            /* values, or -1 */
} pl_gpu_sink;

typedef struct {
    double squares;
    float rate; /* negative if the parameter is frozen */
    int32_t overflowed;
} pl_gpu_verdict;

typedef struct {
    PL_GPU(pl_gpu_param) params;
    PL_GPU(int32_t) owners;          /* by chunk: its parameter */
    PL_GPU(double) squares;          /* by chunk */
    PL_GPU(pl_gpu_verdict) verdicts; /* by parameter */
    PL_GPU(uint8_t) marks;
    PL_GPU(float) gradients;
    PL_GPU(float) weights;
    PL_GPU(float) moments[2];
    pl_step_constants constants;
    int32_t formula, trial;
} pl_gpu_step;

#endif
