#include "io/store/table.h"

#include <inttypes.h>
#include <math.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [PL_U8] = {"uint8", 1},    [PL_I32] = {"int32", 4},   [PL_I64] = {"int64", 8},
    [PL_F32] = {"float32", 4}, [PL_F64] = {"float64", 8}, [PL_TEXT] = {"text", 1},
};

const char *pl_dtype_name(pl_dtype dtype)
{
    return dtypes[dtype].name;
}

size_t pl_dtype_bytes(pl_dtype dtype)
{
    return dtypes[dtype].size;
}

const char *pl_layout_name(pl_column_layout layout)
{
    return layout == PL_EACH ? "each" : layout == PL_RAGGED ? "ragged" : "whole";
}

void pl_put_name_part(pl_bytes *name, pl_str text)
{
    bool is_dot = pl_str_is(text, ".");
    pl_put(name, pl_str_of(text.length ? "" : "%"));
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)text.at[i];
        pl_printf(name, is_dot || c < ' ' || c == '/' || c == '%' ? "%%%02X" : "%c", c);
    }
}

size_t pl_column_row_bytes(const pl_column *column)
{
    return dtypes[column->dtype].size * (size_t)pl_shape_size(&column->row);
}

pl_column *pl_table_find(const pl_table *table, const char *name)
{
    pl_each(column, &table->columns)
        if (!strcmp((*column)->name, name))
            return *column;
    return NULL;
}

void pl_column_pad(pl_column *column, size_t examples)
{
    if (column->layout == PL_RAGGED) {
        while (column->offsets.count <= examples)
            pl_push(&column->offsets, (int64_t)column->rows);
    } else if (column->layout == PL_EACH && column->dtype == PL_TEXT) {
        while (column->rows < examples)
            pl_column_add_text(column, (pl_str){0});
    } else if (column->layout == PL_EACH && column->rows < examples) {
        size_t missing = examples - column->rows;
        memset(pl_column_extend(column, missing), 0, missing * pl_column_row_bytes(column));
    }
}

pl_column *pl_table_column(pl_table *table, const char *name, pl_dtype dtype, pl_column_layout layout,
                           const pl_shape *row)
{
    pl_column *column = pl_table_find(table, name);
    if (column && column->rows)
        return column;
    if (!column) {
        column = pl_new(pl_column, 1);
        column->name = pl_copy_text(name);
        pl_push(&table->columns, column);
    }
    column->dtype = dtype;
    column->layout = layout;
    column->row = row ? *row : (pl_shape){0};
    pl_column_pad(column, table->examples);
    return column;
}

pl_column *pl_table_column_at(pl_table *table, size_t position, const pl_column *schema)
{
    pl_column *column = pl_table_column(table, schema->name, schema->dtype, schema->layout, &schema->row);
    column->scalar = schema->scalar;
    for (size_t i = position; i < table->columns.count; i++)
        if (table->columns.at[i] == column) {
            table->columns.at[i] = table->columns.at[position];
            table->columns.at[position] = column;
        }
    return column;
}

const pl_column *pl_table_require(const pl_table *table, const char *name, pl_dtype dtype, pl_column_layout layout,
                                  int64_t width, pl_error *err)
{
    const pl_column *column = pl_table_find(table, name);
    if (!column)
        pl_error_set(err, "there is no dataset /%s", name);
    else if (column->layout != layout)
        pl_error_set(err, "/%s has the layout '%s', not '%s'", name, pl_layout_name(column->layout),
                     pl_layout_name(layout));
    else if (column->dtype != dtype)
        pl_error_set(err, "/%s holds %s, not %s", name, pl_dtype_name(column->dtype), pl_dtype_name(dtype));
    else if (dtype != PL_TEXT && pl_shape_size(&column->row) != width)
        pl_error_set(err, "/%s has rows of %" PRId64 " numbers, not %" PRId64, name, pl_shape_size(&column->row),
                     width);
    else
        return column;
    return NULL;
}

void *pl_column_extend(pl_column *column, size_t rows)
{
    size_t bytes;
    if (__builtin_mul_overflow(rows, pl_column_row_bytes(column), &bytes))
        pl_out_of_memory(SIZE_MAX);
    column->rows += rows;
    return pl_extend(&column->data, bytes);
}

void pl_column_append(pl_column *column, const void *data, size_t rows)
{
    column->rows += rows;
    pl_append(&column->data, data, rows * pl_column_row_bytes(column));
}

void pl_column_add_text(pl_column *column, pl_str text)
{
    pl_push(&column->starts, (int64_t)column->data.count);
    pl_append(&column->data, text.at, text.length);
    pl_push(&column->data, '\0');
    column->rows++;
}

static size_t text_start(const pl_column *column, size_t row)
{
    return row < column->rows ? (size_t)column->starts.at[row] : column->data.count;
}

pl_str pl_column_text(const pl_column *column, size_t row)
{
    size_t start = text_start(column, row);
    return (pl_str){column->data.at + start, text_start(column, row + 1) - start - 1};
}

pl_value pl_column_element(const pl_column *column, size_t i)
{
    const void *data = column->data.at;
    switch (column->dtype) {
    case PL_U8:
        return pl_number(((const uint8_t *)data)[i]);
    case PL_I32:
        return pl_number(((const int32_t *)data)[i]);
    case PL_I64:
        return pl_whole(((const int64_t *)data)[i]);
    case PL_F32:
        return pl_number(((const float *)data)[i]);
    case PL_F64:
        return pl_number(((const double *)data)[i]);
    default:
        return pl_string(pl_column_text(column, i));
    }
}

const void *pl_column_rows(const pl_column *column, size_t example, size_t *count)
{
    size_t first = pl_column_first_row(column, example);
    if (count)
        *count = pl_column_first_row(column, example + 1) - first;
    return column->data.at ? column->data.at + first * pl_column_row_bytes(column) : NULL;
}

void pl_table_end_example(pl_table *table)
{
    table->examples++;
    pl_each(column, &table->columns)
        pl_column_pad(*column, table->examples);
}

static void lend_rows(pl_column *to, const pl_column *from, size_t first, size_t count)
{
    pl_column_lend(to, from->data.at + first * pl_column_row_bytes(from), count);
}

/* Writes the axes from `axis` on, from the element `*next`. */
static void put_nested(pl_bytes *out, const pl_column *column, int axis, size_t *next, const char *comma)
{
    const void *data = column->data.at;
    if (axis < column->row.rank) {
        pl_put(out, pl_str_of("["));
        for (int64_t i = 0; i < column->row.dim[axis]; i++) {
            pl_put(out, pl_str_of(i ? comma : ""));
            put_nested(out, column, axis + 1, next, comma);
        }
        pl_put(out, pl_str_of("]"));
    } else if (column->dtype == PL_F32) {
        pl_put_float(out, ((const float *)data)[(*next)++]);
    } else {
        pl_value_put_json(out, pl_column_element(column, (*next)++));
    }
}

void pl_column_put_json(pl_bytes *out, const pl_column *column, size_t row, const char *comma)
{
    put_nested(out, column, 0, &(size_t){row * (size_t)pl_shape_size(&column->row)}, comma);
}

bool pl_column_can_widen(const pl_column *column)
{
    enum { LONGEST_ROW = 16 }; /* a file's writer holds such rows back until the end */
    int64_t width = pl_shape_size(&column->row);
    return column->dtype >= PL_F32 && width && width <= LONGEST_ROW &&
           !strncmp(column->name, "outputs/", strlen("outputs/"));
}

static void copy_widened(pl_column *to, const pl_column *from, size_t first, size_t count)
{
    pl_bytes text = {0};
    size_t width = (size_t)pl_shape_size(&from->row);
    double *numbers = to->dtype == PL_F64 ? pl_column_extend(to, count) : NULL;
    for (size_t i = 0; numbers && i < count * width; i++)
        numbers[i] = ((const float *)from->data.at)[first * width + i];
    for (size_t row = first; !numbers && row < first + count; row++, text.count = 0) {
        double number = from->row.rank ? NAN : pl_column_element(from, row).number;
        if ((float)number == number) /* so that it reads the same, whether or not it was F64 on the way */
            pl_put_float(&text, (float)number);
        else
            pl_column_put_json(&text, from, row, ",");
        pl_column_add_text(to, (pl_str){text.at, text.count});
    }
    pl_release(&text);
}

void pl_column_copy_rows(pl_column *to, const pl_column *from, size_t first, size_t count)
{
    if (!count)
        return;
    if (to->dtype != from->dtype) {
        copy_widened(to, from, first, count);
        return;
    }
    if (from->dtype != PL_TEXT) {
        size_t row_bytes = pl_column_row_bytes(from);
        pl_column_append(to, row_bytes ? from->data.at + first * row_bytes : "", count);
        return;
    }
    size_t start = text_start(from, first);
    int64_t *starts = pl_extend(&to->starts, count);
    for (size_t i = 0; i < count; i++)
        starts[i] = from->starts.at[first + i] - (int64_t)start + (int64_t)to->data.count;
    pl_append(&to->data, from->data.at + start, text_start(from, first + count) - start);
    to->rows += count;
}

bool pl_column_check(const pl_column *column, size_t examples, pl_error *err)
{
    if (strchr(column->name, '\n'))
        return pl_fail(err, "a dataset's name cannot hold a line break");
    bool complete = column->layout == PL_RAGGED
                        ? column->offsets.count == examples + 1 && (size_t)pl_last(&column->offsets) == column->rows
                        : column->layout == PL_WHOLE || column->rows == examples;
    return complete || pl_fail(err, "the rows of /%s do not add up to %zu examples", column->name, examples);
}

bool pl_column_agrees(const pl_column *earlier, const pl_column *later, pl_error *err)
{
    bool widens = earlier->dtype != later->dtype && pl_column_can_widen(earlier) && pl_column_can_widen(later);
    if (earlier->layout != later->layout || (earlier->dtype != later->dtype && !widens))
        return pl_fail(err, "/%s changes from %s (%s) to %s (%s)", later->name, pl_dtype_name(earlier->dtype),
                       pl_layout_name(earlier->layout), pl_dtype_name(later->dtype), pl_layout_name(later->layout));
    if (earlier->dtype != PL_TEXT && later->dtype != PL_TEXT && !pl_shape_equal(&earlier->row, &later->row))
        return pl_fail(err, "the rows of /%s change their shape (%" PRId64 " numbers, then %" PRId64 ")", later->name,
                       pl_shape_size(&earlier->row), pl_shape_size(&later->row));
    return true;
}

static void widen(pl_column *column, const pl_column *like)
{
    pl_column narrow = *column;
    *column = (pl_column){narrow.name, like->dtype, narrow.layout, like->row, .offsets = narrow.offsets};
    pl_column_copy_rows(column, &narrow, 0, narrow.rows);
    if (!narrow.borrowed)
        pl_release(&narrow.data);
    pl_release(&narrow.starts);
}

/* The column of `to` that can take `rows` rows of `from`. Tables that are copied often list their columns alike, so
 * `place` is tried first. */
static pl_column *counterpart(pl_table *to, const pl_column *from, size_t place, size_t rows, pl_error *err)
{
    bool in_place = place < to->columns.count && !strcmp(to->columns.at[place]->name, from->name);
    pl_column *column = in_place ? to->columns.at[place] : pl_table_find(to, from->name);
    if (!column || !column->rows) {
        column = pl_table_column(to, from->name, from->dtype, from->layout, &from->row);
        column->scalar = from->scalar;
        return column;
    }
    if (!rows && column->layout == from->layout)
        return column;
    if (!pl_column_agrees(column, from, err))
        return NULL;
    if (column->dtype < from->dtype)
        widen(column, from);
    return column;
}

static void add_rows(pl_column *column, const pl_column *source, size_t first, size_t count, bool lend)
{
    size_t start = pl_column_first_row(source, first);
    size_t rows = pl_column_first_row(source, first + count) - start;
    if (source->layout == PL_RAGGED) {
        int64_t *ends = pl_extend(&column->offsets, count);
        const int64_t *old_ends = source->offsets.at + first + 1;
        int64_t shift = (int64_t)column->rows - (int64_t)start;
        for (size_t k = 0; k < count; k++)
            ends[k] = old_ends[k] + shift;
    }
    (lend && source->data.count && source->dtype != PL_TEXT ? lend_rows : pl_column_copy_rows)(column, source, start,
                                                                                               rows);
}

static void end_examples(pl_table *table, size_t count)
{
    table->examples += count;
    pl_each(column, &table->columns)
        pl_column_pad(*column, table->examples);
}

static bool add_examples(pl_table *to, const pl_table *from, size_t first, size_t count, bool lend, pl_error *err)
{
    for (size_t i = 0; i < from->columns.count; i++) {
        const pl_column *source = from->columns.at[i];
        if (source->layout == PL_WHOLE)
            continue;
        size_t rows = pl_column_first_row(source, first + count) - pl_column_first_row(source, first);
        pl_column *column = counterpart(to, source, i, rows, err);
        if (!column)
            return false;
        add_rows(column, source, first, count, lend);
    }
    end_examples(to, count);
    return true;
}

/* Shuffled examples are all out of cache, and asking for many at once takes little longer than for one. */
static void expect_rows(const pl_column *source, const int64_t *examples, size_t count)
{
    enum { LINE = 64, MOST_BYTES = 8 * LINE };
    size_t row_bytes = source->dtype == PL_TEXT ? 0 : pl_column_row_bytes(source);
    for (size_t i = 0; i < count; i++) {
        size_t start = pl_column_first_row(source, (size_t)examples[i]) * row_bytes;
        size_t end = PL_MIN(pl_column_first_row(source, (size_t)examples[i] + 1) * row_bytes, start + MOST_BYTES);
        for (; start < end; start += LINE)
            __builtin_prefetch(source->data.at + start);
    }
}

bool pl_table_gather(pl_table *to, const pl_table *from, const int64_t *examples, size_t count, pl_error *err)
{
    enum { AHEAD = 16 };
    pl_table_clear(to);
    for (size_t i = 0; count && i < from->columns.count; i++) {
        const pl_column *source = from->columns.at[i];
        if (source->layout == PL_WHOLE)
            continue;
        pl_column *column = counterpart(to, source, i, source->rows, err);
        if (!column)
            return false;
        for (size_t start = 0, run, expected = 0; start < count; start += run) {
            for (run = 1; start + run < count && examples[start + run] == examples[start] + (int64_t)run;)
                run++;
            if (run == 1 && start >= expected) {
                expected = PL_MIN(start + AHEAD, count);
                expect_rows(source, examples + start, expected - start);
            }
            add_rows(column, source, (size_t)examples[start], run, false);
        }
    }
    end_examples(to, count);
    return true;
}

bool pl_table_copy_examples(pl_table *to, const pl_table *from, size_t first, size_t count, pl_error *err)
{
    return add_examples(to, from, first, count, false, err);
}

bool pl_table_view(pl_table *view, const pl_table *from, size_t first, size_t count, pl_error *err)
{
    pl_table_clear(view);
    return add_examples(view, from, first, count, true, err);
}

bool pl_table_append(pl_table *to, const pl_table *from, pl_error *err)
{
    for (size_t i = 0; i < from->columns.count; i++) {
        const pl_column *source = from->columns.at[i];
        if (source->layout != PL_WHOLE)
            continue;
        pl_column *column = counterpart(to, source, i, source->rows, err);
        if (!column)
            return false;
        pl_column_copy_rows(column, source, 0, source->rows);
    }
    return pl_table_copy_examples(to, from, 0, from->examples, err);
}

size_t pl_table_bytes(const pl_table *table)
{
    size_t bytes = 0;
    pl_each(column, &table->columns)
        bytes += (*column)->data.count + ((*column)->starts.count + (*column)->offsets.count) * sizeof(int64_t);
    return bytes;
}

void pl_column_lend(pl_column *column, const void *data, size_t rows)
{
    pl_release(&column->data);
    column->data.at = (char *)data;
    column->data.count = rows * pl_column_row_bytes(column);
    column->rows = rows;
    column->borrowed = true;
}

void pl_column_clear(pl_column *column)
{
    if (column->borrowed)
        column->data = (pl_bytes){0};
    column->borrowed = false;
    column->rows = column->data.count = column->starts.count = column->offsets.count = 0;
    pl_column_pad(column, 0);
}

void pl_table_clear(pl_table *table)
{
    table->examples = 0;
    pl_each(column, &table->columns)
        pl_column_clear(*column);
}

void pl_table_keep_columns(pl_table *table, size_t count)
{
    while (table->columns.count > count) {
        pl_column *column = table->columns.at[--table->columns.count];
        if (!column->borrowed)
            pl_release(&column->data);
        pl_release(&column->starts);
        pl_release(&column->offsets);
        free(column->name);
        free(column);
    }
}

void pl_table_free(pl_table *table)
{
    pl_table_keep_columns(table, 0);
    pl_release(&table->columns);
    table->examples = 0;
}

static pl_attribute *find_attribute(const pl_header *header, const char *name)
{
    pl_each(attribute, header)
        if (!strcmp(attribute->name, name))
            return attribute;
    return NULL;
}

void pl_header_set(pl_header *header, const char *name, const char *text)
{
    char *copy = pl_copy_text(text); /* it may be the old text */
    pl_attribute *attribute = find_attribute(header, name);
    if (attribute) {
        free(attribute->text);
        attribute->text = copy;
    } else {
        pl_push(header, (pl_attribute){pl_copy_text(name), copy});
    }
}

const char *pl_header_get(const pl_header *header, const char *name)
{
    const pl_attribute *attribute = find_attribute(header, name);
    return attribute ? attribute->text : NULL;
}

void pl_header_copy(pl_header *to, const pl_header *from)
{
    pl_each(attribute, from)
        pl_header_set(to, attribute->name, attribute->text);
}

void pl_header_free(pl_header *header)
{
    pl_each(attribute, header) {
        free(attribute->name);
        free(attribute->text);
    }
    pl_release(header);
}
