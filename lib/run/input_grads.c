#include "run/input_grads.h"

#include <math.h>

enum { FIRST_CLAIMS = 1 << 26, CLAIMS_AN_ITEM = 256 };

enum { AS_FLOATS = 1, AS_INDEX = 2, AS_OUTPUT = 4 };

/* How each slot is used. The caller frees it. */
static uint8_t *find_uses(const pl_graph *graph)
{
    uint8_t *uses = pl_new(uint8_t, graph->slots.count);
    pl_each(call, &graph->calls) {
        const pl_recipe *recipe = graph->registry->recipes.at[call->recipe];
        for (int32_t i = 0; i < call->operand_count; i++) {
            int32_t type = recipe->operands[recipe->form == PL_FORM_SEGMENT ? 0 : i].type;
            uses[graph->operands.at[call->first_operand + i]] |=
                graph->registry->types.at[type]->kind == PL_TYPE_INDEX ? AS_INDEX : AS_FLOATS;
        }
    }
    pl_each(emit, &graph->emits)
        if (emit->kind == PL_EMIT_LOSS || emit->kind == PL_EMIT_TENSOR)
            uses[emit->value] |= emit->kind == PL_EMIT_LOSS ? AS_FLOATS : AS_OUTPUT;
    return uses;
}

void pl_inputs_move(const pl_graph *graph, const double *moves, double *numbers)
{
    PL_VEC(double) *moved = pl_alloc(graph->examples.count, sizeof *moved); /* by example, then by origin - 1 */
    pl_each(field, &graph->fields) {
        pl_append(&moved[field->example], moves, (size_t)field->count);
        moves += field->count;
    }
    pl_each(run, &graph->slopes) {
        __typeof__(moved) own = &moved[run->example];
        for (int32_t k = 0; k < run->count; k++) {
            if (own->count < (size_t)run->number + (size_t)k)
                pl_push(own, 0);
            if (isfinite(run->slope))
                own->at[run->number + k - 1] += run->slope * own->at[run->source + k - 1];
        }
    }
    for (size_t i = 0; i < graph->numbers.count; i++)
        numbers[i] = graph->numbers.at[i];
    uint8_t *uses = find_uses(graph);
    pl_each(run, &graph->origins)
        for (int32_t k = 0; k < run->count && !(uses[run->slot] & AS_INDEX); k++)
            numbers[graph->slots.at[run->slot].data + run->offset + k] += moved[run->example].at[run->origin + k - 1];
    free(uses);
    for (size_t example = 0; example < graph->examples.count; example++)
        pl_release(&moved[example]);
    free(moved);
}

/* A trace only counts the numbers that no call reads, so a small one could claim any amount of memory for them. */
static bool check_claims(pl_input_grads *grads, const pl_graph *graph, int32_t example, int32_t count, pl_error *err)
{
    grads->claimed += count;
    if (grads->claimed <= FIRST_CLAIMS + CLAIMS_AN_ITEM * grads->present)
        return true;
    pl_error_set(err, "too many unused numbers for --input-grads, which allows 2^26, and %d for each that is used",
                 CLAIMS_AN_ITEM);
    return pl_graph_blame(graph, example, err);
}

static bool begin_batch(pl_input_grads *grads, const pl_graph *graph, pl_error *err)
{
    pl_fill(&grads->examples, graph->examples.count, 0);
    pl_each(field, &graph->fields) {
        if (!check_claims(grads, graph, field->example, field->count, err))
            return false;
        int32_t number = pl_names_add(&grads->names, graph->texts.names.at[field->name]);
        if ((size_t)number == grads->fields.count)
            pl_push(&grads->fields, (pl_field_total){.width = field->width});
        if (grads->fields.at[number].width != field->width || (field->width && field->count % field->width))
            grads->fields.at[number].width = 0;
        pl_example_numbers *own = &grads->examples.at[field->example];
        own->first_run = own->end_run ? own->first_run : grads->runs.count;
        own->end_run = grads->runs.count + 1;
        own->inputs += field->count;
        pl_push(&grads->runs,
                (pl_field_run){graph->examples.at[field->example].id, number, field->count, grads->floats.count});
        memset(pl_extend(&grads->floats, (size_t)field->count), 0, (size_t)field->count * sizeof(float));
    }
    return true;
}

/* `number` counts from 1, through the example's own numbers and then the derived ones. */
static void add_gradient(pl_input_grads *grads, pl_example_numbers *own, int64_t number, double gradient)
{
    if (number > own->inputs) {
        size_t place = (size_t)(number - own->inputs - 1);
        while (own->derived.count <= place)
            pl_push(&own->derived, (pl_derived_number){0});
        own->derived.at[place] = (pl_derived_number){own->derived.at[place].gradient + gradient, true};
        return;
    }
    const pl_field_run *run = &grads->runs.at[own->first_run];
    size_t place = run->first + (size_t)number - 1;
    for (size_t left = own->end_run - own->first_run; left > 1; left -= left / 2)
        if (run[left / 2].first <= place)
            run += left / 2;
    grads->fields.at[run->field].reached = true;
    grads->floats.at[place] += (float)gradient;
}

/* Takes the derived numbers' gradients back to the examples' own. */
static bool follow_slopes(pl_input_grads *grads, const pl_graph *graph, pl_error *err)
{
    for (size_t i = graph->slopes.count; i--;) {
        const pl_slope *run = &graph->slopes.at[i];
        pl_example_numbers *own = &grads->examples.at[run->example];
        grads->claimed -= run->count; /* they last only as long as the batch */
        int64_t first = run->number - own->inputs - 1;
        for (int64_t k = PL_MIN(run->count, (int64_t)own->derived.count - first) - 1; k >= 0; k--) {
            pl_derived_number derived = own->derived.at[first + k];
            if (derived.gradient != 0 && isnan(run->slope)) {
                pl_error_set(err, "--input-grads cannot follow this example's plain arithmetic in defs, which is too "
                                  "long or has no derivative; do it in a cell");
                return pl_graph_blame(graph, run->example, err);
            }
            if (derived.reached)
                add_gradient(grads, own, run->source + k, derived.gradient != 0 ? derived.gradient * run->slope : 0);
        }
    }
    return true;
}

static void end_batch(pl_input_grads *grads)
{
    pl_each(own, &grads->examples)
        pl_release(&own->derived);
    grads->examples.count = grads->batch_slopes = 0;
}

bool pl_input_grads_begin(pl_input_grads *grads, const pl_graph *graph, pl_error *err)
{
    grads->present += (int64_t)(graph->numbers.count + graph->operands.count);
    if (!grads->examples.count && !begin_batch(grads, graph, err))
        return false;
    while (grads->batch_slopes < graph->slopes.count) {
        const pl_slope *run = &graph->slopes.at[grads->batch_slopes++];
        grads->present++;
        if (!check_claims(grads, graph, run->example, run->count, err))
            return false;
    }
    return true;
}

bool pl_input_grads_gather(pl_input_grads *grads, const pl_graph *graph, pl_engine *engine, bool ends_batch,
                           pl_error *err)
{
    if (!pl_input_grads_begin(grads, graph, err))
        return false;
    uint8_t *uses = find_uses(graph);
    pl_ints slots = {0};
    size_t *starts = pl_new(size_t, graph->slots.count);
    size_t total = 0;
    for (int32_t slot = 0; slot < (int32_t)graph->slots.count; slot++) {
        if (graph->slots.at[slot].source != PL_SLOT_DATA || !(uses[slot] & ~AS_INDEX))
            continue;
        pl_push(&slots, slot);
        starts[slot] = total;
        total += (size_t)pl_slot_type(graph, slot)->size;
    }
    float *floats = pl_new(float, total);
    bool ok = pl_engine_read_gradients(engine, slots.at, slots.count, floats, err);
    pl_each(run, &graph->origins)
        for (int32_t i = 0; ok && uses[run->slot] & ~AS_INDEX && i < run->count; i++) {
            float gradient = floats[starts[run->slot] + (size_t)run->offset + (size_t)i];
            if (uses[run->slot] & AS_FLOATS || gradient != 0) /* an output has one only from upstream */
                add_gradient(grads, &grads->examples.at[run->example], (int64_t)run->origin + i, gradient);
        }
    free(floats);
    free(starts);
    free(uses);
    pl_release(&slots);
    if (ends_batch) {
        ok = ok && follow_slopes(grads, graph, err);
        end_batch(grads);
    }
    return ok;
}

static int by_id(const void *a, const void *b)
{
    const pl_field_run *x = a;
    const pl_field_run *y = b;
    return x->id != y->id ? (x->id > y->id) - (x->id < y->id) : (x->first > y->first) - (x->first < y->first);
}

void pl_input_grads_write(pl_input_grads *grads, pl_table *table)
{
    if (grads->runs.count)
        qsort(grads->runs.at, grads->runs.count, sizeof *grads->runs.at, by_id);
    pl_bytes name = {0};
    pl_each(field, &grads->fields) {
        int32_t number = (int32_t)(field - grads->fields.at);
        if (!field->reached && !field->width)
            continue;
        name.count = 0;
        pl_printf(&name, "input_grads/");
        pl_put_name_part(&name, grads->names.names.at[number]);
        pl_push(&name, '\0');
        pl_column *column =
            pl_table_column(table, name.at, PL_F32, PL_WHOLE, &(pl_shape){field->width > 0, {field->width}});
        pl_each(run, &grads->runs)
            if (run->field == number)
                pl_column_append(column, grads->floats.at + run->first, (size_t)(run->count / PL_MAX(field->width, 1)));
    }
    pl_release(&name);
}

void pl_input_grads_free(pl_input_grads *grads)
{
    end_batch(grads);
    pl_release(&grads->examples);
    pl_names_free(&grads->names);
    pl_release(&grads->fields);
    pl_release(&grads->runs);
    pl_release(&grads->floats);
}
