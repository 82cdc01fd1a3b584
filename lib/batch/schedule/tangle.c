#include "batch/schedule/tangle.h"

enum { LANES = 4 };
struct pl_path_counts {
    int32_t of[LANES];
};

static void add_member(pl_tangle *t, const pl_components *c, int32_t number)
{
    const pl_graph *graph = c->graph;
    const pl_call *call = &graph->calls.at[c->first_call + number];
    int32_t kind = c->calls.at[number].kind;
    int32_t part = t->queues.at[kind].part;
    int32_t first_link = (int32_t)t->links.count;
    pl_reserve(&t->links, t->links.count + (size_t)call->operand_count);
    int32_t end_link = first_link;
    for (int32_t k = 0, previous = -1; k < call->operand_count; k++) {
        int32_t source = graph->slots.at[graph->operands.at[call->first_operand + k]].source - c->first_call;
        if (source >= 0 && source != previous && t->queues.at[c->calls.at[source].kind].part == part)
            t->links.at[end_link++] = t->member_of.at[source];
        previous = source;
    }
    t->links.count = (size_t)end_link;
    t->member_of.at[number] = (int32_t)t->members.count;
    t->queues.at[kind].calls++;
    *pl_extend(&t->members, 1) =
        (pl_member){.call = number, .kind = kind, .first_link = first_link, .end_link = end_link, .waiters = -1};
}

static void gather(pl_tangle *t, const pl_components *c, bool all)
{
    t->members.count = t->links.count = t->queues.count = 0;
    pl_reserve(&t->member_of, c->calls.count);
    pl_fill(&t->steps, all ? 1 : c->of.count, 0);
    pl_each(kind, &c->kinds) {
        int32_t part = c->of.at[kind->component].size > 1 ? kind->component : -1;
        pl_push(&t->queues, (pl_queue){.part = all ? 0 : part, .ready = -1});
    }
    for (size_t i = 0; i < c->calls.count; i++)
        if (t->queues.at[c->calls.at[i].kind].part >= 0)
            add_member(t, c, (int32_t)i);
}

void pl_tangle_of_components(pl_tangle *tangle, const pl_components *components)
{
    gather(tangle, components, false);
}

void pl_tangle_of_all(pl_tangle *tangle, const pl_components *components)
{
    gather(tangle, components, true);
}

void pl_tangle_free(pl_tangle *tangle)
{
    pl_release(&tangle->members);
    pl_release(&tangle->links);
    pl_release(&tangle->queues);
    pl_release(&tangle->steps);
    pl_release(&tangle->member_of);
    pl_release(&tangle->active);
    pl_release(&tangle->keys);
    pl_release(&tangle->counts);
    pl_groups_free(&tangle->groups);
}

/* Returns the number of depths. */
static int32_t rank_by_depth(pl_tangle *t)
{
    int32_t depths = 0;
    pl_each(member, &t->members) {
        int32_t depth = 0;
        for (int32_t link = member->first_link; link < member->end_link; link++)
            depth = PL_MAX(depth, t->members.at[t->links.at[link]].rank + 1);
        member->rank = depth;
        depths = PL_MAX(depths, depth + 1);
    }
    return depths;
}

/* Leaves in `keys` the number of calls on each part's longest path. */
static void rank_by_height(pl_tangle *t)
{
    pl_fill(&t->keys, t->steps.count, 0);
    for (size_t i = t->members.count; i--;) {
        const pl_member *member = &t->members.at[i];
        int32_t above = member->rank + 1;
        for (int32_t link = member->first_link; link < member->end_link; link++) {
            int32_t *rank = &t->members.at[t->links.at[link]].rank;
            *rank = PL_MAX(*rank, above);
        }
        int32_t *longest = &t->keys.at[t->queues.at[member->kind].part];
        *longest = PL_MAX(*longest, above);
    }
}

/* A member waits on one source at a time, and looks for another when that one has run. So each link is passed once,
 * and nobody needs a list of readers. */
static inline void wait_or_queue(pl_tangle *t, int32_t number, bool by_height)
{
    pl_member *member = &t->members.at[number];
    while (member->link > member->first_link) {
        pl_member *source = &t->members.at[t->links.at[--member->link]];
        if (source->step < 0) {
            member->next = source->waiters;
            source->waiters = number;
            return;
        }
    }
    pl_queue *queue = &t->queues.at[member->kind];
    if (by_height && (queue->ready < 0 || member->rank > queue->urgency))
        queue->urgency = member->rank;
    if (queue->ready < 0)
        t->active.at[t->active.count++] = member->kind;
    member->next = queue->ready;
    queue->ready = number;
}

/* Ties go to the kind that was called first. */
static pl_queue *take_most_urgent(pl_tangle *t)
{
    int32_t *best = t->active.at;
    pl_each(kind, &t->active) {
        double lead = t->queues.at[*kind].urgency - t->queues.at[*best].urgency;
        if (lead > 0 || (lead == 0 && *kind < *best))
            best = kind;
    }
    pl_queue *queue = &t->queues.at[*best];
    *best = t->active.at[--t->active.count];
    return queue;
}

static void run_queues(pl_tangle *t, bool by_height)
{
    pl_member *members = t->members.at;
    pl_reserve(&t->active, t->queues.count);
    pl_fill(&t->steps, t->steps.count, 0);
    for (size_t i = 0; i < t->members.count; i++) {
        members[i].step = members[i].waiters = -1;
        members[i].link = members[i].end_link;
        wait_or_queue(t, (int32_t)i, by_height);
    }
    while (t->active.count) {
        pl_queue *queue = take_most_urgent(t);
        int32_t step = t->steps.at[queue->part]++;
        int32_t running = queue->ready;
        queue->ready = -1;
        for (; running >= 0; running = members[running].next) {
            members[running].step = step;
            for (int32_t waiter = members[running].waiters, next; waiter >= 0; waiter = next) {
                next = members[waiter].next;
                wait_or_queue(t, waiter, by_height);
            }
        }
    }
}

bool pl_order_by_critical_path(pl_tangle *tangle)
{
    rank_by_height(tangle);
    run_queues(tangle, true);
    return !memcmp(tangle->steps.at, tangle->keys.at, tangle->steps.count * sizeof(int32_t));
}

void pl_order_by_agenda(pl_tangle *tangle)
{
    rank_by_depth(tangle);
    pl_each(member, &tangle->members)
        tangle->queues.at[member->kind].urgency -= member->rank;
    pl_each(queue, &tangle->queues)
        queue->urgency /= PL_MAX(queue->calls, 1);
    run_queues(tangle, false);
}

void pl_order_by_depth(pl_tangle *tangle)
{
    int32_t depths = rank_by_depth(tangle);
    tangle->keys.count = 0;
    pl_each(member, &tangle->members)
        pl_push(&tangle->keys, member->rank);
    pl_group(&tangle->groups, tangle->keys.at, tangle->keys.count, (size_t)depths);

    pl_fill(&tangle->keys, tangle->queues.count, 0xff);
    int32_t *latest_step = tangle->keys.at; /* by kind */
    int32_t steps = 0;
    for (int32_t depth = 0; depth < depths; depth++) {
        int32_t first_step = steps;
        for (int32_t i = tangle->groups.starts.at[depth]; i < tangle->groups.starts.at[depth + 1]; i++) {
            pl_member *member = &tangle->members.at[tangle->groups.order.at[i]];
            if (latest_step[member->kind] < first_step)
                latest_step[member->kind] = steps++;
            member->step = latest_step[member->kind];
        }
    }
    tangle->steps.at[0] = steps;
}

/* A path between two calls of one kind cannot leave their component, so components share the lanes. */
static void count_on_paths(pl_tangle *t, const pl_components *c, int32_t first_place, int32_t *most)
{
    for (size_t i = 0; i < t->members.count; i++) {
        const pl_member *member = &t->members.at[i];
        struct pl_path_counts counts = {0};
        for (int32_t link = member->first_link; link < member->end_link; link++)
            for (int lane = 0; lane < LANES; lane++)
                counts.of[lane] = PL_MAX(counts.of[lane], t->counts.at[t->links.at[link]].of[lane]);
        int32_t own = c->kinds.at[member->kind].place - first_place;
        for (int lane = 0; lane < LANES; lane++)
            counts.of[lane] += lane == own;
        t->counts.at[i] = counts;
        if (own >= 0 && own < LANES)
            most[member->kind] = PL_MAX(most[member->kind], t->counts.at[i].of[own]);
    }
}

void pl_tangle_bound(pl_tangle *tangle, const pl_components *components, pl_ints *most)
{
    int32_t places = 0;
    most->count = 0;
    pl_each(kind, &components->kinds) {
        pl_push(most, tangle->queues.at[most->count].part < 0 ? pl_reach_steps(kind->furthest) : 0);
        places = PL_MAX(places, kind->place + 1);
    }
    pl_reserve(&tangle->counts, tangle->members.count);
    for (int32_t place = 0; place < places; place += LANES)
        count_on_paths(tangle, components, place, most->at);
}
