#include "batch/vocab/lookups.h"

#include "base/hash.h"

enum {
    /* Every guess is tried on the first examples, and on the first that read at each place in the model. The others
     * get only the guesses that have been of use. */
    TRIAL_EXAMPLES = 64,
    FRUITLESS_INDICES = 8, /* in a row, after which no higher one is tried */
    BASE_READS = 200,
    READS_AN_ITEM = 10, /* a walk that reads more than these allow is taken to be endless */
    PATTERN_BITS = 3,
    LATE_EPOCH = 1000,
};

typedef enum {
    SAME,     /* every read gives `value` */
    BY_PLACE, /* the Nth place that reads gives bit N of `value`, and then the bits repeat */
    RANDOM,   /* 0 or 1, with `value` as the seed */
    INDICES,  /* a walk for each of `value`, `value` + 1, ... */
    LATER,    /* every read gives 0, but not in the first epoch */
} guess_kind;

typedef struct {
    guess_kind kind;
    float value;
} guess;

static const guess guesses[] = {
    {SAME, 0},     {SAME, 1},     {INDICES, 2},  {SAME, 0.5F},  {SAME, 1000},
    {SAME, -1000}, {BY_PLACE, 1}, {BY_PLACE, 2}, {BY_PLACE, 3}, {BY_PLACE, 4},
    {BY_PLACE, 5}, {BY_PLACE, 6}, {RANDOM, 1},   {RANDOM, 2},   {LATER, 0},
};

typedef struct {
    pl_lookups *lookups;
    pl_lone_walk *walk;
    const pl_trace_info *info;
    pl_value example;
    int64_t reads, most_reads; /* in a walk */
    bool trial;
} search;

static void visit_graph(pl_lookups *lookups, const pl_graph *graph, pl_uses_callback *found, void *context)
{
    pl_fill(&lookups->used, graph->slots.count, 0);
    bool *used = lookups->used.at;
    pl_each(operand, &graph->operands)
        used[*operand] = true;
    pl_each(emit, &graph->emits)
        if (emit->kind <= PL_EMIT_TENSOR)
            used[emit->value] = true;
    for (size_t i = 0; i < graph->slots.count; i++) {
        size_t count;
        const int32_t *texts = pl_slot_texts(graph, &graph->slots.at[i], &count);
        for (size_t k = 0; k < count; k++) /* only `collect` makes a slot that nothing uses */
            found(context, pl_slot_type(graph, (int32_t)i)->vocab, graph->texts.names.at[texts[k]],
                  (pl_uses){.looked_up = used[i], .collected = !used[i]});
    }
}

void pl_lookups_in_graph(pl_lookups *lookups, const pl_graph *graph)
{
    visit_graph(lookups, graph, lookups->found, lookups->context);
}

static void count_use(void *context, int32_t vocab, pl_str text, pl_uses uses)
{
    search *s = context;
    pl_lookups *lookups = s->lookups;
    if (!text.length && s->reads) /* it stands for the entry of a guessed number */
        return;
    lookups->key.count = 0;
    pl_put(&lookups->key, (pl_str){(const char *)&vocab, sizeof vocab});
    pl_put(&lookups->key, text);
    size_t key = (size_t)pl_names_add(&lookups->keys, (pl_str){lookups->key.at, lookups->key.count});
    if (key == lookups->now.count) {
        pl_push(&lookups->now, (pl_uses){0});
        pl_push(&lookups->most, (pl_uses){0});
    }
    lookups->now.at[key].looked_up += uses.looked_up;
    lookups->now.at[key].collected += uses.collected;
}

static bool raise_to(int64_t *most, int64_t count)
{
    bool raised = count > *most;
    *most = PL_MAX(*most, count);
    return raised;
}

/* Returns whether the last walk has added anything. */
static bool note_walk(search *s)
{
    pl_lookups *lookups = s->lookups;
    int64_t limit = s->reads > s->most_reads ? 1 : INT64_MAX; /* an endless walk says nothing of how often */
    bool added = false;
    pl_fill(&lookups->now, lookups->most.count, 0);
    visit_graph(lookups, &s->walk->graph, count_use, s);
    for (size_t i = 0; i < lookups->now.count; i++) {
        added |= raise_to(&lookups->most.at[i].looked_up, PL_MIN(lookups->now.at[i].looked_up, limit));
        added |= raise_to(&lookups->most.at[i].collected, PL_MIN(lookups->now.at[i].collected, limit));
    }
    return added;
}

static int64_t items_in(pl_value example)
{
    int64_t items = 0;
    for (pl_visit visit = {.value = example}; pl_visit_next(&visit);)
        items += visit.value.kind == PL_STRING ? visit.value.length : 1;
    return items;
}

/* Numbers the places that read, in the order in which this example has come to them. */
static size_t number_of_place(search *s)
{
    pl_lookups *lookups = s->lookups;
    int32_t place = pl_vm_place(s->walk->walker);
    for (size_t i = 0; i < lookups->places.count; i++)
        if (lookups->places.at[i] == place)
            return i;
    if (!lookups->places.count)
        s->most_reads = BASE_READS + READS_AN_ITEM * items_in(s->example);
    while (lookups->readers.count <= (size_t)place)
        pl_push(&lookups->readers, 0);
    s->trial |= lookups->readers.at[place]++ < TRIAL_EXAMPLES;
    pl_push(&lookups->places, place);
    return lookups->places.count - 1;
}

static float guessed_value(search *s, guess g)
{
    size_t place = number_of_place(s);
    if (g.kind == BY_PLACE)
        return (float)((unsigned)g.value >> place % PATTERN_BITS & 1);
    return g.kind == RANDOM ? (float)(pl_random((uint64_t)g.value, (uint64_t)s->reads) & 1) : g.value;
}

static void resume_with(search *s, float value)
{
    size_t count;
    const int32_t *slots = pl_vm_awaited(s->walk->walker, &count);
    s->lookups->values.count = 0;
    while (count--)
        for (int64_t left = pl_slot_type(&s->walk->graph, slots[count])->size; left > 0; left--)
            pl_push(&s->lookups->values, value);
    pl_vm_resume(s->walk->walker, s->lookups->values.at);
}

static pl_vm_status walk_with(search *s, guess g, pl_error *err)
{
    pl_vm_options options = {.mode = PL_VM_COLLECT, .training = true, .epoch = g.kind == LATER ? LATE_EPOCH : 0};
    pl_vm_status status = pl_lone_walk_run(s->walk, s->info, s->example, options, err);
    for (s->reads = 0; status == PL_VM_READ; status = pl_vm_advance(s->walk->walker, err)) {
        float value = guessed_value(s, g);
        if (++s->reads > s->most_reads)
            break;
        resume_with(s, value);
    }
    return status;
}

/* A guess may be one that no weights would give, so a failure only ends its walk. */
static bool try_guess(search *s, guess g)
{
    pl_error unwanted;
    bool added = false;
    for (int tries = g.kind == INDICES ? FRUITLESS_INDICES : 1; tries > 0; g.value++) {
        walk_with(s, g, &unwanted);
        bool more = note_walk(s);
        tries = more && g.kind == INDICES && g.value < (float)s->most_reads ? FRUITLESS_INDICES : tries - 1;
        added |= more;
    }
    return added;
}

static bool mentions(const pl_node *node, const char *name)
{
    for (int32_t i = 0; i < node->count; i++)
        if (mentions(node->child[i], name))
            return true;
    return node->kind == PL_NODE_NAME && pl_str_is(node->text, name);
}

static bool defs_mention(const pl_model *model, const char *name)
{
    pl_each(def, &model->defs)
        if (mentions(def->body, name))
            return true;
    return false;
}

static bool is_worth_trying(const search *s, size_t number)
{
    const pl_lookups *lookups = s->lookups;
    bool matters = guesses[number].kind == LATER ? lookups->reads_epoch : lookups->places.count > 0;
    return matters && (s->trial || lookups->fruitful >> number & 1);
}

static void try_other_guesses(search *s)
{
    pl_lookups *lookups = s->lookups;
    pl_names_clear(&lookups->keys);
    lookups->most.count = 0;
    note_walk(s);
    for (size_t number = 1; number < PL_COUNT(guesses); number++)
        if (is_worth_trying(s, number) && try_guess(s, guesses[number]))
            lookups->fruitful |= (uint64_t)1 << number;
    for (size_t i = 0; i < lookups->most.count; i++) {
        pl_str key = lookups->keys.names.at[i];
        int32_t vocab;
        memcpy(&vocab, key.at, sizeof vocab);
        lookups->found(lookups->context, vocab, (pl_str){key.at + sizeof vocab, key.length - sizeof vocab},
                       lookups->most.at[i]);
    }
}

bool pl_lookups_in_example(pl_lookups *lookups, pl_lone_walk *walk, const pl_trace_info *info, pl_value example,
                           int64_t *calls, pl_error *err)
{
    const pl_model *model = walk->graph.registry->model;
    if (!lookups->examples)
        lookups->reads_epoch = defs_mention(model, "epoch");
    search s = {lookups, walk, info, example, .trial = lookups->examples++ < TRIAL_EXAMPLES};
    lookups->places.count = 0;
    pl_vm_status status = walk_with(&s, guesses[0], err);
    if (status == PL_VM_FAILED && !s.reads)
        return false;
    *calls = status == PL_VM_DONE && !s.reads ? (int64_t)walk->graph.calls.count : -1;
    if (!model->vocabs.count)
        return true;
    if (s.reads || (lookups->reads_epoch && (s.trial || lookups->fruitful)))
        try_other_guesses(&s);
    else
        pl_lookups_in_graph(lookups, &walk->graph);
    return true;
}

void pl_lookups_free(pl_lookups *lookups)
{
    pl_release(&lookups->readers);
    pl_release(&lookups->places);
    pl_names_free(&lookups->keys);
    pl_release(&lookups->most);
    pl_release(&lookups->now);
    pl_release(&lookups->key);
    pl_release(&lookups->used);
    pl_release(&lookups->values);
}
