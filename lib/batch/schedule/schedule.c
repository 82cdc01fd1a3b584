#include "batch/schedule/schedule.h"

#include "batch/schedule/tangle.h"

/* With more kinds than this in a component, the bound costs more than trying the other orders does. */
enum { MOST_KINDS_TO_BOUND = 16 };

struct pl_plan_scratch {
    pl_components components;
    pl_tangle tangle;
    pl_ints step_of; /* by call */
    int32_t steps;
    pl_ints first_steps; /* by component */
    pl_ints bounds;      /* by kind */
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
    pl_tangle_bound(&s->tangle, &s->components, &s->bounds);
    int64_t sum = 0;
    pl_each(bound, &s->bounds)
        sum += *bound;
    return sum;
}

/* Takes this order of all the calls if it has fewer steps than the best so far. */
static void try_order(scratch *s, void (*order)(pl_tangle *))
{
    order(&s->tangle);
    if (s->tangle.steps.at[0] >= s->steps)
        return;
    s->steps = s->tangle.steps.at[0];
    pl_each(member, &s->tangle.members)
        s->step_of.at[member->call] = member->step;
}

/* Puts the components one after another. `tangled` has the steps of each that was ordered anew, and else 0. */
static void line_up_components(scratch *s, const int32_t *tangled)
{
    const pl_components *c = &s->components;
    pl_reserve(&s->first_steps, c->of.count);
    int32_t *first_steps = s->first_steps.at;
    s->steps = 0;
    for (size_t i = 0; i < c->of.count; i++) {
        first_steps[i] = s->steps;
        s->steps += tangled && tangled[i] ? tangled[i] : pl_reach_steps(c->of.at[i].furthest);
    }
    for (size_t i = 0; i < c->calls.count; i++) {
        pl_placed_call call = c->calls.at[i];
        s->step_of.at[i] = first_steps[c->kinds.at[call.kind].component] + pl_reach_steps(call.reach) - 1;
    }
}

static void plan_by_components(scratch *s)
{
    const pl_components *c = &s->components;
    if (c->best) {
        line_up_components(s, NULL);
        return;
    }
    pl_tangle_of_components(&s->tangle, c);
    bool best = pl_order_by_critical_path(&s->tangle);
    line_up_components(s, s->tangle.steps.at);
    pl_each(member, &s->tangle.members)
        s->step_of.at[member->call] = s->first_steps.at[c->kinds.at[member->kind].component] + member->step;
    if (best || (largest_component(c) <= MOST_KINDS_TO_BOUND && s->steps == bound_steps(s)))
        return;
    pl_tangle_of_all(&s->tangle, c);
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

const int32_t *pl_schedule_steps(pl_plan *plan, const pl_graph *graph, int32_t first_call, pl_policy policy)
{
    if (!plan->scratch)
        plan->scratch = pl_new(scratch, 1);
    scratch *s = plan->scratch;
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
        pl_tangle_of_all(&s->tangle, &s->components);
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

static bool has_one_recipe(const pl_plan *plan, const pl_graph *graph, size_t step)
{
    const int32_t *first = plan->order.at + plan->starts.at[step];
    const int32_t *end = plan->order.at + plan->starts.at[step + 1];
    for (const int32_t *call = first; call < end; call++)
        if (graph->calls.at[*call].recipe != graph->calls.at[*first].recipe)
            return false;
    return first < end;
}

bool pl_plan_from_steps(pl_plan *plan, const pl_graph *graph, const int32_t *steps, size_t count, pl_error *err)
{
    if (count != graph->calls.count)
        return pl_fail(err, "the plan is damaged: it places %zu calls of %zu", count, graph->calls.count);
    int32_t step_count = 0;
    for (size_t call = 0; call < count; call++) {
        if ((uint32_t)steps[call] >= count || !follows_its_sources(graph, steps, call)) {
            pl_error_set(err, "the plan is damaged: a call is out of order");
            return pl_graph_blame(graph, graph->calls.at[call].example, err);
        }
        step_count = PL_MAX(step_count, steps[call] + 1);
    }
    group_by_step(plan, steps, count, step_count);
    for (int32_t step = 0; step < step_count; step++)
        if (!has_one_recipe(plan, graph, (size_t)step))
            return pl_fail(err, "the plan is damaged: step %d is empty or mixes cells", step);
    return true;
}

static void release_scratch(scratch *s)
{
    pl_components_free(&s->components);
    pl_tangle_free(&s->tangle);
    pl_release(&s->step_of);
    pl_release(&s->first_steps);
    pl_release(&s->bounds);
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
    pl_tangle_of_components(&s.tangle, &s.components);
    int64_t sum = bound_steps(&s);
    for (size_t kind = 0; by_recipe && kind < s.bounds.count; kind++)
        by_recipe[s.components.kinds.at[kind].recipe] += s.bounds.at[kind];
    release_scratch(&s);
    return sum;
}
