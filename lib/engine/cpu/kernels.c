/* Chooses an instruction set at run time. */
#include "engine/cpu/kernels.h"

#include "base/clock.h"
#include "engine/cpu/cpu.h"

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

bool pl_kernels_use_bf16(pl_kernels *kernels)
{
#if defined(__x86_64__)
    extern __typeof__(*kernels->pack) pl_pack_bf16;
    extern __typeof__(*kernels->product) pl_multiply_bf16;
    extern __typeof__(*kernels->outer) pl_add_outer_bf16;
    if (kernels->tile == pl_kernels_avx512.tile && __builtin_cpu_supports("avx512bf16") &&
        __builtin_cpu_supports("avx512bw")) {
        kernels->pack = pl_pack_bf16;
        kernels->product = pl_multiply_bf16;
        kernels->outer = pl_add_outer_bf16;
        return true;
    }
#endif
    (void)kernels;
    return false;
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
