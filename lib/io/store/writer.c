#include "base/descriptor.h"
#include "io/store/bundle.h"
#include "io/store/encoder.h"
#include "io/store/frame.h"
#include "io/store/stream.h"

#include <unistd.h>

struct pl_table_writer {
    pl_output_file *output;

    pl_encoder *encoder; /* for a file */
    int spool;           /* holds a file that is to go through a pipe, or is -1 */

    pl_frame_chain chain;
    pl_bytes image;
    bool bundles; /* its frames are for the tools, and not for people */
    pl_table bundle;
    bool owes_ending; /* the reader has whole frames so far, and waits for another */
};

static bool fail_writing(const pl_table_writer *writer, pl_error *err)
{
    return pl_fail_in(err, "cannot write %s", pl_output_name(writer->output));
}

static bool send_frame(pl_table_writer *writer, const pl_header *header, const pl_table *table, pl_error *err)
{
    if (!pl_encode_image(&writer->image, header, table, err))
        return fail_writing(writer, err);
    pl_frame_type type = header ? PL_FRAME_HEADER : PL_FRAME_DATA;
    writer->owes_ending = pl_frame_write(writer->output, &writer->chain, type, &writer->image, err);
    return writer->owes_ending;
}

static bool is_kind(const pl_header *header, const char *wanted)
{
    const char *kind = pl_header_get(header, "kind");
    return kind && !strcmp(kind, wanted);
}

static bool start(pl_table_writer *writer, const pl_header *header, bool packed, pl_error *err)
{
    int fd = pl_output_descriptor(writer->output);
    writer->bundles = is_kind(header, "traces") || is_kind(header, "plans");
    if (fd < 0 && !packed)
        return send_frame(writer, header, NULL, err);
    if (fd < 0 && (fd = writer->spool = pl_temporary_file(err)) < 0)
        return false;
    if (is_kind(header, "checkpoint")) /* all else can be made again */
        pl_output_make_durable(writer->output);
    writer->encoder = pl_encoder_new(fd, header, err);
    return writer->encoder || fail_writing(writer, err);
}

static pl_table_writer *open_writer(const char *path, const pl_header *header, bool packed, pl_error *err)
{
    pl_table_writer *writer = pl_new(pl_table_writer, 1);
    writer->spool = -1;
    writer->output = pl_output_open(path, true, err);
    if (writer->output && start(writer, header, packed, err))
        return writer;
    pl_table_writer_free(writer);
    return NULL;
}

pl_table_writer *pl_table_writer_open(const char *path, const pl_header *header, pl_error *err)
{
    return open_writer(path, header, false, err);
}

pl_table_writer *pl_table_writer_open_packed(const char *path, const pl_header *header, pl_error *err)
{
    return open_writer(path, header, true, err);
}

bool pl_table_writer_put(pl_table_writer *writer, const pl_table *frame, pl_error *err)
{
    if (writer->encoder)
        return pl_encoder_put(writer->encoder, frame, err) || fail_writing(writer, err);
    if (!writer->bundles || !pl_can_bundle(frame))
        return send_frame(writer, NULL, frame, err);
    return pl_bundle(&writer->bundle, frame, err) ? send_frame(writer, NULL, &writer->bundle, err)
                                                  : fail_writing(writer, err);
}

bool pl_table_writer_finish(pl_table_writer *writer, pl_error *err)
{
    writer->owes_ending = false;
    bool ok = writer->encoder ? pl_encoder_finish(writer->encoder, err) || fail_writing(writer, err)
                              : pl_frame_write(writer->output, &writer->chain, PL_FRAME_END, NULL, err);
    return ok && (writer->spool < 0 || pl_output_copy(writer->output, writer->spool, err)) &&
           pl_output_finish(writer->output, err);
}

void pl_table_writer_free(pl_table_writer *writer)
{
    if (!writer)
        return;
    pl_error ignored;
    if (writer->owes_ending)
        pl_frame_write(writer->output, &writer->chain, PL_FRAME_FAILED, NULL, &ignored);
    pl_encoder_free(writer->encoder);
    if (writer->spool >= 0)
        close(writer->spool);
    pl_output_free(writer->output);
    pl_release(&writer->image);
    pl_table_free(&writer->bundle);
    free(writer);
}
