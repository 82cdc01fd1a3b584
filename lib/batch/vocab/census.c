#include "batch/vocab/census.h"

#include "batch/vocab/lookups.h"
#include "model/weights/checkpoint.h"

typedef struct {
    pl_str text;
    pl_uses uses;
    bool required;
} tally;

typedef struct {
    pl_names strings;
    PL_VEC(tally) tallies; /* by number in `strings` */
} vocab_counts;

struct pl_census {
    const pl_model *model;
    vocab_counts *counts; /* by vocabulary */
    pl_lone_walk walk;
    pl_trace_loader *loader;
    PL_VEC(pl_trace_info) infos;
    pl_lookups lookups;
    pl_arena values;
};

static tally *tally_of(vocab_counts *counts, pl_str text)
{
    size_t number = (size_t)pl_names_add(&counts->strings, text);
    if (number == counts->tallies.count)
        pl_push(&counts->tallies, (tally){.text = counts->strings.names.at[number]});
    return &counts->tallies.at[number];
}

static void count_uses(void *context, int32_t vocab, pl_str text, pl_uses uses)
{
    pl_census *census = context;
    tally *item = tally_of(&census->counts[vocab], text);
    item->uses.looked_up += uses.looked_up;
    item->uses.collected += uses.collected;
}

pl_census *pl_census_new(const pl_model *model, pl_error *err)
{
    pl_census *census = pl_new(pl_census, 1);
    *census = (pl_census){.model = model,
                          .counts = pl_new(vocab_counts, model->vocabs.count),
                          .lookups = {.found = count_uses, .context = census}};
    if (!pl_lone_walk_open(&census->walk, model, err)) {
        pl_census_free(census);
        return NULL;
    }
    census->loader = pl_trace_loader_new(census->walk.graph.registry);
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
    pl_lookups_free(&census->lookups);
    pl_arena_free(&census->values);
    pl_release(&census->infos);
    pl_trace_loader_free(census->loader);
    pl_lone_walk_free(&census->walk);
    free(census);
}

static bool walk_packed(pl_census *census, const pl_trace_info *info, pl_error *err)
{
    pl_graph *graph = &census->walk.graph;
    pl_value example;
    pl_arena_reset(&census->values);
    if (!pl_value_unpack(info->packed, &census->values, &example, err))
        return pl_graph_blame(graph, pl_graph_example_add(graph, info->id, info->file, info->line), err);
    return pl_lookups_in_example(&census->lookups, &census->walk, info, example, &(int64_t){0}, err);
}

bool pl_census_add(pl_census *census, const pl_table *traces, pl_error *err)
{
    if (!census->model->vocabs.count)
        return true;
    pl_fill(&census->infos, traces->examples, 0);
    pl_graph_clear(&census->walk.graph);
    if (!pl_trace_load(census->loader, traces, &census->walk.graph, census->infos.at, err))
        return false;
    pl_lookups_in_graph(&census->lookups, &census->walk.graph);
    pl_each(info, &census->infos)
        if (info->packed.length && !walk_packed(census, info, err))
            return false;
    return true;
}

/* A model may look a word up several times where it occurs once. With `collect` it says how often that is. */
static int64_t count_of(const tally *item)
{
    return item->uses.collected ? item->uses.collected : item->uses.looked_up;
}

static int by_frequency(const void *left, const void *right)
{
    const tally *a = left;
    const tally *b = right;
    if (count_of(a) != count_of(b))
        return count_of(a) > count_of(b) ? -1 : 1;
    return strcmp(a->text.at, b->text.at);
}

static void fill_vocab(pl_census *census, int32_t vocab, pl_names *entries)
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
        if (item->required || (count_of(item) >= rules->min_count && room-- > 0))
            pl_names_add(entries, item->text);
    pl_release(&sorted);
}

pl_names *pl_census_vocabs(pl_census *census)
{
    pl_names *tables = pl_new(pl_names, census->model->vocabs.count);
    for (size_t i = 0; i < census->model->vocabs.count; i++)
        fill_vocab(census, (int32_t)i, &tables[i]);
    return tables;
}
