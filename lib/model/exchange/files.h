/* Paths, and small files that are read whole. */
#ifndef PL_EXCHANGE_FILES_H
#define PL_EXCHANGE_FILES_H

#include "base/text.h"

const char *pl_path_in(pl_arena *arena, const char *folder, const char *name);

typedef struct {
    char bytes[4096 + 8 + 1]; /* HDF5's signature may follow a block of the writer's own */
} pl_file_start;
/* The first bytes of a regular file, followed by a NUL; none for anything else. */
pl_str pl_peek_file(const char *path, pl_file_start *start);

/* UTF-8 with LF after each line, and then a NUL. */
bool pl_read_text(const char *path, pl_arena *arena, pl_str *text, pl_error *err);

#endif
