/* A stand-in for libcuda, with one GPU that is the calling thread. It is stricter than the real one: new memory holds
 * NaNs, each allocation ends at an unmapped page, and a copy that leaves its allocation or a leak is fatal.
 *
 * EMULATOR_BYTES limits the memory. EMULATOR_TRAFFIC names a file that gets the bytes copied up and down. */
#include "threads.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, NOT_FOUND = 500 };
enum { CAPABILITY_MAJOR = 75, MOST_ALLOCATIONS = 1 << 14, GUARD_BYTES = 1 << 20 };

static struct allocation {
    char *at;
    size_t bytes;
} allocations[MOST_ALLOCATIONS];
static int allocation_count, users;
/* LeakSanitizer can crash on thread-local storage that is allocated on demand. */
static _Thread_local void *current __attribute__((tls_model("initial-exec")));
static size_t bytes_held, bytes_up, bytes_down;

int cuInit(unsigned flags)
{
    return flags ? INVALID_VALUE : 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

int cuGetErrorString(int error, const char **text)
{
    *text = error == OUT_OF_MEMORY ? "out of memory" : "the emulator refuses";
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    return *device = ordinal;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = attribute == CAPABILITY_MAJOR ? 9 : 0;
    return device;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = &users;
    users++;
    return device;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    if (--users)
        return device;
    if (allocation_count)
        misuse("device memory was not freed");
    FILE *traffic = getenv("EMULATOR_TRAFFIC") ? fopen(getenv("EMULATOR_TRAFFIC"), "w") : NULL;
    if (traffic) {
        fprintf(traffic, "%zu %zu\n", bytes_up, bytes_down);
        fclose(traffic);
    }
    return device;
}

int cuCtxSetCurrent(void *context)
{
    current = context;
    return context == &users ? 0 : INVALID_VALUE;
}

int cuCtxSynchronize(void)
{
    return 0;
}

static size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) / page * page;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    const char *limit = getenv("EMULATOR_BYTES");
    if (!bytes || !current)
        return INVALID_VALUE;
    if (allocation_count == MOST_ALLOCATIONS || (limit && bytes_held + bytes > strtoull(limit, NULL, 10)))
        return OUT_OF_MEMORY;
    size_t usable = whole_pages(bytes);
    char *start = mmap(NULL, usable + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start += GUARD_BYTES, usable, PROT_READ | PROT_WRITE))
        return OUT_OF_MEMORY;
    memset(start, 0xff, usable);
    allocations[allocation_count++] = (struct allocation){start + usable - bytes, bytes};
    bytes_held += bytes;
    *address = (uintptr_t)(start + usable - bytes);
    return 0;
}

static struct allocation *owner_of(uint64_t address, size_t bytes)
{
    for (struct allocation *a = allocations; a < allocations + allocation_count; a++)
        if (address >= (uintptr_t)a->at && address + bytes <= (uintptr_t)a->at + a->bytes)
            return a;
    misuse("an address is not in device memory");
}

static void *checked(uint64_t address, size_t bytes)
{
    char *start = owner_of(address, bytes)->at;
    return start + (address - (uintptr_t)start);
}

/* The addresses are never used again, so a kernel that kept one crashes. */
int cuMemFree_v2(uint64_t address)
{
    struct allocation *a = owner_of(address, 1);
    size_t usable = whole_pages(a->bytes);
    mmap(a->at + a->bytes - usable, usable, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    bytes_held -= a->bytes;
    *a = allocations[--allocation_count];
    return 0;
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes)
{
    memcpy(checked(to, bytes), from, bytes);
    bytes_up += bytes;
    return 0;
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes)
{
    memcpy(to, checked(from, bytes), bytes);
    bytes_down += bytes;
    return 0;
}

int cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes)
{
    memcpy(checked(to, bytes), checked(from, bytes), bytes);
    return 0;
}

int cuMemsetD8_v2(uint64_t to, unsigned char byte, size_t bytes)
{
    memset(checked(to, bytes), byte, bytes);
    return 0;
}

/* The loader knows a library by its path, so the descriptor stays open to keep that path from being used again. */
int cuModuleLoadData(void **module, const void *image)
{
    size_t length;
    char path[64];
    memcpy(&length, image, sizeof length);
    int file = memfd_create("kernels", MFD_CLOEXEC);
    if (file < 0 || write(file, (const char *)image + sizeof length, length) != (ssize_t)length)
        return INVALID_IMAGE;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    *module = dlopen(path, RTLD_NOW);
    return *module ? 0 : INVALID_IMAGE;
}

int cuModuleUnload(void *module)
{
    return dlclose(module);
}

int cuModuleGetFunction(void **function, void *module, const char *name)
{
    char entry[128];
    snprintf(entry, sizeof entry, "emulate_%s", name);
    *function = module ? dlsym(module, entry) : NULL;
    return *function ? 0 : NOT_FOUND;
}

int cuLaunchKernel(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra)
{
    if (!current || !function || !blocks_x || blocks_x > INT32_MAX || !threads_x)
        return INVALID_VALUE;
    if (blocks_y * blocks_z * threads_y * threads_z != 1 || threads_x > MOST_THREADS || threads_x % WARP ||
        shared_bytes || stream || extra)
        misuse("that kind of launch is not emulated");
    run_grid((emulator_entry *)function, blocks_x, threads_x, *arguments);
    return 0;
}
