/* What the host asks of the card. Both compilers read this file.
 *
 * All work is a *command*: a function, its arguments, and a number of blocks of PL_GPU_THREADS threads that run it
 * without waiting for each other. A command may bring a *payload*, which is uploaded with it. */
#ifndef PL_GPU_ARGUMENTS_H
#define PL_GPU_ARGUMENTS_H

#include "model/weights/formulas.h"

#include <stdint.h>

/* The host sees a device address as a number, so it can neither follow one nor pass a pointer of its own. */
#ifdef __CUDACC_RTC__
#define PL_GPU(type) type *
#else
#define PL_GPU(type) uint64_t
#endif

enum {
    PL_WARP = 32,
    PL_GPU_THREADS = 256,
    PL_GPU_RESIDENT_BLOCKS = 2,        /* blocks of the persistent kernel on one multiprocessor, at most */
    PL_GPU_SHARED_BYTES = 48 << 10,    /* what every card gives a block */
    PL_GPU_SCRATCH_BYTES = 40 << 10,   /* the part of that which a command may use */
    PL_GPU_SMALL_SCRATCH_BYTES = 1024, /* and that the commands without tiles do use */
    PL_GPU_CHUNK = 4096,               /* floats that one block copies or updates */
    PL_GPU_LEAST_COLUMNS = 8,          /* of a vector's gradient, for one block: the least that memory gives at once */
    PL_GPU_LEAST_SIDE_BITS = 3,        /* a block makes a square tile of a product, with 8 to 64 results on a side */
    PL_GPU_MOST_SIDE_BITS = 6,
    PL_GPU_PANEL_BITS = 12,  /* and holds 4,096 floats of each factor at a time */
    PL_GPU_FIRST_RUN = 1024, /* words that the first pass of a sort puts in order */
    PL_GPU_MERGED_RUNS = 8,  /* that a later pass makes into one */
    PL_GPU_TILES = 4,        /* the area of the tiles that are too large for shared memory */
    PL_GPU_AREAS = 9,
};

/* A pl_count: `constant` times one of the stage's free parts, or alone if that is -1. */
typedef struct {
    int32_t part, constant;
} pl_gpu_count;

/* A pl_place. `start` is the number of an argument, which is in area 0, or of a buffer. A parameter's offset counts
 * from the first weight. */
typedef struct {
    int64_t start, stride, offset;
    pl_gpu_count floats; /* of a call's share of a buffer; else it is not free */
    int32_t area;        /* or -1 for no value */
    int32_t key, runs;   /* of a lookup; else the key is -1 */
} pl_gpu_place;

/* A pl_block. One without a condition (-1) has all the calls of its parent. */
typedef struct {
    int32_t parent, condition, when;
} pl_gpu_block;

/* The first failed check of the first call that has one. Each word is ~(call << 32 | what it names), so that zero means
 * none. */
typedef struct {
    unsigned long long position; /* of the operation in its pass */
    unsigned long long index, limit;
} pl_gpu_fault;

/* A pl_launch. */
typedef struct {
    PL_GPU(float) areas[PL_GPU_AREAS];
    PL_GPU(int64_t) index;
    PL_GPU(int64_t) arguments;
    PL_GPU(int64_t) seeds;
    PL_GPU(int64_t) keys;
    PL_GPU(int64_t) sizes;
    PL_GPU(int64_t) totals;
    PL_GPU(int64_t) buffers;
    PL_GPU(int64_t) active; /* or null, for all the calls */
    PL_GPU(pl_gpu_place) places;
    PL_GPU(pl_gpu_block) blocks;
    PL_GPU(pl_gpu_fault) fault;
    uint64_t wanted;
    int32_t calls, active_count, feeds, size_count;
    uint32_t
        before; /* calls of the launches whose faults are read with its own; for a sink, rows of earlier launches */
    float epoch;
} pl_gpu_frame;

/* Writes words from `from`, or else from the payload, or else all equal to `filler`. */
typedef struct {
    PL_GPU(uint32_t) to;
    PL_GPU(uint32_t) from;
    int64_t words;
    uint32_t filler;
} pl_gpu_copy;

typedef struct {
    int64_t from, to, size;
} pl_gpu_run;

/* The payload is `count` runs. As in the commands below, each goes to a team of `team` threads. */
typedef struct {
    PL_GPU(float) from;
    PL_GPU(float) to;
    int32_t count, team;
} pl_gpu_gather;

/* A list of calls starts with its length. Their order is not fixed, and no result depends on it. */
typedef struct {
    pl_gpu_frame frame;
    pl_gpu_block block;
    PL_GPU(int32_t) list;
} pl_gpu_listing;

/* Copies `size` floats of a value to or from a matrix. That has a line for each place in the list, or else each row. */
typedef struct {
    pl_gpu_frame frame;
    pl_gpu_place value;
    pl_gpu_count rows;
    PL_GPU(int32_t) list;
    PL_GPU(float) matrix;
    int64_t stride;
    int32_t size, inward;
} pl_gpu_exchange;

/* The shape of a weight, and how products with it are taken. */
typedef struct {
    int64_t input_stride, output_stride;
    int32_t inputs, outputs, runs; /* a row has `runs` runs of inputs */
    int32_t side_bits;             /* of a tile */
    int32_t dropped_bits;          /* of each factor's 23, by rounding */
} pl_gpu_matrix;

typedef struct {
    pl_gpu_frame frame;
    pl_gpu_place x, addend, y;
    pl_gpu_count rows;
    PL_GPU(int32_t) list; /* or null, for the rows that are active and in `block` */
    PL_GPU(float) weight;
    pl_gpu_matrix matrix;
    int32_t block;
} pl_gpu_product;

/* One call's share of an axis operation. Only the active calls are listed. */
typedef struct {
    int64_t first_float; /* of a prelude's input, among those of all calls */
    int32_t first_block, call;
    int32_t a, b, c, d;
} pl_gpu_lengths;

/* A CONTRACT or a prelude. The payload is `count` pl_gpu_lengths. */
typedef struct {
    pl_gpu_frame frame;
    PL_GPU(void) from; /* after the first pass of a sort */
    PL_GPU(void) to;   /* for a prelude */
    int32_t x, other, y, block, position;
    int32_t count;
    int32_t variant; /* the operation's `index`; for a sort, whether it is for TOP */
    int32_t run, side_bits;
} pl_gpu_axes;

/* A pl_sum, or the part of one from `offset` on. */
typedef struct {
    int64_t to, first;
    int32_t offset, size, count;
} pl_gpu_sum;

/* The terms of a seed that is a sum, as places in the index counted from the launch's seeds. A backward pass may start
 * with a payload of these, by result and then by active call. */
typedef struct {
    int32_t first, count;
} pl_gpu_terms;

/* The payload is `count` sums. */
typedef struct {
    PL_GPU(float) memory;
    PL_GPU(int64_t) index;
    int32_t count, team;
} pl_gpu_sums;

/* One pass of a merge sort of distinct words: it makes sorted runs of `run` words into longer ones. */
typedef struct {
    PL_GPU(uint64_t) from;
    PL_GPU(uint64_t) to;
    int32_t count, run;
} pl_gpu_sort;

/* What one row sends to a sink: null if it sends nothing. */
typedef struct {
    PL_GPU(float) x;
    PL_GPU(float) d; /* for an outer product, which has an entry for each run */
} pl_gpu_entry;

/* A *group* is the entries with one key, which add `size` floats at offset + key * size. */
typedef struct {
    PL_GPU(pl_gpu_entry) entries;
    PL_GPU(uint64_t) order; /* key << 32 | entry, sorted after it is listed; null if there are no keys */
    PL_GPU(float) gradient; /* of the parameter */
    PL_GPU(uint8_t) marks;  /* likewise: one for the whole of it, then one for each row */
    PL_GPU(float) packed;   /* the factors of an outer product: a line for each entry, with its x and then its d */
    int64_t packed_stride, packed_d;
    uint64_t serves;
    int64_t offset, size, keys;
    int64_t width; /* of the parameter's rows, or 0 if it is to be held whole */
    pl_gpu_count rows;
    pl_gpu_matrix matrix;             /* of an outer product */
    int32_t count, frames, groups;    /* there are at most so many groups */
    int32_t first_packed, end_packed; /* places in the order */
    int32_t columns;                  /* of a vector, for one block */
    int32_t block, x, d, key;         /* values, or -1 */
} pl_gpu_sink;

/* Up to PL_GPU_CHUNK floats of one parameter. As in a pl_gradient, rows that are not held take no step. */
typedef struct {
    int64_t offset;       /* among the weights */
    int64_t whole, row;   /* the marks of the parameter, and of the row where the chunk starts */
    uint32_t into, width; /* it starts this far into that row, which is this long */
    int32_t size;
    int32_t part; /* of the step, or -1 if it is frozen */
} pl_gpu_chunk;

/* An update's payload is each part's rate and weight decay. */
typedef struct {
    PL_GPU(pl_gpu_chunk) chunks;
    PL_GPU(uint8_t) marks;
    PL_GPU(float) gradients;
    PL_GPU(float) weights;
    PL_GPU(float) moments[2];
    PL_GPU(double) squares;     /* by chunk */
    PL_GPU(int32_t) overflowed; /* by part. If it is given, the update is a trial, and writes nothing else */
    pl_step_constants constants;
    int32_t formula;
} pl_gpu_step;

/* For cuBLAS, whose matrices go column by column: c = a b, or c += a b. */
typedef struct {
    PL_GPU(float) a;
    PL_GPU(float) b;
    PL_GPU(float) c;
    int32_t m, n, k, a_stride, b_stride, c_stride;
    int32_t flip_a, flip_b, adds;
} pl_gpu_gemm;

/* The functions that are the same for every model, with their arguments. */
/* clang-format off */
#define PL_GPU_FUNCTIONS(X)                                                                                   \
    X(copy_words, copy) X(copy_runs, gather) X(list_calls, listing) X(exchange, exchange) X(sums, sums)       \
    X(product, product) X(contract, axes) X(sort_axis, axes) X(scan_axis, axes)                               \
    X(list_entries, sink) X(merge_runs, sort) X(pack_entries, sink) X(sink_outer, sink) X(sink_columns, sink) \
    X(clear_gradients, step) X(measure, step) X(update, step)
/* clang-format on */
#define PL_AS_GPU_FUNCTION(name, arguments) PL_GPU_##name,
typedef enum { PL_GPU_FUNCTIONS(PL_AS_GPU_FUNCTION) PL_GPU_FUNCTION_COUNT } pl_gpu_function;

typedef struct {
    int32_t function; /* from PL_GPU_FUNCTION_COUNT on, a generated one, which takes a frame */
    int32_t blocks;
    int64_t wave; /* a command waits for those of earlier waves, and no others */
    PL_GPU(void) payload;
    union {
        pl_gpu_frame frame;
        pl_gpu_copy copy;
        pl_gpu_gather gather;
        pl_gpu_listing listing;
        pl_gpu_exchange exchange;
        pl_gpu_product product;
        pl_gpu_axes axes;
        pl_gpu_sums sums;
        pl_gpu_sort sort;
        pl_gpu_sink sink;
        pl_gpu_step step;
        pl_gpu_gemm gemm;
    };
} pl_gpu_command;

/* Every kernel's argument. Only the persistent one takes more than one command. */
typedef struct {
    PL_GPU(pl_gpu_command) commands;
    PL_GPU(unsigned) arrivals; /* at its barriers, from 0 */
    int32_t count;
} pl_gpu_list;

#endif
