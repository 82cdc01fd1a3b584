/* A launch as the CPU sees it: where each value of each row lies. */
#ifndef PL_CPU_ENV_H
#define PL_CPU_ENV_H

#include "engine/cpu/packing.h"
#include "engine/device/device.h"

enum { PL_MOST_TILE_ROWS = 64 };

/* What a tile wants to know about an operation, worked out once. */
typedef struct {
    pl_packed *packed; /* a PRODUCT's weight */
    bool from_the_end; /* it alternates, so that a pass over that starts on what the last one left in cache */
    int32_t offsets;   /* where the stage's `offsets` has the first PL_MOST_TILE_ROWS multiples of its value's stride */
    uint8_t scalars;   /* a bit for each input of one float that is to be broadcast */
    uint8_t distant;   /* a bit for each input, and PL_OWN_VALUE, that is first met here and may be out of cache */
    pl_pieces pieces;
    bool by_outer;   /* its pieces are those of its first length, a */
    bool reads_list; /* its first input is a listed argument */
    bool flat;       /* its inputs and its value have their rows end to end, but for scalars that all rows share */
} pl_op_info;
enum { PL_OWN_VALUE = 3 };

typedef struct {
    bool accumulates, multiplies, needs_scratch; /* one of its operations does */
} pl_phase_info;

typedef struct {
    const pl_stage *stage;
    PL_VEC(pl_op_info) ops;       /* by operation */
    PL_VEC(pl_phase_info) phases; /* the forward pass's, and then the backward one's */
    pl_longs offsets;             /* they start with those of stride 0 */
    pl_ints launches;             /* those of the backward pass at hand whose sinks are waiting */
    int tile_rows;
} pl_cpu_stage;

/* Fills in all but `packed`. */
void pl_cpu_stage_init(pl_cpu_stage *prepared, const pl_stage *stage);
void pl_cpu_stage_free(pl_cpu_stage *prepared);

enum { PL_AXIS_INPUTS = 4 };

/* An axis operation on one call. */
typedef struct {
    const pl_op *op;
    int64_t a, b, c, d, table, start;
    bool by_outer;           /* its pieces are those of a */
    uint8_t same_everywhere; /* a bit for each input that is a single number */
    const float *in[PL_AXIS_INPUTS];
    const int64_t *items; /* if the first is a list, each item's place from it */
    int64_t places_known; /* how many places may be read, to fetch their rows early */
    float *out;
    void *scratch;
} pl_axis_job;

/* An operation of a phase with pieces, on one call. */
typedef struct {
    pl_ref ref;
    bool planned; /* it has a job: it is an axis operation, or a MAP on rows that lie end to end */
    int64_t each; /* of its own pieces in one of the phase's */
    pl_axis_job job;
    int64_t shifts[PL_AXIS_INPUTS + 1]; /* for its inputs and then its value: a piece's floats, if it is in the tile */
} pl_bound_op;

typedef struct {
    const pl_launch *launch;
    const pl_cpu_stage *prepared;
    const pl_stage *stage;
    float *memory;
    const int64_t *index;
    const float *weights;
    const pl_param *params;
    float epoch;
    bool backward;
    float *passing;       /* for the whole launch, by row; or for one thread's chunk, by position */
    int64_t passing_rows; /* it has room for this many */
    bool passing_by_position;
    pl_finiteness finiteness;

    /* A thread's own. Passing buffers and those of a tile hold only some rows, so each is given as where it would start
     * if it had all those of the launch, or of the call. */
    float **buffers;
    int64_t *shares; /* by buffer of the tile: the floats of a piece */
    pl_bound_op *bound_ops;
    float *scratch; /* for a tile of pieces, and for axis operations */
} pl_env;

/* Some rows of a launch, ascending. */
typedef struct {
    const int32_t *numbers;
    int count;
    int position; /* of the first one in its chunk */
    float *tile;
    int following; /* rows in the next tile, whose numbers come after these */
    int in_tile;   /* the first one's place in the tile */
} pl_rows;

static inline pl_rows pl_one_of(const pl_rows *rows, int which)
{
    return (pl_rows){rows->numbers + which, 1, rows->position + which, rows->tile, 0, rows->in_tile + which};
}

/* An index that is not below `limit`, unless that is one of these. */
enum { PL_NOT_FINITE = -1, PL_NOT_AS_REQUIRED = -2 };
typedef struct {
    pl_ref op;
    int32_t row;
    double number;
    int64_t limit;
    bool gathered; /* by the gather that `op` has absorbed */
} pl_bad_value;

static inline int64_t pl_env_count(const pl_env *env, pl_count count, int32_t call)
{
    int32_t part = env->stage->free_part_of.at[count];
    int64_t constant = env->stage->program.counts.at[count].constant;
    if (part < 0)
        return constant;
    const int64_t *total = env->index + env->launch->totals + part * ((int64_t)env->launch->rows + 1) + call;
    return constant * (total[1] - total[0]);
}

static inline pl_phase_info pl_info_of_phase(const pl_env *env, const pl_pass *pass, const pl_phase *phase)
{
    size_t before = pass == &env->stage->backward ? env->stage->forward.phases.count : 0;
    return env->prepared->phases.at[before + (size_t)(phase - pass->phases.at)];
}

/* How many of `left` pieces a tile takes, if each has so many floats there. It fits the first-level cache, but a
 * product needs enough rows to repay reading its other factor. Fewer `left` never give more, so that memory reserved
 * for a whole call serves any part of it. */
static inline int64_t pl_tile_pieces(pl_phase_info phase, int64_t floats, int64_t left)
{
    enum { TILE_FLOATS = 4096, ROWS_OF_A_PRODUCT = 12, ROWS_TO_ACCUMULATE = 48, LARGEST = 1 << 20 };
    int64_t least = !phase.multiplies ? 1 : phase.accumulates ? ROWS_TO_ACCUMULATE : ROWS_OF_A_PRODUCT;
    if (floats * left <= TILE_FLOATS / 2)
        return left;
    least = PL_MAX(1, PL_MIN(least, LARGEST / floats));
    return PL_MIN(left, PL_MAX(TILE_FLOATS / floats / least, 1) * least);
}

static inline bool pl_env_skips(const pl_env *env, pl_ref ref)
{
    return env->backward && !(env->stage->serves.at[ref] & env->launch->wanted);
}

/* Which of `runs` runs the number names, or -1. */
static inline int64_t pl_run_named(float number, int64_t runs)
{
    return number >= 0 && number < (float)runs && number == (float)(int64_t)number ? (int64_t)number : -1;
}

/* A value in the rows of a tile. */
typedef struct {
    float *first;
    const int64_t *offsets;
} pl_view;

static inline float *pl_row_of(pl_view view, int row)
{
    return view.first + view.offsets[row];
}

static inline bool pl_rows_adjacent(const pl_rows *rows)
{
    return rows->numbers[rows->count - 1] - rows->numbers[0] == rows->count - 1;
}

pl_view pl_view_of_lookup(const pl_env *env, const pl_place *place, const pl_rows *rows, int64_t *spare);

/* For 1 to PL_MOST_TILE_ROWS rows. Offsets that are not at hand, as those of adjacent rows are, go to `spare`. */
__attribute__((always_inline)) static inline pl_view pl_view_of(const pl_env *env, pl_ref ref, const pl_rows *rows,
                                                                int64_t *spare)
{
    const pl_launch *launch = env->launch;
    const pl_place *place = &env->stage->places.at[ref];
    const int64_t *offsets = env->prepared->offsets.at + env->prepared->ops.at[ref].offsets;
    float *first;
    switch (place->area) {
    case PL_AREA_TILE:
        return (pl_view){rows->tile + place->start * env->prepared->tile_rows + place->offset, offsets + rows->in_tile};
    case PL_AREA_CONSTANT:
        return (pl_view){env->stage->constants.at + place->offset, offsets};
    case PL_AREA_PARAM:
        return (pl_view){(float *)env->weights + env->params[place->index].offset + place->offset, offsets};
    case PL_AREA_LOOKUP:
        return pl_view_of_lookup(env, place, rows, spare);
    case PL_AREA_ARGUMENT: {
        size_t feeds = env->stage->feeds.count;
        size_t which = (size_t)place->index;
        const int64_t *addresses =
            env->index + (which < feeds ? launch->arguments + which * (size_t)launch->rows
                                        : launch->seeds + (which - feeds) * (size_t)launch->rows);
        if (pl_rows_adjacent(rows))
            return (pl_view){env->memory + place->offset, addresses + rows->numbers[0]};
        for (int i = 0; i < rows->count; i++)
            spare[i] = addresses[rows->numbers[i]];
        return (pl_view){env->memory + place->offset, spare};
    }
    case PL_AREA_PASSING:
        first = env->passing + place->start * env->passing_rows + place->offset;
        if (env->passing_by_position)
            return (pl_view){first + rows->position * place->stride, offsets};
        break;
    default:
        first = env->memory + launch->base[place->area] + place->start * launch->rows + place->offset;
    }
    if (pl_rows_adjacent(rows))
        return (pl_view){first + rows->numbers[0] * place->stride, offsets};
    for (int i = 0; i < rows->count; i++)
        spare[i] = rows->numbers[i] * place->stride;
    return (pl_view){first, spare};
}

/* Where one call's value starts. Unless it is a lookup with rows, its row r is r strides further on. */
__attribute__((always_inline)) static inline float *pl_start_of(const pl_env *env, pl_ref ref, const pl_rows *call)
{
    const pl_place *place = &env->stage->places.at[ref];
    int64_t spare;
    if (!env->stage->program.ops.at[ref].rows || place->area < PL_AREA_TILE)
        return pl_row_of(pl_view_of(env, ref, call, &spare), 0);
    if (place->area == PL_AREA_TILE)
        return env->buffers[place->index] + place->offset;
    if (place->area > PL_AREA_PASSING)
        return env->memory + pl_buffer_address(env->launch, env->index, place->index, *call->numbers) + place->offset;
    pl_count floats = env->stage->buffers.at[place->index].floats;
    return env->buffers[place->index] + pl_count_before(env->launch, env->index, floats, *call->numbers) +
           place->offset;
}

/* Up to PL_MOST_TILE_ROWS of one call's rows. A value that has none is the same in each. */
pl_view pl_view_of_rows(const pl_env *env, pl_ref ref, const pl_rows *call, int64_t first, int count, int64_t *spare);
/* Points `at` to any number of them. */
void pl_locate_rows(const pl_env *env, pl_ref ref, const pl_rows *call, int64_t first, int64_t count, float **at);

/* Points `at` to the floats, in any number of rows, of a value that outlives a tile. */
void pl_locate(const pl_env *env, pl_ref ref, const pl_rows *rows, float **at);

/* The launch's rows, or going backward its active ones, that are in the block. */
void pl_block_rows(const pl_env *env, int32_t block, pl_ints *rows);

#endif
