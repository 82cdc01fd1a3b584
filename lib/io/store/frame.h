/* The frames of a stream. Each is a block that gives its length and checksum, and then a small HDF5 file, for which
 * that block is the "user block". Every checksum goes on from the one before, so frames cannot be lost or reordered. */
#ifndef PL_FRAME_H
#define PL_FRAME_H

#include "base/output.h"

#define PL_FRAME_MAGIC "\211PLEAT\r\n"
enum { PL_MAGIC_BYTES = sizeof PL_FRAME_MAGIC - 1 };

typedef enum { PL_FRAME_HEADER, PL_FRAME_DATA, PL_FRAME_END, PL_FRAME_FAILED } pl_frame_type;

/* Where a writer or a reader is in its stream. It starts as zeros. */
typedef struct {
    uint64_t frames;
    uint32_t checksum;
} pl_frame_chain;

/* The last frame has no image. */
bool pl_frame_write(pl_output_file *output, pl_frame_chain *chain, pl_frame_type type, const pl_bytes *image,
                    pl_error *err);
/* Returns 1 with the next image, 0 at a proper end, or -1. The first frame's magic has been read already. */
int pl_frame_read(int fd, pl_frame_chain *chain, pl_bytes *image, pl_error *err);

#endif
