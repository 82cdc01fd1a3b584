/* zlib's CRC-32, at the speed of memory on processors that multiply without carries. */
#ifndef PL_CRC_H
#define PL_CRC_H

#include <stddef.h>
#include <stdint.h>

/* Goes on from the CRC of the earlier bytes, which is 0 if there are none. */
uint32_t pl_crc32(uint32_t earlier, const void *data, size_t length);

#endif
