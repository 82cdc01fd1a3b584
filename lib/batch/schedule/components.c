#include "batch/schedule/components.h"

enum { MASKED_KINDS = 63 };      /* the others share a bit, and their edges are listed again and again */
enum { MOST_INTERLEAVING = 64 }; /* each kind keeps a list as long as its component's steps */
enum { LITERAL_SOURCES = 16 };   /* at least as many as there are pl_literals */
enum { LEAST_PREVIEW = 256, PREVIEW_SHARE = 16 };

static void forget_kinds(pl_components *c)
{
    pl_each(kind, &c->kinds)
        c->kind_of.at[kind->recipe] = -1;
    while (c->kind_of.count < c->graph->registry->recipes.count)
        pl_push(&c->kind_of, -1);
    c->kinds.count = c->of.count = c->readers.count = c->sources.count = 0;
}

static void join_next_component(const pl_components *c, pl_kind *kind)
{
    kind->component = (int32_t)c->of.count;
    kind->start = (pl_placement){.unbroken = true, .rank = (uint32_t)c->of.count + 1};
}

static __attribute__((noinline)) int32_t add_kind(pl_components *c, int32_t recipe)
{
    pl_kind *kind = pl_extend(&c->kinds, 1);
    pl_ints kept = c->kinds.count <= c->kinds_made ? kind->next_steps : (pl_ints){0};
    c->kinds_made = PL_MAX(c->kinds_made, c->kinds.count);
    *kind = (pl_kind){.recipe = recipe, .next_steps = kept};
    join_next_component(c, kind);
    pl_push(&c->of, (pl_component){.size = 1});
    return c->kind_of.at[recipe] = (int32_t)c->kinds.count - 1;
}

static uint64_t bit_of(int32_t kind)
{
    return (uint64_t)1 << PL_MIN(kind, MASKED_KINDS);
}

static __attribute__((noinline)) void add_edges(pl_components *c, const pl_call *call, int32_t reader)
{
    uint64_t *known = &c->kinds.at[reader].reads;
    for (int32_t k = 0; k < call->operand_count; k++) {
        int32_t source = c->graph->slots.at[c->graph->operands.at[call->first_operand + k]].source - c->first_call;
        int32_t kind = source < 0 ? reader : pl_kind_of_call(c, source);
        if (*known & bit_of(kind))
            continue;
        *known |= kind < MASKED_KINDS ? bit_of(kind) : 0;
        pl_push(&c->readers, reader);
        pl_push(&c->sources, kind);
    }
}

/* The greatest, or else the union, of the words in `placed` for the calls that this one reads. It takes them three at a
 * time, some twice, as the end of a loop whose length varies costs more than that. */
static inline __attribute__((always_inline)) uint64_t fold_sources(const pl_slot *slots, const int32_t *operands,
                                                                   const pl_call *call, const pl_placement *placed,
                                                                   bool greatest)
{
    operands += call->first_operand;
    ptrdiff_t last = call->operand_count - 1;
    uint64_t folded = 0;
#define FOLD(k)                                                     \
    ({                                                              \
        uint64_t word_ = placed[slots[operands[k]].source].order;   \
        folded = greatest ? PL_MAX(folded, word_) : folded | word_; \
    })
    if (last < 0)
        return 0;
    FOLD(0), FOLD(last);
    for (ptrdiff_t k = 1; k < last; k += 3)
        FOLD(k), FOLD(k + 1), FOLD(PL_MIN(k + 2, last));
    return folded;
}

/* Notes which kinds the first `count` calls read. Meanwhile `placed` has the bit of each call's kind. */
static __attribute__((noinline)) void find_edges(pl_components *c, size_t count)
{
    pl_placement *bits = c->placed;
    const pl_slot *slots = c->graph->slots.at;
    const int32_t *operands = c->graph->operands.at;
    const pl_call *call = c->graph->calls.at + c->first_call;
    for (size_t i = (size_t)c->first_call, end = i + count; i < end; i++, call++) {
        int32_t kind = c->kind_of.at[call->recipe];
        if (kind < 0)
            kind = add_kind(c, call->recipe);
        if (fold_sources(slots, operands, call, bits, false) & ~c->kinds.at[kind].reads)
            add_edges(c, call, kind);
        bits[i].order = bit_of(kind);
    }
}

static inline uint32_t first_step_from(pl_kind *kind, const pl_component *component, uint32_t earliest)
{
    if (earliest < kind->next_steps.count)
        return (uint32_t)kind->next_steps.at[earliest];
    int32_t step = component->end.steps;
    while (kind->next_steps.count <= (size_t)step)
        pl_push(&kind->next_steps, step);
    return (uint32_t)step;
}

/* By the components known so far; a new kind becomes the last one. False if a call reads a later component. */
static __attribute__((noinline)) bool place_calls(pl_components *c)
{
    static const pl_placement one_step = {.steps = 1}, unbroken = {.unbroken = true},
                              within = {.unbroken = true, .steps = INT32_MAX};
    pl_each(kind, &c->kinds)
        kind->next_steps.count = 0;
    pl_placement *placed = c->placed;
    const pl_slot *slots = c->graph->slots.at;
    const int32_t *operands = c->graph->operands.at, *kind_of = c->kind_of.at;
    const pl_call *call = c->graph->calls.at + c->first_call;
    for (pl_placement *next = placed + c->first_call, *end = next + c->count; next < end; next++, call++) {
        int32_t number = kind_of[call->recipe];
        if (number < 0)
            number = add_kind(c, call->recipe);
        pl_kind *kind = &c->kinds.at[number];
        pl_component *component = &c->of.at[kind->component];
        uint64_t latest = fold_sources(slots, operands, call, placed, true);
        if (latest > (kind->start.order | within.order))
            return false;
        pl_placement own = {.order = PL_MAX(kind->start.order, latest)};
        uint32_t skipped = kind->interleaves ? first_step_from(kind, component, own.steps) - own.steps : 0;
        own.order = (own.order & ~(skipped ? unbroken.order : 0)) + (skipped + 1) * one_step.order;
        *next = own;
        component->end.order = PL_MAX(component->end.order, own.order);
    }
    return true;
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
        join_next_component(c, kind);
        kind->place = place;
        kind->interleaves = size > 1 && size <= MOST_INTERLEAVING;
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

static void condense(pl_components *c)
{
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
}

/* In time that does not grow with the calls that have run. */
static void clear_placements(pl_components *c, size_t calls)
{
    if (c->count)
        memset(c->placed + c->first_call, 0, c->count * sizeof *c->placed);
    c->count = 0;
    size_t more = PL_MAX(LITERAL_SOURCES + calls, c->storage.count) - c->storage.count;
    memset(pl_extend(&c->storage, more), 0, more * sizeof *c->placed);
    c->placed = c->storage.at + LITERAL_SOURCES;
}

/* A share of the calls, to the end of an example. */
static size_t preview_length(const pl_components *c)
{
    const pl_call *calls = c->graph->calls.at + c->first_call;
    size_t length = PL_MAX(LEAST_PREVIEW, c->count / PREVIEW_SHARE);
    while (length < c->count && calls[length].example == calls[length - 1].example)
        length++;
    return PL_MIN(length, c->count);
}

/* The first examples nearly always show all the cycles, and then one pass over the operands is enough. */
void pl_components_find(pl_components *components, const pl_graph *graph, int32_t first_call)
{
    clear_placements(components, graph->calls.count);
    components->graph = graph;
    components->first_call = first_call;
    components->count = graph->calls.count - (size_t)first_call;
    forget_kinds(components);
    size_t looked_at = preview_length(components);
    do {
        find_edges(components, looked_at);
        condense(components);
        looked_at = components->count;
    } while (!place_calls(components));
    components->best = true;
    pl_each(component, &components->of)
        components->best &= component->end.unbroken && component->size <= MOST_INTERLEAVING;
}

void pl_components_free(pl_components *components)
{
    pl_release(&components->storage);
    for (size_t kind = 0; kind < components->kinds_made; kind++)
        pl_release(&components->kinds.at[kind].next_steps);
    pl_release(&components->kinds);
    pl_release(&components->of);
    pl_release(&components->kind_of);
    pl_release(&components->readers);
    pl_release(&components->sources);
    pl_release(&components->path);
    pl_release(&components->open);
    pl_groups_free(&components->edges);
}
