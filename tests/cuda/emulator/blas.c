/* cublasGemmEx, as NVIDIA's manual defines it. With a lower precision it rounds both factors, as tensor cores do. */
#include "card.h"

#include <math.h>

enum { STATUS_INVALID_VALUE = 7, FLOAT_BITS = 24, TF32_BITS = 11, BF16_BITS = 8 };

int cublasCreate_v2(void **handle)
{
    ENTER;
    if (getenv("EMULATOR_CROWDED"))
        return PL_CUBLAS_STATUS_ALLOC_FAILED;
    *handle = malloc(1);
    return 0;
}

int cublasDestroy_v2(void *handle)
{
    ENTER;
    free(handle);
    return 0;
}

static float rounded(float x, int dropped_bits)
{
    int exponent, bits = FLOAT_BITS - dropped_bits;
    if (!dropped_bits)
        return x;
    float fraction = frexpf(x, &exponent);
    return ldexpf(nearbyintf(ldexpf(fraction, bits)), exponent - bits);
}

static float *matrix(pl_gpu_address address, int rows, int columns, int stride)
{
    return on_device(address, ((size_t)(columns - 1) * (size_t)stride + (size_t)rows) * sizeof(float));
}

static void run_gemm(const work *w)
{
    const pl_gpu_gemm *g = &w->gemm;
    const float *a = matrix(g->a, g->flip_a ? g->k : g->m, g->flip_a ? g->m : g->k, g->a_stride);
    const float *b = matrix(g->b, g->flip_b ? g->n : g->k, g->flip_b ? g->k : g->n, g->b_stride);
    float *c = matrix(g->c, g->m, g->n, g->c_stride);
    for (long j = 0; j < g->n; j++)
        for (long i = 0; i < g->m; i++) {
            float sum = 0, *result = &c[i + j * g->c_stride];
            for (long l = 0; l < g->k; l++)
                sum += rounded(a[g->flip_a ? l + i * g->a_stride : i + l * g->a_stride], w->dropped_bits) *
                       rounded(b[g->flip_b ? j + l * g->b_stride : l + j * g->b_stride], w->dropped_bits);
            *result = g->adds ? *result + sum : sum;
        }
}

int cublasGemmEx(void *handle, int flip_a, int flip_b, int m, int n, int k, const void *alpha, const void *a,
                 int a_type, int a_stride, const void *b, int b_type, int b_stride, const void *beta, void *c,
                 int c_type, int c_stride, int arithmetic, int algorithm)
{
    ENTER;
    float scale = *(const float *)alpha, keep = *(const float *)beta;
    int bits = arithmetic == PL_CUBLAS_COMPUTE_32F             ? FLOAT_BITS
               : arithmetic == PL_CUBLAS_COMPUTE_32F_FAST_TF32 ? TF32_BITS
               : arithmetic == PL_CUBLAS_COMPUTE_32F_FAST_16BF ? BF16_BITS
                                                               : 0;
    if (!handle || m < 1 || n < 1 || k < 1 || a_stride < (flip_a ? k : m) || b_stride < (flip_b ? n : k) ||
        c_stride < m)
        return STATUS_INVALID_VALUE;
    if (scale != 1 || (keep != 0 && keep != 1) || (a_type | b_type | c_type) != PL_CUDA_R_32F || !bits ||
        algorithm != PL_CUBLAS_GEMM_DEFAULT)
        misuse("that kind of product is not emulated");
    traffic.gemms++;
    traffic.waves++;
    enqueue((work){run_gemm,
                   .gemm = {(uintptr_t)a, (uintptr_t)b, (uintptr_t)c, m, n, k, a_stride, b_stride, c_stride, flip_a,
                            flip_b, keep == 1},
                   .dropped_bits = FLOAT_BITS - bits});
    return 0;
}
