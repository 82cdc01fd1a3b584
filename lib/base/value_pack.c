/* A packed value is a head, then its parts in order. A head is one LEB128 number, SIZE * 8 + TAG:
 *
 *   CONSTANT  SIZE is 0 for null, 1 for false, 2 for true, 3 before an `unquoted` string
 *   WHOLE     SIZE is the number
 *   REAL      SIZE is 4 or 8, and a float or double follows, least significant byte first
 *             With 2 more, a value's `excess` follows that
 *   STRING    SIZE bytes follow
 *   LIST, TUPLE  SIZE parts follow
 *   NEW_RECORD   SIZE keys follow as strings, then SIZE parts
 *   RECORD       it has the keys of the SIZEth NEW_RECORD, from 0; its parts follow */
#include "base/value.h"

#include <math.h>

enum { CONSTANT, WHOLE, REAL, STRING, LIST, TUPLE, NEW_RECORD, RECORD, TAGS };
enum { UNQUOTED = 3 };
enum { RECENT_LAYOUTS = 16 }; /* searching only these keeps packing linear */

typedef struct {
    const pl_str *keys;
    uint32_t count;
} layout;
typedef PL_VEC(layout) layout_list;

static inline void put_head(pl_bytes *out, int tag, uint64_t size)
{
    uint64_t head = size * TAGS + (uint64_t)tag;
    for (; head >= 0x80; head >>= 7)
        pl_push(out, (char)(head | 0x80));
    pl_push(out, (char)head);
}

static void put_string(pl_bytes *out, pl_str text)
{
    put_head(out, STRING, text.length);
    pl_append(out, text.at, text.length);
}

static void put_number(pl_bytes *out, pl_value value)
{
    double number = value.number;
    if (!signbit(number) && number < 0x1p53 && number == floor(number)) {
        put_head(out, WHOLE, (uint64_t)number);
        return;
    }
    float narrow = (float)number;
    size_t size = narrow == number ? sizeof narrow : sizeof number;
    size_t excess = value.excess ? sizeof value.excess : 0;
    put_head(out, REAL, size + excess);
    pl_append(out, size == sizeof narrow ? (void *)&narrow : (void *)&number, size);
    pl_append(out, &value.excess, excess);
}

static bool has_layout(pl_value record, layout known)
{
    bool same = known.count == record.length;
    for (uint32_t i = 0; same && known.keys != record.record->keys && i < known.count; i++)
        same = pl_str_equal(known.keys[i], record.record->keys[i]);
    return same;
}

static void put_record(pl_bytes *out, pl_value record, layout_list *layouts)
{
    for (size_t back = 1; back <= PL_MIN(layouts->count, (size_t)RECENT_LAYOUTS); back++)
        if (has_layout(record, layouts->at[layouts->count - back])) {
            put_head(out, RECORD, layouts->count - back);
            return;
        }
    pl_push(layouts, (layout){record.record->keys, record.length});
    put_head(out, NEW_RECORD, record.length);
    for (uint32_t i = 0; i < record.length; i++)
        put_string(out, record.record->keys[i]);
}

void pl_value_pack(pl_bytes *out, pl_value value)
{
    layout_list layouts = {0};
    for (pl_visit visit = {.value = value}; pl_visit_next(&visit);) {
        pl_value part = visit.value;
        if (visit.leaving)
            continue;
        if (part.kind == PL_STRING && part.unquoted)
            put_head(out, CONSTANT, UNQUOTED);
        if (part.kind == PL_NUMBER)
            put_number(out, part);
        else if (part.kind == PL_STRING)
            put_string(out, pl_value_text(part));
        else if (part.kind == PL_RECORD)
            put_record(out, part, &layouts);
        else if (pl_has_parts(part))
            put_head(out, part.kind == PL_LIST ? LIST : TUPLE, part.length);
        else
            put_head(out, CONSTANT, part.kind == PL_BOOL ? 1 + (part.number != 0) : 0);
    }
    pl_release(&layouts);
}

typedef struct {
    pl_value *next, *end;
} unfilled;

typedef struct {
    pl_str rest;
    size_t promised; /* parts that have room but are not read yet: each needs a byte, which bounds all allocation */
    pl_arena *arena;
    layout_list layouts;
    PL_VEC(unfilled) path;
} unpacker;

static const char *take_bytes(unpacker *in, uint64_t count)
{
    if (count > in->rest.length)
        return NULL;
    in->rest = (pl_str){in->rest.at + count, in->rest.length - count};
    return in->rest.at - count;
}

static inline bool take_head(unpacker *in, int *tag, uint64_t *size)
{
    uint64_t head = 0;
    const char *byte;
    for (int shift = 0; shift < 63 && (byte = take_bytes(in, 1)); shift += 7) {
        head |= (uint64_t)(*byte & 0x7f) << shift;
        if (!(*byte & 0x80)) {
            *tag = (int)(head % TAGS);
            *size = head / TAGS;
            return true;
        }
    }
    return false;
}

static bool take_text(unpacker *in, uint64_t size, pl_str *text)
{
    *text = (pl_str){take_bytes(in, size), size};
    return text->at && size <= UINT32_MAX && pl_utf8_prefix(*text) == size;
}

static bool take_real(unpacker *in, uint64_t size, pl_value *value)
{
    float narrow = 0;
    size_t excess = size & sizeof value->excess, width = size - excess;
    const char *bytes = width == sizeof(float) || width == sizeof(double) ? take_bytes(in, size) : NULL;
    if (!bytes)
        return false;
    *value = pl_number(0);
    memcpy(width == sizeof narrow ? (void *)&narrow : (void *)&value->number, bytes, width);
    memcpy(&value->excess, bytes + width, excess);
    if (width == sizeof narrow)
        value->number = narrow;
    return true;
}

static bool promise(unpacker *in, uint64_t parts)
{
    in->promised += parts;
    return parts <= UINT32_MAX && in->promised <= in->rest.length;
}

static bool take_layout(unpacker *in, uint64_t count)
{
    if (count > PL_MIN(in->rest.length, (size_t)UINT32_MAX))
        return false;
    pl_str *keys = pl_take(in->arena, pl_str, count);
    for (uint64_t i = 0; i < count; i++) {
        int tag;
        uint64_t size;
        if (!take_head(in, &tag, &size) || tag != STRING || !take_text(in, size, &keys[i]))
            return false;
    }
    pl_push(&in->layouts, (layout){keys, (uint32_t)count});
    return true;
}

static bool take_record(unpacker *in, uint64_t number, pl_value *value)
{
    if (number >= in->layouts.count || !promise(in, in->layouts.at[number].count))
        return false;
    *value = pl_record_of(in->arena, in->layouts.at[number].keys, in->layouts.at[number].count);
    return true;
}

/* Leaves the value's parts unfilled. */
static bool take_value(unpacker *in, pl_value *value)
{
    int tag;
    uint64_t size;
    pl_str text;
    if (!take_head(in, &tag, &size))
        return false;
    bool unquoted = tag == CONSTANT && size == UNQUOTED;
    if (unquoted && (!take_head(in, &tag, &size) || tag != STRING))
        return false;
    switch (tag) {
    case CONSTANT:
        *value = size ? pl_bool(size == 2) : (pl_value){0};
        return size <= 2;
    case WHOLE:
        *value = pl_number((double)size);
        return true;
    case REAL:
        return take_real(in, size, value);
    case STRING:
        if (!take_text(in, size, &text))
            return false;
        *value = pl_string(text);
        value->unquoted = unquoted;
        return true;
    case NEW_RECORD:
        return take_layout(in, size) && take_record(in, in->layouts.count - 1, value);
    case RECORD:
        return take_record(in, size, value);
    default:
        if (!promise(in, size))
            return false;
        *value = pl_list(in->arena, size);
        value->kind = tag == LIST ? PL_LIST : PL_TUPLE;
        return true;
    }
}

bool pl_value_unpack(pl_str packed, pl_arena *arena, pl_value *value, pl_error *err)
{
    unpacker in = {.rest = pl_str_copy(arena, packed), .promised = 1, .arena = arena};
    pl_push(&in.path, (unfilled){value, value + 1});
    bool ok = true;
    while (ok && in.path.count) {
        pl_value *part = pl_last(&in.path).next++;
        if (part + 1 == pl_last(&in.path).end)
            in.path.count--;
        in.promised--;
        ok = take_value(&in, part);
        if (ok && pl_has_parts(*part) && part->length)
            pl_push(&in.path, (unfilled){pl_parts(*part), pl_parts(*part) + part->length});
    }
    pl_release(&in.path);
    pl_release(&in.layouts);
    return (ok && !in.rest.length) || pl_fail(err, "the stored example is damaged");
}
