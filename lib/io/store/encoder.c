#include "io/store/encoder.h"

#include "io/store/attributes.h"
#include "io/store/dataset_writer.h"
#include "io/store/stream.h"

/* A column on its way into a file. */
typedef struct {
    pl_column schema; /* without data; `rows` counts all so far */
    pl_dataset_writer *values, *offsets;
    const pl_column *source; /* in the frame being put, if it has rows there */
} file_column;

struct pl_encoder {
    pl_container container;
    pl_header header;
    size_t examples;
    PL_VEC(file_column) columns; /* by name */
    pl_bytes path;
};

static const char *values_path(pl_bytes *path, const pl_column *column)
{
    path->count = 0;
    pl_printf(path, column->layout == PL_RAGGED ? "%s/values" : "%s", column->name);
    return path->at;
}

static const char *offsets_path(pl_bytes *path, const pl_column *column)
{
    path->count = 0;
    pl_printf(path, "%s/offsets", column->name);
    return path->at;
}

static pl_column offsets_view(const int64_t *offsets, size_t count)
{
    return (pl_column){
        .dtype = PL_I64, .rows = count, .data = {.at = (char *)offsets, .count = count * sizeof *offsets}};
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const pl_attribute *)a)->name, ((const pl_attribute *)b)->name);
}

/* Writes the caller's attributes, if any, and the store's own. They are sorted, so that a copy has the same bytes. */
static bool write_header(pl_container *container, const pl_header *header, const pl_bytes *lines, pl_error *err)
{
    pl_header attributes = {0};
    if (header) {
        pl_header_copy(&attributes, header);
        pl_header_set(&attributes, PL_FORMAT_ATTRIBUTE, PL_FORMAT_VERSION);
    }
    pl_header_set(&attributes, PL_COLUMNS_ATTRIBUTE, lines->count ? lines->at : "");
    qsort(attributes.at, attributes.count, sizeof *attributes.at, by_name);
    bool ok = pl_attributes_write(container, &attributes, err);
    pl_header_free(&attributes);
    return ok;
}

static bool write_column(pl_container *container, const pl_column *column, pl_bytes *path, pl_error *err)
{
    pl_column offsets = offsets_view(column->offsets.at, column->offsets.count);
    return pl_write_dataset(container, values_path(path, column), column, err) &&
           (column->layout != PL_RAGGED || pl_write_dataset(container, offsets_path(path, column), &offsets, err));
}

bool pl_encode_image(pl_bytes *image, const pl_header *header, const pl_table *table, pl_error *err)
{
    PL_HOLD_HDF5();
    pl_container container = {.image = image};
    pl_bytes lines = {0};
    pl_bytes path = {0};
    bool ok = pl_container_create(&container, err);
    for (size_t i = 0; ok && table && i < table->columns.count; i++) {
        const pl_column *column = table->columns.at[i];
        pl_put_column_line(&lines, column);
        ok = pl_column_check(column, table->examples, err) && write_column(&container, column, &path, err);
    }
    ok = ok && write_header(&container, header, &lines, err) && pl_container_finish(&container, err);
    pl_container_close(&container);
    pl_release(&lines);
    pl_release(&path);
    return ok;
}

pl_encoder *pl_encoder_new(int fd, const pl_header *header, pl_error *err)
{
    PL_HOLD_HDF5();
    pl_encoder *encoder = pl_new(pl_encoder, 1);
    encoder->container.fd = fd;
    pl_header_copy(&encoder->header, header);
    if (pl_container_create(&encoder->container, err))
        return encoder;
    pl_encoder_free(encoder);
    return NULL;
}

static file_column *column_named(pl_encoder *encoder, const char *name)
{
    size_t place = 0;
    for (size_t end = encoder->columns.count; place < end;) {
        size_t middle = (place + end) / 2;
        int order = strcmp(name, encoder->columns.at[middle].schema.name);
        if (!order)
            return &encoder->columns.at[middle];
        if (order < 0)
            end = middle;
        else
            place = middle + 1;
    }
    size_t later = encoder->columns.count - place;
    pl_extend(&encoder->columns, 1);
    file_column *column = &encoder->columns.at[place];
    memmove(column + 1, column, later * sizeof *column);
    *column = (file_column){.schema.name = pl_copy_text(name)};
    return column;
}

/* Gives a column that has no rows yet its type, and covers the examples that came before it. */
static bool start_column(pl_encoder *encoder, file_column *column, const pl_column *like, pl_error *err)
{
    pl_column *schema = &column->schema;
    *schema = (pl_column){schema->name, like->dtype, like->layout, like->row, .scalar = like->scalar};
    pl_dataset_writer_free(column->values);
    column->values = pl_dataset_writer_new(&encoder->container, values_path(&encoder->path, schema), schema);
    if (schema->layout == PL_EACH)
        return pl_dataset_writer_append(column->values, NULL, 0, schema->rows = encoder->examples, err);
    if (schema->layout == PL_WHOLE || column->offsets)
        return true;
    pl_column offsets = offsets_view(NULL, 0);
    column->offsets = pl_dataset_writer_new(&encoder->container, offsets_path(&encoder->path, schema), &offsets);
    return pl_dataset_writer_append(column->offsets, NULL, 0, encoder->examples + 1, err);
}

static bool match_column(pl_encoder *encoder, const pl_column *source, pl_error *err)
{
    file_column *column = column_named(encoder, source->name);
    bool fixed = column->values && (column->schema.layout != source->layout || (column->schema.rows && source->rows));
    if (fixed && !pl_column_agrees(&column->schema, source, err))
        return false;
    column->source = source->rows ? source : NULL;
    if (!column->schema.rows)
        return start_column(encoder, column, source, err);
    if (!source->rows || source->dtype <= column->schema.dtype)
        return true;
    column->schema.dtype = source->dtype;
    column->schema.row = source->row;
    return pl_dataset_writer_widen(&column->values, &column->schema, err);
}

static bool put_rows(file_column *column, size_t first, size_t count, pl_error *err)
{
    column->schema.rows += count;
    return pl_dataset_writer_append(column->values, column->source, first, count, err);
}

static bool put_example(file_column *column, size_t example, pl_error *err)
{
    if (column->schema.layout == PL_EACH)
        return put_rows(column, example, 1, err);
    const int64_t *bounds = column->source ? column->source->offsets.at + example : NULL;
    if (bounds && !put_rows(column, (size_t)bounds[0], (size_t)(bounds[1] - bounds[0]), err))
        return false;
    int64_t end = (int64_t)column->schema.rows;
    pl_column offset = offsets_view(&end, 1);
    return pl_dataset_writer_append(column->offsets, &offset, 0, 1, err);
}

bool pl_encoder_put(pl_encoder *encoder, const pl_table *frame, pl_error *err)
{
    PL_HOLD_HDF5();
    pl_each(column, &encoder->columns)
        column->source = NULL;
    pl_each(source, &frame->columns)
        if (!pl_column_check(*source, frame->examples, err) || !match_column(encoder, *source, err))
            return false;
    /* Example by example, so that chunks fill in an order that the frames' sizes do not change. */
    for (size_t example = 0; example < frame->examples; example++)
        pl_each(column, &encoder->columns)
            if (column->schema.layout != PL_WHOLE && !put_example(column, example, err))
                return false;
    encoder->examples += frame->examples;
    pl_each(column, &encoder->columns)
        if (column->schema.layout == PL_WHOLE && column->source && !put_rows(column, 0, column->source->rows, err))
            return false;
    return true;
}

bool pl_encoder_finish(pl_encoder *encoder, pl_error *err)
{
    PL_HOLD_HDF5();
    pl_bytes lines = {0};
    bool ok = true;
    pl_each(column, &encoder->columns) {
        pl_put_column_line(&lines, &column->schema);
        ok = ok && pl_dataset_writer_finish(column->values, err) &&
             (!column->offsets || pl_dataset_writer_finish(column->offsets, err));
    }
    ok = ok && write_header(&encoder->container, &encoder->header, &lines, err) &&
         pl_container_finish(&encoder->container, err);
    pl_release(&lines);
    return ok;
}

void pl_encoder_free(pl_encoder *encoder)
{
    PL_HOLD_HDF5();
    if (!encoder)
        return;
    pl_container_close(&encoder->container);
    pl_each(column, &encoder->columns) {
        pl_dataset_writer_free(column->values);
        pl_dataset_writer_free(column->offsets);
        free(column->schema.name);
    }
    pl_release(&encoder->columns);
    pl_release(&encoder->path);
    pl_header_free(&encoder->header);
    free(encoder);
}
