#include "base/groups.h"
#include "batch/trace/format.h"
#include "batch/trace/trace.h"

#include <math.h>

/* What an example has stored already, so that a tag, a text or a whole number is stored once. */
enum { KEY_TEXT = PL_TAG_COUNT, KEY_WHOLE, KEY_KINDS };
typedef struct {
    uint64_t example; /* the last that stored it */
    int32_t number;   /* of its string or value there */
    pl_str tag;       /* spelled once for all examples */
} known;

struct pl_trace_writer {
    pl_table *traces;
    const pl_graph *graph;
    pl_column *columns[PL_TRACE_COLUMN_COUNT];
    size_t row_bytes[PL_TRACE_COLUMN_COUNT];
    pl_ints value_of; /* by slot; -1 for a literal that is not stored */
    PL_VEC(known) known[KEY_KINDS];
    pl_arena tags;
    pl_bytes spelling;
    pl_ints operands;
    uint64_t example; /* counted from 1 */
    /* Counts within the example. */
    int32_t strings, text_length, values, numbers, indices;
    bool has_generic; /* among its calls */
};
typedef pl_trace_writer writer;

/* Some of the graph's calls or emits: those listed, or else the first `count`. */
typedef struct {
    const int32_t *listed;
    size_t count;
} selection;

static size_t selected(selection some, size_t i)
{
    return some.listed ? (size_t)some.listed[i] : i;
}

static __attribute__((noinline)) void find_column(writer *w, pl_trace_column which)
{
    const pl_trace_column_info *info = &pl_trace_columns[which];
    w->columns[which] = pl_table_column(w->traces, info->name, info->dtype, info->layout,
                                        info->width > 1 ? &(pl_shape){1, {info->width}} : NULL);
    w->row_bytes[which] = pl_column_row_bytes(w->columns[which]);
}

static inline void *add_rows(writer *w, pl_trace_column which, size_t rows)
{
    if (!rows)
        return NULL;
    if (!w->columns[which])
        find_column(w, which);
    w->columns[which]->rows += rows;
    return pl_extend(&w->columns[which]->data, rows * w->row_bytes[which]);
}

static void add_bytes(writer *w, pl_trace_column which, pl_str bytes)
{
    if (bytes.length)
        memcpy(add_rows(w, which, bytes.length), bytes.at, bytes.length);
}

#define ADD_ROW(w, which, ...) memcpy(add_rows(w, which, 1), (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}))

static __attribute__((noinline)) void know_more(writer *w, int kind, int32_t which)
{
    while (w->known[kind].count <= (size_t)which)
        pl_push(&w->known[kind], (known){0});
}

/* Valid until the next call for this kind. */
static inline known *recall(writer *w, int kind, int32_t which)
{
    if (w->known[kind].count <= (size_t)which)
        know_more(w, kind, which);
    return &w->known[kind].at[which];
}

static inline int32_t note(const writer *w, known *entry, int32_t number)
{
    entry->example = w->example;
    return entry->number = number;
}

static int32_t add_string(writer *w, pl_str text)
{
    add_bytes(w, PL_TRACE_TEXT, text);
    w->text_length = pl_graph_place((size_t)w->text_length + text.length);
    ADD_ROW(w, PL_TRACE_STRING_ENDS, w->text_length);
    return w->strings++;
}

static int32_t string_of(writer *w, int32_t text)
{
    known *entry = recall(w, KEY_TEXT, text);
    return entry->example == w->example ? entry->number : note(w, entry, add_string(w, w->graph->texts.names.at[text]));
}

static void put_detail(writer *w, pl_str detail)
{
    pl_printf(&w->spelling, " %.*s", PL_STR_ARG(detail));
}

/* The vocabulary whose size an unbound model's `size` stands in for, or NULL. */
static const pl_vocab *vocab_of_size(const pl_model *model, int64_t size)
{
    pl_each(vocab, &model->vocabs)
        if (!vocab->entries && vocab->size == size)
            return vocab;
    return NULL;
}

static bool can_be_spelled(const pl_model *model, const pl_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (pl_model_size_unknown(model, shape->dim[i]) && !vocab_of_size(model, shape->dim[i]))
            return false;
    return true;
}

static void put_shape(writer *w, const pl_type *type)
{
    for (int i = 0; i < type->shape.rank; i++) {
        int64_t size = type->shape.dim[i];
        const pl_vocab *vocab = type->kind == PL_TYPE_DATA ? NULL : vocab_of_size(w->graph->registry->model, size);
        if (vocab)
            put_detail(w, pl_str_of(vocab->name));
        else
            pl_printf(&w->spelling, " %lld", (long long)size);
    }
}

static pl_tag_word call_word(const pl_recipe *recipe)
{
    if (recipe->form != PL_FORM_SEGMENT)
        return PL_TAG_CALL;
    return recipe->what == PL_SEGMENT_TOP ? PL_TAG_RANKED : PL_TAG_SEGMENT;
}

/* `which` is a literal's type, a call's recipe or an emit's name. Calls of every form come as PL_TAG_CALL. */
static pl_str spell_tag(writer *w, pl_tag_word word, int32_t which)
{
    pl_registry *registry = w->graph->registry;
    w->spelling.count = 0;
    pl_put(&w->spelling, pl_str_of(pl_tag_words[word == PL_TAG_CALL ? call_word(registry->recipes.at[which]) : word]));
    if (word == PL_TAG_ENTRY || word == PL_TAG_ENTRIES)
        put_detail(w, pl_str_of(registry->model->vocabs.at[registry->types.at[which]->vocab].name));
    if (word == PL_TAG_ZEROS || (word >= PL_TAG_LIST && word <= PL_TAG_ENTRIES))
        put_shape(w, registry->types.at[which]);
    else if (word == PL_TAG_CALL)
        put_detail(w, pl_recipe_spelling(registry, which));
    else if (word == PL_TAG_METRIC)
        put_detail(w, pl_str_of(registry->model->metrics.at[which]));
    else if (word >= PL_TAG_OUTPUT)
        put_detail(w, pl_str_of(registry->model->outputs.at[which].name));
    return pl_str_copy(&w->tags, (pl_str){w->spelling.at, w->spelling.count});
}

static __attribute__((noinline)) int32_t add_tag(writer *w, known *entry, pl_tag_word word, int32_t which)
{
    w->has_generic |= word == PL_TAG_CALL && w->graph->registry->recipes.at[which]->generic;
    if (!entry->tag.at)
        entry->tag = spell_tag(w, word, which);
    return note(w, entry, add_string(w, entry->tag));
}

static inline int32_t tag_of(writer *w, pl_tag_word word, int32_t which)
{
    known *entry = recall(w, (int)word, which);
    return entry->example == w->example ? entry->number : add_tag(w, entry, word, which);
}

static inline int32_t add_literal(writer *w, pl_tag_word word, int32_t type, int32_t content)
{
    int32_t tag = tag_of(w, word, type);
    int32_t *row = add_rows(w, PL_TRACE_LITERALS, 1);
    row[0] = tag;
    row[1] = content;
    return w->values++;
}

static int32_t add_numbers(writer *w, const pl_slot *slot, const float *values)
{
    static const pl_tag_word words[] = {[PL_TYPE_FLOAT] = PL_TAG_TENSOR,
                                        [PL_TYPE_INDEX] = PL_TAG_INDEX,
                                        [PL_TYPE_NUMBER] = PL_TAG_NUMBER,
                                        [PL_TYPE_DATA] = PL_TAG_LIST};
    const pl_type *type = w->graph->registry->types.at[slot->type];
    if (type->size)
        memcpy(add_rows(w, PL_TRACE_NUMBERS, (size_t)type->size), values, (size_t)type->size * sizeof *values);
    w->numbers += (int32_t)type->size;
    return add_literal(w, words[type->kind], slot->type, w->numbers - (int32_t)type->size);
}

static int32_t add_whole(writer *w, const pl_slot *slot)
{
    if (slot->type == PL_NUMBER_TYPE) {
        known *entry = recall(w, KEY_WHOLE, slot->data);
        return entry->example == w->example ? entry->number
                                            : note(w, entry, add_literal(w, PL_TAG_WHOLE, slot->type, slot->data));
    }
    int32_t vocab = w->graph->registry->types.at[slot->type]->vocab;
    const pl_names *entries = vocab >= 0 ? w->graph->registry->model->vocabs.at[vocab].entries : NULL;
    if (entries && (size_t)slot->data < entries->names.count)
        return add_literal(w, PL_TAG_ENTRY, slot->type, add_string(w, entries->names.at[slot->data]));
    return add_numbers(w, slot, &(float){(float)slot->data});
}

static bool names_entries(const pl_names *entries, const float *values, int64_t count)
{
    for (int64_t i = 0; entries && i < count; i++)
        if (!(values[i] >= 0 && values[i] < (float)entries->names.count))
            return false;
    return entries;
}

/* A tensor of whole numbers or of entries. */
static int32_t add_list(writer *w, const pl_slot *slot)
{
    const pl_type *type = w->graph->registry->types.at[slot->type];
    const pl_names *entries = type->vocab < 0 ? NULL : w->graph->registry->model->vocabs.at[type->vocab].entries;
    const float *values = slot->source == PL_SLOT_DATA && type->size ? w->graph->numbers.at + slot->data : NULL;
    bool named = slot->source == PL_SLOT_ENTRIES || names_entries(entries, values, type->size);
    int32_t *list = add_rows(w, PL_TRACE_INDICES, (size_t)type->size);
    for (int64_t i = 0; i < type->size; i++) {
        if (!values)
            list[i] = string_of(w, w->graph->text_lists.at[slot->data + i]);
        else if (named && entries)
            list[i] = add_string(w, entries->names.at[(size_t)values[i]]);
        else
            list[i] = fabsf(values[i]) <= PL_LARGEST_INDEX ? (int32_t)values[i] : -1;
    }
    w->indices += (int32_t)type->size;
    return add_literal(w, named ? PL_TAG_ENTRIES : PL_TAG_INDICES, slot->type, w->indices - (int32_t)type->size);
}

static int32_t store_literal(writer *w, const pl_slot *slot)
{
    const pl_registry *registry = w->graph->registry;
    if (slot->source == PL_SLOT_WHOLE)
        return add_whole(w, slot);
    if (slot->source == PL_SLOT_ENTRY)
        return add_literal(w, PL_TAG_ENTRY, slot->type, string_of(w, slot->data));
    const pl_type *type = registry->types.at[slot->type];
    if (slot->source != PL_SLOT_ZERO && type->kind == PL_TYPE_INDEX && type->shape.rank)
        return add_list(w, slot);
    if (slot->source == PL_SLOT_DATA)
        return add_numbers(w, slot, w->graph->numbers.at + slot->data);
    if (slot->type != PL_ZERO_TYPE && can_be_spelled(registry->model, &type->shape))
        return add_literal(w, PL_TAG_ZEROS, slot->type, 0);
    return add_literal(w, PL_TAG_ZERO, PL_ZERO_TYPE, 0);
}

static inline void need_slot(writer *w, int32_t slot)
{
    if (w->value_of.at[slot] < 0)
        w->value_of.at[slot] = store_literal(w, &w->graph->slots.at[slot]);
}

static void need_literals(writer *w, const pl_ints *operands, selection emits)
{
    for (size_t i = 0; i < operands->count; i++)
        need_slot(w, operands->at[i]);
    for (size_t i = 0; i < emits.count; i++)
        if (w->graph->emits.at[selected(emits, i)].kind <= PL_EMIT_TENSOR)
            need_slot(w, w->graph->emits.at[selected(emits, i)].value);
}

static inline __attribute__((always_inline)) void write_calls(writer *w, selection calls, const pl_ints *operands)
{
    int32_t *restrict row = add_rows(w, PL_TRACE_CALLS, calls.count);
    int32_t *restrict value = add_rows(w, PL_TRACE_OPERANDS, operands->count);
    const pl_call *all = w->graph->calls.at;
    w->has_generic = false;
    for (size_t i = 0; i < calls.count; i++) {
        const pl_call *call = &all[selected(calls, i)];
        *row++ = tag_of(w, PL_TAG_CALL, call->recipe);
        *row++ = call->operand_count;
    }
    const int32_t *value_of = w->value_of.at;
    for (const int32_t *slot = operands->at, *end = slot ? slot + operands->count : NULL; slot != end; slot++)
        *value++ = value_of[*slot];
    int64_t rows = 0;
    for (size_t i = 0; w->has_generic && i < calls.count; i++)
        rows += pl_call_rows(w->graph, &all[selected(calls, i)]);
    if (rows > (int64_t)calls.count)
        memcpy(add_rows(w, PL_TRACE_ROWS, 1), &rows, sizeof rows);
}

static inline __attribute__((always_inline)) void write_emits(writer *w, selection emits)
{
    static const pl_tag_word words[] = {
        [PL_EMIT_LOSS] = PL_TAG_LOSS, [PL_EMIT_METRIC] = PL_TAG_METRIC, [PL_EMIT_TENSOR] = PL_TAG_OUTPUT,
        [PL_EMIT_BOOL] = PL_TAG_BOOL, [PL_EMIT_TEXT] = PL_TAG_TEXT,     [PL_EMIT_JSON] = PL_TAG_JSON};
    int32_t *restrict row = add_rows(w, PL_TRACE_EMITS, emits.count);
    const pl_emit *all = w->graph->emits.at;
    for (size_t i = 0; i < emits.count; i++) {
        const pl_emit *emit = &all[selected(emits, i)];
        *row++ = tag_of(w, words[emit->kind], emit->kind == PL_EMIT_LOSS ? 0 : emit->name);
        if (emit->kind <= PL_EMIT_TENSOR)
            *row++ = w->value_of.at[emit->value];
        else
            *row++ = emit->kind == PL_EMIT_BOOL ? emit->value : string_of(w, emit->value);
    }
}

static void write_inputs(writer *w, selection fields, selection origins, selection slopes)
{
    int64_t inputs = 0;
    bool derived = false;
    for (size_t i = 0; i < fields.count; i++) {
        const pl_input_field *field = &w->graph->fields.at[selected(fields, i)];
        ADD_ROW(w, PL_TRACE_FIELDS, string_of(w, field->name), field->count, field->width);
        inputs += field->count;
    }
    for (size_t i = 0; i < origins.count; i++) {
        const pl_origin *run = &w->graph->origins.at[selected(origins, i)];
        if (w->value_of.at[run->slot] < 0)
            continue;
        ADD_ROW(w, PL_TRACE_ORIGINS, w->value_of.at[run->slot], run->offset, run->count, run->origin);
        derived |= run->origin - 1 + run->count > inputs;
    }
    for (size_t i = 0; derived && i < slopes.count; i++) {
        const pl_slope *run = &w->graph->slopes.at[selected(slopes, i)];
        ADD_ROW(w, PL_TRACE_DERIVED, run->number, run->source, run->count);
        memcpy(add_rows(w, PL_TRACE_SLOPES, 1), &run->slope, sizeof run->slope);
    }
}

pl_trace_writer *pl_trace_writer_new(pl_table *traces)
{
    writer *w = pl_new(writer, 1);
    w->traces = traces;
    return w;
}

void pl_trace_writer_free(pl_trace_writer *w)
{
    if (!w)
        return;
    for (int kind = 0; kind < KEY_KINDS; kind++)
        pl_release(&w->known[kind]);
    pl_release(&w->value_of);
    pl_release(&w->spelling);
    pl_release(&w->operands);
    pl_arena_free(&w->tags);
    free(w);
}

static void take_graph(writer *w, const pl_graph *graph)
{
    w->graph = graph;
    w->value_of.count = 0;
    int32_t *value_of = pl_extend(&w->value_of, graph->slots.count);
    for (size_t slot = 0; slot < graph->slots.count; slot++)
        value_of[slot] = -(graph->slots.at[slot].source < 0);
}

static void start_example(writer *w, const pl_trace_info *info)
{
    w->example++;
    w->strings = w->text_length = w->values = w->numbers = w->indices = 0;
    memcpy(add_rows(w, PL_TRACE_IDS, 1), &info->id, sizeof info->id);
    memcpy(add_rows(w, PL_TRACE_LINES, 1), &info->line, sizeof info->line);
    add_string(w, info->file);
    add_bytes(w, PL_TRACE_PACKED, info->packed);
    add_bytes(w, PL_TRACE_KEPT, info->kept);
}

/* Stores the literals that are read, and numbers the results after them. Vocabularies count every entry, also those
 * that no call reads. */
static void number_all_values(writer *w, const pl_graph *graph)
{
    w->graph = graph;
    pl_fill(&w->value_of, graph->slots.count, 0);
    int32_t *restrict value_of = w->value_of.at;
    const pl_slot *slots = graph->slots.at;
    for (size_t i = 0, count = graph->operands.count; i < count; i++)
        value_of[graph->operands.at[i]] = 1;
    pl_each(emit, &graph->emits)
        if (emit->kind <= PL_EMIT_TENSOR)
            value_of[emit->value] = 1;
    w->operands.count = 0;
    int32_t *restrict literals = pl_extend(&w->operands, graph->slots.count);
    size_t count = 0;
    for (size_t slot = 0; slot < w->value_of.count; slot++) {
        literals[count] = (int32_t)slot;
        count += slots[slot].source < 0;
    }
    for (size_t i = 0; i < count; i++) {
        const pl_slot *slot = &slots[literals[i]];
        value_of[literals[i]] = value_of[literals[i]] || slot->source <= PL_SLOT_ENTRY ? store_literal(w, slot) : -1;
    }
    int32_t next = w->values;
    for (size_t i = 0, slot = 0; i <= count; i++, slot++)
        for (size_t end = i < count ? (size_t)literals[i] : w->value_of.count; slot < end; slot++)
            value_of[slot] = next++;
}

void pl_trace_write(pl_trace_writer *w, const pl_trace_info *info, const pl_graph *graph)
{
    start_example(w, info);
    if (graph) {
        selection emits = {NULL, graph->emits.count};
        number_all_values(w, graph);
        write_calls(w, (selection){NULL, graph->calls.count}, &graph->operands);
        write_emits(w, emits);
        write_inputs(w, (selection){NULL, graph->fields.count}, (selection){NULL, graph->origins.count},
                     (selection){NULL, graph->slopes.count});
    }
    pl_table_end_example(w->traces);
}

static void write_listed(writer *w, selection calls, selection emits)
{
    const pl_graph *graph = w->graph;
    w->operands.count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        const pl_call *call = &graph->calls.at[calls.listed[i]];
        pl_append(&w->operands, graph->operands.at + call->first_operand, (size_t)call->operand_count);
    }
    need_literals(w, &w->operands, emits);
    for (size_t i = 0; i < calls.count; i++) {
        const pl_call *call = &graph->calls.at[calls.listed[i]];
        int32_t results = pl_call_results(graph, call);
        for (int32_t k = 0; k < results; k++)
            w->value_of.at[call->first_result + k] = w->values++;
    }
    write_calls(w, calls, &w->operands);
    write_emits(w, emits);
}

/* The next example may read the same literals. */
static void forget_listed(writer *w, selection emits)
{
    pl_each(slot, &w->operands)
        w->value_of.at[*slot] = -(w->graph->slots.at[*slot].source < 0);
    for (size_t i = 0; i < emits.count; i++) {
        const pl_emit *emit = &w->graph->emits.at[emits.listed[i]];
        if (emit->kind <= PL_EMIT_TENSOR)
            w->value_of.at[emit->value] = -(w->graph->slots.at[emit->value].source < 0);
    }
}

/* Groups one of the graph's arrays by its items' examples. */
#define by_example(graph, items)                                            \
    ({                                                                      \
        pl_ints keys_ = {0};                                                \
        pl_groups groups_ = {0};                                            \
        pl_each(item_, &(graph)->items)                                     \
            pl_push(&keys_, item_->example);                                \
        pl_group(&groups_, keys_.at, keys_.count, (graph)->examples.count); \
        pl_release(&keys_);                                                 \
        groups_;                                                            \
    })

static selection group_of(const pl_groups *groups, size_t example)
{
    return (selection){groups->order.at + groups->starts.at[example], pl_group_size(groups, example)};
}

void pl_trace_write_ran(pl_table *traces, const pl_trace_info *infos, const pl_graph *graph, const int32_t *steps)
{
    writer *w = pl_trace_writer_new(traces);
    take_graph(w, graph);
    pl_groups calls = by_example(graph, calls);
    pl_groups emits = by_example(graph, emits);
    pl_groups fields = by_example(graph, fields);
    pl_groups origins = by_example(graph, origins);
    pl_groups slopes = by_example(graph, slopes);
    pl_column *step_column = steps ? pl_table_column(traces, "steps", PL_I32, PL_RAGGED, NULL) : NULL;
    for (size_t example = 0; example < graph->examples.count; example++) {
        selection own_calls = group_of(&calls, example);
        selection own_emits = group_of(&emits, example);
        start_example(w, &infos[example]);
        write_listed(w, own_calls, own_emits);
        write_inputs(w, group_of(&fields, example), group_of(&origins, example), group_of(&slopes, example));
        forget_listed(w, own_emits);
        for (size_t i = 0; graph->examples.at[example].unnumbered && i < own_calls.count; i++)
            *(int32_t *)add_rows(w, PL_TRACE_CALL_NUMBERS, 1) = graph->calls.at[own_calls.listed[i]].number;
        for (size_t i = 0; steps && i < own_calls.count; i++)
            pl_column_append(step_column, &steps[own_calls.listed[i]], 1);
        pl_table_end_example(traces);
    }
    pl_groups_free(&calls);
    pl_groups_free(&emits);
    pl_groups_free(&fields);
    pl_groups_free(&origins);
    pl_groups_free(&slopes);
    pl_trace_writer_free(w);
}
