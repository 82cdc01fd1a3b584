/* Writes one dataset, a few rows at a time, in chunks with checksums. */
#ifndef PL_DATASET_WRITER_H
#define PL_DATASET_WRITER_H

#include "io/store/container.h"

typedef struct pl_dataset_writer pl_dataset_writer;

/* The dataset takes the type and row shape of `like`. Nothing is in the file until a chunk is full. */
pl_dataset_writer *pl_dataset_writer_new(pl_container *container, const char *path, const pl_column *like);
/* Appends rows of a column that agrees with the writer's, or zeros or empty texts if `from` is NULL. */
bool pl_dataset_writer_append(pl_dataset_writer *writer, const pl_column *from, size_t first, size_t count,
                              pl_error *err);
/* Replaces the writer by one of a wider type, with the same rows; see pl_column_can_widen. */
bool pl_dataset_writer_widen(pl_dataset_writer **writer, const pl_column *like, pl_error *err);
bool pl_dataset_writer_finish(pl_dataset_writer *writer, pl_error *err);
void pl_dataset_writer_free(pl_dataset_writer *writer);

/* Writes all of a column's rows at once. Numbers get no checksum: this is for frames, which have their own. */
bool pl_write_dataset(pl_container *container, const char *path, const pl_column *column, pl_error *err);

#endif
