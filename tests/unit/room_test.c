/* The room for memory and threads, on a made-up /proc and /sys. */
#include "base/room.h"
#include "check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MIB 0x1p20

static void put(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[128];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "we");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static void put_machine(const char *root, const char *groups)
{
    static const char *const files[][2] = {
        {"meminfo", "MemTotal: 8192000 kB\nMemFree: 1024 kB\nMemAvailable:   4096000 kB\nSwapFree:  1024000 kB\n"},
        {"self/status", "Name:\ttrain\nVmRSS:\t  102400 kB\nVmSwap:\t 0 kB\n"},
        {"self/cgroup", NULL}};
    for (size_t i = 0; i < 3; i++) {
        char path[128];
        snprintf(path, sizeof path, "%s/proc/%s", root, files[i][0]);
        put(path, files[i][1] ? files[i][1] : groups);
    }
}

int main(void)
{
    unsetenv("PLEAT_MEMORY_MB");
    CHECK(isinf(pl_room("nothing", 0)) && isinf(pl_processor_quota("nothing")));

    put_machine("plain", "0::/\n");
    CHECK_CLOSE(pl_room("plain", 0) / MIB, 5000, 0);
    CHECK_CLOSE(pl_room("plain", 400 << 20) / MIB, 4700, 0); /* 300 are granted, but not yet touched */

    put_machine("second", "0::/jobs/7\n");
    put("second/sys/fs/cgroup/jobs/7/memory.max", "max\n");
    put("second/sys/fs/cgroup/jobs/memory.max", "1073741824\n");
    put("second/sys/fs/cgroup/jobs/memory.stat", "anon 536870912\nfile 400000000\nshmem 3145728\n");
    CHECK_CLOSE(pl_room("second", 0) / MIB, 1024 - 16 - 512 - 3, 0);
    put("second/sys/fs/cgroup/jobs/7/cpu.max", "max 100000\n");
    put("second/sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
    CHECK_CLOSE(pl_processor_quota("second"), 2.5, 0);

    put_machine("first", "5:cpu,cpuacct:/a\n4:memory:/docker/unseen\n0::/\n");
    put("first/sys/fs/cgroup/memory/memory.limit_in_bytes", "268435456\n");
    put("first/sys/fs/cgroup/memory/memory.stat", "rss 5\ntotal_cache 100000000\ntotal_rss 134217728\n");
    CHECK_CLOSE(pl_room("first", 0) / MIB, 256 - 4 - 128, 0);
    put("first/sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "-1\n");
    put("first/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
    put("first/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
    CHECK_CLOSE(pl_processor_quota("first"), 3, 0);

    setenv("PLEAT_MEMORY_MB", "9000", 1);
    CHECK_CLOSE(pl_room("first", 400 << 20) / MIB, 8600, 0);
    return check_status();
}
