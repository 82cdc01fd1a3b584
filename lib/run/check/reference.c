#include "run/check/reference.h"

#include "base/hash.h"
#include "engine/device/device.h"
#include "model/ir/draw.h"
#include "model/ir/passes.h"
#include "run/check/axes.h"

#include <math.h>

typedef struct {
    pl_program program;
    int32_t *uses; /* NULL until it is compiled */
} compiled;

struct pl_reference {
    const pl_graph *graph;
    pl_rng_state rng;
    compiled *recipes;
    size_t recipe_count;
    const double *weights;
    const double **slots;
    pl_arena results, scratch;
    pl_decisions decisions;
    double cost;
};

/* One call in progress. */
typedef struct {
    pl_reference *reference;
    const pl_program *program;
    const pl_call *call;
    const double **values; /* NULL in a branch that was not taken */
    int64_t sizes[PL_MAX_FREE_SIZES];
} frame;

pl_reference *pl_reference_new(const pl_graph *graph, bool training, pl_rng_state rng, pl_error *err)
{
    pl_reference *r = pl_new(pl_reference, 1);
    *r = (pl_reference){.graph = graph, .rng = rng, .recipe_count = graph->registry->recipes.count};
    r->recipes = pl_new(compiled, r->recipe_count);
    r->slots = pl_new(const double *, graph->slots.count);
    pl_each(call, &graph->calls) {
        compiled *c = &r->recipes[call->recipe];
        if (c->uses)
            continue;
        if (!pl_recipe_compile(graph->registry, call->recipe, training, &c->program, err)) {
            pl_reference_free(r);
            return NULL;
        }
        c->uses = pl_count_uses(&c->program, c->program.results.at, c->program.results.count, NULL, false);
    }
    return r;
}

void pl_reference_free(pl_reference *reference)
{
    if (!reference)
        return;
    for (size_t i = 0; i < reference->recipe_count; i++) {
        pl_program_free(&reference->recipes[i].program);
        free(reference->recipes[i].uses);
    }
    pl_arena_free(&reference->results);
    pl_arena_free(&reference->scratch);
    pl_release(&reference->decisions.made);
    free(reference->recipes);
    free((void *)reference->slots);
    free(reference);
}

const double *pl_reference_value(const pl_reference *reference, int32_t slot)
{
    return reference->slots[slot];
}

const pl_program *pl_reference_program(const pl_reference *reference, int32_t recipe)
{
    return (size_t)recipe < reference->recipe_count && reference->recipes[recipe].uses
               ? &reference->recipes[recipe].program
               : NULL;
}

double pl_reference_cost(const pl_reference *reference)
{
    return reference->cost;
}

static double hold(pl_reference *r, double value)
{
    return pl_decide(&r->decisions, value);
}

static double apply(pl_reference *r, pl_fn fn, double a, double b, double c)
{
    switch (fn) {
    case PL_FN_relu:
        return hold(r, a > 0) ? a : 0;
    case PL_FN_abs:
        return hold(r, (a > 0) - (a < 0)) * a;
    case PL_FN_minimum:
    case PL_FN_maximum:
        return hold(r, pl_fn_value(fn, a, b, c) == a) ? a : b;
    case PL_FN_where:
        return hold(r, a) ? b : c;
    default: {
        const char *const *derivative = pl_fns[fn].derivative;
        double value = pl_fn_value(fn, a, b, c);
        return *derivative[0] || *derivative[1] ? value : hold(r, value);
    }
    }
}

static int64_t place_of_largest(pl_reference *r, const double *x, int64_t count)
{
    return pl_decide_largest(&r->decisions, x, count, 1);
}

static double total(const double *x, int64_t count)
{
    double sum = 0;
    while (count--)
        sum += *x++;
    return sum;
}

static int64_t visited(const pl_layout *layout, int64_t i)
{
    int64_t place = layout->offset;
    for (int64_t axis = layout->shape.rank; axis--; i /= layout->shape.dim[axis])
        place += i % layout->shape.dim[axis] * layout->stride[axis];
    return place;
}

static double matmul_element(const pl_matmul *s, const double *a, const double *b, int64_t i)
{
    int64_t m = i / s->n;
    int64_t n = i % s->n;
    double sum = 0;
    for (int64_t k = 0; k < s->k; k++)
        sum += a[s->flip_a ? k * s->m + m : m * s->k + k] * b[s->flip_b ? n * s->k + k : k * s->n + n];
    return sum;
}

static double draw(const frame *f, const pl_op *op, int64_t i)
{
    uint64_t example = pl_example_key(f->reference->rng, f->reference->graph->examples.at[f->call->example].id);
    uint64_t key = pl_random(op->index ? example : pl_call_key(example, f->call->number), (uint64_t)op->offset);
    uint32_t bits = (uint32_t)i;
    PL_DRAW(bits, key);
    return PL_DRAW_UNIT((float)bits);
}

static int64_t size_of(const frame *f, const pl_op *op, int which)
{
    return which < op->input_count ? pl_input_size(f->program, op, which) : 1;
}

static double element(const frame *f, const pl_op *op, const double *const *in, int64_t row, int64_t i)
{
    int64_t run = size_of(f, op, 0) / op->size;
    switch (op->code) {
    case PL_OP_CONSTANT:
        return op->number;
    case PL_OP_EPOCH:
        return (double)f->reference->rng.epoch;
    case PL_OP_RANDOM:
        return draw(f, op, row * op->size + i);
    case PL_OP_MAP:
        return apply(f->reference, (pl_fn)op->index, in[0][i % size_of(f, op, 0)], in[1][i % size_of(f, op, 1)],
                     in[2][i % size_of(f, op, 2)]);
    case PL_OP_STOP:
        return hold(f->reference, in[0][i]);
    case PL_OP_SLICE:
    case PL_OP_REQUIRE:
        return in[0][op->offset + i];
    case PL_OP_PICK:
        return in[0][(int64_t)*in[1] * op->size + i];
    case PL_OP_MERGE:
        return in[hold(f->reference, *in[0]) ? 1 : 2][i];
    case PL_OP_REMAP:
        return in[0][visited(&op->layout, i)];
    case PL_OP_SUM:
        return total(in[0] + i * run, run);
    case PL_OP_MAX:
        return in[0][i * run + place_of_largest(f->reference, in[0] + i * run, run)];
    case PL_OP_ARGMAX:
        return (double)place_of_largest(f->reference, in[0] + i * run, run);
    case PL_OP_PUT:
        return in[0][i] + (i / size_of(f, op, 2) == (int64_t)*in[1] ? in[2][i % size_of(f, op, 2)] : 0);
    default:
        return matmul_element(&op->matmul, in[0], in[1], i);
    }
}

/* A plug-in computes in float32, whatever it is given. */
static bool call_plugin(const frame *f, const pl_op *op, double *out, pl_error *err)
{
    const pl_plugin_call *plugin = &f->program->plugins.at[op->index];
    pleat_call call = plugin->call;
    pl_plugin_allocate(&call, 1, false, &f->reference->scratch);
    for (int input = 0; input < call.input_count; input++)
        for (int64_t i = 0; i < size_of(f, op, input); i++)
            call.inputs[input].values[i] = (float)f->values[pl_input(f->program, op, input)][i];
    const char *failure = plugin->operation->forward(&call);
    for (int output = 0; output < call.output_count; output++)
        for (int64_t i = 0; i < pl_plugin_tensor_size(&call.outputs[output]); i++)
            *out++ = call.outputs[output].values[i];
    return !failure || pl_fail(err, "%s: %s", plugin->operation->name, failure);
}

static int64_t rows_of(const frame *f, const pl_op *op)
{
    return pl_count_evaluate(&f->program->counts.at[op->rows], f->sizes);
}

/* A list's items go end to end. */
static void copy_argument(const frame *f, const pl_op *op, double *out)
{
    const pl_reference *r = f->reference;
    int64_t items = op->listed ? f->sizes[0] : 1, floats = rows_of(f, op) * op->size / items;
    const int32_t *operands = r->graph->operands.at + f->call->first_operand + op->index * items;
    for (int64_t i = 0; floats && i < items; i++)
        if (r->graph->slots.at[operands[i]].source != PL_SLOT_ZERO)
            memcpy(out + i * floats, r->slots[operands[i]], (size_t)floats * sizeof *out);
}

static bool is_taken(const frame *f, int32_t block)
{
    const pl_block *test = &f->program->blocks.at[block];
    return !block ||
           (is_taken(f, test->parent) && (hold(f->reference, *f->values[test->condition]) != 0) == test->when);
}

static const double *input_row(const frame *f, const pl_op *op, int which, int64_t row)
{
    static const double absent = 0;
    const double *value = which < op->input_count ? f->values[pl_input(f->program, op, which)] : NULL;
    return !value
               ? &absent
               : value + (f->program->ops.at[pl_input(f->program, op, which)].rows ? row * size_of(f, op, which) : 0);
}

static bool evaluate_row(const frame *f, const pl_op *op, int64_t row, double *out, pl_error *err)
{
    const double *in[] = {input_row(f, op, 0, row), input_row(f, op, 1, row), input_row(f, op, 2, row)};
    if (op->code == PL_OP_PICK && !(*in[1] >= 0 && (*in[1] + 1) * (double)op->size <= (double)size_of(f, op, 0)))
        return pl_index_fails(err, *in[1], size_of(f, op, 0) / op->size);
    for (int i = 0; op->code == PL_OP_CONCAT && i < op->input_count; out += size_of(f, op, i++))
        memcpy(out, input_row(f, op, i, row), (size_t)size_of(f, op, i) * sizeof *out);
    for (int64_t i = 0; op->code != PL_OP_CONCAT && i < op->size; i++)
        out[i] = element(f, op, in, row, i);
    return true;
}

static bool evaluate_op(const frame *f, pl_ref ref, pl_error *err)
{
    pl_reference *r = f->reference;
    const pl_op *op = &f->program->ops.at[ref];
    if (op->code == PL_OP_PARAM || op->code == PL_OP_RESHAPE || op->code == PL_OP_RULED) {
        f->values[ref] = op->input_count
                             ? input_row(f, op, 0, 0)
                             : r->weights + r->graph->registry->model->params.at[op->index].offset + op->offset;
        return true;
    }
    int64_t rows = rows_of(f, op);
    double *out = pl_take_zeroed(&r->scratch, double, rows * op->size);
    int64_t terms = op->code == PL_OP_CONTRACT ? pl_count_evaluate(&f->program->counts.at[op->axes.c], f->sizes) : 20;
    f->values[ref] = out;
    r->cost += (double)(rows * op->size) * (double)(op->code == PL_OP_MATMUL ? op->matmul.k : terms);
    if (op->code == PL_OP_PLUGIN)
        return call_plugin(f, op, out, err);
    if (pl_is_axis_op(op))
        return pl_reference_axis_op(f->program, op, f->sizes, input_row(f, op, 0, 0), input_row(f, op, 1, 0), out,
                                    &r->decisions, err);
    if (op->code == PL_OP_ARGUMENT)
        copy_argument(f, op, out);
    for (int64_t row = 0; op->code != PL_OP_ARGUMENT && row < rows; row++)
        if (!evaluate_row(f, op, row, out + row * op->size, err))
            return false;
    return true;
}

static double *new_slot(pl_reference *r, int32_t slot)
{
    double *values = pl_take_zeroed(&r->results, double, pl_slot_type(r->graph, slot)->size);
    r->slots[slot] = values;
    return values;
}

static bool evaluate_call(pl_reference *r, const pl_call *call, pl_error *err)
{
    const compiled *c = &r->recipes[call->recipe];
    frame f = {r, &c->program, call, pl_take_zeroed(&r->scratch, const double *, c->program.ops.count), {0}};
    pl_call_sizes(r->graph, call, f.sizes);
    for (pl_ref ref = 0; ref < (pl_ref)c->program.ops.count; ref++)
        if (c->uses[ref] && is_taken(&f, c->program.ops.at[ref].block) && !evaluate_op(&f, ref, err))
            return pl_graph_blame(r->graph, call->example, err);
    for (int32_t i = 0, count = pl_call_results(r->graph, call); i < count; i++) {
        int64_t size = pl_slot_type(r->graph, call->first_result + i)->size;
        const double *result = c->program.lists_result ? f.values[c->program.results.at[0]] + i * size
                                                       : f.values[c->program.results.at[i]];
        memcpy(new_slot(r, call->first_result + i), result, (size_t)size * sizeof *result);
    }
    return true;
}

bool pl_reference_evaluate(pl_reference *reference, const double *weights, const double *numbers, pl_error *err)
{
    const pl_graph *graph = reference->graph;
    reference->weights = weights;
    reference->decisions.next = 0;
    reference->cost = 0;
    pl_arena_reset(&reference->results);
    for (int32_t slot = 0; slot < (int32_t)graph->slots.count; slot++) {
        pl_slot literal = graph->slots.at[slot];
        if (literal.source == PL_SLOT_DATA)
            reference->slots[slot] = numbers + literal.data;
        else if (literal.source == PL_SLOT_WHOLE)
            *new_slot(reference, slot) = literal.data;
        else if (literal.source < 0)
            new_slot(reference, slot);
    }
    pl_each(call, &graph->calls) {
        pl_arena_reset(&reference->scratch);
        if (!evaluate_call(reference, call, err))
            return false;
    }
    return true;
}
