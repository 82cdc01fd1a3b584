#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void pl_error_set(pl_error *err, const char *format, ...)
{
    pl_error fresh = {0}; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, args);
    va_end(args);
    *err = fresh;
}

void pl_error_prefix(pl_error *err, const char *format, ...)
{
    char context[sizeof err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    bool quiet = err->quiet;
    pl_error_set(err, "%s: %s", context, err->text);
    err->quiet = quiet;
}
