#include "io/read/lines.h"

#include "io/read/words.h"

enum { READ_BYTES = 64 << 10, SAMPLE_BYTES = 512 /* in which binary data shows itself */ };

bool pl_lines_open(pl_lines *lines, const char *path, pl_idle_hook on_idle, pl_error *err)
{
    *lines = (pl_lines){.name = strcmp(path, "-") ? path : "standard input"};
    lines->source = pl_byte_source_open(path, on_idle, err);
    pl_reserve(&lines->text, READ_BYTES);
    return lines->source || pl_fail_in(err, "%s", lines->name);
}

void pl_lines_close(pl_lines *lines)
{
    pl_byte_source_free(lines->source);
    pl_release(&lines->text);
    *lines = (pl_lines){0};
}

/* Turns CR LF and a bare CR into LF, from `start` on. A CR ends its line at once, so that a live pipe never waits. */
static void unify_line_ends(pl_lines *lines, size_t start)
{
    char *to = lines->text.at + start;
    const char *end = lines->text.at + lines->text.count;
    if (!lines->after_cr && !memchr(to, '\r', (size_t)(end - to)))
        return;
    for (const char *from = to; from < end; from++) {
        char c = *from;
        if (c != '\n' || !lines->after_cr)
            *to++ = (char)(c == '\r' ? '\n' : c);
        lines->after_cr = c == '\r';
    }
    lines->text.count = (size_t)(to - lines->text.at);
}

void pl_lines_of_text(pl_lines *lines, const char *name, pl_str text)
{
    *lines = (pl_lines){.name = name};
    pl_put(&lines->text, text);
    unify_line_ends(lines, 0);
}

#define BINARY(what) "this is " what ", which is binary; tables are read as csv, tsv, jsonl or hdf5"
#define WIDE(name) "this is " name ", not UTF-8; convert it with iconv -f " name " -t UTF-8"

/* Why a file that starts so cannot be read at all, or NULL. It is asked only about bytes that are not UTF-8. */
static const char *foreign_start(pl_str start)
{
    static const struct {
        pl_str signature;
        const char *cause;
    } known[] = {
        {PL_LITERAL("\xff\xfe\0\0"), WIDE("UTF-32")},
        {PL_LITERAL("\0\0\xfe\xff"), WIDE("UTF-32")},
        {PL_LITERAL("\xff\xfe"), WIDE("UTF-16")},
        {PL_LITERAL("\xfe\xff"), WIDE("UTF-16")},
        {PL_LITERAL("\x89HDF"), "this is an HDF5 file, not text; the formats for those are hdf5 and traces"},
        {PL_LITERAL("\x89PLEAT"), "this is a Pleat stream, not text; the formats for those are hdf5 and traces"},
        {PL_LITERAL("PK\3\4"), "this is a zip archive or a spreadsheet, not text; unpack it, or save it as CSV"},
        {PL_LITERAL("\xfd\x37zXZ"), "this is compressed with xz, and only gzip is read"},
        {PL_LITERAL("\x28\xb5\x2f\xfd"), "this is compressed with zstd, and only gzip is read"},
        {PL_LITERAL("BZh91AY&SY"), "this is compressed with bzip2, and only gzip is read"},
        {PL_LITERAL("PAR1"), BINARY("a Parquet file")},
        {PL_LITERAL("ARROW1"), BINARY("an Arrow file")},
        {PL_LITERAL("\x93NUMPY"), BINARY("a NumPy array")},
        {PL_LITERAL("\x80\2"), BINARY("a pickle")},
        {PL_LITERAL("\x80\3"), BINARY("a pickle")},
        {PL_LITERAL("\x80\4"), BINARY("a pickle")},
        {PL_LITERAL("\x80\5"), BINARY("a pickle")},
    };
    for (size_t i = 0; i < PL_COUNT(known); i++)
        if (pl_starts_with(start, known[i].signature))
            return known[i].cause;
    enum { TAR_MAGIC_AT = 257 };
    if (start.length > TAR_MAGIC_AT && pl_starts_with(pl_after(start, TAR_MAGIC_AT), pl_str_of("ustar")))
        return "this is a tar archive, not text; unpack it";
    if (start.length >= 2 && !start.at[0] != !start.at[1] && (start.length < 4 || !start.at[2] != !start.at[3]))
        return "this starts with a NUL byte: it is UTF-16 or binary data, not UTF-8";
    size_t controls = 0, sample = PL_MIN(start.length, (size_t)SAMPLE_BYTES);
    for (size_t i = 0; i < sample; i++)
        controls += (unsigned char)start.at[i] < ' ' && !pl_is_space(start.at[i]);
    return controls > 2 && controls * 20 > sample
               ? "this is binary data, not text; tables are read as csv, tsv, jsonl or hdf5"
               : NULL;
}

/* Drops the text that is done with, and reads more. */
static bool refill(pl_lines *lines, pl_error *err)
{
    pl_bytes *text = &lines->text;
    size_t done = lines->holding ? lines->held : lines->next;
    if (done)
        memmove(text->at, text->at + done, text->count - done);
    text->count -= done;
    lines->next -= done;
    lines->held = lines->valid_start = lines->valid_end = 0;
    if (text->count > UINT32_MAX - READ_BYTES)
        return pl_fail_on(err, lines, lines->number + 1, "an example cannot be longer than 4 GB");

    pl_reserve(text, text->count + READ_BYTES);
    int64_t count = pl_byte_source_read(lines->source, text->at + text->count, READ_BYTES, err);
    if (count < 0)
        return pl_fail_in(err, "%s", lines->name);
    if (!count) {
        pl_byte_source_free(lines->source);
        lines->source = NULL;
    }
    text->count += (size_t)count;
    unify_line_ends(lines, text->count - (size_t)count);
    return true;
}

/* It looks at all the text that is at hand, which is much quicker than looking at short lines one by one. */
static pl_read_status check_encoding(pl_lines *lines, pl_error *err)
{
    size_t start = (size_t)(lines->line.at - lines->text.at);
    if (start < lines->valid_start || start + lines->line.length > lines->valid_end) {
        lines->valid_start = start;
        lines->valid_end = start + pl_utf8_prefix((pl_str){lines->line.at, lines->text.count - start});
    }
    size_t good = lines->valid_end - start;
    bool starts_badly = lines->number == 1 && (good < lines->line.length ||
                                               lines->valid_end < PL_MIN(lines->text.count, (size_t)SAMPLE_BYTES));
    const char *cause = starts_badly ? foreign_start((pl_str){lines->text.at, lines->text.count}) : NULL;
    if (cause) {
        (void)pl_fail_on(err, lines, 1, "%s", cause);
        return PL_READ_FAILED;
    }
    if (good >= lines->line.length)
        return PL_READ_EXAMPLE;
    unsigned char byte = (unsigned char)lines->line.at[good];
    if (!byte)
        return pl_bad_on(err, lines, lines->number, "byte %zu is a NUL, which UTF-8 text does not hold", good + 1);
    return pl_bad_on(err, lines, lines->number,
                     "byte %zu (0x%02X) is not UTF-8; if the encoding is Latin-1 or Windows-1252, convert the file "
                     "with iconv -f WINDOWS-1252 -t UTF-8",
                     good + 1, byte);
}

pl_read_status pl_lines_next(pl_lines *lines, pl_error *err)
{
    size_t length = 0;
    const char *end;
    while (!(end = memchr(lines->text.at + lines->next + length, '\n', lines->text.count - lines->next - length))) {
        length = lines->text.count - lines->next;
        if (!lines->source)
            break;
        if (!refill(lines, err))
            return PL_READ_FAILED;
    }
    const char *start = lines->text.at + lines->next;
    lines->line = (pl_str){start, end ? (size_t)(end - start) : length};
    lines->next += lines->line.length + (end != NULL);
    /* On any line, since files are joined with cat. */
    pl_str byte_order_mark = pl_str_of("\xef\xbb\xbf");
    while (pl_starts_with(lines->line, byte_order_mark))
        lines->line = pl_after(lines->line, byte_order_mark.length);
    if (!end && !lines->line.length)
        return PL_READ_END;
    lines->number++;
    return check_encoding(lines, err);
}

pl_read_status pl_lines_next_filled(pl_lines *lines, pl_error *err)
{
    lines->holding = false;
    pl_read_status status;
    do
        status = pl_lines_next(lines, err);
    while (status == PL_READ_EXAMPLE && !pl_trim(lines->line).length);
    return status;
}

pl_read_status pl_lines_continue(pl_lines *lines, pl_error *err)
{
    enum { PATIENCE_MILLISECONDS = 250 };
    bool may_give_up = lines->impatient && lines->source && lines->next == lines->text.count;
    int arrived = may_give_up ? pl_byte_source_wait(lines->source, PATIENCE_MILLISECONDS, err) : 1;
    return arrived > 0 ? pl_lines_next(lines, err) : arrived ? PL_READ_FAILED : PL_READ_END;
}

bool pl_lines_idle(const pl_lines *lines)
{
    return lines->source && !memchr(lines->text.at + lines->next, '\n', lines->text.count - lines->next) &&
           pl_byte_source_idle(lines->source);
}

void pl_lines_hold(pl_lines *lines)
{
    lines->holding = true;
    lines->held = (size_t)(lines->line.at - lines->text.at);
}

pl_str pl_lines_held(const pl_lines *lines)
{
    const char *start = lines->text.at + lines->held;
    return (pl_str){start, (size_t)(lines->line.at - start) + lines->line.length};
}

pl_lines_mark pl_lines_here(const pl_lines *lines)
{
    return (pl_lines_mark){pl_lines_held(lines).length, lines->number};
}

void pl_lines_go_back(pl_lines *lines, pl_lines_mark mark)
{
    size_t end = lines->held + mark.length;
    lines->line = (pl_str){lines->text.at + end, 0};
    lines->next = PL_MIN(end + 1, lines->text.count);
    lines->number = mark.number;
}
