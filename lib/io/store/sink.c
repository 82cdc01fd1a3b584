#include "io/store/sink.h"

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

struct pl_sink {
    pl_container *container;
    char *path;
    pl_column form; /* without data; `rows` counts all that have been appended */
    hid_t type, dataset;
    size_t row_bytes, chunk_rows;
    size_t extent, written; /* rows */
    pl_bytes chunk;
    size_t chunk_filled; /* rows */

    /* Texts wait until the longest is known, and rows that may widen until their type is: in memory, and then as
     * counted blocks in a temporary file. */
    bool waits;
    pl_sink *wider; /* takes the rows over */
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

static bool is_scalar(const pl_column *form)
{
    return form->scalar && form->rows == 1 && !form->row.rank;
}

static hid_t new_space(const pl_column *form, bool growing)
{
    hsize_t sizes[PL_MAX_RANK + 1];
    hsize_t limits[PL_MAX_RANK + 1];
    int rank = dimensions(&form->row, form->rows, sizes);
    dimensions(&form->row, growing ? H5S_UNLIMITED : form->rows, limits);
    return is_scalar(form) ? H5Screate(H5S_SCALAR) : H5Screate_simple(rank, sizes, limits);
}

/* The groups that HDF5 would make by itself record the time. */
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

static bool write_at_once(pl_container *container, const char *path, const pl_column *form, hid_t type, hid_t settings,
                          const void *data, pl_error *err)
{
    hid_t dataset = create_dataset(container, path, type, new_space(form, false), settings, err);
    if (dataset < 0)
        return false;
    herr_t status = data ? H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) : 0;
    return pl_container_check(container, status, err) && pl_container_check(container, H5Dclose(dataset), err);
}

static void set_type(pl_sink *sink, hid_t type)
{
    sink->type = type;
    sink->row_bytes = H5Tget_size(type) * (size_t)pl_shape_size(&sink->form.row);
    sink->chunk_rows = sink->row_bytes ? PL_MAX(1, CHUNK_BYTES / sink->row_bytes) : SIZE_MAX;
}

pl_sink *pl_sink_new(pl_container *container, const char *path, const pl_column *like)
{
    pl_sink *sink = pl_new(pl_sink, 1);
    sink->container = container;
    sink->path = pl_copy_text(path);
    sink->form = (pl_column){.dtype = like->dtype, .layout = like->layout, .row = like->row, .scalar = like->scalar};
    sink->spool = -1;
    sink->waits = like->dtype == PL_TEXT || pl_column_can_widen(like);
    if (like->dtype != PL_TEXT)
        set_type(sink, pl_native_type(like->dtype));
    return sink;
}

static bool create_chunked(pl_sink *sink, bool growing, pl_error *err)
{
    hsize_t sizes[PL_MAX_RANK + 1];
    hid_t settings = H5Pcopy(sink->container->plain_settings);
    int rank = dimensions(&sink->form.row, sink->chunk_rows, sizes);
    H5Pset_chunk(settings, rank, sizes);
    H5Pset_fletcher32(settings);
    sink->dataset =
        create_dataset(sink->container, sink->path, sink->type, new_space(&sink->form, growing), settings, err);
    sink->extent = sink->form.rows;
    H5Pclose(settings);
    return sink->dataset >= 0;
}

static bool write_chunk(pl_sink *sink, pl_error *err)
{
    if (!sink->dataset && !create_chunked(sink, true, err))
        return false;
    if (sink->extent < sink->form.rows) {
        hsize_t sizes[PL_MAX_RANK + 1];
        dimensions(&sink->form.row, sink->extent = sink->form.rows, sizes);
        if (!pl_container_check(sink->container, H5Dset_extent(sink->dataset, sizes), err))
            return false;
    }
    size_t padding = sink->chunk_rows * sink->row_bytes - sink->chunk.count;
    memset(pl_extend(&sink->chunk, padding), 0, padding);
    uint32_t checksum = pl_fletcher32(sink->chunk.at, sink->chunk.count);
    pl_append(&sink->chunk, &checksum, PL_FLETCHER_BYTES);

    hsize_t place[PL_MAX_RANK + 1] = {sink->written};
    herr_t status = H5Dwrite_chunk(sink->dataset, H5P_DEFAULT, 0, place, sink->chunk.count, sink->chunk.at);
    sink->written += sink->chunk_filled;
    sink->chunk.count = sink->chunk_filled = 0;
    return pl_container_check(sink->container, status, err);
}

/* Room for up to `*rows` rows. A full chunk is written only when more follows, so finishing always has one left. */
static char *take_room(pl_sink *sink, size_t *rows, pl_error *err)
{
    if (sink->chunk_filled == sink->chunk_rows && !write_chunk(sink, err))
        return NULL;
    *rows = PL_MIN(*rows, sink->chunk_rows - sink->chunk_filled);
    sink->chunk_filled += *rows;
    return pl_extend(&sink->chunk, *rows * sink->row_bytes);
}

/* With zeros, if `data` is NULL. */
static void fill_rows(const pl_sink *sink, char *room, const char *data, size_t first, size_t count)
{
    if (data)
        memcpy(room, data + first * sink->row_bytes, count * sink->row_bytes);
    else
        memset(room, 0, count * sink->row_bytes);
}

static bool append_numbers(pl_sink *sink, const char *data, size_t first, size_t count, pl_error *err)
{
    for (size_t done = 0, rows; done < count; done += rows) {
        rows = count - done;
        char *room = take_room(sink, &rows, err);
        if (!room)
            return false;
        fill_rows(sink, room, data, first + done, rows);
    }
    return true;
}

static bool fail_spooling(pl_error *err)
{
    return pl_fail(err, "a temporary file failed: %s", strerror(errno));
}

static bool spool_held(pl_sink *sink, pl_error *err)
{
    if (sink->spool < 0 && (sink->spool = pl_temporary_file(err)) < 0)
        return false;
    size_t length = sink->held.count;
    sink->held.count = 0;
    return (pl_write_all(sink->spool, &length, sizeof length) && pl_write_all(sink->spool, sink->held.at, length)) ||
           fail_spooling(err);
}

static bool append_texts(pl_sink *sink, const pl_column *from, size_t first, size_t count, pl_error *err)
{
    for (size_t row = first; row < first + count; row++) {
        pl_str text = from ? pl_column_text(from, row) : pl_str_of("");
        if (strlen(text.at) != text.length)
            return pl_fail(err, "the text that starts '%.40s' holds a NUL, which /%s cannot", text.at, sink->path);
        pl_append(&sink->held, text.at, text.length + 1);
        sink->longest = PL_MAX(sink->longest, text.length);
        sink->text_bytes += text.length;
    }
    return true;
}

bool pl_sink_append(pl_sink *sink, const pl_column *from, size_t first, size_t count, pl_error *err)
{
    if (from && from->dtype != sink->form.dtype) {
        pl_column wide = {.dtype = sink->form.dtype, .row = sink->form.row};
        pl_column_copy_rows(&wide, from, first, count);
        bool ok = pl_sink_append(sink, &wide, 0, count, err);
        pl_release(&wide.data);
        pl_release(&wide.starts);
        return ok;
    }
    sink->form.rows += count;
    if (!sink->waits)
        return append_numbers(sink, from ? from->data.at : NULL, first, count, err);
    if (sink->form.dtype != PL_TEXT)
        fill_rows(sink, pl_extend(&sink->held, count * sink->row_bytes), from ? from->data.at : NULL, first, count);
    else if (!append_texts(sink, from, first, count, err))
        return false;
    bool stays_in_memory = sink->form.layout == PL_WHOLE || sink->container->image || sink->held.count < HELD_BYTES;
    return stays_in_memory || spool_held(sink, err);
}

static bool write_held_numbers(pl_sink *sink, pl_error *err)
{
    size_t rows = sink->held.count / sink->row_bytes;
    if (!sink->wider)
        return append_numbers(sink, sink->held.at, 0, rows, err);
    pl_column block = {.dtype = sink->form.dtype, .row = sink->form.row, .rows = rows, .data = sink->held};
    return pl_sink_append(sink->wider, &block, 0, rows, err);
}

static bool write_padded_texts(pl_sink *sink, pl_error *err)
{
    for (size_t at = 0, one = 1; at < sink->held.count; at += strlen(sink->held.at + at) + 1) {
        char *room = take_room(sink, &one, err);
        if (!room)
            return false;
        strncpy(room, sink->held.at + at, sink->row_bytes);
    }
    return true;
}

static bool write_variable_texts(pl_sink *sink, pl_error *err)
{
    PL_VEC(const char *) texts = {0};
    for (size_t at = 0; at < sink->held.count; at += strlen(sink->held.at + at) + 1)
        pl_push(&texts, sink->held.at + at);
    hsize_t first = sink->written;
    hsize_t count = texts.count;
    hid_t in_memory = H5Screate_simple(1, &count, NULL);
    hid_t in_file = H5Dget_space(sink->dataset);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &first, NULL, &count, NULL);
    herr_t status = count ? H5Dwrite(sink->dataset, sink->type, in_memory, in_file, H5P_DEFAULT, (void *)texts.at) : 0;
    bool ok = pl_container_check(sink->container, status, err);
    H5Sclose(in_file);
    H5Sclose(in_memory);
    sink->written += count;
    pl_release(&texts);
    return ok;
}

static bool replay_held(pl_sink *sink, bool (*write_block)(pl_sink *, pl_error *), pl_error *err)
{
    if (sink->spool < 0)
        return write_block(sink, err);
    if (!spool_held(sink, err))
        return false;
    lseek(sink->spool, 0, SEEK_SET);
    size_t length;
    ssize_t got;
    while ((got = pl_read_all(sink->spool, &length, sizeof length)) == sizeof length) {
        sink->held.count = 0;
        if (pl_read_all(sink->spool, pl_extend(&sink->held, length), length) != (ssize_t)length)
            return fail_spooling(err);
        if (!write_block(sink, err))
            return false;
    }
    return !got || fail_spooling(err);
}

bool pl_sink_widen(pl_sink **sink, const pl_column *like, pl_error *err)
{
    pl_sink *narrow = *sink;
    *sink = narrow->wider = pl_sink_new(narrow->container, narrow->path, like);
    bool ok = replay_held(narrow, write_held_numbers, err);
    pl_sink_free(narrow);
    return ok;
}

static bool write_texts(pl_sink *sink, pl_error *err)
{
    size_t rows = sink->form.rows;
    size_t padded = rows * sink->longest;
    if (padded <= HARMLESS_PADDING ||
        padded / LARGEST_PADDING_RATIO <= sink->text_bytes + rows * VARIABLE_STRING_COST) {
        set_type(sink, pl_string_type(sink->longest));
        return replay_held(sink, write_padded_texts, err);
    }
    set_type(sink, pl_string_type(H5T_VARIABLE));
    sink->dataset = create_dataset(sink->container, sink->path, sink->type, new_space(&sink->form, false),
                                   sink->container->plain_settings, err);
    return sink->dataset >= 0 && replay_held(sink, write_variable_texts, err);
}

/* A scalar cannot have chunks, so it goes in the dataset's header, which has a checksum but little room. */
static bool write_unchunked(pl_sink *sink, pl_error *err)
{
    hid_t settings = H5Pcopy(sink->container->plain_settings);
    if (sink->chunk.count && sink->chunk.count < PL_HEADER_ROOM)
        H5Pset_layout(settings, H5D_COMPACT);
    const void *data = sink->chunk.count ? sink->chunk.at : NULL;
    bool ok = write_at_once(sink->container, sink->path, &sink->form, sink->type, settings, data, err);
    H5Pclose(settings);
    return ok;
}

bool pl_sink_finish(pl_sink *sink, pl_error *err)
{
    if (sink->waits &&
        !(sink->form.dtype == PL_TEXT ? write_texts(sink, err) : replay_held(sink, write_held_numbers, err)))
        return false;
    if (!sink->dataset && (!sink->chunk.count || is_scalar(&sink->form)))
        return write_unchunked(sink, err);
    if (!sink->dataset) {
        sink->chunk_rows = sink->chunk_filled;
        if (!create_chunked(sink, false, err))
            return false;
    }
    return (!sink->chunk_filled || write_chunk(sink, err)) &&
           pl_container_check(sink->container, H5Dclose(sink->dataset), err);
}

void pl_sink_free(pl_sink *sink)
{
    if (!sink)
        return;
    if (sink->form.dtype == PL_TEXT && sink->type > 0)
        H5Tclose(sink->type);
    if (sink->spool >= 0)
        close(sink->spool);
    pl_release(&sink->chunk);
    pl_release(&sink->held);
    free(sink->path);
    free(sink);
}

bool pl_write_dataset(pl_container *container, const char *path, const pl_column *column, pl_error *err)
{
    if (column->dtype != PL_TEXT)
        return write_at_once(container, path, column, pl_native_type(column->dtype), container->plain_settings,
                             column->data.count ? column->data.at : NULL, err);
    pl_sink *sink = pl_sink_new(container, path, column);
    bool ok = pl_sink_append(sink, column, 0, column->rows, err) && pl_sink_finish(sink, err);
    pl_sink_free(sink);
    return ok;
}
