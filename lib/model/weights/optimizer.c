/* The optimiser's settings. step.c applies them. */
#include "model/weights/checkpoint.h"

#include <float.h>
#include <math.h>

#define NONE (-1.0) /* the method has no such setting */

struct pl_method {
    const char *name;
    pl_formula formula, with_momentum;
    double defaults[PL_SETTING_CLIP];
};

/* clang-format off */
static const struct pl_method methods[] = {
    /*                                                              lr     momentum beta1 beta2  rho   epsilon decay */
    {"adam",     PL_FORMULA_ADAM,     PL_FORMULA_ADAM,             {0.001, NONE,    0.9,  0.999, NONE, 1e-8,   0}},
    {"adamw",    PL_FORMULA_ADAMW,    PL_FORMULA_ADAMW,            {0.001, NONE,    0.9,  0.999, NONE, 1e-8,   0.01}},
    {"sgd",      PL_FORMULA_SGD,      PL_FORMULA_MOMENTUM,         {0.001, 0,       NONE, NONE,  NONE, NONE,   0}},
    {"momentum", PL_FORMULA_SGD,      PL_FORMULA_MOMENTUM,         {0.001, 0.9,     NONE, NONE,  NONE, NONE,   0}},
    {"adagrad",  PL_FORMULA_ADAGRAD,  PL_FORMULA_ADAGRAD,          {0.01,  NONE,    NONE, NONE,  NONE, 1e-8,   0}},
    {"rmsprop",  PL_FORMULA_RMSPROP,  PL_FORMULA_RMSPROP_MOMENTUM, {0.01,  0,       NONE, NONE,  0.99, 1e-8,   0}},
    {"adadelta", PL_FORMULA_ADADELTA, PL_FORMULA_ADADELTA,         {1,     NONE,    NONE, NONE,  0.9,  1e-6,   0}},
};
/* clang-format on */

typedef struct {
    double least, most;
    const char *description;
} number_range;

static const number_range any_size = {0, FLT_MAX, "a number from 0"};
static const number_range fraction = {0, 1 - FLT_EPSILON, "a number from 0 and under 1"};
static const number_range positive = {FLT_MIN, FLT_MAX, "a number above 0"};

static const struct {
    const char *name;
    const number_range *range;
} settings[PL_SETTING_COUNT] = {
    [PL_SETTING_LR] = {"lr", &any_size},
    [PL_SETTING_MOMENTUM] = {"momentum", &fraction},
    [PL_SETTING_BETA1] = {"beta1", &fraction},
    [PL_SETTING_BETA2] = {"beta2", &fraction},
    [PL_SETTING_RHO] = {"rho", &fraction},
    [PL_SETTING_EPSILON] = {"epsilon", &positive},
    [PL_SETTING_WEIGHT_DECAY] = {"weight-decay", &any_size},
    [PL_SETTING_WARMUP] = {"warmup", &any_size},
    [PL_SETTING_CLIP] = {"clip", &any_size},
    [PL_SETTING_CLIP_VALUE] = {"clip-value", &any_size},
};

static const struct {
    const char *option;
    const char *form, *undoing; /* of a value, and the word for going back to the optimiser's own */
} rule_options[PL_RULE_COUNT] = {
    [PL_RULE_FROZEN] = {"freeze", NULL, NULL},
    [PL_RULE_RATE] = {"param-lr", "NAME=RATE", "lr"},
    [PL_RULE_DECAY] = {"param-decay", "NAME=DECAY", "weight-decay"},
};

void pl_optimizer_forget(pl_checkpoint *checkpoint)
{
    for (int i = 0; i < PL_MAX_MOMENTS; i++)
        pl_floats_free(&checkpoint->moments[i]);
    checkpoint->optimizer_steps = 0;
}

void pl_optimizer_restart_schedule(pl_checkpoint *checkpoint)
{
    checkpoint->optimizer.schedule_repeated = false;
    checkpoint->optimizer.schedule_step = checkpoint->steps;
    checkpoint->optimizer.schedule_epoch = checkpoint->epochs;
}

static void start_method(pl_checkpoint *checkpoint, const struct pl_method *method)
{
    pl_optimizer *optimizer = &checkpoint->optimizer;
    optimizer->method = method;
    memcpy(optimizer->settings, method->defaults, sizeof method->defaults);
    optimizer->schedule = (pl_rate_schedule){0};
    pl_error no_parameters;
    for (pl_rule_kind kind = PL_RULE_RATE; kind < PL_RULE_COUNT; kind++)
        pl_rules_set(&optimizer->rules, checkpoint->model, pl_str_of("*"), kind, PL_NO_RULE, &no_parameters);
    pl_optimizer_restart_schedule(checkpoint);
    pl_optimizer_forget(checkpoint);
}

void pl_optimizer_init(pl_checkpoint *checkpoint)
{
    checkpoint->optimizer = (pl_optimizer){0};
    pl_rules_init(&checkpoint->optimizer.rules, checkpoint->model);
    start_method(checkpoint, &methods[0]);
}

void pl_optimizer_free(pl_optimizer *optimizer)
{
    pl_rules_free(&optimizer->rules);
    pl_release(&optimizer->parts);
}

static bool set_method(pl_checkpoint *checkpoint, const char *name, pl_error *err)
{
    for (const struct pl_method *method = methods; method < methods + PL_COUNT(methods); method++) {
        if (strcasecmp(method->name, name) != 0)
            continue;
        if (method != checkpoint->optimizer.method)
            start_method(checkpoint, method);
        return true;
    }
    return pl_fail(err, "'%s' is not sgd, momentum, adagrad, rmsprop, adadelta, adam or adamw", name);
}

static bool parse_number(const char *text, const number_range *range, double *number, pl_error *err)
{
    *number = pl_parse_number(text);
    return (*number >= range->least && *number <= range->most) ||
           pl_fail(err, "'%s' is not %s", text, range->description);
}

static bool set_number(pl_checkpoint *checkpoint, pl_setting setting, const char *text, pl_error *err)
{
    pl_optimizer *optimizer = &checkpoint->optimizer;
    double number;
    if (optimizer->settings[setting] == NONE)
        return pl_fail(err, "%s has no such setting", optimizer->method->name);
    if (!parse_number(text, settings[setting].range, &number, err))
        return false;
    if (setting == PL_SETTING_WARMUP && number != floor(number))
        return pl_fail(err, "'%s' is not a whole number of steps", text);
    if (setting == PL_SETTING_WARMUP && number != optimizer->settings[setting])
        pl_optimizer_restart_schedule(checkpoint);
    optimizer->settings[setting] = number;
    return true;
}

static pl_rate_progress schedule_progress(const pl_checkpoint *checkpoint)
{
    return (pl_rate_progress){PL_MAX(0, checkpoint->steps - checkpoint->optimizer.schedule_step),
                              PL_MAX(0, checkpoint->epochs - checkpoint->optimizer.schedule_epoch)};
}

bool pl_optimizer_schedule_finished(const pl_checkpoint *checkpoint)
{
    return pl_rate_schedule_finished(&checkpoint->optimizer.schedule, schedule_progress(checkpoint));
}

static bool set_schedule(pl_checkpoint *checkpoint, const char *text, pl_error *err)
{
    pl_rate_schedule schedule;
    if (!pl_rate_schedule_parse(&schedule, text, err))
        return false;
    if (!pl_rate_schedule_equal(&schedule, &checkpoint->optimizer.schedule))
        pl_optimizer_restart_schedule(checkpoint);
    checkpoint->optimizer.schedule = schedule;
    checkpoint->optimizer.schedule_repeated = pl_optimizer_schedule_finished(checkpoint);
    return true;
}

static bool set_rule(pl_checkpoint *checkpoint, pl_rule_kind kind, const char *text, pl_error *err)
{
    const char *equals = strchr(text, '=');
    double value = PL_NO_RULE;
    if (!equals)
        return pl_fail(err, "'%s' is not %s", text, rule_options[kind].form);
    if (strcmp(equals + 1, rule_options[kind].undoing) != 0 && !parse_number(equals + 1, &any_size, &value, err))
        return false;
    pl_str pattern = {text, (size_t)(equals - text)};
    return pl_rules_set(&checkpoint->optimizer.rules, checkpoint->model, pattern, kind, value, err);
}

static bool set(pl_checkpoint *checkpoint, const char *name, const char *value, pl_error *err)
{
    if (!strcmp(name, "optimizer"))
        return set_method(checkpoint, value, err);
    if (!strcmp(name, "schedule"))
        return set_schedule(checkpoint, value, err);
    if (!strcmp(name, "freeze") || !strcmp(name, "unfreeze"))
        return pl_rules_set(&checkpoint->optimizer.rules, checkpoint->model, pl_str_of(value), PL_RULE_FROZEN,
                            strcmp(name, "freeze") ? PL_NO_RULE : 1, err);
    for (pl_rule_kind kind = PL_RULE_RATE; kind < PL_RULE_COUNT; kind++)
        if (!strcmp(name, rule_options[kind].option))
            return set_rule(checkpoint, kind, value, err);
    for (int i = 0; i < PL_SETTING_COUNT; i++)
        if (!strcmp(name, settings[i].name))
            return set_number(checkpoint, (pl_setting)i, value, err);
    return pl_fail(err, "no optimiser has such a setting");
}

bool pl_optimizer_set(pl_checkpoint *checkpoint, const char *name, const char *value, pl_error *err)
{
    return set(checkpoint, name, value, err) || pl_fail_in(err, "--%s", name);
}

static void put_rules(pl_bytes *out, const pl_param *param, const pl_param_rules *rules)
{
    pl_each(rule, rules) {
        for (int kind = 0; kind < PL_RULE_COUNT; kind++) {
            if (rule->values[kind] == PL_NO_RULE)
                continue;
            pl_printf(out, "\n%s ", rule_options[kind].option);
            pl_rule_put_pattern(out, param, rules, rule);
            if (kind != PL_RULE_FROZEN) {
                pl_printf(out, "=");
                pl_put_double(out, rule->values[kind]);
            }
        }
    }
}

void pl_optimizer_put(pl_bytes *out, const pl_checkpoint *checkpoint)
{
    const pl_optimizer *optimizer = &checkpoint->optimizer;
    pl_printf(out, "optimizer %s", optimizer->method->name);
    for (int i = 0; i < PL_SETTING_COUNT; i++) {
        if (optimizer->settings[i] != NONE) {
            pl_printf(out, "\n%s ", settings[i].name);
            pl_put_double(out, optimizer->settings[i]);
        }
    }
    pl_printf(out, "\nschedule ");
    pl_rate_schedule_put(out, &optimizer->schedule);
    for (size_t i = 0; i < optimizer->rules.count; i++)
        put_rules(out, &checkpoint->model->params.at[i], &optimizer->rules.at[i]);
    pl_printf(out, "\n");
}

pl_formula pl_optimizer_formula(const pl_optimizer *optimizer)
{
    return optimizer->settings[PL_SETTING_MOMENTUM] > 0 ? optimizer->method->with_momentum : optimizer->method->formula;
}

static double rate_factor(const pl_checkpoint *checkpoint)
{
    const pl_optimizer *optimizer = &checkpoint->optimizer;
    pl_rate_progress progress = schedule_progress(checkpoint);
    double warmed = fmin(1, (double)(progress.steps + 1) / fmax(1, optimizer->settings[PL_SETTING_WARMUP]));
    return warmed * pl_rate_schedule_factor(&optimizer->schedule, progress);
}

double pl_optimizer_rate(const pl_checkpoint *checkpoint)
{
    return checkpoint->optimizer.settings[PL_SETTING_LR] * rate_factor(checkpoint);
}

double pl_optimizer_rule_rate(const pl_checkpoint *checkpoint, const pl_rule *rule)
{
    return pl_rule_value(rule, PL_RULE_RATE, checkpoint->optimizer.settings[PL_SETTING_LR]) * rate_factor(checkpoint);
}

double pl_optimizer_param_rate(const pl_checkpoint *checkpoint, int32_t param)
{
    return pl_optimizer_rule_rate(checkpoint, checkpoint->optimizer.rules.at[param].at);
}

bool pl_optimizer_frozen(const pl_checkpoint *checkpoint, int32_t param)
{
    pl_each(rule, &checkpoint->optimizer.rules.at[param])
        if (!pl_rule_frozen(rule))
            return false;
    return true;
}

bool pl_optimizer_can_learn(const pl_checkpoint *checkpoint, pl_error *err)
{
    const pl_optimizer *optimizer = &checkpoint->optimizer;
    bool spent = pl_optimizer_schedule_finished(checkpoint) && rate_factor(checkpoint) < FLT_EPSILON, thawed = false;
    pl_each(rules, &optimizer->rules) {
        pl_each(rule, rules) {
            thawed |= !pl_rule_frozen(rule);
            if (!spent && !pl_rule_frozen(rule) && (float)pl_optimizer_rule_rate(checkpoint, rule) > 0)
                return true;
        }
    }
    const char *cause = "the rate is 0; give another --lr or --param-lr";
    if (!optimizer->rules.count)
        cause = "the model has no `param`";
    else if (!thawed)
        cause = "every parameter is frozen; see --unfreeze";
    else if (rate_factor(checkpoint) < FLT_EPSILON)
        cause =
            "the checkpoint's schedule has brought the rate to almost 0; give --schedule again, or --schedule constant";
    return pl_fail(err, "no weight could change: %s", cause);
}
