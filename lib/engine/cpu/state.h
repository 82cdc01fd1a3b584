/* What the parts of the CPU device share. */
#ifndef PL_CPU_STATE_H
#define PL_CPU_STATE_H

#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels.h"

/* Below this many multiply-adds, handing work to another thread costs more than it saves. */
enum { PL_COST_WORTH_SHARING = 500000 };

typedef struct {
    pl_floats scratch;
    PL_VEC(float *) buffers; /* these three are for its env */
    pl_longs shares;
    PL_VEC(pl_bound_op) bound_ops;
    pl_bad_value bad; /* the first that it met, if `op` is not PL_NO_REF */
} pl_cpu_thread;

typedef PL_VEC(float *) pl_pointers;

typedef struct {
    pl_device device;
    pl_kernels kernels;
    const pl_model *model;
    const float *weights;
    pl_pool *pool;
    int thread_count;
    pl_cpu_thread *threads;
    pl_floats memory, passing;
    pl_packed_weights own_packed, *packed;
    pl_ints rows, cuts;
    pl_pointers pointers[3];
    pl_longs keyed;
} pl_cpu;

pl_env pl_cpu_env(const pl_cpu *cpu, const pl_work *work, size_t launch, bool backward);
void pl_cpu_reserve_scratch(pl_cpu *cpu, int64_t floats);
/* How many parts to cut work of this cost into. */
int pl_cpu_parts(const pl_cpu *cpu, double cost, int64_t most);

/* Reading a row from another level of cache takes about as long as this many multiply-adds. */
static inline double pl_cost_of_reading(int64_t rows, int64_t size)
{
    return (double)rows * (double)(256 + 12 * size);
}

typedef struct {
    int part, parts;
} pl_share;

enum { PL_ROW_UNIT = 12 }; /* a multiple of every microkernel's rows */

typedef struct {
    float *x[PL_MOST_PRODUCT_ROWS], *addend[PL_MOST_PRODUCT_ROWS], *y[PL_MOST_PRODUCT_ROWS];
    int count;
} pl_product_rows;

/* products.c. The first packs a PRODUCT's weight, if it has changed. */
void pl_cpu_ready_product(pl_cpu *cpu, pl_op_info *info);
int64_t pl_cpu_panels(const pl_cpu *cpu, const pl_weight *weight);
void pl_cpu_multiply(const pl_cpu *cpu, const pl_env *env, pl_ref ref, const pl_product_rows *rows, pl_share columns);

/* rows.c */
int64_t pl_cpu_total(const pl_env *env, pl_count count, const pl_rows *calls);
double pl_cpu_counted_cost(const pl_env *env, const pl_pass *pass, const pl_phase *phase,
                           const pl_rows *calls); /* all phases for NULL */
/* Returns the floats that these calls' passing buffers take, and places them in `memory` unless it is NULL. */
int64_t pl_cpu_place_passing(const pl_env *env, const pl_rows *calls, float *memory);
int64_t pl_cpu_scratch_for_rows(const pl_env *env, const pl_pass *pass, const pl_rows *calls);
bool pl_cpu_run_pieces(const pl_cpu *cpu, const pl_env *env, const pl_pass *pass, const pl_phase *phase,
                       const pl_rows *calls, pl_share share, pl_bad_value *bad);
void pl_cpu_multiply_rows(const pl_cpu *cpu, const pl_env *env, pl_ref ref, const pl_rows *calls, pl_share rows,
                          pl_share columns);

void pl_cpu_run_sums(pl_cpu *cpu, const pl_env *env, const pl_sum *sums, size_t count);
/* Runs one pass of a stage. */
bool pl_cpu_run_stage(pl_cpu *cpu, pl_env *env, pl_fault *fault, pl_error *err);
/* Adds what the sinks of the stage's waiting launches hold to the parameters' gradients. */
void pl_cpu_drain_sinks(pl_cpu *cpu, const pl_work *work, const pl_cpu_stage *prepared, pl_gradients *gradients);

/* The start of part `part` of `parts` in [0, total), at a multiple of `unit`. */
static inline int64_t pl_part_start(int64_t total, int64_t unit, int part, int parts)
{
    int64_t units = (total + unit - 1) / unit;
    return PL_MIN(total, (units * part + parts - 1) / parts * unit);
}

#endif
