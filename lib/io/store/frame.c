#include "io/store/frame.h"

#include "base/descriptor.h"

#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>

enum { BLOCK_BYTES = 512, FIRST_PIECE = 1 << 20 };

typedef struct {
    char magic[PL_MAGIC_BYTES];
    uint64_t number;
    uint64_t length;
    uint32_t type;
    uint32_t images_checksum; /* of this image and all those before it */
    char zeros[BLOCK_BYTES - 36];
    uint32_t own_checksum;
} frame_block;
_Static_assert(sizeof(frame_block) == BLOCK_BYTES, "the smallest user block that HDF5 allows");

static uint32_t checksum(uint32_t earlier, const void *bytes, size_t length)
{
    return length ? libdeflate_crc32(earlier, bytes, length) : earlier;
}

static uint32_t checksum_of_block(const frame_block *block)
{
    return checksum(0, block, offsetof(frame_block, own_checksum));
}

bool pl_frame_write(pl_output_file *output, pl_frame_chain *chain, pl_frame_type type, const pl_bytes *image,
                    pl_error *err)
{
    if (image)
        chain->checksum = checksum(chain->checksum, image->at, image->count);
    frame_block block = {
        .number = chain->frames++,
        .length = image ? image->count : 0,
        .type = type,
        .images_checksum = chain->checksum,
    };
    memcpy(block.magic, PL_FRAME_MAGIC, sizeof block.magic);
    block.own_checksum = checksum_of_block(&block);
    return pl_output_write(output, &block, sizeof block, err) &&
           (!image || pl_output_write(output, image->at, image->count, err));
}

static bool read_exactly(int fd, void *bytes, size_t length, pl_error *err)
{
    ssize_t count = pl_read_all(fd, bytes, length);
    if (count < 0)
        return pl_fail(err, "%s", strerror(errno));
    return (size_t)count == length || pl_fail(err, "the stream is cut short; an earlier stage may have been stopped");
}

static bool fail_damaged(const pl_frame_chain *chain, pl_error *err)
{
    return pl_fail(err, "the stream is damaged (frame %" PRIu64 " has a wrong checksum)", chain->frames);
}

static bool read_block(int fd, const pl_frame_chain *chain, frame_block *block, pl_error *err)
{
    size_t known = chain->frames ? 0 : sizeof block->magic;
    memcpy(block->magic, PL_FRAME_MAGIC, known);
    if (!read_exactly(fd, (char *)block + known, sizeof *block - known, err))
        return false;
    if (block->own_checksum != checksum_of_block(block))
        return fail_damaged(chain, err);
    if (block->number != chain->frames)
        return pl_fail(err, "the stream is out of order (frame %" PRIu64 " is where frame %" PRIu64 " should be)",
                       block->number, chain->frames);
    if (block->type == PL_FRAME_FAILED)
        return pl_fail(err, "an earlier stage failed");
    bool expected =
        chain->frames ? block->type == PL_FRAME_DATA || block->type == PL_FRAME_END : block->type == PL_FRAME_HEADER;
    return expected || pl_fail(err, "frame %" PRIu64 " is of an unknown type", chain->frames);
}

/* Memory grows with what arrives, not with what is claimed. */
static bool read_image(int fd, uint64_t length, pl_bytes *image, pl_error *err)
{
    for (image->count = 0; image->count < length;) {
        size_t piece = PL_MIN(length - image->count, PL_MAX(image->count, (size_t)FIRST_PIECE));
        if (!read_exactly(fd, pl_extend(image, piece), piece, err))
            return false;
    }
    return true;
}

static bool read_frame(int fd, pl_frame_chain *chain, frame_block *block, pl_bytes *image, pl_error *err)
{
    if (!read_block(fd, chain, block, err) || !read_image(fd, block->length, image, err))
        return false;
    chain->checksum = checksum(chain->checksum, image->at, image->count);
    if (chain->checksum != block->images_checksum)
        return fail_damaged(chain, err);
    chain->frames++;
    char extra;
    if (block->type == PL_FRAME_END && pl_read_all(fd, &extra, 1))
        return pl_fail(err, "other data follows the end of the stream; streams cannot be joined with cat");
    return true;
}

int pl_frame_read(int fd, pl_frame_chain *chain, pl_bytes *image, pl_error *err)
{
    frame_block block;
    return read_frame(fd, chain, &block, image, err) ? block.type != PL_FRAME_END : -1;
}
