#include "base/vector_for.h"
#include "batch/trace/loader.h"

pl_trace_loader *pl_trace_loader_new(pl_registry *registry)
{
    pl_trace_loader *loader = pl_new(pl_trace_loader, 1);
    loader->tags.registry = registry;
    return loader;
}

void pl_trace_loader_keep_ran(pl_trace_loader *loader)
{
    loader->keep_ran = true;
}

void pl_trace_loader_outline_only(pl_trace_loader *loader)
{
    loader->outline_only = true;
}

void pl_trace_loader_free(pl_trace_loader *loader)
{
    if (!loader)
        return;
    pl_tags_free(&loader->tags);
    pl_release(&loader->types);
    pl_release(&loader->texts);
    pl_release(&loader->tag_of);
    pl_release(&loader->met);
    free(loader);
}

static bool check_strings(const pl_trace_loader *loader)
{
    const int32_t *ends = loader->of[PL_TRACE_STRING_ENDS].at;
    size_t count = loader->of[PL_TRACE_STRING_ENDS].count;
    int32_t end = 0;
    for (size_t i = 0; i < count; end = ends[i++])
        if (ends[i] < end)
            return false;
    return count && (size_t)end == loader->of[PL_TRACE_TEXT].count;
}

static pl_str string_at(const pl_trace_loader *loader, int32_t string)
{
    const int32_t *ends = loader->of[PL_TRACE_STRING_ENDS].at;
    int32_t start = string ? ends[string - 1] : 0;
    return (pl_str){(const char *)loader->of[PL_TRACE_TEXT].at + start, (size_t)(ends[string] - start)};
}

pl_tag *pl_loader_meet_tag(pl_trace_loader *loader, int32_t string, pl_error *err)
{
    if (!is_string(loader, string)) {
        pl_error_set(err, "the trace is damaged: a tag is not among its strings");
        return NULL;
    }
    if (loader->tags_met == loader->met.count)
        pl_push(&loader->met, NULL);
    pl_tag **tag = &loader->met.at[loader->tags_met++];
    if (!*tag || !pl_str_equal((*tag)->text, string_at(loader, string)))
        *tag = pl_tags_find(&loader->tags, string_at(loader, string), err);
    return loader->tag_of.at[string] = *tag;
}

/* A single number may be taken as an index, and is then checked. Returns its place. */
static int32_t keep_single(pl_trace_loader *loader, const pl_tag *tag, int32_t content)
{
    pl_graph *graph = loader->graph;
    if (graph->registry->types.at[tag->which]->size != 1)
        return 0;
    pl_push(&graph->numbers, ((const float *)loader->of[PL_TRACE_NUMBERS].at)[content]);
    return pl_graph_place(graph->numbers.count) - 1;
}

static void to_floats(float *restrict floats, const int32_t *restrict wholes, size_t count)
{
    PL_VECTOR_FOR(i, count, floats[i] = (float)wholes[i]);
}

static bool load_list(pl_trace_loader *loader, const pl_tag *tag, int32_t start, pl_error *err)
{
    pl_graph *graph = loader->graph;
    size_t count = (size_t)graph->registry->types.at[tag->which]->size;
    rows indices = loader->of[PL_TRACE_INDICES];
    /* Lists do not overlap, or a small trace could fill any amount of memory. */
    if (start != (int64_t)loader->indices_read || count > indices.count - loader->indices_read)
        return damaged(err, "an index list is out of range");
    loader->indices_read += count;
    const int32_t *list = (const int32_t *)indices.at + start;
    if (tag->word == PL_TAG_INDICES) {
        size_t first = graph->numbers.count;
        if (!loader->outline_only)
            to_floats(pl_extend(&graph->numbers, count), list, count);
        pl_graph_place(graph->numbers.count);
        pl_push(&graph->slots,
                (pl_slot){loader->outline_only ? PL_SLOT_ZERO : PL_SLOT_DATA, tag->which, (int32_t)first});
        return true;
    }
    loader->texts.count = 0;
    pl_str *texts = pl_extend(&loader->texts, count);
    for (size_t i = 0; i < count; i++) {
        if (!is_string(loader, list[i]))
            return damaged(err, "a list's entry is not among its strings");
        texts[i] = string_at(loader, list[i]);
    }
    return (loader->outline_only ? pl_graph_zero(graph, tag->which)
                                 : pl_graph_entries(graph, tag->which, loader->texts.at, err)) >= 0;
}

static bool load_literal(pl_trace_loader *loader, const pl_tag *tag, int32_t content, int32_t first_number,
                         pl_error *err)
{
    pl_graph *graph = loader->graph;
    switch (tag->word) {
    case PL_TAG_WHOLE:
        if (!below(content, PL_LARGEST_WHOLE + 1))
            break;
        pl_push(&graph->slots, (pl_slot){PL_SLOT_WHOLE, PL_NUMBER_TYPE, content});
        return true;
    case PL_TAG_ENTRY:
        if (!is_string(loader, content))
            break;
        if (!loader->outline_only)
            return pl_graph_entry(graph, tag->which, string_at(loader, content), err) >= 0;
        pl_push(&graph->slots, (pl_slot){PL_SLOT_ENTRY, pl_graph_entry_type(graph, tag->which), 0});
        return true;
    case PL_TAG_INDICES:
    case PL_TAG_ENTRIES:
        return load_list(loader, tag, content, err);
    case PL_TAG_ZERO:
    case PL_TAG_ZEROS:
        pl_graph_zero(graph, tag->which);
        return true;
    case PL_TAG_NUMBER:
    case PL_TAG_INDEX:
    case PL_TAG_LIST:
    case PL_TAG_TENSOR:
        if (content < 0 ||
            graph->registry->types.at[tag->which]->size > (int64_t)loader->of[PL_TRACE_NUMBERS].count - content)
            break;
        pl_push(&graph->slots,
                (pl_slot){PL_SLOT_DATA, tag->which,
                          loader->outline_only ? keep_single(loader, tag, content) : first_number + content});
        return true;
    default:
        break;
    }
    return damaged(err, "a literal is out of range");
}

/* A large vocabulary is out of cache, and one miss at a time would be most of the loading. */
static void expect_entries(pl_trace_loader *loader)
{
    enum { LARGE = 2048 };
    const int32_t *row = loader->of[PL_TRACE_LITERALS].at;
    pl_error unwanted;
    for (size_t left = loader->of[PL_TRACE_LITERALS].count; left--; row += 2) {
        const pl_tag *tag = tag_at(loader, row[0], &unwanted);
        if (!tag)
            return;
        const pl_vocab *vocab =
            tag->word == PL_TAG_ENTRY ? &loader->graph->registry->model->vocabs.at[tag->which] : NULL;
        if (vocab && vocab->entries && vocab->size >= LARGE && is_string(loader, row[1]))
            pl_names_expect(vocab->entries, string_at(loader, row[1]));
    }
}

static bool load_literals(pl_trace_loader *loader, pl_error *err)
{
    rows numbers = loader->of[PL_TRACE_NUMBERS];
    int32_t first_number = pl_graph_place(loader->graph->numbers.count + numbers.count) - (int32_t)numbers.count;
    if (!loader->outline_only)
        pl_append(&loader->graph->numbers, numbers.at, numbers.count);
    loader->indices_read = 0;
    if (loader->graph->registry->model->bound)
        expect_entries(loader);
    const int32_t *row = loader->of[PL_TRACE_LITERALS].at;
    for (size_t left = loader->of[PL_TRACE_LITERALS].count; left--; row += 2) {
        const pl_tag *tag = tag_at(loader, row[0], err);
        if (!tag || !load_literal(loader, tag, row[1], first_number, err))
            return false;
    }
    return true;
}

/* The emit's value in the graph, or -1. */
static inline int32_t emitted(pl_trace_loader *loader, pl_tag_word word, int32_t content)
{
    pl_graph *graph = loader->graph;
    if (word == PL_TAG_BOOL)
        return below(content, 2) ? content : -1;
    if (word > PL_TAG_BOOL)
        return is_string(loader, content) ? pl_names_add(&graph->texts, string_at(loader, content)) : -1;
    int32_t slot;
    if (word < PL_TAG_LOSS || !place_operands(loader, &content, &slot, 1))
        return -1;
    return word != PL_TAG_LOSS || all_serve(graph, &slot, 1, PL_FLOAT_TYPE) ? slot : -1;
}

static bool load_emits(pl_trace_loader *loader, pl_error *err)
{
    static const pl_emit_kind kinds[PL_TAG_COUNT] = {
        [PL_TAG_LOSS] = PL_EMIT_LOSS, [PL_TAG_METRIC] = PL_EMIT_METRIC, [PL_TAG_OUTPUT] = PL_EMIT_TENSOR,
        [PL_TAG_BOOL] = PL_EMIT_BOOL, [PL_TAG_TEXT] = PL_EMIT_TEXT,     [PL_TAG_JSON] = PL_EMIT_JSON};
    const int32_t *row = loader->of[PL_TRACE_EMITS].at;
    size_t left = loader->of[PL_TRACE_EMITS].count;
    for (pl_emit *emit = pl_extend(&loader->graph->emits, left); left--; row += 2) {
        const pl_tag *tag = tag_at(loader, row[0], err);
        if (!tag)
            return false;
        int32_t value = emitted(loader, tag->word, row[1]);
        if (value < 0)
            return damaged(err, "a loss, metric or output is malformed");
        *emit++ = (pl_emit){loader->example, kinds[tag->word], tag->which, value};
    }
    return true;
}

static bool origin_fits(const pl_graph *graph, const pl_origin *run, int64_t input_numbers)
{
    return graph->slots.at[run->slot].source == PL_SLOT_DATA && run->offset >= 0 && run->count > 0 && run->origin > 0 &&
           (int64_t)run->offset + run->count <= pl_slot_type(graph, run->slot)->size &&
           (int64_t)run->origin - 1 + run->count <= input_numbers;
}

/* Adds the derived numbers to `*numbers`. */
static bool load_slopes(pl_trace_loader *loader, int64_t *numbers)
{
    int64_t inputs = *numbers;
    const int32_t *row = loader->of[PL_TRACE_DERIVED].at;
    const float *slopes = loader->of[PL_TRACE_SLOPES].at;
    for (size_t i = 0; i < loader->of[PL_TRACE_SLOPES].count; i++, row += 3) {
        pl_slope run = {loader->example, row[0], row[1], row[2], slopes[i]};
        if (run.number <= inputs || run.number < *numbers || run.number > *numbers + 1 || run.source < 1 ||
            run.source >= run.number || run.count < 1 || run.count > INT32_MAX - run.number)
            return false;
        *numbers = run.number + run.count - 1;
        pl_push(&loader->graph->slopes, run);
    }
    return true;
}

static bool load_inputs(pl_trace_loader *loader, pl_error *err)
{
    pl_graph *graph = loader->graph;
    int64_t input_numbers = 0;
    const int32_t *row = loader->of[PL_TRACE_FIELDS].at;
    for (size_t left = loader->of[PL_TRACE_FIELDS].count; left--; row += 3) {
        pl_input_field field = {.example = loader->example, .count = row[1], .width = row[2]};
        input_numbers += field.count;
        if (!is_string(loader, row[0]) || field.count < 0 || field.width < 0 ||
            (field.width && field.count % field.width) || input_numbers > INT32_MAX)
            return damaged(err, "an input field is malformed");
        field.name = loader->outline_only ? 0 : pl_names_add(&graph->texts, string_at(loader, row[0]));
        pl_push(&graph->fields, field);
    }
    if (loader->of[PL_TRACE_DERIVED].count != loader->of[PL_TRACE_SLOPES].count || !load_slopes(loader, &input_numbers))
        return damaged(err, "its derived numbers are malformed");
    row = loader->of[PL_TRACE_ORIGINS].at;
    for (size_t left = loader->of[PL_TRACE_ORIGINS].count; left--; row += 4) {
        pl_origin run = {.example = loader->example, .offset = row[1], .count = row[2], .origin = row[3]};
        if (!place_operands(loader, row, &run.slot, 1) || !origin_fits(graph, &run, input_numbers))
            return damaged(err, "numbers come from outside the example's fields");
        pl_push(&graph->origins, run);
    }
    return true;
}

/* A batch's table mostly has the columns of the last one, in the same places. */
static const pl_column *find_column(pl_trace_loader *loader, const pl_table *traces, int which)
{
    const char *name = pl_trace_columns[which].name;
    size_t *place = &loader->places[which];
    for (size_t tried = 0; tried < traces->columns.count; tried++, ++*place) {
        *place = *place < traces->columns.count ? *place : 0;
        const pl_column *column = traces->columns.at[*place];
        if (column->name[0] == name[0] && !strcmp(column->name, name))
            return column;
    }
    return NULL;
}

static bool find_columns(pl_trace_loader *loader, const pl_table *traces, pl_error *err)
{
    static const int64_t no_rows;
    for (int i = 0; i < PL_TRACE_COLUMN_COUNT; i++) {
        const pl_trace_column_info *info = &pl_trace_columns[i];
        const pl_column *column = find_column(loader, traces, i);
        loader->columns[i] = NULL;
        loader->of[i] = (rows){&no_rows, 0};
        if (info->layout == PL_RAGGED && (!column || !column->rows))
            continue;
        bool as_written = column && column->dtype == info->dtype && column->layout == info->layout &&
                          pl_shape_size(&column->row) == info->width;
        if (!as_written &&
            !(column = pl_table_require(traces, info->name, info->dtype, info->layout, info->width, err)))
            return false;
        loader->columns[i] = column;
        loader->row_bytes[i] = pl_column_row_bytes(column);
    }
    return true;
}

static void find_rows(pl_trace_loader *loader, size_t example)
{
    for (int i = 0; i < PL_TRACE_COLUMN_COUNT; i++) {
        const pl_column *column = loader->columns[i];
        if (!column)
            continue;
        size_t first = pl_column_first_row(column, example);
        loader->of[i] =
            (rows){column->data.at + first * loader->row_bytes[i], pl_column_first_row(column, example + 1) - first};
    }
}

static pl_str bytes_of(const pl_trace_loader *loader, pl_trace_column which)
{
    return (pl_str){loader->of[which].at, loader->of[which].count};
}

static bool has_rows(const pl_trace_loader *loader, pl_trace_column which, rows other)
{
    return loader->of[which].count == other.count &&
           !memcmp(loader->of[which].at, other.at, other.count * loader->row_bytes[which]);
}

static bool load_example(pl_trace_loader *loader, size_t example, pl_trace_info *info, pl_error *err)
{
    rows text = loader->of[PL_TRACE_TEXT];
    rows ends = loader->of[PL_TRACE_STRING_ENDS];
    find_rows(loader, example);
    /* Examples that are all numbers mostly have the very same strings. */
    loader->tags_known =
        loader->tags_known && has_rows(loader, PL_TRACE_TEXT, text) && has_rows(loader, PL_TRACE_STRING_ENDS, ends);
    bool sound = loader->tags_known || check_strings(loader);
    *info = (pl_trace_info){.id = *(const int64_t *)loader->of[PL_TRACE_IDS].at,
                            .file = sound ? string_at(loader, 0) : pl_str_of(""),
                            .line = *(const int64_t *)loader->of[PL_TRACE_LINES].at,
                            .packed = bytes_of(loader, PL_TRACE_PACKED),
                            .kept = bytes_of(loader, PL_TRACE_KEPT)};
    loader->example = pl_graph_example_add(loader->graph, info->id, info->file, info->line);
    if (!sound)
        return damaged(err, "its strings do not add up to its text");
    if (info->packed.length && !loader->keep_ran)
        return true;
    loader->first_slot = loader->graph->slots.count;
    if (!loader->tags_known) {
        loader->tags_met = 0;
        pl_fill(&loader->tag_of, loader->of[PL_TRACE_STRING_ENDS].count, 0);
        loader->tags_known = true;
    }
    return load_literals(loader, err) && pl_load_calls(loader, err) && load_emits(loader, err) &&
           load_inputs(loader, err);
}

bool pl_trace_load_some(pl_trace_loader *loader, const pl_table *traces, size_t first, size_t count, pl_graph *graph,
                        pl_trace_info *infos, pl_error *err)
{
    loader->graph = graph;
    loader->tags_known = false;
    if (count && !find_columns(loader, traces, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        pl_trace_info unwanted;
        if (!load_example(loader, first + i, infos ? &infos[i] : &unwanted, err))
            return pl_graph_blame(graph, loader->example, err);
    }
    return true;
}

bool pl_trace_load(pl_trace_loader *loader, const pl_table *traces, pl_graph *graph, pl_trace_info *infos,
                   pl_error *err)
{
    return pl_trace_load_some(loader, traces, 0, traces->examples, graph, infos, err);
}

static pl_str rows_of(const pl_table *traces, pl_trace_column which, size_t example)
{
    const pl_column *column = pl_table_find(traces, pl_trace_columns[which].name);
    pl_str found = pl_str_of("");
    if (column && column->rows)
        found.at = pl_column_rows(column, example, &found.length);
    return found;
}

static int64_t number_of(const pl_table *traces, pl_trace_column which, size_t example)
{
    const pl_column *column =
        pl_table_require(traces, pl_trace_columns[which].name, PL_I64, PL_EACH, 1, &(pl_error){0});
    return column ? *(const int64_t *)pl_column_rows(column, example, NULL) : 0;
}

pl_trace_info pl_trace_origin(const pl_table *traces, size_t example)
{
    return (pl_trace_info){.id = number_of(traces, PL_TRACE_IDS, example),
                           .line = number_of(traces, PL_TRACE_LINES, example)};
}

pl_trace_info pl_trace_packed_info(const pl_table *traces, size_t example)
{
    pl_trace_info info = pl_trace_origin(traces, example);
    info.file = rows_of(traces, PL_TRACE_TEXT, example);
    info.packed = rows_of(traces, PL_TRACE_PACKED, example);
    return info;
}
