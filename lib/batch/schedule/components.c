#include "batch/schedule/components.h"

enum { MASKED_KINDS = 63 };       /* the others share a bit, and their edges are listed again and again */
enum { MOST_SHARING_KINDS = 64 }; /* each one keeps a list as long as its component's steps */
enum { LEAST_PREVIEW = 256, PREVIEW_SHARE = 16 };

static void forget_kinds(pl_components *c)
{
    pl_each(kind, &c->kinds)
        c->kind_of.at[kind->recipe] = -1;
    while (c->kind_of.count < c->graph->registry->recipes.count)
        pl_push(&c->kind_of, -1);
    c->kinds.count = c->of.count = c->readers.count = c->sources.count = 0;
}

static __attribute__((noinline, cold)) int32_t add_kind(pl_components *c, int32_t recipe)
{
    int32_t number = (int32_t)c->kinds.count;
    uint64_t bit = (uint64_t)1 << PL_MIN(number, MASKED_KINDS);
    pl_push(&c->kinds, (pl_kind){.recipe = recipe, .leader = number, .bit = bit});
    if (c->next_steps.count < c->kinds.count)
        pl_push(&c->next_steps, (pl_ints){0});
    return c->kind_of.at[recipe] = number;
}

static __attribute__((noinline, cold)) void add_edges(pl_components *c, const pl_call *call, int32_t reader)
{
    uint64_t *known = &c->kinds.at[reader].reads;
    for (int32_t k = 0; k < call->operand_count; k++) {
        int32_t source = c->graph->slots.at[c->graph->operands.at[call->first_operand + k]].source - c->first_call;
        int32_t kind = source < 0 ? reader : c->calls.at[source].kind;
        if (*known & c->kinds.at[kind].bit)
            continue;
        *known |= kind < MASKED_KINDS ? c->kinds.at[kind].bit : 0;
        pl_push(&c->readers, reader);
        pl_push(&c->sources, kind);
    }
}

static inline uint32_t first_step_from(pl_components *c, int32_t kind, uint32_t earliest)
{
    pl_ints *next_steps = &c->next_steps.at[kind];
    if (earliest < next_steps->count)
        return (uint32_t)next_steps->at[earliest];
    int32_t step = c->kinds.at[c->kinds.at[kind].leader].steps++;
    while (next_steps->count <= (size_t)step)
        pl_push(next_steps, step);
    return (uint32_t)step;
}

/* Places the first `count` calls by the components known so far, and notes which kinds they read. */
static void place_calls(pl_components *c, size_t count)
{
    for (size_t kind = 0; kind < c->kinds.count; kind++)
        c->next_steps.at[kind].count = c->kinds.at[kind].furthest = c->kinds.at[kind].steps = 0;
    c->calls.count = 0;
    pl_placed_call *placed = pl_extend(&c->calls, count);
    const pl_slot *slots = c->graph->slots.at;
    const int32_t *operands = c->graph->operands.at;
    const int32_t *kind_of = c->kind_of.at;
    ptrdiff_t first = c->first_call;
    const pl_call *call = c->graph->calls.at + first;
    for (pl_placed_call *next = placed; next < placed + count; next++, call++) {
        int32_t kind = kind_of[call->recipe];
        if (kind < 0)
            kind = add_kind(c, call->recipe);
        pl_kind *kinds = c->kinds.at;
        pl_kind *own = &kinds[kind];
        int32_t leader = own->leader;
        pl_reach reach = 1;
        uint64_t reads = 0;
        for (const int32_t *slot = operands + call->first_operand, *end = slot + call->operand_count; slot < end;
             slot++) {
            ptrdiff_t source = slots[*slot].source - first;
            if (source < 0)
                continue;
            const pl_kind *theirs = &kinds[placed[source].kind];
            pl_reach waited = placed[source].reach & -(uint32_t)(theirs->leader == leader);
            reach = PL_MAX(reach, waited);
            reads |= theirs->bit;
        }
        if (reads & ~own->reads)
            add_edges(c, call, kind);
        uint32_t step = own->shares ? first_step_from(c, kind, reach >> 1) : reach >> 1;
        reach = step == reach >> 1 ? reach + 2 : 2 * step + 2;
        *next = (pl_placed_call){kind, reach};
        own->furthest = PL_MAX(own->furthest, reach);
    }
}

static void enter(pl_components *c, int32_t number, int32_t *clock)
{
    pl_kind *kind = &c->kinds.at[number];
    kind->reached = kind->low = ++*clock;
    kind->next_edge = c->edges.starts.at[number];
    pl_push(&c->path, number);
    pl_push(&c->open, number);
}

static void close_component(pl_components *c, int32_t root)
{
    size_t first = c->open.count - 1;
    while (c->open.at[first] != root)
        first--;
    int32_t size = (int32_t)(c->open.count - first);
    for (int32_t place = 0; place < size; place++) {
        int32_t number = c->open.at[first + (size_t)place];
        pl_kind *kind = &c->kinds.at[number];
        kind->component = (int32_t)c->of.count;
        kind->place = place;
        kind->shares = size > 1 && size <= MOST_SHARING_KINDS;
        kind->leader = kind->shares ? root : number;
    }
    c->open.count = first;
    pl_push(&c->of, (pl_component){.size = size});
}

/* Tarjan's search. Edges lead from readers to sources, so a component closes after all that it reads. */
static void search_from(pl_components *c, int32_t start, int32_t *clock)
{
    enter(c, start, clock);
    while (c->path.count) {
        int32_t number = pl_last(&c->path);
        pl_kind *kind = &c->kinds.at[number];
        if (kind->next_edge == c->edges.starts.at[number + 1]) {
            c->path.count--;
            if (kind->low == kind->reached)
                close_component(c, number);
            continue;
        }
        int32_t source = c->sources.at[c->edges.order.at[kind->next_edge]];
        if (!c->kinds.at[source].reached) {
            enter(c, source, clock); /* the edge is taken again on the way back */
            continue;
        }
        if (c->kinds.at[source].component < 0)
            kind->low = PL_MIN(kind->low, c->kinds.at[source].low);
        kind->next_edge++;
    }
}

/* Tells whether the edges found since the last time have joined any components. */
static bool condense(pl_components *c)
{
    size_t joins = 0;
    pl_each(component, &c->of)
        joins += (size_t)component->size - 1;
    c->of.count = 0;
    pl_each(kind, &c->kinds) {
        kind->reached = 0;
        kind->component = -1;
    }
    pl_group(&c->edges, c->readers.at, c->readers.count, c->kinds.count);
    int32_t clock = 0;
    for (size_t kind = 0; kind < c->kinds.count; kind++)
        if (!c->kinds.at[kind].reached)
            search_from(c, (int32_t)kind, &clock);
    return c->kinds.count - c->of.count != joins;
}

/* Placing needs the components, and finds the edges that make them. The first few calls nearly always show all the
 * cycles, so after a preview of those, one pass over the operands is enough. */
void pl_components_find(pl_components *components, const pl_graph *graph, int32_t first_call)
{
    components->graph = graph;
    components->first_call = first_call;
    forget_kinds(components);
    size_t count = graph->calls.count - (size_t)first_call;
    if (count > LEAST_PREVIEW) {
        place_calls(components, PL_MAX(LEAST_PREVIEW, count / PREVIEW_SHARE));
        condense(components);
    }
    place_calls(components, count);
    if (condense(components))
        place_calls(components, count);

    pl_each(kind, &components->kinds) {
        pl_component *component = &components->of.at[kind->component];
        component->furthest = PL_MAX(component->furthest, kind->furthest);
    }
    components->best = true;
    pl_each(component, &components->of)
        components->best &= component->furthest & 1 && component->size <= MOST_SHARING_KINDS;
}

void pl_components_free(pl_components *components)
{
    pl_release(&components->calls);
    pl_release(&components->kinds);
    pl_release(&components->of);
    pl_each(list, &components->next_steps)
        pl_release(list);
    pl_release(&components->next_steps);
    pl_release(&components->kind_of);
    pl_release(&components->readers);
    pl_release(&components->sources);
    pl_release(&components->path);
    pl_release(&components->open);
    pl_groups_free(&components->edges);
}
