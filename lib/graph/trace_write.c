#include "base/hash.h"
#include "graph/format.h"
#include "graph/groups.h"
#include "graph/trace.h"

/* What an example has stored already, so that a head, a text or a whole number is stored once. */
enum { KEY_TEXT = PL_HEAD_COUNT, KEY_WHOLE, FIRST_KEYS = 128 };
typedef struct {
    uint64_t key; /* 0 where empty */
    int32_t number;
} known;

typedef struct {
    pl_table *traces;
    const pl_graph *graph;
    pl_column *columns[PL_TRACE_COLUMN_COUNT];
    size_t row_bytes[PL_TRACE_COLUMN_COUNT];
    int32_t *value_of; /* by slot, or -1 */
    PL_VEC(known) known;
    /* Counts within the example. */
    size_t keys;
    int32_t strings, text_length, values, numbers;
} writer;

/* Some of the graph's calls or emits: those listed, or else the first `count`. */
typedef struct {
    const int32_t *listed;
    size_t count;
} selection;

static size_t selected(selection some, size_t i)
{
    return some.listed ? (size_t)some.listed[i] : i;
}

static void find_column(writer *w, pl_trace_column which)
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

static inline known *probe(const writer *w, uint64_t key)
{
    for (size_t i = pl_hash_step(0, key);; i++) {
        known *place = &w->known.at[i & (w->known.count - 1)];
        if (place->key == key || !place->key)
            return place;
    }
}

static void grow_known(writer *w)
{
    __typeof__(w->known) old = w->known;
    w->known = (__typeof__(old)){0};
    pl_fill(&w->known, 2 * old.count, 0);
    pl_each(entry, &old)
        if (entry->key)
            *probe(w, entry->key) = *entry;
    pl_release(&old);
}

/* The number stored for this key, which is -1 for the caller to replace if the key is new. Valid until the next call.
 */
static inline int32_t *recall(writer *w, int kind, int32_t which)
{
    uint64_t key = (uint64_t)(kind + 1) << 32 | (uint32_t)which;
    known *place = probe(w, key);
    if (place->key)
        return &place->number;
    if (2 * ++w->keys > w->known.count) {
        grow_known(w);
        place = probe(w, key);
    }
    *place = (known){key, -1};
    return &place->number;
}

static void put_text(writer *w, pl_str text)
{
    add_bytes(w, PL_TRACE_TEXT, text);
    w->text_length = pl_graph_place((size_t)w->text_length + text.length);
}

static int32_t end_string(writer *w)
{
    ADD_ROW(w, PL_TRACE_STRING_ENDS, w->text_length);
    return w->strings++;
}

static int32_t add_string(writer *w, pl_str text)
{
    put_text(w, text);
    return end_string(w);
}

static int32_t string_of(writer *w, int32_t text)
{
    int32_t *string = recall(w, KEY_TEXT, text);
    return *string >= 0 ? *string : (*string = add_string(w, w->graph->texts.names.at[text]));
}

static void put_detail(writer *w, pl_str detail)
{
    put_text(w, pl_str_of(" "));
    put_text(w, detail);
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
        const pl_vocab *vocab = type->kind == PL_TYPE_DATA ? NULL : vocab_of_size(w->graph->book->model, size);
        char digits[24];
        size_t start = sizeof digits;
        do
            digits[--start] = (char)('0' + size % 10);
        while (size /= 10);
        put_detail(w, vocab ? pl_str_of(vocab->name) : (pl_str){digits + start, sizeof digits - start});
    }
}

/* `which` is a literal's type, a call's recipe or an emit's name. */
static int32_t add_head(writer *w, pl_head_word word, int32_t which)
{
    pl_book *book = w->graph->book;
    put_text(w, pl_str_of(pl_head_words[word]));
    if (word == PL_HEAD_ENTRY)
        put_detail(w, pl_str_of(book->model->vocabs.at[book->types.at[which]->vocab].name));
    else if (word == PL_HEAD_ZEROS || word == PL_HEAD_LIST || word == PL_HEAD_TENSOR)
        put_shape(w, book->types.at[which]);
    else if (word >= PL_HEAD_CALL && word <= PL_HEAD_RANKED)
        put_detail(w, pl_recipe_spelling(book, which));
    else if (word == PL_HEAD_METRIC)
        put_detail(w, pl_str_of(book->model->metrics.at[which]));
    else if (word >= PL_HEAD_OUTPUT)
        put_detail(w, pl_str_of(book->model->outputs.at[which].name));
    return end_string(w);
}

static inline int32_t head_of(writer *w, pl_head_word word, int32_t which)
{
    int32_t *string = recall(w, (int)word, which);
    return *string >= 0 ? *string : (*string = add_head(w, word, which));
}

static int32_t add_literal(writer *w, pl_head_word word, int32_t type, int32_t content)
{
    int32_t head = head_of(w, word, type);
    ADD_ROW(w, PL_TRACE_LITERALS, head, content);
    return w->values++;
}

static int32_t add_numbers(writer *w, const pl_slot *slot, const float *values)
{
    static const pl_head_word words[] = {[PL_TYPE_FLOAT] = PL_HEAD_TENSOR,
                                         [PL_TYPE_INDEX] = PL_HEAD_INDEX,
                                         [PL_TYPE_NUMBER] = PL_HEAD_NUMBER,
                                         [PL_TYPE_DATA] = PL_HEAD_LIST};
    const pl_type *type = w->graph->book->types.at[slot->type];
    if (type->size)
        memcpy(add_rows(w, PL_TRACE_NUMBERS, (size_t)type->size), values, (size_t)type->size * sizeof *values);
    w->numbers += (int32_t)type->size;
    return add_literal(w, words[type->kind], slot->type, w->numbers - (int32_t)type->size);
}

static int32_t add_whole(writer *w, const pl_slot *slot)
{
    if (slot->type == PL_NUMBER_TYPE) {
        int32_t value = *recall(w, KEY_WHOLE, slot->data);
        if (value < 0) {
            value = add_literal(w, PL_HEAD_WHOLE, slot->type, slot->data);
            *recall(w, KEY_WHOLE, slot->data) = value;
        }
        return value;
    }
    int32_t vocab = w->graph->book->types.at[slot->type]->vocab;
    const pl_names *entries = vocab >= 0 ? w->graph->book->model->vocabs.at[vocab].entries : NULL;
    if (entries && (size_t)slot->data < entries->names.count)
        return add_literal(w, PL_HEAD_ENTRY, slot->type, add_string(w, entries->names.at[slot->data]));
    return add_numbers(w, slot, &(float){(float)slot->data});
}

static int32_t store_literal(writer *w, const pl_slot *slot)
{
    const pl_book *book = w->graph->book;
    if (slot->source == PL_SLOT_WHOLE)
        return add_whole(w, slot);
    if (slot->source == PL_SLOT_ENTRY)
        return add_literal(w, PL_HEAD_ENTRY, slot->type, string_of(w, slot->data));
    if (slot->source == PL_SLOT_DATA)
        return add_numbers(w, slot, w->graph->numbers.at + slot->data);
    if (slot->type != PL_ZERO_TYPE && can_be_spelled(book->model, &book->types.at[slot->type]->shape))
        return add_literal(w, PL_HEAD_ZEROS, slot->type, 0);
    return add_literal(w, PL_HEAD_ZERO, PL_ZERO_TYPE, 0);
}

static inline void need_slot(writer *w, int32_t slot)
{
    if (w->graph->slots.at[slot].source < 0 && w->value_of[slot] < 0)
        w->value_of[slot] = store_literal(w, &w->graph->slots.at[slot]);
}

static inline void forget_slot(writer *w, int32_t slot)
{
    w->value_of[slot] = -1;
}

static inline void visit_read_slots(writer *w, selection calls, selection emits, void (*visit)(writer *, int32_t))
{
    const pl_graph *graph = w->graph;
    for (size_t i = 0; i < calls.count; i++) {
        const pl_call *call = &graph->calls.at[selected(calls, i)];
        for (int32_t k = 0; k < call->operand_count; k++)
            visit(w, graph->operands.at[call->first_operand + k]);
    }
    for (size_t i = 0; i < emits.count; i++)
        if (graph->emits.at[selected(emits, i)].kind <= PL_EMIT_TENSOR)
            visit(w, graph->emits.at[selected(emits, i)].value);
}

static pl_head_word call_word(const pl_recipe *recipe)
{
    if (recipe->form != PL_FORM_SEGMENT)
        return PL_HEAD_CALL;
    return recipe->what == PL_SEGMENT_TOP ? PL_HEAD_RANKED : PL_HEAD_SEGMENT;
}

static void write_calls(writer *w, selection calls)
{
    const pl_graph *graph = w->graph;
    size_t operand_count = 0;
    for (size_t i = 0; i < calls.count; i++)
        operand_count += (size_t)graph->calls.at[selected(calls, i)].operand_count;
    int32_t *row = add_rows(w, PL_TRACE_CALLS, calls.count);
    int32_t *operand = add_rows(w, PL_TRACE_OPERANDS, operand_count);
    /* Copied, since the compiler must take any number that is stored to be one of them. */
    int32_t *value_of = w->value_of;
    int32_t values = w->values;
    for (size_t i = 0; i < calls.count; i++) {
        const pl_call call = graph->calls.at[selected(calls, i)];
        const pl_recipe *recipe = graph->book->recipes.at[call.recipe];
        *row++ = head_of(w, call_word(recipe), call.recipe);
        *row++ = call.operand_count;
        for (int32_t k = 0; operand && k < call.operand_count; k++)
            *operand++ = value_of[graph->operands.at[call.first_operand + k]];
        int32_t results = pl_call_result_count(recipe, call.operand_count, graph->book);
        for (int32_t k = 0; k < results; k++)
            value_of[call.first_result + k] = values++;
    }
    w->values = values;
}

static void write_emits(writer *w, selection emits)
{
    static const pl_head_word words[] = {
        [PL_EMIT_LOSS] = PL_HEAD_LOSS, [PL_EMIT_METRIC] = PL_HEAD_METRIC, [PL_EMIT_TENSOR] = PL_HEAD_OUTPUT,
        [PL_EMIT_BOOL] = PL_HEAD_BOOL, [PL_EMIT_TEXT] = PL_HEAD_TEXT,     [PL_EMIT_JSON] = PL_HEAD_JSON};
    int32_t *row = add_rows(w, PL_TRACE_EMITS, emits.count);
    for (size_t i = 0; i < emits.count; i++) {
        const pl_emit *emit = &w->graph->emits.at[selected(emits, i)];
        *row++ = head_of(w, words[emit->kind], emit->kind == PL_EMIT_LOSS ? 0 : emit->name);
        if (emit->kind <= PL_EMIT_TENSOR)
            *row++ = w->value_of[emit->value];
        else
            *row++ = emit->kind == PL_EMIT_BOOL ? emit->value : string_of(w, emit->value);
    }
}

static void write_work(writer *w, selection calls, selection emits)
{
    visit_read_slots(w, calls, emits, need_slot);
    write_calls(w, calls);
    write_emits(w, emits);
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
        if (w->value_of[run->slot] < 0)
            continue;
        ADD_ROW(w, PL_TRACE_ORIGINS, w->value_of[run->slot], run->offset, run->count, run->origin);
        derived |= run->origin - 1 + run->count > inputs;
    }
    for (size_t i = 0; derived && i < slopes.count; i++) {
        const pl_slope *run = &w->graph->slopes.at[selected(slopes, i)];
        ADD_ROW(w, PL_TRACE_DERIVED, run->number, run->source, run->count);
        memcpy(add_rows(w, PL_TRACE_SLOPES, 1), &run->slope, sizeof run->slope);
    }
}

static writer open_writer(pl_table *traces, const pl_graph *graph)
{
    pl_ints values = {0};
    pl_fill(&values, graph ? graph->slots.count : 0, 0xff);
    return (writer){.traces = traces, .graph = graph, .value_of = values.at};
}

static void close_writer(writer *w)
{
    free(w->value_of);
    pl_release(&w->known);
}

static void start_example(writer *w, const pl_trace_info *info)
{
    pl_fill(&w->known, FIRST_KEYS, 0);
    w->keys = 0;
    w->strings = w->text_length = w->values = w->numbers = 0;
    memcpy(add_rows(w, PL_TRACE_IDS, 1), &info->id, sizeof info->id);
    memcpy(add_rows(w, PL_TRACE_LINES, 1), &info->line, sizeof info->line);
    add_string(w, info->file);
    add_bytes(w, PL_TRACE_PACKED, info->packed);
    add_bytes(w, PL_TRACE_KEPT, info->kept);
}

void pl_trace_write(pl_table *traces, const pl_trace_info *info, const pl_graph *graph)
{
    writer w = open_writer(traces, graph);
    start_example(&w, info);
    if (graph) {
        /* Vocabularies count every entry, also those that no call reads. */
        for (size_t slot = 0; slot < graph->slots.count; slot++)
            if (graph->slots.at[slot].source == PL_SLOT_ENTRY)
                need_slot(&w, (int32_t)slot);
        write_work(&w, (selection){NULL, graph->calls.count}, (selection){NULL, graph->emits.count});
        write_inputs(&w, (selection){NULL, graph->fields.count}, (selection){NULL, graph->origins.count},
                     (selection){NULL, graph->slopes.count});
    }
    pl_table_end_example(traces);
    close_writer(&w);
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
    writer w = open_writer(traces, graph);
    pl_groups calls = by_example(graph, calls);
    pl_groups emits = by_example(graph, emits);
    pl_groups fields = by_example(graph, fields);
    pl_groups origins = by_example(graph, origins);
    pl_groups slopes = by_example(graph, slopes);
    pl_column *step_column = steps ? pl_table_column(traces, "steps", PL_I32, PL_RAGGED, NULL) : NULL;
    for (size_t example = 0; example < graph->examples.count; example++) {
        selection own_calls = group_of(&calls, example);
        selection own_emits = group_of(&emits, example);
        start_example(&w, &infos[example]);
        write_work(&w, own_calls, own_emits);
        write_inputs(&w, group_of(&fields, example), group_of(&origins, example), group_of(&slopes, example));
        visit_read_slots(&w, own_calls, own_emits, forget_slot); /* another example may read the same literal */
        for (size_t i = 0; steps && i < own_calls.count; i++)
            pl_column_append(step_column, &steps[own_calls.listed[i]], 1);
        pl_table_end_example(traces);
    }
    pl_groups_free(&calls);
    pl_groups_free(&emits);
    pl_groups_free(&fields);
    pl_groups_free(&origins);
    pl_groups_free(&slopes);
    close_writer(&w);
}
