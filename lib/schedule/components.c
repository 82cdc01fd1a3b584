#include "schedule/components.h"

enum { MASK_BITS = 64 };

static void forget_kinds(pl_components *c)
{
    pl_each(kind, &c->kinds)
        c->kind_of.at[kind->recipe] = -1;
    while (c->kind_of.count < c->graph->book->recipes.count)
        pl_push(&c->kind_of, -1);
    c->kinds.count = c->sizes.count = c->readers.count = c->sources.count = 0;
}

static int32_t add_kind(pl_components *c, int32_t recipe)
{
    pl_push(&c->kinds, (pl_kind){.recipe = recipe, .component = -1});
    return c->kind_of.at[recipe] = (int32_t)c->kinds.count - 1;
}

/* An edge may be listed more than once, which costs only time. */
static void add_edge(pl_components *c, int32_t reader, int32_t source)
{
    if (source < MASK_BITS)
        c->kinds.at[reader].reads |= (uint64_t)1 << source;
    pl_push(&c->readers, reader);
    pl_push(&c->sources, source);
}

/* The only pass over the operands that trees and chains need. */
static void level_calls(pl_components *c)
{
    const pl_graph *graph = c->graph;
    const pl_slot *slots = graph->slots.at;
    int32_t first = c->first_call;
    size_t count = graph->calls.count - (size_t)first;
    c->calls.count = 0;
    pl_leveled_call *leveled = pl_extend(&c->calls, count);
    for (size_t i = 0; i < count; i++) {
        const pl_call *call = &graph->calls.at[(size_t)first + i];
        int32_t kind = c->kind_of.at[call->recipe];
        if (kind < 0)
            kind = add_kind(c, call->recipe);
        pl_kind *own = &c->kinds.at[kind];
        int32_t level = 0;
        for (int32_t k = call->first_operand, end = k + call->operand_count; k < end; k++) {
            int32_t source = slots[graph->operands.at[k]].source;
            if (source < first)
                continue;
            pl_leveled_call earlier = leveled[source - first];
            level = PL_MAX(level, earlier.kind == kind ? earlier.level + 1 : 0);
            if (earlier.kind >= MASK_BITS || !(own->reads >> earlier.kind & 1))
                add_edge(c, kind, earlier.kind);
        }
        leveled[i] = (pl_leveled_call){kind, level};
        own->levels = PL_MAX(own->levels, level + 1);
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

static void close_component(pl_components *c, const pl_kind *root)
{
    int32_t size = 0;
    for (pl_kind *kind = NULL; kind != root; size++) {
        kind = &c->kinds.at[c->open.at[--c->open.count]];
        kind->component = (int32_t)c->sizes.count;
        kind->place = size;
    }
    pl_push(&c->sizes, size);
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
                close_component(c, kind);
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

void pl_components_find(pl_components *components, const pl_graph *graph, int32_t first_call)
{
    components->graph = graph;
    components->first_call = first_call;
    forget_kinds(components);
    level_calls(components);
    pl_group(&components->edges, components->readers.at, components->readers.count, components->kinds.count);
    int32_t clock = 0;
    for (size_t kind = 0; kind < components->kinds.count; kind++)
        if (!components->kinds.at[kind].reached)
            search_from(components, (int32_t)kind, &clock);
}

void pl_components_free(pl_components *components)
{
    pl_release(&components->calls);
    pl_release(&components->kinds);
    pl_release(&components->sizes);
    pl_release(&components->kind_of);
    pl_release(&components->readers);
    pl_release(&components->sources);
    pl_release(&components->path);
    pl_release(&components->open);
    pl_groups_free(&components->edges);
}
