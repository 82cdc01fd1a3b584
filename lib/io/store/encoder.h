/* Lays tables out as HDF5 datasets. */
#ifndef PL_ENCODER_H
#define PL_ENCODER_H

#include "io/store/container.h"

/* Makes `image` a small HDF5 file, for a stream. Either the header or the table may be NULL. */
bool pl_encode_image(pl_bytes *image, const pl_header *header, const pl_table *table, pl_error *err);

/* Joins frames into one file, whose bytes do not depend on where the frames were cut. */
typedef struct pl_encoder pl_encoder;

pl_encoder *pl_encoder_new(int fd, const pl_header *header, pl_error *err);
bool pl_encoder_put(pl_encoder *encoder, const pl_table *frame, pl_error *err);
bool pl_encoder_finish(pl_encoder *encoder, pl_error *err);
void pl_encoder_free(pl_encoder *encoder);

#endif
