/* The parsers of what users write or download. */
#include "base/json.h"
#include "fuzz.h"
#include "io/read/reader.h"
#include "io/write/write.h"
#include "model/exchange/safetensors.h"
#include "model/exchange/vectors.h"
#include "pleat.h"

#include <sys/stat.h>

/* A model that loads is also trained on one example. */
bool fuzz_model(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    const pleat_vocab vocabs[] = {{"words", (const char *[]){"a", "b", NULL}}, {0}};
    pleat_error error;
    pleat_model *model = pleat_create(
        &(pleat_source){.text = input.at, .vocabs = strstr(input.at, "vocab words") ? vocabs : NULL}, NULL, &error);
    if (!model)
        return pl_fail(err, "%s", error.text);
    const char *example = "{\"k\": 1, \"words\": [\"a\", \"c\", \"a\"], \"x\": [0.5, -1], \"halve\": true}";
    bool ok = (pleat_run(model, PLEAT_TRAIN, "jsonl", example) >= 0 && pleat_json(model) && pleat_update(model)) ||
              pl_fail(err, "%s", pleat_message(model));
    pleat_free(model);
    return ok;
}

/* Whatever can be read must also survive packing. */
static void repack(pl_value value, pl_arena *arena)
{
    pl_bytes packed = {0}, before = {0}, after = {0};
    pl_error err;
    pl_value_put_json(&before, value);
    pl_value_pack(&packed, value);
    if (!pl_value_unpack((pl_str){packed.at, packed.count}, arena, &value, &err))
        abort();
    pl_value_put_json(&after, value);
    if (before.count != after.count || memcmp(before.at, after.at, before.count) != 0)
        abort();
    pl_release(&packed);
    pl_release(&before);
    pl_release(&after);
}

static bool read_examples(const pl_reader_options *options, pl_error *err)
{
    pl_reader *reader = pl_reader_open(options, err);
    pl_arena arena = {0};
    pl_read_status status = reader ? PL_READ_BAD : PL_READ_FAILED;
    for (pl_example example; status == PL_READ_EXAMPLE || status == PL_READ_BAD; pl_arena_reset(&arena))
        if ((status = pl_reader_next(reader, &arena, &example, err)) == PL_READ_EXAMPLE)
            repack(example.value, &arena);
    pl_arena_free(&arena);
    pl_reader_free(reader);
    return status == PL_READ_END;
}

/* For a format of several files, a form feed ends each. */
static pl_str next_file(pl_str *rest)
{
    const char *end = memchr(rest->at, '\f', rest->length);
    pl_str file = {rest->at, end ? (size_t)(end - rest->at) : rest->length};
    *rest = (pl_str){rest->at + file.length + !!end, rest->length - file.length - !!end};
    return file;
}

bool fuzz_reader(const char *variant, pl_str input, pl_error *err)
{
    bool parents = !strcmp(variant, "parents"), chunks = !strcmp(variant, "chunks");
    const char *paths[] = {fuzz_file("first", parents ? next_file(&input) : input), "second"};
    if (parents)
        fuzz_file(paths[1], input);
    pl_reader_options options = {.format = chunks ? "text" : variant,
                                 .paths = paths,
                                 .path_count = parents ? 2 : 1,
                                 .chunks = chunks ? 3 : 0,
                                 .with_source = true};
    return read_examples(&options, err);
}

bool fuzz_folder(const char *variant, pl_str input, pl_error *err)
{
    static const char *const tu[] = {"tu/G_A.txt",           "tu/G_graph_indicator.txt", "tu/G_graph_labels.txt",
                                     "tu/G_node_labels.txt", "tu/G_node_attributes.txt", "tu/G_edge_labels.txt"};
    static const char *const ogb[] = {"ogb/edge.csv",        "ogb/num-node-list.csv", "ogb/num-edge-list.csv",
                                      "ogb/graph-label.csv", "ogb/node-feat.csv",     "ogb/edge-feat.csv"};
    mkdir(variant, 0700);
    for (size_t i = 0; i < PL_COUNT(tu); i++)
        fuzz_file((strcmp(variant, "tu") ? ogb : tu)[i], next_file(&input));
    return read_examples(&(pl_reader_options){.format = "graphs", .paths = &variant, .path_count = 1}, err);
}

/* A model's parse(s, "jsonl"), which also takes Python's literals. */
bool fuzz_literal(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_arena arena = {0};
    pl_value value;
    input.length = pl_utf8_prefix(input);
    bool ok = pl_parse_text(input, pl_str_of("jsonl"), &arena, &value, err);
    if (ok)
        repack(value, &arena);
    pl_arena_free(&arena);
    return ok;
}

/* The input is JSON with a kept source and an output's rows, either of which a trace may hold in any form. */
bool fuzz_predictions(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_arena arena = {0};
    pl_bytes out = {0};
    pl_value json;
    bool ok = pl_json_parse(input, &arena, &json, err);
    const pl_value *rows = ok ? pl_json_member(&json, "rows", PL_LIST) : NULL;
    if (rows) {
        const pl_value *source = pl_field(json, pl_str_of("source"));
        pl_prediction prediction = {pl_str_of("form"), pl_str_of("rows"), *rows};
        pl_write_line(&out, &prediction, 1, &arena);
        ok = pl_write_conllu(&out, source, &prediction, 1, &arena, err);
        ok &= pl_write_trees(&out, source, &prediction, &arena, err);
    }
    pl_release(&out);
    pl_arena_free(&arena);
    return ok;
}

bool fuzz_packed(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_arena arena = {0};
    pl_value value;
    bool ok = pl_value_unpack(input, &arena, &value, err);
    if (ok)
        repack(value, &arena);
    pl_arena_free(&arena);
    return ok;
}

bool fuzz_vectors(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_vector_reader *reader = pl_vector_reader_open(fuzz_file("vectors", input), err);
    if (!reader)
        return false;
    PL_VEC(float) numbers = {0};
    int status;
    for (pl_str word; (status = pl_vector_reader_next(reader, &word, err)) > 0;) {
        pl_reserve(&numbers, pl_vector_reader_width(reader));
        if (!pl_vector_reader_numbers(reader, numbers.at, err))
            break;
    }
    pl_release(&numbers);
    pl_vector_reader_free(reader);
    return status == 0;
}

bool fuzz_safetensors(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_table table = {0};
    bool ok = pl_safetensors_read(fuzz_file("tensors", input), NULL, NULL, &table, err);
    pl_table_free(&table);
    return ok;
}
