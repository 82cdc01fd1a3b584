/* A table as one array of bytes, for frames. HDF5 takes long over each dataset, and most integers of traces fit in a
 * byte, so this saves 30% of the instructions of `schedule` in a pipeline. pleat-files(5) has the layout. */
#ifndef PL_BUNDLE_H
#define PL_BUNDLE_H

#include "io/store/table.h"

#define PL_BUNDLE_COLUMN "pleat_bundle"

/* Whether all of a table's columns hold numbers, by example. */
bool pl_can_bundle(const pl_table *table);
/* Replaces `bundle` by a table whose only column is PL_BUNDLE_COLUMN. */
bool pl_bundle(pl_table *bundle, const pl_table *table, pl_error *err);
/* Takes that column's bytes. Replaces `table`, and reuses its memory. It trusts nothing. */
bool pl_unbundle(pl_table *table, pl_str bytes, pl_error *err);

#endif
