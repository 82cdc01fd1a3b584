/* The vectorised loop of each pointwise function. The last lanes of a row go through the same code as the first, so
 * a number's result does not depend on where it lies. */
#include "engine/cpu/isa/functions.h"

/* A formula such as exp is one long chain, so the chains of several vectors are interleaved. */
enum { TOGETHER = 4 };

typedef vec formula(vec a, vec b, vec c);

INLINE void map_rows(formula *value, int inputs, const pl_view *views, const unsigned scalars, int rows, int64_t size)
{
    const pl_view of[] = {views[0], views[inputs > 1], views[inputs > 2 ? 2 : 0], views[PL_OWN_VALUE]};
    for (int r = 0; r < rows; r++) {
        const float *a = pl_row_of(of[0], r), *b = pl_row_of(of[1], r), *c = pl_row_of(of[2], r);
        float *y = pl_row_of(of[PL_OWN_VALUE], r);
#define SAME(which, at) (scalars >> (which)&1 ? m_all(*(at)) : m_all(0))
        const vec same[] = {SAME(0, a), SAME(1, b), SAME(2, c)};
#define INPUT(which, at) ((which) >= inputs || scalars >> (which)&1 ? same[which] : load_part((at) + done + i, n))
        int64_t done = 0;
        for (; inputs < 3 && __builtin_constant_p(scalars) && !scalars && done + TOGETHER * LANES <= size;
             done += TOGETHER * LANES) {
            vec results[TOGETHER];
#pragma GCC unroll 4
            for (int64_t k = 0, i = 0, n = LANES; k < TOGETHER; k++, i += LANES)
                results[k] = value(INPUT(0, a), INPUT(1, b), INPUT(2, c));
#pragma GCC unroll 4
            for (int64_t k = 0; k < TOGETHER; k++)
                store(y + done + k * LANES, results[k]);
        }
        EACH_VECTOR(size - done, store_part(y + done + i, value(INPUT(0, a), INPUT(1, b), INPUT(2, c)), n));
    }
}

/* The usual ways to broadcast have loops of their own. */
INLINE void map_any_rows(formula *value, int inputs, const pl_view *views, unsigned scalars, int rows, int64_t size)
{
    if (!scalars)
        map_rows(value, inputs, views, 0, rows, size);
    else if (scalars == 1)
        map_rows(value, inputs, views, 1, rows, size);
    else if (scalars == 2 && inputs > 1)
        map_rows(value, inputs, views, 2, rows, size);
    else if (inputs > 1)
        map_rows(value, inputs, views, scalars, rows, size);
}

#define AS_FUNCTIONS(name, inputs, value, ...)                                             \
    INLINE vec value_of_##name(vec a, vec b, vec c)                                        \
    {                                                                                      \
        (void)b;                                                                           \
        (void)c;                                                                           \
        return value;                                                                      \
    }                                                                                      \
    static void map_##name(const pl_view *views, unsigned scalars, int rows, int64_t size) \
    {                                                                                      \
        map_any_rows(value_of_##name, inputs, views, scalars, rows, size);                 \
    }
PL_POINTWISE(AS_FUNCTIONS)

#define AS_ENTRY(name, ...) map_##name,
static __typeof__(map_add) *const maps[] = {PL_POINTWISE(AS_ENTRY)};

/* Scalars would use one lane each, so they are gathered into a single row. */
static void map_scalars(pl_fn fn, const pl_view *views, int rows)
{
    static const int64_t no_offset;
    float gathered[PL_OWN_VALUE + 1][PL_MOST_TILE_ROWS];
    pl_view flat[PL_OWN_VALUE + 1];
    for (int i = 0; i <= PL_OWN_VALUE; i++) {
        flat[i] = (pl_view){gathered[i], &no_offset};
        for (int r = 0; i < pl_fns[fn].inputs && r < rows; r++)
            gathered[i][r] = *pl_row_of(views[i], r);
    }
    maps[fn](flat, 0, 1, rows);
    for (int r = 0; r < rows; r++)
        *pl_row_of(views[PL_OWN_VALUE], r) = gathered[PL_OWN_VALUE][r];
}

void ISA(pl_map)(pl_fn fn, const pl_view *views, unsigned scalars, int rows, int64_t size)
{
    if (size == 1 && rows > 2)
        map_scalars(fn, views, rows);
    else
        maps[fn](views, scalars, rows, size);
}
