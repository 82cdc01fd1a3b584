/* A library for LD_PRELOAD that refuses the request for memory whose number, from 1, is in REFUSE. Without that, it
 * writes how many requests there were to standard error.
 *
 * A shared HDF5 does not survive every refusal, nor json-c one for its copy of a key. So Pleat keeps room for them, and
 * those requests are not counted. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static _Atomic long requests;
static long refused = -1;

__attribute__((constructor)) static void start(void)
{
    const char *number = getenv("REFUSE");
    refused = number ? strtol(number, NULL, 10) : 0;
}

__attribute__((destructor)) static void finish(void)
{
    if (!refused)
        dprintf(STDERR_FILENO, "%ld requests\n", requests);
}

static bool in_library(void *code, const char *name)
{
    struct dl_find_object found;
    return !_dl_find_object(code, &found) && strstr(found.dlfo_link_map->l_name, name);
}

static bool refuses(void *caller)
{
    if (refused < 0 || in_library(caller, "hdf5") || ++requests != refused)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : __libc_realloc(block, size);
}

char *strdup(const char *text)
{
    void *caller = __builtin_return_address(0);
    char *copy = !in_library(caller, "json-c") && refuses(caller) ? NULL : __libc_malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset)
{
    return refuses(__builtin_return_address(0))
               ? MAP_FAILED
               : (void *)syscall(SYS_mmap, address, length, protection, flags, file, offset);
}
