#include "base/vector_for.h"
#include "graph/heads.h"
#include "graph/trace.h"

/* One example's part of a column. */
typedef struct {
    const void *at;
    size_t count;
} rows;

struct pl_trace_loader {
    pl_heads heads;
    bool keep_ran, skip_words;
    const pl_column *columns[PL_TRACE_COLUMN_COUNT];
    size_t row_bytes[PL_TRACE_COLUMN_COUNT];
    pl_ints types;
    PL_VEC(pl_head *) met; /* in the order of their first use, which most examples share with the one before */

    /* The example being loaded. */
    pl_graph *graph;
    int32_t example;
    size_t first_slot; /* of its value 0 */
    rows of[PL_TRACE_COLUMN_COUNT];
    PL_VEC(pl_head *) head_of; /* by string, or NULL until it is used as a head */
    size_t heads_met;
};

pl_trace_loader *pl_trace_loader_new(pl_book *book)
{
    pl_trace_loader *loader = pl_new(pl_trace_loader, 1);
    loader->heads.book = book;
    return loader;
}

void pl_trace_loader_keep_ran(pl_trace_loader *loader)
{
    loader->keep_ran = true;
}

void pl_trace_loader_skip_words(pl_trace_loader *loader)
{
    loader->skip_words = true;
}

void pl_trace_loader_free(pl_trace_loader *loader)
{
    if (!loader)
        return;
    pl_heads_free(&loader->heads);
    pl_release(&loader->types);
    pl_release(&loader->head_of);
    pl_release(&loader->met);
    free(loader);
}

#define damaged(err, what) pl_fail(err, "the trace is damaged: " what)

static bool below(int32_t index, size_t count)
{
    return (uint32_t)index < count;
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

static bool is_string(const pl_trace_loader *loader, int32_t string)
{
    return below(string, loader->head_of.count);
}

static __attribute__((noinline)) pl_head *first_use_of_head(pl_trace_loader *loader, int32_t string, pl_error *err)
{
    if (!is_string(loader, string)) {
        pl_error_set(err, "the trace is damaged: a head is not among its strings");
        return NULL;
    }
    if (loader->heads_met == loader->met.count)
        pl_push(&loader->met, NULL);
    pl_head **head = &loader->met.at[loader->heads_met++];
    if (!*head || !pl_str_equal((*head)->text, string_at(loader, string)))
        *head = pl_heads_find(&loader->heads, string_at(loader, string), err);
    return loader->head_of.at[string] = *head;
}

static inline pl_head *head_at(pl_trace_loader *loader, int32_t string, pl_error *err)
{
    pl_head *head = is_string(loader, string) ? loader->head_of.at[string] : NULL;
    return head ? head : first_use_of_head(loader, string, err);
}

static bool load_literal(pl_trace_loader *loader, const pl_head *head, int32_t content, int32_t first_number,
                         pl_error *err)
{
    pl_graph *graph = loader->graph;
    switch (head->word) {
    case PL_HEAD_WHOLE:
        if (!below(content, PL_LARGEST_WHOLE + 1))
            break;
        pl_push(&graph->slots, (pl_slot){PL_SLOT_WHOLE, PL_NUMBER_TYPE, content});
        return true;
    case PL_HEAD_ENTRY:
        if (!is_string(loader, content))
            break;
        if (!loader->skip_words)
            return pl_graph_entry(graph, head->which, string_at(loader, content), err) >= 0;
        pl_push(&graph->slots, (pl_slot){PL_SLOT_ENTRY, pl_graph_entry_type(graph, head->which), 0});
        return true;
    case PL_HEAD_ZERO:
    case PL_HEAD_ZEROS:
        pl_graph_zero(graph, head->which);
        return true;
    case PL_HEAD_NUMBER:
    case PL_HEAD_INDEX:
    case PL_HEAD_LIST:
    case PL_HEAD_TENSOR:
        if (content < 0 ||
            graph->book->types.at[head->which]->size > (int64_t)loader->of[PL_TRACE_NUMBERS].count - content)
            break;
        pl_push(&graph->slots, (pl_slot){PL_SLOT_DATA, head->which, first_number + content});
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
        const pl_head *head = head_at(loader, row[0], &unwanted);
        if (!head)
            return;
        const pl_vocab *vocab =
            head->word == PL_HEAD_ENTRY ? &loader->graph->book->model->vocabs.at[head->which] : NULL;
        if (vocab && vocab->entries && vocab->size >= LARGE && is_string(loader, row[1]))
            pl_names_expect(vocab->entries, string_at(loader, row[1]));
    }
}

static bool load_literals(pl_trace_loader *loader, pl_error *err)
{
    rows numbers = loader->of[PL_TRACE_NUMBERS];
    int32_t first_number = pl_graph_place(loader->graph->numbers.count + numbers.count) - (int32_t)numbers.count;
    pl_append(&loader->graph->numbers, numbers.at, numbers.count);
    if (loader->graph->book->model->bound)
        expect_entries(loader);
    const int32_t *row = loader->of[PL_TRACE_LITERALS].at;
    for (size_t left = loader->of[PL_TRACE_LITERALS].count; left--; row += 2) {
        const pl_head *head = head_at(loader, row[0], err);
        if (!head || !load_literal(loader, head, row[1], first_number, err))
            return false;
    }
    return true;
}

/* Turns values into the slots loaded so far, and tells whether all of them are among those. */
static inline bool place_operands(const pl_trace_loader *loader, const int32_t *values, int32_t *slots, int32_t count)
{
    uint32_t first = (uint32_t)loader->first_slot;
    uint32_t known = (uint32_t)loader->graph->slots.count - first;
    for (int32_t i = 0; i < count; i++) {
        if ((uint32_t)values[i] >= known)
            return false;
        slots[i] = (int32_t)first + values[i];
    }
    return true;
}

static bool sign_call(pl_trace_loader *loader, pl_head *head, const int32_t *operands, int32_t count, pl_error *err)
{
    loader->types.count = 0;
    for (int32_t i = 0; i < count; i++)
        pl_push(&loader->types, loader->graph->slots.at[operands[i]].type);
    return pl_heads_sign(&loader->heads, head, loader->types.at, count, err);
}

static bool check_indices(pl_graph *graph, const pl_signature *signature, const int32_t *operands, pl_error *err)
{
    const pl_recipe *recipe = graph->book->recipes.at[signature->recipe];
    /* A slot that this adds would renumber the example's values, and the writer has added it already. */
    size_t slot_count = graph->slots.count;
    for (int32_t i = 0; i < signature->index_count; i++) {
        int32_t position = signature->indices[i].position;
        if (pl_graph_index(graph, recipe, position, operands[position], err) < 0)
            return false;
    }
    graph->slots.count = slot_count;
    return true;
}

/* A list's items are floats, in the shape of the first FLOAT among them, or else of the first that has a shape. */
static int32_t item_type(const pl_graph *graph, const int32_t *items, int32_t count)
{
    int32_t type = PL_ZERO_TYPE;
    bool alike = true;
    for (int32_t i = 0; i < count; i++) {
        if (pl_slot_type(graph, items[i])->kind == PL_TYPE_FLOAT)
            return graph->slots.at[items[i]].type;
        if (type == PL_ZERO_TYPE)
            type = graph->slots.at[items[i]].type;
        alike &= graph->slots.at[items[i]].type == type;
    }
    if (alike && graph->book->types.at[type]->kind == PL_TYPE_INDEX)
        return type; /* what `top` picks from indices is an index */
    return pl_book_type(graph->book, PL_TYPE_FLOAT, &graph->book->types.at[type]->shape, -1);
}

static bool all_serve(const pl_graph *graph, const int32_t *slots, int32_t count, int32_t type)
{
    for (int32_t i = 0; i < count; i++)
        if (graph->slots.at[slots[i]].type != type &&
            !pl_type_serves(graph->book, graph->slots.at[slots[i]].type, type))
            return false;
    return true;
}

static bool sign_segment(pl_trace_loader *loader, pl_head *head, const int32_t *operands, int32_t count, pl_error *err)
{
    const pl_graph *graph = loader->graph;
    int32_t scores = head->word == PL_HEAD_RANKED ? count / 2 : 0;
    if (!count || (head->word == PL_HEAD_RANKED ? count % 2 : head->word != PL_HEAD_SEGMENT))
        return damaged(err, "a call is malformed");
    int32_t type = item_type(graph, operands + scores, count - scores);
    if ((head->last.count < 0 || head->last.types[0] != type) && !pl_heads_sign(&loader->heads, head, &type, 1, err))
        return false;
    const pl_recipe *recipe = graph->book->recipes.at[head->last.recipe];
    if (!all_serve(graph, operands, scores, PL_FLOAT_TYPE) ||
        !all_serve(graph, operands + scores, count - scores, recipe->operands[0].type))
        return pl_fail(err, "the items of %s differ in size", recipe->name);
    return true;
}

/* What is left of an example's calls and operands. The graph has room for them. */
typedef struct {
    const int32_t *row, *end;
    const int32_t *values, *values_end;
} unread_calls;

static bool load_any_call(pl_trace_loader *loader, unread_calls *unread, pl_error *err)
{
    pl_graph *graph = loader->graph;
    pl_head *head = head_at(loader, unread->row[0], err);
    if (!head)
        return false;
    int32_t count = unread->row[1];
    int32_t first_operand = (int32_t)graph->operands.count;
    int32_t *operands = graph->operands.at + first_operand;
    if (count < 0 || count > unread->values_end - unread->values ||
        !place_operands(loader, unread->values, operands, count))
        return damaged(err, "a call reads a value that does not come before it");
    if (!(head->word == PL_HEAD_CALL ? sign_call : sign_segment)(loader, head, operands, count, err) ||
        !check_indices(graph, &head->last, operands, err))
        return false;
    pl_graph_close_call(graph, loader->example, head->last.recipe, first_operand, count);
    graph->operands.count += (size_t)count;
    unread->row += 2;
    unread->values += count;
    return true;
}

/* Whether all the values are among the `known` slots, with the signature's types, and its indices are plainly in range.
 */
static inline bool are_usual(const pl_signature *signature, const int32_t *values, uint32_t count, const pl_slot *own,
                             size_t known)
{
    const int32_t *type = signature->types;
    for (uint32_t i = 0; i < count; i++, type += signature->type_stride)
        if ((uint32_t)values[i] >= known || own[values[i]].type != *type)
            return false;
    for (int32_t i = 0; i < signature->index_count; i++) {
        const pl_slot *slot = &own[values[signature->indices[i].position]];
        if (slot->source == PL_SLOT_WHOLE ? slot->data >= signature->indices[i].limit : slot->source == PL_SLOT_DATA)
            return false;
    }
    return true;
}

/* Loads calls for as long as each is like the last one with its head, which nearly all are. It calls nothing and leaves
 * all errors to load_any_call, so that it runs in registers. */
static __attribute__((noinline)) void load_usual_calls(const pl_trace_loader *loader, unread_calls *unread)
{
    pl_graph *graph = loader->graph;
    pl_slot *own = graph->slots.at + loader->first_slot;
    size_t known = graph->slots.count - loader->first_slot;
    size_t room = PL_MIN(graph->slots.capacity, (size_t)INT32_MAX) - loader->first_slot;
    int32_t *numbers = &graph->examples.at[loader->example].calls;
    int32_t call = (int32_t)graph->calls.count;
    int32_t first_call = call - *numbers;
    const int32_t *row = unread->row;
    const int32_t *values = unread->values;
    int32_t first_operand = (int32_t)graph->operands.count;
    for (; row < unread->end && is_string(loader, row[0]) && loader->head_of.at[row[0]]; row += 2, call++) {
        const pl_signature *last = &loader->head_of.at[row[0]]->last;
        uint32_t count = (uint32_t)row[1];
        size_t results = (size_t)last->result_count;
        if (count - last->least >= last->choices || count > unread->values_end - values || known + results > room ||
            !are_usual(last, values, count, own, known))
            break;
        graph->calls.at[call] = (pl_call){last->recipe,  loader->example, call - first_call,
                                          first_operand, (int32_t)count,  (int32_t)(loader->first_slot + known)};
        for (size_t i = 0; i < results; i++)
            own[known++] = (pl_slot){call, last->results[i], 0};
        values += count;
        first_operand += (int32_t)count;
    }
    *numbers = call - first_call;
    graph->calls.count = (size_t)call;
    graph->operands.count = (size_t)first_operand;
    graph->slots.count = loader->first_slot + known;
    unread->row = row;
    unread->values = values;
}

/* Makes slots of all the values, before they have been checked. */
static __attribute__((noinline)) void shift_operands(uint32_t *restrict slots, const uint32_t *restrict values,
                                                     size_t count, uint32_t first)
{
    PL_VECTOR_FOR(i, count, slots[i] = first + values[i]);
}

static bool load_calls(pl_trace_loader *loader, pl_error *err)
{
    pl_graph *graph = loader->graph;
    rows calls = loader->of[PL_TRACE_CALLS];
    rows values = loader->of[PL_TRACE_OPERANDS];
    unread_calls unread = {calls.at, (const int32_t *)calls.at + 2 * calls.count, values.at,
                           (const int32_t *)values.at + values.count};
    pl_reserve(&graph->calls, pl_graph_place(graph->calls.count + calls.count));
    pl_reserve(&graph->operands, pl_graph_place(graph->operands.count + values.count));
    pl_reserve(&graph->slots, graph->slots.count);
    shift_operands((uint32_t *)graph->operands.at + graph->operands.count, values.at, values.count,
                   (uint32_t)loader->first_slot);
    while (unread.row < unread.end) {
        if (!head_at(loader, unread.row[0], err))
            return false;
        const int32_t *before = unread.row;
        load_usual_calls(loader, &unread);
        if (unread.row == before && !load_any_call(loader, &unread, err))
            return false;
    }
    return unread.values == unread.values_end || damaged(err, "it has operands that belong to no call");
}

/* The emit's value in the graph, or -1. */
static inline int32_t emitted(pl_trace_loader *loader, pl_head_word word, int32_t content)
{
    pl_graph *graph = loader->graph;
    if (word == PL_HEAD_BOOL)
        return below(content, 2) ? content : -1;
    if (word > PL_HEAD_BOOL)
        return is_string(loader, content) ? pl_names_add(&graph->texts, string_at(loader, content)) : -1;
    int32_t slot;
    if (word < PL_HEAD_LOSS || !place_operands(loader, &content, &slot, 1))
        return -1;
    return word == PL_HEAD_OUTPUT || all_serve(graph, &slot, 1, PL_FLOAT_TYPE) ? slot : -1;
}

static bool load_emits(pl_trace_loader *loader, pl_error *err)
{
    static const pl_emit_kind kinds[PL_HEAD_COUNT] = {
        [PL_HEAD_LOSS] = PL_EMIT_LOSS, [PL_HEAD_METRIC] = PL_EMIT_METRIC, [PL_HEAD_OUTPUT] = PL_EMIT_TENSOR,
        [PL_HEAD_BOOL] = PL_EMIT_BOOL, [PL_HEAD_TEXT] = PL_EMIT_TEXT,     [PL_HEAD_JSON] = PL_EMIT_JSON};
    const int32_t *row = loader->of[PL_TRACE_EMITS].at;
    size_t left = loader->of[PL_TRACE_EMITS].count;
    for (pl_emit *emit = pl_extend(&loader->graph->emits, left); left--; row += 2) {
        const pl_head *head = head_at(loader, row[0], err);
        if (!head)
            return false;
        int32_t value = emitted(loader, head->word, row[1]);
        if (value < 0)
            return damaged(err, "a loss, metric or output is malformed");
        *emit++ = (pl_emit){loader->example, kinds[head->word], head->which, value};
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
        field.name = loader->skip_words ? 0 : pl_names_add(&graph->texts, string_at(loader, row[0]));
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

static bool find_columns(pl_trace_loader *loader, const pl_table *traces, pl_error *err)
{
    static const int64_t no_rows;
    for (int i = 0; i < PL_TRACE_COLUMN_COUNT; i++) {
        const pl_trace_column_info *info = &pl_trace_columns[i];
        const pl_column *column = pl_table_find(traces, info->name);
        loader->columns[i] = NULL;
        loader->of[i] = (rows){&no_rows, 0};
        if (info->layout == PL_RAGGED && (!column || !column->rows))
            continue;
        loader->columns[i] = pl_table_require(traces, info->name, info->dtype, info->layout, info->width, err);
        if (!loader->columns[i])
            return false;
        loader->row_bytes[i] = pl_column_row_bytes(loader->columns[i]);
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

static bool load_example(pl_trace_loader *loader, size_t example, pl_trace_info *info, pl_error *err)
{
    find_rows(loader, example);
    bool sound = check_strings(loader);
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
    loader->heads_met = 0;
    pl_fill(&loader->head_of, loader->of[PL_TRACE_STRING_ENDS].count, 0);
    return load_literals(loader, err) && load_calls(loader, err) && load_emits(loader, err) && load_inputs(loader, err);
}

bool pl_trace_load(pl_trace_loader *loader, const pl_table *traces, pl_graph *graph, pl_trace_info *infos,
                   pl_error *err)
{
    loader->graph = graph;
    if (traces->examples && !find_columns(loader, traces, err))
        return false;
    for (size_t example = 0; example < traces->examples; example++) {
        pl_trace_info unwanted;
        if (!load_example(loader, example, infos ? &infos[example] : &unwanted, err))
            return pl_graph_blame(graph, loader->example, err);
    }
    return true;
}
