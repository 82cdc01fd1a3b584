/* HDF5 crashes when some of its small requests for memory fail. Where it is linked statically, the linker's --wrap
 * sends them here, and the tool ends with a message instead. Its outputs are then those of a killed tool: none. */
#include "cli.h"

#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
char *__real_strdup(const char *text);

/* HDF5 runs under the library's one mutex. A file can make it ask for far more than the file holds. */
static bool allowed(size_t bytes)
{
    return !pl_holds_mutex() || pl_has_room(bytes);
}

/* Large requests are for data, and HDF5 reports those failures well. */
static void *checked(void *block, size_t bytes)
{
    if (block || !bytes || bytes >= PL_SPARE_BYTES || !pl_holds_mutex())
        return block;
    cli_note("out of memory while reading or writing HDF5");
    _exit(1);
}

void *__wrap_malloc(size_t size)
{
    return checked(allowed(size) ? __real_malloc(size) : NULL, size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return checked(allowed(count * size) ? __real_calloc(count, size) : NULL, count * size);
}

void *__wrap_realloc(void *block, size_t size)
{
    return checked(allowed(size) ? __real_realloc(block, size) : NULL, size);
}

char *__wrap_strdup(const char *text)
{
    return checked(__real_strdup(text), 1);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
