/* Results that outlive their batch.
 *
 * While the weights stay as they are, whatever depends on one word alone (its leaf, its share of a product) is the same
 * in every batch. Without a backward pass such results are set aside, until they fill the room at the bottom of memory.
 * Common words come early, so a small room covers most of a text. */
#ifndef PL_MEMO_H
#define PL_MEMO_H

#include "base/hash_table.h"

/* Names a value across batches. All zeros is a value that has no such name. */
typedef struct {
    int32_t name; /* negative for a literal */
    int32_t word; /* the name of the one whole number that it depends on, or 0 for none */
} pl_identity;

enum { PL_MOST_MEMO_ARGUMENTS = 3 };

typedef struct {
    int32_t unit;
    int32_t names[PL_MOST_MEMO_ARGUMENTS];
} pl_memo_key;

typedef struct {
    pl_memo_key key;
    int32_t address; /* of the results, end to end */
    int32_t first_name;
    int32_t first_value; /* among the values of this `batch` */
    uint32_t batch;
} pl_memo_entry;

/* All zeros is an empty memo without room. */
typedef struct {
    int64_t room, used; /* floats */
    int64_t saved;      /* those past this are yet to be copied from `pending` */
    uint32_t batch;
    int32_t names;
    PL_VEC(pl_memo_entry) entries; /* the common words' come early, and so stay in cache */
    pl_hash_table table;
    pl_longs pending; /* pairs of a value and its size */
} pl_memo;

static inline pl_identity pl_identity_of_whole(int32_t whole)
{
    return (pl_identity){-2 - whole, -2 - whole};
}

#define PL_IDENTITY_OF_ZERO ((pl_identity){-1, 0})

void pl_memo_forget(pl_memo *memo);
void pl_memo_free(pl_memo *memo);

#endif
