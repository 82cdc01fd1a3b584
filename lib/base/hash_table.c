#include "base/hash_table.h"

enum { FEWEST_BUCKETS = 64 };

static bool never(const void *key, int32_t item)
{
    (void)key, (void)item;
    return false;
}

void pl_hash_reserve(pl_hash_table *table, size_t items)
{
    if (2 * items <= table->buckets.count)
        return;
    size_t size = FEWEST_BUCKETS;
    while (size < 2 * items)
        size *= 2;
    pl_hash_table larger = {.count = table->count};
    pl_fill(&larger.buckets, size, 0xff);
    pl_each(bucket, &table->buckets)
        if (bucket->item >= 0)
            *pl_hash_probe(&larger, bucket->hash, never, NULL) = *bucket;
    pl_hash_free(table);
    *table = larger;
}

void pl_hash_clear(pl_hash_table *table)
{
    /* Clearing costs the table's size, so one that has become mostly empty starts small again. */
    if (table->buckets.count > 16 * table->count + 4 * FEWEST_BUCKETS)
        pl_hash_free(table);
    else if (table->count)
        pl_fill(&table->buckets, table->buckets.count, 0xff);
    table->count = 0;
}

void pl_hash_free(pl_hash_table *table)
{
    pl_release(&table->buckets);
    table->count = 0;
}
