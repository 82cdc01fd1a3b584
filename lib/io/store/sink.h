/* Writes one dataset, a few rows at a time, in chunks with checksums. */
#ifndef PL_SINK_H
#define PL_SINK_H

#include "io/store/container.h"

typedef struct pl_sink pl_sink;

/* The dataset takes the type and row shape of `like`. Nothing is in the file until a chunk is full. */
pl_sink *pl_sink_new(pl_container *container, const char *path, const pl_column *like);
/* Appends rows of a column that agrees with the sink's, or zeros or empty texts if `from` is NULL. */
bool pl_sink_append(pl_sink *sink, const pl_column *from, size_t first, size_t count, pl_error *err);
/* Replaces the sink by one of a wider type, with the same rows; see pl_column_can_widen. */
bool pl_sink_widen(pl_sink **sink, const pl_column *like, pl_error *err);
bool pl_sink_finish(pl_sink *sink, pl_error *err);
void pl_sink_free(pl_sink *sink);

/* Writes all of a column's rows at once. Numbers get no checksum: this is for frames, which have their own. */
bool pl_write_dataset(pl_container *container, const char *path, const pl_column *column, pl_error *err);

#endif
