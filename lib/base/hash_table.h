/* A hash table with open addressing. It maps hashes to the numbers of items that the caller keeps in an array, and asks
 * the caller whether an item is the one wanted. */
#ifndef PL_HASH_TABLE_H
#define PL_HASH_TABLE_H

#include "base/memory.h"

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t hash;
    int32_t item; /* -1 in an empty bucket */
} pl_bucket;

/* All zeros is an empty table. */
typedef struct {
    PL_VEC(pl_bucket) buckets; /* a power of two of them, at most half in use */
    size_t count;
} pl_hash_table;

/* Asked only about items whose whole hash matches. */
typedef bool pl_item_matches(const void *key, int32_t item);

void pl_hash_reserve(pl_hash_table *table, size_t items);
void pl_hash_clear(pl_hash_table *table);
void pl_hash_free(pl_hash_table *table);

/* These are always inlined, so that `matches` is too. */
#define PL_HASH_INLINE static inline __attribute__((always_inline))

PL_HASH_INLINE pl_bucket *pl_hash_probe(const pl_hash_table *table, uint64_t hash, pl_item_matches *matches,
                                        const void *key)
{
    for (size_t i = hash;; i++) {
        pl_bucket *bucket = &table->buckets.at[i & (table->buckets.count - 1)];
        if (bucket->item < 0 || (bucket->hash == hash && matches(key, bucket->item)))
            return bucket;
    }
}

/* -1 if absent. */
PL_HASH_INLINE int32_t pl_hash_find(const pl_hash_table *table, uint64_t hash, pl_item_matches *matches,
                                    const void *key)
{
    return table->count ? pl_hash_probe(table, hash, matches, key)->item : -1;
}

/* Gives the item that matches, or else enters `item` and gives that. */
PL_HASH_INLINE int32_t pl_hash_add(pl_hash_table *table, uint64_t hash, pl_item_matches *matches, const void *key,
                                   int32_t item)
{
    if (2 * table->count >= table->buckets.count)
        pl_hash_reserve(table, table->count + 1);
    pl_bucket *bucket = pl_hash_probe(table, hash, matches, key);
    if (bucket->item < 0) {
        *bucket = (pl_bucket){hash, item};
        table->count++;
    }
    return bucket->item;
}

PL_HASH_INLINE void pl_hash_prefetch(const pl_hash_table *table, uint64_t hash)
{
    if (table->buckets.count)
        __builtin_prefetch(&table->buckets.at[hash & (table->buckets.count - 1)]);
}

#endif
