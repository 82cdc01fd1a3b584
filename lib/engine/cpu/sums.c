/* Adds up the gradients that have reached one value. */
#include "engine/cpu/state.h"

typedef struct {
    const pl_cpu *cpu;
    const pl_env *env;
    const pl_sum *sums;
    int64_t count;
    int parts;
} sums_job;

static void add_outer(const pl_cpu *cpu, pl_outer *outer, float *scratch)
{
    for (outer->first_j = 0; outer->rows && outer->first_j < outer->stride; outer->first_j = outer->end_j) {
        outer->end_j = PL_MIN(outer->first_j + PL_OUTER_COLUMNS, outer->stride);
        cpu->kernels.outer(outer, scratch);
    }
    outer->fresh &= !outer->rows;
    outer->rows = 0;
}

/* The factored ones make a single product, as a weight's do. */
static void sum_matrices(const pl_cpu *cpu, const pl_env *env, const pl_sum *sum, float *scratch)
{
    const float *left[PL_OUTER_DEPTH], *right[PL_OUTER_DEPTH];
    pl_outer outer = {.left = left, .right = right, .sum = env->memory + sum->to, .fresh = true};
    for (const int64_t *address = env->index + sum->first; address < env->index + sum->first + sum->count; address++) {
        const float *from = env->memory + (*address < 0 ? ~*address : *address);
        if (*address >= 0) {
            if (outer.fresh)
                memset(outer.sum, 0, (size_t)sum->size * sizeof *outer.sum);
            cpu->kernels.accumulate(&outer.sum, &from, 1, 0, sum->size);
            outer.fresh = false;
            continue;
        }
        int64_t height = (int64_t)from[PL_FACTORS_HEIGHT];
        const float *factor = from + PL_FACTORS_HEAD;
        for (int terms = (int)from[PL_FACTORS_TERMS]; terms--; factor += height + outer.stride) {
            if (outer.rows == PL_OUTER_DEPTH || height != outer.end_i) {
                add_outer(cpu, &outer, scratch);
                outer.end_i = height;
                outer.stride = sum->size / height;
            }
            left[outer.rows] = factor;
            right[outer.rows++] = factor + height;
        }
    }
    add_outer(cpu, &outer, scratch);
}

static bool has_factors(const pl_env *env, const pl_sum *sum)
{
    int64_t signs = 0;
    for (int64_t i = 0; sum->size >= PL_SMALLEST_FACTORED && i < sum->count; i++)
        signs |= env->index[sum->first + i];
    return signs < 0;
}

static void sum_part(void *context, int part, int thread)
{
    const sums_job *job = context;
    const pl_env *env = job->env;
    const pl_sum *end = job->sums + pl_part_start(job->count, 1, part + 1, job->parts);
    for (const pl_sum *sum = job->sums + pl_part_start(job->count, 1, part, job->parts); sum < end; sum++) {
        if (has_factors(env, sum))
            sum_matrices(job->cpu, env, sum, job->cpu->threads[thread].scratch.at);
        else
            job->cpu->kernels.sum(env->memory + sum->to, env->memory, env->index + sum->first, sum->count, sum->size);
    }
}

void pl_cpu_run_sums(pl_cpu *cpu, const pl_env *env, const pl_sum *sums, size_t count)
{
    double cost = 0;
    for (size_t i = pl_pool_threads(cpu->pool) > 1 ? 0 : count; i < count; i++)
        cost += pl_cost_of_reading(sums[i].count, sums[i].size);
    sums_job job = {cpu, env, sums, (int64_t)count, pl_cpu_parts(cpu, cost, (int64_t)count)};
    pl_cpu_reserve_scratch(cpu, PL_OUTER_SCRATCH);
    pl_pool_run(cpu->pool, job.parts, sum_part, &job);
}
