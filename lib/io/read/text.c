/* The format `text`: a line at a time, or all the files as running text that is cut into chunks. */
#include "io/read/format.h"

pl_value pl_text_record(pl_str text, pl_arena *arena)
{
    static const pl_str keys[] = {PL_LITERAL("text"), PL_LITERAL("tokens")};
    pl_value record = pl_record_of(arena, keys, PL_COUNT(keys));
    record.record->fields[0] = pl_string(text);
    record.record->fields[1] = pl_split_tokens(text, arena);
    return record;
}

/* Spaces after the last line end are not a line. */
static bool is_trailing_space(const pl_lines *lines)
{
    return lines->line.at + lines->line.length == lines->text.at + lines->text.count && !pl_trim(lines->line).length;
}

static pl_read_status next_line(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    pl_read_status status = pl_lines_next(&input->lines, err);
    if (status != PL_READ_EXAMPLE)
        return status;
    if (is_trailing_space(&input->lines))
        return PL_READ_END;
    example->line = input->lines.number;
    example->value = pl_text_record(pl_str_copy(arena, input->lines.line), arena);
    return PL_READ_EXAMPLE;
}

const pl_format pl_text_format = {"text", .next = next_line};

typedef struct {
    const char *name;
    size_t end; /* in the text */
} text_file;

typedef struct {
    pl_bytes text;
    PL_VEC(text_file) files;
    bool by_words;
    int64_t units; /* words, or characters if there are fewer words than chunks */
    int64_t given; /* chunks */
    size_t next, file;
    int64_t lines_before; /* `next`, in its file */
} chunk_reader;

static bool append_file(chunk_reader *reader, const char *path, pl_error *err)
{
    pl_lines lines;
    pl_read_status status = pl_lines_open(&lines, path, (pl_idle_hook){0}, err) ? PL_READ_EXAMPLE : PL_READ_FAILED;
    while (status == PL_READ_EXAMPLE && (status = pl_lines_next(&lines, err)) == PL_READ_EXAMPLE) {
        pl_put(&reader->text, lines.line);
        pl_put(&reader->text, pl_str_of("\n"));
    }
    pl_push(&reader->files, (text_file){lines.name, reader->text.count});
    pl_lines_close(&lines);
    return status == PL_READ_END;
}

static bool starts_unit(const chunk_reader *reader, size_t i)
{
    const char *text = reader->text.at;
    return reader->by_words ? !pl_is_space(text[i]) && (!i || pl_is_space(text[i - 1]))
                            : !pl_continues_character(text[i]);
}

static bool open_chunks(pl_input *input, pl_error *err)
{
    chunk_reader *reader = input->state;
    for (size_t i = 0; i < input->path_count; i++)
        if (!append_file(reader, input->paths[i], err))
            return false;
    if (reader->text.count > UINT32_MAX)
        return pl_fail(err, "%s: text to be cut into chunks cannot be longer than 4 GB", reader->files.at[0].name);
    reader->by_words = (int64_t)pl_count_words((pl_str){reader->text.at, reader->text.count}) >= input->chunks;
    for (size_t i = 0; i < reader->text.count; i++)
        reader->units += starts_unit(reader, i);
    return !reader->units || reader->units >= input->chunks ||
           pl_fail(err, "%s: %lld characters cannot be cut into %lld chunks", reader->files.at[0].name,
                   (long long)reader->units, (long long)input->chunks);
}

static pl_read_status next_chunk(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    (void)err;
    chunk_reader *reader = input->state;
    size_t start = reader->next;
    if (start == reader->text.count)
        return PL_READ_END;
    int64_t wanted = reader->units / input->chunks + (reader->given++ < reader->units % input->chunks);
    for (; reader->next < reader->text.count; reader->next++) {
        for (; reader->next == reader->files.at[reader->file].end; reader->file++)
            reader->lines_before = 0;
        if (reader->next == start)
            *example = (pl_example){.file = reader->files.at[reader->file].name, .line = reader->lines_before + 1};
        if (starts_unit(reader, reader->next) && !wanted--)
            break;
        reader->lines_before += reader->text.at[reader->next] == '\n';
    }
    example->value = pl_text_record(pl_str_copy(arena, (pl_str){reader->text.at + start, reader->next - start}), arena);
    return PL_READ_EXAMPLE;
}

static void close_chunks(void *state)
{
    chunk_reader *reader = state;
    pl_release(&reader->text);
    pl_release(&reader->files);
}

const pl_format pl_chunks_format = {"text",
                                    PL_READS_ALL_PATHS,
                                    .state_size = sizeof(chunk_reader),
                                    .open = open_chunks,
                                    .next = next_chunk,
                                    .close = close_chunks};
