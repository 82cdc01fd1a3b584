/* A launch as the CPU sees it: where each value of each row lies. */
#ifndef PL_CPU_FRAME_H
#define PL_CPU_FRAME_H

#include "device/device.h"

enum { PL_MOST_TILE_ROWS = 64 };

typedef struct {
    const pl_launch *launch;
    const pl_stage *stage;
    float *memory;
    const int64_t *index;
    const float *weights;
    const pl_param *params;
    float epoch;
    bool backward;
    int tile_rows;
    float *passing;       /* for the whole launch, by row; or for one thread's chunk, by position */
    int64_t passing_rows; /* it has room for this many */
    bool passing_by_position;
} pl_frame;

/* Some rows of a launch. */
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

void pl_locate_lookup(const pl_frame *frame, const pl_place *place, const pl_rows *rows, float **at);

/* Points `at` to the value's floats in each of the rows. */
static inline void pl_locate(const pl_frame *frame, pl_ref ref, const pl_rows *rows, float **at)
{
    const pl_launch *launch = frame->launch;
    const pl_place *place = &frame->stage->places.at[ref];
    int64_t stride = place->stride;
    int count = rows->count;
    float *first;
    bool by_position = true;
    switch (place->area) {
    case PL_AREA_ARGUMENT: {
        size_t feeds = frame->stage->feeds.count;
        size_t which = (size_t)place->index;
        const int64_t *addresses =
            frame->index + (which < feeds ? launch->arguments + which * (size_t)launch->rows
                                          : launch->seeds + (which - feeds) * (size_t)launch->rows);
        first = frame->memory + place->offset;
        for (int i = 0; i < count; i++)
            at[i] = first + addresses[rows->numbers[i]];
        return;
    }
    case PL_AREA_LOOKUP:
        pl_locate_lookup(frame, place, rows, at);
        return;
    case PL_AREA_CONSTANT:
        first = frame->stage->constants.at;
        break;
    case PL_AREA_PARAM:
        first = (float *)frame->weights + frame->params[place->index].offset;
        break;
    case PL_AREA_TILE:
        first = rows->tile + place->start * frame->tile_rows;
        break;
    case PL_AREA_PASSING:
        by_position = frame->passing_by_position;
        first = frame->passing + place->start * frame->passing_rows + (by_position ? rows->position * stride : 0);
        break;
    default:
        by_position = false;
        first = frame->memory + launch->base[place->area] + place->start * launch->rows;
    }
    first += place->offset;
    if (by_position)
        for (int i = 0; i < count; i++)
            at[i] = first + i * stride;
    else
        for (int i = 0; i < count; i++)
            at[i] = first + rows->numbers[i] * stride;
}

/* The launch's rows, or going backward its active ones, that are in the block. */
void pl_block_rows(const pl_frame *frame, int32_t block, pl_ints *rows);

#endif
