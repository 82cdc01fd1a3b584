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

typedef struct hierarchy {
    const char *mount, *listed; /* under /sys/fs/cgroup, and in /proc/self/cgroup */
    const char *names[3];
} hierarchy;
typedef double group_measure(const hierarchy *kind, const char *folder);

/* A limit may be on any group above the process's own. A container sees its group at the top. */
static double least_in_groups(const char *root, const hierarchy *kinds, group_measure *measure)
{
    report file;
    const char *groups = read_report(&file, root, "proc/self/cgroup");
    double least = INFINITY;
    for (const hierarchy *kind = kinds; kind->mount; kind++) {
        const char *group = strstr(groups, kind->listed);
        if (!group)
            continue;
        group += strlen(kind->listed);
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, kind->mount);
        size_t top = strlen(folder);
        snprintf(folder + top, sizeof folder - top, "%.*s/", (int)strcspn(group, "\n"), group);
        for (char *slash; (slash = strrchr(folder + top, '/'));) {
            *slash = '\0';
            least = fmin(least, measure(kind, folder));
        }
    }
    return least;
}

/* The limit's file, and two lines of memory.stat. A group's total use would count caches, which the kernel frees. */
static const hierarchy memory_hierarchies[] = {
    {"", "\n0::", {"memory.max", "\nanon ", "\nshmem "}},
    {"/memory", ":memory:", {"memory.limit_in_bytes", "\ntotal_rss ", "\ntotal_shmem "}},
    {0},
};

static double room_in_group(const hierarchy *kind, const char *folder)
{
    report file;
    double limit = number_after(read_report(&file, folder, kind->names[0]), "\n", INFINITY);
    if (limit > 0x1p60)
        return INFINITY;
    limit -= limit / 64; /* for page tables, code and files on their way to disk */
    const char *usage = read_report(&file, folder, "memory.stat");
    return limit - number_after(usage, kind->names[1], 0) - number_after(usage, kind->names[2], 0);
}

/* The quota's file, the period's, and what comes before the period there. */
static const hierarchy cpu_hierarchies[] = {
    {"", "\n0::", {"cpu.max", "cpu.max", " "}},
    {"/cpu", ":cpu:", {"cpu.cfs_quota_us", "cpu.cfs_period_us", "\n"}},
    {"/cpu", ":cpu,cpuacct:", {"cpu.cfs_quota_us", "cpu.cfs_period_us", "\n"}},
    {0},
};

static double processors_in_group(const hierarchy *kind, const char *folder)
{
    report file;
    double quota = number_after(read_report(&file, folder, kind->names[0]), "\n", -1);
    return quota > 0 ? quota / number_after(read_report(&file, folder, kind->names[1]), kind->names[2], 0) : INFINITY;
}

double pl_processor_quota(const char *root)
{
    return least_in_groups(root, cpu_hierarchies, processors_in_group);
}

static double room_on_machine(const char *root)
{
    report file;
    const char *memory = read_report(&file, root, "proc/meminfo");
    double room = 1024 * (number_after(memory, "\nMemAvailable:", INFINITY) + number_after(memory, "\nSwapFree:", 0));
    return fmin(room, least_in_groups(root, memory_hierarchies, room_in_group));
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
