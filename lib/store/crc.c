#include "store/crc.h"

#include <zlib.h>

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 4, BLOCK = LANES * sizeof(__m128i) };

/* A CRC is a remainder of polynomials. Multiplying 64 bits by the remainder of a power of x moves them onto the next
 * block without changing the CRC, so that zlib is left with the last block alone. */
__attribute__((target("pclmul"))) static uint32_t crc_of_blocks(uint32_t earlier, const __m128i *next, size_t blocks)
{
    const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4); /* x^(512 - 32) and x^(512 + 32), reflected */
    __m128i last[LANES];
    for (int lane = 0; lane < LANES; lane++)
        last[lane] = _mm_loadu_si128(next++);
    last[0] ^= _mm_cvtsi32_si128((int)~earlier);
    while (--blocks)
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; lane++)
            last[lane] = _mm_clmulepi64_si128(last[lane], powers, 0x00) ^
                         _mm_clmulepi64_si128(last[lane], powers, 0x11) ^ _mm_loadu_si128(next++);
    __m128i folded[LANES] = {last[0], last[1], last[2], last[3]}; /* so that `last` stays in registers */
    return (uint32_t)crc32_z(UINT32_MAX, (const Bytef *)folded, sizeof folded);
}
#endif

uint32_t pl_crc32(uint32_t earlier, const void *bytes, size_t length)
{
    size_t done = 0;
#ifdef __x86_64__
    if (length >= BLOCK && __builtin_cpu_supports("pclmul")) {
        earlier = crc_of_blocks(earlier, bytes, length / BLOCK);
        done = length - length % BLOCK;
    }
#endif
    return done < length ? (uint32_t)crc32_z(earlier, (const Bytef *)bytes + done, length - done) : earlier;
}
