#include "base/room.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
    char text[8192]; /* with a newline before each line */
} report;

/* Empty if the file cannot be read. It allocates nothing. */
static const char *read_report(report *into, const char *folder, const char *name)
{
    char path[PATH_MAX];
    int fd = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = fd < 0 ? 0 : read(fd, into->text + 1, sizeof into->text - 2);
    if (fd >= 0)
        close(fd);
    into->text[0] = '\n';
    into->text[length > 0 ? length + 1 : 1] = '\0';
    return into->text;
}

static double number_after(const char *text, const char *key, double otherwise)
{
    const char *found = strstr(text, key);
    if (!found)
        return otherwise;
    char *end;
    long long number = strtoll(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? otherwise : (double)number;
}

/* A group's total use would count caches, which the kernel gives back. `held` names what it cannot. */
static const struct hierarchy {
    const char *mount, *listed, *limit, *held[2];
} hierarchies[] = {
    {"/sys/fs/cgroup", "\n0::", "memory.max", {"\nanon ", "\nshmem "}},
    {"/sys/fs/cgroup/memory", ":memory:", "memory.limit_in_bytes", {"\ntotal_rss ", "\ntotal_shmem "}},
};

static double room_in_group(const struct hierarchy *kind, const char *folder)
{
    report file;
    double limit = number_after(read_report(&file, folder, kind->limit), "\n", INFINITY);
    if (limit > 0x1p60)
        return INFINITY;
    limit -= limit / 64; /* for page tables, code and files on their way to disk */
    const char *usage = read_report(&file, folder, "memory.stat");
    return limit - number_after(usage, kind->held[0], 0) - number_after(usage, kind->held[1], 0);
}

/* The limit may be on any group above the process's own. A container sees its group at the top. */
static double room_in_groups(const struct hierarchy *kind, const char *root, const char *groups)
{
    const char *group = strstr(groups, kind->listed);
    if (!group)
        return INFINITY;
    group += strlen(kind->listed);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%.*s/", root, kind->mount, (int)strcspn(group, "\n"), group);
    size_t top = strnlen(folder, strlen(root) + strlen(kind->mount));
    double room = INFINITY;
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        room = fmin(room, room_in_group(kind, folder));
    }
    return room;
}

static double room_on_machine(const char *root)
{
    report file;
    const char *memory = read_report(&file, root, "proc/meminfo");
    double room = 1024 * (number_after(memory, "\nMemAvailable:", INFINITY) + number_after(memory, "\nSwapFree:", 0));
    const char *groups = read_report(&file, root, "proc/self/cgroup");
    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++)
        room = fmin(room, room_in_groups(&hierarchies[i], root, groups));
    return room;
}

static double room_under(int resource, double used)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? INFINITY : (double)limit.rlim_cur - used;
}

double pl_room(const char *root, size_t granted)
{
    report file;
    const char *own = read_report(&file, root, "proc/self/status");
    double touched = 1024 * (number_after(own, "\nVmRSS:", 0) + number_after(own, "\nVmSwap:", 0));
    const char *setting = getenv("PLEAT_MEMORY_MB");
    double allowed = setting ? 0x1p20 * number_after(setting, "", 0) : 0;
    double room = (allowed > 0 ? allowed - touched : room_on_machine(root)) - fmax((double)granted - touched, 0);
    room = fmin(room, room_under(RLIMIT_AS, 1024 * number_after(own, "\nVmSize:", 0)));
    return fmin(room, room_under(RLIMIT_DATA, 1024 * number_after(own, "\nVmData:", 0)));
}
