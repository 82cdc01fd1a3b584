/* The CPU device. Each row's result is the same bits whatever the other rows and the number of threads: products sum
 * in a fixed order, and threads divide outputs, never sums. */
#ifndef PL_CPU_H
#define PL_CPU_H

#include "base/pool.h"
#include "engine/device/device.h"
#include "engine/device/precision.h"

/* Borrows the model, the weights and the pool; and the packed weights of `owner`, a CPU in the same precision, or NULL.
 */
pl_device *pl_cpu_open(const pl_model *model, const float *weights, pl_pool *pool, pl_device *owner, pl_error *err);
/* Before any work: rounds the factors of products with weights to `precision`. Fails where that would not be faster. */
bool pl_cpu_round(pl_device *device, pl_precision precision, pl_error *err);

/* "avx512", "avx2", "neon" or "sse2": the best that this processor has, unless PLEAT_ISA names another. */
const char *pl_cpu_kernel_name(void);
/* Measures the GFLOP/s that all the pool's threads reach on multiply-adds that touch no memory. */
double pl_cpu_ceiling(pl_pool *pool);

#endif
