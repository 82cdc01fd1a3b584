/* Examples that were left out as bad. They travel beside the traces, in frames of their own that come before the next
 * good example, so that a server can answer every request. Tools that do not look for them see nothing. */
#ifndef PL_SKIPPED_H
#define PL_SKIPPED_H

#include "io/store/stream.h"

typedef struct {
    int64_t id;
    int64_t place; /* the examples before it, in the input or batch that it is missing from */
    pl_str cause;
} pl_skipped;

/* In order of place. All zeros is an empty list. */
typedef PL_VEC(pl_skipped) pl_skipped_list;

void pl_skipped_insert(pl_skipped_list *list, size_t position, pl_skipped skipped); /* copies the cause */
void pl_skipped_drop(pl_skipped_list *list, size_t count);                          /* the first so many */
void pl_skipped_free(pl_skipped_list *list);

/* Writes the list as a frame, unless it is empty, and empties it. */
bool pl_skipped_write(pl_skipped_list *list, pl_table_writer *writer, pl_error *err);
/* Appends those that the frame tells of, moved on by `shift` places. */
void pl_skipped_read(pl_skipped_list *list, const pl_table *frame, int64_t shift);

#endif
