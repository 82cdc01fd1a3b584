/* Finds the strings that examples give to vocabularies, before there are any weights. */
#ifndef PL_LOOKUPS_H
#define PL_LOOKUPS_H

#include "batch/prepare/walk.h"

typedef struct {
    int64_t looked_up, collected;
} pl_uses;

/* It may be called more than once for one string; the uses then add up. */
typedef void pl_uses_callback(void *context, int32_t vocab, pl_str text, pl_uses uses);

/* Set the first two; the rest starts as zeros. */
typedef struct {
    pl_uses_callback *found;
    void *context;

    int64_t examples;
    bool reads_epoch;          /* some def does */
    uint64_t fruitful;         /* a bit for each guess that has found what those before it did not */
    pl_longs readers;          /* by instruction: the examples that have read a value there */
    pl_ints places;            /* those instructions, for the example at hand */
    pl_names keys;             /* its strings, each after its vocabulary's number */
    PL_VEC(pl_uses) most, now; /* by key: in any walk so far, and in this one */
    pl_bytes key;
    PL_VEC(bool) used; /* by slot */
    PL_VEC(float) values;
} pl_lookups;

/* Of an unbound graph. */
void pl_lookups_in_graph(pl_lookups *lookups, const pl_graph *graph);
/* Of an example whose course may depend on values that it computes. It is walked several times, with other guesses for
 * those, and each string counts as in the walk that used it most. `*calls` is -1 if it reads any such value. */
bool pl_lookups_in_example(pl_lookups *lookups, pl_lone_walk *walk, const pl_trace_info *info, pl_value example,
                           int64_t *calls, pl_error *err);
void pl_lookups_free(pl_lookups *lookups);

#endif
