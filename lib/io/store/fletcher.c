#include "io/store/fletcher.h"

#include "base/memory.h"

/* The checksum is two sums modulo 65535: of the 16-bit words, and of the first sum after each word. */
enum { MODULUS = 65535, LANES = 4, STEP_WORDS = 2 * LANES, MAX_STEPS = 256 /* before a lane could overflow */ };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files and streams are little-endian");

typedef uint32_t lanes __attribute__((vector_size(LANES * sizeof(uint32_t))));

typedef struct {
    uint64_t first, second;
} sums;

/* Each lane keeps both sums for its own words, and the lanes are then weighted by their places. */
static void add_steps(sums *total, const unsigned char *bytes, size_t steps)
{
    lanes even = {0};
    lanes odd = {0};
    lanes even_second = {0};
    lanes odd_second = {0};
    for (size_t step = 0; step < steps; step++) {
        lanes pairs;
        memcpy(&pairs, bytes + step * sizeof pairs, sizeof pairs);
        even += pairs & 0xffff;
        odd += pairs >> 16;
        even_second += even;
        odd_second += odd;
    }
    total->second += total->first * steps * STEP_WORDS;
    for (uint64_t lane = 0; lane < LANES; lane++) {
        total->first += (uint64_t)even[lane] + odd[lane];
        total->second += STEP_WORDS * ((uint64_t)even_second[lane] + odd_second[lane]);
        total->second -= 2 * lane * even[lane] + (2 * lane + 1) * odd[lane];
    }
}

/* HDF5 writes a multiple of the modulus as the modulus, unless it is zero. */
static uint64_t reduce(uint64_t sum)
{
    return sum ? (sum - 1) % MODULUS + 1 : 0;
}

uint32_t pl_fletcher32(const void *data, size_t length)
{
    const unsigned char *bytes = data;
    sums total = {0};
    size_t done = 0;
    while (length - done >= sizeof(lanes)) {
        size_t steps = PL_MIN((length - done) / sizeof(lanes), (size_t)MAX_STEPS);
        add_steps(&total, bytes + done, steps);
        total = (sums){reduce(total.first), reduce(total.second)};
        done += steps * sizeof(lanes);
    }
    for (; done < length; done += 2) {
        total.first += bytes[done] | (done + 1 < length ? bytes[done + 1] << 8 : 0);
        total.second += total.first;
    }
    /* HDF5's words are big-endian. Swapping the bytes of every word swaps those of the sums. */
    return (uint32_t)__builtin_bswap16((uint16_t)reduce(total.second)) << 16 |
           __builtin_bswap16((uint16_t)reduce(total.first));
}
