#include "run/summary.h"

#include "run/statistics.h"

#include <inttypes.h>
#include <math.h>

void pl_summary_prepare(pl_summary *summary, const pl_model *model)
{
    if (summary->metrics.count)
        return;
    pl_fill(&summary->metrics, model->metrics.count, 0);
    pl_fill(&summary->samples, model->metrics.count, 0);
}

void pl_summary_clear(pl_summary *summary)
{
    pl_each(mean, &summary->metrics)
        *mean = (pl_mean){0};
    pl_each(samples, &summary->samples)
        samples->count = 0;
    *summary = (pl_summary){.metrics = summary->metrics, .samples = summary->samples};
}

void pl_summary_free(pl_summary *summary)
{
    pl_each(samples, &summary->samples)
        pl_release(samples);
    pl_release(&summary->samples);
    pl_release(&summary->metrics);
    *summary = (pl_summary){0};
}

double pl_summary_loss(const pl_summary *summary)
{
    return summary->loss_terms ? summary->loss / (double)summary->examples : NAN;
}

static double of_pairs(pl_aggregate_kind kind, const pl_samples *x, const pl_samples *y)
{
    if (x->count != y->count)
        return NAN;
    switch (kind) {
    case PL_CORRELATION:
        return pl_correlation(x->at, y->at, x->count);
    case PL_RANK_CORRELATION:
        return pl_rank_correlation(x->at, y->at, x->count);
    case PL_ROC_AUC:
        return pl_roc_auc(x->at, y->at, x->count);
    default:
        return pl_macro_f1(x->at, y->at, x->count);
    }
}

bool pl_summary_score(const pl_summary *summary, const pl_model *model, const pl_score *score, double *value)
{
    double values[PL_MOST_AGGREGATES];
    for (int i = 0; i < score->count; i++) {
        pl_aggregate aggregate = score->aggregates[i];
        pl_mean mean = summary->metrics.count ? summary->metrics.at[aggregate.metric] : (pl_mean){0};
        if (!mean.count || (pl_takes_pairs(aggregate) && !summary->samples.count))
            return false;
        if (pl_takes_pairs(aggregate))
            values[i] = of_pairs(aggregate.kind, &summary->samples.at[aggregate.metric],
                                 &summary->samples.at[aggregate.metric + 1]);
        else
            values[i] = aggregate.kind == PL_TOTAL ? mean.sum : mean.sum / mean.count;
    }
    *value = pl_score_value(model, score, values);
    return true;
}

/* A packed summary is these, and then for each metric its sum, its count, its number of samples and those. */
enum { EXAMPLES, SKIPPED, LOSS_TERMS, LOOKUPS, UNKNOWN, LOSS, PACKED_TOTALS };
enum { SUM, COUNT, SAMPLES, PACKED_METRIC };

void pl_summary_pack(pl_doubles *out, const pl_summary *summary)
{
    double *totals = pl_extend(out, PACKED_TOTALS);
    totals[EXAMPLES] = (double)summary->examples;
    totals[SKIPPED] = (double)summary->skipped;
    totals[LOSS_TERMS] = (double)summary->loss_terms;
    totals[LOOKUPS] = (double)summary->lookups;
    totals[UNKNOWN] = (double)summary->unknown;
    totals[LOSS] = summary->loss;
    size_t used = summary->metrics.count; /* so that equal summaries pack alike, prepared or not */
    while (used && !summary->metrics.at[used - 1].count)
        used--;
    for (size_t i = 0; i < used; i++) {
        double *metric = pl_extend(out, PACKED_METRIC);
        metric[SUM] = summary->metrics.at[i].sum;
        metric[COUNT] = summary->metrics.at[i].count;
        metric[SAMPLES] = (double)summary->samples.at[i].count;
        pl_each(sample, &summary->samples.at[i])
            pl_push(out, *sample);
    }
}

static bool is_count(double number, double most)
{
    return number >= 0 && number <= most;
}

bool pl_summary_add_packed(pl_summary *summary, const pl_model *model, const double *packed, size_t count)
{
    if (count < PACKED_TOTALS)
        return false;
    for (int i = 0; i < LOSS; i++)
        if (!is_count(packed[i], 0x1p53))
            return false;
    summary->examples += (int64_t)packed[EXAMPLES];
    summary->skipped += (int64_t)packed[SKIPPED];
    summary->loss_terms += (int64_t)packed[LOSS_TERMS];
    summary->lookups += (int64_t)packed[LOOKUPS];
    summary->unknown += (int64_t)packed[UNKNOWN];
    summary->loss += packed[LOSS];
    pl_summary_prepare(summary, model);
    const double *end = packed + count;
    packed += PACKED_TOTALS;
    for (size_t i = 0; i < model->metrics.count && end - packed >= PACKED_METRIC; i++) {
        const double *metric = packed;
        packed += PACKED_METRIC;
        if (!is_count(metric[SAMPLES], (double)(end - packed)))
            return false;
        summary->metrics.at[i].sum += metric[SUM];
        summary->metrics.at[i].count += metric[COUNT];
        for (size_t left = (size_t)metric[SAMPLES]; left; left--)
            pl_push(&summary->samples.at[i], (float)*packed++);
    }
    return packed == end;
}

static void put_scores(pl_bytes *out, const pl_summary *summary, const pl_model *model)
{
    pl_put(out, pl_str_of(",\"metrics\":{"));
    pl_each(score, &model->scores) {
        double value;
        if (!pl_summary_score(summary, model, score, &value))
            continue;
        pl_put_json_key(out, score->name);
        pl_put_float(out, (float)value);
    }
    pl_put(out, pl_str_of("}"));
}

void pl_summary_put_json(pl_bytes *out, const pl_summary *summary, const pl_model *model)
{
    pl_printf(out, "\"examples\":%" PRId64 ",\"loss\":", summary->examples);
    pl_put_float(out, summary->loss_terms ? (float)pl_summary_loss(summary) : 0);
    put_scores(out, summary, model);
}

void pl_put_scores_json(pl_bytes *out, const pl_model *model, pl_mean *metrics)
{
    put_scores(out, &(pl_summary){.metrics = {.at = metrics, .count = model->metrics.count}}, model);
}
