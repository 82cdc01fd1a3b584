#include "io/store/dataset_writer.h"

#include "base/descriptor.h"
#include "io/store/fletcher.h"

#include <errno.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 64 << 10,
    HELD_BYTES = 2 << 20,
    /* Strings of one width are quick, and HDF5 has no checksum for the other kind. So only texts whose padding would
     * pass both of these limits are stored with their own lengths, at a cost of some bytes for each. */
    HARMLESS_PADDING = 4 << 20,
    LARGEST_PADDING_RATIO = 8,
    VARIABLE_STRING_COST = 16,
};

struct pl_dataset_writer {
    pl_container *container;
    char *path;
    pl_column schema; /* without data; `rows` counts all that have been appended */
    hid_t type, dataset;
    size_t row_bytes, chunk_rows;
    size_t extent, written; /* rows */
    pl_bytes chunk;
    size_t chunk_filled; /* rows */

    /* Texts wait until the longest is known, and rows that may widen until their type is: in memory, and then as
     * counted blocks in a temporary file. */
    bool waits;
    pl_dataset_writer *wider; /* takes the rows over */
    pl_bytes held;
    int spool;
    size_t longest, text_bytes;
};

static int dimensions(const pl_shape *row, hsize_t rows, hsize_t *sizes)
{
    sizes[0] = rows;
    for (int i = 0; i < row->rank; i++)
        sizes[i + 1] = (hsize_t)row->dim[i];
    return (int)row->rank + 1;
}

static bool is_scalar(const pl_column *schema)
{
    return schema->scalar && schema->rows == 1 && !schema->row.rank;
}

static hid_t new_space(const pl_column *schema, bool growing)
{
    hsize_t sizes[PL_MAX_RANK + 1];
    hsize_t limits[PL_MAX_RANK + 1];
    int rank = dimensions(&schema->row, schema->rows, sizes);
    dimensions(&schema->row, growing ? H5S_UNLIMITED : schema->rows, limits);
    return is_scalar(schema) ? H5Screate(H5S_SCALAR) : H5Screate_simple(rank, sizes, limits);
}

/* Groups that HDF5 makes by itself record the time, so equal data would give unequal files. */
static bool make_groups(pl_container *container, const char *path, pl_error *err)
{
    char *prefix = pl_copy_text(path);
    bool ok = true;
    for (char *slash = strchr(prefix, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (H5Lexists(container->file, prefix, H5P_DEFAULT) <= 0) {
            hid_t group =
                H5Gcreate2(container->file, prefix, container->link_settings, container->group_settings, H5P_DEFAULT);
            ok = pl_container_check(container, group, err) && pl_container_check(container, H5Gclose(group), err);
        }
        *slash = '/';
    }
    free(prefix);
    return ok;
}

/* Takes over `space`. Returns -1 on failure. */
static hid_t create_dataset(pl_container *container, const char *path, hid_t type, hid_t space, hid_t settings,
                            pl_error *err)
{
    hid_t dataset = -1;
    if (make_groups(container, path, err)) {
        dataset = H5Dcreate2(container->file, path, type, space, container->link_settings, settings, H5P_DEFAULT);
        if (!pl_container_check(container, dataset, err))
            dataset = -1;
    }
    H5Sclose(space);
    return dataset;
}

static bool write_at_once(pl_container *container, const char *path, const pl_column *schema, hid_t type,
                          hid_t settings, const void *data, pl_error *err)
{
    hid_t dataset = create_dataset(container, path, type, new_space(schema, false), settings, err);
    if (dataset < 0)
        return false;
    herr_t status = data ? H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) : 0;
    return pl_container_check(container, status, err) && pl_container_check(container, H5Dclose(dataset), err);
}

static void set_type(pl_dataset_writer *writer, hid_t type)
{
    writer->type = type;
    writer->row_bytes = H5Tget_size(type) * (size_t)pl_shape_size(&writer->schema.row);
    writer->chunk_rows = writer->row_bytes ? PL_MAX(1, CHUNK_BYTES / writer->row_bytes) : SIZE_MAX;
}

pl_dataset_writer *pl_dataset_writer_new(pl_container *container, const char *path, const pl_column *like)
{
    pl_dataset_writer *writer = pl_new(pl_dataset_writer, 1);
    writer->container = container;
    writer->path = pl_copy_text(path);
    writer->schema =
        (pl_column){.dtype = like->dtype, .layout = like->layout, .row = like->row, .scalar = like->scalar};
    writer->spool = -1;
    writer->waits = like->dtype == PL_TEXT || pl_column_can_widen(like);
    if (like->dtype != PL_TEXT)
        set_type(writer, pl_native_type(like->dtype));
    return writer;
}

static bool create_chunked(pl_dataset_writer *writer, bool growing, pl_error *err)
{
    hsize_t sizes[PL_MAX_RANK + 1];
    hid_t settings = H5Pcopy(writer->container->plain_settings);
    int rank = dimensions(&writer->schema.row, writer->chunk_rows, sizes);
    H5Pset_chunk(settings, rank, sizes);
    H5Pset_fletcher32(settings);
    writer->dataset = create_dataset(writer->container, writer->path, writer->type, new_space(&writer->schema, growing),
                                     settings, err);
    writer->extent = writer->schema.rows;
    H5Pclose(settings);
    return writer->dataset >= 0;
}

static bool write_chunk(pl_dataset_writer *writer, pl_error *err)
{
    if (!writer->dataset && !create_chunked(writer, true, err))
        return false;
    if (writer->extent < writer->schema.rows) {
        hsize_t sizes[PL_MAX_RANK + 1];
        dimensions(&writer->schema.row, writer->extent = writer->schema.rows, sizes);
        if (!pl_container_check(writer->container, H5Dset_extent(writer->dataset, sizes), err))
            return false;
    }
    size_t padding = writer->chunk_rows * writer->row_bytes - writer->chunk.count;
    memset(pl_extend(&writer->chunk, padding), 0, padding);
    uint32_t checksum = pl_fletcher32(writer->chunk.at, writer->chunk.count);
    pl_append(&writer->chunk, &checksum, PL_FLETCHER_BYTES);

    hsize_t place[PL_MAX_RANK + 1] = {writer->written};
    herr_t status = H5Dwrite_chunk(writer->dataset, H5P_DEFAULT, 0, place, writer->chunk.count, writer->chunk.at);
    writer->written += writer->chunk_filled;
    writer->chunk.count = writer->chunk_filled = 0;
    return pl_container_check(writer->container, status, err);
}

/* Room for up to `*rows` rows. A full chunk is written only when more follows, so finishing always has one left. */
static char *take_room(pl_dataset_writer *writer, size_t *rows, pl_error *err)
{
    if (writer->chunk_filled == writer->chunk_rows && !write_chunk(writer, err))
        return NULL;
    *rows = PL_MIN(*rows, writer->chunk_rows - writer->chunk_filled);
    writer->chunk_filled += *rows;
    return pl_extend(&writer->chunk, *rows * writer->row_bytes);
}

/* With zeros, if `data` is NULL. */
static void fill_rows(const pl_dataset_writer *writer, char *room, const char *data, size_t first, size_t count)
{
    if (data)
        memcpy(room, data + first * writer->row_bytes, count * writer->row_bytes);
    else
        memset(room, 0, count * writer->row_bytes);
}

static bool append_numbers(pl_dataset_writer *writer, const char *data, size_t first, size_t count, pl_error *err)
{
    for (size_t done = 0, rows; done < count; done += rows) {
        rows = count - done;
        char *room = take_room(writer, &rows, err);
        if (!room)
            return false;
        fill_rows(writer, room, data, first + done, rows);
    }
    return true;
}

static bool fail_spooling(pl_error *err)
{
    return pl_fail(err, "a temporary file failed: %s", strerror(errno));
}

static bool spool_held(pl_dataset_writer *writer, pl_error *err)
{
    if (writer->spool < 0 && (writer->spool = pl_temporary_file(err)) < 0)
        return false;
    size_t length = writer->held.count;
    writer->held.count = 0;
    return (pl_write_all(writer->spool, &length, sizeof length) &&
            pl_write_all(writer->spool, writer->held.at, length)) ||
           fail_spooling(err);
}

static bool append_texts(pl_dataset_writer *writer, const pl_column *from, size_t first, size_t count, pl_error *err)
{
    for (size_t row = first; row < first + count; row++) {
        pl_str text = from ? pl_column_text(from, row) : pl_str_of("");
        if (strlen(text.at) != text.length)
            return pl_fail(err, "the text that starts '%.40s' holds a NUL, which /%s cannot", text.at, writer->path);
        pl_append(&writer->held, text.at, text.length + 1);
        writer->longest = PL_MAX(writer->longest, text.length);
        writer->text_bytes += text.length;
    }
    return true;
}

bool pl_dataset_writer_append(pl_dataset_writer *writer, const pl_column *from, size_t first, size_t count,
                              pl_error *err)
{
    if (from && from->dtype != writer->schema.dtype) {
        pl_column wide = {.dtype = writer->schema.dtype, .row = writer->schema.row};
        pl_column_copy_rows(&wide, from, first, count);
        bool ok = pl_dataset_writer_append(writer, &wide, 0, count, err);
        pl_release(&wide.data);
        pl_release(&wide.starts);
        return ok;
    }
    writer->schema.rows += count;
    if (!writer->waits)
        return append_numbers(writer, from ? from->data.at : NULL, first, count, err);
    if (writer->schema.dtype != PL_TEXT)
        fill_rows(writer, pl_extend(&writer->held, count * writer->row_bytes), from ? from->data.at : NULL, first,
                  count);
    else if (!append_texts(writer, from, first, count, err))
        return false;
    bool stays_in_memory =
        writer->schema.layout == PL_WHOLE || writer->container->image || writer->held.count < HELD_BYTES;
    return stays_in_memory || spool_held(writer, err);
}

static bool write_held_numbers(pl_dataset_writer *writer, pl_error *err)
{
    size_t rows = writer->held.count / writer->row_bytes;
    if (!writer->wider)
        return append_numbers(writer, writer->held.at, 0, rows, err);
    pl_column block = {.dtype = writer->schema.dtype, .row = writer->schema.row, .rows = rows, .data = writer->held};
    return pl_dataset_writer_append(writer->wider, &block, 0, rows, err);
}

static bool write_padded_texts(pl_dataset_writer *writer, pl_error *err)
{
    for (size_t at = 0, one = 1; at < writer->held.count; at += strlen(writer->held.at + at) + 1) {
        char *room = take_room(writer, &one, err);
        if (!room)
            return false;
        strncpy(room, writer->held.at + at, writer->row_bytes);
    }
    return true;
}

static bool write_variable_texts(pl_dataset_writer *writer, pl_error *err)
{
    PL_VEC(const char *) texts = {0};
    for (size_t at = 0; at < writer->held.count; at += strlen(writer->held.at + at) + 1)
        pl_push(&texts, writer->held.at + at);
    hsize_t first = writer->written;
    hsize_t count = texts.count;
    hid_t in_memory = H5Screate_simple(1, &count, NULL);
    hid_t in_file = H5Dget_space(writer->dataset);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &first, NULL, &count, NULL);
    herr_t status =
        count ? H5Dwrite(writer->dataset, writer->type, in_memory, in_file, H5P_DEFAULT, (void *)texts.at) : 0;
    bool ok = pl_container_check(writer->container, status, err);
    H5Sclose(in_file);
    H5Sclose(in_memory);
    writer->written += count;
    pl_release(&texts);
    return ok;
}

static bool replay_held(pl_dataset_writer *writer, bool (*write_block)(pl_dataset_writer *, pl_error *), pl_error *err)
{
    if (writer->spool < 0)
        return write_block(writer, err);
    if (!spool_held(writer, err))
        return false;
    lseek(writer->spool, 0, SEEK_SET);
    size_t length;
    ssize_t got;
    while ((got = pl_read_all(writer->spool, &length, sizeof length)) == sizeof length) {
        writer->held.count = 0;
        if (pl_read_all(writer->spool, pl_extend(&writer->held, length), length) != (ssize_t)length)
            return fail_spooling(err);
        if (!write_block(writer, err))
            return false;
    }
    return !got || fail_spooling(err);
}

bool pl_dataset_writer_widen(pl_dataset_writer **writer, const pl_column *like, pl_error *err)
{
    pl_dataset_writer *narrow = *writer;
    *writer = narrow->wider = pl_dataset_writer_new(narrow->container, narrow->path, like);
    bool ok = replay_held(narrow, write_held_numbers, err);
    pl_dataset_writer_free(narrow);
    return ok;
}

static bool write_texts(pl_dataset_writer *writer, pl_error *err)
{
    size_t rows = writer->schema.rows;
    size_t padded = rows * writer->longest;
    if (padded <= HARMLESS_PADDING ||
        padded / LARGEST_PADDING_RATIO <= writer->text_bytes + rows * VARIABLE_STRING_COST) {
        set_type(writer, pl_string_type(writer->longest));
        return replay_held(writer, write_padded_texts, err);
    }
    set_type(writer, pl_string_type(H5T_VARIABLE));
    writer->dataset = create_dataset(writer->container, writer->path, writer->type, new_space(&writer->schema, false),
                                     writer->container->plain_settings, err);
    return writer->dataset >= 0 && replay_held(writer, write_variable_texts, err);
}

/* A scalar cannot have chunks, so it goes in the dataset's header, which has a checksum but little room. */
static bool write_unchunked(pl_dataset_writer *writer, pl_error *err)
{
    hid_t settings = H5Pcopy(writer->container->plain_settings);
    if (writer->chunk.count && writer->chunk.count < PL_HEADER_ROOM)
        H5Pset_layout(settings, H5D_COMPACT);
    const void *data = writer->chunk.count ? writer->chunk.at : NULL;
    bool ok = write_at_once(writer->container, writer->path, &writer->schema, writer->type, settings, data, err);
    H5Pclose(settings);
    return ok;
}

bool pl_dataset_writer_finish(pl_dataset_writer *writer, pl_error *err)
{
    if (writer->waits &&
        !(writer->schema.dtype == PL_TEXT ? write_texts(writer, err) : replay_held(writer, write_held_numbers, err)))
        return false;
    if (!writer->dataset && (!writer->chunk.count || is_scalar(&writer->schema)))
        return write_unchunked(writer, err);
    if (!writer->dataset) {
        writer->chunk_rows = writer->chunk_filled;
        if (!create_chunked(writer, false, err))
            return false;
    }
    return (!writer->chunk_filled || write_chunk(writer, err)) &&
           pl_container_check(writer->container, H5Dclose(writer->dataset), err);
}

void pl_dataset_writer_free(pl_dataset_writer *writer)
{
    if (!writer)
        return;
    if (writer->schema.dtype == PL_TEXT && writer->type > 0)
        H5Tclose(writer->type);
    if (writer->spool >= 0)
        close(writer->spool);
    pl_release(&writer->chunk);
    pl_release(&writer->held);
    free(writer->path);
    free(writer);
}

bool pl_write_dataset(pl_container *container, const char *path, const pl_column *column, pl_error *err)
{
    if (column->dtype != PL_TEXT)
        return write_at_once(container, path, column, pl_native_type(column->dtype), container->plain_settings,
                             column->data.count ? column->data.at : NULL, err);
    pl_dataset_writer *writer = pl_dataset_writer_new(container, path, column);
    bool ok = pl_dataset_writer_append(writer, column, 0, column->rows, err) && pl_dataset_writer_finish(writer, err);
    pl_dataset_writer_free(writer);
    return ok;
}
