/* Results as JSON Lines. */
#include "run/results_text.h"

#include <math.h>

static void put_text(pl_bytes *out, pl_str text, bool bare)
{
    if (bare)
        pl_put(out, text);
    else
        pl_put_json_string(out, text);
}

/* Writes the tensor's axes from `axis` on, and returns the next float, or NULL at one that names no entry. */
static const float *put_tensor(pl_bytes *out, const float *floats, const pl_shape *shape, int axis,
                               const pl_vocab *vocab, bool bare)
{
    if (axis == shape->rank) {
        if (!vocab)
            pl_put_float(out, *floats);
        else if (*floats >= 0 && *floats < (float)vocab->size && *floats == floorf(*floats))
            put_text(out, vocab->entries->names.at[(size_t)*floats], bare);
        else
            return NULL;
        return floats + 1;
    }
    pl_push(out, '[');
    for (int64_t i = 0; floats && i < shape->dim[axis]; i++) {
        if (i)
            pl_push(out, ',');
        floats = put_tensor(out, floats, shape, axis + 1, vocab, false);
    }
    pl_push(out, ']');
    return floats;
}

bool pl_result_row_put(pl_bytes *out, const pl_results *results, const pl_result_row *row, bool bare, pl_error *err)
{
    const pl_model *model = results->graph->registry->model;
    const pl_output *output = &model->outputs.at[row->emit.name];
    const pl_vocab *vocab = output->vocab < 0 ? NULL : &model->vocabs.at[output->vocab];
    if (row->emit.kind == PL_EMIT_BOOL) {
        pl_put(out, pl_str_of(row->emit.value ? "true" : "false"));
    } else if (row->emit.kind != PL_EMIT_TENSOR) {
        put_text(out, results->graph->texts.names.at[row->emit.value], bare || row->emit.kind == PL_EMIT_JSON);
    } else if (!put_tensor(out, results->floats.at + row->first, row->shape, 0, vocab, bare) && vocab) {
        pl_error_set(err, "the output %s holds a number that is no entry of the vocabulary %s", output->name,
                     vocab->name);
        return pl_graph_blame(results->graph, row->emit.example, err);
    }
    return true;
}

bool pl_result_rows_put(pl_bytes *out, const pl_results *results, size_t example, size_t output, pl_error *err)
{
    const int32_t *starts = results->starts.at + example * results->graph->registry->model->outputs.count + output;
    pl_push(out, '[');
    for (int32_t i = starts[0]; i < starts[1]; i++) {
        if (i > starts[0])
            pl_push(out, ',');
        if (!pl_result_row_put(out, results, &results->rows.at[results->order.at[i]], false, err))
            return false;
    }
    pl_push(out, ']');
    return true;
}

static bool put_outputs(pl_bytes *out, const pl_results *results, size_t example, pl_error *err)
{
    const pl_model *model = results->graph->registry->model;
    pl_put(out, pl_str_of(",\"outputs\":{"));
    for (size_t output = 0; output < model->outputs.count; output++) {
        pl_put_json_key(out, model->outputs.at[output].name);
        if (!pl_result_rows_put(out, results, example, output, err))
            return false;
    }
    pl_push(out, '}');
    return true;
}

bool pl_results_put_json(pl_bytes *out, pl_results *results, const pl_trace_info *infos, pl_error *err)
{
    const pl_model *model = results->graph->registry->model;
    pl_results_sort(results);
    for (size_t example = 0; example < results->losses.count; example++) {
        pl_put(out, pl_str_of("{\"id\":"));
        pl_put_double(out, (double)infos[example].id);
        if (infos[example].kept.length) {
            pl_put(out, pl_str_of(",\"fields\":"));
            pl_put(out, infos[example].kept);
        }
        pl_put(out, pl_str_of(",\"loss\":"));
        pl_put_float(out, (float)results->losses.at[example]);
        pl_put_scores_json(out, model, results->metrics.at + example * model->metrics.count);
        if (!put_outputs(out, results, example, err))
            return false;
        pl_put(out, pl_str_of("}\n"));
    }
    return true;
}
