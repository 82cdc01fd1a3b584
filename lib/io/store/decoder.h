/* Reads the datasets of an HDF5 file as the columns of a table. */
#ifndef PL_DECODER_H
#define PL_DECODER_H

#include "io/store/catalog.h"
#include "io/store/stream.h"

typedef struct {
    pl_column schema; /* without data; `rows` counts those in the file */
    pl_dataset *values, *offsets;
    pl_longs starts, lengths; /* in place of `offsets`, where a group of someone else's has lengths */
} pl_stored_column;

/* Start it as its catalog says. */
typedef struct {
    pl_catalog catalog;
    PL_VEC(pl_stored_column) columns;
    size_t examples;
} pl_decoder;

/* Which part of the file to read. */
typedef struct {
    size_t first, count; /* examples */
    bool whole;          /* the WHOLE columns too */
    pl_place_rows *place;
    void *context;
} pl_portion;

/* Types and layouts are as the file declares them. Where it declares none, as in a file that Pleat did not write,
 * they are told from the datasets. */
bool pl_decoder_open(pl_decoder *decoder, pl_error *err);
/* Every dataset is a WHOLE column. */
bool pl_decoder_open_flat(pl_decoder *decoder, pl_error *err);
/* How many examples from `first` on make a frame of a convenient size, or -1. */
int64_t pl_decoder_frame_size(pl_decoder *decoder, size_t first, pl_error *err);
/* Replaces `frame`, and reuses its memory. */
bool pl_decoder_read(pl_decoder *decoder, const pl_portion *portion, pl_table *frame, pl_error *err);
void pl_decoder_close(pl_decoder *decoder);

#endif
