#include "base/text.h"

#include "base/hash.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

pl_str pl_str_copy(pl_arena *arena, pl_str text)
{
    char *copy = pl_take(arena, char, text.length + 1);
    if (text.length)
        memcpy(copy, text.at, text.length);
    copy[text.length] = '\0';
    return (pl_str){copy, text.length};
}

void pl_put(pl_bytes *out, pl_str text)
{
    pl_reserve(out, out->count + text.length + 1);
    pl_append(out, text.at, text.length);
    out->at[out->count] = '\0';
}

void pl_printf(pl_bytes *out, const char *format, ...)
{
    for (size_t room = 64;;) {
        pl_reserve(out, out->count + room);
        va_list args;
        va_start(args, format);
        int length = vsnprintf(out->at + out->count, room, format, args);
        va_end(args);
        if (length < 0)
            pl_out_of_memory(room);
        if ((size_t)length < room) {
            out->count += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void pl_put_printable(pl_bytes *out, pl_str text)
{
    size_t room = (text.length + 1) * sizeof "\\xNN";
    pl_reserve(out, out->count + room);
    out->count += pl_escape_controls(out->at + out->count, room, text.at, text.length, "");
}

void pl_put_json_string(pl_bytes *out, pl_str text)
{
    pl_push(out, '"');
    for (size_t i = 0; i < text.length; i++) {
        char c = text.at[i];
        if (c == '"' || c == '\\')
            pl_push(out, '\\');
        if ((unsigned char)c < ' ' || c == 0x7f)
            pl_printf(out, "\\u%04x", c);
        else if ((unsigned char)c == 0xc2 && i + 1 < text.length &&
                 (text.at[i + 1] & 0xe0) == 0x80) /* the C1 controls */
            pl_printf(out, "\\u%04x", (unsigned char)text.at[++i]);
        else
            pl_push(out, c);
    }
    pl_put(out, pl_str_of("\""));
}

void pl_put_json_key(pl_bytes *out, const char *name)
{
    if (pl_last(out) != '{')
        pl_push(out, ',');
    pl_put_json_string(out, pl_str_of(name));
    pl_put(out, pl_str_of(":"));
}

void pl_put_json_number(pl_bytes *out, const char *name, double number)
{
    pl_put_json_key(out, name);
    pl_put_double(out, number);
}

double pl_parse_number(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    return end == text || *end ? NAN : number;
}

/* Writes `digits` with a point before the last `decimals` of them. */
static void put_decimal(pl_bytes *out, bool negative, uint64_t digits, int decimals)
{
    char text[40];
    char *end = text + sizeof text;
    char *start = end;
    for (; decimals > 0 && digits % 10 == 0; decimals--)
        digits /= 10;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place == decimals && place)
            *--start = '.';
        *--start = (char)('0' + digits % 10);
    }
    if (negative)
        *--start = '-';
    pl_put(out, (pl_str){start, (size_t)(end - start)});
}

/* printf takes longer over a row of results than the model takes to compute it, so usual sizes are done here. */
void pl_put_float(pl_bytes *out, float number)
{
    double size = fabs((double)number);
    if (!isfinite(number) || size >= 1e6 || size < 1e-4) {
        if (isfinite(number) && number != floorf(number))
            pl_printf(out, "%.9g", number);
        else
            pl_put_double(out, number);
        return;
    }
    double scale = 1;
    int decimals = 0;
    for (; size * scale < 1e5 || (float)(rint(size * scale) / scale) != (float)size; decimals++)
        scale *= 10;
    put_decimal(out, number < 0, (uint64_t)rint(size * scale), decimals);
}

void pl_put_double(pl_bytes *out, double number)
{
    if (!isfinite(number)) {
        pl_put(out, pl_str_of("null"));
        return;
    }
    if (fabs(number) <= 0x1p53 && number == floor(number)) {
        put_decimal(out, number < 0, (uint64_t)fabs(number), 0);
        return;
    }
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    pl_put(out, pl_str_of(text));
}

static inline uint64_t load_bytes(const char *at, size_t count)
{
    uint64_t word = 0;
    memcpy(&word, at, count);
    return word;
}

/* Loads overlap, since a loop over the last bytes would be mispredicted for most words. */
static inline uint64_t short_name(const char *at, size_t length)
{
    if (length >= 4)
        return load_bytes(at, 4) | load_bytes(at + length - 4, 4) << 8 * (length - 4);
    if (!length)
        return 0;
    return load_bytes(at, 1) | load_bytes(at + length / 2, 1) << 8 * (length / 2) |
           load_bytes(at + length - 1, 1) << 8 * (length - 1);
}

enum { WORD = sizeof(uint64_t) };

/* A name shorter than a word has a hash of its own, so most lookups never read the stored name. */
static inline uint64_t hash_name(pl_str name)
{
    if (name.length < WORD)
        return pl_hash_step(0, pl_hash_step(0, short_name(name.at, name.length) << 8 | name.length));
    uint64_t hash = pl_hash_step(name.length, load_bytes(name.at + name.length - WORD, WORD));
    for (size_t at = 0; at + WORD < name.length; at += WORD)
        hash = pl_hash_step(hash, load_bytes(name.at + at, WORD));
    return pl_hash_step(0, pl_hash_step(0, hash | 0xff)); /* no short name has this length */
}

typedef struct {
    const pl_names *table;
    pl_str name;
} name_key;

static inline bool is_name(const void *key, int32_t number)
{
    const name_key *wanted = key;
    return wanted->name.length < WORD || pl_str_equal(wanted->table->names.at[number], wanted->name);
}

int32_t pl_names_find(const pl_names *table, pl_str name)
{
    return pl_hash_find(&table->numbers, hash_name(name), is_name, &(name_key){table, name});
}

void pl_names_expect(const pl_names *table, pl_str name)
{
    pl_hash_prefetch(&table->numbers, hash_name(name));
}

int32_t pl_names_add(pl_names *table, pl_str name)
{
    uint64_t hash = hash_name(name);
    int32_t number = pl_hash_find(&table->numbers, hash, is_name, &(name_key){table, name});
    if (number >= 0)
        return number;
    pl_hash_reserve(&table->numbers, table->names.count + 1); /* so that a failed allocation leaves the table whole */
    pl_push(&table->names, pl_str_copy(&table->storage, name));
    return pl_hash_add(&table->numbers, hash, is_name, &(name_key){table, name}, (int32_t)table->names.count - 1);
}

void pl_names_clear(pl_names *table)
{
    table->names.count = 0;
    pl_hash_clear(&table->numbers);
    pl_arena_reset(&table->storage);
}

void pl_names_free(pl_names *table)
{
    pl_release(&table->names);
    pl_hash_free(&table->numbers);
    pl_arena_free(&table->storage);
}
