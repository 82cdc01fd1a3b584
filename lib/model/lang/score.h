/* What a model's `metric` statements report for a data set.
 *
 * A def only ever emits numbers, each to one of the model's `metrics`. A *score* is a formula over aggregates of those:
 *
 *     metric f1 = 2 * total(hits) / total(guessed + gold)
 *
 * is rewritten to emit `hits` to the metric "f1.1" and `guessed + gold` to "f1.2". A statement without an aggregate
 * emits to a metric of its own name, and its score is their average. */
#ifndef PL_SCORE_H
#define PL_SCORE_H

#include "model/lang/model.h"

typedef enum {
    PL_AVERAGE,
    PL_TOTAL,
    PL_CORRELATION, /* this and the rest take pairs, and need every one of them */
    PL_RANK_CORRELATION,
    PL_ROC_AUC,
    PL_MACRO_F1,
} pl_aggregate_kind;

typedef struct {
    pl_aggregate_kind kind;
    int32_t metric; /* a pair's second number goes to the next one */
} pl_aggregate;

enum { PL_MOST_AGGREGATES = 16 };

typedef struct pl_score {
    const char *name;
    const pl_node *formula; /* with the name of its metric in place of each aggregate */
    int count;
    pl_aggregate aggregates[PL_MOST_AGGREGATES];
} pl_score;

static inline bool pl_takes_pairs(pl_aggregate aggregate)
{
    return aggregate.kind >= PL_CORRELATION;
}

/* Adds the statement's score and metrics, unless an earlier one of that name has, and makes it emit to those. The
 * model's names and constants must be settled. */
bool pl_declare_score(pl_model *model, pl_node *statement, pl_error *err);

/* The kind that the node calls, or -1. The model's own names hide these. */
int pl_aggregate_called(const pl_model *model, const pl_node *node);

int32_t pl_score_find(const pl_model *model, const char *name); /* -1 if there is none */
/* From the value of each of its aggregates. It need not be finite. */
double pl_score_value(const pl_model *model, const pl_score *score, const double *values);

#endif
