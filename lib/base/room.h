/* What the system leaves this process. `root` goes before the paths of /proc and /sys, and is "" except in tests. */
#ifndef PL_ROOM_H
#define PL_ROOM_H

#include <stddef.h>

/* Linux grants more memory than there is and later kills whoever touches it, so the allocators ask here first.
 * In bytes, and perhaps negative: the least that is left by the machine, by the process's control groups and by its
 * resource limits. PLEAT_MEMORY_MB stands in for the first two. `granted` is what the process holds already, touched or
 * not. */
double pl_room(const char *root, size_t granted);

/* The processors' worth of time that its control groups allow, or infinity. */
double pl_processor_quota(const char *root);

#endif
