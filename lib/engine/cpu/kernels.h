/* The loops that are compiled once for each instruction set. Rows are given by pointer, so nothing is gathered. */
#ifndef PL_CPU_KERNELS_H
#define PL_CPU_KERNELS_H

#include "engine/cpu/env.h"
#include "engine/device/precision.h"

/* y[r][first..end) = addend[r] + x[r] W, where both ends are multiples of the panel, or W's last column. */
typedef struct {
    int rows;
    const float *const *x;
    const float *const *addend; /* or NULL */
    float *const *y;
    const float *packed;
    int64_t inputs, outputs;
    int64_t first, end;
    bool from_the_end; /* take the columns in that order, which changes nothing but what stays in cache */
} pl_product;
enum { PL_MOST_PRODUCT_ROWS = 192 };

/* sum[i * stride + j] += left[r][i] * right[r][j], over all r in order, for a block of i and j. */
typedef struct {
    int64_t rows;
    const float *const *left;
    const float *const *right;
    float *sum;
    int64_t stride;
    int64_t first_i, end_i, first_j, end_j;
    bool fresh; /* `sum` counts as zero, whatever it holds */
} pl_outer;

/* The first_i of a block is a multiple of the band, and a block is at most PL_OUTER_COLUMNS wide. */
enum { PL_OUTER_BAND = 48, PL_OUTER_COLUMNS = 384, PL_OUTER_DEPTH = 128 };
enum { PL_OUTER_SCRATCH = PL_OUTER_DEPTH * (PL_OUTER_COLUMNS + PL_OUTER_BAND) };

enum { PL_SCATTER_BLOCK = 128 }; /* a group's running sum is set aside after so many rows, lest it drift */

/* In floats. */
static inline int64_t pl_axis_scratch(const pl_op *op, int64_t b, int64_t c, int64_t d)
{
    if (op->code != PL_OP_SCATTER && op->code != PL_OP_TOP)
        return 0;
    return PL_ROUND_UP(2 * (1 + b + (op->code == PL_OP_SCATTER ? d / PL_SCATTER_BLOCK * c : 0)), PL_ALIGNMENT);
}

typedef struct {
    const char *name;
    int panel; /* columns in a panel of packed weights */
    /* Packs columns [first, end) of a weight into panels. The whole takes inputs * outputs floats, with outputs
     * rounded up to PL_ALIGNMENT. */
    void (*pack)(float *packed, const float *param, const pl_weight *weight, int64_t first, int64_t end);
    void (*product)(const pl_product *product);
    void (*outer)(const pl_outer *outer, float *scratch);
    /* Runs a phase that is not wide on one tile. Returns false at a bad value. */
    bool (*tile)(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *rows, pl_bad_value *bad);
    /* Runs a phase that has pieces on some of one call's, or on all if it accumulates. */
    bool (*pieces)(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *call, int64_t first,
                   int64_t end, pl_bad_value *bad);
    /* to[i] = the sum of memory[addresses[n] + i], in order. */
    void (*sum)(float *to, const float *memory, const int64_t *addresses, int64_t count, int64_t size);
    /* to[r][i] += from[r][i], row after row, for i in [first, end). */
    void (*accumulate)(float *const *to, const float *const *from, int64_t rows, int64_t first, int64_t end);
    /* Does `rounds` rounds of independent multiply-adds, and returns their number. */
    double (*burn)(int64_t rounds);
} pl_kernels;

/* Those of that name, or the best for NULL. NULL if this processor cannot run them. */
const pl_kernels *pl_kernels_find(const char *name);
/* Changes the products to ones that round their factors. Fails if the processor, or these kernels, cannot. */
bool pl_kernels_round(pl_kernels *kernels, pl_precision precision, pl_error *err);

#endif
