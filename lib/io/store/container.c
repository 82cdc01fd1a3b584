#include "io/store/container.h"

#include "base/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINKS_IN_HEADER = 64 }; /* a larger group gets an index, which takes long to make */

typedef struct {
    H5FD_t base;
    pl_container *container;
} driver_file;

static pl_container *container_of(const H5FD_t *file)
{
    return ((const driver_file *)file)->container;
}

static H5FD_t *driver_open(const char *name, unsigned flags, hid_t access, haddr_t largest)
{
    (void)name, (void)flags, (void)largest;
    pl_container *const *container = (pl_container *const *)H5Pget_driver_info(access);
    driver_file *file = container ? calloc(1, sizeof *file) : NULL;
    if (file)
        file->container = *container;
    return (H5FD_t *)file;
}

static herr_t driver_close(H5FD_t *file)
{
    free(file);
    return 0;
}

static haddr_t driver_get_extent(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return container_of(file)->extent;
}

static herr_t driver_set_extent(H5FD_t *file, H5FD_mem_t type, haddr_t extent)
{
    (void)type;
    container_of(file)->extent = extent;
    return 0;
}

static haddr_t driver_get_size(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return container_of(file)->size;
}

static void note_failure(pl_container *container, int cause)
{
    if (!container->failure)
        container->failure = cause;
}

static herr_t driver_read(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t at, size_t length, void *bytes)
{
    (void)type, (void)transfer;
    pl_container *container = container_of(file);
    size_t present = at < container->size ? PL_MIN(length, container->size - at) : 0;
    memset((char *)bytes + present, 0, length - present);
    if (present && container->image)
        memcpy(bytes, container->image->at + at, present);
    for (size_t done = 0; !container->image && done < present;) {
        ssize_t count = pread(container->fd, (char *)bytes + done, present - done, (off_t)(at + done));
        if (count > 0) {
            done += (size_t)count;
        } else if (!count || errno != EINTR) {
            note_failure(container, count ? errno : EIO);
            return -1;
        }
    }
    return 0;
}

/* New bytes before `unset` become zeros. The library's allocators would unwind through HDF5 if memory ran out. */
static bool lengthen_image(pl_bytes *image, size_t unset, size_t length)
{
    if (length > image->capacity) {
        char *grown = realloc(image->at, length + length / 2);
        if (!grown)
            return false;
        *image = (pl_bytes){grown, image->count, length + length / 2};
    }
    if (unset > image->count)
        memset(image->at + image->count, 0, unset - image->count);
    image->count = PL_MAX(image->count, length);
    return true;
}

static void store(pl_container *container, size_t at, const char *bytes, size_t length)
{
    if (container->failure)
        return;
    if (container->image
            ? !lengthen_image(container->image, at, at + length)
            : lseek(container->fd, (off_t)at, SEEK_SET) < 0 || !pl_write_all(container->fd, bytes, length)) {
        note_failure(container, errno);
        return;
    }
    if (container->image)
        memcpy(container->image->at + at, bytes, length);
    container->size = PL_MAX(container->size, at + length);
}

static herr_t driver_write(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t at, size_t length, const void *bytes)
{
    (void)type, (void)transfer;
    size_t withheld = at ? 0 : PL_MIN(length, (size_t)PL_SIGNATURE_BYTES);
    store(container_of(file), at + withheld, (const char *)bytes + withheld, length - withheld);
    return 0;
}

static const H5FD_class_t driver_class = {
#if H5_VERSION_GE(1, 14, 0)
    .version = H5FD_CLASS_VERSION,
    .value = H5_VFD_RESERVED + 1, /* private drivers are numbered from here */
#endif
    .name = "pleat",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(pl_container *),
    .open = driver_open,
    .close = driver_close,
    .get_eoa = driver_get_extent,
    .set_eoa = driver_set_extent,
    .get_eof = driver_get_size,
    .read = driver_read,
    .write = driver_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

pthread_mutex_t *pl_hdf5_mutex(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    return &mutex;
}

static hid_t driver; /* set once */

static void start_hdf5(void)
{
    H5dont_atexit(); /* its clean-up takes time, and prints complaints after it has met a damaged file */
    H5PLset_loading_state(0);
    driver = H5FDregister(&driver_class);
}

void pl_hdf5_silence(void)
{
    if (driver)
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static hid_t access_settings(pl_container *container)
{
    /* HDF5 crashes or exits when some of its small allocations fail, so find out first whether there is room. */
    void *volatile spare = malloc(PL_SPARE_BYTES);
    if (!spare)
        pl_out_of_memory(PL_SPARE_BYTES);
    free(spare);
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_hdf5);
    pl_hdf5_silence();
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_driver(access, driver, (const void *)&container);
    return access;
}

static herr_t take_innermost(unsigned depth, const H5E_error2_t *error, void *err)
{
    if (!depth)
        pl_error_set(err, "HDF5 says: %s", error->desc);
    return 0;
}

bool pl_container_check(const pl_container *container, int64_t status, pl_error *err)
{
    if (container->failure)
        return pl_fail(err, "%s", strerror(container->failure));
    if (status >= 0)
        return true;
    pl_error_set(err, "HDF5 failed");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, err);
    if (strstr(err->text, "truncated file"))
        return pl_fail(err, "the file is cut short");
    if (strstr(err->text, "checksum"))
        return pl_fail(err, "the file is damaged (a checksum is wrong)");
    if (strstr(err->text, "filter returned failure during read")) /* all that HDF5 1.14 says of a bad chunk */
        return pl_fail(err, "the file is damaged (a chunk fails its checksum or does not inflate)");
    return false;
}

/* The root is a group too. */
static hid_t group_settings(hid_t class)
{
    hid_t settings = H5Pcreate(class);
    H5Pset_obj_track_times(settings, false);
    H5Pset_link_phase_change(settings, LINKS_IN_HEADER, 0);
    H5Pset_attr_phase_change(settings, UINT16_MAX, 0); /* outside the header, long attributes have no checksum */
    return settings;
}

bool pl_container_create(pl_container *container, pl_error *err)
{
    if (container->image)
        container->image->count = 0;
    hid_t access = access_settings(container);
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110); /* the first to checksum all of its indices */
    if (container->image)
        H5Pset_alignment(access, 1, PL_IMAGE_ALIGNMENT); /* so that data can be used where it lies */
    hid_t creation = group_settings(H5P_FILE_CREATE);
    container->file = H5Fcreate("pleat", H5F_ACC_TRUNC, creation, access);
    bool ok = pl_container_check(container, container->file, err);
    H5Pclose(creation);
    H5Pclose(access);

    container->link_settings = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_char_encoding(container->link_settings, H5T_CSET_UTF8);
    container->group_settings = group_settings(H5P_GROUP_CREATE);
    container->plain_settings = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(container->plain_settings, false);
    return ok;
}

bool pl_container_finish(pl_container *container, pl_error *err)
{
    bool ok = pl_container_check(container, H5Fclose(container->file), err);
    container->file = 0;
    pl_container_close(container);
    if (!ok)
        return false;
    /* The last bytes that HDF5 reserved may be unwritten, and it may have given back some that are written. */
    if (container->image ? !lengthen_image(container->image, container->extent, container->extent)
                         : ftruncate(container->fd, (off_t)container->extent))
        note_failure(container, errno);
    store(container, 0, PL_HDF5_SIGNATURE, PL_SIGNATURE_BYTES);
    if (container->image)
        container->image->count = container->extent;
    return pl_container_check(container, 0, err);
}

bool pl_container_open(pl_container *container, pl_error *err)
{
    struct stat status;
    if (!container->image && fstat(container->fd, &status))
        return pl_fail(err, "%s", strerror(errno));
    container->size = container->image ? container->image->count : (size_t)status.st_size;
    hid_t access = access_settings(container);
    container->file = H5Fopen("pleat", H5F_ACC_RDONLY, access);
    bool ok = pl_container_check(container, container->file, err);
    H5Pclose(access);
    return ok;
}

void pl_container_close(pl_container *container)
{
    if (container->file > 0)
        H5Fclose(container->file);
    if (container->link_settings > 0) {
        H5Pclose(container->link_settings);
        H5Pclose(container->group_settings);
        H5Pclose(container->plain_settings);
    }
    container->file = container->link_settings = 0;
}

hid_t pl_native_type(pl_dtype dtype)
{
    switch (dtype) {
    case PL_I32:
        return H5T_NATIVE_INT32;
    case PL_I64:
        return H5T_NATIVE_INT64;
    case PL_F32:
        return H5T_NATIVE_FLOAT;
    case PL_F64:
        return H5T_NATIVE_DOUBLE;
    default:
        return H5T_NATIVE_UINT8;
    }
}

hid_t pl_string_type(size_t width)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, PL_MAX(width, 1));
    H5Tset_cset(type, H5T_CSET_UTF8);
    if (width != H5T_VARIABLE)
        H5Tset_strpad(type, H5T_STR_NULLPAD);
    return type;
}
