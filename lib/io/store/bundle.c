#include "io/store/bundle.h"

#include "base/vector_for.h"
#include "io/store/attributes.h"

enum { ALIGNMENT = PL_IMAGE_ALIGNMENT };

/* What comes before a column's offsets and values. */
typedef struct {
    int64_t rows;
    int64_t number_bytes; /* as stored */
    pl_shape row;
} column_head;

static size_t bytes_needed(const uint32_t *numbers, size_t count)
{
    typedef uint32_t lanes __attribute__((vector_size(16)));
    lanes seen = {0};
    size_t i = 0;
    for (lanes next[PL_VECTOR_BLOCK / 4]; i + PL_VECTOR_BLOCK <= count; i += PL_VECTOR_BLOCK) {
        memcpy(next, numbers + i, sizeof next);
        seen |= next[0] | next[1] | next[2] | next[3];
    }
    uint32_t bits = seen[0] | seen[1] | seen[2] | seen[3];
    for (; i < count; i++)
        bits |= numbers[i];
    return bits <= UINT8_MAX ? sizeof(uint8_t) : bits <= UINT16_MAX ? sizeof(uint16_t) : sizeof(uint32_t);
}

static __attribute__((noinline)) void narrow(void *restrict to, const uint32_t *restrict from, size_t count,
                                             size_t size)
{
    if (size == sizeof(uint8_t))
        PL_VECTOR_FOR(i, count, ((uint8_t *)to)[i] = (uint8_t)from[i]);
    else
        PL_VECTOR_FOR(i, count, ((uint16_t *)to)[i] = (uint16_t)from[i]);
}

static __attribute__((noinline)) void widen(uint32_t *restrict to, const void *restrict from, size_t count, size_t size)
{
    if (size == sizeof(uint8_t))
        PL_VECTOR_FOR(i, count, to[i] = ((const uint8_t *)from)[i]);
    else
        PL_VECTOR_FOR(i, count, to[i] = ((const uint16_t *)from)[i]);
}

bool pl_can_bundle(const pl_table *table)
{
    pl_each(column, &table->columns)
        if ((*column)->dtype == PL_TEXT || (*column)->layout == PL_WHOLE || !pl_shape_size(&(*column)->row))
            return false;
    return table->columns.count;
}

static void align(pl_bytes *out)
{
    while (out->count % ALIGNMENT)
        pl_push(out, 0);
}

static void put_column(pl_bytes *out, const pl_column *column)
{
    const void *values = column->data.at;
    size_t size = pl_dtype_bytes(column->dtype);
    size_t count = column->data.count / size;
    size_t stored = column->dtype == PL_I32 ? bytes_needed(values, count) : size;
    column_head head = {(int64_t)column->rows, (int64_t)stored, {.rank = column->row.rank}};
    memcpy(head.row.dim, column->row.dim, (size_t)head.row.rank * sizeof *head.row.dim);
    pl_append(out, &head, sizeof head);
    if (column->layout == PL_RAGGED)
        pl_append(out, column->offsets.at, column->offsets.count * sizeof(int64_t));
    if (stored < size)
        narrow(pl_extend(out, count * stored), values, count, stored);
    else
        pl_append(out, values, count * size);
    align(out);
}

bool pl_bundle(pl_table *bundle, const pl_table *table, pl_error *err)
{
    pl_table_clear(bundle);
    pl_column *whole = pl_table_column(bundle, PL_BUNDLE_COLUMN, PL_U8, PL_WHOLE, NULL);
    pl_bytes *out = &whole->data;
    pl_append(out, &(int64_t){(int64_t)table->examples}, sizeof(int64_t));
    pl_each(column, &table->columns) {
        if (!pl_column_check(*column, table->examples, err))
            return false;
        pl_put_column_line(out, *column);
    }
    pl_push(out, 0);
    align(out);
    pl_each(column, &table->columns)
        put_column(out, *column);
    whole->rows = out->count;
    return true;
}

/* Takes `count` items and their padding off `rest`. NULL if they are not there. */
static const void *take(pl_str *rest, size_t count, size_t size)
{
    if (count > rest->length / size || PL_ROUND_UP(count * size, ALIGNMENT) > rest->length)
        return NULL;
    const char *start = rest->at;
    size_t taken = PL_ROUND_UP(count * size, ALIGNMENT);
    *rest = (pl_str){start + taken, rest->length - taken};
    return start;
}

/* Whether the head makes sense for the column, and how many numbers it then has. */
static bool count_numbers(const column_head *head, const pl_column *schema, size_t examples, size_t *count)
{
    bool narrowed = schema->dtype == PL_I32 && (head->number_bytes == 1 || head->number_bytes == 2);
    bool ok = schema->dtype != PL_TEXT && (narrowed || (size_t)head->number_bytes == pl_dtype_bytes(schema->dtype)) &&
              (schema->layout == PL_RAGGED || (schema->layout == PL_EACH && (size_t)head->rows == examples)) &&
              head->rows >= 0 && head->row.rank >= 0 && head->row.rank <= PL_MAX_RANK;
    int32_t width = 1;
    for (int i = 0; ok && i < head->row.rank; i++)
        ok = head->row.dim[i] > 0 && !__builtin_mul_overflow(width, head->row.dim[i], &width);
    return ok && !__builtin_mul_overflow(head->rows, width, count);
}

static bool take_offsets(pl_str *rest, size_t examples, int64_t rows, pl_column *column)
{
    const int64_t *offsets = take(rest, examples + 1, sizeof *offsets);
    bool rising = offsets && !offsets[0] && offsets[examples] == rows;
    for (size_t i = 0; rising && i < examples; i++)
        rising = offsets[i] <= offsets[i + 1];
    column->offsets.count = 0;
    if (rising)
        pl_append(&column->offsets, offsets, examples + 1);
    return rising;
}

static bool take_column(pl_str *rest, size_t examples, pl_column *schema, pl_table *table, size_t position)
{
    const column_head *head = take(rest, 1, sizeof *head);
    size_t count;
    if (!head || !count_numbers(head, schema, examples, &count))
        return false;
    schema->row = head->row;
    pl_column *column = pl_table_column_at(table, position, schema);
    if (schema->layout == PL_RAGGED && !take_offsets(rest, examples, head->rows, column))
        return false;
    size_t stored = (size_t)head->number_bytes;
    const void *values = take(rest, count, stored);
    if (values && stored < pl_dtype_bytes(schema->dtype))
        widen(pl_column_extend(column, (size_t)head->rows), values, count, stored);
    else if (values)
        pl_column_append(column, values, (size_t)head->rows);
    return values;
}

bool pl_unbundle(pl_table *table, pl_str bytes, pl_error *err)
{
    if ((uintptr_t)bytes.at % ALIGNMENT)
        return pl_fail(err, "/" PL_BUNDLE_COLUMN " does not start at a multiple of %d bytes", ALIGNMENT);
    pl_str rest = bytes;
    const int64_t *examples = take(&rest, 1, sizeof *examples);
    const char *lines = examples && *examples >= 0 ? take(&rest, strnlen(rest.at, rest.length) + 1, 1) : NULL;
    pl_table schemas = {0};
    bool ok = lines && pl_parse_column_lines(lines, &schemas, err) && schemas.columns.count;
    pl_table_clear(table);
    for (size_t i = 0; ok && i < schemas.columns.count; i++)
        ok = take_column(&rest, (size_t)*examples, schemas.columns.at[i], table, i);
    ok = ok && !rest.length;
    pl_table_keep_columns(table, ok ? schemas.columns.count : 0);
    table->examples = ok ? (size_t)*examples : 0;
    pl_table_free(&schemas);
    return ok || pl_fail(err, "the sizes in /" PL_BUNDLE_COLUMN " do not add up");
}
