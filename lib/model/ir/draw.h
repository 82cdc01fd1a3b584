/* The random numbers of PL_OP_RANDOM, the same on every back end. Tapes are replayed through them, so they must not
 * change. A stream's key is pl_random(the call's or the example's key, the stream). */
#ifndef PL_DRAW_H
#define PL_DRAW_H

/* Turns `bits`, the element's number, into 23 random bits. It may be a uint32_t or a vector of them. */
#define PL_DRAW(bits, key)                                          \
    do {                                                            \
        (bits) = (bits)*0x9e3779b9U + (uint32_t)(key);              \
        (bits) = ((bits) ^ (bits) >> 16) * 0x7feb352dU;             \
        (bits) = ((bits) ^ (bits) >> 15) + (uint32_t)((key) >> 32); \
        (bits) = (bits)*0x846ca68bU;                                \
        (bits) = ((bits) ^ (bits) >> 16) * 0x7feb352dU;             \
        (bits) = ((bits) ^ (bits) >> 15) * 0x846ca68bU >> 9;        \
    } while (0)

/* From those bits, converted to floats, to (0, 1). It is exact in float32. */
#define PL_DRAW_UNIT(bits) (((bits) + 0.5f) * 0x1p-23f)

#endif
