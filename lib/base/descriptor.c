#include "base/descriptor.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

static bool worth_retrying(int fd, short events)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

ssize_t pl_read_all(int fd, void *bytes, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t count = read(fd, (char *)bytes + done, length - done);
        if (!count)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (!worth_retrying(fd, POLLIN))
            return -1;
    }
    return (ssize_t)done;
}

bool pl_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write(fd, (const char *)bytes + done, length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (!worth_retrying(fd, POLLOUT))
            return false;
    }
    return true;
}

bool pl_copy_all(int from, int to)
{
    char block[1 << 16];
    ssize_t count;
    while ((count = pl_read_all(from, block, sizeof block)) > 0)
        if (!pl_write_all(to, block, (size_t)count))
            return false;
    return !count;
}

int pl_temporary_file(pl_error *err)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    pl_bytes path = {0};
    pl_printf(&path, "%s/pleat-XXXXXX", folder);
    int fd = mkostemp(path.at, O_CLOEXEC);
    if (fd < 0)
        pl_error_set(err, "cannot make a temporary file in %s: %s", folder, strerror(errno));
    else
        unlink(path.at);
    pl_release(&path);
    return fd;
}

bool pl_is_folder(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool pl_is_regular_file(const char *path)
{
    struct stat status;
    return path && strcmp(path, "-") != 0 && !stat(path, &status) && S_ISREG(status.st_mode);
}
