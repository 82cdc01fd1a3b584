/* The immutable values that readers give and defs compute with. They live in an arena and are never freed singly. */
#ifndef PL_VALUE_H
#define PL_VALUE_H

#include "base/text.h"

typedef enum {
    PL_NULL,
    PL_BOOL,
    PL_NUMBER,
    PL_STRING,
    PL_LIST,
    PL_TUPLE,
    PL_RECORD,
    PL_FIRST_TRACER_KIND /* the tracer adds kinds of its own, such as tensors, from here on */
} pl_value_kind;

typedef struct pl_record pl_record;

typedef struct pl_value {
    uint16_t kind;
    union {
        int16_t excess;   /* of a long whole number: what rounding it to a double took off */
        int16_t unquoted; /* JSON had it as a number: a string of digits wider than 64 bits, a NaN or an infinity */
    };
    union {
        uint32_t length; /* bytes of a string; items of a list or tuple; fields of a record */
        uint32_t origin; /* of a number: where its gradient goes (see pl_origin), or 0 */
    };
    union {
        double number;    /* also a boolean's 0 or 1 */
        const char *text; /* UTF-8 without NULs, and not terminated */
        struct pl_value *items;
        pl_record *record;
        const void *object;
    };
} pl_value;

struct pl_record {
    const pl_str *keys; /* often shared by many records, and valid for as long as the record is */
    pl_value fields[];
};

static inline pl_value pl_number(double number)
{
    return (pl_value){.kind = PL_NUMBER, .number = number};
}

/* These keep every digit, as ids need, although arithmetic sees only the nearest double. */
pl_value pl_whole(int64_t whole);
pl_value pl_unsigned(uint64_t whole);
bool pl_value_whole(pl_value value, int64_t *whole); /* false unless it is a whole number that fits */

static inline pl_value pl_bool(bool truth)
{
    return (pl_value){.kind = PL_BOOL, .number = truth};
}

/* Borrows the bytes. */
static inline pl_value pl_string(pl_str text)
{
    return (pl_value){.kind = PL_STRING, .length = (uint32_t)text.length, .text = text.at};
}

static inline pl_str pl_value_text(pl_value string)
{
    return (pl_str){string.text, string.length};
}

/* The caller fills the items. */
static inline pl_value pl_list(pl_arena *arena, size_t length)
{
    return (pl_value){.kind = PL_LIST, .length = (uint32_t)length, .items = pl_take(arena, pl_value, length)};
}

/* Borrows the keys. The caller fills the fields. */
static inline pl_value pl_record_of(pl_arena *arena, const pl_str *keys, size_t length)
{
    pl_record *record = pl_arena_take(arena, sizeof *record + length * sizeof(pl_value));
    record->keys = keys;
    return (pl_value){.kind = PL_RECORD, .length = (uint32_t)length, .record = record};
}

static inline const pl_value *pl_field(pl_value record, pl_str key)
{
    for (uint32_t i = 0; i < record.length; i++)
        if (pl_str_equal(record.record->keys[i], key))
            return &record.record->fields[i];
    return NULL;
}

static inline bool pl_has_parts(pl_value value)
{
    return value.kind == PL_LIST || value.kind == PL_TUPLE || value.kind == PL_RECORD;
}

/* A list's or tuple's items, or a record's fields. */
static inline pl_value *pl_parts(pl_value value)
{
    return value.kind == PL_RECORD ? value.record->fields : value.items;
}

struct pl_visit_level {
    pl_value value;
    uint32_t next;
};

/* Visits a value and all its parts in the order of writing, without recursion. It starts as {.value = root}. */
typedef struct {
    pl_value value;
    bool leaving;      /* a value with parts is visited again after them */
    uint32_t position; /* among its siblings, unless leaving */
    const pl_str *key; /* of a record's field, unless leaving; else NULL */
    PL_VEC(struct pl_visit_level) path;
    bool started;
} pl_visit;

/* False at the end, when it has released its memory. */
static inline bool pl_visit_next(pl_visit *visit)
{
    if (!visit->started) {
        visit->started = true;
        return true;
    }
    if (!visit->leaving && pl_has_parts(visit->value))
        pl_push(&visit->path, (struct pl_visit_level){visit->value, 0});
    if (!visit->path.count) {
        pl_release(&visit->path);
        return false;
    }
    struct pl_visit_level *level = &pl_last(&visit->path);
    visit->leaving = level->next == level->value.length;
    visit->key = NULL;
    if (visit->leaving) {
        visit->value = level->value;
        visit->path.count--;
        return true;
    }
    visit->position = level->next++;
    visit->value = pl_parts(level->value)[visit->position];
    if (level->value.kind == PL_RECORD)
        visit->key = &level->value.record->keys[visit->position];
    return true;
}

/* How many bytes at the start of `text` are UTF-8 without NULs, as a string must be. */
size_t pl_utf8_prefix(pl_str text);

/* These take the plain kinds only, at any depth. */
void pl_value_put_json(pl_bytes *out, pl_value value);
/* The compact form in which a trace carries an example. Unpacking checks every byte, and borrows none. */
void pl_value_pack(pl_bytes *out, pl_value value);
bool pl_value_unpack(pl_str packed, pl_arena *arena, pl_value *value, pl_error *err);

#endif
