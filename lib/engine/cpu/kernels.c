/* Chooses an instruction set at run time. */
#include "engine/cpu/kernels.h"

#include "base/clock.h"
#include "engine/cpu/cpu.h"

#include <sys/auxv.h>

extern const pl_kernels pl_kernels_base, pl_kernels_avx2, pl_kernels_avx512;

const pl_kernels *pl_kernels_find(const char *name)
{
    const pl_kernels *usable[3];
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        usable[count++] = &pl_kernels_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        usable[count++] = &pl_kernels_avx2;
#endif
    usable[count++] = &pl_kernels_base;
    for (int i = 0; i < count; i++)
        if (!name || !*name || !strcmp(name, usable[i]->name))
            return usable[i];
    return NULL;
}

typedef __typeof__(*pl_kernels_base.pack) pack_function;
typedef __typeof__(*pl_kernels_base.product) product_function;

static bool use_products(pl_kernels *kernels, int panel, pack_function *pack, product_function *product)
{
    kernels->panel = panel;
    kernels->pack = pack;
    kernels->product = product;
    return true;
}

#if defined(__x86_64__)
static bool use_bf16(pl_kernels *kernels)
{
    extern pack_function pl_pack_bf16;
    extern product_function pl_multiply_bf16;
    extern __typeof__(*kernels->outer) pl_add_outer_bf16;
    if (kernels->tile != pl_kernels_avx512.tile || !__builtin_cpu_supports("avx512bf16") ||
        !__builtin_cpu_supports("avx512bw"))
        return false;
    kernels->outer = pl_add_outer_bf16;
    return use_products(kernels, kernels->panel, pl_pack_bf16, pl_multiply_bf16);
}

static bool use_int8(pl_kernels *kernels)
{
    extern pack_function pl_pack_int8_avx2, pl_pack_int8_avx512;
    extern product_function pl_multiply_int8_avx2, pl_multiply_int8_avx512;
    if (kernels->tile == pl_kernels_avx512.tile && __builtin_cpu_supports("avx512vnni"))
        return use_products(kernels, kernels->panel, pl_pack_int8_avx512, pl_multiply_int8_avx512);
    return kernels->tile != pl_kernels_base.tile &&
           use_products(kernels, pl_kernels_avx2.panel, pl_pack_int8_avx2, pl_multiply_int8_avx2);
}
#else
static bool use_bf16(pl_kernels *kernels)
{
    (void)kernels;
    return false;
}

static bool use_int8(pl_kernels *kernels)
{
    extern pack_function pl_pack_int8_base;
    extern product_function pl_multiply_int8_base;
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP &&
           use_products(kernels, kernels->panel, pl_pack_int8_base, pl_multiply_int8_base);
}
#endif

bool pl_kernels_round(pl_kernels *kernels, pl_precision precision, pl_error *err)
{
    if (precision == PL_FLOAT32 || (precision == PL_BF16 && use_bf16(kernels)) ||
        (precision == PL_INT8 && use_int8(kernels)))
        return true;
    if (precision == PL_TF32)
        return pl_fail(err, "--precision tf32 needs --device cuda");
    return pl_fail(err, "--precision %s needs a processor with %s; here it would gain nothing",
                   pl_precision_name(precision), precision == PL_BF16 ? "AVX-512 BF16" : "AVX2, or Arm's dot product");
}

const char *pl_cpu_kernel_name(void)
{
    const char *asked = getenv("PLEAT_ISA");
    return asked && *asked ? asked : pl_kernels_find(NULL)->name;
}

typedef struct {
    const pl_kernels *kernels;
    double multiply_adds; /* of one part */
} burning;

static void burn_part(void *context, int part, int thread)
{
    enum { ROUNDS = 1 << 20 };
    (void)thread;
    burning *job = context;
    double done = job->kernels->burn(ROUNDS);
    if (!part)
        job->multiply_adds = done;
}

double pl_cpu_ceiling(pl_pool *pool)
{
    enum { TRIALS = 5 };
    burning job = {pl_kernels_find(pl_cpu_kernel_name()), 0};
    int parts = pl_pool_threads(pool);
    double best = 0;
    for (int trial = 0; job.kernels && trial < TRIALS; trial++) {
        double start = pl_seconds();
        pl_pool_run(pool, parts, burn_part, &job);
        double rate = 2e-9 * job.multiply_adds * parts / (pl_seconds() - start);
        best = PL_MAX(best, rate);
    }
    return best;
}
