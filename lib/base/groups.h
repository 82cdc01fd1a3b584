/* A counting sort: the numbers from 0 to n - 1, grouped by a small key and ascending within a group. */
#ifndef PL_GROUPS_H
#define PL_GROUPS_H

#include "base/memory.h"

/* All zeros is empty. It keeps its memory from one use to the next. */
typedef struct {
    pl_ints order;  /* the numbers, group after group */
    pl_ints starts; /* groups + 1 places in `order` */
} pl_groups;

/* Every key is from 0 to `group_count` - 1. */
void pl_group(pl_groups *groups, const int32_t *keys, size_t count, size_t group_count);
void pl_groups_free(pl_groups *groups);

static inline size_t pl_group_size(const pl_groups *groups, size_t group)
{
    return (size_t)(groups->starts.at[group + 1] - groups->starts.at[group]);
}

#endif
