/* Statistics of paired numbers. Each is NaN if a number is, or where it is not defined. */
#ifndef PL_STATISTICS_H
#define PL_STATISTICS_H

#include <stddef.h>

double pl_correlation(const float *x, const float *y, size_t count);      /* Pearson's r */
double pl_rank_correlation(const float *x, const float *y, size_t count); /* Spearman's rho */
/* The labels must have two values, of which the greater is the positive class. */
double pl_roc_auc(const float *labels, const float *scores, size_t count);
/* The mean F1 of the classes that occur among the labels or the guesses. */
double pl_macro_f1(const float *labels, const float *guesses, size_t count);

#endif
