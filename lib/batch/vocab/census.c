#include "batch/vocab/census.h"

#include "batch/trace/trace.h"
#include "batch/vm/tracer.h"
#include "model/weights/checkpoint.h"

typedef struct {
    pl_str text;
    int64_t count;
    bool required;
} tally;

typedef struct {
    pl_names strings;
    PL_VEC(tally) tallies; /* by number in `strings` */
} vocab_counts;

struct pl_census {
    const pl_model *model;
    vocab_counts *counts; /* by vocabulary */
    pl_registry *registry;
    pl_trace_loader *loader;
    pl_graph graph;
    PL_VEC(pl_trace_info) infos;
    pl_tracer *tracer; /* this and the walker wait for the first packed example */
    pl_walker *walker;
    pl_arena values;
};

pl_census *pl_census_new(const pl_model *model, pl_error *err)
{
    pl_registry *registry = pl_registry_new(model, err);
    if (!registry)
        return NULL;
    pl_census *census = pl_new(pl_census, 1);
    *census = (pl_census){.model = model,
                          .counts = pl_new(vocab_counts, model->vocabs.count),
                          .registry = registry,
                          .loader = pl_trace_loader_new(registry),
                          .graph = {.registry = registry}};
    return census;
}

void pl_census_free(pl_census *census)
{
    if (!census)
        return;
    for (size_t i = 0; i < census->model->vocabs.count; i++) {
        pl_names_free(&census->counts[i].strings);
        pl_release(&census->counts[i].tallies);
    }
    free(census->counts);
    if (census->tracer) {
        pl_walker_free(census->walker);
        pl_tracer_free(census->tracer);
    }
    pl_arena_free(&census->values);
    pl_release(&census->infos);
    pl_graph_free(&census->graph);
    pl_trace_loader_free(census->loader);
    pl_registry_free(census->registry);
    free(census);
}

static tally *tally_of(vocab_counts *counts, pl_str text)
{
    size_t number = (size_t)pl_names_add(&counts->strings, text);
    if (number == counts->tallies.count)
        pl_push(&counts->tallies, (tally){.text = counts->strings.names.at[number]});
    return &counts->tallies.at[number];
}

/* Counts the graph's strings, and empties it. */
static void drain_graph(pl_census *census)
{
    pl_graph *graph = &census->graph;
    pl_each(slot, &graph->slots) {
        if (slot->source == PL_SLOT_ENTRY) {
            int32_t vocab = census->registry->types.at[slot->type]->vocab;
            tally_of(&census->counts[vocab], graph->texts.names.at[slot->data])->count++;
        }
    }
    pl_graph_clear(graph);
}

static bool walk_packed(pl_census *census, const pl_trace_info *info, pl_error *err)
{
    if (!census->tracer) {
        census->tracer = pl_tracer_new(census->registry, err);
        if (!census->tracer)
            return false;
        census->walker = pl_walker_new(census->tracer);
    }
    int32_t example = pl_graph_example_add(&census->graph, info->id, info->file, info->line);
    pl_value value;
    pl_arena_reset(&census->values);
    if (!pl_value_unpack(info->packed, &census->values, &value, err))
        return pl_graph_blame(&census->graph, example, err);
    pl_walker_start(census->walker, &census->graph, example, value,
                    (pl_walk_options){.mode = PL_WALK_COLLECT, .training = true});
    if (pl_walker_advance(census->walker, err) == PL_WALK_FAILED)
        return false;
    drain_graph(census);
    return true;
}

bool pl_census_add(pl_census *census, const pl_table *traces, pl_error *err)
{
    if (!census->model->vocabs.count)
        return true;
    pl_fill(&census->infos, traces->examples, 0);
    if (!pl_trace_load(census->loader, traces, &census->graph, census->infos.at, err))
        return false;
    drain_graph(census);
    pl_each(info, &census->infos)
        if (info->packed.length && !walk_packed(census, info, err))
            return false;
    return true;
}

static int by_frequency(const void *left, const void *right)
{
    const tally *a = left;
    const tally *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->text.at, b->text.at);
}

void pl_census_vocab(pl_census *census, int32_t vocab, pl_names *entries)
{
    const pl_vocab *rules = &census->model->vocabs.at[vocab];
    vocab_counts *counts = &census->counts[vocab];
    pl_each(text, &rules->required)
        tally_of(counts, *text)->required = true;
    if (!rules->closed) {
        tally_of(counts, pl_str_of(PL_UNKNOWN_ENTRY))->required = true;
        pl_names_add(entries, pl_str_of(PL_UNKNOWN_ENTRY));
    }

    PL_VEC(tally) sorted = {0};
    pl_reserve(&sorted, counts->tallies.count);
    pl_append(&sorted, counts->tallies.at, counts->tallies.count);
    qsort(sorted.at, sorted.count, sizeof *sorted.at, by_frequency);
    int64_t room = rules->max_size ? rules->max_size : INT64_MAX;
    pl_each(item, &sorted)
        room -= item->required;
    pl_each(item, &sorted)
        if (item->required || (item->count >= rules->min_count && room-- > 0))
            pl_names_add(entries, item->text);
    pl_release(&sorted);
}
