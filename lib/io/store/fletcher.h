/* HDF5's Fletcher-32 checksum of a chunk. Its own loop takes longer than the rest of reading or writing a file, so the
 * store moves chunks past HDF5's filters and does their work here. */
#ifndef PL_FLETCHER_H
#define PL_FLETCHER_H

#include <stddef.h>
#include <stdint.h>

enum { PL_FLETCHER_BYTES = 4 };

/* As the bytes that follow the chunk in a file, loaded into a number. */
uint32_t pl_fletcher32(const void *data, size_t length);

#endif
