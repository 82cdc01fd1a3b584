/* Chooses formats, goes from file to file, and zips fields. */
#include "io/read/format.h"

#include "base/descriptor.h"

#include <errno.h>
#include <unistd.h>

static const pl_format *const formats[] = {
    &pl_trees_format, &pl_brackets_format, &pl_conllu_format, &pl_conll_format,  &pl_parents_format, &pl_text_format,
    &pl_tsv_format,   &pl_csv_format,      &pl_jsonl_format,  &pl_graphs_format, &pl_tu_format,      &pl_hdf5_format,
};

/* The examples of some files in one format. */
typedef struct {
    const pl_format *format;
    const char *const *paths; /* those not opened yet */
    size_t path_count;
    const char *last_path;
    pl_input input; /* open if it has a state */
    const char *text;
    const pl_format *reading; /* the format of the open input */
} source;

struct pl_reader {
    PL_VEC(source) sources;
    pl_words names; /* of the fields, one for each source; none if there is just the one plain source */
    pl_words columns;
    int64_t zipped;
    pl_arena lasting;
};

static const pl_format *find_format(pl_str name, pl_error *err)
{
    for (size_t i = 0; i < PL_COUNT(formats); i++)
        if (pl_str_is(name, formats[i]->name))
            return formats[i];
    pl_error_set(err, "there is no format '%.*s'; the formats are", PL_EXCERPT(name));
    for (size_t i = 0; i < PL_COUNT(formats); i++)
        pl_error_set(err, "%s%s %s", err->text, i ? "," : "", formats[i]->name);
    return NULL;
}

static bool reads_strings(const pl_format *format, pl_error *err)
{
    return format->reads == PL_READS_LINES ||
           pl_fail(err, "the format %s is read from files, not from a string", format->name);
}

static bool add_source(pl_reader *reader, const pl_reader_options *options, pl_str format_name,
                       const char *const *paths, size_t path_count, pl_error *err)
{
    const pl_format *format = find_format(format_name, err);
    if (!format)
        return false;
    if (format == &pl_text_format && options->chunks)
        format = &pl_chunks_format;
    if (options->text && !reads_strings(format, err))
        return false;
    if (format == &pl_parents_format && path_count != 2 && path_count != 3)
        return pl_fail(err, "the format parents takes a file of tokens, one of parents, and perhaps one of relations");
    pl_input input = {.columns = reader->columns,
                      .chunks = options->chunks,
                      .on_idle = options->on_idle,
                      .defer_parsing = options->defer_parsing && !options->field_count,
                      .impatient = options->impatient,
                      .with_source = options->with_source,
                      .lasting = &reader->lasting};
    pl_push(&reader->sources,
            (source){format, paths, path_count, path_count ? paths[path_count - 1] : "", input, options->text, format});
    return true;
}

static bool add_name(pl_words *names, pl_str name, const char *option, pl_error *err)
{
    if (!name.length || pl_utf8_prefix(name) < name.length)
        return pl_fail(err, "%s has a name that is empty or not UTF-8", option);
    pl_each(other, names)
        if (pl_str_equal(*other, name) && !pl_str_is(name, "_"))
            return pl_fail(err, "%s names '%.*s' twice", option, PL_EXCERPT(name));
    pl_push(names, name);
    return true;
}

static bool add_field(pl_reader *reader, const pl_reader_options *options, const char *field, pl_error *err)
{
    const char *equals = strchr(field, '=');
    const char *colon = equals ? strchr(equals, ':') : NULL;
    if (!colon || !colon[1])
        return pl_fail(err, "--field takes NAME=FORMAT:FILE[,FILE], not '%s'", field);
    pl_words files = {0};
    pl_split(&files, pl_str_of(colon + 1), ',');
    size_t count = files.count;
    const char **paths = pl_take(&reader->lasting, const char *, count);
    for (size_t i = 0; i < count; i++)
        paths[i] = pl_str_copy(&reader->lasting, files.at[i]).at;
    pl_release(&files);
    return add_name(&reader->names, (pl_str){field, (size_t)(equals - field)}, "--field", err) &&
           add_source(reader, options, (pl_str){equals + 1, (size_t)(colon - equals - 1)}, paths, count, err);
}

static bool add_columns(pl_reader *reader, const char *columns, pl_error *err)
{
    pl_words names = {0};
    pl_split(&names, pl_str_of(columns), ',');
    bool ok = true;
    pl_each(name, &names)
        ok = ok && add_name(&reader->columns, pl_trim(*name), "--columns", err);
    pl_release(&names);
    return ok;
}

static bool options_have_effect(const pl_reader *reader, const pl_reader_options *options, pl_error *err)
{
    bool has_columns = false;
    bool has_chunks = false;
    int standard_inputs = 0;
    pl_each(each, &reader->sources) {
        has_columns |= each->format->has_columns;
        has_chunks |= each->format == &pl_chunks_format;
        for (size_t i = 0; i < each->path_count; i++)
            standard_inputs += !strcmp(each->paths[i], "-");
    }
    if (options->columns && !has_columns)
        return pl_fail(err, "--columns is for the formats conllu, conll, tsv and csv");
    if (options->chunks && !has_chunks)
        return pl_fail(err, "--chunks is for the format text");
    return standard_inputs < 2 || pl_fail(err, "standard input can be read only once");
}

static pl_reader *plan_reader(const pl_reader_options *options, pl_error *err)
{
    pl_reader *reader = pl_new(pl_reader, 1);
    bool ok = !options->columns || add_columns(reader, options->columns, err);
    for (size_t i = 0; ok && i < options->field_count; i++)
        ok = add_field(reader, options, options->fields[i], err);
    if (ok && !options->field_count)
        ok = options->format
                 ? add_source(reader, options, pl_str_of(options->format), options->paths, options->path_count, err)
                 : pl_fail(err, "no format is named: give -f FORMAT, or an `input` line in the model");
    if (ok && options_have_effect(reader, options, err))
        return reader;
    pl_reader_free(reader);
    return NULL;
}

bool pl_reader_check(const pl_reader_options *options, pl_error *err)
{
    pl_reader *reader = plan_reader(options, err);
    bool ok = reader != NULL;
    pl_reader_free(reader);
    return ok;
}

/* Files are opened in turn, but a mistyped name should not wait for those before it. */
static bool files_exist(const pl_reader *reader, pl_error *err)
{
    pl_each(each, &reader->sources)
        for (size_t i = 0; i < each->path_count; i++)
            if (strcmp(each->paths[i], "-") != 0 && access(each->paths[i], R_OK))
                return pl_fail(err, "%s: %s", each->paths[i], strerror(errno));
    return true;
}

pl_reader *pl_reader_open(const pl_reader_options *options, pl_error *err)
{
    pl_reader *reader = plan_reader(options, err);
    if (reader && (options->text || files_exist(reader, err)))
        return reader;
    pl_reader_free(reader);
    return NULL;
}

static bool start_input(const pl_format *format, pl_input *input, pl_error *err)
{
    input->state = pl_alloc(1, format->state_size);
    return !format->open || format->open(input, err);
}

static void close_input(const pl_format *format, pl_input *input)
{
    if (input->state && format->close)
        format->close(input->state);
    free(input->state);
    input->state = NULL;
    pl_lines_close(&input->lines);
}

static bool open_next_file(source *from, pl_error *err)
{
    pl_input *input = &from->input;
    bool is_folder = from->format == &pl_graphs_format && !from->text && strcmp(from->paths[0], "-") != 0 &&
                     pl_is_folder(from->paths[0]);
    from->reading = is_folder ? pl_format_of_graph_folder(from->paths[0]) : from->format;
    input->paths = from->paths;
    input->path_count = from->format->reads == PL_READS_ALL_PATHS ? from->path_count : 1;
    from->paths += input->path_count;
    from->path_count -= input->path_count;
    if (from->text)
        pl_lines_of_text(&input->lines, input->paths[0], pl_str_of(from->text));
    else if (from->reading->reads == PL_READS_LINES &&
             !pl_lines_open(&input->lines, input->paths[0], input->on_idle, err))
        return false;
    input->lines.impatient = input->impatient;
    return start_input(from->reading, input, err);
}

static pl_read_status next_in_source(source *from, pl_arena *arena, pl_example *example, pl_error *err)
{
    while (from->input.state || from->path_count) {
        if (!from->input.state && !open_next_file(from, err))
            return PL_READ_FAILED;
        *example = (pl_example){.file = from->input.lines.name};
        pl_read_status status = from->reading->next(&from->input, arena, example, err);
        if (status != PL_READ_END)
            return status;
        close_input(from->reading, &from->input);
    }
    return PL_READ_END;
}

static pl_read_status unequal_counts(const pl_reader *reader, size_t ended, size_t longer, pl_error *err)
{
    pl_error_set(err, "the fields have unequal counts: %.*s (%s) ends after %lld examples, but %.*s (%s) has more",
                 PL_STR_ARG(reader->names.at[ended]), reader->sources.at[ended].last_path, (long long)reader->zipped,
                 PL_STR_ARG(reader->names.at[longer]), reader->sources.at[longer].last_path);
    return PL_READ_FAILED;
}

/* Every field moves on also when one is bad, so that they stay in step. The example's place is its first field's. */
static pl_read_status next_zipped(pl_reader *reader, pl_arena *arena, pl_example *example, pl_error *err)
{
    pl_value record = pl_record_of(arena, reader->names.at, reader->names.count);
    pl_read_status all = PL_READ_EXAMPLE;
    for (size_t i = 0; i < reader->sources.count; i++) {
        pl_example part = {0};
        pl_read_status status = next_in_source(&reader->sources.at[i], arena, &part, err);
        if (status == PL_READ_FAILED)
            return status;
        if (i && (status == PL_READ_END) != (all == PL_READ_END))
            return status == PL_READ_END ? unequal_counts(reader, i, 0, err) : unequal_counts(reader, 0, i, err);
        if (status != PL_READ_EXAMPLE)
            all = status;
        if (!i)
            *example = (pl_example){.value = record, .file = part.file, .line = part.line};
        record.record->fields[i] = part.value;
    }
    reader->zipped++;
    return all;
}

pl_read_status pl_reader_next(pl_reader *reader, pl_arena *arena, pl_example *example, pl_error *err)
{
    return reader->names.count ? next_zipped(reader, arena, example, err)
                               : next_in_source(&reader->sources.at[0], arena, example, err);
}

void pl_reader_free(pl_reader *reader)
{
    if (!reader)
        return;
    pl_each(each, &reader->sources)
        close_input(each->reading, &each->input);
    pl_release(&reader->sources);
    pl_release(&reader->names);
    pl_release(&reader->columns);
    pl_arena_free(&reader->lasting);
    free(reader);
}

pl_value pl_with_source(pl_value record, pl_value source, pl_arena *arena)
{
    size_t count = record.length;
    pl_str *keys = memcpy(pl_take(arena, pl_str, count + 1), record.record->keys, count * sizeof *keys);
    pl_value longer = pl_record_of(arena, keys, count + 1);
    memcpy(longer.record->fields, record.record->fields, count * sizeof record);
    keys[count] = pl_str_of("source");
    longer.record->fields[count] = source;
    return longer;
}

static bool read_only_example(const pl_format *format, pl_input *input, pl_value *value, pl_error *err)
{
    pl_example first;
    pl_example second;
    pl_read_status status = format->next(input, input->lasting, &first, err);
    if (status != PL_READ_EXAMPLE)
        return status == PL_READ_END && pl_fail(err, "the string holds no example in the format %s", format->name);
    *value = first.value;
    status = format->next(input, input->lasting, &second, err);
    if (status == PL_READ_EXAMPLE)
        return pl_fail(err, "the string holds more than one example in the format %s", format->name);
    return status == PL_READ_END;
}

bool pl_parse_text(pl_str text, pl_str format_name, pl_arena *arena, pl_value *value, pl_error *err)
{
    const pl_format *format = find_format(format_name, err);
    if (!format || !reads_strings(format, err))
        return false;
    if (format == &pl_text_format) {
        *value = pl_text_record(text, arena);
        return true;
    }
    if (format == &pl_jsonl_format)
        text = pl_literal_as_json(text, arena);
    pl_input input = {.lasting = arena};
    pl_lines_of_text(&input.lines, "the string", text);
    bool ok = start_input(format, &input, err) && read_only_example(format, &input, value, err);
    close_input(format, &input);
    return ok;
}
