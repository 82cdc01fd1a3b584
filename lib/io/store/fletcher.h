/* HDF5's Fletcher-32 checksum of a chunk, vectorised. The store moves chunks past HDF5's filters and checks them here,
 * which saves a fifth of the instructions of `schedule` on a file, and over 40% of those of `checkpoint diff`. */
#ifndef PL_FLETCHER_H
#define PL_FLETCHER_H

#include <stddef.h>
#include <stdint.h>

enum { PL_FLETCHER_BYTES = 4 };

/* As the bytes that follow the chunk in a file, loaded into a number. */
uint32_t pl_fletcher32(const void *data, size_t length);

#endif
