#include "engine/cpu/env.h"

/* The lookup's own operation reports a bad key. Here it may belong to a row that another branch took. */
static pl_view look_up(const pl_env *env, const pl_place *place, pl_view keys, int count, int64_t *spare)
{
    for (int i = 0; i < count; i++) {
        int64_t run = pl_run_named(*pl_row_of(keys, i), place->runs);
        spare[i] = PL_MAX(run, 0) * place->stride;
    }
    return (pl_view){(float *)env->weights + env->params[place->index].offset + place->offset, spare};
}

pl_view pl_view_of_lookup(const pl_env *env, const pl_place *place, const pl_rows *rows, int64_t *spare)
{
    return look_up(env, place, pl_view_of(env, place->key, rows, spare), rows->count, spare);
}

pl_view pl_view_of_rows(const pl_env *env, pl_ref ref, const pl_rows *call, int64_t first, int count, int64_t *spare)
{
    const pl_place *place = &env->stage->places.at[ref];
    const int64_t *offsets = env->prepared->offsets.at;
    if (!env->stage->program.ops.at[ref].rows)
        return (pl_view){pl_start_of(env, ref, call), offsets};
    if (place->area == PL_AREA_LOOKUP)
        return look_up(env, place, pl_view_of_rows(env, place->key, call, first, count, spare), count, spare);
    return (pl_view){pl_start_of(env, ref, call) + first * place->stride, offsets + env->prepared->ops.at[ref].offsets};
}

void pl_locate_rows(const pl_env *env, pl_ref ref, const pl_rows *call, int64_t first, int64_t count, float **at)
{
    int64_t spare[PL_MOST_TILE_ROWS];
    for (int64_t done = 0; done < count; done += PL_MOST_TILE_ROWS) {
        int some = (int)PL_MIN(PL_MOST_TILE_ROWS, count - done);
        pl_view view = pl_view_of_rows(env, ref, call, first + done, some, spare);
        for (int i = 0; i < some; i++)
            at[done + i] = pl_row_of(view, i);
    }
}

void pl_locate(const pl_env *env, pl_ref ref, const pl_rows *rows, float **at)
{
    int64_t spare[PL_MOST_TILE_ROWS];
    for (int done = 0; done < rows->count; done += PL_MOST_TILE_ROWS) {
        pl_rows some = {.numbers = rows->numbers + done,
                        .count = PL_MIN(PL_MOST_TILE_ROWS, rows->count - done),
                        .position = rows->position + done};
        pl_view view = pl_view_of(env, ref, &some, spare);
        for (int i = 0; i < some.count; i++)
            at[done + i] = pl_row_of(view, i);
    }
}

void pl_block_rows(const pl_env *env, int32_t block, pl_ints *rows)
{
    const pl_launch *launch = env->launch;
    if (!block) {
        rows->count = 0;
        int32_t count = env->backward ? launch->active_count : launch->rows;
        int32_t *numbers = pl_extend(rows, (size_t)count);
        for (int32_t i = 0; i < count; i++)
            numbers[i] = count == launch->rows ? i : (int32_t)env->index[launch->active + (size_t)i];
        return;
    }
    const pl_block *test = &env->stage->program.blocks.at[block];
    pl_block_rows(env, test->parent, rows);
    size_t kept = 0;
    for (size_t done = 0; done < rows->count; done += PL_MOST_TILE_ROWS) {
        float *conditions[PL_MOST_TILE_ROWS];
        pl_rows some = {.numbers = rows->at + done, .count = (int)PL_MIN(PL_MOST_TILE_ROWS, rows->count - done)};
        pl_locate(env, test->condition, &some, conditions);
        for (int i = 0; i < some.count; i++) {
            rows->at[kept] = some.numbers[i];
            kept += (*conditions[i] != 0) == test->when;
        }
    }
    rows->count = kept;
}
