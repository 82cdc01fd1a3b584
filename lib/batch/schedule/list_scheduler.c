#include "batch/schedule/list_scheduler.h"

enum { KINDS_A_PASS = 4 };
struct pl_path_counts {
    int32_t of[KINDS_A_PASS];
};

static void add_node(pl_list_scheduler *l, const pl_components *c, int32_t number)
{
    const pl_graph *graph = c->graph;
    const pl_call *call = &graph->calls.at[c->first_call + number];
    int32_t kind = c->kind_of.at[call->recipe];
    int32_t part = l->queues.at[kind].part;
    int32_t first_link = (int32_t)l->links.count;
    pl_reserve(&l->links, l->links.count + (size_t)call->operand_count);
    int32_t end_link = first_link;
    for (int32_t k = 0, previous = -1; k < call->operand_count; k++) {
        int32_t source = graph->slots.at[graph->operands.at[call->first_operand + k]].source - c->first_call;
        if (source >= 0 && source != previous && l->queues.at[pl_kind_of_call(c, source)].part == part)
            l->links.at[end_link++] = l->node_of.at[source];
        previous = source;
    }
    l->links.count = (size_t)end_link;
    l->node_of.at[number] = (int32_t)l->nodes.count;
    l->queues.at[kind].calls++;
    *pl_extend(&l->nodes, 1) =
        (pl_list_node){.call = number, .kind = kind, .first_link = first_link, .end_link = end_link, .waiters = -1};
}

static void gather(pl_list_scheduler *l, const pl_components *c, bool all)
{
    l->nodes.count = l->links.count = l->queues.count = 0;
    pl_reserve(&l->node_of, c->count);
    pl_fill(&l->steps, all ? 1 : c->of.count, 0);
    pl_each(kind, &c->kinds) {
        int32_t part = c->of.at[kind->component].size > 1 ? kind->component : -1;
        pl_push(&l->queues, (pl_queue){.part = all ? 0 : part, .ready = -1});
    }
    for (size_t i = 0; i < c->count; i++)
        if (l->queues.at[pl_kind_of_call(c, (int32_t)i)].part >= 0)
            add_node(l, c, (int32_t)i);
}

void pl_list_cycles(pl_list_scheduler *list, const pl_components *components)
{
    gather(list, components, false);
}

void pl_list_all(pl_list_scheduler *list, const pl_components *components)
{
    gather(list, components, true);
}

void pl_list_scheduler_free(pl_list_scheduler *list)
{
    pl_release(&list->nodes);
    pl_release(&list->links);
    pl_release(&list->queues);
    pl_release(&list->steps);
    pl_release(&list->node_of);
    pl_release(&list->active);
    pl_release(&list->keys);
    pl_release(&list->counts);
    pl_groups_free(&list->groups);
}

/* Returns the number of depths. */
static int32_t rank_by_depth(pl_list_scheduler *l)
{
    int32_t depths = 0;
    pl_each(node, &l->nodes) {
        int32_t depth = 0;
        for (int32_t link = node->first_link; link < node->end_link; link++)
            depth = PL_MAX(depth, l->nodes.at[l->links.at[link]].rank + 1);
        node->rank = depth;
        depths = PL_MAX(depths, depth + 1);
    }
    return depths;
}

/* Leaves in `keys` the number of calls on each part's longest path. */
static void rank_by_height(pl_list_scheduler *l)
{
    pl_fill(&l->keys, l->steps.count, 0);
    for (size_t i = l->nodes.count; i--;) {
        const pl_list_node *node = &l->nodes.at[i];
        int32_t above = node->rank + 1;
        for (int32_t link = node->first_link; link < node->end_link; link++) {
            int32_t *rank = &l->nodes.at[l->links.at[link]].rank;
            *rank = PL_MAX(*rank, above);
        }
        int32_t *longest = &l->keys.at[l->queues.at[node->kind].part];
        *longest = PL_MAX(*longest, above);
    }
}

/* A node waits on one source at a time, and looks for another when that one has run. So each link is passed once,
 * and nobody needs a list of readers. */
static inline void wait_or_queue(pl_list_scheduler *l, int32_t number, bool by_height)
{
    pl_list_node *node = &l->nodes.at[number];
    while (node->link > node->first_link) {
        pl_list_node *source = &l->nodes.at[l->links.at[--node->link]];
        if (source->step < 0) {
            node->next = source->waiters;
            source->waiters = number;
            return;
        }
    }
    pl_queue *queue = &l->queues.at[node->kind];
    if (by_height && (queue->ready < 0 || node->rank > queue->urgency))
        queue->urgency = node->rank;
    if (queue->ready < 0)
        l->active.at[l->active.count++] = node->kind;
    node->next = queue->ready;
    queue->ready = number;
}

/* Ties go to the kind that was called first. */
static pl_queue *take_most_urgent(pl_list_scheduler *l)
{
    int32_t *best = l->active.at;
    pl_each(kind, &l->active) {
        double lead = l->queues.at[*kind].urgency - l->queues.at[*best].urgency;
        if (lead > 0 || (lead == 0 && *kind < *best))
            best = kind;
    }
    pl_queue *queue = &l->queues.at[*best];
    *best = l->active.at[--l->active.count];
    return queue;
}

static void run_queues(pl_list_scheduler *l, bool by_height)
{
    pl_list_node *nodes = l->nodes.at;
    pl_reserve(&l->active, l->queues.count);
    pl_fill(&l->steps, l->steps.count, 0);
    for (size_t i = 0; i < l->nodes.count; i++) {
        nodes[i].step = nodes[i].waiters = -1;
        nodes[i].link = nodes[i].end_link;
        wait_or_queue(l, (int32_t)i, by_height);
    }
    while (l->active.count) {
        pl_queue *queue = take_most_urgent(l);
        int32_t step = l->steps.at[queue->part]++;
        int32_t running = queue->ready;
        queue->ready = -1;
        for (; running >= 0; running = nodes[running].next) {
            nodes[running].step = step;
            for (int32_t waiter = nodes[running].waiters, next; waiter >= 0; waiter = next) {
                next = nodes[waiter].next;
                wait_or_queue(l, waiter, by_height);
            }
        }
    }
}

bool pl_order_by_critical_path(pl_list_scheduler *list)
{
    rank_by_height(list);
    run_queues(list, true);
    return !memcmp(list->steps.at, list->keys.at, list->steps.count * sizeof(int32_t));
}

void pl_order_by_agenda(pl_list_scheduler *list)
{
    rank_by_depth(list);
    pl_each(node, &list->nodes)
        list->queues.at[node->kind].urgency -= node->rank;
    pl_each(queue, &list->queues)
        queue->urgency /= PL_MAX(queue->calls, 1);
    run_queues(list, false);
}

void pl_order_by_depth(pl_list_scheduler *list)
{
    int32_t depths = rank_by_depth(list);
    list->keys.count = 0;
    pl_each(node, &list->nodes)
        pl_push(&list->keys, node->rank);
    pl_group(&list->groups, list->keys.at, list->keys.count, (size_t)depths);

    pl_fill(&list->keys, list->queues.count, 0xff);
    int32_t *latest_step = list->keys.at; /* by kind */
    int32_t steps = 0;
    for (int32_t depth = 0; depth < depths; depth++) {
        int32_t first_step = steps;
        for (int32_t i = list->groups.starts.at[depth]; i < list->groups.starts.at[depth + 1]; i++) {
            pl_list_node *node = &list->nodes.at[list->groups.order.at[i]];
            if (latest_step[node->kind] < first_step)
                latest_step[node->kind] = steps++;
            node->step = latest_step[node->kind];
        }
    }
    list->steps.at[0] = steps;
}

/* A path between two calls of one kind cannot leave their component, so one pass serves all components. */
static void count_on_paths(pl_list_scheduler *l, const pl_components *c, int32_t first_place, int32_t *most)
{
    for (size_t i = 0; i < l->nodes.count; i++) {
        const pl_list_node *node = &l->nodes.at[i];
        struct pl_path_counts counts = {0};
        for (int32_t link = node->first_link; link < node->end_link; link++)
            for (int k = 0; k < KINDS_A_PASS; k++)
                counts.of[k] = PL_MAX(counts.of[k], l->counts.at[l->links.at[link]].of[k]);
        int32_t own = c->kinds.at[node->kind].place - first_place;
        for (int k = 0; k < KINDS_A_PASS; k++)
            counts.of[k] += k == own;
        l->counts.at[i] = counts;
        if (own >= 0 && own < KINDS_A_PASS)
            most[node->kind] = PL_MAX(most[node->kind], l->counts.at[i].of[own]);
    }
}

void pl_list_bound(pl_list_scheduler *list, const pl_components *components, pl_ints *most)
{
    int32_t places = 0;
    most->count = 0;
    pl_each(kind, &components->kinds) {
        pl_push(most, list->queues.at[most->count].part < 0 ? components->of.at[kind->component].end.steps : 0);
        places = PL_MAX(places, kind->place + 1);
    }
    pl_reserve(&list->counts, list->nodes.count);
    for (int32_t place = 0; place < places; place += KINDS_A_PASS)
        count_on_paths(list, components, place, most->at);
}
