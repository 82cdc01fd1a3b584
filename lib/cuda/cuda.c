#include "cuda/cuda.h"

#include <dlfcn.h>

bool pl_cuda_ordinal(const char *name, int *ordinal)
{
    enum { MOST_DIGITS = 4 };
    *ordinal = 0;
    if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
        return !strcmp(name, "cuda");
    const char *digits = name + strlen("cuda:");
    *ordinal = (int)strtol(digits, NULL, 10);
    return *digits && strlen(digits) <= MOST_DIGITS && !digits[strspn(digits, "0123456789")];
}

pl_device *pl_cuda_open(int ordinal, const pl_model *model, const float *weights, pl_error *err)
{
    (void)model;
    (void)weights;
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        pl_error_set(err, "cuda:%d: this version has no CUDA engine; use --device cpu", ordinal);
    else
        pl_error_set(err, "--device cuda needs the NVIDIA driver, and libcuda.so.1 is missing");
    return NULL;
}
