/* Turns gradients into new weights. */
#ifndef PL_OPTIMIZER_H
#define PL_OPTIMIZER_H

#include "base/pool.h"
#include "model/weights/formulas.h"
#include "model/weights/gradients.h"
#include "model/weights/rates.h"
#include "model/weights/rules.h"

enum { PL_MAX_MOMENTS = 2 };

typedef enum {
    PL_SETTING_LR,
    PL_SETTING_MOMENTUM,
    PL_SETTING_BETA1,
    PL_SETTING_BETA2,
    PL_SETTING_RHO,
    PL_SETTING_EPSILON,
    PL_SETTING_WEIGHT_DECAY,
    PL_SETTING_WARMUP,
    PL_SETTING_CLIP, /* this and the rest outlive a change of method */
    PL_SETTING_CLIP_VALUE,
    PL_SETTING_COUNT
} pl_setting;

/* The method and its settings. A checkpoint stores them, so that a run goes on as it was without repeating them. */
typedef struct {
    const struct pl_method *method;
    double settings[PL_SETTING_COUNT];
    pl_rate_schedule schedule;
    int64_t schedule_step, schedule_epoch; /* the checkpoint's counts when the schedule or warm-up last changed */
    pl_rules rules;

    /* These are not stored. */
    bool schedule_repeated;            /* it has been set again after it had finished */
    double norm;                       /* of the last step's mean gradient, before clipping */
    bool had_gradients;                /* a step has had one for a weight that is not frozen */
    bool had_slope;                    /* and not all zeros */
    PL_VEC(struct pl_step_part) parts; /* scratch */
} pl_optimizer;

struct pl_checkpoint;

/* Adam with its defaults. */
void pl_optimizer_init(struct pl_checkpoint *checkpoint);
void pl_optimizer_free(pl_optimizer *optimizer);

/* Sets one thing by the name of its command-line option, without the dashes: "optimizer", "lr", "freeze".
 * Another method than the stored one starts from its own defaults and zero moments, keeping only what is clipped and
 * frozen, so set "optimizer" first. Setting what is already set changes nothing. */
bool pl_optimizer_set(struct pl_checkpoint *checkpoint, const char *name, const char *value, pl_error *err);
/* Appends a line "NAME VALUE" for each call of pl_optimizer_set that would restore the settings. */
void pl_optimizer_put(pl_bytes *out, const struct pl_checkpoint *checkpoint);
/* Starts the schedule and the warm-up from the present step. */
void pl_optimizer_restart_schedule(struct pl_checkpoint *checkpoint);
bool pl_optimizer_schedule_finished(const struct pl_checkpoint *checkpoint);
/* Zeroes the moments, and keeps the settings. */
void pl_optimizer_forget(struct pl_checkpoint *checkpoint);

pl_formula pl_optimizer_formula(const pl_optimizer *optimizer);
/* The rate of the next step. */
double pl_optimizer_rate(const struct pl_checkpoint *checkpoint);
double pl_optimizer_rule_rate(const struct pl_checkpoint *checkpoint, const pl_rule *rule);
double pl_optimizer_param_rate(const struct pl_checkpoint *checkpoint, int32_t param); /* of its first row */
/* Whether all of the parameter is left as it is, so that its gradient need not be computed. */
bool pl_optimizer_frozen(const struct pl_checkpoint *checkpoint, int32_t param);
/* Fails, saying why, if the settings let no step from now on change a weight. */
bool pl_optimizer_can_learn(const struct pl_checkpoint *checkpoint, pl_error *err);

/* One step on gradients / examples, which it counts in the checkpoint's `steps`. Rows that a sparse gradient does not
 * hold keep their values and their state. If a gradient is not finite, or so large that the step would overflow, it
 * fails, naming the step and the parameter, and changes nothing. The bits do not depend on the number of threads. */
bool pl_optimizer_step(struct pl_checkpoint *checkpoint, const pl_gradients *gradients, int64_t examples, pl_pool *pool,
                       pl_error *err);

#endif
