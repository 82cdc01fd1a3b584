/* Strings, which are UTF-8 and are counted in code points. */
#include "batch/vm/vm.h"
#include "io/read/reader.h"

#include <errno.h>
#include <math.h>
#include <utf8proc.h>

enum { SHORT_TEXT = 64, LONGEST_QUOTE = 60 };

static size_t after_character(pl_str text, size_t offset)
{
    do
        offset++;
    while (offset < text.length && pl_continues_character(text.at[offset]));
    return offset;
}

static pl_text_place *place_in(pl_vm *vm, pl_value string)
{
    pl_text_place *place = &vm->places[string.length > SHORT_TEXT];
    if (place != vm->places && (place->text.at != string.text || place->text.length != string.length)) {
        pl_text_place older = place[1];
        place[1] = *place;
        *place = older;
    }
    if (place->text.at != string.text || place->text.length != string.length) {
        *place = (pl_text_place){.text = pl_value_text(string)};
        for (size_t i = 0; i < string.length; i++)
            place->characters += !i || !pl_continues_character(string.text[i]);
    }
    return place;
}

size_t pl_vm_characters(pl_vm *vm, pl_value string)
{
    return place_in(vm, string)->characters;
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

pl_value pl_vm_substring(pl_vm *vm, pl_value string, size_t start, size_t stop)
{
    pl_text_place *place = place_in(vm, string);
    size_t first = offset_of(place, start);
    return pl_string((pl_str){first ? string.text + first : string.text, offset_of(place, stop) - first});
}

bool pl_vm_chars(pl_vm *vm, pl_value string, pl_value *list)
{
    if (!pl_vm_list(vm, (double)pl_vm_characters(vm, string), list))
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
bool pl_vm_join_text(pl_vm *vm, pl_value a, pl_value b, pl_value *out)
{
    size_t length = (size_t)a.length + b.length;
    *out = pl_string(pl_value_text(a.length ? a : b));
    if (!a.length || !b.length)
        return true;
    if (a.text + a.length != vm->text_end || b.length >= (size_t)(vm->text_limit - vm->text_end)) {
        size_t size = length + length / 2 + 1;
        if (!pl_vm_afford(vm, (double)size))
            return false;
        char *copy = memcpy(pl_take(&vm->lasting, char, size), a.text, a.length);
        out->text = copy;
        vm->text_end = copy + a.length;
        vm->text_limit = copy + size;
    }
    vm->text_end = mempcpy(vm->text_end, b.text, b.length);
    out->length = (uint32_t)length;
    return true;
}

bool pl_vm_need_texts(pl_vm *vm, const pl_value *args, int count)
{
    for (int i = 0; i < count; i++)
        if (args[i].kind != PL_STRING)
            return pl_vm_fail(vm, "%s needs a string, not %s", vm->at->node->text.at, pl_kind_name(args[i]));
    return true;
}

/* A byte that is not UTF-8 is a character of its own, with a negative code. */
static size_t decode(pl_str text, size_t offset, int32_t *code)
{
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text.at + offset, (utf8proc_ssize_t)(text.length - offset), code);
    return size > 0 ? (size_t)size : 1;
}

static bool change_case(pl_vm *vm, const pl_value *string, bool upper, pl_value *out)
{
    if (!pl_vm_need_texts(vm, string, 1))
        return false;
    pl_str text = pl_value_text(*string);
    vm->text.count = 0;
    pl_reserve(&vm->text, 2 * text.length); /* no letter grows by more than half */
    uint8_t *end = (uint8_t *)vm->text.at;
    for (size_t offset = 0, size; offset < text.length; offset += size) {
        int32_t code = (unsigned char)text.at[offset];
        size = code < 0x80 ? 1 : decode(text, offset, &code);
        if (code >= 0x80)
            end += utf8proc_encode_char(upper ? utf8proc_toupper(code) : utf8proc_tolower(code), end);
        else
            *end++ = (uint8_t)(text.at[offset] ^ ((uint32_t)code - (upper ? 'a' : 'A') < 26 ? 'a' ^ 'A' : 0));
    }
    vm->text.count = (size_t)((char *)end - vm->text.at);
    *out = pl_str_equal(text, (pl_str){vm->text.at, vm->text.count}) ? *string : pl_vm_written(vm);
    return true;
}

PL_NATIVE(pl_vm_lower)
{
    return change_case(vm, args, false, out);
}

PL_NATIVE(pl_vm_upper)
{
    return change_case(vm, args, true, out);
}

/* Where `part` first stands in `text`, from `offset` on; or NULL. */
static const char *search(pl_str text, size_t offset, pl_str part)
{
    if (!part.length)
        return text.length ? text.at + offset : "";
    return offset < text.length ? memmem(text.at + offset, text.length - offset, part.at, part.length) : NULL;
}

PL_NATIVE(pl_vm_strip)
{
    if (!pl_vm_need_texts(vm, args, count))
        return false;
    pl_str text = pl_value_text(args[0]);
    pl_str unwanted = count == 2 ? pl_value_text(args[1]) : pl_str_of(" \t\n\v\f\r");
    pl_str kept = {"", 0};
    for (size_t offset = 0, next; offset < text.length; offset = next) {
        next = after_character(text, offset);
        if (search(unwanted, 0, (pl_str){text.at + offset, next - offset}))
            continue;
        kept.at = kept.length ? kept.at : text.at + offset;
        kept.length = (size_t)(text.at + next - kept.at);
    }
    *out = pl_string(kept);
    return true;
}

PL_NATIVE(pl_vm_find)
{
    if (!pl_vm_need_texts(vm, args, count))
        return false;
    const char *found = search(pl_value_text(args[0]), 0, pl_value_text(args[1]));
    pl_str before = {args[0].text, found && args[0].length ? (size_t)(found - args[0].text) : 0};
    *out = pl_number(found ? (double)pl_vm_characters(vm, pl_string(before)) : -1);
    return true;
}

/* The second argument is a string, or a list of which one must match. */
static bool has_affix(pl_vm *vm, const pl_value *args, bool at_end, pl_value *out)
{
    const pl_value *affixes = pl_is_sequence(args[1]) ? args[1].items : &args[1];
    int count = pl_is_sequence(args[1]) ? (int)args[1].length : 1;
    if (!pl_vm_need_texts(vm, args, 1) || !pl_vm_need_texts(vm, affixes, count))
        return false;
    bool found = false;
    for (int i = 0; i < count; i++) {
        size_t length = affixes[i].length;
        found |= !length || (length <= args[0].length &&
                             !memcmp(args[0].text + (at_end ? args[0].length - length : 0), affixes[i].text, length));
    }
    *out = pl_bool(found);
    return true;
}

PL_NATIVE(pl_vm_starts_with)
{
    return has_affix(vm, args, false, out);
}

PL_NATIVE(pl_vm_ends_with)
{
    return has_affix(vm, args, true, out);
}

static bool split_at(pl_vm *vm, pl_str text, pl_str separator, double most, pl_value *out)
{
    if (!separator.length)
        return pl_vm_fail(vm, "%s cannot look for an empty string; chars(s) gives the characters",
                          vm->at->node->text.at);
    size_t cuts = 0;
    for (const char *at = text.at; (double)cuts != most && (at = search(text, (size_t)(at - text.at), separator));
         at += separator.length)
        cuts++;
    if (!pl_vm_list(vm, (double)cuts + 1, out))
        return false;
    for (size_t i = 0; i < cuts; i++) {
        size_t length = (size_t)(search(text, 0, separator) - text.at);
        out->items[i] = pl_string((pl_str){text.at, length});
        text = (pl_str){text.at + length + separator.length, text.length - length - separator.length};
    }
    out->items[cuts] = pl_string(text);
    return true;
}

PL_NATIVE(pl_vm_split)
{
    if (args[0].kind != PL_STRING)
        return pl_vm_apply(vm, args, count, out);
    int64_t most = -1;
    if (count > 3 || vm->at->positional != count)
        return pl_vm_fail(vm, "a string is split by split(s), split(s, separator) or split(s, separator, most)");
    if (!pl_vm_need_texts(vm, args, PL_MIN(count, 2)) ||
        (count == 3 && !pl_vm_whole(vm, args[2], "the most splits", &most)))
        return false;
    if (count > 1)
        return split_at(vm, pl_value_text(args[0]), pl_value_text(args[1]), (double)most, out);
    *out = pl_split_tokens(pl_value_text(args[0]), &vm->values);
    return pl_vm_afford(vm, 0);
}

static bool join_with(pl_vm *vm, pl_value separator, pl_value parts, pl_value *out)
{
    if (!pl_vm_need_texts(vm, &separator, 1) || !pl_vm_items(vm, parts, &parts) ||
        !pl_vm_need_texts(vm, parts.items, (int)parts.length))
        return false;
    double length = 0;
    for (uint32_t i = 0; i < parts.length; i++)
        length += (double)parts.items[i].length + (i ? separator.length : 0);
    if (!pl_vm_afford(vm, length))
        return false;
    vm->text.count = 0;
    for (uint32_t i = 0; i < parts.length; i++) {
        pl_append(&vm->text, separator.text, i ? separator.length : 0);
        pl_append(&vm->text, parts.items[i].text, parts.items[i].length);
    }
    *out = pl_vm_written(vm);
    return true;
}

PL_NATIVE(pl_vm_join_texts)
{
    bool list_first = pl_is_sequence(args[0]);
    return join_with(vm, args[list_first], args[!list_first], out);
}

PL_NATIVE(pl_vm_replace)
{
    pl_value parts;
    return pl_vm_need_texts(vm, args, count) &&
           split_at(vm, pl_value_text(args[0]), pl_value_text(args[1]), -1, &parts) &&
           join_with(vm, args[2], parts, out);
}

pl_value pl_vm_written(pl_vm *vm)
{
    return pl_string(pl_str_copy(&vm->lasting, (pl_str){vm->text.at, vm->text.count}));
}

bool pl_vm_parse_number(pl_vm *vm, pl_value string, bool whole, pl_value *number)
{
    vm->text.count = 0;
    pl_put(&vm->text, pl_value_text(string));
    char *end;
    errno = 0;
    if (whole)
        *number = pl_whole(strtoll(vm->text.at, &end, 10));
    if (!whole || errno || *end) /* pandas writes 1 as 1.0 */
        *number = pl_number(strtod(vm->text.at, &end));
    bool parsed = !strpbrk(vm->text.at, "xX(") && end != vm->text.at && !end[strspn(end, " \t\r\n")];
    if (parsed && (!whole || (isfinite(number->number) && number->number == floor(number->number))))
        return true;
    const char *advice = string.length ? "" : "; the field is empty";
    if (strchr(end, ',') && !end[strspn(end, "0123456789,. ")])
        advice = "; a comma is read neither as a decimal mark nor between thousands: write float(replace(s, \",\", "
                 "\".\")) for the first";
    size_t quoted = PL_MIN(pl_vm_characters(vm, string), (size_t)LONGEST_QUOTE);
    pl_str start = pl_value_text(pl_vm_substring(vm, string, 0, quoted));
    vm->text.count = 0;
    pl_put_json_string(&vm->text, start);
    return pl_vm_fail(vm, "expected a %snumber, not %.*s%s", whole ? "whole " : "", (int)vm->text.count, vm->text.at,
                      advice);
}

bool pl_vm_json(pl_vm *vm, pl_value value)
{
    pl_vm_visit(vm, &value);
    for (const pl_value *part; (part = pl_vm_visit_next(vm));) {
        if (part->kind >= PL_FIRST_TRACER_KIND)
            return pl_vm_fail(vm, "%s that holds %s cannot be written; write its parts one by one", pl_kind_name(value),
                              pl_kind_name(*part));
        if (!pl_vm_step(vm))
            return false;
        if (pl_has_parts(*part))
            pl_vm_visit_parts(vm, *part);
    }
    vm->text.count = 0;
    pl_value_put_json(&vm->text, value);
    return true;
}
