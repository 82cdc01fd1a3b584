/* The few calls of the NVIDIA driver and of NVRTC that Pleat makes, so that building needs no CUDA toolkit. */
#ifndef PL_CUDA_CALLS_H
#define PL_CUDA_CALLS_H

#include <stddef.h>
#include <stdint.h>

typedef uint64_t pl_gpu_address;

/* Each gives 0 or an error's number. tests/cuda/declarations.cpp compares them with the toolkit's. */
#define PL_DRIVER_CALLS(X)                                                                          \
    X(cuInit, (unsigned flags))                                                                     \
    X(cuDriverGetVersion, (int *version))                                                           \
    X(cuGetErrorString, (int error, const char **text))                                             \
    X(cuDeviceGetCount, (int *count))                                                               \
    X(cuDeviceGet, (int *device, int ordinal))                                                      \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                                \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                       \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                   \
    X(cuCtxSetCurrent, (void *context))                                                             \
    X(cuCtxSynchronize, (void))                                                                     \
    X(cuMemAlloc_v2, (pl_gpu_address * address, size_t bytes))                                      \
    X(cuMemFree_v2, (pl_gpu_address address))                                                       \
    X(cuMemcpyHtoD_v2, (pl_gpu_address to, const void *from, size_t bytes))                         \
    X(cuMemcpyDtoH_v2, (void *to, pl_gpu_address from, size_t bytes))                               \
    X(cuMemcpyDtoD_v2, (pl_gpu_address to, pl_gpu_address from, size_t bytes))                      \
    X(cuMemsetD8_v2, (pl_gpu_address to, unsigned char byte, size_t bytes))                         \
    X(cuModuleLoadData, (void **module, const void *image))                                         \
    X(cuModuleUnload, (void *module))                                                               \
    X(cuModuleGetFunction, (void **function, void *module, const char *name))                       \
    X(cuLaunchKernel,                                                                               \
      (void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x, \
       unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, void **arguments, void **extra))

enum { PL_CUDA_OUT_OF_MEMORY = 2, PL_CUDA_CAPABILITY_MAJOR = 75, PL_CUDA_CAPABILITY_MINOR = 76 };

#define PL_NVRTC_CALLS(X)                                                                          \
    X(nvrtcVersion, (int *major, int *minor))                                                      \
    X(nvrtcCreateProgram, (void **program, const char *source, const char *name, int header_count, \
                           const char *const *headers, const char *const *header_names))           \
    X(nvrtcDestroyProgram, (void **program))                                                       \
    X(nvrtcCompileProgram, (void *program, int option_count, const char *const *options))          \
    X(nvrtcGetProgramLogSize, (void *program, size_t *bytes))                                      \
    X(nvrtcGetProgramLog, (void *program, char *log))                                              \
    X(nvrtcGetCUBINSize, (void *program, size_t *bytes))                                           \
    X(nvrtcGetCUBIN, (void *program, char *image))

#define PL_AS_CALL(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

#endif
