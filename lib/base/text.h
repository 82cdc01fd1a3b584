/* Counted strings, text building, and tables that number strings. */
#ifndef PL_TEXT_H
#define PL_TEXT_H

#include "base/hash_table.h"

typedef struct {
    const char *at;
    size_t length;
} pl_str;

#define PL_STR_ARG(s) (int)(s).length, (s).at /* for "%.*s" */

static inline pl_str pl_str_of(const char *text)
{
    return (pl_str){text, strlen(text)};
}

static inline bool pl_str_equal(pl_str a, pl_str b)
{
    return a.length == b.length && (!a.length || a.at == b.at || !memcmp(a.at, b.at, a.length));
}

static inline bool pl_str_is(pl_str a, const char *text)
{
    return pl_str_equal(a, pl_str_of(text));
}

/* Whether a byte of UTF-8 is not its character's first. */
static inline bool pl_continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Digits only, at most 18 of them; -1 for anything else. */
static inline int64_t pl_parse_whole(pl_str text)
{
    if (!text.length || text.length > 18)
        return -1;
    int64_t number = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.at[i] < '0' || text.at[i] > '9')
            return -1;
        number = number * 10 + (text.at[i] - '0');
    }
    return number;
}

double pl_parse_number(const char *text); /* NaN unless all of it is one */

pl_str pl_str_copy(pl_arena *arena, pl_str text); /* the copy ends in a NUL that its length leaves out */

/* These append to `out`, and keep a NUL after its last byte. */
void pl_put(pl_bytes *out, pl_str text);
void pl_printf(pl_bytes *out, const char *format, ...) PL_PRINTF(2);
void pl_put_printable(pl_bytes *out, pl_str text); /* see pl_escape_controls */
void pl_put_json_string(pl_bytes *out, pl_str text);
/* Starts a member of the JSON object that is open in `out`, after a comma if it has others. */
void pl_put_json_key(pl_bytes *out, const char *name);
void pl_put_json_number(pl_bytes *out, const char *name, double number); /* a whole member */
/* Digits that read back as the same number. JSON has no infinity or NaN, so those are written as null. */
void pl_put_float(pl_bytes *out, float number);
void pl_put_double(pl_bytes *out, double number);

/* Numbers byte strings from 0, in order of arrival, and owns copies of them. All zeros is an empty table. */
typedef struct {
    PL_VEC(pl_str) names; /* each ends in a NUL, and is aligned to 8 bytes */
    pl_hash_table numbers;
    pl_arena storage;
} pl_names;

int32_t pl_names_find(const pl_names *table, pl_str name); /* -1 if absent */
int32_t pl_names_add(pl_names *table, pl_str name);        /* its number, old or new */
void pl_names_expect(const pl_names *table, pl_str name);  /* starts to fetch what finding it will read */
void pl_names_clear(pl_names *table);
void pl_names_free(pl_names *table);

#endif
