#include "batch/schedule/schedule.h"

#include "batch/schedule/list_scheduler.h"

/* With more kinds than this in a component, the bound costs more than trying the other orders does. */
enum { MOST_KINDS_TO_BOUND = 16 };

struct pl_plan_scratch {
    pl_components components;
    pl_list_scheduler list;
    pl_ints step_of; /* by call */
    int32_t steps;
    pl_ints first_steps; /* by component */
    pl_ints bounds;      /* by kind */
    pl_ints limits;      /* by operand: the step of the call that reads it */
    pl_graph some;       /* for pl_schedule_some: those calls, and the slots that they read */
};
typedef struct pl_plan_scratch scratch;

static const char *const policy_names[PL_POLICY_COUNT] = {
    [PL_POLICY_DEFAULT] = "default",
    [PL_POLICY_NONE] = "none",
    [PL_POLICY_DEPTH] = "depth",
    [PL_POLICY_AGENDA] = "agenda",
};

bool pl_policy_parse(const char *name, pl_policy *policy, pl_error *err)
{
    for (int i = 0; i < PL_POLICY_COUNT; i++) {
        if (!strcmp(name, policy_names[i])) {
            *policy = (pl_policy)i;
            return true;
        }
    }
    return pl_fail(err, "there is no policy '%s'; choose default, agenda, depth or none", name);
}

const char *pl_policy_name(pl_policy policy)
{
    return policy_names[policy];
}

static int32_t largest_component(const pl_components *components)
{
    int32_t largest = 0;
    pl_each(component, &components->of)
        largest = PL_MAX(largest, component->size);
    return largest;
}

static int64_t bound_steps(scratch *s)
{
    pl_list_bound(&s->list, &s->components, &s->bounds);
    int64_t sum = 0;
    pl_each(bound, &s->bounds)
        sum += *bound;
    return sum;
}

/* Takes this order of all the calls if it has fewer steps than the best so far. */
static void try_order(scratch *s, void (*order)(pl_list_scheduler *))
{
    order(&s->list);
    if (s->list.steps.at[0] >= s->steps)
        return;
    s->steps = s->list.steps.at[0];
    pl_each(node, &s->list.nodes)
        s->step_of.at[node->call] = node->step;
}

/* Puts the components one after another. `listed` has the steps of each that was ordered anew, and else 0. */
static void line_up_components(scratch *s, const int32_t *listed)
{
    const pl_components *c = &s->components;
    pl_reserve(&s->first_steps, c->of.count);
    int32_t *first_steps = s->first_steps.at;
    s->steps = 0;
    for (size_t i = 0; i < c->of.count; i++) {
        first_steps[i] = s->steps;
        s->steps += listed && listed[i] ? listed[i] : (int32_t)c->of.at[i].end.steps;
    }
    const pl_placement *placed = c->placed + c->first_call;
    int32_t *step_of = s->step_of.at;
    for (size_t i = 0; i < c->count; i++)
        step_of[i] = first_steps[placed[i].rank - 1] + placed[i].steps - 1;
}

static void plan_by_components(scratch *s)
{
    const pl_components *c = &s->components;
    if (c->best) {
        line_up_components(s, NULL);
        return;
    }
    pl_list_cycles(&s->list, c);
    bool best = pl_order_by_critical_path(&s->list);
    line_up_components(s, s->list.steps.at);
    pl_each(node, &s->list.nodes)
        s->step_of.at[node->call] = s->first_steps.at[c->kinds.at[node->kind].component] + node->step;
    if (best || (largest_component(c) <= MOST_KINDS_TO_BOUND && s->steps == bound_steps(s)))
        return;
    pl_list_all(&s->list, c);
    try_order(s, pl_order_by_depth);
    try_order(s, pl_order_by_agenda);
}

static void group_by_step(pl_plan *plan, const int32_t *step_of, size_t calls, int32_t steps)
{
    pl_groups groups = {plan->order, plan->starts};
    pl_group(&groups, step_of, calls, (size_t)steps);
    plan->order = groups.order;
    plan->starts = groups.starts;
}

static scratch *scratch_of(pl_plan *plan)
{
    return plan->scratch ? plan->scratch : (plan->scratch = pl_new(scratch, 1));
}

const int32_t *pl_schedule_steps(pl_plan *plan, const pl_graph *graph, int32_t first_call, pl_policy policy)
{
    scratch *s = scratch_of(plan);
    size_t calls = graph->calls.count - (size_t)first_call;
    pl_reserve(&s->step_of, calls);
    if (policy == PL_POLICY_NONE || calls <= 1) {
        for (s->steps = 0; (size_t)s->steps < calls; s->steps++)
            s->step_of.at[s->steps] = s->steps;
    } else if (policy == PL_POLICY_DEFAULT) {
        pl_components_find(&s->components, graph, first_call);
        plan_by_components(s);
    } else {
        pl_components_find(&s->components, graph, first_call);
        pl_list_all(&s->list, &s->components);
        s->steps = INT32_MAX;
        try_order(s, policy == PL_POLICY_DEPTH ? pl_order_by_depth : pl_order_by_agenda);
    }
    return s->step_of.at;
}

void pl_schedule(pl_plan *plan, const pl_graph *graph, int32_t first_call, pl_policy policy)
{
    size_t calls = graph->calls.count - (size_t)first_call;
    const int32_t *step_of = pl_schedule_steps(plan, graph, first_call, policy);
    group_by_step(plan, step_of, calls, plan->scratch->steps);
    for (size_t i = 0; first_call && i < calls; i++)
        plan->order.at[i] += first_call;
}

void pl_schedule_some(pl_plan *plan, const pl_graph *graph, const pl_ints *calls, pl_policy policy)
{
    scratch *s = scratch_of(plan);
    pl_graph *some = &s->some;
    pl_ints *numbers = &s->limits; /* by call: 1 + its number among those chosen, or 0 */
    pl_fill(numbers, graph->calls.count, 0);
    pl_graph_truncate(some);
    some->registry = graph->registry;
    pl_each(number, calls) {
        pl_call call = graph->calls.at[*number];
        const int32_t *operands = graph->operands.at + call.first_operand;
        call.first_operand = (int32_t)some->operands.count;
        for (int32_t k = 0; k < call.operand_count; k++) {
            int32_t source = graph->slots.at[operands[k]].source;
            pl_push(&some->operands, (int32_t)some->slots.count);
            pl_push(&some->slots, (pl_slot){.source = source < 0 ? -1 : numbers->at[source] - 1});
        }
        pl_push(&some->calls, call);
        numbers->at[*number] = (int32_t)some->calls.count;
    }
    pl_schedule(plan, some, 0, policy);
    pl_each(call, &plan->order)
        *call = calls->at[*call];
}

void pl_plan_note_steps(const pl_plan *plan, int32_t first_step, int32_t *step_of)
{
    for (size_t step = 0; step < pl_plan_steps(plan); step++)
        for (int32_t i = plan->starts.at[step]; i < plan->starts.at[step + 1]; i++)
            step_of[plan->order.at[i]] = first_step + (int32_t)step;
}

static bool follows_its_sources(const pl_graph *graph, const int32_t *steps, size_t number)
{
    const pl_call *call = &graph->calls.at[number];
    for (int32_t k = 0; k < call->operand_count; k++) {
        int32_t source = graph->slots.at[graph->operands.at[call->first_operand + k]].source;
        if (source >= 0 && steps[source] >= steps[number])
            return false;
    }
    return true;
}

/* The same for all the calls, in loops whose lengths the processor can foresee. Operands lie call after call. */
static bool all_follow_their_sources(scratch *s, const pl_graph *graph, const int32_t *steps)
{
    enum { BLOCK = 8 };
    pl_reserve(&s->limits, graph->operands.count + BLOCK);
    int32_t *limits = s->limits.at;
    for (size_t i = 0; i < graph->calls.count; i++) {
        int32_t *own = limits + graph->calls.at[i].first_operand, step = steps[i];
        int32_t block[BLOCK] = {step, step, step, step, step, step, step, step};
        for (const int32_t *end = own + graph->calls.at[i].operand_count; own < end; own += BLOCK)
            memcpy(own, block, sizeof block);
    }
    const pl_slot *slots = graph->slots.at;
    const int32_t *operands = graph->operands.at;
    int32_t signs = 0;
    for (size_t i = 0; i < graph->operands.count; i++) {
        int32_t source = slots[operands[i]].source;
        signs |= ~source & (limits[i] - 1 - steps[PL_MAX(source, 0)]);
    }
    return signs >= 0;
}

static bool out_of_order(const pl_graph *graph, const pl_stored_plan *stored, pl_error *err)
{
    size_t call = 0;
    while (call + 1 < stored->count && (uint32_t)stored->steps[call] < stored->batch_calls &&
           follows_its_sources(graph, stored->steps, call))
        call++;
    pl_error_set(err, "the plan is damaged: a call is out of order");
    return pl_graph_blame(graph, graph->calls.at[call].example, err);
}

/* Release 0.1.0 made floats of a list of ints, so calls that it gave one step may now have two recipes. */
static void split_by_recipe(pl_plan *plan, const pl_graph *graph)
{
    pl_ints *step_of = &scratch_of(plan)->step_of, latest = {0};
    pl_fill(step_of, graph->calls.count, 0);
    pl_fill(&latest, graph->registry->recipes.count, 0xff);
    int32_t steps = 0;
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        int32_t first = steps;
        for (int32_t i = plan->starts.at[step]; i < plan->starts.at[step + 1]; i++) {
            int32_t call = plan->order.at[i], *own = &latest.at[graph->calls.at[call].recipe];
            step_of->at[call] = *own = *own < first ? steps++ : *own;
        }
    }
    pl_release(&latest);
    group_by_step(plan, step_of->at, graph->calls.count, steps);
}

bool pl_plan_restore(pl_plan *plan, const pl_graph *graph, const pl_stored_plan *stored, pl_error *err)
{
    scratch *s = scratch_of(plan);
    const int32_t *steps = stored->steps;
    size_t count = stored->count;
    if (count != graph->calls.count)
        return pl_fail(err, "the plan is damaged: it places %zu calls of %zu", count, graph->calls.count);
    uint32_t last = 0;
    for (size_t call = 0; call < count; call++)
        last = PL_MAX(last, (uint32_t)steps[call]);
    if (count && (last >= stored->batch_calls || !all_follow_their_sources(s, graph, steps)))
        return out_of_order(graph, stored, err);
    group_by_step(plan, steps, count, count ? (int32_t)last + 1 : 0);
    int32_t *starts = plan->starts.at;
    size_t kept = 0;
    int32_t differences = 0;
    for (size_t step = 0; step < pl_plan_steps(plan); step++) {
        const int32_t *first = plan->order.at + starts[step], *end = plan->order.at + starts[step + 1];
        if (first == end && count == stored->batch_calls)
            return pl_fail(err, "the plan is damaged: step %zu is empty", step);
        for (const int32_t *call = first; call < end; call++)
            differences |= graph->calls.at[*call].recipe ^ graph->calls.at[*first].recipe;
        starts[kept] = starts[step];
        kept += first < end;
    }
    starts[kept] = (int32_t)count;
    plan->starts.count = kept + 1;
    if (differences)
        split_by_recipe(plan, graph);
    return true;
}

bool pl_plan_from_steps(pl_plan *plan, const pl_graph *graph, const int32_t *steps, size_t count, pl_error *err)
{
    return pl_plan_restore(plan, graph, &(pl_stored_plan){steps, count, count}, err);
}

static void release_scratch(scratch *s)
{
    pl_components_free(&s->components);
    pl_list_scheduler_free(&s->list);
    pl_release(&s->step_of);
    pl_release(&s->first_steps);
    pl_release(&s->bounds);
    pl_release(&s->limits);
    pl_graph_free(&s->some);
}

void pl_plan_free(pl_plan *plan)
{
    if (plan->scratch)
        release_scratch(plan->scratch);
    free(plan->scratch);
    plan->scratch = NULL;
    pl_release(&plan->order);
    pl_release(&plan->starts);
}

int64_t pl_steps_lower_bound(const pl_graph *graph, int64_t *by_recipe)
{
    scratch s = {0};
    pl_components_find(&s.components, graph, 0);
    pl_list_cycles(&s.list, &s.components);
    int64_t sum = bound_steps(&s);
    for (size_t kind = 0; by_recipe && kind < s.bounds.count; kind++)
        by_recipe[s.components.kinds.at[kind].recipe] += s.bounds.at[kind];
    release_scratch(&s);
    return sum;
}
