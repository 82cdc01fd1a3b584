/* Strings, which are UTF-8 and are counted in code points. */
#include "batch/vm/walker.h"

#include <limits.h>
#include <wchar.h>
#include <wctype.h>

enum { SHORT_TEXT = 64, LONGEST_QUOTE = 60 };

static size_t after_character(pl_str text, size_t offset)
{
    do
        offset++;
    while (offset < text.length && pl_continues_character(text.at[offset]));
    return offset;
}

static pl_text_place *place_in(pl_walker *w, pl_value string)
{
    pl_text_place *place = &w->places[string.length > SHORT_TEXT];
    if (place->text.at != string.text || place->text.length != string.length) {
        *place = (pl_text_place){.text = pl_value_text(string)};
        for (size_t i = 0; i < string.length; i++)
            place->characters += !i || !pl_continues_character(string.text[i]);
    }
    return place;
}

size_t pl_walk_characters(pl_walker *w, pl_value string)
{
    return place_in(w, string)->characters;
}

static size_t offset_of(pl_text_place *place, size_t index)
{
    if (place->characters == place->text.length)
        return index;
    if (index == place->characters)
        return place->text.length;
    for (; place->index < index; place->index++)
        place->offset = after_character(place->text, place->offset);
    for (; place->index > index; place->index--)
        do
            place->offset--;
        while (place->offset && pl_continues_character(place->text.at[place->offset]));
    return place->offset;
}

pl_value pl_walk_substring(pl_walker *w, pl_value string, size_t start, size_t stop)
{
    pl_text_place *place = place_in(w, string);
    size_t first = offset_of(place, start);
    return pl_string((pl_str){first ? string.text + first : string.text, offset_of(place, stop) - first});
}

bool pl_walk_chars(pl_walker *w, pl_value string, pl_value *list)
{
    if (!pl_walk_list(w, (double)pl_walk_characters(w, string), list))
        return false;
    size_t offset = 0;
    for (uint32_t i = 0; i < list->length; i++) {
        size_t next = after_character(pl_value_text(string), offset);
        list->items[i] = pl_string((pl_str){string.text + offset, next - offset});
        offset = next;
    }
    return true;
}

/* Like a list, the string that was joined last has room to grow in place. */
bool pl_walk_join_text(pl_walker *w, pl_value a, pl_value b, pl_value *out)
{
    size_t length = (size_t)a.length + b.length;
    *out = a.length ? a : b;
    if (!a.length || !b.length)
        return true;
    if (a.text + a.length != w->text_end || b.length >= (size_t)(w->text_limit - w->text_end)) {
        size_t size = length + length / 2 + 1;
        if (!pl_walk_afford(w, (double)size))
            return false;
        char *copy = memcpy(pl_take(&w->lasting, char, size), a.text, a.length);
        out->text = copy;
        w->text_end = copy + a.length;
        w->text_limit = copy + size;
    }
    w->text_end = mempcpy(w->text_end, b.text, b.length);
    out->length = (uint32_t)length;
    return true;
}

static bool lower_unicode(pl_walker *w, pl_str text)
{
    pl_tracer *tracer = w->tracer;
    if (!tracer->unicode && !(tracer->unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)))
        return pl_walk_fail(w, "lower needs the system's C.UTF-8 locale for text that is not ASCII");
    pl_reserve(&w->text, 2 * text.length + MB_LEN_MAX); /* no letter grows by more than half */
    locale_t before = uselocale(tracer->unicode);
    for (size_t offset = 0, next; offset < text.length; offset = next) {
        next = after_character(text, offset);
        wchar_t letter;
        mbstate_t state = {0};
        if (mbrtowc(&letter, text.at + offset, next - offset, &state) == next - offset)
            w->text.count += wcrtomb(w->text.at + w->text.count, (wchar_t)towlower((wint_t)letter), &state);
        else
            pl_append(&w->text, text.at + offset, next - offset);
    }
    uselocale(before);
    return true;
}

bool pl_walk_lower(pl_walker *w, pl_value string, pl_value *out)
{
    bool ascii = true;
    bool capitals = false;
    for (uint32_t i = 0; i < string.length; i++) {
        ascii &= !(string.text[i] & 0x80);
        capitals |= string.text[i] >= 'A' && string.text[i] <= 'Z';
    }
    *out = string;
    if (ascii && !capitals)
        return true;
    w->text.count = 0;
    for (uint32_t i = 0; ascii && i < string.length; i++) {
        char letter = string.text[i];
        pl_push(&w->text, (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter));
    }
    if (!ascii && !lower_unicode(w, pl_value_text(string)))
        return false;
    *out = pl_walk_written(w);
    return true;
}

pl_value pl_walk_written(pl_walker *w)
{
    return pl_string(pl_str_copy(&w->lasting, (pl_str){w->text.at, w->text.count}));
}

bool pl_walk_parse_number(pl_walker *w, pl_value string, bool whole, double *number)
{
    w->text.count = 0;
    pl_put(&w->text, pl_value_text(string));
    char *end;
    *number = strtod(w->text.at, &end);
    bool allowed = whole ? !w->text.at[strspn(w->text.at, "0123456789+- \t\r\n")] : !strpbrk(w->text.at, "xX(");
    if (allowed && end != w->text.at && !end[strspn(end, " \t\r\n")])
        return true;
    size_t quoted = PL_MIN(pl_walk_characters(w, string), (size_t)LONGEST_QUOTE);
    pl_str start = pl_value_text(pl_walk_substring(w, string, 0, quoted));
    return pl_walk_fail(w, "expected a %snumber, not \"%.*s\"", whole ? "whole " : "", PL_STR_ARG(start));
}

bool pl_walk_json(pl_walker *w, pl_value value)
{
    pl_walk_begin(w, &value);
    for (const pl_value *part; (part = pl_walk_next(w));) {
        if (part->kind >= PL_FIRST_TRACER_KIND)
            return pl_walk_fail(w, "%s that holds %s cannot be written; write its parts one by one",
                                pl_kind_name(value), pl_kind_name(*part));
        if (!pl_walk_step(w))
            return false;
        if (pl_has_parts(*part))
            pl_walk_enter(w, *part);
    }
    w->text.count = 0;
    pl_value_put_json(&w->text, value);
    return true;
}
