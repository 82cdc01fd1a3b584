/* Turns examples, or traces made earlier, into traces, JSON Lines or statistics. */
#ifndef PL_PREPARE_H
#define PL_PREPARE_H

#include "batch/prepare/selection.h"
#include "io/read/reader.h"
#include "model/lang/model.h"

typedef enum {
    PL_PREPARE_TRACES,
    PL_PREPARE_DUMP,
    PL_PREPARE_DUMP_WITH_IDS,
    PL_PREPARE_STATS,
    PL_PREPARE_STATS_JSON,
} pl_prepare_product;

typedef struct {
    pl_reader_options input;
    const pl_model *model;  /* unbound. Only traces made from examples need one */
    const char *model_name; /* for messages */
    const pl_names *vocabs; /* a checkpoint's, for the rate of unknown words; or NULL */
    const char *filter;     /* an expression in `example`, or NULL; it comes before the selection */
    pl_selection selection;
    const char *const *kept; /* fields, with dots between the keys of nested records */
    size_t kept_count;
    bool renumber;                             /* ids count the output, not the input */
    void (*report_skipped)(const char *cause); /* NULL if a bad example is an error */
    pl_prepare_product product;
    const char *output;
    int threads;                /* the most to use on examples; no product depends on it */
    _Atomic int64_t *shortened; /* counts the inputs that the model cuts short, or is NULL */
} pl_prepare_options;

typedef struct {
    int64_t read, skipped;
} pl_prepare_counts;

bool pl_prepare_examples(const pl_prepare_options *options, pl_prepare_counts *counts, pl_error *err);
/* The input's paths hold traces, all of one model. They no longer have fields to filter, keep or dump. */
bool pl_prepare_traces(const pl_prepare_options *options, pl_error *err);

#endif
