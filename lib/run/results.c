/* Gathers results from the engine, and adds them up. */
#include "run/results.h"

static void clear_scalars(pl_results *results, size_t examples)
{
    pl_fill(&results->losses, examples, 0);
    pl_fill(&results->metrics, examples * results->paired.count, 0);
    results->samples.count = 0;
    results->loss_terms = 0;
}

void pl_results_begin(pl_results *results, const pl_graph *graph)
{
    const pl_model *model = graph->registry->model;
    results->graph = graph;
    pl_fill(&results->paired, model->metrics.count, 0);
    pl_each(score, &model->scores)
        for (const pl_aggregate *aggregate = score->aggregates; aggregate < score->aggregates + score->count;
             aggregate++)
            if (pl_takes_pairs(*aggregate))
                results->paired.at[aggregate->metric] = results->paired.at[aggregate->metric + 1] = true;
    clear_scalars(results, graph->examples.count);
    results->rows.count = results->floats.count = 0;
}

static size_t size_of(const pl_graph *graph, const pl_emit *emit)
{
    return (size_t)pl_slot_type(graph, emit->value)->size;
}

/* Lists the slots to read, and the rows that will have their floats. Returns how many floats there are. */
static size_t list_slots(pl_results *results, const pl_graph *graph, bool outputs)
{
    results->slots.count = 0;
    size_t floats = 0;
    pl_each(emit, &graph->emits) {
        if (emit->kind < PL_EMIT_TENSOR) {
            pl_push(&results->slots, emit->value);
            floats += size_of(graph, emit);
        }
    }
    for (size_t i = 0; outputs && i < graph->emits.count; i++) {
        const pl_emit *emit = &graph->emits.at[i];
        if (emit->kind < PL_EMIT_TENSOR)
            continue;
        pl_result_row row = {*emit, NULL, results->floats.count + floats};
        if (emit->kind == PL_EMIT_TENSOR) {
            const pl_type *type = pl_slot_type(graph, emit->value);
            row.shape = &type->shape;
            floats += (size_t)type->size;
            pl_push(&results->slots, emit->value);
        }
        pl_push(&results->rows, row);
    }
    return floats;
}

static void add_scalars(pl_results *results, const pl_graph *graph, const float *value)
{
    pl_each(emit, &graph->emits) {
        if (emit->kind == PL_EMIT_LOSS) {
            results->losses.at[emit->example] += *value++;
            results->loss_terms++;
        } else if (emit->kind == PL_EMIT_METRIC) {
            pl_mean *mean = &results->metrics.at[(size_t)emit->example * results->paired.count + (size_t)emit->name];
            for (const float *end = value + size_of(graph, emit); value < end; value++) {
                mean->sum += *value;
                mean->count++;
                if (results->paired.at[emit->name])
                    pl_push(&results->samples, (pl_sample){emit->example, emit->name, *value});
            }
        }
    }
}

/* In one read, as a GPU is waited for at each. */
bool pl_results_gather(pl_results *results, const pl_graph *graph, pl_engine *engine, bool outputs, pl_error *err)
{
    size_t count = list_slots(results, graph, outputs);
    float *floats = pl_extend(&results->floats, count);
    if (!pl_engine_read(engine, results->slots.at, results->slots.count, floats, err))
        return false;
    add_scalars(results, graph, floats);
    if (!outputs)
        results->floats.count -= count;
    return true;
}

static size_t group_of(const pl_results *results, const pl_result_row *row)
{
    return (size_t)row->emit.example * results->graph->registry->model->outputs.count + (size_t)row->emit.name;
}

void pl_results_sort(pl_results *results)
{
    size_t groups = results->losses.count * results->graph->registry->model->outputs.count;
    pl_fill(&results->starts, groups + 2, 0);
    pl_fill(&results->order, results->rows.count, 0);
    int32_t *starts = results->starts.at;
    pl_each(row, &results->rows)
        starts[group_of(results, row) + 2]++;
    for (size_t group = 2; group < groups + 2; group++)
        starts[group] += starts[group - 1];
    pl_each(row, &results->rows)
        results->order.at[starts[group_of(results, row) + 1]++] = (int32_t)(row - results->rows.at);
}

void pl_results_free(pl_results *results)
{
    pl_release(&results->losses);
    pl_release(&results->metrics);
    pl_release(&results->samples);
    pl_release(&results->paired);
    pl_release(&results->rows);
    pl_release(&results->floats);
    pl_release(&results->slots);
    pl_release(&results->order);
    pl_release(&results->starts);
}

/* Example by example, so that the halves of a pair get the same place even where examples have taken turns. */
static void add_samples(pl_summary *summary, const pl_results *results)
{
    size_t metrics = results->paired.count;
    size_t *next = pl_new(size_t, results->metrics.count); /* by example, then by metric */
    for (size_t i = 0; i < results->metrics.count; i++) {
        pl_samples *samples = &summary->samples.at[i % metrics];
        next[i] = samples->count;
        if (results->paired.at[i % metrics])
            pl_extend(samples, (size_t)results->metrics.at[i].count);
    }
    pl_each(sample, &results->samples) {
        size_t place = next[(size_t)sample->example * metrics + (size_t)sample->metric]++;
        summary->samples.at[sample->metric].at[place] = sample->value;
    }
    free(next);
}

static void add_sums(pl_summary *summary, const pl_results *results)
{
    size_t metrics = results->paired.count;
    pl_summary_prepare(summary, results->graph->registry->model);
    summary->loss_terms += results->loss_terms;
    pl_each(loss, &results->losses)
        summary->loss += *loss;
    for (size_t example = 0; example < results->losses.count; example++)
        for (size_t i = 0; i < metrics; i++) {
            summary->metrics.at[i].sum += results->metrics.at[example * metrics + i].sum;
            summary->metrics.at[i].count += results->metrics.at[example * metrics + i].count;
        }
    if (results->samples.count)
        add_samples(summary, results);
}

void pl_summary_take(pl_summary *summary, pl_results *results)
{
    add_sums(summary, results);
    clear_scalars(results, results->losses.count);
}

void pl_summary_count(pl_summary *summary, const pl_results *results)
{
    summary->examples += (int64_t)results->losses.count;
    summary->skipped += results->skipped;
    summary->lookups += results->graph->lookups;
    summary->unknown += results->graph->unknown;
}

void pl_summary_add(pl_summary *summary, const pl_results *results)
{
    add_sums(summary, results);
    pl_summary_count(summary, results);
}
