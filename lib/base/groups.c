#include "base/groups.h"

void pl_group(pl_groups *groups, const int32_t *keys, size_t count, size_t group_count)
{
    /* Sizes are counted two places on, so that filling a group moves its cursor to the next group's start. */
    pl_fill(&groups->starts, group_count + 2, 0);
    pl_reserve(&groups->order, count);
    int32_t *starts = groups->starts.at;
    int32_t *order = groups->order.at;
    for (size_t i = 0; i < count; i++)
        starts[keys[i] + 2]++;
    for (size_t group = 2; group <= group_count; group++)
        starts[group] += starts[group - 1];
    for (size_t i = 0; i < count; i++)
        order[starts[keys[i] + 1]++] = (int32_t)i;
    groups->starts.count = group_count + 1;
    groups->order.count = count;
}

void pl_groups_free(pl_groups *groups)
{
    pl_release(&groups->order);
    pl_release(&groups->starts);
}
