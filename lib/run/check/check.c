/* Each tensor is moved along a few random directions, which tests all its elements at once. */
#include "run/check/check.h"

#include "base/hash.h"
#include "run/check/reference.h"
#include "run/input_grads.h"

#include <math.h>

enum { DIRECTIONS = 3 };
static const double BUDGET = 1e10; /* arithmetic operations */

typedef struct {
    double step, tolerance;
    double noise; /* the rounding error of one evaluation, relative to the size of its terms */
} precision;
static const precision IN_DOUBLE = {1e-6, 1e-3, 1e-14};
static const precision THROUGH_A_PLUGIN = {1e-3, 1e-2, 1e-7};

/* A parameter, or how far the examples' own numbers have moved. */
typedef struct {
    const char *name;
    double *values;
    int64_t size;
    double slopes[DIRECTIONS];
    double error;
} tensor;

typedef struct {
    const pl_worker *worker;
    pl_reference *reference;
    double *weights, *numbers;
    double *moves; /* of the examples' numbers; NULL unless their gradients are checked */
    PL_VEC(tensor) tensors;
    precision precision;
    double magnitude; /* of the terms of the objective */
    pl_ints rules;
    pl_bytes plugins;
} checker;

static double direction(const checker *c, const tensor *t, int which, int64_t i)
{
    return pl_random(pl_random((uint64_t)(t - c->tensors.at), (uint64_t)which), (uint64_t)i) & 1 ? 1 : -1;
}

static bool objective(checker *c, double *sum, pl_error *err)
{
    if (c->moves)
        pl_inputs_move(&c->worker->graph, c->moves, c->numbers);
    if (!pl_reference_evaluate(c->reference, c->weights, c->numbers, err))
        return false;
    *sum = c->magnitude = 0;
    pl_each(seed, &c->worker->seeds) {
        const double *value = pl_reference_value(c->reference, seed->slot);
        for (int64_t i = 0; i < pl_slot_type(&c->worker->graph, seed->slot)->size; i++) {
            double term = seed->values ? seed->values[i] * value[i] : value[i];
            *sum += term;
            c->magnitude += fabs(term);
        }
    }
    return true;
}

static bool measure_slopes(checker *c, tensor *t, pl_error *err)
{
    double *original = memcpy(pl_new(double, (size_t)t->size), t->values, (size_t)t->size * sizeof(double));
    double step = c->precision.step / pow((double)t->size, 0.25); /* many elements move at once */
    bool ok = true;
    for (int which = 0; ok && which < DIRECTIONS; which++) {
        double ends[2] = {0};
        for (int end = 0; ok && end < 2; end++) {
            for (int64_t i = 0; i < t->size; i++)
                t->values[i] = original[i] + (end ? step : -step) * direction(c, t, which, i);
            ok = objective(c, &ends[end], err);
        }
        t->slopes[which] = (ends[1] - ends[0]) / (2 * step);
    }
    memcpy(t->values, original, (size_t)t->size * sizeof(double));
    free(original);
    return ok;
}

/* `largest` is the norm of the largest gradient, whose rounding in float32 can reach the others. */
static void compare(const checker *c, tensor *t, const float *gradient, double largest)
{
    double squares = 0;
    for (int64_t i = 0; i < t->size; i++)
        squares += (double)gradient[i] * gradient[i];
    double noise = c->precision.noise * c->magnitude * pow((double)t->size, 0.25) / c->precision.step + 1e-6 * largest;
    t->error = 0;
    for (int which = 0; which < DIRECTIONS; which++) {
        double slope = 0;
        for (int64_t i = 0; i < t->size; i++)
            slope += gradient[i] * direction(c, t, which, i);
        double scale = fmax(sqrt(squares), fabs(t->slopes[which])) + noise / c->precision.tolerance;
        double error = slope == t->slopes[which] ? 0 : fabs(slope - t->slopes[which]) / scale;
        t->error = isnan(error) ? INFINITY : fmax(t->error, error);
    }
}

static bool compare_inputs(const checker *c, tensor *t, pl_engine *engine, double largest, pl_error *err)
{
    pl_input_grads grads = {0};
    bool ok = pl_input_grads_gather(&grads, &c->worker->graph, engine, true, err);
    if (ok)
        compare(c, t, grads.floats.at, largest);
    pl_input_grads_free(&grads);
    return ok;
}

/* Sets each tensor's error, for an engine that obeys these grad clauses. */
static bool compare_engine(checker *c, int32_t rules, pl_error *err)
{
    const pl_worker *worker = c->worker;
    const pl_model *model = worker->checkpoint->model;
    pl_engine_options options = worker->options.engine;
    options.rules = rules;
    pl_engine *engine = pl_engine_new(worker->checkpoint, worker->registry, &options, err);
    if (!engine)
        return false;
    pl_plan plan = {0};
    pl_gradients gradients;
    pl_gradients_init(&gradients, model);
    pl_schedule(&plan, &worker->graph, 0, worker->options.policy);
    pl_engine_begin(engine, &worker->graph, worker->rng);
    bool ok = pl_engine_forward(engine, &plan, true, err) &&
              pl_engine_backward(engine, worker->seeds.at, worker->seeds.count, &gradients, err);
    double largest = 0;
    pl_each(t, &c->tensors)
        largest = fmax(largest, fabs(t->slopes[0]));
    for (int32_t i = 0; ok && i < (int32_t)model->params.count; i++) {
        pl_gradient_densify(&gradients, i, true);
        compare(c, &c->tensors.at[i], gradients.of[i].values.at, largest);
    }
    ok = ok && (!options.input_grads || compare_inputs(c, &pl_last(&c->tensors), engine, largest, err));
    pl_gradients_free(&gradients);
    pl_plan_free(&plan);
    pl_engine_free(engine);
    return ok;
}

static bool agrees(const checker *c)
{
    pl_each(t, &c->tensors)
        if (t->error > c->precision.tolerance)
            return false;
    return true;
}

static void note_custom_ops(checker *c, const pl_program *program)
{
    pl_each(op, &program->ops) {
        bool listed = op->code != PL_OP_RULE || op->index < 0;
        pl_each(rule, &c->rules)
            listed |= *rule == op->index;
        if (!listed)
            pl_push(&c->rules, op->index);
    }
    pl_each(plugin, &program->plugins)
        if (!c->plugins.count || !strstr(c->plugins.at, plugin->operation->name))
            pl_printf(&c->plugins, " %s", plugin->operation->name);
}

/* Runs the engine again with no clause, and then with one at a time, to see which of them are not true derivatives. */
static bool explain(checker *c, pl_error *err)
{
    const pl_model *model = c->worker->checkpoint->model;
    pl_bytes text = {0};
    pl_printf(&text, "these gradients disagree with finite differences:");
    pl_each(t, &c->tensors)
        if (t->error > c->precision.tolerance)
            pl_printf(&text, " %s (by %.2g)", t->name, t->error);
    /* A plug-in without a backward function leaves no way to do without its clause. */
    bool separable = c->rules.count && compare_engine(c, -1, err);
    bool only_rules = separable && agrees(c);
    pl_each(rule, &c->rules) {
        const pl_function *cell = &model->cells.at[*rule];
        if (only_rules && compare_engine(c, *rule + 1, err) && agrees(c))
            continue;
        pl_printf(&text, "\n%s:%d: the grad clause of %s %s", model->source.files.at[cell->at.file].name,
                  cell->grad_body->at.line, cell->name,
                  only_rules ? "is not the derivative of its cell" : "may be the cause");
    }
    if (c->plugins.count && !only_rules)
        pl_printf(&text, "\nthe backward function of a plug-in's operation may be the cause:%s", c->plugins.at);
    pl_error_set(err, "%s", text.at);
    pl_release(&text);
    return false;
}

static double *in_double(const float *floats, size_t count)
{
    double *doubles = pl_new(double, count);
    for (size_t i = 0; i < count; i++)
        doubles[i] = floats[i];
    return doubles;
}

static bool add_inputs(checker *c, pl_error *err)
{
    pl_input_grads grads = {0};
    bool ok = pl_input_grads_begin(&grads, &c->worker->graph, err);
    c->moves = pl_new(double, grads.floats.count);
    pl_push(&c->tensors, (tensor){.name = "the inputs", .values = c->moves, .size = (int64_t)grads.floats.count});
    pl_input_grads_free(&grads);
    return ok;
}

static bool run_check(checker *c, pl_gradient_check *check, pl_error *err)
{
    const pl_worker *worker = c->worker;
    pl_each(param, &worker->checkpoint->model->params)
        pl_push(
            &c->tensors,
            (tensor){.name = param->name, .values = c->weights + param->offset, .size = pl_shape_size(&param->shape)});
    if (worker->options.engine.input_grads && !add_inputs(c, err))
        return false;
    for (int32_t recipe = 0; recipe < (int32_t)worker->registry->recipes.count; recipe++)
        if (pl_reference_program(c->reference, recipe))
            note_custom_ops(c, pl_reference_program(c->reference, recipe));
    c->precision = c->plugins.count ? THROUGH_A_PLUGIN : IN_DOUBLE;

    double unmoved;
    bool ok = objective(c, &unmoved, err);
    pl_each(t, &c->tensors)
        ok = ok && (!t->size || measure_slopes(c, t, err));
    if (!ok || !compare_engine(c, 0, err))
        return false;
    if (!check->errors.count)
        pl_fill(&check->errors, c->tensors.count, 0);
    for (size_t i = 0; i < c->tensors.count; i++)
        check->errors.at[i] = fmax(check->errors.at[i], c->tensors.at[i].error);
    check->cost += 2 * DIRECTIONS *
                   (pl_reference_cost(c->reference) * (double)c->tensors.count +
                    20 * (double)worker->checkpoint->model->weight_count);
    check->examples = worker->totals.examples;
    return agrees(c) || explain(c, err);
}

bool pl_check_gradients(pl_gradient_check *check, const pl_worker *worker, pl_error *err)
{
    if (check->cost >= BUDGET)
        return true;
    checker c = {.worker = worker,
                 .reference = pl_reference_new(&worker->graph, worker->options.engine.training, worker->rng, err),
                 .weights = in_double(worker->checkpoint->weights.at, (size_t)worker->checkpoint->model->weight_count),
                 .numbers = in_double(worker->graph.numbers.at, worker->graph.numbers.count)};
    bool ok = c.reference && pl_worker_losses_finite(worker, err) && run_check(&c, check, err);
    pl_reference_free(c.reference);
    free(c.weights);
    free(c.numbers);
    free(c.moves);
    pl_release(&c.tensors);
    pl_release(&c.rules);
    pl_release(&c.plugins);
    return ok;
}

void pl_gradient_check_free(pl_gradient_check *check)
{
    pl_release(&check->errors);
}
