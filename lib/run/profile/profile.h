/* How well a data set batches, and where its time goes. */
#ifndef PL_PROFILE_H
#define PL_PROFILE_H

#include "run/session.h"

enum {
    PL_NARROW_STEP = 16,   /* with fewer rows, a product spends its time fetching the weights */
    PL_MOST_MARKS = 100000 /* steps that are remembered one by one */
};

typedef struct {
    int64_t calls, steps, bound;
    int64_t rows; /* a call has as many as its largest free size, or one */
    int64_t narrow_steps;
    int64_t merged;              /* calls that equal an earlier one in their batch, and need not run */
    int64_t padded, padded_rows; /* calls and rows, if each example had as many as the most in its batch */
    int64_t critical;            /* calls on each batch's longest dependency path */
} pl_counts;

/* Recipes of one name count as one cell. */
typedef struct {
    const char *name;
    pl_counts counts;
    pl_meter meter;
} pl_cell_profile;

/* A step, as it is drawn. */
typedef struct {
    int64_t batch;
    int32_t cell, calls;
    int64_t rows;
    double start, seconds; /* if timed: its cell's forward time in the batch, shared out by rows */
} pl_step_mark;

typedef enum {
    PL_PART_WAITING,
    PL_PART_TRACING,
    PL_PART_SCHEDULING,
    PL_PART_LAYOUT,
    PL_PART_FORWARD,
    PL_PART_GATHERING,
    PL_PART_BACKWARD,
    PL_PART_UPDATING,
    PL_PART_COUNTING,
    PL_PART_COUNT
} pl_part;
extern const char *const pl_part_names[PL_PART_COUNT];

typedef struct {
    int64_t batch;
    double start, seconds[PL_PART_COUNT];
} pl_batch_times;

/* The first examples, batched in one way. */
typedef struct {
    pl_policy policy;
    int64_t batch;
    bool by_length;
    double steps;             /* for each example */
    double rows;              /* in a step */
    double examples_a_second; /* 0 if it was not timed */
} pl_trial;

/* All zeros is an empty profile. */
typedef struct {
    char *model;
    pl_policy policy;
    int64_t examples, batches, largest_batch;
    int64_t packed;  /* examples whose calls are not known ahead */
    int64_t unknown; /* those of them that have no calls here */
    pl_counts total;
    pl_names names;
    PL_VEC(pl_cell_profile) cells; /* by number in `names` */
    struct {
        int64_t calls, id;
    } longest_path;

    PL_VEC(pl_step_mark) marks; /* of the first batches */
    int64_t first_batch_examples;
    pl_ints first_batch_rows; /* the example of each call in the first batch, step after step */

    bool timed, trained;
    int threads;
    double wall_seconds, seconds[PL_PART_COUNT];
    double ceiling; /* flops a second on these threads, or 0 if it is not known */
    int64_t slices, rounds, peak_bytes;
    PL_VEC(pl_batch_times) times; /* of the batches in `marks` */

    int64_t sampled; /* examples in the trials */
    PL_VEC(pl_trial) trials;
    PL_VEC(char *) advice;
} pl_profile;

typedef struct {
    pl_checkpoint *checkpoint;  /* to run and time the batches, or NULL. Its optimiser is changed, so do not save it */
    pl_session_options session; /* without a checkpoint, only `policy` and `replan` count */
    bool sweep;
} pl_profile_options;

bool pl_profile_make(pl_profile *profile, pl_batches *batches, const pl_profile_options *options, pl_error *err);
void pl_profile_free(pl_profile *profile);

/* The trial with these settings, or NULL. */
const pl_trial *pl_profile_trial(const pl_profile *profile, pl_policy policy, int64_t batch, bool by_length);
/* Examples a second, without the time that the profile itself took. */
double pl_profile_rate(const pl_profile *profile);
/* Of these batches over single calls of single examples, or 0 if it was not timed. */
double pl_profile_speed_up(const pl_profile *profile);

static inline double pl_ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

#endif
