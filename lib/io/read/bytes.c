/* gzread would wait for a full buffer on a live pipe, and drop stray bytes in silence, so this calls inflate. */
#include "io/read/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

enum { RAW_BYTES = 64 << 10, GZIP_WINDOW = 16 + MAX_WBITS, GZIP_FIRST_BYTE = 0x1f, GZIP_SECOND_BYTE = 0x8b };

struct pl_byte_source {
    int descriptor;
    pl_idle_hook on_idle;
    enum { UNREAD, PLAIN, IN_MEMBER, BETWEEN_MEMBERS } state;
    bool ended;
    z_stream stream; /* its input is what is left of `raw`, also in a plain file */
    unsigned char raw[RAW_BYTES];
};

pl_byte_source *pl_byte_source_open(const char *path, pl_idle_hook on_idle, pl_error *err)
{
    int descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0) {
        pl_error_set(err, "%s", strerror(errno));
        return NULL;
    }
    pl_byte_source *source = pl_new(pl_byte_source, 1);
    source->descriptor = descriptor;
    source->on_idle = on_idle;
    return source;
}

static bool arrives_within(const pl_byte_source *source, int milliseconds)
{
    return poll(&(struct pollfd){.fd = source->descriptor, .events = POLLIN}, 1, milliseconds) > 0;
}

bool pl_byte_source_idle(const pl_byte_source *source)
{
    return !source->ended && !source->stream.avail_in && !arrives_within(source, 0);
}

int pl_byte_source_wait(const pl_byte_source *source, int milliseconds, pl_error *err)
{
    if (!pl_byte_source_idle(source))
        return 1;
    if (source->on_idle.call && !source->on_idle.call(source->on_idle.context, err))
        return -1;
    return arrives_within(source, milliseconds);
}

/* Reads into `raw`, after the bytes there that are not used yet, which must be at its start. */
static bool read_more(pl_byte_source *source, pl_error *err)
{
    if (source->on_idle.call && !arrives_within(source, 0) && !source->on_idle.call(source->on_idle.context, err))
        return false;
    uInt kept = source->stream.avail_in;
    ssize_t count;
    while ((count = read(source->descriptor, source->raw + kept, RAW_BYTES - kept)) < 0) {
        if (errno != EINTR && errno != EAGAIN)
            return pl_fail(err, "%s", strerror(errno));
        arrives_within(source, -1);
    }
    source->ended = !count;
    source->stream.next_in = source->raw;
    source->stream.avail_in = kept + (uInt)count;
    return true;
}

static bool start(pl_byte_source *source, pl_error *err)
{
    while (!source->ended && source->stream.avail_in < (source->raw[0] == GZIP_FIRST_BYTE ? 2U : 1U))
        if (!read_more(source, err))
            return false;
    source->state = source->raw[0] == GZIP_FIRST_BYTE && source->raw[1] == GZIP_SECOND_BYTE ? IN_MEMBER : PLAIN;
    return source->state == PLAIN || inflateInit2(&source->stream, GZIP_WINDOW) == Z_OK ||
           pl_fail(err, "zlib cannot start");
}

/* Moves what it can from the stream's input to its output. */
static bool convert(pl_byte_source *source, pl_error *err)
{
    z_stream *stream = &source->stream;
    if (source->state == PLAIN) {
        uInt count = PL_MIN(stream->avail_in, stream->avail_out);
        memcpy(stream->next_out, stream->next_in, count);
        stream->next_in += count;
        stream->avail_in -= count;
        stream->avail_out -= count;
        return true;
    }
    if (source->state == BETWEEN_MEMBERS) {
        for (; stream->avail_in && !*stream->next_in; stream->avail_in--) /* padding, as gzip(1) allows */
            stream->next_in++;
        if (!stream->avail_in)
            return true;
        if (*stream->next_in != GZIP_FIRST_BYTE)
            return pl_fail(err, "other bytes follow the end of the gzip data");
        inflateReset(stream);
    }
    int status = inflate(stream, Z_SYNC_FLUSH);
    source->state = status == Z_STREAM_END ? BETWEEN_MEMBERS : IN_MEMBER;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR ||
           pl_fail(err, "the gzip data is damaged (%s)", stream->msg ? stream->msg : zError(status));
}

int64_t pl_byte_source_read(pl_byte_source *source, char *into, uint32_t room, pl_error *err)
{
    if (source->state == UNREAD && !start(source, err))
        return -1;
    source->stream.next_out = (unsigned char *)into;
    source->stream.avail_out = room;
    while (convert(source, err)) {
        if (source->stream.avail_out < room)
            return room - source->stream.avail_out;
        if (source->stream.avail_in)
            continue;
        if (source->ended && source->state == IN_MEMBER) {
            pl_error_set(err, "the gzip data is cut short");
            break;
        }
        if (source->ended)
            return 0;
        if (!read_more(source, err))
            break;
    }
    return -1;
}

void pl_byte_source_free(pl_byte_source *source)
{
    if (!source)
        return;
    if (source->state == IN_MEMBER || source->state == BETWEEN_MEMBERS)
        inflateEnd(&source->stream);
    close(source->descriptor);
    free(source);
}
