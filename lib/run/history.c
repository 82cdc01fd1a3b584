#include "run/history.h"

void pl_history_begin(pl_history *history)
{
    pl_graph_truncate(&history->graph);
    history->steps.count = 0;
    history->step_count = 0;
}

void pl_history_plan(pl_history *history, const pl_plan *plan, const pl_graph *graph)
{
    size_t earlier = history->graph.calls.count;
    pl_extend(&history->steps, earlier + graph->calls.count - history->steps.count);
    pl_plan_note_steps(plan, history->step_count, history->steps.at + earlier);
    history->step_count += (int32_t)pl_plan_steps(plan);
}

void pl_history_stretch(pl_history *history, const pl_graph *graph)
{
    pl_graph *whole = &history->graph;
    int32_t slots = pl_graph_place(whole->slots.count + graph->slots.count) - (int32_t)graph->slots.count;
    int32_t operands = pl_graph_place(whole->operands.count + graph->operands.count) - (int32_t)graph->operands.count;
    int32_t numbers = pl_graph_place(whole->numbers.count + graph->numbers.count) - (int32_t)graph->numbers.count;
    int32_t calls = (int32_t)whole->calls.count;
    whole->registry = graph->registry;
    whole->examples.count = 0;
    pl_append(&whole->examples, graph->examples.at, graph->examples.count);
    pl_each(slot, &graph->slots)
        pl_push(&whole->slots, (pl_slot){slot->source + (slot->source >= 0 ? calls : 0), slot->type,
                                         slot->data + (slot->source == PL_SLOT_DATA ? numbers : 0)});
    pl_each(call, &graph->calls) {
        pl_push(&whole->calls, *call);
        pl_last(&whole->calls).first_operand += operands;
        pl_last(&whole->calls).first_result += slots;
    }
    pl_each(operand, &graph->operands)
        pl_push(&whole->operands, *operand + slots);
    pl_append(&whole->numbers, graph->numbers.at, graph->numbers.count);
    pl_each(emit, &graph->emits) {
        pl_push(&whole->emits, *emit);
        pl_last(&whole->emits).value += emit->kind <= PL_EMIT_TENSOR ? slots : 0;
    }
    pl_each(origin, &graph->origins) {
        pl_push(&whole->origins, *origin);
        pl_last(&whole->origins).slot += slots;
    }
}

pl_graph pl_history_graph(const pl_history *history, const pl_graph *last)
{
    pl_graph whole = *last;
    whole.slots = history->graph.slots;
    whole.calls = history->graph.calls;
    whole.operands = history->graph.operands;
    whole.numbers = history->graph.numbers;
    whole.emits = history->graph.emits;
    whole.origins = history->graph.origins;
    return whole;
}

void pl_history_free(pl_history *history)
{
    pl_graph_free(&history->graph);
    pl_release(&history->steps);
}
