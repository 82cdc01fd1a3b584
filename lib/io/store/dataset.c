#include "io/store/dataset.h"

#include "io/store/fletcher.h"

#include <math.h>

enum {
    SLICE_BYTES = 1 << 20, /* of rows that are converted at a time */
    SLICE_STRINGS = 512,   /* of variable length, which may all refer to one long one */
    WIDEST_NUMBER = 16,
};

static bool fail_in_dataset(const pl_dataset *dataset, pl_error *err)
{
    return pl_fail_in(err, "/%s", dataset->path);
}

/* False if it is neither a string nor a number. */
static bool suitable_dtype(hid_t type, pl_dtype *dtype)
{
    H5T_class_t class = H5Tget_class(type);
    size_t size = H5Tget_size(type);
    *dtype = class == H5T_STRING ? PL_TEXT : class != H5T_FLOAT ? PL_I64 : size > sizeof(float) ? PL_F64 : PL_F32;
    bool is_number = class == H5T_FLOAT || class == H5T_INTEGER || class == H5T_ENUM; /* h5py's bool is an enum */
    return class == H5T_STRING || (is_number && size <= WIDEST_NUMBER);
}

static void take_type(pl_dataset *dataset, int member)
{
    hid_t whole = dataset->type = H5Dget_type(dataset->id);
    if (member >= 0) {
        dataset->type = H5Tget_member_type(whole, (unsigned)member);
        dataset->member = H5Tget_member_name(whole, (unsigned)member);
        H5Tclose(whole);
    }
    dataset->usable = suitable_dtype(dataset->type, &dataset->dtype);
    if (H5Tget_class(dataset->type) == H5T_VLEN) {
        hid_t item = H5Tget_super(dataset->type);
        dataset->nested = suitable_dtype(item, &dataset->dtype) && dataset->dtype != PL_TEXT;
        H5Tclose(item);
    }
}

/* An empty axis counts as 1, as a reader still has to loop over the other axes. */
static double bytes_of(const pl_dataset *dataset, const hsize_t *sizes, int rank)
{
    double bytes = (double)H5Tget_size(dataset->type);
    for (int i = 0; i < rank; i++)
        bytes *= (double)PL_MAX(sizes[i], 1);
    return bytes;
}

/* Returns the rank, or -1 if no column can have this shape. */
static int read_sizes(const pl_dataset *dataset, hsize_t *sizes)
{
    hid_t space = H5Dget_space(dataset->id);
    int rank = H5Sget_simple_extent_type(space) == H5S_NULL ? -1 : H5Sget_simple_extent_ndims(space);
    rank = rank < 0 || rank > H5S_MAX_RANK ? -1 : H5Sget_simple_extent_dims(space, sizes, NULL);
    H5Sclose(space);
    return rank;
}

static void take_shape(pl_dataset *dataset, const hsize_t *sizes, int rank)
{
    dataset->scalar = !rank;
    dataset->rows = rank ? sizes[0] : 1;
    for (int i = 1; i < rank; i++)
        dataset->row.dim[dataset->row.rank++] = (int64_t)sizes[i];
    dataset->row_bytes = H5Tget_size(dataset->type) * (size_t)pl_shape_size(&dataset->row);
}

static bool check_filters(hid_t settings, bool *checksummed, bool *compressed, pl_error *err)
{
    for (int i = 0, count = H5Pget_nfilters(settings), inflations = 0; i < count; i++) {
        char name[64] = "";
        H5Z_filter_t filter = H5Pget_filter2(settings, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (filter < 0 || filter >= H5Z_FILTER_RESERVED)
            return pl_fail(err, "it needs the filter plug-in %d (%s), and none is loaded; use gzip", filter, name);
        if ((filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SZIP) && inflations++)
            return pl_fail(err, "it is compressed twice, and could expand without bound");
        *checksummed |= filter == H5Z_FILTER_FLETCHER32;
        *compressed |= filter != H5Z_FILTER_FLETCHER32;
    }
    return true;
}

static bool check_storage(pl_dataset *dataset, hid_t settings, const hsize_t *sizes, int rank, double *room,
                          pl_error *err)
{
    H5D_layout_t layout = H5Pget_layout(settings);
    if (layout == H5D_VIRTUAL || H5Pget_external_count(settings))
        return pl_fail(err, "its data is kept in another file (%s), which is not read",
                       layout == H5D_VIRTUAL ? "a virtual dataset" : "external storage");
    bool checksummed = false;
    bool compressed = false;
    hsize_t chunk[PL_MAX_RANK + 1] = {0};
    if (layout == H5D_CHUNKED && H5Pget_chunk(settings, rank, chunk) != rank)
        return pl_fail(err, "its chunks do not match its shape");
    if (layout == H5D_CHUNKED && !check_filters(settings, &checksummed, &compressed, err))
        return false;

    double bytes = fmax(bytes_of(dataset, sizes, rank), bytes_of(dataset, chunk, rank));
    *room -= bytes;
    if (*room < 0)
        return pl_fail(err, "it declares %.0f bytes, far more than the file holds", bytes);
    bool whole_rows = rank && !memcmp(chunk + 1, sizes + 1, (size_t)(rank - 1) * sizeof *sizes);
    if (checksummed && !compressed && whole_rows && !dataset->member)
        dataset->chunk_rows = chunk[0];
    return true;
}

bool pl_dataset_open(pl_dataset *dataset, pl_container *container, const char *path, hid_t id, int member, double *room,
                     pl_error *err)
{
    *dataset = (pl_dataset){.container = container, .path = pl_copy_text(path), .id = id};
    hsize_t sizes[H5S_MAX_RANK];
    take_type(dataset, member);
    /* The layout comes first, as HDF5 looks for the sources of a virtual dataset when it is asked for its shape. */
    hid_t settings = H5Dget_create_plist(id);
    if (!pl_container_check(container, settings, err))
        return fail_in_dataset(dataset, err);
    int rank = H5Pget_layout(settings) == H5D_VIRTUAL ? 0 : read_sizes(dataset, sizes);
    bool is_text = dataset->usable && dataset->dtype == PL_TEXT;
    dataset->nested = dataset->nested ? rank == 1 : is_text && rank == 2;
    dataset->usable &= rank >= 0 && rank <= PL_MAX_RANK + 1 && (!is_text || rank < 2);
    bool readable = dataset->usable || dataset->nested;
    bool ok = !readable || check_storage(dataset, settings, sizes, rank, room, err);
    H5Pclose(settings);
    if (ok && readable)
        take_shape(dataset, sizes, rank);
    else
        dataset->rows = rank > 0 ? sizes[0] : 0;
    return ok || fail_in_dataset(dataset, err);
}

static bool read_selection(pl_dataset *dataset, hid_t type, hid_t in_memory, hid_t in_file, void *out, pl_error *err)
{
    hid_t compound = dataset->member ? H5Tcreate(H5T_COMPOUND, H5Tget_size(type)) : -1;
    if (dataset->member)
        H5Tinsert(compound, dataset->member, 0, type);
    herr_t status = H5Dread(dataset->id, dataset->member ? compound : type, in_memory, in_file, H5P_DEFAULT, out);
    bool ok = pl_container_check(dataset->container, status, err);
    if (dataset->member)
        H5Tclose(compound);
    return ok;
}

static bool read_through_hdf5(pl_dataset *dataset, size_t first, size_t count, hid_t type, void *out, pl_error *err)
{
    if (count == dataset->rows)
        return read_selection(dataset, type, H5S_ALL, H5S_ALL, out, err);
    hsize_t start[PL_MAX_RANK + 1] = {first};
    hsize_t sizes[H5S_MAX_RANK];
    hid_t in_file = H5Dget_space(dataset->id);
    int rank = H5Sget_simple_extent_dims(in_file, sizes, NULL);
    sizes[0] = count;
    hid_t in_memory = H5Screate_simple(rank, sizes, NULL);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, sizes, NULL);
    bool ok = read_selection(dataset, type, in_memory, in_file, out, err);
    H5Sclose(in_memory);
    H5Sclose(in_file);
    return ok;
}

/* Reads the chunk that starts at a row, and the checksum after it. Whatever is unusual is left to HDF5, which either
 * copes or says what is wrong. */
static bool read_verified_chunk(const pl_dataset *dataset, size_t first, char *out)
{
    size_t bytes = dataset->chunk_rows * dataset->row_bytes;
    hsize_t place[PL_MAX_RANK + 1] = {first};
    hsize_t stored = 0;
    uint32_t skipped_filters = 0;
    if (H5Dget_chunk_storage_size(dataset->id, place, &stored) < 0 || stored != bytes + PL_FLETCHER_BYTES ||
        PL_READ_CHUNK(dataset->id, place, &skipped_filters, out, stored) < 0 || skipped_filters)
        return false;
    uint32_t checksum = pl_fletcher32(out, bytes);
    return !memcmp(out + bytes, &checksum, PL_FLETCHER_BYTES);
}

static bool hold_chunk(pl_dataset *dataset, size_t first)
{
    if (dataset->chunk.count && dataset->chunk_first == first)
        return true;
    size_t bytes = dataset->chunk_rows * dataset->row_bytes + PL_FLETCHER_BYTES;
    pl_reserve(&dataset->chunk, bytes);
    dataset->chunk_first = first;
    dataset->chunk.count = read_verified_chunk(dataset, first, dataset->chunk.at) ? bytes : 0;
    return dataset->chunk.count;
}

/* Reads rows in the dataset's own type. */
static bool read_stored(pl_dataset *dataset, size_t first, size_t count, char *out, pl_error *err)
{
    while (count && dataset->chunk_rows) {
        size_t skipped = first % dataset->chunk_rows;
        size_t rows = PL_MIN(count, dataset->chunk_rows - skipped);
        bool fits_with_checksum = !skipped && (count - rows) * dataset->row_bytes >= PL_FLETCHER_BYTES;
        if (!(fits_with_checksum ? read_verified_chunk(dataset, first, out) : hold_chunk(dataset, first - skipped)))
            break;
        if (!fits_with_checksum)
            memcpy(out, dataset->chunk.at + skipped * dataset->row_bytes, rows * dataset->row_bytes);
        out += rows * dataset->row_bytes;
        first += rows;
        count -= rows;
    }
    return !count || read_through_hdf5(dataset, first, count, dataset->type, out, err);
}

static bool is_whole_in(long double value, long double least, long double most)
{
    return value >= least && value <= most && value == (long double)(int64_t)value;
}

static bool narrow(long double value, pl_dtype dtype, void *out, size_t i)
{
    switch (dtype) {
    case PL_F32:
        return !isinf(((float *)out)[i] = (float)value) || isinf(value);
    case PL_F64:
        return !isinf(((double *)out)[i] = (double)value) || isinf(value);
    case PL_U8:
        return is_whole_in(value, 0, UINT8_MAX) && (((uint8_t *)out)[i] = (uint8_t)value, true);
    case PL_I32:
        return is_whole_in(value, INT32_MIN, INT32_MAX) && (((int32_t *)out)[i] = (int32_t)value, true);
    default:
        return is_whole_in(value, INT64_MIN, INT64_MAX) && (((int64_t *)out)[i] = (int64_t)value, true);
    }
}

static bool fail_to_fit(size_t row, long double value, pl_dtype dtype, pl_error *err)
{
    return pl_fail(err, "row %zu holds %.15Lg, which does not fit %s", row, value, pl_dtype_name(dtype));
}

/* HDF5 would clamp and truncate in silence, so values come as long double, which holds them all. */
static bool read_converted(pl_dataset *dataset, size_t first, size_t count, pl_dtype dtype, void *out, pl_error *err)
{
    size_t width = (size_t)pl_shape_size(&dataset->row);
    size_t slice = PL_MIN(count, PL_MAX(1, SLICE_BYTES / dataset->row_bytes));
    long double *wide = pl_new(long double, slice *width);
    bool ok = true;
    for (size_t done = 0; ok && done < count; done += slice) {
        size_t rows = PL_MIN(slice, count - done);
        ok = read_through_hdf5(dataset, first + done, rows, H5T_NATIVE_LDOUBLE, wide, err);
        for (size_t i = 0; ok && i < rows * width; i++)
            ok = narrow(wide[i], dtype, out, done * width + i) ||
                 fail_to_fit(first + done + i / width, wide[i], dtype, err);
    }
    free(wide);
    return ok;
}

bool pl_dataset_numbers(pl_dataset *dataset, size_t first, size_t count, pl_dtype dtype, void *out, pl_error *err)
{
    if (!count || !dataset->row_bytes)
        return true;
    bool ok = dataset->dtype == PL_TEXT ? pl_fail(err, "it holds text, not numbers")
              : H5Tequal(dataset->type, pl_native_type(dtype)) > 0
                  ? read_stored(dataset, first, count, out, err)
                  : read_converted(dataset, first, count, dtype, out, err);
    return ok || fail_in_dataset(dataset, err);
}

pl_string_form pl_string_form_of(hid_t type)
{
    return (pl_string_form){H5Tget_size(type), H5Tis_variable_str(type) > 0, H5Tget_strpad(type) == H5T_STR_SPACEPAD};
}

pl_str pl_stored_string(pl_string_form form, const void *stored)
{
    if (form.variable) {
        const char *text = *(const char *const *)stored;
        return pl_str_of(text ? text : "");
    }
    pl_str text = {stored, strnlen(stored, form.width)};
    while (form.space_padded && text.length && text.at[text.length - 1] == ' ')
        text.length--;
    return text;
}

void pl_stored_strings_free(pl_string_form form, void *stored, size_t count)
{
    for (size_t i = 0; form.variable && i < count; i++)
        H5free_memory(((char **)stored)[i]);
}

static bool append_texts(pl_dataset *dataset, size_t first, size_t count, pl_column *column, pl_error *err)
{
    if (dataset->dtype != PL_TEXT)
        return pl_fail(err, "it holds numbers, not text");
    pl_string_form form = pl_string_form_of(dataset->type);
    if (form.variable)
        dataset->chunk_rows = 0;                         /* its chunks hold only references */
    size_t width = (size_t)pl_shape_size(&dataset->row); /* 1, unless it is nested */
    size_t at_once = form.variable ? SLICE_STRINGS : SLICE_BYTES / PL_MAX(1, form.width);
    size_t slice = PL_MIN(count, PL_MAX(1, at_once / PL_MAX(1, width)));
    size_t most_bytes = column->data.count + count * width + dataset->container->size;
    char *stored = pl_resize(NULL, slice * width, form.width);
    bool ok = true;
    for (size_t done = 0; done < count && ok; done += slice) {
        size_t rows = PL_MIN(slice, count - done);
        ok = read_stored(dataset, first + done, rows, stored, err);
        for (size_t i = 0; ok && i < rows * width; i++)
            pl_column_add_text(column, pl_stored_string(form, stored + i * form.width));
        pl_stored_strings_free(form, stored, ok ? rows * width : 0);
        if (ok && form.variable && column->data.count > most_bytes)
            ok = pl_fail(err, "its strings come to more bytes than the file holds");
    }
    free(stored);
    return ok;
}

bool pl_dataset_append(pl_dataset *dataset, size_t first, size_t count, pl_column *column, pl_error *err)
{
    if (column->dtype != PL_TEXT)
        return pl_dataset_numbers(dataset, first, count, column->dtype, pl_column_extend(column, count), err);
    return !count || append_texts(dataset, first, count, column, err) || fail_in_dataset(dataset, err);
}

static bool append_number_lists(pl_dataset *dataset, size_t first, size_t count, pl_column *column, pl_error *err)
{
    hid_t type = H5Tvlen_create(H5T_NATIVE_LDOUBLE);
    size_t most_rows = column->rows + dataset->container->size;
    bool ok = true;
    for (size_t done = 0; ok && done < count; done += SLICE_STRINGS) {
        hvl_t lists[SLICE_STRINGS] = {0};
        size_t rows = PL_MIN((size_t)SLICE_STRINGS, count - done);
        ok = read_through_hdf5(dataset, first + done, rows, type, lists, err);
        for (size_t row = 0; row < rows; H5free_memory(lists[row++].p)) {
            const long double *wide = lists[row].p;
            if (ok && column->rows + lists[row].len > most_rows)
                ok = pl_fail(err, "its lists come to more numbers than the file holds");
            void *out = ok ? pl_column_extend(column, lists[row].len) : NULL;
            for (size_t i = 0; ok && i < lists[row].len; i++)
                ok = narrow(wide[i], column->dtype, out, i) ||
                     fail_to_fit(first + done + row, wide[i], column->dtype, err);
            pl_push(&column->offsets, (int64_t)column->rows);
        }
    }
    H5Tclose(type);
    return ok;
}

bool pl_dataset_append_lists(pl_dataset *dataset, size_t first, size_t count, pl_column *column, pl_error *err)
{
    if (dataset->dtype != PL_TEXT)
        return append_number_lists(dataset, first, count, column, err) || fail_in_dataset(dataset, err);
    for (size_t i = 1; i <= count; i++)
        pl_push(&column->offsets, (int64_t)column->rows + (int64_t)i * dataset->row.dim[0]);
    return !dataset->row_bytes || pl_dataset_append(dataset, first, count, column, err);
}

bool pl_dataset_in_image(const pl_dataset *dataset, pl_str *bytes, pl_error *err)
{
    PL_HOLD_HDF5();
    const pl_bytes *image = dataset->container->image;
    haddr_t start = H5Dget_offset(dataset->id);
    hsize_t length = H5Dget_storage_size(dataset->id);
    if (start > image->count || length > image->count - start)
        return pl_fail(err, "/%s is not stored in one piece", dataset->path);
    *bytes = (pl_str){image->at + start, length};
    return true;
}

void pl_dataset_close(pl_dataset *dataset)
{
    if (dataset->type > 0)
        H5Tclose(dataset->type);
    H5Dclose(dataset->id);
    H5free_memory(dataset->member);
    pl_release(&dataset->chunk);
    free(dataset->path);
}
