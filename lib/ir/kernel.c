#include "ir/passes.h"

pl_ints pl_stage_roots(const pl_stage *stage)
{
    pl_ints roots = {0};
    pl_append(&roots, stage->program.results.at, stage->program.results.count);
    pl_append(&roots, stage->sinks.at, stage->sinks.count);
    pl_each(gradient, &stage->feed_gradients)
        if (*gradient != PL_NO_REF)
            pl_push(&roots, *gradient);
    return roots;
}

/* What leaves a stage needs an address in the engine's memory, so anything else is copied there. A result's gradient
 * that is only passed on has one already. */
static pl_ref with_address(pl_stage *stage, pl_ref ref)
{
    pl_program *program = &stage->program;
    const pl_op *op = &program->ops.at[ref];
    pl_op copy = {.code = PL_OP_CONCAT, .size = op->size};
    while (pl_is_view(op))
        op = &program->ops.at[pl_input(program, op, 0)];
    bool elsewhere = op->code == PL_OP_PARAM || op->code == PL_OP_CONSTANT || pl_is_lookup(program, op) ||
                     (op->code == PL_OP_ARGUMENT && (size_t)op->index < stage->feeds.count) ||
                     op - program->ops.at < stage->first_backward;
    return elsewhere ? pl_ir_emit(program, copy, &ref, 1) : ref;
}

static void add_backward(pl_stage *stage, const pl_kernel_options *options)
{
    bool *differentiable = pl_new(bool, stage->feeds.count);
    for (size_t i = 0; i < stage->feeds.count; i++)
        differentiable[i] = stage->feeds.at[i].stage >= 0 || options->differentiable[stage->feeds.at[i].index];
    pl_differentiate(stage, differentiable, options->rules);
    pl_each(gradient, &stage->feed_gradients)
        if (*gradient != PL_NO_REF)
            *gradient = with_address(stage, *gradient);
    pl_ints roots = pl_stage_roots(stage);
    pl_fuse(&stage->program, roots.at, roots.count, stage->first_backward);
    pl_release(&roots);
    free(differentiable);
}

static void complete_program(pl_stage *stage, const pl_kernel_options *options)
{
    pl_program *program = &stage->program;
    pl_fuse(program, program->results.at, program->results.count, 0);
    pl_each(result, &program->results)
        *result = with_address(stage, *result);
    stage->first_backward = (pl_ref)program->ops.count;
    pl_fill(&stage->feed_gradients, stage->feeds.count, 0xff);
    if (options->backward)
        add_backward(stage, options);
}

/* From the last stage to the first, as a result is kept only if a later stage's backward pass reads it. */
static void lay_out_stages(pl_kernel *kernel)
{
    pl_area **areas = pl_new(pl_area *, kernel->count);
    for (size_t s = 0; s < kernel->count; s++) {
        size_t results = kernel->at[s].program.results.count;
        areas[s] = pl_new(pl_area, results);
        for (size_t i = 0; i < results; i++)
            areas[s][i] = s + 1 == kernel->count ? PL_AREA_KEPT : PL_AREA_HANDED;
    }
    for (size_t s = kernel->count; s--;) {
        pl_stage *stage = &kernel->at[s];
        bool *kept = pl_new(bool, stage->feeds.count);
        pl_lay_out(stage, areas[s], kept);
        for (size_t i = 0; i < stage->feeds.count; i++)
            if (kept[i] && stage->feeds.at[i].stage >= 0)
                areas[stage->feeds.at[i].stage][stage->feeds.at[i].index] = PL_AREA_KEPT;
        free(kept);
        free(areas[s]);
    }
    free((void *)areas);
}

void pl_kernel_build(pl_kernel *kernel, const pl_program *program, const pl_kernel_options *options)
{
    pl_program with_products;
    *kernel = (pl_kernel){0};
    pl_find_products(&with_products, program);
    pl_split_stages(kernel, &with_products);
    pl_program_free(&with_products);
    pl_each(stage, kernel)
        complete_program(stage, options);
    lay_out_stages(kernel);
}

static void free_pass(pl_pass *pass)
{
    pl_release(&pass->ops);
    pl_release(&pass->phases);
}

void pl_kernel_free(pl_kernel *kernel)
{
    pl_each(stage, kernel) {
        pl_program_free(&stage->program);
        pl_release(&stage->feeds);
        pl_release(&stage->feed_gradients);
        pl_release(&stage->sinks);
        free_pass(&stage->forward);
        free_pass(&stage->backward);
        pl_release(&stage->places);
        pl_release(&stage->serves);
        pl_release(&stage->constants);
    }
    pl_release(kernel);
}
