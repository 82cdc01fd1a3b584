/* A data set's sizes, depths, label counts and rates of unknown words, in bounded memory. */
#ifndef PL_STATS_H
#define PL_STATS_H

#include "batch/vocab/lookups.h"

/* Past these, a field's values and an example's fields are no longer told apart. */
enum { PL_MOST_LABELS = 256, PL_MOST_COUNTED_FIELDS = 256 };

typedef struct {
    int64_t count;
    double least, most, sum;
} pl_spread;

/* The values under one path of keys. In a tree, "label" is the root's label and "children.label" all the others. */
typedef struct {
    int32_t above; /* the field that holds it, or -1 */
    pl_str key;
    pl_spread lengths; /* of the outermost lists */
    pl_spread numbers;
    int64_t strings, nulls;
    bool many;       /* its values are too many, or too long, or fractions: they are not labels */
    pl_names labels; /* strings, whole numbers and booleans */
    pl_longs label_counts;
} pl_field_stats;

typedef struct {
    int64_t uses, unknown;
} pl_vocab_stats;

typedef struct {
    const pl_model *model;
    const pl_names *vocabs;
    int64_t walks, values;
    pl_spread calls; /* of the examples that do not pause */
    pl_spread depths;
    pl_names field_names;
    PL_VEC(pl_field_stats) fields;
    pl_vocab_stats *vocab_stats;
    pl_lookups lookups;
    PL_VEC(struct pl_stats_level) levels; /* this and the rest are scratch */
    pl_bytes name;
    pl_longs frontier;
} pl_stats;

/* Borrows the model and its vocabularies; either may be NULL. */
pl_stats *pl_stats_new(const pl_model *model, const pl_names *vocabs);
void pl_stats_free(pl_stats *stats);

void pl_stats_add_value(pl_stats *stats, pl_value example);
/* The graph holds all of one example. */
void pl_stats_add_graph(pl_stats *stats, const pl_graph *graph);
/* Walks the example as for building vocabularies. */
bool pl_stats_add_walk(pl_stats *stats, pl_lone_walk *walk, const pl_trace_info *info, pl_value example, pl_error *err);

void pl_stats_put_text(pl_bytes *out, const pl_stats *stats);
void pl_stats_put_json(pl_bytes *out, const pl_stats *stats);

#endif
