/* Graphs built by hand, stored as traces, and loaded again whole or damaged. */
#include "batch/trace/trace.h"
#include "check.h"

static const char model_text[] = "vocab words\n"
                                 "vocab tags closed\n"
                                 "param embed[words, 3]\n"
                                 "param out[tags, 3]\n"
                                 "cell look(word: words, x: [3]) { return embed[word] + x }\n"
                                 "cell pick(h: [3], k: int, scale: []) { return h[k] * scale }\n"
                                 "cell judge(h: [3], bias: [tags], tag: tags) {\n"
                                 "    return cross_entropy(out @ h + bias, tag)\n"
                                 "}\n"
                                 "def main(example) {\n"
                                 "    output said = 1\n"
                                 "    metric cost = 1\n"
                                 "}\n";
enum { WORDS, TAGS };
enum { LOOK, PICK, JUDGE };

static pl_error err;
static pl_names vocabs[2];
static pl_graph unbound, bound;

static void open_graph(pl_graph *graph, bool bind)
{
    pl_source source = {0};
    REQUIRE(pl_source_from_text(&source, "test.pleat", model_text, &err), err);
    pl_model *model = pl_model_load(&source, &err);
    REQUIRE(model && (!bind || pl_model_bind(model, vocabs, &err)), err);
    *graph = (pl_graph){.registry = pl_registry_new(model, &err)};
    REQUIRE(graph->registry, err);
    pl_source_free(&source);
}

static void close_graph(pl_graph *graph)
{
    pl_model *model = (pl_model *)graph->registry->model;
    pl_registry_free(graph->registry);
    pl_model_free(model);
    pl_graph_free(graph);
}

static int32_t vector_type(pl_graph *graph, pl_type_kind kind, int64_t size)
{
    return pl_registry_type(graph->registry, kind, &(pl_shape){1, {size}}, -1);
}

static int32_t call(pl_graph *graph, int32_t example, pl_form form, int32_t what, const int32_t *operands, int count)
{
    int32_t parts[3];
    int part_count = form == PL_FORM_SEGMENT ? 1 : count;
    for (int i = 0; i < part_count; i++)
        parts[i] = pl_recipe_operand(graph->registry, graph->slots.at[operands[i]].type);
    int32_t recipe = pl_recipe_make(graph->registry, form, what, parts, part_count, (pl_span){0, 11, 5}, &err);
    REQUIRE(recipe >= 0, err);
    return pl_graph_call(graph, example, recipe, operands, count, &err);
}

static int32_t entry(pl_graph *graph, int32_t vocab, const char *text)
{
    return pl_graph_entry(graph, vocab, pl_str_of(text), &err);
}

/* Five calls, which between them take every kind of literal. */
static void build(pl_graph *graph, const char *word, const char *tag)
{
    int32_t e = pl_graph_example_add(graph, 7, pl_str_of("data.txt"), 12);
    pl_push(&graph->fields, (pl_input_field){e, pl_names_add(&graph->texts, pl_str_of("x")), 6, 3});
    int32_t x =
        pl_graph_data(graph, e, vector_type(graph, PL_TYPE_DATA, 3), (float[]){0.5f, -1, 2}, (uint32_t[]){4, 5, 1});
    int32_t zero = pl_graph_zero(graph, PL_ZERO_TYPE);
    int32_t a = call(graph, e, PL_FORM_CELL, LOOK, (int32_t[]){entry(graph, WORDS, word), x}, 2);
    int32_t b = call(graph, e, PL_FORM_CELL, LOOK, (int32_t[]){entry(graph, WORDS, "the"), zero}, 2);
    int32_t sum = call(graph, e, PL_FORM_SEGMENT, PL_SEGMENT_SUM, (int32_t[]){a, zero, b}, 3);
    int32_t two = pl_graph_number(graph, e, 2, 6);
    int32_t picked = call(graph, e, PL_FORM_CELL, PICK, (int32_t[]){sum, two, two}, 3);
    int32_t bias =
        pl_graph_zero(graph, vector_type(graph, PL_TYPE_FLOAT, graph->registry->model->vocabs.at[TAGS].size));
    int32_t cost = call(graph, e, PL_FORM_CELL, JUDGE, (int32_t[]){sum, bias, entry(graph, TAGS, tag)}, 3);
    entry(graph, WORDS, "collected");
    pl_push(&graph->emits, (pl_emit){e, PL_EMIT_LOSS, 0, cost});
    pl_push(&graph->emits, (pl_emit){e, PL_EMIT_METRIC, 0, picked});
    pl_push(&graph->emits, (pl_emit){e, PL_EMIT_TEXT, 0, pl_names_add(&graph->texts, (pl_str){"a\0b", 3})});
}

static void store(pl_table *traces, const char *word, const char *tag)
{
    pl_graph_clear(&unbound);
    pl_table_clear(traces);
    build(&unbound, word, tag);
    pl_trace_writer *writer = pl_trace_writer_new(traces);
    pl_trace_write(writer, &(pl_trace_info){7, pl_str_of("data.txt"), 12, {0}, pl_str_of("{}")}, &unbound);
    pl_trace_writer_free(writer);
}

static bool load(const pl_table *traces, pl_graph *graph, pl_trace_info *infos, bool keep_ran)
{
    pl_trace_loader *loader = pl_trace_loader_new(graph->registry);
    if (keep_ran)
        pl_trace_loader_keep_ran(loader);
    pl_graph_clear(graph);
    bool ok = pl_trace_load(loader, traces, graph, infos, &err);
    pl_trace_loader_free(loader);
    return ok;
}

static pl_slot operand(const pl_graph *graph, int32_t number, int32_t position)
{
    return graph->slots.at[graph->operands.at[graph->calls.at[number].first_operand + position]];
}

static bool is_whole(pl_slot slot, int32_t value)
{
    return slot.source == PL_SLOT_WHOLE && slot.data == value;
}

static void test_round_trip(pl_table *traces)
{
    pl_trace_info info;
    store(traces, "cat", "noun");
    REQUIRE(load(traces, &bound, &info, false), err);
    CHECK(info.id == 7 && info.line == 12 && pl_str_is(info.file, "data.txt") && pl_str_is(info.kept, "{}"));
    CHECK(bound.calls.count == 5 && bound.calls.at[4].number == 4 && !info.packed.length);
    CHECK(bound.calls.at[0].recipe == bound.calls.at[1].recipe);
    CHECK(is_whole(operand(&bound, 0, 0), 2) && is_whole(operand(&bound, 1, 0), 1));
    CHECK(bound.numbers.at[operand(&bound, 0, 1).data + 1] == -1);
    CHECK(operand(&bound, 2, 0).source == 0 && operand(&bound, 2, 1).source == PL_SLOT_ZERO);
    CHECK(is_whole(operand(&bound, 3, 1), 2) && operand(&bound, 3, 2).source == PL_SLOT_DATA);
    CHECK(bound.registry->types.at[operand(&bound, 4, 1).type]->size == 2 && is_whole(operand(&bound, 4, 2), 1));
    CHECK(bound.emits.count == 3 && bound.slots.at[bound.emits.at[0].value].source == 4);
    CHECK(pl_str_equal(bound.texts.names.at[bound.emits.at[2].value], (pl_str){"a\0b", 3}));
    CHECK(bound.fields.count == 1 && bound.fields.at[0].count == 6 && bound.fields.at[0].width == 3);
    const pl_origin *runs = bound.origins.at;
    CHECK(bound.origins.count == 3 && runs[0].count == 2 && runs[0].origin == 4 && runs[1].offset == 2);
    CHECK(runs[2].origin == 6 && bound.numbers.at[bound.slots.at[runs[2].slot].data] == 2);

    REQUIRE(load(traces, &unbound, NULL, false), err);
    int entries = 0;
    pl_each(slot, &unbound.slots)
        entries += slot->source == PL_SLOT_ENTRY;
    CHECK(entries == 4 && pl_names_find(&unbound.texts, pl_str_of("collected")) >= 0);
}

static void test_unknown_strings(pl_table *traces)
{
    store(traces, "dog", "noun");
    CHECK(load(traces, &bound, NULL, false) && is_whole(operand(&bound, 0, 0), 0));
    store(traces, "cat", "adverb");
    CHECK(!load(traces, &bound, NULL, false));
    CHECK_CONTAINS(err.text, "data.txt:12: 'adverb' is not in the closed vocabulary tags");
}

static void test_indices(void)
{
    pl_graph_clear(&bound);
    pl_graph_example_add(&bound, 0, pl_str_of(""), 0);
    int32_t zero = pl_graph_zero(&bound, PL_ZERO_TYPE);
    const double wrong[] = {3, -1, 5000, 0.5, 1e30};
    for (size_t i = 0; i < PL_COUNT(wrong); i++) {
        int32_t index = pl_graph_number(&bound, 0, wrong[i], 0);
        CHECK(call(&bound, 0, PL_FORM_CELL, PICK, (int32_t[]){zero, index, zero}, 3) < 0);
        CHECK_CONTAINS(err.text, i < 3 ? "out of range" : "whole number");
    }
    CHECK(!bound.calls.count && !bound.operands.count);
}

static void test_what_ran(pl_table *traces)
{
    pl_graph_clear(&bound);
    pl_table_clear(traces);
    build(&bound, "cat", "noun");
    build(&bound, "dog", "verb");
    const int32_t *shared = bound.operands.at + bound.calls.at[5].first_operand; /* literals of the other example */
    call(&bound, 0, PL_FORM_CELL, LOOK, (int32_t[]){shared[0], shared[1]}, 2);
    pl_trace_info infos[] = {{.id = 3, .packed = pl_str_of("bytes")}, {.id = 4}};
    pl_trace_write_ran(traces, infos, &bound, (int32_t[]){0, 0, 1, 2, 3, 0, 0, 1, 2, 3, 4});
    size_t count;
    const int32_t *steps = pl_column_rows(pl_table_find(traces, "steps"), 0, &count);
    CHECK(count == 6 && steps[4] == 3 && steps[5] == 4);

    REQUIRE(load(traces, &bound, infos, false), err);
    CHECK(bound.examples.at[0].calls == 0 && bound.examples.at[1].calls == 5 && pl_str_is(infos[0].packed, "bytes"));
    REQUIRE(load(traces, &bound, infos, true), err);
    CHECK(bound.examples.at[0].calls == 6 && is_whole(operand(&bound, 0, 0), 2) && is_whole(operand(&bound, 5, 0), 0));
}

/* What an engine relies on to stay inside its memory. */
static bool is_sound(const pl_graph *graph)
{
    bool sound = true;
    pl_each(slot, &graph->slots)
        if (slot->source == PL_SLOT_DATA)
            sound &= slot->data + graph->registry->types.at[slot->type]->size <= (int64_t)graph->numbers.count;
    pl_each(each, &graph->calls) {
        const pl_recipe *recipe = graph->registry->recipes.at[each->recipe];
        sound &= recipe->form == PL_FORM_SEGMENT || each->operand_count == recipe->operand_count;
        for (int32_t i = 0; sound && i < each->operand_count; i++) {
            int32_t slot = graph->operands.at[each->first_operand + i];
            const pl_operand_rule *rule = &recipe->operands[recipe->form == PL_FORM_SEGMENT ? 0 : i];
            pl_slot read = graph->slots.at[slot];
            sound &=
                slot < each->first_result && (read.source != PL_SLOT_WHOLE || !rule->limit || read.data < rule->limit);
            sound &= read.type == PL_ZERO_TYPE ||
                     pl_slot_type(graph, slot)->size == graph->registry->types.at[rule->type]->size;
        }
    }
    pl_each(emit, &graph->emits)
        sound &= (size_t)emit->value < (emit->kind <= PL_EMIT_TENSOR ? graph->slots.count : graph->texts.names.count);
    pl_each(run, &graph->origins)
        sound &= run->offset + run->count <= pl_slot_type(graph, run->slot)->size && run->origin > 0;
    return sound;
}

static void test_damage(pl_table *traces)
{
    static const int32_t values[] = {0,  1,  2,  3,  4,  5,  6,   7,   8,   9,  10,        11,       12,
                                     13, 14, 15, 16, 17, 18, ' ', '(', '9', -1, INT32_MAX, INT32_MIN};
    store(traces, "cat", "noun");
    int refused = 0;
    pl_each(place, &traces->columns) {
        size_t size = (*place)->dtype == PL_U8 ? 1 : sizeof(int32_t);
        for (size_t at = 0; at < (*place)->data.count; at += size) {
            char *word = (*place)->data.at + at;
            int32_t old;
            memcpy(&old, word, size);
            for (size_t i = 0; i < PL_COUNT(values); i++) {
                memcpy(word, &values[i], size);
                bool loaded = load(traces, &bound, NULL, false);
                CHECK_MESSAGE(!loaded || is_sound(&bound), "%s, byte %zu, value %d", (*place)->name, at, values[i]);
                refused += !loaded;
            }
            memcpy(word, &old, size);
        }
    }
    CHECK(refused > 1000 && load(traces, &bound, NULL, false));
}

int main(void)
{
    const char *strings[][3] = {{"<unk>", "the", "cat"}, {"verb", "noun", "noun"}};
    for (int vocab = WORDS; vocab <= TAGS; vocab++)
        for (int i = 0; i < 3; i++)
            pl_names_add(&vocabs[vocab], pl_str_of(strings[vocab][i]));
    open_graph(&unbound, false);
    open_graph(&bound, true);
    pl_table traces = {0};
    test_round_trip(&traces);
    test_unknown_strings(&traces);
    test_indices();
    test_what_ran(&traces);
    test_damage(&traces);
    pl_table_free(&traces);
    close_graph(&unbound);
    close_graph(&bound);
    pl_names_free(&vocabs[WORDS]);
    pl_names_free(&vocabs[TAGS]);
    return check_status();
}
