/* One optimiser step: a pass that measures the gradients, and a pass that applies them. */
#include "model/weights/step.h"

#include "model/weights/loops.h"
#include "model/weights/tensors.h"

#include <inttypes.h>
#include <math.h>

enum { PART_FLOATS = 16384, FLOATS_WORTH_SHARING = 8 * PART_FLOATS, TRIAL_FLOATS = 1024, CACHE_LINE_FLOATS = 16 };

/* While gradients and rates stay under this, their squares and products cannot overflow. */
#define HARMLESS_SIZE 1e12

static void add_parts(pl_checkpoint *checkpoint, int32_t param, const pl_rule *rule, int64_t first, int64_t end,
                      int64_t stride)
{
    pl_optimizer *optimizer = &checkpoint->optimizer;
    if (pl_rule_frozen(rule))
        return;
    struct pl_step_part part = {
        .param = param,
        .rate = (float)pl_optimizer_rule_rate(checkpoint, rule),
        .decay = (float)pl_rule_value(rule, PL_RULE_DECAY, optimizer->settings[PL_SETTING_WEIGHT_DECAY])};
    for (part.first = first; part.first < end; part.first += part.count) {
        part.count = PL_MIN(stride, end - part.first);
        pl_push(&optimizer->parts, part);
    }
}

static void cut_dense(pl_checkpoint *checkpoint, int32_t param, int64_t stride)
{
    const pl_param_rules *rules = &checkpoint->optimizer.rules.at[param];
    const pl_shape *shape = &checkpoint->model->params.at[param].shape;
    int64_t size = pl_shape_size(shape);
    int64_t width = size / pl_row_count(shape);
    pl_each(rule, rules)
        add_parts(checkpoint, param, rule, rule->first_row * width,
                  rule < &pl_last(rules) ? rule[1].first_row * width : size, stride);
}

/* The rows lie in the order in which they were first used, so the rule may change at each. */
static void cut_sparse(pl_checkpoint *checkpoint, int32_t param, const pl_gradient *gradient)
{
    const pl_param_rules *rules = &checkpoint->optimizer.rules.at[param];
    int64_t rows = (int64_t)gradient->rows.count;
    for (int64_t first = 0, end; first < rows; first = end) {
        const pl_rule *rule = pl_rule_of_row(rules, gradient->rows.at[first]);
        for (end = rules->count > 1 ? first + 1 : rows; end < rows; end++)
            if (pl_rule_of_row(rules, gradient->rows.at[end]) != rule)
                break;
        add_parts(checkpoint, param, rule, first * gradient->width, end * gradient->width,
                  PL_ROUND_UP(PART_FLOATS / 2, gradient->width));
    }
}

void pl_step_cut(pl_checkpoint *checkpoint, const pl_gradients *gradients)
{
    checkpoint->optimizer.parts.count = 0;
    for (int32_t param = 0; param < (int32_t)checkpoint->model->params.count; param++) {
        if (gradients && gradients->of[param].sparse)
            cut_sparse(checkpoint, param, &gradients->of[param]);
        else
            cut_dense(checkpoint, param, gradients ? PART_FLOATS : INT64_MAX);
    }
}

static void measure_part(void *context, int number, int thread)
{
    (void)thread;
    const pl_step *s = context;
    struct pl_step_part *part = &s->checkpoint->optimizer.parts.at[number];
    part->squares = pl_sum_of_squares(s->gradients->of[part->param].values.at + part->first, (size_t)part->count);
}

static bool measure(pl_step *s, int64_t examples, pl_error *err)
{
    pl_optimizer *optimizer = &s->checkpoint->optimizer;
    if (!s->measure(s, err))
        return false;
    double squares = 0;
    pl_each(part, &optimizer->parts) {
        if (!isfinite(part->squares))
            return pl_fail(err, "the gradient of %s is not finite", s->checkpoint->model->params.at[part->param].name);
        squares += part->squares;
    }
    optimizer->norm = sqrt(squares) / (double)examples;
    optimizer->had_gradients |= optimizer->parts.count > 0;
    optimizer->had_slope |= squares > 0;
    return true;
}

static pl_step_constants step_constants(const pl_checkpoint *checkpoint, int64_t examples)
{
    const double *set = checkpoint->optimizer.settings;
    double clip = set[PL_SETTING_CLIP];
    double shrink = clip > 0 ? fmin(1, clip / (checkpoint->optimizer.norm + 1e-6)) : 1;
    double count = (double)checkpoint->optimizer_steps + 1;
    bool biased = set[PL_SETTING_BETA1] >= 0;
    return (pl_step_constants){
        .scale = (float)(shrink / (double)examples),
        .limit = set[PL_SETTING_CLIP_VALUE] > 0 ? (float)set[PL_SETTING_CLIP_VALUE] : INFINITY,
        .decay = (float)set[PL_SETTING_WEIGHT_DECAY],
        .momentum = (float)set[PL_SETTING_MOMENTUM],
        .epsilon = (float)set[PL_SETTING_EPSILON],
        .rho = (float)set[PL_SETTING_RHO],
        .rho_rest = (float)(1 - set[PL_SETTING_RHO]),
        .beta1 = (float)set[PL_SETTING_BETA1],
        .beta1_rest = (float)(1 - set[PL_SETTING_BETA1]),
        .beta2 = (float)set[PL_SETTING_BETA2],
        .beta2_rest = (float)(1 - set[PL_SETTING_BETA2]),
        .unbias1 = biased ? (float)(1 / (1 - pow(set[PL_SETTING_BETA1], count))) : 1,
        .unbias2 = biased ? (float)(1 / sqrt(1 - pow(set[PL_SETTING_BETA2], count))) : 1,
    };
}

/* A moment that the formula lacks is given as the weights, so that every pointer can be read. */
static pl_weight_run run_at(const pl_step *s, const float *gradient, int64_t offset, int64_t count)
{
    const pl_checkpoint *checkpoint = s->checkpoint;
    int moments = pl_formula_moments(s->formula);
    float *weights = checkpoint->weights.at + offset;
    return (pl_weight_run){gradient, weights, moments > 0 ? checkpoint->moments[0].at + offset : weights,
                           moments > 1 ? checkpoint->moments[1].at + offset : weights, (size_t)count};
}

static bool try_run(pl_formula formula, const pl_step_constants *constants, const pl_weight_run *run)
{
    float w[TRIAL_FLOATS];
    float m[TRIAL_FLOATS];
    float v[TRIAL_FLOATS];
    bool finite = true;
    for (size_t done = 0; done < run->count; done += TRIAL_FLOATS) {
        pl_weight_run copy = {run->g + done, w, m, v, PL_MIN(run->count - done, (size_t)TRIAL_FLOATS)};
        memcpy(w, run->w + done, copy.count * sizeof(float));
        memcpy(m, run->m + done, copy.count * sizeof(float));
        memcpy(v, run->v + done, copy.count * sizeof(float));
        finite &= pl_update_run(formula, constants, &copy);
    }
    return finite;
}

/* A table's rows lie far apart, where the CPU cannot guess the next. */
static void prefetch_run(pl_weight_run run)
{
    for (size_t i = 0; i < PL_MIN(run.count, (size_t)TRIAL_FLOATS); i += CACHE_LINE_FLOATS) {
        __builtin_prefetch(run.w + i, 1);
        __builtin_prefetch(run.m + i, 1);
        __builtin_prefetch(run.v + i, 1);
    }
}

static void update_part(void *context, int number, int thread)
{
    (void)thread;
    const pl_step *s = context;
    struct pl_step_part *part = &s->checkpoint->optimizer.parts.at[number];
    const pl_gradient *gradient = &s->gradients->of[part->param];
    int64_t offset = s->checkpoint->model->params.at[part->param].offset;
    pl_step_constants constants = s->constants;
    constants.rate = part->rate;
    constants.decay = part->decay;

    int64_t length = gradient->sparse ? gradient->width : part->count;
    int64_t end = part->first + part->count;
    const int32_t *row = gradient->sparse ? gradient->rows.at + part->first / length : NULL;
    for (int64_t at = part->first; at < end; at += length) {
        pl_weight_run run = run_at(s, gradient->values.at + at, offset + (row ? *row++ * length : at), length);
        if (row && at + length < end)
            prefetch_run(run_at(s, NULL, offset + *row * length, length));
        if (!(s->trial ? try_run : pl_update_run)(s->formula, &constants, &run))
            part->overflowed = true;
    }
}

static bool update(pl_step *s, bool trial, pl_error *err)
{
    pl_optimizer *optimizer = &s->checkpoint->optimizer;
    s->trial = trial;
    if (!s->update(s, err))
        return false;
    pl_each(part, &optimizer->parts)
        if (part->overflowed)
            return pl_fail(err,
                           "the update of %s is not finite (rate %g, gradient norm %g); try a lower --lr, or --clip",
                           s->checkpoint->model->params.at[part->param].name, part->rate, optimizer->norm);
    return true;
}

static bool might_overflow(const pl_optimizer *optimizer)
{
    pl_each(part, &optimizer->parts)
        if (fmax(1, part->rate) * fmax(1, optimizer->norm) > HARMLESS_SIZE || part->rate * part->decay > 1)
            return true;
    return false;
}

static bool take_step(pl_step *s, int64_t examples, pl_error *err)
{
    pl_checkpoint *checkpoint = s->checkpoint;
    if (examples < 1)
        return pl_fail(err, "there are no examples");
    pl_step_cut(checkpoint, s->gradients);
    if (!measure(s, examples, err))
        return false;
    for (int i = 0; i < pl_formula_moments(s->formula); i++)
        pl_floats_reserve(&checkpoint->moments[i], (size_t)checkpoint->model->weight_count);
    s->constants = step_constants(checkpoint, examples);
    /* A step that might overflow is tried on copies first, so that usual ones need no copy to fall back on. */
    return (!might_overflow(&checkpoint->optimizer) || update(s, true, err)) && update(s, false, err);
}

bool pl_step_take(pl_step *step, int64_t examples, pl_error *err)
{
    pl_checkpoint *checkpoint = step->checkpoint;
    step->formula = pl_optimizer_formula(&checkpoint->optimizer);
    if (!take_step(step, examples, err))
        return pl_fail_in(err, "step %" PRId64, checkpoint->steps + 1);
    checkpoint->optimizer_steps++;
    checkpoint->steps++;
    return true;
}

typedef struct {
    pl_step *step;
    pl_job *job;
} whole_pass;

static void run_all_parts(void *context, int number, int thread)
{
    (void)number;
    const whole_pass *pass = context;
    for (int part = 0; part < (int)pass->step->checkpoint->optimizer.parts.count; part++)
        pass->job(pass->step, part, thread);
}

/* Few weights stay in the cache of the thread that uses them. */
static bool run_parts(pl_step *s, pl_job *job)
{
    const pl_optimizer *optimizer = &s->checkpoint->optimizer;
    int64_t floats = 0;
    pl_each(part, &optimizer->parts)
        floats += part->count;
    if (floats < FLOATS_WORTH_SHARING)
        pl_pool_run(s->context, 1, run_all_parts, &(whole_pass){s, job});
    else
        pl_pool_run(s->context, (int)optimizer->parts.count, job, s);
    return true;
}

static bool measure_on_pool(pl_step *s, pl_error *err)
{
    (void)err;
    return run_parts(s, measure_part);
}

static bool update_on_pool(pl_step *s, pl_error *err)
{
    (void)err;
    return run_parts(s, update_part);
}

bool pl_optimizer_step(pl_checkpoint *checkpoint, const pl_gradients *gradients, int64_t examples, pl_pool *pool,
                       pl_error *err)
{
    pl_step step = {checkpoint, gradients, measure_on_pool, update_on_pool, .context = pool};
    return pl_step_take(&step, examples, err);
}
