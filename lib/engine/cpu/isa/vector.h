/* All that differs between instruction sets: the vector type, a few primitives, and the microkernel's shape. */
#ifndef PL_VECTOR_H
#define PL_VECTOR_H

#include "engine/cpu/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

/* Each copy of a file's public functions has its instruction set's name at the end. */
#define ISA_JOIN(name, isa) name##_##isa
#define ISA_NAME(name, isa) ISA_JOIN(name, isa)
#define ISA(name) ISA_NAME(name, PL_ISA)
#define INLINE static inline __attribute__((always_inline))

/* The microkernel keeps KERNEL_ROWS x KERNEL_VECTORS sums in registers. */
#if defined(__AVX512F__)
#define ISA_TITLE "avx512"
enum { LANES = 16, KERNEL_ROWS = 6, KERNEL_VECTORS = 4 };
#elif defined(__AVX2__)
#define ISA_TITLE "avx2"
enum { LANES = 8, KERNEL_ROWS = 4, KERNEL_VECTORS = 3 };
#elif defined(__aarch64__)
#define ISA_TITLE "neon"
enum { LANES = 4, KERNEL_ROWS = 6, KERNEL_VECTORS = 4 };
#else
#define ISA_TITLE "sse2"
enum { LANES = 4, KERNEL_ROWS = 4, KERNEL_VECTORS = 3 };
#endif
enum { PANEL = LANES * KERNEL_VECTORS, TALLEST_BLOCK = 8 };

/* A narrow block is taller, so that it has enough sums to keep the multipliers busy. */
#define BLOCK_HEIGHT(vectors) PL_MIN(TALLEST_BLOCK, KERNEL_ROWS *KERNEL_VECTORS / (vectors))

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE vec load(const float *at)
{
    return *(const unaligned_vec *)at;
}

INLINE void store(float *at, vec x)
{
    *(unaligned_vec *)at = x;
}

enum { LINE = 16 }; /* floats in a cache line */

INLINE void fetch(const float *at, int64_t length)
{
    for (int64_t i = 0; i < length; i += LINE)
        __builtin_prefetch(at + i, 0, 2);
}

INLINE vec m_all(float number)
{
    return number - (vec){0};
}

INLINE vec m_if(ivec condition, vec yes, vec no)
{
    return (vec)((condition & (ivec)yes) | (~condition & (ivec)no));
}

INLINE ivec lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* load_part and store_part touch the first n lanes only, 0 < n <= LANES; the other lanes load as zero.
 * at_least and at_most let a NaN in x through. zip_low and zip_high interleave the halves of two vectors. Lane l of
 * swap_lanes(x, distance) is lane l ^ distance of x, for a power of two. */
#if defined(__AVX512F__)
#define m_fma(a, b, c) ((vec)_mm512_fmadd_ps(a, b, c))
#define m_sqrt(x) ((vec)_mm512_sqrt_ps(x))
#define at_least(x, bound) ((vec)_mm512_max_ps(bound, x))
#define at_most(x, bound) ((vec)_mm512_min_ps(bound, x))
#define zip_from(a, b, lane) \
    ((vec)_mm512_permutex2var_ps(a, (__m512i)((lane_numbers() >> 1 | (lane_numbers() & 1) << 4) + (lane)), b))
#define zip_low(a, b) zip_from(a, b, 0)
#define zip_high(a, b) zip_from(a, b, 8)
#define swap_lanes(x, distance)                                                    \
    ((vec)((distance) == 8   ? _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(1, 0, 3, 2)) \
           : (distance) == 4 ? _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(2, 3, 0, 1)) \
           : (distance) == 2 ? _mm512_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2))       \
                             : _mm512_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1))))

/* A load waits for any masked store whose whole vector it overlaps, so short runs of a known length use no mask. */
INLINE vec load_part(const float *at, int64_t n)
{
    if (__builtin_constant_p(n) && (n == 4 || n == 1))
        return _mm512_zextps128_ps512(n == 4 ? _mm_loadu_ps(at) : _mm_load_ss(at));
    if (__builtin_constant_p(n) && n == 8)
        return _mm512_zextps256_ps512(_mm256_loadu_ps(at));
    return _mm512_maskz_loadu_ps((__mmask16)((1U << n) - 1), at);
}

INLINE void store_part(float *at, vec x, int64_t n)
{
    if (__builtin_constant_p(n) && n == 1)
        _mm_store_ss(at, _mm512_castps512_ps128(x));
    else if (__builtin_constant_p(n) && n == 4)
        _mm_storeu_ps(at, _mm512_castps512_ps128(x));
    else if (__builtin_constant_p(n) && n == 8)
        _mm256_storeu_ps(at, _mm512_castps512_ps256(x));
    else
        _mm512_mask_storeu_ps(at, (__mmask16)((1U << n) - 1), x);
}
#elif defined(__AVX2__)
#define m_fma(a, b, c) ((vec)_mm256_fmadd_ps(a, b, c))
#define m_sqrt(x) ((vec)_mm256_sqrt_ps(x))
#define at_least(x, bound) ((vec)_mm256_max_ps(bound, x))
#define at_most(x, bound) ((vec)_mm256_min_ps(bound, x))
#define load_masked(at, n) ((vec)_mm256_maskload_ps(at, (__m256i)(lane_numbers() < (int)(n))))
#define any_lane(mask) (_mm256_movemask_ps((vec)(mask)) != 0)
#define either_nan(a, b) ((ivec)_mm256_cmp_ps(a, b, _CMP_UNORD_Q))

INLINE vec load_part(const float *at, int64_t n)
{
    if (__builtin_constant_p(n) && (n == 4 || n == 1))
        return _mm256_zextps128_ps256(n == 4 ? _mm_loadu_ps(at) : _mm_load_ss(at));
    return n == LANES ? load(at) : load_masked(at, n);
}

/* A masked store takes some twenty cycles on AMD's processors. */
INLINE void store_part(float *at, vec x, int64_t n)
{
    if (n == LANES) {
        store(at, x);
        return;
    }
    __m128 half = _mm256_castps256_ps128(x);
    if (n & 4) {
        _mm_storeu_ps(at, half);
        half = _mm256_extractf128_ps(x, 1);
    }
    if (n & 2) {
        _mm_storel_epi64((__m128i_u *)(at + (n & 4)), _mm_castps_si128(half));
        half = _mm_movehl_ps(half, half);
    }
    if (n & 1)
        _mm_store_ss(at + (n & 6), half);
}

#define zip_low(a, b) ((vec)_mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20))
#define zip_high(a, b) ((vec)_mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31))
#define swap_lanes(x, distance)                                              \
    ((vec)((distance) == 4   ? _mm256_permute2f128_ps(x, x, 1)               \
           : (distance) == 2 ? _mm256_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2)) \
                             : _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1))))
#else
#if defined(__aarch64__)
#define m_fma(a, b, c) ((vec)vfmaq_f32(c, a, b))
#define m_sqrt(x) ((vec)vsqrtq_f32(x))
#define at_least(x, bound) ((vec)vmaxq_f32(bound, x))
#define at_most(x, bound) ((vec)vminq_f32(bound, x))
#define zip_low(a, b) ((vec)vzip1q_f32(a, b))
#define zip_high(a, b) ((vec)vzip2q_f32(a, b))
#else
#define m_fma(a, b, c) ((a) * (b) + (c))
#define m_sqrt(x) ((vec)_mm_sqrt_ps(x))
#define at_least(x, bound) ((vec)_mm_max_ps(bound, x))
#define at_most(x, bound) ((vec)_mm_min_ps(bound, x))
#define zip_low(a, b) ((vec)_mm_unpacklo_ps(a, b))
#define zip_high(a, b) ((vec)_mm_unpackhi_ps(a, b))
#endif

INLINE vec swap_lanes(vec x, const int distance)
{
    return (vec){x[distance], x[1 ^ distance], x[2 ^ distance], x[3 ^ distance]};
}

INLINE vec load_part(const float *at, int64_t n)
{
    return n == LANES ? load(at) : (vec){at[0], n > 1 ? at[1] : 0, n > 2 ? at[2] : 0, 0};
}

INLINE void store_part(float *at, vec x, int64_t n)
{
    for (int i = 0; i < LANES; i++)
        if (i < n)
            at[i] = x[i];
}
#endif

#if !defined(any_lane)
#define load_masked load_part
#define either_nan(a, b) (((a) != (a)) | ((b) != (b)))

INLINE bool any_lane(ivec mask)
{
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#else
    return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}
#endif

INLINE void transpose_lanes(vec *rows)
{
    vec zipped[LANES];
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = zip_low(rows[i], rows[i + LANES / 2]);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}

/* X(rows, vectors) for every shape that a microkernel may have. */
#define EACH_BLOCK_WIDTH(X, rows) X(rows, 1) X(rows, 2) X(rows, 3) X(rows, 4)
#define EACH_BLOCK_SHAPE(X) \
    EACH_BLOCK_WIDTH(X, 1)  \
    EACH_BLOCK_WIDTH(X, 2)  \
    EACH_BLOCK_WIDTH(X, 3)  \
    EACH_BLOCK_WIDTH(X, 4) EACH_BLOCK_WIDTH(X, 5) EACH_BLOCK_WIDTH(X, 6) EACH_BLOCK_WIDTH(X, 7) EACH_BLOCK_WIDTH(X, 8)

/* The next block's share of `rows`. The last two are nearly equal, so that neither is very low. */
INLINE int next_height(int64_t rows, int most)
{
    return (int)(rows >= 2 * most ? most : rows > most ? (rows + 1) / 2 : rows);
}

/* The totals of four vectors, in the first four lanes. */
INLINE vec fold_four(const vec *x)
{
    vec even = zip_low(x[0], x[2]) + zip_high(x[0], x[2]);
    vec odd = zip_low(x[1], x[3]) + zip_high(x[1], x[3]);
    vec all = zip_low(even, odd) + zip_high(even, odd); /* lane l now holds a part of total l % 4 */
#pragma GCC unroll 2
    for (int distance = LANES / 2; distance >= 4; distance /= 2)
        all += swap_lanes(all, distance);
    return all;
}

/* The sum of the lanes, taken pairwise, in each. */
INLINE vec lane_total(vec x)
{
#pragma GCC unroll 4
    for (int distance = LANES / 2; distance; distance /= 2)
        x += swap_lanes(x, distance);
    return x;
}

/* The greatest of the lanes, in each, if none is NaN. */
INLINE vec greatest(vec x)
{
#pragma GCC unroll 4
    for (int distance = LANES / 2; distance; distance /= 2)
        x = at_least(x, swap_lanes(x, distance));
    return x;
}

/* Runs `body` for each vector of `size` floats, with `i` at its start and `n` lanes of it in use. */
#define EACH_VECTOR(size, body)                            \
    do {                                                   \
        int64_t i = 0;                                     \
        for (const int n = LANES; i + n <= (size); i += n) \
            body;                                          \
        const int n = (int)((size)-i);                     \
        if (n)                                             \
            body;                                          \
    } while (0)

void ISA(pl_pack)(float *packed, const float *param, const pl_weight *weight, int64_t first, int64_t end);
void ISA(pl_multiply)(const pl_product *product);
void ISA(pl_add_outer)(const pl_outer *outer, float *scratch);
double ISA(pl_burn)(int64_t rounds);
bool ISA(pl_run_tile)(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *rows,
                      pl_bad_value *bad);
/* `views` has the inputs, and then at PL_OWN_VALUE the result. Those in the bits of `scalars` have one float a row. */
void ISA(pl_map)(pl_fn fn, const pl_view *views, unsigned scalars, int rows, int64_t size);
void ISA(pl_multiply_each)(const pl_matmul *sizes, const pl_view *views, int rows);
void ISA(pl_add_up)(float *to, const float *memory, const int64_t *addresses, int64_t count, int64_t size);
void ISA(pl_accumulate)(float *const *to, const float *const *from, int64_t count, int64_t first, int64_t end);
bool ISA(pl_run_pieces)(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *call,
                        int64_t first, int64_t end, pl_bad_value *bad);
/* These take a range of the operation's pieces. */
bool ISA(pl_run_axis_op)(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad);
void ISA(pl_reduce)(const pl_axis_job *job, int64_t first, int64_t end);
void ISA(pl_contract)(const pl_axis_job *job, int64_t first, int64_t end);
void ISA(pl_softmax)(const pl_axis_job *job, int64_t first, int64_t end);
void ISA(pl_map_runs)(const pl_axis_job *job, int64_t first, int64_t end);
/* out[i] is the dot product of the runs at x + i * x_stride and y + i * y_stride. */
void ISA(pl_dots)(float *out, const float *x, int64_t x_stride, const float *y, int64_t y_stride, int64_t count,
                  int64_t length);
/* Gathers or scatters a range of the rows that have a place. */
bool ISA(pl_move_rows)(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad);
void ISA(pl_start_scatter)(const pl_axis_job *job);
void ISA(pl_finish_scatter)(const pl_axis_job *job);

#endif
