/* A launch as the CPU sees it: where each value of each row lies. */
#ifndef PL_CPU_FRAME_H
#define PL_CPU_FRAME_H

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
    bool flat;         /* its inputs and its value have their rows end to end, but for scalars that all rows share */
} pl_op_notes;
enum { PL_OWN_VALUE = 3 };

typedef struct {
    const pl_stage *stage;
    PL_VEC(pl_op_notes) notes; /* by operation */
    pl_longs offsets;
    pl_ints launches; /* those of the backward pass at hand whose sinks are waiting */
    int tile_rows;
} pl_cpu_stage;

/* Fills in all but `packed`. */
void pl_cpu_stage_init(pl_cpu_stage *prepared, const pl_stage *stage);
void pl_cpu_stage_free(pl_cpu_stage *prepared);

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
} pl_frame;

/* Some rows of a launch, ascending. */
typedef struct {
    const int32_t *numbers;
    int count;
    int position; /* of the first one in its chunk */
    float *tile;
    int following; /* rows in the next tile, whose numbers come after these */
} pl_rows;

typedef struct {
    pl_ref op;
    int32_t row;
    float index;
    int64_t runs;
} pl_bad_index;

static inline bool pl_frame_skips(const pl_frame *frame, pl_ref ref)
{
    return frame->backward && !(frame->stage->serves.at[ref] & frame->launch->wanted);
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

pl_view pl_view_of_lookup(const pl_frame *frame, const pl_place *place, const pl_rows *rows, int64_t *spare);

/* For 1 to PL_MOST_TILE_ROWS rows. Offsets that are not at hand, as those of adjacent rows are, go to `spare`. */
__attribute__((always_inline)) static inline pl_view pl_view_of(const pl_frame *frame, pl_ref ref, const pl_rows *rows,
                                                                int64_t *spare)
{
    const pl_launch *launch = frame->launch;
    const pl_place *place = &frame->stage->places.at[ref];
    const int64_t *offsets = frame->prepared->offsets.at + frame->prepared->notes.at[ref].offsets;
    float *first;
    switch (place->area) {
    case PL_AREA_TILE:
        return (pl_view){rows->tile + place->start * frame->prepared->tile_rows + place->offset, offsets};
    case PL_AREA_CONSTANT:
        return (pl_view){frame->stage->constants.at + place->offset, offsets};
    case PL_AREA_PARAM:
        return (pl_view){(float *)frame->weights + frame->params[place->index].offset + place->offset, offsets};
    case PL_AREA_LOOKUP:
        return pl_view_of_lookup(frame, place, rows, spare);
    case PL_AREA_ARGUMENT: {
        size_t feeds = frame->stage->feeds.count;
        size_t which = (size_t)place->index;
        const int64_t *addresses =
            frame->index + (which < feeds ? launch->arguments + which * (size_t)launch->rows
                                          : launch->seeds + (which - feeds) * (size_t)launch->rows);
        if (pl_rows_adjacent(rows))
            return (pl_view){frame->memory + place->offset, addresses + rows->numbers[0]};
        for (int i = 0; i < rows->count; i++)
            spare[i] = addresses[rows->numbers[i]];
        return (pl_view){frame->memory + place->offset, spare};
    }
    case PL_AREA_PASSING:
        first = frame->passing + place->start * frame->passing_rows + place->offset;
        if (frame->passing_by_position)
            return (pl_view){first + rows->position * place->stride, offsets};
        break;
    default:
        first = frame->memory + launch->base[place->area] + place->start * launch->rows + place->offset;
    }
    if (pl_rows_adjacent(rows))
        return (pl_view){first + rows->numbers[0] * place->stride, offsets};
    for (int i = 0; i < rows->count; i++)
        spare[i] = rows->numbers[i] * place->stride;
    return (pl_view){first, spare};
}

/* Points `at` to the floats, in any number of rows, of a value that outlives a tile. */
void pl_locate(const pl_frame *frame, pl_ref ref, const pl_rows *rows, float **at);

/* The launch's rows, or going backward its active ones, that are in the block. */
void pl_block_rows(const pl_frame *frame, int32_t block, pl_ints *rows);

#endif
