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

void pl_put_json_string(pl_bytes *out, pl_str text)
{
    pl_push(out, '"');
    for (size_t i = 0; i < text.length; i++) {
        char c = text.at[i];
        if (c == '"' || c == '\\')
            pl_push(out, '\\');
        if ((unsigned char)c < ' ')
            pl_printf(out, "\\u%04x", c);
        else
            pl_push(out, c);
    }
    pl_put(out, pl_str_of("\""));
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

struct pl_name_bucket {
    uint32_t hash;
    int32_t number; /* -1 where empty */
};

static struct pl_name_bucket *bucket_for(const pl_names *table, pl_str name, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct pl_name_bucket *bucket = &table->buckets.at[i & (table->buckets.count - 1)];
        if (bucket->number < 0 || (bucket->hash == hash && pl_str_equal(table->names.at[bucket->number], name)))
            return bucket;
    }
}

static uint32_t hash_of(pl_str name)
{
    return (uint32_t)pl_hash_bytes(name.at, name.length);
}

int32_t pl_names_find(const pl_names *table, pl_str name)
{
    return table->buckets.count ? bucket_for(table, name, hash_of(name))->number : -1;
}

int32_t pl_names_add(pl_names *table, pl_str name)
{
    if (2 * table->names.count >= table->buckets.count) {
        pl_fill(&table->buckets, PL_MAX(128, 2 * table->buckets.count), 0xff);
        for (size_t i = 0; i < table->names.count; i++) {
            uint32_t hash = hash_of(table->names.at[i]);
            *bucket_for(table, table->names.at[i], hash) = (struct pl_name_bucket){hash, (int32_t)i};
        }
    }
    uint32_t hash = hash_of(name);
    struct pl_name_bucket *bucket = bucket_for(table, name, hash);
    if (bucket->number < 0) {
        pl_push(&table->names, pl_str_copy(&table->storage, name));
        *bucket = (struct pl_name_bucket){hash, (int32_t)table->names.count - 1};
    }
    return bucket->number;
}

void pl_names_clear(pl_names *table)
{
    table->names.count = table->buckets.count = 0;
    pl_arena_reset(&table->storage);
}

void pl_names_free(pl_names *table)
{
    pl_release(&table->names);
    pl_release(&table->buckets);
    pl_arena_free(&table->storage);
}
