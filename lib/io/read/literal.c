/* Python's literals, which pandas writes for a list in a table's cell, respelled as JSON. */
#include "io/read/format.h"

#include <utf8proc.h>

/* `at` is after a backslash. Returns what follows the escape. */
static const char *put_escape(pl_bytes *out, const char *at)
{
    size_t digits = *at == 'x' ? 2 : *at == 'U' ? 8 : 0;
    char hex[9] = "";
    if (digits && strspn(strncpy(hex, at + 1, digits), "0123456789abcdefABCDEF") == digits) {
        long code = strtol(hex, NULL, 16);
        uint8_t bytes[4];
        if (code <= UINT16_MAX || code > 0x10ffff)
            pl_printf(out, code <= UINT16_MAX ? "\\u%04lx" : "\\U%08lx", code);
        else
            pl_append(out, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
        return at + 1 + digits;
    }
    if (*at != '\'')
        pl_push(out, '\\');
    pl_append(out, at, *at != '\0');
    return at + (*at != '\0');
}

static const char *put_string(pl_bytes *out, const char *at)
{
    char quote = *at++;
    pl_push(out, '"');
    while (*at && *at != quote) {
        if (*at == '\\') {
            at = put_escape(out, at + 1);
            continue;
        }
        if (*at == '"')
            pl_push(out, '\\');
        pl_push(out, *at++);
    }
    pl_append(out, "\"", *at != '\0');
    return at + (*at != '\0');
}

static const char *put_word(pl_bytes *out, const char *at)
{
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"},  {"None", "null"},
                                           {"nan", "NaN"},   {"inf", "Infinity"}, {"-inf", "-Infinity"}};
    pl_str word = {at, strcspn(at, " \t\n\v\f\r,:[]{}()'\"")}, spelled = word;
    for (size_t i = 0; i < PL_COUNT(words); i++)
        if (pl_str_is(word, words[i][0]))
            spelled = pl_str_of(words[i][1]);
    pl_put(out, spelled);
    return at + word.length;
}

pl_str pl_literal_as_json(pl_str text, pl_arena *arena)
{
    pl_bytes out = {0};
    bool after_value = false;
    for (const char *at = pl_str_copy(arena, text).at; *at;) {
        if (pl_is_space(*at)) {
            pl_push(&out, *at++);
            continue;
        }
        bool ends_tuple_of_one = !strncmp(at, ",)", 2);
        if (strchr(",:]})", *at)) {
            at += ends_tuple_of_one;
            after_value = *at != ',' && *at != ':';
            pl_push(&out, (char)(*at == ')' ? ']' : *at));
            at++;
            continue;
        }
        if (after_value && pl_is_space(at[-1])) /* NumPy writes no commas */
            pl_push(&out, ',');
        after_value = !strchr("[{(", *at);
        if (after_value)
            at = *at == '\'' || *at == '"' ? put_string(&out, at) : put_word(&out, at);
        else
            pl_push(&out, (char)(*at++ == '{' ? '{' : '['));
    }
    pl_str json = pl_str_copy(arena, (pl_str){out.at, out.count});
    pl_release(&out);
    return json;
}
