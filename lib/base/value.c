#include "base/value.h"

#include <math.h>
#include <utf8proc.h>

pl_value pl_unsigned(uint64_t whole)
{
    pl_value value = pl_number((double)whole);
    value.excess = (int16_t)(int64_t)(value.number < 0x1p64 ? whole - (uint64_t)value.number : whole);
    return value;
}

pl_value pl_whole(int64_t whole)
{
    if (whole >= 0)
        return pl_unsigned((uint64_t)whole);
    pl_value value = pl_number((double)whole);
    value.excess = (int16_t)(whole - (int64_t)value.number);
    return value;
}

static bool is_whole(pl_value value)
{
    return value.kind == PL_NUMBER && value.number == floor(value.number) && value.number >= -0x1p63 &&
           (value.number < 0x1p64 || (value.number == 0x1p64 && value.excess < 0));
}

/* Of a value for which is_whole holds. */
static uint64_t magnitude(pl_value value)
{
    uint64_t rounded = value.number < 0x1p64 ? (uint64_t)fabs(value.number) : 0;
    return rounded + (uint64_t)(value.number < 0 ? -value.excess : value.excess);
}

bool pl_value_whole(pl_value value, int64_t *whole)
{
    if (!is_whole(value) || (value.number > 0 && magnitude(value) > INT64_MAX))
        return false;
    *whole = (int64_t)(value.number < 0 ? 0 - magnitude(value) : magnitude(value));
    return true;
}

/* The length of the character that starts with a byte above 127, or 0 if there is none. */
static size_t wide_character(const unsigned char *at, size_t room)
{
    int32_t code;
    ptrdiff_t length = utf8proc_iterate(at, (ptrdiff_t)room, &code);
    return length < 0 ? 0 : (size_t)length;
}

static bool eight_plain_bytes(const unsigned char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return !((word | (word - 0x0101010101010101U)) & 0x8080808080808080U);
}

size_t pl_utf8_prefix(pl_str text)
{
    const unsigned char *bytes = (const unsigned char *)text.at;
    size_t done = 0;
    for (size_t step = 1; step && done < text.length; done += step) {
        while (text.length - done > 8 && eight_plain_bytes(bytes + done))
            done += 8;
        step = bytes[done] < 0x80 ? bytes[done] != 0 : wide_character(bytes + done, text.length - done);
    }
    return done;
}

static void put_json_start(pl_bytes *out, pl_value value)
{
    if (value.kind == PL_BOOL)
        pl_put(out, pl_str_of(value.number != 0 ? "true" : "false"));
    else if (is_whole(value) && fabs(value.number) >= 0x1p53)
        pl_printf(out, "%s%llu", value.number < 0 ? "-" : "", (unsigned long long)magnitude(value));
    else if (value.kind == PL_NUMBER && !isfinite(value.number) && value.unquoted)
        pl_put(out, pl_str_of(isnan(value.number) ? "NaN" : value.number < 0 ? "-Infinity" : "Infinity"));
    else if (value.kind == PL_NUMBER)
        pl_put_double(out, value.number);
    else if (value.kind == PL_STRING && value.unquoted)
        pl_put(out, pl_value_text(value));
    else if (value.kind == PL_STRING)
        pl_put_json_string(out, pl_value_text(value));
    else if (pl_has_parts(value))
        pl_put(out, pl_str_of(value.kind == PL_RECORD ? "{" : "["));
    else
        pl_put(out, pl_str_of("null"));
}

void pl_value_put_json(pl_bytes *out, pl_value value)
{
    for (pl_visit visit = {.value = value}; pl_visit_next(&visit);) {
        if (visit.leaving) {
            pl_put(out, pl_str_of(visit.value.kind == PL_RECORD ? "}" : "]"));
            continue;
        }
        if (visit.position)
            pl_push(out, ',');
        if (visit.key) {
            pl_put_json_string(out, *visit.key);
            pl_push(out, ':');
        }
        put_json_start(out, visit.value);
    }
}
