/* Numbers an example's numbers, so that gradients can find their way back to them. */
#include "batch/vm/walker.h"

enum { RECENT_NAMES = 4 };

typedef struct {
    pl_walker *w;
    size_t first_field; /* the example's, in the graph */
    struct {
        pl_str name;
        int32_t field;
    } recent[RECENT_NAMES]; /* records share their keys, so an address mostly tells the field */
    size_t names_met;
} numbering;

static int32_t field_named(const numbering *n, pl_str name, int32_t width)
{
    pl_graph *graph = n->w->graph;
    int32_t text = pl_names_add(&graph->texts, name);
    pl_value key = {.kind = PL_STRING, .length = (uint32_t)text};
    const pl_value *known = pl_walk_recall(n->w, key);
    if (known)
        return (int32_t)known->length;
    pl_walk_remember(n->w, key, (pl_value){.length = (uint32_t)graph->fields.count});
    pl_push(&graph->fields, (pl_input_field){.example = n->w->example, .name = text, .width = width});
    return (int32_t)graph->fields.count - 1;
}

static int32_t recall_field(numbering *n, pl_str name, int32_t width)
{
    for (size_t i = 0; i < PL_MIN(n->names_met, (size_t)RECENT_NAMES); i++)
        if (n->recent[i].name.at == name.at && n->recent[i].name.length == name.length)
            return n->recent[i].field;
    size_t oldest = n->names_met++ % RECENT_NAMES;
    n->recent[oldest].name = name;
    return n->recent[oldest].field = field_named(n, name, width);
}

static void add_run(numbering *n, pl_value *first, uint32_t count, pl_str name, int32_t width)
{
    int32_t number = recall_field(n, name, width);
    pl_input_field *field = &n->w->graph->fields.at[number];
    field->count += (int32_t)count;
    if (field->width != width)
        field->width = 0;
    pl_push(&n->w->runs, (pl_number_run){first, count, number});
}

/* Goes along the innermost list or record until it ends or holds another. A cursor's `other` is its field's name. */
static void scan(numbering *n)
{
    pl_walker *w = n->w;
    pl_walk_cursor *cursor = &pl_last(&w->cursors);
    pl_value *items = pl_parts(cursor->whole);
    uint32_t length = cursor->whole.length;
    bool is_record = cursor->whole.kind == PL_RECORD;
    for (uint32_t i = cursor->next; i < length; i++) {
        bool nested = pl_has_parts(items[i]) && items[i].length;
        if (!nested && items[i].kind != PL_NUMBER)
            continue;
        pl_str name = is_record ? cursor->whole.record->keys[i] : pl_value_text(cursor->other);
        if (nested) {
            cursor->next = i + 1;
            w->cursors.count -= i + 1 == length;
            *pl_extend(&w->cursors, 1) = (pl_walk_cursor){.whole = items[i], .other = pl_string(name)};
            return;
        }
        uint32_t count = 1;
        while (!is_record && i + count < length && items[i + count].kind == PL_NUMBER)
            count++;
        add_run(n, &items[i], count, name, !is_record && count == length ? (int32_t)length : 0);
        i += count - 1;
    }
    w->cursors.count--;
}

static void assign_origins(const numbering *n)
{
    pl_walker *w = n->w;
    uint32_t next = 1;
    w->origins.count = 0;
    for (size_t i = n->first_field; i < w->graph->fields.count; i++) {
        pl_push(&w->origins, next);
        next += (uint32_t)w->graph->fields.at[i].count;
    }
    pl_walk_start_slopes(w, next - 1);
    pl_each(run, &w->runs)
        for (uint32_t i = 0; i < run->count; i++)
            run->first[i].origin = w->origins.at[(size_t)run->field - n->first_field]++;
}

void pl_walk_number_inputs(pl_walker *w, pl_value *example)
{
    numbering n = {.w = w, .first_field = w->graph->fields.count};
    pl_str unnamed = pl_str_of("input");
    pl_walk_new_era(w);
    w->runs.count = w->cursors.count = 0;
    if (example->kind == PL_NUMBER)
        add_run(&n, example, 1, unnamed, 0);
    else if (pl_has_parts(*example) && !w->options.no_numbers)
        pl_push(&w->cursors, (pl_walk_cursor){.whole = *example, .other = pl_string(unnamed)});
    while (w->cursors.count)
        scan(&n);
    assign_origins(&n);
}
