/* How the learning rate changes as training goes on. */
#ifndef PL_RATES_H
#define PL_RATES_H

#include "base/text.h"

typedef enum {
    PL_RATE_CONSTANT,
    PL_RATE_LINEAR,
    PL_RATE_COSINE,
    PL_RATE_STEP,
    PL_RATE_EXPONENTIAL,
    PL_RATE_INVERSE_SQRT,
} pl_rate_curve;

/* All zeros is constant. */
typedef struct {
    pl_rate_curve curve;
    bool by_epoch;
    double start, end; /* of the first span, in steps or epochs */
    double factor;     /* what is left of the rate after one span */
} pl_rate_schedule;

/* Finished since the schedule began. */
typedef struct {
    int64_t steps, epochs;
} pl_rate_progress;

/* Takes CURVE[:[START-]END[epochs][:FACTOR]]. */
bool pl_rate_schedule_parse(pl_rate_schedule *schedule, const char *text, pl_error *err);
void pl_rate_schedule_put(pl_bytes *out, const pl_rate_schedule *schedule);
bool pl_rate_schedule_equal(const pl_rate_schedule *a, const pl_rate_schedule *b);
/* What multiplies the rate. */
double pl_rate_schedule_factor(const pl_rate_schedule *schedule, pl_rate_progress progress);
/* Whether the curve has an end, and has reached it. */
bool pl_rate_schedule_finished(const pl_rate_schedule *schedule, pl_rate_progress progress);

#endif
