#include "run/statistics.h"

#include "base/memory.h"

#include <math.h>

typedef struct {
    float value;
    size_t place;
} placed;

static int by_value(const void *left, const void *right)
{
    float a = ((const placed *)left)->value;
    float b = ((const placed *)right)->value;
    return (a > b) - (a < b);
}

/* The numbers of both arrays in order, where `y`, which may be NULL, has the places from `count` on. */
static placed *sort_together(const float *x, const float *y, size_t count)
{
    size_t all = y ? 2 * count : count;
    placed *sorted = pl_new(placed, all);
    for (size_t i = 0; i < all; i++)
        sorted[i] = (placed){i < count ? x[i] : y[i - count], i};
    qsort(sorted, all, sizeof *sorted, by_value);
    return sorted;
}

static size_t end_of_ties(const placed *sorted, size_t first, size_t count)
{
    size_t end = first + 1;
    while (end < count && sorted[end].value == sorted[first].value)
        end++;
    return end;
}

static bool are_numbers(const float *x, const float *y, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (isnan(x[i]) || isnan(y[i]))
            return false;
    return count;
}

/* From 0, where ties share their mean rank. */
static double *ranks_of(const float *values, size_t count)
{
    placed *sorted = sort_together(values, NULL, count);
    double *ranks = pl_new(double, count);
    for (size_t first = 0, end; first < count; first = end) {
        end = end_of_ties(sorted, first, count);
        for (size_t i = first; i < end; i++)
            ranks[sorted[i].place] = (double)(first + end - 1) / 2;
    }
    free(sorted);
    return ranks;
}

/* Running means and sums of products around them (Welford's method), which lose nothing to a large mean. */
typedef struct {
    double count, x, y, xx, yy, xy;
} moments;

static void add_pair(moments *m, double x, double y)
{
    double dx = x - m->x;
    double dy = y - m->y;
    m->count++;
    m->x += dx / m->count;
    m->y += dy / m->count;
    m->xx += dx * (x - m->x);
    m->yy += dy * (y - m->y);
    m->xy += dx * (y - m->y);
}

static double correlation_of(const moments *m)
{
    return m->xy / sqrt(m->xx * m->yy);
}

double pl_correlation(const float *x, const float *y, size_t count)
{
    moments m = {0};
    for (size_t i = 0; i < count; i++)
        add_pair(&m, x[i], y[i]);
    return correlation_of(&m);
}

double pl_rank_correlation(const float *x, const float *y, size_t count)
{
    if (!are_numbers(x, y, count))
        return NAN;
    double *x_ranks = ranks_of(x, count);
    double *y_ranks = ranks_of(y, count);
    moments m = {0};
    for (size_t i = 0; i < count; i++)
        add_pair(&m, x_ranks[i], y_ranks[i]);
    free(x_ranks);
    free(y_ranks);
    return correlation_of(&m);
}

/* A positive's rank, less the positives below it, is the number of negatives that it beats. */
double pl_roc_auc(const float *labels, const float *scores, size_t count)
{
    if (!are_numbers(labels, scores, count))
        return NAN;
    float negative = labels[0];
    float positive = labels[0];
    for (size_t i = 0; i < count; i++) {
        negative = fminf(negative, labels[i]);
        positive = fmaxf(positive, labels[i]);
    }
    double *ranks = ranks_of(scores, count);
    double positives = 0, negatives = 0, wins = 0;
    for (size_t i = 0; i < count; i++) {
        if (labels[i] == positive)
            wins += ranks[i] - positives++;
        else
            negatives += labels[i] == negative;
    }
    free(ranks);
    return negatives && positives + negatives == (double)count ? wins / (positives * negatives) : NAN;
}

/* A class's F1 is twice its right guesses, over how often it is a label or a guess. */
double pl_macro_f1(const float *labels, const float *guesses, size_t count)
{
    if (!are_numbers(labels, guesses, count))
        return NAN;
    placed *sorted = sort_together(labels, guesses, count);
    double sum = 0, classes = 0;
    for (size_t first = 0, end; first < 2 * count; first = end, classes++) {
        end = end_of_ties(sorted, first, 2 * count);
        double agreeing = 0;
        for (size_t i = first; i < end; i++)
            agreeing += labels[sorted[i].place % count] == guesses[sorted[i].place % count];
        sum += agreeing / (double)(end - first);
    }
    free(sorted);
    return sum / classes;
}
