/* A header as attributes of a file's root. A note that is too long for one is a dataset of one string. */
#ifndef PL_NOTES_H
#define PL_NOTES_H

#include "io/store/container.h"

#define PL_LONG_NOTES "notes" /* the group of those datasets */
/* The store's own note has a line "LAYOUT TYPE NAME" for each column. It outlives a dataset that someone replaces. */
#define PL_COLUMNS_NOTE "columns"

bool pl_notes_write(pl_container *container, const pl_header *header, pl_error *err);
/* Reads the attributes that hold one string or one integer. The long notes are found with the other datasets. */
bool pl_notes_read(pl_container *container, pl_header *header, pl_error *err);

void pl_put_column_line(pl_bytes *out, const pl_column *column);
/* Adds an empty column to `table` for each line. */
bool pl_parse_column_lines(const char *lines, pl_table *table, pl_error *err);

#endif
