#include "io/store/decoder.h"

#include "io/store/attributes.h"
#include "io/store/stream.h"

static pl_stored_column *add_column(pl_decoder *decoder, pl_str name, pl_column_layout layout, pl_dtype dtype,
                                    pl_dataset *values)
{
    pl_column schema = {
        .name = memcpy(pl_new(char, name.length + 1), name.at, name.length),
        .dtype = dtype,
        .layout = layout,
        .row = values->nested ? (pl_shape){0} : values->row,
        .scalar = values->scalar,
        .rows = values->rows,
    };
    pl_push(&decoder->columns, (pl_stored_column){.schema = schema, .values = values});
    return &pl_last(&decoder->columns);
}

static bool check_values(const pl_dataset *values, pl_column_layout layout, pl_error *err)
{
    return (values->usable && (layout == PL_WHOLE || !values->scalar)) ||
           pl_fail(err, "/%s is not an array of numbers or a list of strings", values->path);
}

static bool is_list(const pl_dataset *dataset)
{
    return dataset->usable && !dataset->scalar && !dataset->row.rank;
}

/* Without `offsets`, each example's rows follow those of the one before. */
static bool read_lengths(pl_stored_column *column, pl_dataset *lengths, pl_dataset *offsets, pl_error *err)
{
    size_t count = lengths->rows;
    if (!is_list(lengths) || (offsets && (!is_list(offsets) || offsets->rows - count > 1)))
        return pl_fail(err, "/%s must be a list with a number for each example", lengths->path);
    int64_t *starts = pl_extend(&column->starts, count), *sizes = pl_extend(&column->lengths, count);
    if (!pl_dataset_numbers(lengths, 0, count, PL_I64, sizes, err) ||
        (offsets && !pl_dataset_numbers(offsets, 0, count, PL_I64, starts, err)))
        return false;
    int64_t end = 0, rows = (int64_t)column->schema.rows;
    for (size_t i = 0; i < count; end = starts[i] + sizes[i], i++) {
        starts[i] = offsets ? starts[i] : end;
        if (starts[i] < 0 || sizes[i] < 0 || sizes[i] > rows - starts[i])
            return pl_fail(err, "/%s puts example %zu outside the rows of /%s", lengths->path, i, column->values->path);
    }
    return offsets || end == rows ||
           pl_fail(err, "/%s does not add up to the rows of /%s", lengths->path, column->values->path);
}

static bool add_group(pl_decoder *decoder, pl_str name, const pl_column *declared, pl_dataset *values,
                      pl_dataset *offsets, pl_dataset *lengths, pl_error *err)
{
    if (!check_values(values, PL_RAGGED, err))
        return false;
    pl_stored_column *column = add_column(decoder, name, PL_RAGGED, declared ? declared->dtype : values->dtype, values);
    if (lengths)
        return read_lengths(column, lengths, offsets, err);
    column->offsets = offsets;
    return (is_list(offsets) && offsets->rows) ||
           pl_fail(err, "/%s is not a list of numbers that starts with 0", offsets->path);
}

/* If the dataset is GROUP/`leaf`, gives GROUP. */
static bool is_leaf(const pl_dataset *dataset, const char *leaf, pl_str *group)
{
    const char *slash = strrchr(dataset->path, '/');
    if (!slash || strcmp(slash + 1, leaf) != 0)
        return false;
    *group = (pl_str){dataset->path, (size_t)(slash - dataset->path)};
    return true;
}

static const pl_column *find_declared(const pl_table *declared, pl_str name)
{
    pl_each(column, &declared->columns)
        if (pl_str_is(name, (*column)->name))
            return *column;
    return NULL;
}

/* `declared` is NULL in a file that Pleat did not write. */
static bool take_dataset(pl_decoder *decoder, pl_dataset *dataset, const pl_table *declared, pl_error *err)
{
    pl_str name = pl_str_of(dataset->path);
    pl_str group;
    if (is_leaf(dataset, "values", &group) || is_leaf(dataset, "offsets", &group)) {
        pl_dataset *values = pl_catalog_find(&decoder->catalog, group, "/values");
        pl_dataset *offsets = pl_catalog_find(&decoder->catalog, group, "/offsets");
        const pl_column *column = declared ? find_declared(declared, group) : NULL;
        if (column && column->layout == PL_RAGGED && !(values && offsets))
            return pl_fail(err, "/%.*s lacks its %s", PL_STR_ARG(group), values ? "offsets" : "values");
        pl_dataset *lengths = declared ? NULL : pl_catalog_find(&decoder->catalog, group, "/lengths");
        /* Values with a row for each length are padded, and stay a field of their own. */
        bool is_padded = values && lengths && !offsets && values->rows == lengths->rows && values->row.rank;
        if (values && (offsets || lengths) && !is_padded && !(declared && find_declared(declared, name)))
            return dataset == offsets || add_group(decoder, group, column, values, offsets, lengths, err);
    }
    const pl_column *column = declared ? find_declared(declared, name) : NULL;
    if (column && column->layout == PL_RAGGED)
        return pl_fail(err, "/%s must be a group of values and offsets", dataset->path);
    if (column && !check_values(dataset, column->layout, err))
        return false;
    if (dataset->usable)
        add_column(decoder, name, column ? column->layout : PL_WHOLE, column ? column->dtype : dataset->dtype, dataset);
    else if (dataset->nested && !declared)
        add_column(decoder, name, PL_WHOLE, dataset->dtype, dataset);
    return true;
}

static size_t examples_in(const pl_stored_column *column)
{
    return column->offsets      ? column->offsets->rows - 1
           : column->lengths.at ? column->lengths.count
                                : column->schema.rows;
}

static bool read_offset(const pl_stored_column *column, size_t example, int64_t *offset, pl_error *err)
{
    return pl_dataset_numbers(column->offsets, example, 1, PL_I64, offset, err);
}

static bool fail_offsets(const pl_stored_column *column, pl_error *err)
{
    return pl_fail(err, "/%s must rise from 0 to %zu, the number of rows in /%s", column->offsets->path,
                   column->schema.rows, column->values->path);
}

static bool count_examples(pl_decoder *decoder, pl_error *err)
{
    const pl_stored_column *first = NULL;
    pl_each(column, &decoder->columns) {
        if (column->schema.layout == PL_WHOLE)
            continue;
        size_t examples = examples_in(column);
        if (first && examples != decoder->examples)
            return pl_fail(err, "/%s has %zu examples, but /%s has %zu", column->schema.name, examples,
                           first->schema.name, decoder->examples);
        first = first ? first : column;
        decoder->examples = examples;
    }
    return true;
}

/* An array beside a group's values, with as many rows, is cut up as they are. */
static void follow_group(const pl_stored_column *group, pl_stored_column *column)
{
    pl_str name = pl_str_of(column->schema.name), leaf = pl_str_of(strrchr(column->schema.name, '/') ?: "");
    if (group->schema.layout != PL_RAGGED || column->schema.layout != PL_WHOLE || column->schema.scalar ||
        column->values->nested || column->schema.rows != group->schema.rows || pl_str_is(leaf, "/lengths") ||
        !pl_str_is((pl_str){name.at, name.length - leaf.length}, group->schema.name))
        return;
    column->schema.layout = PL_RAGGED;
    column->offsets = group->offsets;
    pl_append(&column->starts, group->starts.at, group->starts.count);
    pl_append(&column->lengths, group->lengths.at, group->lengths.count);
}

/* In a file of someone else's, the ragged groups say how many examples there are, and arrays of another length are left
 * out. Without any groups, all the arrays must agree. */
static void guess_layouts(pl_decoder *decoder)
{
    const pl_stored_column *group = NULL;
    pl_each(column, &decoder->columns)
        if (column->schema.layout == PL_RAGGED)
            group = column;
    pl_each(owner, &decoder->columns)
        pl_each(column, &decoder->columns)
            if (group && column->schema.rows != examples_in(group))
                follow_group(owner, column);
    pl_each(column, &decoder->columns)
        if (column->schema.layout == PL_WHOLE && !column->schema.scalar &&
            (!group || column->schema.rows == examples_in(group)))
            column->schema.layout = column->values->nested ? PL_RAGGED : PL_EACH;
}

static bool check_none_is_lost(const pl_decoder *decoder, pl_error *err)
{
    pl_each(dataset, &decoder->catalog.datasets)
        if (!dataset->usable && !dataset->nested && dataset->rows &&
            (dataset->rows == decoder->examples || !decoder->examples))
            return pl_fail(err, "/%s has a type or rank that is not read; store it as numbers or strings",
                           dataset->path);
    return true;
}

bool pl_decoder_open(pl_decoder *decoder, pl_error *err)
{
    PL_HOLD_HDF5();
    if (!pl_catalog_open(&decoder->catalog, err))
        return false;
    const pl_header *header = &decoder->catalog.header;
    bool ours = decoder->catalog.container.image || pl_header_get(header, PL_FORMAT_ATTRIBUTE);
    const char *lines = pl_header_get(header, PL_COLUMNS_ATTRIBUTE);
    if (ours && !lines)
        return pl_fail(err, "the attribute '" PL_COLUMNS_ATTRIBUTE "' is missing");
    pl_table declared = {0};
    bool ok = !ours || pl_parse_column_lines(lines, &declared, err);
    pl_each(dataset, &decoder->catalog.datasets)
        ok = ok && take_dataset(decoder, dataset, ours ? &declared : NULL, err);
    pl_table_free(&declared);
    if (!ours)
        guess_layouts(decoder);
    return ok && count_examples(decoder, err) && (ours || check_none_is_lost(decoder, err));
}

bool pl_decoder_open_flat(pl_decoder *decoder, pl_error *err)
{
    PL_HOLD_HDF5();
    bool ok = pl_catalog_open(&decoder->catalog, err);
    pl_each(dataset, &decoder->catalog.datasets)
        if (ok && dataset->usable)
            add_column(decoder, pl_str_of(dataset->path), PL_WHOLE, dataset->dtype == PL_F64 ? PL_F32 : dataset->dtype,
                       dataset);
    return ok;
}

/* The stored size of some examples. Offsets that make no sense are reported when they are read. */
static bool measure(pl_decoder *decoder, size_t first, size_t count, double *bytes, pl_error *err)
{
    *bytes = 0;
    pl_each(column, &decoder->columns) {
        int64_t start = 0;
        int64_t end = column->schema.layout == PL_EACH || column->values->nested ? (int64_t)count : 0;
        for (size_t i = first; column->lengths.at && i < first + count; i++)
            *bytes += (double)column->lengths.at[i] * (double)column->values->row_bytes;
        if (column->offsets &&
            !(read_offset(column, first, &start, err) && read_offset(column, first + count, &end, err)))
            return false;
        *bytes += ((double)end - (double)start) * (double)column->values->row_bytes;
    }
    return true;
}

int64_t pl_decoder_frame_size(pl_decoder *decoder, size_t first, pl_error *err)
{
    PL_HOLD_HDF5();
    double total = 1;
    pl_each(column, &decoder->columns)
        if (column->values->nested) /* its lists lie elsewhere in the file */
            total += (double)decoder->catalog.container.size;
        else if (column->schema.layout != PL_WHOLE)
            total += (double)(column->schema.rows * column->values->row_bytes + decoder->examples * sizeof(int64_t));
    size_t count = PL_MIN(decoder->examples - first, 1 + (size_t)((double)decoder->examples * PL_FRAME_BYTES / total));
    /* Large examples may lie together. */
    for (double bytes; count > 1; count /= 2) {
        if (!measure(decoder, first, count, &bytes, err))
            return -1;
        if (bytes <= 2 * PL_FRAME_BYTES)
            break;
    }
    return (int64_t)count;
}

static bool read_ragged(const pl_stored_column *stored, const pl_portion *portion, pl_column *column, pl_error *err)
{
    column->offsets.count = 0;
    int64_t *offsets = pl_extend(&column->offsets, portion->count + 1);
    if (!pl_dataset_numbers(stored->offsets, portion->first, portion->count + 1, PL_I64, offsets, err))
        return false;
    int64_t start = offsets[0];
    int64_t end = offsets[portion->count];
    int64_t rows = (int64_t)stored->schema.rows;
    bool is_last = portion->first + portion->count + 1 == stored->offsets->rows;
    bool valid = (portion->first ? start >= 0 : !start) && (is_last ? end == rows : end <= rows);
    for (size_t i = 0; i < portion->count; i++)
        valid &= offsets[i] <= offsets[i + 1];
    if (!valid)
        return fail_offsets(stored, err);
    for (size_t i = 0; i <= portion->count; i++)
        offsets[i] -= start;
    return pl_dataset_append(stored->values, (size_t)start, (size_t)(end - start), column, err);
}

static bool read_by_lengths(const pl_stored_column *stored, const pl_portion *portion, pl_column *column, pl_error *err)
{
    const int64_t *starts = stored->starts.at, *lengths = stored->lengths.at;
    for (size_t i = portion->first, end = i + portion->count; i < end;) {
        int64_t start = starts[i], rows = 0;
        for (; i < end && starts[i] == start + rows; i++) { /* neighbours are read at once */
            rows += lengths[i];
            pl_push(&column->offsets, (int64_t)column->rows + rows);
        }
        if (!pl_dataset_append(stored->values, (size_t)start, (size_t)rows, column, err))
            return false;
    }
    return true;
}

static bool read_column(const pl_stored_column *stored, const pl_portion *portion, void *place, pl_column *column,
                        pl_error *err)
{
    if (stored->values->nested)
        return column->layout == PL_WHOLE ||
               pl_dataset_append_lists(stored->values, portion->first, portion->count, column, err);
    if (column->layout == PL_RAGGED)
        return (stored->offsets ? read_ragged : read_by_lengths)(stored, portion, column, err);
    if (column->layout == PL_EACH)
        return pl_dataset_append(stored->values, portion->first, portion->count, column, err);
    if (place == PL_KEEP_ROWS || column->dtype == PL_TEXT)
        return pl_dataset_append(stored->values, 0, stored->schema.rows, column, err);
    pl_column_lend(column, place, stored->schema.rows);
    return pl_dataset_numbers(stored->values, 0, stored->schema.rows, column->dtype, place, err);
}

bool pl_decoder_read(pl_decoder *decoder, const pl_portion *portion, pl_table *frame, pl_error *err)
{
    PL_HOLD_HDF5();
    pl_table_clear(frame);
    size_t used = 0;
    pl_each(stored, &decoder->columns) {
        void *place = PL_KEEP_ROWS;
        if (stored->schema.layout == PL_WHOLE && (!portion->whole || portion->place))
            place = portion->whole ? portion->place(&stored->schema, portion->context) : PL_SKIP_ROWS;
        if (place != PL_SKIP_ROWS &&
            !read_column(stored, portion, place, pl_table_column_at(frame, used++, &stored->schema), err)) {
            pl_table_clear(frame);
            return false;
        }
    }
    pl_table_keep_columns(frame, used);
    frame->examples = portion->count;
    return true;
}

void pl_decoder_close(pl_decoder *decoder)
{
    pl_each(column, &decoder->columns) {
        free(column->schema.name);
        pl_release(&column->starts);
        pl_release(&column->lengths);
    }
    pl_release(&decoder->columns);
    pl_catalog_close(&decoder->catalog);
}
