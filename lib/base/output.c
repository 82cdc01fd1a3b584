#include "base/output.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIPE_BYTES = 1 << 20, MAX_LINKS = 40, NEW_FILE_MODE = 0666, MODE_BITS = 0777 };

typedef enum {
    DIRECT,     /* a pipe, a device, or text on standard output */
    ASIDE,      /* a new file that takes the place of `target` */
    REDIRECTED, /* the regular file on standard output, opened again so that it can be read and is not appended to */
    COPIED,     /* a temporary file that stands in for that one, where it cannot be opened again */
} output_way;

struct pl_output_file {
    char *name;
    output_way way;
    int fd;
    pl_bytes target; /* the path, with symbolic links followed */
    pl_bytes aside;  /* the new file's name, while it has one of its own */
    bool durable, finished;
};

typedef struct {
    char text[32];
} fd_path;

static fd_path path_of(int fd)
{
    fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static bool fail_writing(const pl_output_file *output, pl_error *err)
{
    int cause = errno;
    pl_error_set(err, "cannot write %s: %s", output->name, strerror(cause));
    err->quiet = cause == EPIPE;
    return false;
}

static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static void follow_links(pl_bytes *target, const char *path)
{
    char link[PATH_MAX];
    ssize_t length;
    pl_put(target, pl_str_of(path));
    for (int i = 0; i < MAX_LINKS && (length = readlink(target->at, link, sizeof link)) > 0; i++) {
        target->count = link[0] == '/' ? 0 : folder_length(target->at);
        pl_put(target, (pl_str){link, (size_t)length});
    }
}

static bool link_as(int fd, const char *path)
{
    return !linkat(AT_FDCWD, path_of(fd).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Gives the new file an unused name beside the target, and creates it if it is not open yet. */
static bool name_aside(pl_output_file *output)
{
    pl_str folder = {output->target.at, folder_length(output->target.at)};
    for (unsigned attempt = 0;; attempt++) {
        output->aside.count = 0;
        pl_printf(&output->aside, "%.*s.pleat-%d-%u", PL_STR_ARG(folder), (int)getpid(), attempt);
        if (output->fd >= 0 && link_as(output->fd, output->aside.at))
            return true;
        if (output->fd < 0) {
            output->fd = open(output->aside.at, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
            if (output->fd >= 0)
                return true;
        }
        output->aside.count = 0;
        if (errno != EEXIST)
            return false;
    }
}

static void put_folder(pl_bytes *out, const char *path)
{
    pl_printf(out, "%.*s.", (int)folder_length(path), path);
}

/* A file without a name leaves no litter however the process ends. It can be named later only through /proc. */
static int open_unnamed(const char *target)
{
    pl_bytes folder = {0};
    put_folder(&folder, target);
    int fd = access("/proc/self/fd", X_OK) ? -1 : open(folder.at, O_TMPFILE | O_RDWR | O_CLOEXEC, NEW_FILE_MODE);
    pl_release(&folder);
    return fd;
}

static bool open_aside(pl_output_file *output, const char *path, const struct stat *old)
{
    if (old && access(path, W_OK))
        return false;
    output->way = ASIDE;
    follow_links(&output->target, path);
    output->fd = open_unnamed(output->target.at);
    if (output->fd < 0 && !name_aside(output))
        return false;
    if (old) {
        /* Only root may give a file away, and some file systems have no modes, so these may fail. */
        (void)(fchown(output->fd, old->st_uid, old->st_gid) && fchown(output->fd, (uid_t)-1, old->st_gid));
        fchmod(output->fd, old->st_mode & MODE_BITS);
        output->durable = old->st_size > 0;
    }
    return true;
}

static bool open_standard(pl_output_file *output, bool binary, pl_error *err)
{
    struct stat status;
    if (fstat(STDOUT_FILENO, &status))
        return fail_writing(output, err);
    if (!binary || !S_ISREG(status.st_mode)) {
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return output->fd >= 0 || fail_writing(output, err);
    }
    if (status.st_size)
        return pl_fail(err, "standard output is a file that is not empty, and HDF5 cannot be appended; use > or -o");
    if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return pl_fail(err, "standard output is not open for writing");
    output->fd = open(path_of(STDOUT_FILENO).text, O_RDWR | O_CLOEXEC);
    output->way = output->fd >= 0 ? REDIRECTED : COPIED;
    if (output->way == COPIED)
        output->fd = pl_temporary_file(err);
    return output->fd >= 0;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_standard_output(const struct stat *status)
{
    struct stat standard;
    return !fstat(STDOUT_FILENO, &standard) && same_inode(&standard, status);
}

static bool open_path(pl_output_file *output, const char *path, bool binary, pl_error *err)
{
    struct stat old;
    if (!*path)
        return pl_fail(err, "the output's name is empty");
    if (stat(path, &old))
        return (errno == ENOENT && open_aside(output, path, NULL)) || fail_writing(output, err);
    if (is_standard_output(&old))
        return open_standard(output, binary, err);
    if (S_ISREG(old.st_mode))
        return open_aside(output, path, &old) || fail_writing(output, err);
    output->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return output->fd >= 0 || fail_writing(output, err);
}

pl_output_file *pl_output_open(const char *path, bool binary, pl_error *err)
{
    bool standard = !path || !strcmp(path, "-");
    pl_output_file *output = pl_new(pl_output_file, 1);
    output->name = pl_copy_text(standard ? "standard output" : path);
    output->fd = -1;
    bool ok = standard ? open_standard(output, binary, err) : open_path(output, path, binary, err);
    if (ok && binary && isatty(output->fd))
        ok = pl_fail(err, "binary data is not written to a terminal; use -o FILE, or pipe it to another tool");
    if (!ok) {
        pl_output_free(output);
        return NULL;
    }
    if (binary && output->way == DIRECT)
        fcntl(output->fd, F_SETPIPE_SZ, PIPE_BYTES); /* if it is a pipe, its two ends then seldom wait for each other */
    return output;
}

const char *pl_output_name(const pl_output_file *output)
{
    return output->name;
}

bool pl_output_write(pl_output_file *output, const void *bytes, size_t length, pl_error *err)
{
    return pl_write_all(output->fd, bytes, length) || fail_writing(output, err);
}

static bool copy_file(int file, int to)
{
    return lseek(file, 0, SEEK_SET) == 0 && pl_copy_all(file, to);
}

bool pl_output_copy(pl_output_file *output, int file, pl_error *err)
{
    return copy_file(file, output->fd) || fail_writing(output, err);
}

int pl_output_descriptor(const pl_output_file *output)
{
    return output->way == DIRECT ? -1 : output->fd;
}

void pl_output_make_durable(pl_output_file *output)
{
    output->durable = true;
}

/* Network file systems report a failed write only when a descriptor is closed. */
static bool settle(const pl_output_file *output)
{
    if (output->durable && output->way != DIRECT && fsync(output->fd) && errno != EINVAL)
        return false;
    int copy = dup(output->fd);
    return copy >= 0 && !close(copy);
}

static bool put_in_place(pl_output_file *output)
{
    if (!output->aside.count && link_as(output->fd, output->target.at))
        return true;
    if (!output->aside.count && !name_aside(output))
        return false;
    return !rename(output->aside.at, output->target.at);
}

static bool deliver(pl_output_file *output)
{
    switch (output->way) {
    case ASIDE:
        return put_in_place(output);
    case REDIRECTED:
        return lseek(STDOUT_FILENO, 0, SEEK_END) >= 0; /* whatever is written next must not overwrite it */
    case COPIED:
        return copy_file(output->fd, STDOUT_FILENO);
    default:
        return true;
    }
}

bool pl_output_finish(pl_output_file *output, pl_error *err)
{
    output->finished = settle(output) && deliver(output);
    return output->finished || fail_writing(output, err);
}

void pl_output_free(pl_output_file *output)
{
    if (!output)
        return;
    if (!output->finished && output->aside.count)
        unlink(output->aside.at);
    if (!output->finished && (output->way == REDIRECTED || output->way == COPIED))
        (void)!ftruncate(STDOUT_FILENO, 0);
    if (output->fd >= 0)
        close(output->fd);
    pl_release(&output->target);
    pl_release(&output->aside);
    free(output->name);
    free(output);
}

/* A file that does not exist is known by its folder and its name there. */
static bool identify(const char *path, struct stat *status, pl_bytes *name)
{
    if (!stat(path, status))
        return S_ISREG(status->st_mode) || S_ISFIFO(status->st_mode);
    pl_bytes target = {0};
    pl_bytes folder = {0};
    follow_links(&target, path);
    put_folder(&folder, target.at);
    pl_put(name, pl_str_of(target.at + folder_length(target.at)));
    bool found = !stat(folder.at, status);
    pl_release(&target);
    pl_release(&folder);
    return found;
}

bool pl_same_output(const char *a, const char *b)
{
    struct stat status[2];
    pl_bytes names[2] = {0};
    bool same = identify(a, &status[0], &names[0]) && identify(b, &status[1], &names[1]) &&
                same_inode(&status[0], &status[1]) &&
                pl_str_equal((pl_str){names[0].at, names[0].count}, (pl_str){names[1].at, names[1].count});
    pl_release(&names[0]);
    pl_release(&names[1]);
    return same;
}

bool pl_output_text(const char *path, pl_str text, pl_error *err)
{
    pl_output_file *output = pl_output_open(path, false, err);
    bool ok = output && pl_output_write(output, text.at, text.length, err) && pl_output_finish(output, err);
    pl_output_free(output);
    return ok;
}

bool pl_output_can_write(const char *path, pl_error *err)
{
    struct stat status;
    if (!stat(path, &status) && S_ISFIFO(status.st_mode)) /* closing it would end its reader's input */
        return true;
    pl_output_file *trial = pl_output_open(path, true, err);
    pl_output_free(trial);
    return trial;
}
