/* Device memory and pinned host memory. Addresses are never used again, so work that kept a freed one crashes. */
#include "card.h"

#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ALLOCATIONS = 1 << 14, GUARD_BYTES = 1 << 20, ALIGNMENT = 16, POISON = 0xff };

typedef struct {
    char *at;
    size_t bytes;
    bool pinned;
} allocation;

static allocation allocations[MOST_ALLOCATIONS];
static int allocation_count;
static size_t bytes_held;

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static size_t whole_pages(size_t bytes)
{
    return round_up(bytes, (size_t)getpagesize());
}

void *map_guarded(size_t bytes)
{
    size_t usable = whole_pages(bytes);
    char *start = mmap(NULL, usable + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start += GUARD_BYTES, usable, PROT_READ | PROT_WRITE))
        misuse("the host is out of memory");
    return start + usable;
}

static char *first_page(const allocation *a)
{
    return a->at + round_up(a->bytes, ALIGNMENT) - whole_pages(a->bytes);
}

static void set_access(const allocation *a, bool open)
{
    mprotect(first_page(a), whole_pages(a->bytes), open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void open_device_memory(bool open)
{
    for (const allocation *a = allocations; a < allocations + allocation_count; a++)
        if (!a->pinned)
            set_access(a, open);
}

static void *allocate(size_t bytes, bool pinned)
{
    if (!bytes || allocation_count == MOST_ALLOCATIONS)
        misuse("an allocation is empty, or there are too many");
    allocation *a = &allocations[allocation_count++];
    *a = (allocation){(char *)map_guarded(bytes) - round_up(bytes, ALIGNMENT), bytes, pinned};
    if (!idle)
        memset(first_page(a), POISON, whole_pages(bytes));
    set_access(a, pinned);
    return a->at;
}

static allocation *owner_of(uintptr_t address, size_t bytes, bool pinned)
{
    for (allocation *a = allocations; a < allocations + allocation_count; a++)
        if (a->pinned == pinned && address >= (uintptr_t)a->at && address + bytes <= (uintptr_t)a->at + a->bytes)
            return a;
    misuse(pinned ? "an address is not in pinned memory" : "an address is not in device memory");
}

/* What the unmapped pages leave uncovered must still be poison. */
static void release(uintptr_t address, bool pinned)
{
    allocation *a = owner_of(address, 1, pinned);
    if ((uintptr_t)a->at != address)
        misuse("only part of an allocation was freed");
    set_access(a, true);
    char *start = first_page(a);
    for (const char *byte = start; !idle && byte < start + whole_pages(a->bytes); byte++) {
        byte += byte == a->at ? a->bytes : 0;
        if (byte < start + whole_pages(a->bytes) && *byte != (char)POISON)
            misuse("something wrote outside an allocation");
    }
    mmap(start, whole_pages(a->bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    bytes_held -= pinned ? 0 : a->bytes;
    *a = allocations[--allocation_count];
}

void *on_device(pl_gpu_address address, size_t bytes)
{
    char *start = owner_of(address, bytes, false)->at;
    return start + (address - (uintptr_t)start);
}

void check_pinned(const void *at, size_t bytes)
{
    owner_of((uintptr_t)at, bytes, true);
}

bool memory_is_free(void)
{
    return !allocation_count;
}

int cuMemAlloc_v2(pl_gpu_address *address, size_t bytes)
{
    ENTER;
    if (bytes_held + bytes > (size_t)setting("EMULATOR_BYTES", 8L << 30))
        return PL_CUDA_ERROR_OUT_OF_MEMORY;
    bytes_held += bytes;
    *address = (uintptr_t)allocate(bytes, false);
    return 0;
}

int cuMemFree_v2(pl_gpu_address address)
{
    ENTER;
    release(address, false);
    return 0;
}

int cuMemAllocHost_v2(void **memory, size_t bytes)
{
    ENTER;
    *memory = allocate(bytes, true);
    return 0;
}

int cuMemFreeHost(void *memory)
{
    ENTER;
    release((uintptr_t)memory, true);
    return 0;
}
