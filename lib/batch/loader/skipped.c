#include "batch/loader/skipped.h"

static const char IDS[] = "skipped/ids", PLACES[] = "skipped/places", ERRORS[] = "skipped/errors";

void pl_skipped_insert(pl_skipped_list *list, size_t position, pl_skipped skipped)
{
    pl_bytes copy = {0};
    pl_put(&copy, skipped.cause);
    skipped.cause.at = copy.at;
    pl_extend(list, 1);
    memmove(list->at + position + 1, list->at + position, (list->count - 1 - position) * sizeof skipped);
    list->at[position] = skipped;
}

void pl_skipped_drop(pl_skipped_list *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free((void *)list->at[i].cause.at);
    list->count -= count;
    if (count)
        memmove(list->at, list->at + count, list->count * sizeof *list->at);
}

void pl_skipped_free(pl_skipped_list *list)
{
    pl_skipped_drop(list, list->count);
    pl_release(list);
}

bool pl_skipped_write(pl_skipped_list *list, pl_table_writer *writer, pl_error *err)
{
    pl_table frame = {0};
    pl_each(skipped, list) {
        pl_column_append(pl_table_column(&frame, IDS, PL_I64, PL_WHOLE, NULL), &skipped->id, 1);
        pl_column_append(pl_table_column(&frame, PLACES, PL_I64, PL_WHOLE, NULL), &skipped->place, 1);
        pl_column_add_text(pl_table_column(&frame, ERRORS, PL_TEXT, PL_WHOLE, NULL), skipped->cause);
    }
    bool ok = !list->count || pl_table_writer_put(writer, &frame, err);
    pl_skipped_drop(list, list->count);
    pl_table_free(&frame);
    return ok;
}

static int64_t whole_at(const pl_column *column, size_t row)
{
    return ((const int64_t *)(const void *)column->data.at)[row];
}

void pl_skipped_read(pl_skipped_list *list, const pl_table *frame, int64_t shift)
{
    const pl_column *errors = pl_table_find(frame, ERRORS);
    if (!errors || errors->dtype != PL_TEXT)
        return;
    pl_error unwanted;
    const pl_column *ids = pl_table_require(frame, IDS, PL_I64, PL_WHOLE, 1, &unwanted);
    const pl_column *places = pl_table_require(frame, PLACES, PL_I64, PL_WHOLE, 1, &unwanted);
    for (size_t i = 0; ids && places && i < PL_MIN(errors->rows, PL_MIN(ids->rows, places->rows)); i++) {
        int64_t place = shift + PL_MAX(0, PL_MIN(whole_at(places, i), INT64_MAX / 2));
        pl_skipped_insert(list, list->count, (pl_skipped){whole_at(ids, i), place, pl_column_text(errors, i)});
    }
}
