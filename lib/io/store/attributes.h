/* A header as attributes of a file's root. One that is too long for that is a dataset of one string. */
#ifndef PL_ATTRIBUTES_H
#define PL_ATTRIBUTES_H

#include "io/store/container.h"

#define PL_LONG_ATTRIBUTES "notes" /* the group of those datasets */
/* The store's own attribute has a line "LAYOUT TYPE NAME" for each column. So a dataset that someone
 * replaces is still read in its declared type. */
#define PL_COLUMNS_ATTRIBUTE "columns"

bool pl_attributes_write(pl_container *container, const pl_header *header, pl_error *err);
/* Reads the attributes that hold one string or one integer. The long attributes are found with the other datasets. */
bool pl_attributes_read(pl_container *container, pl_header *header, pl_error *err);

void pl_put_column_line(pl_bytes *out, const pl_column *column);
/* Adds an empty column to `table` for each line. */
bool pl_parse_column_lines(const char *lines, pl_table *table, pl_error *err);

#endif
