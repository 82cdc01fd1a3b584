/* The few calls of the NVIDIA driver, NVRTC and cuBLAS that Pleat makes, so that building needs no CUDA toolkit. */
#ifndef PL_CUDA_CALLS_H
#define PL_CUDA_CALLS_H

#include <stddef.h>
#include <stdint.h>

typedef uint64_t pl_gpu_address;

/* Each gives 0 or an error's number. tests/cuda/declarations.cpp compares them with the toolkit's. */
#define PL_DRIVER_CALLS(X)                                                                                          \
    X(cuInit, (unsigned flags))                                                                                     \
    X(cuDriverGetVersion, (int *version))                                                                           \
    X(cuGetErrorString, (int error, const char **text))                                                             \
    X(cuDeviceGetCount, (int *count))                                                                               \
    X(cuDeviceGet, (int *device, int ordinal))                                                                      \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                                                \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                                       \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                                   \
    X(cuCtxSetCurrent, (void *context))                                                                             \
    X(cuEventCreate, (void **event, unsigned flags))                                                                \
    X(cuEventDestroy_v2, (void *event))                                                                             \
    X(cuEventRecord, (void *event, void *stream))                                                                   \
    X(cuEventSynchronize, (void *event))                                                                            \
    X(cuMemAllocHost_v2, (void **memory, size_t bytes))                                                             \
    X(cuMemFreeHost, (void *memory))                                                                                \
    X(cuMemcpyHtoDAsync_v2, (pl_gpu_address to, const void *from, size_t bytes, void *stream))                      \
    X(cuMemcpyDtoHAsync_v2, (void *to, pl_gpu_address from, size_t bytes, void *stream))                            \
    X(cuMemAlloc_v2, (pl_gpu_address * address, size_t bytes))                                                      \
    X(cuMemFree_v2, (pl_gpu_address address))                                                                       \
    X(cuMemcpyHtoD_v2, (pl_gpu_address to, const void *from, size_t bytes))                                         \
    X(cuMemcpyDtoH_v2, (void *to, pl_gpu_address from, size_t bytes))                                               \
    X(cuMemcpyDtoD_v2, (pl_gpu_address to, pl_gpu_address from, size_t bytes))                                      \
    X(cuModuleLoadData, (void **module, const void *image))                                                         \
    X(cuModuleUnload, (void *module))                                                                               \
    X(cuModuleGetFunction, (void **function, void *module, const char *name))                                       \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *blocks, void *function, int threads, size_t shared_bytes)) \
    X(cuLaunchCooperativeKernel,                                                                                    \
      (void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,                 \
       unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, void **arguments))              \
    X(cuLaunchKernel,                                                                                               \
      (void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,                 \
       unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, void **arguments, void **extra))

#define PL_NVRTC_CALLS(X)                                                                          \
    X(nvrtcVersion, (int *major, int *minor))                                                      \
    X(nvrtcGetNumSupportedArchs, (int *count))                                                     \
    X(nvrtcGetSupportedArchs, (int *architectures))                                                \
    X(nvrtcCreateProgram, (void **program, const char *source, const char *name, int header_count, \
                           const char *const *headers, const char *const *header_names))           \
    X(nvrtcDestroyProgram, (void **program))                                                       \
    X(nvrtcCompileProgram, (void *program, int option_count, const char *const *options))          \
    X(nvrtcGetProgramLogSize, (void *program, size_t *bytes))                                      \
    X(nvrtcGetProgramLog, (void *program, char *log))                                              \
    X(nvrtcGetPTXSize, (void *program, size_t *bytes))                                             \
    X(nvrtcGetPTX, (void *program, char *text))                                                    \
    X(nvrtcGetCUBINSize, (void *program, size_t *bytes))                                           \
    X(nvrtcGetCUBIN, (void *program, char *image))

#define PL_BLAS_CALLS(X)                                                                                           \
    X(cublasCreate_v2, (void **handle))                                                                            \
    X(cublasDestroy_v2, (void *handle))                                                                            \
    X(cublasGemmEx, (void *handle, int flip_a, int flip_b, int m, int n, int k, const void *alpha, const void *a,  \
                     int a_type, int a_stride, const void *b, int b_type, int b_stride, const void *beta, void *c, \
                     int c_type, int c_stride, int arithmetic, int algorithm))

/* Each is known as PL_ and the toolkit's name. */
#define PL_CUDA_NUMBERS(X)                              \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
    X(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720)     \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 95)       \
    X(CU_EVENT_DISABLE_TIMING, 2)                       \
    X(CUDA_R_32F, 0)                                    \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                    \
    X(CUBLAS_OP_N, 0)                                   \
    X(CUBLAS_OP_T, 1)                                   \
    X(CUBLAS_COMPUTE_32F, 68)                           \
    X(CUBLAS_COMPUTE_32F_FAST_16BF, 75)                 \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                 \
    X(CUBLAS_GEMM_DEFAULT, -1)
#define PL_AS_NUMBER(name, value) PL_##name = (value),
enum { PL_CUDA_NUMBERS(PL_AS_NUMBER) };

#define PL_AS_CALL(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

/* Sets a member of `calls` from `library`, and `missing` if it is not there. */
#define PL_AS_LOOKUP(name, parameters)                            \
    calls->name = (__typeof__(calls->name))dlsym(library, #name); \
    missing = calls->name ? missing : #name;

#endif
