#include "run/profile/tally.h"

static pl_cell_profile *cell_for(pl_tally *tally, pl_profile *profile, const pl_registry *registry, int32_t recipe)
{
    while (tally->cell_of.count <= (size_t)recipe)
        pl_push(&tally->cell_of, -1);
    int32_t *cell = &tally->cell_of.at[recipe];
    if (*cell < 0)
        *cell = pl_names_add(&profile->names, pl_str_of(registry->recipes.at[recipe]->name));
    if ((size_t)*cell == profile->cells.count)
        pl_push(&profile->cells, (pl_cell_profile){.name = profile->names.names.at[*cell].at});
    return &profile->cells.at[*cell];
}

static pl_counts *counts_of(const pl_tally *tally, const pl_profile *profile, const pl_call *call)
{
    return &profile->cells.at[tally->cell_of.at[call->recipe]].counts;
}

static void count_steps(pl_tally *tally, pl_profile *profile, const pl_graph *graph, const pl_plan *plan)
{
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        const int32_t *calls = plan->order.at + plan->starts.at[step];
        int32_t count = plan->starts.at[step + 1] - plan->starts.at[step];
        int64_t rows = 0;
        for (int32_t i = 0; i < count; i++)
            rows += pl_call_rows(graph, &graph->calls.at[calls[i]]);
        pl_cell_profile *cell = cell_for(tally, profile, graph->registry, graph->calls.at[*calls].recipe);
        cell->counts.calls += count;
        cell->counts.rows += rows;
        cell->counts.steps++;
        cell->counts.narrow_steps += rows < PL_NARROW_STEP;
        if (profile->marks.count == PL_MOST_MARKS)
            continue;
        pl_push(&profile->marks, (pl_step_mark){.batch = profile->batches,
                                                .cell = (int32_t)(cell - profile->cells.at),
                                                .calls = count,
                                                .rows = rows});
        for (int32_t row = 0; !profile->batches && row < count; row++)
            pl_push(&profile->first_batch_rows, (int32_t)tally->examples + graph->calls.at[calls[row]].example);
    }
}

static void count_bound(pl_tally *tally, pl_profile *profile, const pl_graph *graph)
{
    pl_fill(&tally->bounds, graph->registry->recipes.count, 0);
    pl_steps_lower_bound(graph, tally->bounds.at);
    for (size_t recipe = 0; recipe < tally->bounds.count; recipe++)
        if (tally->bounds.at[recipe])
            profile->cells.at[tally->cell_of.at[recipe]].counts.bound += tally->bounds.at[recipe];
}

/* Of the calls that this one reads, the one at the end of the longest path; or -1. */
static int32_t deepest_source(const pl_graph *graph, const int32_t *depths, const pl_call *call)
{
    int32_t deepest = -1;
    for (int32_t k = 0; k < call->operand_count; k++) {
        int32_t source = graph->slots.at[graph->operands.at[call->first_operand + k]].source;
        if (source >= 0 && (deepest < 0 || depths[source] > depths[deepest]))
            deepest = source;
    }
    return deepest;
}

static void count_critical_path(pl_tally *tally, pl_profile *profile, const pl_graph *graph)
{
    pl_reserve(&tally->depths, graph->calls.count);
    int32_t *depths = tally->depths.at;
    int32_t last = 0;
    for (int32_t i = 0; i < (int32_t)graph->calls.count; i++) {
        int32_t source = deepest_source(graph, depths, &graph->calls.at[i]);
        depths[i] = source < 0 ? 1 : depths[source] + 1;
        last = depths[i] > depths[last] ? i : last;
    }
    if (depths[last] > profile->longest_path.calls) {
        profile->longest_path.calls = depths[last];
        profile->longest_path.id = graph->examples.at[graph->calls.at[last].example].id;
    }
    if ((size_t)depths[last] <= tally->path.count)
        return;
    for (tally->path.count = 0; last >= 0; last = deepest_source(graph, depths, &graph->calls.at[last]))
        pl_push(&tally->path, tally->cell_of.at[graph->calls.at[last].recipe]);
}

/* Equal for slots that are known to hold equal values. `alias` has each call's first equal. */
static int64_t identity(const pl_graph *graph, const int32_t *alias, int32_t number)
{
    const pl_slot *slot = &graph->slots.at[number];
    if (slot->source >= 0)
        return graph->calls.at[alias[slot->source]].first_result + number - graph->calls.at[slot->source].first_result;
    return slot->source == PL_SLOT_DATA ? number : slot->source * ((int64_t)1 << 32) + slot->data;
}

static bool can_merge(const pl_registry *registry, const pl_recipe *recipe)
{
    return !recipe->draws && !(recipe->form == PL_FORM_CELL && registry->model->cells.at[recipe->what].grad_body);
}

static void count_merged(pl_tally *tally, pl_profile *profile, const pl_graph *graph)
{
    pl_names_clear(&tally->seen);
    pl_reserve(&tally->alias, graph->calls.count);
    tally->keys.count = 0; /* the first call with each key */
    for (int32_t i = 0; i < (int32_t)graph->calls.count; i++) {
        const pl_call *call = &graph->calls.at[i];
        tally->alias.at[i] = i;
        if (!can_merge(graph->registry, graph->registry->recipes.at[call->recipe]))
            continue;
        tally->key.count = 0;
        pl_push(&tally->key, call->recipe);
        for (int32_t k = 0; k < call->operand_count; k++)
            pl_push(&tally->key, identity(graph, tally->alias.at, graph->operands.at[call->first_operand + k]));
        pl_str key = {(const char *)tally->key.at, tally->key.count * sizeof *tally->key.at};
        size_t number = (size_t)pl_names_add(&tally->seen, key);
        if (number == tally->keys.count)
            pl_push(&tally->keys, i);
        tally->alias.at[i] = tally->keys.at[number];
        counts_of(tally, profile, call)->merged += tally->alias.at[i] != i;
    }
}

static void count_padding(pl_tally *tally, pl_profile *profile, const pl_graph *graph)
{
    tally->keys.count = 0;
    pl_each(call, &graph->calls)
        pl_push(&tally->keys, call->example);
    pl_group(&tally->by_example, tally->keys.at, tally->keys.count, graph->examples.count);
    while (tally->most.count < profile->cells.count)
        pl_push(&tally->most, (pl_tally_load){0});
    pl_fill(&tally->own, profile->cells.count, 0);
    pl_each(number, &tally->by_example.order) {
        const pl_call *call = &graph->calls.at[*number];
        int32_t cell = tally->cell_of.at[call->recipe];
        pl_tally_load *own = &tally->own.at[cell], *most = &tally->most.at[cell];
        if (own->example != call->example)
            *own = (pl_tally_load){.example = call->example};
        own->calls++;
        own->rows += pl_call_rows(graph, call);
        *most = (pl_tally_load){PL_MAX(most->calls, own->calls), PL_MAX(most->rows, own->rows), 0};
    }
}

void pl_tally_slice(pl_tally *tally, pl_profile *profile, const pl_graph *graph, const pl_trace_info *infos,
                    const pl_plan *plan)
{
    tally->cell_of.count = 0;
    if (graph->calls.count) {
        count_steps(tally, profile, graph, plan); /* first, as it adds the cells */
        count_bound(tally, profile, graph);
        count_critical_path(tally, profile, graph);
        count_padding(tally, profile, graph);
    }
    if (!profile->timed) /* else the engine tells what it merged */
        count_merged(tally, profile, graph);
    for (size_t i = 0; i < graph->examples.count; i++, tally->examples++) {
        profile->packed += infos[i].packed.length > 0;
        profile->unknown += !profile->timed && infos[i].packed.length && !graph->examples.at[i].calls;
    }
}

void pl_tally_end_batch(pl_tally *tally, pl_profile *profile)
{
    for (size_t cell = 0; cell < tally->most.count; cell++) {
        profile->cells.at[cell].counts.padded += tally->most.at[cell].calls * tally->examples;
        profile->cells.at[cell].counts.padded_rows += tally->most.at[cell].rows * tally->examples;
    }
    pl_each(cell, &tally->path)
        profile->cells.at[*cell].counts.critical++;
    profile->examples += tally->examples;
    profile->largest_batch = PL_MAX(profile->largest_batch, tally->examples);
    if (!profile->batches++)
        profile->first_batch_examples = tally->examples;
    tally->most.count = tally->path.count = 0;
    tally->examples = 0;
}

void pl_tally_totals(pl_profile *profile)
{
    pl_counts *total = &profile->total;
    pl_each(cell, &profile->cells) {
        total->calls += cell->counts.calls;
        total->rows += cell->counts.rows;
        total->padded_rows += cell->counts.padded_rows;
        total->steps += cell->counts.steps;
        total->bound += cell->counts.bound;
        total->narrow_steps += cell->counts.narrow_steps;
        total->merged += cell->counts.merged;
        total->padded += cell->counts.padded;
        total->critical += cell->counts.critical;
    }
}

void pl_tally_free(pl_tally *tally)
{
    pl_ints *lists[] = {&tally->cell_of, &tally->keys, &tally->alias, &tally->depths, &tally->path};
    for (size_t i = 0; i < PL_COUNT(lists); i++)
        pl_release(lists[i]);
    pl_release(&tally->own);
    pl_release(&tally->most);
    pl_release(&tally->key);
    pl_release(&tally->bounds);
    pl_names_free(&tally->seen);
    pl_groups_free(&tally->by_example);
}
