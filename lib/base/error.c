#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

size_t pl_escape_controls(char *to, size_t room, const char *text, size_t length, const char *spared)
{
    size_t used = 0;
    for (size_t at = 0; at < length && used + sizeof "\\xNN" <= room;) {
        int32_t code;
        ptrdiff_t size = utf8proc_iterate((const uint8_t *)text + at, (ptrdiff_t)(length - at), &code);
        if (size > 0 && (utf8proc_category(code) != UTF8PROC_CATEGORY_CC || (code && strchr(spared, code)))) {
            memcpy(to + used, text + at, (size_t)size);
            used += (size_t)size;
            at += (size_t)size;
        } else {
            used += (size_t)snprintf(to + used, room - used, "\\x%02x", (unsigned char)text[at++]);
        }
    }
    to[used] = '\0';
    return used;
}

void pl_error_set(pl_error *err, const char *format, ...)
{
    char text[sizeof err->text]; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    *err = (pl_error){0};
    pl_escape_controls(err->text, sizeof err->text, text, strlen(text), "\n\t");
}

void pl_error_prefix(pl_error *err, const char *format, ...)
{
    char context[sizeof err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    pl_error joined;
    pl_error_set(&joined, "%s: %s", context, err->text);
    memcpy(err->text, joined.text, sizeof joined.text);
}
