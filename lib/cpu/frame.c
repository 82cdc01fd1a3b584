#include "cpu/frame.h"

/* The lookup's own operation reports a bad key. Here it may belong to a row that another branch took, and be garbage.
 */
void pl_locate_lookup(const pl_frame *frame, const pl_place *place, const pl_rows *rows, float **at)
{
    float *table = (float *)frame->weights + frame->params[place->index].offset + place->offset;
    pl_locate(frame, place->key, rows, at);
    for (int i = 0; i < rows->count; i++) {
        int64_t run = pl_run_named(*at[i], place->runs);
        at[i] = table + PL_MAX(run, 0) * place->stride;
    }
}

void pl_block_rows(const pl_frame *frame, int32_t block, pl_ints *rows)
{
    const pl_launch *launch = frame->launch;
    if (!block) {
        rows->count = 0;
        int32_t count = frame->backward ? launch->active_count : launch->rows;
        int32_t *numbers = pl_extend(rows, (size_t)count);
        for (int32_t i = 0; i < count; i++)
            numbers[i] = count == launch->rows ? i : (int32_t)frame->index[launch->active + (size_t)i];
        return;
    }
    const pl_block *test = &frame->stage->program.blocks.at[block];
    pl_block_rows(frame, test->parent, rows);
    size_t kept = 0;
    pl_each(row, rows) {
        float *condition;
        pl_locate(frame, test->condition, &(pl_rows){.numbers = row, .count = 1}, &condition);
        if ((*condition != 0) == test->when)
            rows->at[kept++] = *row;
    }
    rows->count = kept;
}
