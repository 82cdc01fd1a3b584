/* The vectorised loop of each pointwise function. The last lanes of a row go through the same code as the first, so
 * a number's result does not depend on where it lies. */
#include "cpu/isa/functions.h"

typedef vec formula(vec a, vec b, vec c);

INLINE void map_rows(formula *value, int inputs, float *const *out, float *in[3][PL_MOST_TILE_ROWS], unsigned scalars,
                     int rows, int64_t size)
{
    for (int r = 0; r < rows; r++) {
        const float *a = in[0][r];
        const float *b = in[inputs > 1][r];
        const float *c = in[inputs > 2 ? 2 : 0][r];
        float *y = out[r];
        if (inputs == 1 || !scalars) {
            EACH_VECTOR(size,
                        store_part(y + i, value(load_part(a + i, n), load_part(b + i, n), load_part(c + i, n)), n));
            continue;
        }
        const vec same[] = {m_all(*a), m_all(*b), m_all(*c)};
#define INPUT(which, at) (scalars >> (which)&1 ? same[which] : load_part((at) + i, n))
        EACH_VECTOR(size, store_part(y + i, value(INPUT(0, a), INPUT(1, b), inputs > 2 ? INPUT(2, c) : same[2]), n));
    }
}

#define AS_FUNCTIONS(name, inputs, value, ...)                                                             \
    INLINE vec value_of_##name(vec a, vec b, vec c)                                                        \
    {                                                                                                      \
        (void)b;                                                                                           \
        (void)c;                                                                                           \
        return value;                                                                                      \
    }                                                                                                      \
    static void map_##name(float *const *out, float *in[3][PL_MOST_TILE_ROWS], unsigned scalars, int rows, \
                           int64_t size)                                                                   \
    {                                                                                                      \
        map_rows(value_of_##name, inputs, out, in, scalars, rows, size);                                   \
    }
PL_POINTWISE(AS_FUNCTIONS)

#define AS_ENTRY(name, ...) map_##name,
static __typeof__(map_add) *const maps[] = {PL_POINTWISE(AS_ENTRY)};

/* Scalars would use one lane each, so they are gathered into a single row. */
static void map_scalars(pl_fn fn, float *const *out, float *in[3][PL_MOST_TILE_ROWS], int rows)
{
    float gathered[4][PL_MOST_TILE_ROWS];
    float *flat[3][PL_MOST_TILE_ROWS];
    for (int input = 0; input < pl_fns[fn].inputs; input++) {
        flat[input][0] = gathered[input];
        for (int r = 0; r < rows; r++)
            gathered[input][r] = *in[input][r];
    }
    maps[fn]((float *[]){gathered[3]}, flat, 0, 1, rows);
    for (int r = 0; r < rows; r++)
        *out[r] = gathered[3][r];
}

void ISA(pl_map)(pl_fn fn, float *const *out, float *in[3][PL_MOST_TILE_ROWS], unsigned scalars, int rows, int64_t size)
{
    if (size == 1 && rows > 2)
        map_scalars(fn, out, in, rows);
    else
        maps[fn](out, in, size == 1 ? 0 : scalars, rows, size);
}
