/* The CPU device's memory, and its walk over a list of launches. */
#include "base/clock.h"
#include "engine/cpu/state.h"

static bool reserve(pl_device *device, int64_t size, pl_error *err)
{
    (void)err;
    pl_floats_reserve(&((pl_cpu *)device)->memory, (size_t)size);
    return true;
}

static bool write_floats(pl_device *device, int64_t address, const float *values, size_t count, pl_error *err)
{
    (void)err;
    if (count)
        memcpy(((pl_cpu *)device)->memory.at + address, values, count * sizeof *values);
    return true;
}

static bool read_runs(pl_device *device, const int64_t *runs, size_t count, float *values, pl_error *err)
{
    (void)err;
    const float *memory = ((pl_cpu *)device)->memory.at;
    for (size_t i = 0; i < count; i++) {
        int64_t size = runs[2 * i + 1];
        if (size == 1)
            *values = memory[runs[2 * i]];
        else if (size)
            memcpy(values, memory + runs[2 * i], (size_t)size * sizeof *values);
        values += size;
    }
    return true;
}

static void *prepare(pl_device *device, const pl_stage *stage, pl_error *err)
{
    (void)err;
    pl_cpu *cpu = (pl_cpu *)device;
    pl_cpu_stage *prepared = pl_new(pl_cpu_stage, 1);
    pl_cpu_stage_init(prepared, stage);
    for (size_t ref = 0; ref < stage->program.ops.count; ref++) {
        const pl_op *op = &stage->program.ops.at[ref];
        if (op->code == PL_OP_PRODUCT)
            prepared->ops.at[ref].packed = pl_packed_find(cpu->packed, &op->weight);
    }
    return prepared;
}

static void release(pl_device *device, void *prepared)
{
    (void)device;
    pl_cpu_stage_free(prepared);
    free(prepared);
}

static void weights_changed(pl_device *device)
{
    pl_packed_invalidate(&((pl_cpu *)device)->own_packed);
}

pl_env pl_cpu_env(const pl_cpu *cpu, const pl_work *work, size_t launch, bool backward)
{
    return (pl_env){.launch = &work->launches[launch],
                    .prepared = work->launches[launch].prepared,
                    .stage = work->launches[launch].stage,
                    .memory = cpu->memory.at,
                    .index = work->index,
                    .weights = cpu->weights,
                    .params = cpu->model->params.at,
                    .epoch = work->epoch,
                    .finiteness = work->finiteness,
                    .backward = backward};
}

void pl_cpu_reserve_scratch(pl_cpu *cpu, int64_t floats)
{
    for (int i = pl_pool_threads(cpu->pool); i--;)
        pl_floats_reserve(&cpu->threads[i].scratch, (size_t)floats);
}

int pl_cpu_parts(const pl_cpu *cpu, double cost, int64_t most)
{
    double threads = (double)PL_MIN(pl_pool_threads(cpu->pool), most);
    return (int)PL_MAX(1, PL_MIN(threads, 2 * cost / PL_COST_WORTH_SHARING));
}

static bool run_launch(pl_cpu *cpu, const pl_work *work, size_t number, bool backward, pl_fault *fault, pl_error *err)
{
    pl_env env = pl_cpu_env(cpu, work, number, backward);
    const pl_launch *launch = env.launch;
    double start = launch->meter ? pl_seconds() : 0;
    fault->launch = number;
    if (backward && launch->sum_count)
        pl_cpu_run_sums(cpu, &env, work->sums + launch->first_sum, launch->sum_count);
    if (!pl_cpu_run_stage(cpu, &env, fault, err))
        return false;
    if (launch->meter)
        launch->meter->seconds[backward] += pl_seconds() - start;
    return true;
}

static bool forward(pl_device *device, const pl_work *work, pl_fault *fault, pl_error *err)
{
    for (size_t i = work->first; i < work->end; i++)
        if (!run_launch((pl_cpu *)device, work, i, false, fault, err))
            return false;
    return true;
}

static bool backward(pl_device *device, const pl_work *work, pl_gradients *gradients, pl_fault *fault, pl_error *err)
{
    pl_cpu *cpu = (pl_cpu *)device;
    PL_VEC(pl_cpu_stage *) waiting = {0}; /* in order of use, so that sums do not depend on earlier batches */
    bool ok = true;
    for (size_t i = work->end; ok && i-- > work->first;) {
        pl_cpu_stage *prepared = work->launches[i].prepared;
        if (!work->launches[i].active_count)
            continue;
        ok = run_launch(cpu, work, i, true, fault, err);
        if (!prepared->stage->sinks.count)
            continue;
        if (!prepared->launches.count)
            pl_push(&waiting, prepared);
        pl_push(&prepared->launches, (int32_t)i);
    }
    pl_each(prepared, &waiting) {
        if (ok)
            pl_cpu_drain_sinks(cpu, work, *prepared, gradients);
        (*prepared)->launches.count = 0;
    }
    pl_release(&waiting);
    return ok;
}

static void free_cpu(pl_device *device)
{
    pl_cpu *cpu = (pl_cpu *)device;
    for (int i = 0; i < cpu->thread_count; i++) {
        pl_floats_free(&cpu->threads[i].scratch);
        pl_release(&cpu->threads[i].buffers);
        pl_release(&cpu->threads[i].shares);
        pl_release(&cpu->threads[i].bound_ops);
    }
    for (size_t i = 0; i < PL_COUNT(cpu->pointers); i++)
        pl_release(&cpu->pointers[i]);
    pl_floats_free(&cpu->memory);
    pl_floats_free(&cpu->passing);
    pl_packed_free(&cpu->own_packed);
    pl_release(&cpu->rows);
    pl_release(&cpu->cuts);
    pl_release(&cpu->keyed);
    free(cpu->threads);
    free(cpu);
}

pl_device *pl_cpu_open(const pl_model *model, const float *weights, pl_pool *pool, pl_device *owner, pl_error *err)
{
    static const pl_device_methods methods = {.reserve = reserve,
                                              .write = write_floats,
                                              .read = read_runs,
                                              .prepare = prepare,
                                              .release = release,
                                              .forward = forward,
                                              .backward = backward,
                                              .weights_changed = weights_changed,
                                              .free = free_cpu};
    const pl_kernels *kernels = pl_kernels_find(pl_cpu_kernel_name());
    if (!kernels) {
        pl_error_set(err, "PLEAT_ISA is '%s', which this processor cannot run", pl_cpu_kernel_name());
        return NULL;
    }
    pl_cpu *cpu = pl_new(pl_cpu, 1);
    *cpu = (pl_cpu){.device.methods = &methods, .kernels = *kernels, .model = model, .weights = weights, .pool = pool};
    pthread_mutex_init(&cpu->own_packed.lock, NULL);
    cpu->packed = owner ? ((pl_cpu *)owner)->packed : &cpu->own_packed;
    cpu->thread_count = pl_pool_size(pool);
    cpu->threads = pl_new(pl_cpu_thread, (size_t)cpu->thread_count);
    for (int i = 0; i < cpu->thread_count; i++)
        cpu->threads[i].bad.op = PL_NO_REF;
    return &cpu->device;
}

bool pl_cpu_round(pl_device *device, pl_precision precision, pl_error *err)
{
    return pl_kernels_round(&((pl_cpu *)device)->kernels, precision, err);
}
