/* The bytes of a file or pipe, as soon as they arrive, and inflated if they are gzip. */
#ifndef PL_BYTES_H
#define PL_BYTES_H

#include "io/read/reader.h"

typedef struct pl_byte_source pl_byte_source;

/* Errors do not name the file. */
pl_byte_source *pl_byte_source_open(const char *path, pl_idle_hook on_idle, pl_error *err);
/* Returns how many bytes it read, 0 at a proper end, or -1. */
int64_t pl_byte_source_read(pl_byte_source *source, char *into, uint32_t room, pl_error *err);
/* Whether a read would wait for another process. */
bool pl_byte_source_idle(const pl_byte_source *source);
/* Waits for another process, but only so long. Returns 1 if a read need not wait, 0 if it must, or -1. */
int pl_byte_source_wait(const pl_byte_source *source, int milliseconds, pl_error *err);
void pl_byte_source_free(pl_byte_source *source);

#endif
