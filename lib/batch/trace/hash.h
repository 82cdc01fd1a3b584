/* Tells data sets apart by what their examples hold. */
#ifndef PL_TRACE_HASH_H
#define PL_TRACE_HASH_H

#include "io/store/table.h"

/* Folds the examples into `hash`, in order. Ids, file names, lines and kept fields do not count, nor does it matter how
 * the examples are divided among tables, so the same text gives the same hash wherever it is read from. */
uint64_t pl_traces_hash(uint64_t hash, const pl_table *traces);

#endif
