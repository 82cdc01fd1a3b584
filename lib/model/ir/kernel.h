/* A kernel is a program made ready to run: split into stages, differentiated, fused, and with a place for each value.
 * Nothing here is particular to a device. */
#ifndef PL_KERNEL_H
#define PL_KERNEL_H

#include "model/ir/program.h"

/* Where a value lives. The areas from TILE on are in order of lifetime. */
typedef enum {
    PL_AREA_ARGUMENT, /* wherever the launch's index list says */
    PL_AREA_CONSTANT, /* among the stage's constants */
    PL_AREA_PARAM,
    PL_AREA_LOOKUP,   /* in a parameter, at the run that the value `key` names */
    PL_AREA_TILE,     /* within one phase, for the few rows in cache */
    PL_AREA_PASSING,  /* until the launch ends */
    PL_AREA_HANDED,   /* until the later stages of the forward pass have read it */
    PL_AREA_GRADIENT, /* until the backward pass ends */
    PL_AREA_KEPT,     /* until the batch ends */
    PL_AREA_COUNT
} pl_area;

enum { PL_ALIGNMENT = 16 }; /* floats; rows at least this wide start on a cache line */

static inline int64_t pl_row_stride(int64_t size)
{
    return size < PL_ALIGNMENT ? size : PL_ROUND_UP(size, PL_ALIGNMENT);
}

/* In an area for n calls, call c's value is at start * n + c * stride + offset. A value with rows has a buffer instead,
 * or is an argument; its row r is r * stride + offset from where the call's share of that starts. */
typedef struct {
    pl_area area;
    int32_t index; /* the argument, the parameter or the buffer */
    int64_t start, stride, offset;
    pl_ref key;
    int32_t runs; /* LOOKUP: there are this many, `stride` apart */
} pl_place;

/* Memory for a value with rows, which holds those of all the calls end to end. In a tile it holds a few pieces. */
typedef struct {
    pl_area area;
    pl_count floats; /* for a call */
} pl_buffer;

/* What one piece of a phase takes of a buffer in the tile. */
typedef struct {
    int32_t buffer;
    pl_count floats;
} pl_tile_share;

/* How an operation falls into `outer` times `inner` equal pieces, in the order of memory. */
typedef struct {
    pl_count outer, inner;
    unsigned whole;   /* a bit for each of the first two inputs of which a piece may read any part */
    bool accumulates; /* a piece may add to any part of the value */
} pl_pieces;
pl_pieces pl_op_pieces(const pl_program *program, const pl_op *op);

/* A run of operations on the calls of one block: either one `wide` operation, which wants all its rows at once, or any
 * number of others, which can go a tile at a time. A tile has a few calls or, if `pieces` is free, a few of that many
 * pieces of one call. */
typedef struct {
    int32_t block;
    int32_t first, count; /* in the pass's `ops`. What is cheap to make again may be in several phases */
    bool wide, alone;
    pl_count pieces;
    int32_t first_share, share_count; /* in the stage's `tile_shares` */
    int64_t cost; /* roughly the multiply-adds that a call's time is worth, besides the pass's `counted_costs` */
} pl_phase;

typedef struct {
    int32_t phase;
    pl_count cost;
} pl_counted_cost;

typedef struct {
    pl_ints ops;
    PL_VEC(pl_phase) phases;
    int64_t cost;
    PL_VEC(pl_counted_cost) counted_costs;
    int64_t weights; /* floats that its products read */
    bool by_rows;    /* any calls can go through all the phases without waiting for the others */
} pl_pass;

/* Where a stage's argument comes from: result `index` of an earlier stage, or the call's operand if `stage` is -1. */
typedef struct {
    int32_t stage, index;
} pl_feed;

typedef struct {
    pl_program program; /* its arguments are the feeds, then the gradients of its results */
    PL_VEC(pl_feed) feeds;
    bool mergeable; /* equal arguments may share one row */
    bool draws;
    pl_ref first_backward;   /* the operations from here on are the backward pass */
    pl_ints feed_gradients;  /* PL_NO_REF where none flows */
    uint64_t factored;       /* a bit for each feed whose gradient is given by its factors */
    uint64_t same_for_items; /* a bit for each listed feed whose gradient is that of one item, and holds for all */
    pl_ints sinks;           /* SINK and SINK_OUTER operations, which wait for the end of the backward pass */
    bool holds_seeds;        /* a sink or a feed's gradient reads a result's gradient after the launch */
    pl_pass forward, backward;
    PL_VEC(pl_place) places; /* by operation */
    PL_VEC(uint64_t) serves; /* by operation: the pl_serves_* bits of the gradients that need it */
    PL_VEC(float) constants;
    int64_t width[PL_AREA_COUNT]; /* floats for each call */
    PL_VEC(pl_buffer) buffers;
    PL_VEC(pl_tile_share) tile_shares;
    bool listed;        /* its feeds are lists, of as many operands as free size 0 says */
    pl_ints free_parts; /* the counts that are a product of free lengths alone, and that the others are multiples of */
    pl_ints free_part_of; /* by count: its place among those, or -1 if it is fixed */
} pl_stage;

/* The gradient of a matrix that multiplies vectors is a sum of outer products, and far larger than their factors. In
 * factored form it is its height and its number of terms, and then each term's column and row. */
enum { PL_FACTORS_HEIGHT, PL_FACTORS_TERMS, PL_FACTORS_HEAD, PL_SMALLEST_FACTORED = 256 };

/* Several feeds, or several sinks, may share the last bit. */
static inline uint64_t pl_serves_feed(size_t feed)
{
    return (uint64_t)1 << PL_MIN(feed, 31);
}

static inline uint64_t pl_serves_sink(size_t sink)
{
    return (uint64_t)1 << (32 + PL_MIN(sink, 31));
}

static inline int32_t pl_sink_param(const pl_op *sink)
{
    return sink->code == PL_OP_SINK ? sink->index : (int32_t)sink->weight.param;
}

/* The last stage is the body, which gives the call's results. Each one before it holds products that need only some of
 * the operands, and so can run early, in larger steps, and once for equal operands. */
typedef PL_VEC(pl_stage) pl_kernel;

enum { PL_ALL_RULES = -1, PL_NO_RULES = -2 };

typedef struct {
    bool backward;              /* the forward pass computes the same bits either way */
    const bool *differentiable; /* by argument */
    int32_t rules;              /* for finding a wrong grad clause: obey only this cell's, or all, or none */
    bool stores_axes; /* axis operations read only stored values, and a phase's operations have the same rows */
    bool factors;     /* gradients may be factored */
} pl_kernel_options;

void pl_kernel_build(pl_kernel *kernel, const pl_program *program, const pl_kernel_options *options);
void pl_kernel_free(pl_kernel *kernel);

#endif
