#include "batch/prepare/stats.h"

#include <math.h>

enum { LONGEST_LABEL = 64 };

/* What a value with parts hands down to them. */
struct pl_stats_level {
    int32_t field; /* or -1 */
    int64_t depth; /* the records from the root to here */
};

static void count_uses(void *context, int32_t vocab, pl_str text, pl_uses uses)
{
    pl_stats *stats = context;
    int64_t count = uses.looked_up + uses.collected;
    stats->vocab_stats[vocab].uses += count;
    if (stats->vocabs && pl_names_find(&stats->vocabs[vocab], text) < 0)
        stats->vocab_stats[vocab].unknown += count;
}

pl_stats *pl_stats_new(const pl_model *model, const pl_names *vocabs)
{
    pl_stats *stats = pl_new(pl_stats, 1);
    stats->model = model;
    stats->vocabs = vocabs;
    stats->vocab_stats = pl_new(pl_vocab_stats, model ? model->vocabs.count : 0);
    stats->lookups = (pl_lookups){.found = count_uses, .context = stats};
    return stats;
}

void pl_stats_free(pl_stats *stats)
{
    if (!stats)
        return;
    pl_each(field, &stats->fields) {
        pl_names_free(&field->labels);
        pl_release(&field->label_counts);
    }
    pl_release(&stats->fields);
    pl_names_free(&stats->field_names);
    pl_release(&stats->levels);
    pl_release(&stats->name);
    pl_release(&stats->frontier);
    pl_lookups_free(&stats->lookups);
    free(stats->vocab_stats);
    free(stats);
}

static void add_number(pl_spread *spread, double number)
{
    spread->least = spread->count ? fmin(spread->least, number) : number;
    spread->most = spread->count ? fmax(spread->most, number) : number;
    spread->sum += number;
    spread->count++;
}

/* Below a key that recurs, as in a tree, fields are named as if it came only once. */
static int32_t without_recursion(const pl_stats *stats, int32_t field)
{
    for (int32_t above = field; above >= 0;) {
        above = stats->fields.at[above].above;
        if (above >= 0 && pl_str_equal(stats->fields.at[above].key, stats->fields.at[field].key))
            return above;
    }
    return field;
}

static int32_t find_field(pl_stats *stats, int32_t above, pl_str key)
{
    above = without_recursion(stats, above);
    stats->name.count = 0;
    if (above >= 0) {
        pl_put(&stats->name, stats->field_names.names.at[above]);
        pl_push(&stats->name, '.');
    }
    pl_put(&stats->name, key);
    pl_str name = {stats->name.at, stats->name.count};
    int32_t field = pl_names_find(&stats->field_names, name);
    if (field >= 0 || stats->fields.count == PL_MOST_COUNTED_FIELDS)
        return field;
    field = pl_names_add(&stats->field_names, name);
    key.at = stats->field_names.names.at[field].at + name.length - key.length;
    pl_push(&stats->fields, (pl_field_stats){.above = above, .key = key});
    return field;
}

static void add_label(pl_stats *stats, pl_field_stats *field, pl_value value)
{
    pl_str label;
    if (value.kind == PL_STRING) {
        label = pl_value_text(value);
    } else {
        stats->name.count = 0;
        pl_value_put_json(&stats->name, value);
        label = (pl_str){stats->name.at, stats->name.count};
    }
    field->many = label.length > LONGEST_LABEL || (value.kind == PL_NUMBER && value.number != floor(value.number));
    if (field->many)
        return;
    size_t number = (size_t)pl_names_add(&field->labels, label);
    if (number == field->label_counts.count)
        pl_push(&field->label_counts, 0);
    field->label_counts.at[number]++;
    field->many = field->label_counts.count > PL_MOST_LABELS;
}

static void add_to_field(pl_stats *stats, pl_field_stats *field, pl_value value, bool outermost)
{
    if (value.kind == PL_LIST && outermost)
        add_number(&field->lengths, value.length);
    if (value.kind == PL_NUMBER)
        add_number(&field->numbers, value.number);
    field->strings += value.kind == PL_STRING;
    field->nulls += value.kind == PL_NULL;
    if (!field->many && value.kind != PL_NULL && !pl_has_parts(value))
        add_label(stats, field, value);
}

static const pl_value *list_field(pl_value value, const char *key)
{
    const pl_value *field = value.kind == PL_RECORD ? pl_field(value, pl_str_of(key)) : NULL;
    return field && field->kind == PL_LIST ? field : NULL;
}

static void add_positions(pl_longs *frontier, const pl_value *positions, uint32_t limit)
{
    for (uint32_t i = 0; positions && i < positions->length && frontier->count < limit; i++) {
        pl_value position = positions->items[i];
        if (position.kind == PL_NUMBER && position.number >= 0 && position.number < limit)
            pl_push(frontier, (int64_t)position.number);
    }
}

/* The depth of a tree that is given by positions, as {tokens, roots}; 0 for any other value. */
static int64_t sentence_depth(pl_longs *frontier, pl_value value)
{
    const pl_value *tokens = list_field(value, "tokens");
    if (!tokens)
        return 0;
    frontier->count = 0;
    add_positions(frontier, list_field(value, "roots"), tokens->length);
    int64_t depth = 0;
    for (size_t next = 0; next < frontier->count; depth++)
        for (size_t level_end = frontier->count; next < level_end; next++)
            add_positions(frontier, list_field(tokens->items[frontier->at[next]], "children"), tokens->length);
    return depth;
}

void pl_stats_add_value(pl_stats *stats, pl_value example)
{
    int64_t nesting = 0;
    int64_t pointed_depth = 0;
    pl_fill(&stats->levels, 1, 0);
    stats->levels.at[0].field = example.kind == PL_RECORD ? -1 : find_field(stats, -1, pl_str_of("example"));
    for (pl_visit visit = {.value = example}; pl_visit_next(&visit);) {
        if (visit.leaving) {
            stats->levels.count--;
            continue;
        }
        struct pl_stats_level level = pl_last(&stats->levels);
        if (visit.key && (level.field >= 0 || visit.path.count == 1))
            level.field = find_field(stats, level.field, *visit.key);
        if (level.field >= 0)
            add_to_field(stats, &stats->fields.at[level.field], visit.value, visit.key || stats->levels.count == 1);
        level.depth += visit.value.kind == PL_RECORD;
        int64_t pointed = sentence_depth(&stats->frontier, visit.value);
        nesting = PL_MAX(nesting, level.depth);
        pointed_depth = PL_MAX(pointed_depth, pointed);
        if (pl_has_parts(visit.value))
            pl_push(&stats->levels, level);
    }
    add_number(&stats->depths, (double)(pointed_depth ? pointed_depth : nesting));
    stats->values++;
}

void pl_stats_add_graph(pl_stats *stats, const pl_graph *graph)
{
    stats->walks++;
    add_number(&stats->calls, (double)graph->calls.count);
    pl_lookups_in_graph(&stats->lookups, graph);
}

bool pl_stats_add_walk(pl_stats *stats, pl_lone_walk *walk, const pl_trace_info *info, pl_value example, pl_error *err)
{
    int64_t calls;
    if (!pl_lookups_in_example(&stats->lookups, walk, info, example, &calls, err))
        return false;
    stats->walks++;
    if (calls >= 0)
        add_number(&stats->calls, (double)calls);
    return true;
}
