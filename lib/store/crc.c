#include "store/crc.h"

#include <string.h>
#include <zlib.h>

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 4 };

/* A CRC is a remainder of polynomials. Multiplying 64 bits by the remainder of a power of x moves them onto the next
 * block without changing the CRC, so that zlib is left with the last block alone. For blocks of n bits, `powers` has
 * x^(n + 32) and x^(n - 32), reflected, in every 128 bits. */
#define DEFINE_CRC_OF_BLOCKS(name, features, vector, multiply, ...)                                            \
    __attribute__((target(features))) static uint32_t name(uint32_t earlier, const char *bytes, size_t blocks) \
    {                                                                                                          \
        const vector powers = {__VA_ARGS__};                                                                   \
        vector last[LANES], next;                                                                              \
        memcpy(last, bytes, sizeof last);                                                                      \
        last[0] ^= (vector){~earlier};                                                                         \
        for (bytes += sizeof last; --blocks;)                                                                  \
            _Pragma("GCC unroll 4") for (int lane = 0; lane < LANES; lane++, bytes += sizeof next)             \
            {                                                                                                  \
                memcpy(&next, bytes, sizeof next);                                                             \
                last[lane] = multiply(last[lane], powers, 0x00) ^ multiply(last[lane], powers, 0x11) ^ next;   \
            }                                                                                                  \
        return (uint32_t)crc32_z(UINT32_MAX, (const Bytef *)(vector[]){last[0], last[1], last[2], last[3]},    \
                                 sizeof last);                                                                 \
    }

#define WIDE_POWERS 0x11542778a, 0x1322d1430
DEFINE_CRC_OF_BLOCKS(crc_of_narrow_blocks, "pclmul", __m128i, _mm_clmulepi64_si128, 0x154442bd4, 0x1c6e41596)
DEFINE_CRC_OF_BLOCKS(crc_of_wide_blocks, "avx512f,vpclmulqdq", __m512i, _mm512_clmulepi64_epi128, WIDE_POWERS,
                     WIDE_POWERS, WIDE_POWERS, WIDE_POWERS)
#endif

uint32_t pl_crc32(uint32_t earlier, const void *data, size_t length)
{
    const char *bytes = data;
#ifdef __x86_64__
    enum { WIDE = LANES * sizeof(__m512i), NARROW = LANES * sizeof(__m128i) };
    if (length >= WIDE && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq")) {
        earlier = crc_of_wide_blocks(earlier, bytes, length / WIDE);
        bytes += length - length % WIDE;
        length %= WIDE;
    }
    if (length >= NARROW && __builtin_cpu_supports("pclmul")) {
        earlier = crc_of_narrow_blocks(earlier, bytes, length / NARROW);
        bytes += length - length % NARROW;
        length %= NARROW;
    }
#endif
    return length ? (uint32_t)crc32_z(earlier, (const Bytef *)bytes, length) : earlier;
}
