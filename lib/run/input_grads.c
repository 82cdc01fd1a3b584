#include "run/input_grads.h"

bool *pl_slots_taken_as_floats(const pl_graph *graph)
{
    bool *taken = pl_new(bool, graph->slots.count);
    pl_each(call, &graph->calls) {
        const pl_recipe *recipe = graph->book->recipes.at[call->recipe];
        for (int32_t i = 0; i < call->operand_count; i++) {
            int32_t slot = graph->operands.at[call->first_operand + i];
            int32_t type = recipe->operands[recipe->form == PL_FORM_SEGMENT ? 0 : i].type;
            taken[slot] |=
                graph->slots.at[slot].source == PL_SLOT_DATA && graph->book->types.at[type]->kind != PL_TYPE_INDEX;
        }
    }
    return taken;
}

static void begin_batch(pl_input_grads *grads, const pl_graph *graph)
{
    grads->batch_runs = grads->runs.count;
    pl_each(field, &graph->fields) {
        int32_t number = pl_names_add(&grads->names, graph->texts.names.at[field->name]);
        if ((size_t)number == grads->fields.count)
            pl_push(&grads->fields, (pl_field_total){.width = field->width});
        if (grads->fields.at[number].width != field->width || (field->width && field->count % field->width))
            grads->fields.at[number].width = 0;
        pl_push(&grads->runs,
                (pl_field_run){graph->examples.at[field->example].id, number, field->count, grads->floats.count});
        memset(pl_extend(&grads->floats, (size_t)field->count), 0, (size_t)field->count * sizeof(float));
    }
}

/* `run` is the example's first, and `end` is past its last. */
static void add_origin(pl_input_grads *grads, const pl_origin *origin, const float *gradient, const pl_field_run *run,
                       const pl_field_run *end)
{
    int64_t place = origin->origin - 1;
    for (int32_t i = 0; i < origin->count; i++, place++) {
        while (run < end && place >= run->count)
            place -= run++->count;
        if (run == end || place < 0)
            return;
        grads->fields.at[run->field].reached = true;
        grads->floats.at[run->first + (size_t)place] += gradient[i];
    }
}

bool pl_input_grads_add(pl_input_grads *grads, const pl_session *session, pl_error *err)
{
    const pl_graph *graph = &session->graph;
    if (!grads->in_batch)
        begin_batch(grads, graph);
    grads->in_batch = session->truncated;

    size_t(*runs_of)[2] = pl_alloc(graph->examples.count, sizeof *runs_of);
    for (size_t i = graph->fields.count; i--;) {
        size_t *range = runs_of[graph->fields.at[i].example];
        range[0] = grads->batch_runs + i;
        range[1] = PL_MAX(range[1], range[0] + 1);
    }
    bool *as_floats = pl_slots_taken_as_floats(graph);
    pl_ints slots = {0};
    size_t *starts = pl_new(size_t, graph->slots.count);
    size_t total = 0;
    for (int32_t slot = 0; slot < (int32_t)graph->slots.count; slot++) {
        if (!as_floats[slot])
            continue;
        pl_push(&slots, slot);
        starts[slot] = total;
        total += (size_t)pl_slot_type(graph, slot)->size;
    }
    float *floats = pl_new(float, total);
    bool ok = pl_engine_read_gradients(session->engine, slots.at, slots.count, floats, err);
    pl_each(origin, &graph->origins)
        if (ok && as_floats[origin->slot])
            add_origin(grads, origin, floats + starts[origin->slot] + origin->offset,
                       grads->runs.at + runs_of[origin->example][0], grads->runs.at + runs_of[origin->example][1]);
    free(floats);
    free(starts);
    free(as_floats);
    free(runs_of);
    pl_release(&slots);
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
    pl_names_free(&grads->names);
    pl_release(&grads->fields);
    pl_release(&grads->runs);
    pl_release(&grads->floats);
}
