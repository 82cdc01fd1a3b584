/* Whole reads and writes on file descriptors. They go on after a signal, and wait if the descriptor does not. */
#ifndef PL_DESCRIPTOR_H
#define PL_DESCRIPTOR_H

#include "base/error.h"

#include <sys/types.h>

/* These set errno when they fail. A read is short only at the end of the input, and -1 for a failure. */
ssize_t pl_read_all(int fd, void *bytes, size_t length);
bool pl_write_all(int fd, const void *bytes, size_t length);
bool pl_copy_all(int from, int to);

/* Whether `path` can be opened and read more than once. "-" is standard input, which cannot. */
bool pl_is_regular_file(const char *path);
bool pl_is_folder(const char *path);

/* A file without a name in $TMPDIR or /tmp, or -1. */
int pl_temporary_file(pl_error *err);

#endif
