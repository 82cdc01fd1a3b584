#include "check.h"

#include "base/hash.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { MOST_SHOWN = 20 };

static long checks, failures;

void check_that(bool ok, const char *file, int line, const char *format, ...)
{
    checks++;
    if (ok || ++failures > MOST_SHOWN)
        return;
    va_list args;
    va_start(args, format);
    printf("%s:%d: ", file, line);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

bool is_close(double actual, double expected, double tolerance)
{
    return actual == expected || fabs(actual - expected) <= tolerance * fmax(1, fabs(expected));
}

double random_unit(uint64_t key, uint64_t counter)
{
    return ((double)(pl_random(key, counter) >> 12) + 0.5) * 0x1p-52;
}

int check_status(void)
{
    printf("%ld checks, %ld wrong\n", checks, failures);
    return failures || !checks;
}
