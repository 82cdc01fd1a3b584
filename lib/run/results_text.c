#include "run/results_text.h"

#include "base/json.h"
#include "io/read/sentence.h"
#include "io/read/words.h"
#include "io/write/write.h"

typedef enum { LINES, CONLLU, TREES, FORMATS } text_format;
static const char *const format_names[FORMATS] = {"text", "conllu", "trees"};

typedef struct {
    pl_str column, name;
    int32_t output; /* or -1 for a kept field */
} choice;

struct pl_text_writer {
    const pl_model *model;
    text_format format;
    PL_VEC(choice) chosen;
};

static void choose(pl_text_writer *writer, pl_str column, pl_str name)
{
    int32_t output = (int32_t)writer->model->outputs.count - 1;
    while (output >= 0 && !pl_str_is(name, writer->model->outputs.at[output].name))
        output--;
    pl_push(&writer->chosen, (choice){column, name, output});
}

static void choose_listed(pl_text_writer *writer, const char *outputs)
{
    pl_words items = {0};
    pl_split(&items, pl_str_of(outputs), ',');
    pl_each(item, &items) {
        const char *equals = memchr(item->at, '=', item->length);
        pl_str column = {item->at, equals ? (size_t)(equals - item->at) : item->length};
        choose(writer, pl_trim(column), pl_trim(equals ? pl_after(*item, column.length + 1) : column));
    }
    pl_release(&items);
}

static bool suits(const pl_text_writer *writer, pl_str name)
{
    bool is_column = false;
    for (size_t i = PL_TOKEN_FORM; i < PL_TOKEN_CHILDREN; i++)
        is_column |= pl_str_equal(name, pl_token_keys[i]);
    return writer->format == LINES || writer->model->outputs.count == 1 ||
           (writer->format == CONLLU ? is_column : pl_str_is(name, "tree"));
}

static bool fail_listing_outputs(const pl_model *model, pl_error *err)
{
    pl_error_set(err, "%s; the model's outputs are%s", err->text, model->outputs.count ? "" : " none");
    pl_each(output, &model->outputs)
        pl_error_set(err, "%s%s %s", err->text, output == model->outputs.at ? "" : ",", output->name);
    return false;
}

static bool settle(pl_text_writer *writer, const char *format, const char *outputs, pl_error *err)
{
    while (writer->format < FORMATS && strcmp(format, format_names[writer->format]) != 0)
        writer->format++;
    if (writer->format == FORMATS)
        return pl_fail(err, "predictions are written as text, conllu or trees, not as '%s'", format);
    if (outputs)
        choose_listed(writer, outputs);
    pl_each(output, &writer->model->outputs)
        if (!outputs && suits(writer, pl_str_of(output->name)))
            choose(writer, pl_str_of(output->name), pl_str_of(output->name));
    if (writer->chosen.count && (writer->format != TREES || writer->chosen.count == 1))
        return true;
    pl_error_set(err, writer->format == CONLLU ? "say which columns to fill, with --outputs COLUMN=OUTPUT,..."
                                               : "name one output to write, with --outputs");
    return fail_listing_outputs(writer->model, err);
}

pl_text_writer *pl_text_writer_new(const pl_model *model, const char *format, const char *outputs, pl_error *err)
{
    pl_text_writer *writer = pl_new(pl_text_writer, 1);
    writer->model = model;
    if (settle(writer, format, outputs, err))
        return writer;
    pl_text_writer_free(writer);
    return NULL;
}

void pl_text_writer_free(pl_text_writer *writer)
{
    if (writer)
        pl_release(&writer->chosen);
    free(writer);
}

/* It is `source`, or `a.source` where --field made the sentence a part of the example. */
static const pl_value *kept_source(pl_value kept)
{
    for (uint32_t i = 0; i < kept.length; i++) {
        const char *key = kept.record->keys[i].at, *dot = strrchr(key, '.');
        if (!strcmp(dot ? dot + 1 : key, "source"))
            return &kept.record->fields[i];
    }
    return NULL;
}

/* One example on its way out. */
typedef struct {
    const pl_results *results;
    size_t example;
    pl_value kept;
    pl_arena arena;
    pl_bytes json;
} example_state;

static bool gather(example_state *s, const choice *chosen, pl_prediction *prediction, pl_error *err)
{
    *prediction = (pl_prediction){.column = chosen->column, .name = chosen->name};
    if (chosen->output >= 0) {
        s->json.count = 0;
        return pl_result_rows_put(&s->json, s->results, s->example, (size_t)chosen->output, err) &&
               pl_json_parse((pl_str){s->json.at, s->json.count}, &s->arena, &prediction->values, err);
    }
    const pl_value *field = pl_field(s->kept, chosen->name);
    prediction->values = (pl_value){.kind = PL_LIST, .length = 1, .items = (pl_value *)field};
    if (!field)
        pl_error_set(err, "'%.*s' is neither an output nor a kept field", PL_STR_ARG(chosen->name));
    return field || fail_listing_outputs(s->results->graph->registry->model, err);
}

static bool put_example(pl_bytes *out, const pl_text_writer *writer, example_state *s, pl_str kept, pl_error *err)
{
    pl_arena_reset(&s->arena);
    if (!pl_json_parse(kept.length ? kept : pl_str_of("{}"), &s->arena, &s->kept, err))
        return false;
    if (s->kept.kind != PL_RECORD)
        return pl_fail(err, "its kept fields are damaged");
    size_t count = writer->chosen.count;
    pl_prediction *predictions = pl_take(&s->arena, pl_prediction, count);
    for (size_t i = 0; i < count; i++)
        if (!gather(s, &writer->chosen.at[i], &predictions[i], err))
            return false;
    if (writer->format == CONLLU)
        return pl_write_conllu(out, kept_source(s->kept), predictions, count, &s->arena, err);
    if (writer->format == TREES)
        return pl_write_trees(out, kept_source(s->kept), predictions, &s->arena, err);
    pl_write_line(out, predictions, count, &s->arena);
    return true;
}

bool pl_results_put_text(pl_bytes *out, const pl_text_writer *writer, pl_results *results, const pl_trace_info *infos,
                         pl_error *err)
{
    example_state s = {.results = results};
    bool ok = true;
    pl_results_sort(results);
    for (; ok && s.example < results->losses.count; s.example++) {
        ok = put_example(out, writer, &s, infos[s.example].kept, err);
        if (!ok && !err->example)
            pl_graph_blame(results->graph, (int32_t)s.example, err);
    }
    pl_arena_free(&s.arena);
    pl_release(&s.json);
    return ok;
}
