/* The CUDA device. The driver is loaded on demand, so one binary runs with or without it. */
#ifndef PL_CUDA_H
#define PL_CUDA_H

#include "engine/device/device.h"

/* Whether `name` is "cuda" or "cuda:N". */
bool pl_cuda_ordinal(const char *name, int *ordinal);
bool pl_cuda_count(int *count, pl_error *err);
pl_device *pl_cuda_open(int ordinal, const pl_model *model, const float *weights, pl_precision precision,
                        pl_error *err);
/* Appends the releases of the driver and of NVRTC that would be used, or that they are missing. */
void pl_cuda_describe(pl_bytes *out);

#endif
