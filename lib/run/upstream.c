#include "run/upstream.h"

#include "io/store/stream.h"
#include "model/weights/tensors.h"

#include <inttypes.h>

typedef struct {
    const int64_t *offsets; /* NULL if the file leaves this output out */
    const float *values;
    pl_shape row;
} output_gradient;

struct pl_upstream {
    const char *path;
    const pl_model *model;
    pl_table table;
    output_gradient *outputs;
    size_t examples;
    bool has_ids;
    pl_names ids;        /* the bytes of each id, numbered as the file's examples */
    size_t earlier, met; /* examples before the batch at hand, and with it */
    pl_longs taken;      /* rows used so far, by the batch's example and then by output */
};

static bool is_wanted(const char *name, void *context)
{
    (void)context;
    return !strcmp(name, "ids") || pl_name_in_group(name, "outputs");
}

static const pl_column *find_part(const pl_upstream *u, const char *output, const char *part)
{
    pl_bytes name = {0};
    pl_printf(&name, "outputs/%s/%s", output, part);
    const pl_column *column = pl_table_find(&u->table, name.at);
    pl_release(&name);
    return column;
}

/* `found` counts the outputs so far. */
static bool take_output(pl_upstream *u, size_t output, size_t *found, pl_error *err)
{
    const char *name = u->model->outputs.at[output].name;
    const pl_column *values = find_part(u, name, "values");
    const pl_column *offsets = find_part(u, name, "offsets");
    if (!values || values->dtype == PL_TEXT)
        return true;
    if (values->dtype != PL_F32 || !offsets || offsets->dtype != PL_I64 || offsets->row.rank || !offsets->rows)
        return pl_fail(err, "/outputs/%s needs `values` of floats and `offsets` of whole numbers", name);
    const int64_t *starts = (const void *)offsets->data.at;
    size_t examples = offsets->rows - 1;
    bool sound = starts[0] == 0 && starts[examples] == (int64_t)values->rows && (!*found || examples == u->examples);
    for (size_t i = 0; i < examples; i++)
        sound &= starts[i] <= starts[i + 1];
    if (!sound)
        return pl_fail(
            err,
            "/outputs/%s/offsets must rise from 0 to the number of rows, with one entry more than there are examples",
            name);
    u->outputs[output] = (output_gradient){starts, (const void *)values->data.at, values->row};
    u->examples = examples;
    ++*found;
    return true;
}

static bool take_ids(pl_upstream *u, pl_error *err)
{
    const pl_column *ids = pl_table_find(&u->table, "ids");
    u->has_ids = ids;
    for (size_t i = 0; ids && ids->dtype == PL_I64 && !ids->row.rank && i < ids->rows; i++)
        pl_names_add(&u->ids, (pl_str){ids->data.at + i * sizeof(int64_t), sizeof(int64_t)});
    return !ids || (ids->rows == u->examples && u->ids.names.count == u->examples) ||
           pl_fail(err, "/ids must hold a different whole number for each example");
}

static bool take_all(pl_upstream *u, pl_error *err)
{
    size_t found = 0;
    for (size_t output = 0; output < u->model->outputs.count; output++)
        if (!take_output(u, output, &found, err))
            return false;
    pl_each(column, &u->table.columns) {
        const char *name = pl_name_in_group((*column)->name, "outputs");
        bool known = !name;
        pl_each(output, &u->model->outputs)
            known = known || pl_name_in_group(name, output->name);
        if (!known)
            return pl_fail(err, "/%s belongs to no output of the model", (*column)->name);
    }
    return found ? take_ids(u, err) : pl_fail(err, "there is no /outputs/NAME/values for any output of the model");
}

pl_upstream *pl_upstream_read(const char *path, const pl_model *model, pl_error *err)
{
    pl_upstream *u = pl_new(pl_upstream, 1);
    *u = (pl_upstream){.path = path, .model = model, .outputs = pl_new(output_gradient, model->outputs.count)};
    if (pl_hdf5_read(path, is_wanted, NULL, &u->table, err) && (take_all(u, err) || pl_fail_in(err, "%s", path)))
        return u;
    pl_upstream_free(u);
    return NULL;
}

void pl_upstream_free(pl_upstream *upstream)
{
    if (!upstream)
        return;
    pl_table_free(&upstream->table);
    pl_names_free(&upstream->ids);
    pl_release(&upstream->taken);
    free(upstream->outputs);
    free(upstream);
}

void pl_upstream_begin(pl_upstream *u, size_t examples)
{
    u->earlier = u->met;
    u->met += examples;
    pl_fill(&u->taken, examples * u->model->outputs.count, 0);
}

/* The place in the file of the worker's example, or -1. */
static int64_t place_of(const pl_upstream *u, const pl_worker *worker, size_t example)
{
    if (u->has_ids)
        return pl_names_find(&u->ids, (pl_str){(const char *)&worker->graph.examples.at[example].id, sizeof(int64_t)});
    size_t place = u->earlier + worker->first + example;
    return place < u->examples ? (int64_t)place : -1;
}

static int64_t *rows_taken(const pl_upstream *u, const pl_worker *worker, size_t example)
{
    return u->taken.at + (worker->first + example) * u->model->outputs.count;
}

static bool seed_row(const pl_upstream *u, pl_worker *worker, const pl_emit *emit, pl_error *err)
{
    const output_gradient *output = &u->outputs[emit->name];
    const int64_t *starts = output->offsets + place_of(u, worker, (size_t)emit->example);
    int64_t row = starts[0] + rows_taken(u, worker, (size_t)emit->example)[emit->name]++;
    if (emit->kind != PL_EMIT_TENSOR || row >= starts[1])
        return true;
    const pl_type *type = pl_slot_type(&worker->graph, emit->value);
    if (type->size != pl_shape_size(&output->row))
        return pl_fail(err, "%s: the rows of /outputs/%s are %s, and the model's are %s", u->path,
                       u->model->outputs.at[emit->name].name, pl_show_shape(&output->row).text,
                       pl_show_shape(&type->shape).text);
    pl_push(&worker->seeds, (pl_seed){emit->value, output->values + row * type->size});
    return true;
}

static bool check_counts(const pl_upstream *u, const pl_worker *worker, size_t example, pl_error *err)
{
    int64_t place = place_of(u, worker, example);
    for (size_t i = 0; i < u->model->outputs.count; i++) {
        const int64_t *offsets = u->outputs[i].offsets;
        int64_t made = rows_taken(u, worker, example)[i];
        if (offsets && offsets[place + 1] - offsets[place] != made)
            return pl_fail(err,
                           "%s: /outputs/%s has %" PRId64 " rows for example %" PRId64 ", and the model gives %" PRId64,
                           u->path, u->model->outputs.at[i].name, offsets[place + 1] - offsets[place],
                           worker->graph.examples.at[example].id, made);
    }
    return true;
}

bool pl_upstream_seed(pl_upstream *u, pl_worker *worker, pl_error *err)
{
    const pl_graph *graph = &worker->graph;
    for (size_t example = 0; example < graph->examples.count; example++)
        if (place_of(u, worker, example) < 0)
            return pl_fail(err, "%s has no rows for example %" PRId64, u->path, graph->examples.at[example].id);
    pl_each(emit, &graph->emits)
        if (emit->kind >= PL_EMIT_TENSOR && u->outputs[emit->name].offsets && !seed_row(u, worker, emit, err))
            return false;
    for (size_t example = 0; !worker->truncated && example < graph->examples.count; example++)
        if (!check_counts(u, worker, example, err))
            return false;
    return true;
}

bool pl_upstream_finish(const pl_upstream *u, pl_error *err)
{
    return u->has_ids || u->met == u->examples ||
           pl_fail(err, "%s has %zu examples, and the input has %zu", u->path, u->examples, u->met);
}
