/* The rows that a row-wise operation works on at once: one for each of a few calls, or a few of one call's. */
#ifndef PL_TILE_H
#define PL_TILE_H

#include "engine/cpu/isa/runs.h"

typedef struct {
    const pl_env *env;
    const pl_program *program;
    const pl_rows *calls;
    bool within_call; /* then there is one call, and the rows are its value's from `first_row` on */
    int64_t first_row;
    int count;
    pl_view views[PL_OWN_VALUE + 1]; /* of the operation at hand: its inputs, and its own value */
    int64_t spare[PL_OWN_VALUE + 1][PL_MOST_TILE_ROWS];
} tile;

bool ISA(pl_run_row_op)(tile *t, pl_ref ref, pl_bad_value *bad);
/* An axis operation on the whole of each call. */
bool ISA(pl_run_on_calls)(const pl_env *env, pl_ref ref, const pl_rows *calls, pl_bad_value *bad);
/* If the env is to refuse such numbers. */
bool ISA(pl_check_finite)(const pl_env *env, const float *x, int64_t count, pl_bad_value *bad);

#endif
