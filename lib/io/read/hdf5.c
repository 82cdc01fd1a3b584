/* The format `hdf5`: a record with a list for each NAME/{values,offsets}, and a value for each dataset that has one row
 * for each example. A results file's /outputs/NAME is just NAME. */
#include "io/read/format.h"
#include "io/store/stream.h"

typedef struct {
    pl_table_reader *reader;
    const char *name;
    pl_table frame;
    size_t next;   /* in the frame */
    int64_t given; /* stands for a line in messages */
    pl_names keys; /* of the frame's fields */
    PL_VEC(const pl_column *) columns;
} hdf5_reader;

static bool open_hdf5(pl_input *input, pl_error *err)
{
    hdf5_reader *reader = input->state;
    reader->reader = pl_table_reader_open_foreign(input->paths[0], err);
    if (reader->reader)
        reader->name = pl_str_copy(input->lasting, pl_str_of(pl_table_reader_name(reader->reader))).at;
    return reader->reader != NULL;
}

static void close_hdf5(void *state)
{
    hdf5_reader *reader = state;
    if (reader->reader)
        pl_table_reader_free(reader->reader);
    pl_table_free(&reader->frame);
    pl_names_free(&reader->keys);
    pl_release(&reader->columns);
}

/* Outputs come first, and hide other datasets of their names. */
static void choose_columns(hdf5_reader *reader)
{
    pl_str prefix = pl_str_of("outputs/");
    pl_names_clear(&reader->keys);
    reader->columns.count = 0;
    for (int outputs = 1; outputs >= 0; outputs--)
        pl_each(column, &reader->frame.columns) {
            pl_str name = pl_str_of((*column)->name);
            if ((*column)->layout == PL_WHOLE || pl_starts_with(name, prefix) != outputs ||
                pl_utf8_prefix(name) < name.length)
                continue;
            if ((size_t)pl_names_add(&reader->keys, outputs ? pl_after(name, prefix.length) : name) ==
                reader->columns.count)
                pl_push(&reader->columns, *column);
        }
}

/* Makes the elements, and then groups them into lists from the last axis to the first. */
static bool column_value(const pl_column *column, size_t example, pl_arena *arena, pl_value *value, pl_error *err)
{
    size_t first = pl_column_first_row(column, example);
    size_t rows = pl_column_first_row(column, example + 1) - first;
    size_t width = (size_t)pl_shape_size(&column->row);
    if (rows && (!width || width > UINT32_MAX / rows))
        return pl_fail(err, "/%s has rows that are empty or too large", column->name);
    pl_value list = pl_list(arena, rows * width);
    for (size_t i = 0; i < list.length; i++) {
        pl_value item = pl_column_element(column, first * width + i);
        list.items[i] = item.kind == PL_STRING ? pl_string(pl_str_copy(arena, pl_value_text(item))) : item;
        if (item.kind == PL_STRING && pl_utf8_prefix(pl_value_text(item)) < item.length)
            return pl_fail(err, "/%s has a string that is not UTF-8", column->name);
    }
    for (int64_t axis = column->row.rank; rows && axis--;) {
        uint32_t size = (uint32_t)column->row.dim[axis];
        pl_value groups = pl_list(arena, list.length / size);
        for (size_t i = 0; i < groups.length; i++)
            groups.items[i] = (pl_value){.kind = PL_LIST, .length = size, .items = list.items + i * size};
        list = groups;
    }
    *value = column->layout == PL_EACH && list.length ? list.items[0] : list;
    return true;
}

static pl_read_status next_hdf5(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    hdf5_reader *reader = input->state;
    while (reader->next == reader->frame.examples) {
        if (input->on_idle.call && pl_table_reader_idle(reader->reader) &&
            !input->on_idle.call(input->on_idle.context, err))
            return PL_READ_FAILED;
        int status = pl_table_reader_next(reader->reader, &reader->frame, err);
        if (status <= 0)
            return status ? PL_READ_FAILED : PL_READ_END;
        reader->next = 0;
        choose_columns(reader);
    }
    size_t row = reader->next++;
    pl_str *keys = pl_take(arena, pl_str, reader->columns.count);
    *example = (pl_example){
        .value = pl_record_of(arena, keys, reader->columns.count), .file = reader->name, .line = ++reader->given};
    for (size_t i = 0; i < reader->columns.count; i++) {
        keys[i] = pl_str_copy(arena, reader->keys.names.at[i]);
        if (!column_value(reader->columns.at[i], row, arena, &example->value.record->fields[i], err))
            return pl_bad_on(err, reader, example->line, "%s", err->text);
    }
    return PL_READ_EXAMPLE;
}

const pl_format pl_hdf5_format = {"hdf5",
                                  PL_READS_PATH,
                                  .state_size = sizeof(hdf5_reader),
                                  .open = open_hdf5,
                                  .next = next_hdf5,
                                  .close = close_hdf5};
