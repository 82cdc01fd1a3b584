/* The loss and the metrics of a data set, or of any part of one. */
#ifndef PL_SUMMARY_H
#define PL_SUMMARY_H

#include "model/lang/score.h"

typedef struct {
    double sum, count;
} pl_mean;

typedef PL_VEC(float) pl_samples;
typedef PL_VEC(double) pl_doubles;

/* All zeros is empty. */
typedef struct {
    int64_t examples, skipped, loss_terms;
    int64_t lookups, unknown; /* of strings in vocabularies that have <unk> */
    double loss;
    PL_VEC(pl_mean) metrics;    /* by the model's metric, once it has been prepared */
    PL_VEC(pl_samples) samples; /* likewise: every number, of the metrics that come in pairs */
} pl_summary;

/* Makes room for the model's metrics, unless there is some. */
void pl_summary_prepare(pl_summary *summary, const pl_model *model);
void pl_summary_clear(pl_summary *summary); /* keeps its memory */
void pl_summary_free(pl_summary *summary);  /* it is then empty */

/* The mean loss of an example; NaN if none gave a loss. */
double pl_summary_loss(const pl_summary *summary);
/* False if no example gave a number for the score. The value need not be finite, as a ratio of 0 to 0 is not. */
bool pl_summary_score(const pl_summary *summary, const pl_model *model, const pl_score *score, double *value);

/* Appends a flat form of the summary, to be stored or sent. */
void pl_summary_pack(pl_doubles *out, const pl_summary *summary);
/* Adds such a summary to this one. False if it does not fit the model. */
bool pl_summary_add_packed(pl_summary *summary, const pl_model *model, const double *packed, size_t count);

/* The members "examples", "loss" and "metrics", without the braces around them. */
void pl_summary_put_json(pl_bytes *out, const pl_summary *summary, const pl_model *model);
/* The member "metrics" after a comma, from one example's means. It leaves out the scores that take pairs. */
void pl_put_scores_json(pl_bytes *out, const pl_model *model, pl_mean *metrics);

#endif
