/* Estimates what a plan asks of the machine, before it runs. Merging is left out, as only running finds it. */
#include "engine/tape.h"

enum { TAPE_FLOATS = 32 }; /* what the engine itself keeps for a task */

static void add_step(pl_demand *demand, const pl_compiled *compiled, double calls)
{
    pl_each(unit, &compiled->units) {
        const pl_stage *stage = unit->blank.stage;
        int64_t floats = stage ? stage->width[PL_AREA_KEPT] + stage->width[PL_AREA_GRADIENT] : unit->blank.stride;
        double cost = (double)(stage ? stage->forward.cost : unit->blank.size);
        demand->floats += calls * (double)(TAPE_FLOATS + floats);
        demand->cost += calls * cost;
        demand->cost_of_a_row += cost;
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
        demand->weights += compiled->counted ? 0 : (double)compiled->weights;
        compiled->counted = true;
    }
    return true;
}
