/* Orders of a table's examples. */
#ifndef PL_ORDER_H
#define PL_ORDER_H

#include "io/store/table.h"

/* Sorting only this many batches' worth at a time leaves the batches different in every shuffled pass. */
enum { PL_BATCHES_SORTED_TOGETHER = 32 };

/* Makes `order` the numbers below `count`, in order or shuffled by `key`. */
void pl_permutation(pl_longs *order, size_t count, bool shuffle, uint64_t key);
/* Sorts a list of examples by their pl_trace_size. Equals stay in their order. */
void pl_sort_by_size(const pl_table *traces, int64_t *examples, size_t count, pl_longs *scratch);

#endif
