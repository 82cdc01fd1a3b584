/* Hashing and counter-based random numbers. Draws and stored hashes depend on these, so their values must not change.
 */
#ifndef PL_HASH_H
#define PL_HASH_H

#include <stdint.h>
#include <string.h>

/* The finaliser of SplitMix64. */
static inline uint64_t pl_scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* Derives a new key, or the `counter`th 64 random bits, from `key`. */
static inline uint64_t pl_random(uint64_t key, uint64_t counter)
{
    return pl_scramble(pl_scramble(key + 0x9e3779b97f4a7c15U) + counter * 0x9e3779b97f4a7c15U);
}

static inline uint64_t pl_hash_step(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

static inline uint64_t pl_hash_bytes(const void *data, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)data; /* the GPU compiles this as C++ */
    uint64_t hash = length;
    uint64_t word;
    for (; length >= sizeof word; length -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = pl_hash_step(hash, word);
    }
    for (word = 0; length--;)
        word = word << 8 | bytes[length];
    return pl_hash_step(pl_hash_step(hash, word), 0);
}

#endif
