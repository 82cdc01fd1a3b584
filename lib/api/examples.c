/* Sets of examples: made from items or files, selected from, and written as JSON. */
#include "api/api.h"

#include "io/read/graph.h"

#include <inttypes.h>

enum { RECENT_KEYS = 32 };

/* A list or record whose parts are still coming. */
struct pl_open_item {
    pl_value *next, *end;
    pl_str *key; /* of the next; NULL in a list */
};

typedef struct {
    pleat_examples *examples;
    const char *format;
    const pleat_item *items;
    size_t count;
    uint32_t wanted;
    pl_str keys[RECENT_KEYS]; /* by address; records share their keys, so each is checked once */
} addition;

pleat_examples *pl_api_new_examples(int64_t first_id)
{
    pleat_examples *examples = pl_new(pleat_examples, 1);
    examples->first_id = first_id;
    return examples;
}

pleat_examples *pleat_examples_new(int64_t first_id)
{
    pleat_examples *examples = calloc(1, sizeof *examples);
    if (examples)
        examples->first_id = first_id;
    return examples;
}

void pleat_examples_free(pleat_examples *examples)
{
    if (!examples)
        return;
    if (examples->writer)
        pl_trace_writer_free(examples->writer);
    pl_table_free(&examples->traces);
    pl_arena_free(&examples->arena);
    pl_release(&examples->places);
    pl_release(&examples->place_ends);
    pl_release(&examples->packed);
    pl_release(&examples->path);
    free(examples->source);
    free(examples);
}

size_t pleat_examples_count(const pleat_examples *examples)
{
    return examples ? examples->traces.examples : 0;
}

static bool are_values(const pleat_examples *examples, pl_error *err)
{
    return pl_api_given(examples, "the set of examples", err) &&
           (!examples->source || pl_fail(err, "these examples are prepared, and so are no longer values"));
}

static int64_t next_id(const pleat_examples *examples)
{
    return examples->first_id + (int64_t)examples->traces.examples;
}

static void append(pleat_examples *examples, const pl_example *example)
{
    if (!examples->writer)
        examples->writer = pl_trace_writer_new(&examples->traces);
    examples->packed.count = 0;
    pl_value_pack(&examples->packed, example->value);
    pl_trace_info info = {.id = next_id(examples),
                          .file = pl_str_of(example->file),
                          .line = example->line,
                          .packed = {examples->packed.at, examples->packed.count}};
    pl_push(&examples->place_ends, (int64_t)examples->places.count);
    pl_trace_write(examples->writer, &info, NULL);
}

static bool take_text(const char *text, const char *what, pl_str *taken, pl_error *err)
{
    if (!pl_api_given(text, what, err))
        return false;
    *taken = pl_str_of(text);
    return (taken->length <= UINT32_MAX && pl_utf8_prefix(*taken) == taken->length) ||
           pl_fail(err, "%s is not UTF-8", what);
}

static bool take_key(addition *job, const char *text, pl_str *key, pl_error *err)
{
    pl_str *recent = &job->keys[(uintptr_t)text / 16 % RECENT_KEYS];
    if (text && recent->at == text)
        *key = *recent;
    else if (take_text(text, "a key", key, err))
        *recent = *key;
    else
        return false;
    return true;
}

static bool open_item(addition *job, const pleat_item *item, pl_value *value, pl_error *err)
{
    pl_arena *arena = &job->examples->arena;
    if (item->count >= (size_t)(job->items + job->count - item) || item->count > UINT32_MAX)
        return pl_fail(err, "a list or record has more parts than there are items");
    pl_str *keys = item->kind == PLEAT_RECORD ? pl_take(arena, pl_str, item->count) : NULL;
    *value = keys ? pl_record_of(arena, keys, item->count) : pl_list(arena, item->count);
    if (item->count)
        pl_push(&job->examples->path, (struct pl_open_item){pl_parts(*value), pl_parts(*value) + item->count, keys});
    return true;
}

/* A number that wants a gradient carries its place among those as its origin, from 1. */
static bool take_item(addition *job, const pleat_item *item, pl_value *value, pl_error *err)
{
    pl_str text;
    switch (item->kind) {
    case PLEAT_NULL:
        *value = (pl_value){0};
        return true;
    case PLEAT_BOOL:
        *value = pl_bool(item->whole);
        return true;
    case PLEAT_WHOLE:
        *value = pl_whole(item->whole);
        return true;
    case PLEAT_REAL:
        *value = pl_number(item->real);
        value->origin = item->wants_gradient ? ++job->wanted : 0;
        return true;
    case PLEAT_STRING:
        if (!take_text(item->text, "a string", &text, err))
            return false;
        *value = pl_string(text);
        return true;
    case PLEAT_LIST:
    case PLEAT_RECORD:
        return open_item(job, item, value, err);
    }
    return pl_fail(err, "an item is of no known kind");
}

static bool take_items(addition *job, pl_value *root, pl_error *err)
{
    __typeof__(job->examples->path) *path = &job->examples->path;
    path->count = 0;
    pl_push(path, (struct pl_open_item){root, root + 1, NULL});
    const pleat_item *item = job->items, *end = item + job->count;
    for (; path->count && item < end; item++) {
        struct pl_open_item *open = &pl_last(path);
        pl_value *value = open->next++;
        if (open->key && !take_key(job, item->key, open->key++, err))
            return false;
        path->count -= open->next == open->end;
        if (!take_item(job, item, value, err))
            return false;
    }
    return (!path->count && item == end) || pl_fail(err, "the items are not exactly one value");
}

static bool has_key(pl_value value, const char *key)
{
    return value.kind == PL_RECORD && pl_field(value, pl_str_of(key));
}

bool pl_api_adapt(pl_value *value, const char *format, pl_arena *arena, pl_error *err)
{
    if (!format || !strcmp(format, "jsonl") || !strcmp(format, "hdf5"))
        return true;
    bool graphs = !strcmp(format, "graphs") || !strcmp(format, "tu");
    if (value->kind == PL_STRING)
        return pl_parse_text(pl_value_text(*value), pl_str_of(graphs ? "graphs" : format), arena, value, err);
    bool foreign = graphs && !has_key(*value, "sources") &&
                   (has_key(*value, "edge_index") || has_key(*value, "links") || has_key(*value, "edges"));
    return !foreign || pl_graph_from_json(value, arena, err);
}

/* Lists the numbers' origins in the order of their gradients: field by field, as pl_input_field says. */
static void place_wanted(pleat_examples *examples, pl_value example)
{
    pl_names names = {0};
    PL_VEC(pl_longs) fields = {0};
    PL_VEC(pl_str) above = {0};
    pl_reserve(&fields, 1);
    pl_push(&above, pl_str_of("input"));
    for (pl_visit visit = {.value = example}; pl_visit_next(&visit);) {
        pl_str name = !visit.leaving && visit.key ? *visit.key : pl_last(&above);
        if (visit.leaving) {
            above.count--;
        } else if (pl_has_parts(visit.value)) {
            pl_push(&above, name);
        } else if (visit.value.kind == PL_NUMBER) {
            int32_t field = pl_names_add(&names, name);
            while (fields.count <= (size_t)field)
                pl_push(&fields, (pl_longs){0});
            pl_push(&fields.at[field], visit.value.origin ? (int64_t)examples->wanted + visit.value.origin - 1 : -1);
        }
    }
    pl_each(field, &fields) {
        pl_append(&examples->places, field->at, field->count);
        pl_release(field);
    }
    pl_release(&fields);
    pl_release(&above);
    pl_names_free(&names);
}

static bool add(void *request, pl_error *err)
{
    addition *job = request;
    pleat_examples *examples = job->examples;
    if (!are_values(examples, err) || !pl_api_given(job->items, "the array of items", err))
        return false;
    pl_example example = {.file = ""};
    pl_arena_reset(&examples->arena);
    if (!take_items(job, &example.value, err) || !pl_api_adapt(&example.value, job->format, &examples->arena, err))
        return pl_fail_in(err, "example %" PRId64, next_id(examples));
    if (job->wanted)
        place_wanted(examples, example.value);
    examples->wanted += job->wanted;
    append(examples, &example);
    return true;
}

bool pleat_examples_add(pleat_examples *examples, const char *format, const pleat_item *items, size_t count,
                        pleat_error *error)
{
    return pl_api_guard(add, &(addition){.examples = examples, .format = format, .items = items, .count = count},
                        error);
}

bool pl_api_add_read(pleat_examples *examples, const pl_reader_options *input, pl_error *err)
{
    pl_example example;
    pl_reader *reader = pl_reader_open(input, err);
    pl_read_status status = PL_READ_FAILED;
    while (pl_arena_reset(&examples->arena),
           reader && (status = pl_reader_next(reader, &examples->arena, &example, err)) == PL_READ_EXAMPLE)
        append(examples, &example);
    pl_reader_free(reader);
    return status == PL_READ_END;
}

typedef struct {
    pleat_examples *examples;
    pl_reader_options input;
} reading;

static bool read_files(void *request, pl_error *err)
{
    reading *job = request;
    if (!are_values(job->examples, err) || !pl_api_given(job->input.paths, "the list of paths", err))
        return false;
    PL_VEC(const char *) paths = {0};
    for (const char *const *path = job->input.paths; *path; path++)
        pl_push(&paths, pl_api_path(*path));
    job->input.paths = paths.at;
    job->input.path_count = paths.count;
    bool ok = pl_api_add_read(job->examples, &job->input, err);
    pl_release(&paths);
    return ok;
}

bool pleat_examples_read(pleat_examples *examples, const char *format, const char *const *paths, const char *columns,
                         pleat_error *error)
{
    return pl_api_guard(read_files, &(reading){examples, {.format = format, .paths = paths, .columns = columns}},
                        error);
}

bool pl_api_unpack(const pleat_examples *examples, size_t place, pl_arena *arena, pl_example *example, int64_t *id,
                   pl_error *err)
{
    if (!are_values(examples, err))
        return false;
    pl_trace_info info = pl_trace_packed_info(&examples->traces, place);
    *example = (pl_example){.file = pl_str_copy(arena, info.file).at, .line = info.line};
    *id = info.id;
    return pl_value_unpack(info.packed, arena, &example->value, err);
}

typedef struct {
    const pleat_examples *examples;
    pl_bytes text;
    pl_arena arena;
} dump;

static bool put_json(void *request, pl_error *err)
{
    dump *job = request;
    pl_push(&job->text, '[');
    for (size_t place = 0; place < pleat_examples_count(job->examples); place++) {
        pl_example example;
        pl_arena_reset(&job->arena);
        if (!pl_api_unpack(job->examples, place, &job->arena, &example, &(int64_t){0}, err))
            return false;
        if (place)
            pl_push(&job->text, ',');
        pl_value_put_json(&job->text, example.value);
    }
    pl_printf(&job->text, "]");
    return true;
}

char *pleat_examples_json(const pleat_examples *examples, pleat_error *error)
{
    dump job = {.examples = examples};
    if (!pl_api_guard(put_json, &job, error))
        pl_release(&job.text);
    pl_arena_free(&job.arena);
    return job.text.at;
}

typedef struct {
    const pleat_examples *from;
    const int64_t *places;
    size_t count;
    pleat_examples *chosen;
} choice;

static bool choose(void *request, pl_error *err)
{
    choice *job = request;
    if (!pl_api_given(job->from, "the set of examples", err) ||
        (job->count && !pl_api_given(job->places, "the array of places", err)))
        return false;
    for (size_t i = 0; i < job->count; i++)
        if ((uint64_t)job->places[i] >= job->from->traces.examples)
            return pl_fail(err, "there is no example %" PRId64 " among %zu", job->places[i],
                           job->from->traces.examples);
    job->chosen = pl_api_new_examples(0);
    job->chosen->source = job->from->source ? pl_copy_text(job->from->source) : NULL;
    pl_fill(&job->chosen->place_ends, job->count, 0);
    return pl_table_gather(&job->chosen->traces, &job->from->traces, job->places, job->count, err);
}

pleat_examples *pleat_examples_select(const pleat_examples *examples, const int64_t *places, size_t count,
                                      pleat_error *error)
{
    choice job = {examples, places, count, NULL};
    if (pl_api_guard(choose, &job, error))
        return job.chosen;
    pleat_examples_free(job.chosen);
    return NULL;
}
