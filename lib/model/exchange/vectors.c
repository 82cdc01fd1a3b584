#include "model/exchange/vectors.h"

#include "io/read/lines.h"
#include "io/read/words.h"

#include <inttypes.h>
#include <math.h>

enum { BLOCK_BYTES = 64 << 10, LONGEST_WORD = 4096, WIDEST = 1 << 20, LONGEST_NUMBER = 127 };

struct pl_vector_reader {
    const char *name;
    int64_t width;
    int64_t promised, seen; /* words; -1 without a header */
    pl_str numbers;         /* the current word's, as the file has them */

    pl_lines lines;
    bool line_unread; /* the first line was looked at, and is a vector */

    bool binary;
    pl_byte_source *source; /* until `lines` takes it over */
    pl_bytes window;
    size_t next; /* in `window` */
};

/* Reads until the window holds `wanted` unused bytes, or the file ends. */
static bool fill_window(pl_vector_reader *reader, size_t wanted, pl_error *err)
{
    pl_bytes *window = &reader->window;
    if (window->count - reader->next >= wanted)
        return true;
    pl_reserve(window, BLOCK_BYTES);
    window->count -= reader->next;
    memmove(window->at, window->at + reader->next, window->count);
    reader->next = 0;
    for (int64_t got = 1; got && window->count < wanted; window->count += (size_t)got) {
        pl_reserve(window, window->count + BLOCK_BYTES);
        got = pl_byte_source_read(reader->source, window->at + window->count, BLOCK_BYTES, err);
        if (got < 0)
            return pl_fail_in(err, "%s", reader->name);
    }
    return true;
}

static bool parse_number(pl_str field, float *number)
{
    char text[LONGEST_NUMBER + 1];
    if (!field.length || field.length > LONGEST_NUMBER)
        return false;
    memcpy(text, field.at, field.length);
    text[field.length] = '\0';
    char *end;
    *number = strtof(text, &end);
    return end == text + field.length;
}

/* Takes the last run between white space off `rest`. */
static pl_str last_field(pl_str *rest)
{
    size_t end = rest->length;
    while (end && pl_is_space(rest->at[end - 1]))
        end--;
    size_t start = end;
    while (start && !pl_is_space(rest->at[start - 1]))
        start--;
    rest->length = start;
    return (pl_str){rest->at + start, end - start};
}

/* The numbers that end a line, leaving at least one field for the word. */
static int64_t count_numbers(pl_str line)
{
    int64_t count = 0;
    float ignored;
    while (parse_number(last_field(&line), &ignored) && pl_trim(line).length)
        count++;
    return count;
}

static bool take_header(pl_vector_reader *reader, pl_str line)
{
    int64_t words = pl_parse_whole(pl_next_word(&line));
    int64_t width = pl_parse_whole(pl_next_word(&line));
    if (words < 0 || width < 1 || pl_trim(line).length)
        return false;
    reader->promised = words;
    reader->width = width;
    return true;
}

static pl_str first_line(pl_str text)
{
    const char *end = memchr(text.at, '\n', text.length);
    return (pl_str){text.at, end ? (size_t)(end - text.at) : text.length};
}

static bool looks_like_text(pl_str bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        if ((unsigned char)bytes.at[i] < ' ' && !pl_is_space(bytes.at[i]))
            return false;
    bool cut = bytes.length >= BLOCK_BYTES / 2; /* perhaps inside a character */
    return pl_utf8_prefix(bytes) + (cut ? 3 : 0) >= bytes.length;
}

/* A binary file has a header, and then neither a line of that many numbers nor anything else that is text. */
static bool starts_binary(pl_vector_reader *reader)
{
    pl_str start = {reader->window.at, reader->window.count};
    pl_str header = first_line(start);
    if (header.length == start.length || !take_header(reader, header))
        return false;
    pl_str rest = pl_after(start, header.length + 1);
    reader->next = header.length + 1;
    return count_numbers(first_line(rest)) < reader->width && !looks_like_text(rest);
}

static bool start_text(pl_vector_reader *reader, pl_error *err)
{
    pl_lines *lines = &reader->lines;
    pl_lines_of_text(lines, reader->name, (pl_str){reader->window.at, reader->window.count});
    lines->source = reader->source;
    reader->source = NULL;
    pl_read_status status = pl_lines_next_filled(lines, err);
    if (status != PL_READ_EXAMPLE)
        return status == PL_READ_END && pl_fail(err, "%s: it is empty", reader->name);
    if (take_header(reader, lines->line))
        return true;
    reader->line_unread = true;
    reader->width = count_numbers(lines->line);
    return reader->width ||
           pl_fail_on(err, lines, lines->number,
                      "'%.*s' is not a word and its numbers, with spaces or tabs between them and decimal points",
                      PL_EXCERPT(lines->line));
}

static bool start(pl_vector_reader *reader, const char *path, pl_error *err)
{
    reader->source = pl_byte_source_open(path, (pl_idle_hook){0}, err);
    if (!reader->source)
        return pl_fail_in(err, "%s", reader->name);
    if (!fill_window(reader, BLOCK_BYTES, err))
        return false;
    reader->binary = starts_binary(reader);
    if (!reader->binary && !start_text(reader, err))
        return false;
    return reader->width <= WIDEST ||
           pl_fail(err, "%s: vectors of %" PRId64 " numbers are too long", reader->name, reader->width);
}

pl_vector_reader *pl_vector_reader_open(const char *path, pl_error *err)
{
    pl_vector_reader *reader = pl_new(pl_vector_reader, 1);
    reader->name = strcmp(path, "-") ? path : "standard input";
    reader->promised = -1;
    if (start(reader, path, err))
        return reader;
    pl_vector_reader_free(reader);
    return NULL;
}

int64_t pl_vector_reader_width(const pl_vector_reader *reader)
{
    return reader->width;
}

pl_str pl_vector_reader_spelling(const pl_vector_reader *reader, pl_str word)
{
    const char *line = reader->lines.line.at;
    return reader->binary ? word : (pl_str){line, (size_t)(reader->numbers.at - line) - 1};
}

/* Words may hold spaces and whole numbers, but one that ends in a fraction is a vector that is too long. */
static bool ends_in_fraction(pl_str word)
{
    pl_str field = last_field(&word);
    float ignored;
    return word.length && memchr(field.at, '.', field.length) && field.at[field.length - 1] != '.' &&
           parse_number(field, &ignored);
}

static bool split_line(pl_vector_reader *reader, pl_str *word, pl_error *err)
{
    const pl_lines *lines = &reader->lines;
    pl_str rest = lines->line;
    for (int64_t i = 0; i < reader->width; i++)
        last_field(&rest);
    reader->numbers = pl_after(lines->line, rest.length);
    *word = pl_trim(rest);
    /* Some tools write a blank word as it is. */
    bool blank_word = rest.length && (int64_t)pl_count_words(reader->numbers) == reader->width;
    if (word->length ? !ends_in_fraction(*word) : blank_word)
        return true;
    return pl_fail_on(err, lines, lines->number,
                      "a word and %" PRId64 " numbers were expected, but the line has %" PRId64, reader->width,
                      count_numbers(lines->line));
}

static int next_text(pl_vector_reader *reader, pl_str *word, pl_error *err)
{
    pl_read_status status = reader->line_unread ? PL_READ_EXAMPLE : pl_lines_next_filled(&reader->lines, err);
    reader->line_unread = false;
    if (status == PL_READ_END)
        return 0;
    return status == PL_READ_EXAMPLE && split_line(reader, word, err) ? 1 : -1;
}

/* The length of the run of text, without line ends, that `bytes` start with. */
static size_t text_prefix(pl_str bytes)
{
    size_t length = 0;
    while (length < PL_MIN(bytes.length, (size_t)LONGEST_WORD) &&
           ((unsigned char)bytes.at[length] >= ' ' || bytes.at[length] == '\t') && bytes.at[length] != '\x7f')
        length++;
    return pl_utf8_prefix((pl_str){bytes.at, length});
}

static pl_str after_line_ends(pl_str rest)
{
    while (rest.length && (rest.at[0] == '\n' || rest.at[0] == '\r'))
        rest = pl_after(rest, 1);
    return rest;
}

/* Counts the signs that `rest` does not start with a vector: sizes that no training gives, and no word after it. */
static int64_t oddities(pl_str rest, int64_t width)
{
    int64_t count = 0;
    for (int64_t i = 0; i < width; i++, rest = pl_after(rest, sizeof(float))) {
        float number;
        memcpy(&number, rest.at, sizeof number);
        count += !(number == 0 || (fabsf(number) > 1e-10F && fabsf(number) < 1e4F));
    }
    rest = after_line_ends(rest);
    return count + (rest.length && !memchr(rest.at, ' ', text_prefix(rest)));
}

/* A word may hold spaces, as gensim writes it, and a vector may start with bytes that look like text. Of the spaces
 * that could end the word, this takes the first with the fewest oddities after it. */
static const char *end_of_word(pl_str rest, int64_t width)
{
    const char *best = memchr(rest.at, ' ', PL_MIN(rest.length, (size_t)LONGEST_WORD));
    const char *end = rest.at + rest.length;
    ptrdiff_t needed = 1 + width * (ptrdiff_t)sizeof(float);
    if (!best || end - best < needed)
        return NULL;
    const char *text_end = best + text_prefix((pl_str){best, (size_t)(end - best)});
    int64_t fewest = -1;
    for (const char *space = best + 1; fewest && space < text_end && end - space >= needed; space++) {
        if (*space != ' ')
            continue;
        if (fewest < 0)
            fewest = oddities((pl_str){best + 1, (size_t)(end - best - 1)}, width);
        int64_t count = oddities((pl_str){space + 1, (size_t)(end - space - 1)}, width);
        if (count < fewest) {
            fewest = count;
            best = space;
        }
    }
    return best;
}

static int next_binary(pl_vector_reader *reader, pl_str *word, pl_error *err)
{
    size_t bytes = (size_t)reader->width * sizeof(float);
    if (!fill_window(reader, (size_t)3 * LONGEST_WORD + bytes, err))
        return -1;
    /* Some writers end each vector with a newline. */
    pl_str rest = after_line_ends((pl_str){reader->window.at + reader->next, reader->window.count - reader->next});
    if (!rest.length)
        return 0;
    const char *space = end_of_word(rest, reader->width);
    if (!space) {
        pl_error_set(err, "%s: binary vector %" PRId64 " is cut short or damaged", reader->name, reader->seen + 1);
        return -1;
    }
    *word = (pl_str){rest.at, (size_t)(space - rest.at)};
    reader->numbers = (pl_str){space + 1, bytes};
    reader->next = (size_t)(space + 1 + bytes - reader->window.at);
    return 1;
}

int pl_vector_reader_next(pl_vector_reader *reader, pl_str *word, pl_error *err)
{
    int status = (reader->binary ? next_binary : next_text)(reader, word, err);
    reader->seen += status > 0;
    if (status || reader->promised < 0 || reader->promised == reader->seen)
        return status;
    pl_error_set(err, "%s:1: the header promises %" PRId64 " vectors, but there are %" PRId64, reader->name,
                 reader->promised, reader->seen);
    return -1;
}

bool pl_vector_reader_numbers(pl_vector_reader *reader, float *numbers, pl_error *err)
{
    pl_str rest = reader->numbers;
    if (reader->binary)
        memcpy(numbers, rest.at, rest.length);
    for (int64_t i = 0; i < reader->width; i++) {
        if (reader->binary && !isfinite(numbers[i]))
            return pl_fail(err, "%s: binary vector %" PRId64 " is not finite", reader->name, reader->seen);
        if (reader->binary)
            continue;
        pl_str field = pl_next_word(&rest);
        if (!parse_number(field, &numbers[i]) || !isfinite(numbers[i]))
            return pl_fail_on(err, &reader->lines, reader->lines.number, "'%.*s' is not a finite number",
                              PL_EXCERPT(field));
    }
    return true;
}

void pl_vector_reader_free(pl_vector_reader *reader)
{
    if (!reader)
        return;
    pl_lines_close(&reader->lines);
    pl_byte_source_free(reader->source);
    pl_release(&reader->window);
    free(reader);
}

bool pl_vector_word_fits(pl_str word)
{
    return word.length && pl_trim(word).length == word.length && !memchr(word.at, '\n', word.length) &&
           !memchr(word.at, '\r', word.length) && !ends_in_fraction(word);
}

bool pl_vectors_write(pl_output_file *output, const pl_names *words, const float *rows, int64_t width, bool header,
                      pl_error *err)
{
    pl_bytes text = {0};
    size_t count = 0;
    pl_each(word, &words->names)
        count += pl_vector_word_fits(*word);
    if (header)
        pl_printf(&text, "%zu %" PRId64 "\n", count, width);
    bool ok = true;
    for (size_t row = 0; ok && row < words->names.count; row++, rows += width) {
        if (!pl_vector_word_fits(words->names.at[row]))
            continue;
        pl_put(&text, words->names.at[row]);
        for (int64_t i = 0; i < width; i++) {
            pl_push(&text, ' ');
            pl_put_float(&text, rows[i]);
        }
        pl_push(&text, '\n');
        if (text.count >= BLOCK_BYTES) {
            ok = pl_output_write(output, text.at, text.count, err);
            text.count = 0;
        }
    }
    ok = ok && pl_output_write(output, text.at, text.count, err);
    pl_release(&text);
    return ok;
}
