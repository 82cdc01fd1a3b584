#include "base/descriptor.h"
#include "io/store/bundle.h"
#include "io/store/decoder.h"
#include "io/store/encoder.h"
#include "io/store/frame.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_USER_BLOCK = 512 };

struct pl_table_reader {
    char *name;
    int fd;
    pl_header header;
    pl_place_rows *place;
    void *context;
    bool ended;

    bool is_stream;
    pl_frame_chain chain;
    pl_bytes image;

    pl_decoder file;
    bool started;
    size_t next_example, multiple;
};

static bool fail_reading(const pl_table_reader *reader, pl_error *err)
{
    return pl_fail_in(err, "%s", reader->name);
}

static void replace_input(pl_table_reader *reader, int fd)
{
    close(reader->fd);
    reader->fd = fd;
    reader->is_stream = false;
}

/* HDF5 cannot be read as it arrives. */
static bool save_piped_file(pl_table_reader *reader, pl_str start, pl_error *err)
{
    int copy = pl_temporary_file(err);
    if (copy < 0)
        return false;
    bool ok = (pl_write_all(copy, start.at, start.length) && pl_copy_all(reader->fd, copy)) ||
              pl_fail(err, "cannot copy it to a temporary file: %s", strerror(errno));
    replace_input(reader, copy);
    return ok;
}

/* MATLAB, for one, puts a block of its own before the signature. */
static bool has_late_signature(int fd)
{
    char found[PL_SIGNATURE_BYTES];
    for (off_t at = FIRST_USER_BLOCK; pread(fd, found, sizeof found, at) == sizeof found; at *= 2)
        if (!memcmp(found, PL_HDF5_SIGNATURE, sizeof found))
            return true;
    return false;
}

static bool fail_unrecognised(pl_str start, pl_error *err)
{
    if (!start.length)
        return pl_fail(err, "it is empty; the tool that was to write it may have failed");
    if (!memcmp(start.at, PL_HDF5_SIGNATURE, start.length) || !memcmp(start.at, PL_FRAME_MAGIC, start.length))
        return pl_fail(err, "it is cut short");
    bool gzip = start.length >= 2 && !memcmp(start.at, "\037\213", 2);
    bool text = start.at[0] != PL_HDF5_SIGNATURE[0];
    for (size_t i = 0; i < start.length; i++)
        text &= (unsigned char)start.at[i] >= '\t';
    if (gzip || text)
        return pl_fail(err, "it is %s, not an HDF5 file or a Pleat stream; examples go through parse-to-trace first",
                       gzip ? "gzip data" : "text");
    return pl_fail(err, "it is not an HDF5 file or a Pleat stream, or it is damaged or was never finished");
}

/* Leaves `fd` at a stream's second word, or on an HDF5 file that can be read at any place. */
static bool recognise(pl_table_reader *reader, pl_error *err)
{
    struct stat status;
    if (reader->fd < 0 || fstat(reader->fd, &status))
        return pl_fail(err, "%s", strerror(errno));
    if (isatty(reader->fd))
        return pl_fail(err, "it is a terminal; name a file, or pipe one in");
    bool seekable = S_ISREG(status.st_mode) && !lseek(reader->fd, 0, SEEK_CUR);
    char bytes[PL_MAGIC_BYTES];
    ssize_t count = pl_read_all(reader->fd, bytes, sizeof bytes);
    if (count < 0)
        return pl_fail(err, "%s", strerror(errno));
    pl_str start = {bytes, (size_t)count};
    reader->is_stream = pl_str_is(start, PL_FRAME_MAGIC);
    if (reader->is_stream)
        return true;
    if (pl_str_is(start, PL_HDF5_SIGNATURE))
        return seekable || save_piped_file(reader, start, err);
    /* A saved stream also has a late signature, and must not pass for a file when its magic is damaged. */
    bool has_user_block = seekable && has_late_signature(reader->fd) && bytes[0] != PL_FRAME_MAGIC[0] &&
                          memcmp(bytes + 1, &PL_FRAME_MAGIC[1], sizeof bytes - 1) != 0;
    return has_user_block || fail_unrecognised(start, err);
}

static bool read_stream_header(pl_table_reader *reader, pl_error *err)
{
    pl_catalog catalog = {.container.image = &reader->image};
    bool ok = pl_frame_read(reader->fd, &reader->chain, &reader->image, err) > 0 && pl_catalog_open(&catalog, err);
    pl_header_copy(&reader->header, &catalog.header);
    pl_catalog_close(&catalog);
    return ok;
}

static pl_table_reader *keep_if(bool ok, pl_table_reader *reader, pl_error *err)
{
    if (ok)
        return reader;
    fail_reading(reader, err);
    pl_table_reader_free(reader);
    return NULL;
}

/* Reads a stream's header, but leaves a file unopened. */
static pl_table_reader *open_input(const char *path, pl_error *err)
{
    bool standard = !path || !strcmp(path, "-");
    pl_table_reader *reader = pl_new(pl_table_reader, 1);
    reader->name = pl_copy_text(standard ? "standard input" : path);
    reader->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return keep_if(recognise(reader, err) && (!reader->is_stream || read_stream_header(reader, err)), reader, err);
}

static bool open_file(pl_table_reader *reader, pl_error *err)
{
    reader->file.catalog.container.fd = reader->fd;
    bool ok = pl_decoder_open(&reader->file, err);
    if (!reader->header.count) /* a spooled stream keeps its header, as the caller may hold on to its texts */
        pl_header_copy(&reader->header, &reader->file.catalog.header);
    return ok;
}

static const char *article(pl_str kind)
{
    return kind.length && kind.at[kind.length - 1] == 's' ? "" : "a ";
}

static bool check_kind(const pl_header *header, const char *kinds, pl_error *err)
{
    const char *kind = pl_header_get(header, "kind");
    if (!pl_header_get(header, PL_FORMAT_ATTRIBUTE) || (kinds && !kind))
        return pl_fail(err, "it is an HDF5 file, but not one of Pleat's");
    if (!kinds)
        return true;
    pl_bytes wanted = {0};
    bool found = false;
    for (const char *at = kinds; *at; at += strspn(at, " ")) {
        pl_str word = {at, strcspn(at, " ")};
        at += word.length;
        found |= pl_str_is(word, kind);
        pl_printf(&wanted, "%s%s%.*s", !wanted.count ? "" : *at ? ", " : " or ", article(word), PL_STR_ARG(word));
    }
    if (!found)
        pl_error_set(err, "it holds %s%.40s, not %s", article(pl_str_of(kind)), kind, wanted.at ? wanted.at : "");
    pl_release(&wanted);
    return found;
}

pl_table_reader *pl_table_reader_open(const char *path, const char *kinds, pl_error *err)
{
    pl_table_reader *reader = open_input(path, err);
    if (!reader)
        return NULL;
    bool opened = reader->is_stream || open_file(reader, err);
    bool is_foreign = !opened && reader->file.catalog.complete && !pl_header_get(&reader->header, PL_FORMAT_ATTRIBUTE);
    return keep_if((opened || is_foreign) && check_kind(&reader->header, kinds, err), reader, err);
}

pl_table_reader *pl_table_reader_open_foreign(const char *path, pl_error *err)
{
    pl_table_reader *reader = open_input(path, err);
    if (reader)
        reader->file.catalog.opens_members = true;
    return reader ? keep_if(reader->is_stream || open_file(reader, err), reader, err) : NULL;
}

const pl_header *pl_table_reader_header(const pl_table_reader *reader)
{
    return &reader->header;
}

const char *pl_table_reader_name(const pl_table_reader *reader)
{
    return reader->name;
}

void pl_table_reader_place(pl_table_reader *reader, pl_place_rows *place, void *context)
{
    reader->place = place;
    reader->context = context;
}

void pl_table_reader_round(pl_table_reader *reader, size_t multiple)
{
    reader->multiple = multiple;
}

static bool decode_frame(pl_table_reader *reader, pl_decoder *decoder, pl_table *frame, pl_error *err)
{
    pl_str bundle;
    if (decoder->columns.count == 1 && !strcmp(decoder->columns.at[0].schema.name, PL_BUNDLE_COLUMN))
        return pl_dataset_in_image(decoder->columns.at[0].values, &bundle, err) && pl_unbundle(frame, bundle, err);
    pl_portion all = {0, decoder->examples, true, reader->place, reader->context};
    return pl_decoder_read(decoder, &all, frame, err);
}

static int next_of_stream(pl_table_reader *reader, pl_table *frame, pl_error *err)
{
    int status = pl_frame_read(reader->fd, &reader->chain, &reader->image, err);
    if (status <= 0)
        return status;
    pl_decoder decoder = {.catalog.container.image = &reader->image};
    bool ok = pl_decoder_open(&decoder, err) && decode_frame(reader, &decoder, frame, err);
    pl_decoder_close(&decoder);
    if (!ok)
        pl_error_prefix(err, "frame %zu", (size_t)reader->chain.frames - 1);
    return ok ? 1 : -1;
}

static int next_of_file(pl_table_reader *reader, bool all, pl_table *frame, pl_error *err)
{
    size_t left = reader->file.examples - reader->next_example;
    if (!left && (reader->started || !reader->file.columns.count))
        return 0;
    int64_t count = all ? (int64_t)left : pl_decoder_frame_size(&reader->file, reader->next_example, err);
    int64_t multiple = (int64_t)PL_MIN(reader->multiple, left);
    if (count > 0 && multiple && (size_t)count < left)
        count = PL_MAX(count - count % multiple, multiple);
    pl_portion portion = {reader->next_example, (size_t)count, !reader->started, reader->place, reader->context};
    if (count < 0 || !pl_decoder_read(&reader->file, &portion, frame, err))
        return -1;
    reader->started = true;
    reader->next_example += portion.count;
    return 1;
}

/* With `all`, the rest of a file is one frame. */
static int next_frame(pl_table_reader *reader, bool all, pl_table *frame, pl_error *err)
{
    pl_table_clear(frame);
    if (reader->ended)
        return 0;
    int status = reader->is_stream ? next_of_stream(reader, frame, err) : next_of_file(reader, all, frame, err);
    reader->ended = !status;
    if (status < 0)
        fail_reading(reader, err);
    return status;
}

int pl_table_reader_next(pl_table_reader *reader, pl_table *frame, pl_error *err)
{
    return next_frame(reader, false, frame, err);
}

bool pl_table_reader_rest(pl_table_reader *reader, pl_table *table, pl_error *err)
{
    if (!reader->is_stream && !table->columns.count && !table->examples)
        return next_frame(reader, true, table, err) >= 0;
    pl_table frame = {0};
    int status;
    while ((status = pl_table_reader_next(reader, &frame, err)) > 0)
        if (!pl_table_append(table, &frame, err) && !fail_reading(reader, err))
            break;
    pl_table_free(&frame);
    return !status;
}

bool pl_table_reader_wait(pl_table_reader *reader, double seconds)
{
    double limited = fmin(fmax(seconds, 0), INT32_MAX);
    struct timespec time = {(time_t)limited, (long)(fmod(limited, 1) * 1e9)};
    return !reader->is_stream || reader->ended ||
           ppoll(&(struct pollfd){.fd = reader->fd, .events = POLLIN}, 1, &time, NULL);
}

bool pl_table_reader_idle(pl_table_reader *reader)
{
    return !pl_table_reader_wait(reader, 0);
}

int64_t pl_table_reader_examples(const pl_table_reader *reader)
{
    return reader->is_stream ? -1 : (int64_t)reader->file.examples;
}

/* Replaces a stream by an unopened file. */
static bool save_stream(pl_table_reader *reader, pl_error *err)
{
    int copy = pl_temporary_file(err);
    if (copy < 0)
        return false;
    pl_encoder *encoder = pl_encoder_new(copy, &reader->header, err);
    pl_place_rows *place = reader->place;
    pl_table frame = {0};
    int status = 1;
    bool written = encoder;
    reader->place = NULL;
    while (written && (status = pl_table_reader_next(reader, &frame, err)) > 0)
        written = pl_encoder_put(encoder, &frame, err);
    written = written && (status < 0 || pl_encoder_finish(encoder, err));
    if (!written)
        pl_error_prefix(err, "cannot copy %s to a temporary file", reader->name);
    pl_table_free(&frame);
    pl_encoder_free(encoder);
    replace_input(reader, copy);
    reader->place = place;
    reader->ended = false;
    return written && !status;
}

bool pl_table_reader_spool(pl_table_reader *reader, pl_error *err)
{
    return !reader->is_stream || (save_stream(reader, err) && (open_file(reader, err) || fail_reading(reader, err)));
}

bool pl_table_reader_range(pl_table_reader *reader, int64_t first, int64_t count, pl_table *frame, pl_error *err)
{
    if (first < 0 || count < 0 || count > pl_table_reader_examples(reader) - first)
        return pl_fail(err, "%s: it has no such range of examples", reader->name);
    pl_portion portion = {.first = (size_t)first, .count = (size_t)count};
    return pl_decoder_read(&reader->file, &portion, frame, err) || fail_reading(reader, err);
}

void pl_table_reader_free(pl_table_reader *reader)
{
    if (!reader)
        return;
    pl_decoder_close(&reader->file);
    if (reader->fd >= 0)
        close(reader->fd);
    pl_release(&reader->image);
    pl_header_free(&reader->header);
    free(reader->name);
    free(reader);
}

bool pl_hdf5_read(const char *path, bool (*wanted)(const char *name, void *context), void *context, pl_table *table,
                  pl_error *err)
{
    pl_table_reader *reader = open_input(path, err);
    bool ok = reader && (!reader->is_stream || save_stream(reader, err));
    if (ok) {
        reader->file.catalog = (pl_catalog){.container.fd = reader->fd, .wanted = wanted, .context = context};
        ok = pl_decoder_open_flat(&reader->file, err) ? pl_table_reader_rest(reader, table, err)
                                                      : fail_reading(reader, err);
    }
    pl_table_reader_free(reader);
    return ok;
}
