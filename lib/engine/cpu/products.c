/* Products with a weight, which is packed once for each update. */
#include "engine/cpu/state.h"

#include <sched.h>

enum { MOST_PACKERS = 32, FLOATS_WORTH_A_PACKER = PL_COST_WORTH_SHARING / 32 };

typedef struct {
    const pl_cpu *cpu;
    pl_packed *packed;
    int parts;
} pack_job;

static void pack_part(void *context, int part, int thread)
{
    (void)thread;
    const pack_job *j = context;
    const pl_cpu *cpu = j->cpu;
    const pl_weight *weight = &j->packed->weight;
    uint64_t bit = UINT64_C(1) << part;
    if (atomic_fetch_or(&j->packed->begun, bit) & bit)
        return;
    cpu->kernels.pack(j->packed->panels, cpu->weights + cpu->model->params.at[weight->param].offset, weight,
                      pl_part_start(weight->outputs, cpu->kernels.panel, part, j->parts),
                      pl_part_start(weight->outputs, cpu->kernels.panel, part + 1, j->parts));
    j->packed->ended |= bit;
}

int64_t pl_cpu_panels(const pl_cpu *cpu, const pl_weight *weight)
{
    return (weight->outputs + cpu->kernels.panel - 1) / cpu->kernels.panel;
}

static void refresh_packed(pl_cpu *cpu, pl_packed *packed)
{
    const pl_weight *weight = &packed->weight;
    int64_t size = weight->inputs * PL_ROUND_UP(weight->outputs, PL_ALIGNMENT);
    pl_packed_allocate(cpu->packed, packed, size);
    int64_t most = PL_MIN(PL_MIN(cpu->thread_count, MOST_PACKERS), pl_cpu_panels(cpu, weight));
    pack_job j = {cpu, packed, (int)PL_MAX(1, PL_MIN(most, size / FLOATS_WORTH_A_PACKER))};
    pl_pool_run(cpu->pool, j.parts, pack_part, &j);
    while (packed->ended != (UINT64_C(1) << j.parts) - 1)
        sched_yield();
    atomic_store_explicit(&packed->fresh, true, memory_order_release);
}

void pl_cpu_ready_product(pl_cpu *cpu, pl_op_info *info)
{
    if (!atomic_load_explicit(&info->packed->fresh, memory_order_acquire))
        refresh_packed(cpu, info->packed);
    info->from_the_end ^= true;
}

void pl_cpu_multiply(const pl_cpu *cpu, const pl_env *env, pl_ref ref, const pl_product_rows *rows, pl_share columns)
{
    const pl_op *op = &env->stage->program.ops.at[ref];
    const pl_weight *weight = &op->weight;
    const pl_op_info *info = &env->prepared->ops.at[ref];
    int64_t runs = op->size / weight->outputs;
    pl_product_rows of_runs; /* each run of a row is a row of the product */
    const pl_product_rows *taken = runs == 1 ? rows : &of_runs;
    pl_product product = {.rows = runs == 1 ? rows->count : 0,
                          .x = (const float **)taken->x,
                          .y = taken->y,
                          .addend = op->input_count > 1 ? (const float **)taken->addend : NULL,
                          .packed = info->packed->panels,
                          .from_the_end = info->from_the_end,
                          .inputs = weight->inputs,
                          .outputs = weight->outputs,
                          .first = pl_part_start(weight->outputs, cpu->kernels.panel, columns.part, columns.parts),
                          .end = pl_part_start(weight->outputs, cpu->kernels.panel, columns.part + 1, columns.parts)};
    for (int64_t i = 0; runs > 1 && i < rows->count * runs; i++) {
        if (product.rows == PL_MOST_PRODUCT_ROWS) {
            cpu->kernels.product(&product);
            product.rows = 0;
        }
        of_runs.x[product.rows] = rows->x[i / runs] + i % runs * weight->inputs;
        of_runs.addend[product.rows] = (product.addend ? rows->addend : rows->y)[i / runs] + i % runs * weight->outputs;
        of_runs.y[product.rows++] = rows->y[i / runs] + i % runs * weight->outputs;
    }
    cpu->kernels.product(&product);
}
