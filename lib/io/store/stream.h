/* Reads and writes tables: as one HDF5 file where the target is a regular file, and as checksummed frames elsewhere.
 * Only this folder knows HDF5. A path of NULL or "-" is standard input or output.
 *
 * Any number of threads may each use readers and writers of their own; they take turns inside HDF5. */
#ifndef PL_STREAM_H
#define PL_STREAM_H

#include "io/store/table.h"

#define PL_FORMAT_ATTRIBUTE "pleat_format"
#define PL_FORMAT_VERSION "1"

/* Every frame has a cost in HDF5 at each end, and much larger ones would fall out of the cache. */
enum { PL_FRAME_BYTES = 1 << 20 };

typedef struct pl_table_writer pl_table_writer;
typedef struct pl_table_reader pl_table_reader;

/* Refuses a terminal. Nothing is at `path`, and what was there is unharmed, until pl_table_writer_finish succeeds. */
pl_table_writer *pl_table_writer_open(const char *path, const pl_header *header, pl_error *err);
/* The same, but a pipe too gets one HDF5 file, when it is finished. */
pl_table_writer *pl_table_writer_open_packed(const char *path, const pl_header *header, pl_error *err);
/* Appends a frame; a pipe's reader can have it at once. A frame there is a whole HDF5 file, with a cost at each
 * end, so gather small ones while input is at hand. Columns may come and go: examples that lack one get zeros or
 * no rows, and a column that has no rows yet may still change its type and row shape. */
bool pl_table_writer_put(pl_table_writer *writer, const pl_table *frame, pl_error *err);
bool pl_table_writer_finish(pl_table_writer *writer, pl_error *err);
/* Without a successful finish, this discards a file, and tells a pipe's reader that the stream failed. */
void pl_table_writer_free(pl_table_writer *writer);

/* Takes a file, a stream, a stream that was saved, or a file that comes through a pipe. `kinds` lists those accepted,
 * separated by spaces, or is NULL for any; another kind is an error that names both. */
pl_table_reader *pl_table_reader_open(const char *path, const char *kinds, pl_error *err);
const pl_header *pl_table_reader_header(const pl_table_reader *reader);
const char *pl_table_reader_name(const pl_table_reader *reader); /* for messages */
/* Replaces `frame` by the next slice, about a megabyte of a file, with its offsets checked. Returns 1, 0 at a proper
 * end, or -1. A file's WHOLE columns all come with its first frame. Columns that the slice lacks are freed, so find
 * columns anew in each frame. A frame may have no examples. */
int pl_table_reader_next(pl_table_reader *reader, pl_table *frame, pl_error *err);
/* Appends all that is left to `table`. */
bool pl_table_reader_rest(pl_table_reader *reader, pl_table *table, pl_error *err);
/* Chooses where the rows of WHOLE columns go, so that weights are read with no copy. Call it before reading. `place`
 * sees each WHOLE column's name, type, row shape and number of rows, but no data, and returns PL_KEEP_ROWS for the
 * usual reading, PL_SKIP_ROWS to leave the column out, or (not for TEXT) memory with room for all of its rows, which
 * the frame's column then borrows. It is asked once for a file, and for each frame of a stream that has the column. To
 * write with no copy, see pl_column_lend. */
#define PL_KEEP_ROWS ((void *)0)
#define PL_SKIP_ROWS ((void *)1)
typedef void *pl_place_rows(const pl_column *column, void *context);
void pl_table_reader_place(pl_table_reader *reader, pl_place_rows *place, void *context);
/* Gives the slices of a file a multiple of this many examples, so that no batch of that size spans two. */
void pl_table_reader_round(pl_table_reader *reader, size_t multiple);
/* Whether the next read would wait for a live pipe. */
bool pl_table_reader_idle(pl_table_reader *reader);
/* Waits up to this long for a live pipe. True if the next read need not wait. */
bool pl_table_reader_wait(pl_table_reader *reader, double seconds);
/* The number of examples in a file, or -1 for a stream. */
int64_t pl_table_reader_examples(const pl_table_reader *reader);
/* Makes a stream a file, by copying it to an unnamed temporary one. Call it before reading. */
bool pl_table_reader_spool(pl_table_reader *reader, pl_error *err);
/* Files only: replaces `frame` by these examples, without the WHOLE columns. */
bool pl_table_reader_range(pl_table_reader *reader, int64_t first, int64_t count, pl_table *frame, pl_error *err);
void pl_table_reader_free(pl_table_reader *reader);

/* Any HDF5 file, whoever wrote it: each numeric or string dataset for which `wanted` is true (all, if it is NULL)
 * becomes a WHOLE column named by its path. Floats arrive as F32 and integers as I64; a value that does not fit is an
 * error. */
bool pl_hdf5_read(const char *path, bool (*wanted)(const char *name, void *context), void *context, pl_table *table,
                  pl_error *err);
/* Reads the values/offsets groups of any HDF5 file or Pleat stream, and its datasets with a row for each example, as
 * a table. */
pl_table_reader *pl_table_reader_open_foreign(const char *path, pl_error *err);

#endif
