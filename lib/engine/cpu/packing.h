/* Weights in the order in which the microkernel reads them. The devices of one engine and its helpers share them, and
 * those that need one first after an update pack it together. */
#ifndef PL_CPU_PACKING_H
#define PL_CPU_PACKING_H

#include "model/ir/program.h"

#include <stdatomic.h>

typedef struct {
    pl_weight weight;
    float *panels; /* NULL until it is first used */
    atomic_bool fresh;
    _Atomic uint64_t begun, ended; /* a bit for each part, since the last update */
} pl_packed;

typedef struct {
    pthread_mutex_t lock;
    PL_VEC(pl_packed *) all;
    PL_VEC(pl_floats) slabs;
    size_t used; /* of the last slab */
} pl_packed_weights;

pl_packed *pl_packed_find(pl_packed_weights *weights, const pl_weight *weight);
/* Gives it its panels, if it has none. */
void pl_packed_allocate(pl_packed_weights *weights, pl_packed *packed, int64_t floats);
/* No device may be running. */
void pl_packed_invalidate(pl_packed_weights *weights);
void pl_packed_free(pl_packed_weights *weights);

#endif
