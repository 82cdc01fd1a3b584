/* An HDF5 file on a descriptor or in memory, through a driver of our own.
 *
 * So HDF5 never sees a path: it locks nothing, opens no other file, and can write a file that has no name yet. Nor
 * does it see a write fail, which it does not survive: the driver notes the cause and drops the data. */
#ifndef PL_CONTAINER_H
#define PL_CONTAINER_H

#include "io/store/table.h"

#include <hdf5.h>

/* Set `fd` or `image`, and leave the rest zero. It must not move while it is open. */
typedef struct {
    int fd;
    pl_bytes *image;
    hid_t file;
    size_t size;                                         /* the bytes that are there */
    size_t extent;                                       /* the bytes that HDF5 accounts for */
    int failure;                                         /* the errno of the first read or write that failed */
    hid_t link_settings, group_settings, plain_settings; /* for making links, groups, and datasets without chunks */
} pl_container;

#if H5_VERSION_GE(2, 0, 0)
#define PL_READ_CHUNK(id, place, filters, out, room) \
    H5Dread_chunk2(id, H5P_DEFAULT, place, filters, out, &(size_t){room})
#else
#define PL_READ_CHUNK(id, place, filters, out, room) H5Dread_chunk(id, H5P_DEFAULT, place, filters, out)
#endif

#define PL_HDF5_SIGNATURE "\211HDF\r\n\032\n"
enum {
    PL_SIGNATURE_BYTES = sizeof PL_HDF5_SIGNATURE - 1,
    PL_IMAGE_ALIGNMENT = 8,
    PL_HEADER_ROOM = 60000, /* the bytes of a value that fits in an object's header */
};

/* HDF5 is not thread-safe unless it was built so. Each function that opens, reads, writes or closes a catalog, a
 * decoder or an encoder starts with this, and none of them waits for a pipe. A function that HDF5 calls back opens a
 * guard of its own, so that a failed allocation does not unwind through HDF5. */
#define PL_HOLD_HDF5()        \
    PL_HOLD(pl_hdf5_mutex()); \
    pl_hdf5_silence()
pthread_mutex_t *pl_hdf5_mutex(void);
void pl_hdf5_silence(void); /* each thread would print its errors */

bool pl_container_create(pl_container *container, pl_error *err);
/* Closes a created file. Until this succeeds it lacks HDF5's signature, so that a part is never taken for the whole. */
bool pl_container_finish(pl_container *container, pl_error *err);
bool pl_container_open(pl_container *container, pl_error *err);
void pl_container_close(pl_container *container); /* and all that is open in it */

/* Whether all has gone well, given the status of the last HDF5 call, whose errors the next one would erase. */
bool pl_container_check(const pl_container *container, int64_t status, pl_error *err);

hid_t pl_native_type(pl_dtype dtype); /* not for TEXT; not to be closed */
hid_t pl_string_type(size_t width);   /* UTF-8, padded with NULs; or of any length, given H5T_VARIABLE */

#endif
