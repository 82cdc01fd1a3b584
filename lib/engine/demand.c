/* Estimates what a plan asks of the machine, before it runs. Merging is not taken off, as only running finds it. */
#include "engine/state.h"

enum { BOOKKEEPING_FLOATS = 32 }; /* what the engine itself keeps for a task */

static void add_step(pl_demand *demand, const pl_compiled *compiled, double calls)
{
    pl_each(unit, &compiled->units) {
        const pl_stage *stage = unit->common.stage;
        int64_t floats = stage->width[PL_AREA_KEPT] + stage->width[PL_AREA_GRADIENT];
        double cost = (double)stage->forward.cost;
        demand->floats += calls * (double)(BOOKKEEPING_FLOATS + floats);
        demand->cost += calls * cost;
        demand->cost_of_a_row += cost;
    }
}

static bool is_word(const pl_graph *graph, int32_t slot, bool or_looked_up)
{
    int32_t source = graph->slots.at[slot].source;
    if (source < 0 || !or_looked_up)
        return source == PL_SLOT_WHOLE;
    const pl_call *call = &graph->calls.at[source];
    return call->operand_count == 1 && is_word(graph, graph->operands.at[call->first_operand], false);
}

static void add_words(pl_demand *demand, const pl_compiled *compiled, const pl_graph *graph, const pl_call *call)
{
    pl_each(unit, &compiled->units) {
        bool words = unit->mergeable && !unit->on_lists;
        pl_each(feed, &unit->common.stage->feeds)
            words =
                words && feed->stage < 0 && is_word(graph, graph->operands.at[call->first_operand + feed->index], true);
        demand->cost_of_words += words ? (double)unit->common.stage->forward.cost : 0;
    }
}

/* Only the values that outlive a launch count, as the others stay in cache. */
static void add_rows(pl_engine *engine, pl_demand *demand, const pl_stage *stage, const pl_graph *graph,
                     const int32_t *calls, int32_t count)
{
    const pl_product_of_lengths *counts = stage->program.counts.at;
    pl_fill(&engine->runs, stage->free_parts.count, 0);
    for (int32_t c = 0; c < count; c++) {
        int64_t sizes[PL_MAX_FREE_SIZES];
        pl_call_sizes(graph, &graph->calls.at[calls[c]], sizes);
        for (size_t part = 0; part < stage->free_parts.count; part++)
            engine->runs.at[part] = PL_MIN(
                engine->runs.at[part] + pl_count_evaluate(&counts[stage->free_parts.at[part]], sizes), INT64_MAX / 2);
    }
#define TOTAL(of)                  \
    ((double)counts[of].constant * \
     (double)(stage->free_part_of.at[of] < 0 ? count : engine->runs.at[stage->free_part_of.at[of]]))
    pl_each(buffer, &stage->buffers)
        demand->floats += buffer->area > PL_AREA_PASSING ? TOTAL(buffer->floats) : 0;
    pl_each(counted, &stage->forward.counted_costs) {
        demand->cost += TOTAL(counted->cost);
        demand->cost_of_a_row += (double)counts[counted->cost].constant;
    }
}

bool pl_engine_size_up(pl_engine *engine, const pl_graph *graph, const pl_plan *plan, pl_demand *demand, pl_error *err)
{
    *demand = (pl_demand){0};
    pl_each(compiled, &engine->compiled)
        if (*compiled)
            (*compiled)->counted = false;
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        const int32_t *starts = plan->starts.at + step;
        pl_compiled *compiled = pl_engine_compile(engine, graph->calls.at[plan->order.at[starts[0]]].recipe, err);
        if (!compiled)
            return false;
        add_step(demand, compiled, starts[1] - starts[0]);
        for (int32_t i = starts[0]; i < starts[1]; i++)
            add_words(demand, compiled, graph, &graph->calls.at[plan->order.at[i]]);
        const pl_stage *body = pl_last(&compiled->units).common.stage;
        if (body->forward.counted_costs.count)
            add_rows(engine, demand, body, graph, plan->order.at + starts[0], starts[1] - starts[0]);
        demand->weights += compiled->counted ? 0 : (double)compiled->weights;
        compiled->counted = true;
    }
    return true;
}
