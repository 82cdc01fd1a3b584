/* How much more memory this process can have. Linux grants more than there is and later kills whoever touches it, so
 * the allocators ask here first. */
#ifndef PL_ROOM_H
#define PL_ROOM_H

#include <stddef.h>

/* In bytes, and perhaps negative: the least that is left by the machine, by the process's control groups and by its
 * resource limits. PLEAT_MEMORY_MB stands in for the first two. `granted` is what the process holds already, touched or
 * not. `root` goes before the paths of /proc and /sys, and is "" except in tests. */
double pl_room(const char *root, size_t granted);

#endif
