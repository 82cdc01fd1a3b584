/* Compiles only if Pleat's declarations of the driver, NVRTC and cuBLAS pass the same things as the toolkit's. */
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#include <cstdint>
#include <type_traits>

#include "engine/cuda/calls.h"

/* What a type comes to in a call. Pleat writes a handle as void *, and an enumeration as int. */
template <class T, class = void> struct plain {
    using type = T;
};
template <class T> struct plain<T, std::enable_if_t<std::is_enum_v<T> && sizeof(T) == sizeof(int)>> {
    using type = int;
};
template <class T> struct plain<T, std::enable_if_t<std::is_class_v<T>>> {
    using type = void;
};
template <> struct plain<unsigned long long> {
    using type = std::uint64_t;
};
template <class T> struct plain<T *> {
    using type = typename plain<T>::type *;
};
template <class Result, class... Parameters> struct plain<Result(Parameters...)> {
    using type = typename plain<Result>::type(typename plain<Parameters>::type...);
};

/* For C++ the header adds a cublasGemmEx of its own, with an older kind of compute type. */
using gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *,
                            const void *, cudaDataType, int, const void *, cudaDataType, int, const void *, void *,
                            cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
gemm *exported(gemm *);
template <class Function> Function *exported(Function *);

/* A name that the header renames, as it does cuMemAlloc, is an old entry point with other parameters. */
#define EXPANDED(name) #name
#define CHECK(name, parameters)                                                                                 \
    static_assert(std::is_same_v<plain<std::remove_pointer_t<decltype(exported(name))>>::type, int parameters>, \
                  #name);                                                                                       \
    static_assert(sizeof #name == sizeof EXPANDED(name), #name " has a newer version");
PL_DRIVER_CALLS(CHECK)
PL_NVRTC_CALLS(CHECK)
PL_BLAS_CALLS(CHECK)

#define CHECK_NUMBER(name, value) static_assert(+(name) == (value), #name);
PL_CUDA_NUMBERS(CHECK_NUMBER)
